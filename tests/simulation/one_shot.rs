//! The operator runs `sweep --table` beside the stack. Its deletes are judged as the stack's are, by a log of its own
//! rounds, since it knows nothing of what the stack has heard.

use async_trait::async_trait;
use scratch_reaper::domain::audit::Reason;
use scratch_reaper::domain::heartbeat;
use scratch_reaper::domain::liveness::{RunningFile, Word};
use scratch_reaper::engine::{Cluster, Question};
use scratch_reaper::job::Stop;
use scratch_reaper::job::one_shot::{Halt, Operator, Ports, sweep};
use scratch_reaper::job::orders::StackOrders;
use scratch_reaper::site::{Choices, Site};

use crate::assumptions::Round;
use crate::bucket::{Object, Owner};
use crate::engines::Kind;
use crate::hearing::Poller;
use crate::plan::{MINUTE, Ms};
use crate::ports::{Life, Process};
use crate::world::{Event, Job, World, note, timestamp};

const BY_CENSUS: &str = "a one-shot deletes on its censuses";
const BY_LIST: &str = "a one-shot deletes with a list of running queries";
const DEAD_HOST: &str = "a one-shot deletes for a dead host";
const STOPPED: &str = "a one-shot deletes for a stopped cluster";
const REFUSED: &str = "a one-shot refuses --cluster-stopped";
const FALSE_WORD: &str = "loss on the operator's false word, which no answer contradicted";
pub const MUST_HAPPEN: [&str; 5] = [BY_CENSUS, BY_LIST, DEAD_HOST, STOPPED, REFUSED];

/// What the model knows of one one-shot sweep.
pub struct OneShot {
    word: Word,
    spoken: Ms,
    log: Vec<Round>,
}

/// The real poller, whose rounds go into the sweep's own log.
struct Logged(Poller, Process);

#[async_trait]
impl Cluster for Logged {
    async fn ask(&self, question: &Question) -> heartbeat::Round {
        let round = self.0.ask(question).await;
        self.1.with(|world, life| {
            life.one_shot.as_mut().unwrap().log.extend(life.round.take());
            // It decides with all of its rounds in hand.
            life.started = world.now + 1;
        });
        round
    }

    fn filters_its_list(&self) -> bool {
        self.0.filters_its_list()
    }
}

pub async fn run(process: &Process) {
    let (stack, word, asks) = process.with(|world, life| {
        let word = world.operators_word();
        // Without a coordinator nothing could contradict a mistake.
        let asks = word == Word::default() || word.cluster_stopped || !world.one_in(3);
        note!(world, "one-shot {} starts with {word:?}; it asks the cluster: {asks}", life.id);
        life.one_shot = Some(OneShot { word: word.clone(), spoken: world.now, log: Vec::new() });
        (world.plan.site(life.root, life.mode), word, asks)
    });
    let (coordinators, timeouts, options) = (asks.then(Vec::new), stack.settings.timeouts, stack.options.clone());
    let choices = Choices { coordinators, timeouts, options, ..Choices::default() };
    let site = Site::new(&stack.engine, stack.scope.root.clone(), choices);
    let (ledger, unrecorded) = (process.clone(), Default::default());
    let orders = StackOrders { ledger, site: Some(stack), scan: None, is_required: true, unrecorded };
    let poller = Logged(Poller::new(process, None), process.clone());
    let cluster = asks.then_some(&poller as &dyn Cluster);
    let ports = Ports { stores: &[process], cluster, clock: process, stop: &Stop::default(), observer: &() };
    let swept = sweep(&site, ports, Operator { word: &word, chosen: &|_, _, _| true, stack: Some(&orders) }).await;
    process.with(|world, life| {
        note!(world, "one-shot {} ends: {:?}", life.id, swept.as_ref().map(|report| &report.errors));
        if matches!(&swept, Err(Halt::Refused(why)) if why.starts_with("the cluster is not stopped")) {
            world.count(REFUSED);
        }
    });
}

impl World {
    /// In one seed of three, so that in the others the stack has to clear everything itself.
    pub fn plan_one_shots(&mut self) {
        if self.plan.seed % 3 == 2 && !self.plan.healthy {
            let storm = self.plan.storm;
            (0..5).for_each(|_| self.within(MINUTE..storm, Event::Start(Job::OneShot)));
            self.within(storm..storm + 5 * MINUTE, Event::Start(Job::OneShot));
        }
    }

    /// All of it is true when it is said, but for `--cluster-stopped`.
    fn operators_word(&mut self) -> Word {
        let mut word = Word::default();
        match self.rng.u8(..5) {
            0 => {
                let running = self.queries.iter().filter(|query| query.ended.is_none());
                let queries = running.map(|query| query.id.clone()).collect();
                word.running = Some(RunningFile { queries, saved: timestamp(self.now) });
            }
            // Only in Impala does a host's death end the need for its scratch.
            1 if self.plan.engine == Kind::Impala => {
                let hosts = self.daemons.iter().map(|daemon| &daemon.host);
                let dead = hosts.filter(|&host| self.living(|daemon| daemon.host == *host).is_empty());
                word.dead_hosts = dead.cloned().collect();
            }
            2 | 3 => word.cluster_stopped = true,
            _ => {}
        }
        word
    }

    /// As `check_delete`, with the one-shot's log in place of the stack's.
    pub fn check_one_shots_delete(&mut self, key: &str, object: Object, life: &Life, sent: Ms, orders_read: Ms) {
        let run = life.one_shot.as_ref().unwrap();
        let stacks = (std::mem::replace(&mut self.log, run.log.clone()), self.logged_root);
        self.logged_root = life.root;
        let mut written_off = None;
        if let Owner::Spill(spill) = object.owner {
            let (reason, query) = (life.audited.get(&self.spills[spill].prefix).copied(), self.spills[spill].query);
            self.count(match reason {
                Some(Reason::HostDead) => DEAD_HOST,
                Some(Reason::ClusterGone) => STOPPED,
                _ if run.word.running.is_some() => BY_LIST,
                _ => BY_CENSUS,
            });
            if self.queries[query].ended.is_none() && self.is_on_false_word(run, spill, reason) {
                self.count(FALSE_WORD);
                (written_off, self.queries[query].ended) = (Some(query), Some(self.now));
            }
        }
        self.check_delete(key, object, life, sent, orders_read);
        written_off.into_iter().for_each(|query| self.queries[query].ended = None);
        (self.log, self.logged_root) = stacks;
    }

    /// The sweep must see through `--cluster-stopped` if the query's coordinator answered or was in a view, unless its
    /// list left the query out. A host that was dead may have a new daemon by now.
    fn is_on_false_word(&self, run: &OneShot, spill: usize, reason: Option<Reason>) -> bool {
        let (writer, query) = (&self.daemons[self.spills[spill].daemon], &self.queries[self.spills[spill].query]);
        let was_shown = run.log.last().is_some_and(|round| self.shows(round, query.coordinator));
        let is_left_out = query.was_omitted || query.filtered && self.plan.engine != Kind::Trino;
        match reason {
            Some(Reason::ClusterGone) => run.word.cluster_stopped && (!was_shown || is_left_out),
            Some(Reason::HostDead) => run.word.dead_hosts.contains(&writer.host) && writer.born >= run.spoken,
            _ => false,
        }
    }
}
