//! `hold` and `release`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::exit::Status;
use crate::cli::flags::reason::ReasonArg;
use crate::cli::flags::stack::StackArgs;
use crate::cli::flags::when::{self, When};
use crate::cli::output::{Render, quoted, show};
use crate::domain::BadInput;
use crate::domain::controls::{Controls, Hold, HoldTarget, has_id};
use crate::domain::error::Error;
use crate::domain::input::unwrapped;
use crate::domain::root_orders::Ending;
use crate::domain::text::{Escaped, prefixes, some_of};
use crate::domain::time::{At, after, parse_duration};
use crate::domain::verdict::Verdict;
use crate::job::phrases::{of_site, site_flag};
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::site::name::SiteName;
use crate::stack::root::{Snapshot, StackRoot, change_controls};
use crate::stack::standing::{Served, Standing};
use crate::stack::subject::{Subject, host_among, looks_like_an_id, no_such};
use crate::stack::{Stack, each};

mod list;

#[derive(clap::Args)]
pub struct HoldArgs {
    /// A query id, a host, or a key, which stands for its query
    #[arg(required_unless_present = "list")]
    target: Option<String>,

    /// Show every hold that is in force, also on roots that no site has any more
    #[arg(long, conflicts_with_all = ["target", "host", "duration", "until", "reason"])]
    list: bool,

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
    why: ReasonArg,

    #[command(flatten)]
    stack: StackArgs,
}

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// The query or host that is held
    target: String,

    #[command(flatten)]
    why: ReasonArg,

    #[command(flatten)]
    stack: StackArgs,
}

pub fn name_of(target: &HoldTarget) -> &str {
    match target {
        HoldTarget::Query(query) => query.as_str(),
        HoldTarget::Host(host) => host,
    }
}

pub fn describe(target: &HoldTarget) -> String {
    let kind = if matches!(target, HoldTarget::Query(_)) { "query" } else { "host" };
    format!("{kind} {}", Escaped(name_of(target)))
}

fn order_on(target: &HoldTarget, kind: OrderKind, site: &SiteName, now: Timestamp) -> OrderRecord {
    let order = OrderRecord::new(now, kind, Some(site.clone()), describe(target));
    match target {
        HoldTarget::Query(query) => OrderRecord { query: Some(query.clone()), ..order },
        HoldTarget::Host(host) => OrderRecord { host: Some(host.clone()), ..order },
    }
}

#[derive(Serialize)]
struct Held {
    site: SiteName,
    hold: Hold,
    /// The earlier hold on the same target.
    replaced: Option<Hold>,
    /// One on the same target that came with the root. It stays in force too.
    inherited: Option<Hold>,
    /// Those that it covers now.
    prefixes: u64,
}

