//! The parts in which two versions of a file differ.

use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::text;

#[derive(Debug, PartialEq)]
pub struct Hunk {
    /// The number of its first new line, from 1. Where lines were only removed, that of the line after them.
    pub line: u32,
    /// The same in the old file.
    pub old_line: u32,
    /// Without their indentation.
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

/// Indentation and line ends do not count.
pub fn hunks(old: &[u8], new: &[u8]) -> Vec<Hunk> {
    let [old, new] = [old, new]
        .map(|bytes| Vec::from_iter(text::lines(bytes).iter().map(|line| text::decode(line))));
    let trimmed =
        |lines: &[String]| Vec::from_iter(lines.iter().map(|line| line.trim().to_owned()));
    let edits = |old: &[String], new: &[String]| {
        let all = capture_diff_slices(Algorithm::Myers, old, new)
            .into_iter()
            .map(|edit| edit.as_tag_tuple());
        all.filter(|edit| edit.0 != DiffTag::Equal).map(|(_, removed, added)| (removed, added))
    };
    // The lines are first compared as they are, so that each hunk lies within one that git shows.
    let mut all = Vec::new();
    for (removed, added) in edits(&old, &new) {
        let (first, old_first) = (added.start + 1, removed.start + 1);
        let (old, new) = (trimmed(&old[removed]), trimmed(&new[added]));
        all.extend(edits(&old, &new).map(|(removed, added)| Hunk {
            line: (first + added.start) as u32,
            old_line: (old_first + removed.start) as u32,
            removed: old[removed].to_vec(),
            added: new[added].to_vec(),
        }));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_line_is_found_among_lines_that_were_indented() {
        let found = hunks(b"a\n{\nb\njoin\nc\n}\n", b"a\r\n{\r\n\tb\r\n\tc\r\n}\r\n");
        assert_eq!(
            found,
            [Hunk { line: 4, old_line: 4, removed: vec!["join".to_owned()], added: Vec::new() }]
        );
    }
}
