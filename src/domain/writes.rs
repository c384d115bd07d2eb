//! Who last wrote when, in all of a site's roots.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::id::QueryId;
use super::prefix::Prefix;
use super::row::Row;
use super::writer::WriterKey;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Writes {
    pub queries: BTreeMap<QueryId, Timestamp>,
    /// A key that names both a daemon and a host counts for each.
    pub writers: BTreeMap<WriterKey, Timestamp>,
    pub newest: Option<Timestamp>,
}

fn keep_later<K: Ord>(times: &mut BTreeMap<K, Timestamp>, key: K, at: Timestamp) {
    let last = times.entry(key).or_insert(at);
    *last = at.max(*last);
}

impl Writes {
    /// A date in the future counts as `now`.
    pub fn of<'r>(rows: impl IntoIterator<Item = &'r Row>, now: Timestamp) -> Self {
        let mut writes = Self::default();
        for row in rows {
            writes.note(&row.prefix, row.last_write.min(now));
        }
        writes
    }

    pub fn note(&mut self, prefix: &Prefix, at: Timestamp) {
        keep_later(&mut self.queries, prefix.query().clone(), at);
        for writer in WriterKey::candidates(prefix) {
            self.note_writer(writer, at);
        }
        self.newest = self.newest.max(Some(at));
    }

    pub fn note_writer(&mut self, writer: WriterKey, at: Timestamp) {
        keep_later(&mut self.writers, writer, at);
    }

    pub fn merge(&mut self, mut other: Self) {
        if other.queries.len() > self.queries.len() {
            std::mem::swap(self, &mut other);
        }
        for (query, at) in other.queries {
            keep_later(&mut self.queries, query, at);
        }
        for (writer, at) in other.writers {
            self.note_writer(writer, at);
        }
        self.newest = self.newest.max(other.newest);
    }

    pub fn of_writer(&self, writer: &WriterKey) -> Option<Timestamp> {
        self.writers.get(writer).copied()
    }

    /// What is lost with these writes' rows, if only the rows of `staying` are left: the later writes of queries that
    /// still have scratch, and those of any writer that came after `horizon`.
    pub fn beyond(mut self, staying: &Self, horizon: Timestamp) -> Self {
        self.queries.retain(|query, at| staying.queries.get(query).is_some_and(|other| other < at));
        self.writers.retain(|writer, at| Some(*at) > staying.of_writer(writer) && *at > horizon);
        self
    }
}
