//! A run that is kept between two turns, and the plans that may go on from it.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Machine;
use crate::run::outcome::Known;
use crate::run::plan::Plan;
use crate::run::point::Part;

pub struct Checkpoint<'a>(Machine<'a>);

/// The keys for which two maps do not have the same.
fn differing<'m, K: Eq + Hash, V: Eq>(
    one: &'m FxHashMap<K, V>,
    other: &'m FxHashMap<K, V>,
) -> impl Iterator<Item = &'m K> {
    one.keys().chain(other.keys()).filter(|key| one.get(key) != other.get(key))
}

impl<'a> Checkpoint<'a> {
    pub(super) fn of(machine: &Machine<'a>) -> Self {
        Self(Machine { known: Arc::default(), ..machine.clone() })
    }

    pub fn steps(&self) -> u64 {
        self.0.work()
    }

    /// The plan is one that it [suits](Self::suits).
    pub fn resume(&self, plan: &Plan, known: &Arc<Known>) -> Machine<'a> {
        Machine { plan: Arc::new(plan.clone()), known: known.clone(), ..self.0.clone() }
    }

    /// Whether a run by that plan would have got to the same state: it differs only in what this run has not yet asked its plan.
    pub fn suits(&self, plan: &Plan) -> bool {
        let (machine, own) = (&self.0, &*self.0.plan);
        let mut holds = own.holds.iter().chain(&plan.holds);
        let are_held_alike =
            (own.holds_briefly, own.is_timed()) == (plan.holds_briefly, plan.is_timed());
        own.has_settings_of(plan)
            && (are_held_alike || machine.holds.is_empty())
            && holds.all(|hold| {
                hold.from > machine.now || (own.holds.contains(hold) && plan.holds.contains(hold))
            })
            && differing(&own.choices, &plan.choices).all(|&(point, occurrence)| {
                machine.branches.times_at(point) <= occurrence.unwrap_or(0)
            })
            && own.opened.symmetric_difference(&plan.opened).all(|&part| !self.may_have_met(part))
            && differing(&own.presets, &plan.presets)
                .all(|&point| !machine.inputs.has_birth_at(point))
    }

    fn may_have_met(&self, part: Part) -> bool {
        let Machine { subject, out, .. } = &self.0;
        subject.covered_in(&out.coverage, part.function()) > 0
    }
}
