//! Turns a batch of S3 events into one write for each prefix.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::CONCURRENCY;
use crate::domain::prefix::{Prefix, Scope};
use crate::domain::time::{MINUTE, after};
use crate::ledger::Ledger;

mod event;
pub use event::{Created, parse};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ingested {
    /// The positions of the messages that must come again, with the cause.
    pub failed: BTreeMap<usize, String>,
    pub unreadable: u64,
    pub prefixes: u64,
    /// Objects outside the root or the layout, and S3's events of other kinds.
    pub ignored: u64,
}

/// Takes the bodies of SQS messages. One that is unreadable, or whose row cannot be written, fails alone.
pub async fn ingest(bodies: &[&str], ledger: &impl Ledger, scope: &Scope, now: Timestamp) -> Ingested {
    let mut result = Ingested::default();
    let mut merged: BTreeMap<String, (Prefix, Timestamp, BTreeSet<usize>)> = BTreeMap::new();
    for (position, body) in bodies.iter().enumerate() {
        let objects = match parse(body) {
            Ok(objects) => objects,
            Err(cause) => {
                result.unreadable += 1;
                result.failed.insert(position, cause.0);
                continue;
            }
        };
        result.ignored += u64::from(objects.is_empty());
        for Created { bucket, key, at } in objects {
            let Some(prefix) = scope.prefix_of(&key).filter(|_| scope.root.bucket() == Some(&bucket)) else {
                result.ignored += 1;
                continue;
            };
            // A row's time never goes back, so one wild date would keep the prefix for good.
            let at = at.filter(|&at| at <= after(now, 15 * MINUTE)).unwrap_or(now);
            let (_, newest, messages) = merged.entry(prefix.key().into()).or_insert((prefix, at, BTreeSet::new()));
            *newest = at.max(*newest);
            messages.insert(position);
        }
    }
    let write = async |(prefix, at, messages): (Prefix, Timestamp, BTreeSet<usize>)| {
        (ledger.touch(&prefix, at).await, messages)
    };
    let mut writes = stream::iter(merged.into_values()).map(write).buffer_unordered(CONCURRENCY);
    while let Some((written, messages)) = writes.next().await {
        match written {
            Ok(()) => result.prefixes += 1,
            Err(error) => result.failed.extend(messages.into_iter().map(|position| (position, error.to_string()))),
        }
    }
    result
}
