//! What a stack knows of one root.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use jiff::Timestamp;
use serde::Serialize;

use crate::domain::audit::Reason;
use crate::domain::controls::{Hold, Pause};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::facts::Facts;
use crate::domain::finding::{FindingKind, Findings};
use crate::domain::hearing::ClusterSummary;
use crate::domain::liveness::Standing;
use crate::domain::overdue::{Bounds, Overdue};
use crate::domain::price::{Dollars, Price};
use crate::domain::row::{Row, Size};
use crate::domain::tally::{Day, Tally};
use crate::domain::time::{DAY, before};
use crate::job::condemned::Contradiction;
use crate::job::findings::{self, RootState};
use crate::job::journal::{Journal, sum_of_days};
use crate::job::phrases::{gap_with_cause, resume_command};
use crate::ledger::{Ledger, LedgerError};
use crate::parallel::{self, AT_ONCE};
use crate::site::Mode;
use crate::site::commands::Commands;
use crate::site::name::SiteName;
use crate::stack::Stack;
use crate::stack::root::{Snapshot, StackRoot, snapshots};

/// The kinds that `status` lists as problems, in that order.
pub const PROBLEMS: [FindingKind; 6] = [
    FindingKind::SweepError,
    FindingKind::SweepWarning,
    FindingKind::FailingDeletes,
    FindingKind::UnconfirmedQuery,
    FindingKind::AgentTrouble,
    FindingKind::UnreadableRow,
];

#[derive(Serialize)]
pub struct RootOverview {
    pub at: Timestamp,
    pub stack: String,
    pub site: SiteName,
    pub root: String,
    pub engine: &'static str,
    /// Nothing answers, and nothing is written.
    pub asleep: bool,
    /// The site says that it does.
    pub sleeps: bool,
    pub mode: Mode,
    pub max_delete_bytes: Option<u64>,
    pub paused: Option<Pause>,
    #[serde(skip)]
    pub resume: String,
    #[serde(skip)]
    pub commands: Commands,
    pub holds: Vec<Hold>,
    pub first_sweep: Option<Timestamp>,
    pub last_sweep: Option<Timestamp>,
    /// `false` where heartbeats are pushed.
    pub polled: bool,
    pub last_poll: Option<Timestamp>,
    pub last_heartbeat: Option<Timestamp>,
    pub last_scan: Option<Timestamp>,
    pub last_event: Option<Timestamp>,
    pub census: CensusState,
    pub clusters: Vec<ClusterState>,
    /// Scratch that is kept well past its time bound, by the evidence that is missing.
    pub overdue: Vec<OverdueState>,
    /// Those that have been heard, silent ones included.
    pub hosts: u64,
    /// With each one's last sign of life.
    pub silent_hosts: BTreeMap<String, Timestamp>,
    /// Signs of another cluster, with each one's last such write.
    pub unknown_writers: BTreeMap<String, Timestamp>,
    pub scratch: Share,
    pub by_reason: BTreeMap<Reason, Share>,
    pub by_host: BTreeMap<String, Share>,
    pub foreign: Size,
    /// Prefixes that are kept whole, each with a key in it that does not fit the layout.
    pub not_scratch: BTreeMap<String, String>,
    pub freed: Periods,
    pub would_free: Periods,
    pub price: Price,
    pub contradicted: u64,
    pub last_contradiction: Option<Contradiction>,
    pub problems: Vec<String>,
    #[serde(skip)]
    pub findings: Findings,
}

#[derive(Serialize)]
pub struct CensusState {
    pub complete: bool,
    pub coordinators: u64,
    pub running_queries: u64,
    pub gaps: Vec<String>,
}

#[derive(Serialize)]
pub struct ClusterState {
    pub coordinators: Vec<String>,
    pub heard: bool,
    /// Whether it spills under the root: `proven`, `unproven` or `contradicted`.
    pub standing: &'static str,
    /// Unless it is proven.
    pub warning: Option<String>,
}

#[derive(Serialize)]
pub struct OverdueState {
    prefixes: u64,
    bytes: u64,
    example: String,
    missing: String,
}

