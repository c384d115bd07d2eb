//! The clock, store and ledger of one run of a job. Each call takes time, can fail before or after it takes
//! effect, and can be the one at which the job is killed.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::future::{pending, poll_fn};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use scratch_reaper::domain::audit::{Act, AuditRecord, Reason, SweepEnd};
use scratch_reaper::domain::controls::Controls;
use scratch_reaper::domain::diagnostic::Diagnostic;
use scratch_reaper::domain::heartbeat::Pushed;
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::liveness::Liveness;
use scratch_reaper::domain::prefix::{Layout, Prefix, Scope};
use scratch_reaper::domain::row::Row;
use scratch_reaper::job::clock::Clock;
use scratch_reaper::job::journal::{Journal, Lease};
use scratch_reaper::ledger::{Ledger, LedgerError, Rows, Stored, StoredDocument};
use scratch_reaper::site::Mode;
use scratch_reaper::store::{Cursor, Depth, Entry, MAX_BATCH, Page, Severity, Store, StoreError};

use crate::bucket::{self, Owner};
use crate::faults::Fault;
use crate::fleet::{STACK_IS_PAUSED, Stack};
use crate::heard::Round;
use crate::hearing::Item;
use crate::one_shot::OneShot;
use crate::plan::{HOUR, MINUTE, Ms, SECOND, Sabotage};
use crate::world::{Event, Job, World, at_once, note, timestamp};

/// What the model knows of one run of a job.
pub struct Life {
    pub id: u64,
    pub job: Job,
    pub mode: Mode,
    pub started: Ms,
    /// Lambda kills it then.
    pub deadline: Ms,
    /// It is killed after this many more halves of a call.
    pub steps_left: u32,
    pub is_killed: bool,
    pub ignores_lease: bool,
    pub slowest_call: Ms,
    pub orders_read: Ms,
    /// Which of the plan's roots its settings name.
    pub root: usize,
    /// What its round or its read of the heartbeats has shown.
    pub round: Option<Round>,
    pub items: Vec<Arc<Item>>,
    /// The prefixes whose `delete` record it has stored.
    pub audited: BTreeMap<String, Reason>,
    /// Those of them whose last stored record is no `unfinished`.
    pub claimed: BTreeSet<String>,
    pub one_shot: Option<OneShot>,
}

impl Life {
    /// Between its turn or its reading of the orders, and the delete, lie only a few calls to the table.
    pub fn lag(&self) -> Ms {
        40 * self.slowest_call
    }
}

#[derive(Clone)]
pub struct Process {
    pub stack: Arc<Stack>,
    pub world: Arc<Mutex<World>>,
    pub life: Arc<Mutex<Life>>,
}

impl Process {
    pub fn new(stack: &Arc<Stack>, site: usize, life: Life) -> Self {
        Self { stack: stack.clone(), world: stack.sites[site].clone(), life: Arc::new(Mutex::new(life)) }
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut World, &mut Life) -> T) -> T {
        act(&mut self.world.lock().unwrap(), &mut self.life.lock().unwrap())
    }

    pub async fn pause(&self, duration: Ms) {
        let mut until = None;
        let is_over = |context: &mut std::task::Context| {
            let mut world = self.world.lock().unwrap();
            let until = *until.get_or_insert_with(|| {
                let until = world.now + duration;
                world.at(until, Event::Wake(context.waker().clone()));
                until
            });
            if world.now >= until { Poll::Ready(()) } else { Poll::Pending }
        };
        poll_fn(is_over).await;
    }

    /// The way to a server, or back.
    async fn travel(&self) {
        let duration = self.with(|world, life| {
            let longest = if world.strikes(Fault::SlowCalls, 6) { 15 * SECOND } else { world.plan.latency };
            let duration = world.rng.i64(1..=longest);
            life.slowest_call = life.slowest_call.max(2 * duration);
            duration
        });
        self.pause(duration).await;
        let is_killed = self.with(|world, life| {
            life.steps_left = life.steps_left.saturating_sub(1);
            if !life.is_killed && (life.steps_left == 0 || world.now >= life.deadline) {
                life.is_killed = true;
                world.count(if life.steps_left == 0 { Fault::Killed.text() } else { "a job hits Lambda's deadline" });
                note!(world, "{:?} {} is killed", life.job, life.id);
            }
            life.is_killed
        });
        if is_killed {
            pending().await
        }
    }

    /// `None` if the call failed, whether or not it took effect.
    async fn call<T>(&self, what: (&str, &str), effect: impl FnOnce(&mut World, &mut Life) -> T) -> Option<T> {
        self.travel().await;
        let answer = self.with(|world, life| {
            let result = (!world.strikes(Fault::CallsFail, 12)).then(|| effect(world, life));
            let is_lost = result.is_some() && world.strikes(Fault::AnswersLost, 12);
            if world.trace.is_some() {
                let fate = if is_lost { "times out" } else { result.as_ref().map_or("fails", |_| "ok") };
                world.write(format!("  {:?} {}: {} {}: {fate}", life.job, life.id, what.0, what.1), true);
            }
            result.filter(|_| !is_lost)
        });
        self.travel().await;
        answer
    }

    async fn table<T>(
        &self,
        what: (&str, &str),
        effect: impl FnOnce(&mut World, &mut Life) -> T,
    ) -> Result<T, LedgerError> {
        self.call(what, effect)
            .await
            .ok_or_else(|| LedgerError::Unavailable(Diagnostic::new("the table timed out", "try again")))
    }

    fn ignores<D: StoredDocument>(&self) -> bool {
        D::NAME == Lease::NAME && self.life.lock().unwrap().ignores_lease
    }
}

