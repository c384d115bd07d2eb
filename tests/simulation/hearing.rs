//! The real pollers and agents on the model's network, the operator's scripts, and the record of what they brought.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use scratch_reaper::clock::Clock;
use scratch_reaper::domain::heartbeat::{self, Content, Heartbeat, Member, Pushed, QueryList};
use scratch_reaper::engine::{Cluster, Question};
use scratch_reaper::job::agent::{Agent, Post};
use scratch_reaper::ledger::Ledger;
use scratch_reaper::web::transport::Transport;
use scratch_reaper::web::{Endpoint, Get, Problem, Reply};

use crate::assumptions::{Round, Speaker};
use crate::cluster::Daemon;
use crate::engines::Kind;
use crate::faults::Fault;
use crate::pages::silence;
use crate::plan::{MINUTE, Ms, Route, SECOND};
use crate::ports::{Life, Process};
use crate::world::{Event, World, at_once, timestamp};

/// One push, with what it truly shows.
pub struct Item {
    pub serial: u64,
    pub speaker: Option<Speaker>,
    pub answered: Vec<usize>,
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
        let (reply, delay) = self.process.with(|world, _| {
            let there = match self.beside {
                Some(first) => world.successor_of(first),
                None => world.resolve(endpoint),
            };
            let there = there.filter(|&daemon| !world.is_mute(daemon));
            let delay = if there.is_none() && world.one_in(40) { 5 * SECOND } else { world.rng.i64(2..40) };
            (there.map(|daemon| (daemon, world.serve(daemon, get))), delay)
        });
        self.process.pause(delay).await;
        let (daemon, reply) = reply.ok_or_else(silence)?;
        self.process.with(|world, life| {
            // An executor is asked only where it spills, and Trino's status means nothing until its list names it.
            let is_heard = get.page().0 != "/varz" && (world.plan.engine != Kind::Trino || world.is_named(daemon));
            life.answered.extend(is_heard.then_some(daemon));
        });
        reply
    }

    fn uptime(&self) -> Duration {
        Duration::from_millis(self.process.with(|world, _| world.now) as u64)
    }

    async fn sleep(&self, duration: Duration) {
        self.process.sleep(duration).await;
    }
}

/// A real poller, whose rounds are noted for the oracle.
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
        let began = self.process.with(|world, life| {
            life.answered.clear();
            world.now
        });
        let round = asking.await;
        self.process.with(|world, life| {
            life.answered.sort_unstable();
            life.answered.dedup();
            let speakers = round.heartbeats.iter().filter_map(|heartbeat| world.speaker(heartbeat, began)).collect();
            // Trino is asked only at the given addresses.
            let within_reach = world.living(|daemon| daemon.coordinator && world.plan.engine != Kind::Trino);
            let within_reach = within_reach.into_iter().filter(|&at| world.was_within_reach(at, began)).collect();
            life.round = Some(Round { at: world.now, speakers, answered: life.answered.clone(), within_reach });
        });
        round
    }
}

#[async_trait]
impl Cluster for Poller {
    async fn ask(&self, question: &Question) -> heartbeat::Round {
        self.noted(self.real.ask(question)).await
    }

    async fn ask_given(&self, question: &Question) -> heartbeat::Round {
        self.noted(self.real.ask_given(question)).await
    }

    fn filters_its_list(&self) -> bool {
        self.real.filters_its_list()
    }
}

