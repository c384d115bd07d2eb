//! Unfinished uploads, which cost a request each. The bench's began at minute 0, and come in pages of 4.

use super::one_shot::anything;
use super::*;

fn uploads(prefix: &str, count: usize) -> Vec<String> {
    files(prefix, count).into_iter().map(|name| name + ".upload").collect()
}

#[test]
fn a_running_querys_uploads_are_not_measured_by_a_scan_or_a_sweep_that_passes_by() {
    for count in [2, 30] {
        let bench =
            Bench::with(&[uploads("h/e/live/", count), vec!["h/e/a/1.upload".into(), "h/e/z/1".into()]].concat());
        bench.pass(50);
        assert!(bench.sweep().health.scanned);
        // The scan dates the ended query's upload, and the deleter does so again.
        assert_eq!((bench.calls("measure"), bench.keys().len()), (vec!["measure h/e/a/1.upload".into(); 2], count));
        assert_eq!(bench.audit()[0].bytes, 10);
    }
}

#[test]
fn a_new_part_of_one_upload_keeps_all_that_its_silent_writer_has_written() {
    for (part, outcome) in [(minute(0), Outcome::Deleted), (minute(300), Outcome::Kept)] {
        let bench = Bench::with(&["x/x/old/1", "x/x/live/1.upload"]);
        bench.clock.advance(DAY);
        bench.shelf().put("x/x/live/1.upload", part);
        bench.pass(2);
        assert_eq!(bench.outcomes(), [Outcome::Kept, outcome]);
    }
}

#[test]
fn a_new_part_on_any_page_keeps_its_prefix() {
    for count in [1, 10] {
        let bench = Bench::with(&NONE);
        uploads("h/e/q/", count).iter().for_each(|key| bench.shelf().put(key, minute(0)));
        bench.shelf().put("h/e/q/z.upload", minute(9));
        bench.track("h/e/q/");
        assert_eq!((bench.outcomes(), bench.keys().len()), (vec![Outcome::Kept], count + 1));
    }
}

#[test]
fn more_uploads_than_a_run_can_measure_are_checked_and_then_cleared_over_several() {
    let mut bench = Bench::with(&uploads("h/e/q/", 24));
    let mut runs = Vec::new();
    while !bench.keys().is_empty() && runs.len() < 20 {
        bench.stop = Stop::default();
        bench.stop_before(9, "measure");
        bench.sweep();
        runs.push((bench.calls("measure").len(), bench.keys().len()));
    }
    assert_eq!(runs[..2], [(12, 24); 2]);
    assert!(runs[1..].is_sorted_by(|a, b| a.1 > b.1) && bench.keys().is_empty(), "{runs:?}");
}

#[test]
fn a_scan_goes_on_among_the_uploads_where_the_last_run_stopped() {
    let mut bench = Bench::with(&NONE);
    (0..12).for_each(|n| bench.shelf().put(&format!("x/x{n:02}/live/1.upload"), minute(0)));
    bench.pass(50);
    for found in [4, 8, 12] {
        let clock = bench.clock.clone();
        bench.before(1, "measure", move |_| {
            clock.advance(MINUTE);
            Ok(())
        });
        bench.stop = Stop::at(bench.clock.now() + 2 * MINUTE);
        bench.sweep();
        assert_eq!((bench.calls("measure").len(), bench.rows().len()), (4, found));
    }
}

#[test]
fn a_one_shot_sweep_counts_the_parts_of_what_is_due_before_its_first_delete() {
    let mut bench = Bench::with(&["h/e/a/1", "h/e/b/1.upload"]);
    bench.options.max_delete_bytes = Some(15);
    assert!(bench.once(&anything).is_err() && bench.keys().len() == 2);
}
