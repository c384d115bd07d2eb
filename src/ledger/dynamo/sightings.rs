//! An item for each root outside all sites at which scratch was seen, and one for the last search.

use jiff::Timestamp;

use super::DynamoLedger;
use super::item::{self, Item, VERSION, number, text};
use crate::domain::prefix::Root;
use crate::ledger::LedgerError;
use crate::site::unclaimed::{Sighting, Sightings};

const PARTITION: &str = "unclaimed";
/// It sorts before each root's URL.
const LAST_SEARCH: &str = "last-search";
/// They are read each minute. The rest come to light as these are claimed.
const MOST_READ: i32 = 101;

impl DynamoLedger {
    fn key_of_sighting(&self, name: &str) -> Item {
        item::key(&self.partition(PARTITION), name)
    }

    pub async fn note_sighting(&self, root: &Root, engine: &str, now: Timestamp) -> Result<(), LedgerError> {
        let request = self
            .update(self.key_of_sighting(&root.url()))
            .update_expression(
                "SET v = :v, #root = :root, engine = :engine, last_seen = :now, first_seen = if_not_exists(first_seen, :now)",
            )
            .expression_attribute_names("#root", "root")
            .expression_attribute_values(":v", number(VERSION))
            .expression_attribute_values(":root", item::encode(root)?)
            .expression_attribute_values(":engine", text(engine))
            .expression_attribute_values(":now", item::encode(&now)?);
        self.applied("UpdateItem", request.send().await).map(drop)
    }

    pub async fn forget_sighting(&self, root: &Root) -> Result<(), LedgerError> {
        self.delete(self.key_of_sighting(&root.url())).await
    }

    pub async fn note_search(&self, now: Timestamp) -> Result<(), LedgerError> {
        self.put(item::new(&self.partition(PARTITION), LAST_SEARCH, [("began", item::encode(&now)?)])).await
    }

    /// An item that cannot be read is passed over. None bears on a delete, and the next sighting writes it again.
    pub async fn sightings(&self) -> Result<Sightings, LedgerError> {
        let page = self.query(&self.partition(PARTITION)).limit(MOST_READ).send().await;
        let items = page.map_err(|error| self.failed("Query", &error))?.items.unwrap_or_default();
        let mut all = Sightings::default();
        for mut item in items.into_iter().filter(|item| item::check_version(item).is_ok()) {
            if item::sort_key(&item) == LAST_SEARCH {
                all.last_search = item::take(&mut item, "began").ok();
            } else {
                all.roots.extend(serde_dynamo::from_item::<_, Sighting>(item));
            }
        }
        Ok(all)
    }
}
