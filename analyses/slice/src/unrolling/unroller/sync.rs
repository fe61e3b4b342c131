//! Spawns, joins, locks, waits, semaphores, barriers and once-calls.
//!
//! A lock gives critical sections, which the solver keeps apart. The others keep their state in a
//! cell that the program cannot see, and a thread that waits goes on only where it reads the value
//! that it waits for.

use canary_ir::{CompareOp, Terminator, Type};
use canary_models::{Contents, Effect};
use canary_solve::Term;

use super::Slot;
use super::calls::Call;
use super::instructions::Pointer;
use super::{Start, Unroller, Values};
use crate::unrolling::{Address, EventId, EventKind, Place, Region, Thread, ThreadId, Verb};
use canary_pointers::points_to::{AbstractThreadId, CloneId, Site};
use canary_threads::abstract_threads::AbstractThreads;

const MOST_THREADS: usize = 24;

/// The words of a lock's `Held` region: which event took it, and how often it is taken.
pub const TAKER: i64 = 0;
pub const DEPTH: i64 = 4;
/// The words of a `State` region. A semaphore and a once-call have only the first.
const COUNT: i64 = 0;
const ARRIVED: i64 = 4;
const GENERATION: i64 = 8;

pub const WORD: Type = Type::Int(32);

impl<'a> Unroller<'a> {
    pub(super) fn synchronise(&mut self, effect: Effect, call: &Call<'a>) -> Option<Term> {
        match effect {
            Effect::Spawn { handle, entry, argument } => {
                self.spawn(call.pointer(handle)?, call.value(entry)?, call.value(argument)?)
            }
            Effect::Join { handle, result } => {
                self.join(call.pointer(handle)?.1, result.and_then(|result| call.pointer(result)))
            }
            Effect::SetKind { kind, plain, .. } => {
                // A mutex that checks for errors returns them.
                let known = [0, 1, plain.unwrap_or(0).into()].map(Some);
                if !known.contains(&self.unrolling.terms.as_constant(call.value(kind)?)) {
                    self.leave_to_runs();
                }
            }
            Effect::ExitThread { result } => {
                if self.has_landing_pad() {
                    self.leave_to_runs();
                }
                self.end_slots(0);
                self.exit_thread(result.and_then(|result| call.value(result)));
            }
            Effect::Lock { lock, shared } => {
                let lock = call.pointer(lock)?;
                if !shared && self.is_refused_to_holder(lock) {
                    self.assume_unheld(lock);
                }
                self.lock(lock, shared)
            }
            Effect::Unlock { lock } => self.unlock(call.pointer(lock)?),
            Effect::Wait { lock, condition } => {
                if let Some(condition) = condition.and_then(|condition| call.pointer(condition)) {
                    self.note(condition, Verb::Sleep);
                }
                self.unlock(call.pointer(lock)?);
                self.note(call.pointer(lock)?, Verb::Lock { shared: false });
                self.lock(call.pointer(lock)?, false);
            }
            Effect::SetCount { object, count } => {
                let (count, zero) =
                    (self.unrolling.terms.resize(call.value(count)?, 32, false), self.word(0));
                self.with_state(call.pointer(object)?, |this, event, state| {
                    this.store_at(event, state.plus(COUNT), Term::TRUE, count);
                    this.store_at(event, state.plus(ARRIVED), Term::TRUE, zero);
                    None
                });
            }
            Effect::Acquire { semaphore } => self.count(call.pointer(semaphore)?, -1),
            Effect::Release { semaphore } => self.count(call.pointer(semaphore)?, 1),
            Effect::Arrive { barrier, leader } => {
                return self.with_state(call.pointer(barrier)?, |this, event, state| {
                    this.arrive(event, state, leader)
                });
            }
            Effect::Once { control, routine } => {
                self.once(call.pointer(control)?, call.value(routine)?)
            }
            _ => {}
        }
        None
    }

    /// The calls that lead to the instruction, the outermost first, and then itself.
    fn call_stack(&self) -> Vec<Site> {
        let mut stack = Vec::from_iter(
            [self.at.site].into_iter().chain(self.unrolling.places.calls(self.at.place)),
        );
        stack.reverse();
        stack
    }

    /// Whether unwinding from here would run any code.
    fn has_landing_pad(&self) -> bool {
        self.call_stack().into_iter().any(|Site { clone, value }| {
let body = self.analysis.pointers.body(clone);
let block = body.blocks.get(body.block_of(value));
block.is_some_and(|block| matches!(block.terminator, Terminator::Invoke { call, .. } if call == value))
})
    }

