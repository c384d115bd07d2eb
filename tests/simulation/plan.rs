//! What a seed chooses before the run begins.

use std::time::Duration;

use fastrand::Rng;
use scratch_reaper::domain::prefix::Scope;
use scratch_reaper::domain::settings::{Settings, Timeouts};
use scratch_reaper::site::{Mode, Options, Site};

use crate::engines::Kind;
use crate::faults::Fault;
use crate::fleet::Member;
use crate::scenes::Scene;
use crate::world::ROOTS;

/// Milliseconds, as a duration or since the start of the run.
pub type Ms = i64;
pub const SECOND: Ms = 1000;
pub const MINUTE: Ms = 60 * SECOND;
pub const HOUR: Ms = 60 * MINUTE;
pub const DAY: Ms = 24 * HOUR;

pub fn ms(duration: Duration) -> Ms {
    duration.as_millis() as Ms
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Route {
    Polled,
    /// Polled, and executors have agents as well.
    Mixed,
    /// An agent beside each coordinator, and beside most executors.
    Agents,
    /// One agent, in the poller's place.
    OneAgent,
    /// Every daemon has the documented script, which sends no view.
    Scripts,
    /// The same without daemon ids, so that host names stand for writers.
    ScriptsWithoutIds,
}

impl Route {
    pub fn is_polled(self) -> bool {
        matches!(self, Self::Polled | Self::Mixed)
    }

    pub fn has_views(self) -> bool {
        !matches!(self, Self::Scripts | Self::ScriptsWithoutIds)
    }
}

/// What the operator has got wrong from the start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mistake {
    /// Another cluster has the same path, and the reaper is not told.
    SharedPath,
    /// Another cluster has the same path, and the reaper hears both.
    TwoClusters,
    /// The reaper hears a cluster that has another path, in place of ours until the calm.
    WrongCluster,
    /// It hears that one as well as ours.
    ExtraCluster,
}

/// Which daemons' `scratch_dirs` show their root.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Naming {
    All,
    Executors,
    None,
}

/// A defect put in on purpose, to show that a check can fail.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sabotage {
    AssumeNothing,
    EmptyLists,
    HideHolds,
    DeleteForeignKeys,
    IgnoreDeletes,
    KeepRows,
    LoseAudit,
    LoseCorrections,
    HideUploadsFromDryRun,
    OneLedger,
    CrossEvents,
    IgnoreTurns,
    HogTurns,
    HideStackPause,
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub seed: u64,
    pub engine: Kind,
    /// Ours, and that of the cluster which spills elsewhere.
    pub roots: [&'static str; 2],
    /// `None` for a stack's only site.
    pub member: Option<Member>,
    pub settings: Settings,
    /// The mode is that of the storm. Afterwards it is always `delete`.
    pub options: Options,
    pub route: Route,
    pub coordinators: usize,
    pub executors: usize,
    pub mistake: Option<Mistake>,
    pub naming: Naming,
    /// The given address is a load balancer's, which routes each request anew.
    pub ingress: bool,
    /// The daemons' own addresses do not resolve.
    pub only_ingress: bool,
    pub versioned: bool,
    pub markers: bool,
    /// Of a hundred daemons, those whose keys name no host.
    pub old_layout: u8,
    pub page: usize,
    /// The longest that a call takes each way, faults aside.
    pub latency: Ms,
    /// Faults begin only before this time, and all end at it.
    pub storm: Ms,
    /// The mean time between two things that happen in the storm.
    pub pace: Ms,
    pub faults: Vec<Fault>,
    /// Staged early, in a storm that is otherwise light.
    pub scene: Option<Scene>,
    /// Told in place of the storm.
    pub timeline: Option<usize>,
    /// When the reaper goes down for a day.
    pub outage: Option<Ms>,
    /// No fault and no operator, and only executors crash: the conditions of the latency goal.
    pub healthy: bool,
    pub sabotage: Option<Sabotage>,
}

