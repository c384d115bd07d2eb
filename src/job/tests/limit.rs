//! A stack's daily limit. Each file on the bench has 10 bytes.

use super::*;
use crate::domain::allowance::Overrun;
use crate::domain::finding::FindingKind;
use crate::domain::root_orders::Ending;
use crate::domain::time::DAY;

fn limited<K: AsRef<str>>(most: u64, keys: &[K]) -> Bench {
    let mut bench = Bench::with(keys);
    bench.options.max_delete_bytes = Some(most);
    bench
}

impl Bench {
    fn controls(&self) -> Controls {
        now(self.ledger.load()).unwrap().value
    }

    fn overrun(&self) -> Option<Overrun> {
        self.controls().pause()?.overrun
    }

    fn resume(&self) {
        let Some(pause) = self.controls().pause().cloned().map(Ending::Pause) else { return };
        change(&self.ledger, |controls: &mut Controls| controls.end_own(&pause, self.clock.now()));
    }

    fn leak(&self, prefix: &str, count: usize) {
        files(prefix, count).iter().for_each(|key| self.shelf().put(key, minute(0)));
        self.track(prefix);
    }
}

#[test]
fn whole_prefixes_go_up_to_the_limit_and_then_the_stack_pauses_until_it_is_resumed() {
    let bench = limited(40, &["a", "b", "c", "d", "e"].map(|query| files(&format!("h/e/{query}/"), 2)).concat());
    let report = bench.sweep();
    let overrun = Some(Overrun { limit: 40, spent: 40, wanted: 20 });
    assert_eq!((bench.keys().len(), bench.acts(), bench.overrun()), (6, vec![(Act::Delete, 2); 2], overrun));
    assert!(
        report.findings.is_paused() && report.findings.has(FindingKind::DeleteLimit) && report.problems().is_empty()
    );

    bench.clock.advance(DAY);
    bench.pass(2);
    assert!(bench.sweep().findings.has(FindingKind::DeleteLimit) && bench.keys().len() == 6, "a new day ends no pause");
    bench.resume();
    assert!(bench.sweep().findings.has(FindingKind::DeleteLimit) && bench.keys().len() == 2);
    bench.resume();
    assert!(!bench.sweep().findings.is_paused() && bench.keys().is_empty());
}

#[test]
fn the_count_spans_sweeps_and_an_operators_pause_and_starts_again_each_day() {
    for (wait, left) in [(MINUTE, 1), (DAY, 0)] {
        let bench = limited(20, &files("h/e/a/", 2));
        assert!(!bench.sweep().findings.is_paused(), "reaching the limit is not passing it");
        change(&bench.ledger, pause);
        bench.resume();
        bench.clock.advance(wait);
        bench.pass(2);
        bench.leak("h/e/b/", 1);
        assert_eq!((bench.sweep().findings.is_paused(), bench.keys().len()), (left == 1, left));
    }
}

#[test]
fn a_limit_that_is_set_during_the_day_counts_what_has_gone_that_day() {
    let mut bench = Bench::with(&files("h/e/a/", 2));
    bench.sweep();
    assert_eq!(bench.controls(), Controls::default());
    bench.options.max_delete_bytes = Some(25);
    bench.leak("h/e/b/", 1);
    bench.sweep();
    assert_eq!((bench.keys().len(), bench.overrun().unwrap().spent), (1, 20));
}

#[test]
fn a_prefix_over_the_limit_goes_only_after_resume() {
    for count in [5, 20] {
        let bench = limited(30, &files("h/e/q/", count));
        bench.sweep();
        assert_eq!((bench.keys().len(), bench.acts()), (count, vec![]));
        bench.resume();
        assert_eq!((bench.outcomes(), bench.overrun()), (vec![Outcome::Deleted], None));
    }
}

#[test]
fn bytes_are_counted_before_they_go_and_given_back_if_they_stay() {
    let bench = limited(30, &[files("h/e/a/", 3), files("h/e/b/", 2)].concat());
    for key in files("h/e/a/", 2) {
        bench.shelf().refusals.insert(key, vec![error("AccessDenied", Severity::Lasting)]);
    }
    let ledger = bench.ledger.clone();
    bench.before(1, "delete", move |_| {
        assert_eq!(now(ledger.load::<Controls>()).unwrap().value.spent.unwrap().bytes, 30);
        Ok(())
    });
    assert!(!bench.sweep().findings.is_paused(), "the other prefix fits after all");
    assert_eq!(bench.controls().spent.unwrap().bytes, 10);
}

#[test]
fn what_was_counted_yesterday_is_not_given_back_today() {
    let bench = limited(30, &files("h/e/a/", 2));
    let (ledger, clock) = (bench.ledger.clone(), bench.clock.clone());
    bench.before(1, "delete", move |_| {
        clock.advance(DAY);
        change(&ledger, |controls: &mut Controls| controls.spent_today(clock.now(), 0).bytes = 25);
        Err(error("AccessDenied", Severity::Lasting))
    });
    bench.sweep();
    assert_eq!(bench.controls().spent.unwrap().bytes, 25);
}

#[test]
fn the_limit_replaces_no_other_pause_and_does_not_stop_a_dry_run() {
    let bench = limited(10, &["h/e/a/1", "h/e/b/1"]);
    bench.order_before(1, "delete", pause);
    assert_eq!((bench.sweep().findings.has(FindingKind::DeleteLimit), bench.overrun()), (false, None));

    let mut bench = limited(10, &["h/e/a/1", "h/e/b/1"]);
    bench.options.mode = Mode::DryRun;
    assert_eq!((bench.outcomes(), bench.controls()), (vec![Outcome::WouldDelete; 2], Controls::default()));
}

#[test]
fn a_large_prefix_that_grows_unnoticed_loses_no_more_than_was_counted_and_is_checked_again() {
    let bench = limited(1000, &files("h/e/q/", 20));
    bench.write_before(6, "list", "h/e/q/zz", minute(0));
    assert!(bench.sweep().roots[0].deletes.stopped && bench.rows()[0].notes.check.is_none());
    assert_eq!(bench.keys().len(), 5);
    assert_eq!(bench.outcomes(), [Outcome::Deleted]);
}
