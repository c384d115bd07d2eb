//! A row for each site, the worst first.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::Overview;
use super::screen::cut;
use crate::cli::output::{Render, labelled, table};
use crate::domain::controls::Pause;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::text::{Bytes, Escaped, Number, count, some_of};
use crate::domain::time::{At, MINUTE, since};
use crate::site::Mode;
use crate::site::fleet::SiteEntry;
use crate::site::name::SiteName;

const LONGEST_DETAIL: usize = 60;

/// A stack with one site shows that site's own screen. With more, the fields of `default` stay at the top of the JSON.
#[derive(Serialize)]
pub struct FleetOverview {
    #[serde(flatten)]
    pub first: Option<Overview>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_roots: Vec<Overview>,
    pub sites: Vec<SiteRow>,
    pub stack_paused: Option<Pause>,
}

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Contradicted,
    Broken,
    Late,
    Wrong,
    AtLimit,
    Problems,
    Unlisted,
    Overdue,
    Incomplete,
    Paused,
    Unconfirmed,
    Starting,
    Asleep,
    Ok,
}

impl Condition {
    /// Capitals want attention.
    fn word(self) -> &'static str {
        match self {
            Self::Contradicted => "CONTRADICTED",
            Self::Broken => "BROKEN",
            Self::Late => "LATE",
            Self::Wrong => "WRONG",
            Self::AtLimit => "AT LIMIT",
            Self::Problems => "PROBLEMS",
            Self::Unlisted => "UNLISTED",
            Self::Overdue => "OVERDUE",
            Self::Incomplete => "INCOMPLETE",
            Self::Paused => "PAUSED",
            Self::Unconfirmed => "UNCONFIRMED",
            Self::Starting => "starting",
            Self::Asleep => "asleep",
            Self::Ok => "ok",
        }
    }
}

#[derive(Serialize)]
pub struct SiteRow {
    name: SiteName,
    pub state: Condition,
    /// Why it is in that state.
    detail: Option<String>,
    engine: Option<&'static str>,
    mode: Option<Mode>,
    roots: Vec<String>,
    paused: bool,
    census_complete: bool,
    last_sweep: Option<Timestamp>,
    prefixes: u64,
    bytes: u64,
    /// This month.
    freed_bytes: u64,
    would_free_bytes: u64,
}

impl SiteRow {
    pub fn new(name: &SiteName, entry: Option<&SiteEntry>, found: &Result<Vec<Overview>, Diagnostic>) -> Self {
        let roots = found.as_deref().unwrap_or_default();
        let worst = roots.iter().map(|root| condition(root, entry)).min_by_key(|(state, _)| *state);
        let (state, detail) = worst.unwrap_or((Condition::Broken, found.as_ref().err().map(ToString::to_string)));
        let sum = |part: fn(&Overview) -> u64| roots.iter().map(part).fold(0, u64::saturating_add);
        Self {
            name: name.clone(),
            state,
            detail,
            engine: roots.first().map(|root| root.engine),
            mode: roots.first().map(|root| root.mode),
            roots: roots.iter().map(|root| root.root.clone()).collect(),
            paused: roots.iter().any(|root| root.paused.is_some()),
            census_complete: found.is_ok() && roots.iter().all(|root| root.census.complete),
            last_sweep: roots.iter().map(|root| root.last_sweep).min().flatten(),
            prefixes: sum(|root| root.scratch.prefixes),
            bytes: sum(|root| root.scratch.bytes),
            freed_bytes: sum(|root| root.freed.this_month.bytes),
            would_free_bytes: sum(|root| root.would_free.this_month.bytes),
        }
    }
}

fn condition(root: &Overview, entry: Option<&SiteEntry>) -> (Condition, Option<String>) {
    let pause = root.paused.as_ref();
    let last_sweep = root.last_sweep.or(entry.map(|entry| entry.since));
    let wrong = root.clusters.iter().find(|cluster| cluster.heard && cluster.standing == "contradicted");
    let is_excused = root.last_sweep.is_none() || root.asleep && root.sleeps;
    let contradiction = pause.and_then(|pause| pause.contradiction.as_ref());
    let conditions = [
        (Condition::Contradicted, contradiction.map(|query| format!("condemned query {query} was found running"))),
        (
            Condition::Late,
            last_sweep.filter(|&at| since(root.at, at) > 5 * MINUTE).map(|at| format!("no sweep since {}", At(at))),
        ),
        (Condition::Wrong, wrong.and_then(|cluster| cluster.warning.clone())),
        (Condition::AtLimit, pause.and_then(|pause| pause.overrun).map(|overrun| overrun.to_string())),
        (Condition::Problems, root.problems.first().cloned()),
        (
            Condition::Unlisted,
            root.unknown_writers.keys().next().map(|name| format!("{name} writes, and no view lists it")),
        ),
        (Condition::Overdue, root.overdue.first().map(|overdue| overdue.sentence.clone())),
        (Condition::Incomplete, root.census.gaps.first().filter(|_| !is_excused).cloned()),
        (Condition::Paused, pause.map(|pause| format!("since {}", At(pause.at)))),
        (
            Condition::Unconfirmed,
            entry.filter(|entry| entry.is_unconfirmed).map(|_| "a dry run until `sites apply --confirm`".into()),
        ),
    ];
    match conditions.into_iter().find(|(_, detail)| detail.is_some()) {
        Some(found) => found,
        None if root.last_sweep.is_none() => (Condition::Starting, None),
        None if root.asleep => (Condition::Asleep, None),
        None => (Condition::Ok, None),
    }
}

impl Render for FleetOverview {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if let (Some(first), [_]) = (&self.first, &self.sites[..]) {
            first.text(out)?;
            return self.other_roots.iter().try_for_each(|root| writeln!(out).and_then(|()| root.text(out)));
        }
        if self.sites.is_empty() {
            return writeln!(out, "The stack has no site yet: add some with `scratch-reaper sites apply FILE`.");
        }
        if let Some(pause) = &self.stack_paused {
            writeln!(out, "PAUSED since {}: nothing goes until `scratch-reaper resume`.\n", At(pause.at))?;
        }
        let size = |bytes| Bytes(bytes).to_string();
        let row = |site: &SiteRow| {
            vec![
                site.name.to_string(),
                site.state.word().into(),
                site.mode.map_or("-", |mode| if mode == Mode::Delete { "delete" } else { "dry-run" }).into(),
                Number(site.prefixes).to_string(),
                size(site.bytes),
                size(site.freed_bytes),
                size(site.would_free_bytes),
                Escaped(&cut(site.detail.as_deref().unwrap_or_default(), LONGEST_DETAIL)).to_string(),
            ]
        };
        let headings = ["SITE", "STATE", "MODE", ">PREFIXES", ">SCRATCH", ">FREED", ">WOULD FREE", ""];
        table(out, &headings, self.sites.iter().map(row))?;
        let freed = size(self.sites.iter().map(|site| site.freed_bytes).fold(0, u64::saturating_add));
        writeln!(out, "\n{}; {freed} freed this month.", count(self.sites.len() as u64, "site", "sites"))?;
        let troubled = self.sites.iter().filter(|site| site.state < Condition::Paused).map(|site| &site.name);
        let advice = match some_of(troubled, 5) {
            none if none.is_empty() => "For one site: `scratch-reaper status --site NAME`".into(),
            names => format!("Look at {names}: `scratch-reaper doctor --site {}`", self.sites[0].name),
        };
        labelled(out, "", &advice)
    }
}
