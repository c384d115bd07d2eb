//! One site's audit trail within a period, newest first and a page at a time.

use jiff::Timestamp;
use serde::Serialize;

use super::outcome::{Outcomes, RecordOutcome};
use crate::domain::audit::{Act, AuditRecord};
use crate::domain::time::{DAY, after, before};
use crate::ledger::LedgerError;
use crate::ledger::dynamo::{Backwards, Sought};
use crate::site::name::SiteName;
use crate::stack::root::StackRoot;

/// No record of a query is looked for further than this many days before the oldest write that is known of it.
const LONGEST_QUERY: u32 = 7;

#[derive(Serialize)]
pub struct SiteRecord {
    pub site: SiteName,
    #[serde(flatten)]
    pub record: AuditRecord,
    pub outcome: RecordOutcome,
}

/// A record that cannot be read is warned of, and hides no other.
pub struct Trail<'a> {
    root: &'a StackRoot,
    records: Backwards<'a, AuditRecord>,
    /// The ends of sweeps are known from here to the end of the period.
    ends_known_from: Timestamp,
    outcomes: Outcomes,
    is_of_one_query: bool,
    /// Of that query.
    oldest_write: Option<Timestamp>,
    pub is_whole: bool,
}

impl<'a> Trail<'a> {
    /// Unless `at_once` says how many records to read at a time, it reads full pages, and several side by side.
    pub fn new(
        root: &'a StackRoot,
        [since, until]: [Option<Timestamp>; 2],
        sought: Sought,
        at_once: Option<usize>,
    ) -> Self {
        // The sweeper's clock may be ahead of this machine's.
        let until = until.unwrap_or(after(Timestamp::now(), 365 * DAY));
        let records = root.ledger.trail([since.unwrap_or(Timestamp::UNIX_EPOCH), until]).seeking(sought);
        let records = records.reading_at_once(at_once.unwrap_or(usize::MAX));
        let (outcomes, is_of_one_query, oldest_write) = Default::default();
        Self { root, records, ends_known_from: until, outcomes, is_of_one_query, oldest_write, is_whole: true }
    }

    /// The records that fit will all be one query's, so the trail ends some days before its oldest write.
    pub fn of_one_query(self, oldest_write: Option<Timestamp>) -> Self {
        Self { is_of_one_query: true, oldest_write, ..self }
    }

    /// The next records that fit, each with what had become of its delete by the period's end. Only at the end are
    /// there fewer than `fewest`.
    pub async fn next(
        &mut self,
        fewest: usize,
        fits: impl Fn(&AuditRecord) -> bool,
    ) -> Result<Vec<SiteRecord>, LedgerError> {
        let mut fitting = Vec::new();
        while fitting.len() < fewest {
            if let Some(write) = self.oldest_write {
                self.records.stop_at(before(write, LONGEST_QUERY * DAY));
            }
            let Some(mut records) = self.records.next().await? else { break };
            records.retain(&fits);
            if self.is_of_one_query {
                self.oldest_write = records.iter().map(|record| record.last_write).chain(self.oldest_write).min();
            }
            fitting.append(&mut records);
        }
        if let Some(error) = self.records.unreadable.take() {
            self.pass_over_unreadable(Err(error))?;
        }
        if let Some(oldest) = fitting.iter().filter(|record| record.act == Act::Delete).map(|record| record.at).min() {
            let period = [oldest, std::mem::replace(&mut self.ends_known_from, oldest)];
            let read =
                self.root.ledger.sweep_ends(period).all(|end| _ = self.outcomes.ended_sweeps.insert(end.sweep)).await;
            self.pass_over_unreadable(read)?;
        }
        let outcomes = self.outcomes.of(&fitting);
        let of_site = |(record, outcome)| SiteRecord { site: self.root.name.clone(), record, outcome };
        Ok(fitting.into_iter().zip(outcomes).map(of_site).collect())
    }

    fn pass_over_unreadable(&mut self, read: Result<(), LedgerError>) -> Result<(), LedgerError> {
        let Err(LedgerError::Unreadable(why)) = read else { return read };
        if std::mem::replace(&mut self.is_whole, false) {
            tracing::warn!("{why}");
        }
        Ok(())
    }
}