pub async fn hold(args: HoldArgs) -> Result<Status, Error> {
    let Some(word) = args.target.as_deref().filter(|_| !args.list) else { return list::run(&args.stack).await };
    let now = Timestamp::now();
    let until = args.until.map(|when| when.last).or(args.duration.map(|duration| after(now, duration)));
    if let Some(until) = until.filter(|&until| until <= now) {
        return Err(Error::Usage(format!("{} has passed, so nothing would be held: give a later time", At(until))));
    }
    let stack = Stack::open(&args.stack).await?;
    let names = match &args.stack.site {
        Some(name) => vec![stack.one(Some(name))?],
        None => stack.names(),
    };
    let roots = stack.roots_of_all(&names).await?;
    let snapshots = each(&roots, StackRoot::snapshot).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let read = |(root, snapshot): (&StackRoot, &Snapshot)| match args.host {
        true => any_host(unwrapped(word), &snapshot.hosts()),
        false => known_target(word, root, snapshot),
    };
    let (mut meant, mut refusals) = (BTreeMap::new(), Vec::new());
    for (root, snapshot) in roots.iter().zip(&snapshots) {
        match read((root, snapshot)) {
            Ok(target) if names.len() == 1 || is_known(&target, root, snapshot) => {
                drop(meant.insert(&root.name, target))
            }
            Ok(_) => {}
            Err(refusal) => refusals.push(refusal),
        }
    }
    let (site, target) = match (meant.len(), refusals.len() == roots.len()) {
        (0, true) => return Err(refusals.swap_remove(0).into()),
        _ => the_only(meant, word, "knows")?,
    };
    let ledger = stack.ledger.of_site(site);
    let hold = Hold { target, at: now, until };
    let is_replaced = |other: &Hold| other.target.is_same(&hold.target);
    let own: Vec<&Snapshot> =
        roots.iter().zip(&snapshots).filter(|(root, _)| root.name == *site).map(|(_, snapshot)| snapshot).collect();
    let served = Served::read(&stack).await?.roots_of(site);
    let before = change_controls(&ledger, now, |controls| {
        controls.serve(&served);
        controls.holds.retain(|other| !is_replaced(other));
        controls.holds.push(hold.clone());
        if let Some(Snapshot { facts, .. }) = own.first() {
            controls.note_daemons(&facts.liveness, &facts.controls.holds);
        }
    });
    let replaced = before.await?.holds.into_iter().find(is_replaced);
    let mut inherited = own.iter().flat_map(|snapshot| &snapshot.facts.controls.inherited.holds);
    let inherited = inherited.find(|other| is_replaced(other) && other.is_active(now)).cloned();
    let alone = Controls { holds: vec![hold.clone()], ..Controls::default() };
    let covered = |snapshot: &&Snapshot| {
        let is_covered = |v: &&Verdict| alone.hold_on(Some(v.row().prefix.query()), snapshot.host_of(v), now).is_some();
        snapshot.verdicts.iter().filter(is_covered).count() as u64
    };
    let prefixes = own.iter().map(covered).sum();
    let mut order = order_on(&hold.target, OrderKind::Hold, site, now);
    order.detail.extend(until.map(|until| format!(" until {}", At(until))));
    let shown = show(&Held { site: site.clone(), hold, replaced, inherited, prefixes }, args.stack.json);
    args.why.record(&stack.aws, &ledger, vec![order]).await;
    shown.map(|()| Status::Done)
}

fn is_known(target: &HoldTarget, root: &StackRoot, snapshot: &Snapshot) -> bool {
    match target {
        HoldTarget::Host(host) => snapshot.hosts().contains(host.as_str()),
        HoldTarget::Query(query) => snapshot.knows(query, root),
    }
}

/// Warehouses have the same host names, so a word that fits several sites is never guessed at.
fn the_only<'n, T>(mut meant: BTreeMap<&'n SiteName, T>, word: &str, verb: &str) -> Result<(&'n SiteName, T), Error> {
    let which = match meant.len() {
        0 => "no site".into(),
        _ => format!("each of {}", some_of(meant.keys(), 10)),
    };
    let refusal = || Error::Usage(format!("{which} {verb} `{}`; nothing is changed: add --site NAME", Escaped(word)));
    meant.pop_first().filter(|_| meant.is_empty()).ok_or_else(refusal)
}

