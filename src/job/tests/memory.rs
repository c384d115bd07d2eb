//! What one round knows of the rounds before it.

use super::claims::Command;
use super::*;

fn saying(running: &[&str], view: &[&str]) -> Command {
    Command { cluster: Some(round(&[spilling_to("root", answer("c", running, view))], &[])), ..Command::default() }
}

/// The scratch of `x` is kept until a day after minute 30, at which its last file was written.
#[track_caller]
fn assert_kept_for_a_day(bench: &Bench, sweep: impl Fn()) {
    bench.clock.advance(crate::domain::time::since(minute(27) + DAY, bench.clock.now()));
    bench.pass(2);
    sweep();
    assert_eq!(bench.keys(), ["x/x/idle/1"]);
    bench.pass(1);
    sweep();
    assert_eq!(bench.keys(), NONE);
}

#[test]
fn a_write_whose_files_the_engine_has_removed_still_keeps_an_unheard_writers_idle_scratch() {
    let bench = Bench::with(&["x/x/idle/1"]);
    now(bench.ledger.touch(&scope().prefix_of("root/x/x/busy/").unwrap(), minute(30))).unwrap();
    bench.pass(60);
    bench.sweep();
    assert_eq!(bench.rows().len(), 1, "the scan has dropped the row");
    assert_kept_for_a_day(&bench, || drop(bench.sweep()));
}

#[test]
fn a_write_whose_files_we_have_deleted_still_keeps_an_unheard_writers_idle_scratch() {
    let bench = Bench::with(&["x/x/idle/1"]);
    bench.pass(20);
    bench.shelf().put("x/x/busy/1", minute(30));
    now(bench.ledger.touch(&scope().prefix_of("root/x/x/busy/").unwrap(), minute(30))).unwrap();
    hear(&bench.ledger, minute(30), &["busy"], &["c", "e"]);
    bench.pass(5);
    bench.sweep();
    assert_eq!(bench.rows().len(), 1, "its owner has denied the query");
    assert_kept_for_a_day(&bench, || drop(bench.sweep()));
}

#[test]
fn repeated_one_shot_sweeps_remember_a_write_whose_files_have_gone() {
    let (bench, command) = (Bench::with(&["x/x/idle/1"]), saying(&[], &["c", "e"]));
    bench.pass(20);
    bench.shelf().put("x/x/busy/1", minute(30));
    bench.run(&command).unwrap();
    bench.shelf().entries.remove("x/x/busy/1");
    assert_kept_for_a_day(&bench, || drop(bench.run(&command).unwrap()));
}

#[test]
fn repeated_one_shot_sweeps_remember_who_owns_a_query() {
    let (bench, first) = (Bench::with(&["x/x/q/1"]), saying(&["q"], &["c", "e"]));
    bench.run(&first).unwrap();
    bench.clock.advance(MINUTE);
    bench.run(&saying(&[], &["c", "e"])).unwrap();
    assert_eq!(bench.keys(), ["x/x/q/1"], "a new process has no memory");
    bench.run(&Command { memory: first.memory, ..saying(&[], &["c", "e"]) }).unwrap();
    assert_eq!(bench.keys(), NONE);
}

#[test]
fn repeated_one_shot_sweeps_see_a_host_die() {
    let (bench, first) = (Bench::with(&["x/x/q/1"]), saying(&["q"], &["c", "e", "x"]));
    bench.shelf().put("x/x/r/1", minute(10));
    bench.run(&first).unwrap();
    let later = Command { memory: first.memory, ..saying(&["q"], &["c", "e"]) };
    for left in [[2; 14].as_slice(), &[1]].concat() {
        bench.clock.advance(MINUTE);
        bench.run(&later).unwrap();
        assert_eq!(bench.keys().len(), left);
    }
}
