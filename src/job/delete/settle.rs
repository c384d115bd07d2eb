//! The last step: brings a prefix's row in line with its outcome.

use jiff::Timestamp;

use super::target::Target;
use super::{Pass, Run};
use crate::domain::row::{Notes, Retry, Row};
use crate::domain::time::{HOUR, MINUTE, SECOND, after, before};
use crate::job::Reaper;
use crate::job::report::Outcome;
use crate::ledger::{Ledger, LedgerError};

impl<L: Ledger> Run<'_, L> {
    /// `notes` hold what the listing begun at `listed` found.
    pub async fn settle(&self, target: &mut Target<'_>, mut notes: Notes, listed: Timestamp) {
        let now = self.now();
        self.give_back(target).await;
        if target.is_condemned && !self.is_dry() {
            let left = notes.size.unwrap_or_default().less(target.deleted);
            notes.size = Some(left);
            if let Some(check) = &mut notes.check {
                check.size = left;
            }
        }
        target.prefix.progress.size = notes.size.unwrap_or_default();
        if self.pass == Pass::Delete && target.is_due {
            self.close_records([&mut *target.prefix]).await;
        }
        let prefix = &*target.prefix;
        match &prefix.outcome {
            Outcome::WouldDelete => notes.recorded = Some(now),
            Outcome::Failed(error) => {
                let attempts = notes.retry.map_or(0, |retry| retry.attempts).saturating_add(1);
                let pause =
                    MINUTE.min(self.reaper.site.settings.timeouts.query_grace) * 2_u32.pow(attempts.min(13) - 1);
                let retry_at = after(now, pause.min(HOUR));
                notes.retry = Some(Box::new(Retry { attempts, retry_at, error: error.clone() }));
            }
            _ => {}
        }
        notes.other_query.clone_from(&prefix.row().notes.other_query);
        if self.voucher().is_some() && target.is_due {
            notes.no_vouchers = prefix.progress.has_no_vouchers.then_some(target.known.last_write);
        }
        if let Some(key) = &prefix.row().notes.unexpected_key {
            notes.keep_for(key.clone());
        }
        let is_empty = notes.size.is_some_and(|size| size.objects == 0)
            && notes.unexpected_key.is_none()
            && !matches!(prefix.outcome, Outcome::Failed(_));
        let row = Row { notes, ..prefix.row().clone() };
        let _permit = self.ledger_calls.acquire().await;
        // There may be thousands of rows that the engine has emptied, and the next run can drop them as well.
        let can_wait = is_empty && !target.is_condemned && self.reaper.must_stop();
        if can_wait || !is_empty && row == target.known {
            return;
        }
        let written = if is_empty {
            self.reaper.forget(&row, listed).await.map(drop)
        } else {
            self.reaper.ledger.annotate(&row).await
        };
        if let Err(error) = written {
            self.table_failure(&error);
        }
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
