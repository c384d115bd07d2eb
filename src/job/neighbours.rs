//! Looks for a table that a lifecycle rule would expire together with a root's scratch.

use crate::domain::prefix::Layout;
use crate::domain::table::table_of;
use crate::engine::trino::TrinoLayout;
use crate::parallel::{self, AT_ONCE, OncePerKey};
use crate::store::{Depth, Page, Store, StoreError};

/// So many directories are sampled at each level, and so many keys of each.
const MOST_DIRECTORIES: usize = 64;
const SAMPLE: u16 = 100;

/// One bucket. Its roots have most of their neighbours in common, so each level is looked at once.
#[derive(Default)]
pub struct Neighbours {
    tables: OncePerKey<String, Result<Option<String>, StoreError>>,
}

impl Neighbours {
    /// A table's directory under the rule's `key_prefix`. It looks beside each directory on the way to `root`, and in the root.
    pub async fn table_beside(
        &self,
        store: &dyn Store,
        key_prefix: &str,
        root: &str,
    ) -> Result<Option<String>, StoreError> {
        let on_the_way = root.match_indices('/').map(|(slash, _)| &root[..=slash]);
        for level in [key_prefix].into_iter().chain(on_the_way.filter(|path| path.len() > key_prefix.len())) {
            if let Some(table) = self.tables.get(level.into(), table_at(store, level)).await? {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }
}

async fn table_at(store: &dyn Store, level: &str) -> Result<Option<String>, StoreError> {
    let table_in = |page: &Page| page.entries.iter().find_map(|entry| table_of(&entry.key)).map(str::to_owned);
    let page = store.list(level, Depth::Children, None).await?;
    if let Some(table) = table_in(&page) {
        return Ok(Some(table));
    }
    let is_spool = |path: &str| path.split_inclusive('/').any(|name| TrinoLayout.find(name).is_some());
    let others = page.directories.iter().filter(|path| !is_spool(path)).take(MOST_DIRECTORIES);
    let samples = others.map(async |path| store.list_some(path, Depth::All, SAMPLE).await.map(|page| table_in(&page)));
    parallel::all(AT_ONCE, samples).await.into_iter().find_map(Result::transpose).transpose()
}
