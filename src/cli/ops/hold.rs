//! `hold` and `release`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::deployed::{Deployed, Snapshot, TableArgs, change_controls};
use super::subject::{Subject, host_among, looks_like_an_id, no_such, unwrapped};
use super::when::{self, When};
use super::words::{prefixes, some_of};
use crate::cli::exit::{Error, Status};
use crate::cli::output::{Render, quoted, show};
use crate::domain::BadInput;
use crate::domain::controls::{Controls, Hold, HoldTarget};
use crate::domain::text::Text;
use crate::domain::time::{At, after, parse_duration};
use crate::domain::verdict::Verdict;
use crate::domain::writer::WriterKey;
use crate::ledger::Ledger;

#[derive(clap::Args)]
pub struct HoldArgs {
    /// A query id, a host, or a key, which stands for its query
    target: String,

    /// Take the target as a host's name, even if the stack has not seen that host
    #[arg(long)]
    host: bool,

    /// End the hold after this long, such as 2h or 7d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, conflicts_with = "until")]
    duration: Option<Duration>,

    /// End the hold at this time (UTC, unless it has an offset), or at the end of this day
    #[arg(long, value_name = "TIME", value_parser = when::future)]
    until: Option<When>,

    #[command(flatten)]
    stack: TableArgs,
}

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// The query or host that is held
    target: String,

    #[command(flatten)]
    stack: TableArgs,
}

pub fn name_of(target: &HoldTarget) -> &str {
    match target {
        HoldTarget::Query(query) => query.as_str(),
        HoldTarget::Host(host) => host,
    }
}

pub fn describe(target: &HoldTarget) -> String {
    let kind = if matches!(target, HoldTarget::Query(_)) { "query" } else { "host" };
    format!("{kind} {}", Text(name_of(target)))
}

fn is_same(a: &HoldTarget, b: &HoldTarget) -> bool {
    a == b || matches!((a, b), (HoldTarget::Host(a), HoldTarget::Host(b)) if a.eq_ignore_ascii_case(b))
}

#[derive(Serialize)]
struct Held {
    hold: Hold,
    /// The earlier hold on the same target.
    replaced: Option<Hold>,
    /// Those that it covers now.
    prefixes: u64,
}

pub async fn hold(args: HoldArgs) -> Result<Status, Error> {
    let now = Timestamp::now();
    let until = args.until.map(|when| when.last).or(args.duration.map(|duration| after(now, duration)));
    if let Some(until) = until.filter(|&until| until <= now) {
        return Err(Error::Usage(format!("{} has passed, so nothing would be held: give a later time", At(until))));
    }
    let stack = Deployed::open(&args.stack.table).await?;
    let snapshot = stack.snapshot().await?;
    let target = match args.host {
        true => any_host(unwrapped(&args.target), &snapshot.hosts())?,
        false => known_target(&args.target, &stack, &snapshot)?,
    };
    let hold = Hold { target, at: now, until };
    let is_replaced = |other: &Hold| is_same(&other.target, &hold.target);
    let before = change_controls(&stack.ledger, now, |controls| {
        controls.holds.retain(|other| !is_replaced(other));
        controls.holds.push(hold.clone());
    });
    let replaced = before.await?.holds.into_iter().find(is_replaced);
    let alone = Controls { holds: vec![hold.clone()], ..Controls::default() };
    let is_covered = |v: &&Verdict| alone.hold_on(Some(v.row().prefix.query()), snapshot.host_of(v), now).is_some();
    let prefixes = snapshot.verdicts.iter().filter(is_covered).count() as u64;
    show(&Held { hold, replaced, prefixes }, args.stack.json)?;
    Ok(Status::Done)
}

