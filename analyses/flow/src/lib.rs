//! The value-flow graph.
