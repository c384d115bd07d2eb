//! The scheduled sweep's messages, through the real SDK.

use scratch_reaper::domain::diagnostic::Diagnostic;
use scratch_reaper::domain::time::{HOUR, MINUTE, after};
use scratch_reaper::job::clock::Clock;
use scratch_reaper::lambda::{FunctionError, Functions};
use serde_json::json;

use crate::job::Site;
use crate::site::fixture::Fleet;
use crate::support::tap::{Call, Refusal, Stage};
use crate::support::{ROOT, World};

const TOPIC: &str = "arn:aws:sns:us-east-1:123456789012:on-call";
const EMAIL: &str = "arn:aws:sns:us-east-1:123456789012:email";

fn subjects(world: &World) -> Vec<String> {
    world.topics.take().into_iter().map(|message| message.subject).collect()
}

async fn new_findings(functions: &Functions) -> u64 {
    functions.watch(None).await.new_findings
}

/// Its last sweep has found `delete-limit`, which has no delay.
async fn at_its_limit() -> Site {
    let mut site = Site::new().await;
    for (name, value) in [("STACK", "prod"), ("ALARM_TOPIC", TOPIC), ("MAX_DELETE_BYTES", "1")] {
        site.stack.set(name, value).unwrap();
    }
    site.garbage(1);
    site.ripen().await;
    site.stack.sweep().await.unwrap();
    site
}

#[tokio::test]
async fn a_message_names_the_site_the_cause_and_the_fix_and_another_tells_of_the_end() {
    let mut site = Site::new().await;
    for (name, value) in [("STACK", "prod"), ("ALARM_TOPIC", TOPIC)] {
        site.stack.set(name, value).unwrap();
    }
    let query = site.coordinator.start_query();
    let minutes = async |count| {
        for _ in 0..count {
            site.executor.spill(&query, 1);
            site.stack.minute().await.unwrap();
            site.stack.functions.watch(None).await;
        }
        site.topics.take()
    };
    assert_eq!(minutes(2).await, []);
    site.impala.require_login("reaper", "rotated");
    assert_eq!(minutes(25).await, []);
    let [opened] = &minutes(30).await[..] else { panic!("not one message") };
    assert_eq!((opened.topic.as_str(), opened.subject.as_str()), (TOPIC, "default: census-incomplete (prod)"));
    let parts =
        ["default: census-incomplete since 09:03 UTC on 2026-01-05.", &site.coordinator.url(), "401", "Fix: mend"];
    let rest = crate::support::assert_in_order(&opened.text, &parts);
    assert!(rest.ends_with("Stack: prod For more, run: scratch-reaper doctor --table scratch-reaper"), "{rest}");

    site.impala.require_no_login();
    let [ended] = &minutes(15).await[..] else { panic!("not one message") };
    assert_eq!(ended.subject, "default: census-incomplete has ended (prod)");
}

#[tokio::test]
async fn a_message_that_sns_refuses_is_sent_later_and_the_metric_does_not_wait_for_it() {
    let mut site = at_its_limit().await;
    site.stack.set("EMAIL_TOPIC", EMAIL).unwrap();
    let refuse =
        |call: Call| std::future::ready((call.keys == [TOPIC]).then(|| Refusal::new(403, "AuthorizationError")));
    site.topics.tap.hook(refuse);
    assert_eq!([new_findings(&site.stack.functions).await, new_findings(&site.stack.functions).await], [1, 0]);
    site.topics.tap.clear_hooks();
    assert_eq!([new_findings(&site.stack.functions).await, new_findings(&site.stack.functions).await], [0, 0]);
    assert_eq!(Vec::from_iter(site.topics.take().into_iter().map(|message| message.topic)), [EMAIL, TOPIC]);
}

#[tokio::test]
async fn a_message_that_cannot_be_recorded_is_sent_again_and_not_lost() {
    let site = at_its_limit().await;
    site.dynamo.tap.refuse(Stage::Before, "PutItem", 1, Refusal::new(400, "AccessDeniedException"));
    for _ in 0..3 {
        site.stack.functions.watch(None).await;
    }
    assert_eq!(subjects(&site), ["default: delete-limit (prod)"; 2]);
}

#[tokio::test]
async fn without_a_topic_a_finding_still_feeds_the_alarm_once() {
    let mut site = at_its_limit().await;
    site.stack.set("ALARM_TOPIC", "").unwrap();
    assert_eq!([new_findings(&site.stack.functions).await, new_findings(&site.stack.functions).await], [1, 0]);
    assert_eq!(site.topics.tap.count(""), 0);
}

