//! What has truly reached the stack, whatever it has made of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::hearing::Item;
use crate::plan::Ms;
use crate::world::{World, note};

/// What one heartbeat truly says.
#[derive(Debug, Clone)]
pub struct Speaker {
    pub daemon: usize,
    pub view: Vec<usize>,
    /// The queries that it says may be running.
    pub running: Vec<usize>,
}

/// One round of listening.
#[derive(Debug, Clone, Default)]
pub struct Round {
    pub at: Ms,
    pub speakers: Vec<Speaker>,
}

/// Since the stack was last set to another root. Daemons go by their `identity`.
#[derive(Default)]
pub struct Heard {
    root: usize,
    /// Every time, in order.
    named: BTreeMap<usize, Vec<Ms>>,
    /// The rounds since then in which its peers spoke without it.
    missed: BTreeMap<usize, u32>,
    /// By a coordinator and any daemon.
    together: BTreeMap<(usize, usize), Ms>,
    listed: BTreeMap<usize, Ms>,
    pub last_heartbeat: Option<Ms>,
}

impl Heard {
    pub fn named_at(&self, identity: usize) -> &[Ms] {
        self.named.get(&identity).map_or(&[], Vec::as_slice)
    }

    /// When it was last named, if it has been missing from more than one round since.
    pub fn missing_since(&self, identity: usize) -> Option<Ms> {
        self.named_at(identity).last().copied().filter(|_| self.missed.get(&identity) > Some(&1))
    }

    pub fn together_at(&self, coordinator: usize, daemon: usize) -> Option<Ms> {
        self.together.get(&(coordinator, daemon)).copied()
    }

    pub fn listed_at(&self, query: usize) -> Option<Ms> {
        self.listed.get(&query).copied()
    }
}

impl World {
    /// A job has saved what it heard under this root.
    pub fn log_round(&mut self, mut round: Round, items: Vec<Arc<Item>>, root: usize) {
        if self.heard.root != root {
            self.heard = Heard { root, ..Heard::default() };
        }
        let new = items.iter().filter(|item| self.read.insert(item.serial));
        round.speakers.extend(new.filter_map(|item| item.speaker.clone()));
        if round.speakers.is_empty() {
            return;
        }
        note!(self, "the reaper has heard {:?}", round.speakers);
        let (Self { heard, daemons, .. }, mut named) = (self, BTreeSet::new());
        heard.last_heartbeat = heard.last_heartbeat.max(Some(round.at));
        for Speaker { daemon, view, running } in &round.speakers {
            named.extend(view.iter().chain([daemon]).map(|&at| daemons[at].identity));
            heard.listed.extend(running.iter().map(|&query| (query, round.at)));
            for &coordinator in view.iter().filter(|&&at| daemons[at].coordinator) {
                heard.together.extend(view.iter().map(|&other| ((coordinator, other), round.at)));
            }
        }
        for &identity in heard.named.keys().filter(|identity| !named.contains(identity)) {
            let is_peer = |speaker: &Speaker| match speaker.view.len() {
                0 | 1 => !daemons[identity].coordinator,
                _ => daemons[speaker.daemon].cluster == daemons[identity].cluster,
            };
            *heard.missed.entry(identity).or_default() += u32::from(round.speakers.iter().any(is_peer));
        }
        for identity in named {
            heard.named.entry(identity).or_default().push(round.at);
            heard.missed.remove(&identity);
        }
    }

    pub fn was_named(&self, daemon: usize) -> bool {
        !self.heard.named_at(self.daemons[daemon].identity).is_empty()
    }
}
