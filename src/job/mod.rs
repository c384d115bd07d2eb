//! The jobs join the rules to an engine, a store and a ledger. They read time only from a [`Clock`] and spawn no
//! task, so a simulation can run them call by call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::audit::AuditRecord;
use crate::domain::prefix::Scope;
use crate::domain::row::Size;
use crate::domain::time::{Age, MINUTE, after, since};
use crate::job::clock::Clock;
use crate::site::Site;
use crate::store::{Entry, Store};

pub mod agent;
pub mod canary;
pub mod clock;
pub mod condemned;
pub mod delete;
pub mod findings;
pub mod ingest;
pub mod journal;
pub mod lifetime;
pub mod listing;
pub mod neighbours;
pub mod observe;
pub mod one_shot;
pub mod orders;
pub mod phrases;
pub mod poll;
pub mod report;
pub mod scan;
pub mod sweep;

/// A clock further ahead of the store's than this would eat into the query grace.
const MOST_CLOCK_LEAD: Duration = MINUTE;

/// When to stop starting new work. Clones share the request to stop.
#[derive(Debug, Clone, Default)]
pub struct Stop {
    deadline: Option<Timestamp>,
    requested: Arc<AtomicBool>,
}

impl Stop {
    pub fn at(deadline: Timestamp) -> Self {
        Self { deadline: Some(deadline), ..Self::default() }
    }

    pub fn request(&self) {
        self.requested.store(true, Ordering::Relaxed);
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.requested.load(Ordering::Relaxed) || self.deadline.is_some_and(|deadline| now >= deadline)
    }

    /// A stop that leaves `parts - 1` parts of the remaining time to later work.
    pub fn after_one_of(&self, parts: u32, now: Timestamp) -> Self {
        let deadline = self.deadline.map(|deadline| after(now, since(deadline, now) / parts));
        Self { deadline, requested: self.requested.clone() }
    }
}

/// Follows a sweep, for a progress bar or an audit file.
pub trait Observer {
    /// A scan has listed this much more.
    fn scanned(&self, _more: Size) {}
    /// The same, key by key, and with the unfinished uploads.
    fn listed(&self, _scope: &Scope, _entries: &[Entry]) {}
    /// This much more is due, as far as is known.
    fn planned(&self, _more: Size) {}
    /// This much more has gone, or would have.
    fn freed(&self, _more: Size) {}
    /// Called before the deletes that these records announce. An error prevents them.
    fn audit(&self, _records: &[AuditRecord]) -> Result<(), String> {
        Ok(())
    }
}

/// Observes nothing.
impl Observer for () {}

/// All that a sweep of one root works with.
pub struct Reaper<'a, L> {
    pub site: &'a Site,
    /// One of the site's.
    pub scope: &'a Scope,
    pub store: &'a dyn Store,
    pub ledger: &'a L,
    pub clock: &'a dyn Clock,
    pub stop: &'a Stop,
    pub observer: &'a dyn Observer,
}

impl<L> Reaper<'_, L> {
    fn must_stop(&self) -> bool {
        self.stop.is_due(self.clock.now())
    }

    /// As far as the store's answers have shown its time.
    fn check_clock(&self) -> Result<(), String> {
        match self.store.clock_lead() {
            lead if lead > MOST_CLOCK_LEAD => Err(format!(
                "this machine's clock is {} ahead of the store's, so fresh writes would look old: set the clock that is wrong",
                Age(lead)
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;
