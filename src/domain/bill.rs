//! What AWS bills for a stack's own work, in dollars in us-east-1 with no free tier. `report`, `init`, `events enable`
//! and the benchmark all go by these.

/// AWS bills so many hours as a month.
pub const HOURS: f64 = 730.0;
pub const MINUTES: f64 = 60.0 * HOURS;

pub const LISTING: f64 = 5e-6;
/// Any other read of S3, such as of a bucket's versioning.
pub const BUCKET_READ: f64 = 0.4e-6;
pub const WRITE_UNIT: f64 = 0.625e-6;
pub const READ_UNIT: f64 = 0.125e-6;
pub const QUEUE_REQUEST: f64 = 0.40e-6;
pub const BUS_EVENT: f64 = 1e-6;
pub const SECRET_READ: f64 = 5e-6;
pub const GB_SECOND: f64 = 0.000_013_3;
pub const LOGGED_BYTE: f64 = 0.50 / (1 << 30) as f64;
/// With the 400 bytes in which Lambda itself logs it.
pub const INVOCATION: f64 = 0.20e-6 + 400.0 * LOGGED_BYTE;

// These are for a month.
pub const ALARM: f64 = 0.10;
pub const METRIC: f64 = 0.30;
pub const DASHBOARD: f64 = 3.0;
/// All of a stack for ten hosts, as the benchmark finds it with `Events=notification`.
pub const SMALL_STACK: f64 = 2.0;
/// Lambda keeps five long polls of 20 seconds open on a queue.
pub const IDLE_QUEUE: f64 = 5.0 * 180.0 * HOURS * QUEUE_REQUEST;

// How long the functions take is assumed, and not measured.
/// A second with 256 MB, and its line in the log.
pub const POLL: f64 = INVOCATION + 0.25 * GB_SECOND + 60.0 * LOGGED_BYTE;
/// Half a second with 1,024 MB, and its line in the log.
pub const SWEEP: f64 = INVOCATION + 0.5 * GB_SECOND + 500.0 * LOGGED_BYTE;
/// What each row adds to a sweep, and each listing.
pub const ROW_IN_A_SWEEP: f64 = 10e-6 * GB_SECOND;
pub const LISTING_IN_A_SWEEP: f64 = LISTING + 0.02 * GB_SECOND;
/// What it adds to a poll to ask Trino for one query, eight at a time.
pub const QUERY_IN_A_POLL: f64 = 0.02 / 8.0 * 0.25 * GB_SECOND;
/// A fifth of a second with 128 MB, and its line in the log.
pub const BATCH_OF_EVENTS: f64 = INVOCATION + 0.2 * 0.125 * GB_SECOND + 90.0 * LOGGED_BYTE;
/// One request to send it, one for every ten to receive and to delete it, and 2 ms in its batch.
pub const QUEUED_EVENT: f64 = 1.2 * QUEUE_REQUEST + 0.002 * 0.125 * GB_SECOND;

/// The event of one file of scratch, by the stack's `Events`. EventBridge also bills the event of its delete.
pub fn event(route: &str) -> f64 {
    match route {
        "none" => 0.0,
        "notification" => QUEUED_EVENT,
        _ => QUEUED_EVENT + 2.0 * BUS_EVENT,
    }
}

/// The alarms that watch this route, with `no-sweep` and `needs-attention`.
pub fn alarms(route: &str) -> u64 {
    match route {
        "none" => 2,
        "notification" => 3,
        _ => 4,
    }
}
