//! The product through the real AWS SDK, against servers in this process.

// The SDK's futures nest deeply.
#![recursion_limit = "256"]
#![cfg(feature = "demo")]

mod common;
mod demo;
mod engines;
mod fleet;
mod jobs;
mod lambda;
mod ledger;
mod local;
mod operate;
mod properties;
mod reach;
mod servers;
mod store;
mod survey_command;
mod sweep_command;