/// Sizes are as of the last listing.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Share {
    #[serde(flatten)]
    pub tally: Tally,
    /// Prefixes that only events have shown, and that add nothing to the size.
    pub unmeasured: u64,
}

impl Share {
    fn of(Row { notes, .. }: &Row) -> Self {
        Self {
            tally: Tally { prefixes: 1, size: notes.size.unwrap_or_default() },
            unmeasured: notes.size.is_none().into(),
        }
    }
}

impl AddAssign for Share {
    fn add_assign(&mut self, other: Self) {
        self.tally += other.tally;
        self.unmeasured += other.unmeasured;
    }
}

/// By UTC dates.
#[derive(Serialize)]
pub struct Periods {
    pub today: Period,
    pub this_month: Period,
    pub last_7_days: Period,
}

#[derive(Serialize)]
pub struct Period {
    #[serde(flatten)]
    pub tally: Tally,
    /// What keeping it would cost.
    pub dollars_a_month: Dollars,
}

impl Periods {
    fn of(days: &BTreeMap<String, Day>, now: Timestamp, price: Price, part: fn(&Day) -> Tally) -> Self {
        let from = |time: Timestamp, format: &str| {
            let tally: Tally = days.range(time.strftime(format).to_string()..).map(|(_, day)| part(day)).sum();
            Period { tally, dollars_a_month: price.a_month(tally.size.bytes) }
        };
        Self {
            today: from(now, "%F"),
            this_month: from(now, "%Y-%m-01"),
            last_7_days: from(before(now, 6 * DAY), "%F"),
        }
    }
}

pub async fn read_site(stack: &Stack, name: &SiteName, price: Price) -> Result<Vec<RootOverview>, Diagnostic> {
    let mut roots = stack.roots_of(name).await?;
    add_former_roots(&mut roots).await.map_err(|error| error.diagnostic().clone())?;
    let snapshots = snapshots(&roots).await.map_err(|error| error.diagnostic().clone())?;
    let added = stack.sites.entries.get(name).map(|entry| entry.since);
    Ok(roots.iter().zip(&snapshots).map(|(root, snapshot)| RootOverview::new(root, snapshot, added, price)).collect())
}

/// The first root's totals stand for every root that the site no longer has, or no longer has as a further one.
async fn add_former_roots(roots: &mut [StackRoot]) -> Result<(), LedgerError> {
    let [first, further @ ..] = roots else { return Ok(()) };
    let is_former = |url: &&String| further.iter().all(|root| root.site.scope.root.url() != **url);
    let load =
        async |url: &String| first.ledger.of_further_root(url).load::<Journal>().await.map(|stored| stored.value);
    let former =
        parallel::try_all(AT_ONCE, first.journal.lifetime.other_roots.iter().filter(is_former).map(load)).await?;
    first.journal.days = sum_of_days(former.iter().chain([&first.journal]));
    Ok(())
}

/// A root's findings, with the census behind them. `added` is when `sites apply` added its site.
pub fn judge<'a>(root: &'a StackRoot, snapshot: &'a Snapshot, added: Option<Timestamp>) -> (Findings, Bounds<'a>) {
    let (StackRoot { name, site, journal, .. }, Snapshot { facts, verdicts, unreadable, .. }) = (root, snapshot);
    let bounds = Bounds::new(root.census(snapshot), journal.scan_interval(site));
    let state = RootState { name, site, root: &site.scope.root, journal, facts, bounds: &bounds, verdicts, unreadable };
    (findings::of_root(&state, added), bounds)
}

