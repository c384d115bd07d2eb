//! A look at the start of a root, before there is a stack to scan it.

use std::collections::{BTreeMap, VecDeque};

use aws_config::SdkConfig;
use jiff::Timestamp;

use crate::aws::s3_client;
use crate::domain::prefix::{Place, Scope};
use crate::domain::row::Row;
use crate::store::s3::{S3Store, Versions};
use crate::store::{Depth, Store, StoreError};

/// A check is no scan: it ends after so many pages, however much there is.
const MOST_PAGES: usize = 20;

/// The start of the root's listing.
pub struct Sample {
    pub rows: Vec<Row>,
    pub foreign: Vec<String>,
    pub is_whole: bool,
}

pub async fn sample(aws: &SdkConfig, scope: &Scope) -> Result<Sample, StoreError> {
    let store = S3Store::new(&s3_client(aws), scope.root.bucket().unwrap_or_default(), Versions::Keep);
    let (mut rows, mut foreign) = (BTreeMap::<String, Row>::new(), Vec::new());
    // At the top of a bucket, only the directories that fit the layout are entered.
    let is_top = scope.root.is_top();
    let depth = if is_top { Depth::Children } else { Depth::All };
    let mut pending = VecDeque::from([(scope.root.path().to_owned(), depth, None)]);
    for _ in 0..MOST_PAGES {
        let Some((path, depth, cursor)) = pending.pop_front() else { break };
        let page = store.list(&path, depth, cursor.as_ref()).await?;
        for entry in page.entries {
            let written = entry.written.unwrap_or_else(Timestamp::now);
            match scope.locate(&entry.key) {
                Place::Prefix(prefix) => {
                    let row = rows.entry(prefix.key().into()).or_insert(Row::new(prefix, written));
                    row.last_write = row.last_write.max(written);
                    if row.notes.unexpected_key.is_none() && !scope.fits(&row.prefix, &entry.key) {
                        row.notes.keep_for(entry.key.into());
                    }
                }
                Place::Foreign if !is_top => foreign.push(entry.key),
                _ => {}
            }
        }
        let scratch = page.directories.into_iter().filter(|directory| scope.prefix_of(directory).is_some());
        pending.extend(scratch.map(|directory| (directory, Depth::All, None)));
        pending.extend(page.next.map(|next| (path, depth, Some(next))));
    }
    Ok(Sample { rows: rows.into_values().collect(), foreign, is_whole: pending.is_empty() })
}
