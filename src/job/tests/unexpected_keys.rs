//! Keys that do not fit the layout, which on the bench are those with `table` in them.

use super::*;
use crate::domain::prefix::{Found, Layout};
use crate::domain::row::CheckProgress;
use crate::domain::tests::Plain;
use crate::job::journal::Journal;

/// The bench's layout, in which keys that have this word do not fit.
#[derive(Debug)]
struct Without(&'static str);

impl Layout for Without {
    fn engine(&self) -> &'static str {
        "plain"
    }

    fn find(&self, below: &str) -> Option<Found> {
        Plain.find(below)
    }

    fn fits(&self, _: &str, rest: &str) -> bool {
        !rest.contains(self.0)
    }

    fn key_test(&self) -> Option<&str> {
        Some(self.0)
    }

    fn query_id(&self, word: &str) -> Option<QueryId> {
        Plain.query_id(word)
    }

    fn names_daemon(&self) -> bool {
        true
    }
}

impl Bench {
    fn unexpected_keys(&self) -> Vec<String> {
        self.rows()
            .into_iter()
            .filter_map(|row| Some(row.notes.unexpected_key?.strip_prefix("root/")?.into()))
            .collect()
    }

    /// As if the last scan had applied this test too.
    fn refuse(&mut self, word: &'static str) {
        self.scope.layout = Arc::new(Without(word));
        change(&self.ledger, |journal: &mut Journal| journal.site.as_mut().unwrap().key_test = Some(word.into()));
    }
}

#[test]
fn a_scan_names_the_first_unexpected_key_and_its_prefix_costs_nothing_until_the_next_scan() {
    for key in ["h/e/q/table", "h/e/q/table.marker", "h/e/q/table.upload", "h/e/q/table/"] {
        let bench = Bench::with(&[files("h/e/q/", 9), vec![key.into(), "h/e/q/ztable.upload".into()]].concat());
        let report = bench.sweep();
        assert_eq!((bench.unexpected_keys(), bench.calls("")), (vec![key.into()], vec![]));
        assert_eq!((report.totals.backlog, report.problems().len(), bench.keys().len()), (0, 0, 11));
    }
}

#[test]
fn an_unexpected_key_that_no_scan_has_seen_keeps_its_whole_prefix_small_or_large() {
    for count in [3, 30] {
        for key in ["h/e/q/0table", "h/e/q/table", "h/e/q/table.marker", "h/e/q/table.upload"] {
            let bench = Bench::with(&files("h/e/q/", count));
            bench.shelf().put(key, minute(0));
            assert_eq!((bench.outcomes(), bench.acts(), bench.keys().len()), (vec![Outcome::Kept], vec![], count + 1));
            bench.sweep();
            assert_eq!((bench.unexpected_keys(), bench.calls("")), (vec![key.into()], vec![]));
        }
    }
}

#[test]
fn a_prefix_from_an_event_is_checked_and_its_neighbours_are_listed_around_it() {
    let bench = Bench::with(&NONE);
    bench.shelf().put("h/e/q/table", minute(0));
    bench.track("h/e/q/");
    assert_eq!(bench.outcomes(), [Outcome::Kept]);
    for prefix in ["h/e/p/", "h/e/r/"] {
        bench.shelf().put(prefix, minute(0));
        bench.track(prefix);
    }
    assert_eq!(bench.outcomes(), [Outcome::Deleted, Outcome::Kept, Outcome::Deleted]);
    assert_eq!(bench.calls("list"), ["list h/e/p/", "list h/e/r/"]);
}

#[test]
fn the_prefix_goes_after_the_first_scan_without_its_unexpected_key() {
    let bench = Bench::with(&["h/e/q/1", "h/e/q/table"]);
    bench.pass(60);
    assert_eq!(bench.outcomes(), [Outcome::Kept]);
    bench.shelf().entries.remove("h/e/q/table");
    bench.pass(60);
    assert_eq!((bench.outcomes(), bench.keys()), (vec![Outcome::Deleted], vec![]));
}

