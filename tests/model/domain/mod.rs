//! The product's own source files, compiled once more with guards that can be lifted.

#![allow(dead_code, unused_imports, reason = "the checker calls only what bears on a verdict")]

pub use scratch_reaper::domain::*;

pub mod guard;
mod inside;

#[rustfmt::skip]
#[path = "../../../src/domain/facts.rs"]
pub mod facts;
#[rustfmt::skip]
#[path = "../../../src/domain/hearing.rs"]
pub mod hearing;
#[rustfmt::skip]
#[path = "../../../src/domain/liveness/mod.rs"]
pub mod liveness;
#[rustfmt::skip]
#[path = "../../../src/domain/rules.rs"]
pub mod rules;
#[rustfmt::skip]
#[path = "../../../src/domain/verdict.rs"]
pub mod verdict;
