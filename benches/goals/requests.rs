//! What the three functions ask of S3 and DynamoDB, and how soon they act, on a simulated clock.

use futures::future::join_all;
use scratch_reaper::domain::time::{Age, MINUTE, SECOND, since};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::ledger::Ledger;
use scratch_reaper::site::name::SiteName;

use crate::support::impala::Daemon;
use crate::support::tap::{Refusal, Stage};
use crate::support::{ROOT, Stack, event_bridge, sqs_batch};
use crate::{Result, Scores};

/// A polled stack in `delete` mode, with its coordinator and executors.
pub async fn cluster(hosts: usize) -> Result<(Stack, Daemon, Vec<Daemon>)> {
    let mut stack = Stack::start().await?;
    let impala = stack.world.impala.clone();
    let coordinator = impala.coordinator("coordinator-0.warehouse.example.internal")?;
    let executors = (0..hosts).map(|n| impala.executor(&format!("executor-{n}.warehouse.example.internal")));
    stack.set("MODE", "delete")?;
    stack.set("COORDINATORS", &coordinator.url())?;
    Ok((stack, coordinator, executors.collect::<std::io::Result<_>>()?))
}

pub async fn count(scores: &mut Scores) -> Result<()> {
    ingest(scores).await?;
    let (stack, coordinator, executors) = cluster(100).await?;
    let s3 = &stack.world.s3;
    let running = coordinator.start_query();
    executors.iter().for_each(|executor| drop(executor.spill(&running, 50)));
    stack.minute().await?;
    s3.tap.reset_counts();
    for _ in 0..30 {
        stack.minute().await?;
    }
    let idle = s3.tap.count("");
    scores.row("30 sweeps with nothing due", "no S3 request", &format!("{idle} requests"), idle == 0);

    for n in 0..100 {
        let query = stack.world.impala.new_id();
        for (host, executor) in executors.iter().enumerate() {
            let is_leak = host == n;
            executor
                .spill(&query, if is_leak { 50 } else { 1 })
                .iter()
                .filter(|_| !is_leak)
                .for_each(|key| s3.remove(key));
        }
    }
    for _ in 0..7 {
        stack.minute().await?;
    }
    let (requests, rows) = (
        s3.tap.count(""),
        stack.world.ledger().rows(&stack.functions.config.site.as_ref().unwrap().scope).await?.rows.len(),
    );
    let is_clean = rows == 100 && s3.keys(ROOT).len() == 5000;
    let what = "10,000 due prefixes on 100 hosts, 99% of them already empty";
    let measured = format!("{requests} requests, {} of them deletes", s3.tap.count("Delete"));
    scores.row(what, "at most 500 S3 requests", &measured, requests <= 500 && is_clean);
    Ok(())
}

/// Twenty batches at once hit one row, while the table throttles the first thirty writes.
async fn ingest(scores: &mut Scores) -> Result<()> {
    let (stack, coordinator, executors) = cluster(1).await?;
    let query = coordinator.start_query();
    for _ in 0..100 {
        stack.clock.advance(SECOND);
        executors[0].spill(&query, 100);
    }
    let tap = &stack.world.dynamo.tap;
    let batches: Vec<_> =
        stack.world.s3.take_events().chunks(500).map(|batch| sqs_batch(batch.iter().map(event_bridge))).collect();
    tap.refuse(Stage::Before, "UpdateItem", 30, Refusal::new(400, "ProvisionedThroughputExceededException"));
    let answers = join_all(batches.iter().map(|batch| stack.functions.ingest(batch))).await;
    // The queue delivers again what a function reports as failed.
    for (batch, _) in batches.iter().zip(answers).filter(|(_, (_, ingested))| !ingested.failed.is_empty()) {
        stack.functions.ingest(batch).await;
    }
    let (writes, entries) = (tap.count("UpdateItem") - 30, tap.count("PutItem"));
    let rows = stack.world.ledger().rows(&stack.functions.config.site.as_ref().unwrap().scope).await?.rows;
    let is_whole = matches!(&rows[..], [row] if row.last_write == stack.clock.now());
    let measured = format!(
        "{writes} writes and {entries} in the log for {} batches; the row has the {} write",
        batches.len(),
        if is_whole { "last" } else { "WRONG" }
    );
    let goal = "one write for each prefix in a batch, one in the log of changes, and no event lost";
    scores.row(
        "Ingesting 10,000 files of one query, throttled",
        goal,
        &measured,
        writes.max(entries) <= batches.len() && is_whole,
    );
    Ok(())
}

/// The schedules fire once a minute, and in the worst order: each sweep comes just before the poll.
pub async fn latency(scores: &mut Scores) -> Result<()> {
    let mut worst = std::time::Duration::ZERO;
    for (second, runs_on, crashes) in
        (0..60).step_by(10).flat_map(|second| [(second + 1, 0, false), (second + 1, 10, false), (second + 1, 10, true)])
    {
        let (stack, coordinator, executors) = cluster(1).await?;
        stack.minute().await?;
        let query = coordinator.start_query();
        let mut due_from = stack.clock.now();
        for tick in 1.. {
            stack.clock.advance(SECOND);
            if tick == second {
                executors[0].spill(&query, 3);
                stack.deliver_events().await?;
            }
            if tick == second + 60 * runs_on {
                if crashes {
                    executors[0].crash().await;
                }
                coordinator.end_query(&query);
                due_from = stack.clock.now();
            }
            if tick % 60 == 0 {
                stack.sweep().await?;
                stack.functions.poll(&SiteName::default()).await?;
            }
            if tick > second && stack.world.s3.keys(ROOT).is_empty() || tick > 3600 {
                break;
            }
        }
        worst = worst.max(since(stack.clock.now(), due_from));
    }
    let what = "From a query's end or its host's crash to the delete, in simulated time";
    scores.row(what, "within 8 minutes", &format!("{} at worst", Age(worst)), worst <= 8 * MINUTE);
    Ok(())
}
