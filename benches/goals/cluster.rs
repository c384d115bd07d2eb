//! The real Lambda binary and the largest clusters. Their pages have the fields and the layout of Impala's own.

use std::sync::{Arc, OnceLock};

use scratch_reaper::domain::heartbeat::{MAX_MEMBERS, MAX_QUERIES};
use scratch_reaper::domain::time::{MINUTE, SECOND};
use scratch_reaper::engine::Reach;
use scratch_reaper::engine::registry::Engine;
use scratch_reaper::job::agent::Agent;
use scratch_reaper::web::Access;
use serde_json::{Value, json};

use crate::clear::{Leftovers, Shape};
use crate::lambda::{Sandbox, environment, seconds_with};
use crate::support::SCRATCH_DIRS;
use crate::support::http::{Request, Server, respond};
use crate::support::impala::pages;
use crate::support::meter::Meter;
use crate::{BOOTSTRAP, Result, Scores};

const POLLER_MB: f64 = 256.0;
/// A round has 35 s, and the rest is for waiting.
const ROUND_SECONDS: f64 = 20.0;

fn id(seed: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    format!("{:016x}:{:016x}", random.u64(..), random.u64(..))
}

/// With the fields that the reaper does not read, since they take its time and memory too.
fn backend(index: usize, port: Option<u16>) -> Value {
    let host = format!("impalad-{index}.warehouse.example.internal");
    let url = format!("http://127.0.0.1:{}", port.unwrap_or(0));
    let mut backend = pages::backend(&host, &id(index), &url, port.is_some());
    for (name, value) in [
        ("krpc_address", json!(format!("10.0.{}.{}:27000", index / 250, index % 250))),
        ("is_active", json!(true)),
        ("admit_mem_limit", json!("120.00 GB")),
        ("mem_reserved", json!("12.50 GB")),
        ("mem_admitted", json!("14.00 GB")),
        ("admission_slots", json!(16)),
        ("num_admitted", json!(3)),
        ("executor_groups", json!("default")),
        ("process_start_time", json!("2026-01-05 08:00:00.000000000")),
        ("version", json!("impalad version 4.5.0 RELEASE (build 0123456789abcdef0123456789abcdef01234567)")),
    ] {
        backend[name] = value;
    }
    backend
}

fn queries(ids: impl Iterator<Item = usize>, state: &str) -> String {
    let query = |n| {
        let mut query = pages::query(&id(n), state);
        query["stmt"] = json!("select a, b from t ".repeat(13));
        query["effective_user"] = json!("etl");
        query
    };
    format!("{:#}", ids.map(query).collect::<Value>())
}

pub struct Cluster {
    pub daemons: usize,
    pub coordinators: usize,
    /// On each coordinator, which also lists 200 that have ended.
    pub running: usize,
    /// A shorter list of queries is padded to this.
    pub page_bytes: usize,
}

impl Cluster {
    /// A server for each coordinator.
    pub fn serve(&self) -> Result<Vec<Server>> {
        self.serve_views(|view, _| view.into())
    }

