//! Gives each function that takes a handle its place in that handle's life.
//!
//! | It is a | If it |
//! | --- | --- |
//! | destroyer | Frees the handle. Where none does: takes nothing else, and frees a part of it or destroys its lock |
//! | starter | Leads to a spawn, and no maker spawns |
//! | setter | Changes the handle with no lock and no atomic, and there is a starter |
//! | stopper | Joins, or else only waits, and no destroyer does |
//! | user | Is none of those, and leaves no lock to its caller |
//!
//! A library whose threads belong to no handle has one life cycle for its globals.

use std::collections::BTreeSet;
use std::rc::Rc;

use canary_ir::{Declared, Member};

use crate::arguments::{Arguments, Call, Source};
use crate::exports::{Export, Exports};

use crate::parameters::{Loads, Use};

/// A lock that lies further from a handle than this is not the handle's own.
const FURTHEST_LOCK: Loads = 1;

pub struct LifeCycle<'a> {
    /// The struct, and how a caller comes by one. `None` for the globals.
    pub handle: Option<(&'a str, Rc<Source<'a>>)>,
    /// For the globals, what sets up their locks.
    pub initialisers: Vec<Call<'a>>,
    pub setters: Vec<Call<'a>>,
    pub starters: Vec<Call<'a>>,
    pub users: Vec<Call<'a>>,
    pub stoppers: Vec<Call<'a>>,
    pub destroyers: Vec<Call<'a>>,
    /// Whether making the handle may start threads, or set up code that does.
    is_made_for_threads: bool,
}

impl Call<'_> {
    /// What it does to the handle.
    fn done(self) -> Use {
        let Some(position) = self.position else { return self.export.uses.globals };
        let mut done = self.export.use_of(position);
        if matches!(self.export.signature.parameters[position], Declared::Slot(_)) {
            done.frees = done.frees.and_then(|loads| loads.checked_sub(1));
        }
        done
    }

    fn takes_only_handle(self) -> bool {
        self.position.map_or(self.export.signature.parameters.is_empty(), |position| {
            self.export.takes_only(position)
        })
    }

    /// Beside the handle.
    pub fn takes_only_numbers(self) -> bool {
        let mut parameters = self.export.signature.parameters.iter().enumerate();
        parameters.all(|(index, declared)| {
            Some(index) == self.position || *declared == Declared::Integer || declared.is_result()
        })
    }

    /// Whether it takes no other object, but for its results.
    fn reads_only_handle(self) -> bool {
        let mut others = (0..self.export.signature.parameters.len())
            .filter(|&index| Some(index) != self.position);
        others.all(|index| match self.export.signature.parameters[index] {
            Declared::Untyped | Declared::Struct { .. } => {
                self.export.use_of(index).reads_first == Some(false)
            }
            _ => true,
        })
    }

    /// Such a function is for before there are threads.
    fn changes_unguarded(self) -> bool {
        let does = self.export.does;
        self.done().changes && !(does.locks || does.signals || does.waits || does.may_synchronise)
    }

    /// Whether it ends the life of a handle whose memory is then the caller's to free.
    pub fn leaves_memory(self) -> bool {
        let ends_life =
            self.export.signature.member == Some(Member::Destructor) || self.done().ends_lock;
        self.position.is_some() && ends_life && self.done().frees != Some(0)
    }

    /// Whether it says that it may run beside others, by taking the handle's lock.
    pub fn is_concurrent(self) -> bool {
        self.position.is_some() && self.done().locks.is_some_and(|loads| loads <= FURTHEST_LOCK)
    }
}

pub fn find<'a>(arguments: &Arguments<'a>) -> Vec<LifeCycle<'a>> {
    let exports = arguments.exports;
    let names = exports.functions.iter().flat_map(|each| {
        handle_of(arguments, each).map(|handle| handle.1).into_iter().chain(each.makes())
    });
    let names = BTreeSet::from_iter(names.filter(|name| !exports.is_of_standard_library(name)));
    let handles =
        Vec::from_iter(names.into_iter().filter_map(|name| Some((name, arguments.source(name)?))));
    // Callers know a class that a factory makes only by its base.
    let is_hidden = |name: &str| {
        handles
            .iter()
            .any(|(base, source)| *base != name && exports.is_a(name, base) && is_factory(source))
    };
    let handles = handles
        .iter()
        .filter(|each| !is_hidden(each.0) && is_for_clients(exports, &each.1))
        .cloned()
        .map(Some);
    let mut cycles = Vec::from_iter(handles.map(|handle| LifeCycle::new(arguments, handle)));
    let outer = Vec::from_iter(
        cycles.iter().map(|cycle| Vec::from_iter(cycle.spawners().map(|each| each.symbol))),
    );
    // What the threads of one handle are started by way of is a part of that handle.
    for (index, cycle) in cycles.iter_mut().enumerate() {
        let others = || {
            outer.iter().enumerate().filter(|each| each.0 != index).flat_map(|each| each.1).copied()
        };
        cycle.starters.retain(|starter| {
            starter.export.is_public || !exports.effects.is_under(starter.export.symbol, others())
        });
    }
    // A function that starts threads by way of a handle is only another client of that.
    let mut globals = LifeCycle::new(arguments, None);
    globals.starters.retain(|starter| {
        !outer
            .iter()
            .flatten()
            .any(|&inner| exports.effects.is_under(inner, [starter.export.symbol]))
    });
    cycles.push(globals);
    cycles
}

