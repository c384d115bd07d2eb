//! The stack whose holds and pause bind a sweep, and whose history takes its deletes.
//!
//! `--stack` and `--table` are an order, and the sweep does not run without it. The variable and `samconfig.toml` may be
//! there for other commands, so a table that cannot be used is only warned of. Once a stack's holds have been read, they
//! bind in every case.

use std::cell::OnceCell;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::cli::exit::Error;
use crate::cli::ops::choice::{Located, SAM_CONFIG, StackChoice, TABLE_VARIABLE, beside};
use crate::cli::ops::stack::DeployedStack;
use crate::cli::output::count;
use crate::domain::audit::{AuditRecord, Reason};
use crate::domain::controls::{Aliases, Controls};
use crate::domain::facts::Facts;
use crate::domain::prefix::{Prefix, Root, overlap};
use crate::domain::settings::Settings;
use crate::domain::text::Text;
use crate::domain::verdict::Evidence;
use crate::job::journal::Journal;
use crate::job::orders::{Overseer, StackOrders};
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::{Ledger, LedgerError};
use crate::report::Report;
use crate::site::Site;
use crate::site::name::SiteName;

/// The orders of each of a stack's roots that overlaps one of the sweep's. A hold or a pause in any of them binds.
pub struct TableOrders {
    table: String,
    roots: Vec<StackOrders<DynamoLedger>>,
}

pub async fn find(
    choice: &StackChoice,
    roots: &[Root],
    warnings: &mut Vec<String>,
) -> Result<Option<TableOrders>, Error> {
    if choice.is_given() {
        return open(choice.locate().await?, true, roots).await.map(Some);
    }
    // No stack serves a local disk.
    if roots.iter().all(|root| root.bucket().is_none()) {
        return Ok(None);
    }
    let (located, source) = match choice.named().await {
        Ok(None) => (beside().await, format!("{SAM_CONFIG} names a stack")),
        named => (named, format!("{TABLE_VARIABLE} is set")),
    };
    let Some(located) = located.transpose() else { return Ok(None) };
    let opened = async { open(located?, false, roots).await }.await;
    let warn = |error: &Error| warnings.push(format!("no hold or pause binds this sweep, though {source}: {error}"));
    Ok(opened.inspect_err(warn).ok())
}

async fn open(located: Located, is_required: bool, roots: &[Root]) -> Result<TableOrders, Error> {
    let stack = DeployedStack::at(located).await?;
    let orders_of = |ledger, site| StackOrders { ledger, is_required, unrecorded: OnceCell::new(), site };
    let is_near = |theirs: &Root| roots.iter().any(|root| overlap(root, theirs));
    let mut all = Vec::new();
    for name in stack.names() {
        if stack.sites.entries.get(&name).is_some_and(|entry| !name.is_default() && !entry.roots.iter().any(is_near)) {
            continue;
        }
        match stack.roots_of(&name).await {
            Ok(opened) => all.extend(opened.into_iter().map(|one| orders_of(one.ledger, Some(one.site)))),
            // It can be paused before its first sweep, and may then be on any root.
            Err(_) if has_never_swept(&stack, &name).await? => all.push(orders_of(stack.ledger.of_site(&name), None)),
            Err(error) => return Err(error.into()),
        }
    }
    let (bound, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|one| roots.iter().any(|root| one.bind(root)));
    if bound.is_empty() {
        let theirs = match &others[..] {
            [StackOrders { site: Some(Site { scope, .. }), .. }] if stack.sites.entries.is_empty() => {
                scope.root.to_string()
            }
            _ => "other roots".into(),
        };
        let ours: Vec<String> = roots.iter().map(ToString::to_string).collect();
        return Err(Error::Usage(format!(
            "the stack of table {} serves {theirs}, and this sweep is of {}: name the table of this root's stack, or none",
            stack.table,
            ours.join(", ")
        )));
    }
    let orders = TableOrders { table: stack.table, roots: bound };
    orders.controls().await?;
    Ok(orders)
}

async fn has_never_swept(stack: &DeployedStack, name: &SiteName) -> Result<bool, LedgerError> {
    Ok(stack.ledger.of_site(name).load::<Journal>().await?.value.site.is_none())
}

#[async_trait(?Send)]
impl Overseer for TableOrders {
    fn bind(&self, root: &Root) -> bool {
        self.roots.iter().any(|one| one.bind(root))
    }

    async fn controls(&self) -> Result<Controls, LedgerError> {
        let mut all = Controls::default();
        for one in &self.roots {
            let Controls { pause, holds, .. } = one.controls().await?;
            all.pause = all.pause.or(pause);
            all.holds.extend(holds);
        }
        Ok(all)
    }

    async fn aliases(&self, prefixes: &[Prefix]) -> Result<Arc<Aliases>, LedgerError> {
        let mut all = Aliases::new();
        for one in &self.roots {
            for (key, names) in Arc::unwrap_or_clone(one.aliases(prefixes).await?) {
                all.entry(key).or_default().extend(names);
            }
        }
        Ok(all.into())
    }

    async fn facts(&self, now: Timestamp) -> Result<Vec<(Root, Settings, Facts)>, LedgerError> {
        let mut all = Vec::new();
        for one in &self.roots {
            all.extend(one.facts(now).await?);
        }
        Ok(all)
    }

    /// Each goes to the site whose root holds its prefix, or else to the first.
    async fn record(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        let owner = |record: &AuditRecord| {
            let holds =
                |root: &Root| record.root.split('/').nth(2) == root.bucket() && record.prefix.starts_with(root.path());
            self.roots.iter().position(|one| one.site.as_ref().is_some_and(|site| holds(&site.scope.root))).unwrap_or(0)
        };
        for (index, one) in self.roots.iter().enumerate() {
            let own: Vec<AuditRecord> = records.iter().filter(|record| owner(record) == index).cloned().collect();
            one.record(&own).await?;
        }
        Ok(())
    }
}

pub fn warnings(orders: &TableOrders, report: &Report) -> Vec<String> {
    let table = Text(&orders.table);
    let unbound = report.roots.iter().map(|swept| &swept.root).filter(|root| !orders.bind(root));
    let mut warnings: Vec<String> = unbound
        .map(|root| format!("the stack of table {table} does not serve {root}, so no hold binds there"))
        .collect();
    let held = report.items().filter(|item| item.prefix.verdict.reason() == Reason::Held);
    if report.items().any(|item| matches!(item.prefix.verdict.evidence(), Evidence::Paused { .. })) {
        warnings.push(format!("the stack of table {table} is paused, so nothing goes until `scratch-reaper resume`"));
    } else if let number @ 1.. = held.count() as u64 {
        let prefixes = count(number, "prefix", "prefixes");
        warnings.push(format!("holds in table {table} keep {prefixes}: see `scratch-reaper status`"));
    }
    let unrecorded = orders.roots.iter().find_map(|one| one.unrecorded.get());
    warnings.extend(unrecorded.map(|error| format!("deletes are missing from the stack's history: {error}")));
    warnings
}
