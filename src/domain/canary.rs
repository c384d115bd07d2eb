//! The one object that `doctor --canary` writes. It lies in a directory of its own, which no layout is asked about, so
//! it is in no prefix and tells nothing of any writer.

use super::prefix::{Place, Scope};

/// Only a [`Scope`] makes one, so whoever deletes its key deletes nothing else.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Canary(String);

impl Canary {
    pub fn new(scope: &Scope, mut random: u128) -> Self {
        let mut digit = || {
            random = random.rotate_left(4);
            char::from_digit(random as u32 % 16, 16).unwrap_or('0')
        };
        let name: String = scope.layout.canary_shape().chars().map(|c| if c == '?' { digit() } else { c }).collect();
        Self([scope.root.path(), &name].concat())
    }

    pub fn of_key(scope: &Scope, key: &str) -> Option<Self> {
        (scope.locate(key) == Place::Canary && !key.ends_with('/')).then(|| Self(key.into()))
    }

    /// What the keys of all the root's canaries begin with.
    pub fn key_prefix(scope: &Scope) -> String {
        [scope.root.path(), scope.layout.canary_shape().split('?').next().unwrap_or_default()].concat()
    }

    pub fn key(&self) -> &str {
        &self.0
    }

    pub fn directory(&self) -> &str {
        self.0.trim_end_matches(|c| c != '/')
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::prefix::Root;
    use crate::engine::registry::Engine;

    fn scopes() -> Vec<Scope> {
        let takes_anything = Engine::named("impala").unwrap().with_keys(Some("(?<query>[^/]+)/"), None).unwrap();
        let engines = ["impala", "trino", "starrocks", "doris"].map(|name| Engine::named(name).unwrap());
        let scope = |engine: Engine| Scope { root: Root::s3("lake", "spill").unwrap(), layout: engine.layout };
        engines.into_iter().chain([takes_anything]).map(scope).collect()
    }

    #[test]
    fn nothing_in_a_canarys_directory_is_in_a_prefix_whatever_the_layout() {
        for scope in scopes() {
            let canary = Canary::new(&scope, 0xabc);
            assert_ne!(canary, Canary::new(&scope, 0xabc << 100));
            assert!(canary.key().starts_with(&Canary::key_prefix(&scope)));
            assert!(canary.key().ends_with("scratch-reaper-canary"), "the operator's policy goes by that");
            assert_eq!(Canary::of_key(&scope, canary.key()).as_ref(), Some(&canary));
            assert_eq!(scope.locate(canary.directory()), Place::Canary);
            assert_eq!(scope.locate(&format!("{}other", canary.directory())), Place::Foreign);
        }
    }

    #[test]
    fn no_other_key_passes_for_a_canary() {
        for scope in scopes() {
            let canary = Canary::new(&scope, 0);
            let (key, directory) = (canary.key(), canary.directory());
            for other in [
                directory.into(),
                format!("{key}/"),
                format!("{key}2"),
                format!("{directory}a/scratch-reaper-canary"),
                key.replace("spill/", "spill/host/"),
                key.replace("spill/", "other/"),
                key.replace("0000", "00G0"),
                key.replace("0000", "00000"),
            ] {
                assert_eq!(Canary::of_key(&scope, &other), None, "{other}");
            }
        }
    }
}
