//! Which locks a class of threads holds, on each of a few ways to each of its contexts.
//!
//! Programs lock under conditions that hold alike at both ends of a section. So where paths meet, a
//! lock is held if any of them has taken it, and is not if any has given it up.

use canary_ir::{BlockId, CompareOp, Function, Op, Operand, Table, Terminator, ValueId, id};
use smallvec::SmallVec;

use super::contexts::{ContextId, Sighting, Walk};
use super::values::Path;
use canary_pointers::points_to::{CellId, PointsTo, SetId, Site};
use canary_pointers::shape::Shape;
use canary_threads::Analysis;

id!(WayId, "w");

/// The ways to one context with different locks. One with none is always kept.
const MOST_WAYS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LockName {
    pub path: Option<Path>,
    pub cells: Option<SetId>,
    pub is_element: bool,
}

#[derive(Clone, Copy)]
pub enum Locking {
    Take { name: LockName, shared: bool },
    Give(LockName),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Held {
    pub name: LockName,
    pub shared: bool,
    /// The call that took it, and the depth of that call's frame.
    pub call: ValueId,
    pub depth: usize,
}

pub type Locks = SmallVec<[Held; 2]>;

/// What some code has done to the locks of its thread.
#[derive(Clone, Default)]
struct Change {
    takes: Locks,
    /// Those that were held before it.
    gives: SmallVec<[LockName; 1]>,
}

/// That of a context in which locks change hands.
struct Flow {
    /// From the context's entry to each block, and to just after each call that matters.
    entries: Table<BlockId, Change>,
    after: Vec<(ValueId, Change)>,
    exit: Change,
    /// What some way out keeps, although another gives it up.
    kept: Locks,
}

struct Way {
    context: ContextId,
    caller: Option<(WayId, ValueId)>,
    depth: usize,
    held: Locks,
}

pub struct Holdings {
    flows: Table<ContextId, Option<Box<Flow>>>,
    ways: Table<WayId, Way>,
    ways_to: Table<ContextId, SmallVec<[WayId; 1]>>,
}

impl LockName {
    pub fn may_be(self, other: Self, to: &PointsTo) -> bool {
        let cells = |name: Self| {
            name.cells
                .map(|set| to.set(set))
                .filter(|cells| cells.first().is_some_and(|&cell| cell != CellId::ANYTHING))
        };
        if let Some((ours, theirs)) = self.path.zip(other.path)
            && (ours == theirs || (ours.owner().is_root() && theirs.owner().is_root()))
        {
            return ours == theirs;
        }
        cells(self)
            .zip(cells(other))
            .is_none_or(|(ours, theirs)| ours.iter().any(|cell| theirs.binary_search(cell).is_ok()))
    }

    /// Which of the held locks this one most likely is.
    fn among(self, held: &[Held], to: &PointsTo) -> Option<usize> {
        let find =
            |is_it: &dyn Fn(LockName) -> bool| held.iter().rposition(|each| is_it(each.name));
        find(&|name| name.path.is_some() && name.path == self.path)
            .or_else(|| find(&|name| name.cells == self.cells))
            .or_else(|| find(&|name| name.may_be(self, to)))
    }
}

impl Held {
    /// Whether two threads may be unable to hold these at once.
    pub fn excludes(&self, other: &Self, to: &PointsTo) -> bool {
        !(self.shared && other.shared) && self.name.may_be(other.name, to)
    }
}

impl Change {
    fn is_empty(&self) -> bool {
        self.takes.is_empty() && self.gives.is_empty()
    }

    fn add(&mut self, next: &Self, to: &PointsTo, place: impl Fn(Held) -> Held) {
        for &name in &next.gives {
            match name.among(&self.takes, to) {
                Some(index) => _ = self.takes.remove(index),
                None if self.gives.contains(&name) => {}
                None => self.gives.push(name),
            }
        }
        for &held in &next.takes {
            // What is given up and taken again is held as before.
            match self.gives.iter().position(|&name| {
                name.among(&[held], to).is_some() && name.cells == held.name.cells
            }) {
                Some(index) => _ = self.gives.remove(index),
                None if self.takes.iter().any(|each| each.name == held.name) => {}
                None => self.takes.push(place(held)),
            }
        }
    }

