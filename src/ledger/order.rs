//! The record of an operator's order. It explains the order, and no rule reads it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::audit::Attribution;
use crate::domain::id::QueryId;
use crate::site::name::SiteName;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OrderKind {
    Hold,
    Release,
    Pause,
    Resume,
    Retire,
    SitesApply,
}

impl OrderKind {
    pub fn command(self) -> &'static str {
        match self {
            Self::Hold => "hold",
            Self::Release => "release",
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Retire => "retire",
            Self::SitesApply => "sites apply",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OrderRecord {
    pub at: Timestamp,
    pub order: OrderKind,
    /// `None` for the whole stack.
    pub site: Option<SiteName>,
    pub query: Option<QueryId>,
    pub host: Option<String>,
    /// What it was about, in words.
    pub detail: String,
    #[serde(flatten)]
    pub by: Attribution,
}

impl OrderRecord {
    pub fn new(at: Timestamp, order: OrderKind, site: Option<SiteName>, detail: String) -> Self {
        Self { at, order, site, query: None, host: None, detail, by: Attribution::default() }
    }
}
