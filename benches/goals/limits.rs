//! The largest input that the docs allow, each in the function that has to take it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use scratch_reaper::domain::heartbeat::MAX_QUERIES;
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::time::SECOND;
use scratch_reaper::engine::Question;
use scratch_reaper::engine::registry::Engine;
use scratch_reaper::ledger::{Ledger, StoredDocument};
use scratch_reaper::web::{Access, MAX_PAGE_BYTES};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::clear::{Leftovers, Shape};
use crate::cluster::{Cluster, poll_rounds};
use crate::cost::of_template;
use crate::lambda::{Sandbox, environment, seconds_with};
use crate::support::http::{Request, Server, respond};
use crate::support::{event_bridge, sqs_batch};
use crate::{BOOTSTRAP, Result, Scores};

pub async fn try_each(scores: &mut Scores) -> Result<()> {
    batch(scores).await?;
    let long_pages = Cluster { daemons: 3, coordinators: 3, running: 2, page_bytes: MAX_PAGE_BYTES };
    let usage = poll_rounds(&long_pages.serve()?).await?;
    usage.score(scores, "A poll of 3 coordinators whose lists of queries have 64 MiB each", 240.0);
    confirmations(scores).await?;
    document(scores).await
}

/// Each message is as long as Lambda's payload of 6 MB allows, and has a prefix of its own.
async fn batch(scores: &mut Scores) -> Result<()> {
    let size = of_template("BatchSize")?;
    let stack = Leftovers::of(Shape::EMPTY).await?;
    let (impala, executor) = (&stack.world.impala, stack.world.impala.executor("executor-0")?);
    stack.world.s3.record_events();
    (0..size).for_each(|_| drop(executor.spill(&impala.new_id(), 1)));
    let padded = |created| format!("{:1$}", event_bridge(created), 5_900_000 / size - 350);
    let events = stack.world.s3.take_events();
    let payload = serde_json::to_value(sqs_batch(events.iter().map(padded)))?;
    let mut ingest = Sandbox::start(BOOTSTRAP.as_ref(), &environment(&stack, "ingest")).await?;
    let answer = ingest.invoke_with(payload, 30 * SECOND).await?;
    let writes = stack.world.dynamo.tap.count("UpdateItem");
    if answer["batchItemFailures"] != json!([]) || writes != size {
        return Err(format!("{writes} rows were written, and the answer is {answer}").into());
    }
    let (peak, cpu) = (ingest.process.peak_mib().unwrap_or(f64::NAN), ingest.process.cpu_seconds()?);
    let seconds = seconds_with(128.0, cpu);
    scores.row(
        &format!("A full batch of {size} events, each for another prefix"),
        "at most 120 MiB, and 30 s with the CPU of 128 MB",
        &format!("{peak:.0} MiB; {cpu:.1} s of CPU, or {seconds:.0} s there"),
        peak <= 120.0 && seconds <= 30.0,
    );
    Ok(())
}

async fn confirmations(scores: &mut Scores) -> Result<()> {
    let trino = Server::start(|request: Request| {
        let (status, page) = match request.uri().path() {
            "/v1/info" => (200, json!({"coordinator": true, "starting": false, "coordinatorId": "new11"})),
            "/v1/query" => (200, json!([])),
            _ => (410, json!({})),
        };
        std::future::ready(respond(status, "application/json", page.to_string()))
    })?;
    let tracked: BTreeSet<_> =
        (0..MAX_QUERIES).map(|n| QueryId::new(&format!("20260104_090000_{n:05}_s3s2k"))).collect();
    let web_ui = Engine::named("trino")?.connect(&[trino.url()], &Access::default())?;
    let round = web_ui.ask(&Question { tracked, ..Question::default() }).await;
    let lists = round.heartbeats.iter().filter_map(|heartbeat| heartbeat.queries.as_ref()?.confirmed_ended.as_ref());
    let ended: usize = lists.map(BTreeSet::len).sum();
    let what = "10,000 queries that Trino has forgotten";
    scores.row(what, "one round confirms their end", &format!("{ended} confirmed"), ended == MAX_QUERIES);
    Ok(())
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Large(String);

impl StoredDocument for Large {
    const NAME: &'static str = "large";
}

async fn document(scores: &mut Scores) -> Result<()> {
    let stack = Leftovers::of(Shape::EMPTY).await?;
    let (ledger, now) = (stack.world.ledger(), Timestamp::now());
    // As JSON it has two quotes more.
    let mut large = Large(String::new());
    while large.0.len() < 256 << 20 {
        large.0 +=
            &format!("{:016x} was last heard at {now} on executor.warehouse.example.internal, ", fastrand::u64(..));
    }
    large.0.truncate((256 << 20) - 2);
    ledger.save(&large, 0).await?;
    let is_whole = ledger.load::<Large>().await?.value == large;
    large.0.push('.');
    let is_refused = ledger.save(&large, 1).await.is_err();
    let measured = format!("whole, in {} items", stack.world.dynamo.items().await?.len());
    let goal = "it is read back, and one byte more is refused";
    scores.row("A document of 256 MiB", goal, &measured, is_whole && is_refused);
    Ok(())
}
