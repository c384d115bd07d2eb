//! The last step: brings a prefix's row in line with its outcome.

use jiff::Timestamp;

use super::run::Pass;
use super::target::Target;
use super::worker::Worker;
use crate::domain::row::{Notes, Retry, Row};
use crate::domain::time::{HOUR, MINUTE, SECOND, after, before};
use crate::job::Reaper;
use crate::job::report::Outcome;
use crate::ledger::{Ledger, LedgerError};

/// `notes` hold what the listing begun at `listed` found.
pub async fn settle<L: Ledger>(worker: &Worker<'_, L>, target: &mut Target<'_>, mut notes: Notes, listed: Timestamp) {
    let Worker { run, limiter, auditor, .. } = worker;
    let now = run.reaper.clock.now();
    limiter.give_back(target).await;
    if target.is_condemned && !run.is_dry() {
        let left = notes.size.unwrap_or_default().less(target.deleted);
        notes.size = Some(left);
        notes.check.iter_mut().for_each(|check| check.size = left);
    }
    target.prefix.progress.size = notes.size.unwrap_or_default();
    if run.pass == Pass::Delete && target.is_due {
        auditor.close([&mut *target.prefix]).await;
    }
    let prefix = &*target.prefix;
    match &prefix.outcome {
        Outcome::WouldDelete => notes.recorded = Some(now),
        Outcome::Failed(error) => {
            let attempts = notes.retry.map_or(0, |retry| retry.attempts).saturating_add(1);
            let pause = MINUTE.min(run.reaper.site.settings.timeouts.query_grace) * 2_u32.pow(attempts.min(13) - 1);
            let retry_at = after(now, pause.min(HOUR));
            notes.retry = Some(Box::new(Retry { attempts, retry_at, error: error.clone() }));
        }
        _ => {}
    }
    notes.other_query.clone_from(&prefix.row().notes.other_query);
    if run.voucher().is_some() && target.is_due {
        notes.no_vouchers = prefix.progress.has_no_vouchers.then_some(target.known.last_write);
    }
    if let Some(key) = &prefix.row().notes.unexpected_key {
        notes.keep_for(key.clone());
    }
    let is_empty = notes.size.is_some_and(|size| size.objects == 0)
        && notes.unexpected_key.is_none()
        && !matches!(prefix.outcome, Outcome::Failed(_));
    let row = Row { notes, ..prefix.row().clone() };
    let _turn = run.ledger_calls.acquire().await;
    let written = match is_empty {
        // There may be thousands of these, and the next run can drop them as well.
        true if !target.is_condemned && run.reaper.must_stop() => Ok(()),
        true => run.reaper.forget(&row, listed).await.map(drop),
        false if row == target.known => Ok(()),
        false => run.reaper.ledger.annotate(&row).await,
    };
    if let Err(error) = written {
        run.table_failure(&error);
    }
}

impl<L: Ledger> Reaper<'_, L> {
    /// Drops the row of a prefix that a listing begun at `listed` found empty, or that was emptied since.
    pub(in crate::job) async fn forget(&self, row: &Row, listed: Timestamp) -> Result<bool, LedgerError> {
        // Events are dated to the second. One for a write just after the listing may carry the row's own time, and
        // leave no mark on it; so a row that young stays until the next listing.
        // No event can have left a date in the future.
        let is_settled = row.last_write <= before(listed, SECOND) || row.last_write > self.clock.now();
        if is_settled {
            self.ledger.drop_row(row.prefix.key(), row.last_write).await?;
        }
        Ok(is_settled)
    }
}
