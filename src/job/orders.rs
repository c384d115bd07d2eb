//! The operator's holds and pause, and the history of deletes: a stack's own, or as they bind a one-shot sweep.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use super::clock::{Clock, ManualClock};
use super::observe::review;
use super::report::{Report, ShownPrefix};
use crate::domain::audit::{Act, Attribution, AuditRecord, Reason, SweepEnd, attribute};
use crate::domain::controls::{Aliases, Controls, OrderSet, Roots};
use crate::domain::facts::{Facts, Scan};
use crate::domain::freed::{Freed, OneShotTotal};
use crate::domain::liveness::Liveness;
use crate::domain::prefix::{Prefix, Root};
use crate::domain::root_orders::overlaps_any;
use crate::domain::row::Row;
use crate::domain::settings::Settings;
use crate::domain::text::{Escaped, prefixes, quoted};
use crate::domain::verdict::Evidence;
use crate::ledger::{Ledger, LedgerError, Rows};
use crate::parallel::{self, AT_ONCE};
use crate::site::Site;
use crate::site::name::SiteName;

/// Where the deleter of one root reads the operator's orders, and writes its history.
#[async_trait(?Send)]
pub(super) trait Orders {
    async fn controls(&self) -> Result<Controls, LedgerError>;

    /// The names that the holds go by, where they are not the sweep's own.
    async fn aliases(&self) -> Result<Arc<Aliases>, LedgerError> {
        Ok(Arc::default())
    }

    /// An error prevents the deletes that these records announce.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError>;

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError>;
}

/// A stack's sweeper has both in its own ledger.
#[async_trait(?Send)]
impl<L: Ledger> Orders for L {
    async fn controls(&self) -> Result<Controls, LedgerError> {
        self.orders_in_force().await
    }

    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        self.audit(records).await
    }

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        self.end_sweep(end).await
    }
}

/// A one-shot sweep has those of the stacks that serve the root, or none and no history.
pub(super) struct Borrowed<'a, L> {
    stacks: Option<&'a ObeyedStacks<L>>,
    prefixes: Vec<Prefix>,
}

impl<'a, L: Ledger> Borrowed<'a, L> {
    pub fn new(stacks: Option<&'a ObeyedStacks<L>>, root: &Root, rows: &[Row]) -> Self {
        let stacks = stacks.filter(|stacks| stacks.bind(root));
        let prefixes = stacks.iter().flat_map(|_| rows).map(|row| row.prefix.clone()).collect();
        Self { stacks, prefixes }
    }
}

#[async_trait(?Send)]
impl<L: Ledger> Orders for Borrowed<'_, L> {
    async fn controls(&self) -> Result<Controls, LedgerError> {
        let Some(stacks) = self.stacks else { return Ok(Controls::default()) };
        stacks.controls().await
    }

    async fn aliases(&self) -> Result<Arc<Aliases>, LedgerError> {
        let Some(stacks) = self.stacks else { return Ok(Arc::default()) };
        let mut all = Aliases::new();
        for (site, ledger) in stacks.sites().flat_map(|site| &site.roots) {
            tolerate(add_aliases(site, ledger, &self.prefixes, &mut all).await, stacks.needs_orders, &stacks.unread)?;
        }
        Ok(all.into())
    }

    /// Each goes to the site whose root holds its prefix, or else to the first. A dry run leaves the history alone.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        let is_real = records.iter().all(|record| record.act != Act::WouldDelete);
        let Some(stacks) = self.stacks.filter(|_| is_real) else { return Ok(()) };
        let owner = |record: &AuditRecord| stacks.owner(record.root.split('/').nth(2), &record.prefix);
        let records = attribute(records, stacks.by.as_ref());
        for (index, site) in stacks.sites().enumerate() {
            let own = Vec::from_iter(records.iter().filter(|record| owner(record) == index).cloned());
            tolerate(site.ledger.audit(&own).await, stacks.needs_history, &site.unrecorded)?;
        }
        Ok(())
    }

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        let Some(stacks) = self.stacks else { return Ok(()) };
        // A record that is missing may be one that takes a delete back.
        for site in stacks.sites().filter(|site| site.unrecorded.get().is_none()) {
            tolerate(site.ledger.end_sweep(end).await, stacks.needs_history, &site.unrecorded)?;
        }
        Ok(())
    }
}

/// The stacks that have, or once had, one of a one-shot sweep's roots. A hold or a pause in any of them binds it.
pub struct ObeyedStacks<L> {
    stacks: Vec<ObeyedStack<L>>,
    /// Whether orders that cannot be read prevent a delete. If not, those that were read earlier bind.
    pub needs_orders: bool,
    /// Whether a history that cannot be written prevents a delete.
    pub needs_history: bool,
    /// Who sweeps, for the history.
    pub by: Option<Attribution>,
    /// The first read that failed and prevented no delete.
    unread: OnceCell<LedgerError>,
}

