//! Query ids.

use std::cmp::Ordering;
use std::fmt::{self, Debug, Display};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::text::Escaped;

/// A query's id, spelled as the engine's own UI spells it.
///
/// Ids that differ only in case, in leading zeros, or in `:`, `_` and `-` are equal: a spelling must never hide a
/// running query.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub struct QueryId {
    /// The spelling, and then what is compared. Ids are compared far more often than they are made.
    text: Arc<str>,
    spelled_length: usize,
}

impl QueryId {
    /// Takes the spelling as it is. Text from outside goes through `Layout::query_id` instead.
    pub fn new(spelled: &str) -> Self {
        let mut text = String::with_capacity(2 * spelled.len());
        text.push_str(spelled);
        for (index, part) in spelled.split([':', '_', '-']).enumerate() {
            if index > 0 {
                text.push(':');
            }
            text.push_str(part.trim_start_matches('0'));
        }
        text[spelled.len()..].make_ascii_lowercase();
        Self { text: text.into(), spelled_length: spelled.len() }
    }

    pub fn as_str(&self) -> &str {
        &self.text[..self.spelled_length]
    }

    fn folded(&self) -> &[u8] {
        &self.text.as_bytes()[self.spelled_length..]
    }
}

impl From<String> for QueryId {
    fn from(spelled: String) -> Self {
        Self::new(&spelled)
    }
}

impl Serialize for QueryId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl Debug for QueryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("QueryId").field(&self.as_str()).finish()
    }
}

impl Ord for QueryId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl Hash for QueryId {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.folded().hash(hasher);
    }
}

impl PartialOrd for QueryId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for QueryId {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for QueryId {}

impl Display for QueryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&Escaped(self.as_str()), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_padding_and_separators_do_not_tell_queries_apart() {
        assert_eq!(QueryId::new("AB_cd"), QueryId::new("ab:CD"));
        assert_eq!(QueryId::new("ab-cd"), QueryId::new("ab:cd"));
        assert_eq!(QueryId::new("00a1-0b2"), QueryId::new("a1-b2"));
        assert_ne!(QueryId::new("a10-b2"), QueryId::new("a1-b2"));
        assert_ne!(QueryId::new("a:bcd"), QueryId::new("ab:cd"));
    }
}
