//! What the bucket holds, and how S3 pages through it.

use std::collections::BTreeMap;
use std::ops::Bound;

use jiff::Timestamp;
use s3s::dto::NotificationConfiguration;

type Refuse = Box<dyn FnMut(&str) -> Option<&'static str> + Send>;

#[derive(Default)]
pub struct Contents {
    /// Each key's versions, oldest first.
    pub objects: BTreeMap<String, Vec<Version>>,
    /// By key and upload id.
    pub uploads: BTreeMap<(String, String), Upload>,
    /// `Some(false)` is suspended.
    pub versioning: Option<bool>,
    pub object_lock: bool,
    /// It is only reported, and locks nothing.
    pub retention_days: Option<i32>,
    pub notifications: NotificationConfiguration,
    pub page_size: Option<usize>,
    pub refuse: Option<Refuse>,
    pub events: Option<Vec<Created>>,
    numbered: u64,
}

#[derive(Clone, Copy)]
pub struct Version {
    /// Rises with each write; 0 is the version `null`.
    number: u64,
    /// `None` for a delete marker.
    pub bytes: Option<u64>,
    pub at: Timestamp,
}

impl Version {
    pub fn id(&self) -> String {
        if self.number == 0 { "null".into() } else { format!("v{:012}", self.number) }
    }
}

pub struct Upload {
    pub begun: Timestamp,
    pub parts: Vec<(u64, Timestamp)>,
}

pub struct Listing<'a> {
    pub prefix: &'a str,
    pub delimiter: Option<&'a str>,
    /// The key or common prefix, and the version, that the last page ended with.
    pub after: (&'a str, Option<&'a str>),
    pub all_versions: bool,
    pub limit: usize,
}

pub enum Listed {
    Version { key: String, version: Version, latest: bool },
    Directory(String),
}

impl Listed {
    pub fn position(&self) -> (String, Option<String>) {
        match self {
            Self::Version { key, version, .. } => (key.clone(), Some(version.id())),
            Self::Directory(name) => (name.clone(), None),
        }
    }
}

impl Contents {
    pub fn next_number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    pub fn limit(&self, asked: Option<i32>) -> usize {
        let most = self.page_size.unwrap_or(1000);
        asked.and_then(|asked| usize::try_from(asked).ok()).map_or(most, |asked| asked.min(most))
    }

    pub fn put(&mut self, key: &str, bytes: Option<u64>, at: Timestamp) {
        let number = if self.versioning == Some(true) { self.next_number() } else { 0 };
        let versions = self.objects.entry(key.into()).or_insert_with(|| Vec::with_capacity(1));
        versions.retain(|version| version.number != number);
        versions.push(Version { number, bytes, at });
    }

    /// A put with its event.
    pub fn create(&mut self, key: &str, bytes: u64, at: Timestamp) {
        self.put(key, Some(bytes), at);
        if let Some(events) = &mut self.events {
            events.push(Created { key: key.into(), bytes, at });
        }
    }

    pub fn delete(&mut self, key: &str, version: Option<&str>, now: Timestamp) {
        if version.is_none() && self.versioning.is_some() {
            return self.put(key, None, now);
        }
        if let Some(versions) = self.objects.get_mut(key) {
            versions.retain(|kept| version.is_some_and(|id| kept.id() != id));
            if versions.is_empty() {
                self.objects.remove(key);
            }
        }
    }

    pub fn refusal(&mut self, key: &str) -> Option<&'static str> {
        self.refuse.as_mut()?(key)
    }

    /// The keys that start with `prefix`, from `from` on.
    pub fn under<'a>(
        &'a self,
        prefix: &'a str,
        from: &str,
    ) -> impl Iterator<Item = (&'a String, &'a Vec<Version>)> + use<'a> {
        let range = self.objects.range::<str, _>((Bound::Included(from.max(prefix)), Bound::Unbounded));
        range.take_while(move |(key, _)| key.starts_with(prefix))
    }

    /// One page, and whether another follows.
    pub fn list(&self, listing: &Listing<'_>) -> (Vec<Listed>, bool) {
        let Listing { prefix, delimiter, after: (after_key, after_version), all_versions, limit } = *listing;
        let mut page = Vec::new();
        let mut keys = self.under(prefix, after_key);
        while let Some((key, versions)) = keys.next().filter(|_| page.len() <= limit) {
            if !all_versions && versions.last().is_none_or(|latest| latest.bytes.is_none()) {
                continue;
            }
            let end = delimiter.and_then(|mark| Some(prefix.len() + key[prefix.len()..].find(mark)? + mark.len()));
            if let Some(directory) = end.map(|end| &key[..end]) {
                if directory > after_key {
                    page.push(Listed::Directory(directory.into()));
                }
                keys = self.under(prefix, &format!("{directory}{}", char::MAX));
                continue;
            }
            let left = match after_version {
                _ if key != after_key => versions.len(),
                None => 0,
                // The version that a page ended with may have been deleted since.
                Some(id) => versions
                    .iter()
                    .position(|version| version.id() == id)
                    .unwrap_or_else(|| versions.iter().take_while(|version| version.id().as_str() < id).count()),
            };
            let newest_first = versions.iter().enumerate().take(left).rev();
            page.extend(
                newest_first.take(if all_versions { usize::MAX } else { 1 }).map(|(n, &version)| Listed::Version {
                    key: key.clone(),
                    version,
                    latest: n + 1 == versions.len(),
                }),
            );
        }
        let truncated = page.len() > limit;
        page.truncate(limit);
        (page, truncated)
    }
}

/// What S3 would send an event for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Created {
    pub key: String,
    pub bytes: u64,
    pub at: Timestamp,
}
