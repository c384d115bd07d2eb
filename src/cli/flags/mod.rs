//! Flags and arguments that several commands share.

pub mod access;
pub mod reason;
pub mod site;
pub mod stack;
pub mod when;
