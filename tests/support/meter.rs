//! What DynamoDB would bill.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::tap::{Call, Stage, Tap};

/// Counts capacity units as DynamoDB does, from the sizes of the items that pass by.
#[derive(Default)]
pub struct Meter {
    items: BTreeMap<(String, String), usize>,
    pub writes: usize,
    pub reads: usize,
}

fn size(value: &Value) -> usize {
    match value {
        Value::Object(map) if map.contains_key("B") => size(&map["B"]) * 3 / 4,
        Value::Object(map) => map.iter().map(|(name, value)| name.len() + size(value)).sum(),
        Value::Array(list) => list.iter().map(size).sum(),
        Value::String(text) => text.len(),
        _ => 1,
    }
}

fn key(item: &Value) -> (String, String) {
    ["pk", "sk"].map(|name| item[name]["S"].as_str().unwrap_or_default().to_owned()).into()
}

impl Meter {
    pub fn on(table: &Tap) -> Arc<Mutex<Self>> {
        let meter = Arc::new(Mutex::new(Self::default()));
        let metering = meter.clone();
        table.hook(move |call| {
            if call.stage == Stage::Before {
                metering.lock().expect("no hook panics").count(&call);
            }
            std::future::ready(None)
        });
        meter
    }

    fn write(&mut self, key: (String, String), bytes: Option<usize>) {
        let before = match bytes {
            Some(bytes) => self.items.insert(key, bytes),
            None => self.items.remove(&key),
        };
        self.writes += before.max(bytes).unwrap_or(1).div_ceil(1024);
    }

    fn read(&mut self, bytes: usize) {
        self.reads += bytes.max(1).div_ceil(4096);
    }

    /// The first page is charged for them all.
    fn query(&mut self, partition: &str, body: &Value) {
        if body.get("ExclusiveStartKey").is_some() {
            return self.read(0);
        }
        let first = body["ExpressionAttributeValues"][":first"]["S"].as_str().unwrap_or_default();
        let items = self.items.range((partition.to_owned(), first.to_owned())..);
        self.read(items.take_while(|((other, _), _)| other == partition).map(|(_, size)| size).sum());
    }

    pub fn count(&mut self, Call { operation, body, keys, .. }: &Call) {
        let batch = body["RequestItems"].as_object().and_then(|tables| tables.values().next()).unwrap_or(&Value::Null);
        match operation.as_str() {
            "PutItem" => self.write(key(&body["Item"]), Some(size(&body["Item"]))),
            "UpdateItem" => {
                self.write(key(&body["Key"]), Some(size(&body["Key"]) + size(&body["ExpressionAttributeValues"])))
            }
            "DeleteItem" => self.write(key(&body["Key"]), None),
            "BatchWriteItem" => {
                for item in batch.as_array().into_iter().flatten().map(|request| &request["PutRequest"]["Item"]) {
                    self.write(key(item), Some(size(item)));
                }
            }
            "GetItem" => self.read(self.items.get(&key(&body["Key"])).copied().unwrap_or(0)),
            "BatchGetItem" => {
                for wanted in batch["Keys"].as_array().into_iter().flatten() {
                    self.read(self.items.get(&key(wanted)).copied().unwrap_or(0));
                }
            }
            _ => self.query(&keys[0], body),
        }
    }
}
