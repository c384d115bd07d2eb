//! The functions, and the commands that read or change a stack.

use jiff::Timestamp;
use md5::{Digest, Md5};
use scratch_reaper::domain::audit::{Act, AuditRecord, Reason};
use scratch_reaper::domain::controls::{Controls, Hold, HoldTarget};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::time::{DAY, HOUR, MINUTE, SECOND, before};
use scratch_reaper::ledger::order::{OrderKind, OrderRecord};
use scratch_reaper::ledger::{Ledger, edit};
use serde_json::{Value, json};

use super::{Bench, Goal, LISTS_MUCH, QUICK, at_both_sizes, warehouses, within};
use crate::lambda::Sandbox;
use crate::support::http::{Server, respond};
use crate::support::s3::Created;
use crate::support::trino::{ForgetfulTrino, RUNNING, forgotten, spool};
use crate::support::{BUCKET, TABLE, event_bridge, sqs_batch};
use crate::{BOOTSTRAP, Result, Scores};

pub async fn time_each(scores: &mut Scores) -> Result<()> {
    at_both_sizes(scores, many_roots).await?;
    at_both_sizes(scores, many_sites).await?;
    at_both_sizes(scores, many_rows).await?;
    at_both_sizes(scores, many_holds).await?;
    at_both_sizes(scores, many_buckets).await?;
    at_both_sizes(scores, long_history).await
}

/// A stack that serves the sites of `sites.toml`.
struct Functions {
    poller: Sandbox,
    sweeper: Sandbox,
    ingest: Sandbox,
}

fn turn_of(site: &str) -> Value {
    json!({"Records": [{"messageId": "m", "body": site}]})
}

fn of_stack(words: &str) -> String {
    format!("{words} --table {TABLE}")
}

impl Functions {
    async fn deploy(bench: &Bench, mode: &str) -> Result<Self> {
        Self::deploy_with(
            bench,
            &[("SCRATCH_REAPER_SCRATCH_ROOTS", &format!("{BUCKET}/")), ("SCRATCH_REAPER_MODE", mode)],
        )
        .await
    }

