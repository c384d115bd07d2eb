//! The commands that set up and operate a stack, run as a user runs them.

mod attribution;
mod bus;
mod canary;
mod clusters;
mod controls;
mod doctor;
mod events;
pub mod fixture;
mod heartbeat;
mod history;
mod init;
mod misfits;
mod orders;
mod reading;
mod report;
mod resume;
mod retire;
mod stacks;
mod word;