pub struct ObeyedStack<L> {
    pub table: String,
    pub ledger: L,
    /// Those of the sweep's roots that the stack has, or once had.
    pub roots: Roots,
    /// The sites that are on these roots now, or may be.
    pub names: BTreeSet<SiteName>,
    /// `roots` with those of these sites, since an order on one of a site's roots binds all of them.
    pub watched: Roots,
    /// Each that is or was on these roots.
    pub sites: Vec<ObeyedSite<L>>,
    pub last_read: RefCell<OrderSet>,
}

/// What a site has heard, and its history.
pub struct ObeyedSite<L> {
    ledger: L,
    /// Those that overlap the sweep's. Before its first sweep it has none.
    roots: Vec<(Site, L)>,
    /// The first write to its history that failed and prevented no delete.
    unrecorded: OnceCell<LedgerError>,
}

impl<L> Default for ObeyedStacks<L> {
    fn default() -> Self {
        Self { stacks: Vec::new(), needs_orders: true, needs_history: true, by: None, unread: OnceCell::new() }
    }
}

impl<L: Ledger + Clone> ObeyedStacks<L> {
    /// A stack that has this one site, with one root.
    pub fn of_site(ledger: L, site: Site) -> Self {
        let (roots, names) = (Roots::from([site.scope.root.clone()]), [SiteName::default()].into());
        let sites = vec![ObeyedSite::new(ledger.clone(), vec![(site, ledger.clone())])];
        let (table, watched, last_read) = (String::new(), roots.clone(), RefCell::default());
        Self { stacks: vec![ObeyedStack { table, ledger, roots, names, watched, sites, last_read }], ..Self::default() }
    }
}

