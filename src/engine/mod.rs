//! One module for each engine: its layout, and how to ask it who is alive.

use std::collections::BTreeSet;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::domain::heartbeat::{Failure, Round};
use crate::domain::id::QueryId;
use crate::domain::prefix::Root;
use crate::web::{Endpoint, Ui};

pub mod custom;
pub mod doris;
mod frontends;
pub mod impala;
pub mod manual;
pub mod registry;
pub mod starrocks;
pub mod trino;

/// Daemons that are asked side by side. It is high, since each that hangs takes its whole timeout.
const DAEMONS_AT_ONCE: usize = 256;

/// What the asker already knows.
#[derive(Debug, Clone, Default)]
pub struct Question {
    pub reach: Reach,
    /// `Member::url` of coordinators that earlier rounds discovered. Those that no view lists are asked too.
    pub remembered: Vec<String>,
    /// The queries that have scratch, for an engine whose list is filtered.
    pub tracked: BTreeSet<QueryId>,
    /// Those of them that stay whatever a coordinator says, and so are not worth a request of their own.
    pub staying: BTreeSet<QueryId>,
    /// If given, no other query need be reported as ended. Coordinators list hundreds, and most have left no scratch.
    pub ended_of_interest: Option<BTreeSet<QueryId>>,
    /// Where the cluster should spill. Once one of its daemons says so, no other is asked.
    pub root: Option<Root>,
    /// Also take a few executors' views. With no memory of earlier rounds, one partial view could hide a coordinator.
    pub asks_executors: bool,
    /// When the round begins.
    pub at: Timestamp,
}

impl Question {
    pub fn wants_ended(&self, query: &QueryId) -> bool {
        self.ended_of_interest.as_ref().is_none_or(|wanted| wanted.contains(query))
    }

    fn remembered_endpoints(&self, ui: &Ui) -> Vec<Endpoint> {
        let urls = self.remembered.iter().filter(|_| self.reach == Reach::Cluster);
        urls.filter_map(|url| Endpoint::parse(url, ui).ok()).collect()
    }
}

/// Whom a round asks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reach {
    /// The given addresses, and every coordinator that they list, each for itself.
    #[default]
    Cluster,
    /// Only the given addresses, as an agent beside one daemon does.
    Given,
}

/// A running cluster that can be asked. Failure is a value, and asking always ends in bounded time.
#[async_trait]
pub trait Cluster: Send + Sync {
    async fn ask(&self, question: &Question) -> Round;

    /// Whether lists are filtered, so that `Question::tracked` is needed to prove a query absent.
    fn filters_its_list(&self) -> bool {
        false
    }

    /// The daemon's own `scratch_dirs` setting, where the engine shows it.
    async fn scratch_dirs(&self) -> Result<Option<String>, Failure> {
        Ok(None)
    }
}
