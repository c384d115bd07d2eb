//! The storm: what goes wrong, what happens to the clusters meanwhile, and what the operator does.

use scratch_reaper::domain::controls::{Controls, Hold, HoldTarget, Pause};
use scratch_reaper::domain::finding::FindingKind;
use scratch_reaper::domain::liveness::Liveness;
use scratch_reaper::job::report::Report;
use scratch_reaper::ledger::{Ledger, update};

use crate::cluster::{DOMAINS, Daemon, OURS};
use crate::engines::Kind;
use crate::hearing::Item;
use crate::plan::{DAY, HOUR, MINUTE, Ms, Route, SECOND, ms};
use crate::scenes::Scene;
use crate::world::{Event, Time, World, at_once, note, timestamp};

macro_rules! faults {
    ($($name:ident: $text:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub enum Fault { $($name,)* }

        impl Fault {
            pub const ALL: [Self; [$($text,)*].len()] = [$(Self::$name,)*];

            pub fn text(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }
        }
    };
}

faults! {
    EventsLost: "events are lost",
    EventsRepeated: "events are repeated",
    EventsLate: "events are late and out of order",
    ChangesLost: "a copy of the rows misses changes",
    CoordinatorMute: "a coordinator times out",
    ListsFail: "coordinators show no list",
    ListsOmit: "one list leaves a running query out",
    DaemonRefuses: "one daemon refuses our login",
    Misrouted: "our addresses lead to a cluster that spills elsewhere",
    AgentsRestart: "agents restart",
    WrongCoordinator: "coordinators answer for one another",
    PartialViews: "views are partial",
    DaemonHidden: "every view leaves out one daemon",
    AgentDown: "an agent dies beside a live daemon",
    MostAgentsDown: "most agents die together",
    SlowAgents: "pushes are slow",
    WrongClock: "a daemon's clock is wrong",
    UnreadableHeartbeats: "heartbeats are unreadable",
    Firewall: "a firewall cuts us off",
    LoginRefused: "our login is refused",
    Throttling: "the store throttles",
    KeyErrors: "single keys cannot be deleted",
    CallsFail: "calls fail",
    AnswersLost: "calls time out after taking effect",
    SlowCalls: "calls are slow",
    Killed: "jobs are killed at some call",
    Hurried: "sweeps run out of time",
    TwoSweepers: "two sweepers work at once",
    TwoPollers: "two pollers work at once",
    Ambush: "a straggler writes between the sweeper's calls",
    PollerDown: "the poller is down",
    ReaperDown: "the reaper is down",
}

impl World {
    pub fn has(&self, fault: Fault) -> bool {
        self.now < self.faults[fault as usize]
    }

    /// Whether a fault that is going on hits this time. Only hits count as coverage.
    pub fn strikes(&mut self, fault: Fault, one_in: u32) -> bool {
        let strikes = self.has(fault) && self.one_in(one_in);
        if strikes {
            self.count(fault.text());
        }
        strikes
    }

    /// The same for a fault of one daemon.
    pub fn lasts(&mut self, fault: Fault, until: Ms) -> bool {
        if self.now < until {
            self.count(fault.text());
        }
        self.now < until
    }

    pub fn happen(&mut self) {
        if !self.is_stormy() {
            return;
        }
        let next = self.now + self.rng.i64(0..2 * self.plan.pace);
        let next = self.outage_end().map_or(next, |end| next.max(end.min(self.now + 5 * HOUR)));
        self.at(next, Event::Happen);
        match self.rng.u8(..100) {
            0..35 => {
                let coordinators = self.living(|daemon| daemon.coordinator && daemon.has_address);
                if let Some(coordinator) = self.pick(&coordinators) {
                    self.start_query(coordinator);
                }
            }
            35..45 => self.crash_one(),
            _ if self.plan.healthy => {}
            45..53 => self.reshape(),
            53..55 if self.plan.engine.has_frontends() => self.write_table(),
            53..56 => self.write_foreign_key(),
            56..62 => self.give_an_order(),
            62..70 => self.rng.choice(Scene::ALL).into_iter().for_each(|scene| self.stage(scene)),
            _ => {
                // Harm takes several faults at once.
                for _ in 0..self.rng.u8(1..4) {
                    self.rng.choice(&self.plan.faults).copied().into_iter().for_each(|fault| self.begin(fault));
                }
            }
        }
    }

    /// Faults last up to twice a timeout, so that many come up against an assumption.
    fn fault_end(&mut self) -> Ms {
        let settings = &self.plan.settings;
        let long = settings.timeouts.cluster_timeout.unwrap_or(settings.timeouts.orphan_age);
        let scale = self
            .rng
            .choice([
                settings.timeouts.query_grace,
                settings.timeouts.host_timeout,
                settings.timeouts.host_timeout,
                long,
            ])
            .unwrap();
        self.plan.storm.min(self.now + self.rng.i64(0..2 * ms(scale)))
    }

    pub fn begin(&mut self, fault: Fault) {
        let until = self.fault_end();
        self.begin_until(fault, until);
    }

    pub fn begin_until(&mut self, fault: Fault, until: Ms) {
        if fault == Fault::Misrouted {
            if !self.plan.route.is_polled() && self.plan.route != Route::OneAgent {
                return;
            }
            self.found_elsewhere();
        }
        let mut victims =
            self.living(|daemon| daemon.is_ours() && (daemon.coordinator || fault != Fault::CoordinatorMute));
        self.rng.shuffle(&mut victims);
        victims.truncate(match fault {
            Fault::MostAgentsDown => victims.len().saturating_sub(1),
            Fault::CoordinatorMute
            | Fault::DaemonHidden
            | Fault::DaemonRefuses
            | Fault::AgentDown
            | Fault::WrongClock => 1,
            _ => 0,
        });
        note!(self, "FAULT until {}: {} {victims:?}", Time(until), fault.text());
        self.faults[fault as usize] = until.max(self.faults[fault as usize]);
        for victim in victims {
            let daemon = &mut self.daemons[victim];
            match fault {
                Fault::CoordinatorMute => daemon.mute_until = until.max(daemon.mute_until),
                Fault::DaemonHidden => daemon.hidden_until = until,
                Fault::DaemonRefuses => daemon.refuses_until = until.max(daemon.refuses_until),
                Fault::WrongClock => daemon.clock_error = self.rng.i64(-400 * DAY..400 * DAY),
                _ => daemon.agent_down_until = until,
            }
        }
    }

    fn crash_one(&mut self) {
        let victims = self.living(|daemon| !(daemon.coordinator && self.plan.healthy));
        let Some(victim) = self.pick(&victims) else { return };
        self.count(if self.daemons[victim].coordinator { "a coordinator crashes" } else { "an executor crashes" });
        self.crash(victim);
        if !self.one_in(3) {
            self.within(SECOND..3 * MINUTE, Event::Restart(victim));
        }
    }

    pub fn reshape(&mut self) {
        let ours = self.living(|daemon| daemon.is_ours());
        let executors = self.living(|daemon| daemon.is_ours() && !daemon.coordinator);
        let name = self.daemons.len() + 1000;
        match self.rng.u8(..11) {
            _ if ours.is_empty() => {}
            _ if executors.len() > 100 => {
                self.count("a hundred hosts are scaled in");
                executors[4..].iter().for_each(|&executor| self.crash(executor));
            }
            0..9 if self.plan.engine == Kind::Trino => self.stage(Scene::MovedName),
            0..3 => {
                self.start_daemon(format!("e{name}"), false, OURS);
            }
            kind @ 3..9 => {
                let coordinators = self.living(|daemon| daemon.is_ours() && daemon.coordinator);
                let replaced = self.pick(&coordinators).filter(|_| kind < 6);
                self.count(if replaced.is_some() { "a coordinator is replaced" } else { "a coordinator is added" });
                replaced.into_iter().for_each(|old| self.crash(old));
                let new = self.start_daemon(format!("c{name}"), true, OURS);
                self.start_query(new);
            }
            kind => {
                self.count(if kind == 9 { "the cluster is suspended" } else { "the cluster is killed" });
                for query in 0..self.queries.len() {
                    if kind == 9 && self.daemons[self.queries[query].coordinator].is_ours() {
                        self.end_query(query);
                    }
                }
                let back = (!self.one_in(3)).then(|| self.fault_end());
                for daemon in ours {
                    self.crash(daemon);
                    back.into_iter().for_each(|back| self.at(back, Event::Restart(daemon)));
                }
            }
        }
    }

    fn order(&mut self, change: impl Fn(&mut Controls)) {
        self.controls = at_once(update(&self.ledger, async |controls: &mut Controls| {
            change(controls);
            Ok(())
        }));
    }

    pub fn give_an_order(&mut self) {
        let Some(spill) = self.rng.choice(&self.spills) else { return };
        let (query, host) = (self.queries[spill.query].id.clone(), self.daemons[spill.daemon].host.to_uppercase());
        let (at, until) = (timestamp(self.now), self.rng.bool().then(|| timestamp(self.fault_end())));
        let hold = |target| Hold { target, at, until };
        match self.rng.u8(..8) {
            0..3 => self.order(|controls| controls.orders.holds.push(hold(HoldTarget::Query(query.clone())))),
            3..5 => self.order(|controls| controls.orders.holds.push(hold(HoldTarget::Host(host.clone())))),
            5 if self.controls.pause().is_none() => {
                self.order(|controls| controls.orders.pauses = vec![Pause { at, contradiction: None, overrun: None }]);
            }
            _ => self.resume(),
        }
        note!(self, "the operator's orders are now {:?}", self.controls);
    }

    fn resume(&mut self) {
        let now = timestamp(self.now);
        self.order(|controls| (controls.orders.pauses, controls.resumed) = (Vec::new(), Some(now)));
    }

    /// The operator reads a sweep's alarms: now and then in the storm, and always after it.
    pub fn answer_alarms(&mut self, report: &Report) {
        if self.is_stormy() && (self.plan.timeline.is_some() || !self.one_in(8)) {
            return;
        }
        if report.findings.is_paused() || report.findings.weight(FindingKind::UnknownWriter) > 0 {
            note!(self, "the operator resumes");
            self.resume();
        }
        // After the storm, only what no timeout settles is retired, so that the timeouts have to do the rest.
        let (liveness, now) = (at_once(self.ledger.load::<Liveness>()).value, timestamp(self.now));
        for awaited in liveness.awaited(now, &self.plan.settings).into_iter().filter(|awaited| !awaited.is_heard) {
            let is_unreadable = liveness.beats().get(&awaited.key).is_some_and(|beat| beat.unreadable);
            let is_wanted = is_unreadable || self.is_never_gone() || self.is_stormy();
            if is_wanted
                && self.is_dead(&awaited.key)
                && self.controls.retired_at(&awaited.key) < Some(awaited.last_sign)
            {
                note!(self, "the operator retires {}", awaited.key);
                self.count("a coordinator is retired");
                self.order(|controls| controls.retired.extend([(awaited.key.clone(), now)]));
            }
        }
    }

    /// Whether no daemon is behind this id, item, address or URL: all that have had it are dead.
    fn is_dead(&self, name: &str) -> bool {
        // The agent gives a daemon such an item only while it hears a namesake, and then goes back to the address.
        if let Some(item) = self.items.get(name).filter(|_| name.contains(" at ")) {
            let daemon_of = |item: &Item| item.speaker.as_ref().map(|speaker| speaker.daemon);
            let Some(daemon) = daemon_of(item) else { return false };
            let has_moved = self.items.values().any(|new| new.serial > item.serial && daemon_of(new) == Some(daemon));
            return has_moved || self.daemons[daemon].died.is_some();
        }
        let is_meant = |&at: &usize| {
            let Daemon { id, host, cluster, .. } = &self.daemons[at];
            let is_at = |host: &str| name.trim_start_matches("http://").split(':').next() == Some(host);
            // Trino's agent names its item for the address that it asks.
            let is_behind_ingress = self.plan.engine == Kind::Trino
                && self.items.contains_key(name)
                && is_at(&format!("ingress.{}", DOMAINS[*cluster]));
            name == id || is_at(host) || is_at(&self.web_host(at)) || is_behind_ingress
        };
        let meant: Vec<usize> = (0..self.daemons.len()).filter(is_meant).collect();
        !meant.is_empty() && meant.iter().all(|&at| self.daemons[at].died.is_some())
    }

    /// Whether the stack has heard one of our daemons and, where that is needed, can see that it spills here.
    fn has_shown_itself(&self) -> bool {
        if self.plan.engine != Kind::Impala {
            return self.was_named(0);
        }
        let rows = at_once(self.ledger.rows(&self.scope())).rows;
        let remembered = self.now - ms(self.plan.settings.timeouts.orphan_age);
        self.spills.iter().any(|spill| {
            let is_known = self.heard.named_at(self.daemons[spill.daemon].identity).last() > Some(&remembered);
            is_known && rows.iter().any(|row| row.prefix.key() == spill.prefix)
        })
    }

    /// Whether a silent cluster would never be given up.
    fn is_never_gone(&self) -> bool {
        self.plan.settings.timeouts.cluster_timeout.is_none()
    }

    /// The faults have ended. The other clusters end, and ours is either reachable or gone for good. Each address leads
    /// to one Trino, and every running query is listed.
    pub fn calm(&mut self) {
        note!(self, "CALM: the faults end, and the operator lifts every hold");
        self.root = 0;
        let is_second_trino = |daemon: &Daemon| self.plan.engine == Kind::Trino && daemon.host != "c0";
        self.living(|daemon| !daemon.is_ours() || !daemon.has_address || is_second_trino(daemon))
            .into_iter()
            .for_each(|daemon| self.crash(daemon));
        for query in self.running_queries() {
            if self.queries[query].filtered && self.plan.engine.has_frontends() {
                self.end_query(query);
            }
        }
        let may_stay_gone =
            !self.is_never_gone() && !self.coverage.contains_key("the path is changed") && self.has_shown_itself();
        if !may_stay_gone || !self.living(|daemon| daemon.is_ours()).is_empty() {
            self.restart(0);
        }
        self.order(|controls| controls.orders.holds.clear());
        self.resume();
        self.at(self.now + 3 * MINUTE, Event::Inspect);
    }
}