impl<L: Ledger> ObeyedStacks<L> {
    pub fn add(&mut self, stack: ObeyedStack<L>) {
        if self.stacks.iter().all(|known| known.table != stack.table) {
            self.stacks.push(stack);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    fn sites(&self) -> impl Iterator<Item = &ObeyedSite<L>> {
        self.stacks.iter().flat_map(|stack| &stack.sites)
    }

    /// The position of the site whose root holds this prefix, or else of the first.
    fn owner(&self, bucket: Option<&str>, prefix: &str) -> usize {
        let holds = |(Site { scope, .. }, _): &(Site, L)| {
            scope.root.bucket() == bucket && prefix.starts_with(scope.root.path())
        };
        self.sites().position(|site| site.roots.iter().any(holds)).unwrap_or(0)
    }

    /// Adds what a one-shot sweep has freed to the totals that `report` shows.
    pub async fn record_totals(&self, report: &Report) -> Result<(), LedgerError> {
        let mut totals: BTreeMap<(usize, &Root), Vec<Freed>> = BTreeMap::new();
        for ShownPrefix { root, prefix, .. } in report.items().filter(|item| !report.is_dry_run && self.bind(item.root))
        {
            if let Some(freed) = prefix.total(report.at, report.is_dry_run) {
                freed.add_to(totals.entry((self.owner(root.bucket(), prefix.key()), root)).or_default());
            }
        }
        let record = async |((owner, root), freed): ((usize, &Root), Vec<Freed>)| {
            // That a site's history cannot be written has been said already.
            let Some(site) = self.sites().nth(owner).filter(|site| site.unrecorded.get().is_none()) else {
                return Ok(());
            };
            site.ledger.record_one_shot(report.at, &OneShotTotal { root: root.clone(), freed }).await
        };
        parallel::all(AT_ONCE, totals.into_iter().map(record)).await.into_iter().collect()
    }

    pub fn warnings(&self, report: &Report) -> Vec<String> {
        if self.is_empty() {
            return Vec::new();
        }
        let tables = self.stacks.iter().map(|stack| stack.table.as_str()).collect::<Vec<_>>().join(" or ");
        let (table, mut all) = (Escaped(&tables), Vec::new());
        for root in report.roots.iter().map(|swept| &swept.root).filter(|root| !self.bind(root)) {
            all.push(format!("the stack of table {table} does not serve {root}, so no hold binds there"));
        }
        let see = |words: &str| {
            let line = |stack: &ObeyedStack<L>| format!("`scratch-reaper {words} --table {}`", quoted(&stack.table));
            self.stacks.iter().map(line).collect::<Vec<_>>().join(" and ")
        };
        let held = report.items().filter(|item| item.prefix.verdict.reason() == Reason::Held).count() as u64;
        if report.items().any(|item| matches!(item.prefix.verdict.evidence(), Evidence::Paused { .. })) {
            all.push(format!(
                "the stack of table {table} is paused, so nothing goes until it is resumed: see {}",
                see("status")
            ));
        } else if held > 0 {
            all.push(format!("holds in table {table} keep {}: see {}", prefixes(held), see("hold --list")));
        }
        if let Some(error) = self.sites().find_map(|site| site.unrecorded.get()) {
            all.push(format!("deletes are missing from the stack's history: {error}"));
        }
        if let Some(error) = self.unread.get() {
            all.push(format!("only the holds and pauses that were read earlier bind: {error}"));
        }
        all
    }

    pub fn bind(&self, root: &Root) -> bool {
        self.stacks.iter().any(|stack| overlaps_any(root, &stack.roots))
    }

    /// The holds, pauses and suspensions as they are now. They only ever keep: what a stack has retired or resumed is left out.
    pub async fn controls(&self) -> Result<Controls, LedgerError> {
        let mut all = OrderSet::default();
        for stack in &self.stacks {
            let read = stack.ledger.orders_for(&stack.names, &stack.watched).await;
            if let Some(orders) = tolerate(read, self.needs_orders, &self.unread)? {
                stack.last_read.replace(orders);
            }
            all.add(&stack.last_read.borrow());
        }
        Ok(Controls::default().obeying(&all))
    }

    /// What the stacks have heard and seen, for each of their roots that the sweep touches.
    pub async fn facts(&self, now: Timestamp) -> Result<Vec<(Root, Settings, Facts)>, LedgerError> {
        let mut all = Vec::new();
        for ObeyedSite { roots, .. } in self.sites() {
            let read = review_site(roots, None, &ManualClock::new(now)).await;
            let reviewed = tolerate(read, self.needs_orders, &self.unread)?.unwrap_or_default();
            for ((site, _), (facts, _)) in roots.iter().zip(reviewed) {
                all.push((site.scope.root.clone(), site.settings.clone(), facts));
            }
        }
        Ok(all)
    }
}

impl<L> ObeyedSite<L> {
    pub fn new(ledger: L, roots: Vec<(Site, L)>) -> Self {
        Self { ledger, roots, unrecorded: OnceCell::new() }
    }
}

/// `None` for a failure that the sweep goes on after. The first of those is `noted`.
fn tolerate<T>(
    result: Result<T, LedgerError>,
    is_needed: bool,
    noted: &OnceCell<LedgerError>,
) -> Result<Option<T>, LedgerError> {
    match result {
        Err(error) if !is_needed => {
            noted.get_or_init(|| error);
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// Adds the names that a stack's root has for the scratch in these prefixes, which are in key order.
async fn add_aliases(
    Site { scope, .. }: &Site,
    ledger: &impl Ledger,
    prefixes: &[Prefix],
    aliases: &mut Aliases,
) -> Result<(), LedgerError> {
    let liveness = ledger.load::<Liveness>().await?.value;
    let mut add = |key: &str, theirs: &Prefix| {
        let names = (Some(theirs.query().clone()), liveness.host_of(theirs).map(Into::into));
        aliases.entry(key.into()).or_default().push(names);
    };
    let mut wider = Vec::new();
    for ours in prefixes {
        match scope.prefix_of(ours.key()) {
            Some(theirs) => add(ours.key(), &theirs),
            None => wider.push(ours.key()),
        }
    }
    // With another layout, one of our prefixes may hold many of the stack's.
    if !wider.is_empty() {
        for Row { prefix, .. } in ledger.rows(scope).await?.rows {
            let before = &wider[..wider.partition_point(|&key| key <= prefix.key())];
            if let Some(key) = before.last().filter(|key| prefix.key().starts_with(**key)) {
                add(key, &prefix);
            }
        }
    }
    Ok(())
}

/// For each of a deployed site's roots, the facts as its next sweep would have them, and its rows. Each is read once.
pub async fn review_site(
    roots: &[(Site, impl Ledger)],
    scan: Option<Scan>,
    clock: &dyn Clock,
) -> Result<Vec<(Facts, Rows)>, LedgerError> {
    let Some((site, ledger)) = roots.first() else { return Ok(Vec::new()) };
    let rows = parallel::try_all(AT_ONCE, roots.iter().map(|(site, ledger)| ledger.rows(&site.scope))).await?;
    let by_root = Vec::from_iter(roots.iter().zip(&rows).map(|((site, _), rows)| (&site.scope.root, &rows.rows[..])));
    let facts = review(ledger, site, &by_root, scan, clock.now()).await?;
    Ok(std::iter::repeat_n(facts, rows.len()).zip(rows).collect())
}