    /// `before` is from where the paths parted.
    fn meet(before: &Self, paths: &[&Self]) -> Self {
        let has = |change: &Self, name| change.takes.iter().any(|held| held.name == name);
        let mut all = Self::default();
        for path in paths {
            for &held in &path.takes {
                let is_given_up =
                    has(before, held.name) && !paths.iter().all(|path| has(path, held.name));
                if !is_given_up && !has(&all, held.name) {
                    all.takes.push(held);
                }
            }
            for &name in &path.gives {
                let is_taken_again = before.gives.contains(&name)
                    && !paths.iter().all(|path| path.gives.contains(&name));
                if !is_taken_again && !all.gives.contains(&name) {
                    all.gives.push(name);
                }
            }
        }
        all
    }
}

/// Whether a run that comes to the block `from` one may go on `to` another, for all that a constant in a phi says.
fn may_pass(body: &Function, from: BlockId, block: BlockId, to: BlockId) -> bool {
    let Terminator::Branch { condition, then, .. } = body.blocks[block].terminator else {
        return true;
    };
    let (tested, is_negated) = match body.definition(condition) {
        Some(&Op::Compare {
            op: op @ (CompareOp::Eq | CompareOp::Ne),
            left,
            right: Operand::Int(0),
            ..
        }) => (left, op == CompareOp::Eq),
        _ => (condition, false),
    };
    match (body.definition(tested), tested.value().map(|value| body.block_of(value))) {
        (Some(Op::Phi(incoming)), Some(home)) if home == block => {
            incoming.iter().all(|edge| match *edge {
                (source, Operand::Int(number)) if source == from => {
                    ((number != 0) != is_negated) == (to == then)
                }
                _ => true,
            })
        }
        _ => true,
    }
}

impl Flow {
    fn new(to: &PointsTo, body: &Function, shape: &Shape, steps: &[(ValueId, Change)]) -> Self {
        let (mut entries, mut exits) =
            (Table::<BlockId, Change>::default(), Table::<BlockId, Change>::default());
        let (mut after, mut pending) = (Vec::new(), steps.iter().peekable());
        for (id, block) in body.blocks.iter() {
            let earlier = |block: BlockId| {
                shape.predecessors[block].iter().copied().filter(move |&from| from < block)
            };
            let mut paths = Vec::new();
            for from in earlier(id) {
                let ways = Vec::from_iter(
                    earlier(from).filter(|&source| may_pass(body, source, from, id)),
                );
                let is_plain = steps.iter().all(|step| body.block_of(step.0) != from);
                match ways[..] {
                    [only] if earlier(from).count() > 1 && is_plain => paths.push(&exits[only]),
                    _ => paths.push(&exits[from]),
                }
            }
            let mut change = match (&paths[..], shape.dominators(id).nth(1)) {
                ([only], _) => (*only).clone(),
                (_, Some(above)) => Change::meet(&exits[above], &paths),
                _ => Change::default(),
            };
            entries.push(change.clone());
            while let Some((call, step)) = pending.next_if(|step| step.0.0 < block.end) {
                change.add(step, to, |held| Held { call: *call, ..held });
                after.push((*call, change.clone()));
            }
            exits.push(change);
        }
        let returns =
            body.blocks.iter().filter(|block| matches!(block.1.terminator, Terminator::Return(_)));
        let exit =
            Change::meet(&Change::default(), &Vec::from_iter(returns.map(|block| &exits[block.0])));
        let takes = steps
            .iter()
            .flat_map(|(call, step)| step.takes.iter().map(|&held| Held { call: *call, ..held }));
        let kept = takes.filter(|&held| is_kept(to, body, shape, steps, held)).collect();
        Self { entries, after, exit, kept }
    }

