//! The commands that set up and operate a stack, run as a user runs them.

mod attribution;
mod bus;
mod canary;
pub mod claims;
mod clusters;
mod controls;
mod doctor;
mod events;
pub mod fixture;
pub mod fleet;
mod heartbeat;
mod history;
mod init;
mod orders;
mod reading;
mod report;
mod resume;
mod retire;
mod stacks;
pub mod unexpected_keys;