    /// Whether the call only tries the lock, which is a plain one.
    fn is_refused_to_holder(&self, lock: Pointer) -> bool {
        self.analysis.pointers.models(self.at.site).all(|model| model.fails.is_some())
            && !self.analysis.is_reentrant(&self.call_stack(), lock.0)
    }

    fn assume_unheld(&mut self, lock: Pointer) {
        for (when, _, held) in self.held(lock) {
            let (depth, zero) = (self.own_word(held.plus(DEPTH)), self.word(0));
            let is_free = self.unrolling.terms.equal(depth, zero);
            let holds = self.unrolling.terms.implies(when, is_free);
            self.assume(holds);
        }
    }

    fn word(&mut self, value: u64) -> Term {
        self.unrolling.terms.constant(32, value)
    }

    fn spawn(&mut self, handle: Pointer, entry: Term, argument: Term) {
        let (to, site) = (&self.analysis.pointers.to, self.at.site);
        let here = || {
            to.abstract_threads.iter().filter(|(_, abstract_thread)| {
                abstract_thread.spawn.is_some_and(|spawn| spawn.site == site)
            })
        };
        let mut cases = Vec::new();
        for (when, leaf) in self.live_arms(entry) {
            let function = self.function_at(leaf);
            let fits = |entry: CloneId| {
                function.is_none_or(|function| to.clones[entry].function == function)
            };
            let elsewhere = function.is_some().then(|| to.abstract_threads.iter());
            for (id, abstract_thread) in here()
                .chain(elsewhere.into_iter().flatten())
                .filter(|(_, abstract_thread)| fits(abstract_thread.entry))
            {
                let is_it = if function.is_some() {
                    Term::TRUE
                } else {
                    self.variable(self.here(id.0 + 2), 1)
                };
                cases.push((self.unrolling.terms.and(when, is_it), (id, abstract_thread.entry)));
                if function.is_some() {
                    break;
                }
            }
        }
        if cases.is_empty() {
            self.unrolling.cuts.threads += 1;
            return;
        }
        self.cases(cases, |this, (abstract_thread, entry)| {
            let place =
                this.unrolling.places.intern(Place::Spawned(this.at.place, site, abstract_thread));
            let value = Address::start(this.region(Region::Handle(place), Contents::Zero, None))
                .term(&mut this.unrolling.terms);
            // glibc stores the handle before the thread starts, and programs rely on that.
            this.store_through(handle, value, false);
            this.start(abstract_thread, entry, Values::from_slice(&[argument]));
            Values::new()
        });
    }

    fn start(&mut self, abstract_thread: AbstractThreadId, entry: CloneId, arguments: Values) {
        let lineage = std::iter::successors(Some(self.at.thread), |&t| {
            Some(self.unrolling.events[self.unrolling.threads[t].spawn?].thread)
        });
        let is_recursive = lineage
            .filter(|&thread| self.unrolling.threads[thread].abstract_thread == abstract_thread)
            .count()
            >= 2;
        if self.unrolling.threads.len() >= MOST_THREADS || is_recursive {
            self.unrolling.cuts.threads += 1;
            return;
        }
        let (thread, place) = (
            self.unrolling.threads.next_id(),
            self.unrolling.places.intern(Place::Spawned(
                self.at.place,
                self.at.site,
                abstract_thread,
            )),
        );
        let Some((spawn, state)) = self.event(EventKind::Spawn(thread)).zip(self.at.state) else {
            return;
        };
        self.unrolling.threads.push(Thread {
            abstract_thread,
            entry,
            place,
            spawn: Some(spawn),
            end: None,
        });
        let handle = Address::start(self.unrolling.regions.intern(Region::Handle(place)));
        let is_pointer = self
            .analysis
            .pointers
            .body(entry)
            .insts
            .values()
            .first()
            .is_some_and(|first| first.ty == Type::Pointer);
        let arguments = arguments
            .into_iter()
            .map(|value| if is_pointer { self.mark_nulls(value, spawn, handle) } else { value })
            .collect();
        self.waiting.push_back(Start { thread, state, arguments });
    }

    fn threads_of(&self, abstract_threads: AbstractThreads) -> impl Iterator<Item = ThreadId> {
        let is_meant = move |&(id, thread): &(ThreadId, &Thread)| {
            let is_earlier = thread
                .spawn
                .is_none_or(|spawn| self.unrolling.events[spawn].thread == self.at.thread);
            abstract_threads.contains(thread.abstract_thread) && id != self.at.thread && is_earlier
        };
        self.unrolling.threads.iter().filter(is_meant).map(|(id, _)| id)
    }

