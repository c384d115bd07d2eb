//! Bounds the writes that events outside all sites can cause.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;

use crate::domain::prefix::Root;
use crate::domain::time::{HOUR, since};

/// By one instance in an hour, and by one search.
pub const MOST_NOTED: usize = 100;

/// When this instance last noted each root.
#[derive(Default)]
pub struct Noted(Mutex<BTreeMap<Root, Timestamp>>);

impl Noted {
    /// If so, it counts as noted from now on.
    pub fn is_due(&self, root: &Root, now: Timestamp) -> bool {
        let mut noted = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        noted.retain(|_, at| since(now, *at) < HOUR);
        noted.len() < MOST_NOTED && !noted.contains_key(root) && noted.insert(root.clone(), now).is_none()
    }
}
