//! Comments of the form `canary-ignore RULE, RULE: REASON`.

use std::path::Path;

use canary_checkers::Finding;
use canary_checkers::rules::{ALL, Rule};

use super::Policy;
use super::sources::lines;
use crate::results::Results;
use crate::{paths, text};

const MARKER: &str = "canary-ignore";

struct Suppression<'a> {
    file: &'a str,
    line: u32,
    /// Its own line, or if it has that to itself, the next one with code.
    target: u32,
    rule: Result<&'static Rule, String>,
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

fn read(file: &str) -> Vec<Suppression<'_>> {
    let bytes = crate::files::read_named(Path::new(file)).unwrap_or_default();
    if !String::from_utf8_lossy(&bytes).contains(MARKER) {
        return Vec::new();
    }
    let mut is_in_block = false;
    let lines: Vec<Line> =
        lines(&bytes).iter().map(|line| split(&text::decode(line), &mut is_in_block)).collect();
    let mut found = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        for rule in line.comment.lines().flat_map(parse) {
            let target = index + lines[index..].iter().position(|line| line.has_code).unwrap_or(0);
            found.push(Suppression {
                file,
                line: index as u32 + 1,
                target: target as u32 + 1,
                rule,
            });
        }
    }
    found
}

impl Suppression<'_> {
    /// One root cause is one finding, so a comment at any of its ends covers all of it.
    fn covers(&self, finding: &Finding) -> bool {
        let mut ends =
            finding.members().flat_map(|each| [each.source().frame(), each.sink().frame()]);
        self.rule == Ok(finding.rule)
            && ends.any(|end| end.line == self.target && end.file.as_deref() == Some(self.file))
    }
}

/// Removes the findings that a comment covers. Gives their number, and what is wrong with any comment.
pub fn apply(
    findings: &mut Vec<Finding>,
    results: &Results,
    policy: &Policy<'_>,
) -> (usize, Vec<String>) {
    let all: Vec<_> =
        results.own_files.union(&results.other_files).flat_map(|file| read(file)).collect();
    let complaint = |each: &Suppression<'_>| {
        let place = format!("{}:{}", paths::for_display(Path::new(each.file)), each.line);
        match &each.rule {
            _ if results.is_dependency(each.file) || policy.excluded.has(Path::new(each.file)) => {
                None
            }
            Err(why) => Some(format!("{place}: the suppression has no effect: {why}")),
            Ok(rule)
                if !policy.rules.contains(rule)
                    || policy.is_partial
                    || results.all_errors().next().is_some() =>
            {
                None
            }
            Ok(_) if findings.iter().any(|finding| each.covers(finding)) => None,
            Ok(rule) => Some(format!("{place}: the suppression of {} is unused", rule.id)),
        }
    };
    let warnings = all.iter().filter_map(complaint).collect();
    let is_kept = |finding: &Finding| !all.iter().any(|each| each.covers(finding));
    (super::sift(findings, |finding| Some(finding).filter(is_kept)), warnings)
}