/// A hold that silently covers nothing is worse than none, so a word must be a whole id or a host that is known.
fn known_target(text: &str, stack: &Deployed, snapshot: &Snapshot) -> Result<HoldTarget, BadInput> {
    let hosts = snapshot.hosts();
    let mut queries = snapshot.verdicts.iter().map(|verdict| verdict.row().prefix.query());
    match Subject::read(text, &stack.site.scope, &hosts)? {
        Subject::Query(query) => {
            let daemon = stack.site.scope.layout.daemon_id(query.as_str()).map(|id| WriterKey::daemon(&id));
            let writer = daemon.and_then(|key| snapshot.facts.liveness.writers().get(&key));
            match writer.filter(|_| !queries.any(|tracked| *tracked == query)) {
                Some(writer) => Err(BadInput(format!(
                    "{query} is a daemon's id, not a query's: hold a query, or its host {}",
                    Text(writer.host().unwrap_or("once that is known"))
                ))),
                None => Ok(HoldTarget::Query(query)),
            }
        }
        Subject::Prefix(prefix) => Ok(HoldTarget::Query(prefix.query().clone())),
        Subject::Host(host) => Ok(HoldTarget::Host(host)),
        Subject::Foreign(key) => Err(BadInput(format!(
            "{} is in no query's directory, so it is never deleted and needs no hold",
            Text(&key)
        ))),
        Subject::Unknown(word) => {
            let why = no_such(&word, queries.map(|query| query.as_str()).chain(hosts));
            let fix = if looks_like_an_id(&word) { "copy it again" } else { "to hold a host all the same, add --host" };
            Err(BadInput(format!("{why}; nothing is held: {fix}")))
        }
    }
}

fn any_host(name: &str, hosts: &BTreeSet<&str>) -> Result<HoldTarget, BadInput> {
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    match host_among(name, hosts)? {
        Some(host) => Ok(HoldTarget::Host(host.into())),
        None if is_name && !looks_like_an_id(name) => Ok(HoldTarget::Host(name.into())),
        None => Err(BadInput(format!("`{}` is no host name: give it as the keys spell it, with no port", Text(name)))),
    }
}

impl Render for Held {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let target = &self.hold.target;
        let until = |hold: &Hold| hold.until.map_or("it is released".into(), |until| At(until).to_string());
        writeln!(out, "Holding {} until {}.", describe(target), until(&self.hold))?;
        if let Some(replaced) = &self.replaced {
            writeln!(out, "This replaces a hold until {}.", until(replaced))?;
        }
        match self.prefixes {
            0 => writeln!(out, "None of its scratch is known now: check the name, if you expected some.")?,
            number => writeln!(out, "It covers {} now, and any that come later.", prefixes(number))?,
        }
        writeln!(out, "To end it: scratch-reaper release {}", quoted(name_of(target)))
    }
}

#[derive(Serialize)]
struct Released {
    released: Hold,
}

pub async fn release(args: ReleaseArgs) -> Result<Status, Error> {
    let (stack, now) = (Deployed::open(&args.stack.table).await?, Timestamp::now());
    let mut holds = stack.ledger.load::<Controls>().await?.value.holds;
    holds.retain(|hold| hold.is_active(now));
    let hosts =
        holds.iter().filter(|hold| matches!(hold.target, HoldTarget::Host(_))).map(|hold| name_of(&hold.target));
    let target = match Subject::read(&args.target, &stack.site.scope, &hosts.collect())? {
        Subject::Query(query) => HoldTarget::Query(query),
        Subject::Prefix(prefix) => HoldTarget::Query(prefix.query().clone()),
        Subject::Host(name) | Subject::Foreign(name) | Subject::Unknown(name) => HoldTarget::Host(name),
    };
    let is_meant = |hold: &Hold| is_same(&hold.target, &target);
    let before = change_controls(&stack.ledger, now, |controls| controls.holds.retain(|hold| !is_meant(hold))).await?;
    let Some(released) = before.holds.iter().find(|hold| is_meant(hold)).cloned() else {
        let others = match before.holds.is_empty() {
            true => "nothing is held".into(),
            false => format!("those held are {}", some_of(before.holds.iter().map(|hold| describe(&hold.target)), 10)),
        };
        return Err(Error::Failed(format!("there is no hold on `{}`: {others}", Text(name_of(&target)))));
    };
    show(&Released { released }, args.stack.json)?;
    Ok(Status::Done)
}

impl Render for Released {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Released {}. The rules apply to it again from the next sweep.", describe(&self.released.target))
    }
}
