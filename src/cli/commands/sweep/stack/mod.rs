//! The stacks whose holds and pauses bind a sweep, and whose history takes its deletes.
//!
//! A sweep that has found a stack deletes only while it can read that stack's orders. A dry run, or a sweep with
//! `--no-stack`, obeys those that it can read and warns of the rest.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

pub use self::find::Finder;
use crate::cli::flags::stack::Located;
use crate::domain::audit::{AuditRecord, Reason, SweepEnd};
use crate::domain::controls::{Aliases, Controls};
use crate::domain::error::Error;
use crate::domain::facts::Facts;
use crate::domain::prefix::{Prefix, Root, overlap};
use crate::domain::root_orders::{OrderSet, Roots, overlaps_any};
use crate::domain::settings::Settings;
use crate::domain::text::{Escaped, count};
use crate::domain::verdict::Evidence;
use crate::job::orders::{Overseer, StackOrders};
use crate::job::report::Report;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::{Ledger, LedgerError};
use crate::site::name::SiteName;
use crate::stack::Stack;

mod find;

/// One stack, as far as it bears on the sweep's roots.
struct Table {
    name: String,
    ledger: DynamoLedger,
    /// Those of the sweep's roots that the stack has, or once had.
    bound: Roots,
    /// The sites that are on these roots now, or may be.
    names: BTreeSet<SiteName>,
    /// The bound roots with those of these sites, since an order on one of a site's roots binds all of them.
    watched: Roots,
    /// What each site that is or was on these roots has heard, and its history.
    sites: Vec<StackOrders<DynamoLedger>>,
    last_read: RefCell<OrderSet>,
    /// What it has instead, if it binds none.
    elsewhere: String,
}

impl Table {
    async fn open(located: Located, needs_history: bool, roots: &[Root]) -> Result<Self, Error> {
        let stack = Stack::at(located).await?;
        let ours: Roots = roots.iter().filter(|root| root.bucket().is_some()).cloned().collect();
        let orders_of =
            |ledger, site| StackOrders { ledger, is_required: needs_history, unrecorded: OnceCell::new(), site };
        let (mut names, mut watched, mut ever) = (BTreeSet::new(), Roots::new(), Roots::new());
        let (mut sites, mut past, mut elsewhere) = (Vec::new(), Vec::new(), "other roots".to_owned());
        for name in stack.sites.holders_of(&ours) {
            let (ledger, is_served) = (stack.ledger.of_site(&name), stack.names().contains(&name));
            let controls = ledger.controls().await?;
            let left = controls.left.into_iter().map(|left| left.root);
            let mut theirs: Roots = stack.sites.roots_ever(&name).cloned().chain(left).collect();
            theirs.extend(controls.roots.unwrap_or_default());

            let is_broken = stack.fleet.as_ref().is_some_and(|(fleet, _)| matches!(fleet.open(&name), Some(Err(_))));
            let opened = match stack.roots_of(&name).await {
                Ok(opened) => opened,
                // Its orders are readable all the same.
                Err(_) if is_broken || ledger.last_swept_root().await?.is_none() => Vec::new(),
                Err(error) => return Err(error.into()),
            };
            let mut current: Roots = opened.iter().map(|one| one.site.scope.root.clone()).collect();
            current.extend(stack.sites.entries.get(&name).into_iter().flat_map(|entry| entry.roots.clone()));
            if let Some(root) = current.first().filter(|_| stack.sites.entries.is_empty()) {
                elsewhere = root.to_string();
            }
            if is_served && current.is_empty() {
                // It can be paused before its first sweep, and may then be on any root.
                current.clone_from(&ours);
            }
            theirs.extend(current.iter().cloned());
            if !theirs.iter().any(|root| overlaps_any(root, &ours)) {
                continue;
            }
            ever.extend(theirs);
            let is_here = is_served && current.iter().any(|root| overlaps_any(root, &ours));
            if is_here {
                names.insert(name);
                watched.extend(current);
            }
            let near = opened.into_iter().filter(|one| overlaps_any(&one.site.scope.root, &ours));
            let mut near: Vec<_> = near.map(|one| orders_of(one.ledger, Some(one.site))).collect();
            if near.is_empty() {
                near.push(orders_of(ledger, None));
            }
            if is_here { &mut sites } else { &mut past }.extend(near);
        }
        sites.append(&mut past);
        let bound: Roots = ours.into_iter().filter(|root| overlaps_any(root, &ever)).collect();
        watched.extend(bound.iter().cloned());
        let last_read = RefCell::new(stack.ledger.orders_for(&names, &watched).await?);
        Ok(Self { name: stack.table, ledger: stack.ledger, bound, names, watched, sites, last_read, elsewhere })
    }
}