    fn at(&self, body: &Function, value: ValueId) -> &Change {
        let block = body.block_of(value);
        let last = self.after[..self.after.partition_point(|step| step.0 < value)].last();
        last.filter(|step| step.0.0 >= body.blocks[block].start)
            .map_or(&self.entries[block], |step| &step.1)
    }
}

/// Whether a branch that is taken only with the lock held leads one way to its unlock, and the other
/// way to a return without.
fn is_kept(
    to: &PointsTo,
    body: &Function,
    shape: &Shape,
    steps: &[(ValueId, Change)],
    held: Held,
) -> bool {
    let home = body.block_of(held.call);
    let gives = |step: &&(ValueId, Change)| {
        step.0 > held.call && step.1.gives.iter().any(|name| name.may_be(held.name, to))
    };
    let giving = Vec::from_iter(steps.iter().filter(gives).map(|step| body.block_of(step.0)));
    // Whether each block may lead to a return without an unlock, and whether it may lead to one.
    let mut leads: Table<BlockId, (bool, bool)> =
        body.blocks.ids().map(|_| (false, false)).collect();
    for (id, block) in body.blocks.iter().rev().take_while(|block| block.0 >= home) {
        let onward = || {
            block
                .terminator
                .successors()
                .filter(|&next| next > id && !shape.is_unwinding[next])
                .map(|next| leads[next])
        };
        leads[id] = match block.terminator {
            _ if giving.contains(&id) => (false, true),
            Terminator::Return(_) => (true, false),
            _ => (onward().any(|next| next.0), onward().any(|next| next.1)),
        };
    }
    let (mut pending, mut seen) = (vec![home], vec![home]);
    while let Some(id) = pending.pop().filter(|&id| leads[id] == (true, true)) {
        for next in
            body.blocks[id].terminator.successors().filter(|&next| next > id && leads[next].0)
        {
            if !leads[next].1 {
                return true;
            }
            if shape.dominates(home, next) && !seen.contains(&next) {
                seen.push(next);
                pending.push(next);
            }
        }
    }
    false
}

impl Holdings {
    pub fn new(analysis: &Analysis<'_>, walk: &Walk) -> Self {
        let count = walk.contexts.len();
        let mut all = Self {
            flows: (0..count).map(|_| None).collect(),
            ways: Table::default(),
            ways_to: vec![SmallVec::new(); count].into(),
        };
        all.find_flow(analysis, walk, ContextId(0), &mut vec![false; count]);
        all.add_way(Way { context: ContextId(0), caller: None, depth: 0, held: Locks::new() });
        let mut next = WayId(0);
        while let Some(&Way { context, depth, .. }) = all.ways.get(next) {
            let (caller, visit) = walk.context(context);
            let (body, shape) =
                (analysis.pointers.body(caller.instance), analysis.pointers.shape(caller.instance));
            // What reports a crash goes everywhere, and takes no lock.
            let is_crash = |call: ValueId| {
                shape.is_doomed[body.block_of(call)] && !shape.is_doomed[BlockId(0)]
            };
            for &(value, callee) in visit.calls.iter().filter(|call| !is_crash(call.0)) {
                let held = all.held(analysis, next, Site { instance: caller.instance, value });
                all.add_way(Way {
                    context: callee,
                    caller: Some((next, value)),
                    depth: depth + 1,
                    held,
                });
            }
            next.0 += 1;
        }
        all
    }

    fn add_way(&mut self, way: Way) {
        let known = &self.ways_to[way.context];
        let names = |held: &Locks| {
            SmallVec::<[_; 2]>::from_iter(held.iter().map(|each| (each.name, each.shared)))
        };
        if (known.len() < MOST_WAYS || way.held.is_empty())
            && known.iter().all(|&id| names(&self.ways[id].held) != names(&way.held))
        {
            self.ways_to[way.context].push(self.ways.next_id());
            self.ways.push(way);
        }
    }

