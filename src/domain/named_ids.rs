//! Finds query ids where a custom layout does not expect them: elsewhere in a key, or cut off in a file.

use std::collections::{BTreeMap, BTreeSet};

use super::id::QueryId;

/// A shorter piece of an id would be found in keys by chance.
const SHORTEST_PIECE: usize = 8;

/// Some queries, to be looked for anywhere in a key.
#[derive(Debug, Default)]
pub struct IdFinder {
    by_words: BTreeMap<Vec<String>, QueryId>,
    /// How many words the ids have.
    lengths: BTreeSet<usize>,
    pieces: Pieces,
}

/// Ids that may have been cut off at either end.
#[derive(Debug, Default)]
struct Pieces {
    by_letters: BTreeMap<Vec<u8>, QueryId>,
    lengths: BTreeSet<usize>,
}

/// In one case and with one separator.
fn letters(text: &str) -> Vec<u8> {
    text.bytes().map(|b| if matches!(b, b'_' | b'-') { b':' } else { b.to_ascii_lowercase() }).collect()
}

fn unpadded(letters: &[u8]) -> &[u8] {
    &letters[letters.iter().take_while(|&&b| b == b'0').count()..]
}

impl Pieces {
    fn new<'q>(ids: impl IntoIterator<Item = &'q QueryId>, shortest: usize) -> Self {
        let pieces = ids.into_iter().map(|id| (unpadded(&letters(id.as_str())).to_vec(), id.clone()));
        let by_letters: BTreeMap<_, _> = pieces.filter(|(piece, _)| piece.len() >= shortest).collect();
        Self { lengths: by_letters.keys().map(Vec::len).collect(), by_letters }
    }

    /// One with which this name begins or ends.
    fn at_an_end_of(&self, name: &str) -> Option<&QueryId> {
        let name = letters(name);
        let name = unpadded(&name);
        let mut ends =
            self.lengths.range(..=name.len()).flat_map(|&length| [&name[..length], &name[name.len() - length..]]);
        ends.find_map(|end| self.by_letters.get(end))
    }
}

/// The runs of letters and digits. As in a `QueryId`, neither case nor leading zeros count.
fn words(text: &str) -> Vec<String> {
    let runs = text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty());
    runs.map(|run| run.trim_start_matches('0').to_ascii_lowercase()).collect()
}

impl IdFinder {
    /// Those that were `copied` by hand may be cut off.
    pub fn new<'q>(
        queries: impl IntoIterator<Item = &'q QueryId>,
        copied: impl IntoIterator<Item = &'q QueryId>,
    ) -> Self {
        let mut finder = Self { pieces: Pieces::new(copied, SHORTEST_PIECE), ..Self::default() };
        for query in queries {
            let words = words(query.as_str());
            if !words.is_empty() {
                finder.lengths.insert(words.len());
                finder.by_words.insert(words, query.clone());
            }
        }
        finder
    }

    /// One of the queries, other than the key's `own`, whose id stands in the key between any punctuation, or that
    /// begins or ends another name in it.
    pub fn find_in(&self, key: &str, own: &QueryId) -> Option<&QueryId> {
        if self.by_words.is_empty() {
            return None;
        }
        let words = words(key);
        let runs = self.lengths.iter().flat_map(|&length| words.windows(length));
        let whole = runs.filter_map(|run| self.by_words.get(run)).find(|&query| query != own);
        let mut others = key.split('/').filter(|name| !name.contains(own.as_str()));
        whole.or_else(|| others.find_map(|name| self.pieces.at_an_end_of(name)))
    }
}

/// Each of the `tracked` queries whose id begins or ends with a listed id that is no tracked query's, with that id.
/// Where ids differ in length, nothing else shows that one was cut off when it was copied.
pub fn cut_off(listed: &BTreeSet<QueryId>, tracked: &BTreeSet<QueryId>) -> BTreeMap<QueryId, QueryId> {
    let pieces = Pieces::new(listed.difference(tracked), 1);
    let whole = |query: &QueryId| Some((query.clone(), pieces.at_an_end_of(query.as_str())?.clone()));
    tracked.difference(listed).filter_map(whole).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(spelled: &[&str]) -> BTreeSet<QueryId> {
        spelled.iter().map(|id| QueryId::new(id)).collect()
    }

    #[test]
    fn an_id_is_found_at_any_depth_in_any_spelling_but_not_inside_a_longer_word() {
        let finder = IdFinder::new(&ids(&["9f2c-a3c9", "job.7", "own", "…"]), []);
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
    fn a_long_piece_of_a_copied_id_is_found_in_another_name_than_the_keys_own() {
        let copied = ids(&["9f2c41d0-a3c9", "nightly-job-1", "7"]);
        let finder = IdFinder::new(&copied, &copied);
        let found = |key| finder.find_in(key, &QueryId::new("nightly-job-10")).map(QueryId::as_str);
        assert_eq!(found("nightly-job-10/9f2c41d0-a3c95e0d/0"), Some("9f2c41d0-a3c9"));
        assert_eq!(found("nightly-job-10/77"), None);
    }

    #[test]
    fn an_id_that_names_no_scratch_stands_for_each_id_that_it_begins_or_ends() {
        let tracked = ids(&["9f2c-a3c9", "9f2c-a3d0", "0f77-b", "job-1", "job-10"]);
        let kept = |listed: &[&str]| Vec::from_iter(cut_off(&ids(listed), &tracked).keys().map(ToString::to_string));
        assert_eq!(kept(&["9F2C_a3"]), ["9f2c-a3c9", "9f2c-a3d0"]);
        assert_eq!(kept(&["f77-"]), ["0f77-b"]);
        assert_eq!(kept(&["2c-a3d0", "0"]), ["9f2c-a3d0"]);
        assert_eq!(kept(&["job-1", "other"]), [""; 0], "an id that has scratch is whole");
    }
}
