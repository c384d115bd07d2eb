//! Stories in which a single guard stands between a running query and a delete, and which a storm seldom tells.
//!
//! Each stays within what docs/safety.md promises, so no assumption has to cut in. The seed chooses every timing.

use std::ops::Range;
use std::time::Duration;

use scratch_reaper::domain::heartbeat::{Content, Heartbeat, Member, Pushed, QueryList};
use scratch_reaper::domain::settings::{Settings, Timeouts};
use scratch_reaper::site::{Mode, Options};

use crate::cluster::{Daemon, ELSEWHERE, OURS, SECOND_CLUSTER};
use crate::engines::Kind;
use crate::faults::Fault;
use crate::plan::{MINUTE, Mistake, Ms, Naming, Plan, Route, SECOND};
use crate::world::{Event, World};

const END: Ms = 40 * MINUTE;
/// A day or a week within which even an idle query keeps to the third assumption.
const BEYOND_THE_END: Duration = Duration::from_mins(45);

pub type Act = fn(&mut World);

pub struct Timeline {
    pub name: &'static str,
    route: Route,
    /// Changes one coordinator of Impala and one executor, with timeouts of 2, 6, 12 and 18 minutes.
    tune: fn(&mut Plan),
    /// What happens, in each of these minutes.
    acts: &'static [(Range<Ms>, Act)],
}

fn two_coordinators(plan: &mut Plan) {
    plan.coordinators = 2;
}

fn two_clusters(plan: &mut Plan) {
    plan.mistake = Some(Mistake::TwoClusters);
}

