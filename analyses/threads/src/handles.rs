//! Matches joins to spawns, by the slot that the thread's handle is kept in.

use canary_ir::{BinaryOp, Function, Language, LayoutId, Op, Operand};
use canary_models::Effect;
use rustc_hash::FxHashMap;

use crate::abstract_threads::AbstractThreads;
use canary_pointers::code::argument;
use canary_pointers::pointers::Pointers;
use canary_pointers::pointers::is_in_loop;
use canary_pointers::points_to::{CellId, Origin, Site};

pub struct Handles {
    started: FxHashMap<Site, AbstractThreads>,
    joined: FxHashMap<Site, AbstractThreads>,
}

/// The struct and the field that an address is of.
fn field(pointers: &Pointers<'_>, site: Site, address: Operand) -> Option<(LayoutId, i64)> {
    let Op::Offset(offset) = pointers.body(site.clone).definition(address)? else { return None };
    pointers.code.program.layouts[offset.view].is_struct().then_some((offset.view, offset.folded))
}

/// The address that a joined handle is loaded from.
fn loaded_from(pointers: &Pointers<'_>, site: Site, handle: Operand) -> Option<Operand> {
    match *pointers.body(site.clone).definition(handle)? {
        Op::Load { address, .. } => Some(address),
        _ => None,
    }
}

/// Where the index of an address starts, if a loop counts it up by one from a constant.
fn first_index(body: &Function, mut address: Operand) -> Option<u64> {
    let mut index = loop {
        let Op::Offset(offset) = body.definition(address)? else { return None };
        match offset.indices.first() {
            Some(index) => break index.0,
            None => address = offset.base,
        }
    };
    while let &Op::Cast { value, .. } = body.definition(index)? {
        index = value;
    }
    let Op::Phi(incoming) = body.definition(index)? else { return None };
    let counts_up = |next| matches!(body.definition(next), Some(&Op::Binary { op: BinaryOp::Add, left, right: Operand::Int(1) }) if left == index);
    match incoming[..] {
        [(_, Operand::Int(first)), (_, next)] | [(_, next), (_, Operand::Int(first))]
            if counts_up(next) =>
        {
            Some(first)
        }
        _ => None,
    }
}

/// The instruction, and then each call that its clone is a copy for.
fn chain(pointers: &Pointers<'_>, site: Site) -> impl Iterator<Item = Site> {
    std::iter::successors(Some(site), |site| pointers.to.clones[site.clone].context)
}

/// Whether one function starts threads in a loop, and then joins one element of an array of handles.
fn joins_one_of_many(pointers: &Pointers<'_>, spawn: Site, join: Site) -> bool {
    let is_element = |site: Site, operand: Operand| {
        let address = loaded_from(pointers, site, operand).unwrap_or(operand);
        matches!(pointers.body(site.clone).definition(address), Some(Op::Offset(offset)) if !offset.indices.is_empty())
    };
    chain(pointers, join).take_while(|&call| !is_in_loop(pointers, call)).any(|call| {
        pointers.arguments(call).iter().any(|given| is_element(call, given.0))
            && chain(pointers, spawn)
                .any(|start| start.clone == call.clone && is_in_loop(pointers, start))
    })
}

/// The C++ class or namespace of the user's function that the instruction runs for.
fn scope<'p>(pointers: &Pointers<'p>, site: Site) -> Option<&'p str> {
    let own = chain(pointers, site).find(|site| !pointers.body(site.clone).is_library)?.clone;
    let name = (pointers.body(own).language == Language::Cpp).then(|| pointers.name(own))?;
    Some(name.trim_end_matches("::{lambda}").rsplit_once("::")?.0)
}

