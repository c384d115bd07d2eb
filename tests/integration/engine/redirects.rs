//! Frontends that redirect, or speak TLS on a port that the cluster does not list.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use scratch_reaper::engine::{Cluster, doris};
use scratch_reaper::web::transport::Transport;
use scratch_reaper::web::{Endpoint, Get, Problem, Reply, Ui};

use super::*;

#[derive(Clone, Copy)]
enum Port {
    /// A frontend that runs this query.
    Runs(&'static str),
    /// The same, but it redirects the list of frontends.
    Follows(&'static str, &'static str),
    Redirects(&'static str),
    Refuses(u16),
}
use Port::*;

/// Addresses that exist only here. Any other is silent.
struct Network {
    given: Vec<Endpoint>,
    listed: Value,
    ports: BTreeMap<Endpoint, Port>,
}

fn at(address: &str) -> Endpoint {
    Endpoint::parse(address, &Ui { port: 8030, pages: &[] }).unwrap()
}

#[async_trait]
impl Transport for Network {
    fn given(&self) -> &[Endpoint] {
        &self.given
    }

    fn user(&self) -> Option<&str> {
        None
    }

    async fn get(&self, endpoint: &Endpoint, get: &Get) -> Result<Reply, Problem> {
        let status = |status| Problem { status: Some(status), ..Problem::without_fix(format!("answered {status}")) };
        let (columns, rows) = match (self.ports.get(endpoint), get.path.ends_with("frontends")) {
            (None, _) => return Err(Problem::timeout(endpoint)),
            (Some(Refuses(code)), _) => return Err(status(*code)),
            (Some(Redirects(to)), _) | (Some(Follows(_, to)), true) => {
                return Err(Problem { redirect: Some(at(to).into()), ..status(307) });
            }
            (_, true) => (json!(["Host", "HttpPort"]), self.listed.clone()),
            (Some(Runs(id) | Follows(id, _)), false) => (json!(["QueryId"]), json!([[id]])),
        };
        let body = json!({"code": 0, "data": {"columnNames": columns, "rows": rows}}).to_string().into();
        Ok(Reply { content_type: None, body })
    }

    fn uptime(&self) -> Duration {
        Duration::ZERO
    }

    async fn sleep(&self, _: Duration) {
        std::future::pending().await
    }
}

fn cluster(given: &str, listed: [(&str, u16); 2], ports: &[(&str, Port)]) -> Box<dyn Cluster> {
    let ports = ports.iter().map(|(address, port)| (at(address), *port)).collect();
    doris::over(Box::new(Network { given: vec![at(given)], listed: json!(listed), ports }))
}

/// Each list that counts, as `address query`.
fn lists(round: &Round) -> Vec<String> {
    let lists = round.heartbeats.iter().filter_map(|beat| Some((beat.daemon.address(), beat.queries.as_ref()?)));
    lists.flat_map(|(address, list)| list.running.iter().map(move |id| format!("{address} {id}"))).collect()
}

const TWO: [(&str, u16); 2] = [("a", 8030), ("b", 8030)];

#[tokio::test]
async fn a_frontend_is_asked_at_the_port_for_tls_to_which_its_plain_port_redirects() {
    let ports = [
        ("http://a:8030", Redirects("https://a:8050")),
        ("http://b:8030", Redirects("https://b:8051")),
        ("https://a:8050", Follows("a-1", "http://b:8030")),
        ("https://b:8051", Runs("b-1")),
        ("https://balancer", Runs("b-1")),
    ];
    for given in ["https://a:8050", "http://a:8030", "https://balancer"] {
        let round = cluster(given, TWO, &ports).ask(&Question::default()).await;
        assert_eq!((lists(&round), round.failures), (vec!["a:8030 a-1".into(), "b:8030 b-1".into()], vec![]));
    }
    for given in ["https://a:8050", "http://a:8030"] {
        let round = cluster(given, TWO, &ports).ask(&beside_a_daemon()).await;
        assert_eq!((lists(&round), round.failures), (vec!["a:8030 a-1".into()], vec![]), "{given}");
    }
}

#[tokio::test]
async fn without_a_redirect_all_frontends_are_asked_at_the_given_port_for_tls() {
    let ports = [("http://a:8030", Refuses(401)), ("https://a:8443", Runs("a-1")), ("https://b:8443", Runs("b-1"))];
    let round = cluster("https://a:8443", TWO, &ports).ask(&Question::default()).await;
    assert_eq!(lists(&round), ["a:8030 a-1", "b:8030 b-1"]);

    let round = cluster("https://b:8443", TWO, &[ports[0], ports[2]]).ask(&Question::default()).await;
    assert!(round.failures[0].target == "a:8030" && !round.failures[0].silent, "its plain port has answered");
}

#[tokio::test]
async fn a_listed_port_that_speaks_tls_is_asked_there() {
    let ports = [
        ("https://balancer", Runs("b-1")),
        ("http://a:8030", Refuses(400)),
        ("https://a:8030", Runs("a-1")),
        ("https://b:8030", Runs("b-1")),
    ];
    let round = cluster("https://balancer", TWO, &ports).ask(&Question::default()).await;
    assert_eq!(lists(&round), ["a:8030 a-1", "b:8030 b-1"]);
}

#[tokio::test]
async fn no_frontend_is_credited_with_the_list_of_another() {
    let (one_host, b) = ([("a", 8030), ("a", 8031)], ("https://b:8050", Runs("b-1")));
    let (balancer, to_b) = (("https://a:9", Runs("b-1")), Redirects("https://b:8050"));
    let same = Redirects("https://a:9");
    for (listed, ports) in [
        (TWO, vec![balancer, ("http://b:8030", to_b), b]),
        (TWO, vec![balancer, ("http://a:8030", to_b), ("http://b:8030", to_b), b]),
        (TWO, vec![balancer, ("http://a:8030", Redirects("https://a:8050")), ("https://a:8050", to_b), b]),
        (one_host, vec![balancer]),
        (one_host, vec![balancer, ("http://a:8030", same), ("http://a:8031", same)]),
    ] {
        let round = cluster("https://a:9", listed, &ports).ask(&Question::default()).await;
        let is_complete = lists(&round).len() == 2;
        assert!(!is_complete && round.failures.iter().any(|failure| !failure.given), "{round:?}");
    }
}

#[tokio::test]
async fn a_follower_is_alive_even_if_its_master_is_gone_or_its_redirects_go_round() {
    for master in ["http://b:8030", "http://a:8030"] {
        let ports = [("http://a:8030", Follows("a-1", master))];
        let round = cluster("http://a:8030", TWO, &ports).ask(&Question::default()).await;
        assert!(round.heartbeats.is_empty() && !round.failures[0].silent, "{round:?}");
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_to_the_same_page_and_takes_the_login_only_to_an_allowed_host() {
    const PAGE: &str = "/rest/v2/manager/node/frontends";
    for (host, page, logins) in
        [("127.0.0.1", PAGE, vec![false, true]), ("localhost", PAGE, vec![false]), ("127.0.0.1", "/login", vec![])]
    {
        let seen = Arc::<Mutex<Vec<bool>>>::default();
        let noted = seen.clone();
        let master = serve(move |request| {
            noted.lock().unwrap().push(request.headers().contains_key("authorization"));
            respond(401, "text/plain", String::new())
        });
        let location = format!("http://ops:dummy@{host}:{}{page}?", master.port());
        let follower = serve(move |_| {
            let mut response = respond(307, "text/html", String::new());
            response.headers_mut().insert("location", location.parse().unwrap());
            response
        });
        let secrets = Secrets { user: Some("ops".into()), password: Some("dummy".into()), ..Secrets::default() };
        let cluster = Engine::named("doris").unwrap().connect(&[follower.url()], &Access::new(secrets).unwrap());
        let round = cluster.unwrap().ask(&Question::default()).await;
        assert_eq!(*seen.lock().unwrap(), logins, "{host}{page}");
        assert!(!format!("{round:?}").contains("dummy"), "{round:?}");
    }
}
