//! What all steps of one pass over a root share. Its workers share one task, so no borrow of a cell is held across an `await`.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore};

use super::audit::Trail;
use super::pace::Pace;
use super::target::Extent;
use crate::domain::facts::Facts;
use crate::domain::time::{after, since};
use crate::job::clock::Clock;
use crate::job::orders::Orders;
use crate::job::report::{DeleteReport, Outcome, PrefixReport};
use crate::job::{CONCURRENCY, Reaper};
use crate::ledger::{Ledger, LedgerError};
use crate::store::StoreError;

/// Under whom the deleter works.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub orders: &'a dyn Orders,
    /// Narrows what is due, by key and by what is there. It is asked again after each listing.
    pub chosen: &'a dyn Fn(&str, Extent) -> bool,
    /// The time at which the rules are applied. It stands still if nobody goes on observing the cluster. While
    /// it moves, all facts are read again from the ledger, so the orders must then be the ledger's own.
    pub rules_clock: &'a dyn Clock,
}

/// What is done with the due prefixes once they are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Nothing, but their sizes are noted.
    Measure,
    /// Only the keys that vouch for others go.
    Vouchers,
    /// All goes, of a prefix that holds no voucher.
    Delete,
}

/// What a site has once.
pub struct Shared {
    pub facts: RefCell<Facts>,
    pub pace: Pace,
}

pub struct Run<'a, L> {
    pub reaper: &'a Reaper<'a, L>,
    pub terms: Terms<'a>,
    pub pass: Pass,
    pub facts: &'a RefCell<Facts>,
    /// What concerns no single prefix.
    pub report: &'a RefCell<DeleteReport>,
    pub trail: &'a Trail,
    pub pace: &'a Pace,
    pub ledger_calls: Semaphore,
    /// How many are under way.
    pub units: Cell<usize>,
    /// A run books one turn of its bucket at a time, so that a site with a backlog waits behind the others too.
    booking: Mutex<()>,
}

impl<'a, L> Run<'a, L> {
    pub fn new(
        reaper: &'a Reaper<'a, L>,
        terms: Terms<'a>,
        pass: Pass,
        Shared { facts, pace }: &'a Shared,
        report: &'a RefCell<DeleteReport>,
        trail: &'a Trail,
    ) -> Self {
        let (ledger_calls, units, booking) = (Semaphore::new(CONCURRENCY), Cell::new(1), Mutex::default());
        Self { reaper, terms, pass, facts, report, trail, pace, ledger_calls, units, booking }
    }

    pub fn is_dry(&self) -> bool {
        self.reaper.site.is_dry_run()
    }

    /// The name of the files that go first. A dry run keeps no order.
    pub fn voucher(&self) -> Option<&'static str> {
        self.reaper.voucher().filter(|_| !self.is_dry())
    }

    /// One unit's part of so many requests at once.
    pub fn share_of(&self, requests: usize) -> usize {
        (requests / self.units.get().max(1)).max(1)
    }

    /// Asked only where there is work left, which it notes.
    pub fn must_stop(&self) -> bool {
        let must = self.reaper.must_stop() || self.facts.borrow().controls.pause.is_some();
        self.report.borrow_mut().stopped |= must;
        must
    }

    /// Sleeps in short steps, so that a request to stop is not slept through. Says whether to go on.
    pub async fn wait(&self, duration: Duration) -> bool {
        let clock = self.reaper.clock;
        let until = after(clock.now(), duration);
        while clock.now() < until && !self.must_stop() {
            clock.sleep(since(until, clock.now()).min(Duration::from_millis(250))).await;
        }
        !self.must_stop()
    }

    /// Waits until this many keys may go, by the site's rate and by its bucket's. Says whether to go on.
    pub async fn take_turn(&self, keys: usize) -> bool
    where
        L: Ledger,
    {
        let Reaper { site, scope, ledger, clock, .. } = self.reaper;
        let may_go = self.wait(self.pace.book(keys, clock.now())).await;
        let rate = site.options.bucket_rate;
        let Some(bucket) = scope.root.bucket().filter(|_| may_go && rate > 0) else { return may_go };
        let _booking = self.booking.lock().await;
        if self.must_stop() {
            return false;
        }
        match ledger.book_turn(bucket, Duration::from_secs_f64(keys as f64 / f64::from(rate)), clock.now()).await {
            Ok(turn) => self.wait(since(turn, clock.now())).await,
            Err(error) => {
                self.table_failure(&error);
                false
            }
        }
    }

    pub fn note_failure(&self, kind: &str, message: &str) {
        self.report.borrow_mut().failures.entry(kind.into()).or_insert_with(|| (0, message.into())).0 += 1;
    }

    pub fn table_failure(&self, error: &LedgerError) -> String {
        let message = error.to_string();
        self.note_failure("table", &message);
        message
    }

    pub fn fail(&self, prefix: &mut PrefixReport, error: &StoreError) {
        self.note_failure(&error.code, &error.to_string());
        if !matches!(prefix.outcome, Outcome::Failed(_)) {
            prefix.outcome = Outcome::Failed(error.to_string());
        }
    }
}
