//! NVIDIA's compiler reports places in the whole source, as `<kernel>:12:5`, whatever `#line` says.

/// Rewrites each such place as the file and line that the source's `#line` markers give it.
pub(super) fn follow_line_markers(log: &str, source: &str) -> String {
    let markers: Vec<_> = (1..).zip(source.lines()).filter_map(Marker::parse).collect();
    let relocate = |line: &str| {
        let (number, rest) = line.strip_prefix("<kernel>:")?.split_once(':')?;
        let number: usize = number.parse().ok()?;
        let marker = markers[..markers.partition_point(|marker| marker.at < number)].last()?;
        Some(format!("{}:{}:{rest}", marker.file, marker.next_line + (number - marker.at - 1)))
    };
    log.lines()
        .map(|line| relocate(line).unwrap_or_else(|| line.to_owned()))
        .collect::<Vec<_>>()
        .join("\n")
}

struct Marker {
    at: usize,
    next_line: usize,
    file: String,
}

impl Marker {
    fn parse((at, line): (usize, &str)) -> Option<Self> {
        let (next_line, quoted) = line.strip_prefix("#line ")?.split_once(' ')?;
        let mut escaped = quoted.strip_prefix('"')?.strip_suffix('"')?.chars();
        let unescape =
            || escaped.next().and_then(|c| if c == '\\' { escaped.next() } else { Some(c) });
        let next_line = next_line.parse::<u32>().ok()? as usize;
        Some(Self { at, next_line, file: std::iter::from_fn(unescape).collect() })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn places_move_to_the_marked_files() {
        let source = "a\n#line 1 \"ça \\\"va\\\".cl\"\nb\nc\n#line 40 \"x.clh\"\nd";
        let log = "<kernel>:1:1: a\n<kernel>:4:2: error: c\nc\n<kernel>:6:1: d\nother.h:4:1: note";
        assert_eq!(
            super::follow_line_markers(log, source),
            "<kernel>:1:1: a\nça \"va\".cl:2:2: error: c\nc\nx.clh:40:1: d\nother.h:4:1: note"
        );
    }
}
