//! Faults in the combinations that bring a running query close to a rule, which chance alone seldom does. Each lasts
//! about as long as the rule waits, so that some runs stay just within an assumption and others come up against it.

use std::time::Duration;

use crate::cluster::{ELSEWHERE, OURS, SECOND_CLUSTER};
use crate::engines::Kind;
use crate::faults::Fault;
use crate::plan::{MINUTE, Ms, Route, SECOND, ms};
use crate::world::{Event, Time, World, note};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scene {
    NewCoordinator,
    LostCoordinator,
    SilentWriter,
    SilentCrowd,
    QuietUnknownWriter,
    LongBreak,
    /// It is in no view, not even its own, and answers all the while.
    UnlistedCoordinator,
    /// It is in no view, and misses a round or two.
    ForgottenCoordinator,
    /// It is in no view, and refuses our login or shows no list.
    RefusingCoordinator,
    /// The same, from its very start.
    RefusingNewcomer,
    SilentCluster,
    Misroute,
    /// Trino's name moves to a new coordinator, while the old one drains.
    MovedName,
    ChangedPath,
    /// The one list that follows a query's only write leaves it out.
    OmittedQuery,
    /// An executor that has an agent starts a query before any view lists it.
    UnplacedWriter,
}

impl Scene {
    pub const ALL: [Self; 16] = [
        Self::NewCoordinator,
        Self::LostCoordinator,
        Self::SilentWriter,
        Self::SilentCrowd,
        Self::QuietUnknownWriter,
        Self::LongBreak,
        Self::UnlistedCoordinator,
        Self::ForgottenCoordinator,
        Self::RefusingCoordinator,
        Self::RefusingNewcomer,
        Self::SilentCluster,
        Self::Misroute,
        Self::MovedName,
        Self::ChangedPath,
        Self::OmittedQuery,
        Self::UnplacedWriter,
    ];
}

