//! `events enable` and `events disable`.

use aws_sdk_s3::types::{
    EventBridgeConfiguration, FilterRule, LambdaFunctionConfiguration, NotificationConfiguration as Settings,
    NotificationConfigurationFilter as Filter, QueueConfiguration, S3KeyFilter, TopicConfiguration,
};
use serde_json::{Value, json};

use super::fixture::{QUEUE, Site};
use crate::support::tap::{Refusal, Stage};
use crate::support::{BUCKET, SCRATCH_DIRS, assert_in_order};

const ENABLE: &[&str] = &["events", "enable", "--yes"];
const DISABLE: &[&str] = &["events", "disable", "--yes"];
const PUT: &str = "PutBucketNotification";

fn filter(rules: &[(&str, &str)]) -> Filter {
    let rules = rules.iter().map(|&(name, value)| FilterRule::builder().name(name.into()).value(value).build());
    Filter::builder().key(S3KeyFilter::builder().set_filter_rules(Some(rules.collect())).build()).build()
}

/// One of each kind; the queue's takes what is created under `prefix`.
fn others(prefix: &str) -> Settings {
    let queue = QueueConfiguration::builder().id("loader").queue_arn("arn:aws:sqs:us-east-1:123456789012:loader");
    let queue = queue.events("s3:ObjectCreated:Put".into()).filter(filter(&[("Prefix", prefix), ("Suffix", ".csv")]));
    let topic = TopicConfiguration::builder().id("a & <b>").topic_arn("arn:aws:sns:us-east-1:123456789012:t");
    let function = LambdaFunctionConfiguration::builder().id("thumbnails").lambda_function_arn("arn:aws:lambda:::f");
    let function = function.events("s3:SomeLaterEvent".into()).filter(filter(&[("prefix", "a+b%26/")]));
    Settings::builder()
        .queue_configurations(queue.build().unwrap())
        .topic_configurations(topic.events("s3:ObjectRemoved:*".into()).build().unwrap())
        .lambda_function_configurations(function.build().unwrap())
        .build()
}

fn with_event_bridge(mut settings: Settings) -> Settings {
    settings.event_bridge_configuration = Some(EventBridgeConfiguration::builder().build());
    settings
}

async fn put(site: &Site, settings: Settings) {
    let request = site.world.s3_client().put_bucket_notification_configuration().bucket(BUCKET);
    request.notification_configuration(settings).send().await.unwrap();
    site.world.s3.tap.reset_counts();
}

async fn get(site: &Site) -> Settings {
    let found = site.world.s3_client().get_bucket_notification_configuration().bucket(BUCKET).send().await.unwrap();
    Settings::builder()
        .set_event_bridge_configuration(found.event_bridge_configuration)
        .set_queue_configurations(found.queue_configurations)
        .set_topic_configurations(found.topic_configurations)
        .set_lambda_function_configurations(found.lambda_function_configurations)
        .build()
}

#[tokio::test]
async fn event_bridge_is_turned_on_once_and_off_again_and_no_other_notification_changes() {
    let site = Site::running(&[]).await;
    put(&site, others("")).await;
    site.run(&["events", "enable"]).await.says(2, &["ADD every event to EventBridge", "keep `loader`", "--yes"]);
    assert_eq!(site.world.s3.tap.count(PUT), 0);

    site.run(ENABLE).await.says(0, &["Done"]);
    assert_eq!(site.json(ENABLE).await["changed"], false);
    assert_eq!((get(&site).await, site.world.s3.tap.count(PUT)), (with_event_bridge(others("")), 1));
    site.run(DISABLE).await.says(0, &["REMOVE every event", "no other rule matches"]);
    assert_eq!(get(&site).await, others(""));

    put(&site, with_event_bridge(others(""))).await;
    site.run(DISABLE).await.says(0, &["EventBridge stays on", "Nothing to change"]);
}

#[tokio::test]
async fn an_event_bridge_switch_that_was_on_before_or_is_to_be_kept_stays_on() {
    let site = Site::running(&[]).await;
    put(&site, with_event_bridge(others(""))).await;
    site.run(ENABLE).await.says(0, &["Nothing to change"]);
    site.run(DISABLE).await.says(0, &["did not turn it on"]);
    assert_eq!(site.world.s3.tap.count(PUT), 0);

    put(&site, others("")).await;
    site.run(ENABLE).await.says(0, &[]);
    site.run(&[DISABLE, &["--keep-eventbridge"]].concat()).await.says(0, &[]);
    assert_eq!(get(&site).await, with_event_bridge(others("")));
}

