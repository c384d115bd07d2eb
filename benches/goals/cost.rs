//! A month's bill, all in, from the requests that a simulated stack makes.

use std::sync::{Arc, Mutex};

use scratch_reaper::domain::bill::{HOURS, READ_UNIT, WRITE_UNIT};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::time::{MINUTE, before};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::job::condemned::remember;

use self::workload::{Backlog, Workload, simulate};
use crate::requests::cluster;
use crate::support::meter::Meter;
use crate::support::tap::Stage;
use crate::{Result, Scores};

mod month;
mod workload;

/// How far `report` may be from the count.
const TOLERANCE: f64 = 0.25;

/// The first number of this name, which is that of the queue of events.
pub fn of_template(name: &str) -> Result<usize> {
    let mut values = include_str!("../../template.yaml").lines().filter_map(|line| line.trim().strip_prefix(name));
    Ok(values.next().ok_or("the template lacks a setting")?.trim_matches([':', ' ', '}']).parse()?)
}

/// Counts only the requests for the two documents, while a query leaks each minute for eight hours.
pub async fn condemned(scores: &mut Scores) -> Result<()> {
    const MINUTES: usize = 480;
    let (stack, _, executors) = cluster(1).await?;
    let (world, meter) = (&stack.world, Arc::new(Mutex::new(Meter::default())));
    let metering = meter.clone();
    world.dynamo.tap.hook(move |call| {
        if call.stage == Stage::Before && call.keys.iter().any(|partition| partition.ends_with("#condemned")) {
            metering.lock().expect("no hook panics").count(&call);
        }
        std::future::ready(None)
    });
    for age in (0..1000).rev() {
        let queries = (0..10).map(|_| QueryId::new(&world.impala.new_id())).collect();
        remember(&world.ledger(), &queries, before(stack.clock.now(), age * MINUTE)).await?;
    }
    let units = || meter.lock().map(|meter| (meter.writes, meter.reads)).unwrap_or_default();
    let (filling, mut deleted) = (units(), 0);
    for _ in 0..MINUTES {
        executors[0].spill(&world.impala.new_id(), 1);
        deleted += stack.minute().await?.totals.completed;
    }
    let (writes, reads) = ((units().0 - filling.0) as f64, (units().1 - filling.1) as f64);
    let month = (writes * WRITE_UNIT + reads * READ_UNIT) * HOURS * 60.0 / MINUTES as f64;
    let what = "Remembering 10,000 condemned queries, with one more each minute";
    scores.row(what, "under $1 a month", &format!("${month:.2}"), month < 1.0 && deleted > 400);
    Ok(())
}

fn goal(Workload { hosts, route, is_pushed, backlog }: Workload) -> Option<f64> {
    match (hosts, route, is_pushed, backlog) {
        (.., Some(_)) | (10, "notification", ..) | (100, "none", false, _) => Some(2.0),
        (100, "notification", ..) => Some(5.0),
        (1000, "notification", ..) => Some(30.0),
        _ => None,
    }
}

pub async fn of_clusters(scores: &mut Scores) -> Result<()> {
    let routes = [("eventbridge", false), ("notification", false), ("none", false), ("none", true)];
    let workloads = [10, 100, 1000]
        .map(|hosts| routes.map(|(route, is_pushed)| Workload { hosts, route, is_pushed, backlog: None }));
    table(scores, workloads.concat()).await
}

/// These are without CloudWatch.
pub async fn of_dry_runs(scores: &mut Scores) -> Result<()> {
    let cases = [(Backlog::Impala, "notification"), (Backlog::Impala, "none"), (Backlog::Trino, "notification")];
    let workloads =
        cases.map(|(backlog, route)| Workload { hosts: 10, route, is_pushed: false, backlog: Some(backlog) });
    table(scores, workloads.into()).await
}

async fn table(scores: &mut Scores, workloads: Vec<Workload>) -> Result<()> {
    let mut table =
        "\n| workload | events an hour | S3 lists | write units | read units | $ for CloudWatch | $ a month \
                     | `report` says |\n|---|---|---|---|---|---|---|---|\n"
            .to_owned();
    let mut worst_error: f64 = 0.0;
    for workload in workloads {
        let (usage, estimate) = simulate(workload).await?;
        let (cloudwatch, month) = (month::cloudwatch(workload.route), usage.a_month(workload.route));
        let [events, lists, writes, reads] =
            [usage.events, usage.lists, usage.writes, usage.reads].map(|count| 60 * count / usage.minutes);
        table += &format!(
            "| {workload} | {events} | {lists} | {writes} | {reads} | {cloudwatch:.2} | {month:.2} | {estimate:.2} |\n"
        );
        worst_error = worst_error.max((estimate / month - 1.0).abs());
        if let Some(goal) = goal(workload) {
            let (month, part) = match workload.backlog {
                Some(_) => (month - cloudwatch, "without CloudWatch"),
                None => (month, "all in"),
            };
            let what = format!("{workload}, {part}");
            scores.row(&what, &format!("at most ${goal} a month"), &format!("${month:.2}"), month <= goal);
        }
    }
    let (goal, measured) =
        (format!("within {}%", 100.0 * TOLERANCE), format!("{:.0}% off at worst", 100.0 * worst_error));
    scores.row("`report`'s estimate of these", &goal, &measured, worst_error <= TOLERANCE);
    println!("{table}");
    Ok(())
}
