//! The operator runs `sweep --table` beside the stack. Its deletes are judged as the stack's are.

use async_trait::async_trait;
use scratch_reaper::domain::audit::Reason;
use scratch_reaper::domain::heartbeat;
use scratch_reaper::domain::liveness::{OperatorClaims, RunningFile};
use scratch_reaper::engine::{Cluster, Question};
use scratch_reaper::job::Stop;
use scratch_reaper::job::one_shot::{Halt, Operator, Ports, RunLimits, sweep};
use scratch_reaper::job::orders::ObeyedStacks;
use scratch_reaper::site::Description;

use crate::bucket::Owner;
use crate::engines::Kind;
use crate::hearing::Poller;
use crate::plan::{MINUTE, SECOND, ms};
use crate::ports::{Life, Process};
use crate::world::{Event, Job, World, note, timestamp};

const BY_CENSUS: &str = "a one-shot deletes on its censuses";
const BY_LIST: &str = "a one-shot deletes with a list of running queries";
const DEAD_HOST: &str = "a one-shot deletes for a dead host";
const STOPPED: &str = "a one-shot deletes for a stopped cluster";
const REFUSED: &str = "a one-shot refuses --cluster-stopped";
const STACK_BELIES: &str = "the stack belies --cluster-stopped";
pub const MUST_HAPPEN: [&str; 6] = [BY_CENSUS, BY_LIST, DEAD_HOST, STOPPED, REFUSED, STACK_BELIES];

/// What the model knows of one one-shot sweep.
pub struct OneShot {
    word: OperatorClaims,
    /// The word is false, and only an answer to the first poll can show that.
    needs_an_answer: bool,
    polls: u32,
}

/// The real poller. The assumptions apply to its first round, since a one-shot sweep knows of no earlier one.
struct Limited(Poller, Process);

#[async_trait]
impl Cluster for Limited {
    async fn ask(&self, question: &Question) -> heartbeat::Round {
        let round = self.0.ask(question).await;
        let has_answer = !round.heartbeats.is_empty() || round.failures.iter().any(|failure| !failure.silent);
        self.1.with(|world, life| {
            let (heard, run) = (life.round.take().unwrap_or_default(), life.one_shot.as_mut().unwrap());
            run.polls += 1;
            if run.polls > 1 {
                return;
            }
            if run.needs_an_answer && !has_answer {
                note!(world, "one-shot {} is withdrawn: nothing belies its false word", life.id);
                life.steps_left = 0;
            }
            let is_listed = |query: &usize| heard.speakers.iter().any(|speaker| speaker.running.contains(query));
            world.running_queries().into_iter().filter(|query| !is_listed(query)).for_each(|at| world.write_daily(at));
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
        let is_false = word.cluster_stopped && !world.running_queries().is_empty();
        let needs_an_answer = is_false && !world.has_just_heard(life.root);
        let asks = !word.is_given() || needs_an_answer || !world.one_in(3);
        note!(world, "one-shot {} starts with {word:?}; it asks the cluster: {asks}", life.id);
        life.one_shot = Some(OneShot { word: word.clone(), needs_an_answer, polls: 0 });
        (world.plan.site(life.root, life.mode), word, asks)
    });
    let description = Description { coordinators: asks.then(Vec::new), ..Description::default() };
    let mut site = description.site(&stack.engine, stack.scope.root.clone(), &[]);
    (site.settings.timeouts, site.options) = (stack.settings.timeouts, stack.options.clone());
    let orders = ObeyedStacks::of_site(process.clone(), stack);
    let poller = Limited(Poller::new(process, None), process.clone());
    let (cluster, memory) = (asks.then_some(&poller as &dyn Cluster), &Default::default());
    let limits = &RunLimits::new(None);
    let ports =
        Ports { limits, stores: &[process], cluster, memory, clock: process, stop: &Stop::default(), observer: &() };
    let swept = sweep(&site, ports, Operator { claims: &word, chosen: &|_, _, _| true, stack: Some(&orders) }).await;
    process.with(|world, life| {
        note!(world, "one-shot {} ends: {:?}", life.id, swept.as_ref().map(|report| report.problems()));
        if let Err(Halt::Refused(why)) = &swept
            && why.starts_with("the cluster is not stopped")
        {
            world.count(if why.contains("the stack") { STACK_BELIES } else { REFUSED });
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
    fn operators_word(&mut self) -> OperatorClaims {
        let mut word = OperatorClaims::default();
        match self.rng.u8(..5) {
            0 => {
                let queries = self.running_queries().into_iter().map(|at| self.queries[at].id.clone()).collect();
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

    /// Whether the stack, on this root, has had a heartbeat within the query grace.
    fn has_just_heard(&self, root: usize) -> bool {
        let grace = ms(self.plan.settings.timeouts.query_grace);
        let is_settled = root == 0 && !self.coverage.contains_key("the path is changed");
        is_settled && self.heard.last_heartbeat.is_some_and(|at| self.now - at < grace - SECOND)
    }

    pub fn count_one_shots_delete(&mut self, owner: Owner, life: &Life) {
        if let (Owner::Spill(spill), Some(run)) = (owner, &life.one_shot) {
            self.count(match life.audited.get(&self.spills[spill].prefix) {
                Some(Reason::HostDead) => DEAD_HOST,
                Some(Reason::ClusterGone) => STOPPED,
                _ if run.word.running.is_some() => BY_LIST,
                _ => BY_CENSUS,
            });
        }
    }
}
