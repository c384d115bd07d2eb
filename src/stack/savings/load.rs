//! What one site asks of AWS in a month, as far as the table shows it.

use std::ops::AddAssign;

use jiff::Timestamp;

use crate::domain::bill::{
    self, BATCH_OF_EVENTS, HOURS, LISTING_IN_A_SWEEP, MINUTES, POLL, QUERY_IN_A_POLL, QUEUE_REQUEST, READ_UNIT,
    ROW_IN_A_SWEEP, SWEEP, WRITE_UNIT,
};
use crate::domain::liveness::{Liveness, RECENT};
use crate::domain::time::{DAY, HOUR, before, since};
use crate::job::condemned::{Condemned, Fingerprints};
use crate::job::journal::Journal;
use crate::ledger::dynamo::{DynamoLedger, FEWEST_ROWS_COPIED, ROWS_IN_A_READ_UNIT};
use crate::ledger::{LedgerError, StoredDocument};
use crate::site::Site;

/// Each minute, whatever the sizes: the lease, the orders, the alerts, and the first request for each partition.
const SITE_READS: f64 = 7.0;
const ROOT_READS: f64 = 4.0;
/// A site of a sites file has a message in each of two queues, to be received and deleted.
const QUEUE_REQUESTS: f64 = 4.2;
/// An agent pushes every 20 seconds.
const PUSHES_A_MINUTE: f64 = 3.0;

/// The counts, and then what they cost in dollars a month.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub sites: u64,
    pub rows: u64,
    pub listings: f64,
    pub events: f64,
    /// Those that change rows.
    pub busy_sweeps: f64,
    pub for_rounds: f64,
    pub for_rows: f64,
    pub for_listings: f64,
    pub for_events: f64,
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.sites += other.sites;
        self.rows += other.rows;
        self.listings += other.listings;
        self.events += other.events;
        self.busy_sweeps += other.busy_sweeps;
        self.for_rounds += other.for_rounds;
        self.for_rows += other.for_rows;
        self.for_listings += other.for_listings;
        self.for_events += other.for_events;
    }
}

/// What it costs to read and to write these items so many times.
fn traffic(sizes: &[usize], reads: f64, writes: f64) -> f64 {
    let write_units: usize = sizes.iter().map(|size| size.div_ceil(1024)).sum();
    let read_units = sizes.iter().sum::<usize>().div_ceil(4096).max(1);
    reads * read_units as f64 * READ_UNIT + writes * write_units as f64 * WRITE_UNIT
}

impl Load {
    pub fn dollars(&self) -> f64 {
        self.for_rounds + self.for_rows + self.for_listings + self.for_events
    }

    /// From that of a site's roots to that of the site. `is_queued` is for a site of a sites file.
    pub async fn with_site(
        self,
        ledger: &DynamoLedger,
        site: &Site,
        liveness: &Liveness,
        is_queued: bool,
        now: Timestamp,
    ) -> Result<Self, LedgerError> {
        let (watch, heartbeats) =
            futures::try_join!(ledger.item_sizes(Liveness::NAME), ledger.item_sizes("heartbeats"))?;
        let pushing = liveness.beats().values().filter(|beat| since(now, beat.changed) <= RECENT).count();
        let pushes = PUSHES_A_MINUTE * pushing as f64 / heartbeats.len().max(1) as f64;
        let mut a_minute = SWEEP + SITE_READS * READ_UNIT + traffic(&heartbeats, 1.0, pushes);
        // The sweeper saves what it has heard for pushed heartbeats, and for new writes.
        let saves = if pushing > 0 { 1.0 } else { (self.busy_sweeps / MINUTES).min(1.0) };
        a_minute += traffic(&watch, 1.0, saves);
        if site.settings.polled {
            a_minute += POLL + traffic(&watch, 2.0, 1.0) + liveness.confirmed_queries() as f64 * QUERY_IN_A_POLL;
        }
        if is_queued {
            a_minute += QUEUE_REQUESTS * QUEUE_REQUEST;
        }
        Ok(Self { sites: 1, for_rounds: self.for_rounds + MINUTES * a_minute, ..self })
    }

    /// `route` is the stack's `Events`.
    pub async fn of_root(
        ledger: &DynamoLedger,
        site: &Site,
        journal: &Journal,
        route: &str,
    ) -> Result<Self, LedgerError> {
        let (Some(first_sweep), Some(last_sweep)) = (journal.first_sweep, journal.last_sweep) else {
            return Ok(Self::default());
        };
        // The log of changes reaches back a day, and a few minutes say too little.
        let span = since(last_sweep, first_sweep).clamp(HOUR, DAY);
        let (activity, own, recent, earlier) = futures::try_join!(
            ledger.activity_since(before(last_sweep, span)),
            ledger.item_sizes(Journal::NAME),
            ledger.item_sizes(Condemned::NAME),
            ledger.item_sizes(Fingerprints::NAME),
        )?;
        let a_month = |count: u64| count as f64 * HOURS * 3600.0 / span.as_secs_f64();
        let (rows, events) = (journal.scan_cost.rows, a_month(activity.events));
        let scans = MINUTES.min(HOURS * 3600.0 / journal.scan_interval(site).as_secs_f64());
        // A sweep that drops rows has listed their prefixes, and the unfinished uploads.
        let listings = scans * journal.scan_cost.requests as f64 + 2.0 * a_month(activity.sweeps);
        let whole_reads = if rows < FEWEST_ROWS_COPIED as u64 { MINUTES } else { scans.max(HOURS) };
        let documents = traffic(&own, 3.0, 1.0) + traffic(&[recent, earlier].concat(), 1.0, 0.0);
        // A sweep with work to do also takes the lease, and gives it back.
        let writes = a_month(activity.batches + 3 * activity.sweeps + activity.rows_written);
        Ok(Self {
            rows,
            listings,
            events,
            busy_sweeps: a_month(activity.sweeps),
            for_rounds: MINUTES * (ROOT_READS * READ_UNIT + documents),
            for_rows: rows as f64 * (MINUTES * ROW_IN_A_SWEEP + whole_reads * READ_UNIT / ROWS_IN_A_READ_UNIT as f64),
            for_listings: listings * LISTING_IN_A_SWEEP,
            for_events: events * bill::event(route) + a_month(activity.batches) * BATCH_OF_EVENTS + writes * WRITE_UNIT,
            ..Self::default()
        })
    }
}
