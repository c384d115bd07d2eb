//! Trino's exchange spool: `<root>/<6 hex>.<query id>.<exchange>.<partition>/...`.
//!
//! The spool is meant to outlive workers, so its writer is taken to be the coordinator, whose id ends each query id.

use std::collections::BTreeSet;

use serde::Deserialize;

pub use self::ask::{connect, heartbeat, over};
use crate::domain::heartbeat::MAX_QUERIES;
use crate::domain::id::QueryId;
use crate::domain::prefix::{Found, Layout};
use crate::domain::text::is_number;
use crate::web::json;

mod ask;

#[derive(Debug)]
pub struct TrinoLayout;

impl Layout for TrinoLayout {
    fn engine(&self) -> &'static str {
        "trino"
    }

    fn find(&self, below_root: &str) -> Option<Found> {
        let (name, _) = below_root.split_once('/')?;
        let [shard, id, exchange, partition] = name.splitn(4, '.').collect::<Vec<_>>()[..] else { return None };
        let is_spool = shard.len() == 6
            && shard.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
            && is_exchange(exchange, id)
            && is_number(partition);
        let query = self.query_id(id).filter(|query| is_spool && query.as_str() == id)?;
        Some(Found { len: name.len() + 1, daemon: coordinator_of(&query), query, host: None })
    }

    fn canary_shape(&self) -> &'static str {
        "canary.????????_??????_?????_?????.no-exchange-0/scratch-reaper-canary"
    }

    /// `YYYYMMDD_HHMMSS_NNNNN_ccccc`.
    fn query_id(&self, word: &str) -> Option<QueryId> {
        let [day, time, count, coordinator] = word.splitn(4, ['_', '-', ':']).collect::<Vec<_>>()[..] else {
            return None;
        };
        let coordinator = self.daemon_id(coordinator)?;
        let fits = [(day, 8), (time, 6), (count, 5)].iter().all(|(part, len)| part.len() == *len && is_number(part));
        fits.then(|| QueryId::new(&[day, time, count, &coordinator].join("_")))
    }

    fn daemon_id(&self, word: &str) -> Option<String> {
        (word.len() == 5 && word.bytes().all(|b| b.is_ascii_alphanumeric())).then(|| word.to_ascii_lowercase())
    }

    /// A directory that is named for a query's exchange can be nothing else.
    fn fits(&self, _: &str, _: &str) -> bool {
        true
    }

    fn key_test(&self) -> Option<&str> {
        None
    }

    /// At a stage's end, the coordinator takes whatever data lies beside each task's marker.
    fn voucher(&self) -> Option<&'static str> {
        Some("committed")
    }

    fn names_daemon(&self) -> bool {
        true
    }
}

/// `retry-policy=TASK` has one for each stage. `QUERY` has one for the result, and `<stage>-<plan node>` for each
/// input of the coordinator's own stages.
fn is_exchange(name: &str, query: &str) -> bool {
    match name.split_once("-exchange-") {
        Some(("external", stage)) => is_number(stage),
        Some(("query-results", id)) => id == query,
        Some(("direct", place)) => place.split('-').all(is_number),
        _ => false,
    }
}

fn coordinator_of(query: &QueryId) -> Option<String> {
    query.as_str().rsplit_once('_').map(|(_, coordinator)| coordinator.into())
}

/// Reads `/v1/info`. The id that newer releases show there is of no use, since the next request may reach another.
pub fn read_info(body: &[u8]) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Info {
        coordinator: bool,
        starting: bool,
    }
    match json::parse(body)? {
        Info { coordinator: false, .. } => Err("it is a worker's: give the coordinator's address".into()),
        Info { starting: true, .. } => Err("Trino is still starting: try again when it has".into()),
        Info { .. } => Ok(()),
    }
}

/// The queries that access control lets our user see.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct VisibleQueries {
    pub running: BTreeSet<QueryId>,
    pub ended: BTreeSet<QueryId>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Query {
    query_id: String,
    state: String,
}

impl Query {
    /// Any state that a later release may add counts as running.
    fn has_ended(&self) -> bool {
        matches!(self.state.as_str(), "FINISHED" | "FAILED")
    }
}

