//! `status`: what a stack knows, on one screen.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use self::sites::{FleetOverview, SiteRow};
use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::show;
use crate::domain::audit::Reason;
use crate::domain::controls::{Controls, Hold, Pause};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::error::Error;
use crate::domain::facts::Facts;
use crate::domain::hearing::ClusterSummary;
use crate::domain::liveness::Standing;
use crate::domain::overdue::Overdue;
use crate::domain::prefix::Root;
use crate::domain::price::{Dollars, Price};
use crate::domain::row::{Row, Size};
use crate::domain::text::prefixes;
use crate::domain::time::{DAY, before};
use crate::job::condemned::Contradiction;
use crate::job::journal::{Day, Journal, sum_of_days};
use crate::job::phrases::{gap_with_cause, overdue_with_cause, resume_command, troubles};
use crate::ledger::{Ledger, LedgerError};
use crate::site::Mode;
use crate::site::name::SiteName;
use crate::stack::root::{Snapshot, StackRoot};
use crate::stack::{Stack, each};

mod screen;
mod sites;

#[derive(clap::Args)]
pub struct Args {
    /// What storage costs, in dollars for each GB and month
    #[arg(long, value_name = "DOLLARS", default_value_t)]
    price: Price,

    #[command(flatten)]
    stack: StackArgs,
}

#[derive(Serialize)]
struct Overview {
    at: Timestamp,
    stack: String,
    site: SiteName,
    root: String,
    engine: &'static str,
    /// Nothing answers, and nothing is written.
    asleep: bool,
    /// The site says that it does.
    sleeps: bool,
    mode: Mode,
    max_delete_bytes: Option<u64>,
    paused: Option<Pause>,
    #[serde(skip)]
    resume: String,
    holds: Vec<Hold>,
    first_sweep: Option<Timestamp>,
    last_sweep: Option<Timestamp>,
    /// `false` where heartbeats are pushed.
    polled: bool,
    last_poll: Option<Timestamp>,
    last_heartbeat: Option<Timestamp>,
    last_scan: Option<Timestamp>,
    last_event: Option<Timestamp>,
    census: CensusState,
    clusters: Vec<ClusterState>,
    /// Scratch that is kept well past its time bound, by the evidence that is missing.
    overdue: Vec<OverdueState>,
    /// Those that have been heard, silent ones included.
    hosts: u64,
    /// With each one's last sign of life.
    silent_hosts: BTreeMap<String, Timestamp>,
    /// Signs of another cluster, with each one's last such write.
    unknown_writers: BTreeMap<String, Timestamp>,
    scratch: Share,
    by_reason: BTreeMap<Reason, Share>,
    by_host: BTreeMap<String, Share>,
    foreign: Size,
    /// Prefixes that are kept whole, each with a key in it that does not fit the layout.
    not_scratch: BTreeMap<String, String>,
    freed: Periods,
    would_free: Periods,
    price: Price,
    contradicted: u64,
    last_contradiction: Option<Contradiction>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct CensusState {
    complete: bool,
    coordinators: u64,
    running_queries: u64,
    gaps: Vec<String>,
}

#[derive(Serialize)]
struct ClusterState {
    coordinators: Vec<String>,
    heard: bool,
    /// Whether it spills under the root: `proven`, `unproven` or `contradicted`.
    standing: &'static str,
    /// Unless it is proven.
    warning: Option<String>,
}

impl ClusterState {
    fn of(cluster: ClusterSummary, root: &Root) -> Self {
        let standing = match cluster.standing {
            Standing::Proven => "proven",
            Standing::Unproven => "unproven",
            Standing::Contradicted(_) => "contradicted",
        };
        Self { warning: cluster.doubt(root), standing, heard: cluster.is_heard, coordinators: cluster.coordinators }
    }
}

#[derive(Serialize)]
struct OverdueState {
    prefixes: u64,
    bytes: u64,
    example: String,
    missing: String,
    #[serde(skip)]
    sentence: String,
}

/// Sizes are as of the last listing.
#[derive(Clone, Copy, Default, Serialize)]
struct Share {
    prefixes: u64,
    bytes: u64,
    /// Prefixes that only events have shown, and that add nothing to `bytes`.
    unmeasured: u64,
}

impl Share {
    fn of(row: &Row) -> Self {
        let size = row.notes.size;
        Self { prefixes: 1, bytes: size.map_or(0, |size| size.bytes), unmeasured: size.is_none().into() }
    }

