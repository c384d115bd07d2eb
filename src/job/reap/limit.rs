//! Keeps a run within the operator's limit on bytes. A prefix is counted before it is condemned, and whole or not at all.

use std::cell::Cell;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Run;
use crate::domain::allowance::{Overrun, Spent, day_of};
use crate::domain::controls::{Controls, Pause};
use crate::domain::row::Size;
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
pub struct Account {
    /// Each prefix that was counted: its position, its bytes, and when the count that it went into began.
    counted: Vec<(usize, u64, Timestamp)>,
    /// The bytes of the largest prefix that did not fit.
    wanted: Option<u64>,
}

impl<L: Ledger> Run<'_, L> {
    /// Counts and returns those of these prefixes that fit.
    pub(super) async fn within_limit(&self, mut sizes: Vec<(usize, Size)>) -> Vec<(usize, Size)> {
        match self.limit {
            None => {}
            Some(Limit::Run(left)) => sizes.retain(|&(at, size)| {
                let rest = left.get().checked_sub(size.bytes).inspect(|&rest| left.set(rest));
                if rest.is_none() {
                    let message = format!(
                        "scratch has grown since the scan, and {} of {} would pass --max-delete-bytes: run it again",
                        Bytes(size.bytes),
                        Text(self.row(at).prefix.key())
                    );
                    self.note_failure("limit", &message);
                }
                rest.is_some()
            }),
            Some(Limit::Day { most, days }) => return self.within_day(sizes, most, days).await,
        }
        sizes
    }

    async fn within_day(
        &self,
        sizes: Vec<(usize, Size)>,
        most: u64,
        days: &BTreeMap<String, Day>,
    ) -> Vec<(usize, Size)> {
        let mut account = self.account.lock().await;
        let (mut fit, mut left, mut since) = (Vec::new(), Vec::new(), Timestamp::MIN);
        let count = async |controls: &mut Controls| {
            let spent = self.spent_today(controls, days);
            (fit, left) = sizes.iter().copied().partition(|(_, size)| spent.take(size.bytes, most));
            since = spent.since;
            Ok(())
        };
        if let Err(error) = update(self.reaper.ledger, count).await {
            self.table_failure(&error);
            return Vec::new();
        }
        account.counted.extend(fit.iter().map(|&(at, size): &(usize, Size)| (at, size.bytes, since)));
        account.wanted = left.iter().map(|(_, size)| size.bytes).chain(account.wanted).max();
        fit
    }

    fn spent_today<'c>(&self, controls: &'c mut Controls, days: &BTreeMap<String, Day>) -> &'c mut Spent {
        let now = self.reaper.clock.now();
        controls.spent_today(now, days.get(&day_of(now)).map_or(0, |day| day.freed.bytes))
    }

    /// Gives back what was counted and did not go, and pauses the stack if a prefix still does not fit. The pause
    /// comes last, since it would stop the deletes that did fit.
    pub(super) async fn close_account(&self) {
        let Some(Limit::Day { most, days }) = self.limit else { return };
        let Account { counted, wanted } = std::mem::take(&mut *self.account.lock().await);
        if counted.is_empty() && wanted.is_none() {
            return;
        }
        let mut overrun = None;
        let close = async |controls: &mut Controls| {
            let spent = self.spent_today(controls, days);
            for &(at, bytes, since) in &counted {
                if since == spent.since {
                    let unused = bytes.saturating_sub(self.with(at, |outcome| outcome.freed.bytes));
                    spent.bytes = spent.bytes.saturating_sub(unused);
                }
            }
            let wanted = wanted.filter(|&wanted| !spent.has_room(wanted, most));
            overrun = wanted.map(|wanted| Overrun { limit: most, spent: spent.bytes, wanted });
            overrun.take_if(|_| controls.pause.is_some());
            if overrun.is_some() {
                controls.pause = Some(Pause { at: self.reaper.clock.now(), contradiction: None, overrun });
            }
            Ok(())
        };
        match update(self.reaper.ledger, close).await {
            Ok(_) => self.harvest.borrow_mut().overrun = overrun,
            Err(error) => drop(self.table_failure(&error)),
        }
    }
}
