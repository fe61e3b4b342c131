//! Spawns, joins, and thread-specific values.

use canary_ir::{Operand, SymbolId};
use canary_models::{Contents, Effect, Library, Routine};

use super::library::Call;
use super::{Action, Flow, Machine, Need, Span, Status, Stop, Thread, Value};
use crate::fault::{Cut, Misuse, ThreadId, Verb};
use crate::hash_of;
use crate::memory::{MOST_THREADS, Object, Storage, handle_of, owner_of};

/// The gate that counts the keys, in the range of the null pointer. A key is below any symbol's address.
const KEYS: u64 = 1;

impl Machine<'_, '_> {
    pub(super) fn next_child(&mut self) -> Flow<ThreadId> {
        let child = self.tables.lineage.insert_full((self.me.id, self.me.children)).0 + 1;
        if child < MOST_THREADS { Ok(child) } else { Err(Cut::Threads.into()) }
    }

    fn thread_of(&mut self, handle: Value) -> Option<ThreadId> {
        let is_born = |thread: &ThreadId| {
            self.state.threads.get(*thread).is_some_and(|own| own.status != Status::Unborn)
        };
        owner_of(handle.bits).filter(|&thread| handle_of(thread) == handle.bits).filter(is_born)
    }

    pub(super) fn thread_action(
        &mut self,
        effect: Effect,
        call: &Call<'_>,
    ) -> Flow<Option<(Verb, Operand, Action)>> {
        Ok(match effect {
            Effect::Spawn { handle, .. } => {
                let span = Span::new(self.resolve(call.pointer(handle), 8), 8, true);
                Some((Verb::Starts(self.next_child()?), Operand::Undefined, Action::on([span])))
            }
            Effect::Join { handle, result } => self.thread_of(call.value(handle)).map(|thread| {
                let result = result.map(|at| call.value(at).bits).filter(|&address| address != 0);
                let spans =
                    [handle_of(thread)].into_iter().chain(result).map(|at| Span::new(at, 8, true));
                // A join that may fail first chooses whether it does.
                let waits = call.model.fails.is_none() || self.me.is_waking;
                let action = Action {
                    need: if waits { Need::End(thread) } else { Need::Nothing },
                    ..Action::on(spans)
                };
                (Verb::Joins(thread), call.pointer(handle).operand, action)
            }),
            _ => None,
        })
    }

    pub(super) fn thread_effect(&mut self, effect: Effect, call: &Call<'_>) -> Flow<Option<Value>> {
        match effect {
            Effect::Spawn { handle, entry, argument } => {
                let (entry, child) =
                    (self.function_at(call.pointer(entry).operand)?, self.next_child()?);
                self.put(call.pointer(handle), 8, handle_of(child).into())?;
                self.spawn(entry, &[call.value(argument)])?;
            }
            Effect::Join { .. }
                if call.model.fails.is_some() && !std::mem::take(&mut self.me.is_waking) =>
            {
                self.me.is_waking = !self.chance();
                return if self.me.is_waking {
                    Err(Stop::Moved)
                } else {
                    Ok(call.model.fails.map(|value| Value::of(value, call.ty)))
                };
            }
            Effect::Join { handle, result } => {
                let value = self.join(call.value(handle), call.pointer(handle).operand)?;
                if let Some(result) =
                    result.map(|at| call.pointer(at)).filter(|at| at.value.bits != 0)
                {
                    self.put(result, 8, value)?;
                }
            }
            Effect::ExitThread { result } => {
                return self.exit_thread(result.map(|at| call.value(at)).unwrap_or_default());
            }
            Effect::CreateKey { key } => {
                // Each thread numbers its own, so that no key depends on the schedule.
                let made = self.me.locals.entry(0).or_insert(KEYS.into());
                made.bits += 1;
                let key_number = (self.me.id as u64) << 16 | made.bits;
                self.put(call.pointer(key), 4, key_number.into())?;
                if call.run.computes == Some(Routine::PthreadKeyCreate) && call.value(1).bits != 0 {
                    let destructor = self.function_at(call.pointer(1).operand)?;
                    self.state.handlers.add_key(key_number, destructor);
                }
            }
            Effect::GetSpecific { key } => {
                let key = self.decide(call.value(key), 1).max(KEYS);
                return Ok(Some(self.me.locals.get(&key).copied().unwrap_or_default()));
            }
            Effect::SetSpecific { key, value } => {
                let key = self.decide(call.value(key), 1).max(KEYS);
                self.publish(call.value(value));
                self.me.locals.insert(key, call.value(value));
            }
            _ => {}
        }
        Ok(None)
    }