    pub fn presume_joined(&mut self, abstract_threads: AbstractThreads) {
        if !abstract_threads.is_empty() {
            let threads: Vec<_> =
                self.threads_of(abstract_threads).map(|thread| (Term::TRUE, thread)).collect();
            if !threads.is_empty() {
                self.event(EventKind::Join(threads));
            }
        }
    }

    /// Waits for every thread that was started under the current frame, by this thread or by those.
    pub fn join_scope(&mut self) {
        if let Some(join) = self.event(EventKind::Join(Vec::new())) {
            self.joins.add_scope(join, self.at.place);
        }
    }

    fn join(&mut self, handle: Term, result: Option<Pointer>) {
        let abstract_threads = self.analysis.summaries.handles.joined_at(self.at.site);
        let (mut threads, mut results) = (Vec::new(), Vec::new());
        for (when, leaf) in self.live_arms(handle) {
            // An iteration that stands for many joins every thread that it could.
            let waits = if self.at.is_arbitrary { Term::TRUE } else { when };
            match self
                .address(leaf)
                .map(|address| (address, self.unrolling.regions.get(address.region)))
            {
                Some((address, Region::Handle(place))) => {
                    threads.push((waits, place));
                    results.push((when, Some(address)));
                }
                _ => {
                    if self.unrolling.terms.as_constant(leaf).is_none() {
                        threads.extend(
                            self.threads_of(abstract_threads)
                                .map(|thread| (when, self.unrolling.threads[thread].place)),
                        );
                    }
                    results.push((when, None));
                }
            }
        }
        let Some(event) = self.event(EventKind::Join(Vec::new())) else { return };
        self.joins.add(event, threads);
        if let Some(result) = result.filter(|result| {
            self.unrolling.terms.as_constant(result.1) != Some(0) && !results.is_empty()
        }) {
            self.join_result(event, results, result);
        }
    }

    fn join_result(&mut self, join: EventId, results: Vec<(Term, Option<Address>)>, into: Pointer) {
        let memory = self.at.state.unwrap_or_default().memory;
        let value = |(when, address): (Term, Option<Address>)| match address {
            Some(address) => {
                (when, self.read(join, memory, when, Slot { address, ty: Type::Pointer }, None))
            }
            None => (when, self.unknown(self.here(2), super::unknown::Hint::plain(Type::Pointer))),
        };
        let arms: Vec<_> = results.into_iter().map(value).collect();
        let value = self.unrolling.terms.choice(&arms);
        self.store_through(into, value, true);
    }

    /// The `Held` region of each lock that the pointer may be, with that lock's address.
    fn held(&mut self, lock: Pointer) -> Vec<(Term, Term, Address)> {
        let (thread, targets) = (
            self.unrolling.threads[self.at.thread].place,
            self.access(lock, false, false).map(|access| access.targets),
        );
        let held = |(when, address): (Term, Address)| {
            let address = address.term(&mut self.unrolling.terms);
            (
                when,
                address,
                Address::start(self.region(Region::Held(thread, address), Contents::Zero, None)),
            )
        };
        targets.into_iter().flatten().map(held).collect()
    }

    fn own_word(&mut self, address: Address) -> Term {
        self.read_local(self.at.state.unwrap_or_default().memory, Slot { address, ty: WORD }, None)
    }

    /// Every lock is taken to be recursive: locking any other twice never returns.
    fn lock(&mut self, lock: Pointer, shared: bool) {
        for (when, address, held) in self.held(lock) {
            self.lock_log.note_lock(self.at.thread, address, shared);
            let (depth, zero) = (self.own_word(held.plus(DEPTH)), self.word(0));
            let is_free = self.unrolling.terms.equal(depth, zero);
            let takes = self.unrolling.terms.and(when, is_free);
            let Some(event) =
                self.event_when(takes, EventKind::Lock { pointer: lock.0, address, shared })
            else {
                return;
            };
            let (taker, deeper) =
                (self.word(u64::from(event.0) + 1), self.unrolling.terms.add(depth, 1));
            self.store_at(event, held.plus(TAKER), takes, taker);
            self.store_at(event, held.plus(DEPTH), when, deeper);
        }
    }

