//! An item for each canary that is under way. No sweep reads their partition.

use jiff::Timestamp;

use super::DynamoLedger;
use super::item::{self, Item, number};
use crate::domain::canary::Canary;
use crate::domain::time::DAY;
use crate::ledger::LedgerError;

/// Named like those of the rows, so that it takes the same rights to write there.
const PARTITION: &str = "prefixes#canary";

impl DynamoLedger {
    fn key_of(&self, canary: &Canary) -> Item {
        item::key(&self.partition(PARTITION), canary.key())
    }

    pub async fn expect_canary(&self, canary: &Canary, now: Timestamp) -> Result<(), LedgerError> {
        self.put(item::new(&self.partition(PARTITION), canary.key(), [item::expiry(now, DAY)])).await
    }

    /// An event that comes late, or twice, makes no item.
    pub async fn note_canary(&self, canary: &Canary, now: Timestamp) -> Result<(), LedgerError> {
        let request = self
            .update(self.key_of(canary))
            .update_expression("SET arrived = :now")
            .condition_expression("attribute_exists(pk)")
            .expression_attribute_values(":now", number(now.as_millisecond()));
        self.applied("UpdateItem", request.send().await).map(drop)
    }

    pub async fn has_canary_arrived(&self, canary: &Canary) -> Result<bool, LedgerError> {
        Ok(self.get(self.key_of(canary)).await?.is_some_and(|item| item.contains_key("arrived")))
    }

    pub async fn forget_canary(&self, canary: &Canary) -> Result<(), LedgerError> {
        self.delete(self.key_of(canary)).await
    }
}
