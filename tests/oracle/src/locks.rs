//! The family of programs whose bugs are data races and deadlocks.
//!
//! `generate` composes correct `protocols`, and lets `mutate` edit them. `search` then learns the
//! truth: it runs every interleaving of the steps from `lower` on the `machine`, which finds races
//! with `happens_before`. `print` writes the program as C.
//!
//! The family has a `language` of its own, since it must tell apart what the memory family need
//! not: reads from writes, atomic variables from plain ones, and a signal from a spurious wake-up.

mod generate;
mod happens_before;
mod language;
mod lower;
mod machine;
mod mutate;
mod print;
mod protocols;
mod search;

pub use generate::generate;
