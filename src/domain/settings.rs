//! The settings that the rules depend on. A `Site` works them out, once.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::{DAY, MINUTE};

/// The default is for Impala on S3, with pushed heartbeats.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    #[serde(flatten)]
    pub timeouts: Timeouts,
    #[serde(flatten)]
    pub engine: EngineTraits,
    #[serde(flatten)]
    pub store: StoreTraits,
    /// Coordinators are polled, so that only the poller's failures count as the cluster's silence.
    pub polled: bool,
}

/// What the operator chooses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeouts {
    pub query_grace: Duration,
    pub host_timeout: Duration,
    pub orphan_age: Duration,
    /// `None` is never.
    pub cluster_timeout: Option<Duration>,
}

/// What the engine is like.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineTraits {
    /// Only its writer reads scratch, so that the writer's death frees it (`host-dead`).
    pub private_scratch: bool,
    /// A coordinator lists every query that it runs, so that a roll call ends one that nobody has listed.
    pub lists_every_query: bool,
    /// A list may leave out a query that an earlier one showed, so that no coordinator owns a query.
    pub lists_omit_queries: bool,
    /// Keys carry a daemon id, so that host names count only for heartbeats without one.
    pub keys_name_daemon: bool,
    /// Views list the daemons that write, so that a writer which they leave out is another cluster's.
    pub views_list_writers: bool,
    /// Its daemons can show where they spill, so that a roll call takes proof of that.
    pub shows_root: bool,
}

/// What the store can do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreTraits {
    /// It removes only empty directories, so that a roll call and the grace are enough (`query-ended`).
    pub lossless: bool,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { query_grace: 5 * MINUTE, host_timeout: 15 * MINUTE, orphan_age: DAY, cluster_timeout: Some(7 * DAY) }
    }
}

impl Default for EngineTraits {
    fn default() -> Self {
        Self {
            private_scratch: true,
            lists_every_query: true,
            keys_name_daemon: true,
            views_list_writers: true,
            shows_root: true,
            ..Self::NONE
        }
    }
}

impl EngineTraits {
    pub const NONE: Self = Self {
        private_scratch: false,
        lists_every_query: false,
        lists_omit_queries: false,
        keys_name_daemon: false,
        views_list_writers: false,
        shows_root: false,
    };
}
