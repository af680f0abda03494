//! Pastes headers into a program. Drivers cannot read assets, and their caches miss edited headers.
//!
//! Conditions are left to the compiler, so a problem with a header becomes an `#error` line, which
//! counts only where C would have included the header.

use std::{fmt::Write, sync::Arc};

use bevy::platform::collections::{HashMap, HashSet};

use super::{asset::SourceFile, scan};

const MAX_SOURCE_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 200;

#[derive(Clone, Copy)]
pub(super) enum Include<'a> {
    /// `#include "path"`
    File(&'a str),
    /// `#include <name>`
    BuiltIn(&'a str),
}

/// A header; `Ok(None)` while it loads, or why there is none.
pub(super) type Fetched = Result<Option<SourceFile>, String>;

/// The whole program with `#line` markers, or `Ok(None)` while a header loads.
pub(super) fn expand(
    program: &SourceFile,
    fetch: impl FnMut(&SourceFile, Include) -> Fetched,
) -> Result<Option<String>, String> {
    let mut expansion = Expansion {
        fetch,
        output: String::new(),
        open: Vec::new(),
        settled: HashSet::new(),
        once_ids: HashMap::new(),
        is_complete: true,
    };
    expansion.paste(program, true)?;
    Ok(expansion.is_complete.then_some(expansion.output))
}

struct Expansion<F> {
    fetch: F,
    output: String,
    /// The files being pasted, outermost first.
    open: Vec<Arc<str>>,
    /// Guarded files that were included unconditionally. Including one again adds nothing, and
    /// skipping it keeps headers that all include each other from growing exponentially.
    settled: HashSet<Arc<str>>,
    once_ids: HashMap<Arc<str>, usize>,
    is_complete: bool,
}

impl<F: FnMut(&SourceFile, Include) -> Fetched> Expansion<F> {
    fn paste(&mut self, file: &SourceFile, is_unconditional: bool) -> Result<(), String> {
        if self.output.len() + file.text.len() > MAX_SOURCE_BYTES || self.open.len() > MAX_DEPTH {
            return Err(format!(
                "with {} it passes the limit of {} MiB of source or {MAX_DEPTH} nested includes",
                file.name,
                MAX_SOURCE_BYTES >> 20,
            ));
        }
        let lines = scan::lines(&file.text);
        let is_once = |line: &scan::Line| line.directive() == Some(("pragma", "once"));
        let (has_once, has_guard) = (lines.iter().any(is_once), scan::has_include_guard(&lines));
        if is_unconditional && (has_once || has_guard) {
            self.settled.insert(file.name.clone());
        }
        if has_once {
            let next = self.once_ids.len();
            let id = *self.once_ids.entry(file.name.clone()).or_insert(next);
            let _ = writeln!(
                self.output,
                "#ifndef BEVY_OPENCL_ONCE_{id}\n#define BEVY_OPENCL_ONCE_{id}"
            );
        }

        self.open.push(file.name.clone());
        let (mut depth, mut needs_marker) = (-i32::from(has_guard), true);
        // The file's own `#line` directives move these.
        let (mut shift, mut shown_name) = (0, quoted(&file.name));
        for line in &lines {
            if std::mem::take(&mut needs_marker) {
                let _ = writeln!(self.output, "#line {} {shown_name}", line.number as i64 + shift);
            }
            let (name, rest) = line.directive().unwrap_or_default();
            depth += scan::nesting(name);
            if let Some((number, file)) = rest.split_once(' ').filter(|_| name == "line")
                && let Ok(number) = number.parse::<u32>()
            {
                (shift, shown_name) = (i64::from(number) - line.number as i64 - 1, file.to_owned());
            }
            match name {
                "include" => self.include(file, rest, is_unconditional && depth == 0)?,
                _ if is_once(line) => {}
                _ => self.output.push_str(line.text),
            }
            // A marker inside a skipped block is skipped too, so each branch needs its own.
            needs_marker = is_once(line) || matches!(name, "include" | "else" | "elif" | "endif");
        }
        self.open.pop();
        // Two line ends, in case the file stops on a backslash.
        self.output.push_str(if has_once { "\n\n#endif\n" } else { "\n\n" });
        Ok(())
    }

    fn include(
        &mut self,
        from: &SourceFile,
        target: &str,
        is_unconditional: bool,
    ) -> Result<(), String> {
        let between = |open, close| target.strip_prefix(open)?.strip_suffix(close);
        let include =
            between('"', '"').map(Include::File).or(between('<', '>').map(Include::BuiltIn));
        let include =
            include.ok_or_else(|| "expected \"a path\" or <a built-in header>".to_owned());
        let problem = match include.and_then(|include| (self.fetch)(from, include)) {
            Ok(None) => {
                self.is_complete = false;
                return Ok(());
            }
            Ok(Some(header)) if self.settled.contains(&header.name) => return Ok(()),
            // A guard of any form empties the second pass, so only a third is a real cycle.
            Ok(Some(header))
                if self.open.iter().filter(|name| **name == header.name).count() < 2 =>
            {
                return self.paste(&header, is_unconditional);
            }
            Ok(Some(_)) => "it includes itself and has no include guard".to_owned(),
            Err(problem) => problem,
        };
        let message = format!("cannot include {}: {problem}", target.replace('"', "'"));
        let _ = writeln!(self.output, "#error {}", quoted(&message));
        Ok(())
    }
}

/// A C string literal that stays on one line, whatever `text` holds.
pub(super) fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('?', "\\?");
    format!("\"{}\"", escaped.replace(char::is_control, " "))
}
