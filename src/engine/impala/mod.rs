//! Apache Impala: its scratch keys, and the pages `/backends`, `/queries` and `/varz` of its daemons' web UI.

use async_trait::async_trait;

use self::spill_dirs::Executors;
use super::{Cluster, Question};
use crate::domain::BadInput;
use crate::domain::heartbeat::{Failure, Round};
use crate::web::transport::Transport;
use crate::web::{Access, Get, Ui, Web};

mod answers;
mod layout;
pub mod pages;
mod round;
mod route;
mod spill_dirs;

pub use layout::ImpalaLayout;

#[rustfmt::skip]
const UI: Ui = Ui {
    port: 25000,
    pages: &[
        "admission", "backends", "cancel_query", "catalog", "catalog_object", "close_session", "events", "hadoop-varz",
        "healthz", "index.html", "inflight_query_ids", "jmx", "jsonmetrics", "jvm-threadz", "log_level", "logs", "memz",
        "metrics", "metrics_prometheus", "operations", "pprof", "profile_docs", "queries", "query_backends",
        "query_finstances", "query_memory", "query_plan", "query_plan_text", "query_profile", "query_profile_encoded",
        "query_profile_json", "query_profile_plain_text", "query_stmt", "query_summary", "query_timeline", "rpcz",
        "sessions", "stacks", "table_metrics", "thread-group", "threadz", "varz",
    ],
};

/// Checks the addresses. Nothing is sent until the cluster is asked.
pub fn connect(addresses: &[String], access: &Access) -> Result<Box<dyn Cluster>, BadInput> {
    Ok(over(Box::new(Web::new(addresses, &UI, access)?)))
}

pub fn over(transport: Box<dyn Transport>) -> Box<dyn Cluster> {
    Box::new(ImpalaCluster { transport, executors: Executors::default() })
}

struct ImpalaCluster {
    transport: Box<dyn Transport>,
    executors: Executors,
}

#[async_trait]
impl Cluster for ImpalaCluster {
    async fn ask(&self, question: &Question) -> Round {
        round::ask(&*self.transport, &self.executors, question).await
    }

    async fn scratch_dirs(&self) -> Result<Option<String>, Failure> {
        let asks = self.transport.given().iter().map(|endpoint| {
            Box::pin(async move {
                let get = json_page("/varz");
                let dirs = self.transport.read(endpoint, &get, get.path, |page| pages::scratch_dirs(&page.body)).await;
                dirs.map_err(|problem| problem.at_given(endpoint))
            })
        });
        futures::future::select_ok(asks).await.map(|(dirs, _)| dirs)
    }
}

fn json_page(path: &'static str) -> Get {
    // With this header, whatever its value, a daemon says who it is on each page.
    Get { query: Some("json"), header: Some(("x-forwarded-context", "/".into())), ..Get::new(path) }
}
