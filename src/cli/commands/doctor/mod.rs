//! `doctor`: checks each link and names the fix. Without `--canary` it only reads.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use aws_config::SdkConfig;
use serde::Serialize;

use self::canary::Trial;
use crate::cli::exit::Status;
use crate::cli::flags::site::{SiteArgs, polled_settings, root_of, root_source};
use crate::cli::flags::stack::{StackArgs, beside};
use crate::cli::interrupt::Interrupt;
use crate::cli::output::{Render, labelled, show};
use crate::domain::BadInput;
use crate::domain::diagnostic::{Blame, Diagnostic};
use crate::domain::error::Error;
use crate::domain::heartbeat::Failure;
use crate::domain::prefix::Scope;
use crate::domain::text::count;
use crate::domain::time::{HOUR, parse_duration};
use crate::site::name::SiteName;
use crate::stack::sample::sample;

mod bucket;
mod canary;
mod cluster;
mod delivery;
mod files;
mod functions;
mod stack;
mod sweeper;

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
    /// How long to wait for the canary's event
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = canary_wait, requires = "canary")]
    canary_wait: Duration,
}

/// Far less than the day after which a canary counts as left behind.
fn canary_wait(text: &str) -> Result<Duration, BadInput> {
    Some(parse_duration(text)?).filter(|&wait| wait <= HOUR).ok_or_else(|| BadInput("give at most 1h".into()))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Grade {
    Ok,
    /// It cannot be seen from here, or not yet.
    Unknown,
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
struct Check {
    name: &'static str,
    outcome: Grade,
    found: String,
    fix: Option<String>,
    /// Where a stack has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<SiteName>,
}

/// The name of a check, which makes its results.
#[derive(Clone, Copy)]
struct CheckName(&'static str);

impl CheckName {
    fn result(self, outcome: Grade, found: impl Into<String>, fix: Option<String>) -> Check {
        Check { name: self.0, outcome, found: found.into(), fix, site: None }
    }

    fn ok(self, found: impl Into<String>) -> Check {
        self.result(Grade::Ok, found, None)
    }

    fn unknown(self, found: impl Into<String>) -> Check {
        self.result(Grade::Unknown, found, None)
    }

    fn warn(self, found: impl Into<String>, fix: impl Into<String>) -> Check {
        self.result(Grade::Warn, found, Some(fix.into()))
    }

    fn fail(self, found: impl Into<String>, fix: impl Into<String>) -> Check {
        self.result(Grade::Fail, found, Some(fix.into()))
    }

    fn error(self, outcome: Grade, error: Diagnostic) -> Check {
        self.result(outcome, error.subject, Some(error.fix))
    }

    fn failure(self, outcome: Grade, failure: &Failure) -> Check {
        let fix = failure.fix.as_deref().unwrap_or("check the engine, the address and the daemon's log");
        self.result(outcome, &failure.subject, Some(fix.into()))
    }

    /// For an error that the table or a heartbeat keeps as one line, which ends in its own fix.
    fn recorded(self, outcome: Grade, line: &str) -> Check {
        self.result(outcome, line, Some("do as that message says, then run this again".into()))
    }

    /// The first request to AWS fails for whatever is wrong with the login or the region, and is named after that.
    fn blame(self, error: Diagnostic) -> Check {
        let link = match error.blame {
            Some(Blame::Credentials) => CREDENTIALS,
            Some(Blame::Region) => REGION,
            None => self,
        };
        link.error(Grade::Fail, error)
    }
}

const CREDENTIALS: CheckName = CheckName("credentials");
const REGION: CheckName = CheckName("region");

#[derive(Serialize)]
struct Diagnosis {
    healthy: bool,
    checks: Vec<Check>,
    #[serde(skip)]
    has_canary: bool,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let has_subject = args.cluster.scratch_dirs.is_some() || !args.cluster.coordinator.is_empty();
    let located = match args.stack.choice.named().await? {
        Some(located) => Some(located),
        None if args.canary => beside().await?,
        None if args.cluster.scratch_dirs.is_some() => None,
        // `init` writes the file before there is a stack.
        None => beside().await.or_else(|error| if has_subject { Ok(None) } else { Err(error) })?,
    };
    let mut checks = match located {
        Some(located) => {
            // From here on, Ctrl-C leaves time to remove the canary.
            let interrupt = args.canary.then(Interrupt::listen).transpose()?;
            let trial = interrupt.map(|interrupt| Trial { wait: args.canary_wait, interrupt });
            stack::check(located, args.stack.site.as_ref(), &args.cluster, trial.as_ref()).await?
        }
        None if args.canary => {
            return Err(Error::Usage("--canary tries a deployed stack: give --stack or --table".into()));
        }
        None if has_subject => before_deploying(&args.cluster).await?,
        None => {
            let fix = "give --stack or --table for a deployed stack, or a scratch directory and --coordinator before deploying";
            return Err(Error::Usage(format!("there is nothing to check: {fix}")));
        }
    };
    // A check's results stay together, in the order in which the checks first came.
    let mut order = BTreeMap::new();
    for (position, check) in checks.iter().enumerate() {
        order.entry((check.site.clone(), check.name)).or_insert(position);
    }
    checks.sort_by_cached_key(|check| order[&(check.site.clone(), check.name)]);
    let healthy = checks.iter().all(|check| check.outcome != Grade::Fail);
    show(&Diagnosis { healthy, checks, has_canary: args.canary }, args.stack.json)?;
    Ok(if healthy { Status::Done } else { Status::Incomplete })
}

async fn before_deploying(site: &SiteArgs) -> Result<Vec<Check>, Error> {
    let engine = site.engine()?;
    let (cluster, given) = (site.cluster(&engine)?, site.given_root(&engine)?);
    let mut checks = Vec::new();
    checks.extend(given.as_ref().and_then(bucket::unservable));
    let root = match given {
        Some(root) => Some(root),
        None => {
            let found = root_of(root_source(cluster.as_deref(), &engine)?).await;
            found.map_err(|error| checks.push(cluster::SCRATCH_DIRS.error(Grade::Fail, error))).ok()
        }
    };
    let aws = crate::aws::config().await;
    let scope = root.map(|root| Scope { root, layout: engine.layout.clone() });
    let mut reached = None;
    if let Some(scope) = &scope {
        match bucket::reach(&aws, &scope.root).await {
            Ok(()) => {
                checks.extend(signed_in(&aws));
                checks.extend(bucket::inspect(&aws, &scope.root, None).await);
                checks.push(delivery::routes(&aws, &scope.root).await);
                reached = Some(scope);
            }
            Err(check) => checks.push(check),
        }
    }
    // Listed before the cluster is asked, so that a daemon which joins in between is no unknown writer.
    let sample = match reached {
        Some(scope) => Some((sample(&aws, scope).await, polled_settings(&engine, Some(scope)))),
        None => None,
    };
    let rows = sample.as_ref().and_then(|(sample, _)| sample.as_ref().ok()).map_or(&[][..], |sample| &sample.rows);
    let (answers, facts) = cluster::ask(cluster.as_deref(), &engine, scope.as_ref(), rows).await;
    checks.extend(answers);
    checks.extend(sample.as_ref().and_then(|(sample, _)| files::unexpected_keys(&sample.as_ref().ok()?.rows)));
    if let Some(((sample, settings), scope)) = sample.zip(reached) {
        checks.extend(cluster::writers(sample, &scope.root, facts.as_ref(), &settings));
    }
    Ok(checks)
}

fn signed_in(aws: &SdkConfig) -> [Check; 2] {
    let region = match aws.region() {
        Some(region) => REGION.ok(region.to_string()),
        None => REGION.warn("none is set, and `sam deploy` needs one", "set AWS_REGION to the bucket's"),
    };
    [CREDENTIALS.ok("AWS accepts them"), region]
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
                let is_asleep = checks.iter().any(|check| check.name == stack::ASLEEP.0);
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
            writeln!(out, "Add --site NAME to see all of a site's checks, and to the commands that a fix names.")?;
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
            labelled(out, &format!("{mark:<6}{:<17}", check.name), &check.found)?;
            check.fix.iter().try_for_each(|fix| labelled(out, &format!("{:>28}", "fix: "), fix))?;
        }
        if results.len() > MOST_SHOWN {
            writeln!(out, "{:23}and {} more like these, which --json lists", "", results.len() - MOST_SHOWN)?;
        }
    }
    Ok(())
}