fn rounded_up(duration: Duration) -> Ms {
    duration.as_nanos().div_ceil(1_000_000) as Ms
}

fn refusal(code: &str, severity: Severity) -> StoreError {
    StoreError { code: code.into(), severity, diagnostic: Diagnostic::new(code, "try again") }
}

impl World {
    /// A write, or an operator's order, at the worst moment.
    fn ambush(&mut self, key: &str) {
        if self.strikes(Fault::Ambush, 4) {
            let is_near =
                |at: &usize| self.spills[*at].prefix.starts_with(key) || key.starts_with(&self.spills[*at].prefix);
            let near: Vec<usize> = (0..self.spills.len()).filter(is_near).collect();
            match self.pick(&near) {
                Some(_) if self.one_in(6) => self.give_an_order(),
                Some(spill) => self.straggle(spill),
                None => {}
            }
        }
    }

    fn delete(&mut self, entry: &Entry, life: &Life, sent: Ms, orders_read: Ms) -> Result<(), StoreError> {
        self.check_reach("deletes", &entry.key);
        if self.strikes(Fault::Throttling, 2) {
            return Err(refusal("SlowDown", Severity::Throttled));
        }
        if self.strikes(Fault::KeyErrors, 3) {
            let errors = [("InternalError", Severity::Passing), ("AccessDenied", Severity::Lasting)];
            let (code, severity) = self.rng.choice(errors).unwrap();
            return Err(refusal(code, severity));
        }
        if let Some(&object) = self.bucket.objects.get(&bucket::name(entry)) {
            self.count_one_shots_delete(object.owner, life);
            self.check_delete(&entry.key, object, life, sent, orders_read);
            if !self.is_sabotaged(Sabotage::IgnoreDeletes) {
                self.bucket.remove(entry);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Clock for Process {
    fn now(&self) -> Timestamp {
        timestamp(self.world.lock().unwrap().now)
    }

    async fn sleep(&self, duration: Duration) {
        self.pause(rounded_up(duration)).await;
    }
}

#[async_trait]
impl Store for Process {
    async fn list(&self, prefix: &str, depth: Depth, from: Option<&Cursor>) -> Result<Page, StoreError> {
        let list = |world: &mut World, _: &mut Life| {
            world.check_reach("lists", prefix);
            if world.strikes(Fault::Throttling, 6) {
                return Err(refusal("SlowDown", Severity::Throttled));
            }
            let mut page = world.bucket.list(prefix, depth, from);
            world.rng.shuffle(&mut page.entries);
            if page.next.is_some() {
                world.count("a listing has another page");
            }
            world.ambush(prefix);
            Ok(page)
        };
        self.call(("list", prefix), list).await.unwrap_or_else(|| Err(refusal("Timeout", Severity::Passing)))
    }

    fn lists_in_order(&self) -> bool {
        true
    }

    async fn uploads(&self, prefix: &str, from: Option<&Cursor>) -> Result<Page, StoreError> {
        self.with(|world, _| world.check_reach("lists the uploads under", prefix));
        let uploads = self.call(("list uploads", prefix), |world, _| world.bucket.uploads(prefix, from));
        uploads.await.ok_or_else(|| refusal("Timeout", Severity::Passing))
    }

    async fn measure(&self, upload: Entry) -> Result<Option<Entry>, StoreError> {
        let measured = self.call(("measure", &upload.key), |world, _| world.bucket.measure(&upload));
        measured.await.ok_or_else(|| refusal("Timeout", Severity::Passing))
    }

    async fn delete(&self, entries: &[&Entry]) -> Vec<(usize, StoreError)> {
        assert!((1..=MAX_BATCH).contains(&entries.len()), "a batch of {} keys", entries.len());
        let (sent, orders_read) = self.with(|world, life| {
            // A one-shot sweep keeps only to its own rate.
            if world.plan.member.is_some() && life.job == Job::Sweep {
                world.check_rate(&mut self.stack.turns.lock().unwrap(), entries.len(), life.lag());
            }
            (world.now, life.orders_read)
        });
        let delete = |world: &mut World, life: &mut Life| {
            let foreign = world.bucket.objects.iter().filter(|_| world.is_sabotaged(Sabotage::DeleteForeignKeys));
            let foreign = foreign.filter(|(_, object)| object.owner == Owner::Foreign);
            let extra = foreign.map(|(name, object)| bucket::entry(name, object)).next();
            let all = entries.iter().copied().chain(&extra).enumerate();
            let refusals: Vec<_> =
                all.filter_map(|(at, entry)| Some((at, world.delete(entry, life, sent, orders_read).err()?))).collect();
            world.ambush(&entries[0].key);
            refusals
        };
        let all_failed = || (0..entries.len()).map(|at| (at, refusal("Timeout", Severity::Passing))).collect();
        self.call(("delete", &entries[0].key), delete).await.unwrap_or_else(all_failed)
    }
}

impl Ledger for Process {
    async fn load<D: StoredDocument>(&self) -> Result<Stored<D>, LedgerError> {
        let is_orders = D::NAME == Controls::NAME;
        if self.ignores::<D>() || is_orders && self.with(|world, _| world.is_sabotaged(Sabotage::HideHolds)) {
            return Ok(Stored::default());
        }
        let (stored, at) = self.table(("load", D::NAME), |world, _| (at_once(world.ledger.load()), world.now)).await?;
        if is_orders {
            self.with(|_, life| life.orders_read = at);
        }
        Ok(stored)
    }

    async fn save<D: StoredDocument>(&self, value: &D, revision: u64) -> Result<bool, LedgerError> {
        if self.ignores::<D>() {
            return Ok(true);
        }
        let save = |world: &mut World, life: &mut Life| {
            let saved = at_once(world.ledger.save(value, revision));
            if !saved {
                world.count("a save loses a race");
            } else if let Some(controls) = (value as &dyn Any).downcast_ref::<Controls>() {
                world.controls = controls.clone();
            } else if let Some(journal) = (value as &dyn Any).downcast_ref::<Journal>() {
                let interval = rounded_up(journal.scan_cost.interval(world.plan.options.scan_interval));
                world.scan_interval = if world.is_stormy() { interval } else { interval.max(world.scan_interval) };
            } else if let Some(round) = life.round.take_if(|_| D::NAME == Liveness::NAME) {
                world.log_round(round, std::mem::take(&mut life.items), life.root);
            }
            saved
        };
        self.table(("save", D::NAME), save).await
    }

    async fn orders_in_force(&self) -> Result<Controls, LedgerError> {
        if self.with(|world, _| world.plan.member.is_none()) {
            return Ok(self.load().await?.value);
        }
        let read = |world: &mut World, _: &mut Life| {
            let stack_pause = world.stack_pause().filter(|_| !world.is_sabotaged(Sabotage::HideStackPause));
            stack_pause.iter().for_each(|_| world.count(STACK_IS_PAUSED));
            let own = at_once(world.ledger.load::<Controls>()).value;
            (Controls { stack_pause, ..own }, world.now)
        };
        let (orders, at) = self.table(("load", "the orders in force"), read).await?;
        self.with(|_, life| life.orders_read = at);
        Ok(orders)
    }

    async fn book_turn(&self, bucket: &str, length: Duration, _: Timestamp) -> Result<Timestamp, LedgerError> {
        let book = |world: &mut World, _: &mut Life| {
            timestamp(world.book_turn(&mut self.stack.turns.lock().unwrap(), rounded_up(length)))
        };
        self.table(("book a turn in", bucket), book).await
    }

    async fn rows(&self, scope: &Scope) -> Result<Rows, LedgerError> {
        self.table(("read", "rows"), |world, _| at_once(world.ledger.rows(scope))).await
    }

    async fn current_rows(
        &self,
        scope: &Scope,
        last_scan: Option<Timestamp>,
        _: Timestamp,
    ) -> Result<Rows, LedgerError> {
        let read = |world: &mut World, life: &mut Life| {
            let (name, now) = ((life.root, last_scan), world.now);
            world.copies.retain(|_, (_, read_at)| now - *read_at < HOUR);
            if world.copies.contains_key(&name) && world.strikes(Fault::ChangesLost, 2) {
                return world.copies[&name].0.clone();
            }
            let rows = at_once(world.ledger.rows(scope));
            world.copies.entry(name).or_insert_with(|| (rows.clone(), now));
            rows
        };
        self.table(("read", "rows"), read).await
    }

    async fn touch(&self, prefix: &Prefix, written: Timestamp) -> Result<(), LedgerError> {
        self.with(|world, _| world.check_reach("gets the event of", prefix.key()));
        self.table(("touch", prefix.key()), |world, _| at_once(world.ledger.touch(prefix, written))).await
    }

    async fn annotate(&self, row: &Row) -> Result<(), LedgerError> {
        let annotate = |world: &mut World, _: &mut Life| {
            if row.notes.retry.is_some() {
                world.count("a prefix backs off");
            }
            if row.notes.check.is_some() {
                world.count("a large prefix spans two sweeps");
            }
            at_once(world.ledger.annotate(row));
        };
        self.table(("annotate", row.prefix.key()), annotate).await
    }

    async fn drop_row(&self, key: &str, last_write: Timestamp) -> Result<(), LedgerError> {
        let drop_row = |world: &mut World, _: &mut Life| {
            world.ambush(key);
            if !world.is_sabotaged(Sabotage::KeepRows) {
                at_once(world.ledger.drop_row(key, last_write));
            }
        };
        self.table(("drop row", key), drop_row).await
    }

    async fn heartbeats(&self, layout: &dyn Layout) -> Result<Vec<Pushed>, LedgerError> {
        let read = |world: &mut World, _: &mut Life| {
            let items: Vec<_> = world.items.values().cloned().collect();
            (at_once(world.ledger.heartbeats(layout)), items)
        };
        let (pushed, items) = self.table(("read", "heartbeats"), read).await?;
        self.with(|world, life| (life.round, life.items) = (Some(Round { at: world.now, ..Round::default() }), items));
        Ok(pushed)
    }

    async fn push(&self, pushed: &Pushed, _: Timestamp) -> Result<Option<BTreeSet<QueryId>>, LedgerError> {
        let (item, delay) = self.with(|world, _| {
            let delay = if world.strikes(Fault::SlowAgents, 2) { world.rng.i64(0..2 * MINUTE) } else { 0 };
            (world.item_of(pushed.clone()), delay)
        });
        self.pause(delay).await;
        self.table(("push", &pushed.name), |world, _| world.store_push(item)).await
    }

    async fn ask_pusher(&self, name: &str, tracked: &BTreeSet<QueryId>) -> Result<(), LedgerError> {
        self.table(("ask", name), |world, _| at_once(world.ledger.ask_pusher(name, tracked))).await
    }

    async fn audit(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        let audit = |world: &mut World, life: &mut Life| {
            if !world.is_sabotaged(Sabotage::LoseAudit) {
                at_once(world.ledger.audit(records));
                let deletes = records.iter().filter(|record| record.act == Act::Delete);
                life.audited.extend(deletes.map(|record| (record.prefix.clone(), record.reason)));
                for record in records {
                    match record.act {
                        Act::Delete => life.claimed.insert(record.prefix.clone()),
                        _ if world.is_sabotaged(Sabotage::LoseCorrections) => false,
                        _ => life.claimed.remove(&record.prefix),
                    };
                }
            }
        };
        self.table(("audit", &records[0].prefix), audit).await
    }

    async fn end_sweep(&self, _: &SweepEnd) -> Result<(), LedgerError> {
        let end = |world: &mut World, life: &mut Life| {
            // That defect is there to show that a later check can fail.
            if !world.is_sabotaged(Sabotage::IgnoreDeletes) {
                world.check_history(life);
            }
        };
        self.table(("end sweep", ""), end).await
    }

    async fn history(
        &self,
        _: Timestamp,
        _: Timestamp,
        _: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), LedgerError> {
        unreachable!("no job reads the audit trail")
    }
}
