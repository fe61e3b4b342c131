//! The stages that look at a whole program once, in order.

use canary_ir::{Program, SymbolId};
use canary_models::Models;
use roaring::RoaringBitmap;

use crate::anchors::Anchors;
use crate::escape::Escape;
use crate::lifetimes::{Change, Lifetimes};
use crate::pointers::Pointers;
use crate::points_to::{ObjectId, Site};
use crate::summaries::Summaries;

pub struct Analysis<'p> {
    pub pointers: Pointers<'p>,
    pub escape: Escape,
    pub summaries: Summaries,
    pub lifetimes: Lifetimes,
    pub anchors: Anchors,
    /// The cells that any code may write.
    pub written: RoaringBitmap,

    trusted: RoaringBitmap,
}

impl<'p> Analysis<'p> {
    pub fn new(program: &'p Program, models: &'p Models, main: SymbolId) -> Self {
        let pointers = Pointers::new(program, models, main);
        let escape = Escape::new(&pointers);
        let summaries = Summaries::new(&pointers, &escape);
        let lifetimes = Lifetimes::new(&pointers, &summaries);
        let anchors = Anchors::new(&pointers, &escape);
        let roots = pointers
            .to
            .classes
            .values()
            .iter()
            .map(|class| &class.entry)
            .chain(&pointers.to.constructors);
        let written =
            roots.fold(RoaringBitmap::new(), |all, &root| all | &summaries.of(root).writes);
        let trusted = pointers
            .to
            .objects
            .ids()
            .filter(|&object| pointers.is_trusted(object))
            .map(|object| object.0)
            .collect();
        Self { pointers, escape, summaries, lifetimes, anchors, written, trusted }
    }

    pub fn program(&self) -> &'p Program {
        self.pointers.code.program
    }

    /// Whether there are any objects, and the standard library shares them all safely by itself.
    pub fn are_trusted(&self, objects: impl Iterator<Item = ObjectId>) -> bool {
        let mut objects = objects.peekable();
        objects.peek().is_some() && objects.all(|object| self.trusted.contains(object.0))
    }

    /// What the instruction does to the set of running classes.
    pub fn change_at(&self, site: Site) -> Change {
        self.lifetimes.at_call(&self.pointers, &self.summaries, site)
    }
}