impl Handles {
    /// The points-to analysis follows a handle like a pointer. Where it loses one, a join of the
    /// same field of the same struct is taken to be its join, unless that is seen to join other objects' threads. So is the join of a handle from
    /// some collection, if there are many such threads. C++ and Rust have no such fields to go by,
    /// but a C++ class that starts threads of its own joins only those.
    pub fn new(pointers: &Pointers<'_>) -> Self {
        let (to, mut joins) = (&pointers.to, Vec::new());
        for site in to.call_sites() {
            joins.extend(pointers.effects(site).filter_map(|effect| match effect {
                Effect::Join { handle, .. } => {
                    Some((site, argument(pointers.arguments(site), handle)))
                }
                _ => None,
            }));
        }
        let abstract_thread = |&cell: &CellId| match to.objects[to.object_of(cell)].origin {
            Origin::Handle(abstract_thread) => AbstractThreads::of(abstract_thread),

            _ => AbstractThreads::NONE,
        };
        let followed = |&(site, handle): &(Site, Operand)| {
            (site, to.of(site.clone, handle).iter().map(abstract_thread).collect())
        };
        let mut handles =
            Self { started: FxHashMap::default(), joined: joins.iter().map(followed).collect() };
        let spawning: Vec<_> = to
            .abstract_threads
            .values()
            .iter()
            .filter_map(|abstract_thread| scope(pointers, abstract_thread.spawn?.site))
            .collect();
        let ever_joined: AbstractThreads = handles.joined.values().copied().collect();
        for (id, spawn) in to
            .abstract_threads
            .iter()
            .filter_map(|(id, abstract_thread)| Some((id, abstract_thread.spawn?)))
        {
            *handles.started.entry(spawn.site).or_default() |= AbstractThreads::of(id);
            let slot = field(pointers, spawn.site, spawn.handle);
            if !ever_joined.contains(id) {
                for &(site, handle) in joins.iter() {
                    let joined_slot = loaded_from(pointers, site, handle)
                        .and_then(|address| field(pointers, site, address));
                    let is_collected = || {
                        let first = to.of(site.clone, handle).first();
                        match pointers.body(site.clone).language {
                            Language::C => {
                                !pointers.happens_once(spawn.site)
                                    && first == Some(&CellId::ANYTHING)
                            }
                            _ => {
                                let is_others = |joining| {
                                    spawning.contains(&joining)
                                        && scope(pointers, spawn.site)
                                            .is_some_and(|own| own != joining)
                                };
                                first.is_none_or(|&cell| cell == CellId::ANYTHING)
                                    && !scope(pointers, site).is_some_and(is_others)
                            }
                        }
                    };
                    let is_elsewhere = || {
                        let own = to.of(spawn.site.clone, spawn.handle);
                        let read = loaded_from(pointers, site, handle)
                            .map_or(&[][..], |address| to.of(site.clone, address));
                        let is_known = |cells: &[CellId]| {
                            cells.first().is_some_and(|&first| first != CellId::ANYTHING)
                        };
                        is_known(own)
                            && is_known(read)
                            && !own.iter().any(|&cell| {
                                read.iter().any(|&other| to.object_of(other) == to.object_of(cell))
                            })
                            && !handles.joined_at(site).is_empty()
                    };
                    if joined_slot
                        .map_or_else(is_collected, |joined| slot == Some(joined) && !is_elsewhere())
                    {
                        *handles.joined.entry(site).or_default() |= AbstractThreads::of(id);
                    }
                }
            }
        }
        handles.drop_partial_joins(pointers, &joins);
        handles
    }

    /// An abstract thread is not covered by a loop of joins that starts after the first handle, nor by one join for a loop of spawns.
    fn drop_partial_joins(&mut self, pointers: &Pointers<'_>, joins: &[(Site, Operand)]) {
        let first_joined = |&(site, handle): &(Site, Operand)| {
            first_index(pointers.body(site.clone), loaded_from(pointers, site, handle)?)
        };
        for (id, spawn) in pointers
            .to
            .abstract_threads
            .iter()
            .filter_map(|(id, abstract_thread)| Some((id, abstract_thread.spawn?)))
        {
            let first = first_index(pointers.body(spawn.site.clone), spawn.handle);
            let own: Vec<_> =
                joins.iter().filter(|join| self.joined_at(join.0).contains(id)).collect();
            let is_partial = |join: &&(Site, Operand)| {
                first_joined(join).zip(first).is_some_and(|(start, first)| start > first)
                    || joins_one_of_many(pointers, spawn.site, join.0)
            };
            if own.iter().all(is_partial) {
                own.iter().for_each(|join| {
                    _ = self.joined.insert(join.0, self.joined_at(join.0) - AbstractThreads::of(id))
                });
            }
        }
    }

    /// The abstract threads that the instruction itself spawns.
    pub fn started_at(&self, site: Site) -> AbstractThreads {
        self.started.get(&site).copied().unwrap_or_default()
    }

    /// The abstract threads that the instruction itself may join.
    pub fn joined_at(&self, site: Site) -> AbstractThreads {
        self.joined.get(&site).copied().unwrap_or_default()
    }
}
