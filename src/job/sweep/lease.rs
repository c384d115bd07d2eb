//! The lease saves two sweepers from doing the same work. A sweep that finds none to do leaves it alone, which saves
//! two writes in each quiet minute.

use std::cell::Cell;

use crate::domain::time::{MINUTE, SECOND, after};
use crate::job::Reaper;
use crate::job::journal::Lease;
use crate::ledger::{Ledger, LedgerError};

/// A lease that was free when the sweep began.
pub struct FreeLease<'a, L> {
    reaper: &'a Reaper<'a, L>,
    revision: u64,
    is_taken: Cell<bool>,
}

impl<'a, L: Ledger> FreeLease<'a, L> {
    /// `None` if another sweeper is at work. Most sweeps are over in a moment, so it waits a little.
    pub async fn wait_for(reaper: &'a Reaper<'a, L>) -> Result<Option<Self>, LedgerError> {
        for _ in 0..5 {
            let lease = reaper.ledger.load::<Lease>().await?;
            if lease.value.until.is_none_or(|until| until <= reaper.clock.now()) {
                return Ok(Some(Self { reaper, revision: lease.revision, is_taken: false.into() }));
            }
            reaper.clock.sleep(SECOND).await;
        }
        Ok(None)
    }

    /// `false` if another sweeper has taken it since. What this one has read may then be out of date.
    pub async fn take(&self) -> Result<bool, LedgerError> {
        let Reaper { ledger, stop, clock, .. } = *self.reaper;
        if !self.is_taken.get() {
            let ours = Lease { until: Some(stop.deadline.unwrap_or(after(clock.now(), 3 * MINUTE))) };
            self.is_taken.set(ledger.save(&ours, self.revision).await?);
        }
        Ok(self.is_taken.get())
    }

    pub async fn release(self) -> Result<(), LedgerError> {
        if self.is_taken.get() {
            self.reaper.ledger.save(&Lease::default(), self.revision + 1).await?;
        }
        Ok(())
    }
}
