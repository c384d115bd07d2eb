//! The sweeper's scan: it adopts what predates the stack or what events missed, and drops the rows of empty prefixes.

use std::collections::BTreeMap;

use futures::StreamExt;
use jiff::Timestamp;

use crate::domain::diagnostic::{Blame, WRONG_REGION};
use crate::domain::facts::{Facts, Scan};
use crate::domain::prefix::Prefix;
use crate::domain::row::Row;
use crate::domain::scan_budget::ScanCost;
use crate::domain::time::{MINUTE, before};
use crate::domain::writes::Writes;
use crate::job::Reaper;
use crate::job::journal::Journal;
use crate::job::scan::{Progress, Purpose, ScanRun};
use crate::ledger::{Ledger, LedgerError, Rows};
use crate::parallel::{self, AT_ONCE};
use crate::store::Severity;

/// What this run has listed of a root.
pub(super) struct Listed {
    started: Timestamp,
    /// No earlier run has listed a part of this scan.
    is_fresh: bool,
    /// `None` if a later run must go on.
    scan: Option<Scan>,
    findings: ScanRun,
}

enum Change {
    None,
    Store,
    /// The row has a date in the future whose object has gone. A row's time never goes back, so it is made anew.
    Replace(Timestamp),
    Drop,
}

impl<L: Ledger> Reaper<'_, L> {
    /// Scans for a third of the time that is left, so that deletes never starve.
    pub(super) async fn list_root(&self, journal: &mut Journal, facts: &Facts) -> Result<Listed, String> {
        let started = self.clock.now();
        let is_fresh = journal.unfinished_scan.is_none();
        let progress = journal.unfinished_scan.clone().unwrap_or_else(|| Progress::in_one_listing(self.scope, started));
        // The deleter measures the uploads that fall due.
        let census = facts.census(&self.scope.root, &self.site.settings, started);
        let measures = &|prefix: Option<&Prefix>| census.needs_date_of(prefix);
        let purpose = Purpose { measures, recent: None };
        let findings = self.scan(progress, &self.stop.after_one_of(3, started), purpose).await.map_err(|error| {
            // The store may no longer take the place where we left off.
            journal.unfinished_scan.take_if(|_| error.severity == Severity::Lasting);
            match error.diagnostic.blame {
                Some(Blame::Region) => format!("{}: {WRONG_REGION}", error.diagnostic.subject),
                _ => error.to_string(),
            }
        })?;
        Ok(Listed { started, is_fresh, scan: findings.progress.finish(self.clock.now()), findings })
    }

    /// Writes for half of the time that is left. `rows` are brought up to date even if the table is not; the journal moves
    /// on only if it is. `staying` begins with the writes in the rows of the site's other roots.
    pub(super) async fn adopt(
        &self,
        Listed { started, is_fresh, scan, mut findings }: Listed,
        journal: &mut Journal,
        facts: &Facts,
        Rows { rows, unreadable, .. }: &mut Rows,
        mut staying: Writes,
    ) -> Result<(), String> {
        let saw_everything = is_fresh && scan.is_some();

        let mut found: BTreeMap<String, Row> =
            findings.take_rows().into_iter().map(|row| (row.prefix.key().into(), row)).collect();
        // A prefix whose row cannot be read gets no verdict, but its writes are signs of life.
        let unjudged: Vec<Row> =
            found.extract_if(.., |key, _| unreadable.contains_key(key)).map(|(_, row)| row).collect();
        let mut changes = Vec::with_capacity(rows.len().max(found.len()));
        for known in rows.drain(..) {
            let mut row = known.clone();
            match found.remove(known.prefix.key()) {
                Some(listed) => {
                    let is_void = saw_everything && known.last_write > self.clock.now();
                    row.last_write = if is_void { listed.last_write } else { listed.last_write.max(known.last_write) };
                    // A part that is smaller than an earlier listing's whole says nothing new.
                    let [known_bytes, listed_bytes] = [&row, &listed].map(|row| row.notes.size.map(|size| size.bytes));
                    if listed_bytes >= known_bytes || !findings.progress.may_add_to(row.prefix.key()) {
                        row.notes.size = listed.notes.size;
                    }
                }
                None if saw_everything => {
                    changes.push((Change::Drop, known));
                    continue;
                }
                None => {}
            }
            match findings.progress.unexpected_key_in(&row.prefix) {
                Some(key) => row.notes.keep_for(key),
                // Only a whole scan shows that the key has gone.
                None if scan.is_some() => row.notes.unexpected_key = None,
                None => {}
            }
            let change = if row.last_write < known.last_write {
                Change::Replace(known.last_write)
            } else if row == known {
                Change::None
            } else {
                Change::Store
            };
            changes.push((change, row));
        }
        let was_owed_an_event =
            |row: &&Row| Some(row.last_write) > journal.first_sweep && row.last_write < before(started, 5 * MINUTE);
        let missed = found.values().filter(was_owed_an_event).map(|row| row.last_write).max();
        journal.last_missed_event = journal.last_missed_event.max(missed);
        changes.extend(found.into_values().map(|row| (Change::Store, row)));

        let (now, is_dropped) = (self.clock.now(), |change: &Change| matches!(change, Change::Drop));
        let dropped = changes.iter().filter(|(change, _)| is_dropped(change)).map(|(_, row)| row);
        let going = Writes::of(dropped.chain(&unjudged), now);
        if going.newest.is_some() {
            staying
                .merge(Writes::of(changes.iter().filter(|(change, _)| !is_dropped(change)).map(|(_, row)| row), now));
            if let Err(error) = self.remember(&facts.liveness, going, &staying).await {
                rows.extend(changes.into_iter().map(|(_, row)| row));
                rows.sort_unstable_by(|a, b| a.prefix.key().cmp(b.prefix.key()));
                return Err(error.to_string());
            }
        }

        let all_stored = self.store_changes(changes, rows, started).await;
        if !all_stored.map_err(|error| error.to_string())? {
            // The next run repeats this part of the scan, and has fewer rows left to write.
            journal.unfinished_scan.get_or_insert_with(|| Progress::in_one_listing(self.scope, started));
            return Ok(());
        }

        if scan.is_some() {
            let recorded: Vec<_> =
                journal.host_directories.drain(..).filter(|host| host.recorded).map(|host| host.key).collect();
            journal.host_directories = findings.progress.host_directories();
            for host in &mut journal.host_directories {
                host.recorded = recorded.binary_search(&host.key).is_ok();
            }
            journal.scan_cost = ScanCost { requests: findings.progress.requests, rows: rows.len() as u64 };
            (journal.scan, journal.foreign, journal.unfinished_scan) = (scan, findings.progress.foreign, None);
        } else {
            journal.unfinished_scan = Some(findings.progress);
        }
        Ok(())
    }

    /// Puts the rows that stay into `rows`, and says whether there was time to store them all.
    async fn store_changes(
        &self,
        changes: Vec<(Change, Row)>,
        rows: &mut Vec<Row>,
        started: Timestamp,
    ) -> Result<bool, LedgerError> {
        let stop = self.stop.after_one_of(2, self.clock.now());
        let apply = async |(change, row): (Change, Row)| {
            let is_late = stop.is_due(self.clock.now());
            match change {
                Change::Store | Change::Replace(_) if is_late => (Some(row), Ok(false)),
                Change::Store => {
                    let stored = self.ledger.annotate(&row).await;
                    (Some(row), stored.map(|()| true))
                }
                Change::Replace(future) => {
                    let dropped = self.ledger.drop_row(row.prefix.key(), future).await;
                    let stored = if dropped.is_ok() { self.ledger.annotate(&row).await } else { dropped };
                    (Some(row), stored.map(|()| true))
                }
                // A row that is not dropped now is dropped by a later listing, and holds no scan up.
                Change::Drop if !is_late && self.forget(&row, started).await == Ok(true) => (None, Ok(true)),
                Change::Drop | Change::None => (Some(row), Ok(true)),
            }
        };
        let mut all_stored: Result<bool, LedgerError> = Ok(true);
        let mut applied = parallel::as_done(AT_ONCE, changes.into_iter().map(apply));
        while let Some((row, stored)) = applied.next().await {
            rows.extend(row);
            all_stored = all_stored.and_then(|so_far| Ok(so_far & stored?));
        }
        rows.sort_unstable_by(|a, b| a.prefix.key().cmp(b.prefix.key()));
        all_stored
    }
}
