//! Who gave an order or swept by hand, and why.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use scratch_reaper::domain::time::HOUR;
use serde_json::{Value, json};

use super::fixture::{Ran, Site, finish};
use crate::support::SCRATCH_DIRS;
use crate::support::http::{Server, respond};
use crate::support::tap::{Refusal, Stage};

const ARN: &str = "arn:aws:sts::123456789012:assumed-role/ops/ada";

struct Sts {
    server: Server,
    calls: Arc<AtomicUsize>,
}

impl Sts {
    /// Without a status it never answers.
    fn start(status: Option<u16>) -> Self {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let server = Server::start(move |_| {
            counted.fetch_add(1, Ordering::SeqCst);
            async move {
                let Some(status) = status else { return std::future::pending().await };
                let result = format!("<GetCallerIdentityResult><Arn>{ARN}</Arn></GetCallerIdentityResult>");
                respond(status, "text/xml", format!("<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"))
            }
        });
        Self { server: server.unwrap(), calls }
    }

    async fn run(&self, site: &Site, arguments: &[&str]) -> Ran {
        let mut command = site.command(arguments);
        command.env("AWS_ENDPOINT_URL_STS", self.server.url());
        finish(command).await
    }

    fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }
}

async fn orders(site: &Site, arguments: &[&str]) -> Vec<String> {
    let shown = site.json(arguments).await;
    shown["orders"].as_array().unwrap().iter().map(|order| order["order"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn history_and_explain_show_who_gave_each_order_and_why() {
    let (site, sts) = (Site::deployed(3).await, Sts::start(Some(200)));
    let query = site.leak(1);
    site.catch_up().await;
    let all: [&[&str]; 6] =
        [&["pause"], &["resume"], &["hold", "e1"], &["release", "e1"], &["hold", &query], &["pause"]];
    for order in all {
        sts.run(&site, &[order, &["--reason", "INC-7\n\x1b[2J"]].concat()).await.says(0, &[]);
    }
    let history = site.json(&["history"]).await;
    assert_eq!([&history["orders"][0]["author"], &history["orders"][0]["reason"]], [ARN, "INC-7\n\x1b[2J"]);
    assert_eq!(history["records"], json!([]));
    for command in [&["history"][..], &["explain", &query]] {
        site.run(command).await.says(0, &[&format!("hold: query {query} by {ARN} reason INC-7\\n\\u{{1b}}[2J")]);
    }
    assert_eq!(orders(&site, &["history"]).await, ["pause", "hold", "release", "hold", "resume", "pause"]);
    assert_eq!(orders(&site, &["explain", &query]).await, ["pause", "hold", "release", "hold"]);
    assert_eq!(orders(&site, &["history", "--host", "E1"]).await, ["release", "hold"]);
    assert_eq!(orders(&site, &["history", "--query", &query]).await, ["hold"]);
    assert_eq!(site.json(&["history", "--limit", "5"]).await["more_orders"], true);
    for filter in [["--reason", "orphaned"], ["--until", "1h"]] {
        assert!(orders(&site, &["history", filter[0], filter[1]]).await.is_empty());
    }
    site.run(&["hold", "--host", "unseen", "--reason", "new node"]).await.says(0, &[]);
    site.run(&["explain", "unseen"]).await.says(0, &["hold: host unseen", "could not be had", "new node"]);
    site.run(&["hold", "e1", "--reason", &"x".repeat(1000)]).await.says(0, &[]);
    site.run(&["hold", "e1", "--reason", &"x".repeat(1001)]).await.says(2, &["shorten it"]);
}

#[tokio::test]
async fn an_sts_that_fails_or_hangs_is_asked_once_and_stops_no_pause() {
    for status in [Some(503), None] {
        let (site, sts) = (Site::running(&[]).await, Sts::start(status));
        sts.run(&site, &["pause", "--reason", "why"]).await.says(0, &["Paused."]);
        let order = site.json(&["history"]).await["orders"][0].take();
        assert_eq!((&order["author"], &order["reason"], sts.calls()), (&Value::Null, &json!("why"), 1));
    }
}

#[tokio::test]
async fn an_order_that_cannot_be_recorded_stays_in_force() {
    let site = Site::running(&[]).await;
    site.world.dynamo.tap.hook(async |call| {
        let is_record = call.is(Stage::Before, "PutItem") && call.body["Item"]["sk"]["S"] != "head";
        is_record.then(|| Refusal::new(400, "AccessDeniedException"))
    });
    site.run(&["pause"]).await.says(0, &["Paused.", "the order is in force", "dynamodb:PutItem"]);
    assert!(!site.json(&["status"]).await["paused"].is_null());
}

#[tokio::test]
async fn an_order_that_cannot_be_read_hides_no_other() {
    let site = Site::running(&[]).await;
    site.run(&["pause"]).await.says(0, &[]);
    let item = json!({"pk": {"S": "default#controls"}, "sk": {"S": "order#0"}, "v": {"N": "9"}});
    site.world.dynamo.put(item).await.unwrap();
    site.run(&["history"]).await.says(3, &["pause: the whole stack", "order#0"]);
}

#[tokio::test]
async fn a_plan_the_audit_file_and_the_history_name_who_swept_and_why() {
    let (site, sts) = (Site::lapsed(&[]).await, Sts::start(Some(200)));
    let query = site.leak(2);
    site.world.s3.backdate(&site.executor.prefix(&query), HOUR);
    let sweep =
        async |flags: &[&str]| sts.run(&site, &[&["sweep", SCRATCH_DIRS, "--cluster-stopped"], flags].concat()).await;
    let read = |name: &str| std::fs::read_to_string(site.directory.path().join(name)).unwrap();
    sweep(&[]).await.says(0, &[]);
    assert_eq!(sts.calls(), 0);

    let plan = sweep(&["--json", "--html", "plan.html", "--reason", "<b>asked"]).await;
    assert_eq!([&plan.json()["author"], &plan.json()["reason"]], [ARN, "<b>asked"]);
    assert!(read("plan.html").contains(ARN) && !read("plan.html").contains("<b>asked"));
    std::fs::write(site.directory.path().join("plan.json"), &plan.out).unwrap();
    sweep(&["--only", "plan.json", "--delete", "--audit", "audit.jsonl", "--reason", "approved"]).await.says(0, &[]);

    let line: Value = serde_json::from_str(&read("audit.jsonl")).unwrap();
    for record in [line, site.json(&["history"]).await["records"][0].take()] {
        assert_eq!(record["by"], json!({"author": ARN, "reason": "approved"}));
        assert_eq!(record["reason"], "cluster-gone");
    }
    for command in [&["history"][..], &["explain", &query]] {
        site.run(command).await.says(0, &[&format!("by {ARN} reason approved")]);
    }
}

#[tokio::test]
async fn sts_is_not_asked_for_a_local_root_or_with_the_keys_of_another_store() {
    let (site, sts) = (Site::running(&[]).await, Sts::start(Some(200)));
    let local = format!("file://{}", site.directory.path().display());
    sts.run(&site, &["sweep", &local, "--engine", "doris", "--cluster-stopped", "--json"]).await.says(0, &[]);

    // Any request for AWS itself would end at this proxy.
    let mut command = site.command(&["sweep", SCRATCH_DIRS, "--cluster-stopped", "--json"]);
    command.env_remove("AWS_ENDPOINT_URL").env_remove("SCRATCH_REAPER_TABLE");
    command.env("AWS_ENDPOINT_URL_S3", site.world.endpoint()).env("HTTPS_PROXY", sts.server.url());
    assert_eq!((finish(command).await.says(0, &[]).json()["author"].take(), sts.calls()), (Value::Null, 0));
}
