//! A cluster and its stack, on a simulated clock.
//!
//! Each host spills 64 files of 16 MiB, over two minutes, once an hour. The engine cleans up all but 1 in 100.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use scratch_reaper::domain::allowance::day_of;
use scratch_reaper::domain::price::Price;
use scratch_reaper::domain::row::Size;
use scratch_reaper::domain::tally::Day;
use scratch_reaper::domain::time::{DAY, MINUTE, SECOND, before};
use scratch_reaper::engine::Reach;
use scratch_reaper::engine::registry::Engine;
use scratch_reaper::job::agent::Agent;
use scratch_reaper::job::clock::Clock;
use scratch_reaper::job::journal::{DAYS_KEPT, Journal};
use scratch_reaper::lambda::Functions;
use scratch_reaper::ledger::Ledger;
use scratch_reaper::site::name::SiteName;
use scratch_reaper::stack::find::Located;
use scratch_reaper::stack::savings::{Savings, Wanted};
use scratch_reaper::web::Access;

use super::month::Usage;
use super::of_template;
use crate::Result;
use crate::requests::cluster;
use crate::support::http::{Request, Server, respond};
use crate::support::impala::SPILL_FILE_BYTES;
use crate::support::meter::Meter;
use crate::support::{SCRATCH_PATH, Stack, TABLE, event_bridge, sqs_batch};

/// A step is five seconds.
const STEPS_A_MINUTE: usize = 12;
const STEPS_AN_HOUR: usize = 60 * STEPS_A_MINUTE;
const WARM_UP: usize = 10 * STEPS_A_MINUTE;
const FILES: usize = 64;
const BACKLOG: usize = 10_000;

/// Two days old, and left alone by a dry run.
#[derive(Clone, Copy, PartialEq)]
pub enum Backlog {
    /// Of 100 queries on 100 dead daemons, with 64 files in each prefix.
    Impala,
    /// Of 500 queries that the coordinator has forgotten, with 4 files in each prefix. Nothing else is written.
    Trino,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub hosts: usize,
    /// With `none`, `ScanInterval` is 5m.
    pub route: &'static str,
    /// One agent for the cluster is in the poller's place.
    pub is_pushed: bool,
    pub backlog: Option<Backlog>,
}

impl Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hosts, route, is_pushed, backlog } = self;
        match backlog {
            Some(Backlog::Impala) => write!(f, "A dry run on {BACKLOG} of Impala's prefixes, beside {hosts} hosts")?,
            Some(Backlog::Trino) => write!(f, "A dry run on {BACKLOG} of Trino's prefixes")?,
            None => write!(f, "{hosts} hosts")?,
        }
        write!(f, ", `Events={route}`{}", if *is_pushed { ", heartbeats pushed" } else { "" })
    }
}

/// A journal is written each minute, and grows with the stack's age until it has all the days that it keeps.
async fn write_past_totals(stack: &Stack) -> Result<()> {
    let (mut journal, mut random) = (Journal::default(), fastrand::Rng::with_seed(1));
    journal.lifetime.since = Some(before(stack.clock.now(), DAYS_KEPT as u32 * DAY));
    for age in 1..DAYS_KEPT as u32 {
        let freed = Size { objects: random.u64(..10_000), bytes: random.u64(..1 << 37) };
        let day = Day { freed, deleted_prefixes: random.u64(..100), ..Day::default() };
        journal.days.insert(day_of(before(stack.clock.now(), age * DAY)), day);
    }
    stack.world.ledger().save(&journal, 0).await?;
    Ok(())
}

fn write_impalas_backlog(stack: &Stack) -> Result<()> {
    let (impala, s3) = (&stack.world.impala, &stack.world.s3);
    let dead = (0..100).map(|host| impala.outsider(&format!("dead-{host}.warehouse.example.internal")));
    let dead = dead.collect::<std::io::Result<Vec<_>>>()?;
    for _ in 0..BACKLOG / dead.len() {
        let query = impala.new_id();
        for daemon in &dead {
            daemon.spill(&query, FILES);
        }
    }
    s3.backdate("", 2 * DAY);
    Ok(())
}

