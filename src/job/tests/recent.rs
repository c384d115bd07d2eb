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
        let freed: Size = bench.once(&anything).unwrap().prefixes.iter().map(|prefix| prefix.deleted).sum();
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
        shelf.put("h/e/z/new", minute(15));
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

/// Here a check of over 120 entries is long. The clock moves on during the scan, and `late` is written after it.
fn sweep_of_large(keys: &[String], wait: u32, late: Option<&'static str>) -> Bench {
    let bench = Bench::with(keys);
    let (clock, mut calls) = (bench.clock.clone(), 0);
    *bench.store.hook.lock().unwrap() = Some(Box::new(move |call, shelf| {
        calls += usize::from(call.starts_with("uploads"));
        if call.starts_with("uploads") && calls == 1 {
            clock.advance(wait * SECOND);
        }
        if let Some(key) = late.filter(|_| call.starts_with("uploads") && calls == 2) {
            shelf.put(key, minute(15));
        }
        Ok(())
    }));
    bench.once(&anything).unwrap();
    bench
}

#[test]
fn a_large_prefix_is_checked_again_if_that_is_quick_or_its_scan_is_old_or_showed_an_upload() {
    for (count, wait, upload) in [(16, 0, None), (120, 0, None), (200, 6, None), (200, 0, Some("h/e/q/x.upload"))] {
        let keys = [files("h/e/q/", count), Vec::from_iter(upload.map(Into::into))].concat();
        assert_eq!(sweep_of_large(&keys, wait, Some("h/e/q/zz")).keys().len(), keys.len() + 1);
    }
}

#[test]
fn a_new_scan_stands_for_a_long_check() {
    let [new, old] = [5, 6].map(|wait| sweep_of_large(&files("h/e/q/", 121), wait, None));
    assert_eq!([new.keys().len(), old.keys().len()], [0, 0]);
    assert!(new.pages() + 121 / 4 <= old.pages(), "{} and {}", new.pages(), old.pages());
}

#[test]
fn the_delete_after_such_a_scan_still_stops_at_a_newer_write() {
    let keys = sweep_of_large(&files("h/e/q/", 200), 0, Some("h/e/q/!")).keys();
    assert!(keys.len() > 100 && keys[0] == "h/e/q/!", "{keys:?}");
}
