//! Runs one seed: an executor with one thread and virtual time, and the schedules that start the real jobs.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use scratch_reaper::domain::finding::FindingKind;
use scratch_reaper::domain::prefix::Scope;
use scratch_reaper::job::clock::Clock;
use scratch_reaper::job::ingest::ingest;
use scratch_reaper::job::poll::poll;
use scratch_reaper::job::report::Report;
use scratch_reaper::job::{Reaper, Stop};
use scratch_reaper::ledger::memory::MemoryLedger;
use scratch_reaper::site::Mode;
use scratch_reaper::site::stored::Queues;

use crate::checks::Property;
use crate::faults::Fault;
use crate::fleet::{MIXED_BATCH, Stack, TURN};
use crate::hearing::{Poller, run_agent};
use crate::plan::{MINUTE, Ms, Plan, SECOND, Sabotage};
use crate::ports::{Life, Process};
use crate::timelines;
use crate::world::{Event, Job, World, note, timestamp};

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Returns the world once it is clean or a check has failed.
pub fn run(plan: Plan, traced: bool) -> World {
    run_together(vec![plan], traced).remove(0)
}

/// Returns the sites of one stack once all are clean or a check has failed.
pub fn run_together(plans: Vec<Plan>, traced: bool) -> Vec<World> {
    // The pollers and the agent draw from the thread's generator.
    fastrand::seed(plans[0].seed);
    let one_ledger = MemoryLedger::default();
    let begin = |plan| {
        let mut world = World::new(plan, traced);
        if world.is_sabotaged(Sabotage::OneLedger) {
            world.ledger = one_ledger.clone();
        }
        world.begin_run();
        Arc::new(Mutex::new(world))
    };
    let stack = Arc::new(Stack { sites: plans.into_iter().map(begin).collect(), turns: Mutex::default() });
    let woken = Arc::new(Woken(AtomicBool::new(false)));
    let waker = Waker::from(woken.clone());
    let mut jobs = FuturesUnordered::new();
    loop {
        let mut sites: Vec<_> = stack.sites.iter().map(|site| site.lock().unwrap()).collect();
        if sites.iter().all(|site| site.is_clean) || sites.iter().any(|site| site.violation.is_some()) {
            break;
        }
        let (now, next) = sites.iter().map(|site| site.next_time()).zip(0..).min().unwrap();
        sites.iter_mut().for_each(|site| site.now = now);
        let (site, event) = match sites[next].advance() {
            // The stack has one queue and one ingest function, and the first site's world holds them.
            event @ Event::Deliver(_) => (0, event),
            event => (next, event),
        };
        let started = sites[site].step(event);
        drop(sites);
        if let Some(life) = started {
            jobs.push(Box::pin(live(Process::new(&stack, site, life))));
            waker.wake_by_ref();
        }
        while woken.0.swap(false, Ordering::Relaxed) {
            while jobs.poll_next_unpin(&mut Context::from_waker(&waker)) == Poll::Ready(Some(())) {}
        }
    }
    drop(jobs);
    let sites = Arc::into_inner(stack).unwrap().sites;
    sites.into_iter().map(|site| Arc::into_inner(site).unwrap().into_inner().unwrap()).collect()
}

/// Runs a job until it ends or is killed, which drops it in the middle of whatever it does.
async fn live(process: Process) {
    let mut job = pin!(work(&process));
    poll_fn(|context| match job.as_mut().poll(context) {
        Poll::Pending if !process.life.lock().unwrap().is_killed => Poll::Pending,
        _ => Poll::Ready(()),
    })
    .await;
    process.with(|world, life| world.sweepers -= usize::from(life.job == Job::Sweep));
}

async fn work(process: &Process) {
    let (job, scope, settings) =
        process.with(|world, life| (life.job, world.plan.scope(life.root), world.plan.settings.clone()));
    match job {
        Job::Ingest => ingest_the_queue(process, scope).await,
        Job::Agent(beside) => run_agent(process, beside).await,
        Job::Poll => drop(poll(&Poller::new(process, None), &[(&scope, process)], &settings, process).await),
        Job::OneShot => crate::one_shot::run(process).await,
        Job::Sweep => {
            let (site, stop) = process.with(|world, life| {
                let hurried =
                    world.strikes(Fault::Hurried, 1).then(|| world.now + world.rng.i64(0..80 * world.plan.latency));
                let usual = if world.plan.member.is_some() { life.started + TURN } else { life.deadline - 25 * SECOND };
                let stop = Stop::at(timestamp(hurried.unwrap_or(usual)));
                (world.plan.site(life.root, life.mode), stop)
            });
            let (store, ledger, clock) = (process, process, process);
            let reaper = Reaper { site: &site, scope: &scope, store, ledger, clock, stop: &stop, observer: &() };
            if let Ok(Some(report)) = reaper.sweep(&Queues::default()).await {
                process.with(|world, life| world.read_report(&report, life));
            }
        }
    }
}

