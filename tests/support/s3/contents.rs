//! The demo's objects, and what else a bucket can hold.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use s3s::dto::NotificationConfiguration;
use scratch_reaper::demo::s3::{Object, Objects, PAGE_SIZE, page_limit, under};

use crate::support::BUCKET;

type Refuse = Box<dyn FnMut(&str) -> Option<&'static str> + Send>;

#[derive(Default)]
pub struct Contents {
    /// Those that can be read.
    pub objects: Objects,
    /// The versions, oldest first, of each key that has anything but one object whose version is `null`.
    pub histories: BTreeMap<String, Vec<Version>>,
    /// By key and upload id.
    pub uploads: BTreeMap<(String, String), Upload>,
    /// `Some(false)` is suspended.
    pub versioning: Option<bool>,
    pub object_lock: bool,
    /// It is only reported, and locks nothing.
    pub retention_days: Option<i32>,
    pub notifications: NotificationConfiguration,
    /// By the name of a copy of the bucket, which shares all the rest.
    pub notifications_of_copies: BTreeMap<String, NotificationConfiguration>,
    /// The algorithm and the key that are its default, and that its policy demands in the headers of a put.
    pub demanded_encryption: Option<(String, Option<String>)>,
    /// The XML inside `LifecycleConfiguration`.
    pub lifecycle_rules: Option<String>,
    /// The storage class of the current objects under a prefix.
    pub class: Option<(String, &'static str)>,
    pub is_requester_pays: bool,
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

/// What S3 would send an event for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Created {
    pub key: String,
    pub bytes: u64,
    pub at: Timestamp,
}

impl Contents {
    pub fn notifications_of(&mut self, bucket: &str) -> &mut NotificationConfiguration {
        if bucket == BUCKET {
            &mut self.notifications
        } else {
            self.notifications_of_copies.entry(bucket.into()).or_default()
        }
    }

    pub fn next_number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    pub fn limit(&self, asked: Option<i32>) -> usize {
        page_limit(asked, self.page_size.unwrap_or(PAGE_SIZE))
    }

    /// The keys under `prefix` that have any version or delete marker.
    pub fn keys<'a>(&'a self, prefix: &'a str) -> BTreeSet<&'a String> {
        let with_history = under(&self.histories, prefix, "").map(|(key, _)| key);
        under(&self.objects, prefix, "").map(|(key, _)| key).chain(with_history).collect()
    }

    /// Oldest first.
    pub fn versions(&self, key: &str) -> Vec<Version> {
        if let Some(history) = self.histories.get(key) {
            return history.clone();
        }
        let only = self.objects.get(key).map(|object| Version { number: 0, bytes: Some(object.bytes), at: object.at });
        Vec::from_iter(only)
    }

    fn change_versions(&mut self, key: &str, change: impl FnOnce(&mut Vec<Version>)) {
        let mut versions = self.versions(key);
        change(&mut versions);
        match versions.last() {
            Some(&Version { bytes: Some(bytes), at, .. }) => self.objects.insert(key.into(), Object { bytes, at }),
            _ => self.objects.remove(key),
        };
        match versions[..] {
            [] | [Version { number: 0, bytes: Some(_), .. }] => self.histories.remove(key),
            _ => self.histories.insert(key.into(), versions),
        };
    }

    fn add_version(&mut self, key: &str, bytes: Option<u64>, at: Timestamp) {
        let number = if self.versioning == Some(true) { self.next_number() } else { 0 };
        self.change_versions(key, |versions| {
            versions.retain(|version| version.number != number);
            versions.push(Version { number, bytes, at });
        });
    }

    /// A put with its event.
    pub fn create(&mut self, key: &str, bytes: u64, at: Timestamp) {
        self.add_version(key, Some(bytes), at);
        if let Some(events) = &mut self.events {
            events.push(Created { key: key.into(), bytes, at });
        }
    }

    pub fn delete(&mut self, key: &str, version: Option<&str>, now: Timestamp) {
        match version {
            Some(id) => self.change_versions(key, |versions| versions.retain(|kept| kept.id() != id)),
            None if self.versioning.is_some() => self.add_version(key, None, now),
            None => {
                self.objects.remove(key);
            }
        }
    }

    pub fn refusal(&mut self, key: &str) -> Option<&'static str> {
        self.refuse.as_mut()?(key)
    }
}
