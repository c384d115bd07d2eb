//! Something answers, and does not say who it is.

use super::seats::{running, scripted, woken};
use super::*;

/// `c2` runs `q` on `e1`, and at minute 2 drops out of the views.
fn unlisted() -> (Story, Row) {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    let c2 = Member { url: Some("http://c2".into()), ..member("c2") };
    story.poll_round(1, &through_given(&[Heartbeat { daemon: c2, ..answer("c2", &["q"], &["c1", "c2", "e1"]) }]));
    (story, row)
}

#[test]
fn a_coordinator_that_answers_at_any_of_its_addresses_is_alive_though_no_view_lists_it() {
    for failure in [failure(false), refusal("c2:27000"), refusal("http://c2")] {
        let (mut story, row) = unlisted();
        story.poll_round(3000, &round(&[answer("c1", &[], &["c1", "e1"])], &[failure]));
        story.poll(14, &[answer("c1", &[], &["c1", "e1"])]);
        assert_eq!(story.reason(&row), Reason::QueryRunning);
        story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
        assert_eq!(story.reason(&row), Reason::QueryEnded);
    }
}

#[test]
fn only_force_retires_a_coordinator_at_whose_address_something_answers() {
    let (mut story, row) = unlisted();
    let refusing = round(&[answer("c1", &[], &["c1", "e1"])], &[refusal("http://c2")]);
    story.poll_round(10, &refusing);
    story.facts.controls.retired.insert("c2".into(), minute(10));
    assert_eq!(story.reason(&row), Reason::QueryRunning);
    story.facts.controls.retired_by_force.insert("c2".into(), minute(0));
    assert_eq!(story.reason(&row), Reason::QueryRunning, "it has named itself since");
    story.facts.controls.retired_by_force.insert("c2".into(), minute(1));
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn what_answers_without_a_name_may_be_any_daemon_until_it_has_been_silent_for_the_host_timeout() {
    let ours = [answer("c1", &[], &["c1"])];
    let answers: [fn(&mut Story); 3] = [
        |story| story.poll_round(1, &round(&[answer("c1", &[], &["c1"])], &[failure(false)])),
        |story| story.poll_round(1, &round(&[answer("c1", &[], &["c1"])], &[refusal("http://given")])),
        |story| {
            story.put("http://given", Content::Trouble("401".into()));
            story.push(1, &[answer("c1", &[], &["c1"])]);
        },
    ];
    for (index, hear) in answers.into_iter().enumerate() {
        let mut story = Story::polled();
        let row = story.write("e1/e1/q");
        story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
        (0..100).for_each(|_| hear(&mut story));
        let quiet = round(&ours, &[failure(true)][..usize::from(index == 0)]);
        story.poll_round(14, &quiet);
        assert_eq!(story.missing(&row), Some(Missing::Identity("http://given".into())), "{index}");
        story.poll_round(1, &quiet);
        assert_eq!(story.reason(&row), Reason::QueryEnded, "{index}");
    }
}

#[test]
fn that_ends_at_once_with_a_heartbeat_in_its_place_the_items_removal_or_a_retirement() {
    let ends: [fn(&mut Story); 4] = [
        |story| story.put("who", Content::Heartbeat(beat("e1"))),
        |story| story.items.retain(|item| item.name != "who"),
        |story| story.facts.controls.retired.extend([("who".into(), minute(10))]),
        |story| story.facts.controls.retired_by_force.extend([("who".into(), minute(1))]),
    ];
    for end in ends {
        let mut story = Story::pushed();
        let row = story.write("e1/e1/q");
        for _ in 0..10 {
            story.put("who", Content::Trouble("401".into()));
            story.push(1, &[answer("c1", &[], &["c1", "e1"])]);
        }
        story.facts.controls.retired.insert("who".into(), minute(9));
        assert_eq!(story.reason(&row), Reason::NoEvidence);
        end(&mut story);
        story.push(1, &[]);
        assert_eq!(story.reason(&row), Reason::QueryEnded);
    }
}

#[test]
fn a_coordinator_that_was_given_up_is_waited_for_again_when_its_agent_reports_trouble() {
    let mut story = Story::pushed();
    let row = story.write("e1/e1/q");
    story.push(1, &[answer("c2", &[], &["c1", "c2", "e1"])]);
    story.push(20, &[answer("c1", &[], &["c1", "e1"])]);
    story.put("c2", Content::Trouble("401".into()));
    story.push(1, &[]);
    assert_eq!(story.missing(&row), Some(Missing::Identity("c2".into())));
}

#[test]
fn a_refusal_at_a_known_clusters_given_address_blocks_that_cluster_and_in_time_no_other() {
    let mut story = Story::polled();
    let (ours, theirs) = (answer("c1", &[], &["c1", "e1"]), answer("c2", &[], &["c2", "e2"]));
    story.poll_round(
        20,
        &Round { heartbeats: vec![ours.clone(), theirs.clone()], ..through_given(std::slice::from_ref(&theirs)) },
    );
    let rows = [story.write("e1/e1/q"), story.write("e2/e2/r")];
    let refusing = round(&[ours, theirs], &[failure(false)]);
    story.poll_round(15, &refusing);
    assert_eq!(story.missing(&rows[0]), waits_for("http://given"));
    story.poll_round(1, &refusing);
    assert_eq!((story.reason(&rows[0]), story.missing(&rows[1])), (Reason::QueryEnded, waits_for("http://given")));
    let census = story.facts.liveness.census(&story.facts.controls, &story.settings);
    assert_eq!(
        ["c1", "c2"].map(|id| Vec::from_iter(census.hiding_places(&member(id)))),
        [vec![], vec!["http://given"]]
    );
}

#[test]
fn a_refusal_behind_a_balancer_is_remembered_although_later_rounds_miss_it() {
    for (url, blocks_for) in [("http://c1", 14), ("http://given", 0)] {
        let mut story = Story::polled();
        let row = story.write("e1/e1/q");
        let daemon = Member { url: Some(url.into()), ..member("c1") };
        let well = through_given(&[Heartbeat { daemon, ..answer("c1", &[], &["c1", "e1"]) }]);
        story.poll_round(10, &Round { failures: vec![failure(false)], ..well.clone() });
        story.poll_round(blocks_for, &well);
        assert_eq!(story.missing(&row), waits_for("http://given"));
        story.poll_round(2, &well);
        assert_eq!(story.reason(&row), Reason::QueryEnded);
    }
}

#[test]
fn a_refusal_at_an_address_that_has_also_led_elsewhere_may_still_be_the_first_clusters() {
    for (other, expected) in [
        (woken(), waits_for("http://given")),
        (spilling_to("other", woken()), Some(Missing::Identity("http://given".into()))),
    ] {
        let mut story = Story::polled();
        let row = story.write("e1/e1/q");
        story.poll_round(1, &through_given(&[answer("c1", &[], &["c1", "c2", "e1"])]));
        let rest = [answer("c2", &[], &["c2", "e1"])];
        story.poll(20, &rest);
        story.poll_round(1, &through_given(std::slice::from_ref(&other)));
        story.poll_round(30, &round(&rest, &[failure(false)]));
        assert_eq!(story.missing(&row), expected);
    }
}

#[test]
fn trouble_under_a_coordinators_item_outlasts_the_retirement_of_the_process_that_was_known_there() {
    let mut story = Story::pushed();
    story.push(1, &[scripted("c1.1", &[]), scripted("c2", &[])]);
    story.put("c1", Content::Trouble("401".into()));
    story.push(1, &[scripted("c2", &[])]);
    story.facts.controls.retired.insert("c1.1".into(), story.now());
    story.settle();
    story.push(14, &[scripted("c2", &[])]);
    assert_eq!(story.gaps(), [Missing::Identity("c1".into())]);
    story.push(1, &[scripted("c2", &[])]);
    assert_eq!(story.gaps(), []);
}

#[test]
fn views_count_against_a_coordinator_only_after_the_last_answer_from_nobody_known() {
    let mut story = Story::polled();
    let row = story.write("e1/e1/q");
    story.poll(1, &[answer("c1", &["q"], &["c1", "c2", "e1"])]);
    let rest = [answer("c2", &[], &["c2", "e1"])];
    story.poll_round(14, &round(&rest, &[refusal("unheard-of")]));
    story.poll(14, &rest);
    assert_eq!(story.reason(&row), Reason::QueryRunning);
    story.poll(1, &rest);
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}

#[test]
fn a_refusal_in_an_old_clusters_seat_blocks_a_cluster_that_has_come_up_since() {
    let (mut story, _) = running();
    let row = story.write("e2/e2/r");
    story.poll_round(30, &round(&[answer("c2", &[], &["c2", "e2"])], &[failure(false)]));
    assert_eq!(story.missing(&row), waits_for("http://given"));
}

#[test]
fn a_date_in_the_future_is_one_sign_of_life_and_not_one_in_every_round() {
    let (mut story, row) = unlisted();
    story.poll(10, &[answer("c1", &[], &["c1", "e1"])]);
    for _ in 0..15 {
        assert_eq!(story.reason(&row), Reason::QueryRunning);
        story.write_at("c2/c2/r", minute(9000));
        story.poll(1, &[answer("c1", &[], &["c1", "e1"])]);
    }
    assert_eq!(story.reason(&row), Reason::QueryEnded);
}
