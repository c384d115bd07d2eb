//! The real functions, started as the template's schedule and queues would start them.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aws_smithy_http_client::Connector;
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use scratch_reaper::domain::time::{MINUTE, SECOND, after, since};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::lambda::{Config, Functions};
use scratch_reaper::site::name::SiteName;

use super::network::{Network, OTHER_REQUEST, QUEUE_URLS, Sqs};
use super::sites::{self, Cluster};
use super::timeline::{Actor, Timeline};
use crate::Result;
use crate::cost::of_template;
use crate::support::meter::Meter;
use crate::support::{World, event_bridge, sqs_batch};

/// 2026-01-05 at 09:00 UTC.
const START: Timestamp = Timestamp::constant(1_767_603_600, 0);
/// As in the template and the handler.
const SITE_CONCURRENCY: u32 = 20;
const RETENTION: Duration = MINUTE;
const TURN: Duration = Duration::from_secs(45);
/// Lambda serves a queue with five instances at first, and adds five each second while messages wait.
const RAMP: u32 = 5;
/// Assumed, not measured: an invocation's own computing, and the time for which an instance is free between two.
const COMPUTING: Duration = Duration::from_millis(50);
const HANDOVER: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
enum Job {
    Poll,
    Sweep,
    Ingest,
}

impl Job {
    /// Its name, its memory in GB and its timeout.
    fn function(self) -> (&'static str, f64, Duration) {
        [("poll", 0.25, 50 * SECOND), ("sweep", 1.0, 180 * SECOND), ("ingest", 0.125, 30 * SECOND)][self as usize]
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub invocations: usize,
    pub gb_seconds: f64,
    pub dropped_messages: usize,
    pub longest_wait: Duration,
}

pub struct Stack {
    pub world: World,
    pub clusters: Vec<Cluster>,
    pub meter: Arc<Mutex<Meter>>,
    pub sqs: Sqs,
    pub tally: RefCell<Tally>,
    /// How long a poll of the hung coordinator took.
    pub hung_poll: Cell<Option<Duration>>,
    hung: Cell<Option<usize>>,
    timeline: Timeline,
    loopback: SharedHttpConnector,
}

impl Stack {
    pub async fn of(sites: usize) -> Result<Self> {
        let timeline = Timeline::new(START);
        let world = sites::world(Arc::new(timeline.clone())).await?;
        world.s3.record_events();
        Ok(Self {
            meter: Meter::on(&world.dynamo.tap),
            clusters: sites::found(&world, sites).await?,
            world,
            sqs: Sqs::default(),
            tally: RefCell::default(),
            hung_poll: Cell::default(),
            hung: Cell::default(),
            timeline,
            loopback: SharedHttpConnector::new(Connector::builder().build_http()),
        })
    }

    /// From now on this site's coordinator takes each request and never answers.
    pub fn hang(&self, site: usize) {
        self.clusters[site].coordinator.tap.hook(|_| std::future::pending());
        self.hung.set(Some(site));
    }

    /// Runs until the story ends or a function fails. The schedule first fires a second after the story has begun.
    pub async fn run<T>(&self, story: impl AsyncFnOnce(&Actor) -> Result<T>) -> Result<T> {
        let mut functions = FuturesUnordered::from_iter([
            self.dispatch(self.instance(Job::Sweep)?).boxed_local(),
            self.ingest(self.instance(Job::Ingest)?).boxed_local(),
        ]);
        for job in [Job::Poll, Job::Sweep] {
            for nth in 0..SITE_CONCURRENCY {
                functions.push(self.serve(job, nth, self.instance(job)?).boxed_local());
            }
        }
        let teller = self.timeline.actor();
        let all = async {
            tokio::select! {
                told = story(&teller) => told,
                Some(Err(failure)) = functions.next() => Err(failure),
            }
        };
        self.timeline.run(all).await
    }

    fn instance(&self, job: Job) -> Result<Functions> {
        let mut settings = sites::settings(job.function().0);
        let queues = ["SCRATCH_REAPER_POLL_QUEUE_URL", "SCRATCH_REAPER_SWEEP_QUEUE_URL"];
        settings.extend(queues.into_iter().zip(QUEUE_URLS.map(String::from)));
        let config = Config::read(|name| Some(settings.iter().find(|(known, _)| *known == name)?.1.clone()))?;
        let actor = self.timeline.actor();
        let network = Network { actor: actor.clone(), sqs: self.sqs.clone(), loopback: self.loopback.clone() };
        let client = http_client_fn(move |_, _| SharedHttpConnector::new(network.clone()));
        Ok(Functions::new(config, self.world.sdk_config().to_builder().http_client(client).build(), Arc::new(actor)))
    }

