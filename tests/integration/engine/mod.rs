//! Asking Doris, StarRocks and Trino, against stand-ins.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use scratch_reaper::domain::heartbeat::{QueryList, Round};
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::engine::registry::Engine;
use scratch_reaper::engine::{Question, Reach, trino};
use scratch_reaper::web::transport::Transport;
use scratch_reaper::web::{Access, Endpoint, Get, Problem, Reply, Secrets};
use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server, respond};

pub mod impala;
mod logins;
mod redirects;

const UUID: &str = "0b9f2c41-d07b-11ee-a3c9-5e0d7712b6f4";
/// The engines that have frontends, each with one of its ids.
const ENGINES: [(&str, &str); 2] = [("doris", "a1-b2"), ("starrocks", UUID)];

fn serve(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Server {
    Server::start(move |request| std::future::ready(handler(&request))).unwrap()
}

fn ok(body: Value) -> Response {
    respond(200, "application/json", body.to_string())
}

/// A frontend that speaks for both Doris and StarRocks.
pub struct Frontend {
    pub server: Server,
    view: Arc<Mutex<Vec<u16>>>,
}

impl Frontend {
    /// It lists itself alone. With `None` it fails to make its list of queries, each engine in its own way.
    pub fn start(running: Option<&[&'static str]>) -> Self {
        let view = Arc::<Mutex<Vec<u16>>>::default();
        let (ports, running) = (view.clone(), running.map(<[_]>::to_vec));
        let server = serve(move |request| {
            let ports: Vec<_> = ports.lock().unwrap().iter().map(u16::to_string).collect();
            let table =
                |columns: &[&str], rows: Value| ok(json!({"code": 0, "data": {"columnNames": columns, "rows": rows}}));
            match (request.uri().to_string().replace("%2F", "/").as_str(), &running) {
                ("/rest/v2/manager/node/frontends", _) => table(
                    &["Host", "HttpPort", "Alive"],
                    ports.iter().map(|port| json!(["127.0.0.1", port, "false"])).collect(),
                ),
                ("/rest/v2/manager/query/current_queries?is_all_node=false", Some(ids)) => {
                    table(&["QueryId"], ids.iter().map(|id| json!([id])).collect())
                }
                ("/api/show_proc?path=/frontends", _) => ok(ports
                    .iter()
                    .map(|port| json!({"IP": "127.0.0.1", "HttpPort": port, "Alive": "false"}))
                    .collect()),
                ("/api/show_proc?path=/current_queries", Some(ids)) => {
                    ok(ids.iter().map(|id| json!({"QueryId": id})).collect())
                }
                (page, _) if page.starts_with("/api/") => respond(200, "text/html", "[]".to_owned()),
                _ => ok(json!({"code": 1, "msg": "Error", "data": null})),
            }
        });
        view.lock().unwrap().push(server.port());
        Self { server, view }
    }

    fn lists(&self, frontends: &[&Self]) {
        *self.view.lock().unwrap() = frontends.iter().map(|frontend| frontend.server.port()).collect();
    }

    fn queries<'r>(&self, round: &'r Round) -> Option<&'r QueryList> {
        round.heartbeats.iter().find(|beat| beat.daemon.port == Some(self.server.port()))?.queries.as_ref()
    }

    fn is_in_every_view(&self, round: &Round) -> bool {
        let mut views = round.heartbeats.iter().map(|beat| beat.view.iter().flatten());
        !round.heartbeats.is_empty()
            && views.all(|mut view| view.any(|member| member.coordinator && member.port == Some(self.server.port())))
    }
}

fn ids(words: &[&str]) -> BTreeSet<QueryId> {
    words.iter().copied().map(QueryId::new).collect()
}

fn beside_a_daemon() -> Question {
    Question { reach: Reach::Given, ..Question::default() }
}

async fn ask(engine: &str, at: &Server, question: &Question) -> Round {
    Engine::named(engine).unwrap().connect(&[at.url()], &Access::default()).unwrap().ask(question).await
}

#[tokio::test]
async fn every_listed_frontend_is_asked_for_itself_even_if_marked_not_alive() {
    for (engine, id) in ENGINES {
        let (given, other, newest) =
            (Frontend::start(Some(&[])), Frontend::start(Some(&[])), Frontend::start(Some(&[id])));
        given.lists(&[&given, &other]);
        other.lists(&[&given, &other, &newest]);
        let round = ask(engine, &given.server, &Question::default()).await;
        let lists = [&given, &other, &newest].map(|frontend| frontend.queries(&round).unwrap().running.clone());
        assert_eq!(lists, [ids(&[]), ids(&[]), ids(&[id])], "{engine}");
        assert_eq!(round.failures, []);
    }
}

