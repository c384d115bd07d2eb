//! Listing in ranges, on a store of bare keys in pages of 100.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use futures::FutureExt;

use super::*;
use crate::store::{Cursor, Depth, Kind, Page};

const PAGE: usize = 100;
const KEYS: usize = 10_000;

/// What a store does when it is told to begin after a key.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Start {
    After,
    At,
    Ignored,
    /// It lists nothing unless it has that key.
    OnlyKnown,
}

struct Keys {
    /// In the store's order. A cursor is a place in it.
    keys: Vec<String>,
    start: Start,
    requests: AtomicUsize,
}

impl Keys {
    fn sorted(name: impl FnMut(usize) -> String, start: Start) -> Self {
        let mut keys = Vec::from_iter((0..KEYS).map(name).map(|name| format!("p/{name}")));
        keys.sort();
        Self { keys, start, requests: 0.into() }
    }

    /// Every key that a listing 32 wide shows, and how many rounds it took.
    fn list_all(&self) -> (Vec<String>, usize) {
        let (splitter, mut parts, mut keys) =
            (Splitter::new(self, Order::default(), Cuts::default()), vec![Part::default()], Vec::new());
        for round in 1.. {
            splitter.offer(32_usize.saturating_sub(parts.len()), 32);
            for part in Vec::from_iter(parts.drain(..parts.len().min(32))) {
                let PartRead::Page { entries, rest } = splitter.read("p/", part).now_or_never().unwrap().unwrap()
                else {
                    (parts, keys) = (vec![Part::default()], Vec::new());
                    break;
                };
                keys.extend(entries.into_iter().map(|entry| entry.key));
                parts.extend(rest);
            }
            if parts.is_empty() {
                keys.sort();
                return (keys, round);
            }
        }
        unreachable!()
    }
}

#[async_trait]
impl Store for Keys {
    async fn list(&self, _: &str, _: Depth, from: Option<&Cursor>) -> Result<Page, StoreError> {
        self.requests.fetch_add(1, Relaxed);
        let first = |is_due: &dyn Fn(&String) -> bool| self.keys.iter().position(is_due).unwrap_or(KEYS);
        let start = match (from, self.start) {
            (Some(from), _) if !from.is_key => from.token.parse().unwrap(),
            (None, _) | (_, Start::Ignored) => 0,
            (Some(from), Start::After) => first(&|key| *key > from.token),
            (Some(from), Start::At) => first(&|key| *key >= from.token),
            (Some(from), Start::OnlyKnown) => first(&|key| *key == from.token) + 1,
        };
        let entry = |key: &String| Entry::new(key.clone(), Kind::Fixed, 0, None);
        let next = (start + PAGE < KEYS).then(|| Cursor::new((start + PAGE).to_string(), None));
        Ok(Page { entries: self.keys.iter().skip(start).take(PAGE).map(entry).collect(), next, ..Page::default() })
    }

    fn lists_in_order(&self) -> bool {
        true
    }

    async fn uploads(&self, _: &str, _: Option<&Cursor>) -> Result<Page, StoreError> {
        unreachable!()
    }

    async fn delete(&self, _: &[&Entry]) -> Vec<(usize, StoreError)> {
        unreachable!()
    }
}

fn hex(seed: usize) -> String {
    format!("{:032x}", fastrand::Rng::with_seed(seed as u64).u128(..))
}

#[test]
fn whatever_the_names_every_key_is_listed_once_in_a_fraction_of_the_rounds() {
    let text = |n: usize, draw: fn(&mut fastrand::Rng) -> char| {
        let mut random = fastrand::Rng::with_seed(n as u64);
        String::from_iter((0..12).map(|_| draw(&mut random)))
    };
    let families: [(&str, &dyn Fn(usize) -> String); 12] = [
        ("Impala's", &|n| format!("impala-scratch-{}", hex(n))),
        ("a marker first", &|n| if n == 0 { String::new() } else { format!("impala-scratch-{}", hex(n)) }),
        ("padded", &|n| format!("part-{n:09}.data")),
        ("not padded", &|n| format!("f{n}")),
        ("Trino's", &|n| format!("{}/{}_{}.data", n % 3, n / 30, n / 3 % 10)),
        ("StarRocks'", &|n| format!("{}{:x}-hash-join-build-{}-{}", hex(0), n % 8, n % 5, n / 40)),
        ("numbered directories", &|n| format!("d{:02}/f{:04}", n / 200, n % 200)),
        ("random directories", &|n| format!("{}/impala-scratch-{}", hex(n / 200), hex(n))),
        ("lettered directories", &|n| format!("{}/{n}", char::from(b'a' + (n % 26) as u8))),
        ("outliers", &|n| if n < 2 { ["!", "~"][n].into() } else { format!("{}{n:07}", "m".repeat(900)) }),
        ("any letters", &|n| text(n, fastrand::Rng::alphanumeric)),
        ("beyond ASCII", &|n| text(n, |random| random.char('一'..='龥'))),
    ];
    let mut slow = Vec::new();
    for (family, name) in families {
        let store = Keys::sorted(name, Start::After);
        let ((keys, rounds), requests) = (store.list_all(), store.requests.into_inner());
        assert!(keys == store.keys, "{family}");
        println!("{family}: {rounds} rounds, {requests} requests");
        slow.extend((rounds > KEYS / PAGE / 4 || requests > 4 * KEYS / PAGE).then_some(family));
    }
    assert_eq!(slow, [""; 0]);
}

#[test]
fn a_store_that_cannot_begin_after_a_key_is_listed_whole_for_a_few_requests_more() {
    for start in [Start::At, Start::Ignored, Start::OnlyKnown] {
        let store = Keys::sorted(hex, start);
        assert!(store.list_all().0 == store.keys, "{start:?}");
        assert!(start == Start::At || store.requests.into_inner() < KEYS / PAGE + 15, "{start:?}");
    }
}

#[test]
fn a_store_that_lists_out_of_order_is_listed_again_in_one_piece() {
    let disorders: [fn(&mut [String]); 3] =
        [<[_]>::reverse, |keys| keys[5000..].rotate_left(2500), |keys| keys.swap(3000, 9000)];
    for disorder in disorders {
        let mut store = Keys::sorted(hex, Start::After);
        let all = store.keys.clone();
        disorder(&mut store.keys);
        assert!(store.list_all().0 == all);
    }
}
