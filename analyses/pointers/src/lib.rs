//! What each pointer may point at, which function each call may reach, and which objects escape.
//!
//! [`pointers::Pointers`] is the result. This crate knows no rule and no library by name, and does no
//! I/O. No result depends on the order in which parallel work ends.

pub mod code;
pub mod escape;
pub mod order;
pub mod pointers;
pub mod points_to;
pub mod shape;
pub mod trust;
