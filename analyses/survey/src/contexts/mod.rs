//! Walks the code of one class of threads, and notes what it does to the places that it can name.

use std::collections::VecDeque;
use std::sync::OnceLock;

use canary_ir::{Inst, Op, Operand, Table, Terminator, Type, ValueId, id};
use canary_models::Effect;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Act;
use super::holdings::Locking;
use super::values::{Path, Value};
use canary_pointers::points_to::{CellId, ClassId, InstanceId, ObjectId, Origin, Site};
use canary_threads::Analysis;
use canary_threads::classes::Classes;

mod places;

id!(ContextId, "x");

/// The contexts of one instance that know something of its arguments.
const MOST_CONTEXTS: u8 = 8;
/// A pointer that may be more abstract objects than this is not taken for a new object.
const MOST_OBJECTS: usize = 2;
const MOST_COPIES: usize = 16;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Context {
    pub instance: InstanceId,
    pub arguments: Box<[Value]>,
    /// The classes that this thread may have left running at the entry.
    pub running: Classes,
}

#[derive(Default)]
pub struct Visit {
    result: Value,
    pub calls: Vec<(ValueId, ContextId)>,
    /// In order.
    pub lockings: Vec<(ValueId, Locking)>,
    /// The call on a shortest way here from the thread's entry, and the length of that way.
    pub caller: Option<(ContextId, ValueId)>,
    pub depth: u32,
}

#[derive(Clone, Copy)]
pub struct Sighting {
    pub context: ContextId,
    pub site: Site,
    pub running: Classes,
    /// The classes that were running at the frame's entry, and have been joined since.
    pub ended: Classes,
    pub is_fresh: bool,
    /// Whether an act on a place is on some element of an array.
    pub is_element: bool,
}

#[derive(Default)]
pub struct Walk {
    pub contexts: IndexMap<Context, Visit, FxBuildHasher>,
    /// Those of objects that are not new first, and then the nearest to the entry.
    pub sightings: IndexMap<(Act, Path), Vec<Sighting>, FxBuildHasher>,
    /// The classes of each spawn, with those that may be running at it.
    pub spawns: Vec<(Classes, Classes)>,
    pub joins: Vec<Sighting>,
    /// The calls that initialise a global which its definition already has.
    pub second_inits: Vec<(Sighting, Path)>,
    /// The anchors that it takes for arrays of structs.
    pub arrays: FxHashSet<ObjectId>,
}

struct Walker<'a> {
    analysis: &'a Analysis<'a>,
    is_main: bool,
    walk: Walk,
    counts: FxHashMap<InstanceId, u8>,
    facts: &'a Table<InstanceId, OnceLock<Facts>>,
}

/// What is so of an instance in any context, and for any class.
pub struct Facts {
    /// The anchor that the points-to set of each pointer singles out.
    anchors: Table<ValueId, Option<(ObjectId, u32)>>,
}

impl Facts {
    fn new(Analysis { pointers, anchors, .. }: &Analysis<'_>, instance: InstanceId) -> Self {
        let anchor = |(value, inst): (ValueId, &Inst)| {
            let cells = (inst.ty == Type::Pointer)
                .then(|| pointers.narrowed(instance, Operand::Value(value)));
            anchors.of(pointers, &cells?)
        };
        Self { anchors: pointers.body(instance).insts.iter().map(anchor).collect() }
    }
}

struct Frame {
    context: ContextId,
    instance: InstanceId,
    values: Table<ValueId, Value>,
    running: Classes,
    at_entry: Classes,
}

impl Frame {
    fn sighting(&self, site: Site, is_fresh: bool) -> Sighting {
        Sighting {
            context: self.context,
            site,
            running: self.running,
            ended: self.at_entry - self.running,
            is_fresh,
            is_element: false,
        }
    }
}

impl Walk {
    pub fn new(
        analysis: &Analysis<'_>,
        class: ClassId,
        facts: &Table<InstanceId, OnceLock<Facts>>,
    ) -> Self {
        let mut walker = Walker {
            analysis,
            is_main: class.0 == 0,
            walk: Self::default(),
            counts: FxHashMap::default(),
            facts,
        };
        let instance = analysis.pointers.to.classes[class].entry;
        walker.visit(Context { instance, arguments: Box::default(), running: Classes::NONE });
        let mut walk = walker.walk;
        walk.find_shortest_callers();
        for sightings in walk.sightings.values_mut() {
            sightings.sort_by_key(|sighting| {
                (sighting.is_fresh, walk.contexts[sighting.context.0 as usize].depth)
            });
        }
        walk
    }

