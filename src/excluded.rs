//! The files that `canary.toml` leaves out.

use std::path::Path;

use ignore::gitignore::Gitignore;

use crate::paths;

/// Patterns as in `.gitignore`, from the folder of the configuration.
#[derive(Default)]
pub struct Excluded {
    pub matcher: Option<Gitignore>,
    pub patterns: Vec<String>,
}

impl Excluded {
    pub fn has(&self, file: &Path) -> bool {
        self.matcher.as_ref().is_some_and(|patterns| {
            let inside = paths::relative(file, patterns.path());
            inside.is_some_and(|inside| {
                patterns.matched_path_or_any_parents(inside, false).is_ignore()
            })
        })
    }
}
