//! Turns a batch of S3 events into one write for each prefix.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::canary::Canary;
use crate::domain::prefix::{Place, Prefix, Scope};
use crate::domain::time::{MINUTE, after, since};
use crate::ledger::Ledger;
use crate::parallel::{self, AT_ONCE};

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
    /// The objects among those.
    pub outside: Vec<Created>,
    /// By the index of each root, the events of its prefixes.
    pub events: BTreeMap<usize, u64>,
    /// Each with the index of its root. They make no row.
    pub canaries: Vec<(usize, Canary)>,
}

/// Takes the bodies of SQS messages, and every root of the stack with its ledger. No two roots overlap. A message that
/// is unreadable, or whose row cannot be written, fails alone.
pub async fn ingest<L: Ledger>(bodies: &[&str], roots: &[(&Scope, &L)], written: &Written, now: Timestamp) -> Ingested {
    let mut result = Ingested::default();
    let mut merged: BTreeMap<(usize, Prefix), (Timestamp, BTreeSet<usize>)> = BTreeMap::new();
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
        for object in objects {
            let row = match locate(&object, roots) {
                Some((index, Subject::Prefix(prefix))) => (index, prefix),
                Some((index, Subject::Canary(canary))) => {
                    result.canaries.push((index, canary));
                    continue;
                }
                None => {
                    result.ignored += 1;
                    result.outside.push(object);
                    continue;
                }
            };
            *result.events.entry(row.0).or_default() += 1;
            // A row's time never goes back, so one wild date would keep the prefix for good.
            let at = object.at.filter(|&at| at <= after(now, 15 * MINUTE)).unwrap_or(now);
            let (newest, messages) = merged.entry(row).or_insert((at, BTreeSet::new()));
            *newest = at.max(*newest);
            messages.insert(position);
        }
    }
    written.forget_old(now);
    let write = async |((index, prefix), (at, messages)): ((usize, Prefix), (Timestamp, BTreeSet<usize>))| {
        let (scope, ledger) = roots[index];
        if written.covers(scope, &prefix, at) {
            return (Ok(()), messages);
        }
        (ledger.touch(&prefix, at).await.inspect(|()| written.note(scope, &prefix, at, now)), messages)
    };
    for (stored, messages) in parallel::all(AT_ONCE, merged.into_iter().map(write)).await {
        match stored {
            Ok(()) => result.prefixes += 1,
            Err(error) => result.failed.extend(messages.into_iter().map(|position| (position, error.to_string()))),
        }
    }
    result
}

enum Subject {
    Prefix(Prefix),
    Canary(Canary),
}

/// What an event is of, with the index of its root.
fn locate<L>(object: &Created, roots: &[(&Scope, &L)]) -> Option<(usize, Subject)> {
    let in_bucket = roots.iter().enumerate().filter(|(_, (scope, _))| scope.root.bucket() == Some(&object.bucket));
    for key in std::iter::once(&object.key).chain(&object.decoded_key) {
        for (index, (scope, _)) in in_bucket.clone() {
            match scope.locate(key) {
                Place::Prefix(prefix) => return Some((index, Subject::Prefix(prefix))),
                Place::Canary => return Some((index, Subject::Canary(Canary::of_key(scope, key)?))),
                _ => {}
            }
        }
    }
    None
}

const KEPT: Duration = Duration::from_secs(300);
const MOST_PREFIXES: usize = 20_000;

/// By bucket and prefix: the row's last write.
type Times = HashMap<(String, String), Timestamp>;

/// What a warm function has lately stored. Events repeat and come out of order, and a conditional write that changes
/// nothing is billed all the same.
#[derive(Default)]
pub struct Written(Mutex<Times>);

fn name(scope: &Scope, prefix: &Prefix) -> (String, String) {
    (scope.root.bucket().unwrap_or_default().into(), prefix.key().into())
}

impl Written {
    fn times(&self) -> MutexGuard<'_, Times> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn forget_old(&self, now: Timestamp) {
        self.times().retain(|_, at| since(now, *at) < KEPT);
    }

    /// If the row has been dropped since, a listing that came after such a write has found the prefix empty.
    fn covers(&self, scope: &Scope, prefix: &Prefix, at: Timestamp) -> bool {
        self.times().get(&name(scope, prefix)).is_some_and(|&stored| at <= stored)
    }

    /// A date in the future is not noted: the sweeper may take it back.
    fn note(&self, scope: &Scope, prefix: &Prefix, at: Timestamp, now: Timestamp) {
        let mut times = self.times();
        if at <= now && times.len() < MOST_PREFIXES {
            times.insert(name(scope, prefix), at);
        }
    }
}
