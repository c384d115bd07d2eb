//! The deleter and the scan, call by call, on a store in memory. These run in a moment and without the SDK, which is
//! what mutation testing needs; `tests/integration` drives the same code through the SDK.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use jiff::Timestamp;

use super::{Observer, Reaper, Stop};
use crate::domain::audit::{Act, AuditRecord};
use crate::domain::controls::{Controls, Hold, HoldTarget, Pause};
use crate::domain::diagnostic::Diagnostic;
use crate::domain::id::QueryId;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::Scope;
use crate::domain::row::{Row, Size};
use crate::domain::settings::Settings;
use crate::domain::tests::{answer, minute, round, scope, spilling_to};
use crate::domain::time::{DAY, HOUR, MINUTE, SECOND};
use crate::engine::registry::Engine;
use crate::job::clock::{Clock, ManualClock};
use crate::job::report::{Outcome, Report};
use crate::ledger::memory::MemoryLedger;
use crate::ledger::{Ledger, StoredDocument, update};
use crate::site::stored::Queues;
use crate::site::{Description, Mode, Options, Site};
use crate::store::{Cursor, Depth, Entry, Kind, Page, Severity, Store, StoreError};

pub mod claims;
mod condemned;
mod deleting;
mod hosts;
mod large;
mod limit;
mod listing;
mod memory;
mod one_shot;
mod recent;
mod roots;
mod sample;
pub mod unexpected_keys;
mod uploads;
mod vouchers;

const PAGE: usize = 4;

type Hook = Box<dyn FnMut(&str, &mut Shelf) -> Result<(), StoreError> + Send>;

/// The store's contents. Keys and calls are spelled without the root.
#[derive(Default)]
struct Shelf {
    entries: BTreeMap<String, Entry>,
    calls: Vec<String>,
    /// Errors for a key's next deletes.
    refusals: BTreeMap<String, Vec<StoreError>>,
    /// A listing cannot go on from a key that is gone, as on some stores.
    is_strict: bool,
    takes_ranges: bool,
}

impl Shelf {
    fn put(&mut self, key: &str, at: Timestamp) {
        let kind = match key.rsplit('.').next() {
            Some("upload") => Kind::Upload { id: "1".into() },
            Some("fixed") => Kind::Fixed,
            Some("marker") => Kind::DeleteMarker { version: "1".into() },
            _ => Kind::Object { version: None },
        };
        let bytes = if key.ends_with('/') { 0 } else { 10 };
        self.entries.insert(key.into(), Entry::new(format!("root/{key}"), kind, bytes, Some(at)));
    }
}

#[derive(Default)]
struct Memory {
    shelf: Mutex<Shelf>,
    hook: Mutex<Option<Hook>>,
    clock_lead: Mutex<Duration>,
}

impl Memory {
    fn call(&self, call: String) -> Result<MutexGuard<'_, Shelf>, StoreError> {
        let mut shelf = self.shelf.lock().unwrap();
        assert!(shelf.calls.len() < 2000, "the sweep goes round in a circle");
        shelf.calls.push(call.clone());
        self.hook.lock().unwrap().as_mut().map_or(Ok(()), |hook| hook(&call, &mut shelf))?;
        Ok(shelf)
    }
}

#[async_trait]
impl Store for Memory {
    fn clock_lead(&self) -> Duration {
        *self.clock_lead.lock().unwrap()
    }

    async fn list(&self, prefix: &str, depth: Depth, from: Option<&Cursor>) -> Result<Page, StoreError> {
        let prefix = prefix.strip_prefix("root/").unwrap();
        let shelf = self.call(format!("list {prefix}{}", if from.is_some() { "+" } else { "" }))?;
        let after = from.map(|from| if from.is_key { from.token.strip_prefix("root/").unwrap() } else { &from.token });
        if shelf.is_strict && from.is_some_and(|from| !from.is_key && !shelf.entries.contains_key(&from.token)) {
            return Err(error("InvalidArgument", Severity::Lasting));
        }
        let mut found: BTreeMap<&str, Option<&Entry>> = BTreeMap::new();
        for (key, entry) in shelf.entries.iter().filter(|(key, _)| key.starts_with(prefix) && !key.ends_with(".upload"))
        {
            match key[prefix.len()..].find('/').filter(|_| depth == Depth::Children) {
                Some(slash) => found.insert(&key[..=prefix.len() + slash], None),
                None => found.insert(key, Some(entry)),
            };
        }
        let rest: Vec<_> = found.into_iter().filter(|(key, _)| after.is_none_or(|after| *key > after)).collect();
        let page = &rest[..rest.len().min(PAGE)];
        Ok(Page {
            entries: page.iter().filter_map(|(_, entry)| entry.cloned()).collect(),
            directories: page
                .iter()
                .filter(|(_, entry)| entry.is_none())
                .map(|(key, _)| format!("root/{key}"))
                .collect(),
            next: (rest.len() > PAGE).then(|| Cursor::new(rest[PAGE - 1].0.into(), None)),
        })
    }

