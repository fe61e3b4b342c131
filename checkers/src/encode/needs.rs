//! What an event pattern needs of a schedule.

use canary_slice::unrolling::{Address, EventId};
use canary_solve::{Arith, Relation, Term};

use super::{CUT, Encoder, moment};
use crate::pattern::Need;

impl Encoder<'_> {
    pub(super) fn need(&mut self, need: &Need) -> Term {
        match *need {
            Need::Holds(term) => term,
            Need::OnWay(event) => self.guard(event),
            Need::Happens(event) => self.happens(event),
            Need::Next(event) => self.is_next(event),
            Need::Before(first, second) => {
                self.guard(first);
                self.guard(second);
                self.before(first, second)
            }
            Need::Overlap(places) => self.overlap(places),
            Need::Not(ref need) => {
                let term = self.need(need);
                self.terms.not(term)
            }
            Need::All(ref needs) | Need::Any(ref needs) => {
                let terms = Vec::from_iter(needs.iter().map(|need| self.need(need)));
                if matches!(need, Need::All(_)) {
                    self.terms.all(terms)
                } else {
                    self.terms.any(terms)
                }
            }
        }
    }

    fn is_next(&mut self, event: EventId) -> Term {
        let (guard, has_come) = (self.guard(event), self.terms.before(moment(event), CUT));
        let has_arrived = self.unrolling.previous(event).map_or(Term::TRUE, |previous| {
            self.guard(previous);
            self.terms.before(moment(previous), CUT)
        });
        let is_to_come = self.terms.not(has_come);
        self.terms.all([guard, has_arrived, is_to_come])
    }

    fn overlap(&mut self, [(one, ours), (other, theirs)]: [(Address, u64); 2]) -> Term {
        let terms = &mut *self.terms;
        let (from, to) = (one.distance(terms), other.distance(terms));
        if one.region != other.region {
            return Term::FALSE;
        }
        if ours == theirs {
            return terms.equal(from, to);
        }
        let starts_within = [(from, to, ours), (to, from, theirs)].map(|(start, inner, size)| {
            let (gap, size) = (terms.arith(Arith::Sub, inner, start), terms.constant(64, size));
            terms.compare(Relation::UnsignedLess, gap, size)
        });
        terms.any(starts_within)
    }
}
