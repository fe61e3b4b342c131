//! Tests through the command line.

mod bad_input;
mod cases;
mod databases;
mod dumps;
mod episodes;
mod libraries;
mod project;
mod reports;
mod taint;
mod why;
