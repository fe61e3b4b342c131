//! Names the targets of a workspace that cargo has left out, of which it says nothing itself.

use std::path::Path;

use cargo_metadata::{Metadata, Target};

use crate::cli::Selection;
use crate::wording::some_of;

/// `roots` are the first source files of the crates that were built. What the user's own flags leave out draws none.
pub fn warnings(metadata: &Metadata, roots: &[&Path], selection: &Selection) -> Vec<String> {
    let is_built = |target: &Target| roots.contains(&target.src_path.as_std_path());
    let is_code = |target: &&Target| !target.is_custom_build() && !target.is_proc_macro();
    let (mut lack_features, mut targets, mut packages) = (Vec::new(), Vec::new(), Vec::new());
    for package in &metadata.packages {
        let own = Vec::from_iter(package.targets.iter().filter(is_code));
        let needs_features = |target: &&Target| !target.required_features.is_empty();
        if !own.iter().copied().any(is_built) && !own.iter().all(needs_features) {
            packages.extend((!selection.names_packages()).then_some(package.name.as_str()));
            continue;
        }
        for target in
            own.into_iter().filter(|target| !is_built(target) && !selection.names_targets())
        {
            let list =
                if target.required_features.is_empty() { &mut targets } else { &mut lack_features };
            list.push(target.name.as_str());
        }
    }
    let causes = [
        (
            lack_features,
            "not checked, since features that they need are off",
            "--features or --all-features builds them",
        ),
        (targets, "targets that were not checked", "--all-targets checks them"),
        (packages, "packages of the workspace that were not checked", "--workspace checks them"),
    ];
    let tell = |(names, cause, remedy): (Vec<&str>, _, _)| {
        format!("{cause}: {}; {remedy}", some_of(names.into_iter().map(|name| format!("`{name}`"))))
    };
    causes.into_iter().filter(|cause| !cause.0.is_empty()).map(tell).collect()
}
