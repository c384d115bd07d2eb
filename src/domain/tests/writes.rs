//! Who last wrote when, also after the rows have gone.

use super::*;
use crate::domain::writer::WriterKey;
use crate::domain::writes::Writes;

fn writes(rows: &[(&str, u32)]) -> Writes {
    let mut story = Story::polled();
    Writes::of(&Vec::from_iter(rows.iter().map(|&(name, at)| story.write_at(name, at))), minute(100))
}

#[test]
fn a_write_counts_for_its_query_its_daemon_and_its_host_and_never_later_than_now() {
    let writes = writes(&[("h/a/q", 7), ("h/b/q", 3), ("g/c/r", 999)]);
    let writers = [WriterKey::host("h"), WriterKey::daemon("b"), WriterKey::daemon("h")];
    assert_eq!(writers.map(|writer| writes.of_writer(&writer)), [Some(minute(7)), Some(minute(3)), None]);
    assert_eq!((writes.queries[&QueryId::new("q")], writes.newest), (minute(7), Some(minute(100))));
}

#[test]
fn merged_writes_are_those_of_all_the_rows_in_either_order() {
    let (few, many) = ([("h/a/q", 9)], [("h/a/q", 3), ("g/b/r", 5)]);
    for (first, second) in [(&few[..], &many[..]), (&many, &few)] {
        let mut merged = writes(first);
        merged.merge(writes(second));
        assert_eq!(merged, writes(&[first, second].concat()));
    }
}

#[test]
fn of_dropped_rows_only_what_the_others_do_not_show_is_worth_storing() {
    let going = writes(&[("_/a/later", 30), ("_/b/same", 20), ("_/c/earlier", 15), ("_/d/q", 11), ("_/e/q", 10)]);
    let staying = writes(&[("_/a/later", 20), ("_/b/same", 20), ("_/c/earlier", 20)]);
    let lost = going.beyond(&staying, minute(10));
    assert_eq!(Vec::from_iter(lost.queries), [(QueryId::new("later"), minute(30))]);
    assert_eq!(Vec::from_iter(lost.writers.keys().map(WriterKey::name)), ["a", "d"]);
}

#[test]
fn a_remembered_write_keeps_its_querys_and_its_writers_other_scratch_and_is_then_forgotten() {
    let mut story = Story::polled();
    let (of_query, of_writer) = (story.write("y/y/q"), story.write("x/x/r"));
    story.hear(30, &[spilling_to("root", answer("c1", &[], &["c1", "e1"]))]);
    story.facts.liveness.remember(writes(&[("x/x/q", 30)]));
    story.keeps(&of_query, A_DAY + 29);
    story.frees(&of_writer, A_DAY + 30, Orphaned);
    assert_eq!(story.reason(&of_query), Orphaned);
    story.rows.clear();
    story.sweep();
    assert_eq!(story.facts.liveness.past_writes, Writes { newest: Some(minute(30)), ..Writes::default() });
}

#[test]
fn a_known_daemons_last_write_outlasts_its_row() {
    let mut story = Story::polled();
    story.hear(1, &[answer("c1", &[], &["c1", "e1"])]);
    story.write("e1/e1/q");
    story.sweep();
    story.rows.clear();
    story.sweep();
    let writes = &story.facts.writes;
    assert_eq!([writes.of_writer(&WriterKey::daemon("e1")), writes.newest], [Some(minute(1)); 2]);
}

#[test]
fn a_date_in_the_future_is_a_write_when_it_is_first_seen_and_again_when_it_comes() {
    let mut story = Story::polled();
    story.write_at("x/x/q", 10);
    let newest = [1, 9, 10, 11].map(|now| {
        story.minute = now;
        story.sweep();
        story.facts.writes.newest
    });
    assert_eq!(newest, [1, 1, 10, 10].map(|at| Some(minute(at))));
    assert!(story.facts.liveness.future_dates.is_empty());
}
