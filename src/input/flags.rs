//! Picks, from the flags of a real build, those that change what the source means.
//!
//! All others are left out. So a flag that only GCC knows does no harm, and no flag can make clang
//! write a file or load a plugin.

/// Flags whose value is joined to them or follows them.
const WITH_VALUE: [&str; 13] = [
    "-I",
    "-D",
    "-U",
    "-isystem",
    "-iquote",
    "-idirafter",
    "-isysroot",
    "-iprefix",
    "-iwithprefixbefore",
    "-iwithprefix",
    "-imacros",
    "--sysroot",
    "-target",
];

/// Flags that are left out, and whose value follows them and may look like a flag itself.
const DROPPED_WITH_VALUE: [&str; 9] =
    ["-o", "-MF", "-MT", "-MQ", "-MJ", "-Xlinker", "-Xassembler", "-mllvm", "-include-pch"];

const PREFIXES: [&str; 8] = [
    "-std=",
    "--std=",
    "-stdlib=",
    "--target=",
    "--gcc-toolchain=",
    "-nostdinc",
    "-ansi",
    "-pthread",
];

/// What may follow `-f` or `-fno-`.
const FEATURES: [&str; 29] = [
    "signed-char",
    "unsigned-char",
    "short-enums",
    "short-wchar",
    "pack-struct",
    "ms-extensions",
    "gnu89-inline",
    "gnu-keywords",
    "asm",
    "common",
    "builtin",
    "freestanding",
    "hosted",
    "wrapv",
    "blocks",
    "exceptions",
    "rtti",
    "coroutines",
    "char8_t",
    "sized-deallocation",
    "aligned-new",
    "threadsafe-statics",
    "operator-names",
    "access-control",
    "template-depth",
    "constexpr-depth",
    "bracket-depth",
    "dollars-in-identifiers",
    "declspec",
];

/// Whether the word after this flag is its value, and so no file to compile or link.
pub fn takes_value(flag: &str) -> bool {
    const OTHERS: [&str; 7] =
        ["-x", "-include", "-Xclang", "-Xpreprocessor", "-T", "-plugin", "-dynamic-linker"];
    WITH_VALUE.iter().chain(&DROPPED_WITH_VALUE).chain(&OTHERS).any(|known| *known == flag)
}

/// The folders that the flags have the compiler look for headers in.
pub fn include_folders(flags: &[String]) -> impl Iterator<Item = &str> {
    flags.iter().enumerate().filter_map(|(index, word)| {
        match ["-I", "-isystem", "-iquote", "-idirafter"]
            .iter()
            .find_map(|flag| word.strip_prefix(flag))?
        {
            "" => flags.get(index + 1).map(String::as_str),
            joined => Some(joined),
        }
    })
}

/// The language that the last `-x` names.
pub fn language(arguments: &[String]) -> Option<&str> {
    let named =
        arguments.iter().enumerate().filter_map(|(index, word)| match word.strip_prefix("-x")? {
            "" => arguments.get(index + 1).map(String::as_str),
            joined => Some(joined),
        });
    named.rev().find(|&name| name != "none")
}

pub fn keep_meaningful(arguments: &[String]) -> Vec<String> {
    // What is passed on to the preprocessor or the front end is judged like any other flag.
    let unwrapped = arguments.iter().flat_map(|word| match word.as_str() {
        "-Xclang" | "-Xpreprocessor" => Vec::new(),
        word => {
            word.strip_prefix("-Wp,").map_or_else(|| vec![word], |list| list.split(',').collect())
        }
    });
    let (mut words, mut kept) = (unwrapped.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        if DROPPED_WITH_VALUE.contains(&word) {
            words.next();
        } else if let Some(joined) = word.strip_prefix("-include") {
            // The driver would swap the header for a precompiled one that only its compiler reads.
            let header = if joined.is_empty() { words.next().unwrap_or_default() } else { joined };
            kept.extend(["-Xclang", "-include", "-Xclang", header]);
        } else if WITH_VALUE.contains(&word) {
            kept.extend(words.next().into_iter().flat_map(|value| [word, value]));
        } else if is_meaningful(word) {
            kept.push(word);
        }
    }
    kept.into_iter().map(str::to_owned).collect()
}

fn is_meaningful(word: &str) -> bool {
    if let Some(feature) = word.strip_prefix("-fno-").or_else(|| word.strip_prefix("-f")) {
        return FEATURES.contains(&feature.split('=').next().unwrap_or(feature));
    }
    word.starts_with("-m")
        || WITH_VALUE.iter().chain(&PREFIXES).any(|prefix| word.starts_with(prefix))
}
