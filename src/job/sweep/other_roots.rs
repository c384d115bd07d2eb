//! The other roots of a site. A writer that writes in any of them is alive, so what rests on a scan needs one of each.

use std::time::Duration;

use crate::domain::facts::Scan;
use crate::domain::liveness::Liveness;
use crate::domain::time::{MINUTE, after};
use crate::job::Reaper;
use crate::job::journal::Journal;
use crate::job::observe::note_rows;
use crate::job::stored_site::{Deployment, StoredSite};
use crate::ledger::{Ledger, LedgerError, update};
use crate::site::Site;

/// Scans that are no further apart belong to one another, and call for no more.
const TOGETHER: Duration = Duration::from_secs(2 * MINUTE.as_secs());

/// The last whole scan of each, whose writes have been noted.
pub struct OtherScans(Vec<Option<Scan>>);

impl OtherScans {
    /// What the scans of all the roots show together.
    pub fn with(&self, own: Option<Scan>) -> Option<Scan> {
        self.0.iter().try_fold(own?, |all, other| {
            other.map(|other| Scan {
                started: all.started.min(other.started),
                finished: all.finished.min(other.finished),
                newest_write: all.newest_write.max(other.newest_write),
            })
        })
    }

    /// Another root has scanned since, perhaps because a rule waits for a scan of them all.
    pub fn call_for_one_after(&self, own: Scan) -> bool {
        self.0.iter().flatten().any(|other| other.started > after(own.finished, TOGETHER))
    }

    /// Until then, no scan of this root can end a rule's wait.
    pub fn are_all_there(&self) -> bool {
        self.0.iter().all(Option::is_some)
    }
}

impl<L: Ledger> Reaper<'_, L> {
    pub(super) async fn note_other_roots(&self, others: &[&(Site, L)]) -> Result<OtherScans, LedgerError> {
        let mut scans = Vec::new();
        for (site, ledger) in others.iter().copied() {
            // The journal first: a scan's rows are stored before it is.
            let journal = ledger.load::<Journal>().await?.value;
            let rows = ledger.rows(&site.scope).await?;
            let note = async |liveness: &mut Liveness| {
                liveness.bind(self.scope);
                note_rows(self.ledger, liveness, &site.scope, &rows.rows, self.clock.now(), &site.settings).await
            };
            update(self.ledger, note).await?;
            let current = StoredSite::new(site, &Deployment::default());
            let is_current = journal.site.is_some_and(|last| last.scans_as(&current));
            scans.push(journal.scan.filter(|_| is_current && rows.unreadable.is_empty()));
        }
        Ok(OtherScans(scans))
    }
}
