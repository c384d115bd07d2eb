//! Finds the hold on some scratch in a time that does not grow with the number of holds.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::controls::{Aliases, Controls, Hold, HoldTarget};
use super::id::QueryId;

/// The holds that are in force. Where several cover the same scratch, the first of the list is named.
#[derive(Default)]
pub struct HoldIndex<'a> {
    holds: Vec<&'a Hold>,
    /// These three give places in `holds`.
    by_query: BTreeMap<&'a QueryId, usize>,
    /// In lower case.
    by_host: BTreeMap<String, usize>,
    /// Held queries, and the daemons of held hosts, as `spelling` has them.
    by_id: BTreeMap<Vec<u8>, usize>,
    id_lengths: BTreeSet<usize>,
}

/// The same for an id in any case, and with any punctuation in the place of its own.
pub fn spelling(id: &str) -> Vec<u8> {
    id.bytes().map(|byte| if byte.is_ascii_punctuation() { b'_' } else { byte.to_ascii_lowercase() }).collect()
}

impl<'a> HoldIndex<'a> {
    pub fn new(controls: &'a Controls, now: Timestamp) -> Self {
        let mut index = Self { holds: controls.active_holds(now).collect(), ..Self::default() };
        for (place, hold) in controls.active_holds(now).enumerate() {
            match &hold.target {
                HoldTarget::Query(query) => {
                    index.by_query.entry(query).or_insert(place);
                    index.add_id(query.as_str(), place);
                }
                HoldTarget::Host(host) => _ = index.by_host.entry(host.to_ascii_lowercase()).or_insert(place),
            }
        }
        for (id, host) in controls.orders.heard.daemons.iter().chain(&controls.inherited.heard.daemons) {
            if let Some(place) = index.place_of_host(host) {
                index.add_id(id, place);
            }
        }
        index
    }

    fn add_id(&mut self, id: &str, place: usize) {
        if !id.is_empty() {
            self.by_id.entry(spelling(id)).or_insert(place);
            self.id_lengths.insert(id.len());
        }
    }

    fn place_of_host(&self, host: &str) -> Option<usize> {
        self.by_host.get(&host.to_ascii_lowercase()).copied()
    }

    pub fn on(&self, query: Option<&QueryId>, host: Option<&str>) -> Option<&'a Hold> {
        let of_query = query.and_then(|query| self.by_query.get(query).copied());
        let of_host = host.filter(|_| !self.by_host.is_empty()).and_then(|host| self.place_of_host(host));
        of_query.into_iter().chain(of_host).min().map(|place| self.holds[place])
    }

    /// A hold may have been given under another layout, or by a site that had heard other daemons. So it also covers
    /// a key that has its query, its host or one of that host's daemons anywhere.
    pub fn on_key(&self, aliases: &Aliases, key: &str) -> Option<&'a Hold> {
        if self.holds.is_empty() {
            return None;
        }
        let mut names = aliases.get(key).into_iter().flatten();
        names.find_map(|(query, host)| self.on(query.as_ref(), host.as_deref())).or_else(|| {
            let of_hosts = key.split('/').filter_map(|name| self.place_of_host(name));
            of_hosts.chain(self.place_of_id_in(key)).min().map(|place| self.holds[place])
        })
    }

    /// Only a whole id counts, with no letter or digit beside it.
    fn place_of_id_in(&self, key: &str) -> Option<usize> {
        let key = &spelling(key);
        let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| !byte.is_ascii_alphanumeric());
        let starts = (0..key.len()).filter(|&start| is_edge(key[..start].last()));
        let spans = starts.flat_map(|start| self.id_lengths.iter().map(move |length| start..start + length));
        spans.filter(|span| is_edge(key.get(span.end))).filter_map(|span| self.by_id.get(key.get(span)?).copied()).min()
    }
}
