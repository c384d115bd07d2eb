//! `scratch-reaper-lambda` as a process, against a stand-in for Lambda's runtime API.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http_body_util::BodyExt;
use jiff::Timestamp;
use scratch_reaper::domain::time::{MINUTE, SECOND};
use serde_json::{Value, json};

use crate::job::Site;
use crate::support::http::{Request, Server, respond};
use crate::support::tap::{Refusal, Stage};
use crate::support::{BUCKET, SCRATCH_PATH, TABLE, event_bridge, sqs_batch};

struct Invocation {
    /// The end of the path that the function posted to: `response` or `error`.
    outcome: String,
    answer: Value,
    log: Vec<Value>,
}

impl Invocation {
    fn logged(&self, field: &str) -> &Value {
        self.log.iter().find(|line| line.get(field).is_some()).unwrap_or_else(|| panic!("no {field} in {:?}", self.log))
    }
}

/// Starts the binary, invokes it once and ends it.
async fn invoke(site: &Site, settings: &[(&str, &str)], payload: Value, timeout: std::time::Duration) -> Invocation {
    let (post, mut posted) = tokio::sync::mpsc::unbounded_channel();
    let invoked = Arc::new(AtomicBool::new(false));
    let api = Server::start(move |request: Request| {
        let (post, invoked, payload) = (post.clone(), invoked.clone(), payload.to_string());
        async move {
            let last = request.uri().path().rsplit('/').next().unwrap().to_owned();
            if last != "next" {
                post.send((last, request.into_body().collect().await.unwrap().to_bytes())).unwrap();
                return respond(202, "application/json", String::new());
            }
            if invoked.swap(true, Ordering::SeqCst) {
                std::future::pending::<()>().await;
            }
            let mut response = respond(200, "application/json", payload);
            let headers = response.headers_mut();
            headers.insert("lambda-runtime-aws-request-id", "1".parse().unwrap());
            headers.insert("lambda-runtime-deadline-ms", (Timestamp::now() + timeout).as_millisecond().into());
            response
        }
    })
    .unwrap();
    let url = site.coordinator.url();
    let common =
        [("TABLE", TABLE), ("BUCKET", BUCKET), ("PATH", SCRATCH_PATH), ("STACK", "reaper"), ("COORDINATORS", &url)];
    let lambda = [("NAME", "f"), ("MEMORY_SIZE", "512"), ("VERSION", "1")];
    let mut child = Command::new(env!("CARGO_BIN_EXE_scratch-reaper-lambda"))
        .env_clear()
        .envs(site.env())
        .envs(common.iter().chain(settings).map(|(name, value)| (format!("SCRATCH_REAPER_{name}"), value)))
        .envs(lambda.map(|(name, value)| (format!("AWS_LAMBDA_FUNCTION_{name}"), value)))
        .env("AWS_LAMBDA_RUNTIME_API", format!("127.0.0.1:{}", api.port()))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let posted = tokio::time::timeout(2 * MINUTE, posted.recv()).await;
    child.kill().unwrap();
    let log = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    let (outcome, answer) = posted.unwrap_or_else(|_| panic!("it never answered: {log}")).unwrap();
    let log =
        log.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("no JSON: {line}"))).collect();
    Invocation { outcome, answer: serde_json::from_slice(&answer).unwrap(), log }
}

/// The binary reads the real clock.
async fn site_today() -> Site {
    let site = Site::new().await;
    site.stack.clock.advance(Timestamp::now().duration_since(site.clock.now()).try_into().unwrap());
    site
}