impl World {
    pub fn stage(&mut self, scene: Scene) {
        let coordinators = self.living(|daemon| daemon.is_ours() && daemon.coordinator && daemon.has_address);
        let Some(coordinator) = self.pick(&coordinators) else { return };
        let settings = self.plan.settings.clone();
        let long = settings.timeouts.host_timeout.max(settings.timeouts.query_grace) * 2 + Duration::from_secs(180);
        match scene {
            Scene::NewCoordinator | Scene::UnplacedWriter if self.plan.engine == Kind::Trino => {}
            Scene::UnlistedCoordinator | Scene::ForgottenCoordinator | Scene::RefusingCoordinator => {
                let (until, gap) = (self.about(long), self.rng.i64(MINUTE..3 * MINUTE));
                note!(self, "SCENE until {}: d{coordinator} is an {scene:?}", Time(until));
                let (daemon, has_list) = (&mut self.daemons[coordinator], self.rng.bool());
                (daemon.hidden_until, daemon.lists_itself) = (until, scene != Scene::UnlistedCoordinator);
                match scene {
                    Scene::ForgottenCoordinator => {
                        self.at(self.now + MINUTE, Event::CutOff(coordinator, until.min(self.now + MINUTE + gap)));
                    }
                    Scene::RefusingCoordinator if has_list => daemon.refuses_until = until,
                    Scene::RefusingCoordinator => daemon.listless_until = until,
                    _ => {}
                }
                self.within(0..3 * MINUTE, Event::StartQuery(coordinator, until));
            }
            Scene::RefusingNewcomer => {
                // Its predecessor may have been given up, so that nobody is known at its address.
                let (first, until) = (coordinators[0], self.about(long + settings.timeouts.host_timeout));
                self.crash(first);
                let from = self.now + if self.rng.bool() { 0 } else { ms(settings.timeouts.host_timeout) + 2 * MINUTE };
                self.at(from, Event::RestartRefusing(first, until));
            }
            Scene::SilentCluster => {
                let others = self.living(|daemon| daemon.cluster == SECOND_CLUSTER);
                let Some(&other) = others.first().filter(|&&first| self.daemons[first].coordinator) else { return };
                let (until, refuses) = (self.about(long + settings.timeouts.host_timeout), self.rng.bool());
                note!(self, "SCENE until {}: the second cluster cannot be heard; it refuses: {refuses}", Time(until));
                for at in others {
                    *if refuses { &mut self.daemons[at].refuses_until } else { &mut self.daemons[at].mute_until } =
                        until;
                }
                self.within(0..ms(settings.timeouts.host_timeout) + 2 * MINUTE, Event::StartQuery(other, until));
            }
            Scene::Misroute => {
                let until = self.about(long + settings.timeouts.host_timeout);
                self.within(0..2 * MINUTE, Event::StartQuery(coordinator, until));
                self.begin_until(Fault::Misrouted, until);
            }
            Scene::MovedName if self.plan.engine == Kind::Trino => {
                let until = self.about(settings.timeouts.host_timeout + Duration::from_secs(120));
                let query = self.start_long_query(coordinator, until);
                self.within(0..2 * MINUTE, Event::MoveName(coordinator));
                // It may go on writing to one stage, unnoticed, while another waits.
                if let Some(&spill) = self.queries[query].spills.first().filter(|_| self.plan.seed.is_multiple_of(3)) {
                    self.begin_until(Fault::EventsLost, until);
                    (self.now..until).step_by(MINUTE as usize).for_each(|time| self.at(time, Event::Spill(spill)));
                }
            }
            Scene::MovedName => {}
            Scene::ChangedPath if self.plan.route == Route::ScriptsWithoutIds => {}
            Scene::ChangedPath => {
                self.found_elsewhere();
                let Some(other) = self.pick(&self.living(|daemon| daemon.cluster == ELSEWHERE && daemon.coordinator))
                else {
                    return;
                };
                self.start_long_query(other, self.plan.storm);
                let from = self.about(settings.timeouts.orphan_age);
                self.at(from, Event::SetRoot(1));
                // Our cluster's last word may stay in the table.
                if self.rng.bool() {
                    self.living(|daemon| daemon.is_ours())
                        .into_iter()
                        .for_each(|at| self.at(from, Event::CutOff(at, self.plan.storm)));
                }
            }
            Scene::OmittedQuery => {
                let until = self.about(long);
                self.start_long_query(coordinator, until);
                self.begin_until(Fault::ListsOmit, until);
                let fault = if self.plan.route.is_polled() { Fault::PollerDown } else { Fault::Firewall };
                self.begin_until(fault, self.plan.storm.min(self.now + ms(settings.timeouts.query_grace)));
            }
            Scene::UnplacedWriter => {
                let until = self.about(long);
                let (new, executor) =
                    (format!("c{}", self.daemons.len() + 1000), format!("e{}", self.daemons.len() + 1000));
                let [new, executor] =
                    [(new, true), (executor, false)].map(|(host, is)| self.start_daemon(host, is, OURS));
                self.cut_off(new, until);
                self.daemons[executor].hidden_until = until;
                (0..3).for_each(|_| self.at(self.now, Event::StartQuery(new, until)));
            }
            Scene::NewCoordinator => {
                let new = self.start_daemon(format!("c{}", self.daemons.len() + 1000), true, OURS);
                let until = self.about(settings.timeouts.query_grace);
                self.cut_off(new, until);
                self.start_long_query(new, until);
                let blindness = self.rng.choice([Fault::PollerDown, Fault::Firewall, Fault::ListsFail]).unwrap();
                self.within(MINUTE..4 * MINUTE, Event::Begin(blindness));
            }
            Scene::LostCoordinator => {
                let until = self
                    .about(settings.timeouts.host_timeout.max(settings.timeouts.query_grace) + Duration::from_secs(60));
                self.start_long_query(coordinator, until);
                let from = self.now + self.rng.i64(0..2 * MINUTE);
                self.at(from, Event::CutOff(coordinator, self.plan.storm.min(until + from - self.now)));
            }
            Scene::SilentWriter | Scene::SilentCrowd => {
                let until = self.about(
                    settings.timeouts.host_timeout.max(settings.timeouts.query_grace) + Duration::from_secs(120),
                );
                self.lull = self.now + 20 * SECOND..until;
                note!(self, "FAULT until {}: d{coordinator} times out", Time(until));
                self.daemons[coordinator].mute_until = until.max(self.daemons[coordinator].mute_until);
                let query = self.start_long_query(coordinator, until);
                let mut writers: Vec<_> = self.queries[query].spills.iter().map(|&at| self.spills[at].daemon).collect();
                if scene == Scene::SilentCrowd {
                    let others = self.living(|daemon| daemon.is_ours());
                    let spared = self.pick(&others);
                    writers.extend(others.into_iter().filter(|&other| Some(other) != spared && other != coordinator));
                }
                writers.into_iter().filter(|&at| at != coordinator).for_each(|writer| self.cut_off(writer, until));
            }
            Scene::QuietUnknownWriter => {
                let Some(other) =
                    self.pick(&self.living(|daemon| daemon.cluster == SECOND_CLUSTER && daemon.coordinator))
                else {
                    return;
                };
                let until = self.about(settings.timeouts.orphan_age + Duration::from_secs(120));
                self.start_long_query(other, until);
                self.lull = self.now + self.rng.i64(20 * SECOND..4 * MINUTE)..until;
            }
            Scene::LongBreak => {
                let until = self.about(
                    settings.timeouts.cluster_timeout.unwrap_or(settings.timeouts.orphan_age)
                        + Duration::from_secs(120),
                );
                self.start_long_query(coordinator, until);
                let fault = self.rng.choice(
                    [Fault::Firewall; 4]
                        .into_iter()
                        .chain([Fault::LoginRefused, Fault::PollerDown])
                        .collect::<Vec<_>>(),
                );
                note!(self, "FAULT until {}: {}, and little is written", Time(until), fault.unwrap().text());
                self.begin_until(fault.unwrap(), until);
                self.lull = self.now + 20 * SECOND..until;
            }
        }
    }

