//! Tests through the command line.

mod bad_input;
mod binaries;
mod builds;
mod cache;
mod cargo;
mod cases;
mod config;
mod databases;
mod dumps;
mod explore;
mod html;
mod languages;
mod libraries;
mod limits;
mod locks;
mod manual;
mod project;
mod reports;
mod review;
mod runtime;
mod scans;
mod schedules;
mod slices;
mod suppressions;
mod taint;
mod why;
