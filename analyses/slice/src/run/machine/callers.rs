//! What the callers on a thread's stack would make of each result of the running function.
//!
//! ```c
//! int read_header(FILE *file) {
//!     if (getc(file) != 'P') { warn("no picture"); return 0; }   // the side with more code
//!     return 1;
//! }
//! int main(void) { if (!read_header(stdin)) return 1; start_workers(); }
//! ```
//!
//! Nothing in `read_header` says that 0 is its failure. Its caller does: with 0 it gets to no spawn.

use canary_ir::ValueId;
use rustc_hash::FxHashMap;

use super::Machine;
use crate::run::guide::{Loss, Losses};
use crate::run::point::Point;

/// By the call stack of a frame.
#[derive(Clone, Default)]
pub struct Callers(FxHashMap<Point, Losses>);

impl Machine<'_> {
    /// What is lost by each of the constants that the running function can return.
    pub(super) fn losses(&mut self) -> Losses {
        self.losses_at(self.me.frames.len() - 1)
    }

    fn losses_at(&mut self, depth: usize) -> Losses {
        let frame = self.me.frames[depth];
        if let Some(&known) = self.callers.0.get(&frame.point) {
            return known;
        }
        let guide = self.subject.guide(frame.function);
        let losses = guide.losses(|result| self.loss(depth, result));
        self.callers.0.insert(frame.point, losses);
        losses
    }

    /// If the frame at that depth returns `result`.
    fn loss(&mut self, depth: usize, result: u64) -> Loss {
        if self.me.frames[depth].is_callback {
            return Loss::Nothing;
        }
        let Some(outer) = depth.checked_sub(1) else {
            return if self.me.id == 0 && result != 0 { Loss::Work } else { Loss::Nothing };
        };
        let caller = self.me.frames[outer];
        let losses = self.losses_at(outer);
        let guide = self.subject.guide(caller.function);
        let (loss, passed_on) =
            guide.loss_by_result((caller.body, caller.shape), ValueId(caller.next), result, losses);
        passed_on.map_or(loss, |result| loss.max(self.loss(outer, result)))
    }
}
