//! The one kind of observation, and how a poll and a read of the pushed heartbeats become it.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Liveness;
use crate::domain::heartbeat::{Content, Heartbeat, Member, Pushed, Round};
use crate::domain::settings::Settings;
use crate::domain::writer::WriterKey;

/// Bounds, on our own clock, of when a daemon said something.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// `None` for a pushed heartbeat that was there at our very first read: it may be of any age.
    pub not_before: Option<Timestamp>,
    pub not_after: Timestamp,
}

impl Span {
    pub fn is_after(&self, time: Timestamp) -> bool {
        self.not_before > Some(time)
    }
}

/// What one address or one pushed item said.
pub(super) struct Observation<'a> {
    pub source: Source<'a>,
    pub answer: Answer<'a>,
}

pub(super) enum Source<'a> {
    /// The operator's addresses that led to this answer. There are none for a daemon that the cluster pointed us to.
    Given(Vec<&'a str>),
    /// A coordinator's own address or URL.
    Discovered(&'a str),
    /// The item's name.
    Pushed(&'a str),
}

pub(super) enum Answer<'a> {
    Heartbeat(Cow<'a, Heartbeat>),
    /// Something answered, but with no heartbeat: a 401, a TLS error, a login page, a daemon that no view lists.
    Alive,
    Silent,
}

impl<'a> Source<'a> {
    pub fn seats(&self) -> &[&'a str] {
        match self {
            Self::Given(addresses) => addresses,
            Self::Discovered(seat) | Self::Pushed(seat) => std::slice::from_ref(seat),
        }
    }
}

/// An item among the pushed heartbeats, as it was last read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Beat {
    value: String,
    /// Our first read of this value.
    pub changed: Timestamp,
    /// Who last pushed a heartbeat under this name.
    pub(super) writer: Option<WriterKey>,
    /// That was a coordinator.
    #[serde(default)]
    pub(super) is_coordinators: bool,
    /// What the agent reports, or why the item cannot be read.
    pub problem: Option<String>,
    pub unreadable: bool,
}

impl Beat {
    pub(super) fn without_writer(self) -> Self {
        Self { writer: None, ..self }
    }
}

impl Liveness {
    /// Takes in one round of polling that began at `asked` and ended at `now`.
    pub fn observe_poll(&mut self, round: &Round, asked: Timestamp, now: Timestamp, settings: &Settings) {
        // Schedules overlap. A round that began before the last one must not undo what that one saw.
        if self.last_poll > Some(asked) {
            return;
        }
        self.last_poll = Some(asked);
        self.failures.clone_from(&round.failures);

        let mut observations = Vec::new();
        for heartbeat in &round.heartbeats {
            let name = heartbeat.daemon.name();
            let given = round.reached.range((name.clone(), String::new())..).take_while(|(to, _)| *to == name);
            let source = Source::Given(given.map(|(_, url)| url.as_str()).collect());
            observations.push(Observation { source, answer: identified(heartbeat, settings) });
        }
        // What a Trino could not confirm is its own trouble, and no sign of whichever process had its address before.
        let has_heartbeat =
            |target: &str| round.heartbeats.iter().any(|heartbeat| heartbeat.daemon.address() == target);
        for failure in
            round.failures.iter().filter(|f| !(settings.engine.lone_coordinators && has_heartbeat(&f.target)))
        {
            let target = failure.target.as_str();
            let source = if failure.given { Source::Given(vec![target]) } else { Source::Discovered(target) };
            observations
                .push(Observation { source, answer: if failure.silent { Answer::Silent } else { Answer::Alive } });
        }
        // A load balancer that answers well now may only have missed whatever answered there before.
        let is_own_url = |name: &String, seat: &str| {
            let mut daemons = round.heartbeats.iter().map(|heartbeat| &heartbeat.daemon);
            daemons.any(|daemon| daemon.name() == *name && daemon.url.as_ref().is_none_or(|url| url == seat))
        };
        let is_balancer = |seat: &str| round.reached.iter().any(|(name, url)| url == seat && !is_own_url(name, seat));
        self.unidentified.retain(|seat, spot| {
            let has_failed = round.failures.iter().any(|failure| failure.target == *seat);
            !spot.is_given || has_failed || spot.answers(settings) && is_balancer(seat)
        });
        self.observe(&observations, Span { not_before: Some(asked), not_after: now }, true, settings);
    }

    /// Takes in one read of the pushed heartbeats that began at `asked` and ended at `now`.
    ///
    /// The read must have begun after this value was loaded, or an old heartbeat could pass for a new one.
    pub fn observe_pushes(&mut self, items: &[Pushed], asked: Timestamp, now: Timestamp, settings: &Settings) {
        // A daemon's clock is not trusted: a new value was written after our last read of the old one.
        let taken = Span { not_before: self.last_read.replace(asked), not_after: now };
        let mut before = std::mem::take(&mut self.beats);
        let mut observations = Vec::new();
        for item in items {
            let (writer, is_coordinators) = match before.remove(&item.name) {
                Some(beat) if beat.value == item.beat => {
                    self.beats.insert(item.name.clone(), beat);
                    continue;
                }
                beat => beat.map(|beat| (beat.writer, beat.is_coordinators)).unwrap_or_default(),
            };
            let value = item.beat.clone();
            let mut beat = Beat { value, changed: now, writer, is_coordinators, problem: None, unreadable: false };
            let answer = match &item.content {
                Content::Heartbeat(heartbeat) => {
                    beat.writer = Some(heartbeat.daemon.writer_key(settings));
                    beat.is_coordinators = heartbeat.daemon.coordinator;
                    identified(heartbeat, settings)
                }
                Content::Trouble(problem) | Content::Unreadable(problem) => {
                    beat.problem = Some(problem.clone());
                    beat.unreadable = matches!(item.content, Content::Unreadable(_));
                    Answer::Alive
                }
            };
            observations.push(Observation { source: Source::Pushed(&item.name), answer });
            self.beats.insert(item.name.clone(), beat);
        }
        self.unidentified.retain(|seat, _| !before.contains_key(seat));
        // With a poller, an unchanged partition says nothing: the poller may be the one that is down.
        self.observe(&observations, taken, !settings.polled, settings);
    }
}

/// Trino's coordinator may name its process only in its queries' ids.
fn identified<'a>(heartbeat: &'a Heartbeat, settings: &Settings) -> Answer<'a> {
    Answer::Heartbeat(match heartbeat.aliases.first() {
        Some(alias) if settings.engine.lone_coordinators && heartbeat.daemon.id.is_none() => {
            let daemon = Member { id: Some(alias.clone()), ..heartbeat.daemon.clone() };
            Cow::Owned(Heartbeat { daemon, ..heartbeat.clone() })
        }
        _ => Cow::Borrowed(heartbeat),
    })
}