/// `process` is in the first site's world. A write to another site's rows meets that site's faults.
async fn ingest_the_queue(process: &Process, scope: Scope) {
    let mut roots = vec![(scope, process.clone())];
    for (site, world) in process.stack.sites.iter().enumerate().skip(1) {
        let mut world = world.lock().unwrap();
        let life = Life { steps_left: u32::MAX, deadline: Ms::MAX, ..world.start(Job::Ingest) };
        roots.push((world.scope(), Process::new(&process.stack, site, life)));
    }
    let (bodies, are_crossed) = process.with(|world, _| {
        let has_event =
            |scope: &Scope| world.queue.iter().any(|body| body.contains(&format!("\"{}", scope.root.path())));
        if roots.iter().filter(|(scope, _)| has_event(scope)).count() > 1 {
            world.count(MIXED_BATCH);
        }
        (std::mem::take(&mut world.queue), world.is_sabotaged(Sabotage::CrossEvents))
    });
    let ledgers = roots.iter().map(|(_, ledger)| ledger).cycle().skip(are_crossed.into());
    let roots: Vec<_> = roots.iter().map(|(scope, _)| scope).zip(ledgers).collect();
    let ingested =
        ingest(&Vec::from_iter(bodies.iter().map(String::as_str)), &roots, &Default::default(), process.now()).await;
    assert_eq!(ingested.unreadable, 0, "{bodies:?}");
    for &failed in ingested.failed.keys() {
        process.with(|world, _| world.at(world.now + 240 * SECOND, Event::Deliver(bodies[failed].clone())));
    }
}

impl World {
    fn begin_run(&mut self) {
        self.found_clusters();
        let first_round = self.plan.member.as_ref().map_or(0..MINUTE, |site| site.first_round..site.first_round + 1);
        if self.plan.route.is_polled() {
            self.within(first_round.clone(), Event::Schedule(Job::Poll));
        }
        self.within(first_round, Event::Schedule(Job::Sweep));
        self.at(self.plan.storm, Event::Calm);
        if let Some(index) = self.plan.timeline {
            return self.tell(&timelines::ALL[index]);
        }
        self.at(0, Event::Uphold);
        self.at(if self.plan.healthy { 2 * MINUTE } else { 0 }, Event::Happen);
        self.plan.scene.into_iter().for_each(|scene| self.within(2 * MINUTE..4 * MINUTE, Event::Stage(scene)));
        if self.plan.executors > 100 {
            self.start_query(0);
            self.within(2 * MINUTE..4 * MINUTE, Event::Reshape);
        }
        self.plan_one_shots();
        for _ in 0..2 {
            self.within(self.plan.storm - 10 * MINUTE..self.plan.storm + 3 * MINUTE, Event::Forecast);
        }
    }

    /// Returns the job that the event starts, if any.
    fn step(&mut self, event: Event) -> Option<Life> {
        match event {
            Event::Wake(waker) => waker.wake(),
            Event::Schedule(job) => self.schedule(job),
            Event::Start(job) => return Some(self.start(job)),
            Event::Happen => self.happen(),
            Event::Uphold => self.uphold_assumptions(),
            Event::Reshape => self.reshape(),
            Event::Stage(scene) => self.stage(scene),
            Event::Act(act) => act(self),
            Event::Begin(fault) => self.begin(fault),
            Event::CutOff(daemon, until) => self.cut_off(daemon, until),
            Event::Spill(spill) => self.spill(spill),
            Event::Straggle(spill) => self.straggle(spill),
            Event::CompleteUpload(key) => self.complete_upload(&key),
            Event::End(query) if self.now < self.queries[query].idle_until => {
                self.at(self.queries[query].idle_until, Event::End(query));
            }
            Event::End(query) => self.end_query(query),
            Event::Restart(daemon) if self.is_stormy() => self.restart(daemon),
            Event::Restart(_) => {}
            Event::Deliver(body) => self.deliver(body),
            Event::RestartRefusing(daemon, until) if self.is_stormy() => self.restart_refusing(daemon, until),
            Event::StartQuery(coordinator, until) if self.is_stormy() && self.daemons[coordinator].died.is_none() => {
                self.start_long_query(coordinator, until);
            }
            Event::SetRoot(root) if self.is_stormy() => {
                note!(self, "the operator sets the stack to root {root}");
                self.count("the path is changed");
                self.root = root;
            }
            Event::RestartRefusing(..) | Event::StartQuery(..) | Event::SetRoot(_) => {}
            Event::MoveName(daemon) => self.move_name(daemon),
            Event::ScriptReads(daemon) => self.script_reads(daemon),
            Event::ScriptPushes(item) => drop(self.store_push(*item)),
            Event::Forecast => self.forecast(),
            Event::Calm => self.calm(),
            Event::Inspect => self.inspect(),
        }
        None
    }

