//! What all items share: their keys, their format version, and how their attributes are read.

use std::collections::HashMap;
use std::str::FromStr;
use std::time::Duration;

use aws_sdk_dynamodb::types::AttributeValue;
use jiff::Timestamp;
use md5::{Digest, Md5};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::domain::diagnostic::Diagnostic;
use crate::domain::time::after;
use crate::ledger::LedgerError;
use crate::ledger::pushed::shown;

pub type Item = HashMap<String, AttributeValue>;

/// The format of every item that this release writes, but for the documents that name a later one.
pub const VERSION: u64 = 1;
/// DynamoDB's 409,600 bytes, less room for an item's keys and small attributes.
pub const MAX_PAYLOAD: usize = 400_000;

pub fn text(text: impl Into<String>) -> AttributeValue {
    AttributeValue::S(text.into())
}

pub fn number(number: impl ToString) -> AttributeValue {
    AttributeValue::N(number.to_string())
}

pub fn binary(bytes: &[u8]) -> AttributeValue {
    AttributeValue::B(bytes.to_vec().into())
}

pub fn key(partition: &str, sort: &str) -> Item {
    Item::from([("pk".into(), text(partition)), ("sk".into(), text(sort))])
}

pub fn new<const N: usize>(partition: &str, sort: &str, attributes: [(&str, AttributeValue); N]) -> Item {
    let mut item = key(partition, sort);
    item.insert("v".into(), number(VERSION));
    item.extend(attributes.map(|(name, value)| (name.into(), value)));
    item
}

pub fn expiry(now: Timestamp, kept: Duration) -> (&'static str, AttributeValue) {
    ("expires", number(after(now, kept).as_second()))
}

/// Names a value in a key. It is stable across releases, and guards against accidents only.
pub fn digest(bytes: &[u8]) -> u128 {
    u128::from_be_bytes(Md5::digest(bytes).into())
}

pub fn deflate(json: &[u8]) -> Vec<u8> {
    miniz_oxide::deflate::compress_to_vec_zlib(json, 6)
}

pub fn inflate(bytes: &[u8], limit: usize) -> Result<Vec<u8>, String> {
    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(bytes, limit)
        .map_err(|_| format!("its data is not zlib, or inflates to more than {} MiB", limit >> 20))
}

pub fn malformed(error: impl ToString) -> String {
    format!("it is malformed ({})", shown(&error.to_string()))
}

pub fn encode<T: Serialize>(value: &T) -> Result<AttributeValue, LedgerError> {
    serde_dynamo::to_attribute_value(value).map_err(unencodable)
}

pub fn unencodable(error: impl ToString) -> LedgerError {
    let subject = format!("cannot encode an item: {}", shown(&error.to_string()));
    LedgerError::Unavailable(Diagnostic::new(subject, "report this as a bug"))
}

pub fn sort_key(item: &Item) -> &str {
    item.get("sk").and_then(|key| key.as_s().ok()).map_or("", String::as_str)
}

pub fn check_version(item: &Item) -> Result<(), String> {
    format(item, VERSION).map(drop)
}

/// The item's format, if it is no later than `newest`.
pub fn format(item: &Item, newest: u64) -> Result<u64, String> {
    match read_number(item, "v")? {
        0 => Err("`v` is 0, which is no format".into()),
        known if known <= newest => Ok(known),
        newer => Err(format!("it is in format {newer}, from a newer release; this one reads format {newest}")),
    }
}

pub fn read_number<T: FromStr>(item: &Item, name: &str) -> Result<T, String> {
    let number = item.get(name).and_then(|value| value.as_n().ok()?.parse().ok());
    number.ok_or_else(|| format!("`{name}` is missing or not a whole number"))
}

pub fn take_binary(item: &mut Item, name: &str) -> Result<Vec<u8>, String> {
    match item.remove(name) {
        Some(AttributeValue::B(bytes)) => Ok(bytes.into_inner()),
        _ => Err(format!("`{name}` is missing or not binary")),
    }
}

pub fn take<T: DeserializeOwned>(item: &mut Item, name: &str) -> Result<T, String> {
    let value = item.remove(name).ok_or_else(|| format!("`{name}` is missing"))?;
    serde_dynamo::from_attribute_value(value).map_err(malformed)
}
