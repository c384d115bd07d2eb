//! The deleter, for the Lambda and the command line, in dry runs and real ones.
//!
//! A verdict only makes a prefix *due*. The prefix is then listed afresh, unless this run has only just done so, and
//! decided again; its audit record is written; and exactly the entries of that listing are deleted, with the verdict
//! checked once more before each batch. Due prefixes are listed in groups and deleted in shared batches, because most
//! are small or already empty.
//!
//! Each worker has its own prefixes, as `Target`s, and hands them from step to step:
//! `list` -> `recheck` -> `limit` -> `audit` -> `erase` and `directories` -> `settle`.
//! `unit` joins the steps, `large` does so for a prefix too large to hold, and `hosts` for a host's marker.
//! `site` makes one such pass over each root. Where keys vouch for others, `vouchers` orders several.

use std::sync::Arc;

pub(super) use self::limit::Limit;
use self::run::Pass;
pub(super) use self::run::Terms;
use self::site::SiteWork;
pub use self::target::Extent;
use super::Reaper;
use super::listing::Recent;
use crate::domain::controls::{Aliases, Controls};
use crate::domain::facts::{Facts, HostDirectory};
use crate::domain::row::Row;
use crate::domain::verdict::Verdict;
use crate::job::report::{DeleteReport, Outcome};
use crate::ledger::Ledger;

mod audit;
mod directories;
mod erase;
mod groups;
mod hosts;
mod large;
mod limit;
mod list;
mod pace;
mod recheck;
mod run;
mod settle;
mod site;
mod target;
#[cfg(test)]
mod tests;
mod unit;
mod vouchers;
mod walk;
mod worker;

/// What the rules have said of one root.
pub(super) struct Decided<'a, L> {
    pub reaper: &'a Reaper<'a, L>,
    pub terms: Terms<'a>,
    /// The orders by which they have said it.
    pub orders: (Controls, Arc<Aliases>),
    /// For all rows, kept ones included, in key order.
    pub verdicts: Vec<Verdict>,
    /// The prefixes that have no verdict. `None` if no scan of the root has ended, so that it may hold any.
    pub unjudged: Option<Vec<String>>,
    pub hosts: Vec<HostDirectory>,
    pub recent: Recent,
}

impl<L: Ledger> Reaper<'_, L> {
    /// Why the deleter would not take this row up now, were it due.
    pub(super) fn postponement(&self, row: &Row) -> Option<Outcome> {
        if self.site.is_dry_run() && row.notes.recorded.is_some() {
            return Some(Outcome::AlreadyRecorded);
        }
        row.notes.retry.as_ref().filter(|retry| self.clock.now() < retry.retry_at).map(|_| Outcome::BackingOff)
    }
}

/// Deletes what is due in all the roots of a site, and reports on each.
pub(super) async fn delete<L: Ledger>(
    roots: Vec<Decided<'_, L>>,
    facts: Facts,
    limit: Option<Limit<'_>>,
) -> Vec<DeleteReport> {
    let Some(mut site) = SiteWork::new(roots, facts, limit) else { return Vec::new() };
    if site.roots.iter().any(|root| root.reaper.voucher().is_some()) {
        vouchers::delete_whole_queries(&mut site).await;
    } else {
        site.pass(Pass::Delete).await;
    }
    site.finish().await
}