    /// The thread's first object is its handle, and holds its `errno`.
    pub(super) fn begin_thread(&mut self, id: ThreadId, entry: Option<SymbolId>) -> Flow {
        if self.state.threads.len() <= id {
            self.state.threads.resize_with(id + 1, Thread::default);
        }
        (self.me.id, self.me.entry, self.me.status) = (id, entry, Status::Running);
        self.me.weak_exchanges = Some(0);
        self.me.clocks.begin(id);
        self.add_object(Object::new(Storage::Foreign, 8, Contents::Zero)).map(drop)
    }

    pub(super) fn spawn(&mut self, entry: SymbolId, arguments: &[Value]) -> Flow {
        let (body, id) = (self.image.code.body(entry).ok_or(Cut::Unsupported)?, self.next_child()?);
        arguments.iter().for_each(|&argument| self.publish(argument));
        self.add_to_hash(hash_of(
            arguments.iter().map(Value::identity).chain([id as u64, entry.0.into()]),
        ));
        self.state.has_threads = true;
        let scope = self.scope_of_child();
        let child = Thread {
            scope,
            times: self.me.times.clone(),
            clocks: self.me.clocks.spawn(),
            cause: self.me.last_turn,
            ..Thread::default()
        };
        self.me.children += 1;
        let parent = std::mem::replace(&mut self.me, child);
        let begun = self
            .begin_thread(id, Some(entry))
            .and_then(|()| self.enter(entry, body, arguments, false));
        self.suspend(begun.err().unwrap_or(Stop::Yields));
        self.me = parent;
        if !self.me.frames.is_empty() {
            self.focus();
        }
        Ok(())
    }

    /// A scoped thread is of the innermost scope that its parent has open, or else of its parent's.
    fn scope_of_child(&self) -> Option<(ThreadId, usize)> {
        let open =
            self.me.frames.iter().rposition(|frame| self.image.code.is_scope(frame.function));
        let scope = open.map(|frame| (self.me.id, frame + 1)).or(self.me.scope)?;
        self.is_under(|name| Library::get().is_scoped_spawn(name)).then_some(scope)
    }

    /// Waits for each thread of the scope that the running function is.
    pub(super) fn close_scope(&mut self) -> Flow {
        let scope = Some((self.me.id, self.me.frames.len()));
        // One that a scoped thread starts is not looked at before that has ended.
        while let Some(id) = self
            .thread_ids()
            .filter(|&id| self.state.threads[id].scope == scope)
            .min_by_key(|&id| self.ancestry(id))
        {
            let action = Action { need: Need::End(id), ..Action::default() };
            self.announce(self.site(), Verb::Joins(id), Operand::Undefined, action)?;
            self.state.threads[id].scope = None;
            self.add_to_hash(hash_of([handle_of(id), 1]));
            self.follow(id);
        }
        Ok(())
    }

    fn ancestry(&self, thread: ThreadId) -> (usize, ThreadId) {
        let parents = std::iter::successors(Some(thread), |child| {
            Some(self.tables.lineage.get_index(child.checked_sub(1)?)?.0)
        });
        (parents.take(MOST_THREADS).count(), thread)
    }

    fn follow(&mut self, ended: ThreadId) {
        self.me.clocks.join(&self.state.threads[ended].clocks);
    }

    /// In a run from a context, a thread that was started before it is taken to have ended.
    pub(super) fn join(&mut self, handle: Value, operand: Operand) -> Flow<Value> {
        let Some(id) = self.thread_of(handle) else {
            return if self.image.context().is_some() {
                Ok(0.into())
            } else {
                Err(Cut::Unsupported.into())
            };
        };
        let note = self.note(Verb::Joins(id), operand);
        if let Some(earlier) = self.change_gate(handle.bits, |gate| gate.life.replace(note)) {
            self.misuse(Misuse::JoinedTwice, Some(earlier), note);
        }
        self.follow(id);
        Ok(self.state.threads[id].results.first().copied().unwrap_or_default())
    }
}