#[tokio::test]
async fn a_notification_is_filtered_by_the_encoded_root_and_is_all_that_disable_removes() {
    let site = Site::running(&[("EVENTS", "notification"), ("PATH", "my scratch/a+é=1")]).await;
    let before = with_event_bridge(others("my+scratch/other/"));
    put(&site, before.clone()).await;
    site.run(ENABLE).await.says(0, &["ADD `scratch-reaper-prod`"]);
    site.run(ENABLE).await.says(0, &["Nothing to change"]);

    let mut after = get(&site).await;
    let ours = after.queue_configurations.as_mut().unwrap().pop().unwrap();
    let encoded = "my+scratch/a%2B%C3%A9%3D1/impala-scratch/";
    assert_eq!((ours.queue_arn(), ours.filter()), (QUEUE, Some(&filter(&[("prefix", encoded)]))));
    assert_eq!(after, before);
    let printed = [&format!("filter_prefix = \"{encoded}\""), &format!("Queue: \"{QUEUE}\""), "replaces ALL"];
    site.run(&["events", "enable", "--print"]).await.says(0, &printed);
    site.run(DISABLE).await.says(0, &[]);
    assert_eq!(get(&site).await, before);
}

#[tokio::test]
async fn an_overlapping_notification_is_named_and_nothing_is_written() {
    let site = Site::running(&[("EVENTS", "notification")]).await;
    for prefix in ["", "scr", "scratch/impala-scratch/e1/"] {
        put(&site, others(prefix)).await;
        site.run(ENABLE).await.says(1, &["`loader`", "overlaps the root", "Events=eventbridge"]);
        assert_eq!(site.world.s3.tap.count(PUT), 0);
    }
}

#[tokio::test]
async fn a_change_of_route_takes_our_old_notification_away() {
    let mut site = Site::running(&[("EVENTS", "notification")]).await;
    site.run(ENABLE).await.says(0, &[]);
    site.set("EVENTS", "eventbridge");
    site.catch_up().await;
    site.run(ENABLE).await.says(0, &["REMOVE `scratch-reaper-prod`"]);
    assert_eq!(get(&site).await, with_event_bridge(Settings::builder().build()));
    site.set("EVENTS", "none");
    site.catch_up().await;
    site.run(ENABLE).await.says(1, &["Events=none"]);
}

#[tokio::test]
async fn a_notification_that_is_added_after_the_first_read_is_kept() {
    let site = Site::running(&[]).await;
    let mut first_read = site.world.s3.tap.barrier(|call| call.is(Stage::After, "GetBucketNotification"));
    let meanwhile = async {
        first_read.reached().await;
        put(&site, others("")).await;
        drop(first_read);
    };
    tokio::join!(site.run(ENABLE), meanwhile).0.says(0, &[]);
    assert_eq!(get(&site).await, with_event_bridge(others("")));
}

#[tokio::test]
async fn settings_that_cannot_be_read_are_not_overwritten_and_a_failed_write_claims_no_switch() {
    let site = Site::running(&[]).await;
    site.world.s3.tap.refuse(Stage::Before, "GetBucketNotification", 1, Refusal::new(403, "AccessDenied"));
    site.run(ENABLE).await.says(1, &["allow s3:GetBucketNotification"]);
    assert_eq!(site.world.s3.tap.count(PUT), 0);

    site.world.s3.tap.refuse(Stage::Before, PUT, 1, Refusal::new(403, "AccessDenied"));
    site.run(ENABLE).await.says(1, &["allow s3:PutBucketNotification"]);
    put(&site, with_event_bridge(others(""))).await;
    site.run(DISABLE).await.says(0, &["EventBridge stays on"]);
}

#[tokio::test]
async fn leaving_the_event_bridge_route_stops_its_bill_unless_it_is_to_be_kept() {
    let mut site = Site::running(&[]).await;
    site.run(ENABLE).await.says(0, &[]);
    site.set("EVENTS", "notification");
    site.catch_up().await;
    site.run(&[ENABLE, &["--keep-eventbridge"]].concat()).await.says(0, &["keep every event"]);
    site.run(&["doctor"]).await.says(0, &["WARN events-bill"]);
    site.run(ENABLE).await.says(0, &["REMOVE every event", "stops its bill"]);
    let left = get(&site).await;
    assert_eq!((left.queue_configurations().len(), left.event_bridge_configuration()), (1, None));
}

