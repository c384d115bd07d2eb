//! A month's bill, from the requests of one simulated hour.
//!
//! Each host spills 64 files of 16 MiB, over two minutes, once an hour. The engine cleans up all but 1 in 100.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::time::{MINUTE, SECOND, before};
use scratch_reaper::engine::Reach;
use scratch_reaper::engine::registry::Engine;
use scratch_reaper::job::agent::Agent;
use scratch_reaper::job::clock::Clock;
use scratch_reaper::job::condemned::remember;
use scratch_reaper::lambda::Functions;
use scratch_reaper::site::name::SiteName;
use scratch_reaper::web::Access;
use serde_json::Value;

use crate::requests::cluster;
use crate::support::tap::{Call, Stage, Tap};
use crate::support::{event_bridge, sqs_batch};
use crate::{Result, Scores};

pub const HOURS: f64 = 730.0;
/// In dollars, in us-east-1.
pub const LIST: f64 = 0.005e-3;
pub const WRITE_UNIT: f64 = 0.625e-6;
pub const READ_UNIT: f64 = 0.125e-6;
pub const SQS_REQUEST: f64 = 0.40e-6;
const EVENTBRIDGE_EVENT: f64 = 1e-6;
pub const INVOCATION: f64 = 0.20e-6;
pub const GB_SECOND: f64 = 0.000_013_3;
pub const SECRET_CALL: f64 = 0.05e-4;
pub const LOGGED_BYTE: f64 = 0.50 / (1 << 30) as f64;
const ENDPOINT_HOUR: f64 = 0.01;
const TIB_MONTH: f64 = 1024.0 * 0.023;
/// Assumed, not measured: a poll takes a second with 256 MB, a sweep half of one with 1,024 MB, and an ingest a fifth
/// with 128 MB, and 2 ms more for each event.
const ROUND_GB_SECONDS: f64 = 0.25 + 0.5;
const INGEST_GB_SECONDS: f64 = 0.2 * 0.125;
const EVENT_GB_SECONDS: f64 = 0.002 * 0.125;
/// Lambda keeps five long polls of 20 seconds open on an idle queue.
const IDLE_POLLS_AN_HOUR: f64 = 5.0 * 180.0;

/// Counts capacity units as DynamoDB does, from the sizes of the items that pass by.
#[derive(Default)]
pub struct Meter {
    items: BTreeMap<(String, String), usize>,
    pub writes: usize,
    pub reads: usize,
}

fn size(value: &Value) -> usize {
    match value {
        Value::Object(map) if map.contains_key("B") => size(&map["B"]) * 3 / 4,
        Value::Object(map) => map.iter().map(|(name, value)| name.len() + size(value)).sum(),
        Value::Array(list) => list.iter().map(size).sum(),
        Value::String(text) => text.len(),
        _ => 1,
    }
}

fn key(item: &Value) -> (String, String) {
    ["pk", "sk"].map(|name| item[name]["S"].as_str().unwrap_or_default().to_owned()).into()
}

impl Meter {
    pub fn on(table: &Tap) -> Arc<Mutex<Self>> {
        let meter = Arc::new(Mutex::new(Self::default()));
        let metering = meter.clone();
        table.hook(move |call| {
            if call.stage == Stage::Before {
                metering.lock().expect("no hook panics").count(&call);
            }
            std::future::ready(None)
        });
        meter
    }

    fn write(&mut self, key: (String, String), bytes: Option<usize>) {
        let before = match bytes {
            Some(bytes) => self.items.insert(key, bytes),
            None => self.items.remove(&key),
        };
        self.writes += before.max(bytes).unwrap_or(1).div_ceil(1024);
    }

    fn read(&mut self, bytes: usize) {
        self.reads += bytes.max(1).div_ceil(4096);
    }

    fn count(&mut self, Call { operation, body, keys, .. }: &Call) {
        let batch = body["RequestItems"].as_object().and_then(|tables| tables.values().next()).unwrap_or(&Value::Null);
        match operation.as_str() {
            "PutItem" => self.write(key(&body["Item"]), Some(size(&body["Item"]))),
            "UpdateItem" => {
                self.write(key(&body["Key"]), Some(size(&body["Key"]) + size(&body["ExpressionAttributeValues"])))
            }
            "DeleteItem" => self.write(key(&body["Key"]), None),
            "BatchWriteItem" => {
                for item in batch.as_array().into_iter().flatten().map(|request| &request["PutRequest"]["Item"]) {
                    self.write(key(item), Some(size(item)));
                }
            }
            "GetItem" => self.read(self.items.get(&key(&body["Key"])).copied().unwrap_or(0)),
            _ => self.read(
                self.items.iter().filter(|((partition, _), _)| keys.contains(partition)).map(|(_, size)| size).sum(),
            ),
        }
    }
}

