//! Roots, layouts and prefixes: which keys are scratch, and whose.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::BadInput;
use super::id::QueryId;
use super::text::Escaped;

/// A canary's key below the root, with `?` for each random hex digit.
const CANARY_SHAPE: &str = "canary-????????????????????????????????/scratch-reaper-canary";

/// No local path is longer, and no key in S3.
const LONGEST_PATH: usize = 4096;

/// Where an engine keeps scratch: a directory in a bucket or on a local disk, or the top of a bucket, which
/// `Engine::check_root` allows for few layouts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Root {
    bucket: Option<String>,
    path: String,
}

impl Root {
    /// Slashes at the ends of `path`, and doubled ones, are dropped, as Hadoop's paths drop them.
    pub fn s3(bucket: &str, path: &str) -> Result<Self, BadInput> {
        let shown = Escaped(bucket);
        if bucket.is_empty() || !bucket.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b)) {
            return Err(BadInput(format!(
                "`{shown}` is no bucket name: write s3://bucket/path, with no port or login"
            )));
        }
        Ok(Self { bucket: Some(bucket.into()), path: directory(path)? })
    }

    pub fn local(path: &str) -> Result<Self, BadInput> {
        match directory(path)? {
            below if path.starts_with('/') && !below.is_empty() => Ok(Self { bucket: None, path: format!("/{below}") }),
            _ => Err(BadInput(format!(
                "`{}` cannot be a root: give an absolute path, as in file:///disk1/spill",
                Escaped(path)
            ))),
        }
    }

    /// `None` for a local directory.
    pub fn bucket(&self) -> Option<&str> {
        self.bucket.as_deref()
    }

    /// What every key under the root starts with. It ends in `/`, or is empty at the top of a bucket. A local one
    /// starts with `/` too.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Other data is at home there: it is not listed, not reported, and no sign of the cluster's life.
    pub fn is_top(&self) -> bool {
        self.path.is_empty()
    }

    /// The directories that it lies in, from the top down.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let ends = [0].into_iter().chain(self.path.match_indices('/').map(|(slash, _)| slash + 1));
        let above = ends.take_while(|&end| end < self.path.len());
        above.map(|end| Self { bucket: self.bucket.clone(), path: self.path[..end].into() })
    }

    pub fn url(&self) -> String {
        match &self.bucket {
            Some(bucket) => format!("s3://{bucket}/{}", self.path),
            None => format!("file://{}", self.path),
        }
    }
}

/// One of S3 Express has no versions and no events, and lists only whole directories.
pub fn is_directory_bucket(name: &str) -> bool {
    name.ends_with("--x-s3")
}

/// Whether one lies in the other, or they are the same.
pub fn overlap(a: &Root, b: &Root) -> bool {
    a.bucket() == b.bucket() && (a.path().starts_with(b.path()) || b.path().starts_with(a.path()))
}

/// Whether a daemon whose `scratch_dirs` has the root `named` spills under `root`. With a custom layout, `root` may be
/// above or below Impala's own directory.
pub fn leads_to(named: &Root, root: &Root) -> bool {
    let is_impalas = root.path().rsplit('/').nth(1) == Some("impala-scratch");
    if is_impalas { named == root } else { overlap(named, root) }
}

pub fn common_key_prefix<'k>(a: &'k str, b: &str) -> &'k str {
    &a[..a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count())]
}

fn directory(path: &str) -> Result<String, BadInput> {
    if path.len() > LONGEST_PATH {
        return Err(BadInput(format!("a root's path has more than {LONGEST_PATH} bytes: give the path alone")));
    }
    let names = path.split('/').filter(|name| !name.is_empty());
    if names.clone().any(|name| matches!(name, "." | "..")) {
        return Err(BadInput(format!("`{}` has `.` or `..` in it: write the path out", Escaped(path))));
    }
    Ok(names.flat_map(|name| [name, "/"]).collect())
}

impl Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(&self.url()).fmt(f)
    }
}

/// What a layout reads from the start of a key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Found {
    /// The length in bytes of the prefix below the root, with its closing `/`.
    pub len: usize,
    pub query: QueryId,
    pub host: Option<String>,
    /// Spelled as heartbeats spell it.
    pub daemon: Option<String>,
}

/// How keys under a root name their query, host and daemon.
pub trait Layout: Debug + Send + Sync {
    /// The name of the engine whose scratch this is.
    fn engine(&self) -> &'static str;

    fn find(&self, below_root: &str) -> Option<Found>;

    /// Whether a key is one that the engine writes. `prefix` is what `find` has read of it, and `rest` is what follows:
    /// nothing, for the prefix's own marker. One key that does not fit keeps its whole prefix.
    fn fits(&self, prefix: &str, rest: &str) -> bool;

    /// Names the test that `fits` applies, so that what has passed another is not taken on trust. `None` if every key
    /// fits, which is right only where a prefix's name can be nothing but scratch.
    fn key_test(&self) -> Option<&str>;

    /// Whether anyone has said what the keys in a prefix look like. If not, no object is scratch.
    fn describes_files(&self) -> bool {
        true
    }

