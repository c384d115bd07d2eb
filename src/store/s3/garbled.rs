//! SeaweedFS encodes no key in a listing of versions, and puts U+FFFD for each character that XML cannot carry.
//! It then reports a delete of that key, which does not exist, as a success.

use std::char::REPLACEMENT_CHARACTER;

use super::list::Span;
use super::{Gap, S3Store};
use crate::domain::text::Escaped;
use crate::store::{Depth, Page, StoreError};

impl S3Store {
    /// Takes the true keys from the listing of current objects, which is encoded.
    pub(super) async fn restore_keys(&self, mut page: Page) -> Result<Page, StoreError> {
        if !self.server.is_seaweedfs() {
            return Ok(page);
        }
        let cursor = page.next.iter_mut().map(|next| &mut next.token);
        for key in page.entries.iter_mut().map(|entry| &mut entry.key).chain(cursor) {
            let Some((intact, _)) = key.split_once(REPLACEMENT_CHARACTER) else { continue };
            let current = self.list_objects(intact, Span::Page(Depth::All), None).await?.entries;
            let mut fitting = current.into_iter().map(|entry| entry.key).filter(|real| garbled(real) == *key);
            match (fitting.next(), fitting.next()) {
                (Some(real), None) => *key = real,
                _ => self.warn(
                    Gap::Keys,
                    format!(
                        "the store garbles control characters in keys such as s3://{}/{}, so their versions may stay: \
                         remove them with the store's own tools",
                        self.bucket,
                        Escaped(key)
                    ),
                ),
            }
        }
        Ok(page)
    }
}

fn garbled(key: &str) -> String {
    let is_beyond_xml = |c| matches!(c, '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}') && !matches!(c, '\t' | '\n' | '\r');
    key.chars().map(|c| if is_beyond_xml(c) { REPLACEMENT_CHARACTER } else { c }).collect()
}
