//! What stays the same throughout a run: the engine, the daemons, the timeouts, and the product's names for them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use scratch_reaper::engine::registry;

use crate::domain::guard::uses;
use crate::domain::heartbeat::Member;
use crate::domain::id::QueryId;
use crate::domain::liveness::RECENT;
use crate::domain::prefix::{Found, Layout, Prefix, Root, Scope};
use crate::domain::settings::{Settings, Timeouts};
use crate::domain::time::MINUTE;

/// A moment or a span, in units of `RECENT / Times::recent`. The moment 0 is "never".
pub type Time = u16;
pub type Id = usize;
pub type Query = usize;
/// A bit for each daemon.
pub type Daemons = u8;
/// A bit for each `Shape::query_bit`.
pub type Queries = u64;

pub const DAEMONS: usize = 8;
pub const SOURCES: usize = 3;
pub const ROOTS: usize = 2;
/// The cluster that has our host names and spills elsewhere. All others spill in the site.
pub const FOREIGN: u8 = 9;
/// The most queries that run. The numbers from here on stand for other things.
pub const RUNS: Query = 4;
/// Any short query that has ended.
pub const OTHER: Query = RUNS;
/// No query, but the directory marker of its writer's host.
pub const MARKER: Query = RUNS + 1;
/// A query that has ended and never spilled. Its id shows whose list Trino gives.
pub const SMALL_TALK: Query = RUNS + 2;

pub fn bits(mask: impl Into<u64>) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(mask.into()), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Impala,
    Trino,
    /// Its lists omit queries at will, and its scratch outlives its writer.
    Loose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Polled,
    /// Agents push, with views.
    Pushed,
    /// Scripts push, without views.
    Scripts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    Ids,
    /// A custom layout, whose keys name only the host.
    KeysWithoutIds,
    HeartbeatsWithoutIds,
}

#[derive(Clone, Copy, Debug)]
pub struct Daemon {
    pub cluster: u8,
    pub is_coordinator: bool,
    /// The address or heartbeat item that may lead to it.
    pub source: Option<usize>,
    pub root: usize,
    pub starts_later: bool,
}

pub fn coordinator(cluster: u8, source: Option<usize>) -> Daemon {
    Daemon { cluster, is_coordinator: true, source, root: 0, starts_later: false }
}

pub fn executor(cluster: u8) -> Daemon {
    Daemon { is_coordinator: false, ..coordinator(cluster, None) }
}

#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub recent: Time,
    pub query_grace: Time,
    pub host_timeout: Time,
    pub orphan_age: Time,
    pub cluster_timeout: Time,
}

pub struct Shape {
    pub engine: Engine,
    pub route: Route,
    pub naming: Naming,
    pub times: Times,
    pub daemons: Vec<Daemon>,
    pub settings: Settings,
    pub roots: [Root; ROOTS],
    pub members: Vec<Arc<Member>>,
    /// By `query_bit`.
    pub query_ids: Vec<QueryId>,
    /// By writer and query.
    pub prefixes: Vec<[Prefix; OTHER + 1]>,
    unit: Duration,
}

