//! A warm function's copy of a root's rows, so that a quiet minute need not read them all again.
//!
//! The copy is brought up to date from the log of changes, and is read anew after each scan and each hour. A change
//! that the log lacks is like a lost event, which the rules allow for: a delete rests on its own listing, and a long
//! quiet on a scan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::rows::{self, StoredRow};
use super::{DynamoLedger, changes};
use crate::domain::prefix::Scope;
use crate::domain::time::{HOUR, MINUTE, before, since};
use crate::ledger::{LedgerError, Rows};
use crate::parallel::{self, AT_ONCE};

/// Fewer cost about as little to read as the log does.
pub const FEWEST_ROWS_COPIED: usize = 100;
/// In all the copies of one process, unless a single root has more.
const MOST_ROWS_KEPT: usize = 100_000;
/// An entry is dated before it is written, so it may turn up this much behind those that have been read.
const LOG_LAG: Duration = MINUTE;
/// Reading one row alone costs as much as reading so many together.
pub const ROWS_IN_A_READ_UNIT: usize = 10;

/// By the partition of the root's journal.
#[derive(Debug, Default)]
pub struct Copies(Mutex<BTreeMap<String, RowsCopy>>);

#[derive(Debug)]
struct RowsCopy {
    rows: BTreeMap<Box<str>, StoredRow>,
    /// When all were read, and the last scan by then.
    read_at: Timestamp,
    last_scan: Option<Timestamp>,
    /// When the log was last read, and the entries that it had.
    updated_at: Timestamp,
    applied: BTreeSet<String>,
}

impl Copies {
    fn all(&self) -> MutexGuard<'_, BTreeMap<String, RowsCopy>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, name: &str, now: Timestamp) -> Option<RowsCopy> {
        let mut all = self.all();
        all.retain(|_, copy| since(now, copy.read_at) < HOUR);
        all.remove(name)
    }

    fn keep(&self, name: String, copy: RowsCopy) {
        let mut all = self.all();
        let others: usize = all.values().map(|other| other.rows.len()).sum();
        if copy.rows.len() >= FEWEST_ROWS_COPIED && (others == 0 || others + copy.rows.len() <= MOST_ROWS_KEPT) {
            all.insert(name, copy);
        }
    }
}

pub async fn current_rows(
    ledger: &DynamoLedger,
    scope: &Scope,
    last_scan: Option<Timestamp>,
    now: Timestamp,
) -> Result<Rows, LedgerError> {
    let name = ledger.partition("journal");
    let copy = match ledger.copies.take(&name, now).filter(|copy| copy.last_scan == last_scan) {
        Some(copy) => copy.updated(ledger, now).await?,
        None => RowsCopy::read(ledger, last_scan, BTreeSet::new(), now).await?,
    };
    let mut current = Rows { rows: Vec::with_capacity(copy.rows.len()), ..Rows::default() };
    for (key, stored) in &copy.rows {
        rows::add(&mut current, scope, key, stored.clone());
    }
    ledger.copies.keep(name, copy);
    Ok(current)
}

impl RowsCopy {
    /// `applied` are entries of the log that have been read before.
    async fn read(
        ledger: &DynamoLedger,
        last_scan: Option<Timestamp>,
        applied: BTreeSet<String>,
        now: Timestamp,
    ) -> Result<Self, LedgerError> {
        let mut rows = BTreeMap::new();
        rows::each(ledger, |key, stored| drop(rows.insert(key.into(), stored))).await?;
        Ok(Self { rows, read_at: now, last_scan, updated_at: now, applied })
    }

    async fn updated(mut self, ledger: &DynamoLedger, now: Timestamp) -> Result<Self, LedgerError> {
        let entries = changes::since(ledger, before(self.updated_at, LOG_LAG)).await?;
        let applied = entries.keys().cloned().collect();
        let (mut changed, mut are_all_named) = (changes::unlogged(ledger), true);
        for (_, keys) in entries.into_iter().filter(|(id, _)| !self.applied.contains(id)) {
            are_all_named &= keys.is_some();
            changed.extend(keys.unwrap_or_default());
        }
        if !are_all_named || changed.len() * ROWS_IN_A_READ_UNIT > self.rows.len() {
            self.rows.clear();
            return Self::read(ledger, self.last_scan, applied, now).await;
        }
        let read = async |key: String| rows::one(ledger, &key).await.map(|stored| (key, stored));
        for (key, stored) in parallel::try_all(AT_ONCE, changed.into_iter().map(read)).await? {
            match stored {
                Some(stored) => self.rows.insert(key.into(), stored),
                None => self.rows.remove(key.as_str()),
            };
        }
        Ok(Self { updated_at: now, applied, ..self })
    }
}