#[tokio::test]
async fn a_frontend_that_is_down_or_fails_has_no_list_and_stays_in_the_view() {
    for (engine, _) in ENGINES {
        let (given, down, failing) = (Frontend::start(Some(&[])), Frontend::start(Some(&[])), Frontend::start(None));
        given.lists(&[&given, &down, &failing]);
        down.server.close().await;
        let round = ask(engine, &given.server, &Question::default()).await;
        for frontend in [&down, &failing] {
            assert!(frontend.queries(&round).is_none() && frontend.is_in_every_view(&round), "{round:?}");
        }
        assert_eq!(round.failures.len(), 2);
    }
}

#[tokio::test]
async fn a_load_balancer_is_credited_to_no_frontend_and_blocks_nothing() {
    for (engine, id) in ENGINES {
        let (balancer, busy) = (Frontend::start(Some(&[])), Frontend::start(Some(&[id])));
        balancer.lists(&[&busy]);
        let round = ask(engine, &balancer.server, &Question::default()).await;
        assert_eq!(busy.queries(&round).unwrap().running, ids(&[id]));
        assert_eq!((round.heartbeats.len(), round.failures.len()), (1, 0));

        busy.server.close().await;
        let round = ask(engine, &balancer.server, &Question::default()).await;
        assert_eq!(round.heartbeats, []);
        assert!(round.failures.iter().any(|failure| !failure.silent), "a cluster that sends a view is not silent");
    }
}

#[tokio::test]
async fn a_remembered_frontend_is_asked_when_the_given_one_is_down() {
    let (given, other) = (Frontend::start(Some(&[])), Frontend::start(Some(&["a1-b2"])));
    given.lists(&[&given, &other]);
    other.lists(&[&given, &other]);
    let first = ask("doris", &given.server, &Question::default()).await;
    let remembered = first.heartbeats.into_iter().filter_map(|beat| beat.daemon.url).collect();
    let question = Question { remembered, ..Question::default() };
    given.server.close().await;
    let round = ask("doris", &given.server, &question).await;
    assert!(other.queries(&round).is_some() && given.queries(&round).is_none() && given.is_in_every_view(&round));

    other.server.close().await;
    let round = ask("doris", &given.server, &question).await;
    assert_eq!(round.failures.iter().map(|failure| failure.silent).collect::<Vec<_>>(), [true, true]);
}

#[tokio::test]
async fn an_agent_speaks_only_for_the_frontend_beside_it() {
    let (own, other, balancer) = (Frontend::start(Some(&[])), Frontend::start(Some(&[])), Frontend::start(Some(&[])));
    own.lists(&[&own, &other]);
    balancer.lists(&[&own, &other]);
    let agent =
        |at: &Frontend| Engine::named("doris").unwrap().connect(&[at.server.url()], &Access::default()).unwrap();
    let round = agent(&own).ask(&beside_a_daemon()).await;
    assert!(round.heartbeats.len() == 1 && own.queries(&round).is_some() && other.is_in_every_view(&round));
    let round = agent(&balancer).ask(&beside_a_daemon()).await;
    assert!(round.heartbeats.is_empty() && round.failures[0].message().contains("give one of 127.0.0.1:"));
}

#[tokio::test]
async fn with_a_custom_layout_only_the_engines_own_ids_are_proved_absent() {
    let frontend = Frontend::start(Some(&["a1-b2"]));
    let engine = Engine::named("doris").unwrap().with_layout("(?<query>[^/]+)/").unwrap();
    let queries = ["00A1_00B2/", "query_a1-b2/", "a1/", "c3-d4/"].map(|key| engine.layout.find(key).unwrap().query);
    let cluster = engine.connect(&[frontend.server.url()], &Access::default()).unwrap();
    assert!(cluster.filters_its_list());
    let round = cluster.ask(&Question { tracked: queries.clone().into(), ..Question::default() }).await;
    assert_eq!(
        queries.map(|query| frontend.queries(&round).unwrap().proves_absent(&query)),
        [false, false, false, true]
    );
}

const RUNNING: &str = "20260105_090000_10000_8q6c4";
const FAILED: &str = "20260105_090000_20000_8q6c4";
const HIDDEN: &str = "20260105_090000_30000_hidn1";
const BEGUN_SINCE: &str = "20260105_090000_40000_8q6c4";
const NOT_FOUND: &str = "20260105_090000_50000_8q6c4";
const BROKEN: &str = "20260105_090000_60000_8q6c4";
const FORGOTTEN: &str = "20260104_090000_70000_s3s2k";

/// A coordinator that lists its queries only for this `X-Trino-User`.
fn trino(user: Option<&'static str>, starting: bool) -> Server {
    serve(move |request| {
        let status = |status| respond(status, "text/html", String::new());
        let query = |id, state| json!({"queryId": id, "state": state});
        match request.uri().path().trim_start_matches("/v1/query/") {
            "/v1/info" => ok(json!({"coordinator": true, "starting": starting, "coordinatorId": "new11"})),
            _ if request.headers().get("X-Trino-User").map(|name| name.to_str().unwrap()) != user => status(403),
            "/v1/query" => ok(json!([query(RUNNING, "RUNNING"), query(FAILED, "FAILED")])),
            HIDDEN => status(403),
            BEGUN_SINCE => ok(query(BEGUN_SINCE, "QUEUED")),
            NOT_FOUND => status(404),
            BROKEN => respond(200, "text/html", "<html>".to_owned()),
            _ => status(410),
        }
    })
}

