//! The deleter, for the Lambda and the command line, in dry runs and real ones.
//!
//! A verdict only makes a prefix *due*. The prefix is then listed afresh, unless this run has only just done so, and
//! decided again; its audit record is written; and exactly the entries of that listing are deleted, with the verdict
//! checked once more before each batch. Due prefixes are listed in groups and deleted in shared batches, because most
//! are small or already empty.
//!
//! From the top down, each file calls only those below it:
//!
//! | file | job |
//! |---|---|
//! | `vouchers` | where keys vouch for others, orders several passes |
//! | `site` | makes one pass over each root, as a `Run` |
//! | `unit`, `large`, `hosts` | join the steps: for prefixes that fit in memory, one that does not, and hosts' markers |
//! | `walk` | lists a large prefix in ranges |
//! | `settle` | step 6: brings the row in line with the outcome |
//! | `erase` | step 5: deletes the files, and then the directories |
//! | `audit` | step 4: writes the record |
//! | `limit` | step 3: counts the bytes against the operator's limit |
//! | `recheck` | step 2, and again before each batch: applies the rules |
//! | `list` | step 1: lists the prefixes afresh |
//! | `groups`, `pace`, `facts`, `target` | which listings to make, how fast to go, what is known, and the value that goes from step to step |

use std::cell::{Cell, RefCell, RefMut};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Mutex, Semaphore};

use self::audit::{AuditTrail, Auditor};
use self::facts::SiteFacts;
pub(super) use self::limit::Limit;
use self::limit::Limiter;
use self::list::Lister;
pub use self::pace::NextTurn;
use self::pace::Pace;
use self::recheck::Rechecker;
use self::site::SiteWork;
pub use self::target::Extent;
use super::Reaper;
use super::clock::Clock;
use super::listing::Recent;
use super::orders::Orders;
use super::report::{DeleteReport, Outcome, PrefixReport};
use crate::domain::controls::{Aliases, Controls};
use crate::domain::facts::{Facts, HostDirectory};
use crate::domain::row::Row;
use crate::domain::verdict::Verdict;
use crate::ledger::{Ledger, LedgerError};
use crate::store::StoreError;

mod audit;
mod erase;
mod facts;
mod groups;
mod hosts;
mod large;
mod limit;
mod list;
mod pace;
mod recheck;
mod settle;
mod site;
mod target;
#[cfg(test)]
mod tests;
mod unit;
mod vouchers;
mod walk;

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

/// Under whom the deleter works.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub orders: &'a dyn Orders,
    /// Narrows what is due, by key and by what is there. It is asked again after each listing.
    pub chosen: &'a dyn Fn(&str, Extent) -> bool,
    /// The time at which the rules are applied. It stands still if nobody goes on observing the cluster. While
    /// it moves, all facts are read again from the ledger, so the orders must then be the ledger's own.
    pub rules_clock: &'a dyn Clock,
}

impl<L> Reaper<'_, L> {
    /// Why the deleter would not take this row up now, were it due.
    pub(super) fn postponement(&self, row: &Row) -> Option<Outcome> {
        if self.site.is_dry_run() && row.notes.recorded.is_some() {
            return Some(Outcome::AlreadyRecorded);
        }
        row.notes.retry.as_ref().filter(|retry| self.clock.now() < retry.retry_at).map(|_| Outcome::BackingOff)
    }

    /// The name of the files that vouch for others. On a local disk no file goes.
    fn voucher(&self) -> Option<&'static str> {
        self.scope.root.bucket().and(self.scope.layout.voucher())
    }
}

/// Deletes what is due in all the roots of a site, and reports on each.
pub(super) async fn delete<L: Ledger>(
    roots: Vec<Decided<'_, L>>,
    facts: Facts,
    limit: Option<Limit<'_>>,
    next_turn: NextTurn,
) -> Vec<DeleteReport> {
    let Some(mut site) = SiteWork::new(roots, facts, limit, next_turn) else { return Vec::new() };
    if site.roots.iter().any(|root| root.reaper.voucher().is_some()) {
        vouchers::delete_whole_queries(&mut site).await;
    } else {
        site.pass(Pass::Delete).await;
    }
    site.finish().await
}

/// What is done with the due prefixes once they are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Pass {
    /// Nothing, but their sizes are noted.
    Measure,
    /// Only the keys that vouch for others go.
    Vouchers,
    /// All goes, of a prefix that holds no voucher.
    Delete,
}

/// One pass over one root. The steps are its methods. Its units share one task, so no borrow of a cell is held across
/// an `await`.
struct Run<'a, L> {
    reaper: &'a Reaper<'a, L>,
    terms: Terms<'a>,
    pass: Pass,
    /// The root's place among the site's.
    index: usize,

    // These are the site's.
    facts: &'a RefCell<SiteFacts>,
    /// One root at a time reads the heartbeats, so that an older answer does not replace a newer one.
    listening: &'a Mutex<()>,
    ledger_calls: &'a Semaphore,
    /// How many are under way.
    units: &'a Cell<usize>,
    pace: &'a Pace,
    limiter: &'a Limiter<'a>,

    // These are the root's, in all its passes.
    recent: &'a RefCell<Recent>,
    /// What concerns no single prefix.
    report: &'a RefCell<DeleteReport>,
    trail: &'a AuditTrail,

    // These last for this pass.
    lister: Lister,
    rechecker: Rechecker,
    auditor: Auditor,
}

impl<L> Run<'_, L> {
    fn now(&self) -> Timestamp {
        self.reaper.clock.now()
    }

    fn facts(&self) -> RefMut<'_, Facts> {
        RefMut::map(self.facts.borrow_mut(), |facts| facts.of_root(self.index))
    }

    fn is_dry(&self) -> bool {
        self.reaper.site.is_dry_run()
    }

    /// The name of the files that go first. A dry run keeps no order.
    fn voucher(&self) -> Option<&'static str> {
        self.reaper.voucher().filter(|_| !self.is_dry())
    }

    /// Asked only where there is work left, which it notes.
    fn must_stop(&self) -> bool {
        let must = self.reaper.must_stop() || self.facts().controls.pause().is_some();
        self.report.borrow_mut().stopped |= must;
        must
    }

    fn note_failure(&self, kind: &str, message: &str) {
        self.report.borrow_mut().failures.entry(kind.into()).or_insert_with(|| (0, message.into())).0 += 1;
    }

    fn table_failure(&self, error: &LedgerError) -> String {
        let message = error.to_string();
        self.note_failure("table", &message);
        message
    }

    fn store_failure(&self, error: &StoreError) -> Outcome {
        self.note_failure(&error.code, &error.to_string());
        Outcome::Failed(error.to_string())
    }

    /// A prefix keeps its first failure.
    fn fail(&self, prefix: &mut PrefixReport, error: &StoreError) {
        let failed = self.store_failure(error);
        if prefix.outcome.error().is_none() {
            prefix.outcome = failed;
        }
    }
}