const LOADER: &str = "arn:aws:lambda:us-east-1:123456789012:function:loader";

fn of_bucket(name: Value) -> Value {
    json!({"source": ["aws.s3"], "detail": {"bucket": {"name": [name]}}})
}

/// `events enable` has turned EventBridge on for the stack's own rule.
async fn on_event_bridge() -> Site {
    let site = Site::running(&[]).await;
    site.bus.put("prod-ObjectCreatedRule-A1", &of_bucket(json!(BUCKET)), &[QUEUE]);
    site.run(ENABLE).await.says(0, &[]);
    site
}

async fn is_on(site: &Site) -> bool {
    get(site).await.event_bridge_configuration.is_some()
}

#[tokio::test]
async fn event_bridge_stays_on_while_another_rule_could_match_an_event_of_the_bucket() {
    let site = on_event_bridge().await;
    for pattern in [
        of_bucket(json!(BUCKET)),
        of_bucket(json!({"prefix": &BUCKET[..2]})),
        of_bucket(json!({"prefix": {"equals-ignore-case": "LA"}})),
        of_bucket(json!({"suffix": &BUCKET[2..]})),
        of_bucket(json!({"wildcard": format!("{}*{}", &BUCKET[..1], &BUCKET[2..])})),
        of_bucket(json!({"anything-but": ["logs"]})),
        of_bucket(json!({"a-later-operator": 1})),
        json!({"source": ["aws.s3"]}),
        json!({"source": ["aws.ec2", {"prefix": ""}]}),
        json!({"account": ["123456789012"]}),
        json!({"detail-type": ["Object Deleted"], "detail": {"object": {"key": [{"prefix": "landing/"}]}}}),
        json!({"resources": [format!("arn:aws:s3:::{BUCKET}")]}),
        json!({"detail.bucket.name": ["logs", BUCKET]}),
        json!({"$or": [{"source": ["aws.ec2"]}, of_bucket(json!(BUCKET))]}),
        json!({"detail": {"$or": [{"bucket": {"name": ["logs"]}}, {"reason": ["PutObject"]}]}}),
        json!("no pattern that we know"),
    ] {
        site.bus.put("loader", &pattern, &[LOADER]);
        site.run(DISABLE).await.says(0, &["EventBridge stays on", "rule `loader`", "S3 console"]);
        assert!(is_on(&site).await, "{pattern}");
        site.bus.remove("loader");
    }
    site.run(DISABLE).await.says(0, &["REMOVE every event"]);
    assert!(!is_on(&site).await);
}

#[tokio::test]
async fn rules_that_plainly_match_no_event_of_the_bucket_do_not_keep_event_bridge_on() {
    let site = on_event_bridge().await;
    let patterns = [
        Value::Null,
        of_bucket(json!(format!("{BUCKET}-logs"))),
        of_bucket(json!({"prefix": "logs"})),
        of_bucket(json!({"suffix": "-logs"})),
        of_bucket(json!({"wildcard": format!("{BUCKET}-*")})),
        json!({"source": ["aws.ec2"]}),
        json!({"resources": ["arn:aws:s3:::logs"]}),
        json!({"source": ["aws.s3"], "detail-type": ["AWS API Call via CloudTrail"]}),
        json!({"$or": [{"source": ["aws.ec2"]}, {"detail.bucket.name": ["logs"]}]}),
    ];
    for (index, pattern) in patterns.iter().enumerate() {
        site.bus.put(&format!("rule-{index}"), pattern, &[LOADER]);
    }
    site.run(DISABLE).await.says(0, &["REMOVE every event"]);
    assert!(!is_on(&site).await);
}

#[tokio::test]
async fn a_rule_is_the_stacks_own_only_if_it_sends_to_the_stacks_queue_alone() {
    let site = on_event_bridge().await;
    for targets in [&[][..], &[QUEUE, LOADER], &["arn:aws:sqs:us-east-1:123456789012:prod-eu-Queue-B2"]] {
        site.bus.put("prod-ObjectCreatedRule-B2", &of_bucket(json!(BUCKET)), targets);
        site.run(DISABLE).await.says(0, &["events to rule `prod-ObjectCreatedRule-B2`."]);
        assert!(is_on(&site).await, "{targets:?}");
        site.bus.remove("prod-ObjectCreatedRule-B2");
    }
}

