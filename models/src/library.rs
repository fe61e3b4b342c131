//! How the standard libraries of C++ and Rust are told from other code, and what is taken on trust.

use std::sync::LazyLock;

use glob::Pattern;
use serde::{Deserialize, Deserializer};

/// The functions that lifted code calls in place of what the IR has no instruction for.
pub mod hooks {
    /// Starts the names of the stand-ins whose call may pass more arguments than its callee takes, and of other types.
    pub const LOOSE_CALL: &str = "canary.call_";
    /// A wait whose signal is kept if it comes first. It is shown where its task has last been suspended.
    pub const PARK: &str = "canary.park";
    /// Takes a lock that the stand-in's caller has asked for.
    pub const LOCK: &str = "canary.lock";
    /// The stand-in that starts a parallel region of OpenMP, and the most arguments that it follows.
    pub const FORK: (&str, usize) = ("__kmpc_fork_call", 27);
    /// Goes through a pointer, unless that is null or dangling.
    pub const USE: &str = "canary.use";
    /// Gives 1 if a handler for that type catches the current exception.
    pub const CATCHES: &str = "canary.catches";
    /// Has no model, so it may write through its pointers and may synchronise on them.
    pub const ASSEMBLY: &str = "inline assembly";
    /// Gives 1 if a weak compare-exchange fails although its values are equal.
    pub const SPURIOUS: &str = "weak compare-exchange";
    /// No other thread has a turn between the first and the second.
    pub const SECTION: [&str; 2] = ["canary.begin_section", "canary.end_section"];
    /// Take and give up the one lock of all atomics that are wider than a register.
    pub const WIDE: [&str; 2] = ["canary.begin_wide", "canary.end_wide"];
    /// After a function's name, names what replaces the atomic updates that the function makes.
    pub const UPDATE: &str = "#update";
}

/// The fields are explained in `tables/library.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Library {
    #[serde(deserialize_with = "patterns")]
    files: Vec<Pattern>,
    namespaces: Vec<String>,
    trusted: Vec<String>,
    scopes: Vec<String>,
    scoped_spawns: Vec<String>,
    owners: Vec<String>,
    approximate: Vec<String>,
    opaque: Vec<String>,
    harmless: Vec<String>,
    pub atomic: String,
    pub guards: String,
    reentrant: Vec<String>,
    pub initialisers: Vec<String>,
    pub unknown: Vec<String>,
    pub runs_main: String,
    pub runs_tests: String,
    pub makes_bounded: String,
    pub compares_bytes: String,
    pub macros: Vec<String>,
    thread_libraries: Vec<String>,
}

fn patterns<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Pattern>, D::Error> {
    let texts = Vec::<String>::deserialize(from)?;
    texts.iter().map(|text| Pattern::new(text).map_err(serde::de::Error::custom)).collect()
}

impl Library {
    pub fn get() -> &'static Self {
        static LIBRARY: LazyLock<Library> = LazyLock::new(|| {
            toml::from_str(include_str!("../tables/library.toml")).expect("the table is built in")
        });
        &LIBRARY
    }

    /// By the name that follows `-l`.
    pub fn has_threads(&self, library: &str) -> bool {
        self.thread_libraries.iter().any(|start| library.starts_with(start))
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.files.iter().any(|pattern| pattern.matches(path))
    }

    /// Of a trait's method, both the trait and the type must be the library's.
    pub fn has_name(&self, name: &str) -> bool {
        let is_own = |path: &str| self.namespaces.iter().any(|root| path.starts_with(root));
        match name.strip_prefix('<').and_then(|rest| rest.split_once(" as ")) {
            Some((ty, rest)) => {
                let ty = ty.trim_start_matches('&').trim_start_matches("dyn ");
                is_own(rest) && (is_own(ty) || !ty.contains("::"))
            }
            // The methods of Rust's primitive types, such as `str::len`, have no namespace.
            None => is_own(name) || name.starts_with('<'),
        }
    }

    pub fn is_trusted(&self, function: &str) -> bool {
        self.trusted.iter().any(|prefix| function.starts_with(prefix))
    }

    pub fn is_reentrant(&self, function: &str) -> bool {
        self.reentrant.iter().any(|prefix| function.starts_with(prefix))
    }

    pub fn is_scoped_spawn(&self, function: &str) -> bool {
        self.scoped_spawns.iter().any(|spawn| spawn == function)
    }

    pub fn is_owner(&self, class: &str) -> bool {
        self.owners.iter().any(|prefix| class.starts_with(prefix))
    }

    pub fn is_approximate(&self, function: &str) -> bool {
        self.approximate.iter().any(|prefix| function.starts_with(prefix))
    }

    pub fn is_opaque(&self, function: &str) -> bool {
        self.opaque.iter().any(|prefix| function.starts_with(prefix))
    }

    pub fn is_harmless(&self, function: &str) -> bool {
        self.harmless.iter().any(|prefix| function.starts_with(prefix))
    }

    pub fn is_scope(&self, function: &str) -> bool {
        self.scopes.iter().any(|scope| scope == function)
    }
}
