//! The commands that set up and operate a stack, run as a user runs them.

mod attribution;
mod bus;
pub mod claims;
mod clusters;
mod doctor;
mod find;
pub mod fixture;
mod history;
mod notifications;
mod orders;
mod reading;
mod savings;
pub mod unexpected_keys;
