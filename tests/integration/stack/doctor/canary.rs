//! `doctor --canary`, with the real handlers behind a stand-in for Lambda's Invoke.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use http_body_util::BodyExt;
use jiff::Timestamp;
use scratch_reaper::domain::canary::Canary;
use scratch_reaper::domain::time::{DAY, HOUR};
use scratch_reaper::job::journal::Journal;
use scratch_reaper::lambda::{Functions, handle};
use scratch_reaper::ledger::Ledger;
use serde_json::{Value, json};

use super::assert_caught;
use crate::site::fixture::Fleet;
use crate::stack::fixture::{Ran, Site, finish};
use crate::support::http::{Server, respond};
use crate::support::tap::{Call, Refusal, Stage};
use crate::support::{BUCKET, ROOT, SCRATCH_DIRS, event_bridge, sqs_batch};

struct Deployed {
    site: Site,
    lambda: Server,
    /// The sweeper is being invoked, so the requests are its own.
    in_sweeper: Arc<AtomicBool>,
}

fn invoke(functions: Arc<Functions>, payload: Value) -> tokio::task::JoinHandle<Value> {
    let runtime = tokio::runtime::Handle::current();
    tokio::task::spawn_blocking(move || runtime.block_on(handle(&functions, payload, Timestamp::MAX)).unwrap())
}

/// `in_sweeper` is set during each invocation.
fn serve_lambda(functions: Functions, in_sweeper: Arc<AtomicBool>) -> Server {
    let functions = Arc::new(functions);
    let lambda = Server::start(move |request| {
        let (functions, in_sweeper) = (functions.clone(), in_sweeper.clone());
        async move {
            let payload = serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
            in_sweeper.store(true, SeqCst);
            let answer = invoke(functions, payload).await.unwrap();
            in_sweeper.store(false, SeqCst);
            respond(200, "application/json", answer.to_string())
        }
    });
    lambda.unwrap()
}

/// Does `step` again and again while the command runs.
async fn meanwhile(command: Command, mut step: impl AsyncFnMut()) -> Ran {
    let mut ran = std::pin::pin!(finish(command));
    loop {
        match tokio::time::timeout(Duration::from_millis(20), &mut ran).await {
            Ok(ran) => return ran,
            Err(_) => step().await,
        }
    }
}

impl Deployed {
    async fn with(changes: &[(&str, &str)]) -> Self {
        let site = Site::running(changes).await;
        site.run(&["events", "enable", "--yes"]).await;
        let in_sweeper = Arc::new(AtomicBool::new(false));
        Self { lambda: serve_lambda(site.functions(), in_sweeper.clone()), site, in_sweeper }
    }

    fn command(&self, wait: &str) -> Command {
        let mut command = self.site.command(&["doctor", "--canary", "--json", "--canary-wait", wait]);
        command.env("AWS_ENDPOINT_URL_LAMBDA", self.lambda.url());
        command
    }

    async fn deliver(&self) {
        let batch = sqs_batch(self.site.world.s3.take_events().iter().map(event_bridge));
        assert!(self.site.functions().ingest(&batch).await.1.failed.is_empty());
    }

    /// Events are delivered meanwhile.
    async fn doctor(&self) -> Ran {
        meanwhile(self.command("2m"), async || self.deliver().await).await
    }

    fn deny(&self, operation: &'static str, to_sweeper: bool) {
        let in_sweeper = self.in_sweeper.clone();
        let deny = move |call: Call| {
            let is_denied = call.is(Stage::Before, operation) && in_sweeper.load(SeqCst) == to_sweeper;
            std::future::ready(is_denied.then(|| Refusal::new(403, "AccessDenied")))
        };
        self.site.world.s3.tap.hook(deny.clone());
        self.site.world.dynamo.tap.hook(deny);
    }

    /// The bucket's keys, and the table's items.
    async fn contents(&self) -> (Vec<String>, Vec<Value>) {
        (self.site.world.s3.keys(""), self.site.world.dynamo.items().await.unwrap())
    }

    fn canary(&self, number: u128) -> Canary {
        Canary::new(&self.site.functions().config.site.unwrap().scope, number)
    }
}

