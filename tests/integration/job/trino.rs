//! Two Trinos that share a root, behind one address.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use scratch_reaper::domain::controls::Pause;
use serde_json::{Value, json};

use super::*;
use crate::support::http::{Request, Server, respond};

const BLUES: &str = "20260105_090000_00001_blue1";
const BLUES_UNSEEN: &str = "20260105_090000_00002_blue1";
const GREENS: &str = "20260105_090000_00001_green";

/// Each query's state, as one Trino knows it.
type Trino = BTreeMap<&'static str, &'static str>;

#[derive(Default)]
struct Routes {
    lists: Trino,
    by_id: Trino,
}

struct Gateway {
    server: Server,
    routes: Arc<Mutex<Routes>>,
}

impl Gateway {
    fn start() -> Self {
        let routes = Arc::<Mutex<Routes>>::default();
        let shared = routes.clone();
        let server = Server::start(move |request: Request| {
            let routes = shared.lock().unwrap();
            let query = |(id, state)| json!({"queryId": id, "state": state});
            let (status, body) = match request.uri().path().trim_start_matches("/v1/query/") {
                "/v1/info" => (200, json!({"coordinator": true, "starting": false, "coordinatorId": "blue1"})),
                "/v1/query" => (200, routes.lists.iter().map(query).collect::<Value>()),
                id => routes.by_id.get_key_value(id).map_or((410, json!({})), |known| (200, query(known))),
            };
            std::future::ready(respond(status, "application/json", body.to_string()))
        });
        Self { server: server.unwrap(), routes }
    }

    fn route(&self, routes: Routes) {
        *self.routes.lock().unwrap() = routes;
    }

    fn route_all_to(&self, trino: &Trino) {
        self.route(Routes { lists: trino.clone(), by_id: trino.clone() });
    }
}

fn spool(site: &Site, query: &str) -> String {
    let prefix = format!("scratch/0a1b2c.{query}.external-exchange-1.0/");
    site.s3.put(&format!("{prefix}0/0_0.data"), 1);
    prefix
}

#[tokio::test]
async fn each_of_two_trinos_behind_one_address_ends_only_its_own_queries() {
    let (mut site, gateway) = (Site::new().await, Gateway::start());
    site.set("ENGINE", "trino");
    site.set("COORDINATORS", &gateway.server.url());
    let (blue, green) = (Trino::from([(BLUES, "RUNNING")]), Trino::from([(GREENS, "FINISHED")]));
    let blues = spool(&site, BLUES);
    gateway.route_all_to(&blue);
    site.minutes(2).await;

    let (unseen, greens) = (spool(&site, BLUES_UNSEEN), spool(&site, GREENS));
    let left = || [&blues, &unseen, &greens].map(|prefix| site.left(prefix));
    gateway.route_all_to(&green);
    let report = site.minutes(20).await;
    assert_eq!(left(), [1, 1, 0]);
    assert_eq!([reason(&report, &blues), reason(&report, &unseen)], [Reason::QueryRunning, Reason::NoEvidence]);

    // An empty list is nobody's, and the other Trino has never heard of blue's queries.
    gateway.route(Routes { lists: Trino::new(), by_id: green });
    site.minutes(20).await;
    assert_eq!(left(), [1, 1, 0]);

    gateway.route_all_to(&Trino::from([(BLUES, "FINISHED"), (BLUES_UNSEEN, "RUNNING")]));
    let report = site.minutes(2).await;
    assert_eq!((left(), report.findings.is_paused()), ([0, 1, 0], false));
}

#[tokio::test]
async fn a_sweep_that_is_paused_after_any_batch_leaves_no_marker_beside_missing_data() {
    for batches in 1.. {
        let (mut site, gateway) = (Site::new().await, Gateway::start());
        site.set("ENGINE", "trino");
        site.set("COORDINATORS", &gateway.server.url());
        site.set("MAX_DELETE_RATE", "4");
        gateway.route_all_to(&Trino::from([(BLUES, "FAILED")]));
        for (task, name) in (0..3).flat_map(|task| ["0_0.data", "1_0.data", "committed"].map(|name| (task, name))) {
            site.s3.put_aged(&format!("scratch/{task}a1b2c.{BLUES}.external-exchange-1.{task}/0/{name}"), 1, HOUR);
        }
        site.sweep().await;
        site.ripen().await;
        let seen = AtomicUsize::new(0);
        let is_last = move |call: &Call| after_a_batch(call) && seen.fetch_add(1, Ordering::SeqCst) + 1 == batches;
        let pause = Pause { at: site.now(), contradiction: None, overrun: None };
        site.sweep_held(&site.s3.tap, is_last, async || {
            site.order(|all| all.orders.pauses = vec![pause.clone()]).await
        })
        .await;

        let (markers, data): (Vec<_>, Vec<_>) =
            site.s3.keys("").into_iter().partition(|key| key.ends_with("committed"));
        assert!(markers.is_empty() || data.len() == 6, "after {batches} batches: {markers:?} and {data:?}");
        if data.is_empty() {
            return assert!(batches >= 5);
        }
        site.order(|all| all.orders.pauses.clear()).await;
        site.minutes(1).await;
        assert_eq!((site.left(""), site.rows().await), (0, vec![]));
    }
}
