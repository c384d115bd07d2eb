//! The real pollers and agents on the model's network, the operator's scripts, and the record of what they brought.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use scratch_reaper::domain::heartbeat::{self, Content, Heartbeat, Member, Pushed, QueryList};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::engine::Reach;
use scratch_reaper::engine::{Cluster, Question};
use scratch_reaper::job::agent::Agent;
use scratch_reaper::job::clock::Clock;
use scratch_reaper::ledger::Ledger;
use scratch_reaper::web::transport::Transport;
use scratch_reaper::web::{Endpoint, Get, Problem, Reply};

use crate::faults::Fault;
use crate::heard::{Round, Speaker};
use crate::pages::silence;
use crate::plan::{MINUTE, Ms, Route, SECOND};
use crate::ports::Process;
use crate::world::{Event, World, at_once, timestamp};

/// One push, with what it truly shows.
pub struct Item {
    pub serial: u64,
    pub speaker: Option<Speaker>,
    pub pushed: Pushed,
}

/// The network between a poller and the daemons. An agent beside a daemon needs none.
struct Network {
    process: Process,
    given: Vec<Endpoint>,
    beside: Option<usize>,
}

#[async_trait]
impl Transport for Network {
    fn given(&self) -> &[Endpoint] {
        &self.given
    }

    fn user(&self) -> Option<&str> {
        None
    }

    async fn get(&self, endpoint: &Endpoint, get: &Get) -> Result<Reply, Problem> {
        let (reply, delay) = self.process.with(|world, life| {
            let there = match self.beside {
                Some(first) => world.successor_of(first),
                None => world.resolve(endpoint),
            };
            let there = there.filter(|&daemon| !world.is_mute(daemon));
            let delay = if there.is_none() && world.one_in(40) { 5 * SECOND } else { world.rng.i64(2..40) };
            (there.map(|daemon| world.serve(daemon, get, life.one_shot.is_none())), delay)
        });
        self.process.pause(delay).await;
        reply.ok_or_else(silence)?
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(self.process.with(|world, _| world.now) as u64)
    }

    async fn sleep(&self, duration: Duration) {
        self.process.sleep(duration).await;
    }
}

/// A real poller, whose rounds are noted for the assumptions.
pub struct Poller {
    process: Process,
    real: Box<dyn Cluster>,
}

impl Poller {
    pub fn new(process: &Process, beside: Option<usize>) -> Self {
        let (engine, given) = process.with(|world, _| {
            (world.plan.engine, beside.map_or_else(|| world.given(), |daemon| vec![world.endpoint_of(daemon)]))
        });
        Self {
            process: process.clone(),
            real: engine.poller(Box::new(Network { process: process.clone(), given, beside })),
        }
    }

    async fn noted(&self, asking: impl Future<Output = heartbeat::Round>) -> heartbeat::Round {
        let round = asking.await;
        self.process.with(|world, life| {
            let speakers = round.heartbeats.iter().filter_map(|heartbeat| world.speaker(heartbeat)).collect();
            life.round = Some(Round { at: world.now, speakers });
        });
        round
    }
}

#[async_trait]
impl Cluster for Poller {
    async fn ask(&self, question: &Question) -> heartbeat::Round {
        self.noted(self.real.ask(question)).await
    }

    fn filters_its_list(&self) -> bool {
        self.real.filters_its_list()
    }
}

/// Runs the real agent until the run ends: beside the daemons of one host, or for the whole cluster.
pub async fn run_agent(process: &Process, beside: Option<usize>) {
    let reach = if beside.is_some() { Reach::Given } else { Reach::Cluster };
    let (host_timeout, machine) =
        process.with(|world, life| (world.plan.settings.timeouts.host_timeout, format!("agent-{}", life.id)));
    let start = || {
        (
            Agent::new(reach, &machine, host_timeout),
            Poller::new(process, beside),
            process.with(|world, _| world.given()),
        )
    };
    let (mut agent, mut poller, mut given) = start();
    loop {
        let (is_up, is_restarted) = process.with(|world, _| {
            let daemon = beside.map(|first| world.successor_of(first).unwrap_or(first));
            let is_up = daemon.is_none_or(|daemon| world.may_push(daemon));
            (is_up, beside.is_none() && world.given() != given || is_up && world.strikes(Fault::AgentsRestart, 4))
        });
        if is_restarted {
            (agent, poller, given) = start();
        }
        if is_up {
            agent.round(&poller, process, process).await;
        }
        let Some(wait) = process.with(|world, _| world.next_push(beside)) else { return };
        process.pause(wait).await;
    }
}

