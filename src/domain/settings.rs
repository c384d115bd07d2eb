//! The settings that the rules depend on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::{DAY, HOUR, MINUTE};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub query_grace: Duration,
    pub host_timeout: Duration,
    pub orphan_age: Duration,
    /// `None` is never.
    pub cluster_timeout: Option<Duration>,
    /// Only its writer reads scratch, so that the writer's death frees it (rule 5).
    pub private_scratch: bool,
    /// Only empty directories are removed, so that any writer counts as known (rule 4).
    pub lossless: bool,
    /// Coordinators leave some running queries out of their lists, so that absence ends none unless `lossless` (rule 4).
    #[serde(default)]
    pub lists_omit_queries: bool,
    /// Keys carry a daemon id, so that host names count only for heartbeats without one.
    pub keys_name_daemon: bool,
    /// Views list the daemons that write, so that a writer which they leave out is a stranger (rule 6).
    pub views_list_writers: bool,
    /// Each coordinator process is a cluster of its own, as in Trino.
    #[serde(default)]
    pub lone_coordinators: bool,
    /// Coordinators are polled, so that only the poller's failures count as the cluster's silence (rule 7).
    pub polled: bool,
}

impl Default for Settings {
    /// For Impala on S3, with pushed heartbeats.
    fn default() -> Self {
        Self {
            query_grace: 5 * MINUTE,
            host_timeout: 15 * MINUTE,
            orphan_age: 6 * HOUR,
            cluster_timeout: Some(DAY),
            private_scratch: true,
            lossless: false,
            lists_omit_queries: false,
            keys_name_daemon: true,
            views_list_writers: true,
            lone_coordinators: false,
            polled: false,
        }
    }
}
