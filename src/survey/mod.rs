//! Finds scratch in buckets of any size by listing them, and nothing else.
//!
//! A key alone tells which root it belongs to, so the walk only has to show each key at most once, in any order. It
//! reads directories one level at a time, passes over what a sample shows to be a table's, and lists scratch whole.

mod agenda;
pub mod backstop;
mod budget;
mod crawl;
mod inventory;
mod kind;
mod location;
mod names;
mod report;
mod review;
mod search;
mod uploads;
mod visit;

pub use crawl::survey;
pub use kind::RootKind;
pub use location::Location;
pub use report::{Amount, FoundRoot, Scale, SkipReason, Skipped, SurveyReport, SurveyedBucket};
pub use search::{nearest_root, scratch_roots};