fn outcomes(ran: &Ran) -> String {
    let report = ran.json();
    let link = |check: &Value| {
        Some(format!("{} {}", check["name"].as_str()?.strip_prefix("canary-")?, check["outcome"].as_str()?))
    };
    report["checks"].as_array().unwrap().iter().filter_map(link).collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn it_proves_each_link_and_leaves_the_bucket_and_the_table_as_they_were() {
    let all = "write ok, event ok, list ok, delete ok, cleanup ok";
    let dry = "write ok, event ok, list ok, delete unknown, cleanup ok";
    for (changes, is_versioned, expected) in [
        (&[("MODE", "delete")][..], false, all),
        (&[("MODE", "delete")], true, all),
        (&[("MODE", "delete"), ("KEEP_VERSIONS", "true")], true, all),
        (&[("MODE", "delete"), ("LAYOUT", "(?<query>[^/]+)/"), ("FILES", ".*")], false, all),
        (&[("MODE", "delete"), ("EVENTS", "none")], false, all),
        (&[], false, dry),
        (&[], true, dry),
    ] {
        let stack = Deployed::with(changes).await;
        if is_versioned {
            stack.site.world.s3.enable_versioning();
        }
        if expected == dry {
            stack.deny("DeleteObject", true);
        }
        // It is due, and no sweep has seen it.
        stack.site.leak(1);
        stack.site.world.s3.backdate("", HOUR);
        stack.site.world.s3.take_events();
        let before = stack.contents().await;
        assert_eq!(outcomes(stack.doctor().await.says(0, &[])), expected, "{changes:?}");
        assert_eq!(stack.contents().await, before, "{changes:?}");
    }
}

#[tokio::test]
async fn a_denied_call_names_its_link_and_leaves_nothing() {
    for (operation, to_sweeper, link, words) in [
        ("PutObject", false, "canary-write", "s3:PutObject"),
        ("DeleteObject", false, "canary-write", "could not remove it again"),
        ("ListObject", true, "canary-list", "SweepRole"),
        ("DeleteObject", true, "canary-delete", "s3:DeleteObject"),
        ("PutItem", true, "canary-sweeper", "dynamodb:PutItem"),
    ] {
        let stack = Deployed::with(&[("MODE", "delete")]).await;
        let before = stack.contents().await;
        stack.deny(operation, to_sweeper);
        assert_caught(&stack.doctor().await, link, "fail", words);
        assert_eq!(stack.contents().await, before, "{operation}");
    }
}

#[tokio::test]
async fn a_put_whose_answer_is_lost_leaves_nothing() {
    let stack = Deployed::with(&[]).await;
    stack.site.world.s3.enable_versioning();
    stack.site.world.s3.tap.refuse(Stage::After, "PutObject", usize::MAX, Refusal::new(500, "InternalError"));
    let before = stack.contents().await;
    assert_caught(&stack.doctor().await, "canary-write", "fail", "InternalError");
    assert_eq!(stack.contents().await, before);
}

#[tokio::test]
async fn nothing_is_written_where_it_would_be_locked_or_its_versions_cannot_be_listed() {
    let stack = Deployed::with(&[]).await;
    stack.site.world.s3.enable_versioning();
    stack.deny("ListObjectVersions", false);
    assert_caught(&stack.doctor().await, "canary-write", "fail", "s3:ListBucketVersions");
    stack.site.world.s3.tap.clear_hooks();
    stack.site.world.s3.set_default_retention(1);
    assert_caught(&stack.doctor().await, "canary-write", "fail", "mend `object-lock` first");
    assert_eq!(stack.site.world.s3.tap.count("PutObject"), 0);
}

#[tokio::test]
async fn a_missing_event_is_traced_and_leaves_nothing_when_it_comes_late() {
    let stack = Deployed::with(&[("MODE", "delete")]).await;
    let before = stack.contents().await;
    let ran = finish(stack.command("1s")).await;
    assert_caught(&ran, "canary-event", "fail", "is not in the queue");
    assert_eq!(outcomes(&ran), "write ok, event fail, list ok, delete ok, cleanup ok");
    // The stand-in gives this number for every queue.
    stack.site.dead_letters.store(7, SeqCst);
    assert_caught(&finish(stack.command("1s")).await, "canary-event", "fail", "holds 7");
    stack.deliver().await;
    assert_eq!(stack.contents().await, before);

    stack.site.run(&["events", "disable", "--yes"]).await.says(0, &[]);
    assert_caught(&finish(stack.command("1h")).await, "canary-event", "fail", "events enable");
}

#[tokio::test]
async fn ctrl_c_ends_the_wait_and_leaves_nothing() {
    let stack = Deployed::with(&[]).await;
    let before = stack.contents().await;
    let mut put = stack.site.world.s3.tap.barrier(|call| call.is(Stage::After, "PutObject"));
    let child = stack.command("1h").stdout(Stdio::piped()).spawn().unwrap();
    put.reached().await;
    assert!(Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    drop(put);
    let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("interrupted") && output.status.code() == Some(3));
    assert_eq!(stack.contents().await, before);
}

#[tokio::test]
async fn a_killed_doctors_canary_goes_with_the_next_unless_it_may_still_be_in_use() {
    let stack = Deployed::with(&[]).await;
    let (old, recent) = (stack.canary(1), stack.canary(2));
    let (beside, alike) = (format!("{}notes", old.directory()), format!("{ROOT}canary-1/scratch-reaper-canary"));
    [old.key(), &beside, &alike].iter().for_each(|key| stack.site.world.s3.put_aged(key, 1, 2 * DAY));
    stack.site.world.s3.put_aged(recent.key(), 1, HOUR);
    stack.doctor().await.says(0, &[]);
    assert_eq!(stack.site.world.s3.keys(""), [beside, recent.key().into(), alike]);
}

#[tokio::test]
async fn the_sweeper_takes_no_key_but_a_canarys() {
    let stack = Deployed::with(&[("MODE", "delete")]).await;
    stack.site.leak(1);
    let (scratch, canary) = (stack.site.world.s3.keys("").remove(0), stack.canary(1));
    let beside = format!("{}notes", canary.directory());
    [canary.key(), &beside].iter().for_each(|key| stack.site.world.s3.put(key, 1));
    let end = async |bucket: &str, key: &str| {
        let payload = json!({"check": true, "canary": {"step": "end", "bucket": bucket, "key": key}});
        invoke(Arc::new(stack.site.functions()), payload).await.unwrap()["canary"]["site_failure"].is_object()
    };
    for (bucket, key) in [(BUCKET, &*scratch), (BUCKET, &beside), (BUCKET, ROOT), ("other", canary.key())] {
        assert!(end(bucket, key).await, "{key}");
    }
    assert_eq!(stack.site.world.s3.keys("").len(), 3);
    assert!(!end(BUCKET, canary.key()).await);
    assert_eq!(stack.site.world.s3.keys(""), [beside, scratch]);
}

#[tokio::test]
async fn a_sweep_that_meets_a_canary_learns_nothing_from_it() {
    for layout in ["", "(?<query>[^/]+)/"] {
        let mut site = Site::deleting(30).await;
        site.set("LAYOUT", layout);
        let canary = Canary::new(&site.functions().config.site.unwrap().scope, 1);
        site.world.s3.put(canary.key(), 64);
        site.catch_up().await;
        let journal = site.world.ledger().load::<Journal>().await.unwrap().value;
        assert_eq!((journal.scan.unwrap().newest_write, journal.foreign.size.objects), (None, 0));
        assert_eq!(journal.last_event, None);
        let items = site.world.dynamo.items().await.unwrap();
        assert!(site.world.s3.has(canary.key()) && !items.iter().any(|item| item.to_string().contains("canary")));
    }
}

#[tokio::test]
async fn without_a_sweeper_that_knows_canaries_nothing_is_written() {
    let mut stack = Deployed::with(&[]).await;
    let older = |_| std::future::ready(respond(200, "application/json", r#"{"version": "0.1.0"}"#.to_owned()));
    stack.lambda = Server::start(older).unwrap();
    assert_caught(&stack.doctor().await, "canary-sweeper", "fail", "knows no canary");
    let mut before_deploying = stack.site.command(&["doctor", SCRATCH_DIRS, "--canary"]);
    before_deploying.env_remove("SCRATCH_REAPER_TABLE");
    finish(before_deploying).await.says(2, &["deployed stack"]);
    finish(stack.command("2h")).await.says(2, &["at most 1h"]);
    assert_eq!(stack.site.world.s3.tap.count("PutObject"), 0);
}

#[tokio::test]
async fn it_is_written_again_until_the_bucket_has_started_sending() {
    let stack = Deployed::with(&[("MODE", "delete")]).await;
    stack.site.world.s3.enable_versioning();
    let (before, mut lost) = (stack.contents().await, 0);
    let lose_the_first = async || match lost {
        0 => lost += stack.site.world.s3.take_events().len(),
        _ => stack.deliver().await,
    };
    let ran = meanwhile(stack.command("32s"), lose_the_first).await;
    assert_eq!(outcomes(&ran), "write ok, event ok, list ok, delete ok, cleanup ok");
    assert_eq!(stack.contents().await, before);
}

#[tokio::test]
async fn the_canaries_of_all_sites_wait_together() {
    let fleet = Fleet::start().await;
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    fleet.apply(&names.map(|name| fleet.warehouse(name).deleting()).concat(), "").await.says(0, &[]);
    fleet.run("events enable --yes").await.says(0, &[]);
    let sweeper = Functions::new(fleet.functions.config.clone(), fleet.world.sdk_config(), fleet.clock.clone());
    let lambda = serve_lambda(sweeper, Arc::default());
    let mut command = fleet.command("doctor --canary --json --canary-wait 1m");
    command.env("AWS_ENDPOINT_URL_LAMBDA", lambda.url());
    let mut have_all_begun = false;
    let deliver_once_all_wait = async || {
        have_all_begun |= fleet.world.s3.keys("").len() == names.len();
        if have_all_begun {
            fleet.functions.ingest(&sqs_batch(fleet.world.s3.take_events().iter().map(event_bridge))).await;
        }
    };
    assert_eq!(outcomes(&meanwhile(command, deliver_once_all_wait).await).matches("event ok").count(), names.len());
}

#[tokio::test]
async fn an_encryption_header_that_the_buckets_policy_demands_is_sent_or_named() {
    let key = Some("arn:aws:kms:us-east-1:123456789012:key/k");
    for (algorithm, key, may_read_default) in
        [("AES256", None, false), ("aws:kms", None, false), ("aws:kms", key, true)]
    {
        let stack = Deployed::with(&[]).await;
        stack.site.world.s3.demand_encryption(algorithm, key);
        if !may_read_default {
            stack.deny("GetBucketEncryption", false);
        }
        assert!(outcomes(&stack.doctor().await).starts_with("write ok, event ok"), "{algorithm}");
    }
    let stack = Deployed::with(&[]).await;
    stack.site.world.s3.demand_encryption("aws:kms", key);
    stack.deny("GetBucketEncryption", false);
    assert_caught(&stack.doctor().await, "canary-write", "fail", "encryption header");
}