impl World {
    /// The living process on this daemon's host.
    fn successor_of(&self, first: usize) -> Option<usize> {
        let first = &self.daemons[first];
        self.living(|daemon| daemon.cluster == first.cluster && daemon.host == first.host).pop()
    }

    fn may_push(&mut self, daemon: usize) -> bool {
        let down = if self.has(Fault::MostAgentsDown) { Fault::MostAgentsDown } else { Fault::AgentDown };
        let is_cut_off = !self.plan.route.is_polled() && self.strikes(Fault::Firewall, 1);
        let is_heard = self.heard_clusters().contains(&self.daemons[daemon].cluster);
        is_heard && !is_cut_off && !self.lasts(down, self.daemons[daemon].agent_down_until)
    }

    /// `None` once there is nothing more to push for.
    fn next_push(&mut self, beside: Option<usize>) -> Option<Ms> {
        let wait = self.rng.i64(20 * SECOND..55 * SECOND);
        let is_over =
            beside.is_some_and(|first| self.successor_of(first).is_none()) && self.now > self.plan.storm + MINUTE;
        // Nobody reads the pushes of a day's outage but the last.
        (!is_over).then(|| self.outage_end().map_or(wait, |end| wait.max(end - 2 * MINUTE - self.now)))
    }

    fn daemon_of(&self, member: &Member) -> Option<usize> {
        let is_it = |&at: &usize| match &member.id {
            Some(id) => self.daemons[at].id == *id,
            None => {
                self.web_host(at) == member.host && self.daemons[at].has_address || self.daemons[at].host == member.host
            }
        };
        (0..self.daemons.len()).rfind(is_it)
    }

    fn speaker(&self, Heartbeat { daemon, queries, view, .. }: &Heartbeat) -> Option<Speaker> {
        let is_listed = |&at: &usize| queries.as_ref().is_some_and(|list| list.may_run(&self.queries[at].id));
        Some(Speaker {
            daemon: self.daemon_of(daemon)?,
            view: view.iter().flatten().filter_map(|member| self.daemon_of(member)).collect(),
            running: (0..self.queries.len()).filter(is_listed).collect(),
        })
    }

    /// A push, with what it truly shows.
    pub fn item_of(&mut self, pushed: Pushed) -> Item {
        let speaker = if let Content::Heartbeat(heartbeat) = &pushed.content { self.speaker(heartbeat) } else { None };
        Item { serial: self.serial(), speaker, pushed }
    }

    /// The documented `put-item`, which has no port and no view.
    pub fn script_reads(&mut self, daemon: usize) {
        if self.daemons[daemon].died.is_some() {
            return;
        }
        let took = if self.strikes(Fault::SlowAgents, 2) { self.rng.i64(0..2 * MINUTE) } else { 50 };
        let next = self.now + took + self.next_push(None).unwrap();
        self.at(next, Event::ScriptReads(daemon));
        if !self.may_push(daemon) || self.is_mute(daemon) {
            return;
        }
        let mut content = Content::Trouble("401".into());
        if !self.refuses(daemon) {
            let coordinator = self.daemons[daemon].coordinator;
            let running = coordinator.then(|| self.running(daemon)).flatten();
            let ids = |running: Vec<usize>| running.into_iter().map(|at| self.queries[at].id.clone()).collect();
            let queries = running.map(|running| QueryList::of_running(ids(running)));
            let id = (self.plan.route == Route::Scripts).then(|| self.daemons[daemon].id.clone());
            // The operator adds `scratch_dirs` to the script once `doctor` asks for it.
            let spills_to = (!self.is_stormy()).then(|| self.plan.scope(0).root.into());
            let host = self.daemons[daemon].host.clone();
            let daemon = Member { id, host, coordinator, spills_to, ..Member::default() };
            content = Content::Heartbeat(Heartbeat { daemon, queries, ..Heartbeat::default() });
        }
        if self.strikes(Fault::UnreadableHeartbeats, 3) {
            content = Content::Unreadable("format 2".into());
        }
        let error = self.daemons[daemon].clock_error;
        if error != 0 {
            self.count(Fault::WrongClock.text());
        }
        let pushed = Pushed { name: self.daemons[daemon].host.clone(), beat: (self.now + error).to_string(), content };
        let item = self.item_of(pushed);
        self.at(self.now + took, Event::ScriptPushes(Box::new(item)));
    }

    pub fn store_push(&mut self, item: Item) -> Option<BTreeSet<QueryId>> {
        // A host has one script, which outlasts its daemons and pushes in order.
        if self.items.get(&item.pushed.name).is_some_and(|last| last.serial >= item.serial) {
            return None;
        }
        let tracked = at_once(self.ledger.push(&item.pushed, timestamp(self.now)));
        self.items.insert(item.pushed.name.clone(), Arc::new(item));
        tracked
    }
}
