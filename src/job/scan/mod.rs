//! Lists a whole root, in parallel and in constant memory for each prefix, and can go on in a later run.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::top::Branches;
use super::listing::{Order, Part, PrefixContents};
use crate::domain::facts::{HostDirectory, Scan};
use crate::domain::id::QueryId;
use crate::domain::prefix::{Place, Prefix, Scope};
use crate::domain::row::{Notes, Row, Size};
use crate::domain::scan::Foreign;
use crate::store::{Depth, Entry};

mod run;
pub mod sample;
mod top;
pub(super) use run::Purpose;

/// A root with more directories than this has them listed in groups, not one by one.
const MOST_LISTINGS: usize = 64;
const MOST_OCCUPIED: usize = 256;
const FOREIGN_EXAMPLES: usize = 20;

/// What is left of a scan, and what it has found besides prefixes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub started: Timestamp,
    /// In all its runs so far.
    #[serde(default)]
    pub requests: u64,
    /// They come first: an upload that completes meanwhile then shows as an object, and is not missed by both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uploads: Option<Part>,
    pending: VecDeque<Pending>,
    #[serde(default)]
    order: Order,
    groups: Groups,
    newest_write: Option<Timestamp>,
    pub foreign: Foreign,
    host_directories: BTreeMap<String, HostDirectory>,
    /// Directories of the root that hold a foreign key, and so are never empty.
    occupied: BTreeSet<String>,
    /// The prefixes that hold a key that does not fit, each with the first such key.
    #[serde(rename = "misfits", default)]
    unexpected_keys: BTreeMap<String, String>,
    /// The sizes so far of the prefixes that a later run may find more of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    partial: BTreeMap<String, Size>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Pending {
    prefix: String,
    depth: Depth,
    #[serde(flatten)]
    part: Part,
    /// At the top of a bucket: what its earlier pages have shown.
    #[serde(default, skip_serializing_if = "Branches::is_empty")]
    branches: Branches,
    /// It covers the whole root, and not one group of its directories.
    #[serde(default)]
    is_whole_root: bool,
}

impl Pending {
    fn new(prefix: String, depth: Depth) -> Self {
        Self { prefix, depth, part: Part::default(), branches: Branches::default(), is_whole_root: false }
    }

    fn whole_root(scope: &Scope) -> Self {
        Self { is_whole_root: true, ..Self::new(scope.root.path().into(), Depth::All) }
    }
}

/// Key prefixes that cover the root's directories, each exactly once. Splitting by key prefixes and not by
/// ranges keeps the scan right on stores that list out of order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Groups {
    names: BTreeSet<String>,
    /// In characters; `None` while names are kept whole.
    width: Option<usize>,
}

impl Groups {
    fn add<'n>(&mut self, names: impl Iterator<Item = &'n str>) {
        let cut = |name: &str, width: usize| name.chars().take(width).collect::<String>();
        self.names
            .extend(names.filter(|name| !name.is_empty()).map(|name| cut(name, self.width.unwrap_or(usize::MAX))));
        while self.names.len() > MOST_LISTINGS {
            let width = self.names.iter().map(|name| name.chars().count()).max().unwrap_or(1) - 1;
            self.names = self.names.iter().map(|name| cut(name, width)).collect();
            self.width = Some(width);
        }
    }

    fn take(&mut self) -> impl Iterator<Item = String> + use<> {
        std::mem::take(self).names.into_iter()
    }
}

/// What one run of a scan has found.
pub struct ScanRun {
    pub progress: Progress,
    prefixes: BTreeMap<Prefix, PrefixContents>,
    first_of_query: BTreeMap<QueryId, Prefix>,
}

/// A whole root, as a scan in one run found it.
#[derive(Default)]
pub struct Scanned {
    pub rows: Vec<Row>,
    pub hosts: Vec<HostDirectory>,
    pub foreign: Foreign,
    pub newest_write: Option<Timestamp>,
}

impl Progress {
    pub fn new(scope: &Scope, now: Timestamp) -> Self {
        let root = Pending::new(scope.root.path().into(), Depth::Children);
        Self { started: now, uploads: Some(Part::default()), pending: [root].into(), ..Self::default() }
    }

    /// It takes a request for each page of keys, and not one for each directory as well. At the top of a bucket the
    /// directories are needed, to keep out of other data.
    pub fn in_one_listing(scope: &Scope, now: Timestamp) -> Self {
        let mut progress = Self::new(scope, now);
        if !scope.root.is_top() {
            progress.pending = [Pending::whole_root(scope)].into();
        }
        progress
    }

    /// The scan as a fact, once nothing is left of it.
    pub fn finish(&self, now: Timestamp) -> Option<Scan> {
        self.pending.is_empty().then_some(Scan {
            started: self.started,
            finished: now,
            newest_write: self.newest_write,
        })
    }

    /// A key in this prefix that does not fit the layout, if the scan has met one in any of its runs.
    pub fn unexpected_key_in(&self, prefix: &Prefix) -> Option<Box<str>> {
        self.unexpected_keys.get(prefix.key()).map(|key| key.as_str().into())
    }

    /// Whether what is left of the scan may show more of this prefix.
    pub fn may_add_to(&self, prefix: &str) -> bool {
        self.pending.iter().any(|listing| {
            let overlaps = prefix.starts_with(&listing.prefix) || listing.prefix.starts_with(prefix);
            overlaps && (self.order == Order::Broken || listing.part.may_reach(prefix))
        })
    }

