//! The one-shot sweep on a full bucket: against s3rm and s5cmd behind a modelled network, and alone for memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http_body_util::BodyExt;
use scratch_reaper::domain::time::{HOUR, SECOND};
use scratch_reaper::job::clock::SystemClock;

use crate::child::{Cost, measure, words};
use crate::support::http::{Request, Response, Server};
use crate::support::{BUCKET, ROOT, SCRATCH_DIRS, World};
use crate::{REAPER, Result, Scores, tool};

#[derive(Clone, Copy)]
pub struct Shape {
    pub hosts: usize,
    pub queries: usize,
    /// How many of the queries still run.
    pub live: usize,
    /// For each host and query.
    pub files: usize,
}

impl Shape {
    pub const EMPTY: Self = Self { hosts: 0, queries: 0, live: 0, files: 0 };
}

pub struct Leftovers {
    pub world: World,
    pub coordinator: String,
    /// As keys spell them.
    pub running: Vec<String>,
    pub live_keys: usize,
}

impl Leftovers {
    /// An hour old.
    pub async fn of(shape: Shape) -> Result<Self> {
        let world = World::start(Arc::new(SystemClock)).await?;
        let coordinator = world.impala.coordinator("coordinator-0")?;
        let new_query = |n| if n < shape.live { coordinator.start_query() } else { world.impala.new_id() };
        let queries: Vec<String> = (0..shape.queries).map(new_query).collect();
        for host in 0..shape.hosts {
            let executor = world.impala.executor(&format!("executor-{host}"))?;
            queries.iter().for_each(|query| drop(executor.spill(query, shape.files)));
        }
        world.s3.backdate(ROOT, HOUR);
        let running = queries[..shape.live].iter().map(|query| query.replace(':', "_")).collect();
        Ok(Self { world, coordinator: coordinator.url(), running, live_keys: shape.live * shape.hosts * shape.files })
    }

    pub fn sweep(&self) -> Vec<String> {
        words(&format!("sweep {SCRATCH_DIRS} --coordinator {} --delete --max-delete-rate 0", self.coordinator))
    }

    pub fn s5cmd(&self, endpoint: &str) -> Vec<String> {
        let excludes: String = self.running.iter().map(|query| format!(" --exclude=*{query}*")).collect();
        words(&format!("--endpoint-url {endpoint} rm{excludes} s3://{BUCKET}/{ROOT}*"))
    }

    /// With batches of 1,000 and 32 workers, which is faster here than its defaults.
    pub fn s3rm(&self, endpoint: &str) -> Vec<String> {
        let tuned = "--batch-size 1000 --worker-size 32 --max-parallel-listings 32 --max-parallel-listing-max-depth 1";
        let exclude = if self.running.is_empty() { "" } else { "--filter-exclude-regex" };
        let target = format!("--target-endpoint-url {endpoint} --target-force-path-style");
        words(&format!("--force -q {target} {tuned} {exclude} {} s3://{BUCKET}/{ROOT}", self.running.join("|")))
    }

    /// Whether these are exactly the keys of the running queries.
    pub fn check(&self, left: &[String]) -> Result<()> {
        let live = left.iter().filter(|key| self.running.iter().any(|query| key.contains(query))).count();
        if (live, left.len()) == (self.live_keys, self.live_keys) {
            return Ok(());
        }
        Err(format!("{} live keys were lost and {} dead ones left", self.live_keys - live, left.len() - live).into())
    }

    pub async fn clear(&self, program: impl AsRef<std::ffi::OsStr>, args: &[String], endpoint: String) -> Result<Cost> {
        let env = [self.world.env(), vec![("AWS_ENDPOINT_URL", endpoint)]].concat();
        let cost = measure(program, args, &env).await?;
        self.check(&self.world.s3.keys(ROOT)).map(|()| cost)
    }
}

/// An assumption, not a measurement of S3: 25 ms for each request, and 0.1 ms for each key listed or deleted.
pub fn slow_network(endpoint: String) -> Result<Server> {
    proxy(endpoint, |keys| Duration::from_micros(25_000 + 100 * keys as u64))
}

