//! Splits C source into lines as the preprocessor sees them.

/// One logical line: it runs on through backslashes and block comments.
pub(super) struct Line<'a> {
    /// The text as written, with its line ending.
    pub text: &'a str,
    /// The number of the first line of text, from 1.
    pub number: usize,
    /// The text without comments or continuations.
    code: String,
}

impl Line<'_> {
    pub fn is_blank(&self) -> bool {
        self.code.trim().is_empty()
    }

    /// The name and the rest of a `#` line.
    pub fn directive(&self) -> Option<(&str, &str)> {
        let body = self.code.trim().strip_prefix('#')?.trim_start();
        let (name, rest) =
            body.split_at(body.find(|c: char| !c.is_alphabetic()).unwrap_or(body.len()));
        Some((name, rest.trim()))
    }
}

pub(super) fn lines(mut source: &str) -> Vec<Line<'_>> {
    let (mut lines, mut number) = (Vec::new(), 1);
    while !source.is_empty() {
        let (length, code) = first_line(source);
        let (text, rest) = source.split_at(length);
        lines.push(Line { text, number, code });
        number += text.matches('\n').count();
        source = rest;
    }
    lines
}

fn first_line(source: &str) -> (usize, String) {
    let (mut rest, mut code) = (source, String::new());
    let (mut quote, mut in_line_comment) = (None, false);
    while let Some(next) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix("\\\n").or_else(|| rest.strip_prefix("\\\r\n")) {
            rest = after;
            continue;
        }
        rest = &rest[next.len_utf8()..];
        match (next, quote) {
            ('\n', _) => break,
            _ if in_line_comment => {}
            ('/', None) if rest.starts_with('/') => in_line_comment = true,
            ('/', None) if rest.starts_with('*') => {
                rest = rest[1..].split_once("*/").map_or("", |(_, after)| after);
                code.push(' ');
            }
            ('\\', Some(_)) if rest.starts_with(['"', '\'', '\\']) => {
                code.extend([next, rest.as_bytes()[0].into()]);
                rest = &rest[1..];
            }
            _ => {
                match quote {
                    None if matches!(next, '"' | '\'') => quote = Some(next),
                    _ if quote == Some(next) => quote = None,
                    _ => {}
                }
                code.push(next);
            }
        }
    }
    (source.len() - rest.len(), code)
}

/// Whether the whole file is inside `#ifndef NAME`, `#define NAME` ... `#endif`.
pub(super) fn has_include_guard(lines: &[Line]) -> bool {
    let code: Vec<_> = lines.iter().filter(|line| !line.is_blank()).map(Line::directive).collect();
    let [Some(("ifndef", tested)), Some(("define", defined)), body @ .., Some(("endif", _))] =
        &code[..]
    else {
        return false;
    };
    let mut depth = 0;
    let stays_inside = body.iter().flatten().all(|(name, _)| {
        let is_guards_own = depth == 0 && matches!(*name, "else" | "elif" | "endif");
        depth += nesting(name);
        !is_guards_own
    });
    stays_inside && defined.split_whitespace().next() == Some(tested)
}

/// How a directive changes the depth of conditional blocks.
pub(super) fn nesting(directive: &str) -> i32 {
    match directive {
        "if" | "ifdef" | "ifndef" => 1,
        "endif" => -1,
        _ => 0,
    }
}
