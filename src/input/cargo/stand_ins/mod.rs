//! Stand-ins for crates such as tokio and parking_lot.
//!
//! Most of such a crate is generic, and is compiled into its users. So its stand-ins are Rust: rustc is given a
//! copy of the crate, in which some functions have new bodies. Only a crate from a registry or from git is copied,
//! so the workspace of tokio itself is checked as it is.

mod recipes;
mod rewrite;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs, io};

use canary_models::CRATES_FOLDER;
use recipes::{File, Recipe};

/// Writes the modules and the recipes. cargo cannot tell what was built with other ones, so all of that goes.
pub fn install(folder: &Path) -> io::Result<()> {
    let files = recipes::CRATES.iter().flat_map(|each| each.1);
    let files = files.map(|&(path, text)| (folder.join("crates").join(path), text));
    if files.clone().any(|(path, text)| fs::read(path).is_ok_and(|old| old != text.as_bytes())) {
        fs::remove_dir_all(folder)?;
    }
    for (path, text) in files.filter(|file| !file.0.exists()) {
        fs::create_dir_all(path.with_file_name(""))?;
        crate::files::replace(&path, text.as_bytes())?;
    }
    Ok(())
}

/// The file that says why a crate is read as it is. `stem` is that of rustc's output, as `tokio-0123abcd`.
fn note_path(folder: &Path, stem: &str) -> PathBuf {
    folder.join("copies").join(format!("{stem}.txt"))
}

pub fn warning(folder: &Path, stem: &str) -> Option<String> {
    fs::read_to_string(note_path(folder, stem)).ok()
}

/// A call of rustc on a crate that has stand-ins.
pub struct Call<'a> {
    folder: &'a Path,
    words: &'a [OsString],
    recipe: Recipe,
    files: &'static [File],
    stem: String,
}

impl<'a> Call<'a> {
    /// cargo caps the lints of all that is no path dependency.
    pub fn recognise(folder: &'a Path, words: &'a [OsString]) -> Option<Self> {
        if !words.contains(&"--cap-lints".into()) {
            return None;
        }
        let name = env::var("CARGO_CRATE_NAME").ok()?;
        let (recipe, files) = recipes::find(&name)?;
        let suffix =
            words.iter().find_map(|word| word.to_str()?.strip_prefix("extra-filename="))?;
        Some(Self { folder, words, recipe, files, stem: name + suffix })
    }

    /// Makes the copy, and gives the words that compile it. The error says why there is none.
    pub fn on_copy(&self) -> Result<Vec<OsString>, String> {
        let version = env::var("CARGO_PKG_VERSION").ok().and_then(|text| text.parse().ok());
        if !version.is_some_and(|version| self.recipe.versions.matches(&version)) {
            return Err(format!("the known releases are {}", self.recipe.versions));
        }
        let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
        let copy = self.folder.join("copies").join(&self.stem);
        let edited = self.edited(&package)?;
        let _ = fs::remove_file(note_path(self.folder, &self.stem));
        let _ = fs::remove_dir_all(&copy);
        lay_out(&package, &copy, Path::new(""), &edited)
            .map_err(|error| format!("it cannot be copied: {error}"))?;

        let moved = |word: &OsString| match Path::new(word).ends_with("src/lib.rs") {
            true => copy.join("src/lib.rs").into(),
            false => word.clone(),
        };
        let shown = [(copy.clone(), package), (self.folder.join("crates"), CRATES_FOLDER.into())];
        let remaps = shown.map(|(from, to)| {
            OsString::from_iter([
                "--remap-path-prefix=".as_ref(),
                from.as_os_str(),
                "=".as_ref(),
                to.as_os_str(),
            ])
        });
        Ok(self.words.iter().map(moved).chain(remaps).collect())
    }

    /// The crate is read as it is, for that reason.
    pub fn note_failure(&self, reason: &str) -> io::Result<()> {
        let [name, version] =
            ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env::var(name).unwrap_or_default());
        let path = note_path(self.folder, &self.stem);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(
            path,
            format!(
                "{name} {version} has no stand-ins, since {reason}; its own code is read, in which its tasks and locks may go unseen; `cargo canary --run` needs none"
            ),
        )
    }

    /// The new text of each file that changes.
    fn edited(&self, package: &Path) -> Result<BTreeMap<PathBuf, String>, String> {
        type Edit = fn(&str, &BTreeMap<String, String>) -> Result<String, String>;
        let mut texts = BTreeMap::<PathBuf, String>::new();
        let read = |texts: &mut BTreeMap<PathBuf, String>, file: &str| match texts
            .remove(Path::new(file))
        {
            Some(text) => Ok(text),
            None => fs::read_to_string(package.join(file))
                .map_err(|error| format!("{file} cannot be read: {error}")),
        };
        let steps = [
            (&self.recipe.bodies, rewrite::with_bodies as Edit),
            (&self.recipe.texts, rewrite::with_texts),
        ];
        for (files, edit) in steps {
            for (file, edits) in files {
                let text = edit(&read(&mut texts, file)?, edits)
                    .map_err(|why| format!("in {file}, {why}"))?;
                texts.insert(file.into(), text);
            }
        }
        let root = read(&mut texts, "src/lib.rs")? + &self.modules();
        texts.insert("src/lib.rs".into(), root);
        Ok(texts)
    }

    fn modules(&self) -> String {
        let declare = |&(path, _): &File| {
            let (name, whole) = (
                path.rsplit('/').next()?.strip_suffix(".rs")?,
                self.folder.join("crates").join(path),
            );
            let feature = self.recipe.features.get(name);
            let only =
                feature.map(|feature| format!("#[cfg(feature = {feature:?})]")).unwrap_or_default();
            Some(format!(
                "{only} #[path = {whole:?}] pub(crate) mod {name}; {only} pub(crate) use self::{name}::*;"
            ))
        };
        format!(
            "\nmod {} {{ {} }}\n",
            rewrite::MODULE,
            String::from_iter(self.files.iter().filter_map(declare))
        )
    }
}

/// What does not change is a link. An edited file is made old, or cargo would take it for a change during the build.
fn lay_out(
    package: &Path,
    copy: &Path,
    folder: &Path,
    edited: &BTreeMap<PathBuf, String>,
) -> io::Result<()> {
    fs::create_dir_all(copy.join(folder))?;
    for entry in fs::read_dir(package.join(folder))? {
        let path = folder.join(entry?.file_name());
        if let Some(text) = edited.get(&path) {
            fs::write(copy.join(&path), text)?;
            fs::File::open(copy.join(&path))?.set_modified(SystemTime::UNIX_EPOCH)?;
        } else if edited.keys().any(|file| file.starts_with(&path)) {
            lay_out(package, copy, &path, edited)?;
        } else {
            symlink(package.join(&path), copy.join(&path))?;
        }
    }
    Ok(())
}
