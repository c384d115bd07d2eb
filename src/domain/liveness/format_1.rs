//! The document and the archived writers as format 1 stored them.
//!
//! It knew no clusters, and measured silence on two stopwatches that all daemons shared. Its daemons open as known, in
//! a cluster of their own that each leaves when it is next heard.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::Liveness;
use super::clocks::Clocks;
use super::cluster_id::ClusterId;
use super::clusters::KnownCluster;
use super::daemons::{self, List};
use super::observation::{Beat, Span};
use super::seats::Unidentified;
use crate::domain::heartbeat::{Failure, Member};
use crate::domain::writer::WriterKey;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Watch {
    watches: Stopwatches,
    last_heard: Option<Timestamp>,
    views: Vec<Span>,
    silence: Duration,
    last_listened: Option<Timestamp>,
    coordinators: BTreeMap<String, Coordinator>,
    writers: BTreeMap<WriterKey, Writer>,
    last_write: Option<Timestamp>,
    strangers: BTreeMap<WriterKey, Timestamp>,
    last_poll: Option<Timestamp>,
    failures: Vec<Failure>,
    unanswered: BTreeMap<String, Sign>,
    last_read: Option<Timestamp>,
    beats: BTreeMap<String, Beat>,
}

/// In milliseconds.
#[derive(Clone, Copy, Default, Deserialize)]
struct Stopwatches {
    heard: u64,
    viewed: u64,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Sign {
    at: Timestamp,
    watches: Stopwatches,
}

#[derive(Deserialize)]
struct Coordinator {
    member: Member,
    last_sign: Sign,
    latest: Option<List>,
    previous: Option<List>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Writer {
    host: Option<String>,
    known: bool,
    last_sign: Sign,
    viewed: bool,
    pushed: Option<u64>,
    fell_silent_with_others: bool,
    first_write: Option<Timestamp>,
    last_write: Option<Timestamp>,
    left_out: Option<Timestamp>,
    wrote_on: Option<Timestamp>,
}

fn between(then: u64, now: u64) -> Duration {
    Duration::from_millis(now.saturating_sub(then))
}

impl Writer {
    fn into_current(self, now: Stopwatches) -> daemons::Writer {
        let Self { host, last_sign, fell_silent_with_others, first_write, last_write, left_out, wrote_on, .. } = self;
        daemons::Writer {
            cluster: self.known.then_some(ClusterId::INHERITED),
            last_sign: last_sign.at,
            unheard: between(last_sign.watches.heard, now.heard),
            unviewed: self.viewed.then(|| between(last_sign.watches.viewed, now.viewed)),
            unpushed: self.pushed.map(|pushed| between(pushed, now.heard)),
            host,
            fell_silent_with_others,
            first_write,
            last_write,
            left_out,
            wrote_on,
            ..daemons::Writer::default()
        }
    }
}

/// The stopwatches were not archived with it, so its silence counts from when it is recalled.
impl From<Writer> for daemons::Writer {
    fn from(writer: Writer) -> Self {
        writer.into_current(Stopwatches::default())
    }
}

impl From<Watch> for Liveness {
    fn from(old: Watch) -> Self {
        let Watch { watches, last_heard, silence, last_listened, last_write, last_poll, last_read, beats, .. } = old;
        let site =
            Clocks { last_heard, last_view: old.views.last().map(|view| view.not_after), silence, ..Clocks::default() };
        let coordinator = |Coordinator { member, last_sign, latest, previous }| {
            let own = member.id.as_deref().map_or_else(|| WriterKey::host(&member.host), WriterKey::daemon);
            let pushed = beats.iter().find(|(_, beat)| beat.writer.as_ref() == Some(&own));
            daemons::Coordinator {
                item: pushed.map(|(name, _)| name.clone()),
                unviewed: between(last_sign.watches.viewed, watches.viewed),
                latest,
                previous,
                ..daemons::Coordinator::new(member, ClusterId::INHERITED, last_sign.at)
            }
        };
        let unidentified = |first: Sign| Unidentified {
            unviewed: between(first.watches.viewed, watches.viewed),
            ..Unidentified::new(first.at, true)
        };
        let cluster =
            last_heard.map(|last_sign| KnownCluster { clocks: site, last_sign, last_write, ..KnownCluster::default() });
        Self {
            is_inherited: true,
            clusters: cluster.map(|cluster| (ClusterId::INHERITED, cluster)).into_iter().collect(),
            coordinators: old.coordinators.into_iter().map(|(name, known)| (name, coordinator(known))).collect(),
            writers: old.writers.into_iter().map(|(key, writer)| (key, writer.into_current(watches))).collect(),
            unidentified: old.unanswered.into_iter().map(|(url, first)| (url, unidentified(first))).collect(),
            unlisted_writers: old.strangers,
            views: old.views,
            failures: old.failures,
            site,
            last_heard,
            last_listened,
            last_write,
            last_poll,
            last_read,
            beats,
            ..Self::default()
        }
    }
}