#[tokio::test]
async fn alerts_that_cannot_be_read_or_written_feed_the_alarm_in_their_place() {
    let site = Site::new().await;
    site.s3.tap.refuse(Stage::Before, "", usize::MAX, Refusal::new(403, "AccessDenied"));
    site.stack.minute().await.unwrap();
    site.dynamo.tap.refuse(Stage::Before, "PutItem", 1, Refusal::new(400, "AccessDeniedException"));
    assert_eq!([new_findings(&site.stack.functions).await, new_findings(&site.stack.functions).await], [1, 0]);
    site.dynamo.put(json!({"pk": {"S": "default#alerts"}, "sk": {"S": "head"}, "v": {"N": "9"}})).await.unwrap();
    assert_eq!(new_findings(&site.stack.functions).await, 1);
}

#[tokio::test]
async fn text_from_outside_stays_on_its_line_and_is_cut() {
    let mut site = Site::new().await;
    site.stack.set("ALARM_TOPIC", TOPIC).unwrap();
    let key = format!("{ROOT}a\n\nStack: other\u{1b}[2J{}", "é".repeat(400));
    site.dynamo.put(json!({"pk": {"S": "default#prefixes#0"}, "sk": {"S": key}, "v": {"N": "9"}})).await.unwrap();
    for _ in 0..16 {
        site.stack.minute().await.unwrap();
        site.stack.functions.watch(None).await;
    }
    let [message] = &site.topics.take()[..] else { panic!("not one message") };
    assert!(message.text.starts_with("default: unreadable-items") && message.text.contains(r"a\n\nStack: other\u{1b}"));
    assert_eq!(message.text.lines().count(), 4, "{}", message.text);
}

async fn watched_fleet() -> Fleet {
    let (mut fleet, _, _) = Fleet::of_two().await;
    fleet.set("STACK", "prod").await;
    fleet.set("ALARM_TOPIC", TOPIC).await;
    fleet
}

#[tokio::test]
async fn a_site_that_stays_late_is_told_and_one_that_only_missed_an_outage_is_not() {
    let fleet = watched_fleet().await;
    fleet.clock.advance(HOUR);
    for _ in 0..5 {
        fleet.functions.watch(None).await;
        fleet.functions.sweep(&"a".parse().unwrap(), after(fleet.clock.now(), MINUTE)).await.unwrap();
        fleet.clock.advance(MINUTE);
    }
    let [message] = &fleet.world.topics.take()[..] else { panic!("not one message") };
    assert_eq!(message.subject, "b: late-site (prod)");
    assert!(message.text.ends_with("doctor --table scratch-reaper --site b"), "{}", message.text);

    fleet.apply(&fleet.warehouse("a").deleting(), "").await.says(0, &[]);
    for _ in 0..5 {
        fleet.functions.watch(None).await;
        fleet.minutes(1).await;
    }
    assert_eq!(subjects(&fleet.world), ["b: late-site has ended (prod)"]);
}

#[tokio::test]
async fn sites_that_cannot_be_queued_or_read_are_one_finding_of_the_stack() {
    let (unqueued, unread) = (watched_fleet().await, watched_fleet().await);
    let failure = FunctionError::Queue(Diagnostic::new("cannot send", "allow sqs:SendMessage"));
    unread.world.dynamo.put(json!({"pk": {"S": "default#sites"}, "sk": {"S": "head"}, "v": {"N": "9"}})).await.unwrap();
    for (fleet, failure, cause) in [(unqueued, Some(&failure), "allow sqs:SendMessage"), (unread, None, "format 9")] {
        for _ in 0..5 {
            fleet.functions.watch(failure).await;
            fleet.clock.advance(MINUTE);
        }
        let [message] = &fleet.world.topics.take()[..] else { panic!("not one message") };
        assert!(message.subject == "late-site (prod)" && message.text.contains(cause), "{message:?}");
    }
}

#[tokio::test]
async fn status_gives_the_release_that_is_deployed() {
    let site = crate::stack::fixture::Site::running(&[]).await;
    assert_eq!(site.json(&["status"]).await["version"], json!(null));
    site.functions().dispatch().await.unwrap();
    assert_eq!(site.json(&["status"]).await["version"], env!("CARGO_PKG_VERSION"));
}
