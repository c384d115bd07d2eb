//! Finding and removing canaries, by the calls that find and remove scratch.

use crate::domain::canary::Canary;
use crate::domain::prefix::Scope;
use crate::store::{Depth, Entry, Store, StoreError};

/// Every version and delete marker of the canaries whose keys have this beginning.
pub async fn find(store: &dyn Store, scope: &Scope, key_prefix: &str) -> Result<Vec<Entry>, StoreError> {
    let (mut found, mut from) = (Vec::new(), None);
    loop {
        let page = store.list(key_prefix, Depth::All, from.as_ref()).await?;
        let before = found.len();
        found.extend(page.entries.into_iter().filter(|entry| Canary::of_key(scope, &entry.key).is_some()));
        // Another directory may begin alike, and hold any amount.
        from = page.next.filter(|_| found.len() > before);
        if from.is_none() {
            return Ok(found);
        }
    }
}

pub async fn remove(store: &dyn Store, entries: &[Entry]) -> Result<(), StoreError> {
    for entry in entries {
        if let Some((_, error)) = store.delete(&[entry]).await.pop() {
            return Err(error);
        }
    }
    Ok(())
}