    fn unlock(&mut self, lock: Pointer) {
        for (when, _, held) in self.held(lock) {
            let (depth, taker, zero, one) = (
                self.own_word(held.plus(DEPTH)),
                self.own_word(held.plus(TAKER)),
                self.word(0),
                self.word(1),
            );
            let (is_held, is_last) =
                (self.compare(CompareOp::Ne, depth, zero), self.unrolling.terms.equal(depth, one));
            let taken_by = |(when, leaf)| {
                Some((
                    when,
                    EventId(self.unrolling.terms.as_constant(leaf)?.checked_sub(1)? as u32),
                ))
            };
            let locks = self.live_arms(taker).into_iter().filter_map(taken_by).collect();
            let (releases, lowers) =
                (self.unrolling.terms.and(when, is_last), self.unrolling.terms.and(when, is_held));
            let Some(event) =
                self.event_when(releases, EventKind::Unlock { pointer: lock.0, locks })
            else {
                return;
            };
            let shallower = self.unrolling.terms.add(depth, -1);
            self.store_at(event, held.plus(DEPTH), lowers, shallower);
        }
    }

    /// Runs `step` as one event on the state of each object that the pointer may be.
    fn with_state(
        &mut self,
        object: Pointer,
        mut step: impl FnMut(&mut Self, EventId, Address) -> Option<Term>,
    ) -> Option<Term> {
        let targets = self.access(object, false, false)?.targets;
        let run = |this: &mut Self, address: Address| {
            let is_new = !matches!(this.unrolling.regions.get(address.region), Region::Unknown(_));
            let address = address.term(&mut this.unrolling.terms);
            let state = this.region(
                Region::State(address),
                if is_new { Contents::Zero } else { Contents::Unknown },
                None,
            );
            this.event(EventKind::Signal)
                .and_then(|event| step(this, event, Address::start(state)))
                .into_iter()
                .collect()
        };
        if targets.is_empty() { None } else { self.cases(targets.into_vec(), run).first().copied() }
    }

    fn shared_word(&mut self, event: EventId, address: Address) -> Term {
        self.read(
            event,
            self.at.state.unwrap_or_default().memory,
            Term::TRUE,
            Slot { address, ty: WORD },
            None,
        )
    }

    fn count(&mut self, semaphore: Pointer, change: i64) {
        self.with_state(semaphore, |this, event, state| {
            let (count, zero) = (this.shared_word(event, state.plus(COUNT)), this.word(0));
            let new = this.unrolling.terms.add(count, change);
            if change < 0 {
                let is_open = this.compare(CompareOp::SLt, zero, count);
                this.note_empty(event, semaphore, is_open);
                this.store_at(event, state.plus(COUNT), is_open, new);
                this.assume(is_open);
            } else {
                this.store_at(event, state.plus(COUNT), Term::TRUE, new);
            }
            None
        });
    }

    fn arrive(&mut self, event: EventId, state: Address, leader: i64) -> Option<Term> {
        let [size, arrived, generation] =
            [COUNT, ARRIVED, GENERATION].map(|word| self.shared_word(event, state.plus(word)));
        let (zero, leader) = (self.word(0), self.word(leader.cast_unsigned()));
        let terms = &mut self.unrolling.terms;
        let (arrived, next) = (terms.add(arrived, 1), terms.add(generation, 1));
        let is_last = terms.equal(arrived, size);
        let arrived = terms.select(is_last, zero, arrived);
        self.store_at(event, state.plus(ARRIVED), Term::TRUE, arrived);
        self.store_at(event, state.plus(GENERATION), is_last, next);
        // The second read needs a place of its own, to be another variable than the first.
        let place = self.at.place;
        self.at.place = self.unrolling.places.intern(Place::Iteration(
            place,
            canary_pointers::shape::LoopId(u32::MAX),
            self.at.site.value.0,
        ));
        let leaves = self.event(EventKind::Signal);
        self.at.place = place;
        let now = self.shared_word(leaves?, state.plus(GENERATION));
        let has_passed = self.compare(CompareOp::Ne, now, generation);
        self.assume(has_passed);
        Some(self.unrolling.terms.select(is_last, leader, zero))
    }

    fn once(&mut self, control: Pointer, routine: Term) {
        self.lock(control, false);
        self.with_state(control, |this, event, state| {
            let (has_run, zero, one) = (this.shared_word(event, state), this.word(0), this.word(1));
            let is_first = this.unrolling.terms.equal(has_run, zero);
            this.store_at(event, state, Term::TRUE, one);
            this.only_if(is_first, |this| this.call_plain(routine));
            None
        });
        self.unlock(control);
    }
}
