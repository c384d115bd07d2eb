//! What a delete says for itself: when the query was last seen running, and who denied it.

use super::*;

/// Query `q` writes to `name` at minute 0. The cluster says `before` for ten minutes, and `afterwards` from then on.
fn sentence(name: &str, before: &[Heartbeat], afterwards: &[Heartbeat], minutes: u32) -> String {
    let mut story = Story::polled();
    let row = story.write(name);
    story.hear(10, before);
    story.hear(minutes, afterwards);
    story.evidence(&row).to_string().replace("2030-01-", "")
}

#[test]
fn a_delete_on_an_owners_word_says_when_the_query_last_ran_and_who_ended_it() {
    let running = [answer("c1", &["q"], &["c1", "c2", "e1"])];
    assert_eq!(
        sentence("e1/e1/q", &running, &[answer("c1", &[], &[])], 2),
        "its query was last seen running at 01T00:10:00Z; its coordinator c1:27000 denied it twice, the second time \
         at 01T00:12:00Z"
    );
    assert_eq!(
        sentence("e1/e1/q", &running, &[answer("c2", &[], &["c2", "e1"])], 15),
        "its query was last seen running at 01T00:10:00Z; its coordinator c1:27000 is gone, and was last heard of at \
         01T00:10:00Z"
    );
}

#[test]
fn a_coordinator_whose_address_a_later_process_has_is_named_by_its_id() {
    let (before, afterwards) = (answer("c1.1", &["q"], &["c1.1", "e1"]), answer("c1.2", &[], &["c1.2", "e1"]));
    assert!(sentence("e1/e1/q", &[before], &[afterwards], 15).contains("its coordinator c1.1 is gone"));
}

#[test]
fn a_delete_on_a_roll_call_names_the_coordinators_that_are_not_gone() {
    let view = ["c1", "c2", "c3", "e1"];
    let three = ["c1", "c2", "c3"].map(|id| answer(id, &[], &view));
    assert_eq!(
        sentence("e1/e1/q", &three, &[], 0),
        "its query was never seen running; all coordinators denied it twice: c1:27000 and 2 more"
    );
    assert_eq!(
        sentence("e1/e1/q", &three, &[answer("c2", &[], &["c2", "e1"])], 15),
        "its query was never seen running; the only coordinator, c2:27000, denied it twice"
    );
}

#[test]
fn a_delete_for_silence_says_since_when() {
    let ours = [spilling_to("root", listless(answer("c1", &[], &["c1", "e1"])))];
    let without_e1 = [answer("c1", &[], &["c1", "e2"])];
    assert_eq!(
        sentence("e1/e1/q", &ours, &without_e1, 15),
        "its writer has given no sign of life since 01T00:10:00Z, while the others were heard"
    );
    assert_eq!(
        sentence("x/x/q", &ours, &without_e1, A_DAY),
        "nothing was written for it since 01T00:00:00Z, and the only coordinator, c1:27000, denied it twice"
    );
    assert_eq!(
        sentence("x/x/q", &ours, &[], A_WEEK),
        "nothing has answered or written for the cluster timeout, and the last heartbeat came at 01T00:10:00Z"
    );
}
