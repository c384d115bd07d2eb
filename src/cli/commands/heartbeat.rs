//! `heartbeat`: the agent's loop, and its log.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::cli::exit::Status;
use crate::cli::flags::access::AccessArgs;
use crate::cli::flags::stack::{Located, StackChoice};
use crate::cli::interrupt::Interrupt;
use crate::cli::logs;
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::text::{Escaped, some_of};
use crate::domain::time::{MINUTE, parse_duration};
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::job::agent::{Agent, Post, Reported};
use crate::job::clock::SystemClock;
use crate::ledger::dynamo::DynamoLedger;
use crate::site::name::SiteName;
use crate::stack::root::ledger_of;

/// With its retries. A list that has waited longer is dropped, and the next round reads a new one.
const PUSH_TIMEOUT: Duration = Duration::from_secs(10);
/// The log gets news no more often than the first, and is reminded of what is still wrong after the second.
const LOG_PAUSE: Duration = Duration::from_secs(30);
const LOG_REMINDER: Duration = Duration::from_secs(600);
const MOST_LOGGED: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stack: StackChoice,
    /// The site that this cluster is
    #[arg(long, value_name = "NAME", env = "SCRATCH_REAPER_SITE", default_value = "default")]
    site: SiteName,
    /// The web UI of the daemon beside this agent
    #[arg(long, value_name = "URL", default_value = "localhost", conflicts_with = "coordinator")]
    daemon: String,

    /// Report for the whole cluster, in the poller's place, asking this coordinator and those that it lists
    #[arg(long, value_name = "URL")]
    coordinator: Vec<String>,

    /// The stack's engine
    #[arg(long, default_value = "impala", value_parser = Engine::named)]
    engine: Engine,

    /// The time between heartbeats, at most 1m
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = interval)]
    every: Duration,

    /// The stack's HostTimeout: for so long a coordinator that views leave out is still asked
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = parse_duration)]
    host_timeout: Duration,

    /// Push once and exit
    #[arg(long)]
    once: bool,

    #[command(flatten)]
    access: AccessArgs,
}

fn interval(text: &str) -> Result<Duration, BadInput> {
    Some(parse_duration(text)?).filter(|&every| every <= MINUTE).ok_or_else(|| {
        BadInput(
            "the sweeper looks for a new heartbeat each minute, and takes none for silence: give at most 1m".into(),
        )
    })
}

impl Args {
    fn post(&self) -> Post {
        if self.coordinator.is_empty() { Post::BesideDaemon } else { Post::WholeCluster }
    }

    fn connect(&self) -> Result<Box<dyn Cluster>, BadInput> {
        let addresses = match self.post() {
            Post::BesideDaemon if self.daemon.contains(',') && !self.daemon.contains(['@', '?']) => {
                return Err(BadInput("--daemon takes one address: for several, use --coordinator".into()));
            }
            Post::BesideDaemon => std::slice::from_ref(&self.daemon),
            Post::WholeCluster => &self.coordinator,
        };
        let cluster = self.engine.connect(addresses, &self.access.access()?)?;
        if cluster.filters_its_list() {
            return Err(BadInput(format!(
                "{} filters its list of queries, so each query that has scratch must be asked for, and an agent may \
                 not read which those are: set the stack's Coordinators, or run `scratch-reaper sweep` on a schedule",
                self.engine.name
            )));
        }
        Ok(cluster)
    }
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let cluster = args.connect()?;
    let Located { aws, table } = args.stack.locate().await?;
    let ledger = open(&aws, &table).of_site(&args.site);
    if !args.once {
        logs::date_each_line();
        let interrupt = Interrupt::listen()?;
        tokio::select! { () = keep_reporting(&args, cluster, &ledger, &table) => {}, () = interrupt.wait() => {} }
        return Ok(Status::Done);
    }
    let reported = Agent::new(args.post(), &machine(), args.host_timeout).round(&*cluster, &ledger, &SystemClock).await;
    if reported.daemons.is_empty() {
        let causes: Vec<String> = reported.problems.into_iter().take(MOST_LOGGED).collect();
        return Err(Error::Failed(format!("no heartbeat was pushed: {}", causes.join("; "))));
    }
    log(&reported, &table);
    Ok(if reported.problems.is_empty() { Status::Done } else { Status::Incomplete })
}

