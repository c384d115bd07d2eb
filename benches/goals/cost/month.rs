//! From what was counted to dollars.

use scratch_reaper::domain::bill::{
    ALARM, BATCH_OF_EVENTS, BUCKET_READ, BUS_EVENT, IDLE_QUEUE, LISTING_IN_A_SWEEP, METRIC, MINUTES, POLL,
    QUERY_IN_A_POLL, QUEUED_EVENT, READ_UNIT, ROW_IN_A_SWEEP, SWEEP, WRITE_UNIT, alarms,
};

#[derive(Default)]
pub struct Usage {
    pub minutes: usize,
    pub polls: usize,
    /// Requests for one of Trino's queries.
    pub confirmations: usize,
    /// In all sweeps together.
    pub rows: usize,
    pub events: usize,
    /// Files that the engine or the reaper deleted. EventBridge gets an event for each.
    pub deletes: usize,
    pub batches: usize,
    pub lists: usize,
    pub bucket_reads: usize,
    pub writes: usize,
    pub reads: usize,
}

/// The system tests hold the template to these numbers.
pub fn cloudwatch(route: &str) -> f64 {
    alarms(route) as f64 * ALARM + METRIC
}

impl Usage {
    pub fn a_month(&self, route: &str) -> f64 {
        let on_bus = if route == "eventbridge" { self.events + self.deletes } else { 0 };
        let parts = [
            (self.minutes, SWEEP),
            (self.polls, POLL),
            (self.confirmations, QUERY_IN_A_POLL),
            (self.rows, ROW_IN_A_SWEEP),
            (self.events, QUEUED_EVENT),
            (on_bus, BUS_EVENT),
            (self.batches, BATCH_OF_EVENTS),
            (self.lists, LISTING_IN_A_SWEEP),
            (self.bucket_reads, BUCKET_READ),
            (self.writes, WRITE_UNIT),
            (self.reads, READ_UNIT),
        ];
        let counted: f64 = parts.iter().map(|&(count, price)| count as f64 * price).sum();
        let queue = if route == "none" { 0.0 } else { IDLE_QUEUE };
        counted * MINUTES / self.minutes as f64 + queue + cloudwatch(route)
    }
}
