//! A fault that lies in how some events meet, and not in a value that flows between them.

use canary_ir::{LayoutId, LocationId, Op, Operand};
use canary_pointers::points_to::{ObjectId, Origin};
use canary_slice::unrolling::{Address, EventId};
use canary_solve::Term;
use canary_threads::Analysis;

use crate::setting::Setting;
use crate::story::Describe;

/// What a schedule has to be like.
#[derive(Clone)]
pub enum Need {
    Holds(Term),
    /// The thread's run passes through the event, if it gets so far.
    OnWay(EventId),
    Happens(EventId),
    /// The thread has done all that comes before the event, and the schedule ends there.
    Next(EventId),
    Before(EventId, EventId),
    /// Of that many bytes at each address.
    Overlap([(Address, u64); 2]),
    Not(Box<Need>),
    All(Vec<Need>),
    Any(Vec<Need>),
}

/// A field or a global, whichever instance it is of.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Field {
    Member(LayoutId, i64),
    Within(ObjectId, i64),
    Unknown,
}

pub struct EventPattern {
    pub need: Need,
    /// Event patterns with one topic are one finding.
    pub topic: [Field; 2],
    /// The user's calls, if an end is inside a standard library. All that those do is one query.
    pub calls: Option<[Option<LocationId>; 2]>,
    pub describe: Describe,
    /// The `Lock` that the message names.
    pub held: Option<EventId>,
    /// The events at which threads wait for ever.
    pub stuck: Vec<EventId>,
    /// More events that the schedule is to show.
    pub shown: Vec<EventId>,
    /// Whether something that the unrolling has left out may prevent it.
    pub is_doubtful: bool,
}

impl Need {
    pub fn same(one: Address, other: Address) -> Self {
        Self::Overlap([(one, 1), (other, 1)])
    }

    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// That both events happen, in this order.
    pub fn in_turn(first: EventId, second: EventId) -> Self {
        Self::All(vec![Self::OnWay(first), Self::Before(first, second), Self::Happens(second)])
    }
}

impl Field {
    /// The event goes through `pointer`, to that address.
    pub fn of(setting: Setting<'_>, event: EventId, pointer: Operand, address: Address) -> Self {
        let Setting { analysis, unrolling } = setting;
        let within = unrolling.objects.get(&address.region);
        let within = within.map(|&(object, start)| (object, address.offset + i64::from(start)));
        let body = analysis.pointers.body(unrolling.events[event].site.clone);
        Self::new(analysis, body.definition(pointer), within)
    }

    /// `pointer` is what has made the pointer to it, and `within` an object that it may be in, with its offset.
    pub fn new(
        analysis: &Analysis<'_>,
        pointer: Option<&Op>,
        within: Option<(ObjectId, i64)>,
    ) -> Self {
        let (to, layouts) = (&analysis.pointers.to, &analysis.program().layouts);
        let is_global =
            within.is_some_and(|at| matches!(to.objects[at.0].origin, Origin::Symbol(_)));
        let folded = |(object, offset): (ObjectId, i64)| {
            let fold = |layout: LayoutId| {
                layouts
                    .fold(layout, offset.cast_unsigned() % layouts[layout].size.max(1))
                    .cast_signed()
            };
            Self::Within(object, to.objects[object].layout.map_or(offset, fold))
        };
        match pointer {
            Some(Op::Offset(offset)) if layouts[offset.view].is_struct() && !is_global => {
                Self::Member(offset.view, offset.folded)
            }
            _ => within.map_or(Self::Unknown, folded),
        }
    }
}

impl EventPattern {
    pub fn new(need: Vec<Need>, topic: Field, describe: Describe) -> Self {
        Self {
            need: Need::All(need),
            topic: [topic; 2],
            calls: None,
            describe,
            held: None,
            stuck: Vec::new(),
            shown: Vec::new(),
            is_doubtful: false,
        }
    }
}
