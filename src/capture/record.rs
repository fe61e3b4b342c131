//! The record of a build. `docs/builds.md` describes its format.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files;

/// From the folder in which the build was started.
pub const PATH: &str = ".canary/build.json";
const VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// The folder in which the build was started.
    root: PathBuf,
    pub compilations: Vec<Compilation>,
    pub links: Vec<Link>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Compilation {
    pub directory: PathBuf,
    pub file: PathBuf,
    pub arguments: Vec<String>,
    pub output: PathBuf,
    /// Of the output.
    pub digest: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub output: PathBuf,
    pub kind: Artifact,
    pub digest: String,
    /// Indices of compilations.
    pub objects: Vec<usize>,
    /// The same, for those that are linked only if they define something that is needed.
    pub archived: Vec<usize>,
    /// The outputs of other links.
    pub libraries: Vec<PathBuf>,
    /// The project's inputs whose compilation was not seen, or whose source is gone.
    pub unseen: Vec<String>,
    /// `None` for a link that was recorded in version 1.
    #[serde(default)]
    pub recipe: Option<Recipe>,
}

/// What it takes to link again, with other objects in place of those of the compilations.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recipe {
    pub directory: PathBuf,
    /// The command, without its output, its sources and its objects.
    pub arguments: Vec<String>,
    /// The objects whose compilation was not seen.
    pub objects: Vec<PathBuf>,
}

impl Record {
    pub fn new(root: &Path) -> Self {
        Self {
            version: VERSION,
            root: root.to_owned(),
            compilations: Vec::new(),
            links: Vec::new(),
        }
    }

    /// `root` is the folder that holds the record now, which it may have been moved to.
    pub fn parse(text: &str, root: &Path) -> Result<Self, String> {
        let mut record: Self = files::parse_versioned(text, VERSION)?;
        let mut indices =
            record.links.iter().flat_map(|link| link.objects.iter().chain(&link.archived));
        if let Some(index) = indices.find(|&&index| index >= record.compilations.len()) {
            return Err(format!("a link names compilation {index}, and there is none"));
        }
        record.version = VERSION;
        if record.root.canonicalize().ok() != root.canonicalize().ok() {
            record.move_to(root);
        }
        Ok(record)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A build folder may have moved with the sources above it, so the names that the two roots end
    /// in alike are taken off first.
    fn move_to(&mut self, root: &Path) {
        let alike =
            self.root.iter().rev().zip(root.iter().rev()).take_while(|(a, b)| a == b).count();
        let [old, new] = [&self.root, root].map(|path| {
            let top =
                path.ancestors().take(alike + 1).filter(|each| each.parent().is_some()).last();
            top.unwrap_or(path).to_owned()
        });
        let shift = |path: &mut PathBuf| {
            if let Ok(inside) = path.strip_prefix(&old) {
                *path = new.iter().chain(inside).collect();
            }
        };
        let shift_word = |word: &mut String| {
            // The path may be joined to its flag.
            if let Some((flag, path)) = word.find('/').map(|at| word.split_at(at))
                && Path::new(path).starts_with(&old)
            {
                let mut path = PathBuf::from(path);
                shift(&mut path);
                *word = format!("{flag}{}", path.display());
            }
        };
        for each in &mut self.compilations {
            [&mut each.directory, &mut each.file, &mut each.output].into_iter().for_each(shift);
            each.arguments.iter_mut().for_each(shift_word);
        }
        for link in &mut self.links {
            link.libraries.iter_mut().chain([&mut link.output]).for_each(shift);
            if let Some(recipe) = &mut link.recipe {
                recipe.objects.iter_mut().chain([&mut recipe.directory]).for_each(shift);
                recipe.arguments.iter_mut().for_each(shift_word);
            }
        }
        self.root = root.to_owned();
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        files::replace(path, &serde_json::to_vec_pretty(self)?)
    }

    /// Whether each program can be linked again.
    pub fn has_recipes(&self) -> bool {
        self.executables()
            .flat_map(|link| self.with_libraries(link))
            .all(|link| link.recipe.is_some())
    }

    pub fn executables(&self) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(|link| link.kind == Artifact::Executable)
    }

    /// The link, and then the shared libraries that it needs, directly or not.
    pub fn with_libraries<'a>(&'a self, link: &'a Link) -> Vec<&'a Link> {
        let (mut all, mut next) = (vec![link], 0);
        while let Some(&each) = all.get(next) {
            for library in &each.libraries {
                if all.iter().all(|known| known.output != *library) {
                    all.extend(self.links.iter().find(|link| link.output == *library));
                }
            }
            next += 1;
        }
        all
    }

    /// What to tell the user, if some programs are not known in full.
    pub fn warning(&self) -> Option<String> {
        let mut unseen: Vec<_> = self.links.iter().flat_map(|link| link.unseen.clone()).collect();
        unseen.sort();
        unseen.dedup();
        (!unseen.is_empty()).then(|| {
            let names = crate::wording::some_of(unseen.into_iter());
            format!("linked, but not seen compiled or with no source left, and so not read: {names}; clean the build and record it again")
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Artifact {
    Executable,
    Library,
    Object,
}
