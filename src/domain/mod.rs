//! What the reaper knows and how it decides. Nothing here does I/O or reads a clock.

pub mod advice;
pub mod alert;
pub mod allowance;
pub mod audit;
pub mod bill;
pub mod canary;
pub mod confirming;
pub mod controls;
pub mod diagnostic;
pub mod error;
pub mod facts;
pub mod finding;
pub mod freed;
pub mod guard;
pub mod hearing;
pub mod heartbeat;
pub mod holds;
pub mod id;
pub mod input;
pub mod lifecycle;
pub mod liveness;
pub mod named_ids;
pub mod overdue;
pub mod prefix;
pub mod price;
pub mod root_orders;
pub mod row;
pub mod rules;
pub mod scan;
pub mod scan_budget;
pub mod settings;
pub mod stock;
pub mod table;
pub mod tally;
pub mod text;
pub mod time;
pub mod verdict;
pub mod writer;
pub mod writes;

/// Input that cannot be used. The message names the cause and the fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

impl BadInput {
    pub fn of(error: diagnostic::Diagnostic) -> Self {
        Self(error.to_string())
    }
}

#[cfg(test)]
pub(crate) mod tests;
