//! What was checked, which stage decided it, and what the budgets cut.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use canary_explore::Cut;
use serde::{Deserialize, Serialize};

macro_rules! tally {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Tally {
            $($(#[$doc])* pub $name: usize,)*
            /// The functions with neither a body nor a model that were given shared memory, and how often.
            pub unknown_functions: BTreeMap<String, usize>,
            /// Those that were given a function of the user's, each with one such function.
            pub handed_over: BTreeMap<String, String>,
            /// Why searches of the executor were not complete, and how many for each reason.
            pub search_cuts: BTreeMap<Cut, usize>,
            /// The function and the line at which a thread of a search first did what a run cannot follow.
            pub unsupported: Option<(String, u32)>,
        }

        impl AddAssign for Tally {
            fn add_assign(&mut self, other: Self) {
                $(self.$name += other.$name;)*
                self.unsupported = self.unsupported.take().or(other.unsupported);
                self.handed_over.extend(other.handed_over);
                for (name, count) in other.unknown_functions {
                    *self.unknown_functions.entry(name).or_default() += count;
                }
                for (cut, count) in other.search_cuts {
                    *self.search_cuts.entry(cut).or_default() += count;
                }
            }
        }
    };
}

tally! {
    functions,
    instructions,
    /// Spawn sites, each in its calling context and with one entry.
    spawns,
    /// Calls through a pointer for which no target was found.
    unresolved_calls,
    /// The funnel of the rules of value flow: their sources, those with a path, and what became of those.
    sources,
    paths,
    refuted_paths,
    likely_paths,
    possible_paths,
    cut_paths,
    slice_runs,
    slice_steps,
    /// The functions that no run of a slice has entered, where only runs look for races, deadlocks and misuse.
    unreached_functions,
    #[serde(rename = "scenes")]
    unrollings,
    /// The instructions that were unrolled.
    steps,
    candidates,
    /// Candidates whose sink comes before their source in every schedule.
    ordered_candidates,
    queries,
    refuted_by_guards,
    refuted_by_order,
    solver_queries,
    cubed_queries,
    decided_by_cubes,
    /// Queries that outran the budget of their cubes too.
    undecided_queries,
    /// Candidates that there was no budget left for.
    unexamined,
    /// Calls that touch shared memory, and that an unrolling of the whole program did not unroll.
    summarised_calls,
    /// Threads that an unrolling of the whole program had no room for.
    omitted_threads,
    /// Unrollings that ran out of steps or of rounds.
    #[serde(rename = "incomplete_scenes")]
    incomplete_unrollings,
    /// The programs that the executor has searched.
    searches,
    complete_searches,
    runs,
    run_steps,
    cutoff_events,
    /// Findings that the executor has tried to run into their faults, in vain.
    unconfirmed_findings,
}
