//! Gives functions of a Rust source new bodies, and keeps every other line where it is.
//!
//! It goes by tokens, since crates define much within macros. A function is named `name`, or `Type::name` for
//! only those in an `impl` that mentions the type. With a `?` at the end, a release may lack it. In a new body:
//!
//! | This | Stands for |
//! | --- | --- |
//! | `$1`, `$2` | The names of the parameters, without `self` |
//! | `$body` | The old body |
//! | `$::` | The stand-ins' own module |

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

pub const MODULE: &str = "canary_stand_ins";

struct Definition {
    /// The words of the `impl` that it is in.
    owner: Vec<String>,
    name: String,
    parameters: Vec<String>,
    /// With its braces.
    body: Range<usize>,
}

fn word(token: &TokenTree) -> Option<String> {
    matches!(token, TokenTree::Ident(_)).then(|| token.to_string())
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(own) if own.as_char() == mark)
}

fn group(token: &TokenTree, delimiter: Delimiter) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

/// A name is a word before a single colon.
fn parameters(list: &Group) -> Vec<String> {
    let tokens = Vec::from_iter(list.stream());
    let named = tokens.windows(3).filter(|at| is_mark(&at[1], ':') && !is_mark(&at[2], ':'));
    named.filter_map(|at| word(&at[0])).filter(|name| name != "self").collect()
}

/// What follows `fn name` and its generic parameters, in which an `Fn` has parentheses too.
fn parameter_list(header: &[TokenTree]) -> Option<&Group> {
    let mut depth = 0;
    header.windows(2).find_map(|pair| {
        let closes = is_mark(&pair[1], '>') && !is_mark(&pair[0], '-');
        depth += i32::from(is_mark(&pair[1], '<')) - i32::from(closes);
        if depth == 0 { group(&pair[1], Delimiter::Parenthesis) } else { None }
    })
}

fn collect(tokens: TokenStream, owner: &[String], all: &mut Vec<Definition>) {
    let tokens = Vec::from_iter(tokens);
    let ends_item =
        |token: &TokenTree| is_mark(token, ';') || group(token, Delimiter::Brace).is_some();
    for item in tokens.split_inclusive(ends_item) {
        let Some(body) = item.last().and_then(|last| group(last, Delimiter::Brace)) else {
            continue;
        };
        let words = Vec::from_iter(item.iter().filter_map(word));
        let position = item.iter().position(|token| word(token).is_some_and(|word| word == "fn"));
        if let Some(header) = position.map(|at| &item[at + 1..])
            && let Some(name) = word(&header[0])
        {
            let parameters = parameter_list(header).map(parameters).unwrap_or_default();
            all.push(Definition {
                owner: owner.to_vec(),
                name,
                parameters,
                body: body.span().byte_range(),
            });
        } else if !words.iter().any(|word| word == "mod") {
            let is_impl = words.iter().any(|word| word == "impl");
            collect(body.stream(), if is_impl { &words } else { owner }, all);
        }
    }
}

impl Definition {
    fn is(&self, name: &str) -> bool {
        match name.trim_end_matches('?').split_once("::") {
            Some((owner, name)) => name == self.name && self.owner.iter().any(|word| word == owner),
            None => name.trim_end_matches('?') == self.name,
        }
    }

    fn new_body(&self, template: &str, old: &str) -> String {
        let mut body = in_crate(template).replace('\n', " ");
        for (name, number) in self.parameters.iter().zip(1..) {
            body = body.replace(&format!("${number}"), name);
        }
        match body.contains("$body") {
            true => format!("{{ {} }}", body.replace("$body", old)),
            false => format!("{{ {body} {}}}", "\n".repeat(old.matches('\n').count())),
        }
    }
}

fn in_crate(template: &str) -> String {
    template.replace("$::", &format!("crate::{MODULE}::"))
}

/// The error says what the source lacks.
pub fn with_bodies(source: &str, bodies: &BTreeMap<String, String>) -> Result<String, String> {
    let tokens: TokenStream = source.parse().map_err(|_| "it is not Rust".to_owned())?;
    let (mut definitions, mut out, mut used) = (Vec::new(), source.to_owned(), BTreeSet::new());
    collect(tokens, &[], &mut definitions);
    for definition in definitions.iter().rev() {
        if let Some((name, template)) = bodies.iter().find(|each| definition.is(each.0)) {
            let body = definition.body.clone();
            out.replace_range(body.clone(), &definition.new_body(template, &source[body]));
            used.insert(name);
        }
    }
    match bodies.keys().find(|name| !name.ends_with('?') && !used.contains(name)) {
        Some(name) => Err(format!("it has no function `{name}`")),
        None => Ok(out),
    }
}

pub fn with_texts(source: &str, texts: &BTreeMap<String, String>) -> Result<String, String> {
    texts.iter().try_fold(source.to_owned(), |out, (old, new)| match out.contains(old) {
        true => Ok(out.replace(old, &in_crate(new))),
        false => Err(format!("it has no `{old}`")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(source: &str, name: &str, body: &str) -> Result<String, String> {
        with_bodies(source, &BTreeMap::from([(name.to_owned(), body.to_owned())]))
    }

    #[test]
    fn a_body_within_a_macro_is_replaced_and_later_lines_keep_their_numbers() {
        let source = "cfg! { /// é\nfn run<F: Fn(u8) -> u8>(self: Box<Self>, mut job: a::B, n: u8) {\nold()\n} }\nlast!();";
        let expected =
            source.replace("{\nold()\n}", "{ crate::canary_stand_ins::start(job, n) \n\n}");
        assert_eq!(rewritten(source, "run", "$::start($1, $2)"), Ok(expected));
    }

    #[test]
    fn a_type_tells_two_functions_apart_and_the_old_body_can_stay() {
        let source = "impl A { fn f() { 1 } } impl<T> Drop for B<T> { fn f() { 2 } }";
        assert_eq!(
            rewritten(source, "B::f", "0; $body"),
            Ok(source.replace("{ 2 }", "{ 0; { 2 } }"))
        );
    }

    #[test]
    fn a_missing_function_is_an_error_unless_it_is_optional() {
        let source = "mod tests { fn f() {} }";
        assert_eq!(rewritten(source, "f", ""), Err("it has no function `f`".to_owned()));
        assert_eq!(rewritten(source, "f?", ""), Ok(source.to_owned()));
    }
}
