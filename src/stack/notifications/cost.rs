//! What a route will cost, for whoever is about to choose it.

use crate::domain::bill::{self, ALARM, BUS_EVENT, HOURS, IDLE_QUEUE, LISTING};
use crate::domain::price::Dollars;
use crate::domain::scan_budget::WAIT_FOR_A_LISTING;

/// `route` is the stack's `Events`.
pub fn of_route(route: &str) -> String {
    if route == "none" {
        // The regular scans have a budget, and the early ones as much again.
        let most = Dollars(2.0 * HOURS * 3600.0 / WAIT_FOR_A_LISTING.as_secs_f64() * LISTING);
        return format!(
            "Events=none costs only its scans. A large root is scanned less often, so that they stay under about {most} a month."
        );
    }
    let standing = Dollars(IDLE_QUEUE + (bill::alarms(route) - bill::alarms("none")) as f64 * ALARM);
    let million = Dollars(1e6 * bill::event(route));
    let cost =
        format!("Events={route} costs about {standing} a month, and {million} for each million files of scratch.");
    if route == "notification" {
        return cost;
    }
    format!(
        "{cost} EventBridge bills the whole bucket: {} for each million other events too, such as the writes and \
         deletes of tables.",
        Dollars(1e6 * BUS_EVENT)
    )
}
