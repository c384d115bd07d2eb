//! The rules that keep.

use super::*;
use crate::domain::allowance::Spent;
use crate::domain::controls::{Controls, Pause};

/// Query `q` on `e1` has ended, and `query-ended` would delete its prefix.
fn ended(name: &str) -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write(name);
    story.then(&[answer("c1", &[], &["c1", "e1"])]).frees(&row, 5, QueryEnded);
    (story, row)
}

#[test]
fn a_pause_keeps_everything() {
    let (mut story, row) = ended("e1/e1/q");
    story.facts.controls.orders.pauses = vec![Pause { at: minute(4), contradiction: None, overrun: None }];
    assert_eq!(story.evidence(&row), Evidence::Paused { at: minute(4) });
    story.facts.controls.orders.pauses.clear();
    assert_eq!(story.reason(&row), QueryEnded);
}

#[test]
fn a_hold_keeps_only_its_query_or_host_and_only_until_it_expires() {
    let cases = [
        (HoldTarget::Query(QueryId::new("Q")), Reason::Held),
        (HoldTarget::Query(QueryId::new("other")), QueryEnded),
        (HoldTarget::Host("E1".into()), Reason::Held),
        (HoldTarget::Host("e10".into()), QueryEnded),
    ];
    // The second has no host in its key, and is matched through the host on which its daemon was heard.
    for name in ["e1/e1/q", "_/e1/q"] {
        for (target, expected) in cases.clone() {
            let (mut story, row) = ended(name);
            story.facts.controls.orders.holds = vec![Hold { target, at: minute(5), until: Some(minute(7)) }];
            story.go_on(1);
            assert_eq!(story.reason(&row), expected);
            story.go_on(1);
            assert_eq!(story.reason(&row), QueryEnded);
        }
    }
}

#[test]
fn a_hold_also_keeps_what_a_stack_knows_under_that_name() {
    let (mut story, row) = ended("e1/e1/q");
    story.facts.controls.orders.holds.push(hold_on_host("theirs"));
    assert_eq!(story.reason(&row), QueryEnded);
    story.facts.aliases = Arc::new([(row.prefix.key().into(), vec![(None, Some("theirs".into()))])].into());
    assert_eq!(story.reason(&row), Reason::Held);
}

#[test]
fn the_count_of_what_is_freed_starts_again_each_day() {
    let mut controls = Controls::default();
    controls.spent_today(minute(1), 5).bytes += 2;
    assert_eq!(controls.spent_today(minute(A_DAY - 1), 0).bytes, 7);
    assert_eq!(*controls.spent_today(minute(A_DAY), 3), Spent { since: minute(A_DAY), bytes: 3, granted: 0 });
}

#[test]
fn a_listed_query_stays_however_old_its_scratch_and_however_dead_its_host() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.hear(1, &[spilling_to("root", answer("c1", &["q"], &["c1", "e1", "e2"]))]);
    story.hear(A_DAY + 60, &[answer("c1", &["q"], &["c1", "e2"])]);
    story.say(|claims| claims.dead_hosts.extend(["e1".into()]));
    assert_eq!(story.evidence(&row), Evidence::Listed { coordinator: "c1:27000".into(), at: story.now() });
}

#[test]
fn a_write_by_the_query_on_any_host_keeps_all_its_scratch_for_the_grace() {
    let (mut story, row) = ended("e1/e1/q");
    story.write("e2/e2/q");
    assert_eq!(story.evidence(&row), Evidence::Written { at: minute(5), until: minute(10) });
    story.frees(&row, 10, QueryEnded);
}

#[test]
fn a_row_that_is_dated_in_the_future_stays_until_the_grace_after_that_date() {
    let mut story = Story::polled();
    let row = story.write_at("e1/e1/q", 100);
    story.then(&[answer("c1", &[], &["c1", "e1"])]).frees(&row, 105, QueryEnded);
}

#[test]
fn an_unexpected_key_keeps_its_prefix_whatever_the_cluster_says() {
    let (mut story, mut row) = ended("e1/e1/q");
    row.notes.keep_for("root/e1/e1/q/table\n".into());
    let evidence = story.evidence(&row);
    assert_eq!((evidence.reason(), evidence.due()), (Reason::NotScratch, None));
    assert!(evidence.to_string().ends_with(r"root/e1/e1/q/table\n"), "{evidence}");
}

#[test]
fn an_unreadable_heartbeat_keeps_everything_until_it_is_retired() {
    let (mut story, row) = ended("e1/e1/q");
    let running = story.write_at("e1/e1/r", 0);
    story.put("who", Content::Unreadable("version 2".into()));
    story.hear(10, &[answer("c1", &["r"], &["c1", "e1"])]);
    assert_eq!(story.reason(&running), QueryRunning);
    story.facts.controls.retired.insert("who".into(), minute(5));
    assert_eq!(story.evidence(&row), lacks(Missing::ReadableHeartbeat("who".into()), None), "it came at minute 6");
    story.facts.controls.retired.insert("who".into(), minute(6));
    assert_eq!(story.reason(&row), QueryEnded);
}

#[test]
fn each_reason_has_its_rule_its_action_and_its_name() {
    let all = Reason::ALL.map(|reason| format!("{} {} {}", reason.rule(), reason.action(), reason.as_str())).join(", ");
    let expected = "0 keep not-scratch, 1 keep held, 2 keep query-running, 3 keep recently-written, \
                    4 delete query-ended, 5 delete host-dead, 6 delete orphaned, 7 delete cluster-gone, 8 keep no-evidence";
    assert_eq!(all, expected);
    assert!(Reason::ALL.iter().all(|reason| serde_json::to_value(reason).unwrap() == reason.as_str()));
}

#[test]
fn another_query_in_a_prefixs_keys_keeps_it_only_while_that_query_runs_or_is_held() {
    let (mut story, mut row) = ended("e1/e1/q");
    let other = QueryId::new("other");
    row.notes.other_query = Some(other.clone());
    assert_eq!(story.reason(&row), QueryEnded);
    story.facts.controls.orders.holds =
        vec![Hold { target: HoldTarget::Query(other.clone()), at: minute(5), until: None }];
    assert_eq!(story.reason(&row), Reason::Held);
    story.facts.controls.orders.holds.clear();
    story.hear(1, &[answer("c1", &["other"], &["c1", "e1"])]);
    assert_eq!(story.evidence(&row), Evidence::NamesRunning(other));
}
