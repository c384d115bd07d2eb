//! One stack for many sites: what one more costs, and whether two in trouble hold up the others.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use scratch_reaper::domain::bill::{
    GB_SECOND, HOURS, INVOCATION, LISTING, LOGGED_BYTE, QUEUE_REQUEST, READ_UNIT, SECRET_READ, WRITE_UNIT,
};
use scratch_reaper::domain::time::{Age, MINUTE, SECOND, since};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::ledger::Ledger;
use scratch_reaper::site::Description;
use scratch_reaper::site::fleet::Sites;

use self::sites::{Cluster, HOSTS};
use self::stack::Stack;
use self::timeline::Actor;
use crate::{Result, Scores};

mod logs;
mod network;
mod sites;
mod stack;
mod timeline;

const SITES: usize = 200;
/// The fleet that the whole one is compared with.
const FEW: usize = 10;
const BACKLOG: usize = 100_000;
/// In each of its prefixes. At the default rate the backlog then takes minutes, in which the others' leaks fall due.
const BACKLOG_FILES: usize = 4;
/// The two sites in trouble. They come before all others.
const HUNG: usize = 0;
const BEHIND: usize = 1;

const PRICES: [(&str, f64); 7] = [
    ("write units", WRITE_UNIT),
    ("read units", READ_UNIT),
    ("S3 lists", LISTING),
    ("SQS requests", QUEUE_REQUEST),
    ("secret reads", SECRET_READ),
    ("invocations", INVOCATION),
    ("GB-seconds", GB_SECOND),
];

/// How much of each of `PRICES`.
type Usage = [f64; PRICES.len()];

pub async fn goals(scores: &mut Scores) -> Result<()> {
    let (few_logs, all_logs) = (logs::of_a_round(FEW).await?, logs::of_a_round(SITES).await?);
    let measured = format!("{} with {FEW} sites, {} with {SITES}", few_logs.metrics.len(), all_logs.metrics.len());
    let what = "The poller's and the sweeper's CloudWatch metrics";
    scores.row(what, "no more with more sites", &measured, all_logs.metrics.is_subset(&few_logs.metrics));

    let stack = Stack::of(FEW).await?;
    let few = stack.run(async |clock| Ok(quiet_hour(&stack, clock).await)).await?;
    let stack = Stack::of(SITES).await?;
    let story = async |clock: &Actor| {
        let all = quiet_hour(&stack, clock).await;
        if stack.tally.borrow().dropped_messages > 0 {
            return Err("a minute is too short for a round of the quiet sites".into());
        }
        let more = PRICES.into_iter().zip(all.into_iter().zip(few).map(|(all, few)| all - few));
        let logged = (("logged bytes", LOGGED_BYTE), 60.0 * (all_logs.bytes as f64 - few_logs.bytes as f64));
        score_cost(scores, more.chain([logged]));
        stack.world.dynamo.tap.clear_hooks();
        trouble(scores, &stack, clock).await
    };
    stack.run(story).await
}

/// The first minute, which has the hour's scan, and 59 like the next five. No query runs.
async fn quiet_hour(stack: &Stack, clock: &Actor) -> Usage {
    let used = || -> Usage {
        let (meter, tally) = (stack.meter.lock().expect("no hook panics"), stack.tally.borrow());
        let (lists, secrets) = (stack.world.s3.tap.count(""), stack.world.secret.tap.count(""));
        let counts = [meter.writes, meter.reads, lists, stack.sqs.queues().requests, secrets, tally.invocations];
        std::array::from_fn(|index| counts.get(index).map_or(tally.gb_seconds, |&count| count as f64))
    };
    clock.sleep(MINUTE).await;
    let first = used();
    clock.sleep(5 * MINUTE).await;
    let all = used();
    std::array::from_fn(|index| first[index] + (all[index] - first[index]) * 59.0 / 5.0)
}

