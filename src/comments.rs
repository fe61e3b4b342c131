//! Reads comments of the form `canary-ignore RULE, RULE: REASON`.

use std::path::Path;

use canary_checkers::rules::{ALL, Rule};

use crate::text;

const MARKER: &str = "canary-ignore";

pub struct Suppression {
    pub line: u32,
    /// Its own line, or if it has that to itself, the next one with code.
    pub target: u32,
    pub rule: Result<&'static Rule, String>,
}

#[derive(Default)]
struct Line {
    has_code: bool,
    comment: String,
}

/// A string is taken to end with its line, so that a raw one cannot hide the rest of the file.
fn split(text: &str, is_in_block: &mut bool) -> Line {
    let (mut line, mut rest, mut is_in_string) = (Line::default(), text, false);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if *is_in_block {
            let (comment, after) =
                rest.split_once("*/").map_or((rest, None), |(inside, after)| (inside, Some(after)));
            line.comment.extend([comment, "\n"]);
            (*is_in_block, length) = (after.is_none(), rest.len() - after.map_or(0, str::len));
        } else if is_in_string && first == '\\' {
            length += rest[1..].chars().next().map_or(0, char::len_utf8);
        } else if is_in_string || first == '"' {
            (is_in_string, line.has_code) = (is_in_string != (first == '"'), true);
        } else if let Some(comment) = rest.strip_prefix("//") {
            line.comment += comment;
            break;
        } else if rest.starts_with("/*") {
            (*is_in_block, length) = (true, 2);
        } else {
            line.has_code |= !first.is_whitespace();
            length = ["'\"'", "'\\\"'"]
                .iter()
                .find(|quote| rest.starts_with(*quote))
                .map_or(length, |quote| quote.len());
        }
        rest = &rest[length..];
    }
    line
}

/// One for each rule that the comment names.
fn parse(comment: &str) -> Vec<Result<&'static Rule, String>> {
    let Some(rest) = comment.trim_start_matches([' ', '\t', '*', '/', '!']).strip_prefix(MARKER)
    else {
        return Vec::new();
    };
    let Some((names, _)) = rest
        .split_once(':')
        .filter(|(names, reason)| !names.trim().is_empty() && !reason.trim().is_empty())
    else {
        return vec![Err(format!(
            "it needs a rule and a reason, as in `{MARKER} use-after-free: REASON`"
        ))];
    };
    let unknown = |name| {
        format!(
            "`{name}` is no rule; {}",
            crate::wording::suggestion(name, &ALL.map(|rule| rule.id))
        )
    };
    names
        .split(',')
        .map(str::trim)
        .map(|name| Rule::find(name).ok_or_else(|| unknown(name)))
        .collect()
}

pub fn read(file: &Path) -> Vec<Suppression> {
    let bytes = crate::files::read_named(file).unwrap_or_default();
    if !String::from_utf8_lossy(&bytes).contains(MARKER) {
        return Vec::new();
    }
    let mut is_in_block = false;
    let lines: Vec<Line> = text::lines(&bytes)
        .iter()
        .map(|line| split(&text::decode(line), &mut is_in_block))
        .collect();
    let mut found = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        for rule in line.comment.lines().flat_map(parse) {
            let target = index + lines[index..].iter().position(|line| line.has_code).unwrap_or(0);
            found.push(Suppression { line: index as u32 + 1, target: target as u32 + 1, rule });
        }
    }
    found
}
