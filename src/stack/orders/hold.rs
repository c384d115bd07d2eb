//! Giving, listing and ending holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde::Serialize;

use super::{Placed, SiteRoots, StackOrders, give};
use crate::domain::BadInput;
use crate::domain::controls::{Controls, Hold, HoldTarget};
use crate::domain::error::Error;
use crate::domain::holds::spelling;
use crate::domain::id::QueryId;
use crate::domain::input::unwrapped;
use crate::domain::prefix::{Root, Scope};
use crate::domain::root_orders::Ending;
use crate::domain::text::{Escaped, some_of};
use crate::domain::time::At;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::parallel::{self, AT_ONCE};
use crate::site::commands::Commands;
use crate::site::name::SiteName;
use crate::stack::Stack;
use crate::stack::root::Snapshot;
use crate::stack::search::{Reading, Search};
use crate::stack::subject::{NoSubject, Subject, host_among, looks_like_an_id};

pub struct HoldRequest<'a> {
    pub site: Option<&'a SiteName>,
    pub word: &'a str,
    /// The word is a host's name, even if the stack has not seen that host.
    pub is_host: bool,
    pub until: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct Held {
    pub site: SiteName,
    pub hold: Hold,
    /// The earlier hold on the same target.
    pub replaced: Option<Hold>,
    /// One on the same target that came with the root. It stays in force too.
    pub inherited: Option<Hold>,
    /// Those that it covers now.
    pub prefixes: u64,
    #[serde(skip)]
    pub commands: Commands,
}

pub async fn hold(stack: &Stack, request: HoldRequest<'_>, now: Timestamp) -> Result<(Held, OrderRecord), Error> {
    let names = if request.site.is_some() { vec![stack.one(request.site)?] } else { stack.names() };
    let Search { readings, .. } = Search::of(stack, &names, request.word).await?;
    let (mut meant, mut refusals) = (BTreeMap::new(), Vec::new());
    let readable = Vec::from_iter(readings.iter().filter_map(Reading::with_subject));
    for &(reading, subject) in &readable {
        match if request.is_host { any_host(request.word, &reading.snapshot) } else { target_of(subject, reading) } {
            Ok(target) if names.len() == 1 || is_known(&target, reading) => {
                meant.insert(&reading.root.name, target);
            }
            Ok(_) => {}
            Err(refusal) => refusals.push(refusal),
        }
    }
    if refusals.len() == readable.len() {
        return Err(refusals.swap_remove(0).into());
    }
    let (site, target) = the_only(meant, request.word, "knows")?;
    let hold = Hold { target, at: now, until: request.until };
    let is_replaced = |other: &Hold| other.target.is_same(&hold.target);
    let own = Vec::from_iter(readings.iter().filter(|one| one.root.name == *site));
    // A site's roots have the same facts.
    let (facts, roots) = (&own[0].snapshot.facts, SiteRoots::read(stack).await?.of(site));
    let add = |controls: &mut Controls| {
        controls.serve(&roots);
        controls.orders.holds.retain(|other| !is_replaced(other));
        controls.orders.holds.push(hold.clone());
        controls.note_daemons(&facts.liveness, &facts.controls.orders.holds);
    };
    let replaced = give(&stack.ledger.of_site(site), now, add).await?.orders.holds.into_iter().find(is_replaced);
    let inherited = facts.controls.inherited.holds.iter().find(|other| is_replaced(other) && other.is_active(now));
    let prefixes = own.iter().map(|one| count_covered(&hold.target, &one.snapshot)).sum();
    let mut order = record_of(&hold.target, OrderKind::Hold, site, now);
    order.detail.extend(hold.until.map(|until| format!(" until {}", At(until))));
    Ok((
        Held {
            site: site.clone(),
            hold,
            replaced,
            inherited: inherited.cloned(),
            prefixes,
            commands: own[0].root.commands(),
        },
        order,
    ))
}

fn count_covered(target: &HoldTarget, snapshot: &Snapshot) -> u64 {
    let verdicts = snapshot.verdicts.iter();
    verdicts.filter(|one| target.covers(Some(one.row().prefix.query()), snapshot.host_of(one))).count() as u64
}