    /// The markers of hosts that hold nothing foreign.
    pub fn host_directories(&self) -> Vec<HostDirectory> {
        self.host_directories.values().filter(|host| !self.occupied.contains(&host.key)).cloned().collect()
    }

    /// The first in key order, so that each scan names the same one however the store lists.
    fn add_unexpected_key(&mut self, prefix: &Prefix, key: &str) {
        if self.unexpected_keys.get(prefix.key()).is_none_or(|first| key < first.as_str()) {
            self.unexpected_keys.insert(prefix.key().into(), key.into());
        }
    }

    fn add_foreign(&mut self, scope: &Scope, entry: &Entry) {
        self.foreign.size += entry.size();
        self.foreign.examples.insert(entry.key.clone());
        if self.foreign.examples.len() > FOREIGN_EXAMPLES {
            self.foreign.examples.pop_last();
        }
        // Only a shortcut, since a host's directory is listed before its marker goes: so it may be left incomplete.
        if let Some(top) = top_directory(scope, &entry.key).filter(|_| self.occupied.len() < MOST_OCCUPIED) {
            self.occupied.insert(top.into());
        }
    }
}

impl ScanRun {
    fn new(progress: Progress) -> Self {
        Self { progress, prefixes: BTreeMap::new(), first_of_query: BTreeMap::new() }
    }

    /// The one that it has already, which takes no further memory.
    fn known(&self, prefix: &Prefix) -> Option<Prefix> {
        self.prefixes.get_key_value(prefix).map(|(known, _)| known.clone())
    }

    /// Each prefix with its first write.
    pub fn first_writes(&self) -> impl Iterator<Item = (&Prefix, Timestamp)> {
        self.prefixes.iter().filter_map(|(prefix, contents)| Some((prefix, contents.first_write?)))
    }

    pub fn into_scanned(mut self) -> Scanned {
        let (rows, hosts) = (self.take_rows(), self.progress.host_directories());
        Scanned { rows, hosts, foreign: self.progress.foreign, newest_write: self.progress.newest_write }
    }

    /// Takes the prefixes out, as rows in key order. Their sizes include what earlier runs of the scan found.
    pub fn take_rows(&mut self) -> Vec<Row> {
        let (mut rows, mut partial) =
            (Vec::with_capacity(self.prefixes.len()), std::mem::take(&mut self.progress.partial));
        for (prefix, contents) in std::mem::take(&mut self.prefixes) {
            let Some(last_write) = contents.last_write() else { continue };
            let mut size = partial.remove(prefix.key()).unwrap_or_default();
            size += contents.size;
            if self.progress.may_add_to(prefix.key()) {
                self.progress.partial.insert(prefix.key().into(), size);
            }
            let (unexpected_key, delete_markers) = (self.progress.unexpected_key_in(&prefix), contents.delete_markers);
            rows.push(Row {
                prefix,
                last_write,
                notes: Notes { size: Some(size), unexpected_key, delete_markers, ..Notes::default() },
            });
        }
        partial.retain(|prefix, _| self.progress.may_add_to(prefix));
        self.progress.partial.append(&mut partial);
        rows
    }

    /// Takes in one page.
    fn add(&mut self, scope: &Scope, entries: &[Entry], now: Timestamp) {
        let progress = &mut self.progress;
        let mut current: Option<(Prefix, &mut PrefixContents)> = None;
        for entry in entries {
            let at = entry.written.unwrap_or(now);
            // Most keys are in the prefix of the key before, which saves matching the layout.
            if !current.as_ref().is_some_and(|(prefix, _)| entry.key.starts_with(prefix.key())) {
                current = match scope.locate(&entry.key) {
                    Place::Prefix(mut prefix) => {
                        match self.first_of_query.get(prefix.query()) {
                            Some(first) => prefix.share_names_with(first),
                            None => _ = self.first_of_query.insert(prefix.query().clone(), prefix.clone()),
                        }
                        Some((prefix.clone(), self.prefixes.entry(prefix).or_default()))
                    }
                    Place::HostDirectory(host) if entry.is_directory() && entry.bytes == 0 => {
                        let marker = HostDirectory { key: entry.key.clone(), host, last_write: at, recorded: false };
                        let known = progress.host_directories.entry(entry.key.clone()).or_insert(marker);
                        if !entry.is_delete_marker() {
                            known.last_write = known.last_write.max(at);
                        }
                        None
                    }
                    Place::HostDirectory(_) | Place::Foreign => {
                        progress.add_foreign(scope, entry);
                        None
                    }
                    Place::Root | Place::Outside => None,
                    Place::Canary => continue,
                };
            }
            if !entry.is_delete_marker() {
                progress.newest_write = progress.newest_write.max(Some(at));
            }
            if let Some((prefix, contents)) = &mut current {
                contents.add(entry, now);
                if !scope.fits(prefix, &entry.key) {
                    progress.add_unexpected_key(prefix, &entry.key);
                }
            }
        }
    }

    fn date_host_directories(&mut self, scope: &Scope) {
        for (prefix, contents) in &self.prefixes {
            let host = top_directory(scope, prefix.key()).and_then(|key| self.progress.host_directories.get_mut(key));
            if let (Some(host), Some(write)) = (host, contents.newest) {
                host.last_write = host.last_write.max(write);
            }
        }
    }
}

/// The directory of the root that holds this key.
fn top_directory<'k>(scope: &Scope, key: &'k str) -> Option<&'k str> {
    let root = scope.root.path();
    key.get(..=root.len() + key.strip_prefix(root)?.find('/')?)
}
