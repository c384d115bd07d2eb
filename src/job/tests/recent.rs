//! When a one-shot sweep's scan stands for the deleter's own listing. Here a root of over 4 entries is not small.

use super::one_shot::anything;
use super::*;

fn two_prefixes() -> Bench {
    Bench::with(&[files("h/e/a/", 6), files("h/e/b/", 5), vec!["h/e/b/x.marker".into()]].concat())
}

fn wait_before(bench: &Bench, nth: usize, call: &'static str, wait: Duration) {
    let clock = bench.clock.clone();
    bench.before(nth, call, move |_| {
        clock.advance(wait);
        Ok(())
    });
}

#[test]
fn a_scan_of_the_last_five_seconds_serves_and_an_older_one_does_not() {
    for (wait, listed_again) in [(5, 0), (6, 3)] {
        let bench = two_prefixes();
        wait_before(&bench, 3, "list h/", wait * SECOND);
        let freed: Size = bench.once(&anything).unwrap().prefixes.iter().map(|prefix| prefix.freed).sum();
        assert_eq!((bench.calls("list h/e/").len(), bench.keys()), (listed_again, vec![]));
        assert_eq!(freed, Size { objects: 12, bytes: 120 });
    }
}

#[test]
fn what_has_waited_its_turn_for_long_is_listed_again_and_kept_for_a_new_write() {
    let mut bench = Bench::with(&[files("h/e/a/", 12), files("h/e/z/", 12)].concat());
    bench.options.max_delete_rate = 100;
    let clock = bench.clock.clone();
    bench.before(1, "delete", move |shelf| {
        clock.advance(6 * SECOND);
        shelf.put("h/e/z/new", minute(10));
        Ok(())
    });
    bench.once(&anything).unwrap();
    assert_eq!((bench.calls("list h/e/a"), bench.keys().len()), (vec![], 13));
}

#[test]
fn a_small_root_and_a_prefix_with_an_upload_are_listed_again() {
    for keys in [files("h/e/a/", 4), [files("h/e/a/", 6), vec!["h/e/a/x.upload".into()]].concat()] {
        let bench = Bench::with(&keys);
        bench.once(&anything).unwrap();
        assert!(!bench.calls("list h/e/a/").is_empty() && bench.keys().is_empty());
    }
}

#[test]
fn a_large_prefix_is_always_checked_again() {
    let bench = Bench::with(&files("h/e/q/", 16));
    bench.write_before(1, "list h/e/q/", "h/e/q/zz", minute(10));
    bench.once(&anything).unwrap();
    assert_eq!(bench.keys().len(), 17);
}