impl RootOverview {
    fn new(root: &StackRoot, snapshot: &Snapshot, added: Option<Timestamp>, price: Price) -> Self {
        let StackRoot { name, journal, site, queues, .. } = root;
        let Snapshot { now, facts: Facts { liveness, controls, .. }, verdicts, condemned, .. } = snapshot;
        let (findings, bounds) = judge(root, snapshot, added);
        let (mut scratch, mut by_reason, mut by_host) = (Share::default(), BTreeMap::new(), BTreeMap::new());
        for verdict in verdicts {
            let share = Share::of(verdict.row());
            scratch += share;
            *by_reason.entry(verdict.reason()).or_default() += share;
            if let Some(host) = snapshot.host_of(verdict) {
                *by_host.entry(host.to_owned()).or_default() += share;
            }
        }
        let overdue = |Overdue { missing, prefixes, size, example, .. }| OverdueState {
            prefixes,
            bytes: size.bytes,
            example,
            missing: gap_with_cause(&missing, liveness, *now),
        };
        let cluster = |cluster: ClusterSummary| ClusterState {
            warning: cluster.doubt(&site.scope.root),
            coordinators: cluster.coordinators,
            heard: cluster.is_heard,
            standing: match cluster.standing {
                Standing::Proven => "proven",
                Standing::Unproven => "unproven",
                Standing::Contradicted(_) => "contradicted",
            },
        };
        // The sweeper's own line says why a delete has failed.
        let is_told =
            |kind: &FindingKind| *kind == FindingKind::FailingDeletes && findings.has(FindingKind::SweepError);
        let census = &bounds.census;
        Self {
            at: *now,
            stack: queues.name.clone(),
            site: name.clone(),
            engine: site.engine.name,
            asleep: findings.has(FindingKind::Asleep),
            sleeps: site.options.sleeps,
            root: site.scope.root.url(),
            mode: site.options.mode,
            max_delete_bytes: site.options.max_delete_bytes,
            paused: controls.pause().cloned(),
            resume: resume_command(&root.commands(), controls),
            commands: root.commands(),
            holds: controls.active_holds(*now).cloned().collect(),
            first_sweep: journal.first_sweep,
            last_sweep: journal.last_sweep,
            polled: site.settings.polled,
            last_poll: liveness.last_poll(),
            last_heartbeat: liveness.last_heard(),
            last_scan: journal.scan.map(|scan| scan.finished),
            last_event: journal.last_event,
            census: CensusState {
                complete: bounds.gaps.is_empty(),
                coordinators: census.living().count() as u64,
                running_queries: census.living().filter_map(|known| known.running_queries()).sum::<usize>() as u64,
                gaps: findings.causes(FindingKind::CensusIncomplete),
            },
            clusters: census.clusters().into_iter().map(cluster).collect(),
            overdue: journal.waits.overdue(verdicts, &bounds).into_iter().map(overdue).collect(),
            hosts: liveness.known_hosts().len() as u64,
            silent_hosts: census.silent_hosts().into_iter().map(|(host, at)| (host.into(), at)).collect(),
            unknown_writers: liveness.unlisted_writers(controls).map(|(name, at)| (name.into(), at)).collect(),
            scratch,
            by_reason,
            by_host,
            foreign: journal.foreign.size,
            not_scratch: snapshot.unexpected_keys().map(|(prefix, key)| (prefix.into(), key.into())).collect(),
            freed: Periods::of(&journal.days, *now, price, Day::deleted),
            would_free: Periods::of(&journal.days, *now, price, Day::would_delete),
            price,
            contradicted: condemned.contradicted,
            last_contradiction: condemned.contradictions.last().cloned(),
            problems: PROBLEMS
                .into_iter()
                .filter(|kind| !is_told(kind))
                .flat_map(|kind| findings.causes(kind))
                .collect(),
            findings,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_follow_the_calendar_and_are_priced_by_the_binary_gigabyte() {
        let day = Day { freed: Size { objects: 1, bytes: 10 << 30 }, deleted_prefixes: 1, ..Day::default() };
        let days =
            ["2026-01-26", "2026-01-27", "2026-01-31", "2026-02-01", "2026-02-02"].map(|date| (date.into(), day));
        let now = "2026-02-02T23:59:59Z".parse().unwrap();
        let periods = Periods::of(&days.into(), now, "0.5".parse().unwrap(), Day::deleted);
        let totals = [periods.today, periods.this_month, periods.last_7_days];
        assert_eq!(
            totals.map(|total| (total.tally.prefixes, total.dollars_a_month.0)),
            [(1, 5.0), (2, 10.0), (4, 20.0)]
        );
    }
}