#[tokio::test]
async fn the_three_functions_free_an_ended_query_and_log_json_and_metrics() {
    let site = site_today().await;
    let prefix = site.garbage(2);
    let batch = sqs_batch(site.s3.take_events().iter().map(event_bridge).chain(["private text".into()]));
    let ingest = invoke(&site, &[("FUNCTION", "ingest")], json!(batch), MINUTE).await;
    assert_eq!(ingest.answer, json!({"batchItemFailures": [{"itemIdentifier": "2"}]}));
    assert_eq!(ingest.logged("Stack")["UnreadableMessages"], 1);
    assert!(!json!(ingest.log).to_string().contains("private text"));

    for _ in 0..2 {
        let poll = invoke(&site, &[("FUNCTION", "poll")], json!({}), MINUTE).await;
        assert_eq!(poll.answer["CoordinatorFailures"], 0);
        assert!(!json!(poll.log).to_string().contains("salaries"));
    }
    let dry = invoke(&site, &[("FUNCTION", "sweep")], json!({}), MINUTE).await;
    assert_eq!((&dry.logged("_aws")["WouldFreeBytes"], site.s3.keys("").len()), (&json!(32 << 20), 2));

    let real = invoke(&site, &[("FUNCTION", "sweep"), ("MODE", "delete")], json!({}), MINUTE).await;
    assert_eq!((real.outcome.as_str(), site.s3.keys("").len()), ("response", 0));
    assert_eq!(json!([real.logged("_aws")["FreedBytes"], real.logged("_aws")["Stack"]]), json!([32 << 20, "reaper"]));
    assert_eq!(
        json!([real.logged("prefix")["prefix"], real.logged("prefix")["reason"]]),
        json!([prefix, "query-ended"])
    );
}

async fn failure(site: &Site, settings: &[(&str, &str)], timeout: std::time::Duration) -> String {
    let done = invoke(site, settings, json!({}), timeout).await;
    assert_eq!(done.outcome, "error");
    assert!(done.log.iter().any(|line| line["level"] == "ERROR" && line["message"] == done.answer["errorMessage"]));
    done.answer["errorMessage"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_bad_setting_stops_a_function_at_start_and_is_named() {
    let site = site_today().await;
    assert!(failure(&site, &[("FUNCTION", "sweep"), ("QUERY_GRACE", "5")], MINUTE).await.contains("QueryGrace"));
    assert_eq!(site.dynamo.tap.count(""), 0);
}

#[tokio::test]
async fn a_round_that_fails_is_an_error_that_names_the_fix() {
    let site = site_today().await;
    assert!(failure(&site, &[("FUNCTION", "ingest")], MINUTE).await.contains("only the queue"));
    site.dynamo.tap.refuse(Stage::Before, "", usize::MAX, Refusal::new(400, "AccessDeniedException"));
    assert!(failure(&site, &[("FUNCTION", "sweep")], MINUTE).await.contains("allow dynamodb:GetItem"));
}

#[tokio::test]
async fn a_request_that_hangs_ends_in_an_explanation_and_not_in_lambdas_timeout() {
    let site = site_today().await;
    let _held = site.dynamo.tap.barrier(|_| true);
    assert!(failure(&site, &[("FUNCTION", "sweep")], SECOND).await.contains("VPC endpoints"));
}

#[tokio::test]
async fn a_call_to_the_table_that_hangs_is_made_again_within_the_invocation() {
    let site = site_today().await;
    site.garbage(1);
    let batch = sqs_batch(site.s3.take_events().iter().map(event_bridge));
    let _held = site.dynamo.tap.barrier(|_| true);
    let ingest = invoke(&site, &[("FUNCTION", "ingest")], json!(batch), 30 * SECOND).await;
    assert_eq!((ingest.answer, site.rows().await.len()), (json!({"batchItemFailures": []}), 1));
}

#[tokio::test]
async fn a_check_does_no_work_and_a_path_that_ends_in_impalas_directory_is_warned_of() {
    let site = site_today().await;
    let settings = [("FUNCTION", "sweep"), ("PATH", "scratch/impala-scratch")];
    let checked = invoke(&site, &settings, json!({"check": true}), MINUTE).await;
    assert_eq!((&checked.answer["version"], site.dynamo.tap.count("")), (&json!(env!("CARGO_PKG_VERSION")), 0));
    assert!(checked.logged("message")["message"].as_str().unwrap().contains("set ScratchPath=\"scratch\""));
}
