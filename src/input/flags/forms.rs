//! The many ways in which a command says the same: long forms, `-x`, and the name of a cross compiler.

use std::path::Path;

/// GCC's long forms. The value follows an equals sign, or is the next word.
const LONG_FORMS: [(&str, &str); 14] = [
    ("--define-macro", "-D"),
    ("--undefine-macro", "-U"),
    ("--include-directory", "-I"),
    ("--include-directory-after", "-idirafter"),
    ("--include", "-include"),
    ("--imacros", "-imacros"),
    ("--include-prefix", "-iprefix"),
    ("--include-with-prefix", "-iwithprefix"),
    ("--include-with-prefix-after", "-iwithprefix"),
    ("--include-with-prefix-before", "-iwithprefixbefore"),
    ("--language", "-x"),
    ("--output", "-o"),
    ("--library-directory", "-L"),
    ("--for-linker", "-Xlinker"),
];

/// Other names of flags that have no value.
const SYNONYMS: [(&str, &str); 13] = [
    ("--ansi", "-ansi"),
    ("--compile", "-c"),
    ("--preprocess", "-E"),
    ("--assemble", "-S"),
    ("--optimize", "-O"),
    ("--pthread", "-pthread"),
    ("--no-standard-includes", "-nostdinc"),
    ("--signed-char", "-fsigned-char"),
    ("--unsigned-char", "-funsigned-char"),
    ("-qopenmp", "-fopenmp"),
    ("-fiopenmp", "-fopenmp"),
    ("-fopenmp=libomp", "-fopenmp"),
    ("-fopenmp=libgomp", "-fopenmp"),
];

/// How the names start that `-x` takes. Intel's compilers also take that of a processor.
const LANGUAGES: &str = "c++ c-header cpp-output objective-c objc assembler cuda hip f77 f95 ada";

/// How the names of processors start, as the first part of a target.
const PROCESSORS: &str = "aarch64 arm thumb i386 i486 i586 i686 x86_64 mips powerpc ppc riscv s390 sparc loongarch wasm m68k avr";

/// The arguments, each in the form that the rest of this module knows.
pub fn shortened(arguments: &[String]) -> Vec<String> {
    let (mut words, mut short) = (arguments.iter(), Vec::new());
    while let Some(word) = words.next() {
        let (name, value) =
            word.split_once('=').map_or((&word[..], None), |(name, value)| (name, Some(value)));
        let find = |table: &[(&str, &str)], name: &str| {
            table.iter().find(|each| each.0 == name).map(|each| each.1.to_owned())
        };
        match (name, value) {
            ("--std" | "--stdlib" | "--target", None) => {
                short.extend(words.next().map(|value| format!("{name}={value}")))
            }
            ("--optimize", Some(level)) => short.push(format!("-O{level}")),
            _ => match find(&LONG_FORMS, name) {
                Some(flag) => short.extend([flag].into_iter().chain(value.map(str::to_owned))),
                None => short.push(find(&SYNONYMS, word).unwrap_or_else(|| word.clone())),
            },
        }
    }
    short
}

/// A cross compiler has its target in its name, as `aarch64-linux-gnu-gcc-12` has.
pub fn target_of(compiler: &str) -> Option<String> {
    let is_tool = |part: &&str| ["gcc", "g++", "cc", "c++", "clang", "clang++"].contains(part);
    let parts = Vec::from_iter(compiler.split('-').take_while(|part| !is_tool(part)));
    let is_foreign = parts.len() >= 2
        && parts[0] != std::env::consts::ARCH
        && PROCESSORS.split(' ').any(|name| parts[0].starts_with(name));
    is_foreign.then(|| format!("--target={}", parts.join("-")))
}

/// canary needs pointers of 64 bits. Code for any other cross compiler is read as if it were for this machine.
pub fn is_wide_target(flag: &str) -> bool {
    flag.contains("64") || flag.contains("s390x")
}

/// The language that the last `-x` before the file names. `is_file` tells that from other words.
pub fn language(arguments: &[String], is_file: impl Fn(&Path) -> bool) -> Option<&str> {
    let end = arguments.iter().position(|word| is_file(Path::new(word))).unwrap_or(arguments.len());
    let named = arguments[..end].iter().enumerate().filter_map(|(index, word)| {
        match word.strip_prefix("-x")? {
            "" => arguments.get(index + 1).map(String::as_str),
            joined => Some(joined),
        }
    });
    let is_language = |name: &&str| {
        ["c", "cl", "d", "go", "ir", "none"].contains(name)
            || LANGUAGES.split(' ').any(|start| name.starts_with(start))
    };
    named.rev().find(is_language).filter(|&name| name != "none")
}
