//! The third step: the operator's limit on bytes. A prefix is counted before it is condemned, and whole or not at all.

use std::cell::Cell;
use std::collections::BTreeMap;

use jiff::Timestamp;
use tokio::sync::Mutex;

use super::Run;
use super::target::Target;
use crate::domain::allowance::{Overrun, Spent, day_of};
use crate::domain::controls::{Controls, Pause};
use crate::domain::tally::Day;
use crate::domain::text::{Bytes, Escaped};
use crate::ledger::{Ledger, edit};

#[derive(Clone, Copy)]
pub enum Limit<'a> {
    /// What is left to a one-shot sweep: in all the roots of this site, and in all the sites of its run.
    Run([&'a Cell<u64>; 2]),
    /// A site's in a stack, with what all its roots have deleted on each day. The count is in the ledger, so that it
    /// holds for sweepers that overlap or are killed.
    Day { most: u64, days: &'a BTreeMap<String, Day> },
}

/// This run's part in the day's count.
#[derive(Default)]
struct Account {
    /// The bytes that were counted and did not go, by when the count that they went into began.
    unused: BTreeMap<Timestamp, u64>,
    /// The bytes of the largest prefix or query that did not fit.
    wanted: Option<u64>,
}

pub struct Limiter<'a> {
    limit: Option<Limit<'a>>,
    account: Mutex<Account>,
}

fn spent_today<'c>(controls: &'c mut Controls, days: &BTreeMap<String, Day>, now: Timestamp) -> &'c mut Spent {
    let deleted = days.get(&day_of(now)).map_or(0, |day| day.freed.bytes.saturating_add(day.still_billed));
    controls.spent_today(now, deleted)
}

impl<'a> Limiter<'a> {
    pub fn new(limit: Option<Limit<'a>>) -> Self {
        Self { limit, account: Mutex::default() }
    }

    pub fn is_daily(&self) -> bool {
        matches!(self.limit, Some(Limit::Day { .. }))
    }
}

impl<L: Ledger> Run<'_, L> {
    /// Which of these sizes fit in what is left of the day, taken in order. It counts none of them.
    pub async fn afford(&self, sizes: &[u64]) -> Vec<bool> {
        let Some(Limit::Day { most, days }) = self.limiter.limit else { return vec![true; sizes.len()] };
        let mut controls = match self.reaper.ledger.load::<Controls>().await {
            Ok(controls) => controls.value,
            Err(error) => {
                self.table_failure(&error);
                return vec![false; sizes.len()];
            }
        };
        let spent = spent_today(&mut controls, days, self.now());
        let fits: Vec<bool> = sizes.iter().map(|&bytes| spent.take(bytes, most)).collect();
        let too_large = sizes.iter().zip(&fits).filter(|(_, fits)| !**fits).map(|(&bytes, _)| bytes);
        let mut account = self.limiter.account.lock().await;
        account.wanted = account.wanted.max(too_large.max());
        fits
    }

    /// Counts those of these targets that fit, and takes the others out.
    pub async fn admit(&self, targets: &mut Vec<&mut Target<'_>>) {
        match self.limiter.limit {
            None => {}
            Some(Limit::Run(left)) => targets.retain(|target| self.count_in_run(target, left)),
            Some(Limit::Day { most, days }) => {
                self.count_in_day(targets, most, days).await;
                targets.retain(|target| target.counted.is_some());
            }
        }
    }

    fn count_in_run(&self, Target { prefix, size, .. }: &Target, left: [&Cell<u64>; 2]) -> bool {
        if left.iter().any(|left| left.get() < size.bytes) {
            let (bytes, key) = (Bytes(size.bytes), Escaped(prefix.key()));
            let message = format!(
                "scratch has grown since the scan, and {bytes} of {key} would pass --max-delete-bytes: run it again"
            );
            self.note_failure("limit", &message);
            return false;
        }
        for left in left {
            left.set(left.get() - size.bytes);
        }
        true
    }

    async fn count_in_day(&self, targets: &mut [&mut Target<'_>], most: u64, days: &BTreeMap<String, Day>) {
        let mut account = self.limiter.account.lock().await;
        let mut counted = Vec::new();
        let count = |controls: &mut Controls| {
            let spent = spent_today(controls, days, self.now());
            counted = targets.iter().map(|target| spent.take(target.size.bytes, most).then_some(spent.since)).collect();
        };
        if let Err(error) = edit(self.reaper.ledger, count).await {
            self.table_failure(&error);
            return;
        }
        for (target, counted) in targets.iter_mut().zip(counted) {
            target.counted = counted;
            account.wanted = account.wanted.max(counted.is_none().then_some(target.size.bytes));
        }
    }

    /// Notes what was counted for a target and did not go.
    pub async fn give_back(&self, Target { counted, size, deleted, .. }: &Target<'_>) {
        if let Some(since) = *counted {
            *self.limiter.account.lock().await.unused.entry(since).or_default() += size.less(*deleted).bytes;
        }
    }

    /// Gives back what was counted and did not go, and pauses the stack if a prefix still does not fit. The pause
    /// comes last, since it would stop the deletes that did fit.
    pub async fn close_account(&self) -> Option<Overrun> {
        let Some(Limit::Day { most, days }) = self.limiter.limit else { return None };
        let Account { unused, wanted } = std::mem::take(&mut *self.limiter.account.lock().await);
        if unused.is_empty() && wanted.is_none() {
            return None;
        }
        let mut overrun = None;
        let close = |controls: &mut Controls| {
            let spent = spent_today(controls, days, self.now());
            spent.bytes = spent.bytes.saturating_sub(unused.get(&spent.since).copied().unwrap_or_default());
            let wanted = wanted.filter(|&wanted| !spent.has_room(wanted, most));
            overrun = wanted.map(|wanted| Overrun { limit: most, spent: spent.bytes, wanted });
            overrun.take_if(|_| controls.own_pauses().next().is_some());
            if overrun.is_some() {
                controls.add_pause(&Pause { at: self.now(), contradiction: None, overrun });
            }
        };
        edit(self.reaper.ledger, close).await.map_err(|error| self.table_failure(&error)).ok()?;
        overrun
    }
}
