//! `doctor`: checks each part and names the fix. Without `--canary` it only reads.

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;

use crate::cli::exit::Status;
use crate::cli::flags::access::LoginFor;
use crate::cli::flags::site::SiteArgs;
use crate::cli::flags::stack::StackArgs;
use crate::cli::interrupt::Interrupt;
use crate::cli::output::{Render, labelled, show};
use crate::cli::progress::reading;
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::finding::Grade;
use crate::domain::prefix::Root;
use crate::domain::text::count;
use crate::domain::time::{HOUR, parse_duration};
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::stack::doctor::{self, Check, GivenCluster, Trial};
use crate::stack::find::beside;

/// Of one check in the text, where a cluster of thousands could fail it thousands of times.
const MOST_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stack: StackArgs,
    #[command(flatten)]
    cluster: SiteArgs,
    /// Write one small object, follow its event into the table, and have the deployed sweeper list and delete it
    #[arg(long)]
    canary: bool,
    /// How long to wait for the canary's event. S3 takes about five minutes to start sending after `events enable`
    #[arg(long, value_name = "DURATION", default_value = "8m", value_parser = canary_wait, requires = "canary")]
    canary_wait: Duration,
}

/// Far less than the day after which a canary counts as left behind.
fn canary_wait(text: &str) -> Result<Duration, BadInput> {
    Some(parse_duration(text)?).filter(|&wait| wait <= HOUR).ok_or_else(|| BadInput("give at most 1h".into()))
}

impl GivenCluster for SiteArgs {
    fn is_given(&self) -> bool {
        self.scratch_dirs.is_some() || !self.coordinator.is_empty()
    }

    fn root(&self, engine: &Engine) -> Result<Option<Root>, BadInput> {
        self.given_root(engine)
    }

    fn connect(&self, engine: &Engine) -> Result<Option<Box<dyn Cluster>>, BadInput> {
        self.cluster(engine)
    }
}

#[derive(Serialize)]
struct Diagnosis {
    healthy: bool,
    checks: Vec<Check>,
    #[serde(skip)]
    has_canary: bool,
}

pub async fn run(mut args: Args) -> Result<Status, Error> {
    if let Some(name) = args.stack.site.clone().filter(|name| !name.is_default()) {
        args.cluster.access.site = LoginFor::TypedSite(name);
    }
    let has_subject = args.cluster.is_given();
    let located = match args.stack.choice.named().await? {
        Some(located) => Some(located),
        None if args.canary => beside().await?,
        None if args.cluster.scratch_dirs.is_some() => None,
        // `init` writes the file before there is a stack.
        None => beside().await.or_else(|error| if has_subject { Ok(None) } else { Err(error) })?,
    };
    let checks = match located {
        Some(located) => {
            // From here on, Ctrl-C leaves time to remove the canary.
            let interrupt = args.canary.then(Interrupt::listen).transpose()?;
            let trial = interrupt.map(|interrupt| Trial::new(args.canary_wait, interrupt.stop));
            reading(doctor::of_stack(located, args.stack.site.as_ref(), &args.cluster, trial.as_ref())).await?
        }
        None if args.canary => {
            return Err(Error::Usage("--canary tries a deployed stack: give --stack or --table".into()));
        }
        None if has_subject => doctor::before_deploying(&args.cluster.engine()?, &args.cluster).await?,
        None => {
            let fix = "give --stack or --table for a deployed stack, or a scratch directory and --coordinator before deploying";
            return Err(Error::Usage(format!("there is nothing to check: {fix}")));
        }
    };
    let healthy = checks.iter().all(|check| check.outcome != Grade::Fail);
    show(&Diagnosis { healthy, checks, has_canary: args.canary }, args.stack.json)?;
    Ok(if healthy { Status::Done } else { Status::Incomplete })
}

impl Render for Diagnosis {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        for checks in self.checks.chunk_by(|a, b| a.site == b.site) {
            let Some(site) = &checks[0].site else {
                write_checks(out, checks.iter())?;
                continue;
            };
            // Of many sites only what wants attention is shown.
            let shown = checks.iter().filter(|check| matches!(check.outcome, Grade::Warn | Grade::Fail));
            if shown.clone().next().is_some() {
                writeln!(out, "site {site}")?;
                write_checks(out, shown)?;
            } else {
                let is_asleep = checks.iter().any(|check| check.name == doctor::ASLEEP);
                writeln!(out, "site {site}: {}", if is_asleep { "asleep" } else { "ok" })?;
            }
        }
        let number = |outcome| self.checks.iter().filter(|check| check.outcome == outcome).count() as u64;
        let warnings = count(number(Grade::Warn), "warning", "warnings");
        let failures = count(number(Grade::Fail), "failure", "failures");
        let changed =
            if self.has_canary { "Nothing but the canary was written or deleted" } else { "Nothing was changed" };
        writeln!(out, "\n{failures}, {warnings}. {changed}.")?;
        if self.checks.iter().any(|check| check.site.is_some()) {
            writeln!(out, "Add --site NAME to see all of a site's checks.")?;
        }
        Ok(())
    }
}

fn write_checks<'a>(out: &mut dyn Write, checks: impl Iterator<Item = &'a Check>) -> io::Result<()> {
    for results in Vec::from_iter(checks).chunk_by(|a, b| (a.name, a.outcome) == (b.name, b.outcome)) {
        for check in results.iter().take(MOST_SHOWN) {
            let mark = match check.outcome {
                Grade::Ok => "ok",
                Grade::Unknown => "?",
                Grade::Warn => "WARN",
                Grade::Fail => "FAIL",
            };
            labelled(out, &format!("{mark:<6}{:<17}", check.name.0), &check.found)?;
            if let Some(fix) = &check.fix {
                labelled(out, &format!("{:>28}", "fix: "), fix)?;
            }
        }
        if results.len() > MOST_SHOWN {
            writeln!(out, "{:23}and {} more like these, which --json lists", "", results.len() - MOST_SHOWN)?;
        }
    }
    Ok(())
}
