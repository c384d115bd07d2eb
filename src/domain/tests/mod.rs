//! The rules, told as short stories about one cluster. Times are minutes from the story's start.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::audit::Reason;
use super::facts::{Facts, Scan};
use super::heartbeat::{Content, Failure, Heartbeat, Member, Pushed, QueryList, Round};
use super::id::QueryId;
use super::liveness::{Liveness, Word};
use super::prefix::{Found, Layout, Root, Scope};
use super::row::Row;
use super::rules::decide;
use super::settings::Settings;
use super::time::{MINUTE, after};
use super::verdict::{Evidence, Missing};

mod censuses;
mod clusters;
mod inherited;
mod keeping;
mod misfits;
mod nameless;
mod orphans;
mod overdue;
mod prefixes;
mod seats;
mod silence;
mod trino;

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
    Scope { root: Root::s3("lake", "root").unwrap(), layout: Arc::new(Plain) }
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
    Heartbeat { daemon: member(id), queries: None, view: None, aliases: Vec::new() }
}

/// A coordinator's answer. An empty `view` is none.
pub fn answer(id: &str, running: &[&str], view: &[&str]) -> Heartbeat {
    let queries = QueryList { running: running.iter().map(|id| QueryId::new(id)).collect(), confirmed_ended: None };
    let view = (!view.is_empty()).then(|| view.iter().map(|id| member(id)).collect());
    Heartbeat { queries: Some(queries), view, ..beat(id) }
}

fn failure(silent: bool) -> Failure {
    Failure { target: "http://given".into(), given: true, silent, subject: String::new(), fix: None }
}

pub fn round(heartbeats: &[Heartbeat], failures: &[Failure]) -> Round {
    Round { heartbeats: heartbeats.into(), failures: failures.into(), ..Round::default() }
}

fn waits_for(name: &str) -> Option<Missing> {
    Some(Missing::Answer(name.into()))
}

struct Story {
    facts: Facts,
    settings: Settings,
    word: Word,
    minute: u32,
    items: Vec<Pushed>,
}

impl Story {
    fn say(&mut self, more: impl FnOnce(&mut Word)) {
        more(&mut self.word);
        self.facts.liveness.observe_word(self.word.clone());
    }

    fn polled() -> Self {
        Self { settings: Settings { polled: true, ..Settings::default() }, ..Self::pushed() }
    }

    fn pushed() -> Self {
        let facts = Facts { liveness: Liveness::new(&scope()), ..Facts::default() };
        Self { facts, settings: Settings::default(), word: Word::default(), minute: 0, items: Vec::new() }
    }

    fn now(&self) -> Timestamp {
        minute(self.minute)
    }

    /// A write at this minute, to `host/daemon/query`.
    fn write(&mut self, name: &str) -> Row {
        self.write_at(name, self.now())
    }

    fn write_at(&mut self, name: &str, at: Timestamp) -> Row {
        let row = Row::new(scope().prefix_of(&format!("root/{name}/file")).unwrap(), at);
        let now = self.now();
        self.facts.liveness.note_writes(&scope().root, [(&row.prefix, at)], now, &self.settings);
        row
    }

    /// Each minute that passes ends with a poll that gets these answers.
    fn poll(&mut self, minutes: u32, heartbeats: &[Heartbeat]) {
        self.poll_round(minutes, &round(heartbeats, &[]));
    }

    fn fail(&mut self, minutes: u32, silent: bool) {
        self.poll_round(minutes, &round(&[], &[failure(silent)]));
    }

    fn poll_round(&mut self, minutes: u32, round: &Round) {
        for _ in 0..minutes {
            self.minute += 1;
            self.facts.liveness.observe_poll(round, self.now(), self.now(), &self.settings);
        }
    }

    /// In each minute that passes these daemons push, and then the sweeper reads.
    fn push(&mut self, minutes: u32, heartbeats: &[Heartbeat]) {
        for _ in 0..minutes {
            for heartbeat in heartbeats {
                self.put(&heartbeat.daemon.host, Content::Heartbeat(heartbeat.clone()));
            }
            self.minute += 1;
            self.facts.liveness.observe_pushes(&self.items, self.now(), self.now(), &self.settings);
        }
    }

    fn put(&mut self, name: &str, content: Content) {
        self.items.retain(|item| item.name != name);
        self.items.push(Pushed { name: name.into(), beat: self.minute.to_string(), content });
    }

    /// Time in which the reaper does not run.
    fn sleep(&mut self, time: Duration) {
        self.minute += (time.as_secs() / 60) as u32;
    }

    fn scan(&mut self) {
        self.facts.scan = Some(Scan { started: self.now(), finished: self.now(), newest_write: None });
        self.settle();
    }

    fn settle(&mut self) {
        let now = self.now();
        self.facts.liveness.settle(self.facts.scan, &self.facts.controls, now, &self.settings);
    }

    fn gaps(&self) -> Vec<Missing> {
        self.facts.liveness.census(&self.facts.controls, &self.settings).gaps(self.now())
    }

    /// With the facts as they are.
    fn unscanned(&self, row: &Row) -> Evidence {
        decide(&self.facts, &self.settings, self.now(), [row.clone()]).remove(0).evidence
    }

    /// After a scan that finds nothing new.
    fn evidence(&mut self, row: &Row) -> Evidence {
        self.scan();
        self.unscanned(row)
    }

    fn reason(&mut self, row: &Row) -> Reason {
        self.evidence(row).reason()
    }

    fn missing(&mut self, row: &Row) -> Option<Missing> {
        self.evidence(row).missing().cloned()
    }
}

/// The same heartbeat, from a daemon whose `scratch_dirs` leads to this directory of the bucket.
fn spilling_to(path: &str, heartbeat: Heartbeat) -> Heartbeat {
    let spills_to = Some(Root::s3("lake", path).unwrap().into());
    Heartbeat { daemon: Member { spills_to, ..heartbeat.daemon }, ..heartbeat }
}

/// A round in which the given address of `failure` led to these daemons.
fn through_given(heartbeats: &[Heartbeat]) -> Round {
    let reached = heartbeats.iter().map(|heartbeat| (heartbeat.daemon.name(), failure(true).target));
    Round { reached: reached.collect(), ..round(heartbeats, &[]) }
}

/// Something that is no heartbeat, at a coordinator's own address.
fn refusal(address: &str) -> Failure {
    Failure { target: address.into(), given: false, ..failure(false) }
}