/// Returns its coordinator, which counts the requests for single queries.
fn write_trinos_backlog(stack: &Stack, confirmations: Arc<AtomicUsize>) -> Result<Server> {
    let mut random = fastrand::Rng::with_seed(1);
    for query in 0..BACKLOG / 20 {
        let id = format!("20260103_{:02}{:02}{:02}_{query:05}_8q6c4", query / 60, query % 60, random.u8(..60));
        for partition in 0..20 {
            let prefix = format!("{SCRATCH_PATH}/{:06x}.{id}.external-exchange-1.{partition}", random.u32(..1 << 24));
            for file in ["0_0.data", "1_0.data", "2_0.data", "committed"] {
                stack.world.s3.put_aged(&format!("{prefix}/0/{file}"), SPILL_FILE_BYTES, 2 * DAY);
            }
        }
    }
    Ok(Server::start(move |request: Request| {
        let (status, body) = match request.uri().path() {
            "/v1/info" => (200, r#"{"coordinator": true, "starting": false}"#),
            "/v1/query" => (200, "[]"),
            _ => {
                confirmations.fetch_add(1, Ordering::Relaxed);
                (410, "{}")
            }
        };
        std::future::ready(respond(status, "application/json", body.to_owned()))
    })?)
}

/// What it uses in an hour or, with a backlog, up to its second scan. It also returns what `report` then estimates.
pub async fn simulate(Workload { hosts, route, is_pushed, backlog }: Workload) -> Result<(Usage, f64)> {
    let (mut stack, coordinator, mut executors) = cluster(hosts).await?;
    stack.set("EVENTS", route)?;
    if route == "none" {
        stack.set("SCAN_INTERVAL", "5m")?;
    }
    if is_pushed {
        stack.set("COORDINATORS", "")?;
    }
    let (confirmations, mut _trino) = (Arc::new(AtomicUsize::new(0)), None);
    if backlog == Some(Backlog::Impala) {
        write_impalas_backlog(&stack)?;
    } else if backlog == Some(Backlog::Trino) {
        let url = _trino.insert(write_trinos_backlog(&stack, confirmations.clone())?).url();
        stack.set("ENGINE", "trino")?;
        stack.set("COORDINATORS", &url)?;
        executors.clear();
    }
    if backlog.is_some() {
        stack.set("MODE", "dry-run")?;
        stack.world.s3.take_events();
    }

    write_past_totals(&stack).await?;

    let (meter, world) = (Meter::on(&stack.world.dynamo.tap), &stack.world);
    let mut agent = Agent::new(Reach::Cluster, "agent", 15 * MINUTE);
    let web_ui = Engine::named("impala")?.connect(&[coordinator.url()], &Access::default())?;
    let (batch_size, window) = (of_template("BatchSize")?, of_template("MaximumBatchingWindowInSeconds")?);
    let instance = || Functions::new(stack.functions.config.clone(), world.sdk_config(), world.clock.clone());
    // The events are dealt out among as many instances as may run, so each prefix is in the batches of them all.
    let ingesters = Vec::from_iter((0..of_template("ScalingConfig: { MaximumConcurrency")?).map(|_| instance()));
    let (poller, mut usage, mut queries) = (instance(), Usage::default(), vec![String::new(); hosts]);
    for step in 0.. {
        if step == WARM_UP {
            world.s3.tap.reset_counts();
            confirmations.store(0, Ordering::Relaxed);
            let mut meter = meter.lock().expect("no hook panics");
            (usage, meter.writes, meter.reads) = (Usage::default(), 0, 0);
        }
        stack.clock.advance(5 * SECOND);
        for (host, (executor, query)) in executors.iter().zip(&mut queries).enumerate() {
            match step.checked_sub(host * STEPS_AN_HOUR / hosts).map(|age| age % STEPS_AN_HOUR) {
                Some(0) => *query = coordinator.start_query(),
                Some(age @ 1..=24) => drop(executor.spill(query, age * FILES / 24 - (age - 1) * FILES / 24)),
                Some(36) => {
                    coordinator.end_query(query);
                    if host % 100 != 5 {
                        executor.clean_up(query);
                        usage.deletes += FILES;
                    }
                }
                _ => {}
            }
        }
        // A window ends in the middle of a spill, as it mostly does.
        let events = if (step * 5 + 35).is_multiple_of(window) { world.s3.take_events() } else { Vec::new() };
        for (nth, ingester) in ingesters.iter().enumerate().filter(|_| route != "none") {
            for batch in Vec::from_iter(events.iter().skip(nth).step_by(ingesters.len())).chunks(batch_size) {
                ingester.ingest(&sqs_batch(batch.iter().copied().map(event_bridge))).await;
                (usage.events, usage.batches) = (usage.events + batch.len(), usage.batches + 1);
            }
        }
        if is_pushed && step % 4 == 0 {
            agent.round(&*web_ui, &world.ledger(), &*stack.clock).await;
        }
        if (step + 1) % STEPS_A_MINUTE != 0 {
            continue;
        }
        usage.polls += usize::from(poller.poll(&SiteName::default()).await?.is_some());
        stack.functions.dispatch().await?;
        stack.functions.watch(None).await;
        let report = stack.sweep().await?;
        usage.minutes += 1;
        usage.rows += report.totals.tracked as usize;
        if !report.is_dry_run {
            usage.deletes += report.totals.freed.size.objects as usize;
        }
        if usage.minutes >= 60 && (backlog.is_none() || report.health.scanned) {
            break;
        }
    }

    (usage.lists, usage.bucket_reads) = (world.s3.tap.count("List"), world.s3.tap.count("Get"));
    usage.confirmations = confirmations.load(Ordering::Relaxed);
    (usage.writes, usage.reads) = meter.lock().map(|meter| (meter.writes, meter.reads)).unwrap_or_default();
    let deployed = scratch_reaper::stack::Stack::at(Located { aws: world.sdk_config(), table: TABLE.into() }).await?;
    let savings =
        Savings::read(&deployed, Wanted { site: None, first_month: None, price: Price::default() }, stack.clock.now())
            .await?;
    Ok((usage, savings.stack_cost.dollars_a_month.0))
}