    fn lists_in_order(&self) -> bool {
        self.shelf.lock().unwrap().takes_ranges
    }

    async fn uploads(&self, prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        let shelf = self.call("uploads".into())?;
        let is_due =
            |e: &&Entry| e.is_upload() && e.key.starts_with(prefix) && from.is_none_or(|from| e.key > from.token);
        let mut uploads = shelf.entries.values().filter(is_due);
        let begun = |upload: &Entry| Entry { bytes: 0, written: Some(minute(0)), ..upload.clone() };
        let entries: Vec<_> = uploads.by_ref().take(PAGE).map(begun).collect();
        let next = uploads.next().map(|_| Cursor::new(entries[PAGE - 1].key.clone(), None));
        Ok(Page { entries, next, ..Page::default() })
    }

    async fn measure(&self, upload: Entry) -> Result<Option<Entry>, StoreError> {
        let key = upload.key.strip_prefix("root/").unwrap();
        Ok(self.call(format!("measure {key}"))?.entries.get(key).cloned())
    }

    async fn delete(&self, entries: &[&Entry]) -> Vec<(usize, StoreError)> {
        let keys: Vec<&str> = entries.iter().map(|entry| entry.key.strip_prefix("root/").unwrap()).collect();
        let mut shelf = match self.call(format!("delete {}", keys.join(" "))) {
            Ok(shelf) => shelf,
            Err(error) => return (0..keys.len()).map(|index| (index, error.clone())).collect(),
        };
        let delete = |(index, key): (usize, &&str)| {
            let refusal = shelf.refusals.get_mut(*key).and_then(Vec::pop);
            refusal.map(|error| (index, error)).or_else(|| shelf.entries.remove(*key).and(None))
        };
        keys.iter().enumerate().rev().filter_map(delete).collect()
    }
}

fn error(code: &str, severity: Severity) -> StoreError {
    StoreError { code: code.into(), severity, diagnostic: Diagnostic::new(code, "mend it") }
}

#[derive(Default)]
struct Counter {
    planned: Mutex<Size>,
    freed: Mutex<Size>,
    records: Mutex<Vec<AuditRecord>>,
    refuses_audit: bool,
}

impl Observer for Counter {
    fn planned(&self, more: Size) {
        *self.planned.lock().unwrap() += more;
    }

    fn freed(&self, more: Size) {
        *self.freed.lock().unwrap() += more;
    }

    fn audit(&self, records: &[AuditRecord]) -> Result<(), String> {
        self.records.lock().unwrap().extend_from_slice(records);
        if self.refuses_audit { Err("disk full".into()) } else { Ok(()) }
    }
}

/// Daemon `e` on host `h` is a member, and only query `live` runs.
struct Bench {
    scope: Scope,
    store: Arc<Memory>,
    ledger: MemoryLedger,
    clock: Arc<ManualClock>,
    options: Options,
    stop: Stop,
    counter: Counter,
}

fn now<T>(future: impl Future<Output = T>) -> T {
    future.now_or_never().expect("nothing here waits")
}

fn change<D: StoredDocument>(ledger: &MemoryLedger, change: impl Fn(&mut D)) {
    let change = async |document: &mut D| {
        change(document);
        Ok(())
    };
    now(update(ledger, change)).unwrap();
}

/// A poll at which coordinator `c` answers with this list and this view.
fn hear(ledger: &MemoryLedger, at: Timestamp, running: &[&str], view: &[&str]) {
    let round = round(&[spilling_to("root", answer("c", running, view))], &[]);
    change(ledger, |liveness: &mut Liveness| {
        liveness.observe_poll(&round, at, at, &Controls::default());
        liveness.tick(at, &Controls::default(), &Settings::default());
    });
}

fn hold(query: &str) -> impl Fn(&mut Controls) {
    move |controls| {
        controls.orders.holds.push(Hold { target: HoldTarget::Query(QueryId::new(query)), at: minute(0), until: None })
    }
}

fn pause(controls: &mut Controls) {
    controls.orders.pauses = vec![Pause { at: minute(0), contradiction: None, overrun: None }];
}

impl Bench {
    /// The keys are written at minute 0 and adopted by a first sweep. It is then minute 10, and their queries have ended.
    fn with<K: AsRef<str>>(keys: &[K]) -> Self {
        let options = Options { mode: Mode::Delete, max_delete_rate: 0, hold_limit: 12, ..Options::default() };
        let (store, ledger, stop, counter) = Default::default();
        let bench = Self {
            scope: scope(),
            store,
            ledger,
            clock: Arc::new(ManualClock::new(minute(0))),
            options,
            stop,
            counter,
        };
        keys.iter().for_each(|key| bench.shelf().put(key.as_ref(), minute(0)));
        bench.sweep();
        bench.pass(10);
        bench
    }