fn record_of(target: &HoldTarget, kind: OrderKind, site: &SiteName, now: Timestamp) -> OrderRecord {
    let order = OrderRecord::new(now, kind, Some(site.clone()), target.to_string());
    match target {
        HoldTarget::Query(query) => OrderRecord { query: Some(query.clone()), ..order },
        HoldTarget::Host(host) => OrderRecord { host: Some(host.clone()), ..order },
    }
}

fn is_known(target: &HoldTarget, Reading { root, snapshot, .. }: &Reading) -> bool {
    match target {
        HoldTarget::Host(host) => snapshot.hosts().contains(host.as_str()),
        HoldTarget::Query(query) => snapshot.knows(query, root),
    }
}

/// Warehouses have the same host names, so a word that fits several sites is never guessed at.
fn the_only<'n, T>(mut meant: BTreeMap<&'n SiteName, T>, word: &str, verb: &str) -> Result<(&'n SiteName, T), Error> {
    let which = if meant.is_empty() { "no site".into() } else { format!("each of {}", some_of(meant.keys(), 10)) };
    let refusal = || Error::Usage(format!("{which} {verb} `{}`; nothing is changed: add --site NAME", Escaped(word)));
    meant.pop_first().filter(|_| meant.is_empty()).ok_or_else(refusal)
}

/// A hold that silently covers nothing is worse than none, so a word must be a whole id or a host that is known.
fn target_of(subject: &Subject, Reading { root, snapshot, .. }: &Reading) -> Result<HoldTarget, BadInput> {
    match subject.clone() {
        Subject::Query(query) => {
            check_is_no_daemon(&query, &root.site.scope, snapshot).map(|()| HoldTarget::Query(query))
        }
        Subject::Prefix(prefix) => Ok(HoldTarget::Query(prefix.query().clone())),
        Subject::Host(host) => Ok(HoldTarget::Host(host)),
        Subject::Foreign(key) => {
            let key = Escaped(&key);
            Err(BadInput(format!("{key} is in no query's directory, so it is never deleted and needs no hold")))
        }
        Subject::Unknown(word) => {
            let why = snapshot.no_such(&word);
            let fix = if looks_like_an_id(&word) { "copy it again" } else { "to hold a host all the same, add --host" };
            Err(BadInput(format!("{why}; nothing is held: {fix}")))
        }
    }
}

/// An Impala daemon's id looks like a query's.
fn check_is_no_daemon(query: &QueryId, scope: &Scope, snapshot: &Snapshot) -> Result<(), BadInput> {
    let Some(id) = scope.layout.daemon_id(query.as_str()) else { return Ok(()) };
    let mut prefixes = snapshot.verdicts.iter().map(|verdict| &verdict.row().prefix);
    if prefixes.clone().any(|prefix| prefix.query() == query) {
        return Ok(());
    }
    let host = match (snapshot.facts.liveness.process(&id), prefixes.find(|prefix| prefix.daemon() == Some(&id))) {
        (Some(process), _) => &process.member().host,
        (None, Some(written)) => written.host().unwrap_or("once that is known"),
        (None, None) => return Ok(()),
    };
    Err(BadInput(format!("{query} is a daemon's id, not a query's: hold a query, or its host {}", Escaped(host))))
}

fn any_host(word: &str, snapshot: &Snapshot) -> Result<HoldTarget, BadInput> {
    let name = unwrapped(word);
    if let Some(host) = host_among(name, &snapshot.hosts())? {
        return Ok(HoldTarget::Host(host.into()));
    }
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    if is_name && !looks_like_an_id(name) {
        return Ok(HoldTarget::Host(name.into()));
    }
    Err(BadInput(format!("`{}` is no host name: give it as the keys spell it, with no port", Escaped(name))))
}

#[derive(Serialize)]
pub struct Holds {
    pub holds: Vec<ListedHold>,
    /// If not, a warning has said why.
    #[serde(skip)]
    pub is_whole: bool,
}

#[derive(Serialize)]
pub struct ListedHold {
    /// What `release --site` takes: the site that it binds or, on a root that no site has, the one that last had it.
    pub site: SiteName,
    pub roots: Vec<String>,
    #[serde(flatten)]
    pub hold: Hold,
}

