//! Tells that a first run has stalled, so that a bug which makes a program poll for ever does not hang canary too.
//!
//! A run has stalled if, for half a minute, it has had threads, has got to no new code and has hardly computed.

use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::Pid;

use super::traces;

pub const WINDOW: Duration = Duration::from_secs(30);
/// The processor time of a window below which it counts as idle, in the hundredths of a second that Linux counts in.
const IDLE_TICKS: u64 = 300;

#[derive(Clone, Copy, Default)]
struct Sample {
    /// Of all traces together.
    sites: u64,
    ticks: u64,
    has_threads: bool,
}

pub struct Watch {
    taken: Instant,
    last: Sample,
}

impl Sample {
    fn take(group: Pid, folder: &Path) -> Self {
        let sites = traces::files(folder).into_iter().filter_map(|path| traces::site_count(&path));
        let mut sample = Self { sites: sites.map(u64::from).sum(), ..Self::default() };
        for (_, fields) in crate::children::processes() {
            if fields.len() > 16
                && fields[1] == u64::from(group.as_raw_nonzero().get().unsigned_abs())
            {
                sample.ticks += fields[10..14].iter().sum::<u64>();
                sample.has_threads |= fields[16] > 1;
            }
        }
        sample
    }

    fn is_stalled_since(self, earlier: Self) -> bool {
        let is_idle = self.ticks.abs_diff(earlier.ticks) < IDLE_TICKS;
        self.has_threads
            && earlier.has_threads
            && self.sites > 0
            && self.sites == earlier.sites
            && is_idle
    }
}

impl Watch {
    pub fn new() -> Self {
        Self { taken: Instant::now(), last: Sample::default() }
    }

    /// `folder` has the traces of the processes of the group.
    pub fn has_stalled(&mut self, group: Pid, folder: &Path) -> bool {
        if self.taken.elapsed() < WINDOW {
            return false;
        }
        let earlier = std::mem::replace(&mut self.last, Sample::take(group, folder));
        self.taken = Instant::now();
        self.last.is_stalled_since(earlier)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_computes_or_gets_to_new_code_or_has_no_threads_has_not_stalled() {
        let earlier = Sample { sites: 9, ticks: 100, has_threads: true };
        let later = [
            Sample { ticks: 150, ..earlier },
            Sample { ticks: 2000, ..earlier },
            Sample { sites: 10, ..earlier },
            Sample { has_threads: false, ..earlier },
        ];
        assert_eq!(later.map(|each| each.is_stalled_since(earlier)), [true, false, false, false]);
    }
}
