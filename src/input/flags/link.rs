//! Reads the arguments of a link.

use canary_models::Library;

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
