//! When a process is gone, and `host-dead`.

use super::*;

/// `e1` has written at minute 0, and is last listed at minute 1.
fn left_out() -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.hear(1, &[spilling_to("root", answer("c1", &[], &["c1", "e1", "e2"]))]);
    story.then(&[answer("c1", &[], &["c1", "e2"])]);
    (story, row)
}

#[test]
fn a_writer_is_dead_once_its_peers_have_left_it_out_for_the_host_timeout() {
    let (mut story, row) = left_out();
    story.go_on(9);
    assert_eq!(story.evidence(&row), lacks(Missing::HostDeath, Some(16)));
    let proof = Proof::WriterGone { last_sign: minute(1) };
    assert_eq!(story.frees(&row, 16, HostDead), Evidence::Ended { proof, last_running: None });
}

#[test]
fn scratch_that_others_read_outlives_its_writer() {
    let (mut story, row) = left_out();
    story.settings.engine.private_scratch = false;
    story.go_on(9);
    assert_eq!(story.evidence(&row), lacks(Missing::OrphanAge, Some(A_DAY)));
    story.frees(&row, A_DAY, Orphaned);
}

#[test]
fn one_view_that_lists_it_again_restarts_the_wait() {
    let (mut story, row) = left_out();
    story.go_on(13);
    story.hear(1, &[listless(answer("c2", &[], &["c2", "e1"]))]);
    story.then(&[answer("c1", &[], &["c1", "c2", "e2"])]).frees(&row, 30, HostDead);
}

#[test]
fn a_nameless_answer_restarts_the_wait() {
    let (mut story, row) = left_out();
    story.go_on(9);
    story.failures.push(nameless("http://balancer"));
    story.go_on(1);
    assert_eq!(story.evidence(&row), lacks(Missing::Identity("http://balancer".into()), None));
    story.failures.clear();
    story.frees(&row, 26, HostDead);
}

#[test]
fn a_gap_of_over_three_minutes_between_our_rounds_does_not_count() {
    for (missed_rounds, dead_at) in [(2, 16), (3, 20), (60, 77)] {
        let (mut story, row) = left_out();
        story.sleep(missed_rounds);
        story.frees(&row, dead_at, HostDead);
    }
}

#[test]
fn no_host_timeout_runs_out_in_fewer_than_three_rounds() {
    let (mut story, row) = left_out();
    (story.settings.timeouts.query_grace, story.settings.timeouts.host_timeout) = (MINUTE, MINUTE / 6);
    story.then(&[listless(answer("c1", &[], &["c1", "e2"]))]).frees(&row, 4, HostDead);
}

#[test]
fn only_the_views_of_its_own_cluster_leave_it_out() {
    let others = [vec![], vec![answer("c9", &[], &["c9", "e9"])], vec![answer("c1", &[], &[]), beat("e2"), beat("e9")]];
    for heard in others {
        let (mut story, row) = left_out();
        story.then(&heard).keeps(&row, 60);
    }
}

#[test]
fn a_write_by_its_query_on_another_host_puts_the_death_off() {
    let (mut story, row) = left_out();
    story.write_at("e2/e2/q", 4);
    story.go_on(9);
    assert_eq!(story.evidence(&row).due(), Some(minute(19)));
    story.frees(&row, 19, HostDead);
}

#[test]
fn a_write_over_three_minutes_after_it_was_last_named_shows_that_it_lives() {
    for (written, reason) in [(4, HostDead), (5, NoEvidence)] {
        let (mut story, row) = left_out();
        story.write_at("e1/e1/r", written);
        story.go_on(60);
        assert_eq!(story.reason(&row), reason);
    }
}

#[test]
fn a_writer_that_has_written_since_it_was_left_out_is_not_said_to_be_dying() {
    let (mut story, row) = left_out();
    story.write_at("e1/e1/r", 5);
    story.go_on(60);
    assert_eq!(story.evidence(&row), lacks(Missing::OrphanAge, Some(5 + A_DAY)));
}

#[test]
fn it_takes_a_fresh_scan_that_began_after_the_timeout_had_passed() {
    let (mut story, row) = left_out();
    story.go_on(14);
    story.scan();
    story.go_on(1);
    assert_eq!(story.unscanned(&row), lacks(Missing::FreshScan, None));
    story.scan();
    story.go_on(5);
    assert_eq!(story.unscanned(&row).reason(), HostDead);
    story.go_on(1);
    assert_eq!(story.unscanned(&row), lacks(Missing::FreshScan, None));
}

