//! What is remembered of each coordinator, and of each daemon that was heard or has written.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::clocks::{Credit, Timer};
use super::cluster_id::ClusterId;
use super::observation::Span;
use crate::domain::controls::Controls;
use crate::domain::heartbeat::{Member, QueryList};
use crate::domain::settings::Settings;
use crate::domain::writer::WriterKey;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coordinator {
    pub(super) member: Member,
    pub(super) cluster: ClusterId,
    /// The given addresses that have led to it, which may lead to others too.
    pub(super) given: BTreeSet<String>,
    /// The name of the item that it last pushed.
    pub(super) item: Option<String>,
    pub(super) last_sign: Timestamp,
    /// Its last sign of life that was more than an answer at its address.
    pub(super) identified: Timestamp,
    /// For how long its cluster's views have left it out since its last sign of life.
    pub(super) unviewed: Duration,
    /// For how long a newcomer has been heard in its seat since then.
    pub(super) displaced: Timer,
    pub(super) latest: Option<List>,
    pub(super) previous: Option<List>,
}

/// A coordinator's queries, and when it listed them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct List {
    pub taken: Span,
    pub list: Arc<QueryList>,
}

impl Coordinator {
    pub(super) fn new(member: Member, cluster: ClusterId, now: Timestamp) -> Self {
        let (given, item, unviewed, displaced, latest, previous) = Default::default();
        Self { member, cluster, given, item, last_sign: now, identified: now, unviewed, displaced, latest, previous }
    }

    /// How many queries it last listed; `None` if it has given no list.
    pub fn running_queries(&self) -> Option<usize> {
        self.latest.as_ref().map(|latest| latest.list.running.len())
    }

    pub(super) fn note_sign(&mut self, at: Timestamp) {
        (self.last_sign, self.unviewed, self.displaced) = (self.last_sign.max(at), Duration::ZERO, Timer::default());
    }

    pub(super) fn is_retired(&self, controls: &Controls) -> bool {
        let names = [&self.member.address(), &self.member.host];
        let mut names = names.into_iter().chain(&self.member.id);
        names.any(|name| controls.has_retired(name, self.last_sign) || controls.has_forced_out(name, self.identified))
    }

    /// Whether it has been reached at this address, or has pushed under this name.
    pub(super) fn sits_at(&self, seat: &str) -> bool {
        self.given.contains(seat)
            || [&self.item, &self.member.url].into_iter().flatten().any(|own| own == seat)
            || self.member.address() == seat
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Writer {
    pub(super) host: Option<String>,
    /// `None` until it is heard, by a heartbeat or in a view.
    pub(super) cluster: Option<ClusterId>,
    /// `Liveness::epoch` when it was archived.
    pub(super) epoch: u32,
    pub(super) last_sign: Timestamp,
    /// For how long since then the rest of its cluster has been heard.
    pub(super) unheard: Duration,
    /// For how long since then views have left it out; `None` if none has ever listed it.
    pub(super) unviewed: Option<Duration>,
    /// For how long the rest has been heard since its last push, while its pushes can be taken to stop only when it does.
    pub(super) unpushed: Option<Duration>,
    /// It stopped pushing together with most of the cluster, which looks like a fault of the pushing.
    pub(super) fell_silent_with_others: bool,
    pub(super) first_write: Option<Timestamp>,
    pub(super) last_write: Option<Timestamp>,
    /// The latest date of a write that was in the future when we saw it.
    pub(super) future_write: Option<Timestamp>,
    /// While unknown: when we first saw a view that left it out although it had written.
    pub(super) left_out: Option<Timestamp>,
    /// While unknown: a write after that, which the next view to leave it out turns into proof of another cluster.
    pub(super) wrote_on: Option<Timestamp>,
}

impl Writer {
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub fn is_known(&self) -> bool {
        self.cluster.is_some()
    }

    pub fn last_sign(&self) -> Timestamp {
        self.last_sign
    }

    pub fn last_write(&self) -> Option<Timestamp> {
        self.last_write
    }

    /// How long it has been silent, counting only time in which we would have heard of it.
    pub fn silence(&self) -> Duration {
        if self.unpushed.is_some() { self.unheard } else { self.unviewed.unwrap_or_default() }
    }

    /// How much longer it must stay silent to be dead; `None` if nothing that we hear could show it.
    pub(super) fn time_to_live(&self, settings: &Settings) -> Option<Duration> {
        let left_views = self.unviewed.map(|unviewed| settings.timeouts.host_timeout.saturating_sub(unviewed));
        // Most hosts falling silent at once looks like expired credentials or a cut route, not like crashes.
        let patience = match self.fell_silent_with_others {
            true => settings.timeouts.orphan_age.max(settings.timeouts.host_timeout),
            false => settings.timeouts.host_timeout,
        };
        let stopped_pushing = self.unpushed.map(|_| patience.saturating_sub(self.unheard));
        left_views.into_iter().chain(stopped_pushing).min()
    }

    pub(super) fn note_sign(&mut self, at: Timestamp) {
        (self.last_sign, self.unheard) = (self.last_sign.max(at), Duration::ZERO);
        self.unviewed = self.unviewed.map(|_| Duration::ZERO);
    }

    pub(super) fn note_silence(&mut self, credit: Credit, now: Timestamp) {
        let Credit { heard, viewed } = credit.after(self.last_sign, now);
        (self.unheard, self.unviewed) = (self.unheard + heard, self.unviewed.map(|unviewed| unviewed + viewed));
        self.unpushed = self.unpushed.map(|unpushed| unpushed + credit.heard);
    }
}

impl Member {
    /// The record that its keys lead to.
    pub(super) fn writer_key(&self, settings: &Settings) -> WriterKey {
        match &self.id {
            Some(id) if settings.engine.keys_name_daemon => WriterKey::daemon(id),
            _ => WriterKey::host(&self.host),
        }
    }

    /// The record that ties it to a cluster. A coordinator without an id is tied by its own, since hosts are shared.
    pub(super) fn tie_key(&self) -> Option<WriterKey> {
        self.id.as_deref().map(WriterKey::daemon).or_else(|| (!self.coordinator).then(|| WriterKey::host(&self.host)))
    }
}