    fn deliver(&mut self, body: String) {
        if self.queue.is_empty() {
            let up = self.outage_end().unwrap_or(self.now).max(self.faults[Fault::ReaperDown as usize]);
            let batching = self.rng.i64(0..90 * SECOND);
            self.at(up + batching, Event::Start(Job::Ingest));
        }
        self.queue.push(body);
    }

    fn schedule(&mut self, job: Job) {
        if let Some(end) = self.outage_end() {
            self.count("the reaper is down for a day");
            return self.within(end - self.now..end - self.now + MINUTE, Event::Schedule(job));
        }
        self.at(self.now + MINUTE, Event::Schedule(job));
        if self.strikes(Fault::ReaperDown, 1) || job == Job::Poll && self.strikes(Fault::PollerDown, 1) {
            return;
        }
        let twice = self.has(if job == Job::Poll { Fault::TwoPollers } else { Fault::TwoSweepers });
        if twice && job == Job::Poll {
            self.count(Fault::TwoPollers.text());
        }
        let start = self.now + self.rng.i64(0..3 * SECOND);
        self.at(start, Event::Start(job));
        if twice {
            self.within(start - self.now..start - self.now + 20 * self.plan.latency, Event::Start(job));
        }
    }

    fn start(&mut self, job: Job) -> Life {
        let is_second = job == Job::Sweep && self.sweepers > 0;
        self.sweepers += usize::from(job == Job::Sweep);
        let timeout = match job {
            Job::Ingest => 30 * SECOND,
            Job::Poll => 50 * SECOND,
            Job::Sweep => 180 * SECOND,
            Job::Agent(_) | Job::OneShot => Ms::MAX / 2,
        };
        let most_steps =
            if matches!(job, Job::Sweep | Job::OneShot) { self.rng.choice([30, 60, 150]).unwrap() } else { 12 };
        Life {
            id: self.serial(),
            job,
            mode: if self.is_stormy() { self.plan.options.mode } else { Mode::Delete },
            started: self.now,
            deadline: self.now + timeout,
            steps_left: if self.has(Fault::Killed) && !matches!(job, Job::Agent(_)) {
                self.rng.u32(1..most_steps)
            } else {
                u32::MAX
            },
            is_killed: false,
            // Correctness must not depend on the lease.
            ignores_lease: is_second && self.strikes(Fault::TwoSweepers, 1),
            slowest_call: 0,
            orders_read: 0,
            root: self.root,
            round: None,
            items: Vec::new(),
            audited: BTreeMap::new(),
            claimed: Default::default(),
            one_shot: None,
        }
    }

    fn read_report(&mut self, report: &Report, life: &Life) {
        for swept in report.items().map(|item| item.prefix) {
            if !swept.verdict.deletes() {
                self.count(swept.verdict.reason().as_str());
            }
            if self.trace.is_some() {
                let (prefix, evidence) = (&swept.verdict.row().prefix, swept.verdict.evidence());
                self.write(format!("  Sweep {}: {prefix} is {:?}: {evidence}", life.id, swept.outcome), true);
            }
        }
        if report.findings.weight(FindingKind::UnknownWriter) > 0 {
            self.count("a second cluster is noticed");
        }
        if !report.findings.causes(FindingKind::WrongCluster).is_empty() {
            self.count("a wrong cluster is noticed");
        }
        if report.health.new_contradictions > 0 {
            self.violate(Property::NoVerdictIsContradicted, "a condemned query is listed as running".into());
        }
        note!(
            self,
            "sweep {} ends; scanned: {}; the census lacks {:?}",
            life.id,
            report.health.scanned,
            report.findings.causes(FindingKind::CensusIncomplete)
        );
        if self.plan.healthy && !report.findings.causes(FindingKind::Overdue).is_empty() {
            self.violate(
                Property::GarbageGoes,
                format!("nothing is wrong, and {:?}", report.findings.causes(FindingKind::Overdue)),
            );
        }
        self.answer_alarms(report);
    }
}
