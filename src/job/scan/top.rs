//! Which listings cover the scratch at the top of a bucket, and pass through no other directory.
//!
//! The names under a key prefix are sorted by their next character. A branch that holds only scratch is listed whole.
//! One that also holds another directory is listed by name again, from a longer key prefix.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::domain::prefix::{Scope, common_key_prefix};
use crate::store::Depth;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Branches {
    /// What the directories of scratch in each branch begin with.
    scratch: BTreeMap<char, String>,
    shared: BTreeSet<char>,
}

impl Branches {
    pub fn is_empty(&self) -> bool {
        self.scratch.is_empty() && self.shared.is_empty()
    }

    pub fn add(&mut self, scope: &Scope, key_prefix: &str, directories: &[String]) {
        for directory in directories {
            let Some(branch) = directory.strip_prefix(key_prefix).and_then(|rest| rest.chars().next()) else {
                continue;
            };
            if scope.prefix_of(directory).is_some() {
                let common = self.scratch.entry(branch).or_insert_with(|| directory.clone());
                common.truncate(common_key_prefix(directory, common).len());
            } else if branch.is_ascii() {
                // The names of scratch are ASCII, and leaving out the rest keeps this set small.
                self.shared.insert(branch);
            }
        }
    }

    /// What to list next, once all names under the key prefix have been added.
    pub fn listings(self) -> impl Iterator<Item = (String, Depth)> {
        self.scratch.into_iter().map(move |(branch, key_prefix)| {
            let is_alone = key_prefix.ends_with('/') || !self.shared.contains(&branch);
            (key_prefix, if is_alone { Depth::All } else { Depth::Children })
        })
    }
}
