//! Slices: the part of a program that a path needs, from the start of the program to the fault.
//!
//! A slice is decided in one of two ways. A [`unrolling`] unrolls it into a formula for Z3, which covers
//! every schedule at once and suits a small program. A [`run`] interprets it under one schedule at a time,
//! with stubs for what is too costly, and suits a program of any size.

pub mod characters;
pub mod dump;
pub mod formats;
pub mod run;
pub mod unrolling;