/// Runs the real agent until the run ends: beside the daemons of one host, or for the whole cluster.
pub async fn run_agent(process: &Process, beside: Option<usize>) {
    let post = if beside.is_some() { Post::BesideDaemon } else { Post::WholeCluster };
    let (host_timeout, machine) =
        process.with(|world, life| (world.plan.settings.timeouts.host_timeout, format!("agent-{}", life.id)));
    let start = || {
        (Agent::new(post, &machine, host_timeout), Poller::new(process, beside), process.with(|world, _| world.given()))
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
            process.with(|world, _| world.agents_log.retain(|_| beside.is_some()));
        }
        if is_up {
            agent.round(&poller, process, process).await;
            process.with(|world, life| world.end_agents_round(life, beside));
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

    fn is_named(&self, trino: usize) -> bool {
        self.queries.iter().any(|query| query.coordinator == trino && !query.filtered)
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

    fn daemon_of(&self, member: &Member, aliases: &[String]) -> Option<usize> {
        let is_it = |&at: &usize| match member.id.as_ref().or(aliases.first()) {
            Some(id) => self.daemons[at].id == *id,
            None => {
                self.web_host(at) == member.host && self.daemons[at].has_address || self.daemons[at].host == member.host
            }
        };
        (0..self.daemons.len()).rfind(is_it)
    }

    /// `began` is when its round did.
    fn speaker(&self, heartbeat: &Heartbeat, began: Ms) -> Option<Speaker> {
        let daemon = self.daemon_of(&heartbeat.daemon, &heartbeat.aliases)?;
        let view: Vec<usize> =
            heartbeat.view.iter().flatten().filter_map(|member| self.daemon_of(member, &[])).collect();
        let running = |list: &QueryList| {
            (0..self.queries.len()).filter(|&at| list.running.contains(&self.queries[at].id)).collect()
        };
        let can_tell = |at: usize| self.names_root(at) && self.has_never_failed(at, began);
        let executors = || view.iter().filter(|&&at| !self.daemons[at].coordinator);
        let asks_executors = self.plan.route != Route::Agents && executors().next().is_some();
        Some(Speaker {
            daemon,
            is_named: self.plan.engine != Kind::Trino || !heartbeat.aliases.is_empty(),
            running: heartbeat.queries.as_ref().map(running),
            shows_root: self.plan.route.has_views()
                && (can_tell(daemon) || asks_executors && executors().all(|&at| can_tell(at))),
            view,
        })
    }

    /// A page that could not be read may not be asked for again at once.
    fn has_never_failed(&self, daemon: usize, from: Ms) -> bool {
        let since = if self.daemons[daemon].coordinator { from } else { self.daemons[daemon].born + 1 };
        let refusals = self.faults[Fault::LoginRefused as usize].max(self.daemons[daemon].refuses_until);
        let is_flaky = |other: &Daemon| other.coordinator && other.mute_until.max(other.refuses_until) > since;
        let may_be_missed = self.plan.ingress && self.daemons[daemon].coordinator && self.daemons.iter().any(is_flaky);
        self.was_within_reach(daemon, since) && refusals <= since && !may_be_missed
    }

    /// What an agent's push truly shows.
    pub fn item_of(&mut self, pushed: &Pushed, life: &mut Life) -> Item {
        let round = life.round.as_ref().expect("an agent pushes after it has asked");
        let (speaker, answered) = match &pushed.content {
            Content::Heartbeat(heartbeat) => {
                let daemon = self.daemon_of(&heartbeat.daemon, &heartbeat.aliases);
                let mut speaker = round.speakers.iter().find(|speaker| Some(speaker.daemon) == daemon).cloned();
                speaker.iter_mut().for_each(|speaker| {
                    speaker.running.take_if(|_| heartbeat.queries.is_none());
                    speaker.view.retain(|_| heartbeat.view.is_some());
                });
                (speaker, Vec::from_iter(daemon))
            }
            _ => {
                let is_meant = |&at: &usize| {
                    let is_speaker = round.speakers.iter().any(|speaker| speaker.daemon == at);
                    let names =
                        [format!("{}:", self.daemons[at].host), format!("{}:", self.web_host(at)), "agent-".into()];
                    !is_speaker && names.iter().any(|name| pushed.name.starts_with(name))
                };
                (None, round.answered.iter().copied().filter(is_meant).collect())
            }
        };
        life.answered.retain(|at| !answered.contains(at));
        Item { serial: self.serial(), speaker, answered, pushed: pushed.clone() }
    }

    /// Whoever answered the agent, or would have, counts as shown to the reaper even if the agent said nothing of it.
    fn end_agents_round(&mut self, life: &mut Life, beside: Option<usize>) {
        let Some(mut round) = life.round.take() else { return };
        self.unreported.append(&mut life.answered);
        if beside.is_none() {
            let unasked = self.unasked(&self.agents_log, &round);
            self.unreported.extend(&unasked);
            round.answered.extend(unasked);
            self.agents_log.push(round);
        }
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
        let (mut speaker, mut content) = (None, Content::Trouble("401".into()));
        if !self.refuses(daemon) {
            let coordinator = self.daemons[daemon].coordinator;
            let running = coordinator.then(|| self.running(daemon)).flatten();
            let ids = |running: Vec<usize>| running.into_iter().map(|at| self.queries[at].id.clone()).collect();
            let queries = running.map(|running| QueryList { running: ids(running), confirmed_ended: None });
            let id = (self.plan.route == Route::Scripts).then(|| self.daemons[daemon].id.clone());
            let member = Member { id, host: self.daemons[daemon].host.clone(), coordinator, ..Member::default() };
            let heartbeat = Heartbeat { daemon: member, queries, view: None, aliases: Vec::new() };
            speaker = self.speaker(&heartbeat, self.now).map(|speaker| Speaker { daemon, ..speaker });
            content = Content::Heartbeat(heartbeat);
        }
        if self.strikes(Fault::UnreadableHeartbeats, 3) {
            (speaker, content) = (None, Content::Unreadable("format 2".into()));
        }
        let error = self.daemons[daemon].clock_error;
        if error != 0 {
            self.count(Fault::WrongClock.text());
        }
        let pushed = Pushed { name: self.daemons[daemon].host.clone(), beat: (self.now + error).to_string(), content };
        let item = Item { serial: self.serial(), speaker, answered: vec![daemon], pushed };
        self.at(self.now + took, Event::ScriptPushes(Box::new(item)));
    }

    pub fn store_push(&mut self, item: Item) {
        // A host has one script, which outlasts its daemons and pushes in order.
        if self.items.get(&item.pushed.name).is_none_or(|last| last.serial < item.serial) {
            at_once(self.ledger.push(&item.pushed, timestamp(self.now)));
            self.items.insert(item.pushed.name.clone(), Arc::new(item));
        }
    }
}
