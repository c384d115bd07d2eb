//! EventBridge's default bus, with one rule on each page.

use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server, respond};

#[derive(Default)]
struct State {
    rules: Vec<Value>,
    denied: Option<&'static str>,
}

pub struct Bus {
    state: Arc<Mutex<State>>,
    server: Server,
}

impl Bus {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::default());
        let shared = state.clone();
        Self { state, server: Server::start(move |request| answer(request, shared.clone())).unwrap() }
    }

    pub fn deny(&self, operation: Option<&'static str>) {
        self.state.lock().unwrap().denied = operation;
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// A null pattern stands for a schedule.
    pub fn put(&self, name: &str, pattern: &Value, targets: &[&str]) {
        let targets: Vec<_> = targets.iter().map(|arn| json!({"Id": "target", "Arn": arn})).collect();
        self.state.lock().unwrap().rules.push(json!({
            "Name": name,
            "Arn": format!("arn:aws:events:us-east-1:123456789012:rule/{name}"),
            "EventPattern": (!pattern.is_null()).then(|| pattern.to_string()),
            "Targets": targets,
        }));
    }

    pub fn remove(&self, name: &str) {
        self.state.lock().unwrap().rules.retain(|rule| rule["Name"] != name);
    }
}

async fn answer(request: Request, state: Arc<Mutex<State>>) -> Response {
    let operation = request.headers()["x-amz-target"].to_str().unwrap().replace("AWSEvents.", "");
    let asked: Value = serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
    let State { rules, denied } = &*state.lock().unwrap();
    let (status, body) = if *denied == Some(&operation) {
        (400, json!({"__type": "AccessDeniedException"}))
    } else if operation == "ListTargetsByRule" {
        (200, rules.iter().find(|rule| rule["Name"] == asked["Rule"]).unwrap().clone())
    } else {
        let index = asked["NextToken"].as_str().map_or(0, |token| token.parse().unwrap());
        let next = (index + 1 < rules.len()).then(|| (index + 1).to_string());
        (200, json!({"Rules": Vec::from_iter(rules.get(index)), "NextToken": next}))
    };
    respond(status, "application/x-amz-json-1.1", body.to_string())
}
