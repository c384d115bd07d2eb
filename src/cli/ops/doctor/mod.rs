//! `doctor`: checks each link and names the fix. It only reads.

use std::io::{self, Write};

use aws_config::SdkConfig;
use serde::Serialize;

use super::deployed::{Deployed, TABLE_VARIABLE, ledger_of, table_name};
use super::sample::sample;
use super::site::{SiteArgs, polled_settings, root_of, root_source};
use super::words::labelled;
use crate::cli::exit::{Error, Status};
use crate::cli::output::{Render, count, show};
use crate::domain::diagnostic::{Blame, Diagnostic, WRONG_REGION};
use crate::domain::heartbeat::Failure;
use crate::domain::prefix::{Root, Scope};
use crate::domain::row::Row;
use crate::engine::registry::Engine;
use crate::job::journal::Journal;
use crate::ledger::Ledger;

mod bucket;
mod cluster;
mod delivery;
mod files;
mod functions;
mod sweeper;

/// Of one check in the text, where a cluster of thousands could fail it thousands of times.
const MOST_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The stack's TableName output; without it, the bucket and the cluster are checked before deploying
    #[arg(long, env = TABLE_VARIABLE, value_parser = table_name)]
    table: Option<String>,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    site: SiteArgs,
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
}

/// The name of a check, which makes its results.
#[derive(Clone, Copy)]
struct Link(&'static str);

impl Link {
    fn result(self, outcome: Grade, found: impl Into<String>, fix: Option<String>) -> Check {
        Check { name: self.0, outcome, found: found.into(), fix }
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

const CREDENTIALS: Link = Link("credentials");
const REGION: Link = Link("region");
const TABLE: Link = Link("table");

#[derive(Serialize)]
struct Diagnosis {
    healthy: bool,
    checks: Vec<Check>,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let mut checks = match &args.table {
        Some(table) => with_stack(table, &args.site).await?,
        None if args.site.scratch_dirs.is_none() && args.site.coordinator.is_empty() => {
            let fix = "give --table for a deployed stack, or a scratch directory and --coordinator before deploying";
            return Err(Error::Usage(format!("there is nothing to check: {fix}")));
        }
        None => before_deploying(&args.site).await?,
    };
    // A check's results stay together, in the order in which the checks first came.
    let order: Vec<&str> = checks.iter().map(|check| check.name).collect();
    checks.sort_by_key(|check| order.iter().position(|name| *name == check.name));
    let healthy = checks.iter().all(|check| check.outcome != Grade::Fail);
    show(&Diagnosis { healthy, checks }, args.json)?;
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
    let (answers, liveness) = cluster::ask(cluster.as_deref(), &engine, scope.as_ref(), rows).await;
    checks.extend(answers);
    checks.extend(sample.as_ref().and_then(|(sample, _)| files::misfits(&sample.as_ref().ok()?.rows)));
    checks.extend(
        sample.into_iter().flat_map(|(sample, settings)| cluster::writers(sample, liveness.as_ref(), &settings)),
    );
    Ok(checks)
}

async fn with_stack(table: &str, site: &SiteArgs) -> Result<Vec<Check>, Error> {
    let aws = crate::aws::config().await;
    let journal = match ledger_of(&aws, table).load::<Journal>().await {
        Ok(journal) => journal.value,
        Err(error) => return Ok(vec![TABLE.blame(error.diagnostic().clone())]),
    };
    let mut checks = Vec::from(signed_in(&aws));
    let stack = match Deployed::from_journal(aws.clone(), table, journal) {
        Ok(stack) => stack,
        Err(error) => {
            checks.push(sweeper::SWEEP.error(Grade::Fail, error));
            if let Some(stack) = functions::stack_of(table) {
                checks.push(functions::start(&aws, stack, "sweep").await);
            }
            return Ok(checks);
        }
    };
    let (root, engine) = (&stack.site.scope.root, &stack.site.engine);
    let cluster = site.cluster(engine)?;
    checks.extend(same_root(site, engine, root)?);
    let snapshot = stack.snapshot().await;
    checks.push(match &snapshot {
        Ok(_) => TABLE.ok(format!("{table} is of stack {}, which serves {root}", stack.deployment.name)),
        Err(error) => TABLE.blame(error.diagnostic().clone()),
    });
    match bucket::reach(&stack.aws, root).await {
        Ok(()) => checks.extend(bucket::inspect(&stack.aws, root, Some(&stack.site)).await),
        Err(check) if check.name == REGION.0 => checks.push(REGION.fail(check.found, WRONG_REGION)),
        Err(check) => checks.push(check),
    }
    checks.extend([delivery::switched_on(&stack).await, delivery::arriving(&stack).await]);
    checks.push(delivery::dead_letters(&stack).await);
    checks.extend(delivery::needless_bill(&stack).await);
    if let Ok(snapshot) = &snapshot {
        checks.extend(sweeper::inspect(&stack, snapshot));
        checks.extend(files::inspect(&stack, snapshot));
    }
    for function in ["sweep", "poll"] {
        if checks.iter().any(|check| check.name == function && check.outcome == Grade::Fail) {
            checks.push(functions::start(&aws, &stack.deployment.name, function).await);
        }
    }
    checks.extend(snapshot.iter().flat_map(|snapshot| cluster::standings(&snapshot.facts.liveness, root)));
    if let Some(cluster) = cluster {
        let rows: Vec<Row> =
            snapshot.iter().flat_map(|all| &all.verdicts).map(|verdict| verdict.row().clone()).collect();
        let (mut answers, _) = cluster::ask(Some(&*cluster), engine, Some(&stack.site.scope), &rows).await;
        answers.retain(|new| !checks.iter().any(|check| check.found == new.found));
        checks.extend(answers);
    }
    // What was said of the table's region does not hold if the bucket is in another.
    let failed: Vec<&str> =
        checks.iter().filter(|check| check.outcome == Grade::Fail).map(|check| check.name).collect();
    checks.retain(|check| check.outcome != Grade::Ok || !failed.contains(&check.name));
    Ok(checks)
}

fn same_root(site: &SiteArgs, engine: &Engine, root: &Root) -> Result<Option<Check>, Error> {
    Ok(site.given_root(engine)?.filter(|given| given != root).map(|given| {
        let fix = format!("give another --table, or unset {TABLE_VARIABLE} to check before deploying");
        cluster::SCRATCH_DIRS.fail(format!("you named {given}, but this stack serves {root}"), fix)
    }))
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
        for results in self.checks.chunk_by(|a, b| (a.name, a.outcome) == (b.name, b.outcome)) {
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
        let number = |outcome| self.checks.iter().filter(|check| check.outcome == outcome).count() as u64;
        let warnings = count(number(Grade::Warn), "warning", "warnings");
        let failures = count(number(Grade::Fail), "failure", "failures");
        writeln!(out, "\n{failures}, {warnings}. Nothing was changed.")
    }
}