async fn keep_reporting(args: &Args, mut cluster: Box<dyn Cluster>, ledger: &DynamoLedger, table: &str) {
    let mut agent = Agent::new(args.post(), &machine(), args.host_timeout);
    let mut logbook = Logbook::default();
    loop {
        let began = Instant::now();
        let mut reported = agent.round(&*cluster, ledger, &SystemClock).await;
        // A certificate or a keytab may have been replaced on disk.
        if reported.daemons.is_empty() {
            match args.connect() {
                Ok(fresh) => cluster = fresh,
                Err(BadInput(problem)) => reported.problems.extend([problem]),
            }
        }
        if logbook.admits(&reported, Instant::now()) {
            log(&reported, table);
        }
        tokio::time::sleep_until(began + args.every).await;
    }
}

fn open(aws: &SdkConfig, table: &str) -> DynamoLedger {
    let timeouts = aws.timeout_config().map_or_else(TimeoutConfig::builder, TimeoutConfig::to_builder);
    ledger_of(&aws.to_builder().timeout_config(timeouts.operation_timeout(PUSH_TIMEOUT).build()).build(), table)
}

fn machine() -> String {
    let files = ["/proc/sys/kernel/hostname", "/etc/hostname"].into_iter().flat_map(std::fs::read_to_string);
    let mut names = files.chain(std::env::var("HOSTNAME")).map(|name| name.trim().to_owned());
    names.find(|name| !name.is_empty()).unwrap_or_else(|| "an agent".into())
}

fn log(Reported { daemons, problems }: &Reported, table: &str) {
    problems.iter().take(MOST_LOGGED).for_each(|problem| warn!("{problem}"));
    if problems.len() > MOST_LOGGED {
        warn!("and {} more problems", problems.len() - MOST_LOGGED);
    }
    match daemons.is_empty() {
        true => warn!("no heartbeat was pushed; still trying"),
        false => info!("reported {} to table {table}", some_of(daemons.iter().map(|name| Escaped(name)), MOST_LOGGED)),
    }
}

/// Limits the log to changes and reminders, since an outage would fill it with one line.
#[derive(Default)]
struct Logbook {
    last: Option<(BTreeSet<String>, BTreeSet<String>, Instant)>,
}

impl Logbook {
    fn admits(&mut self, reported: &Reported, now: Instant) -> bool {
        let admitted = self.last.as_ref().is_none_or(|(daemons, problems, at)| {
            match (daemons, problems) == (&reported.daemons, &reported.problems) {
                true => !problems.is_empty() && now >= *at + LOG_REMINDER,
                false => now >= *at + LOG_PAUSE,
            }
        });
        if admitted {
            self.last = Some((reported.daemons.clone(), reported.problems.clone(), now));
        }
        admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_in_an_hour(problem: impl Fn(u64) -> Option<String>) -> usize {
        let (mut logbook, start) = (Logbook::default(), Instant::now());
        let reported = |second| Reported { problems: problem(second).into_iter().collect(), ..Reported::default() };
        (0..3600).filter(|&second| logbook.admits(&reported(second), start + Duration::from_secs(second))).count()
    }

    #[test]
    fn health_is_logged_once_an_outage_now_and_then_and_flapping_at_a_limited_rate() {
        assert_eq!(lines_in_an_hour(|_| None), 1);
        assert_eq!(lines_in_an_hour(|_| Some("down".into())), 6);
        assert_eq!(lines_in_an_hour(|second| Some(second.to_string())), 120);
        assert_eq!(lines_in_an_hour(|second| (second < 5).then(|| "down".into())), 2);
    }
}