pub const ALL: &[Timeline] = &[
    Timeline {
        name: "a new coordinator's heartbeats are unreadable",
        route: Route::Scripts,
        tune: |_| {},
        acts: &[(5..6, |world| {
            let new = world.start_daemon("c9".into(), true, OURS);
            world.daemons[new].agent_down_until = END;
            world.push("c9", Content::Unreadable("format 2".into()));
            world.run_queries(new);
        })],
    },
    Timeline {
        name: "every heartbeat turns unreadable, so that none is seen to change",
        route: Route::Scripts,
        tune: |_| {},
        acts: &[
            (5..6, |world| world.daemons.iter_mut().for_each(|daemon| daemon.agent_down_until = END)),
            (6..7, |world| ["c0", "e1"].into_iter().for_each(|host| world.push(host, Content::Unreadable("?".into())))),
            (7..8, |world| world.run_queries(0)),
        ],
    },
    Timeline {
        name: "a cluster's only heartbeat is unreadable, and when it is mended another coordinator is still silent",
        route: Route::Scripts,
        tune: |plan| (plan.coordinators, plan.settings.timeouts.cluster_timeout) = (2, Some(BEYOND_THE_END)),
        acts: &[
            (5..6, |world| world.daemons.iter_mut().for_each(|daemon| daemon.agent_down_until = 30 * MINUTE)),
            (6..7, |world| world.push("c0", Content::Unreadable("?".into()))),
            (7..8, |world| world.run_queries(1)),
            (7..8, |world| world.daemons[1].agent_down_until = END),
        ],
    },
    Timeline {
        name: "a writer's agent reports trouble under another name",
        route: Route::Scripts,
        tune: |_| {},
        acts: &[
            (4..5, |world| world.run_unlisted_queries()),
            (6..7, |world| world.daemons[1].agent_down_until = END),
            (6..30, |world| world.push("agent", Content::Trouble("401".into()))),
            (30..31, |world| world.daemons[1].agent_down_until = 0),
        ],
    },
    Timeline {
        name: "a given coordinator is cut off from the start",
        route: Route::Polled,
        tune: two_coordinators,
        acts: &[(0..1, |world| {
            world.given_coordinators = 2;
            world.cut_off(1, 5 * MINUTE);
            world.run_queries(1);
        })],
    },
    Timeline {
        name: "a coordinator that spills stops pushing",
        route: Route::Scripts,
        tune: |plan| {
            (plan.coordinators, plan.executors) = (2, 0);
            plan.settings.timeouts.cluster_timeout = Some(BEYOND_THE_END);
        },
        acts: &[(5..6, |world| world.daemons[1].agent_down_until = END), (6..12, |world| world.run_queries(1))],
    },
    Timeline {
        name: "a coordinator is cut off during an outage of the poller, and for a while after it",
        route: Route::Polled,
        tune: two_coordinators,
        acts: &[
            (3..4, |world| world.run_queries(1)),
            (8..9, |world| world.begin_until(Fault::PollerDown, 12 * MINUTE)),
            (8..9, |world| world.cut_off(1, 17 * MINUTE + 30 * SECOND)),
        ],
    },
    Timeline {
        name: "a coordinator misses two rounds that are a host timeout apart from the last",
        route: Route::Polled,
        tune: |plan| (plan.coordinators, plan.settings.timeouts.host_timeout) = (2, Duration::from_secs(120)),
        acts: &[
            (3..4, |world| world.run_queries(1)),
            (8..9, |world| world.begin_until(Fault::PollerDown, 9 * MINUTE)),
            (8..9, |world| world.cut_off(1, 10 * MINUTE + 50 * SECOND)),
        ],
    },
    Timeline {
        name: "the address leads to a namesake that spills elsewhere",
        route: Route::Polled,
        tune: |plan| plan.naming = Naming::All,
        acts: &[(3..4, |world| world.run_queries(0)), (6..7, |world| world.begin_until(Fault::Misrouted, END))],
    },
    Timeline {
        name: "the ingress leads to an unproven cluster with other names",
        route: Route::Polled,
        tune: |plan| (plan.ingress, plan.only_ingress) = (true, true),
        acts: &[
            (3..4, |world| world.run_queries(0)),
            (6..7, |world| {
                world.begin_until(Fault::Misrouted, 21 * MINUTE);
                world.daemons.iter_mut().filter(|daemon| !daemon.is_ours()).for_each(|daemon| daemon.host += "x");
            }),
        ],
    },
    Timeline {
        name: "one cluster restarts while another with the same host names is silent",
        route: Route::Polled,
        tune: two_clusters,
        acts: &[
            (3..4, |world| world.run_queries(world.coordinator_of(SECOND_CLUSTER))),
            (6..7, |world| world.cut_cluster_off(SECOND_CLUSTER, 21 * MINUTE)),
            (8..9, |world| [0, 1].into_iter().for_each(|daemon| world.crash(daemon))),
            (8..9, |world| [0, 1].into_iter().for_each(|daemon| world.restart(daemon))),
        ],
    },
    Timeline {
        name: "two clusters push under one name, and one falls silent",
        route: Route::Agents,
        tune: two_clusters,
        acts: &[
            (0..1, |world| world.daemons[2].host = "c0".into()),
            (6..7, |world| world.run_queries(2)),
            (10..11, |world| world.cut_cluster_off(SECOND_CLUSTER, 21 * MINUTE)),
        ],
    },
    Timeline {
        name: "a writer outlives its agent, and then no views come",
        route: Route::Mixed,
        tune: |plan| plan.executors = 2,
        acts: &[
            (3..4, |world| world.daemons[1].agent_down_until = END),
            (9..10, |world| world.run_unlisted_queries()),
            (12..13, |world| world.daemons[0].mute_until = END),
            (12..13, |world| world.daemons[2].agent_down_until = END),
            (12..40, |world| world.push("e10", Content::Heartbeat(world.script_of(2, None)))),
        ],
    },
    Timeline {
        name: "most hosts stop pushing together, and come back one by one",
        route: Route::Scripts,
        tune: |plan| plan.executors = 4,
        acts: &[
            (4..5, |world| world.run_unlisted_queries()),
            (7..8, |world| world.daemons[1..].iter_mut().for_each(|daemon| daemon.agent_down_until = 14 * MINUTE)),
            (7..8, |world| world.daemons[1].agent_down_until = 17 * MINUTE),
        ],
    },
    Timeline {
        name: "one list that leaves the queries out is pushed under two names",
        route: Route::Scripts,
        tune: |_| {},
        acts: &[
            (3..4, |world| world.run_queries(0)),
            (7..8, |world| world.daemons[0].agent_down_until = 12 * MINUTE),
            (9..10, |world| {
                let list = QueryList::default();
                let content = Content::Heartbeat(world.script_of(0, Some(list)));
                ["c0", "c0 again"].into_iter().for_each(|name| world.push(name, content.clone()));
            }),
        ],
    },
    Timeline {
        name: "the path is changed to another cluster's, and ours is no longer heard",
        route: Route::Polled,
        tune: |_| {},
        acts: &[
            (0..1, World::found_elsewhere),
            (3..4, |world| world.run_queries(world.coordinator_of(ELSEWHERE))),
            (6..7, |world| world.cut_cluster_off(OURS, END)),
            (7..8, |world| world.at(world.now, Event::SetRoot(1))),
        ],
    },
    Timeline {
        name: "Doris never lists a query whose backend is heard",
        route: Route::ScriptsWithoutIds,
        tune: |plan| {
            plan.use_engine(Kind::Doris);
            (plan.settings.engine.private_scratch, plan.settings.timeouts.orphan_age) = (true, BEYOND_THE_END);
        },
        acts: &[
            (4..5, |world| world.run_queries(0)),
            (4..5, |world| world.queries.iter_mut().for_each(|query| query.filtered = true)),
            (30..31, |world| world.crash(1)),
        ],
    },
    Timeline {
        name: "a Trino drains, and another that shares its spool gives no list",
        route: Route::Polled,
        tune: |plan| {
            plan.use_engine(Kind::Trino);
            (plan.mistake, plan.settings.timeouts.cluster_timeout) = (Some(Mistake::TwoClusters), None);
        },
        acts: &[
            (0..1, |world| world.run_queries(1)),
            (3..4, |world| world.daemons[1].listless_until = END),
            (4..5, |world| world.run_queries(0)),
            (7..8, |world| world.move_name(0)),
            (7..8, |world| world.run_queries(2)),
        ],
    },
    Timeline {
        name: "another cluster on the path is noticed, and then only waits",
        route: Route::Polled,
        tune: |plan| plan.mistake = Some(Mistake::SharedPath),
        acts: &[(3..9, |world| world.run_queries(world.coordinator_of(SECOND_CLUSTER)))],
    },
    Timeline {
        name: "a writer that is cut off goes on writing, and its events are lost",
        route: Route::Polled,
        tune: |plan| plan.options.scan_interval = Duration::from_secs(3600),
        acts: &[
            (4..5, |world| world.run_unlisted_queries()),
            (6..7, |world| world.cut_off(1, 20 * MINUTE)),
            (6..7, |world| world.begin_until(Fault::EventsLost, END)),
            (6..20, |world| world.run_queries(0)),
        ],
    },
    Timeline {
        name: "a Trino that drains goes on writing, and its events are lost",
        route: Route::Polled,
        tune: |plan| {
            plan.use_engine(Kind::Trino);
            plan.options.scan_interval = Duration::from_secs(3600);
        },
        acts: &[
            (3..4, |world| world.run_queries(0)),
            (6..7, |world| world.move_name(0)),
            (6..7, |world| world.run_queries(1)),
            (6..7, |world| world.begin_until(Fault::EventsLost, END)),
            (6..40, |world| _ = world.start_long_query(0, 0)),
        ],
    },
    Timeline {
        name: "a cluster restarts while the reaper is down, and its new coordinator refuses our login",
        route: Route::Agents,
        tune: |_| {},
        acts: &[
            (5..6, |world| world.begin_until(Fault::ReaperDown, 12 * MINUTE)),
            (6..7, |world| [0, 1].into_iter().for_each(|daemon| world.crash(daemon))),
            (7..8, |world| world.restart(1)),
            (7..8, |world| world.restart_refusing(0, END)),
        ],
    },
    Timeline {
        name: "the agents of a cluster that spills elsewhere push, while ours cannot",
        route: Route::Agents,
        tune: |plan| (plan.mistake, plan.naming) = (Some(Mistake::ExtraCluster), Naming::All),
        acts: &[(4..5, |world| world.run_unlisted_queries()), (6..7, |world| world.cut_cluster_off(OURS, 22 * MINUTE))],
    },
    Timeline {
        name: "a gateway routes each request to either of two Trinos",
        route: Route::Polled,
        tune: |plan| {
            plan.use_engine(Kind::Trino);
            (plan.coordinators, plan.ingress) = (2, true);
        },
        acts: &[(1..2, |world| [0, 1].into_iter().for_each(|trino| world.run_queries(trino)))],
    },
    Timeline {
        name: "a coordinator has no script, and its queries are idle for less than the orphan age",
        route: Route::Scripts,
        tune: |plan| (plan.coordinators, plan.settings.timeouts.orphan_age) = (2, BEYOND_THE_END),
        acts: &[(0..1, |world| world.daemons[1].agent_down_until = END), (5..6, |world| world.run_queries(1))],
    },
];

