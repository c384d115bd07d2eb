//! What a one-shot sweep's scan has listed, for as long as it is as good as a new listing.
//!
//! The deleter's own listings wait some seconds for their turn too. It applies every check to these entries that it
//! would apply to those.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::Cuts;
use crate::domain::id::QueryId;
use crate::domain::prefix::Prefix;
use crate::domain::time::since;
use crate::store::{Entry, Kind};

const FRESH: Duration = Duration::from_secs(5);
/// For all roots together. It holds about 150,000 of Impala's keys.
const MOST_BYTES: usize = 12 << 20;
/// The check of a prefix with so many times the entries that can be held takes seconds, and so is no newer than the scan
/// when it ends. A shorter one costs little, and is made all the same.
const LONG_CHECK: usize = 10;

#[derive(Default)]
pub struct Recent {
    started: Timestamp,
    /// A prefix with more entries is not held.
    hold_limit: usize,
    /// In bytes.
    room: usize,
    entries: usize,
    held: BTreeMap<Prefix, Packed>,
    /// Their prefixes will hardly be due, and are not held.
    running: BTreeSet<QueryId>,
    /// They only say where to list, so they do not expire.
    pub cuts: Cuts,
}

/// A third of the size of the entries themselves.
#[derive(Default)]
struct Packed {
    /// For each entry, its key below the prefix and then its version.
    text: String,
    items: Vec<PackedEntry>,
    /// The entries that were listed, held or not.
    listed: usize,
    /// One of them has no date, or is an upload, which can grow while its key stays the same.
    is_unsure: bool,
}

struct PackedEntry {
    bytes: u64,
    written_millisecond: i64,
    name_length: u16,
    version_length: Option<u16>,
    is_delete_marker: bool,
}

impl Packed {
    fn push(&mut self, prefix: &Prefix, entry: &Entry) -> Option<()> {
        let name = entry.key.strip_prefix(prefix.key())?;
        let (version, is_delete_marker) = match &entry.kind {
            Kind::Object { version } => (version.as_deref(), false),
            Kind::DeleteMarker { version } => (Some(&**version), true),
            Kind::Upload { .. } | Kind::Fixed => return None,
        };
        self.items.push(PackedEntry {
            bytes: entry.bytes,
            written_millisecond: entry.written?.as_millisecond(),
            name_length: name.len().try_into().ok()?,
            version_length: version.map(|version| version.len().try_into()).transpose().ok()?,
            is_delete_marker,
        });
        self.text.extend([name, version.unwrap_or_default()]);
        Some(())
    }

    fn is_whole(&self) -> bool {
        self.items.len() == self.listed
    }

    fn unpack(&self, prefix: &Prefix) -> impl Iterator<Item = Entry> {
        let mut rest = self.text.as_str();
        let mut take = move |length: u16| {
            let taken;
            (taken, rest) = rest.split_at(length.into());
            taken
        };
        self.items.iter().map(move |item| {
            let key = [prefix.key(), take(item.name_length)].concat();
            let kind = match item.version_length.map(|length| take(length).into()) {
                Some(version) if item.is_delete_marker => Kind::DeleteMarker { version },
                version => Kind::Object { version },
            };
            Entry::new(key, kind, item.bytes, Timestamp::from_millisecond(item.written_millisecond).ok())
        })
    }

    fn size(&self) -> usize {
        self.text.capacity() + self.items.capacity() * size_of::<PackedEntry>() + size_of::<Self>()
    }
}

impl Recent {
    /// For one of so many roots.
    pub fn new(started: Timestamp, hold_limit: usize, roots: usize) -> Self {
        Self { started, hold_limit, room: MOST_BYTES / roots.max(1), ..Self::default() }
    }

    pub fn pass_over<'q>(&mut self, running: impl Iterator<Item = &'q QueryId>) {
        self.running.extend(running.cloned());
    }

    /// Takes in a page that was asked for at this time.
    pub fn add(&mut self, mut page: &[Entry], asked: Timestamp, prefix_of: impl Fn(&str) -> Option<Prefix>) {
        self.entries += page.len();
        self.expire(asked);
        while let Some(first) = page.first().filter(|_| self.room > 0) {
            let prefix = prefix_of(&first.key);
            let is_its = |entry: &&Entry| prefix.as_ref().is_some_and(|prefix| entry.key.starts_with(prefix.key()));
            let run;
            (run, page) = page.split_at(page.iter().take_while(is_its).count().max(1));
            if let Some(prefix) = prefix.filter(|prefix| !self.running.contains(prefix.query())) {
                self.hold(prefix, run);
            }
        }
    }

    fn hold(&mut self, prefix: Prefix, entries: &[Entry]) {
        let known = self.held.get(&prefix).map_or(0, Packed::size);
        let packed = self.held.entry(prefix.clone()).or_default();
        let is_sure = |entry: &Entry| {
            entry.written.is_some() && matches!(entry.kind, Kind::Object { .. } | Kind::DeleteMarker { .. })
        };
        let fits = packed.is_whole() && packed.listed + entries.len() <= self.hold_limit;
        packed.listed += entries.len();
        packed.is_unsure |= !entries.iter().all(is_sure);
        if !fits || entries.iter().any(|entry| packed.push(&prefix, entry).is_none()) {
            (packed.text, packed.items) = Default::default();
        }
        packed.text.shrink_to_fit();
        packed.items.shrink_to_fit();
        self.room = (self.room + known).saturating_sub(packed.size());
        if self.room == 0 {
            self.held.clear();
        }
    }

    fn expire(&mut self, now: Timestamp) {
        if since(now, self.started) > FRESH {
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        self.room = 0;
        self.held.clear();
    }

    /// All entries of these prefixes, once. A small root is listed again all the same, since that costs next to nothing.
    pub fn take<'p>(&mut self, prefixes: impl Iterator<Item = &'p Prefix>, now: Timestamp) -> Option<Vec<Entry>> {
        self.expire(now);
        if self.entries <= self.hold_limit / 3 {
            return None;
        }
        let mut entries = Vec::new();
        for prefix in prefixes {
            entries.extend(self.held.remove(prefix).filter(Packed::is_whole)?.unpack(prefix));
        }
        Some(entries)
    }

    /// Whether the scan stands for a large prefix's check, once. The row has all that a check finds: the newest write,
    /// the size, and any key that does not fit.
    pub fn has_checked(&mut self, prefix: &Prefix, now: Timestamp) -> bool {
        self.expire(now);
        self.held.remove(prefix).is_some_and(|packed| !packed.is_unsure && packed.listed > LONG_CHECK * self.hold_limit)
    }
}
