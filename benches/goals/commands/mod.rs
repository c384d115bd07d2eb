//! Every command and each function, at a usual size and at ten times that, with a delay on each request.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use scratch_reaper::domain::time::MINUTE;
use scratch_reaper::job::clock::SystemClock;
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::child::{Cost, Environment, Running, own_cpu_seconds, to_its_end, words};
use crate::lambda::Sandbox;
use crate::support::network::{Network, Traffic};
use crate::support::{BUCKET, World};
use crate::{REAPER, Result, Scores};

pub mod one_shots;
pub mod stacks;
mod warehouses;

const DELAY: Duration = Duration::from_millis(20);

/// At the larger size.
#[derive(Clone, Copy)]
struct Goal {
    seconds: f64,
    mib: Option<f64>,
    requests: Option<usize>,
    in_a_row: Option<usize>,
}

/// For whatever a person types, unless it must list or delete much.
const QUICK: Goal = within(2.0);
/// It shows its progress meanwhile.
const LISTS_MUCH: Goal = within(10.0);

const fn within(seconds: f64) -> Goal {
    Goal { seconds, mib: None, requests: None, in_a_row: None }
}

impl Goal {
    fn is_met_by(&self, Measured { cost, traffic, .. }: &Measured) -> bool {
        cost.seconds <= self.seconds
            && self.mib.is_none_or(|most| cost.peak_mib <= most)
            && self.requests.is_none_or(|most| traffic.requests <= most)
            && self.in_a_row.is_none_or(|most| traffic.in_a_row <= most)
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "at most {} s", self.seconds)?;
        self.mib.iter().try_for_each(|mib| write!(out, ", {mib} MiB"))?;
        self.requests.iter().try_for_each(|requests| write!(out, ", {requests} requests"))?;
        self.in_a_row.iter().try_for_each(|in_a_row| write!(out, ", {in_a_row} in a row"))
    }
}

struct Measured {
    cost: Cost,
    traffic: Traffic,
    /// They share the cores with the program.
    servers_cpu_seconds: f64,
}

impl fmt::Display for Measured {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Cost { seconds, cpu_seconds, peak_mib }, Traffic { requests, in_a_row, .. }) = (&self.cost, self.traffic);
        write!(
            out,
            "{seconds:.2} s, {cpu_seconds:.2} s of CPU, {peak_mib:.0} MiB, {requests} requests, {in_a_row} in a row"
        )
    }
}

/// The servers behind the delay, a directory to work in, and what has been measured there.
struct Bench {
    world: World,
    network: Network,
    directory: TempDir,
    rows: Vec<(String, Goal, Measured)>,
}

/// Runs `shape` with a scale of 1 and of 10, and scores the second.
async fn at_both_sizes(scores: &mut Scores, shape: impl AsyncFn(&mut Bench, usize) -> Result<()>) -> Result<()> {
    let mut sizes = Vec::new();
    for scale in [1, 10] {
        let world = World::start(Arc::new(SystemClock)).await?;
        let mut bench = Bench { network: world.network(), world, directory: TempDir::new()?, rows: Vec::new() };
        shape(&mut bench, scale).await?;
        sizes.push(bench.rows);
    }
    for ((_, _, usual), (what, goal, large)) in sizes[0].iter().zip(&sizes[1]) {
        scores.row(
            what,
            &goal.to_string(),
            &format!("{large}; the servers took {:.2} s of CPU. At a tenth: {usual}", large.servers_cpu_seconds),
            goal.is_met_by(large),
        );
    }
    Ok(())
}

impl Bench {
    fn env(&self) -> Environment {
        [self.world.env(), vec![("PWD", self.directory.path().display().to_string())]].concat()
    }

    fn save(&self, name: &str, text: &str) -> Result<()> {
        Ok(std::fs::write(self.directory.path().join(name), text)?)
    }

    /// Returns what it has printed. `doctor` finds something amiss in the stand-ins, and may end with 3.
    async fn run(&self, line: &str) -> Result<(Cost, String)> {
        let (out, errors) = (NamedTempFile::new()?, NamedTempFile::new()?);
        let start =
            || Running::writing(REAPER, &words(line), &self.env(), out.reopen()?.into(), errors.reopen()?.into());
        let (cost, status) = to_its_end(start).await?;
        let has_findings = line.starts_with("doctor") && status.code() == Some(3);
        if !status.success() && !has_findings {
            return Err(format!("`{line}` ended with {status}: {}", std::fs::read_to_string(errors)?).into());
        }
        Ok((cost, std::fs::read_to_string(out)?))
    }

    /// What it prints must have `expected` in it.
    async fn time(&mut self, what: &str, goal: Goal, line: &str, expected: &str) -> Result<String> {
        let servers = own_cpu_seconds()?;
        let (ran, traffic) = self.network.during(DELAY, self.run(line)).await;
        let (cost, printed) = ran?;
        if !printed.contains(expected) {
            let start: String = printed.chars().take(500).collect();
            return Err(format!("`{line}` did not print `{expected}`, but {start}").into());
        }
        self.rows.push((
            what.into(),
            goal,
            Measured { cost, traffic, servers_cpu_seconds: own_cpu_seconds()? - servers },
        ));
        Ok(printed)
    }

    /// Its memory is the peak of all its invocations so far.
    async fn time_function(&mut self, what: &str, goal: Goal, function: &mut Sandbox, payload: Value) -> Result<()> {
        let (started, cpu, servers) = (Instant::now(), function.process.cpu_seconds()?, own_cpu_seconds()?);
        let (answer, traffic) = self.network.during(DELAY, function.invoke_with(payload, MINUTE)).await;
        answer?;
        let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), function.process.cpu_seconds()? - cpu);
        let cost = Cost { seconds, cpu_seconds, peak_mib: function.process.peak_mib().unwrap_or(f64::NAN) };
        self.rows.push((
            what.into(),
            goal,
            Measured { cost, traffic, servers_cpu_seconds: own_cpu_seconds()? - servers },
        ));
        Ok(())
    }

    fn expect_keys(&self, prefix: &str, expected: usize) -> Result<()> {
        match self.world.s3.keys(prefix).len() {
            left if left == expected => Ok(()),
            left => Err(format!("s3://{BUCKET}/{prefix} has {left} keys, and should have {expected}").into()),
        }
    }
}