fn tracking(words: &[&str]) -> Question {
    Question { tracked: ids(words), ..Question::default() }
}

#[tokio::test]
async fn trino_confirms_the_end_of_a_query_only_by_its_state_or_a_410() {
    let server = trino(Some("scratch-reaper"), false);
    let question = tracking(&[RUNNING, FAILED, HIDDEN, BEGUN_SINCE, NOT_FOUND, BROKEN, FORGOTTEN]);
    let round = ask("trino", &server, &question).await;
    let expected = QueryList {
        running: ids(&[RUNNING]),
        unsure: ids(&[HIDDEN, BEGUN_SINCE, NOT_FOUND, BROKEN]),
        ended: ids(&[FAILED]),
        confirmed_ended: Some(ids(&[FAILED, FORGOTTEN])),
    };
    assert_eq!(round.heartbeats[0].queries, Some(expected));
    // The list is that of the process in its ids, whichever one answered /v1/info.
    assert_eq!((round.heartbeats[0].daemon.id.as_deref(), round.heartbeats[0].aliases.len()), (Some("8q6c4"), 0));
    assert!(round.failures[0].message().contains("2 unlisted queries"), "{round:?}");
}

#[tokio::test]
async fn trino_confirms_many_more_queries_than_it_asks_for_at_once() {
    let server = trino(Some("scratch-reaper"), false);
    let tracked: BTreeSet<_> = (0..100).map(|n| QueryId::new(&format!("20260104_090000_{n:05}_s3s2k"))).collect();
    let round = ask("trino", &server, &Question { tracked: tracked.clone(), ..Question::default() }).await;
    assert_eq!(round.heartbeats[0].queries.as_ref().unwrap().confirmed_ended, Some(tracked));
}

/// A coordinator that never answers for a query by its id, on a clock by which every wait is over at once.
struct HangingTrino([Endpoint; 1]);

#[async_trait]
impl Transport for HangingTrino {
    fn given(&self) -> &[Endpoint] {
        &self.0
    }

    fn user(&self) -> Option<&str> {
        None
    }

    async fn get(&self, _: &Endpoint, get: &Get) -> Result<Reply, Problem> {
        let page = match (get.path, &get.item) {
            ("/v1/info", _) => json!({"coordinator": true, "starting": false}),
            (_, None) => json!([{"queryId": FAILED, "state": "FAILED"}]),
            (_, Some(_)) => std::future::pending().await,
        };
        Ok(Reply { content_type: None, body: page.to_string().into() })
    }

    fn uptime(&self) -> Duration {
        Duration::ZERO
    }

    async fn sleep(&self, _: Duration) {}
}

#[tokio::test]
async fn at_its_deadline_a_round_of_trino_reports_what_it_has_and_the_rest_stays_unconfirmed() {
    let cluster = trino::over(Box::new(HangingTrino([Endpoint::at("http", "127.0.0.1", 8080).unwrap()])));
    let round = cluster.ask(&tracking(&[FAILED, FORGOTTEN])).await;
    assert_eq!(round.heartbeats[0].queries.as_ref().unwrap().confirmed_ended, Some(ids(&[FAILED])));
    assert!(round.failures[0].subject.ends_with("later ones go on"));
}

#[tokio::test]
async fn a_trino_that_is_starting_or_refuses_its_list_is_no_answer_and_not_silent() {
    for server in [trino(Some("scratch-reaper"), true), trino(Some("somebody-else"), false)] {
        let round = ask("trino", &server, &tracking(&[FORGOTTEN])).await;
        assert!(round.heartbeats.is_empty() && round.failures[0].given && !round.failures[0].silent, "{round:?}");
    }
}

#[tokio::test]
async fn trino_is_asked_as_the_user_who_logs_in() {
    let password = Secrets { user: Some("ops".into()), password: Some("dummy".into()), ..Secrets::default() };
    let token = Secrets { token: Some("dummy".into()), ..Secrets::default() };
    for (secrets, user) in [(password, Some("ops")), (token, None)] {
        let server = trino(user, false);
        let cluster = Engine::named("trino").unwrap().connect(&[server.url()], &Access::new(secrets).unwrap()).unwrap();
        let round = cluster.ask(&tracking(&[FORGOTTEN])).await;
        assert!(round.heartbeats[0].queries.as_ref().unwrap().proves_absent(&QueryId::new(FORGOTTEN)));
    }
}

#[test]
fn two_trino_coordinators_at_one_host_and_port_are_refused() {
    let addresses = ["http://127.0.0.1:8080/blue/ui/", "http://127.0.0.1:8080/green/ui/"].map(String::from);
    let refusal = Engine::named("trino").unwrap().connect(&addresses, &Access::default()).err().unwrap();
    assert!(refusal.0.contains("two coordinators"));
}
