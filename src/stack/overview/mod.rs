//! What a stack knows of its sites, as `status` shows it.

use jiff::Timestamp;
use serde::Serialize;

use self::root::{PROBLEMS, read_site};
pub use self::root::{Periods, RootOverview, Share, judge};
use super::Stack;
use crate::domain::controls::{Controls, Pause};
use crate::domain::error::Error;
use crate::domain::finding::{Finding, FindingKind, Grade, summarize};
use crate::domain::price::Price;
use crate::domain::tally::Tally;
use crate::domain::time::since;
use crate::job::findings::{self, LATE};
use crate::ledger::Ledger;
use crate::parallel::{self, AT_ONCE};
use crate::site::Mode;
use crate::site::name::SiteName;
use crate::site::unclaimed::{self, Unclaimed};

mod root;

/// With several sites, the fields of `default` stay at the top of the JSON.
#[derive(Serialize)]
pub struct Overview {
    #[serde(flatten)]
    pub first: Option<RootOverview>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_roots: Vec<RootOverview>,
    /// The worst first.
    pub sites: Vec<SiteRow>,
    pub stack_paused: Option<Pause>,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub unclaimed: Vec<Unclaimed>,
    /// The deployed release.
    pub version: Option<String>,
}

#[derive(Serialize)]
pub struct SiteRow {
    pub name: SiteName,
    pub state: Condition,
    /// Why it is in that state.
    pub detail: Option<String>,
    pub engine: Option<&'static str>,
    pub mode: Option<Mode>,
    pub roots: Vec<String>,
    pub paused: bool,
    pub census_complete: bool,
    pub last_sweep: Option<Timestamp>,
    pub prefixes: u64,
    pub bytes: u64,
    /// This month.
    pub freed_bytes: u64,
    pub would_free_bytes: u64,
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

impl Overview {
    /// Of the site that is named, or of all.
    pub async fn read(stack: &Stack, name: Option<&SiteName>, price: Price) -> Result<Self, Error> {
        let names = stack.chosen(name);
        let (mut sites, mut all_findings, mut shown) = (Vec::new(), Vec::new(), Vec::new());
        for (name, read) in
            names.iter().zip(parallel::all(AT_ONCE, names.iter().map(|name| read_site(stack, name, price))).await)
        {
            match read {
                Ok(roots) => {
                    all_findings.extend(summarize(roots.iter().flat_map(|root| &root.findings.all)));
                    sites.push(SiteRow::new(name, &roots));
                    if names.len() == 1 || name.is_default() {
                        shown = roots;
                    }
                }
                Err(error) if names.len() == 1 => return Err(error.into()),
                Err(error) => {
                    all_findings.extend(findings::of_unopened(name, &error, Timestamp::now()).all);
                    sites.push(SiteRow { detail: Some(error.to_string()), ..SiteRow::new(name, &[]) });
                }
            }
        }
        sites.sort_by_key(|row| row.state);
        let mut shown = shown.into_iter();
        let unclaimed = async { if name.is_none() { stack.unclaimed().await } else { Ok(Vec::new()) } };
        let (controls, unclaimed) = futures::try_join!(stack.ledger.load::<Controls>(), unclaimed)?;
        all_findings.extend(unclaimed::findings(&unclaimed, Timestamp::now()).all);
        let stack_paused = controls.value.stack_pause;
        let (first, version) = (shown.next(), stack.version.clone());
        Ok(Self {
            first,
            other_roots: shown.collect(),
            sites,
            stack_paused,
            findings: all_findings,
            unclaimed,
            version,
        })
    }
}

impl SiteRow {
    /// Without roots it is broken.
    fn new(name: &SiteName, roots: &[RootOverview]) -> Self {
        let worst = roots.iter().map(condition).min_by_key(|(state, _)| *state);
        let (state, detail) = worst.unwrap_or((Condition::Broken, None));
        let sum = |part: fn(&RootOverview) -> Tally| roots.iter().map(part).sum::<Tally>();
        let scratch = sum(|root| root.scratch.tally);
        Self {
            name: name.clone(),
            state,
            detail: detail.cloned(),
            engine: roots.first().map(|root| root.engine),
            mode: roots.first().map(|root| root.mode),
            roots: roots.iter().map(|root| root.root.clone()).collect(),
            paused: roots.iter().any(|root| root.paused.is_some()),
            census_complete: !roots.is_empty() && roots.iter().all(|root| root.census.complete),
            last_sweep: roots.iter().map(|root| root.last_sweep).min().flatten(),
            prefixes: scratch.prefixes,
            bytes: scratch.size.bytes,
            freed_bytes: sum(|root| root.freed.this_month.tally).size.bytes,
            would_free_bytes: sum(|root| root.would_free.this_month.tally).size.bytes,
        }
    }
}

/// The worst of a root's findings, with its cause.
fn condition(root: &RootOverview) -> (Condition, Option<&String>) {
    let is_starting = root.last_sweep.is_none();
    let condition = |finding: &Finding| match finding.kind {
        FindingKind::ContradictedVerdict => Some(Condition::Contradicted),
        FindingKind::NoSweep | FindingKind::LateSite if since(root.at, finding.since) > LATE => Some(Condition::Late),
        FindingKind::WrongCluster => Some(Condition::Wrong),
        FindingKind::DeleteLimit => Some(Condition::AtLimit),
        kind if PROBLEMS.contains(&kind) => Some(Condition::Problems),
        FindingKind::UnknownWriter => Some(Condition::Unlisted),
        FindingKind::Overdue => Some(Condition::Overdue),
        FindingKind::CensusIncomplete if finding.grade == Grade::Fail && !is_starting => Some(Condition::Incomplete),
        FindingKind::Paused => Some(Condition::Paused),
        FindingKind::UnconfirmedSite => Some(Condition::Unconfirmed),
        _ => None,
    };
    let conditions = root.findings.all.iter().filter_map(|finding| Some((condition(finding)?, Some(&finding.cause))));
    match conditions.min_by_key(|(state, _)| *state) {
        Some(worst) => worst,
        None if is_starting => (Condition::Starting, None),
        None if root.asleep => (Condition::Asleep, None),
        None => (Condition::Ok, None),
    }
}
