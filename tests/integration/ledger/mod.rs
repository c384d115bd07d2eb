//! Both ledgers against one contract, and what only the table has to get right.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use jiff::Timestamp;
use scratch_reaper::domain::audit::{Act, AuditRecord, Reason};
use scratch_reaper::domain::heartbeat::{Content, Heartbeat, Member, Pushed, QueryList};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::prefix::{Found, Layout, Prefix, Root, Scope};
use scratch_reaper::job::clock::ManualClock;
use scratch_reaper::ledger::{Ledger, StoredDocument};
use serde::{Deserialize, Serialize};

use crate::support::World;

mod contract;
mod heartbeats;
mod table;

/// `<host>/<query>/`, where an id is hexadecimal with `:` or `_` in it.
#[derive(Debug)]
struct Simple;

impl Layout for Simple {
    fn engine(&self) -> &'static str {
        "simple"
    }

    fn find(&self, below_root: &str) -> Option<Found> {
        let [host, query, _] = below_root.splitn(3, '/').collect::<Vec<_>>().try_into().ok()?;
        let len = host.len() + query.len() + 2;
        Some(Found { len, query: self.query_id(query)?, host: Some(host.into()), daemon: Some("d:1".into()) })
    }

    fn query_id(&self, word: &str) -> Option<QueryId> {
        self.daemon_id(word).map(|id| QueryId::new(&id))
    }

    fn daemon_id(&self, word: &str) -> Option<String> {
        let id = word.to_lowercase().replace('_', ":");
        (id.contains(':') && id.bytes().all(|b| b == b':' || b.is_ascii_hexdigit())).then_some(id)
    }

    fn fits(&self, _: &str, _: &str) -> bool {
        true
    }

    fn key_test(&self) -> Option<&str> {
        None
    }

    fn names_daemon(&self) -> bool {
        true
    }
}

fn scope() -> Scope {
    Scope { root: Root::s3("lake", "root").unwrap(), layout: Arc::new(Simple) }
}

fn prefix(host: &str) -> Prefix {
    scope().prefix_of(&format!("root/{host}/a:1/")).unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

async fn world() -> World {
    World::start(Arc::new(ManualClock::new(at(0)))).await.unwrap()
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Note(String);

impl StoredDocument for Note {
    const NAME: &'static str = "note";
}

fn note(text: &str) -> Note {
    Note(text.into())
}

/// Deflated, it needs the head item and two chunks.
fn large_note(seed: u64) -> Note {
    let mut random = fastrand::Rng::with_seed(seed);
    Note((0..1_200_000).map(|_| random.alphanumeric()).collect())
}

/// Every digit is random, which is the worst case for an item's size.
fn random_ids(count: usize) -> impl Iterator<Item = String> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(move |_| format!("{:016x}:{:016x}", random.u64(..), random.u64(..)))
}

fn member(host: &str, id: &str) -> Member {
    Member { id: Some(id.into()), host: host.into(), port: Some(27_000), coordinator: false, ..Member::default() }
}

fn hosts(count: usize) -> Vec<Member> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut host = || format!("ip-10-{}-{}-{}.eu-west-1.compute.internal", random.u8(..), random.u8(..), random.u8(..));
    random_ids(count).map(|id| member(&host(), &id)).collect()
}

fn ids(words: impl IntoIterator<Item = impl AsRef<str>>) -> BTreeSet<QueryId> {
    words.into_iter().map(|word| QueryId::new(word.as_ref())).collect()
}

fn coordinator(running: BTreeSet<QueryId>) -> Heartbeat {
    Heartbeat {
        daemon: Member { coordinator: true, ..member("c1", "c:1") },
        queries: Some(QueryList::of_running(running)),
        view: Some(hosts(2).into()),
        ..Heartbeat::default()
    }
}

async fn only_heartbeat(ledger: &impl Ledger) -> Pushed {
    let [pushed] = ledger.heartbeats(&Simple).await.unwrap().try_into().unwrap();
    pushed
}

async fn pushed_and_read(ledger: &impl Ledger, heartbeat: &Heartbeat) -> Content {
    let pushed = Pushed { name: "c1".into(), beat: "1".into(), content: Content::Heartbeat(heartbeat.clone()) };
    ledger.push(&pushed, at(0)).await.unwrap();
    only_heartbeat(ledger).await.content
}

fn record(at: Timestamp, host: &str) -> AuditRecord {
    AuditRecord {
        by: None,
        sweep: None,
        at,
        act: Act::Delete,
        root: scope().root.url(),
        prefix: prefix(host).key().into(),
        query: Some(QueryId::new("a:1")),
        host: Some(host.into()),
        daemon: None,
        reason: Reason::QueryEnded,
        evidence: "absent from two censuses".into(),
        last_write: at,
        objects: 3,
        bytes: u64::MAX,
    }
}

async fn history(ledger: &impl Ledger, from: Timestamp, to: Timestamp) -> Vec<AuditRecord> {
    let mut records = Vec::new();
    let mut keep = |record| {
        records.push(record);
        ControlFlow::Continue(())
    };
    ledger.history(from, to, &mut keep).await.unwrap();
    records
}
