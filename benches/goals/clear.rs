//! The one-shot sweep on a full bucket: against s5cmd behind a modelled network, and alone for memory.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use scratch_reaper::clock::SystemClock;
use scratch_reaper::demo::http::{Request, Response, Server};
use scratch_reaper::demo::{BUCKET, ROOT, SCRATCH_DIRS, World};
use scratch_reaper::domain::time::HOUR;

use crate::child::{Cost, measure, words};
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

    /// Whether these are exactly the keys of the running queries.
    pub fn check(&self, left: &[String]) -> Result<()> {
        let live = left.iter().filter(|key| self.running.iter().any(|query| key.contains(query))).count();
        if (live, left.len()) == (self.live_keys, self.live_keys) {
            return Ok(());
        }
        Err(format!("{} live keys were lost and {} dead ones left", self.live_keys - live, left.len() - live).into())
    }

    async fn clear(&self, program: impl AsRef<std::ffi::OsStr>, args: &[String], endpoint: String) -> Result<Cost> {
        let env = [self.world.env(), vec![("AWS_ENDPOINT_URL", endpoint)]].concat();
        let cost = measure(program, args, &env).await?;
        self.check(&self.world.s3.keys(ROOT)).map(|()| cost)
    }
}

/// An assumption, not a measurement of S3: 25 ms for each request, and 0.1 ms for each key listed or deleted.
pub fn slow_network(endpoint: String) -> Result<Server> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let forward = move |request: Request| {
        let (client, endpoint) = (client.clone(), endpoint.clone());
        async move {
            let (head, body) = request.into_parts();
            let asked = body.collect().await.expect("a request").to_bytes();
            let request = client.request(head.method, format!("{endpoint}{}", head.uri)).headers(head.headers);
            let answer = request.body(asked.clone()).send().await.expect("the bucket answers");
            let (status, mut headers) = (answer.status(), answer.headers().clone());
            let answered = answer.bytes().await.expect("an answer");
            let count = |xml: &[u8], tag| std::str::from_utf8(xml).unwrap_or_default().matches(tag).count();
            let keys = count(&asked, "<Key>").max(count(&answered, "<Key>") + count(&answered, "<CommonPrefixes>"));
            tokio::time::sleep(Duration::from_micros(25_000 + 100 * keys as u64)).await;
            let mut response = Response::new(answered.into());
            headers.remove("transfer-encoding");
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            response
        }
    };
    Ok(Server::start(forward)?)
}

pub async fn race(scores: &mut Scores) -> Result<()> {
    for live in [5, 90] {
        let shape = Shape { hosts: 20, queries: 100, live, files: 50 };
        let (theirs, ours) = (Leftovers::of(shape).await?, Leftovers::of(shape).await?);
        let (to_theirs, to_ours) = (slow_network(theirs.world.endpoint())?, slow_network(ours.world.endpoint())?);
        let s5cmd = theirs.clear(tool("S5CMD")?, &theirs.s5cmd(&to_theirs.url()), to_theirs.url()).await?.seconds;
        let sweep = ours.clear(REAPER, &ours.sweep(), to_ours.url()).await?.seconds;
        let measured = format!("{:.1} times ({sweep:.1} s against {s5cmd:.1} s)", s5cmd / sweep);
        let what = format!("Clearing 100,000 objects, {live}% of them live, behind a modelled network");
        scores.row(&what, "at least 5 times as fast as s5cmd", &measured, s5cmd / sweep >= 5.0);
    }
    Ok(())
}

pub async fn memory(scores: &mut Scores) -> Result<()> {
    let spread = |scale: usize| Shape { hosts: 20, queries: 100 * scale, live: 0, files: 50 };
    let single = |scale: usize| Shape { hosts: 1, queries: 1, live: 0, files: 100_000 * scale };
    for (name, shapes) in [("20,000 prefixes", [1, 10].map(spread)), ("one prefix", [1, 10].map(single))] {
        let mut costs = Vec::new();
        for shape in shapes {
            let leftovers = Leftovers::of(shape).await?;
            costs.push(leftovers.clear(REAPER, &leftovers.sweep(), leftovers.world.endpoint()).await?);
        }
        let (peak, ratio) = (costs[1].peak_mib, costs[1].seconds / costs[0].seconds);
        scores.row(
            &format!("Memory, with 1,000,000 objects in {name}"),
            "at most 64 MiB",
            &format!("{peak:.0} MiB"),
            peak <= 64.0,
        );
        let measured = format!("{ratio:.1} times ({:.1} s against {:.1} s)", costs[1].seconds, costs[0].seconds);
        scores.row("Time for the same", "at most 12 times that of 100,000", &measured, ratio <= 12.0);
    }
    Ok(())
}