/// The orders of each stack that has, or once had, one of the sweep's roots. A hold or a pause in any of them binds.
pub struct TableOrders {
    tables: Vec<Table>,
    /// Whether the sweep goes on when a read fails.
    is_optional: bool,
    /// Why one failed, where it goes on.
    unread: OnceCell<LedgerError>,
}

impl TableOrders {
    fn sites(&self) -> impl Iterator<Item = &StackOrders<DynamoLedger>> {
        self.tables.iter().flat_map(|table| &table.sites)
    }

    /// `None` for a failure that the sweep goes on after.
    fn tolerate<T>(&self, read: Result<T, LedgerError>) -> Result<Option<T>, LedgerError> {
        match read {
            Err(error) if self.is_optional => {
                self.unread.get_or_init(|| error);
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}

#[async_trait(?Send)]
impl Overseer for TableOrders {
    fn bind(&self, root: &Root) -> bool {
        self.tables.iter().flat_map(|table| &table.bound).any(|bound| overlap(bound, root))
    }

    async fn controls(&self) -> Result<Controls, LedgerError> {
        let mut all = OrderSet::default();
        for table in &self.tables {
            if let Some(orders) = self.tolerate(table.ledger.orders_for(&table.names, &table.watched).await)? {
                table.last_read.replace(orders);
            }
            all.add(&table.last_read.borrow());
        }
        Ok(Controls::default().obeying(&all))
    }

    async fn aliases(&self, prefixes: &[Prefix]) -> Result<Arc<Aliases>, LedgerError> {
        let mut all = Aliases::new();
        for one in self.sites() {
            for (key, names) in Arc::unwrap_or_clone(self.tolerate(one.aliases(prefixes).await)?.unwrap_or_default()) {
                all.entry(key).or_default().extend(names);
            }
        }
        Ok(all.into())
    }

    async fn facts(&self, now: Timestamp) -> Result<Vec<(Root, Settings, Facts)>, LedgerError> {
        let mut all = Vec::new();
        for one in self.sites() {
            all.extend(self.tolerate(one.facts(now).await)?.unwrap_or_default());
        }
        Ok(all)
    }

    /// Each goes to the site whose root holds its prefix, or else to the first.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        let owner = |record: &AuditRecord| {
            let holds =
                |root: &Root| record.root.split('/').nth(2) == root.bucket() && record.prefix.starts_with(root.path());
            self.sites().position(|one| one.site.as_ref().is_some_and(|site| holds(&site.scope.root))).unwrap_or(0)
        };
        for (index, one) in self.sites().enumerate() {
            let own: Vec<AuditRecord> = records.iter().filter(|record| owner(record) == index).cloned().collect();
            one.record(&own).await?;
        }
        Ok(())
    }

    async fn record_end(&self, end: &SweepEnd) -> Result<(), LedgerError> {
        for one in self.sites() {
            one.record_end(end).await?;
        }
        Ok(())
    }
}

pub fn warnings(orders: &TableOrders, report: &Report) -> Vec<String> {
    let names = orders.tables.iter().map(|table| table.name.as_str()).collect::<Vec<_>>().join(" or ");
    let table = Escaped(&names);
    let unbound = report.roots.iter().map(|swept| &swept.root).filter(|root| !orders.bind(root));
    let mut warnings: Vec<String> = unbound
        .map(|root| format!("the stack of table {table} does not serve {root}, so no hold binds there"))
        .collect();
    let held = report.items().filter(|item| item.prefix.verdict.reason() == Reason::Held);
    if report.items().any(|item| matches!(item.prefix.verdict.evidence(), Evidence::Paused { .. })) {
        warnings.push(format!("the stack of table {table} is paused, so nothing goes until `scratch-reaper resume`"));
    } else if let number @ 1.. = held.count() as u64 {
        let prefixes = count(number, "prefix", "prefixes");
        warnings.push(format!("holds in table {table} keep {prefixes}: see `scratch-reaper hold --list`"));
    }
    let unrecorded = orders.sites().find_map(|one| one.unrecorded.get());
    warnings.extend(unrecorded.map(|error| format!("deletes are missing from the stack's history: {error}")));
    let unread = orders.unread.get();
    warnings.extend(unread.map(|error| format!("only the holds and pauses that were read earlier bind: {error}")));
    warnings
}
