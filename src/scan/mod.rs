//! The parts of `canary scan`: finding projects, checking a program apart, shards and Slurm.

pub mod isolated;
pub mod projects;
pub mod shards;
pub mod slurm;