#[tokio::test]
async fn event_bridge_stays_on_while_the_rules_cannot_be_read() {
    let site = on_event_bridge().await;
    for operation in ["ListRules", "ListTargetsByRule"] {
        site.bus.deny(Some(operation));
        site.run(DISABLE).await.says(3, &["EventBridge stays on", &format!("allow events:{operation}"), "S3 console"]);
        assert!(is_on(&site).await);
    }
    site.bus.deny(None);
    site.run(DISABLE).await.says(0, &["REMOVE every event"]);
}

#[tokio::test]
async fn a_change_of_route_leaves_event_bridge_on_for_another_rule() {
    let mut site = on_event_bridge().await;
    site.bus.put("loader", &of_bucket(json!(BUCKET)), &[LOADER]);
    site.set("EVENTS", "notification");
    site.catch_up().await;
    site.run(ENABLE).await.says(0, &["ADD `scratch-reaper-prod`", "rule `loader`"]);
    assert!(is_on(&site).await);
}

#[tokio::test]
async fn a_rule_that_is_made_after_the_plan_was_shown_keeps_event_bridge_on() {
    let site = on_event_bridge().await;
    let mut first_read = site.world.s3.tap.barrier(|call| call.is(Stage::After, "GetBucketNotification"));
    let meanwhile = async {
        first_read.reached().await;
        site.bus.put("loader", &of_bucket(json!(BUCKET)), &[LOADER]);
        drop(first_read);
    };
    tokio::join!(site.run(DISABLE), meanwhile).0.says(1, &["changed meanwhile"]);
    assert!(is_on(&site).await);
}

#[tokio::test]
async fn turning_event_bridge_on_names_the_rules_that_will_start_to_fire() {
    let site = Site::running(&[]).await;
    site.bus.put("loader", &of_bucket(json!(BUCKET)), &[LOADER]);
    site.run(&["events", "enable"]).await.says(2, &["start to fire: rule `loader`."]);
}

#[tokio::test]
async fn a_notification_with_our_id_is_replaced_only_if_its_queue_is_an_earlier_stacks_of_this_name() {
    let arn = |name: &str| format!("arn:aws:sqs:us-east-1:123456789012:{name}");
    let entry = |id: &str, queue: &str, prefix: &str| {
        let entry = QueueConfiguration::builder().id(id).queue_arn(arn(queue)).events("s3:ObjectCreated:*".into());
        entry.filter(filter(&[("prefix", prefix)])).build().unwrap()
    };
    let theirs = vec![
        entry("scratch-reaper-prod", "scratch-reaper-prod-Queue-C3", "a/"),
        entry("scratch-reaper-prod_audit", "audit", "b/"),
    ];
    let earlier = entry("scratch-reaper-prod_2", "prod-Queue-A1", "c/");
    let ours = entry("scratch-reaper-prod_2", "prod-Queue-B2", "scratch/impala-scratch/");
    for (route, added) in [("notification", vec![ours]), ("eventbridge", Vec::new())] {
        let site = Site::running(&[("EVENTS", route), ("QUEUE_ARN", &arn("prod-Queue-B2"))]).await;
        let before = Settings::builder().set_queue_configurations(Some(theirs.clone()));
        put(&site, before.queue_configurations(earlier.clone()).build()).await;
        site.run(ENABLE).await.says(0, &[]);
        assert_eq!(get(&site).await.queue_configurations(), [theirs.clone(), added].concat());
        site.run(DISABLE).await.says(0, &[]);
        assert_eq!(get(&site).await.queue_configurations(), theirs);
    }
}