    fn pass(&self, minutes: u32) {
        for _ in 0..minutes {
            self.clock.advance(MINUTE);
            hear(&self.ledger, self.clock.now(), &["live"], &["c", "e"]);
        }
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.store.shelf.lock().unwrap()
    }

    /// Runs `action` just before the `nth` call, counted from 1, that starts with `call`.
    fn before(
        &self,
        nth: usize,
        call: &'static str,
        mut action: impl FnMut(&mut Shelf) -> Result<(), StoreError> + Send + 'static,
    ) {
        let mut seen = 0;
        let hook = move |made: &str, shelf: &mut Shelf| {
            seen += usize::from(made.starts_with(call));
            if made.starts_with(call) && seen == nth { action(shelf) } else { Ok(()) }
        };
        *self.store.hook.lock().unwrap() = Some(Box::new(hook));
    }

    fn write_before(&self, nth: usize, call: &'static str, key: &'static str, at: Timestamp) {
        self.before(nth, call, move |shelf| {
            shelf.put(key, at);
            Ok(())
        });
    }

    fn order_before(&self, nth: usize, call: &'static str, order: impl Fn(&mut Controls) + Send + 'static) {
        let ledger = self.ledger.clone();
        self.before(nth, call, move |_| {
            change(&ledger, &order);
            Ok(())
        });
    }

    fn stop_before(&self, nth: usize, call: &'static str) {
        let stop = self.stop.clone();
        self.before(nth, call, move |_| {
            stop.request();
            Ok(())
        });
    }

    fn site(&self, scope: &Scope) -> Site {
        let mut engine = Engine::named("impala").unwrap();
        engine.layout = scope.layout.clone();
        let mut site = Description::default().site(&engine, scope.root.clone(), &[]);
        site.options = self.options.clone();
        site
    }

    fn sweep(&self) -> Report {
        self.shelf().calls.clear();
        let Self { scope, store, ledger, clock, stop, counter, .. } = self;
        let site = &self.site(scope);
        let reaper = Reaper { site, scope, store: &**store, ledger, clock: &**clock, stop, observer: counter };
        now(reaper.sweep(&Queues::default())).unwrap().unwrap()
    }

    fn outcomes(&self) -> Vec<Outcome> {
        self.sweep().roots.remove(0).deletes.prefixes.into_iter().map(|prefix| prefix.outcome).collect()
    }

    fn keys(&self) -> Vec<String> {
        self.shelf().entries.keys().cloned().collect()
    }

    fn calls(&self, kind: &str) -> Vec<String> {
        self.shelf().calls.iter().filter(|call| call.starts_with(kind)).cloned().collect()
    }

    /// How many keys were in each delete of the last sweep.
    fn batches(&self) -> Vec<usize> {
        self.calls("delete").iter().map(|call| call.split(' ').count() - 1).collect()
    }

    fn pages(&self) -> usize {
        self.calls("list").len()
    }

    fn rows(&self) -> Vec<Row> {
        now(self.ledger.rows(&scope())).unwrap().rows
    }

    /// An event for a prefix that no listing has sized.
    fn track(&self, prefix: &str) {
        now(self.ledger.touch(&scope().prefix_of(&format!("root/{prefix}")).unwrap(), minute(0))).unwrap();
    }

    /// In the order of writing. Each is in the ledger too.
    fn audit(&self) -> Vec<AuditRecord> {
        let records = self.counter.records.lock().unwrap().clone();
        let mut unseen = records.clone();
        let mut visit = |stored: AuditRecord| {
            unseen.retain(|record| *record != stored);
            ControlFlow::Continue(())
        };
        now(self.ledger.history(Timestamp::MIN, Timestamp::MAX, &mut visit)).unwrap();
        assert_eq!(unseen, []);
        records
    }

    fn acts(&self) -> Vec<(Act, u64)> {
        self.audit().into_iter().map(|record| (record.act, record.objects)).collect()
    }

    /// Since minute 10.
    fn elapsed(&self) -> Duration {
        crate::domain::time::since(self.clock.now(), minute(10))
    }
}

fn files(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}{n:02}")).collect()
}

const NONE: [&str; 0] = [];

/// For the tests of a single step: a reaper at minute 10, with these keys in its store and rows for them in its ledger.
pub(super) fn with_reaper(keys: &[&str], mode: Mode, test: impl AsyncFnOnce(&Reaper<MemoryLedger>)) {
    let mut bench = Bench::with(keys);
    bench.options.mode = mode;
    let (site, Bench { scope, store, ledger, clock, stop, counter, .. }) = (&bench.site(&bench.scope), &bench);
    now(test(&Reaper { site, scope, store: &**store, ledger, clock: &**clock, stop, observer: counter }));
}
