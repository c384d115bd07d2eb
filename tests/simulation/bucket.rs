//! A bucket with versions, delete markers, unfinished uploads and small pages. It dates to the second, as S3 does.

use std::collections::BTreeMap;

use scratch_reaper::store::{Cursor, Depth, Entry, Kind, Page};

use crate::plan::{Ms, Plan, SECOND};
use crate::world::timestamp;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Owner {
    Spill(usize),
    /// The marker of the host of this daemon.
    Host(usize),
    /// Also the root's marker, and what lies beside the root.
    Foreign,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum State {
    Current,
    /// The engine has deleted it, and versioning has kept it.
    Superseded,
    DeleteMarker,
    Upload,
}

#[derive(Debug, Clone, Copy)]
pub struct Object {
    pub owner: Owner,
    pub state: State,
    pub bytes: u64,
    pub written: Ms,
}

/// A key and a version.
pub type Name = (String, u64);

#[derive(Clone)]
pub struct Bucket {
    pub objects: BTreeMap<Name, Object>,
    versioned: bool,
    page: usize,
    version: u64,
}

impl Bucket {
    pub fn new(plan: &Plan) -> Self {
        Self { objects: BTreeMap::new(), versioned: plan.versioned, page: plan.page, version: 0 }
    }

    pub fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a Name, &'a Object)> {
        self.objects.range((prefix.to_owned(), 0)..).take_while(move |((key, _), _)| key.starts_with(prefix))
    }

    pub fn has(&self, key: &str) -> bool {
        self.under(key).any(|((other, _), object)| other == key && object.state == State::Current)
    }

    pub fn put(&mut self, key: &str, object: Object) {
        self.version += 1;
        let version = if self.versioned || object.state == State::Upload { self.version } else { 0 };
        self.objects
            .insert((key.into(), version), Object { written: object.written.div_euclid(SECOND) * SECOND, ..object });
    }

    /// Deletes as an engine does: by key, which frees nothing where there are versions, and leaves uploads.
    pub fn clear(&mut self, prefix: &str, now: Ms) {
        let current = self.under(prefix).filter(|(_, object)| object.state == State::Current);
        for (name, object) in current.map(|(name, object)| (name.clone(), *object)).collect::<Vec<_>>() {
            self.objects.remove(&name);
            if self.versioned {
                self.put(&name.0, Object { state: State::DeleteMarker, bytes: 0, written: now, ..object });
                self.objects.insert(name, Object { state: State::Superseded, ..object });
            }
        }
    }

    pub fn list(&self, prefix: &str, depth: Depth, from: Option<&Cursor>) -> Page {
        let start = start(prefix, from);
        let mut page = Page::default();
        for (name, object) in self.objects.range(start..).take_while(|((key, _), _)| key.starts_with(prefix)) {
            let (key, version) = name;
            let slash = key[prefix.len()..].find('/').filter(|_| depth == Depth::Children);
            let directory = slash.map(|slash| &key[..=prefix.len() + slash]);
            if object.state == State::Upload
                || directory.is_some() && page.directories.last().map(|d| &**d) == directory
            {
                continue;
            }
            if page.entries.len() + page.directories.len() == self.page {
                page.next = Some(Cursor::new(key.clone(), Some(version.to_string())));
                break;
            }
            match directory {
                Some(directory) => page.directories.push(directory.into()),
                None => page.entries.push(entry(name, object)),
            }
        }
        page
    }

    /// Each is dated as if it had begun a day before its newest part.
    pub fn uploads(&self, prefix: &str, from: Option<&Cursor>) -> Page {
        let all = self.objects.range(start(prefix, from)..).take_while(|((key, _), _)| key.starts_with(prefix));
        let mut uploads = all.filter(|(_, object)| object.state == State::Upload);
        let begun = |(name, object): (_, &Object)| {
            entry(name, &Object { bytes: 0, written: object.written - 86_400 * SECOND, ..*object })
        };
        let entries = uploads.by_ref().take(self.page).map(begun).collect();
        let next = uploads.next().map(|((key, version), _)| Cursor::new(key.clone(), Some(version.to_string())));
        Page { entries, next, ..Page::default() }
    }

    pub fn measure(&self, upload: &Entry) -> Option<Entry> {
        self.objects.get_key_value(&name(upload)).map(|(name, object)| entry(name, object))
    }

    pub fn remove(&mut self, entry: &Entry) -> Option<Object> {
        self.objects.remove(&name(entry))
    }
}

fn start(prefix: &str, from: Option<&Cursor>) -> Name {
    match from {
        None => (prefix.into(), 0),
        Some(from) if from.is_key => (from.token.clone(), u64::MAX),
        Some(from) => (from.token.clone(), from.version.as_ref().unwrap().parse().unwrap()),
    }
}

pub fn name(entry: &Entry) -> Name {
    let version = match &entry.kind {
        Kind::Object { version: Some(id) } | Kind::DeleteMarker { version: id } | Kind::Upload { id } => id,
        Kind::Object { version: None } | Kind::Fixed => "0",
    };
    (entry.key.clone(), version.parse().unwrap())
}

pub fn entry((key, version): &Name, object: &Object) -> Entry {
    let id = || version.to_string().into();
    let kind = match object.state {
        State::Current | State::Superseded => Kind::Object { version: (*version > 0).then(id) },
        State::DeleteMarker => Kind::DeleteMarker { version: id() },
        State::Upload => Kind::Upload { id: id() },
    };
    Entry::new(key.clone(), kind, object.bytes, Some(timestamp(object.written)))
}
