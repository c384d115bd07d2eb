//! A dry run and a real one, each on its own copy of the world at one moment, must agree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::sync::Mutex;

use async_trait::async_trait;
use jiff::Timestamp;
use scratch_reaper::domain::audit::{Act, AuditRecord, Reason};
use scratch_reaper::domain::controls::Controls;
use scratch_reaper::domain::liveness::Liveness;
use scratch_reaper::job::clock::ManualClock;
use scratch_reaper::job::journal::Journal;
use scratch_reaper::job::{Reaper, Stop};
use scratch_reaper::ledger::Ledger;
use scratch_reaper::ledger::memory::MemoryLedger;
use scratch_reaper::site::Mode;
use scratch_reaper::site::stored::Queues;
use scratch_reaper::store::{Cursor, Depth, Entry, Page, Store, StoreError};

use crate::bucket::{Bucket, Owner, State};
use crate::checks::Property;
use crate::plan::Sabotage;
use crate::world::{World, at_once, timestamp};

/// A prefix, its reason, and its objects and bytes.
type Deletes = BTreeSet<(String, Option<Reason>, u64, u64)>;

struct Still(Mutex<Bucket>);

#[async_trait]
impl Store for Still {
    async fn list(&self, prefix: &str, depth: Depth, from: Option<&Cursor>) -> Result<Page, StoreError> {
        Ok(self.0.lock().unwrap().list(prefix, depth, from))
    }

    async fn uploads(&self, prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        Ok(self.0.lock().unwrap().uploads(prefix, from))
    }

    async fn measure(&self, upload: Entry) -> Result<Option<Entry>, StoreError> {
        Ok(self.0.lock().unwrap().measure(&upload))
    }

    async fn delete(&self, entries: &[&Entry]) -> Vec<(usize, StoreError)> {
        for entry in entries {
            self.0.lock().unwrap().remove(entry);
        }
        Vec::new()
    }
}

impl World {
    pub fn forecast(&mut self) {
        let mut bucket = self.bucket.clone();
        if self.is_sabotaged(Sabotage::HideUploadsFromDryRun) {
            bucket.objects.retain(|_, object| object.state != State::Upload);
        }
        let (records, _) = self.sweep_a_copy(bucket, Mode::DryRun);
        let predicted = records.into_iter().filter(|record| record.act == Act::WouldDelete);
        let predicted: Deletes = predicted.map(|r| (r.prefix, Some(r.reason), r.objects, r.bytes)).collect();

        let (records, left) = self.sweep_a_copy(self.bucket.clone(), Mode::Delete);
        let mut gone: BTreeMap<&str, (u64, u64)> = BTreeMap::new();
        for ((key, _), object) in self.bucket.objects.iter().filter(|(name, _)| !left.objects.contains_key(name)) {
            let prefix = if let Owner::Spill(spill) = object.owner { &self.spills[spill].prefix } else { key };
            let (objects, bytes) = gone.entry(prefix).or_default();
            (*objects, *bytes) = (*objects + 1, *bytes + object.bytes);
        }
        let reason =
            |prefix: &str| records.iter().find(|r| r.act == Act::Delete && r.prefix == prefix).map(|r| r.reason);
        let real: Deletes =
            gone.into_iter().map(|(key, (objects, bytes))| (key.into(), reason(key), objects, bytes)).collect();
        if predicted != real {
            let (dry, wet): (Vec<_>, Vec<_>) =
                (predicted.difference(&real).collect(), real.difference(&predicted).collect());
            self.violate(
                Property::DryRunPredicts,
                format!("only the dry run has {dry:?}, and only the real one {wet:?}"),
            );
        } else if !real.is_empty() {
            self.count("a dry run predicts deletes");
        }
    }

    fn sweep_a_copy(&self, bucket: Bucket, mode: Mode) -> (Vec<AuditRecord>, Bucket) {
        let (ledger, store) = (self.copy_ledger(), Still(Mutex::new(bucket)));
        let mut site = self.plan.site(self.root, mode);
        // With no rate to keep, time stands still in both.
        site.options.max_delete_rate = 0;
        let reaper = Reaper {
            site: &site,
            scope: &self.scope(),
            store: &store,
            ledger: &ledger,
            clock: &ManualClock::new(timestamp(self.now)),
            stop: &Stop::default(),
            observer: &(),
        };
        spin(reaper.sweep(&Queues::default())).unwrap();
        let mut records = Vec::new();
        at_once(ledger.history(Timestamp::MIN, Timestamp::MAX, &mut |record| {
            records.push(record);
            ControlFlow::Continue(())
        }));
        (records, store.0.into_inner().unwrap())
    }

    /// Without what earlier dry runs have recorded, since a dry run records each prefix once; and without half-done
    /// checks of large prefixes, whose sizes are those of their time.
    fn copy_ledger(&self) -> MemoryLedger {
        let (from, to, now) = (&self.ledger, MemoryLedger::default(), timestamp(self.now));
        let mut journal = at_once(from.load::<Journal>()).value;
        journal.host_directories.iter_mut().for_each(|host| host.recorded = false);
        at_once(to.save(&journal, 0));
        at_once(to.save(&at_once(from.load::<Liveness>()).value, 0));
        at_once(to.save(&at_once(from.load::<Controls>()).value, 0));
        for mut row in at_once(from.rows(&self.scope())).rows {
            (row.notes.recorded, row.notes.check) = (None, None);
            at_once(to.annotate(&row));
        }
        at_once(from.heartbeats(&*self.scope().layout)).iter().for_each(|item| drop(at_once(to.push(item, now))));
        to
    }
}

/// Runs a future that yields but never waits.
fn spin<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut context) = (std::pin::pin!(future), std::task::Context::from_waker(std::task::Waker::noop()));
    loop {
        if let std::task::Poll::Ready(value) = future.as_mut().poll(&mut context) {
            return value;
        }
    }
}