/// `delay` is called for each request, with its keys.
pub fn proxy(endpoint: String, delay: impl Fn(usize) -> Duration + Send + Sync + 'static) -> Result<Server> {
    let delay = Arc::new(delay);
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let forward = move |request: Request| {
        let (client, endpoint, delay) = (client.clone(), endpoint.clone(), delay.clone());
        async move {
            let (head, body) = request.into_parts();
            let asked = body.collect().await.expect("a request").to_bytes();
            let request = client.request(head.method, format!("{endpoint}{}", head.uri)).headers(head.headers);
            let answer = request.body(asked.clone()).send().await.expect("the bucket answers");
            let (status, mut headers) = (answer.status(), answer.headers().clone());
            let answered = answer.bytes().await.expect("an answer");
            let count = |xml: &[u8], tag| std::str::from_utf8(xml).unwrap_or_default().matches(tag).count();
            let keys = count(&asked, "<Key>").max(count(&answered, "<Key>") + count(&answered, "<CommonPrefixes>"));
            tokio::time::sleep(delay(keys)).await;
            let mut response = Response::new(answered.into());
            headers.remove("transfer-encoding");
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            response
        }
    };
    Ok(Server::start(forward)?)
}

type Arguments = fn(&Leftovers, &str) -> Vec<String>;

async fn run(shape: Shape, program: impl AsRef<std::ffi::OsStr>, arguments: Arguments) -> Result<Cost> {
    let leftovers = Leftovers::of(shape).await?;
    let network = slow_network(leftovers.world.endpoint())?;
    leftovers.clear(program, &arguments(&leftovers, &network.url()), network.url()).await
}

pub async fn race(scores: &mut Scores) -> Result<()> {
    let spread = |live| Shape { hosts: 20, queries: 100, live, files: 50 };
    let (s3rm, s5cmd) = (("s3rm", Leftovers::s3rm as Arguments), ("s5cmd", Leftovers::s5cmd as Arguments));
    for (what, shape, (peer, arguments), goal) in [
        ("in 2,000 prefixes, 5% of them live", spread(5), s3rm, 1.2),
        ("in one prefix", Shape { hosts: 1, queries: 1, live: 0, files: 100_000 }, s3rm, 2.0),
        ("in 2,000 prefixes, 5% of them live", spread(5), s5cmd, 5.0),
        ("in 2,000 prefixes, 90% of them live", spread(90), s5cmd, 5.0),
    ] {
        let theirs = run(shape, tool(&peer.to_uppercase())?, arguments).await?;
        let ours = run(shape, REAPER, |leftovers, _| leftovers.sweep()).await?;
        let ratio = theirs.seconds / ours.seconds;
        let measured = format!("{ratio:.2} times ({:.1} s against {:.1} s)", ours.seconds, theirs.seconds);
        let what = format!("Clearing 100,000 objects {what}, behind a modelled network");
        scores.row(&what, &format!("at least {goal} times as fast as {peer}"), &measured, ratio >= goal);
        if peer == "s3rm" {
            scores.memory("Memory for the same", ours.peak_mib, &format!(", against its {:.0}", theirs.peak_mib));
        }
    }
    Ok(())
}

/// The smaller run is held up once, until its scan is too old to serve, so that both take the same steps.
pub async fn memory(scores: &mut Scores) -> Result<()> {
    let spread = |scale: usize| Shape { hosts: 20, queries: 100 * scale, live: 0, files: 50 };
    let single = |scale: usize| Shape { hosts: 1, queries: 1, live: 0, files: 100_000 * scale };
    for (name, shapes) in [("20,000 prefixes", [1, 10].map(spread)), ("one prefix", [1, 10].map(single))] {
        let mut costs = Vec::new();
        for (shape, wait) in shapes.into_iter().zip([6 * SECOND, Duration::ZERO]) {
            let (leftovers, has_waited) = (Leftovers::of(shape).await?, AtomicBool::new(false));
            leftovers.world.s3.tap.hook(move |call| {
                let waits = call.operation == "ListMultipartUploads" && !has_waited.swap(true, Relaxed);
                async move {
                    if waits {
                        tokio::time::sleep(wait).await;
                    }
                    None
                }
            });
            let cost = leftovers.clear(REAPER, &leftovers.sweep(), leftovers.world.endpoint()).await?;
            costs.push(Cost { seconds: cost.seconds - wait.as_secs_f64(), ..cost });
        }
        let (peak, ratio) = (costs[1].peak_mib, costs[1].seconds / costs[0].seconds);
        scores.memory(&format!("Memory, with 1,000,000 objects in {name}"), peak, "");
        let measured = format!("{ratio:.1} times ({:.1} s against {:.1} s)", costs[1].seconds, costs[0].seconds);
        scores.row("Time for the same", "at most 12 times that of 100,000", &measured, ratio <= 12.0);
    }
    Ok(())
}
