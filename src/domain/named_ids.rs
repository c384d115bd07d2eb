//! Finds query ids where a custom layout does not expect them: elsewhere in a key, or cut off in a file.

use std::collections::{BTreeMap, BTreeSet};

use super::id::QueryId;

/// Some queries, to be looked for anywhere in a key.
#[derive(Debug, Default)]
pub struct IdFinder {
    by_words: BTreeMap<Vec<String>, QueryId>,
    /// How many words the ids have.
    lengths: BTreeSet<usize>,
}

/// The runs of letters and digits. As in a `QueryId`, neither case nor leading zeros count.
fn words(text: &str) -> Vec<String> {
    let runs = text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty());
    runs.map(|run| run.trim_start_matches('0').to_ascii_lowercase()).collect()
}

impl IdFinder {
    pub fn new<'q>(queries: impl IntoIterator<Item = &'q QueryId>) -> Self {
        let mut finder = Self::default();
        for query in queries {
            let words = words(query.as_str());
            if !words.is_empty() {
                finder.lengths.insert(words.len());
                finder.by_words.insert(words, query.clone());
            }
        }
        finder
    }

    /// One of the queries, other than the key's `own`, whose id stands in the key between any punctuation.
    pub fn find_in(&self, key: &str, own: &QueryId) -> Option<&QueryId> {
        if self.by_words.is_empty() {
            return None;
        }
        let words = words(key);
        let runs = self.lengths.iter().flat_map(|&length| words.windows(length));
        runs.filter_map(|run| self.by_words.get(run)).find(|&query| query != own)
    }
}

/// Without an ellipsis at either end, and in one case and with one separator.
fn letters(id: &QueryId) -> Vec<u8> {
    let bare = id.as_str().trim_matches(|c: char| !c.is_alphanumeric());
    bare.bytes().map(|b| if matches!(b, b'_' | b'-') { b':' } else { b.to_ascii_lowercase() }).collect()
}

/// Each of the `tracked` queries whose id begins or ends with a listed id that is no tracked query's, with that id.
/// Where ids differ in length, nothing else shows that one was cut off when it was copied.
pub fn cut_off(listed: &BTreeSet<QueryId>, tracked: &BTreeSet<QueryId>) -> BTreeMap<QueryId, QueryId> {
    let pieces: BTreeMap<Vec<u8>, &QueryId> = listed.difference(tracked).map(|id| (letters(id), id)).collect();
    let lengths: BTreeSet<usize> = pieces.keys().map(Vec::len).filter(|&length| length > 0).collect();
    let mut found = BTreeMap::new();
    for query in tracked.difference(listed) {
        let whole = letters(query);
        let mut ends =
            lengths.range(..=whole.len()).flat_map(|&length| [&whole[..length], &whole[whole.len() - length..]]);
        if let Some(&piece) = ends.find_map(|end| pieces.get(end)) {
            found.insert(query.clone(), piece.clone());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(spelled: &[&str]) -> BTreeSet<QueryId> {
        spelled.iter().map(|id| QueryId::new(id)).collect()
    }

    #[test]
    fn an_id_is_found_at_any_depth_in_any_spelling_but_not_inside_a_longer_word() {
        let finder = IdFinder::new(&ids(&["9f2c-a3c9", "job.7", "own", "…"]));
        let found = |key| finder.find_in(key, &QueryId::new("own")).map(QueryId::as_str);
        for key in ["9f2c-a3c9/0", "be/9F2C_00a3c9/sort/0", "q/spill-9f2c:a3c9.tmp"] {
            assert_eq!(found(key), Some("9f2c-a3c9"), "{key}");
        }
        assert_eq!(found("own/job.7/b"), Some("job.7"));
        for key in ["19f2c-a3c9/0", "9f2c-a3c90/0", "9f2c/x/a3c9", "job.70", ""] {
            assert_eq!(found(key), None, "{key}");
        }
    }

    #[test]
    fn an_id_that_names_no_scratch_stands_for_each_id_that_it_begins_or_ends() {
        let tracked = ids(&["9f2c-a3c9", "9f2c-a3d0", "77-b", "job-1", "job-10"]);
        let kept = |listed: &[&str]| Vec::from_iter(cut_off(&ids(listed), &tracked).keys().map(ToString::to_string));
        assert_eq!(kept(&["9F2C_a3"]), ["9f2c-a3c9", "9f2c-a3d0"]);
        assert_eq!(kept(&["9f2c-a3c…"]), ["9f2c-a3c9"]);
        assert_eq!(kept(&["2c-a3d0", "..."]), ["9f2c-a3d0"]);
        assert_eq!(kept(&["job-1", "other"]), [""; 0], "an id that has scratch is whole");
    }
}
