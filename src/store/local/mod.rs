//! Directories on a local disk. The only thing that is ever removed is an empty directory, by `rmdir`.
//!
//! The kernel checks that a directory is empty in the same step that removes it, so no race with a writer can lose
//! a file. Paths are walked one name at a time, so no link below the root is followed and no path is too long.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use jiff::Timestamp;
use rustix::fs::{AtFlags, Dir, FileType, Stat};
use rustix::io::Errno;

use self::walker::Walker;
use super::{Cursor, Depth, Entry, Kind, Page, Severity, Store, StoreError};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::prefix::Root;
use crate::domain::text::Escaped;

mod walker;

/// The code for a directory that stays because something is in it, or in its place.
pub const NOT_EMPTY: &str = "NotEmpty";

/// Every directory's key is its whole path, so a tree's keys grow with the square of its depth. Beyond either of these
/// it is not read: the levels below the root, and those times the length of the path.
const MOST_LEVELS: usize = 4000;
const MOST_LEVEL_BYTES: usize = 64 << 20;

/// Keys are absolute paths, and a directory's ends in `/`. A listing is always one page.
#[derive(Debug, Clone)]
pub struct LocalStore {
    root: Arc<str>,
    /// The first unreadable directory for each kind of failure.
    unreadable: Arc<Mutex<BTreeMap<String, String>>>,
}

impl LocalStore {
    pub fn new(root: &Root) -> Self {
        Self { root: root.path().into(), unreadable: Arc::default() }
    }

    /// The part of a key below the root, if it is a path that stays there: names, each with its `/`.
    fn below<'k>(&self, directory: &'k str) -> Option<&'k str> {
        directory
            .strip_prefix(&*self.root)
            .filter(|below| below.is_empty() || below.ends_with('/'))
            .filter(|below| below.split_terminator('/').all(|name| !matches!(name, "" | "." | "..")))
    }

    fn walk(&self, prefix: &str, depth: Depth) -> Result<Page, StoreError> {
        let mut walker = Walker::open(&self.root).map_err(|errno| failure("read", &self.root, errno))?;
        let (top, start) = prefix.split_at(prefix.rfind('/').map_or(0, |slash| slash + 1));
        let mut page = Page::default();
        let mut pending = vec![(top.to_owned(), start)];
        while let Some((key, start)) = pending.pop() {
            let Some(below) = self.below(&key) else { continue };
            let listed = start.is_empty() && !below.is_empty();
            let levels = below.bytes().filter(|&byte| byte == b'/').count();
            let is_too_deep = levels > MOST_LEVELS || levels * below.len() > MOST_LEVEL_BYTES;
            let entered = if is_too_deep { Err(Errno::NAMETOOLONG) } else { walker.enter(below) };
            match entered.and_then(|directory| read(directory, &key, start)) {
                Ok(DirContents { stat, directories, fixed }) => {
                    page.entries.extend(fixed);
                    match depth {
                        Depth::All => pending.extend(directories.into_iter().map(|key| (key, ""))),
                        Depth::Children => page.directories.extend(directories),
                    }
                    if listed {
                        let kind = Kind::Object { version: None };
                        page.entries.push(Entry::new(key, kind, 0, modified(&stat)));
                    }
                }
                Err(errno) if below.is_empty() => return Err(failure("read", &key, errno)),
                // Gone, or a file or link by now: either way there are no keys under it.
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
                Err(errno) => {
                    let StoreError { code, diagnostic, .. } =
                        if is_too_deep { too_deep(&key, levels) } else { failure("read", &key, errno) };
                    self.unreadable
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .entry(code)
                        .or_insert(diagnostic.to_string());
                    if listed {
                        let (parent, name) = split(below);
                        let stat = walker.enter(parent).and_then(|parent| lstat(parent, name));
                        let written = stat.ok().as_ref().and_then(modified);
                        page.entries.push(Entry::new(key, Kind::Fixed, 0, written));
                    }
                }
            }
        }
        Ok(page)
    }

    fn remove(&self, entries: &[Entry]) -> Vec<(usize, StoreError)> {
        let mut walker = Walker::open(&self.root);
        let mut rmdir = |entry: &Entry| {
            let Some(below) = self.below(&entry.key).filter(|below| entry.is_directory() && !below.is_empty()) else {
                return Err(stays(entry, "Refused", "only directories below the root go"));
            };
            let (parent, name) = split(below);
            let parent = walker.as_mut().map_err(|errno| *errno).and_then(|walker| walker.enter(parent));
            match parent.and_then(|parent| rustix::fs::unlinkat(parent, name, AtFlags::REMOVEDIR)) {
                Ok(()) | Err(Errno::NOENT) => Ok(()),
                Err(Errno::NOTEMPTY | Errno::EXIST | Errno::NOTDIR | Errno::LOOP) => {
                    Err(stays(entry, NOT_EMPTY, "it is no empty directory"))
                }
                Err(errno) => Err(failure("remove", &entry.key, errno)),
            }
        };
        entries.iter().enumerate().filter_map(|(position, entry)| Some((position, rmdir(entry).err()?))).collect()
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn list(&self, prefix: &str, depth: Depth, _from: Option<&Cursor>) -> Result<Page, StoreError> {
        let (store, owned) = (self.clone(), prefix.to_owned());
        let walked = tokio::task::spawn_blocking(move || store.walk(&owned, depth)).await;
        walked.unwrap_or_else(|_| Err(failure("read", prefix, Errno::INTR)))
    }

    async fn uploads(&self, _prefix: &str, _from: Option<&Cursor>) -> Result<Page, StoreError> {
        Ok(Page::default())
    }

    fn guards_directories(&self) -> bool {
        true
    }

    async fn delete(&self, entries: &[&Entry]) -> Vec<(usize, StoreError)> {
        let (store, owned) = (self.clone(), entries.iter().copied().cloned().collect::<Vec<_>>());
        let removed = tokio::task::spawn_blocking(move || store.remove(&owned)).await;
        removed.unwrap_or_else(|_| {
            entries.iter().map(|entry| failure("remove", &entry.key, Errno::INTR)).enumerate().collect()
        })
    }

    fn warnings(&self) -> Vec<String> {
        self.unreadable.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }
}

