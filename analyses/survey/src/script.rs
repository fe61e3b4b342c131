//! Chooses the episode that will decide a lead: which thread comes first, and where it starts.

use super::Survey;
use super::contexts::ContextId;
use super::leads::Side;
use super::values::Path;
use super::values::Value;
use canary_slice::scene::{Script, SecondStarts, Strand};

/// An episode starts above what it must, for the guards there, while it stays within these.
const MOST_EXTRA_FRAMES: usize = 3;
const MOST_EXTRA_INSTRUCTIONS: usize = 250;

impl Survey<'_> {
    /// The depth of the frame at which the pointer arises. A scene has to see that, to know which instance it is.
    pub(crate) fn origin(&self, side: Side, path: Path) -> Option<usize> {
        let is_origin = |value: &Value| {
            if value.is_fresh && side.sighting.is_fresh {
                true
            } else if value.is_element && value.anchor == Some(path.root) {
                !path.is_root()
            } else {
                value.path.is_some_and(|start| start.leads_to(path))
            }
        };
        let walk = &self.walks[side.class];
        self.frames(side)
            .iter()
            .rposition(|frame| !walk.context(frame.0).0.arguments.iter().any(is_origin))
    }

    /// The thread that knows the other to be running comes first, and starts in the middle.
    pub(crate) fn script(&self, source: Side, sink: Side, subject: Path) -> Option<Script> {
        let is_turned = !source.sighting.running.contains(sink.class)
            && (sink.sighting.running | sink.sighting.ended).contains(source.class);
        let (first, second) = if is_turned { (sink, source) } else { (source, sink) };
        let (walk, mut sites) = (&self.walks[first.class], self.sites(first));
        let stack = self.frames(first);
        let is_sibling = !(first.sighting.running | first.sighting.ended).contains(second.class);
        let is_running = |context: ContextId| {
            is_sibling || walk.context(context).0.running.contains(second.class)
        };
        let mut start = self.origin(first, subject)?;
        if self.protection.sections.outermost_lock(&self.sites(second), first.class).is_some() {
            start = start.min(
                self.protection.sections.outermost_lock(&sites, second.class).unwrap_or(start),
            );
        }
        start = start.min(first.top);
        let mut size = 0;
        for above in (start.saturating_sub(MOST_EXTRA_FRAMES)..start).rev() {
            size += self.analysis.pointers.body(sites[above].instance).insts.len();
            // What clears up after a failed spawn is refuted only by a scene that sees the spawn.
            let is_of_use = is_running(stack[above].0)
                || self.protection.follows_test_of_spawn(sites[above], second.class);
            if size > MOST_EXTRA_INSTRUCTIONS || !is_of_use {
                break;
            }
            start = above;
        }
        let below = sites.split_off(start);
        Some(Script::Episode {
            first: Strand { class: first.class, above: sites, sites: below, is_sink: is_turned },
            second: Strand {
                class: second.class,
                above: Vec::new(),
                sites: self.sites(second),
                is_sink: !is_turned,
            },
            second_starts: match (is_running(stack[start].0), first.sighting.is_fresh) {
                (true, true) => SecondStarts::Either,
                (true, false) => SecondStarts::Before,
                (false, _) => SecondStarts::Within,
            },

            is_lean: false,
        })
    }
}