impl Plan {
    pub fn timeline(index: usize, seed: u64) -> Self {
        let (route, minutes) = (ALL[index].route, |minutes: u64| Duration::from_secs(60 * minutes));
        let timeouts = Timeouts {
            query_grace: minutes(2),
            host_timeout: minutes(6),
            orphan_age: minutes(12),
            cluster_timeout: Some(minutes(18)),
        };
        let mut plan = Self {
            seed,
            settings: Settings { timeouts, polled: route.is_polled(), ..Kind::Impala.settings() },
            options: Options { mode: Mode::Delete, scan_interval: minutes(4), ..Options::default() },
            route,
            coordinators: 1,
            executors: 1,
            naming: Naming::None,
            ingress: false,
            only_ingress: false,
            storm: END,
            healthy: false,
            timeline: Some(index),
            ..Self::healthy(seed)
        };
        (ALL[index].tune)(&mut plan);
        plan
    }

    fn use_engine(&mut self, engine: Kind) {
        (self.engine, self.settings.engine) = (engine, engine.settings().engine);
    }
}

impl World {
    pub fn tell(&mut self, timeline: &Timeline) {
        for (minutes, act) in timeline.acts {
            minutes.clone().for_each(|minute| self.at(minute * MINUTE, Event::Act(*act)));
        }
    }

