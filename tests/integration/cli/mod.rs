//! The commands that need no stack, run as a user runs them.

mod heartbeat;
mod init;
mod snapshots;
pub mod survey;
pub mod sweep;