/// Reads `/v1/query/<id>`.
pub fn read_has_ended(body: &[u8]) -> Result<bool, String> {
    json::parse::<Query>(body).map(|query| query.has_ended())
}

/// Reads `/v1/query`.
pub fn read_queries(body: &[u8]) -> Result<VisibleQueries, String> {
    let mut listed = VisibleQueries::default();
    for query in json::parse::<Vec<Query>>(body)? {
        let id = TrinoLayout.query_id(&query.query_id);
        let id = id.ok_or("it lists something that is no query id: report this with the version of Trino")?;
        if query.has_ended() { &mut listed.ended } else { &mut listed.running }.insert(id);
    }
    if listed.running.len() > MAX_QUERIES {
        return Err(format!("it lists more than {MAX_QUERIES} running queries: try again when there are fewer"));
    }
    Ok(listed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ID: &str = "20260105_090000_00001_s3s2k";

    #[test]
    fn a_spool_directory_names_its_query_and_coordinator() {
        for exchange in ["external-exchange-3", &format!("query-results-exchange-{ID}"), "direct-exchange-0-184"] {
            let prefix = format!("7d3c6f.{ID}.{exchange}.0/");
            let found = TrinoLayout.find(&format!("{prefix}0/10_0.data")).unwrap();
            assert_eq!((found.len, found.query.as_str(), found.daemon.as_deref()), (prefix.len(), ID, Some("s3s2k")));
        }
    }

    #[test]
    fn client_spooling_and_lookalikes_are_foreign() {
        for foreign in [
            "120-spooled/01JC4Z8Q7M3X5V9B2N6K0RTW1D.json".into(),
            format!("7d3c6f.{ID}.external-exchange-3.0"),
            format!("7d3c6f.{ID}.external-exchange-3.0.bak/0"),
            format!("backup.{ID}.external-exchange-3.0/0"),
            format!("saved/7d3c6f.{ID}.external-exchange-3.0/0"),
            format!("7d3c6f.{ID}.query-results-exchange-{}.0/0", ID.replace("00001", "00002")),
            format!("7d3c6f.{ID}.direct-exchange-copy.0/0"),
            format!("7d3c6f.{ID}.saved-exchange-3.0/0"),
            format!("7d3c6f.{ID}x.external-exchange-3.0/0"),
        ] {
            assert_eq!(TrinoLayout.find(&foreign), None, "{foreign}");
        }
    }

    #[test]
    fn an_id_is_read_in_any_usual_spelling() {
        assert_eq!(TrinoLayout.query_id("20260105-090000-00001-S3S2K").unwrap().as_str(), ID);
        for word in ["", &ID[1..], &format!("{ID}.1.0"), "20260105_090000_00001_../.."] {
            assert_eq!(TrinoLayout.query_id(word), None, "{word}");
        }
    }

    #[test]
    fn only_a_coordinator_that_has_started_is_an_answer() {
        let info = |value: serde_json::Value| read_info(value.to_string().as_bytes());
        assert_eq!(info(json!({"coordinator": true, "starting": false})), Ok(()));
        assert!(info(json!({"coordinator": false, "starting": false})).unwrap_err().contains("worker"));
        assert!(info(json!({"coordinator": true, "starting": true})).unwrap_err().contains("starting"));
        assert!(info(json!({})).is_err());
    }

    #[test]
    fn every_state_but_finished_and_failed_is_running() {
        for (state, ended) in [("FINISHED", 1), ("FAILED", 1), ("FINISHING", 0), ("QUEUED", 0), ("NEW_STATE", 0)] {
            let listed = read_queries(json!([{"queryId": ID, "state": state}]).to_string().as_bytes()).unwrap();
            assert_eq!((listed.ended.len(), listed.running.len()), (ended, 1 - ended), "{state}");
        }
    }

    #[test]
    fn a_list_with_any_fault_is_no_answer() {
        let running = |n| json!({"queryId": format!("20260105_090000_{n:05}_s3s2k"), "state": "RUNNING"});
        let too_many = (0..=MAX_QUERIES).map(running).collect();
        for list in [json!({}), json!([{"queryId": ID}]), json!([{"queryId": "1", "state": "RUNNING"}]), too_many] {
            assert!(read_queries(list.to_string().as_bytes()).is_err());
        }
    }
}
