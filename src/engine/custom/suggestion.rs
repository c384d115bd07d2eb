//! A pattern of files for the keys that a listing shows. It is only ever shown: the operator must give it.

use std::collections::BTreeMap;

use crate::domain::prefix::Scope;
use crate::domain::text::is_unprintable;

/// Keys of more shapes than this are not the work of one program.
const MOST_SHAPES: usize = 8;

/// What all keys of one shape have between two punctuation marks. Each class holds those before it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Word {
    Fixed(String),
    Digits,
    Hex,
    Any,
}

impl Word {
    fn class_of(word: &str) -> Self {
        if word.bytes().all(|b| b.is_ascii_digit()) {
            Self::Digits
        } else if word.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')) {
            Self::Hex
        } else {
            Self::Any
        }
    }

    fn new(word: &str) -> Self {
        if word.bytes().any(|b| b.is_ascii_digit()) { Self::class_of(word) } else { Self::Fixed(word.into()) }
    }

    fn widen(&mut self, word: &str) {
        *self = match &*self {
            Self::Fixed(fixed) if fixed == word => return,
            Self::Fixed(fixed) => Self::class_of(fixed).max(Self::class_of(word)),
            class => class.clone().max(Self::class_of(word)),
        };
    }

    fn pattern(&self) -> &str {
        match self {
            Self::Fixed(word) => word,
            Self::Digits => "[0-9]+",
            Self::Hex => "[0-9a-f]+",
            Self::Any => "[0-9A-Za-z]+",
        }
    }
}

#[derive(Debug, Default)]
pub struct Suggestion {
    /// The words of the keys, by the punctuation around them.
    shapes: BTreeMap<Vec<String>, Vec<Word>>,
    /// The first key that the layout refuses even with no pattern, such as a table's.
    pub unexpected_key: Option<String>,
}

impl Suggestion {
    pub fn add(&mut self, scope: &Scope, key: &str) {
        let Some(prefix) = scope.prefix_of(key) else { return };
        let (name, rest) = (&prefix.key()[scope.root.path().len()..], &key[prefix.key().len()..]);
        if self.unexpected_key.is_none() && !scope.layout.fits(name, rest) {
            self.unexpected_key = Some(key.into());
        }
        if rest.is_empty() || rest.contains(is_unprintable) || self.shapes.len() > MOST_SHAPES {
            return;
        }
        let (mut marks, mut words) = (vec![String::new()], Vec::new());
        for run in rest.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
            let text = String::from_utf8_lossy(run);
            if run[0].is_ascii_alphanumeric() {
                words.push(text);
                marks.push(String::new());
            } else if let Some(last) = marks.last_mut() {
                *last = text.into_owned();
            }
        }
        let known = self.shapes.entry(marks).or_insert_with(|| words.iter().map(|word| Word::new(word)).collect());
        for (known, word) in known.iter_mut().zip(&words) {
            known.widen(word);
        }
    }

    /// `None` if there was no key, or they have too little in common, or some are a table's.
    pub fn pattern(&self) -> Option<String> {
        if self.shapes.is_empty() || self.shapes.len() > MOST_SHAPES || self.unexpected_key.is_some() {
            return None;
        }
        let mut shapes = Vec::new();
        for (marks, words) in &self.shapes {
            let mut shape = String::new();
            for (index, mark) in marks.iter().enumerate() {
                shape += &regex::escape(mark).replace(r"\-", "-");
                shape += words.get(index).map_or("", Word::pattern);
            }
            shapes.push(shape);
        }
        Some(shapes.join("|"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::prefix::Root;
    use crate::engine::registry::Engine;

    const LAYOUT: &str = "(?<query>[^/]+)/";

    /// The pattern, which must describe every key.
    fn suggested(keys: &[&str]) -> Option<String> {
        let scope = |files| Scope {
            root: Root::s3("lake", "spill").unwrap(),
            layout: Engine::named("impala").unwrap().with_keys(Some(LAYOUT), files).unwrap().layout,
        };
        let (keys, mut suggestion) = (keys.iter().map(|key| format!("spill/{key}")), Suggestion::default());
        let undescribed = scope(None);
        keys.clone().for_each(|key| suggestion.add(&undescribed, &key));
        let pattern = suggestion.pattern()?;
        let described = scope(Some(&pattern));
        keys.for_each(|key| assert!(described.fits(&described.prefix_of(&key).unwrap(), &key), "{pattern}: {key}"));
        Some(pattern)
    }

    #[test]
    fn words_that_stay_the_same_are_kept_and_the_others_get_their_narrowest_class() {
        assert_eq!(suggested(&["a/sort-3-0/0", "b/sort-12-1/7"]).unwrap(), "sort-[0-9]+-[0-9]+/[0-9]+");
        assert_eq!(suggested(&["a/sort.12", "a/join.ab", "a/"]).unwrap(), r"[0-9A-Za-z]+\.[0-9a-f]+");
        assert_eq!(suggested(&["a/run/", "a/run/(é)1"]).unwrap(), r"run/|run/\(é\)[0-9]+");
    }

    #[test]
    fn nothing_is_suggested_beside_a_table_or_for_keys_that_have_nothing_in_common() {
        for table in [
            "t/0.parquet",
            "t/day=1/0",
            "t/orders.csv.gz",
            "t/part-00000",
            "t/000000_0",
            "t/a-b_1_data.0.",
            "t/0/committed",
        ] {
            assert_eq!(suggested(&["a/sort/0", table]), None, "{table}");
        }
        let many = Vec::from_iter((1..20).map(|marks| format!("a/x{}", "-".repeat(marks))));
        assert_eq!(suggested(&Vec::from_iter(many.iter().map(String::as_str))), None);
        assert_eq!(suggested(&["a/"]), None);
    }
}
