//! A Trino that runs one query, and has forgotten all others.

use std::io;

use serde_json::json;

use super::http::{Request, Server, respond};
use super::tap::{Call, Tap};

pub const RUNNING: &str = "20260105_090000_00001_8q6c4";
/// The operation of each request for one query.
pub const BY_ID: &str = "/v1/query/<id>";

pub struct ForgetfulTrino {
    pub tap: Tap,
    server: Server,
}

impl ForgetfulTrino {
    pub fn start() -> io::Result<Self> {
        let tap = Tap::default();
        let counting = tap.clone();
        let server = Server::start(move |request: Request| {
            let (operation, status, page) = match request.uri().path() {
                "/v1/info" => ("/v1/info", 200, json!({"coordinator": true, "starting": false})),
                "/v1/query" => ("/v1/query", 200, json!([{"queryId": RUNNING, "state": "RUNNING"}])),
                _ => (BY_ID, 410, json!({})),
            };
            let (tap, call) = (counting.clone(), Call::new(operation, Vec::new()));
            async move {
                let answer = tap.around(call, async { respond(status, "application/json", page.to_string()) }).await;
                answer.unwrap_or_else(|refusal| respond(refusal.status, "text/plain", refusal.code))
            }
        })?;
        Ok(Self { tap, server })
    }

    pub fn url(&self) -> String {
        self.server.url()
    }
}

pub fn forgotten(number: usize) -> String {
    format!("20260104_090000_{number:05}_8q6c4")
}

/// The one key of a prefix of its own. `root` has no slash at its end.
pub fn spool(root: &str, query: &str, partition: usize) -> String {
    let shard = fastrand::Rng::with_seed(partition as u64).u32(..1 << 24);
    format!("{root}/{shard:06x}.{query}.external-exchange-0.{partition}/0/0_0.data")
}