#[tokio::test]
async fn the_printed_settings_keep_all_that_the_bucket_has_and_are_not_printed_if_that_is_unknown() {
    let site = Site::running(&[("EVENTS", "notification")]).await;
    put(&site, with_event_bridge(others("${landing}/"))).await;
    let printed = site.json(&["events", "enable", "--print"]).await;
    let terraform = [
        "eventbridge = true",
        "queue { id = \"loader\"",
        "filter_prefix = \"$${landing}/\" filter_suffix = \".csv\" }",
        "queue { id = \"scratch-reaper-prod\"",
        "topic { id = \"a & <b>\" topic_arn = ",
        "lambda_function { id = \"thumbnails\" lambda_function_arn = ",
        "filter_prefix = \"a+b%26/\" } }",
    ];
    assert_in_order(printed["terraform"].as_str().unwrap(), &terraform);
    let cloudformation = [
        "EventBridgeEnabled: true QueueConfigurations: - Event: \"s3:ObjectCreated:Put\"",
        "- Name: suffix Value: \".csv\"",
        QUEUE,
        "TopicConfigurations: - Event: \"s3:ObjectRemoved:*\" Topic: ",
        "LambdaConfigurations: - Event: \"s3:SomeLaterEvent\" Function: ",
    ];
    assert_in_order(printed["cloudformation"].as_str().unwrap(), &cloudformation);
    assert_eq!(site.world.s3.tap.count(PUT), 0);

    site.world.s3.tap.refuse(Stage::Before, "GetBucketNotification", 1, Refusal::new(403, "AccessDenied"));
    assert_eq!(site.run(&["events", "enable", "--print"]).await.says(1, &["allow s3:GetBucketNotification"]).out, "");
}

#[tokio::test]
async fn init_chooses_a_notification_only_where_the_bucket_is_known_to_allow_one() {
    let site = Site::deployed(0).await;
    let init = async |more: &[&str]| site.json(&[&["init", SCRATCH_DIRS, "--force"], more].concat()).await;
    put(&site, others("landing/")).await;
    assert_eq!(init(&[]).await["events"], "notification");
    assert_eq!(init(&["--events", "eventbridge"]).await["events"], "eventbridge");
    put(&site, others("scr")).await;
    let written = init(&[]).await;
    assert!(written["events"] == "eventbridge" && written["notes"].to_string().contains("`loader` overlaps"));
    put(&site, others("landing/")).await;
    site.world.s3.tap.refuse(Stage::Before, "GetBucketNotification", 1, Refusal::new(403, "AccessDenied"));
    assert_eq!(init(&[]).await["events"], "eventbridge");
}

#[tokio::test]
async fn init_puts_the_stack_in_the_buckets_region() {
    let site = Site::deployed(0).await;
    site.run(&["init", SCRATCH_DIRS, "--region", "eu-west-1"]).await.says(0, &["set AWS_REGION=us-east-1"]);
    let written = std::fs::read_to_string(site.directory.path().join("samconfig.toml")).unwrap();
    assert!(written.contains("region = \"us-east-1\""), "{written}");
}

#[tokio::test]
async fn a_filter_that_is_not_encoded_never_passes_for_wired() {
    for (path, typed, right) in
        [("env=prod", "env=prod/", "env%3Dprod/"), ("a b", "a b/", "a+b/"), ("a+b", "a+b/", "a%2Bb/")]
    {
        let site = Site::running(&[("EVENTS", "notification"), ("PATH", path)]).await;
        let by_hand = |prefix| {
            let queue =
                QueueConfiguration::builder().id("by-hand").queue_arn(QUEUE).events("s3:ObjectCreated:*".into());
            Settings::builder()
                .queue_configurations(queue.filter(filter(&[("Prefix", prefix)])).build().unwrap())
                .build()
        };
        put(&site, by_hand(right)).await;
        site.run(ENABLE).await.says(0, &["Nothing to change"]);
        put(&site, by_hand(typed)).await;
        site.run(&["doctor"]).await.says(3, &["`by-hand` never fires", &format!("write the filter as `{right}`")]);
        site.run(ENABLE).await.says(0, &["ADD", "`by-hand` never fires", "Done"]);
        site.run(&["doctor"]).await.says(3, &["sends the root's events to the stack's queue"]);
    }
}

#[tokio::test]
async fn init_and_events_enable_say_what_the_route_will_cost() {
    let whole_bucket = "EventBridge bills the whole bucket";
    for (route, price) in [("notification", "$0.48 for each million"), ("eventbridge", "$2.48 for each million")] {
        let site = Site::running(&[("EVENTS", route)]).await;
        for command in [ENABLE, &["init", SCRATCH_DIRS, "--events", route]] {
            let ran = site.run(command).await;
            let said = crate::support::squeezed(&ran.says(0, &[price]).out);
            assert_eq!(said.contains(whole_bucket), route == "eventbridge");
        }
    }
    Site::deployed(0)
        .await
        .run(&["init", SCRATCH_DIRS, "--events", "none"])
        .await
        .says(0, &["only its scans", "$0.44"]);
}
