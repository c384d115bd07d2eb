//! The rules, told as short stories about one site. Times are minutes from the story's start, and the settings are the
//! defaults unless a story changes them.

use std::sync::Arc;

use jiff::Timestamp;

use self::story::{GIVEN, Story};
use super::audit::Reason::{self, ClusterGone, HostDead, NoEvidence, Orphaned, QueryEnded, QueryRunning};
use super::controls::{Hold, HoldTarget};
use super::heartbeat::{Content, Failure, Heartbeat, Member, QueryList, Round};
use super::id::QueryId;
use super::prefix::{Found, Layout, Root, Scope};
use super::row::Row;
use super::settings::EngineTraits;
use super::time::{HOUR, MINUTE, after};
use super::verdict::{Evidence, Missing, Proof};

mod alerts;
pub mod claims;
mod clusters;
mod earlier;
mod forgetting;
mod gone;
mod hosts;
mod keeping;
mod leaks;
mod orphans;
mod overdue;
mod owners;
mod prefixes;
mod pushes;
mod retiring;
mod roll_calls;
mod roots;
mod sentences;
mod story;
mod unknown_writers;
mod writes;

/// In minutes.
const A_DAY: u32 = 24 * 60;
const A_WEEK: u32 = 7 * A_DAY;

/// `<host>/<daemon>/<query>/`, where `_` is a name that the key does not have.
#[derive(Debug)]
pub struct Plain;

impl Layout for Plain {
    fn engine(&self) -> &'static str {
        "plain"
    }

    fn find(&self, below: &str) -> Option<Found> {
        let [host, daemon, query, _] = *below.splitn(4, '/').collect::<Vec<_>>() else { return None };
        let name = |name: &str| (name != "_").then(|| name.to_owned());
        let len = host.len() + daemon.len() + query.len() + 3;
        Some(Found { len, query: QueryId::new(query), host: name(host), daemon: name(daemon) })
    }

    fn host_directory<'k>(&self, below: &'k str) -> Option<&'k str> {
        below.strip_suffix('/').filter(|host| !host.contains('/'))
    }

    fn query_id(&self, word: &str) -> Option<QueryId> {
        Some(QueryId::new(word))
    }

    fn fits(&self, _: &str, rest: &str) -> bool {
        !rest.contains("table")
    }

    fn key_test(&self) -> Option<&str> {
        None
    }

    fn names_daemon(&self) -> bool {
        true
    }
}

pub fn scope() -> Scope {
    Scope { root: root("root"), layout: Arc::new(Plain) }
}

pub fn minute(n: u32) -> Timestamp {
    after("2030-01-01T00:00:00Z".parse().unwrap(), n * MINUTE)
}

/// `c1` is a coordinator on host `c1`, `e1` an executor; `c1.2` is the next process on that host.
pub fn member(id: &str) -> Member {
    let host = id.split('.').next().unwrap().into();
    Member { id: Some(id.into()), host, port: Some(27000), coordinator: id.starts_with('c'), ..Member::default() }
}

pub fn beat(id: &str) -> Heartbeat {
    Heartbeat { daemon: member(id), ..Heartbeat::default() }
}

/// A coordinator's answer. An empty `view` is none.
pub fn answer(id: &str, running: &[&str], view: &[&str]) -> Heartbeat {
    let queries = QueryList::of_running(running.iter().map(|id| QueryId::new(id)).collect());
    let view = (!view.is_empty()).then(|| view.iter().map(|id| member(id)).collect());
    Heartbeat { queries: Some(queries), view, ..beat(id) }
}

pub fn round(heartbeats: &[Heartbeat], failures: &[Failure]) -> Round {
    Round { heartbeats: heartbeats.into(), failures: failures.into(), ..Round::default() }
}

pub fn root(path: &str) -> Root {
    Root::s3("lake", path).unwrap()
}

/// The same heartbeat, from a daemon whose `scratch_dirs` leads to this directory of the bucket.
pub fn spilling_to(path: &str, mut heartbeat: Heartbeat) -> Heartbeat {
    heartbeat.daemon.spills_to = Some(root(path).into());
    heartbeat
}

/// The same heartbeat, from a coordinator that gives no list.
fn listless(heartbeat: Heartbeat) -> Heartbeat {
    Heartbeat { queries: None, ..heartbeat }
}

/// The same heartbeat, from a cluster whose daemons are known only by their addresses.
fn without_ids(heartbeat: Heartbeat) -> Heartbeat {
    let strip = |member: &Member| Member { id: None, ..member.clone() };
    let view = heartbeat.view.as_ref().map(|view| view.into_iter().map(strip).collect());
    Heartbeat { daemon: strip(&heartbeat.daemon), view, ..heartbeat }
}

/// A 401, say.
pub fn nameless(place: &str) -> Failure {
    Failure { target: place.into(), given: place == GIVEN, silent: false, subject: "401".into(), fix: None }
}

fn waits_for(name: &str) -> Option<Missing> {
    Some(Missing::Answer(name.into()))
}

fn lacks(missing: Missing, due: Option<u32>) -> Evidence {
    Evidence::Lacking { missing, due: due.map(minute) }
}

fn hold_on_host(host: &str) -> Hold {
    Hold { target: HoldTarget::Host(host.into()), at: minute(0), until: None }
}
