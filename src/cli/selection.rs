//! The flags of `cargo canary` that say what cargo builds.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

#[derive(Args, Clone, Default)]
pub struct Selection {
    /// The packages to check
    #[arg(long, short, value_name = "SPEC")]
    package: Vec<String>,
    /// Check every package of the workspace
    #[arg(long, alias = "all")]
    workspace: bool,
    /// Packages to leave out of --workspace
    #[arg(long, value_name = "SPEC")]
    exclude: Vec<String>,
    /// Check the library, by its unit tests or from --entry and --concurrent
    #[arg(long)]
    lib: bool,
    /// Check this binary
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// Check every binary
    #[arg(long)]
    bins: bool,
    /// Check this example
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// Check every example
    #[arg(long)]
    examples: bool,
    /// Check this test target
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// Check every test target
    #[arg(long)]
    tests: bool,
    /// Check this benchmark
    #[arg(long, value_name = "NAME")]
    bench: Vec<String>,
    /// Check every benchmark
    #[arg(long)]
    benches: bool,
    /// Check every target
    #[arg(long)]
    pub all_targets: bool,
    /// The features to turn on
    #[arg(long, short = 'F', value_name = "LIST")]
    features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    all_features: bool,
    /// Do not turn on the `default` feature
    #[arg(long)]
    no_default_features: bool,
    /// Build with the release profile
    #[arg(long, short)]
    release: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Build for this target
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// The folder in which canary makes its own
    #[arg(long, value_name = "DIR")]
    pub target_dir: Option<PathBuf>,
    /// The path to Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// Do not use the network
    #[arg(long)]
    offline: bool,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    locked: bool,
    /// Both --offline and --locked
    #[arg(long)]
    frozen: bool,
    /// Do not print cargo's progress
    #[arg(long, short)]
    quiet: bool,
    /// Where cargo is to run, and so to look for its configuration, if not here.
    #[arg(skip)]
    pub folder: Option<PathBuf>,
}

fn switches<const N: usize>(all: [(&str, bool); N]) -> impl Iterator<Item = OsString> {
    all.into_iter().filter(|switch| switch.1).map(|switch| switch.0.into())
}

impl Selection {
    pub fn whole_workspace(manifest: PathBuf) -> Self {
        let folder = manifest.parent().map(ToOwned::to_owned);
        Self { workspace: true, folder, manifest_path: Some(manifest), ..Self::default() }
    }

    /// The same for another copy of the workspace.
    pub fn elsewhere(&self, manifest: PathBuf, target_dir: PathBuf) -> Self {
        Self { manifest_path: Some(manifest), target_dir: Some(target_dir), ..self.clone() }
    }

    pub fn names_packages(&self) -> bool {
        self.workspace || !self.package.is_empty()
    }

    pub fn names_targets(&self) -> bool {
        self.lib || self.targets().next().is_some()
    }

    fn targets(&self) -> impl Iterator<Item = OsString> {
        let named = [
            ("bin", &self.bin),
            ("example", &self.example),
            ("test", &self.test),
            ("bench", &self.bench),
        ];
        let named = named.into_iter().flat_map(|(kind, names)| {
            names.iter().map(move |name| format!("--{kind}={name}").into())
        });
        named.chain(switches([
            ("--bins", self.bins),
            ("--examples", self.examples),
            ("--tests", self.tests),
            ("--benches", self.benches),
            ("--all-targets", self.all_targets),
        ]))
    }

    /// What `cargo metadata` takes too.
    pub fn manifest_arguments(&self) -> Vec<OsString> {
        let path =
            self.manifest_path.iter().flat_map(|path| ["--manifest-path".into(), path.into()]);
        path.chain(switches([
            ("--offline", self.offline),
            ("--locked", self.locked),
            ("--frozen", self.frozen),
        ]))
        .collect()
    }

    pub fn is_library_alone(&self) -> bool {
        self.lib && self.targets().next().is_none()
    }

    /// For `cargo check`, which builds a library's unit tests under the profile `test`.
    pub fn arguments(&self, has_entries: bool) -> Vec<OsString> {
        let is_tested = self.is_library_alone() && !has_entries && self.profile.is_none();
        let tests = [
            ("--profile=test", is_tested && !self.release),
            ("--tests", is_tested && self.release),
        ];
        self.shared_arguments().into_iter().chain(switches(tests)).collect()
    }

    /// cargo's command that builds what there is to run: by default, the binaries and the tests.
    pub fn build_command(&self) -> Vec<OsString> {
        let command: &[&str] = match (self.is_library_alone(), self.names_targets()) {
            (true, _) => &["test", "--no-run"],
            (_, true) => &["build"],
            _ => &["build", "--bins", "--tests"],
        };
        command.iter().map(OsString::from).chain(self.shared_arguments()).collect()
    }

    fn shared_arguments(&self) -> Vec<OsString> {
        let valued = [
            ("package", &self.package[..]),
            ("exclude", &self.exclude),
            ("features", &self.features),
            ("profile", self.profile.as_slice()),
            ("target", self.target.as_slice()),
        ];
        let valued = valued.into_iter().flat_map(|(flag, values)| {
            values.iter().map(move |value| format!("--{flag}={value}").into())
        });
        let switches = switches([
            ("--workspace", self.workspace),
            ("--lib", self.lib),
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
            ("--release", self.release),
            ("--quiet", self.quiet),
        ]);
        valued.chain(switches).chain(self.targets()).chain(self.manifest_arguments()).collect()
    }
}
