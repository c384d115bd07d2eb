//! The settings that the rules depend on. A `Site` works them out, once.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::{DAY, HOUR, MINUTE};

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
pub struct EngineTraits {
    /// Only its writer reads scratch, so that the writer's death frees it (`host-dead`).
    pub private_scratch: bool,
    /// Coordinators leave some running queries out of their lists, so that absence ends none where data can be lost.
    #[serde(default)]
    pub lists_omit_queries: bool,
    /// Keys carry a daemon id, so that host names count only for heartbeats without one.
    pub keys_name_daemon: bool,
    /// Views list the daemons that write, so that a writer which they leave out is another cluster's.
    pub views_list_writers: bool,
    /// Each coordinator process is a cluster of its own, as in Trino.
    #[serde(default)]
    pub lone_coordinators: bool,
}

/// What the store can do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreTraits {
    /// It removes only empty directories, so that any writer counts as known (`query-ended`).
    pub lossless: bool,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { query_grace: 5 * MINUTE, host_timeout: 15 * MINUTE, orphan_age: 6 * HOUR, cluster_timeout: Some(DAY) }
    }
}

impl Default for EngineTraits {
    fn default() -> Self {
        Self { private_scratch: true, keys_name_daemon: true, views_list_writers: true, ..Self::NONE }
    }
}

impl EngineTraits {
    pub const NONE: Self = Self {
        private_scratch: false,
        lists_omit_queries: false,
        keys_name_daemon: false,
        views_list_writers: false,
        lone_coordinators: false,
    };
}
