//! Which threads can stand for each other (3.4.1.3).
//!
//! The workers of one queue can, and an epoch need not say which of them is where. The stages of a pipeline may
//! run one function too, but each on its own mailboxes. To mix them up would lose which mailbox is whose. So
//! threads are told apart once two have used different objects at one site.

use std::collections::BTreeSet;

use canary_models::Operation;
use rustc_hash::FxHashMap;

use super::set::Label;
use crate::machine::Event;

#[derive(Default)]
pub struct Symmetry {
    /// The sites whose threads are told apart.
    pub distinct: BTreeSet<usize>,
    /// The first object of each label, with the origin of its thread.
    first: FxHashMap<Label, (u64, (usize, usize))>,
}

impl Symmetry {
    /// An origin is the site that has started a thread, and its tag.
    pub fn note(&mut self, label: Label, event: &Event, origin: (usize, usize)) {
        let object = event.object.value;
        if object.is_symbolic()
            || matches!(label.0, Operation::Spawn | Operation::Join | Operation::Atomic)
        {
            return;
        }
        let (first, other) = *self.first.entry(label).or_insert((object.bits, origin));
        if first != object.bits && other != origin {
            self.distinct.extend([origin.0, other.0]);
        }
    }
}
