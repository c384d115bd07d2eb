//! The rules that keep, and the operator's word.

use super::*;
use crate::domain::controls::{Hold, HoldTarget, Pause};
use crate::domain::liveness::RunningFile;
use crate::domain::time::{DAY, HOUR};

/// Query `q` on `e1` has ended, and `query-ended` would delete its prefix.
fn ended(name: &str) -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write(name);
    story.poll(5, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
    (story, row)
}

#[test]
fn a_pause_keeps_everything() {
    let (mut story, row) = ended("e1/e1/q");
    story.facts.controls.pause = Some(Pause { at: minute(4), contradiction: None, overrun: None });
    assert_eq!(story.evidence(&row), Evidence::Paused { at: minute(4) });
}

#[test]
fn a_hold_keeps_only_its_query_or_host_and_only_until_it_expires() {
    let cases = [
        (HoldTarget::Query(QueryId::new("Q")), Reason::Held),
        (HoldTarget::Query(QueryId::new("other")), Reason::QueryEnded),
        (HoldTarget::Host("E1".into()), Reason::Held),
        (HoldTarget::Host("e10".into()), Reason::QueryEnded),
    ];
    // The second has no host in its key, and is matched through the host on which its daemon was heard.
    for name in ["e1/e1/q", "_/e1/q"] {
        for (target, expected) in cases.clone() {
            let (mut story, row) = ended(name);
            story.facts.controls.holds = vec![Hold { target, at: minute(5), until: Some(minute(6)) }];
            assert_eq!(story.reason(&row), expected);
            story.sleep(MINUTE);
            assert_eq!(story.reason(&row), Reason::QueryEnded);
        }
    }
}

#[test]
fn a_listed_query_stays_however_old_its_scratch_and_however_dead_its_host() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.poll(1, &[answer("c1", &["q"], &["c1", "e1"])]);
    story.poll(600, &[answer("c1", &["q"], &["c1"])]);
    story.say(|word| word.dead_hosts.extend(["e1".into()]));
    story.say(|word| word.cluster_stopped = true);
    assert_eq!(story.evidence(&row), Evidence::Listed { coordinator: "c1:27000".into(), at: minute(601) });
}

#[test]
fn a_write_within_the_grace_or_in_the_future_stays() {
    let mut story = Story::polled();
    let (row, future) = (story.write("e1/e1/q"), story.write_at("e1/e1/r", minute(100)));
    story.say(|word| word.cluster_stopped = true);
    story.poll(4, &[answer("c1", &[], &["c1", "e1"])]);
    assert_eq!(story.evidence(&row), Evidence::Written { at: minute(0), until: minute(5) });
    story.sleep(MINUTE);
    assert_eq!([story.reason(&row), story.reason(&future)], [Reason::QueryEnded, Reason::RecentlyWritten]);
}

#[test]
fn with_no_evidence_nothing_ever_goes() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.fail(3000, true);
    story.sleep(30 * DAY);
    assert_eq!(story.missing(&row), waits_for("http://given"));
    let mut story = Story::pushed();
    story.push(3000, &[]);
    assert_eq!(story.evidence(&row), Evidence::Lacking { missing: Missing::Coordinator, due: None });
}

#[test]
fn a_file_of_running_queries_covers_only_writes_a_grace_before_it_was_saved() {
    let mut story = Story::pushed();
    story.sleep(HOUR);
    let [listed, old, late] =
        [("q", 0), ("r", 25), ("s", 26)].map(|(q, at)| story.write_at(&format!("x/x/{q}"), minute(at)));
    story.say(|word| word.running = Some(RunningFile { queries: [QueryId::new("q")].into(), saved: minute(30) }));
    assert_eq!(story.evidence(&listed), Evidence::ListedInFile);
    assert_eq!(story.evidence(&old), Evidence::AbsentFromFile { saved: minute(30) });
    story.sleep(DAY);
    assert_eq!(story.missing(&late), Some(Missing::NewerFile));
}

#[test]
fn the_word_that_a_host_is_dead_covers_that_host_alone() {
    let mut story = Story::pushed();
    let rows = ["host1/a/q", "host10/b/q", "_/a/r"].map(|name| story.write(name));
    story.say(|word| word.dead_hosts.extend(["host1".into()]));
    story.sleep(HOUR);
    let reasons = rows.map(|row| story.reason(&row));
    assert_eq!(reasons, [Reason::HostDead, Reason::NoEvidence, Reason::HostDead], "the third is by the same daemon");
}

#[test]
fn the_word_that_the_cluster_is_stopped_covers_every_writer() {
    let mut story = Story::pushed();
    let row = story.write("_/_/q");
    story.say(|word| word.cluster_stopped = true);
    story.sleep(5 * MINUTE);
    assert_eq!(story.evidence(&row), Evidence::DeclaredStopped);
}

#[test]
fn each_reason_has_its_rule_its_action_and_its_name() {
    let all = Reason::ALL.map(|reason| format!("{} {} {}", reason.rule(), reason.action(), reason.as_str())).join(", ");
    let expected = "0 keep not-scratch, 1 keep held, 2 keep query-running, 3 keep recently-written, \
                    4 delete query-ended, 5 delete host-dead, 6 delete orphaned, 7 delete cluster-gone, 8 keep no-evidence";
    assert_eq!(all, expected);
    assert!(Reason::ALL.iter().all(|reason| serde_json::to_value(reason).unwrap() == reason.as_str()));
}
