//! Reads from a Rust source what each method is called on. The bitcode has only byte offsets for that.
//!
//! ```text
//! self.log.lock().await    both `lock` and `await` are on `self.log`
//! ```

use std::collections::HashMap;
use std::path::Path;

use canary_ir::Program;

/// Longer expressions are harder to read than no name at all.
const LONGEST: usize = 48;

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Without the group in those brackets that it ends with.
fn before_group(text: &str, [open, close]: [char; 2]) -> Option<&str> {
    let mut depth = 0;
    let start = text.strip_suffix(close)?.rfind(|c| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth < 0
    })?;
    Some(&text[..start])
}

/// `before` is the source up to the name of the method. Calls at the end of the receiver are left out.
fn receiver(before: &str) -> Option<String> {
    let mut end = before.trim_end().strip_suffix('.')?.trim_end();
    while let Some(called) = before_group(end, ['(', ')']) {
        end = called.trim_end_matches(is_word).trim_end().strip_suffix('.')?.trim_end();
    }
    let mut rest = end;
    loop {
        rest = before_group(rest, ['[', ']']).unwrap_or(rest).trim_end_matches(is_word);
        match rest.trim_end().strip_suffix('.').map(str::trim_end) {
            Some(owner) if owner.ends_with(|c| is_word(c) || c == ']') => rest = owner,
            _ => break,
        }
    }
    let text = String::from_iter(end[rest.len()..].split_whitespace());
    (text.starts_with(is_word) && text.len() <= LONGEST).then_some(text)
}

/// The text, and where each line starts.
fn read(path: &Path) -> Option<(String, Vec<usize>)> {
    let text = String::from_utf8_lossy(&crate::files::read_named(path)?)
        .trim_start_matches('\u{feff}')
        .to_owned();
    let starts = [0].into_iter().chain(text.match_indices('\n').map(|at| at.0 + 1)).collect();
    Some((text, starts))
}

pub fn mark(unit: &mut Program) {
    let (Program { locations, strings, .. }, mut files) = (unit, HashMap::new());
    for at in locations
        .values_mut()
        .iter_mut()
        .filter(|at| !at.is_library && !at.is_dependency && at.line > 0 && at.column > 0)
    {
        let path = &strings[at.file];
        let open = || path.ends_with(".rs").then(|| read(Path::new(path)))?;
        let Some((text, starts)) = files.entry(at.file).or_insert_with(open) else { continue };
        let before = starts
            .get(at.line as usize - 1)
            .and_then(|&start| text.get(..start + at.column as usize - 1));
        at.receiver = before.and_then(receiver).map(|name| strings.push(name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receiver_is_a_path_of_fields_and_indices() {
        for (before, expected) in [
            ("let a = *self.log.", Some("self.log")),
            ("f(bank\n    .accounts[i + 1]\n    .lock()\n    .", Some("bank.accounts[i+1]")),
            ("for i in 0..items.", Some("items")),
            ("make(1).", None),
            ("let a = ", None),
        ] {
            assert_eq!(receiver(before).as_deref(), expected);
        }
    }
}