    fn about(&mut self, timeout: Duration) -> Ms {
        self.plan.storm.min(self.now + self.rng.i64(ms(timeout) / 2..ms(timeout) * 3 / 2 + MINUTE))
    }

    /// It spills once and then only waits, so that nothing but the evidence protects it.
    pub fn start_long_query(&mut self, coordinator: usize, until: Ms) -> usize {
        let query = self.start_query(coordinator);
        self.queries[query].idle_until = until + 2 * MINUTE;
        query
    }

    pub fn cut_off(&mut self, at: usize, until: Ms) {
        note!(self, "FAULT until {}: d{at} is in no view, has no agent and cannot be asked", Time(until));
        let daemon = &mut self.daemons[at];
        for fault in [&mut daemon.hidden_until, &mut daemon.agent_down_until, &mut daemon.mute_until] {
            *fault = until.max(*fault);
        }
    }

    pub fn restart_refusing(&mut self, old: usize, until: Ms) {
        let new = self.daemons.len();
        self.restart(old);
        let Some(daemon) = self.daemons.get_mut(new) else { return };
        *if self.rng.bool() { &mut daemon.refuses_until } else { &mut daemon.listless_until } = until;
        daemon.hidden_until = until;
        self.start_long_query(new, until);
    }

    pub fn move_name(&mut self, old: usize) {
        if self.is_stormy() && self.daemons[old].died.is_none() && self.daemons[old].has_address {
            self.count("a Trino drains while its name moves on");
            self.daemons[old].has_address = false;
            self.restart(old);
        }
    }
}
