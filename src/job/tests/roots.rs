//! A site with two roots. The second is in another bucket.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::*;
use crate::domain::heartbeat::Pushed;
use crate::domain::id::QueryId;
use crate::domain::prefix::{Layout, Prefix, Root};
use crate::job::journal::Lease;
use crate::job::sweep::sweep;
use crate::ledger::{LedgerError, Rows, Stored};
use crate::site::name::SiteName;

/// One root's part of the table, which counts its reads.
#[derive(Default)]
struct RootLedger {
    site: MemoryLedger,
    own: MemoryLedger,
    reads_of_rows: Cell<u32>,
    reads_of_heartbeats: Cell<u32>,
}

impl RootLedger {
    fn home<D: StoredDocument>(&self) -> &MemoryLedger {
        if [Liveness::NAME, Controls::NAME, Lease::NAME].contains(&D::NAME) { &self.site } else { &self.own }
    }
}

impl Ledger for RootLedger {
    async fn load<D: StoredDocument>(&self) -> Result<Stored<D>, LedgerError> {
        self.home::<D>().load().await
    }

    async fn save<D: StoredDocument>(&self, value: &D, revision: u64) -> Result<bool, LedgerError> {
        self.home::<D>().save(value, revision).await
    }

    async fn rows(&self, scope: &Scope) -> Result<Rows, LedgerError> {
        self.reads_of_rows.update(|reads| reads + 1);
        self.own.rows(scope).await
    }

    async fn touch(&self, prefix: &Prefix, written: Timestamp) -> Result<(), LedgerError> {
        self.own.touch(prefix, written).await
    }

    async fn annotate(&self, row: &Row) -> Result<(), LedgerError> {
        self.own.annotate(row).await
    }

    async fn drop_row(&self, key: &str, last_write: Timestamp) -> Result<(), LedgerError> {
        self.own.drop_row(key, last_write).await
    }

    async fn heartbeats(&self, layout: &dyn Layout) -> Result<Vec<Pushed>, LedgerError> {
        self.reads_of_heartbeats.update(|reads| reads + 1);
        self.site.heartbeats(layout).await
    }

    async fn push(&self, pushed: &Pushed, now: Timestamp) -> Result<Option<BTreeSet<QueryId>>, LedgerError> {
        self.site.push(pushed, now).await
    }

    async fn ask_pusher(&self, name: &str, tracked: &BTreeSet<QueryId>) -> Result<(), LedgerError> {
        self.site.ask_pusher(name, tracked).await
    }

    async fn audit(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        self.site.audit(records).await
    }

    async fn end_sweep(&self, end: &crate::domain::audit::SweepEnd) -> Result<(), LedgerError> {
        self.site.end_sweep(end).await
    }

    async fn history(
        &self,
        from: Timestamp,
        to: Timestamp,
        visit: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), LedgerError> {
        self.site.history(from, to, visit).await
    }
}

struct TwoRoots {
    /// For its clock, its cluster and what the site has once.
    bench: Bench,
    sites: [Site; 2],
    stores: [Memory; 2],
    ledgers: [RootLedger; 2],
}

impl TwoRoots {
    /// Each root has one key, written at minute 10 and adopted by a first sweep.
    fn with(keys: [&str; 2]) -> Self {
        let bench = Bench::with(&NONE);
        let second = Scope { root: Root::s3("pond", "root").unwrap(), ..scope() };
        let sites = [scope(), second].map(|scope| bench.site(&scope));
        let ledgers = [(); 2].map(|()| RootLedger { site: bench.ledger.clone(), ..RootLedger::default() });
        let site = Self { bench, sites, stores: Default::default(), ledgers };
        site.stores.iter().zip(keys).for_each(|(store, key)| store.shelf.lock().unwrap().put(key, minute(10)));
        site.sweep();
        site
    }

    /// Says how many keys each root is left with.
    fn sweep(&self) -> [usize; 2] {
        let reapers = [0, 1].map(|n| Reaper {
            site: &self.sites[n],
            scope: &self.sites[n].scope,
            store: &self.stores[n],
            ledger: &self.ledgers[n],
            clock: &*self.bench.clock,
            stop: &self.bench.stop,
            observer: &(),
        });
        assert_eq!(now(sweep(&SiteName::default(), &reapers, &Queues::default())).unwrap().len(), 2);
        self.stores.each_ref().map(|store| store.shelf.lock().unwrap().entries.len())
    }
}

#[test]
fn a_write_in_one_root_keeps_the_querys_prefix_in_the_other() {
    for writing in [0, 1] {
        let site = TwoRoots::with(["h/e/q/1", "h/e/q/1"]);
        site.bench.pass(4);
        now(site.ledgers[writing].touch(&scope().prefix_of("root/h/e/q/").unwrap(), minute(14))).unwrap();
        site.bench.pass(4);
        assert_eq!(site.sweep(), [1, 1]);
        site.bench.pass(1);
        assert_eq!(site.sweep(), [0, 0]);
    }
}

#[test]
fn a_sweep_reads_each_roots_rows_once_and_saves_one_liveness() {
    let site = TwoRoots::with(["h/e/live/1", "h/e/live/1"]);
    let revision = || now(site.bench.ledger.load::<Liveness>()).unwrap().revision;
    let reads = || site.ledgers.each_ref().map(|one| (one.reads_of_rows.take(), one.reads_of_heartbeats.take()));
    reads();
    let before = revision();
    site.bench.clock.advance(MINUTE);
    site.sweep();
    assert_eq!((reads(), revision()), ([(1, 1), (1, 0)], before + 1));
}

#[test]
fn an_orphan_in_one_root_waits_for_a_scan_of_the_other() {
    let site = TwoRoots::with(["x/x/q/1", "h/e/live/1"]);
    site.bench.clock.advance(DAY);
    site.bench.pass(2);
    *site.stores[1].hook.lock().unwrap() = Some(Box::new(|_, _| Err(error("AccessDenied", Severity::Lasting))));
    assert_eq!(site.sweep(), [1, 1]);
    *site.stores[1].hook.lock().unwrap() = None;
    assert_eq!(site.sweep(), [0, 1]);
}
