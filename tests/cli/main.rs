//! Tests through the command line.

mod bad_input;
mod cargo;
mod cases;
mod databases;
mod dumps;
mod episodes;
mod languages;
mod libraries;
mod project;
mod reports;
mod taint;
mod why;
