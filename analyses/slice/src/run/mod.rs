//! Decides slices by running them: gives a witness for each fault that some run gets to.
//!
//! ```c
//! void *work(void *job) { compress(job); ((struct job *)job)->is_done = 1; return 0; }
//! int main(int argc, char **argv) {
//!     if (argc < 2) return 1;
//!     struct job *job = malloc(sizeof *job);
//!     pthread_create(&thread, 0, work, job);
//!     free(job);
//! }
//! ```
//!
//! The first run takes `argc` to be 2 or more, since that side leads to a spawn (`guide`). `compress`
//! proves costly, and becomes a stub (`costly`, `stubs`). If the worker happens to end first, the run notes
//! that no join orders its store before the `free` (`sharing`). A later run holds the worker at that store
//! (`search`), and faults. No branch before the fault has depended on the stub, so the witness stands (`refine`).
//!
//! The same runs watch for races, deadlocks and misuse (`hazards`).
//!
//! The runs are a sample. Code that none of them gets to is not examined, and its paths count as cut.
//! `docs/value-flow.md` lists what a run presumes.

mod aims;
mod balance;
mod campaign;
mod checkpoints;
mod costly;
mod crossings;
mod effects;
mod fault;
mod flips;
mod guide;
mod hazards;
mod holds;
mod identity;
mod inputs;
mod labels;
mod machine;
mod memory;
mod outcome;
mod plan;
mod point;
mod recipe;
mod refine;
mod refiner;
mod replay;
mod results;
mod routes;
mod scheduler;
mod search;
mod searched;
mod share;
mod sharing;
mod stubs;
mod subject;
mod system;
mod trace;

pub use campaign::{Effort, Lane, Wanted, search};
pub use fault::{Fault, Misuse, Stall};
pub use hazards::Watched;
pub use outcome::{Doubt, Topic, Witness};
pub use point::Part;
pub use recipe::{Recipe, follow};
pub use searched::Searched;
pub use share::Share;
pub use subject::Subject;
pub use trace::{Event, Place, Verb};
