//! Keys that vouch for others, which on the bench are those named `ok`.

use super::*;
use crate::domain::prefix::{Found, Layout};
use crate::domain::tests::Plain;

#[derive(Debug)]
struct Vouched;

impl Layout for Vouched {
    fn engine(&self) -> &'static str {
        "plain"
    }

    fn find(&self, below: &str) -> Option<Found> {
        Plain.find(below)
    }

    fn fits(&self, prefix: &str, rest: &str) -> bool {
        Plain.fits(prefix, rest)
    }

    fn key_test(&self) -> Option<&str> {
        None
    }

    fn voucher(&self) -> Option<&'static str> {
        Some("ok")
    }

    fn query_id(&self, word: &str) -> Option<QueryId> {
        Plain.query_id(word)
    }

    fn names_daemon(&self) -> bool {
        true
    }
}

fn vouched<K: AsRef<str>>(keys: &[K]) -> Bench {
    let mut bench = Bench::with(keys);
    bench.scope.layout = Arc::new(Vouched);
    bench
}

/// Two prefixes of the query `q`.
const QUERY: [&str; 4] = ["g/e/q/1", "g/e/q/ok", "h/e/q/1", "h/e/q/ok"];

#[test]
fn vouchers_go_in_a_batch_of_their_own_and_each_prefix_has_one_record() {
    let bench = vouched(&[&QUERY[..], &["h/e/q/not-ok"]].concat());
    assert_eq!(bench.outcomes(), [Outcome::Deleted, Outcome::Deleted]);
    assert_eq!(bench.calls("delete"), ["delete g/e/q/ok h/e/q/ok", "delete g/e/q/1 h/e/q/1 h/e/q/not-ok"]);
    assert_eq!((bench.acts(), bench.rows()), (vec![(Act::Delete, 2), (Act::Delete, 3)], vec![]));
}

#[test]
fn a_sweep_that_stops_after_the_vouchers_records_what_is_left_and_the_next_lists_only_for_the_data() {
    let mut bench = vouched(&QUERY);
    bench.stop_before(1, "delete");
    assert!(bench.sweep().partly_deleted().is_some());
    assert_eq!(bench.acts()[2..], [(Act::Unfinished, 1); 2]);
    (bench.stop, *bench.store.hook.lock().unwrap()) = (Stop::default(), None);
    bench.sweep();
    assert_eq!((bench.keys(), bench.pages()), (vec![], 1));
}

#[test]
fn a_voucher_that_is_written_later_voids_the_note_that_there_was_none() {
    let mut bench = vouched(&QUERY);
    bench.stop_before(1, "delete");
    bench.sweep();
    (bench.stop, *bench.store.hook.lock().unwrap()) = (Stop::default(), None);
    bench.shelf().put("h/e/q/ok", minute(10));
    now(bench.ledger.touch(&scope().prefix_of("root/h/e/q/").unwrap(), minute(10))).unwrap();
    bench.pass(10);
    bench.sweep();
    assert_eq!(bench.calls("delete"), ["delete h/e/q/ok", "delete g/e/q/1 h/e/q/1"]);
}

#[test]
fn a_query_stays_whole_while_a_part_of_it_is_held() {
    let bench = vouched(&QUERY);
    let on_host = Hold { target: HoldTarget::Host("g".into()), at: minute(0), until: None };
    change(&bench.ledger, |controls: &mut Controls| controls.orders.holds = vec![on_host.clone()]);
    let report = bench.sweep();
    assert_eq!((bench.keys().len(), &report.roots[0].deletes.held_back), (4, &[QueryId::new("q")].into()));
}

#[test]
fn a_query_that_only_events_have_shown_is_measured_before_the_limit_lets_its_vouchers_go() {
    for (most, left) in [(39, 4), (40, 0)] {
        let mut bench = vouched(&NONE);
        bench.options.max_delete_bytes = Some(most);
        QUERY.iter().for_each(|key| bench.shelf().put(key, minute(0)));
        ["g/e/q/", "h/e/q/"].into_iter().for_each(|prefix| bench.track(prefix));
        let overrun = bench.sweep().roots[0].deletes.overrun;
        assert_eq!((bench.keys().len(), overrun.map(|overrun| overrun.wanted)), (left, (left > 0).then_some(40)));
    }
}

#[test]
fn a_prefix_that_grows_between_the_passes_is_recorded_again() {
    let bench = vouched(&["h/e/q/1", "h/e/q/ok"]);
    bench.write_before(1, "delete", "h/e/q/2", minute(0));
    bench.sweep();
    assert_eq!((bench.keys(), bench.counter.records.lock().unwrap().len()), (vec![], 2));
}

#[test]
fn a_prefix_too_large_to_hold_loses_its_vouchers_first_too() {
    let bench = vouched(&[files("h/e/q/", 20), vec!["h/e/q/05/ok".into(), "h/e/q/ok".into()]].concat());
    assert_eq!(bench.outcomes(), [Outcome::Deleted]);
    assert_eq!(bench.calls("delete")[..2], ["delete h/e/q/05/ok", "delete h/e/q/ok"]);
    assert_eq!((bench.keys(), bench.acts()), (vec![], vec![(Act::Delete, 22)]));
}

#[test]
fn a_voucher_that_turns_up_in_a_large_prefixs_check_or_delete_stops_its_data() {
    // The first delete takes the voucher, and the second the first page of data.
    for (nth, left) in [(1, 21), (2, 9)] {
        let bench = vouched(&[files("h/e/q/", 20), vec!["h/e/q/ok".into()]].concat());
        bench.write_before(nth, "delete", "h/e/q/17/ok", minute(0));
        assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Unfinished], left));
        assert_eq!(bench.rows()[0].notes.no_vouchers, None);
    }
}

#[test]
fn a_delete_marker_that_outlasts_the_only_voucher_is_no_new_write() {
    let bench = vouched(&["g/e/q/1", "h/e/q/ok"]);
    bench.shelf().put("h/e/q/ok.marker", minute(9));
    assert_eq!((bench.outcomes(), bench.keys()), (vec![Outcome::Deleted; 2], vec![]));
}
