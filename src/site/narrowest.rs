//! The narrowest `ScratchRoots` that holds some roots, and that the template accepts.

use std::collections::BTreeSet;

use super::allowed_roots::{AllowedRoots, begins_with};
use crate::domain::BadInput;
use crate::domain::prefix::Root;
use crate::domain::text::{is_unprintable, some_of};

/// As in the template's `AllowedPattern`.
const MOST_ENTRIES: usize = 6;
const MOST_DIRECTORIES: usize = 4;
/// No table lies below a directory of this name, so a `*` before it is harmless.
const IMPALAS: &str = "/impala-scratch/";

/// A bucket and a pattern.
type Entry = (String, String);

/// Each root is an entry of its own, if they are few enough. Otherwise those that are most alike share one.
pub fn narrowest<'r>(roots: impl IntoIterator<Item = &'r Root>) -> Result<AllowedRoots, BadInput> {
    let entry = |root: &Root| (root.bucket().unwrap_or_default().to_owned(), acceptable(root.path()));
    let mut entries: BTreeSet<Entry> = roots.into_iter().map(entry).collect();
    while entries.len() > MOST_ENTRIES {
        let Some(shared) = narrowest_shared(&entries) else {
            let places = some_of(entries.iter().map(|(bucket, pattern)| format!("{bucket}/{pattern}")), 10);
            return Err(BadInput(format!(
                "a stack takes {MOST_ENTRIES} entries in ScratchRoots, and no two of these can share one that leaves \
                 other data out ({places}): split the sites between two stacks"
            )));
        };
        entries.retain(|(bucket, pattern)| *bucket != shared.0 || !begins_with(pattern, &shared.1));
        entries.insert(shared);
    }
    let list = Vec::from_iter(entries.iter().map(|(bucket, pattern)| format!("{bucket}/{pattern}")));
    AllowedRoots::parse(&list.join(","))
}

/// A `*` stands for each character that the template refuses, and for each slash that is one too many.
fn acceptable(pattern: &str) -> String {
    let plain = pattern.replace(|c| "?$:,@\\\"'".contains(c) || is_unprintable(c), "*");
    let names = Vec::from_iter(plain.split_terminator('/'));
    if names.len() <= MOST_DIRECTORIES {
        return plain;
    }
    format!("{}/{}/{}/{}/", names[0], names[1], names[2..names.len() - 1].join("*"), names[names.len() - 1])
}

/// Of the patterns that two entries could share. Those that are next to each other, read forwards or backwards, are
/// the most alike.
fn narrowest_shared(entries: &BTreeSet<Entry>) -> Option<Entry> {
    let forwards = Vec::from_iter(entries);
    let mut backwards = forwards.clone();
    backwards.sort_by_cached_key(|(bucket, pattern)| (bucket, pattern.bytes().rev().collect::<Vec<u8>>()));
    let pairs = forwards.windows(2).chain(backwards.windows(2)).filter(|pair| pair[0].0 == pair[1].0);
    let shared = pairs.filter_map(|pair| Some((pair[0].0.clone(), shared_pattern(&pair[0].1, &pair[1].1)?)));
    shared.max_by_key(|(_, pattern)| (pattern.ends_with(IMPALAS), pattern.replace('*', "").len()))
}

/// The words that both begin with, a `*`, and those that both end with. `None` if that would be a whole bucket.
fn shared_pattern(first: &str, second: &str) -> Option<String> {
    let (first, second) = (words(first), words(second));
    let start = first.iter().zip(&second).take_while(|(a, b)| a == b).count();
    let end = first[start..].iter().rev().zip(second[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (before, after) = (first[..start].concat(), first[first.len() - end..].concat());
    let pattern = format!("{}*{}", before.trim_end_matches('*'), after.trim_start_matches('*'));
    (pattern.ends_with('/') && pattern.contains(char::is_alphanumeric)).then(|| acceptable(&pattern))
}

/// Runs of letters, runs of digits, and each other character alone.
fn words(pattern: &str) -> Vec<String> {
    let is_same_word = |a: &char, b: &char| a.is_alphabetic() && b.is_alphabetic() || a.is_numeric() && b.is_numeric();
    Vec::from_iter(pattern.chars()).chunk_by(is_same_word).map(String::from_iter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(places: &[impl AsRef<str>]) -> Result<String, String> {
        let root = |place: &str| place.split_once('/').map(|(bucket, path)| Root::s3(bucket, path).unwrap()).unwrap();
        let roots = Vec::from_iter(places.iter().map(|place| root(place.as_ref())));
        let allowed = narrowest(&roots).map_err(|why| why.0)?;
        assert!(roots.iter().all(|root| allowed.holds(root)), "{allowed}");
        Ok(allowed.to_string())
    }

    #[test]
    fn a_few_roots_are_named_exactly_and_a_deep_or_odd_one_as_nearly_as_the_template_allows() {
        assert_eq!(bound(&["dwh/etl/impala-scratch", "spool/"]).unwrap(), "dwh/etl/impala-scratch/,spool/");
        assert_eq!(bound(&["dwh/a/b/c/d/e/impala-scratch"]).unwrap(), "dwh/a/b/c*d*e/impala-scratch/");
        assert_eq!(bound(&["dwh/me@corp/$x"]).unwrap(), "dwh/me*corp/*x/");
    }

    #[test]
    fn many_roots_share_what_they_have_in_common_and_impalas_give_way_first() {
        let names = ["etl", "bi", "ml", "adhoc", "finance", "sales", "hr"];
        let mut places = Vec::from_iter(names.map(|name| format!("dwh/clusters/{name}/impala-scratch")));
        places.extend(["dwh/a/long/path/of-trino-1".into(), "dwh/a/long/path/of-trino-2".into()]);
        assert_eq!(
            bound(&places).unwrap(),
            "dwh/a/long/path/of-trino-1/,dwh/a/long/path/of-trino-2/,dwh/clusters/*/impala-scratch/"
        );
        assert_eq!(bound(&Vec::from_iter((1..=12).map(|n| format!("dwh/trino-{n}")))).unwrap(), "dwh/trino-*/");
    }

    #[test]
    fn roots_that_could_share_only_a_whole_bucket_or_none_are_refused() {
        for places in
            [('a'..='g').map(|c| format!("dwh/{c}")).collect(), Vec::from_iter((1..=7).map(|n| format!("dw{n}/x")))]
        {
            assert!(bound(&places).unwrap_err().contains("two stacks"));
        }
    }

    #[test]
    fn whatever_the_paths_the_template_accepts_the_result() {
        let template = include_str!("../../template.yaml");
        let entries = r"([A-Za-z0-9][\w.-]{2,62}/([^/?$:,@]+/){0,4}(,|$)){0,6}$";
        assert!(template.contains(entries));
        let accepted = regex::Regex::new(&format!("(?-u:^){}", entries.replace(r"\w", "A-Za-z0-9_"))).unwrap();
        let (mut dice, names) = (fastrand::Rng::with_seed(1), ["a", "b", "a1", "a2", "a-b", "é", "x y", "p@q", "*"]);
        for _ in 0..500 {
            let path =
                |dice: &mut fastrand::Rng| Vec::from_iter((0..dice.u8(1..8)).map(|_| dice.choice(names).unwrap()));
            let place = |_| format!("dwh/{}/impala-scratch", path(&mut dice).join("/"));
            let found = bound(&Vec::from_iter((0..20).map(place))).unwrap();
            assert!(
                accepted.is_match(&found) && found.split(',').all(|entry| entry.ends_with("impala-scratch/")),
                "{found}"
            );
        }
    }
}
