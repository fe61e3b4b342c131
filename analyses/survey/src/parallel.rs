//! Whether two sightings may happen at the same time, and on one instance of their subject.

use super::Survey;
use super::leads::Side;
use super::values::Path;
use canary_pointers::points_to::{ClassId, ObjectId};
use canary_threads::Analysis;
use canary_threads::anchors::Role;
use canary_threads::classes::Classes;

impl Survey<'_> {
    pub(crate) fn are_parallel(&self, source: Side, sink: Side, path: Path) -> bool {
        if self.are_cousins(source, sink, path) {
            return false;
        }
        if source.sighting.running.contains(sink.class)
            || sink.sighting.running.contains(source.class)
        {
            return true;
        }
        if sink.sighting.ended.contains(source.class) {
            return false;
        }
        let to = &self.analysis.pointers.to;
        let entry = |side: Side| to.instances[self.analysis.pointers.task(side.class)].function;
        // Two threads of one entry have each their own argument and their own tasks.
        let is_common = entry(source) != entry(sink) || self.is_common(source.class, path.root);
        is_common && self.siblings[source.class].contains(sink.class)
    }

    /// Whether the two run together only under different threads of one class, which has then handed
    /// each its own instance of the subject. One of the two may be such a parent, with no child running.
    fn are_cousins(&self, one: Side, other: Side, path: Path) -> bool {
        let Analysis { anchors, lifetimes, .. } = self.analysis;
        let has_started = |parent: Side, child: Side| {
            (parent.sighting.running - lifetimes.descendants(parent.sighting.running))
                .contains(child.class)
        };
        let is_anothers_child = |parent: Side, child: Side| {
            let is_handed = |root| {
                anchors.role(root) != Some(Role::Single) && anchors.is_handed_to(root, child.class)
            };
            parent.class != child.class
                && parent.class.0 != 0
                && lifetimes.descendants(Classes::of(parent.class)).contains(child.class)
                && !(parent.sighting.running | parent.sighting.ended).contains(child.class)
                && is_handed(path.root)
                && !anchors.is_handed_to(path.root, parent.class)
        };
        is_anothers_child(one, other)
            || is_anothers_child(other, one)
            || self.cousins[one.class].contains(other.class)
                && anchors.role(path.root) == Some(Role::Argument)
                && !has_started(one, other)
                && !has_started(other, one)
    }

    /// Whether all threads of the class mean one instance of the anchor, and one element of it.
    fn is_common(&self, class: ClassId, anchor: ObjectId) -> bool {
        let pointers = &self.analysis.pointers;
        let Some(spawn) = pointers.to.classes[class].spawn else { return false };
        let is_argument = pointers
            .to
            .of(spawn.site.instance, spawn.argument)
            .iter()
            .any(|&cell| pointers.to.object_of(cell) == anchor);
        if !is_argument {
            return matches!(self.analysis.anchors.role(anchor), Some(Role::Single | Role::Owner));
        }
        // The argument is the same in each iteration of the loop that spawns.
        let (mut site, mut argument) = (spawn.site, spawn.argument);
        loop {
            let (body, shape) = (pointers.body(site.instance), pointers.shape(site.instance));
            let Some(value) = argument.value() else { return true };
            if let Some(around) = shape.innermost[body.block_of(site.value)] {
                return !shape.loops[around].contains(body.block_of(value));
            }
            let Some(call) =
                pointers.to.instances[site.instance].context.filter(|_| value.0 < body.parameters)
            else {
                return false;
            };
            let Some(given) = pointers.arguments(call).get(value.0 as usize) else { return false };
            (site, argument) = (call, given.0);
        }
    }
}
