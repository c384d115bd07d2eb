//! The survey of a lake: against `s5cmd du` behind a modelled network, and with `--deep` for memory.

use std::sync::Arc;

use scratch_reaper::domain::time::DAY;
use scratch_reaper::job::clock::SystemClock;
use serde_json::Value;

use crate::child::{Cost, Environment, measure_output, words};
use crate::clear::slow_network;
use crate::support::{BUCKET, World};
use crate::{REAPER, Result, Scores, tool};

const DATABASES: usize = 10;
const TABLES: usize = 50;
const TABLE_FILES: usize = 2000;
const ROOTS: usize = 12;
const ROOT_FILES: usize = 2000;

/// One table in five has no partitions, and the others have 100.
fn fill(world: &World) {
    for (database, table) in (0..DATABASES).flat_map(|database| (0..TABLES).map(move |table| (database, table))) {
        for file in 0..TABLE_FILES {
            let partition = if table % 5 == 0 { String::new() } else { format!("day={}/", file % 100) };
            world.s3.put_aged(&format!("warehouse/db{database}.db/t{table}/{partition}part-{file:05}.parquet"), 1, DAY);
        }
    }
    for root in 0..ROOTS {
        for file in 0..ROOT_FILES {
            let (host, query) = (file % 10, file / 10 % 20);
            let prefix = format!("executor-{host}/{host:016x}_{root:016x}_{query:016x}_{root:016x}");
            let key = format!("clusters/env-{}/warehouse-{root}/spill/impala-scratch/{prefix}/{file}", root % 3);
            world.s3.put_aged(&key, 1, DAY);
        }
    }
}

async fn survey(flags: &str, env: &Environment) -> Result<(Cost, Value)> {
    let (cost, out) = measure_output(REAPER, &words(&format!("survey s3://{BUCKET} --json {flags}")), env).await?;
    let report: Value = serde_json::from_str(&out)?;
    let sizes: Vec<&Value> = report["roots"].as_array().into_iter().flatten().map(|root| &root["objects"]).collect();
    if sizes.len() != ROOTS || sizes.iter().any(|objects| **objects != ROOT_FILES) {
        return Err(format!("the survey found roots of these sizes: {sizes:?}").into());
    }
    Ok((cost, report["requests"].clone()))
}

pub async fn race(scores: &mut Scores) -> Result<()> {
    let (s5cmd, world) = (tool("S5CMD")?, World::start(Arc::new(SystemClock)).await?);
    fill(&world);
    let network = slow_network(world.endpoint())?;
    let env = [world.env(), vec![("AWS_ENDPOINT_URL", network.url())]].concat();
    let (ours, requests) = survey("", &env).await?;
    let (deep, deep_requests) = survey("--deep", &env).await?;
    let du = words(&format!("--endpoint-url {} du s3://{BUCKET}/*", network.url()));
    let (theirs, total) = measure_output(s5cmd, &du, &env).await?;
    if !total.contains(&format!(" {} objects", DATABASES * TABLES * TABLE_FILES + ROOTS * ROOT_FILES)) {
        return Err(format!("s5cmd did not list everything: {total}").into());
    }

    let ratio = theirs.seconds / ours.seconds;
    scores.row(
        "Surveying 1,000,000 table objects and twelve roots, behind a modelled network",
        "at least 40 times as fast as `s5cmd du`",
        &format!("{ratio:.1} times ({:.1} s against {:.1} s), in {requests} requests", ours.seconds, theirs.seconds),
        ratio >= 40.0,
    );
    scores.row("Memory for that survey", "under 64 MiB", &format!("{:.0} MiB", ours.peak_mib), ours.peak_mib < 64.0);
    let measured = format!("{:.0} MiB, in {:.1} s and {deep_requests} requests", deep.peak_mib, deep.seconds);
    scores.row("Memory for the same with `--deep`", "under 64 MiB", &measured, deep.peak_mib < 64.0);
    Ok(())
}
