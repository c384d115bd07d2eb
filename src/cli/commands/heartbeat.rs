//! `heartbeat`: the agent's loop, and its log.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{info, warn};

use crate::cli::exit::Status;
use crate::cli::flags::access::{AccessArgs, LoginFor};
use crate::cli::flags::stack::StackChoice;
use crate::cli::interrupt::Interrupt;
use crate::cli::logs;
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::text::{Escaped, some_of};
use crate::domain::time::{MINUTE, parse_duration};
use crate::engine::registry::Engine;
use crate::engine::{Cluster, Reach};
use crate::job::agent::{Agent, Reported};
use crate::job::clock::SystemClock;
use crate::ledger::dynamo::DynamoLedger;
use crate::site::name::SiteName;
use crate::stack::find::Located;
use crate::stack::root::ledger_of;

/// With its retries. A list that has waited longer is dropped, and the next round reads a new one.
const PUSH_TIMEOUT: Duration = Duration::from_secs(10);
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
    let every = parse_duration(text)?;
    if every > MINUTE {
        let why = "the sweeper looks for a new heartbeat each minute, and takes none for silence: give at most 1m";
        return Err(BadInput(why.into()));
    }
    Ok(every)
}

impl Args {
    fn reach(&self) -> Reach {
        if self.coordinator.is_empty() { Reach::Given } else { Reach::Cluster }
    }

    fn connect(&self) -> Result<Box<dyn Cluster>, BadInput> {
        let addresses = match self.reach() {
            Reach::Given if self.daemon.contains(',') && !self.daemon.contains(['@', '?']) => {
                return Err(BadInput("--daemon takes one address: for several, use --coordinator".into()));
            }
            Reach::Given => std::slice::from_ref(&self.daemon),
            Reach::Cluster => &self.coordinator,
        };
        self.engine.connect(addresses, &self.access.access()?)
    }
}

pub async fn run(mut args: Args) -> Result<Status, Error> {
    if !args.site.is_default() {
        args.access.site = LoginFor::TypedSite(args.site.clone());
    }
    let cluster = args.connect()?;
    let Located { aws, table } = args.stack.locate().await?;
    let ledger = ledger_of(&crate::aws::with_deadline(&aws, PUSH_TIMEOUT), &table).of_site(&args.site);
    if !args.once {
        logs::date_each_line();
        let interrupt = Interrupt::listen()?;
        tokio::select! { () = keep_reporting(&args, cluster, &ledger, &table) => {}, () = interrupt.wait() => {} }
        return Ok(Status::Done);
    }
    let mut agent = Agent::new(args.reach(), &machine(), args.host_timeout);
    let mut reported = agent.round(&*cluster, &ledger, &SystemClock).await;
    if reported.has_new_question {
        reported = agent.round(&*cluster, &ledger, &SystemClock).await;
    }
    if reported.daemons.is_empty() {
        let causes: Vec<String> = reported.problems.into_iter().take(MOST_LOGGED).collect();
        return Err(Error::Failed(format!("no heartbeat was pushed: {}", causes.join("; "))));
    }
    log(&reported, &table);
    Ok(if reported.problems.is_empty() { Status::Done } else { Status::Incomplete })
}

async fn keep_reporting(args: &Args, mut cluster: Box<dyn Cluster>, ledger: &DynamoLedger, table: &str) {
    let mut agent = Agent::new(args.reach(), &machine(), args.host_timeout);
    let mut throttle = logs::Throttle::default();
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
        if throttle.admits("round", &format!("{:?} {:?}", reported.daemons, reported.problems), Instant::now()) {
            log(&reported, table);
        }
        tokio::time::sleep_until(began + args.every).await;
    }
}

/// It keeps apart the troubles of agents that were all given `localhost`.
fn machine() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

fn log(Reported { daemons, problems, .. }: &Reported, table: &str) {
    for problem in problems.iter().take(MOST_LOGGED) {
        warn!("{problem}");
    }
    if problems.len() > MOST_LOGGED {
        warn!("and {} more problems", problems.len() - MOST_LOGGED);
    }
    if daemons.is_empty() {
        warn!("no heartbeat was pushed; still trying");
    } else {
        info!("reported {} to table {table}", some_of(daemons.iter().map(|name| Escaped(name)), MOST_LOGGED));
    }
}
