//! The commands that need no stack, run as a user runs them.

mod snapshots;
pub mod survey;
pub mod sweep;
