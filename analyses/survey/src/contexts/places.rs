//! Notes what a thread does to fields and globals, and to the locks among them.

use canary_ir::{Op, Operand};
use canary_models::Effect;

use super::{Frame, Sighting, Walker};
use crate::Act;
use crate::holdings::{LockName, Locking};
use crate::values::Path;
use canary_pointers::code::argument;
use canary_pointers::points_to::Site;

impl Walker<'_> {
    pub(super) fn note_places(&mut self, frame: &Frame, site: Site) {
        let pointers = &self.analysis.pointers;
        match *pointers.op(site) {
            _ if pointers.is_stand_in(site.instance) => {}
            Op::Offset(ref offset)
                if !offset.indices.is_empty() && offset.bytes == offset.folded =>
            {
                let view = &pointers.code.program.layouts[offset.view];
                let is_array = view.is_struct() && offset.indices[0].1.cast_unsigned() == view.size;
                self.walk
                    .arrays
                    .extend(self.operand(frame, offset.base).anchor.filter(|_| is_array));
            }
            Op::Load { address, .. } => self.note_data(frame, site, Act::Read, address),
            Op::Store { address, .. }
            | Op::Update { address, .. }
            | Op::CompareExchange { address, .. } => {
                self.note_data(frame, site, Act::Write, address)
            }
            _ => {
                for model in pointers.models(site) {
                    model.does.into_iter().for_each(|effect| {
                        self.note_effect(frame, site, effect, model.fails.is_none())
                    });
                }
            }
        }
    }

    fn note_data(&mut self, frame: &Frame, site: Site, act: Act, address: Operand) {
        let (to, trust) = (&self.analysis.pointers.to, &self.analysis.trust);
        let objects = to.of(site.instance, address).iter().map(|&cell| to.object_of(cell));
        let (value, started) = (self.operand(frame, address), frame.running - frame.at_entry);
        let is_handed =
            |anchor| started.iter().any(|class| self.analysis.anchors.is_handed_to(anchor, class));
        if (!value.is_fresh || value.anchor.is_some_and(is_handed))
            && trust.covers(objects) != Some(true)
        {
            self.note_place(frame, site, act, address);
        }
    }

    fn note_place(&mut self, frame: &Frame, site: Site, act: Act, pointer: Operand) {
        let (value, is_alone) =
            (self.operand(frame, pointer), self.is_main && frame.running.is_empty());
        if let Some(path) = value.pointee().filter(|_| !is_alone) {
            let sighting =
                Sighting { is_element: value.is_element, ..frame.sighting(site, value.is_fresh) };
            self.walk.sightings.entry((act, path)).or_default().push(sighting);
        }
    }

    fn note_effect(&mut self, frame: &Frame, site: Site, effect: Effect, is_sure: bool) {
        let given = |position| argument(self.analysis.pointers.arguments(site), position);
        let (object, act) = match effect {
            Effect::Init { object, .. } if !self.operand(frame, given(object)).is_fresh => {
                (object, Act::Init)
            }
            Effect::Destroy { object } => (object, Act::Destroy),
            Effect::Lock { lock: object, .. }
            | Effect::Unlock { lock: object }
            | Effect::Wait { lock: object, .. }
            | Effect::Notify { condition: object }
            | Effect::Acquire { semaphore: object }
            | Effect::Release { semaphore: object } => (object, Act::Synchronise),
            Effect::Join { .. } if is_sure => {
                return self.walk.joins.push(frame.sighting(site, false));
            }
            _ => return,
        };
        let (pointer, value) = (given(object), self.operand(frame, given(object)));
        self.note_place(frame, site, act, pointer);
        if act == Act::Init
            && self
                .analysis
                .is_initialised_for_good(self.analysis.pointers.to.of(site.instance, pointer))
        {
            let anchor = self
                .analysis
                .pointers
                .to
                .of(site.instance, pointer)
                .iter()
                .map(|&cell| Path::of(self.analysis.pointers.to.object_of(cell)));
            self.walk.second_inits.extend(anchor.map(|path| (frame.sighting(site, false), path)));
        }
        let cells = self.analysis.pointers.to.set_id(site.instance, pointer);
        let name = LockName { path: value.pointee(), cells, is_element: value.is_element };
        let locking = match effect {
            Effect::Lock { shared, .. } => Locking::Take { name, shared },
            Effect::Unlock { .. } => Locking::Give(name),
            _ => return,
        };
        self.walk.contexts[frame.context.0 as usize].lockings.push((site.value, locking));
        if is_sure && matches!(locking, Locking::Take { .. }) {
            self.note_place(frame, site, Act::Lock, pointer);
        }
    }
}