    /// `as_seen_by` is given the list of daemons and a coordinator's number.
    fn serve_views(&self, as_seen_by: fn(&str, usize) -> String) -> Result<Vec<Server>> {
        let Self { daemons, coordinators, running, page_bytes } = *self;
        let (backends, ended) = (Arc::new(OnceLock::<String>::new()), Arc::<str>::from(queries(0..200, "FINISHED")));
        let serve = |index: usize| {
            let (backends, ended, first) = (backends.clone(), ended.clone(), (index + 1) * MAX_QUERIES);
            Server::start(move |request: Request| {
                let host = request.headers()["host"].to_str().unwrap_or_default();
                let (page, bytes) = match request.uri().path() {
                    "/backends" => {
                        (format!(r#""backends": {}"#, as_seen_by(backends.get().map_or("", String::as_str), index)), 0)
                    }
                    "/queries" => {
                        let own = queries(first..first + running, "RUNNING");
                        (format!(r#""in_flight_queries": {own}, "completed_queries": {ended}"#), page_bytes)
                    }
                    _ => (format!(r#""flags": [{{"name": "scratch_dirs", "current": "{SCRATCH_DIRS}"}}]"#), 0),
                };
                let port = host.rsplit(':').next().unwrap_or_default();
                let mut page = format!(r#"{{"__common__": {{"hostname": "127.0.0.1", "port": {port}}}, {page}}}"#);
                page += &" ".repeat(bytes.saturating_sub(page.len()));
                std::future::ready(respond(200, "application/json", page))
            })
        };
        let servers: Vec<Server> = (0..coordinators).map(serve).collect::<std::io::Result<_>>()?;
        let all: Value = (0..daemons).map(|index| backend(index, servers.get(index).map(Server::port))).collect();
        backends.get_or_init(|| format!("{all:#}"));
        Ok(servers)
    }
}

/// The peak memory of three rounds, and the CPU of the dearest.
pub struct Usage {
    peak_mib: f64,
    cpu_seconds: f64,
}

impl Usage {
    /// Each round must end with this value of this metric.
    async fn of(sandbox: &mut Sandbox, mut before: impl AsyncFnMut(), metric: (&str, usize)) -> Result<Self> {
        let mut cpu_seconds = 0.0_f64;
        for _ in 0..3 {
            before().await;
            let cpu = sandbox.process.cpu_seconds()?;
            let metrics = sandbox.invoke(50 * SECOND).await?;
            if metrics[metric.0] != metric.1 {
                return Err(format!("{} is not {} in {metrics}", metric.0, metric.1).into());
            }
            cpu_seconds = cpu_seconds.max(sandbox.process.cpu_seconds()? - cpu);
        }
        Ok(Self { peak_mib: sandbox.process.peak_mib().unwrap_or(f64::NAN), cpu_seconds })
    }

    pub fn score(&self, scores: &mut Scores, what: &str, most_mib: f64) {
        let Self { peak_mib, cpu_seconds } = *self;
        let seconds = seconds_with(POLLER_MB, cpu_seconds);
        let goal = format!("at most {most_mib} MiB, and {ROUND_SECONDS} s with the CPU of {POLLER_MB} MB");
        let measured = format!("{peak_mib:.0} MiB; {cpu_seconds:.1} s of CPU, or {seconds:.0} s there");
        scores.row(what, &goal, &measured, peak_mib <= most_mib && seconds <= ROUND_SECONDS);
    }
}

pub async fn poll_rounds(coordinators: &[Server]) -> Result<Usage> {
    let stack = Leftovers { coordinator: coordinators[0].url(), ..Leftovers::of(Shape::EMPTY).await? };
    let mut poller = Sandbox::start(BOOTSTRAP.as_ref(), &environment(&stack, "poll")).await?;
    Usage::of(&mut poller, async || (), ("CoordinatorFailures", 0)).await
}

/// With the write units of one round of the agent.
async fn pushed_rounds(coordinators: &[Server]) -> Result<(Usage, usize)> {
    let stack = Leftovers { coordinator: String::new(), ..Leftovers::of(Shape::EMPTY).await? };
    let mut agent = Agent::new(Reach::Cluster, "agent", 15 * MINUTE);
    let web_ui = Engine::named("impala")?.connect(&[coordinators[0].url()], &Access::default())?;
    let meter = Meter::on(&stack.world.dynamo.tap);
    let (written, mut units) = (|| meter.lock().map_or(0, |meter| meter.writes), 0);
    let push = async || {
        let before = written();
        agent.round(&*web_ui, &stack.world.ledger(), &*stack.world.clock).await;
        units = written() - before;
    };
    let mut sweeper = Sandbox::start(BOOTSTRAP.as_ref(), &environment(&stack, "sweep")).await?;
    Ok((Usage::of(&mut sweeper, push, ("CensusComplete", 1)).await?, units))
}

pub async fn poll(scores: &mut Scores) -> Result<()> {
    let cluster = Cluster { daemons: 1000, coordinators: 1000, running: 2, page_bytes: 0 };
    let flat = cluster.serve()?;
    poll_rounds(&flat).await?.score(scores, "A poll of 1,000 daemons that are all coordinators", 64.0);
    let (usage, units) = pushed_rounds(&flat).await?;
    usage.score(
        scores,
        &format!("A sweep that reads the same, pushed with a view from each in {units} write units"),
        64.0,
    );
    drop(flat);
    let busy = cluster.serve_views(|view, number| view.replacen("12.50 GB", &format!("{number}.50 GB"), 1))?;
    poll_rounds(&busy).await?.score(scores, "A poll of the same, with other figures in each view", 64.0);
    drop(busy);

    let tall = |daemons| Cluster { daemons, coordinators: 3, running: MAX_QUERIES, page_bytes: 0 }.serve();
    let what = "A poll of 10,000 daemons, of which 3 are coordinators with 10,000 queries each";
    poll_rounds(&tall(MAX_MEMBERS)?).await?.score(scores, what, 240.0);
    pushed_rounds(&tall(5000)?).await?.0.score(scores, "A sweep that reads the same of 5,000 daemons, pushed", 240.0);
    Ok(())
}
