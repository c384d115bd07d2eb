//! The operator's claim that something which the census waits for will not return.

use std::collections::BTreeSet;

use serde::Serialize;
use url::Url;

use super::give;
use crate::domain::controls::Controls;
use crate::domain::error::Error;
use crate::domain::hearing::Awaited;
use crate::domain::input::unwrapped;
use crate::domain::text::{Escaped, some_of};
use crate::domain::time::ago;
use crate::job::phrases::gap_with_cause;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::site::name::SiteName;
use crate::stack::Stack;
use crate::stack::root::snapshots;
use crate::stack::subject::host_among;
use crate::web::knox;

#[derive(Serialize)]
pub struct Retired {
    pub retired: BTreeSet<String>,
    /// Those that it last listed, which it no longer protects.
    pub running_queries: u64,
    /// What the census still waits for.
    pub census_gaps: Vec<String>,
}

/// With `force`, also if something answers at its address without saying who it is.
pub async fn retire(
    stack: &Stack,
    site: Option<&SiteName>,
    word: &str,
    force: bool,
) -> Result<(Retired, OrderRecord), Error> {
    let roots = stack.roots_of(&stack.one(site)?).await?;
    // A site's roots have the same coordinators, and share its controls.
    let (root, mut snapshot) = (&roots[0], snapshots(&roots).await?.swap_remove(0));
    let now = snapshot.now;
    let all = snapshot.facts.liveness.awaited(now, &root.site.settings);
    let name = if all.iter().any(|one| one.key == word) { word } else { unwrapped(word) };
    let meant = matching(name, root.site.scope.layout.daemon_id(name).as_deref(), &all)?;
    if meant.is_empty() {
        return Err(nothing_named(name, &all, &snapshot.facts.controls));
    }
    if let Some(alive) = meant.iter().find(|one| one.is_identified) {
        let (name, last) = (Escaped(&alive.shown), ago(now, alive.last_sign));
        return Err(Error::Failed(format!(
            "{name} is still being heard, or listed by another daemon (last {last}), and its queries may be running: \
             stop it, wait a minute or two, and try again"
        )));
    }
    if let Some(alive) = meant.iter().find(|one| one.is_heard && !force) {
        let (name, last) = (Escaped(&alive.shown), ago(now, alive.last_sign));
        return Err(Error::Failed(format!(
            "something still answers for {name} (last {last}), though with no heartbeat, and its queries may be running: \
             mend the login or the route or, if that daemon has ended and this is something else, add --force"
        )));
    }
    let retire = |controls: &mut Controls| {
        let retired = if force { &mut controls.retired_by_force } else { &mut controls.retired };
        // This machine's clock may be behind the one that dated the last sign of life.
        retired.extend(meant.iter().map(|one| (one.key.clone(), one.last_sign.max(now))));
    };
    give(&root.ledger, now, retire).await?;
    retire(&mut snapshot.facts.controls);
    let gaps = root.census(&snapshot).gaps();
    let report = Retired {
        retired: meant.iter().map(|one| one.shown.clone()).collect(),
        running_queries: meant.iter().map(|one| one.running as u64).sum(),
        census_gaps: gaps.iter().map(|gap| gap_with_cause(gap, &snapshot.facts.liveness, now)).collect(),
    };
    let detail = some_of(&report.retired, 10) + if force { ", by force" } else { "" };
    let host = meant.iter().find_map(|one| one.host.clone()).or_else(|| meant.iter().copied().find_map(host_of));
    Ok((report, OrderRecord { host, ..OrderRecord::new(now, OrderKind::Retire, Some(root.name.clone()), detail) }))
}

fn nothing_named(name: &str, all: &[Awaited], controls: &Controls) -> Error {
    let silent = all.iter().filter(|one| !one.is_heard && controls.retired_at(&one.key) < Some(one.last_sign));
    let choices = some_of(silent.map(|one| Escaped(&one.shown)), 10);
    let fix = if choices.is_empty() { "nothing is silent, so there is nothing to retire" } else { "you can retire " };
    Error::Failed(format!("no silent coordinator is named `{}`: {fix}{choices}", Escaped(name)))
}

fn web_address(url: &str) -> Option<(String, u16)> {
    let url = Url::parse(url).ok().filter(Url::has_host).or_else(|| Url::parse(&format!("http://{url}")).ok())?;
    match knox::upstream(&url) {
        Some(upstream) => Some((upstream.host, upstream.port?)),
        None => Some((url.host_str()?.into(), url.port_or_known_default()?)),
    }
}

/// The host and port of its web UI.
fn web_of(one: &Awaited) -> Option<(String, u16)> {
    one.url.as_deref().and_then(web_address)
}

fn host_of(one: &Awaited) -> Option<String> {
    one.host.clone().or_else(|| Some(web_of(one)?.0))
}

fn is_same_place(one: &Awaited, other: &Awaited) -> bool {
    one.shown == other.shown || web_of(one).is_some() && web_of(one) == web_of(other)
}

/// A coordinator and the given address of its web UI are one thing to the operator, so either brings the other.
fn matching<'a>(name: &str, id: Option<&str>, all: &'a [Awaited]) -> Result<Vec<&'a Awaited>, Error> {
    let web = web_address(name);
    let is_exact = |one: &&Awaited| {
        one.key == name
            || one.shown.eq_ignore_ascii_case(name)
            || Some(&*one.key) == id
            || web.is_some() && web_of(one) == web
    };
    let mut found: Vec<&Awaited> = all.iter().filter(is_exact).collect();
    if found.is_empty() {
        let hosts: Vec<String> = all.iter().filter_map(host_of).collect();
        let hosts: BTreeSet<&str> = hosts.iter().map(String::as_str).collect();
        let host = host_among(web.as_ref().map_or(name, |(host, _)| host), &hosts)?;
        // With a port that fits nothing, another daemon on that host was not meant.
        let other_port = |one: &Awaited| name.contains(':') && one.url.is_some();
        found =
            all.iter().filter(|one| host.is_some() && host_of(one).as_deref() == host && !other_port(one)).collect();
    }
    let belongs = |one: &&Awaited| {
        found.iter().any(|meant| meant.key == one.key || is_same_place(meant, one) && !one.is_identified)
    };
    let meant: Vec<&Awaited> = all.iter().filter(belongs).collect();
    // After a restart the address is the new process's too, and only the old one can be meant. An id is exact.
    let is_named_by_id = |one: &Awaited| Some(&*one.key) == id && one.key != one.shown;
    let is_successor =
        |one: &Awaited| one.is_identified && meant.iter().any(|old| is_same_place(old, one) && !old.is_identified);
    Ok(meant.iter().copied().filter(|one| is_named_by_id(one) || !is_successor(one)).collect())
}
