//! Slices: the part of a program that a path needs, from the start of the program to the fault.

pub mod characters;
pub mod dump;
pub mod formats;
pub mod run;
pub mod scene;