/// A hold that silently covers nothing is worse than none, so a word must be a whole id or a host that is known.
fn known_target(text: &str, stack: &StackRoot, snapshot: &Snapshot) -> Result<HoldTarget, BadInput> {
    let hosts = snapshot.hosts();
    let mut queries = snapshot.verdicts.iter().map(|verdict| verdict.row().prefix.query());
    match Subject::read(text, &stack.site.scope, &hosts)? {
        Subject::Query(query) => {
            let id = stack.site.scope.layout.daemon_id(query.as_str());
            let known = id.as_deref().and_then(|id| snapshot.facts.liveness.process(id));
            let mut prefixes = snapshot.verdicts.iter().map(|verdict| &verdict.row().prefix);
            let written = prefixes.find(|prefix| id.is_some() && prefix.daemon() == id.as_deref());
            let host =
                known.map(|process| Some(process.member().host.as_str())).or(written.map(|prefix| prefix.host()));
            match host.filter(|_| !queries.any(|tracked| *tracked == query)) {
                Some(host) => Err(BadInput(format!(
                    "{query} is a daemon's id, not a query's: hold a query, or its host {}",
                    Escaped(host.unwrap_or("once that is known"))
                ))),
                None => Ok(HoldTarget::Query(query)),
            }
        }
        Subject::Prefix(prefix) => Ok(HoldTarget::Query(prefix.query().clone())),
        Subject::Host(host) => Ok(HoldTarget::Host(host)),
        Subject::Foreign(key) => Err(BadInput(format!(
            "{} is in no query's directory, so it is never deleted and needs no hold",
            Escaped(&key)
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
        None => {
            Err(BadInput(format!("`{}` is no host name: give it as the keys spell it, with no port", Escaped(name))))
        }
    }
}

impl Render for Held {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let target = &self.hold.target;
        let until = |hold: &Hold| hold.until.map_or("it is released".into(), |until| At(until).to_string());
        writeln!(out, "Holding {}{} until {}.", describe(target), of_site(&self.site), until(&self.hold))?;
        if let Some(replaced) = &self.replaced {
            writeln!(out, "This replaces a hold until {}.", until(replaced))?;
        }
        if let Some(inherited) = &self.inherited {
            writeln!(out, "An earlier hold that came with the root stays too, until {}.", until(inherited))?;
        }
        match self.prefixes {
            0 => writeln!(out, "None of its scratch is known now: check the name, if you expected some.")?,
            number => writeln!(out, "It covers {} now, and any that come later.", prefixes(number))?,
        }
        writeln!(out, "To end it: scratch-reaper release {}{}", quoted(name_of(target)), site_flag(&self.site))
    }
}

#[derive(Serialize)]
struct Released {
    site: SiteName,
    released: Hold,
}

pub async fn release(args: ReleaseArgs) -> Result<Status, Error> {
    let (stack, now) = (Stack::open(&args.stack).await?, Timestamp::now());
    let names = stack.chosen_ever(args.stack.site.as_ref());
    let mut standing = Standing::read(&stack, &names, now).await?;
    let opened = each(&names, |name| stack.roots_of(name)).await;
    let (mut meant, mut others, mut readings) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    for (name, roots) in names.iter().zip(opened) {
        let holds = standing.all_of(name)?.holds;
        others.extend(holds.iter().map(|hold| describe(&hold.target)));
        // A site that cannot be opened has no layout to read the word by, but a hold's own name always does.
        let read: Vec<_> = roots.iter().flatten().map(|root| held_target(&args.target, root, &holds)).collect();
        let is_meant = |hold: &Hold| {
            is_named(&hold.target, unwrapped(&args.target))
                || read.iter().flatten().any(|one| one.is_same(&hold.target))
        };
        meant.extend(holds.into_iter().find(is_meant).map(|hold| (name, hold)));
        readings.extend(read);
    }
    if meant.is_empty() {
        if args.stack.site.is_some() {
            stack.one(args.stack.site.as_ref())?;
        }
        if readings.iter().all(Result::is_err) {
            readings.into_iter().next().transpose()?;
        }
        let others = if others.is_empty() {
            "nothing is held".into()
        } else {
            format!("those held are {}", some_of(others, 10))
        };
        return Err(Error::Failed(format!("there is no hold on `{}`: {others}", Escaped(unwrapped(&args.target)))));
    }
    let (site, released) = the_only(meant, &args.target, "holds")?;
    let ending = Ending::Hold(released.target.clone());
    let holders: BTreeSet<SiteName> = standing.of(site)?.into_iter().map(|found| found.holder).collect();
    for holder in &holders {
        standing.end(site, holder, &ending, now).await?;
    }
    let order = order_on(&released.target, OrderKind::Release, site, now);
    let shown = show(&Released { site: site.clone(), released }, args.stack.json);
    args.why.record(&stack.aws, &stack.ledger, vec![order]).await;
    shown.map(|()| Status::Done)
}

fn is_named(target: &HoldTarget, word: &str) -> bool {
    match target {
        HoldTarget::Query(query) => word.len() == query.as_str().len() && has_id(word, query.as_str()),
        HoldTarget::Host(_) => target.is_host(word),
    }
}

fn held_target(word: &str, root: &StackRoot, holds: &[Hold]) -> Result<HoldTarget, BadInput> {
    let hosts =
        holds.iter().filter(|hold| matches!(hold.target, HoldTarget::Host(_))).map(|hold| name_of(&hold.target));
    Ok(match Subject::read(word, &root.site.scope, &hosts.collect())? {
        Subject::Query(query) => HoldTarget::Query(query),
        Subject::Prefix(prefix) => HoldTarget::Query(prefix.query().clone()),
        Subject::Host(name) | Subject::Foreign(name) | Subject::Unknown(name) => HoldTarget::Host(name),
    })
}

impl Render for Released {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "Released {}{}. The rules apply to it again from the next sweep.",
            describe(&self.released.target),
            of_site(&self.site)
        )
    }
}
