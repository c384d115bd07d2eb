//! The product through the real AWS SDK, against servers in this process.
#![cfg(feature = "demo")]

mod common;
mod demo;
mod engines;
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
