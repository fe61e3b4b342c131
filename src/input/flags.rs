//! Picks, from the flags of a real build, those that change what the source means.
//!
//! All others are left out. So a flag that only GCC knows does no harm, and no flag can make clang
//! write a file or load a plugin. Those that may have mattered are named in a warning.

use std::path::Path;

use canary_models::Library;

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

const PREFIXES: [&str; 10] = [
    "-O",
    "--stdlib=",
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
const FEATURES: [&str; 37] = [
    "openmp",
    "openmp-version",
    "visibility",
    "visibility-inlines-hidden",
    "elide-constructors",
    "check-new",
    "delete-null-pointer-checks",
    "use-cxa-atexit",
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

/// How the other flags start that follow `-f` or `-fno-`, and are about optimisation, hardening, messages or
/// the object file.
const HARMLESS: &str = "PIC PIE pic pie align- addrsig asynchronous-unwind caller-saves cf-protection code-hoisting color- \
    conserve-stack coverage- crossjumping cse- data-sections dce debug- defer-pop delayed- devirtualize diagnostics- direct-access dse dump- dwarf \
    eliminate- emit- expensive- fast-math fat-lto file- finite- fp- function-sections gcse graphite ident if-conversion \
    implicit- inline instrument- ipa- ira- ivopts jump-tables keep- lifetime-dse loop- lto macro- math-errno max-errors merge- message-length \
    move- omit-frame optimize- partial- patchable- pch- peel- peephole permissive plt predictive- prefetch- profile- random-seed record- \
    rename- reorder- rounding-math sanitize sched semantic-interposition show- shrink-wrap signaling- signed-zeros slp- split- stack- \
    standalone-debug strength- strict- syntax-only temp-file template-backtrace test-coverage thread-jumps time- tls-model toplevel- tracer \
    trapping-math tree- unit-at unroll unsafe-math unswitch unwind-tables use-ld use-linker var-tracking vect whole-program working-directory \
    zero- error-limit excess-precision associative-math reciprocal-math caret- deps- openmp-simd cxx-exceptions trivial-auto-var hardened";

/// Other flags that change what a compiler makes of a source.
const MEANING_LOST: [&str; 4] = ["-specs", "--specs", "--config", "-traditional"];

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

/// What a linker's arguments say about the program.
#[derive(Clone, Default)]
pub struct LinkOptions {
    pub wrapped: Vec<String>,
    /// An argument that links a library of threads.
    pub threads: Option<String>,
}

impl LinkOptions {
    pub fn of(arguments: &[String]) -> Self {
        let words = for_linker(arguments);
        let wrapped = words.iter().enumerate().filter_map(|(index, word)| {
            match word.trim_start_matches('-').strip_prefix("wrap")? {
                _ if !word.starts_with('-') => None,
                "" => words.get(index + 1).copied(),
                joined => joined.strip_prefix('='),
            }
        });
        let threads = words.iter().find(|word| is_for_threads(word));
        Self {
            wrapped: wrapped.map(str::to_owned).collect(),
            threads: threads.map(|&word| word.to_owned()),
        }
    }
}

/// The arguments, with those that a compiler passes on to its linker as words of their own.
pub fn for_linker(arguments: &[String]) -> Vec<&str> {
    let words = arguments.iter().filter(|word| *word != "-Xlinker").flat_map(|word| {
        word.strip_prefix("-Wl,").map_or_else(|| vec![&word[..]], |list| list.split(',').collect())
    });
    words.collect()
}

pub fn is_for_threads(word: &str) -> bool {
    let file = word.rsplit('/').next().and_then(|name| name.strip_prefix("lib")?.split('.').next());
    ["-pthread", "-fopenmp"].contains(&word)
        || word.strip_prefix("-l").or(file).is_some_and(|name| Library::get().has_threads(name))
}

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

/// The flags that [`keep_meaningful`] leaves out, and that may have changed what the source means.
pub fn lost(arguments: &[String]) -> Vec<String> {
    let may_matter =
        |word: &&String| match word.strip_prefix("-fno-").or_else(|| word.strip_prefix("-f")) {
            Some(feature) => {
                !is_meaningful(word) && !HARMLESS.split(' ').any(|start| feature.starts_with(start))
            }
            None => MEANING_LOST.iter().any(|start| word.starts_with(start)),
        };
    arguments.iter().filter(may_matter).cloned().collect()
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
