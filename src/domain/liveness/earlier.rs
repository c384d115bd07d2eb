//! The document as formats 1 and 2 stored it. What was heard is kept, and what those releases concluded is not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::{Beat, ClusterId, List, Liveness, Owner, Process, Source, SourceKind};
use crate::domain::heartbeat::{Failure, Member, QueryList};
use crate::domain::prefix::Root;
use crate::domain::writer::WriterKey;

/// In format 2, lower numbers stood for the daemons that no view had tied. Format 1 knew no clusters.
const FIRST_CLUSTER: ClusterId = 2;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Watch {
    subject: Option<HeardFor>,
    /// Format 2 has the silence in `site`. Format 1 has it in `silence`, and all daemons share its `watches`.
    site: Option<Clocks>,
    silence: Duration,
    watches: Stopwatches,
    clusters: BTreeMap<ClusterId, OldCluster>,
    coordinators: BTreeMap<String, Coordinator>,
    writers: BTreeMap<WriterKey, Writer>,
    #[serde(alias = "strangers")]
    unlisted_writers: BTreeMap<WriterKey, Timestamp>,
    last_write: Option<Timestamp>,
    last_heard: Option<Timestamp>,
    last_poll: Option<Timestamp>,
    failures: Vec<Failure>,
    last_read: Option<Timestamp>,
    beats: BTreeMap<String, Beat>,
}

#[derive(Deserialize)]
struct HeardFor {
    root: Arc<Root>,
    engine: String,
}

#[derive(Deserialize)]
struct Clocks {
    silence: Duration,
}

/// In milliseconds.
#[derive(Clone, Copy, Default, Deserialize)]
struct Stopwatches {
    heard: u64,
    viewed: u64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
enum Sign {
    Format1 { at: Timestamp, watches: Stopwatches },
    Format2(Timestamp),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldCluster {
    has_company: bool,
    wrote_under: BTreeSet<Arc<Root>>,
}

#[derive(Deserialize)]
struct Coordinator {
    member: Arc<Member>,
    cluster: Option<ClusterId>,
    item: Option<Arc<str>>,
    last_sign: Sign,
    previous: Option<OldList>,
    latest: Option<OldList>,
}

#[derive(Deserialize)]
struct OldList {
    list: QueryList,
}

#[derive(Deserialize)]
struct Writer {
    host: Option<String>,
    last_sign: Sign,
    last_write: Option<Timestamp>,
    /// Format 2: `None` if it was never heard.
    cluster: Option<ClusterId>,
    unviewed: Option<Duration>,
    unpushed: Option<Duration>,
    #[serde(default)]
    unheard: Duration,
    /// Format 1.
    known: Option<bool>,
    pushed: Option<u64>,
}

impl Watch {
    fn process(&self, member: Arc<Member>, cluster: Option<ClusterId>, last_sign: Sign) -> Process {
        let (Sign::Format1 { at: named_at, .. } | Sign::Format2(named_at)) = last_sign;
        let known = cluster.and_then(|id| self.clusters.get(&id));
        let wrote_under = known.map(|cluster| cluster.wrote_under.clone()).unwrap_or_default();
        let cluster = cluster.filter(|&id| id >= FIRST_CLUSTER && known.is_some_and(|cluster| cluster.has_company));
        Process { member, cluster, named_at, wrote_under, ..Process::default() }
    }

    fn left_out(&self, writer: &Writer) -> Duration {
        match writer.last_sign {
            Sign::Format1 { watches, .. } => Duration::from_millis(match writer.pushed {
                Some(_) => self.watches.heard.saturating_sub(watches.heard),
                None => self.watches.viewed.saturating_sub(watches.viewed),
            }),
            Sign::Format2(_) if writer.unpushed.is_some() => writer.unheard,
            Sign::Format2(_) => writer.unviewed.unwrap_or_default(),
        }
    }

    fn add_writers(&self, new: &mut Liveness) {
        for (key, writer) in &self.writers {
            if let Some(at) = writer.last_write {
                new.past_writes.note_writer(key.clone(), at);
            }
            if writer.cluster.is_some() || writer.known == Some(true) {
                let (id, host) = ((!key.is_host()).then(|| key.name().into()), writer.host.clone().unwrap_or_default());
                let process =
                    self.process(Member { id, host, ..Member::default() }.into(), writer.cluster, writer.last_sign);
                new.processes.insert(key.name().into(), Process { left_out: self.left_out(writer), ..process });
            }
        }
        for (key, &at) in &self.unlisted_writers {
            let host = self.writers.get(key).and_then(|writer| writer.host.as_deref());
            new.unknown_writers.flag(key.clone(), host, at);
        }
    }

    /// Their lists were dated too late, and Trino's were not always their speaker's. So they keep, and deny nothing.
    fn add_coordinators(&self, new: &mut Liveness) {
        for (name, old) in &self.coordinators {
            let name: Arc<str> = name.as_str().into();
            let mut process = self.process(old.member.clone(), old.cluster, old.last_sign);
            let received = process.named_at;
            for OldList { list } in old.previous.iter().chain(&old.latest) {
                let queries = match list.confirmed_ended {
                    Some(_) => QueryList { unsure: list.running.clone(), ..QueryList::default() },
                    None => QueryList::of_running(list.running.clone()),
                };
                let owner = Owner { process: name.clone(), last_running: Some(received) };
                new.owners.extend(queries.running.iter().map(|query| (query.clone(), owner.clone())));
                process.lists.push(Arc::new(List { taken: None, received, queries }));
            }
            if let Some(item) = old.item.clone().filter(|_| old.cluster < Some(FIRST_CLUSTER)) {
                let source = Source { kind: SourceKind::Item, answered_at: Some(received), silent: Duration::ZERO };
                new.sources.insert(item, source);
            }
            new.processes.insert(name, process);
        }
    }
}

impl From<Watch> for Liveness {
    fn from(old: Watch) -> Self {
        let mut new = Self::default();
        old.add_writers(&mut new);
        old.add_coordinators(&mut new);
        new.past_writes.newest = old.last_write;
        new.anyone.answered_at = old.last_heard;
        new.anyone.silent = old.site.map_or(old.silence, |site| site.silence);
        let Watch { subject, last_heard, last_poll, failures, last_read, beats, .. } = old;
        let (roots, engine) = subject.map(|subject| ([subject.root].into(), Some(subject.engine))).unwrap_or_default();
        Self { engine, roots, last_heard, last_poll, failures, last_read, beats, ..new }
    }
}
