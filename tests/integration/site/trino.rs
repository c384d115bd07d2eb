//! A Trino as it is deployed: out of the stack's reach, or behind an ingress.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use scratch_reaper::domain::time::{DAY, MINUTE};
use scratch_reaper::engine::{Reach, trino};
use scratch_reaper::job::agent::Agent;
use scratch_reaper::web::Access;
use serde_json::{Value, json};

use super::fixture::Fleet;
use crate::stack::fixture::{Ran, finish};
use crate::support::http::{Request, Server, respond};
use crate::support::tap::{Refusal, Stage};

const RUNNING: &str = "20200101_000000_00001_abcde";
const ENDS: &str = "20200101_000000_00002_abcde";
const HIDDEN: &str = "20200101_000000_00003_abcde";
const OF_A_KILLED_COORDINATOR: &str = "20191231_000000_00001_vwxyz";
const PROTO: &str = "X-Forwarded-Proto: https";

struct Trino {
    server: Server,
    listed: Arc<Mutex<BTreeMap<&'static str, &'static str>>>,
    /// The path of each request, and its `X-Api-Key`.
    asked: Arc<Mutex<Vec<(String, bool)>>>,
}

impl Trino {
    /// Behind an ingress it takes a password, and only if a header says that TLS has ended there.
    fn start(is_behind_an_ingress: bool) -> Self {
        let listed = Arc::new(Mutex::new(BTreeMap::from([(RUNNING, "RUNNING"), (ENDS, "RUNNING")])));
        let (states, asked) = (listed.clone(), Arc::<Mutex<Vec<_>>>::default());
        let log = asked.clone();
        let server = Server::start(move |request: Request| {
            let (states, path) = (states.lock().unwrap(), request.uri().path());
            let has = |name: &str| request.headers().contains_key(name);
            log.lock().unwrap().push((path.to_owned(), has("x-api-key")));
            let query = |(id, state)| json!({"queryId": id, "state": state});
            let (status, body) = match path.trim_start_matches("/v1/query/") {
                "/v1/info" => (200, json!({"coordinator": true, "starting": false})),
                _ if is_behind_an_ingress && !has("x-forwarded-proto") => (403, json!({})),
                _ if is_behind_an_ingress && !has("authorization") => (401, json!({})),
                "/v1/query" => (200, states.iter().map(query).collect::<Value>()),
                HIDDEN => (403, json!({})),
                id => states.get_key_value(id).map_or((410, json!({})), |known| (200, query(known))),
            };
            std::future::ready(respond(status, "application/json", body.to_string()))
        });
        Self { server: server.unwrap(), listed, asked }
    }

    fn requests_by_id(&self) -> usize {
        self.asked.lock().unwrap().iter().filter(|(path, _)| path.starts_with("/v1/query/")).count()
    }
}

fn spool(fleet: &Fleet, query: &str) -> String {
    let key = format!("spool/0a1b2c.{query}.external-exchange-1.0/0/0_0.data");
    fleet.world.s3.put_aged(&key, 1, 9 * DAY);
    key
}

/// Its site `t` has no coordinators.
async fn waiting_for_an_agent() -> Fleet {
    let fleet = Fleet::start().await;
    fleet.apply("[site.t]\nengine = 'trino'\nroots = 's3://lake/spool'\nmode = 'delete'", "").await.says(0, &[]);
    fleet
}

async fn minutes(fleet: &Fleet, agent: &mut Agent, trino: &Trino, count: u32) {
    let cluster = trino::connect(&[trino.server.url()], &Access::default()).unwrap();
    let ledger = fleet.world.ledger().of_site(&"t".parse().unwrap());
    for _ in 0..count {
        agent.round(&*cluster, &ledger, &*fleet.clock).await;
        fleet.minutes(1).await;
    }
}

fn new_agent() -> Agent {
    Agent::new(Reach::Cluster, "pod", 15 * MINUTE)
}

#[tokio::test]
async fn an_agent_frees_what_it_has_never_seen_run_and_keeps_what_is_hidden_from_it() {
    let (fleet, trino) = (waiting_for_an_agent().await, Trino::start(false));
    let keys = [RUNNING, ENDS, HIDDEN, OF_A_KILLED_COORDINATOR].map(|query| spool(&fleet, query));
    minutes(&fleet, &mut new_agent(), &trino, 6).await;
    assert_eq!(fleet.has(keys.each_ref()), [true, true, true, false]);

    // It ends, and Trino forgets it, while no agent runs.
    trino.listed.lock().unwrap().remove(ENDS);
    minutes(&fleet, &mut new_agent(), &trino, 5).await;
    assert_eq!(fleet.has(keys.each_ref()), [true, false, true, false]);
    fleet.run("status --site t").await.says(0, &["the right to view queries"]);
}

#[tokio::test]
async fn with_no_scratch_or_no_agent_the_sweeper_writes_to_no_heartbeat_and_trino_is_asked_for_nothing() {
    let (fleet, trino, mut agent) = (waiting_for_an_agent().await, Trino::start(false), new_agent());
    spool(&fleet, OF_A_KILLED_COORDINATOR);
    minutes(&fleet, &mut agent, &trino, 8).await;
    let counts = || (fleet.world.dynamo.tap.count("UpdateItem"), trino.requests_by_id());
    let before = counts();
    minutes(&fleet, &mut agent, &trino, 2).await;
    assert_eq!((counts(), fleet.world.s3.keys("").len()), (before, 0));

    spool(&fleet, RUNNING);
    fleet.minutes(5).await;
    let before = counts();
    fleet.minutes(2).await;
    assert_eq!(counts(), before);
}

