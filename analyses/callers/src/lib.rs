//! Makes up a `main` for a library, so that a finding in it has a witness from the start of a program.
//!
//! The user may name the functions to call ([`named`]). Otherwise they are found from what the library exports:
//!
//! ```c
//! struct pool *pool_new(int threads);                       // makes a handle
//! void pool_submit(struct pool *, void (*)(void *), void *); // uses it, and takes its lock
//! void pool_free(struct pool *);                            // destroys it
//! ```
//!
//! That is a [`LifeCycle`]. One program calls its functions in that order from one thread, and checks the threads
//! that the library starts. Another also calls those that take the handle's lock from two threads. Which function
//! is called, and with what numbers, are inputs, so the search for faults chooses them as it chooses any other.
//!
//! A role comes from a function's declared types and from what its body does, and never from its name. This crate does no I/O.

mod arguments;
mod builder;
mod cycles;
mod effects;
mod exports;
mod lock_effect;
pub mod named;
mod parameters;
mod programs;
mod results;

pub use exports::{Exports, probe};
pub use programs::{Assumption, Caller, callers};
