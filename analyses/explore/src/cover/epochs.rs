//! Finds all epochs (3.3.3). One is searched again whenever a state arrives that its start does not stand for.

use std::collections::{BTreeMap, BTreeSet};

use super::constraints::Writer;
use super::epoch::{Leaf, Search};
use super::set::{End, Epoch, Schedule, Set};
use super::turns::Turns;
use crate::machine::sliced::{Joined, World};

/// After so many changes, the start of an epoch only loses facts.
const CHANGES_THAT_LEARN: u32 = 3;

struct Start<'p> {
    turns: Turns,
    /// There are several where two operations have one line and column, as in a macro.
    worlds: Vec<World<'p>>,
    changes: u32,
    leaves: Vec<Leaf<'p>>,
}

impl<'p> Start<'p> {
    /// Gives whether it has changed.
    fn admit(&mut self, search: &mut Search<'_, '_, 'p>, world: &World<'p>) -> bool {
        for old in &mut self.worlds {
            match search.sliced.join(old, world, self.changes < CHANGES_THAT_LEARN) {
                Joined::Unlike => {}
                Joined::Covered => return false,
                Joined::Wider(wider) => {
                    (*old, self.changes) = (*wider, self.changes + 1);
                    return true;
                }
            }
        }
        self.worlds.push(search.sliced.generalise(world));
        true
    }
}

pub fn enumerate<'p>(search: &mut Search<'_, '_, 'p>, first: &World<'p>) -> Set {
    loop {
        if let Some(set) = try_to_enumerate(search, first.clone()) {
            return set;
        }
        search.keys.clear();
    }
}

/// Gives up once more threads have to be told apart, since that changes the keys.
fn try_to_enumerate<'p>(search: &mut Search<'_, '_, 'p>, first: World<'p>) -> Option<Set> {
    let distinct = search.symmetry.distinct.clone();
    let turns = Turns::new(search.sites.number(search.sliced.machine.image.program, &[]));
    search.keys.insert(turns.key(&distinct));
    let mut starts =
        BTreeMap::from([(0, Start { turns, worlds: vec![first], changes: 0, leaves: Vec::new() })]);
    let (mut pending, mut last) = (BTreeSet::from([0]), 0);
    // In rounds, so that an epoch has had many arrivals before it is searched again.
    while let Some(&epoch) = pending.range(last + 1..).next().or(pending.first()) {
        pending.remove(&epoch);
        last = epoch;
        let mut leaves =
            search.schedules(&starts[&epoch].turns, &starts[&epoch].worlds, epoch == 0);
        if search.symmetry.distinct != distinct {
            return None;
        }
        for leaf in &mut leaves {
            let (End::Next { epoch: next, .. }, Some((turns, worlds))) =
                (&leaf.end, leaf.arrival.take())
            else {
                continue;
            };
            let start = starts.entry(*next).or_insert(Start {
                turns,
                worlds: Vec::new(),
                changes: 0,
                leaves: Vec::new(),
            });
            for world in &worlds {
                if start.admit(search, world) {
                    pending.insert(*next);
                }
            }
        }
        starts.get_mut(&epoch).expect("it has been searched").leaves = leaves;
        if search.is_spent() {
            break;
        }
    }
    Some(write_down(search, &starts))
}

/// Leaves out the epochs that only an earlier search of another has led to.
fn write_down<'p>(search: &mut Search<'_, '_, 'p>, starts: &BTreeMap<usize, Start<'p>>) -> Set {
    let (mut order, mut epochs) = (indexmap::IndexSet::from([0]), Vec::new());
    while let Some(start) = order.get_index(epochs.len()).map(|epoch| &starts[epoch]) {
        let (mut writer, mut schedules) = (Writer::new(&mut search.sliced), Vec::new());
        for leaf in &start.leaves {
            let mut end = leaf.end.clone();
            if let End::Next { epoch, .. } = &mut end {
                *epoch = order.insert_full(*epoch).0;
            }
            schedules.push(Schedule {
                constraint: writer.any_of(&leaf.conditions, &leaf.prefixes),
                steps: leaf.steps.clone(),
                end,
            });
        }
        let assumes = writer
            .any_of(&Vec::from_iter(start.worlds.iter().map(|world| world.assumed().into())), &[]);
        epochs.push(Epoch { values: writer.values(), assumes, schedules });
    }
    Set { sites: search.sites.all(), epochs }
}
