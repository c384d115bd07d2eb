//! Keeps a run within the operator's limit on bytes. A prefix is counted before it is condemned, and whole or not at all.

use std::cell::Cell;
use std::collections::BTreeMap;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::run::Run;
use super::target::Target;
use crate::domain::allowance::{Overrun, Spent, day_of};
use crate::domain::controls::{Controls, Pause};
use crate::domain::text::{Bytes, Text};
use crate::job::journal::Day;
use crate::ledger::{Ledger, update};

#[derive(Clone, Copy)]
pub enum Limit<'a> {
    /// What is left to a one-shot sweep, in all its roots.
    Run(&'a Cell<u64>),
    /// A stack's. The count is in the ledger, so that it holds for sweepers that overlap or are killed.
    Day { most: u64, days: &'a BTreeMap<String, Day> },
}

/// This run's part in the day's count.
#[derive(Default)]
struct Account {
    /// The bytes that were counted and did not go, by when the count that they went into began.
    unused: BTreeMap<Timestamp, u64>,
    /// The bytes of the largest prefix that did not fit.
    wanted: Option<u64>,
}

pub struct Limiter<'a, L> {
    run: &'a Run<'a, L>,
    limit: Option<Limit<'a>>,
    account: Mutex<Account>,
}

impl<'a, L: Ledger> Limiter<'a, L> {
    pub fn new(run: &'a Run<'a, L>, limit: Option<Limit<'a>>) -> Self {
        Self { run, limit: limit.filter(|_| !run.is_dry()), account: Mutex::default() }
    }

    /// Counts and returns those of these targets that fit.
    pub async fn admit<'t, 'p>(&self, mut targets: Vec<&'t mut Target<'p>>) -> Vec<&'t mut Target<'p>> {
        match self.limit {
            None => {}
            Some(Limit::Run(left)) => targets.retain(|target| {
                let rest = left.get().checked_sub(target.size.bytes).inspect(|&rest| left.set(rest));
                if rest.is_none() {
                    let message = format!(
                        "scratch has grown since the scan, and {} of {} would pass --max-delete-bytes: run it again",
                        Bytes(target.size.bytes),
                        Text(target.prefix.key())
                    );
                    self.run.note_failure("limit", &message);
                }
                rest.is_some()
            }),
            Some(Limit::Day { most, days }) => {
                self.count(&mut targets, most, days).await;
                targets.retain(|target| target.counted.is_some());
            }
        }
        targets
    }

    async fn count(&self, targets: &mut [&mut Target<'_>], most: u64, days: &BTreeMap<String, Day>) {
        let mut account = self.account.lock().await;
        let mut counted = Vec::new();
        let count = async |controls: &mut Controls| {
            let spent = self.spent_today(controls, days);
            counted = targets.iter().map(|target| spent.take(target.size.bytes, most).then_some(spent.since)).collect();
            Ok(())
        };
        if let Err(error) = update(self.run.reaper.ledger, count).await {
            return drop(self.run.table_failure(&error));
        }
        for (target, counted) in targets.iter_mut().zip(counted) {
            target.counted = counted;
            account.wanted = account.wanted.max(counted.is_none().then_some(target.size.bytes));
        }
    }

    /// Notes what was counted for a target and did not go.
    pub async fn give_back(&self, Target { counted, size, prefix, .. }: &Target<'_>) {
        if let Some(since) = *counted {
            *self.account.lock().await.unused.entry(since).or_default() += size.less(prefix.freed).bytes;
        }
    }

    fn spent_today<'c>(&self, controls: &'c mut Controls, days: &BTreeMap<String, Day>) -> &'c mut Spent {
        let now = self.run.reaper.clock.now();
        controls.spent_today(now, days.get(&day_of(now)).map_or(0, |day| day.freed.bytes))
    }

    /// Gives back what was counted and did not go, and pauses the stack if a prefix still does not fit. The pause
    /// comes last, since it would stop the deletes that did fit.
    pub async fn close(&self) -> Option<Overrun> {
        let Some(Limit::Day { most, days }) = self.limit else { return None };
        let Account { unused, wanted } = std::mem::take(&mut *self.account.lock().await);
        if unused.is_empty() && wanted.is_none() {
            return None;
        }
        let mut overrun = None;
        let close = async |controls: &mut Controls| {
            let spent = self.spent_today(controls, days);
            spent.bytes = spent.bytes.saturating_sub(unused.get(&spent.since).copied().unwrap_or_default());
            let wanted = wanted.filter(|&wanted| !spent.has_room(wanted, most));
            overrun = wanted.map(|wanted| Overrun { limit: most, spent: spent.bytes, wanted });
            overrun.take_if(|_| controls.pause.is_some());
            if overrun.is_some() {
                controls.pause = Some(Pause { at: self.run.reaper.clock.now(), contradiction: None, overrun });
            }
            Ok(())
        };
        update(self.run.reaper.ledger, close).await.map_err(|error| self.run.table_failure(&error)).ok()?;
        overrun
    }
}
