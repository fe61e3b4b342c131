//! Progress bars and `--verbose` lines. Both go to standard error, and never into a report.

use std::fmt::Display;
use std::time::Instant;

use canary_checkers::Watcher;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub struct Progress {
    pub verbose: bool,
    start: Instant,
}

impl Progress {
    pub fn new(verbose: bool) -> Self {
        Self { verbose, start: Instant::now() }
    }

    /// The bar is drawn only on a terminal, and goes away when it is dropped.
    pub fn bar(&self, verb: &'static str, steps: usize) -> ProgressBar {
        let style = ProgressStyle::with_template(
            "{prefix:>12.cyan.bold} [{bar:30}] {pos}/{len} {wide_msg}",
        );
        let style = style.expect("the template is valid").progress_chars("=> ");
        let bar = if self.verbose { ProgressBar::hidden() } else { ProgressBar::new(steps as u64) };
        bar.with_style(style).with_prefix(verb).with_finish(ProgressFinish::AndClear)
    }

    pub fn stages(&self) -> Stages<'_> {
        Stages { progress: self, bar: self.bar("Checking", 1) }
    }

    pub fn detail(&self, message: impl Display) {
        if self.verbose {
            crate::error::say(format_args!(
                "[{:7.2} s] {message}",
                self.start.elapsed().as_secs_f64()
            ));
        }
    }
}

/// One bar for all the stages of a check.
pub struct Stages<'a> {
    progress: &'a Progress,
    bar: ProgressBar,
}

impl Watcher for Stages<'_> {
    fn begin(&self, stage: &'static str, steps: usize) {
        self.progress.detail(stage.to_lowercase());
        self.bar.set_prefix(stage);
        self.bar.set_length(steps as u64);
        self.bar.set_position(0);
    }

    fn advance(&self) {
        self.bar.inc(1);
    }
}
