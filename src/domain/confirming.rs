//! Which queries need not be asked for by id.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::id::QueryId;
use super::liveness::{Liveness, OperatorClaims, RECENT};
use super::row::Row;
use super::settings::Settings;
use super::time::after;
use super::writes::Writes;

/// Those that no rule frees in the next minutes, whatever is heard of them: they are within the grace, or only `orphaned`
/// could free them and they are too young for it.
///
/// The newest query of a writer that we do not hear is not among them. Its write keeps that writer's older scratch, and
/// the answer says whether its queries are hidden from us.
pub fn staying_anyway<'r>(
    rows: impl Iterator<Item = &'r Row> + Clone,
    liveness: &Liveness,
    claims: &OperatorClaims,
    Settings { engine, store, timeouts, .. }: &Settings,
    now: Timestamp,
) -> BTreeSet<QueryId> {
    let needs_no_owner = claims.is_given() || engine.lists_every_query || engine.private_scratch || store.lossless;
    let mut staying = BTreeSet::new();
    for (query, last_write) in Writes::of(rows.clone(), now).queries {
        let has_quick_rule = needs_no_owner || liveness.owners.contains_key(&query);
        let wait = if has_quick_rule { timeouts.query_grace } else { timeouts.orphan_age };
        if after(last_write, wait) > after(now, RECENT) {
            staying.insert(query);
        }
    }
    let mut newest: BTreeMap<Option<&str>, &Row> = BTreeMap::new();
    for row in rows {
        let known = newest.entry(row.prefix.daemon()).or_insert(row);
        if row.last_write > known.last_write {
            *known = row;
        }
    }
    for (writer, row) in newest {
        if !writer.and_then(|id| liveness.process(id)).is_some_and(|process| process.is_heard(now)) {
            staying.remove(row.prefix.query());
        }
    }
    staying
}
