//! Notes what a thread does with pointers: it uses, frees, clears and sets them, and passes data on.

use canary_ir::{Op, Operand, Type};
use smallvec::SmallVec;

use super::{Frame, Subject, Walker};
use crate::Act;
use crate::values::Path;
use canary_pointers::pointers::Touch;
use canary_pointers::points_to::{ClassId, ObjectId, Origin, Site};

impl Walker<'_> {
    fn note(&mut self, frame: &Frame, site: Site, act: Act, subject: Subject, is_fresh: bool) {
        self.walk.sightings.entry((act, subject)).or_default().push(frame.sighting(site, is_fresh));
    }

    fn note_object(&mut self, frame: &Frame, site: Site, act: Act, pointer: Operand) {
        let value = self.operand(frame, pointer);
        let (to, trust) = (&self.analysis.pointers.to, &self.analysis.trust);
        if trust.covers(to.of(site.instance, pointer).iter().map(|&cell| to.object_of(cell)))
            == Some(true)
        {
            return;
        }
        // A member that may also be an object of its own is freed only under a flag that says so.
        if act == Act::Free && value.anchor.is_some() && value.offset != 0 {
            return;
        }
        let is_global = |anchor: &ObjectId| {
            matches!(self.analysis.pointers.to.objects[*anchor].origin, Origin::Symbol(_))
        };
        let anchor = value.anchor.filter(|anchor| !is_global(anchor)).map(Path::of);
        let mut subjects: SmallVec<[Subject; 4]> =
            anchor.into_iter().chain(value.path).map(Subject::Path).collect();
        if value.anchor.is_none() {
            subjects.extend(self.escaped(site.instance, pointer).map(if value.is_fresh {
                Subject::New
            } else {
                Subject::Any
            }));
        }
        subjects
            .into_iter()
            .for_each(|subject| self.note(frame, site, act, subject, value.is_fresh));
    }

    pub(super) fn note_acts(&mut self, frame: &Frame, site: Site) {
        let pointers = &self.analysis.pointers;
        pointers.touches(site, |pointer, touch| {
            self.note_object(
                frame,
                site,
                if touch == Touch::Free { Act::Free } else { Act::Use },
                pointer,
            );
        });
        self.note_taint(frame, site);
        match *pointers.op(site) {
            Op::ScopeEnd(slot) => self.note_object(frame, site, Act::EndScope, slot),
            Op::Store { address, value, ty: Type::Pointer, .. } => {
                let act = if value == Operand::Int(0) { Act::Clear } else { Act::SetLate };
                let address = self.operand(frame, address);
                let is_first =
                    !frame.running.is_empty() && (address.is_fresh || pointers.happens_once(site));
                let is_noted = if act == Act::Clear {
                    !(address.is_element && self.fills_table(site))
                } else {
                    is_first
                };
                if let Some(path) = address.pointee().filter(|_| is_noted) {
                    self.note(frame, site, act, Subject::Path(path), address.is_fresh);
                }
            }
            _ => {}
        }
    }

    /// Whether the store of null is in a function that runs once, and that sets other elements of the array.
    fn fills_table(&self, site: Site) -> bool {
        let pointers = &self.analysis.pointers;
        let stored = |site: Site| match *pointers.op(site) {
            Op::Store { address, value, .. } => {
                Some((pointers.to.of(site.instance, address), value == Operand::Int(0)))
            }
            _ => None,
        };
        let sets = stored(site).map(|(cells, _)| (cells, false));
        // `main` sets up and tears down too.
        let is_main = site.instance == pointers.to.classes[ClassId(0)].entry;
        pointers.runs_once(site.instance)
            && !is_main
            && pointers.sites(site.instance).any(|other| stored(other) == sets)
    }

    /// Tainted data is followed only from the function that gets it.
    fn note_taint(&mut self, frame: &Frame, site: Site) {
        let pointers = &self.analysis.pointers;
        if pointers.models(site).any(|model| model.sink.is_some()) {
            pointers
                .touches(site, |pointer, _| self.note_buffer(frame, site, Act::Consume, pointer));
        }
        match *pointers.op(site) {
            _ if !frame.has_source => {}
            Op::Store { address, ty: Type::Pointer, .. } => {
                let path = self.operand(frame, address).pointee();
                path.into_iter().for_each(|path| {
                    self.note(frame, site, Act::Taint, Subject::Path(path), false)
                });
            }
            _ => pointers.touches(site, |pointer, touch| {
                if matches!(touch, Touch::Write(_)) {
                    self.note_buffer(frame, site, Act::Taint, pointer);
                }
            }),
        }
    }

    /// A buffer may be a global, or one of several in an object.
    fn note_buffer(&mut self, frame: &Frame, site: Site, act: Act, pointer: Operand) {
        let value = self.operand(frame, pointer);
        for path in value.path.into_iter().chain(value.pointee()) {
            self.note(frame, site, act, Subject::Path(path), value.is_fresh);
        }
    }

    /// Without optimisation there are no lifetime markers, and a slot lives as long as its frame.
    pub(super) fn end_unmarked_scopes(&mut self, frame: &Frame) {
        let body = self.analysis.pointers.body(frame.instance);
        if frame.running.is_empty()
            || body.insts.values().iter().any(|inst| matches!(inst.op, Op::ScopeEnd(_)))
        {
            return;
        }
        for (value, _) in body.insts.iter().filter(|(_, inst)| matches!(inst.op, Op::Alloca { .. }))
        {
            self.note_object(
                frame,
                Site { instance: frame.instance, value },
                Act::EndScope,
                Operand::Value(value),
            );
        }
    }
}
