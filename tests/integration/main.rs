//! The product through the real AWS SDK, against servers in this process.

// The SDK's futures nest deeply.
#![recursion_limit = "256"]
#![cfg(feature = "demo")]

mod cli;
mod demo;
mod engine;
mod job;
mod lambda;
mod layers;
mod ledger;
mod properties;
mod site;
mod stack;
mod store;
#[path = "../support/mod.rs"]
mod support;
