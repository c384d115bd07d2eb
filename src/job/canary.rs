//! What `doctor --canary` and the sweeper say to each other, and how both find and remove a canary: as they would scratch.

use serde::{Deserialize, Serialize};

use crate::domain::canary::Canary;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::prefix::Scope;
use crate::store::{Depth, Entry, Store, StoreError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CanaryStep {
    /// Before the canary is written: tell the table to expect it.
    Begin,
    /// List it, delete it unless this is a dry run, and take it out of the table.
    End,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CanaryRequest {
    pub step: CanaryStep,
    pub bucket: String,
    pub key: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CanaryAnswer {
    pub is_dry_run: bool,
    /// The listing showed the canary.
    pub is_listed: bool,
    /// What it may not list, such as versions.
    pub warnings: Vec<String>,
    pub site_failure: Option<Diagnostic>,
    pub table_failure: Option<Diagnostic>,
    pub list_failure: Option<Diagnostic>,
    pub delete_failure: Option<Diagnostic>,
}

/// Every version and delete marker of the canaries whose keys have this key prefix.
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