/// A maker that other files of the library call may be for those alone. It counts if it starts threads, or if a public maker wraps it.
fn is_for_clients(exports: &Exports<'_>, source: &Source<'_>) -> bool {
    let is_wrapped = |maker: &Export<'_>| {
        let callers = exports.effects.callers_of(maker.symbol);
        let is_wrapper = |each: &Export<'_>| {
            each.is_public
                && each.makes().is_some()
                && each.signature.member.is_none()
                && callers.contains(&each.symbol)
        };
        exports.functions.iter().any(is_wrapper)
    };
    let mut makers = source.first_calls().peekable();
    (source.is_open && source.makers.is_empty())
        || makers.peek().is_none()
        || makers.any(|maker| maker.is_public || maker.does.spawns || is_wrapped(maker))
}

fn is_factory(source: &Source<'_>) -> bool {
    source.makers.iter().any(|maker| maker.signature.member != Some(Member::Constructor))
}

/// Of the structs that it takes, the first that threads share, or else the first that it may write.
fn handle_of<'a>(arguments: &Arguments<'a>, export: &'a Export<'a>) -> Option<(usize, &'a str)> {
    let own = export.needs().filter(|need| !arguments.exports.is_of_standard_library(need.1));
    own.min_by_key(|&(position, name)| {
        let is_const = matches!(
            export.signature.parameters[position],
            Declared::Struct { is_const: true, .. }
        );
        (
            export.signature.member.is_none(),
            export.signature.member.is_none() && !arguments.is_threaded(name),
            export.signature.member.is_none() && is_const,
        )
    })
}

impl<'a> LifeCycle<'a> {
    /// Whether a stopper has to come before the destroyer.
    pub fn needs_stopper(&self, destroyer: Call<'_>) -> bool {
        let does = destroyer.export.does;
        !(does.joins
            || (does.waits && !self.stoppers.iter().any(|stopper| stopper.export.does.joins)))
    }

    pub fn may_spawn(&self) -> bool {
        self.is_made_for_threads || !self.starters.is_empty()
    }

    fn spawners(&self) -> impl Iterator<Item = &'a Export<'a>> {
        let makers = self.handle.iter().flat_map(|handle| handle.1.first_calls());
        makers
            .chain(self.starters.iter().map(|call| call.export))
            .filter(|each| each.does.leads_to_spawn)
    }

    fn new(arguments: &Arguments<'a>, handle: Option<(&'a str, Rc<Source<'a>>)>) -> Self {
        let exports = arguments.exports;
        let source = handle.as_ref().map(|handle| &*handle.1);
        let makers = Vec::from_iter(source.into_iter().flat_map(Source::first_calls));
        let calls =
            exports.functions.iter().filter_map(|export| takes(arguments, export, handle.as_ref()));
        let calls = calls.filter(|&call| {
            arguments.can_call(call)
                && makers.iter().all(|maker| maker.symbol != call.export.symbol)
        });
        let mut calls = Vec::from_iter(calls);

        let is_made = source.is_some_and(|source| !source.makers.is_empty());
        let destroyers = outermost(arguments, &take_destroyers(&mut calls, is_made));
        // Where callers can give up a lock, one that is kept is theirs to give up. Elsewhere it is a fault.

        let callers_unlock = calls
            .iter()
            .filter_map(|call| call.export.lock_effect)
            .any(|own| own.needs_lock && !own.may_keep_lock);
        calls.retain(|Call { export, .. }| {
            let may_return_guard = export.signature.parameters.contains(&Declared::Result);
            !export.lock_effect.is_some_and(|own| {
                own.needs_lock || (own.may_keep_lock && (callers_unlock || may_return_guard))
            })
        });

        let is_started = makers.iter().any(|maker| maker.does.spawns);
        let is_under_maker = |call: &Call<'_>| {
            exports.effects.is_under(call.export.symbol, makers.iter().map(|maker| maker.symbol))
        };
        calls.retain(|call| {
            !((call.export.does.spawns || call.done().begins_lock) && is_under_maker(call))
        });
        let starters = Vec::from_iter(
            calls.extract_if(.., |call| !is_started && call.export.does.leads_to_spawn),
        );
        // One that takes the lock and hands work on only starts a thread where it needs one, and may be called again.
        let is_lazy = |call: &&Call<'_>| {
            call.is_concurrent() && (call.export.does.signals || !call.export.does.spawns)
        };
        calls.extend(starters.iter().filter(is_lazy));
        let starters = match handle {
            Some(_) => public_or_outermost(arguments, &starters),
            None => Vec::from_iter(
                starters
                    .into_iter()
                    .filter(|call| call.export.is_public && call.export.does.spawns),
            ),
        };
        let initialisers = Vec::from_iter(calls.extract_if(.., |call| call.done().begins_lock));
        let joiners = calls.extract_if(.., |call| call.export.does.joins);
        let joiners = Vec::from_iter(
            joiners.filter(|call| !call.export.does.spawns && call.reads_only_handle()),
        );
        calls.retain(|call| call.export.is_public);
        let setters = Vec::from_iter(
            calls.extract_if(.., |call| !starters.is_empty() && call.changes_unguarded()),
        );
        calls.retain(|call| handle.is_some() || call.export.does.locks || call.export.does.signals);
        let waiters =
            calls.iter().copied().filter(|call| call.export.does.waits && call.takes_only_handle());
        let stoppers = if joiners.is_empty() {
            waiters.collect()
        } else {
            public_or_outermost(arguments, &joiners)
        };
        let leads_to_spawn = |maker: &&'a Export<'a>| {
            maker.does.leads_to_spawn || arguments.needs_lead_to_spawn(maker)
        };
        Self {
            is_made_for_threads: makers.iter().any(leads_to_spawn),
            initialisers: if handle.is_none() {
                public_or_outermost(arguments, &initialisers)
            } else {
                Vec::new()
            },
            handle,
            setters,
            starters,
            users: calls,
            stoppers,
            destroyers,
        }
    }
}