    /// The name of the files that vouch for others: a reader that finds one takes what lies beside it for complete.
    /// All of a query's go before any of its data, so that a wrong delete fails the query and changes no result.
    fn voucher(&self) -> Option<&'static str> {
        None
    }

    /// The host, if the key is exactly a host's directory.
    fn host_directory<'k>(&self, _below_root: &'k str) -> Option<&'k str> {
        None
    }

    /// At the top of a bucket the sweeper may delete only keys that look like the engine's. A layout that is allowed
    /// there gives its canary such a look, so that it proves the very right that scratch needs.
    fn canary_shape(&self) -> &'static str {
        CANARY_SHAPE
    }

    /// Reads a whole query id in any usual spelling.
    fn query_id(&self, word: &str) -> Option<QueryId>;

    /// Reads a whole daemon id in any usual spelling.
    fn daemon_id(&self, word: &str) -> Option<String> {
        Some(word.into())
    }

    /// Whether keys carry a daemon id. If not, host names stand in for one.
    fn names_daemon(&self) -> bool;
}

/// One query's directory from one writer. Only a [`Scope`] makes one, so it lies below a root and ends in `/`.
/// Prefixes sort as their keys do.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix(Arc<(Box<str>, Arc<Names>)>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Names {
    query: QueryId,
    host: Option<Box<str>>,
    daemon: Option<Box<str>>,
}

impl Prefix {
    fn new(key: String, Found { query, host, daemon, .. }: Found) -> Self {
        let names = Names { query, host: host.map(Into::into), daemon: daemon.map(Into::into) };
        Self(Arc::new((key.into(), names.into())))
    }

    /// The whole key, with the root's path.
    pub fn key(&self) -> &str {
        &self.0.0
    }

    pub fn query(&self) -> &QueryId {
        &self.0.1.query
    }

    pub fn host(&self) -> Option<&str> {
        self.0.1.host.as_deref()
    }

    pub fn daemon(&self) -> Option<&str> {
        self.0.1.daemon.as_deref()
    }

    /// Lets go of its own copy of the names, if the other has the same. One of Trino's queries has thousands of prefixes.
    pub fn share_names_with(&mut self, other: &Self) {
        let is_same = self.0.1 == other.0.1 && self.query().as_str() == other.query().as_str();
        if let Some((_, names)) = Arc::get_mut(&mut self.0).filter(|_| is_same) {
            names.clone_from(&other.0.1);
        }
    }
}

impl Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(self.key()).fmt(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Place {
    Outside,
    /// The root's own directory marker.
    Root,
    /// The directory marker of this host.
    HostDirectory(String),
    Foreign,
    /// What `doctor --canary` writes.
    Canary,
    Prefix(Prefix),
}

/// `None` unless the key is in a canary's directory. Anything else that is put there is foreign.
fn canary_place(shape: &str, below_root: &str) -> Option<Place> {
    let ((directory_shape, file), (directory, rest)) = (shape.split_once('/')?, below_root.split_once('/')?);
    let fits = |(shape, byte)| if shape == b'?' { matches!(byte, b'0'..=b'9' | b'a'..=b'f') } else { shape == byte };
    let is_ours = directory.len() == directory_shape.len() && directory_shape.bytes().zip(directory.bytes()).all(fits);
    // Some stores show a marker for each directory.
    is_ours.then(|| if rest == file || rest.is_empty() { Place::Canary } else { Place::Foreign })
}

/// A root with its layout.
#[derive(Debug, Clone)]
pub struct Scope {
    pub root: Root,
    pub layout: Arc<dyn Layout>,
}

impl Scope {
    pub fn locate(&self, key: &str) -> Place {
        let Some(below) = key.strip_prefix(self.root.path()) else { return Place::Outside };
        if below.is_empty() {
            return Place::Root;
        }
        if let Some(place) = canary_place(self.layout.canary_shape(), below) {
            return place;
        }
        match self.layout.find(below) {
            // Checked here, whatever the layout says: `host1` without its slash would take `host10` with it.
            Some(found) => match below.get(..found.len).filter(|name| name.ends_with('/') && !name.starts_with('/')) {
                Some(name) => Place::Prefix(Prefix::new([self.root.path(), name].concat(), found)),
                None => Place::Foreign,
            },
            None => self.layout.host_directory(below).map_or(Place::Foreign, |host| Place::HostDirectory(host.into())),
        }
    }

    /// Whether this key is scratch of this prefix. That it starts with the prefix is not enough.
    pub fn fits(&self, prefix: &Prefix, key: &str) -> bool {
        let parts = prefix.key().strip_prefix(self.root.path()).zip(key.strip_prefix(prefix.key()));
        !self.lacks_files() && parts.is_some_and(|(name, rest)| self.layout.fits(name, rest))
    }

    /// Whether all is kept for want of a pattern of files. A local disk needs none: only empty directories go there.
    pub fn lacks_files(&self) -> bool {
        self.root.bucket().is_some() && !self.layout.describes_files()
    }

    /// The prefix that holds this key, if any.
    pub fn prefix_of(&self, key: &str) -> Option<Prefix> {
        match self.locate(key) {
            Place::Prefix(prefix) => Some(prefix),
            _ => None,
        }
    }
}
