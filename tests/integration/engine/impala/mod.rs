//! Asking Impala through what real networks put in the way. tests/system/test_logins.py has TLS and Kerberos.

use std::sync::{Arc, Mutex};

use scratch_reaper::domain::heartbeat::Round;
use scratch_reaper::engine::{Question, impala};
use scratch_reaper::web::Access;
use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server, respond};
use crate::support::impala::pages;

mod balancers;
mod census;
mod logins;

const SQL: &str = "select salary from staff";

/// Daemon `n` is called `d<n>`, and a coordinator runs the one query `id(100 + n)`.
#[derive(Clone)]
struct Daemon {
    coordinator: bool,
    /// The host and port that it gives as its web UI's.
    web: (&'static str, u16),
}

/// Daemons whose every page a test can change.
#[derive(Clone, Default)]
struct Net {
    daemons: Arc<Mutex<Vec<Daemon>>>,
    servers: Arc<Mutex<Vec<Arc<Server>>>>,
}

fn id(n: usize) -> String {
    format!("{n:016x}:{n:016x}")
}

fn send(page: &Value) -> Response {
    respond(200, "application/json", page.to_string())
}

fn status(code: u16, headers: &[(&'static str, &str)]) -> Response {
    let mut response = respond(code, "text/plain", SQL.to_owned());
    for (name, value) in headers {
        response.headers_mut().append(*name, value.parse().unwrap());
    }
    response
}

fn is_queries(request: &Request) -> bool {
    request.uri().path().ends_with("/queries")
}

impl Net {
    fn page(&self, n: usize, request: &Request) -> Value {
        let daemons = self.daemons.lock().unwrap();
        let entry = |(n, Daemon { coordinator, web: (host, port) }): (usize, &Daemon)| {
            pages::backend(&format!("d{n}"), &id(n), &format!("http://{host}:{port}"), *coordinator)
        };
        let mut query = pages::query(&id(100 + n), "RUNNING");
        query["stmt"] = json!(SQL);
        let mut page = match request.uri().path().rsplit('/').next().unwrap() {
            "backends" => pages::backends(daemons.iter().enumerate().map(entry)),
            "queries" => pages::queries(Vec::from_iter(daemons[n].coordinator.then_some(query)), Vec::new()),
            "varz" => pages::flags(&[("scratch_dirs", "s3a://b/p,/buffer")]),
            other => panic!("{other} is none of the pages that may be asked for"),
        };
        assert_eq!(request.method(), "GET");
        if request.headers().contains_key("x-forwarded-context") {
            pages::name_web_ui(&mut page, daemons[n].web.0, daemons[n].web.1);
        }
        page
    }

    fn serve_later<F>(&self, answer: impl Fn(Net, Request) -> F + Send + Sync + 'static) -> Arc<Server>
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let net = Self { daemons: self.daemons.clone(), ..Self::default() };
        let server = Arc::new(Server::start(move |request| answer(net.clone(), request)).unwrap());
        self.servers.lock().unwrap().push(server.clone());
        server
    }

    fn serve(&self, answer: impl Fn(&Net, &Request) -> Response + Send + Sync + 'static) -> Arc<Server> {
        self.serve_later(move |net, request| std::future::ready(answer(&net, &request)))
    }

    /// Lists the server as the next coordinator's, and returns its URL.
    fn join(&self, server: &Server) -> String {
        self.daemons.lock().unwrap().push(Daemon { coordinator: true, web: ("127.0.0.1", server.port()) });
        server.url()
    }

    /// A coordinator that is handed its true page, and sends what it likes.
    fn odd(&self, answer: impl Fn(Value, &Request) -> Response + Send + Sync + 'static) -> String {
        let n = self.daemons.lock().unwrap().len();
        self.join(&self.serve(move |net, request| answer(net.page(n, request), request)))
    }

    fn coordinator(&self) -> String {
        self.odd(|page, _| send(&page))
    }

    fn executor(&self) -> String {
        let url = self.coordinator();
        self.daemons.lock().unwrap().last_mut().unwrap().coordinator = false;
        url
    }

    async fn closed(&self) -> Arc<Server> {
        let server = self.serve(|_, _| unreachable!());
        server.close().await;
        server
    }

    /// Coordinators whose own addresses refuse connections.
    async fn hidden(count: usize) -> Self {
        let net = Self::default();
        for _ in 0..count {
            net.join(&*net.closed().await);
        }
        net
    }
}

async fn ask_with(addresses: &[&str], access: &Access) -> Round {
    let addresses: Vec<_> = addresses.iter().map(|address| address.to_string()).collect();
    let round = impala::connect(&addresses, access).unwrap().ask(&Question::default()).await;
    assert!(!format!("{round:?}").contains("salary"), "{round:?}");
    round
}

async fn ask(address: &str) -> Round {
    ask_with(&[address], &Access::default()).await
}

/// The daemons whose lists were read. Each list must be that daemon's own.
fn answered(round: &Round) -> Vec<usize> {
    let lists = round.heartbeats.iter().filter_map(|beat| Some((&beat.daemon, beat.queries.as_ref()?)));
    let mut numbers = Vec::new();
    for (daemon, list) in lists {
        let n = daemon.host[1..].parse().unwrap();
        assert_eq!(daemon.id, Some(id(n)));
        assert_eq!(list.running.iter().map(|query| query.as_str()).collect::<Vec<_>>(), [id(100 + n)]);
        numbers.push(n);
    }
    numbers.sort();
    numbers
}

#[track_caller]
fn assert_complete(round: &Round, coordinators: usize) {
    assert_eq!(round.failures, []);
    assert_eq!(answered(round), Vec::from_iter(0..coordinators));
}

/// The failure of this target, which must give this cause.
#[track_caller]
fn failure<'a>(round: &'a Round, target: &str, cause: &str) -> &'a scratch_reaper::domain::heartbeat::Failure {
    let found = round.failures.iter().find(|failure| failure.target == target);
    let found = found.unwrap_or_else(|| panic!("{target} is not among {:?}", round.failures));
    assert!(found.message().contains(cause) && found.message().contains(target), "{cause}: {}", found.message());
    found
}
