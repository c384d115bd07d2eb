//! What a warm function has lately stored. Events repeat and come out of order, and a conditional write that changes
//! nothing is billed all the same.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use crate::domain::prefix::{Prefix, Scope};
use crate::domain::time::since;

const KEPT: Duration = Duration::from_secs(300);
const MOST_PREFIXES: usize = 20_000;

/// By bucket and prefix: the row's last write.
type Times = HashMap<(String, String), Timestamp>;

#[derive(Default)]
pub struct Written(Mutex<Times>);

fn name(scope: &Scope, prefix: &Prefix) -> (String, String) {
    (scope.root.bucket().unwrap_or_default().into(), prefix.key().into())
}

impl Written {
    fn times(&self) -> MutexGuard<'_, Times> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn forget_old(&self, now: Timestamp) {
        self.times().retain(|_, at| since(now, *at) < KEPT);
    }

    /// If the row has been dropped since, a listing that came after such a write has found the prefix empty.
    pub fn covers(&self, scope: &Scope, prefix: &Prefix, at: Timestamp) -> bool {
        self.times().get(&name(scope, prefix)).is_some_and(|&stored| at <= stored)
    }

    /// A date in the future is not noted: the sweeper may take it back.
    pub fn note(&self, scope: &Scope, prefix: &Prefix, at: Timestamp, now: Timestamp) {
        let mut times = self.times();
        if at <= now && times.len() < MOST_PREFIXES {
            times.insert(name(scope, prefix), at);
        }
    }
}
