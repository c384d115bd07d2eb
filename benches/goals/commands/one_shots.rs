//! The commands that need no stack.

use scratch_reaper::domain::time::{DAY, HOUR};

use super::{Bench, Goal, LISTS_MUCH, QUICK, at_both_sizes, warehouses, within};
use crate::support::trino::{BY_ID, ForgetfulTrino, RUNNING, forgotten, spool};
use crate::support::{BUCKET, SCRATCH_DIRS, TABLE};
use crate::{Result, Scores};

pub async fn time_each(scores: &mut Scores) -> Result<()> {
    at_both_sizes(scores, many_sites).await?;
    at_both_sizes(scores, many_coordinators).await?;
    at_both_sizes(scores, old_queries).await?;
    at_both_sizes(scores, due_queries).await?;
    at_both_sizes(scores, tiny_prefixes).await?;
    at_both_sizes(scores, due_tiny_prefixes).await?;
    at_both_sizes(scores, many_roots).await?;
    at_both_sizes(scores, many_buckets).await?;
    at_both_sizes(scores, one_prefix).await?;
    at_both_sizes(scores, demo).await
}

async fn many_sites(bench: &mut Bench, scale: usize) -> Result<()> {
    let sites = warehouses::start(bench, 10 * scale)?;
    bench.time("`init --sites` for 100 sites", QUICK, "init --sites sites.toml --json", "samconfig").await?;
    std::fs::remove_file(bench.directory.path().join("samconfig.toml"))?;
    let sweep = "sweep --sites sites.toml --json";
    let freed = format!(r#""freed_objects":{}"#, 3 * sites.len());
    let plan = bench.time("`sweep --sites` of 100 small sites", within(3.0), sweep, &freed).await?;
    bench.save("plan.json", &plan)?;
    let line = format!("{sweep} --only plan.json --delete");
    bench.time("The same with `--only` and `--delete`", within(3.0), &line, &freed).await?;
    bench.expect_keys("w", sites.len())
}

async fn many_coordinators(bench: &mut Bench, scale: usize) -> Result<()> {
    let start = |number| bench.world.impala.coordinator(&format!("coordinator-{number}"));
    let coordinators = (0..10 * scale).map(start).collect::<std::io::Result<Vec<_>>>()?;
    for coordinator in &coordinators {
        coordinator.tap.put_behind(&bench.network);
        coordinator.spill(&coordinator.start_query(), 2);
    }
    let cluster = format!("--coordinator {}", coordinators[0].url());
    for (command, line, expected) in [
        ("sweep", format!("sweep {cluster}"), "query-running"),
        ("doctor", format!("doctor {cluster}"), "each answers"),
        ("heartbeat --once", format!("heartbeat --once --table {TABLE} {cluster}"), ""),
        ("init", format!("init {cluster}"), "samconfig"),
    ] {
        bench.time(&format!("`{command}` for a cluster of 100 coordinators"), QUICK, &line, expected).await?;
    }
    Ok(())
}

/// The command that sweeps these roots of a Trino behind the delay.
fn trino_sweep(bench: &Bench, roots: &[String]) -> Result<(ForgetfulTrino, String)> {
    let trino = ForgetfulTrino::start()?;
    trino.tap.put_behind(&bench.network);
    let roots = Vec::from_iter(roots.iter().map(|root| format!("s3://{BUCKET}/{root}"))).join(",");
    let line = format!("sweep {roots} --engine trino --coordinator {}", trino.url());
    Ok((trino, line))
}

/// Each query that goes must be asked for in two rounds, and no other at all.
async fn forgotten_queries(bench: &mut Bench, what: &str, goal: Goal, queries: usize, due: usize) -> Result<()> {
    let (trino, sweep) = trino_sweep(bench, &["spool".into()])?;
    for number in 0..queries {
        let age = if number < due { 9 * DAY } else { 3 * HOUR };
        bench.world.s3.put_aged(&spool("spool", &forgotten(number), number), 1, age);
    }
    bench.time(what, goal, &format!("{sweep} --delete"), "orphaned").await?;
    if trino.tap.count(BY_ID) != 2 * due {
        return Err(format!("{} requests by id, for {due} queries that go", trino.tap.count(BY_ID)).into());
    }
    bench.expect_keys("spool/", queries - due)
}

async fn old_queries(bench: &mut Bench, scale: usize) -> Result<()> {
    let what = "`sweep --delete` of 12,000 queries that Trino has forgotten, of which 1,000 are due";
    forgotten_queries(bench, what, within(10.0), 1200 * scale, 100 * scale).await
}

/// Trino is asked eight at a time, which makes this 5 ms for each query.
async fn due_queries(bench: &mut Bench, scale: usize) -> Result<()> {
    forgotten_queries(bench, "The same with 5,000, all due", within(35.0), 500 * scale, 500 * scale).await
}

async fn tiny_prefixes(bench: &mut Bench, scale: usize) -> Result<()> {
    let (_trino, sweep) = trino_sweep(bench, &["spool".into()])?;
    for partition in 0..5000 * scale {
        bench.world.s3.put_aged(&spool("spool", RUNNING, partition), 1, HOUR);
    }
    let (goal, count) = (Goal { mib: Some(64.0), in_a_row: Some(40), ..QUICK }, format!("{},000 ", 5 * scale));
    bench.time("`sweep` of 50,000 Trino prefixes of one key", goal, &sweep, &count).await?;
    bench.time("`survey` of the same", LISTS_MUCH, &format!("survey s3://{BUCKET}"), &count).await.map(drop)
}

async fn due_tiny_prefixes(bench: &mut Bench, scale: usize) -> Result<()> {
    let (_trino, sweep) = trino_sweep(bench, &["spool".into()])?;
    for partition in 0..5000 * scale {
        bench.world.s3.put_aged(&spool("spool", &forgotten(partition % 10), partition), 1, 9 * DAY);
    }
    let count = format!("{},000 ", 5 * scale);
    bench.time("`sweep` of as many that are all due", QUICK, &sweep, &count).await?;
    let line = format!("{sweep} --delete --max-delete-rate 0");
    bench.time("The same with `--delete`, at no set rate", LISTS_MUCH, &line, &count).await?;
    bench.expect_keys("spool/", 0)
}

async fn many_roots(bench: &mut Bench, scale: usize) -> Result<()> {
    let roots = Vec::from_iter((0..(2 * scale).min(16)).map(|number| format!("part-{number}")));
    let (_trino, sweep) = trino_sweep(bench, &roots)?;
    for (partition, root) in roots.iter().cycle().take(10 * roots.len()).enumerate() {
        bench.world.s3.put_aged(&spool(root, RUNNING, partition), 1, HOUR);
        let key = spool(root, &forgotten(partition % 3), partition);
        bench.world.s3.put_aged(&key.replace("0_0.data", "committed"), 0, 9 * DAY);
        bench.world.s3.put_aged(&key, 1, 9 * DAY);
    }
    bench.time("`sweep` of a Trino with 16 roots", QUICK, &sweep, "orphaned").await?;
    bench.time("The same with `--delete`", QUICK, &format!("{sweep} --delete"), "orphaned").await?;
    bench.expect_keys("part-", 10 * roots.len())
}

async fn many_buckets(bench: &mut Bench, scale: usize) -> Result<()> {
    bench.world.impala.executor("executor-0")?.spill(&bench.world.impala.new_id(), 10);
    let buckets: String = (0..10 * scale).map(|number| format!(" s3://{BUCKET}-copy-{number}")).collect();
    let last = format!("{BUCKET}-copy-{}/scratch", 10 * scale - 1);
    bench.time("`survey` of 100 buckets", within(1.0), &format!("survey{buckets} --json"), &last).await.map(drop)
}

async fn one_prefix(bench: &mut Bench, scale: usize) -> Result<()> {
    let coordinator = bench.world.impala.coordinator("coordinator-0")?;
    coordinator.tap.put_behind(&bench.network);
    coordinator.spill(&coordinator.start_query(), 10_000 * scale);
    let count = format!("{}0,000", scale);
    bench.time("`survey` of one prefix of 100,000 keys", within(1.5), &format!("survey s3://{BUCKET}"), &count).await?;
    let sweep = format!("sweep {SCRATCH_DIRS} --coordinator {}", coordinator.url());
    bench.time("`sweep` of the same", QUICK, &sweep, &count).await.map(drop)
}

/// It has one size, and its own servers, which are behind no delay.
async fn demo(bench: &mut Bench, _scale: usize) -> Result<()> {
    bench.time("`demo`", QUICK, "demo", "exactly what it should").await.map(drop)
}
