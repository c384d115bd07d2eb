//! A tripwire, outside the proof: a writer that keeps writing while views leave it out shows that another cluster
//! shares the root. That cluster's idle queries look orphaned, so `orphaned` is suspended until `resume`.
//!
//! Such a writer wrote, was left out of a view, wrote again and was left out again. A daemon that has just joined or
//! just crashed does only half of that.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Census, Liveness};
use crate::domain::controls::Controls;
use crate::domain::prefix::Root;
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::domain::time::since;
use crate::domain::writer::WriterKey;

/// One is proof enough. A few more help to find the cluster that they belong to.
const MOST_FOLLOWED: usize = 50;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnknownWriters {
    /// Those that wrote most lately.
    suspects: BTreeMap<WriterKey, Suspect>,
    /// Each with the write that gave it away.
    flagged: BTreeMap<WriterKey, Suspect>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Suspect {
    host: Option<String>,
    /// The first write that we saw, or the first since `left_out`.
    wrote: Timestamp,
    /// When we last learned that a view taken after such a write had left it out.
    left_out: Option<Timestamp>,
}

impl Suspect {
    fn name<'a>(&'a self, key: &'a WriterKey) -> &'a str {
        self.host.as_deref().unwrap_or(key.as_str())
    }
}

/// Each writer with its host and its last write.
type LastWrites<'r> = BTreeMap<WriterKey, (Option<&'r str>, Timestamp)>;

impl UnknownWriters {
    pub fn flag(&mut self, key: WriterKey, host: Option<&str>, wrote: Timestamp) {
        self.flagged.insert(key, Suspect { host: host.map(Into::into), wrote, left_out: None });
        while self.flagged.len() > MOST_FOLLOWED {
            let oldest = self.flagged.iter().min_by_key(|(_, suspect)| suspect.wrote).map(|(key, _)| key.clone());
            self.flagged.retain(|key, _| Some(key) != oldest.as_ref());
        }
    }

    /// `viewed_at` dates the newest view.
    fn follow(&mut self, unknown: LastWrites, viewed_at: Timestamp, now: Timestamp) {
        // The engine may have removed a suspect's files by now.
        let before = std::mem::take(&mut self.suspects);
        let mut unknown: LastWrites = unknown;
        for (key, suspect) in &before {
            unknown.entry(key.clone()).or_insert((suspect.host.as_deref(), suspect.wrote));
        }
        let mut newest: Vec<_> = unknown.into_iter().collect();
        newest.sort_by_key(|&(_, (_, wrote))| Reverse(wrote));
        for (key, (host, wrote)) in newest.into_iter().take(MOST_FOLLOWED) {
            let new = || Suspect { host: host.map(Into::into), wrote, left_out: None };
            let mut suspect = before.get(&key).cloned().unwrap_or_else(new);
            if suspect.left_out.is_some_and(|left_out| suspect.wrote <= left_out && left_out < wrote) {
                suspect.wrote = wrote;
            }
            let is_unanswered = suspect.left_out < Some(suspect.wrote);
            if is_unanswered && viewed_at > suspect.wrote && suspect.left_out.replace(now).is_some() {
                self.flag(key.clone(), host, suspect.wrote);
            }
            self.suspects.insert(key, suspect);
        }
    }
}

impl Liveness {
    /// Takes in all the rows of the site, once the last round has been observed.
    pub fn watch_unknown_writers(&mut self, roots: &[(&Root, &[Row])], now: Timestamp, settings: &Settings) {
        let viewed_at = self.processes.values().filter_map(|process| process.viewed_at).max();
        let Some(viewed_at) = viewed_at.filter(|_| settings.engine.views_list_writers) else { return };
        let is_lately = |at: Timestamp| at <= now && since(now, at) < settings.timeouts.orphan_age;
        let (writes, controls, mut unknown) = (Default::default(), Controls::default(), LastWrites::new());
        let mut watch = self.unknown_writers.clone();
        watch.suspects.retain(|_, suspect| is_lately(suspect.wrote));
        for &(root, rows) in roots {
            let census = Census::new(self, &writes, root, &controls, settings, now);
            // It was ours after all: a partial view had left it out.
            let is_unknown = |key: &WriterKey, suspect: &mut Suspect| {
                census.writers((!key.is_host()).then(|| key.name()), suspect.host.as_deref()).is_empty()
            };
            watch.suspects.retain(is_unknown);
            watch.flagged.retain(is_unknown);
            for Row { prefix, last_write, .. } in rows.iter().filter(|row| is_lately(row.last_write)) {
                if let Some(key) = WriterKey::of(prefix).filter(|_| census.writers_of(prefix).is_empty()) {
                    let (_, wrote) = unknown.entry(key).or_insert((prefix.host(), *last_write));
                    *wrote = (*last_write).max(*wrote);
                }
            }
        }
        watch.follow(unknown, viewed_at, now);
        self.unknown_writers = watch;
    }

    /// Those that have tripped the wire since `resumed`: each by its host if known, with its last such write.
    pub fn flagged_writers(&self, resumed: Option<Timestamp>) -> impl Iterator<Item = (&str, Timestamp)> {
        let open = self.unknown_writers.flagged.iter().filter(move |(_, suspect)| Some(suspect.wrote) > resumed);
        open.map(|(key, suspect)| (suspect.name(key), suspect.wrote))
    }

    /// Those that suspend `orphaned`, whichever site has noticed them on these roots.
    pub fn unlisted_writers<'a>(&'a self, controls: &'a Controls) -> impl Iterator<Item = (&'a str, Timestamp)> {
        let flagged = move || self.flagged_writers(controls.resumed);
        let recorded = controls.orders.heard.unknown_writers.iter().chain(&controls.inherited.heard.unknown_writers);
        let others = recorded.filter(move |(name, _)| flagged().all(|(own, _)| own != *name));
        flagged().chain(others.map(|(name, wrote)| (name.as_str(), *wrote)))
    }

    /// The unknown writers that wrote after `time`, and have been left out of a view. One that has just joined has not.
    pub fn suspects(&self, time: Timestamp) -> impl Iterator<Item = &str> {
        let suspects = self.unknown_writers.suspects.iter();
        let left_out = suspects.filter(move |(_, suspect)| suspect.left_out.is_some() && suspect.wrote > time);
        left_out.map(|(key, suspect)| suspect.name(key))
    }
}
