//! Frees the scratch files that crashed query engines leave behind, and never what a running query needs.
//!
//! This library exists for the two binaries and their tests. It is no stable interface: the commands, the
//! template and the heartbeat record are. Imports point towards `domain`, which has no I/O, clock or SDK type.
//!
//! Both `main`s are here, because a future is compiled in each crate that polls it.
#![doc(hidden)]
// The SDK's futures nest deeply.
#![recursion_limit = "256"]

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "demo")]
pub mod demo;
pub mod domain;
pub mod engine;
pub mod job;
#[cfg(feature = "aws")]
pub mod lambda;
pub mod ledger;
pub mod parallel;
pub mod site;
#[cfg(feature = "cli")]
pub mod stack;
pub mod store;
#[cfg(feature = "aws")]
pub mod survey;
pub mod web;
