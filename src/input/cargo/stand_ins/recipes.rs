//! The crates that have stand-ins, and what `models/crates` says of each.

use std::collections::BTreeMap;

use cargo_metadata::semver::VersionReq;
use serde::Deserialize;

/// A path under `models/crates`, and the text of that file.
pub type File = (&'static str, &'static str);

macro_rules! files {
    ($($path:literal),*) => {
        &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/models/crates/", $path)))),*]
    };
}

/// By the name of each crate: its recipe, and then its modules.
pub const CRATES: [(&str, &[File]); 6] = [
    ("crossbeam_channel", files!("crossbeam_channel.toml", "threads.rs", "crossbeam_channel.rs")),
    ("crossbeam_utils", files!("crossbeam_utils.toml", "threads.rs")),
    ("dashmap", files!("dashmap.toml", "threads.rs")),
    ("parking_lot", files!("parking_lot.toml", "threads.rs", "parking_lot.rs")),
    ("rayon_core", files!("rayon_core.toml", "threads.rs", "rayon_core.rs")),
    (
        "tokio",
        files!("tokio.toml", "threads.rs", "tokio/locks.rs", "tokio/runtime.rs", "tokio/task.rs"),
    ),
];

/// By the path of a file of the crate, what to replace in it and with what.
type Edits = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub versions: VersionReq,
    /// The modules that are compiled only with a feature of the crate.
    #[serde(default)]
    pub features: BTreeMap<String, String>,
    /// New bodies for functions. [`super::rewrite`] says how those are named and written.
    #[serde(default)]
    pub bodies: Edits,
    #[serde(default)]
    pub texts: Edits,
}

pub fn find(name: &str) -> Option<(Recipe, &'static [File])> {
    let &(_, files) = CRATES.iter().find(|each| each.0 == name)?;
    Some((toml::from_str(files[0].1).expect("the recipe is built in"), files))
}