#[tokio::test]
async fn an_agent_that_runs_once_answers_the_question_that_it_finds_with_puts_alone() {
    let (fleet, trino) = (waiting_for_an_agent().await, Trino::start(false));
    let (key, tap) = (spool(&fleet, OF_A_KILLED_COORDINATOR), &fleet.world.dynamo.tap);
    for _ in 0..5 {
        let others = tap.count("") - tap.count("PutItem");
        let agent = format!("heartbeat --once --site t --engine trino --coordinator {}", trino.server.url());
        fleet.run(&agent).await.says(0, &["reported"]);
        assert_eq!(tap.count("") - tap.count("PutItem"), others);
        fleet.minutes(1).await;
    }
    assert!(!fleet.world.s3.has(&key));
}

#[tokio::test]
async fn a_sweeper_that_may_not_ask_the_agent_keeps_the_scratch_and_says_why() {
    let (fleet, trino) = (waiting_for_an_agent().await, Trino::start(false));
    let key = spool(&fleet, OF_A_KILLED_COORDINATOR);
    fleet.minutes(1).await;
    fleet.world.dynamo.tap.refuse(Stage::Before, "UpdateItem", usize::MAX, Refusal::new(400, "AccessDeniedException"));
    minutes(&fleet, &mut new_agent(), &trino, 4).await;
    fleet.run("status --site t").await.says(0, &["the agent was not told which queries to confirm"]);
    assert!(fleet.world.s3.has(&key));
}

async fn logged_in(fleet: &Fleet, words: &str, headers: &[&str]) -> Ran {
    let mut command = fleet.command(words);
    command.args(headers.iter().flat_map(|header| ["--header", header])).env_remove("SCRATCH_REAPER_TABLE");
    command.env("SCRATCH_REAPER_USER", "me").env("SCRATCH_REAPER_PASSWORD", "pw");
    finish(command).await
}

#[tokio::test]
async fn the_header_that_a_refusal_names_lets_the_login_in_and_a_secret_one_is_not_printed() {
    let (fleet, trino) = (Fleet::start().await, Trino::start(true));
    let keys = [RUNNING, OF_A_KILLED_COORDINATOR].map(|query| spool(&fleet, query));
    let sweep = format!("sweep s3://lake/spool --engine trino --coordinator {}", trino.server.url());
    logged_in(&fleet, &sweep, &[]).await.says(3, &[&format!("--header '{PROTO}'")]);
    let plan = logged_in(&fleet, &sweep, &[PROTO, "X-Api-Key: hunter2"]).await;
    plan.says(0, &[&format!("--header '{PROTO}' --delete"), "X-Api-Key is left out"]);
    assert!(!plan.out.contains("hunter2"));
    logged_in(&fleet, &format!("{sweep} --delete"), &[PROTO]).await.says(0, &[]);
    assert_eq!(fleet.has(keys.each_ref()), [true, false]);
}

#[tokio::test]
async fn a_header_goes_only_where_a_login_may() {
    let (fleet, ours, other) = (Fleet::start().await, Trino::start(true), Trino::start(true));
    let site = |name: &str, url: String| {
        format!("[site.{name}]\nengine = 'trino'\nroots = 's3://lake/{name}'\ncoordinators = '{url}'\n")
    };
    fleet.write(
        &(site("ours", ours.server.url()) + &site("other", other.server.url().replace("127.0.0.1", "localhost"))),
    );
    let headers = r#"{"X-Forwarded-Proto": "https", "X-Api-Key": "hunter2"}"#;
    fleet.save(
        "logins.json",
        &format!(r#"{{"user": "me", "password": "pw", "headers": {headers}, "hosts": "127.0.0.1"}}"#),
    );
    let ran = fleet.run("sweep --sites sites.toml --logins logins.json").await;
    ran.says(3, &["ours ok", "it was sent none of the headers", "add localhost to `hosts`"]);
    let was_sent_the_key = |trino: &Trino| trino.asked.lock().unwrap().iter().any(|(_, has_key)| *has_key);
    assert_eq!([&ours, &other].map(was_sent_the_key), [true, false]);
}

#[tokio::test]
async fn doctor_tries_the_login_and_the_right_to_view_and_nothing_speaks_of_impala() {
    let (fleet, trino) = (Fleet::start().await, Trino::start(true));
    let subject = format!("s3://lake/spool --engine trino --coordinator {}", trino.server.url());
    let doctor = format!("doctor {subject}");
    spool(&fleet, OF_A_KILLED_COORDINATOR);
    let mut all = vec![logged_in(&fleet, &doctor, &[]).await, logged_in(&fleet, &doctor, &[PROTO]).await];
    all[0].says(3, &["FAIL coordinators", PROTO]);
    all[1].says(0, &["ok view-queries", "WARN right-cluster"]);
    spool(&fleet, HIDDEN);
    all.push(logged_in(&fleet, &doctor, &[PROTO]).await);
    all[2].says(3, &["FAIL view-queries", HIDDEN, r#""allow": ["view"]"#]);

    for words in [
        &format!("sweep {subject}"),
        &format!("init {subject}"),
        "sweep --engine trino --coordinator t",
        "init --engine trino",
    ] {
        all.push(logged_in(&fleet, words, &[PROTO]).await);
    }
    for said in all.iter().map(|ran| format!("{}{}", ran.out, ran.err).to_lowercase()) {
        assert!(
            ["scratch_dirs", "scratch-dirs", "impala", "(unknown)"].iter().all(|word| !said.contains(word)),
            "{said}"
        );
    }
}