#[test]
fn a_scan_that_began_while_an_outage_of_ours_held_the_wait_up_is_too_early() {
    let (mut story, row) = left_out();
    story.sleep(60);
    story.go_on(15);
    story.scan();
    story.go_on(1);
    assert_eq!(story.unscanned(&row), lacks(Missing::FreshScan, None));
    assert_eq!(story.reason(&row), HostDead);
}

/// `e1` is last listed at minute 10, and each of the others at its minute. `c1` and `e2` stay.
fn leaving_with(others: &[u32]) -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write_at("e1/e1/q", 10);
    let names = Vec::from_iter((0..others.len()).map(|n| format!("x{n}")));
    for now in 1..=14 {
        let mut view = vec!["c1", "e2"];
        view.extend((now <= 10).then_some("e1"));
        view.extend(names.iter().zip(others).filter(|&(_, &last)| now <= last).map(|(name, _)| name.as_str()));
        story.hear(1, &[answer("c1", &[], &view)]);
    }
    (story, row)
}

#[test]
fn if_most_of_its_cluster_fell_silent_with_it_the_wait_is_the_orphan_age() {
    let (mut story, row) = leaving_with(&[8, 12]);
    story.keeps(&row, 60);
    let (mut story, row) = leaving_with(&[10, 10]);
    story.frees(&row, 10 + A_DAY, HostDead);
}

#[test]
fn half_of_a_cluster_is_not_most_and_those_who_left_three_minutes_apart_did_not_leave_together() {
    for others in [&[10][..], &[7, 10], &[10, 13], &[1, 1, 1]] {
        let (mut story, row) = leaving_with(others);
        story.frees(&row, 25, HostDead);
    }
}

#[test]
fn without_views_a_coordinator_is_never_gone() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.hear(1, &[answer("c1", &["q"], &[])]);
    story.hear(60, &[answer("c2", &[], &[]), beat("e1")]);
    assert_eq!(story.reason(&row), QueryRunning);
}

#[test]
fn without_views_an_executor_is_missed_only_while_every_source_answers() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.hear(1, &[answer("c1", &[], &[]), beat("e1"), beat("e2"), beat("e3")]);
    story.hear(60, &[beat("e2"), beat("e3")]);
    // The coordinator's last push counted as an answer for two more rounds.
    story.then(&[answer("c1", &[], &[]), beat("e2"), beat("e3")]).frees(&row, 61 + 13, HostDead);
}

#[test]
fn without_views_an_executor_is_missed_only_while_others_push_without_one() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.hear(1, &[beat("e1")]);
    story.then(&[answer("c9", &[], &["c9", "e9"]), beat("e9")]).go_on(1);
    story.keeps(&row, 60);
}

#[test]
fn one_that_comes_back_after_three_minutes_restarts_the_wait_of_those_that_fell_silent_with_it() {
    for (last_listed, back, dead_at) in [(10, 15, 29), (12, 16, 30), (12, 15, 25), (1, 15, 25)] {
        let (mut story, row) = leaving_with(&[last_listed]);
        story.go_on(back - 15);
        story.then(&[answer("c1", &[], &["c1", "e2", "x0"])]).frees(&row, dead_at, HostDead);
    }
}

#[test]
fn a_dying_writer_is_awaited_even_if_it_was_the_only_proof_of_its_cluster() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.hear(1, &[answer("c1", &[], &["c1", "e1", "e2"])]);
    story.then(&[answer("c1", &[], &["c1", "e2"])]);
    story.go_on(9);
    assert_eq!(story.evidence(&row), lacks(Missing::HostDeath, Some(16)));
}

#[test]
fn a_writer_is_dead_no_sooner_than_the_host_timeout_after_its_last_write_for_any_query() {
    let (mut story, row) = left_out();
    story.go_on(3);
    story.write("e1/e1/other");
    story.go_on(9);
    assert_eq!(story.evidence(&row), lacks(Missing::HostDeath, Some(19)));
    story.frees(&row, 19, HostDead);
}

#[test]
fn the_death_of_a_writer_that_wrote_long_after_it_was_left_out_is_not_awaited() {
    let (mut story, row) = left_out();
    story.go_on(5);
    story.write("e1/e1/other");
    story.go_on(9);
    assert_eq!(story.evidence(&row), lacks(Missing::OrphanAge, Some(6 + 24 * 60)));
}
