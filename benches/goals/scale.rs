//! Shapes whose cost must not grow faster than their work: dead hosts, unfinished uploads and deep directories.

use std::process::Stdio;

use jiff::Timestamp;
use rustix::fs::{Mode, OFlags};
use scratch_reaper::domain::time::{DAY, HOUR, SECOND, before};

use crate::child::{Cost, measure, measure_into, words};
use crate::clear::{Leftovers, Shape};
use crate::lambda::{Sandbox, environment};
use crate::support::ROOT;
use crate::{BOOTSTRAP, REAPER, Result, Scores};

pub async fn hosts(scores: &mut Scores) -> Result<()> {
    let mut costs = Vec::new();
    for hosts in [1000, 10_000] {
        let leftovers = Leftovers::of(Shape::EMPTY).await?;
        let (impala, s3) = (&leftovers.world.impala, &leftovers.world.s3);
        for host in (0..hosts).map(|n| impala.executor_without_web_ui(&format!("executor-{n}"))) {
            s3.put(&format!("{ROOT}{}/", host.host()), 0);
            host.spill(&impala.new_id(), 1);
            host.crash().await;
        }
        s3.backdate(ROOT, 2 * DAY);
        costs.push(leftovers.clear(REAPER, &leftovers.sweep(), leftovers.world.endpoint()).await?);
    }
    let (few, many) = (&costs[0], &costs[1]);
    let ratio = many.seconds / few.seconds;
    let measured = format!("{ratio:.1} times ({:.1} s against {:.1} s)", many.seconds, few.seconds);
    scores.row(
        "10,000 dead hosts with directory markers",
        "at most 12 times the time of 1,000",
        &measured,
        ratio <= 12.0,
    );
    Ok(())
}

/// Each run has 30 seconds, so that it takes several.
pub async fn uploads(scores: &mut Scores) -> Result<()> {
    let stack = Leftovers::of(Shape { queries: 1, live: 1, ..Shape::EMPTY }).await?;
    let (impala, s3) = (&stack.world.impala, &stack.world.s3);
    let (executor, begun) = (impala.executor("executor-0")?, before(Timestamp::now(), HOUR));
    let start = |query: &str, count: usize| {
        let prefix = executor.prefix(query);
        (0..count).for_each(|n| drop(s3.start_upload(&format!("{prefix}impala-scratch-{n}"), begun)));
    };
    start(&stack.running[0], 10_000);
    (0..2000).for_each(|_| start(&impala.new_id(), 100));
    let (live, measured_live) = (executor.prefix(&stack.running[0]), std::sync::Arc::new(std::sync::Mutex::new(0)));
    let counted = measured_live.clone();
    s3.tap.hook(move |call| {
        let is_live = call.operation == "ListParts" && call.keys[0].starts_with(&live);
        *counted.lock().expect("no hook panics") += usize::from(is_live);
        std::future::ready(None)
    });

    let mut poller = Sandbox::start(BOOTSTRAP.as_ref(), &environment(&stack, "poll")).await?;
    let mut sweeper = Sandbox::start(BOOTSTRAP.as_ref(), &environment(&stack, "sweep")).await?;
    poller.invoke(30 * SECOND).await?;
    let (mut runs, mut left) = (0, s3.keys(ROOT).len());
    while left > 10_000 {
        poller.invoke(30 * SECOND).await?;
        sweeper.invoke(30 * SECOND).await?;
        runs += 1;
        if std::mem::replace(&mut left, s3.keys(ROOT).len()) == left {
            return Err(format!("run {runs} made no progress, with {left} uploads left").into());
        }
    }
    stack.running.iter().try_for_each(|query| match s3.keys(&executor.prefix(query)).len() {
        10_000 => Ok(()),
        _ => Err("a running query has lost an upload"),
    })?;
    let peak = sweeper.process.peak_mib().unwrap_or(f64::NAN);
    let measured = format!("cleared in {runs} runs of at most 30 s, in {peak:.0} MiB");
    scores.row("200,000 unfinished uploads in 2,000 prefixes", "several runs, each with progress", &measured, runs > 1);
    let asked = *measured_live.lock().expect("no hook panics");
    let what = "10,000 more of a running query, during those runs and their scan";
    scores.row(what, "none is measured", &format!("{asked} are"), asked == 0);
    Ok(())
}

/// What it cost to sweep a tree of this depth, whether the tree has gone, and whether it was called too deep.
async fn sweep_tree(depth: usize) -> Result<(Cost, bool, bool)> {
    let (folder, said) = (tempfile::tempdir()?, tempfile::NamedTempFile::new()?);
    let (root, query) = (folder.path().join("spill"), "a1b2c3d4e5f60718-0123456789abcdef");
    std::fs::create_dir_all(root.join(query))?;
    let mut here = rustix::fs::open(root.join(query), OFlags::DIRECTORY, Mode::empty())?;
    for _ in 1..depth {
        rustix::fs::mkdirat(&here, "d", Mode::RWXU)?;
        here = rustix::fs::openat(&here, "d", OFlags::DIRECTORY, Mode::empty())?;
    }
    drop(here);
    tokio::time::sleep(2 * SECOND).await;
    let flags = "--engine doris --cluster-stopped --query-grace 1s --delete --max-delete-rate 0 --json";
    let sweep = words(&format!("sweep file://{} {flags}", root.display()));
    let cost = measure_into(REAPER, &sweep, &Vec::new(), Stdio::from(said.reopen()?)).await;
    let is_gone = !root.join(query).exists();
    // It needs no descriptor for each level.
    measure("/bin/rm", &words(&format!("-r {}", root.display())), &Vec::new()).await?;
    Ok((cost?, is_gone, std::fs::read_to_string(said)?.contains("too deep")))
}

pub async fn depth(scores: &mut Scores) -> Result<()> {
    let (within, is_gone, _) = sweep_tree(4000).await?;
    let measured = format!("{:.1} s and {:.0} MiB", within.seconds, within.peak_mib);
    scores.row("A local tree 4,000 directories deep, which is the limit", "it goes", &measured, is_gone);
    let (beyond, _, is_named) = sweep_tree(8000).await?;
    let measured = format!("{:.1} s and {:.0} MiB", beyond.seconds, beyond.peak_mib);
    let goal = "named as too deep, in at most twice that time";
    scores.row("One of 8,000", goal, &measured, is_named && beyond.seconds <= 2.0 * within.seconds);
    Ok(())
}
