//! The real Lambda binary, behind a stand-in for Lambda's runtime API.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use jiff::Timestamp;
use scratch_reaper::domain::time::{HOUR, SECOND, after, before};
use scratch_reaper::lambda::Config;
use scratch_reaper::ledger::Ledger;
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

use crate::child::{Environment, Running};
use crate::clear::{Leftovers, Shape};
use crate::support::http::{Request, Server, respond};
use crate::support::{BUCKET, ROOT, SCRATCH_PATH, TABLE};
use crate::{BOOTSTRAP, Result, Scores, tool};

/// One function's sandbox.
pub struct Sandbox {
    pub process: Running,
    /// From the start of the process to its first request for work.
    start_up: Duration,
    work: mpsc::UnboundedSender<(Timestamp, Value)>,
    heard: mpsc::UnboundedReceiver<Option<Value>>,
    _api: Server,
}

impl Sandbox {
    pub async fn start(program: &Path, env: &Environment) -> Result<Self> {
        Self::logging(program, env, Stdio::null()).await
    }

    pub async fn logging(program: &Path, env: &Environment, log: Stdio) -> Result<Self> {
        let ((work, invocations), (tell, mut heard)) =
            (mpsc::unbounded_channel::<(Timestamp, Value)>(), mpsc::unbounded_channel());
        let invocations = Arc::new(Mutex::new(invocations));
        let api = Server::start(move |request: Request| {
            let (invocations, tell) = (invocations.clone(), tell.clone());
            async move {
                let mut response = respond(200, "application/json", "{}".to_owned());
                if request.uri().path().ends_with("/next") {
                    let _ = tell.send(None);
                    let (deadline, payload) = invocations.lock().await.recv().await.unwrap_or_default();
                    *response.body_mut() = payload.to_string().into();
                    response.headers_mut().insert("lambda-runtime-deadline-ms", deadline.as_millisecond().into());
                    response.headers_mut().insert("lambda-runtime-aws-request-id", 1.into());
                } else {
                    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
                    let _ = tell.send(Some(serde_json::from_slice(&body).unwrap_or_default()));
                }
                response
            }
        })?;
        let sandbox = [
            ("AWS_LAMBDA_FUNCTION_NAME", "bench"),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "256"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ];
        let mut env = [env.clone(), sandbox.map(|(name, value)| (name, value.into())).into()].concat();
        env.push(("AWS_LAMBDA_RUNTIME_API", format!("127.0.0.1:{}", api.port())));
        let started = Instant::now();
        let process = Running::writing(program, &[], &env, log, Stdio::inherit())?;
        tokio::time::timeout(10 * SECOND, heard.recv()).await?;
        Ok(Self { process, start_up: started.elapsed(), work, heard, _api: api })
    }

    pub async fn invoke(&mut self, timeout: Duration) -> Result<Value> {
        self.invoke_with(json!({}), timeout).await
    }

    pub async fn invoke_with(&mut self, payload: Value, timeout: Duration) -> Result<Value> {
        self.work.send((after(Timestamp::now(), timeout), payload))?;
        loop {
            match tokio::time::timeout(timeout, self.heard.recv())
                .await
                .map_err(|_| "the function ran past its deadline")?
                .flatten()
            {
                Some(answer) if answer["errorMessage"].is_string() => {
                    return Err(answer["errorMessage"].to_string().into());
                }
                Some(answer) => return Ok(answer),
                None => {}
            }
        }
    }
}

/// Lambda gives a function a whole core at 1,769 MB, and a share of one below that.
pub fn seconds_with(function_mb: f64, cpu_seconds: f64) -> f64 {
    cpu_seconds * 1769.0 / function_mb
}

pub fn environment(leftovers: &Leftovers, function: &str) -> Environment {
    let settings = [
        ("SCRATCH_REAPER_FUNCTION", function),
        ("SCRATCH_REAPER_TABLE", TABLE),
        ("SCRATCH_REAPER_BUCKET", BUCKET),
        ("SCRATCH_REAPER_PATH", SCRATCH_PATH),
        ("SCRATCH_REAPER_MODE", "delete"),
        ("SCRATCH_REAPER_COORDINATORS", &leftovers.coordinator),
    ];
    [leftovers.world.env(), settings.map(|(name, value)| (name, value.into())).into()].concat()
}