#[test]
fn a_scan_over_several_runs_keeps_what_it_has_found_and_drops_an_unexpected_key_only_at_its_end() {
    let mut bench = Bench::with(&[files("h/e/q/", 9), vec!["h/e/a/table".into(), "h/e/q/table".into()]].concat());
    bench.shelf().entries.remove("h/e/q/table");
    change(&bench.ledger, hold("a"));
    change(&bench.ledger, hold("q"));
    bench.pass(60);
    bench.stop_before(1, "list");
    bench.sweep();
    assert_eq!(bench.unexpected_keys(), ["h/e/a/table", "h/e/q/table"]);
    bench.stop = Stop::default();
    bench.before(1, "none", |_| Ok(()));
    bench.sweep();
    assert_eq!(bench.unexpected_keys(), ["h/e/a/table"]);
}

#[test]
fn an_unexpected_key_ends_a_failure() {
    let bench = Bench::with(&["h/e/q/1"]);
    bench.shelf().refusals.insert("h/e/q/1".into(), vec![error("AccessDenied", Severity::Lasting)]);
    bench.sweep();
    assert!(bench.rows()[0].notes.retry.is_some());
    bench.shelf().put("h/e/q/table", minute(0));
    bench.pass(2);
    assert_eq!((bench.outcomes(), bench.rows()[0].notes.retry.is_some()), (vec![Outcome::Kept], false));
}

#[test]
fn an_unexpected_key_that_comes_after_the_check_stops_the_delete_however_old_its_date() {
    let bench = Bench::with(&files("h/e/q/", 20));
    bench.write_before(6, "list", "h/e/q/04table", minute(0));
    assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Kept], 21));
    assert_eq!(bench.unexpected_keys(), ["h/e/q/04table"]);

    let mut bench = Bench::with(&files("h/e/q/", 20));
    bench.refuse("table");
    let clock = bench.clock.clone();
    bench.before(5, "list", move |shelf| {
        clock.advance(11 * SECOND);
        shelf.put("h/e/q/table.upload", minute(0));
        Ok(())
    });
    assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Kept], 21));
}

#[test]
fn an_unexpected_key_that_comes_during_the_delete_keeps_the_markers_and_the_row() {
    let bench = Bench::with(&["h/e/q/", "h/e/q/a/", "h/e/q/a/1"]);
    bench.write_before(1, "delete", "h/e/q/table", minute(0));
    assert_eq!(bench.outcomes(), [Outcome::Kept]);
    assert_eq!((bench.keys().len(), bench.unexpected_keys()), (3, vec!["h/e/q/table".into()]));
}

#[test]
fn a_check_is_taken_up_only_if_it_is_under_way_and_applied_the_same_test() {
    let place = serde_json::json!({"parts": [{"from": Cursor::new("h/e/q/15".into(), None)}], "order": "Unneeded"});
    for (key_test, next, first) in [
        (None, Some(place.clone()), "list h/e/q/"),
        (Some("other"), Some(place.clone()), "list h/e/q/"),
        (Some("table"), None, "list h/e/q/"),
        (Some("table"), Some(place), "list h/e/q/+"),
    ] {
        let mut bench = Bench::with(&files("h/e/q/", 20));
        bench.refuse("table");
        let mut row = bench.rows().remove(0);
        let (size, key_test) = (row.notes.size.unwrap(), key_test.map(Into::into));
        row.notes.check = Some(Box::new(CheckProgress { last_write: row.last_write, size, next, key_test }));
        now(bench.ledger.annotate(&row)).unwrap();
        bench.shelf().put("h/e/q/table", minute(0));
        assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Kept], 21));
        assert_eq!(bench.calls("list")[0], first);
    }
}

#[test]
fn another_test_of_keys_brings_a_scan_at_once() {
    let mut bench = Bench::with(&["h/e/live/x", "h/e/q/table"]);
    bench.scope.layout = Arc::new(Without("x"));
    assert!(bench.sweep().health.scanned);
    assert_eq!((bench.unexpected_keys(), bench.keys()), (vec!["h/e/live/x".into()], vec!["h/e/live/x".into()]));
    assert!(!bench.sweep().health.scanned);
}

#[test]
fn a_hosts_marker_stays_above_an_unexpected_key() {
    for (mode, nth, call) in [(Mode::Delete, 1, "list"), (Mode::DryRun, 1, "list"), (Mode::DryRun, 2, "list x/")] {
        let mut bench = Bench::with(&["x/", "x/x/q/1"]);
        bench.options.mode = mode;
        bench.clock.advance(DAY);
        bench.pass(2);
        bench.write_before(nth, call, "x/x/q/table", minute(0));
        assert_eq!((bench.sweep().roots[0].deletes.hosts[0].outcome.clone(), bench.keys().len()), (Outcome::Kept, 3));
    }
}
