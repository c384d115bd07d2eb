//! The operator's orders that bear on a subject.

use crate::cli::commands::history::is_host_named;
use crate::domain::root_orders::OrderSet;
use crate::domain::verdict::Verdict;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::stack::root::Snapshot;
use crate::stack::subject::Subject;

/// Whether it names the subject, or the query or host of one of the subject's prefixes.
pub fn is_about(order: &OrderRecord, subject: &Subject, verdicts: &[&Verdict], snapshot: &Snapshot) -> bool {
    let (query, host) = (order.query.as_ref(), order.host.as_deref());
    let names_it = match subject {
        Subject::Query(id) => query == Some(id),
        Subject::Prefix(prefix) => query == Some(prefix.query()),
        Subject::Host(name) | Subject::Unknown(name) => is_host_named(host, name),
        Subject::Foreign(_) => false,
    };
    let covers = |verdict: &&Verdict| {
        query == Some(verdict.row().prefix.query())
            || host.zip(snapshot.host_of(verdict)).is_some_and(|(held, own)| held.eq_ignore_ascii_case(own))
    };
    names_it || verdicts.iter().any(covers)
}

/// Whether it is a pause that has not ended. A site's own and the whole stack's each end by themselves.
pub fn is_pause_in_force(order: &OrderRecord, snapshot: &Snapshot) -> bool {
    let controls = &snapshot.facts.controls;
    let pauses = if order.site.is_some() { controls.pauses() } else { Vec::from_iter(controls.stack_pause.clone()) };
    order.order == OrderKind::Pause && pauses.iter().any(|pause| order.at >= pause.at)
}

/// Whether it began one of these holds or pauses.
pub fn began(order: &OrderRecord, orders: &OrderSet) -> bool {
    orders.holds.iter().any(|hold| hold.at == order.at) || orders.pauses.iter().any(|pause| pause.at == order.at)
}
