//! Tests through the command line.

mod bad_input;
mod cases;
mod databases;
mod dumps;
mod project;
mod reports;