#[derive(Default)]
struct Hour {
    events: usize,
    /// Files that the engine or the reaper deleted. EventBridge gets an event for each.
    deletes: usize,
    batches: usize,
    lists: usize,
    writes: usize,
    reads: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Setup {
    Events,
    Scans,
    /// Scans, with one agent for the cluster in the poller's place.
    Pushed,
}

/// The first number of this name, which is that of the queue of events.
pub fn of_template(name: &str) -> Result<usize> {
    let mut values = include_str!("../../template.yaml").lines().filter_map(|line| line.trim().strip_prefix(name));
    Ok(values.next().ok_or("the template lacks a setting")?.trim_matches([':', ' ', '}']).parse()?)
}

async fn simulate(hosts: usize, setup: Setup) -> Result<Hour> {
    const STEPS: usize = 720;
    const WARM_UP: usize = 120;
    let (mut stack, coordinator, executors) = cluster(hosts).await?;
    let with_events = setup == Setup::Events;
    if !with_events {
        stack.set("SCAN_INTERVAL", "5m")?;
    }
    let mut agent = Agent::new(Reach::Cluster, "agent", 15 * MINUTE);
    let web_ui = Engine::named("impala")?.connect(&[coordinator.url()], &Access::default())?;
    if setup == Setup::Pushed {
        stack.set("COORDINATORS", "")?;
    }
    let (meter, world) = (Meter::on(&stack.world.dynamo.tap), &stack.world);
    let (mut hour, mut queries) = (Hour::default(), vec![String::new(); hosts]);
    let (batch_size, window) = (of_template("BatchSize")?, of_template("MaximumBatchingWindowInSeconds")?);
    // The events are dealt out among as many instances as may run, so each prefix is in the batches of them all.
    let instance = |_| Functions::new(stack.functions.config.clone(), world.sdk_config(), world.clock.clone());
    let instances = Vec::from_iter((0..of_template("ScalingConfig: { MaximumConcurrency")?).map(instance));
    // A step is five seconds.
    for step in 0..WARM_UP + STEPS {
        if step == WARM_UP {
            world.s3.tap.reset_counts();
            let mut meter = meter.lock().expect("no hook panics");
            (hour, meter.writes, meter.reads) = (Hour::default(), 0, 0);
        }
        stack.clock.advance(5 * SECOND);
        for (host, (executor, query)) in executors.iter().zip(&mut queries).enumerate() {
            match step.checked_sub(host * STEPS / hosts).map(|age| age % STEPS) {
                Some(0) => *query = coordinator.start_query(),
                Some(age @ 1..=24) => drop(executor.spill(query, age * 64 / 24 - (age - 1) * 64 / 24)),
                Some(36) => {
                    coordinator.end_query(query);
                    if host % 100 != 5 {
                        executor.clean_up(query);
                        hour.deletes += 64;
                    }
                }
                _ => {}
            }
        }
        let events = if (step * 5).is_multiple_of(window) { world.s3.take_events() } else { Vec::new() };
        for (nth, instance) in instances.iter().enumerate().filter(|_| with_events) {
            for batch in Vec::from_iter(events.iter().skip(nth).step_by(instances.len())).chunks(batch_size) {
                instance.ingest(&sqs_batch(batch.iter().copied().map(event_bridge))).await;
                (hour.events, hour.batches) = (hour.events + batch.len(), hour.batches + 1);
            }
        }
        if setup == Setup::Pushed && step % 4 == 0 {
            agent.round(&*web_ui, &world.ledger(), &*stack.clock).await;
        }
        if step % 12 == 0 {
            stack.functions.poll(&SiteName::default()).await?;
            hour.deletes += stack.sweep().await?.totals.freed.size.objects as usize;
        }
    }
    let meter = meter.lock().expect("no hook panics");
    Ok(Hour {
        lists: world.s3.tap.count("") - world.s3.tap.count("Delete"),
        writes: meter.writes,
        reads: meter.reads,
        ..hour
    })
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

pub async fn table(scores: &mut Scores) -> Result<()> {
    let mut table =
        "\n| hosts | route | events an hour | S3 lists | write units | read units | $ a month |\n".to_owned();
    table += "|---|---|---|---|---|---|---|\n";
    for hosts in [10, 100, 1000] {
        let (evented, scanned) = (simulate(hosts, Setup::Events).await?, simulate(hosts, Setup::Scans).await?);
        let pushed = simulate(hosts, Setup::Pushed).await?;
        let routes = [("`eventbridge`", &evented), ("`notification`", &evented), ("`none`", &scanned)];
        for (route, hour) in routes.into_iter().chain([("`none`, heartbeats pushed", &pushed)]) {
            let [events, batches, lists, writes, reads] =
                [hour.events, hour.batches, hour.lists, hour.writes, hour.reads].map(|n| n as f64);
            // One request to send each message, and one for every ten to receive and to delete them.
            let queue = (events * 1.2 + if events == 0.0 { 0.0 } else { IDLE_POLLS_AN_HOUR }) * SQS_REQUEST;
            let on_bus = if route == "`eventbridge`" { hour.events + hour.deletes } else { 0 };
            let (bus, events) = (on_bus as f64 * EVENTBRIDGE_EVENT, events.max(on_bus as f64));
            let ingesting = batches * INGEST_GB_SECONDS + hour.events as f64 * EVENT_GB_SECONDS;
            let functions = (120.0 + batches) * INVOCATION + (60.0 * ROUND_GB_SECONDS + ingesting) * GB_SECOND;
            let month = HOURS * (queue + bus + functions + lists * LIST + writes * WRITE_UNIT + reads * READ_UNIT);
            table += &format!("| {hosts} | {route} | {events} | {lists} | {writes} | {reads} | {month:.2} |\n");
            if (hosts, route) == (1000, "`notification`") {
                scores.row(
                    "1,000 hosts by notification",
                    "at most $30 a month",
                    &format!("${month:.2}"),
                    month <= 30.0,
                );
            }
        }
    }
    println!("{table}\nOne leaked TiB costs ${TIB_MONTH:.2} a month.");
    println!("An interface endpoint costs ${:.2} a month in each zone.", HOURS * ENDPOINT_HOUR);
    Ok(())
}
