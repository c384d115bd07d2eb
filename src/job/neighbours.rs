//! Looks for a table that a lifecycle rule would expire together with a root's scratch.

use futures::{StreamExt, stream};

use super::CONCURRENCY;
use crate::domain::prefix::Layout;
use crate::domain::table::table_of;
use crate::engine::trino::TrinoLayout;
use crate::store::{Depth, Page, Store, StoreError};

/// So many directories are sampled at each level, and so many keys of each.
const MOST_DIRECTORIES: usize = 64;
const SAMPLE: u16 = 100;

/// A table's directory under the rule's `key_prefix`. It looks beside each directory on the way to `root`, and in the root.
pub async fn table_beside(store: &dyn Store, key_prefix: &str, root: &str) -> Result<Option<String>, StoreError> {
    let table_in = |page: &Page| page.entries.iter().find_map(|entry| table_of(&entry.key)).map(str::to_owned);
    let on_the_way = root.match_indices('/').map(|(slash, _)| &root[..=slash]);
    for level in [key_prefix].into_iter().chain(on_the_way.filter(|path| path.len() > key_prefix.len())) {
        let page = store.list(level, Depth::Children, None).await?;
        if let Some(table) = table_in(&page) {
            return Ok(Some(table));
        }
        let is_spool = |path: &str| path.split_inclusive('/').any(|name| TrinoLayout.find(name).is_some());
        let others = page.directories.iter().filter(|path| !root.starts_with(*path) && !is_spool(path));
        let samples = others.take(MOST_DIRECTORIES).map(|path| store.list_some(path, Depth::All, SAMPLE));
        let mut samples = stream::iter(samples).buffered(CONCURRENCY);
        while let Some(sample) = samples.next().await {
            if let Some(table) = table_in(&sample?) {
                return Ok(Some(table));
            }
        }
    }
    Ok(None)
}
