//! What the scan and the deleter share of listing.
//!
//! | file | job |
//! |---|---|
//! | `split`, `guess` | a long listing goes on in several ranges at once |
//! | `recent` | what a one-shot sweep's scan has only just listed |

use jiff::Timestamp;

pub use self::recent::Recent;
pub use self::split::{Cuts, Order, Part, PartRead, Splitter};
use crate::domain::row::Size;
use crate::parallel::{self, AT_ONCE};
use crate::store::{Entry, Store, StoreError};

mod guess;
mod recent;
mod split;
#[cfg(test)]
mod tests;

/// What listings have shown of one prefix.
#[derive(Debug, Clone, Copy, Default)]
pub struct PrefixContents {
    pub size: Size,
    /// How many of the objects they are.
    pub delete_markers: u64,
    /// How many of the bytes are in unfinished uploads.
    pub upload_bytes: u64,
    pub first_write: Option<Timestamp>,
    /// Delete markers aside.
    pub newest: Option<Timestamp>,
    last_delete: Option<Timestamp>,
}

impl PrefixContents {
    pub fn add_all(&mut self, entries: &[Entry], now: Timestamp) {
        for entry in entries {
            self.add(entry, now);
        }
    }

    pub fn add(&mut self, entry: &Entry, now: Timestamp) {
        let at = entry.written.unwrap_or(now);
        self.size += entry.size();
        if entry.is_upload() {
            self.upload_bytes = self.upload_bytes.saturating_add(entry.bytes);
        }
        // A lifecycle rule or an operator makes delete markers too, so they are no sign of life.
        if entry.is_delete_marker() {
            self.delete_markers += 1;
            self.last_delete = self.last_delete.max(Some(at));
        } else {
            self.first_write = Some(self.first_write.map_or(at, |first| first.min(at)));
            self.newest = self.newest.max(Some(at));
        }
    }

    /// `None` if there is nothing in it. Delete markers date a prefix only if it has nothing else.
    pub fn last_write(&self) -> Option<Timestamp> {
        self.newest.or(self.last_delete)
    }
}

/// Measures the uploads that are `wanted`, at a request each, and leaves out those that are gone by now.
pub async fn measure(
    store: &dyn Store,
    uploads: Vec<Entry>,
    wanted: impl Fn(&Entry) -> bool,
) -> Result<Vec<Entry>, StoreError> {
    let measure = async |upload: Entry| {
        if upload.written.is_none() || wanted(&upload) { store.measure(upload).await } else { Ok(Some(upload)) }
    };
    let measured = parallel::try_all(AT_ONCE, uploads.into_iter().map(measure)).await?;
    Ok(measured.into_iter().flatten().collect())
}
