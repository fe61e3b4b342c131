//! Whether two sightings may happen at the same time, and on one instance of their subject.

use super::contexts::Subject;
use super::leads::Side;
use super::{Act, Survey};
use canary_pointers::points_to::{ClassId, ObjectId};
use canary_threads::Analysis;
use canary_threads::anchors::Role;
use canary_threads::classes::Classes;

impl Survey<'_> {
    pub(crate) fn are_parallel(
        &self,
        source: Side,
        sink: Side,
        (act, subject): (Act, Subject),
    ) -> bool {
        if self.are_cousins(source, sink, subject) {
            return false;
        }
        if source.sighting.running.contains(sink.class)
            || sink.sighting.running.contains(source.class)
        {
            return act != Act::SetLate || source.sighting.running.contains(sink.class);
        }
        // What a thread did to what it was handed is still so once it has been joined.
        if sink.sighting.ended.contains(source.class) {
            return act == Act::Free
                && matches!(subject, Subject::Path(path) if self.analysis.anchors.is_handed_to(path.root, source.class));
        }
        let to = &self.analysis.pointers.to;
        let entry = |side: Side| to.instances[self.analysis.pointers.task(side.class)].function;
        // Two threads of one entry have each their own argument and their own tasks.
        let is_common = match subject {
            Subject::Path(path) => {
                entry(source) != entry(sink) || self.is_common(source.class, path.root)
            }
            Subject::New(_) | Subject::Any(_) => true,
        };
        act != Act::SetLate && is_common && self.siblings[source.class].contains(sink.class)
    }

    /// Whether the two run together only under different threads of one class, which has then handed
    /// each its own instance of the subject. One of the two may be such a parent, with no child running.
    fn are_cousins(&self, one: Side, other: Side, subject: Subject) -> bool {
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
                && matches!(subject, Subject::Path(path) if is_handed(path.root) && !anchors.is_handed_to(path.root, parent.class))
        };
        is_anothers_child(one, other)
            || is_anothers_child(other, one)
            || self.cousins[one.class].contains(other.class)
                && matches!(subject, Subject::Path(path) if anchors.role(path.root) == Some(Role::Argument))
                && !has_started(one, other)
                && !has_started(other, one)
    }

    /// Whether the source runs once, and its thread has yet to start the task of that class. Another
    /// thread could start it too, but a program sets up for its threads before it lets any do that.
    pub(crate) fn sets_up_for(&self, source: Side, class: ClassId) -> bool {
        let (Analysis { pointers, lifetimes, .. }, running) =
            (self.analysis, source.sighting.running);
        let has_task = |other| {
            pointers.to.instances[pointers.task(other)].function
                == pointers.to.instances[pointers.task(class)].function
        };
        let mut starts = self.walks[source.class].spawns.iter().flat_map(|spawn| spawn.0.iter());
        pointers.happens_once(source.sighting.site)
            && lifetimes.descendants(running).contains(class)
            && !(running - lifetimes.descendants(running)).iter().any(has_task)
            && starts.any(has_task)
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