    fn coordinator_of(&self, cluster: usize) -> usize {
        self.living(|daemon| daemon.cluster == cluster && daemon.coordinator)[0]
    }

    fn cut_cluster_off(&mut self, cluster: usize, until: Ms) {
        self.living(|daemon| daemon.cluster == cluster).into_iter().for_each(|daemon| self.cut_off(daemon, until));
    }

    fn run_queries(&mut self, coordinator: usize) {
        (0..3).for_each(|_| _ = self.start_long_query(coordinator, END - 5 * MINUTE));
    }

    /// The coordinator gives no list any more, so that only their writers' signs of life protect them.
    fn run_unlisted_queries(&mut self) {
        self.daemons[0].listless_until = END;
        self.run_queries(0);
    }

    fn script_of(&self, daemon: usize, queries: Option<QueryList>) -> Heartbeat {
        let Daemon { id, host, coordinator, .. } = self.daemons[daemon].clone();
        let daemon = Member { id: Some(id), host, coordinator, ..Member::default() };
        Heartbeat { daemon, queries, ..Heartbeat::default() }
    }

    fn push(&mut self, name: &str, content: Content) {
        let pushed = Pushed { name: name.into(), beat: self.now.to_string(), content };
        let item = self.item_of(pushed);
        self.store_push(item);
    }
}