    /// A recursive call is taken to change nothing.
    fn find_flow(
        &mut self,
        analysis: &Analysis<'_>,
        walk: &Walk,
        id: ContextId,
        seen: &mut [bool],
    ) {
        let ((context, visit), pointers) = (walk.context(id), &analysis.pointers);
        if std::mem::replace(&mut seen[id.0 as usize], true)
            || analysis.summaries.of(context.instance).synchronises.is_empty()
        {
            return;
        }
        let own = |&(call, locking): &(ValueId, Locking)| {
            let mut change = Change::default();
            match locking {
                Locking::Take { name, shared } => {
                    change.takes.push(Held { name, shared, call, depth: 0 })
                }
                Locking::Give(name) => change.gives.push(name),
            }
            (call, change)
        };
        let mut steps = Vec::from_iter(visit.lockings.iter().map(own));
        for &(call, callee) in &visit.calls {
            self.find_flow(analysis, walk, callee, seen);
            let exit =
                self.flows[callee].as_ref().map(|flow| &flow.exit).filter(|exit| !exit.is_empty());
            steps.extend(exit.map(|exit| (call, exit.clone())));
        }
        steps.sort_by_key(|step| step.0);
        steps.dedup_by_key(|step| step.0);
        if !steps.is_empty() {
            let (body, shape) = (pointers.body(context.instance), pointers.shape(context.instance));
            self.flows[id] = Some(Box::new(Flow::new(&pointers.to, body, shape, &steps)));
        }
    }

    pub fn ways_to(&self, context: ContextId) -> &[WayId] {
        &self.ways_to[context]
    }

    /// The locks that are held just before an instruction of the way's context.
    pub fn held(&self, analysis: &Analysis<'_>, way: WayId, site: Site) -> Locks {
        let Way { context, depth, ref held, .. } = self.ways[way];
        let mut all = Change { takes: held.clone(), gives: SmallVec::new() };
        if let Some(flow) = &self.flows[context] {
            let change = flow.at(analysis.pointers.body(site.instance), site.value);
            all.add(change, &analysis.pointers.to, |held| Held { depth, ..held });
        }
        all.takes
    }

    fn callers(&self, way: WayId) -> impl Iterator<Item = (WayId, ValueId)> {
        std::iter::successors(self.ways[way].caller, |caller| self.ways[caller.0].caller)
    }

    /// Like [`Walk::stack`], along that way.
    pub fn stack(&self, walk: &Walk, way: WayId, sighting: Sighting) -> Vec<(ContextId, Site)> {
        let frame = |(way, value): (WayId, ValueId)| {
            let context = self.ways[way].context;
            (context, Site { instance: walk.context(context).0.instance, value })
        };
        let mut stack = vec![(sighting.context, sighting.site)];
        stack.extend(self.callers(way).map(frame));
        stack.reverse();
        stack
    }

    /// The locks that a function may return with by mistake, each with a way on which no caller gives it up.
    pub fn kept(&self, to: &PointsTo) -> Vec<(ContextId, WayId, Held)> {
        let mut all = Vec::new();
        for (context, flow) in self.flows.iter().filter_map(|(id, flow)| Some((id, flow.as_ref()?)))
        {
            let Some(&way) = self.ways_to[context].first() else { continue };
            let above = || {
                self.callers(way)
                    .filter_map(|caller| self.flows[self.ways[caller.0].context].as_ref())
            };
            let is_lost = |held: &&Held| {
                // A function that is called with the lock is to return with it.
                !self.ways[way].held.iter().any(|other| other.name.may_be(held.name, to))
                    && !flow.exit.takes.iter().any(|other| other.name == held.name)
                    && above()
                        .all(|flow| flow.exit.gives.iter().all(|name| !name.may_be(held.name, to)))
            };
            all.extend(
                flow.kept
                    .iter()
                    .filter(is_lost)
                    .map(|&held| (context, way, Held { depth: self.ways[way].depth, ..held })),
            );
        }
        all
    }
}
