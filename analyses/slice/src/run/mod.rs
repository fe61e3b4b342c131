//! Decides slices by running them.

mod costly;
mod effects;
mod guide;
mod inputs;
mod machine;
mod memory;
mod outcome;
mod plan;
mod refine;
mod scheduler;
mod search;
mod sharing;
mod stubs;
mod subject;
mod system;
mod trace;

pub use outcome::{Fault, Witness};
pub use plan::Part;
pub use search::{Searched, search};
pub use subject::Subject;
pub use trace::{Event, Place, Verb};