pub async fn start_up(scores: &mut Scores) -> Result<()> {
    const STARTS: usize = 41;
    let leftovers = Leftovers::of(Shape::EMPTY).await?;
    let (env, programs) = (environment(&leftovers, "sweep"), [BOOTSTRAP.into(), tool("BARE_LAMBDA")?]);
    // For each program: the times, and the memory.
    let mut samples: [[Vec<f64>; 2]; 2] = Default::default();
    for _ in 0..STARTS {
        for (program, [times, memory]) in programs.iter().zip(&mut samples) {
            let sandbox = Sandbox::start(program, &env).await?;
            times.push(sandbox.start_up.as_secs_f64() * 1000.0);
            memory.extend(sandbox.process.peak_mib());
        }
    }
    let [ours, bare] =
        samples.map(|pair| pair.map(|mut values| *values.select_nth_unstable_by(STARTS / 2, f64::total_cmp).1));
    for (((what, unit), ours), bare) in
        [("start-up time", "ms"), ("memory at start", "MiB")].into_iter().zip(ours).zip(bare)
    {
        let measured = format!("{:.2} times ({ours:.1} against {bare:.1} {unit})", ours / bare);
        scores.row(
            &format!("The Lambda binary's {what}"),
            "within 1.5 times a bare function's",
            &measured,
            ours / bare <= 1.5,
        );
    }
    // Panic messages carry the paths of the crates that are linked in. The command must have them all, or this proves nothing.
    let crates = ["/s3s-", "/dynoxide", "/clap_builder-", "/indicatif-", "/comfy-table-"];
    let linked = |program: &str| -> Result<usize> {
        let text = String::from_utf8_lossy(&std::fs::read(program)?).into_owned();
        Ok(crates.iter().filter(|name| text.contains(*name)).count())
    };
    let (in_lambda, in_command) = (linked(BOOTSTRAP)?, linked(crate::REAPER)?);
    let measured = format!("{in_lambda} of the command's {in_command} such crates");
    scores.row(
        "Demo or terminal code in the Lambda binary",
        "none",
        &measured,
        in_lambda == 0 && in_command == crates.len(),
    );
    Ok(())
}

/// All rows are due and none is empty, and each run has 30 seconds, so that it takes several.
pub async fn backlog(scores: &mut Scores) -> Result<()> {
    let leftovers = Leftovers::of(Shape { hosts: 100, queries: 1000, live: 0, files: 1 }).await?;
    let (world, env) = (&leftovers.world, environment(&leftovers, "sweep"));
    let scope = Config::read(|name| env.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone()))?
        .site
        .ok_or("no site")?
        .scope;
    let (ledger, written) = (world.ledger(), before(Timestamp::now(), HOUR));
    let prefixes = world.s3.keys(ROOT).into_iter().filter_map(|key| scope.prefix_of(&key));
    stream::iter(prefixes)
        .map(Ok)
        .try_for_each_concurrent(16, async |prefix| ledger.touch(&prefix, written).await)
        .await?;

    let mut poller = Sandbox::start(BOOTSTRAP.as_ref(), &environment(&leftovers, "poll")).await?;
    let mut sweeper = Sandbox::start(BOOTSTRAP.as_ref(), &env).await?;
    poller.invoke(30 * SECOND).await?;
    let (mut runs, mut left) = (0, world.s3.keys(ROOT).len());
    while left > 0 {
        poller.invoke(30 * SECOND).await?;
        sweeper.invoke(30 * SECOND).await?;
        let before = std::mem::replace(&mut left, world.s3.keys(ROOT).len());
        runs += 1;
        if left == before {
            return Err(format!("run {runs} made no progress, with {left} prefixes left").into());
        }
    }
    let peak = sweeper.process.peak_mib().unwrap_or(f64::NAN);
    let cpu = sweeper.process.cpu_seconds()?;
    let measured = format!("{peak:.0} MiB; cleared in {runs} runs of at most 30 s, with {cpu:.1} s of CPU in all");
    let goal = "fits 256 MB; each run makes progress and stops in time";
    scores.row("A table of 100,000 rows, all due", goal, &measured, peak < 256e6 / 1_048_576.0 && runs > 1);
    Ok(())
}
