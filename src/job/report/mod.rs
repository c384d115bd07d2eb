//! What a sweep found and did, as one owned value. The text, the JSON, the metrics and the log only render it.

mod deletes;
mod json;
mod model;
mod totals;

pub use deletes::{DeleteReport, MarkerReport, Outcome, PrefixProgress, PrefixReport};
pub use json::action;
pub use model::{Health, Report, RootReport, ShownPrefix};
pub use totals::Totals;