    pub fn context(&self, id: ContextId) -> (&Context, &Visit) {
        self.contexts.get_index(id.0 as usize).expect("the context was visited")
    }

    fn find_shortest_callers(&mut self) {
        let mut queue = VecDeque::from([ContextId(0)]);
        while let Some(caller) = queue.pop_front() {
            let Visit { calls, depth, .. } = &self.contexts[caller.0 as usize];
            let depth = *depth + 1;
            for (call, callee) in calls.clone() {
                let visit = &mut self.contexts[callee.0 as usize];
                if callee.0 > 0 && visit.caller.is_none() {
                    (visit.caller, visit.depth) = (Some((caller, call)), depth);
                    queue.push_back(callee);
                }
            }
        }
    }

    /// The frames from the thread's entry down to the sighting, each with its instruction.
    pub fn stack(&self, sighting: Sighting) -> Vec<(ContextId, Site)> {
        let caller = |&(context, _): &(ContextId, Site)| {
            let (caller, value) = self.context(context).1.caller?;
            Some((caller, Site { instance: self.context(caller).0.instance, value }))
        };
        let mut stack: Vec<_> =
            std::iter::successors(Some((sighting.context, sighting.site)), caller).collect();
        stack.reverse();
        stack
    }
}

impl Walker<'_> {
    fn visit(&mut self, mut context: Context) -> ContextId {
        if !context.arguments.is_empty() && !self.walk.contexts.contains_key(&context) {
            let count = self.counts.entry(context.instance).or_default();
            if *count < MOST_CONTEXTS {
                *count += 1;
            } else {
                context.arguments = Box::default();
            }
        }
        if let Some(known) = self.walk.contexts.get_index_of(&context) {
            return ContextId(known as u32);
        }
        let id =
            ContextId(self.walk.contexts.insert_full(context.clone(), Visit::default()).0 as u32);
        let (instance, body) = (context.instance, self.analysis.pointers.body(context.instance));
        let mut frame = Frame {
            context: id,
            instance,
            values: vec![Value::default(); body.insts.len()].into(),
            running: context.running,
            at_entry: context.running,
        };
        frame.values.values_mut()[..context.arguments.len()].copy_from_slice(&context.arguments);
        let mut results = Vec::new();
        let shape = self.analysis.pointers.shape(instance);
        for (block_id, block) in body.blocks.iter().filter(|block| !shape.is_unwinding[block.0]) {
            frame.running =
                self.analysis.lifetimes.at_block(instance, block_id).apply(context.running);
            for value in block.values() {
                self.instruction(&mut frame, Site { instance, value });
            }
            if let Terminator::Return(operands) = &block.terminator {
                results.extend(operands.first().map(|&operand| self.operand(&frame, operand)));
            }
        }
        self.walk.contexts[id.0 as usize].result =
            results.into_iter().find(|value| value.is_known()).unwrap_or_default();
        id
    }

    fn facts(&self, instance: InstanceId) -> &Facts {
        self.facts[instance].get_or_init(|| Facts::new(self.analysis, instance))
    }

    fn operand(&self, frame: &Frame, operand: Operand) -> Value {
        match operand {
            Operand::Value(value) => frame.values[value],
            _ => match self
                .analysis
                .anchors
                .of(&self.analysis.pointers, self.analysis.pointers.to.of(frame.instance, operand))
            {
                Some((anchor, offset)) => {
                    Value { anchor: Some(anchor), offset: offset.cast_signed(), ..Value::default() }
                }
                None => Value::default(),
            },
        }
    }

    /// The value, pointing into the anchor that its points-to set singles out, if that does.
    fn anchor(&self, site: Site, value: Value) -> Value {
        match self.facts(site.instance).anchors[site.value] {
            Some((anchor, offset)) if value.anchor.is_none() => {
                Value { anchor: Some(anchor), offset: offset.cast_signed(), ..value }
            }
            _ => value,
        }
    }

    fn instruction(&mut self, frame: &mut Frame, site: Site) {
        let inst = &self.analysis.pointers.body(site.instance).insts[site.value];
        self.note_places(frame, site);
        let fresh = Value { is_fresh: true, ..Value::default() };
        let value = match inst.op {
            Op::Call { ref arguments, .. } => self.call(frame, site, arguments),
            _ if !inst.ty.can_hold_address() => return,
            Op::Param(_) => frame.values[site.value],
            Op::Alloca { .. } => Value {
                is_fresh: self.escaped(site.instance, Operand::Value(site.value)).next().is_some(),
                ..fresh
            },
            Op::Load { address, .. }
            | Op::Update { address, .. }
            | Op::CompareExchange { address, .. } => {
                let address = self.operand(frame, address);
                Value {
                    path: address.pointee(),
                    is_fresh: address.is_fresh && address.anchor.is_none(),
                    ..Value::default()
                }
            }
            Op::Offset(ref offset) => {
                let base = self.operand(frame, offset.base);
                let is_element = base.is_element || !offset.indices.is_empty();
                let moved = Value {
                    offset: base.offset.wrapping_add(offset.folded as i32),
                    is_element,
                    ..base
                };
                if base.object().is_some() { moved } else { base }
            }
            Op::Phi(_) | Op::Select { .. } | Op::Cast { .. } => {
                let mut known = None;
                inst.op.for_each_operand(|operand| {
                    known = known.or(Some(self.operand(frame, operand)).filter(|v| v.is_known()))
                });
                known.unwrap_or_default()
            }
            _ => Value::default(),
        };
        frame.values[site.value] =
            if inst.ty == Type::Pointer { self.anchor(site, value) } else { value };
    }

    fn call(&mut self, frame: &mut Frame, site: Site, given: &[(Operand, Type)]) -> Value {
        let Analysis { pointers, summaries, .. } = self.analysis;
        let started = summaries.handles.started_at(site);
        if !started.is_empty() {
            self.walk.spawns.push((started, frame.running));
        }
        let allocates = |effect| {
            matches!(effect, Effect::Allocate { into: None, .. } | Effect::Reallocate { .. })
        };
        let is_fresh = pointers.effects(site).any(allocates)
            && self.escaped(site.instance, Operand::Value(site.value)).next().is_some();
        let mut result = Value { is_fresh, ..Value::default() };
        // With several targets, nothing says that this argument goes with this callee.
        let is_sure = pointers.to.targets(site).len() == 1;
        for callee in pointers.callees(site).filter(|&callee| summaries.of(callee).shares) {
            let taken = given.iter().take(if is_sure {
                pointers.body(callee).parameters as usize
            } else {
                0
            });
            let mut arguments: Vec<Value> =
                taken.map(|given| self.operand(frame, given.0)).collect();
            arguments.truncate(
                arguments.iter().rposition(|value| value.is_known()).map_or(0, |last| last + 1),
            );
            let context = self.visit(Context {
                instance: callee,
                arguments: arguments.into(),
                running: frame.running,
            });
            self.walk.contexts[frame.context.0 as usize].calls.push((site.value, context));
            if is_sure {
                result = self.walk.contexts[context.0 as usize].result;
                // A constructor that starts a thread has handed its object over, and the anchor says which.
                result.is_fresh &=
                    result.anchor.is_none() || summaries.of(callee).spawns.is_empty();
            }
        }
        frame.running = self.analysis.change_at(site).apply(frame.running);
        result
    }

    /// The escaped objects on the heap or a stack that the pointer may be, if they are few.
    fn escaped(&self, instance: InstanceId, pointer: Operand) -> impl Iterator<Item = ObjectId> {
        let Analysis { pointers: canary_pointers::pointers::Pointers { to, .. }, escape, .. } =
            self.analysis;
        let variable = |&cell: &CellId| match to.objects[to.object_of(cell)].origin {
            Origin::Stack(site) => Some((to.instances[site.instance].function, site.value)),
            _ => None,
        };
        // One variable is an object in each instance of its function.
        let is_one_variable = |cells: &[CellId]| {
            cells.len() <= MOST_COPIES
                && variable(&cells[0]).is_some()
                && cells.iter().all(|cell| variable(cell) == variable(&cells[0]))
        };
        let objects = Some(to.of(instance, pointer))
            .filter(|cells| cells.len() <= MOST_OBJECTS || is_one_variable(cells))
            .into_iter()
            .flatten();
        let can_die = |&object: &ObjectId| {
            matches!(to.objects[object].origin, Origin::Heap(_) | Origin::Stack(_))
        };
        objects
            .map(|&cell| to.object_of(cell))
            .filter(move |object| escape.contains(*object) && can_die(object))
    }
}
