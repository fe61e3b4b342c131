//! Writes the programs that go through a life cycle.
//!
//! ```c
//! handle = one of the makers;  the setters(handle);  one of the starters(handle);
//! one of the users(handle), or none;  the same again;   // or two threads that each call a concurrent one
//! one of the stoppers(handle);  one of the destroyers(handle);
//! ```

use canary_ir::{Op, Operand, Program, Type};

use crate::arguments::{Arguments, Call};
use crate::builder::Builder;
use crate::cycles::{self, LifeCycle};
use crate::exports::Exports;

/// How many calls use the handle, one after another or each in a thread of its own.
const USES: usize = 2;

/// A unit with a `main`, and what that takes for granted.
pub struct Caller {
    pub unit: Program,
    pub assumption: Assumption,
}

/// The functions of a life cycle, by their names in the source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assumption {
    /// `None` if the library keeps its state in globals.
    pub handle: Option<String>,
    pub makers: Vec<String>,
    pub setters: Vec<String>,
    pub starters: Vec<String>,
    pub users: Vec<String>,
    pub stoppers: Vec<String>,
    pub destroyers: Vec<String>,
    /// Whether the users run at the same time.
    pub is_concurrent: bool,
}

/// One for each life cycle in which the library may start threads, and one for each with functions that may run at once.
pub fn callers<'a>(exports: &'a Exports<'a>) -> Vec<Caller> {
    let (arguments, mut callers) = (Arguments::new(exports), Vec::new());
    for cycle in cycles::find(&arguments) {
        if cycle.may_spawn() {
            callers.push(write(&arguments, &cycle, &cycle.users, false));
        }
        let concurrent =
            Vec::from_iter(cycle.users.iter().copied().filter(|call| call.is_concurrent()));
        if !concurrent.is_empty() {
            callers.push(write(&arguments, &cycle, &concurrent, true));
        }
    }
    callers
}

fn write<'a>(
    arguments: &Arguments<'a>,
    cycle: &LifeCycle<'a>,
    users: &[Call<'a>],
    is_concurrent: bool,
) -> Caller {
    // A real program may have other threads, which end a wait that this one would hang in.
    let call = |out: &mut Builder, call: Call<'a>, handle, may_need_others: bool| {
        if may_need_others {
            out.call("canary.other_callers", Vec::new(), Type::Void);
        }
        arguments.call(out, call, handle, 0);
    };
    let mut builder = Builder::new();
    builder.define(("main", "caller"), 0, |main| {
        let handle = cycle
            .handle
            .as_ref()
            .map_or(Operand::Int(0), |handle| arguments.make(main, &handle.1, 0));
        main.one_of(&cycle.initialisers, |out, &each| {
            arguments.call_to_succeed(out, each, handle, 0)
        });
        cycle.setters.iter().for_each(|&each| arguments.call_to_succeed(main, each, handle, 0));
        main.one_of(&cycle.starters, |out, &each| arguments.call_to_succeed(out, each, handle, 0));
        let mut threads = Vec::new();
        for number in 0..USES {
            let optional = || [None].into_iter().chain(users.iter().copied().map(Some));
            if !is_concurrent {
                main.one_of(optional(), |out, user| {
                    user.into_iter().for_each(|user| call(out, user, handle, true))
                });
                continue;
            }
            let (entry, ()) =
                main.define((&format!("canary.thread.{number}"), "another caller"), 1, |thread| {
                    let shared = thread.emit(Op::Param(0), Type::Pointer);
                    thread.one_of(users, |out, &user| call(out, user, shared, true));
                });
            threads.push(main.spawn(entry, handle));
        }
        threads.into_iter().for_each(|thread| main.join(thread));
        let end = |out: &mut Builder, &each: &Call<'a>| {
            let does = each.export.does;
            call(out, each, handle, (does.joins || does.waits) && !does.signals);
        };
        if cycle.destroyers.is_empty() {
            main.one_of(&cycle.stoppers, end);
        }
        main.one_of(&cycle.destroyers, |out, destroyer| {
            if cycle.needs_stopper(*destroyer) {
                out.one_of(&cycle.stoppers, end);
            }
            end(out, destroyer);
            if destroyer.leaves_memory()
                && cycle.handle.as_ref().is_some_and(|handle| handle.1.is_callers())
            {
                out.call("canary.free", vec![(handle, Type::Pointer)], Type::Void);
            }
        });
    });
    Caller { unit: builder.unit, assumption: assumption(cycle, users, is_concurrent) }
}

fn assumption(cycle: &LifeCycle<'_>, users: &[Call<'_>], is_concurrent: bool) -> Assumption {
    let names =
        |calls: &[Call<'_>]| Vec::from_iter(calls.iter().map(|call| call.export.shown.to_owned()));
    let is_stopped = cycle.destroyers.is_empty()
        || cycle.destroyers.iter().any(|&each| cycle.needs_stopper(each));
    let mut makers = names(&cycle.initialisers);
    if let Some((_, source)) = &cycle.handle {
        makers.extend(source.makers.iter().map(|maker| maker.shown.to_owned()));
        makers.extend(names(source.initialiser.as_slice()));
    }
    Assumption {
        handle: cycle.handle.as_ref().map(|handle| handle.0.to_owned()),
        makers,
        setters: names(&cycle.setters),
        starters: names(&cycle.starters),
        users: names(users),
        stoppers: if is_stopped { names(&cycle.stoppers) } else { Vec::new() },
        destroyers: names(&cycle.destroyers),
        is_concurrent,
    }
}