impl Plan {
    /// One seed in 200 has the default settings, one in 200 has hundreds of hosts, and one in 20 a day's outage.
    pub fn new(seed: u64) -> Self {
        use Route::*;
        let rng = &mut Rng::with_seed(seed);
        let scene = seed.is_multiple_of(2).then(|| Scene::ALL[(seed / 2) as usize % Scene::ALL.len()]);
        let is_large = seed % 200 == 5;
        let engine = match rng.u8(..20) {
            _ if scene == Some(Scene::MovedName) => Kind::Trino,
            _ if is_large => Kind::Impala,
            0..2 => Kind::Trino,
            2 => Kind::StarRocks,
            3 => Kind::Doris,
            _ => Kind::Impala,
        };
        let routes: &[Route] = match engine {
            Kind::Impala if !is_large => {
                &[Polled, Polled, Polled, Polled, Mixed, Agents, Agents, OneAgent, OneAgent, Scripts, ScriptsWithoutIds]
            }
            Kind::StarRocks => &[Polled, OneAgent],
            Kind::Trino => &[Polled, Polled, OneAgent],
            _ => &[Polled],
        };
        let route = *rng.choice(routes).unwrap();

        let defaults = Settings { polled: route.is_polled(), ..engine.settings() };
        let mut between = |low: Ms, high: Ms| Duration::from_secs(rng.i64(low / SECOND..=high / SECOND) as u64);
        let timeouts = Timeouts {
            query_grace: between(30 * SECOND, 5 * MINUTE),
            host_timeout: between(2 * MINUTE, 7 * MINUTE),
            orphan_age: between(8 * MINUTE, 16 * MINUTE),
            cluster_timeout: Some(between(12 * MINUTE, 24 * MINUTE)),
        };
        let mut settings = Settings { timeouts, ..defaults.clone() };
        let mut options = Options { scan_interval: between(4 * MINUTE, 15 * MINUTE), ..Options::default() };
        let mut storm = rng.i64(20 * MINUTE..40 * MINUTE);
        settings.timeouts.cluster_timeout.take_if(|_| rng.u8(..8) == 0);
        if seed % 200 == 1 {
            (settings, options, storm) = (defaults, Options::default(), rng.i64(HOUR..4 * HOUR));
        }
        options.mode = if rng.u8(..10) == 0 { Mode::DryRun } else { Mode::Delete };
        options.max_delete_rate = rng.choice([0, 2000, 2000, 500, 4, 1]).unwrap();
        options.hold_limit = rng.choice([3, 8, 30, 3000, 3000]).unwrap();

        let mistake = match rng.u8(..16) {
            // Host names cannot tell two clusters apart, and scripts' heartbeats are all one cluster's.
            _ if route == ScriptsWithoutIds => None,
            _ if scene == Some(Scene::QuietUnknownWriter) => Some(Mistake::SharedPath),
            0..2 => Some(Mistake::SharedPath),
            _ if route == Scripts => None,
            _ if scene == Some(Scene::SilentCluster) => Some(Mistake::TwoClusters),
            2..4 => Some(Mistake::TwoClusters),
            4 => Some(Mistake::WrongCluster),
            5 => Some(Mistake::ExtraCluster),
            _ => None,
        };
        let ingress = rng.u8(..4) == 0;
        let (outage, share) = ((seed % 20 == 3).then(|| rng.i64(0..storm)), rng.u8(2..7));
        Self {
            seed,
            engine,
            roots: ROOTS,
            member: None,
            settings,
            options,
            route,
            coordinators: if engine == Kind::Trino {
                1 + usize::from(ingress)
            } else {
                rng.choice([1, 2, 2, 3]).unwrap()
            },
            executors: if is_large { rng.usize(150..300) } else { rng.usize(1..=4) },
            mistake,
            naming: rng.choice([Naming::All, Naming::All, Naming::Executors, Naming::None]).unwrap(),
            ingress,
            only_ingress: ingress && engine == Kind::Impala && rng.bool(),
            versioned: rng.u8(..4) == 0,
            markers: rng.u8(..3) == 0,
            old_layout: rng.choice([0, 0, 50, 100]).unwrap(),
            page: rng.choice([2, 5, 20, 1000, 1000]).unwrap(),
            latency: rng.choice([5, 30, 200]).unwrap(),
            storm: storm + outage.map_or(0, |_| DAY),
            pace: storm / rng.i64(if scene.is_some() { 4..15 } else { 20..55 }),
            faults: Fault::ALL.into_iter().filter(|_| rng.u8(..10) < share).collect(),
            scene,
            timeline: None,
            outage,
            healthy: false,
            sabotage: None,
        }
    }

    pub fn scope(&self, root: usize) -> Scope {
        self.engine.scope(self.roots[root])
    }

    pub fn site(&self, root: usize, mode: Mode) -> Site {
        let mut site = self.engine.site(self.roots[root]);
        (site.settings, site.options) = (self.settings.clone(), Options { mode, ..self.options.clone() });
        site
    }

    pub fn healthy(seed: u64) -> Self {
        let route = [Route::Polled, Route::Agents, Route::OneAgent, Route::Scripts][seed as usize % 4];
        Self {
            engine: Kind::Impala,
            settings: Settings { polled: route.is_polled(), ..Settings::default() },
            options: Options { mode: Mode::Delete, ..Options::default() },
            route,
            executors: 4,
            coordinators: 1 + seed as usize / 4 % 3,
            mistake: None,
            naming: Naming::All,
            page: 1000,
            storm: 30 * MINUTE,
            pace: MINUTE,
            faults: Vec::new(),
            scene: None,
            outage: None,
            healthy: true,
            ..Self::new(seed)
        }
    }
}
