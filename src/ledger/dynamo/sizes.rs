//! How large a partition's items are, since DynamoDB bills each read and write by that.

use std::ops::ControlFlow;

use aws_sdk_dynamodb::types::AttributeValue;

use super::DynamoLedger;
use super::item::Item;
use crate::ledger::LedgerError;

fn of_item(item: &Item) -> usize {
    item.iter().map(|(name, value)| name.len() + of_value(value)).sum()
}

fn of_value(value: &AttributeValue) -> usize {
    match value {
        AttributeValue::S(text) | AttributeValue::N(text) => text.len(),
        AttributeValue::B(bytes) => bytes.as_ref().len(),
        AttributeValue::Ss(texts) => texts.iter().map(String::len).sum(),
        AttributeValue::L(values) => values.iter().map(of_value).sum(),
        AttributeValue::M(item) => of_item(item),
        _ => 1,
    }
}

impl DynamoLedger {
    /// In bytes. `name` is that of a document, or `heartbeats`.
    pub async fn item_sizes(&self, name: &str) -> Result<Vec<usize>, LedgerError> {
        let mut sizes = Vec::new();
        let measure = |item| {
            sizes.push(of_item(&item));
            ControlFlow::Continue(())
        };
        self.each(self.query(&self.partition(name)), measure).await?;
        Ok(sizes)
    }
}
