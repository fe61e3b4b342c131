//! Tests through the command line.

mod bad_input;
mod binaries;
mod builds;
mod cargo;
mod cases;
mod config;
mod databases;
mod dumps;
mod episodes;
mod html;
mod languages;
mod libraries;
mod manual;
mod project;
mod reports;
mod review;
mod suppressions;
mod taint;
mod why;