/// `more` is what the added sites use in an hour, with its name and its price.
fn score_cost<'a>(scores: &mut Scores, more: impl Iterator<Item = ((&'a str, f64), f64)>) {
    let for_each = |((name, price), used): ((&'a str, f64), f64)| {
        let used = used / (SITES - FEW) as f64;
        (HOURS * used * price, used, name)
    };
    let mut parts: Vec<_> = more.map(for_each).collect();
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let month: f64 = parts.iter().map(|(dollars, ..)| dollars).sum();
    let parts = parts.iter().map(|(dollars, used, name)| format!("{used:.0} {name} (${dollars:.2})"));
    let measured = format!("${month:.2}; each hour {}", Vec::from_iter(parts).join(", "));
    scores.row(&format!("Each added quiet site of {HOSTS} hosts"), "under $1 a month", &measured, month < 1.0);
}

/// Within one minute each site leaks a query's scratch, just after its last write. Each has a running query, too.
async fn trouble(scores: &mut Scores, stack: &Stack, clock: &Actor) -> Result<()> {
    let (s3, began) = (&stack.world.s3, clock.now());
    write_backlog(stack, &stack.clusters[BEHIND]).await?;
    let running = |cluster: &Cluster| cluster.executors[0].spill(&cluster.coordinator.start_query(), 1);
    let live: Vec<String> = stack.clusters.iter().flat_map(running).collect();
    stack.hang(HUNG);
    let mut leaks = BTreeMap::new();
    for (site, cluster) in stack.clusters.iter().enumerate().skip(BEHIND + 1) {
        let query = cluster.coordinator.start_query();
        let keys: Vec<_> = cluster.executors[..5].iter().flat_map(|executor| executor.spill(&query, 10)).collect();
        cluster.coordinator.end_query(&query);
        leaks.insert(site, (clock.now(), keys));
        clock.sleep(MINUTE / SITES as u32).await;
    }
    let mut worst = Duration::ZERO;
    while !leaks.is_empty() && since(clock.now(), began) < 12 * MINUTE {
        clock.sleep(SECOND).await;
        worst = leaks.values().map(|(ended, _)| since(clock.now(), *ended)).fold(worst, Ord::max);
        leaks.retain(|_, (_, keys)| keys.iter().any(|key| s3.has(key)));
    }
    if let Some(lost) = live.iter().find(|key| !s3.has(key)) {
        return Err(format!("{lost} was deleted while its query ran").into());
    }
    let left = s3.keys(&stack.clusters[BEHIND].impala.root()).iter().filter(|key| !live.contains(key)).count();
    let cleared = BACKLOG - left.div_ceil(BACKLOG_FILES);
    let (tally, hung_poll) = (*stack.tally.borrow(), stack.hung_poll.get().ok_or("the hung site was not polled")?);
    let measured = format!(
        "{} at worst, and {} leaks left; meanwhile {cleared} prefixes of the backlog went, a hung poll took {}, a \
         message waited {} at most, and {} were dropped",
        Age(worst),
        leaks.len(),
        Age(hung_poll),
        Age(tally.longest_wait),
        tally.dropped_messages
    );
    let what = format!(
        "{SITES} sites of {HOSTS} hosts, one with a hung coordinator and one with {BACKLOG} due prefixes, in simulated time"
    );
    let is_met = leaks.is_empty() && worst <= 8 * MINUTE && cleared > 0;
    scores.row(&what, "every other site's leak goes within 8 minutes", &measured, is_met);
    Ok(())
}

/// Its rows go straight into the table, in no simulated time.
async fn write_backlog(stack: &Stack, cluster: &Cluster) -> Result<()> {
    let (world, ledger) = (&stack.world, stack.world.ledger());
    let site = ledger.load::<Sites>().await?.value.entries[&cluster.name].open(Description::default())?;
    let mut prefixes = Vec::new();
    for _ in 0..BACKLOG / HOSTS {
        let query = cluster.impala.new_id();
        for executor in &cluster.executors {
            prefixes.extend(site.scope.prefix_of(&executor.spill(&query, BACKLOG_FILES)[0]));
        }
    }
    world.s3.take_events();
    let (ledger, now) = (ledger.of_site(&cluster.name), world.clock.now());
    Ok(stream::iter(prefixes)
        .map(Ok)
        .try_for_each_concurrent(16, async |prefix| ledger.touch(&prefix, now).await)
        .await?)
}
