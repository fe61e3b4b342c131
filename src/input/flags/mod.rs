//! Picks, from the flags of a real build, those that change what the source means.
//!
//! All others are left out. So a flag that only GCC knows does no harm, and no flag can make clang
//! write a file or load a plugin. Those that may have mattered are named in a warning.

mod forms;
mod link;

pub use forms::{is_wide_target, language, shortened, target_of};
pub use link::{LinkOptions, for_linker, is_for_threads};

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