    fn add(&mut self, other: Self) {
        self.prefixes += other.prefixes;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.unmeasured += other.unmeasured;
    }
}

/// By UTC dates.
#[derive(Serialize)]
struct Periods {
    today: Saving,
    this_month: Saving,
    last_7_days: Saving,
}

#[derive(Default, Serialize)]
struct Saving {
    prefixes: u64,
    bytes: u64,
    /// What keeping it would cost.
    dollars_a_month: Dollars,
}

impl Periods {
    fn of(days: &BTreeMap<String, Day>, now: Timestamp, price: Price, part: fn(&Day) -> (u64, Size)) -> Self {
        let from = |first: String| {
            let parts = || days.range(first.clone()..).map(|(_, day)| part(day));
            let bytes = parts().map(|(_, size)| size).sum::<Size>().bytes;
            Saving { prefixes: parts().map(|(number, _)| number).sum(), bytes, dollars_a_month: price.a_month(bytes) }
        };
        let week = before(now, 6 * DAY);
        Self {
            today: from(now.strftime("%F").to_string()),
            this_month: from(now.strftime("%Y-%m-01").to_string()),
            last_7_days: from(week.strftime("%F").to_string()),
        }
    }
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let stack = Stack::open(&args.stack).await?;
    let names = stack.chosen(args.stack.site.as_ref());
    let mut found = each(&names, |name| overviews(&stack, name, args.price)).await;
    let row = |(name, found)| SiteRow::new(name, stack.sites.entries.get(name), found);
    let mut sites: Vec<SiteRow> = names.iter().zip(&found).map(row).collect();
    sites.sort_by_key(|row| row.state);
    let is_of_one = names.len() == 1;
    let roots = match names.iter().position(|name| is_of_one || name.is_default()).map(|index| found.swap_remove(index))
    {
        Some(Err(error)) if is_of_one => return Err(error.into()),
        roots => roots.and_then(Result::ok).unwrap_or_default(),
    };
    let mut roots = roots.into_iter();
    let stack_paused = stack.ledger.load::<Controls>().await?.value.stack_pause;
    show(&FleetOverview { first: roots.next(), other_roots: roots.collect(), sites, stack_paused }, args.stack.json)?;
    Ok(Status::Done)
}

/// One for each of the site's roots.
async fn overviews(stack: &Stack, name: &SiteName, price: Price) -> Result<Vec<Overview>, Diagnostic> {
    let mut all = Vec::new();
    let mut roots = stack.roots_of(name).await?;
    add_former_roots(&mut roots).await.map_err(|error| error.diagnostic().clone())?;
    for root in roots {
        all.push(overview(&root, &root.snapshot().await.map_err(|error| error.diagnostic().clone())?, price));
    }
    Ok(all)
}

/// The first root's totals stand for every root that the site no longer has, or no longer has as a further one.
async fn add_former_roots(roots: &mut [StackRoot]) -> Result<(), LedgerError> {
    let [first, further @ ..] = roots else { return Ok(()) };
    let mut former = Vec::new();
    for url in &first.journal.lifetime.other_roots {
        if further.iter().all(|root| root.site.scope.root.url() != *url) {
            former.push(first.ledger.of_further_root(url).load::<Journal>().await?.value);
        }
    }
    first.journal.days = sum_of_days(former.iter().chain([&first.journal]));
    Ok(())
}

fn overview(stack: &StackRoot, snapshot: &Snapshot, price: Price) -> Overview {
    let StackRoot { journal, site, deployment, .. } = stack;
    let Snapshot { now, facts: Facts { liveness, controls, .. }, condemned, .. } = snapshot;
    let (mut scratch, mut by_reason, mut by_host) = (Share::default(), BTreeMap::new(), BTreeMap::new());
    for verdict in &snapshot.verdicts {
        let share = Share::of(verdict.row());
        scratch.add(share);
        Share::add(by_reason.entry(verdict.reason()).or_default(), share);
        if let Some(host) = snapshot.host_of(verdict) {
            Share::add(by_host.entry(host.to_owned()).or_default(), share);
        }
    }
    let overdue = |overdue: Overdue| OverdueState {
        sentence: overdue_with_cause(&overdue, liveness, *now),
        missing: gap_with_cause(&overdue.missing, liveness, *now),
        prefixes: overdue.prefixes,
        bytes: overdue.size.bytes,
        example: overdue.example,
    };
    let owned = |names: BTreeMap<&str, Timestamp>| names.into_iter().map(|(name, at)| (name.into(), at)).collect();
    let heard = stack.census(snapshot);
    Overview {
        at: *now,
        stack: deployment.name.clone(),
        site: stack.name.clone(),
        engine: site.engine.name,
        asleep: stack.is_asleep(snapshot),
        sleeps: site.options.sleeps,
        root: site.scope.root.url(),
        mode: site.options.mode,
        max_delete_bytes: site.options.max_delete_bytes,
        paused: controls.pause.clone(),
        resume: resume_command(&stack.name, controls),
        holds: controls.holds.iter().filter(|hold| hold.is_active(*now)).cloned().collect(),
        first_sweep: journal.first_sweep,
        last_sweep: journal.last_sweep,
        polled: site.settings.polled,
        last_poll: liveness.last_poll(),
        last_heartbeat: liveness.last_heard(),
        last_scan: journal.scan.map(|scan| scan.finished),
        last_event: journal.last_event,
        census: census(stack, snapshot),
        clusters: heard.clusters().into_iter().map(|cluster| ClusterState::of(cluster, &site.scope.root)).collect(),
        overdue: stack.overdue(snapshot).into_iter().map(overdue).collect(),
        hosts: liveness.known_hosts().len() as u64,
        silent_hosts: owned(heard.silent_hosts()),
        unknown_writers: owned(snapshot.unlisted_writers()),
        scratch,
        by_reason,
        by_host,
        foreign: journal.foreign.size,
        not_scratch: snapshot.unexpected_keys().map(|(prefix, key)| (prefix.into(), key.into())).collect(),
        freed: Periods::of(&journal.days, *now, price, |day| (day.deleted_prefixes, day.freed)),
        would_free: Periods::of(&journal.days, *now, price, |day| (day.would_delete_prefixes, day.would_free)),
        price,
        contradicted: condemned.contradicted,
        last_contradiction: condemned.contradictions.last().cloned(),
        problems: problems(stack, snapshot),
    }
}

fn census(stack: &StackRoot, snapshot @ Snapshot { now, facts, .. }: &Snapshot) -> CensusState {
    let census = stack.census(snapshot);
    let gaps: Vec<String> = census.gaps().iter().map(|gap| gap_with_cause(gap, &facts.liveness, *now)).collect();
    CensusState {
        complete: gaps.is_empty(),
        coordinators: census.living().count() as u64,
        running_queries: census.living().filter_map(|known| known.running_queries()).sum::<usize>() as u64,
        gaps,
    }
}

fn problems(StackRoot { journal, .. }: &StackRoot, snapshot: &Snapshot) -> Vec<String> {
    let mut problems: Vec<String> = journal.problems.iter().chain(&journal.warnings).cloned().collect();
    let failed = snapshot.retries();
    if let Some(first) = failed.first().filter(|_| journal.problems.is_empty()) {
        problems.push(format!("{} could not be deleted: {}", prefixes(failed.len() as u64), first.error));
    }
    problems.extend(snapshot.unconfirmed());
    let agents = troubles(&snapshot.facts.liveness, snapshot.now);
    problems.extend(agents.map(|(name, problem)| format!("the agent `{name}` reports: {problem}")));
    problems.extend(snapshot.unreadable.iter().map(|(key, cause)| format!("the row of {key} cannot be read: {cause}")));
    problems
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
        let periods = Periods::of(&days.into(), now, "0.5".parse().unwrap(), |day| (day.deleted_prefixes, day.freed));
        let totals = [periods.today, periods.this_month, periods.last_7_days];
        assert_eq!(totals.map(|total| (total.prefixes, total.dollars_a_month.0)), [(1, 5.0), (2, 10.0), (4, 20.0)]);
    }
}
