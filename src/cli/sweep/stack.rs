//! `--table`: the stack whose holds and pause bind a sweep, and whose history takes its deletes.
//!
//! The flag is an order, and the sweep does not run without it. The variable may be set for other commands, so a table
//! that cannot be used is only warned of. Once a stack's holds have been read, they bind in both cases.

use std::cell::OnceCell;

use crate::cli::exit::Error;
use crate::cli::ops::deployed::{Deployed, TABLE_VARIABLE, ledger_of, table_name};
use crate::cli::output::count;
use crate::domain::audit::Reason;
use crate::domain::prefix::Root;
use crate::domain::text::Text;
use crate::domain::verdict::Evidence;
use crate::job::journal::Journal;
use crate::job::orders::{Overseer, StackOrders};
use crate::ledger::Ledger;
use crate::ledger::dynamo::DynamoLedger;
use crate::report::Report;

/// A table's name, and the orders in it.
type TableOrders = (String, StackOrders<DynamoLedger>);

/// `flag` is the value of `--table`.
pub async fn find(
    flag: Option<&str>,
    roots: &[Root],
    warnings: &mut Vec<String>,
) -> Result<Option<TableOrders>, Error> {
    if let Some(table) = flag {
        return open(table, true, roots).await.map(Some);
    }
    let variable = std::env::var_os(TABLE_VARIABLE).unwrap_or_default();
    let variable = variable.to_string_lossy();
    // No stack serves a local disk.
    if variable.trim().is_empty() || roots.iter().all(|root| root.bucket().is_none()) {
        return Ok(None);
    }
    let opened = async { open(&table_name(&variable)?, false, roots).await }.await;
    let warn = |error: &Error| {
        warnings.push(format!("no hold or pause binds this sweep, though {TABLE_VARIABLE} is set: {error}"))
    };
    Ok(opened.inspect_err(warn).ok())
}

async fn open(table: &str, is_required: bool, roots: &[Root]) -> Result<TableOrders, Error> {
    let aws = crate::aws::config().await;
    let ledger = ledger_of(&aws, table);
    let journal = ledger.load::<Journal>().await?.value;
    let deployed = journal.site.is_some().then(|| Deployed::from_journal(aws, table, journal.clone()));
    let orders = StackOrders {
        ledger,
        scan: journal.scan,
        is_required,
        unrecorded: OnceCell::new(),
        site: deployed.transpose()?.map(|deployed| deployed.site),
    };
    if !roots.iter().any(|root| orders.bind(root)) {
        let theirs = orders.site.map_or("a root on S3".into(), |site| site.scope.root.to_string());
        let ours: Vec<String> = roots.iter().map(ToString::to_string).collect();
        return Err(Error::Usage(format!(
            "the stack of table {table} serves {theirs}, and this sweep is of {}: name the table of this root's \
                 stack, or none",
            ours.join(", ")
        )));
    }
    orders.controls().await?;
    Ok((table.into(), orders))
}

pub fn warnings(table: &str, orders: &StackOrders<DynamoLedger>, report: &Report) -> Vec<String> {
    let table = Text(table);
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
    warnings
        .extend(orders.unrecorded.get().map(|error| format!("deletes are missing from the stack's history: {error}")));
    warnings
}
