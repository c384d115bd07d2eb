//! Pushed heartbeats. No daemon's clock is trusted, so each is dated by our own reads of the table.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Liveness, RECENT, Source, SourceKind};
use crate::domain::controls::Controls;
use crate::domain::guard::uses;
use crate::domain::heartbeat::{Content, Heartbeat, Pushed};
use crate::domain::time::since;

/// An item among the pushed heartbeats, as it was last read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Beat {
    value: String,
    /// Our last read that did not yet show this value.
    unseen_at: Option<Timestamp>,
    /// Our first read that did.
    pub changed: Timestamp,
    silent_addresses: Vec<String>,
    /// What the agent reports, or why the item cannot be read.
    pub problem: Option<String>,
    pub unreadable: bool,
}

impl Liveness {
    /// Takes in one read of the pushed heartbeats that began at `asked` and ended at `now`.
    ///
    /// The read must have begun after this value was loaded, or an old heartbeat could pass for a new one.
    pub fn observe_pushes(&mut self, items: &[Pushed], asked: Timestamp, now: Timestamp, controls: &Controls) {
        if items.is_empty() && self.beats.is_empty() {
            return;
        }
        let unseen_at = self.last_read.replace(asked);
        let (mut before, mut heartbeats) = (std::mem::take(&mut self.beats), Vec::new());
        for Pushed { name, beat: value, content } in items {
            let previous = before.remove(name);
            if let Some(unchanged) = previous.as_ref().filter(|previous| previous.value == *value) {
                self.beats.insert(name.clone(), unchanged.clone());
                continue;
            }
            let mut beat = Beat { value: value.clone(), unseen_at, changed: now, ..Beat::default() };
            match content {
                Content::Heartbeat(heartbeat) => {
                    // A push may be slow to land. But its list was read after the push before it had landed.
                    let earliest = previous.and_then(|previous| previous.unseen_at);
                    let taken = if uses("a push is dated before the push before it") { earliest } else { unseen_at };
                    heartbeats.push((heartbeat, taken));
                    beat.silent_addresses.clone_from(&heartbeat.silent_addresses);
                    self.note_item(name, heartbeat, now);
                }
                Content::Trouble(problem) | Content::Unreadable(problem) => {
                    beat.problem = Some(problem.clone());
                    beat.unreadable = matches!(content, Content::Unreadable(_));
                    self.hear_nameless(name, now, controls);
                }
            }
            self.beats.insert(name.clone(), beat);
        }
        self.hear(heartbeats.into_iter(), now);
        self.follow_agents_addresses(now);
    }

    /// Without a view, nothing but its own item leads us to a coordinator.
    pub(in crate::domain) fn note_item(&mut self, name: &str, heartbeat: &Heartbeat, now: Timestamp) {
        if heartbeat.daemon.coordinator && heartbeat.view.is_none() {
            self.sources.entry(name.into()).or_default().kind = SourceKind::Item;
        } else {
            self.sources.remove(name);
        }
        self.note_name_at(name, now);
    }

    fn follow_agents_addresses(&mut self, now: Timestamp) {
        let current = self.beats.values().filter(|beat| since(now, beat.changed) < RECENT);
        let silent: BTreeSet<&str> = current.flat_map(|beat| &beat.silent_addresses).map(String::as_str).collect();
        self.sources.retain(|address, source| source.kind != SourceKind::AgentsAddress || silent.contains(&**address));
        for address in silent {
            let source = Source { kind: SourceKind::AgentsAddress, ..Source::default() };
            self.sources.entry(Arc::from(address)).or_insert(source);
        }
    }

    /// The items that cannot be read, and that no operator has retired. Each may hold any list, so it keeps everything.
    pub fn unreadable_heartbeats<'a>(&'a self, controls: &'a Controls) -> impl Iterator<Item = (&'a str, &'a Beat)> {
        let unreadable = self.beats.iter().filter(|(_, beat)| beat.unreadable);
        let open = unreadable.filter(|(name, beat)| controls.retired_at(name) < Some(beat.changed));
        open.map(|(name, beat)| (name.as_str(), beat))
    }
}