    async fn deploy_with(bench: &Bench, parameters: &[(&'static str, &str)]) -> Result<Self> {
        let start = async |function: &str| {
            let settings = [("SCRATCH_REAPER_FUNCTION", function), ("SCRATCH_REAPER_TABLE", TABLE)];
            let mut env = bench.env();
            env.extend(settings.iter().chain(parameters).map(|&(name, value)| (name, value.into())));
            Sandbox::start(BOOTSTRAP.as_ref(), &env).await
        };
        let mut functions =
            Self { poller: start("poll").await?, sweeper: start("sweep").await?, ingest: start("ingest").await? };
        functions.sweeper.invoke(MINUTE).await?;
        Ok(functions)
    }

    /// In a dry run, with each of the sites `w0`, `w1`... polled and swept.
    async fn of_warehouses(bench: &Bench, count: usize) -> Result<(Self, Vec<warehouses::Warehouse>)> {
        let (sites, mut functions) = (warehouses::start(bench, count)?, Self::deploy(bench, "dry-run").await?);
        bench.run(&of_stack("sites apply sites.toml --yes")).await?;
        for site in (0..count).map(|number| format!("w{number}")) {
            functions.poller.invoke_with(turn_of(&site), MINUTE).await?;
            functions.poller.invoke_with(turn_of(&site), MINUTE).await?;
            functions.sweeper.invoke_with(turn_of(&site), MINUTE).await?;
        }
        Ok((functions, sites))
    }
}

async fn many_roots(bench: &mut Bench, scale: usize) -> Result<()> {
    let roots = Vec::from_iter((0..(2 * scale).min(16)).map(|number| format!("part-{number}")));
    let trino = ForgetfulTrino::start()?;
    trino.tap.put_behind(&bench.network);
    for (partition, root) in roots.iter().cycle().take(10 * roots.len()).enumerate() {
        bench.world.s3.put_aged(&spool(root, RUNNING, partition), 1, HOUR);
        bench.world.s3.put_aged(&spool(root, &forgotten(partition % 3), partition), 1, 9 * DAY);
    }
    let urls = Vec::from_iter(roots.iter().map(|root| format!("s3://{BUCKET}/{root}")));
    let file =
        format!("[site.t]\nengine = 'trino'\nroots = {urls:?}\ncoordinators = '{}'\nmode = 'delete'", trino.url());
    bench.save("sites.toml", &file)?;
    let Functions { mut poller, mut sweeper, .. } = Functions::deploy(bench, "delete").await?;
    bench.run(&of_stack("sites apply sites.toml --yes")).await?;

    bench.time_function("The first sweep of a site with 16 roots", QUICK, &mut sweeper, turn_of("t")).await?;
    poller.invoke_with(turn_of("t"), MINUTE).await?;
    bench.time_function("A poll of the same", within(1.0), &mut poller, turn_of("t")).await?;
    bench.time_function("A sweep that deletes in each of the 16", QUICK, &mut sweeper, turn_of("t")).await?;
    bench.expect_keys("part-", 10 * roots.len())?;
    let quiet = Goal { requests: Some(100), ..within(1.0) };
    bench.time_function("A quiet sweep of the same", quiet, &mut sweeper, turn_of("t")).await?;
    for (command, goal, expected) in [
        ("doctor", within(1.0), "versioning"),
        ("status", QUICK, "part-1"),
        ("report", QUICK, "orphaned"),
        (&format!("explain {}", forgotten(1)), QUICK, "HISTORY"),
    ] {
        let name = command.split(' ').next().unwrap_or_default();
        bench.time(&format!("`{name}` for 16 roots"), goal, &of_stack(command), expected).await?;
    }
    Ok(())
}

async fn many_sites(bench: &mut Bench, scale: usize) -> Result<()> {
    let (Functions { mut poller, mut sweeper, mut ingest }, sites) =
        Functions::of_warehouses(bench, 10 * scale).await?;
    let file = std::fs::read_to_string(bench.directory.path().join("sites.toml"))?;
    bench.save("changed.toml", &file.replace("mode =", "query_grace = '6m'\nmode ="))?;
    let query = &sites[1].query;
    for (name, line, goal, expected) in [
        ("doctor", "doctor", within(1.0), "w1"),
        ("status", "status", QUICK, "w1"),
        ("report", "report", QUICK, "w1"),
        ("history", "history", QUICK, "would delete"),
        ("explain QUERY", &format!("explain {query}"), QUICK, "query-running"),
        ("hold QUERY", &format!("hold {query}"), QUICK, "Holding"),
        ("hold --list", "hold --list", QUICK, "w1"),
        ("release", &format!("release {query}"), QUICK, "Released"),
        ("pause", "pause", QUICK, "aused"),
        ("resume", "resume", QUICK, "esumed"),
        ("sites show", "sites show", QUICK, "w1"),
        ("events enable --print", "events enable --print", QUICK, BUCKET),
        ("sites apply", "sites apply changed.toml --yes", QUICK, "Applied"),
        ("sweep --sites", "sweep --sites changed.toml", within(3.0), "would free"),
    ] {
        bench.time(&format!("`{name}` for a stack of 100 sites"), goal, &of_stack(line), expected).await?;
    }
    let silent = Server::start(async |_| respond(200, "text/plain", String::new()))?;
    silent.close().await;
    bench.save("silent.toml", &file.replacen("coordinators = '", &format!("coordinators = '{},", silent.url()), 1))?;
    bench.run(&of_stack("sites apply silent.toml --yes")).await?;
    poller.invoke_with(turn_of("w0"), MINUTE).await?;
    bench
        .time("`retire` in the same", QUICK, &of_stack(&format!("retire {} --site w0", silent.url())), "etired")
        .await?;
    bench.time_function("The scheduled run for the same", within(1.0), &mut sweeper, json!({})).await?;
    let keys =
        sites.iter().flat_map(|site| (0..10).flat_map(|_| site.executor.spill(&site.coordinator.start_query(), 1)));
    let events = keys.map(|key| event_bridge(&Created { key, bytes: 1, at: Timestamp::now() }));
    let batch = serde_json::to_value(sqs_batch(events))?;
    bench.time_function("The ingest of 1,000 events for the same", QUICK, &mut ingest, batch).await
}

/// A row as an event leaves it. Writing each through the ledger would take minutes.
fn row(site: &str, prefix: String) -> Value {
    let shard = u128::from_be_bytes(Md5::digest(&prefix).into()) % 4;
    let written = Timestamp::now().as_millisecond().to_string();
    json!({"pk": {"S": format!("{site}#prefixes#{shard}")}, "sk": {"S": prefix}, "v": {"N": "1"}, "written": {"N": written}})
}

async fn add_rows(bench: &Bench, site: &str, warehouse: &warehouses::Warehouse, count: usize) -> Result<()> {
    let rows = (0..count).map(|_| row(site, warehouse.executor.prefix(&bench.world.impala.new_id())));
    Ok(bench.world.dynamo.put_all(&Vec::from_iter(rows)).await?)
}

async fn many_rows(bench: &mut Bench, scale: usize) -> Result<()> {
    let (_, sites) = Functions::of_warehouses(bench, 10 * scale).await?;
    for (number, site) in sites.iter().enumerate() {
        add_rows(bench, &format!("w{number}"), site, 1998).await?;
    }
    let (key, query) = (format!("s3://{BUCKET}/{}", sites[1].key), &sites[2].query);
    for (name, line, goal, expected) in [
        ("hold KEY", format!("hold {key}"), within(0.3), "Holding"),
        ("explain KEY", format!("explain {key}"), QUICK, "held"),
        // These three must read every row.
        ("hold QUERY", format!("hold {query}"), LISTS_MUCH, "Holding"),
        ("explain QUERY", format!("explain {query}"), LISTS_MUCH, "held"),
        ("status", "status".into(), LISTS_MUCH, "2,000"),
    ] {
        bench.time(&format!("`{name}` in 100 sites of 2,000 rows"), goal, &of_stack(&line), expected).await?;
    }
    Ok(())
}

async fn many_holds(bench: &mut Bench, scale: usize) -> Result<()> {
    let (Functions { mut sweeper, .. }, sites) = Functions::of_warehouses(bench, 1).await?;
    add_rows(bench, "w0", &sites[0], 2000 * scale).await?;
    let hold =
        |query: String| Hold { target: HoldTarget::Query(QueryId::new(&query)), at: Timestamp::now(), until: None };
    let holds = Vec::from_iter((0..500 * scale).map(|_| hold(bench.world.impala.new_id())));
    let ledger = bench.world.ledger().of_site(&"w0".parse()?);
    edit(&ledger, |controls: &mut Controls| controls.orders.holds.clone_from(&holds)).await?;
    bench.time_function("A sweep of 20,000 rows beside 5,000 holds", QUICK, &mut sweeper, turn_of("w0")).await?;
    bench.time("`status` for the same", QUICK, &of_stack("status"), "recently-written").await?;
    bench.time("`hold --list` for the same", QUICK, &of_stack("hold --list"), "released").await?;

    for hold in &holds {
        let order = OrderRecord::new(hold.at, OrderKind::Hold, Some("w0".parse()?), hold.target.to_string());
        ledger.record_order(&OrderRecord { query: Some(QueryId::new(hold.target.name())), ..order }).await?;
    }
    bench.run(&of_stack("hold executor-0")).await?;
    let what = "`explain HOST` for the same, once the host of every row is held too";
    bench.time(what, QUICK, &of_stack("explain executor-0 --json"), "release executor-0").await.map(drop)
}

/// `ScratchRoots` takes six entries.
async fn many_buckets(bench: &mut Bench, scale: usize) -> Result<()> {
    let roots = Vec::from_iter((0..scale.min(6)).map(|number| format!("{BUCKET}-copy-{number}/"))).join(",");
    let parameters = [
        ("SCRATCH_REAPER_SCRATCH_ROOTS", &*roots),
        ("SCRATCH_REAPER_EVENTS", "notification"),
        ("SCRATCH_REAPER_QUEUE_ARN", "arn:aws:sqs:us-east-1:123456789012:events"),
    ];
    Functions::deploy_with(bench, &parameters).await?;
    bench.time("`events enable` for six buckets", QUICK, &of_stack("events enable --yes"), "ADD").await?;
    bench.time("`events disable` for the same", QUICK, &of_stack("events disable --yes"), "REMOVE").await.map(drop)
}

/// Half of the records are of one burst, as a backlog leaves them, and the others are spread over 80 days.
async fn long_history(bench: &mut Bench, scale: usize) -> Result<()> {
    let ((_, sites), count, now) = (Functions::of_warehouses(bench, 1).await?, 10_000 * scale, Timestamp::now());
    let record = |number: usize| {
        let age = if number.is_multiple_of(2) {
            80 * DAY / count as u32 * number as u32
        } else {
            3 * DAY + SECOND * (number / 1000) as u32
        };
        let (query, host, at) =
            (bench.world.impala.new_id(), format!("executor-{}", number / 2 % 500), before(now, age));
        AuditRecord {
            at,
            act: Act::Delete,
            root: format!("s3://{BUCKET}/w0/impala-scratch/"),
            prefix: sites[0].executor.prefix(&query).replace("executor-0", &host),
            query: Some(QueryId::new(&query)),
            host: Some(host),
            daemon: Some(sites[0].executor.id()),
            reason: Reason::QueryEnded,
            evidence: format!(
                "coordinator-0 had listed the query, and its last two lists lack it; the last came at {at}"
            ),
            last_write: before(at, 6 * MINUTE),
            objects: 12,
            bytes: 1 << 30,
            by: None,
            sweep: None,
        }
    };
    let (records, ledger) = (Vec::from_iter((0..count).map(record)), bench.world.ledger().of_site(&"w0".parse()?));
    for batch in records.chunks(1000) {
        ledger.audit(batch).await?;
    }
    let query_of = |record: &AuditRecord| record.query.as_ref().map(ToString::to_string).unwrap_or_default();
    let (recent, oldest) = (query_of(&records[2]), query_of(&records[count - 2]));
    let all = format!("{},001 records", count / 1000);
    for (name, line, goal, expected) in [
        ("`history`", "history", within(1.0), "The newest 50"),
        ("`history --query`", &format!("history --query {recent}"), within(1.0), "1 record."),
        ("`history --query` of the oldest", &format!("history --query {oldest}"), within(1.0), "1 record."),
        ("`explain HOST`", "explain executor-317", within(1.0), &format!("{} records", count / 500)),
        ("`history --limit 0`", "history --limit 0", Goal { mib: Some(64.0), ..LISTS_MUCH }, &all),
    ] {
        bench.time(&format!("{name}, with 100,000 records"), goal, &of_stack(line), expected).await?;
    }
    Ok(())
}