/// Also takes out what may be a step of theirs. `is_made` says that the library allocates the handle.
fn take_destroyers<'a>(calls: &mut Vec<Call<'a>>, is_made: bool) -> Vec<Call<'a>> {
    // One that hands it to a thread only gives back the reference that it took for that thread.
    let frees_handle = |call: &Call<'_>| {
        call.position.is_some() && call.done().frees == Some(0) && !call.done().is_handed
    };
    let is_destructor = |call: &Call<'_>| call.export.signature.member == Some(Member::Destructor);
    let empties_handle = |call: &Call<'_>| match call.export.signature.member {
        Some(_) => is_destructor(call),
        // An initialiser frees too, where it fails.
        None if call.done().begins_lock => false,
        // It may free the handle itself, by a pointer that leads back to it.
        None if is_made => {
            let may_free =
                call.done().frees.is_some_and(|loads| loads > 1 || !call.is_concurrent());
            may_free && call.takes_only_numbers() && !call.done().is_handed
        }
        None => {
            let ends_part =
                call.done().ends_lock || (call.done().frees.is_some() && !call.is_concurrent());
            ends_part && call.takes_only_handle() && !call.export.does.leads_to_spawn
        }
    };
    let mut destroyers = match is_made && calls.iter().any(frees_handle) {
        true => Vec::from_iter(calls.extract_if(.., |call| frees_handle(call))),
        false => {
            Vec::from_iter(calls.extract_if(.., |call| !frees_handle(call) && empties_handle(call)))
        }
    };
    // One that gives no result cannot fail, and so is the likelier.
    if !is_made && destroyers.iter().any(|call| call.export.body.returns.is_empty()) {
        destroyers.retain(|call| call.export.body.returns.is_empty());
    }
    calls.retain(|call| !(frees_handle(call) || is_destructor(call) || call.done().ends_lock));
    destroyers
}

/// How the function is called on that handle, if it can be.
fn takes<'a>(
    arguments: &Arguments<'a>,
    export: &'a Export<'a>,
    handle: Option<&(&'a str, Rc<Source<'a>>)>,
) -> Option<Call<'a>> {
    let exports = arguments.exports;
    let (own, (name, source)) = match (handle_of(arguments, export), handle) {
        (None, None) if export.makes().is_none() => return Some(Call { export, position: None }),
        (Some(own), Some(handle)) => (own, handle),
        _ => return None,
    };
    let is_inherited = export.signature.member == Some(Member::Method) && exports.is_a(name, own.1);
    // What a class overrides is for its base to call, unless callers know it only by that base.
    let is_for_base = export.slot.is_some()
        && export.signature.member == Some(Member::Method)
        && !is_factory(source)
        && exports.records.get(own.1).is_some_and(|record| record.base.is_some());
    let is_override = export.slot.is_some() && is_factory(source) && exports.is_a(own.1, name);
    // A struct that only helps to make another is no handle of that function's.
    let is_for_another = match export.signature.member {
        Some(member) => member == Member::Constructor,
        None => export.makes().is_some() && !arguments.is_threaded(name),
    };
    ((own.1 == *name || is_inherited || is_override) && !is_for_another && !is_for_base)
        .then_some(Call { export, position: Some(own.0) })
}

fn outermost<'a>(arguments: &Arguments<'a>, calls: &[Call<'a>]) -> Vec<Call<'a>> {
    let all = || calls.iter().map(|call| call.export.symbol);
    calls
        .iter()
        .copied()
        .filter(|call| !arguments.exports.effects.is_under(call.export.symbol, all()))
        .collect()
}

fn public_or_outermost<'a>(arguments: &Arguments<'a>, calls: &[Call<'a>]) -> Vec<Call<'a>> {
    let public = Vec::from_iter(calls.iter().copied().filter(|call| call.export.is_public));
    if public.is_empty() { outermost(arguments, calls) } else { public }
}