impl Shape {
    pub fn new(engine: Engine, route: Route, naming: Naming, times: [Time; 5], daemons: &[Daemon]) -> Self {
        let [recent, query_grace, host_timeout, orphan_age, cluster_timeout] = times;
        let unit = RECENT / u32::from(recent);
        let timeouts = Timeouts {
            // A view may be a minute older than the end of the grace. So that minute counts as one unit.
            query_grace: unit * u32::from(query_grace - 1) + MINUTE,
            host_timeout: unit * u32::from(host_timeout),
            orphan_age: unit * u32::from(orphan_age),
            cluster_timeout: Some(unit * u32::from(cluster_timeout)),
        };
        let mut traits = registry::Engine::named(engine.name()).unwrap().traits;
        traits.keys_name_daemon = naming != Naming::KeysWithoutIds;
        traits.private_scratch &= naming != Naming::KeysWithoutIds;
        let mut shape = Self {
            engine,
            route,
            naming,
            times: Times { recent, query_grace, host_timeout, orphan_age, cluster_timeout },
            daemons: daemons.to_vec(),
            settings: Settings { timeouts, engine: traits, polled: route == Route::Polled, ..Settings::default() },
            roots: ["a", "b"].map(|path| Root::s3("s", path).unwrap()),
            members: Vec::new(),
            query_ids: Vec::new(),
            prefixes: Vec::new(),
            unit,
        };
        let spell = |bit: usize| match engine {
            Engine::Trino => format!("{}_d{}", bit / DAEMONS + 1, bit % DAEMONS),
            _ => (bit / DAEMONS + 1).to_string(),
        };
        shape.query_ids = (0..(SMALL_TALK + 1) * DAEMONS).map(|bit| QueryId::new(&spell(bit))).collect();
        shape.members = shape.ids().map(|id| Arc::new(shape.member(id))).collect();
        shape.prefixes = shape.ids().map(|id| std::array::from_fn(|query| shape.prefix(query, id))).collect();
        shape
    }

    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.daemons.len()
    }

    /// Only a file's writer reads it.
    pub fn has_private_scratch(&self) -> bool {
        self.engine == Engine::Impala && self.naming != Naming::KeysWithoutIds
    }

    /// The engine cannot show where it spills, or this daemon spills under that root.
    pub fn may_spill_under(&self, id: Id, root: usize) -> bool {
        self.engine != Engine::Impala || self.daemons[id].cluster != FOREIGN && self.daemons[id].root == root
    }

    /// Trino's query ids end in the coordinator's.
    pub fn query_bit(&self, query: Query, coordinator: Id) -> usize {
        query * DAEMONS + if self.engine == Engine::Trino { coordinator } else { 0 }
    }

    pub fn span(&self, span: Time) -> Duration {
        self.unit * u32::from(span)
    }

    pub fn timestamp(&self, at: Time) -> Timestamp {
        Timestamp::from_second(self.unit.as_secs() as i64 * i64::from(at)).unwrap()
    }

    pub fn time(&self, at: Timestamp) -> Time {
        (at.as_second() as u32 / self.unit.as_secs() as u32) as Time
    }

    /// All clusters use the same host names, as far as the assumptions allow.
    pub fn host(&self, id: Id) -> usize {
        let cluster = self.daemons[id].cluster;
        let rank = self.daemons[..id].iter().filter(|peer| peer.cluster == cluster).count();
        let needs_own = self.naming == Naming::HeartbeatsWithoutIds && cluster != FOREIGN;
        rank + if needs_own && uses("1: a daemon with no id has its own host name") {
            DAEMONS * usize::from(cluster)
        } else {
            0
        }
    }

    fn member(&self, id: Id) -> Member {
        let Daemon { cluster, is_coordinator, root, .. } = self.daemons[id];
        // A namesake with no id is told from ours by nothing else.
        let must_show_root = cluster == FOREIGN && self.naming != Naming::Ids;
        let shows_root = self.engine == Engine::Impala && (!is_coordinator || must_show_root);
        let root = if cluster == FOREIGN { Root::s3("s", "z").unwrap() } else { self.roots[root].clone() };
        Member {
            id: (self.naming != Naming::HeartbeatsWithoutIds).then(|| format!("d{id}")),
            host: format!("h{}", self.host(id)),
            port: Some(id as u16),
            coordinator: is_coordinator,
            url: (is_coordinator && self.route == Route::Polled).then(|| id.to_string()),
            spills_to: shows_root.then(|| Arc::new(root)),
        }
    }

    fn prefix(&self, query: Query, writer: Id) -> Prefix {
        let name = format!("{query}.{writer}/");
        let found = Found {
            len: name.len(),
            query: self.query_ids[self.query_bit(query, writer)].clone(),
            host: (self.engine != Engine::Trino).then(|| self.members[writer].host.clone()),
            daemon: (self.naming != Naming::KeysWithoutIds).then(|| format!("d{writer}")),
        };
        let scope = Scope { root: self.roots[self.daemons[writer].root].clone(), layout: Arc::new(OnePrefix(found)) };
        scope.prefix_of(&[scope.root.path(), &name].concat()).unwrap()
    }
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Impala => "impala",
            Self::Trino => "trino",
            Self::Loose => "starrocks",
        }
    }
}

/// Only a layout can make a `Prefix`. Reading keys is not what is checked here.
#[derive(Debug)]
struct OnePrefix(Found);

impl Layout for OnePrefix {
    fn engine(&self) -> &'static str {
        "model"
    }

    fn find(&self, _: &str) -> Option<Found> {
        Some(self.0.clone())
    }

    fn fits(&self, _: &str, _: &str) -> bool {
        true
    }

    fn key_test(&self) -> Option<&str> {
        None
    }

    fn query_id(&self, word: &str) -> Option<QueryId> {
        Some(QueryId::new(word))
    }

    fn names_daemon(&self) -> bool {
        self.0.daemon.is_some()
    }
}
