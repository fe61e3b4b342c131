//! Plain names: demangled, and without generic arguments, so that all instances of a template share one.

use cpp_demangle::DemangleOptions;

/// Rust's older symbols look like those of C++, and end in a hash.
pub fn is_rust(symbol: &str) -> bool {
    let has_hash = || {
        let stem = symbol.split(".llvm.").next().unwrap_or(symbol).as_bytes();
        stem.len() > 20 && stem[stem.len() - 20..].starts_with(b"17h") && stem.ends_with(b"E")
    };
    (symbol.starts_with("_R") || has_hash()) && rustc_demangle::try_demangle(symbol).is_ok()
}

/// The name with its generic arguments, and without its parameters.
pub fn demangle(symbol: &str) -> Option<String> {
    if is_rust(symbol) {
        return Some(format!("{:#}", rustc_demangle::demangle(symbol)));
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let parsed = cpp_demangle::Symbol::new(Some(symbol).filter(|name| name.starts_with("_Z"))?);
    parsed.ok()?.demangle_with_options(&options).ok()
}

/// What to call a function of which only the symbol is known.
pub fn function_name(symbol: &str) -> String {
    demangle(symbol).map_or_else(|| symbol.to_owned(), |name| plain(&name))
}

/// `<a::B<C>>::d::<E>` is `a::B::d`, and `<a::B<C> as d::E>::f` is `<a::B as d::E>::f`.
pub fn plain(name: &str) -> String {
    let (mut out, mut rest) = (String::new(), name);
    while let Some(at) = rest.find(['<', '[']) {
        out += &rest[..at];
        rest = &rest[at..];
        let is_operator = out.trim_end_matches(['<', '=']).ends_with("operator");
        let opens_path = out.is_empty() || out.ends_with(['<', ' ', '&', '(', '[']);
        if rest.starts_with("[abi:") {
            rest = rest.split_once(']').map_or("", |(_, after)| after);
        } else if is_operator || opens_path || rest.starts_with('[') {
            out += &rest[..1];
            rest = &rest[1..];
        } else {
            out.truncate(out.strip_suffix("::").unwrap_or(&out).len());
            rest = &rest[closing(rest)..];
        }
    }
    out += rest;
    without_brackets(out)
}

/// Where the text goes on after the `>` that closes the `<` it starts with.
fn closing(text: &str) -> usize {
    let mut depth = 0;
    let closes = |&(at, c): &(usize, char)| {
        depth += i32::from(c == '<') - i32::from(c == '>' && !text[..at].ends_with('-'));
        depth == 0
    };
    text.char_indices().find(closes).map_or(text.len(), |(at, _)| at + 1)
}

/// The type of an inherent method needs no brackets, unless it is primitive.
fn without_brackets(name: String) -> String {
    match name.strip_prefix('<').and_then(|rest| rest.split_once(">::")) {
        Some((ty, member)) if ty.contains("::") && !ty.contains([' ', '<']) => {
            format!("{ty}::{member}")
        }
        _ => name,
    }
}

/// The outermost type of a function's first generic argument: `&` for any reference.
pub fn first_argument(name: &str) -> Option<&str> {
    let (_, arguments) = name.split_once("::<")?;
    let end = if arguments.starts_with('&') { 1 } else { arguments.find(['<', '>', ','])? };
    Some(&arguments[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generic_arguments_go_and_operators_stay() {
        for (name, expected) in [
            ("<a::B<fn() -> C>>::d::<E<F>>::{closure#0}", "a::B::d::{closure#0}"),
            ("<a::B<C> as d::E<()>>::f", "<a::B as d::E>::f"),
            ("<[u8]>::len", "<[u8]>::len"),
            ("std::map<int, a<b> >::operator[][abi:ne220]", "std::map::operator[]"),
            ("std::ostream::operator<<", "std::ostream::operator<<"),
            ("a<b>::operator->", "a::operator->"),
        ] {
            assert_eq!(plain(name), expected);
        }
    }
}
