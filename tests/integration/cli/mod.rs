//! The commands that need no stack, run as a user runs them.

pub mod survey;
pub mod sweep;
