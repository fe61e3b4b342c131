//! The command line.

mod cover;
mod explore;
mod run;
mod scan;
mod selection;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use bytesize::ByteSize;
use canary_checkers::rules::{ALL, Rule};
use canary_checkers::{Budgets, Confidence, Running};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
pub use cover::{Cover, CoverFlags};
pub use explore::{Explore, ExploreFlags};
pub use run::{Run, RunFlags};
pub use scan::{Merge, Scan, ScanFlags, Shard};
pub use selection::Selection;

use crate::excluded::Excluded;

pub const CHECK_WORKER: &str = "check-worker";

pub const LIFT_WORKER: &str = "lift-worker";

const EXIT_CODES: &str = "Exit codes: 0 no findings, 1 findings, 2 an error.";

/// Finds bugs in which a value crosses threads, each with the schedule that causes it.
#[derive(Parser)]
#[command(
    name = "canary",
    version,
    after_help = EXIT_CODES
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a build and record it, for `canary check` in the same folder
    Build {
        /// The build's own command, as in `canary build -- make -j4`
        #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
    /// Check a project folder, a compilation database, sources or bitcode
    Check(Check),
    /// Record a real run, predict the faults of other schedules, and run again into each
    Run(Run),
    /// Run a program symbolically, over its inputs and its schedules
    Explore(Explore),
    /// Find a few checked schedules that do for all inputs, for `canary run --enforce`
    Cover(Cover),
    /// Check every program in a repository
    Scan(Scan),
    /// Join the reports of the shards of a scan
    Merge(Merge),
    /// Describe a rule, or list them all
    Explain {
        #[arg(value_parser = PossibleValuesParser::new(ALL.map(|rule| rule.id)))]
        rule: Option<String>,
    },
    /// Say whether this machine and this project have what canary needs
    Doctor,
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command
    Man {
        /// The folder to write them to
        #[arg(long, short, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Say what became of the candidates at a line, and which stage decided
    Why(Why),
    /// Print one stage of the analysis
    Dump(Dump),
    #[command(hide = true, name = LIFT_WORKER)]
    LiftWorker,
    #[command(hide = true, name = CHECK_WORKER)]
    CheckWorker,
    #[command(hide = true, name = crate::children::SUBCOMMAND)]
    Reaper,
    #[command(skip)]
    Cargo(Box<Cargo>),
}

/// Builds a Cargo workspace, and finds bugs in which a value crosses threads.
#[derive(Parser)]
#[command(name = "cargo-canary", bin_name = "cargo canary", version, after_help = EXIT_CODES)]
pub struct Cargo {
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub output: Output,
    /// Say what became of the candidates at a line, in place of a report
    #[arg(long, value_name = "FILE:LINE", value_parser = file_and_line)]
    pub why: Option<(PathBuf, u32)>,
    /// Print one stage of the analysis, in place of a report
    #[arg(long, value_enum, value_name = "STAGE", conflicts_with = "why")]
    pub dump: Option<Stage>,
    /// Run a saved schedule again, step by step, in place of a check
    #[arg(long, value_name = "FILE", conflicts_with_all = ["why", "dump", "arguments"])]
    pub replay: Option<PathBuf>,
    /// Run the binaries and the tests, and then run them again into the faults of other schedules
    #[arg(long, conflicts_with_all = ["why", "dump"])]
    pub run: bool,
    /// Run each program in the symbolic executor, as `canary explore` does, in place of a check
    #[arg(long, conflicts_with_all = ["why", "dump", "run"])]
    pub explore: bool,
    #[command(flatten, next_help_heading = "With --run")]
    pub run_flags: RunFlags,
    #[command(flatten, next_help_heading = "Passed to cargo")]
    pub selection: Selection,
}

#[derive(Args)]
pub struct Paths {
    /// .c, .cpp, .rs, .bc or .ll files, binaries with embedded bitcode, a compile_commands.json, or a
    /// folder that has one or a recorded build
    #[arg(value_name = "PATH", default_value = ".")]
    pub paths: Vec<PathBuf>,
}

/// How to analyse.
#[derive(Args)]
pub struct Input {
    /// The rules to run, with commas between them. `static` is all that need no run [default: the five on pointers, and for `explore` all but taint-flow; see `canary explain`]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = PossibleValuesParser::new(rule_names()))]
    pub rules: Vec<String>,
    /// Start at this function, for a library without `main`. Several run one after another
    #[arg(long = "entry", value_name = "FUNCTION")]
    pub entries: Vec<String>,
    /// Functions that callers may run at the same time, with commas between them, after any --entry
    #[arg(long, value_name = "LIST")]
    pub concurrent: Vec<String>,
    /// A TOML file that says what library functions do
    #[arg(long, value_name = "FILE")]
    pub models: Vec<PathBuf>,
    /// The lowest confidence to report [default: likely, and for a native run confirmed]
    #[arg(long, value_name = "LEVEL", value_parser = confidence_levels())]
    pub min_confidence: Option<Confidence>,
    /// Run the program along each finding's schedule, and mark those that reach their fault as confirmed
    #[arg(long)]
    pub confirm: bool,
    /// An argument for `main` where the program is run. Without any, its arguments are symbolic
    #[arg(long = "argument", value_name = "TEXT", allow_hyphen_values = true)]
    pub arguments: Vec<String>,
    /// The configuration [default: the nearest canary.toml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// How many threads and compilers to run at once [default: one for each core]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Do not count a unit that fails to compile or load as an error
    #[arg(long)]
    pub keep_going: bool,
    /// Print the steps, candidates and queries of each stage to standard error
    #[arg(long, short)]
    pub verbose: bool,
    /// The most instructions to unroll for a whole program, to be solved as one formula
    #[arg(long, value_name = "N", hide_short_help = true)]
    pub whole_steps: Option<usize>,
    #[command(flatten)]
    pub caching: Caching,
    /// More arguments for the compiler of every source, other than cargo's rustc
    #[arg(last = true, value_name = "COMPILER_ARGS")]
    pub compiler_arguments: Vec<OsString>,
    // Only `canary explore` gives this.
    #[arg(skip)]
    pub running: Running,
    /// Whether the programs are to run natively, which no made-up caller can.
    #[arg(skip)]
    pub is_native: bool,
    // Only the configuration gives these.
    #[arg(skip)]
    pub budgets: Budgets,
    #[arg(skip)]
    pub excluded: Excluded,
    #[arg(skip)]
    pub configured_baseline: Option<PathBuf>,
}

#[derive(Args)]
pub struct Caching {
    /// Neither read nor write the cache
    #[arg(long)]
    pub no_cache: bool,
    /// The folder of the cache [default: ~/.cache/canary]
    #[arg(long, value_name = "DIR", env = "CANARY_CACHE_DIR")]
    pub cache_dir: Option<PathBuf>,
    /// What the cache is cut down to after a run
    #[arg(long, value_name = "SIZE", env = "CANARY_CACHE_SIZE", default_value = "4GiB", value_parser = size)]
    pub cache_size: ByteSize,
}

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    pub paths: Paths,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args, Default)]
pub struct Output {
    /// The form of the report [default: human, and for a shard json]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
    /// Write the report to this file, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Report only the findings that are not in this baseline
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Accept today's findings: write them to this baseline, and exit with 0
    #[arg(long, value_name = "FILE")]
    pub write_baseline: Option<PathBuf>,
    /// Report only the findings that the changes since this git revision have caused
    #[arg(long, value_name = "REV")]
    pub diff: Option<String>,
    /// Write the schedule of each finding that was run to a file in this folder, for `--replay`
    #[arg(long, value_name = "DIR")]
    pub save_schedules: Option<PathBuf>,
    /// Also report findings that lie wholly in the dependencies of a Cargo workspace
    #[arg(long)]
    pub dependencies: bool,
    /// Exit with 0 even if there are findings
    #[arg(long)]
    pub exit_zero: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Human,
    Sarif,
    Json,
    Html,
}

