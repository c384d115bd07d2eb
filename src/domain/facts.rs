//! Everything that the rules may look at.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::controls::{Aliases, Controls};
use super::liveness::Liveness;
pub use super::scan::Scan;

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub liveness: Liveness,
    pub controls: Controls,
    /// In a one-shot sweep that a stack's holds bind.
    pub aliases: Arc<Aliases>,
    /// The last scan that covered the whole root. Its writes must have been noted in `liveness`.
    pub scan: Option<Scan>,
    /// Nothing will be deleted, so what a dry run has recorded needs no further scan to keep its verdict.
    pub is_dry_run: bool,
}

/// The directory marker of a host, as a scan found it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostDirectory {
    pub key: String,
    pub host: String,
    /// Of the marker or anything under it.
    pub last_write: Timestamp,
    /// A dry run has recorded it.
    pub recorded: bool,
}