pub async fn list(stack: &Stack, site: Option<&SiteName>, now: Timestamp) -> Result<Holds, Error> {
    let names = stack.chosen_ever(site);
    let orders = StackOrders::read(stack, &names, now).await?;
    let mut all = Holds { holds: Vec::new(), is_whole: true };
    for name in &names {
        match orders.placed(name) {
            Ok(placed) => all.holds.extend(listed(name, placed, &orders.roots)),
            Err(error) if names.len() == 1 => return Err(error.into()),
            Err(error) => {
                tracing::warn!("the holds of site {name} are left out: {error}");
                all.is_whole = false;
            }
        }
    }
    Ok(all)
}

fn listed(name: &SiteName, placed: Vec<Placed>, served: &SiteRoots) -> Vec<ListedHold> {
    let (mut all, mut places) = (Vec::new(), HashMap::new());
    for Placed { root, orders, .. } in placed {
        let roots = root.map_or_else(|| served.of(name), |root| [root].into());
        for hold in orders.holds {
            let place = *places.entry(hold.clone()).or_insert_with(|| {
                all.push(ListedHold { site: name.clone(), roots: Vec::new(), hold });
                all.len() - 1
            });
            all[place].roots.extend(roots.iter().map(Root::url));
        }
    }
    all
}

#[derive(Serialize)]
pub struct Released {
    pub site: SiteName,
    pub released: Hold,
}

pub async fn release(stack: &Stack, site: Option<&SiteName>, word: &str) -> Result<(Released, OrderRecord), Error> {
    let (names, now) = (stack.chosen_ever(site), Timestamp::now());
    let mut orders = StackOrders::read(stack, &names, now).await?;
    let (mut meant, mut others, mut targets) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    for (name, roots) in names.iter().zip(parallel::all(AT_ONCE, names.iter().map(|name| stack.roots_of(name))).await) {
        let holds = orders.of(name)?.holds;
        others.extend(holds.iter().map(|hold| hold.target.to_string()));
        // A site that cannot be opened has no layout to read the word by, but a hold's own name always does.
        let read = Vec::from_iter(roots.iter().flatten().map(|root| held_target(word, &root.site.scope, &holds)));
        let is_meant = |Hold { target, .. }: &Hold| {
            is_named(target, unwrapped(word)) || read.iter().flatten().any(|one| one.is_same(target))
        };
        meant.extend(holds.into_iter().find(is_meant).map(|hold| (name, hold)));
        targets.extend(read);
    }
    if meant.is_empty() {
        if site.is_some() {
            stack.one(site)?;
        }
        if let Some(Err(NoSubject::Refused(why))) = targets.first().filter(|_| targets.iter().all(Result::is_err)) {
            return Err(why.clone().into());
        }
        let held = if others.is_empty() { "nothing is held" } else { "those held are " };
        let (word, others) = (Escaped(unwrapped(word)), some_of(others, 10));
        return Err(Error::Failed(format!("there is no hold on `{word}`: {held}{others}")));
    }
    let (site, released) = the_only(meant, word, "holds")?;
    for holder in BTreeSet::from_iter(orders.placed(site)?.into_iter().map(|placed| placed.holder)) {
        orders.end(site, &holder, &Ending::Hold(released.target.clone())).await?;
    }
    let order = record_of(&released.target, OrderKind::Release, site, now);
    Ok((Released { site: site.clone(), released }, order))
}

fn is_named(target: &HoldTarget, word: &str) -> bool {
    match target {
        HoldTarget::Query(query) => spelling(word) == spelling(query.as_str()),
        HoldTarget::Host(_) => target.is_host(word),
    }
}

fn held_target(word: &str, scope: &Scope, holds: &[Hold]) -> Result<HoldTarget, NoSubject> {
    let hosts = holds.iter().map(|hold| &hold.target).filter(|target| matches!(target, HoldTarget::Host(_)));
    Ok(match Subject::read(word, scope, &hosts.map(HoldTarget::name).collect())? {
        Subject::Query(query) => HoldTarget::Query(query),
        Subject::Prefix(prefix) => HoldTarget::Query(prefix.query().clone()),
        Subject::Host(name) | Subject::Foreign(name) | Subject::Unknown(name) => HoldTarget::Host(name),
    })
}