#[derive(Args)]
pub struct Why {
    /// The file may be given by the end of its path
    #[arg(value_name = "FILE:LINE", value_parser = file_and_line)]
    pub place: (PathBuf, u32),
    #[command(flatten)]
    pub paths: Paths,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub struct Dump {
    #[arg(value_enum)]
    pub stage: Stage,
    #[command(flatten)]
    pub paths: Paths,
    #[command(flatten)]
    pub input: Input,
    /// Print `threads` or `graph` for Graphviz
    #[arg(long)]
    pub dot: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Stage {
    /// The linked program
    Ir,
    /// The thread call graph, escaped objects and summaries
    Threads,
    /// The paths of the value-flow graph: allocation, hand-offs, source and sink
    Flow,
    /// The events of each unrolled slice, with their guards and interference edges
    Graph,
    /// The formula of each query, in SMT-LIB
    Smt,
}

fn size(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().map_err(|_| "give a size, as in 500MB or 8GiB")
}

fn file_and_line(text: &str) -> Result<(PathBuf, u32), &'static str> {
    let parts = text
        .rsplit_once(':')
        .and_then(|(file, line)| Some((PathBuf::from(file), line.parse().ok()?)));
    parts
        .filter(|(file, line)| !file.as_os_str().is_empty() && *line > 0)
        .ok_or("give a file and a line, as in queue.c:42")
}

pub fn rule_names() -> Vec<&'static str> {
    ALL.iter().map(|rule| rule.id).chain(["static", "all"]).collect()
}

fn confidence_levels() -> impl TypedValueParser<Value = Confidence> {
    let level = |name: String| Confidence::named(&name).expect("the name is one of them");
    PossibleValuesParser::new(Confidence::ALL.map(Confidence::name)).map(level)
}

impl Default for Input {
    fn default() -> Self {
        Cargo::parse_from(["canary"]).input
    }
}

impl Input {
    pub fn lowest_confidence(&self) -> Confidence {
        self.min_confidence.unwrap_or(Confidence::Likely)
    }

    pub fn names(&self, rule: &Rule) -> bool {
        self.rules
            .iter()
            .any(|name| name == rule.id || name == "all" || (name == "static" && rule.is_static()))
    }

    pub fn rules(&self) -> Vec<&'static Rule> {
        ALL.into_iter()
            .filter(|rule| if self.rules.is_empty() { rule.is_default } else { self.names(rule) })
            .collect()
    }
}
