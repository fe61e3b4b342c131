//! The files of an enforced run. They last for one run, and so have no version.
//!
//! An order is an [`Order`], and then its [`Node`]s, its [`Edge`]s, its contexts and its renumberings.
//! `c/format.h` has the same structs.

use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Order {
    pub nodes: u32,
    pub edges: u32,
    /// How many sorted contexts follow the edges. An atomic access or a once-call in any other is the library's own.
    pub contexts: u32,
    /// How many seconds a thread may keep the others waiting for their turns, while it is blocked and while it runs.
    pub patience_if_blocked: u32,
    pub patience_if_running: u32,
    pub padding: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Node {
    /// One of the `NODE_` constants.
    pub kind: u32,
    /// The thread whose turn it is, or the node that the next epoch starts at.
    pub target: u32,
    /// Its edges, or the old numbers of the next epoch's threads, which are bytes.
    pub first: u32,
    pub count: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Edge {
    pub context: u64,
    /// A bit for each thread.
    pub others: u64,
    /// One of the `STEP_` constants.
    pub operation: u16,
    pub waits: u8,
    pub is_postponed: u8,
    pub next: u32,
}

/// What a process writes if it cannot follow the order. The step is the one that its thread has come to.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Departure {
    pub context: u64,
    /// One of the `LEFT_` constants.
    pub reason: u32,
    pub node: u32,
    pub operation: u32,
    pub seconds: u32,
}

/// What a call at that line and column adds to the context. It is never zero.
pub fn place(line: u32, column: u32) -> u32 {
    (line << 10).wrapping_add(column) | 1 << 31
}

/// The hash of a call stack, as `canary_context` works it out. The outermost place comes first.
pub fn context(places: impl IntoIterator<Item = u32>) -> u64 {
    places.into_iter().fold(0, |context, place| {
        let hash = (context ^ u64::from(place)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        hash ^ hash >> 29
    })
}

pub const SIZES: &[(&str, usize)] = &[
    ("ORDER", size_of::<Order>()),
    ("NODE", size_of::<Node>()),
    ("EDGE", size_of::<Edge>()),
    ("DEPARTURE", size_of::<Departure>()),
];