    async fn invoke(&self, job: Job, clock: &dyn Clock, work: impl Future<Output = Result<()>>) -> Result<()> {
        let (started, (name, gigabytes, timeout)) = (clock.now(), job.function());
        clock.sleep(COMPUTING).await;
        work.await?;
        let (took, mut tally) = (since(clock.now(), started), self.tally.borrow_mut());
        tally.invocations += 1;
        tally.gb_seconds += gigabytes * took.as_secs_f64();
        if took > timeout {
            Err(format!("the {name} function ran for {took:?}, past its timeout").into())
        } else {
            Ok(())
        }
    }

    async fn dispatch(&self, functions: Functions) -> Result<Infallible> {
        let (clock, mut next) = (&*functions.clock, after(START, SECOND));
        loop {
            clock.sleep(since(next, clock.now())).await;
            next = after(next, MINUTE);
            let work = async {
                functions.dispatch().await?;
                functions.watch(None).await;
                Ok(())
            };
            self.invoke(Job::Sweep, clock, work).await?;
        }
    }

    async fn ingest(&self, functions: Functions) -> Result<Infallible> {
        let (batch_size, window) = (of_template("BatchSize")?, of_template("MaximumBatchingWindowInSeconds")?);
        loop {
            functions.clock.sleep(Duration::from_secs(window as u64)).await;
            for batch in self.world.s3.take_events().chunks(batch_size) {
                let ingest = async {
                    let (_, mut ingested) = functions.ingest(&sqs_batch(batch.iter().map(event_bridge))).await;
                    ingested.failed.pop_first().map_or(Ok(()), |(_, cause)| Err(cause.into()))
                };
                self.invoke(Job::Ingest, &*functions.clock, ingest).await?;
            }
        }
    }

    /// One of the instances that take a queue's messages.
    async fn serve(&self, job: Job, nth: u32, functions: Functions) -> Result<Infallible> {
        let clock = &*functions.clock;
        loop {
            clock.sleep(HANDOVER).await;
            let Some(name) = self.receive(job, nth, clock.now()) else { continue };
            let name: SiteName = name.parse()?;
            let stop_by = after(clock.now(), TURN);
            let work = async {
                match job {
                    Job::Poll => self.poll(&functions, &name).await,
                    _ => {
                        let reports = functions.sweep(&name, stop_by).await?;
                        let error = reports.iter().flat_map(|report| report.problems()).next();
                        error.map_or(Ok(()), |error| Err(format!("the sweep of {name} failed: {error}").into()))
                    }
                }
            };
            self.invoke(job, clock, work).await?;
        }
    }

    fn receive(&self, job: Job, nth: u32, now: Timestamp) -> Option<String> {
        let (mut queues, mut tally) = (self.sqs.queues(), self.tally.borrow_mut());
        let messages = &mut queues.messages[job as usize];
        while messages.pop_front_if(|(sent, _)| since(now, *sent) > RETENTION).is_some() {
            tally.dropped_messages += 1;
        }
        let (sent, name) = messages.pop_front_if(|(sent, _)| since(now, *sent) >= nth / RAMP * SECOND)?;
        tally.longest_wait = tally.longest_wait.max(since(now, sent));
        // One to receive it, and one to delete it.
        queues.requests += 2;
        Some(name)
    }

    /// The poller waits for a web UI in real time. So the hung one is asked once, and later polls only take as long.
    async fn poll(&self, functions: &Functions, name: &SiteName) -> Result<()> {
        let site = self.clusters.iter().position(|cluster| cluster.name == *name).ok_or("no such site")?;
        let (web_ui, is_hung) = (&self.clusters[site].coordinator.tap, self.hung.get() == Some(site));
        let wait = match self.hung_poll.get().filter(|_| is_hung) {
            Some(wait) => wait,
            None => {
                let (started, pages) = (Instant::now(), web_ui.count(""));
                functions.poll(name).await?;
                if is_hung {
                    self.hung_poll.set(Some(started.elapsed()));
                    started.elapsed()
                } else {
                    (web_ui.count("") - pages) as u32 * OTHER_REQUEST
                }
            }
        };
        functions.clock.sleep(wait).await;
        Ok(())
    }
}
