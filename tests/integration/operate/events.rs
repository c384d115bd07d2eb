//! `events enable` and `events disable`.

use aws_sdk_s3::types::{
    EventBridgeConfiguration, FilterRule, LambdaFunctionConfiguration, NotificationConfiguration as Settings,
    NotificationConfigurationFilter as Filter, QueueConfiguration, S3KeyFilter, TopicConfiguration,
};
use scratch_reaper::demo::tap::{Refusal, Stage};
use scratch_reaper::demo::{BUCKET, SCRATCH_DIRS};

use super::fixture::{QUEUE, Site};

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
    site.run(DISABLE).await.says(0, &["REMOVE every event", "may have come to rely on it"]);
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
