//! What the scan and the deleter share of listing.
//!
//! | file | job |
//! |---|---|
//! | `split`, `guess` | a long listing goes on in several ranges at once |
//! | `recent` | what a one-shot sweep's scan has only just listed |

use futures::{StreamExt, TryStreamExt, stream};

pub use self::recent::Recent;
pub use self::split::{Cuts, Order, Part, Splitter, Step};
use super::CONCURRENCY;
use crate::store::{Entry, Store, StoreError};

mod guess;
mod recent;
mod split;
#[cfg(test)]
mod tests;

/// Measures the uploads that are `wanted`, at a request each, and leaves out those that are gone by now.
pub async fn measure(
    store: &dyn Store,
    uploads: Vec<Entry>,
    wanted: impl Fn(&Entry) -> bool,
) -> Result<Vec<Entry>, StoreError> {
    let measure = async |upload: Entry| match upload.written.is_none() || wanted(&upload) {
        true => store.measure(upload).await,
        false => Ok(Some(upload)),
    };
    let measured: Vec<_> = stream::iter(uploads).map(measure).buffered(CONCURRENCY).try_collect().await?;
    Ok(measured.into_iter().flatten().collect())
}