struct DirContents {
    stat: Stat,
    directories: Vec<String>,
    fixed: Vec<Entry>,
}

/// The things in one directory whose names begin with `start`.
fn read(directory: BorrowedFd<'_>, key: &str, start: &str) -> Result<DirContents, Errno> {
    let (mut directories, mut fixed) = (Vec::new(), Vec::new());
    for item in Dir::read_from(directory)? {
        let item = item?;
        let name = item.file_name();
        if matches!(name.to_bytes(), b"." | b"..") || !name.to_bytes().starts_with(start.as_bytes()) {
            continue;
        }
        let stat = match lstat(directory, name) {
            Err(Errno::NOENT) => continue,
            stat => stat?,
        };
        match (FileType::from_raw_mode(stat.st_mode), name.to_str()) {
            (FileType::Directory, Ok(name)) => directories.push([key, name, "/"].concat()),
            (kind, _) => fixed.push(Entry::new(
                [key, &name.to_string_lossy()].concat(),
                Kind::Fixed,
                if kind == FileType::RegularFile { stat.st_size.try_into().unwrap_or(0) } else { 0 },
                modified(&stat),
            )),
        }
    }
    // Dated last, so that a name which came too late to be read shows as a recent write.
    Ok(DirContents { stat: rustix::fs::fstat(directory)?, directories, fixed })
}

fn lstat(directory: BorrowedFd<'_>, name: impl rustix::path::Arg) -> Result<Stat, Errno> {
    rustix::fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW)
}

fn modified(stat: &Stat) -> Option<Timestamp> {
    let milliseconds = i128::from(stat.st_mtime) * 1000 + i128::from(stat.st_mtime_nsec) / 1_000_000;
    Timestamp::from_millisecond(milliseconds.try_into().ok()?).ok()
}

/// `a/b/c/` as `a/b/` and `c`.
fn split(directory: &str) -> (&str, &str) {
    let path = directory.trim_end_matches('/');
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn stays(entry: &Entry, code: &str, why: &str) -> StoreError {
    let diagnostic = Diagnostic::new(format!("{} stays ({code})", Escaped(&entry.key)), why);
    StoreError { code: code.into(), severity: Severity::Lasting, diagnostic }
}

fn too_deep(key: &str, levels: usize) -> StoreError {
    let start = Escaped(&key[..key.floor_char_boundary(200)]);
    let subject = format!(
        "the tree of {start}... is too deep (TooDeep): it is read to a depth of {} levels, and stays",
        levels - 1
    );
    let fix = "no engine makes such a tree, so find what did, and remove it by hand";
    StoreError { code: "TooDeep".into(), severity: Severity::Lasting, diagnostic: Diagnostic::new(subject, fix) }
}

fn failure(verb: &str, path: &str, errno: Errno) -> StoreError {
    let (code, severity, fix) = match errno {
        Errno::NOENT => ("NotFound", Severity::Lasting, "check the path, and that its disk is mounted"),
        Errno::NOTDIR => ("NotADirectory", Severity::Lasting, "name the engine's spill directory"),
        Errno::ACCESS | Errno::PERM => ("PermissionDenied", Severity::Lasting, "run as the engine's own user"),
        Errno::ROFS => ("ReadOnly", Severity::Lasting, "mount the disk for writing"),
        Errno::INTR | Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE => {
            ("Interrupted", Severity::Passing, "try again")
        }
        _ => ("DiskError", Severity::Lasting, "check the disk"),
    };
    let subject = format!("cannot {verb} {} ({code}): {}", Escaped(path), io::Error::from(errno));
    StoreError { code: code.into(), severity, diagnostic: Diagnostic::new(subject, fix) }
}
