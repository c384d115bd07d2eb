//! A simulated Impala cluster, in which a daemon has its web UI on loopback.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::http::{Response, Server, respond};
use super::{BUCKET, SCRATCH_PATH, lock};

pub mod pages;

pub const SPILL_FILE_BYTES: u64 = 16 << 20;

/// Clones share one cluster. Its ids are the same in every run.
#[derive(Clone)]
pub struct Cluster(Arc<Mutex<State>>);

struct State {
    random: fastrand::Rng,
    processes: Vec<Process>,
}

pub struct Process {
    pub host: String,
    /// Its backend id, as the web UI spells it.
    pub id: String,
    pub role: Role,
    /// Whether the daemons' views list it.
    pub is_member: bool,
    pub scratch_dirs: String,
    port: u16,
    /// Each query's state.
    in_flight: BTreeMap<String, &'static str>,
    completed: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Coordinator,
    Executor,
}

impl Default for Cluster {
    fn default() -> Self {
        Self::with_ids_from(fastrand::Rng::with_seed(25_000))
    }
}

impl Cluster {
    fn with_ids_from(random: fastrand::Rng) -> Self {
        Self(Arc::new(Mutex::new(State { random, processes: Vec::new() })))
    }

    /// A second cluster, with no daemon yet and other ids.
    pub fn another(&self) -> Self {
        Self::with_ids_from(lock(&self.0).random.fork())
    }

    /// A query or backend id that nobody has used, as the web UI spells it.
    pub fn new_id(&self) -> String {
        let random = &mut lock(&self.0).random;
        format!("{:016x}:{:016x}", random.u64(..), random.u64(..))
    }

    /// A name for a spill file that nobody has used.
    pub fn new_file_name(&self) -> String {
        let id = self.new_id().replace(':', "");
        let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
        format!("impala-scratch-{uuid}")
    }

    /// A new member, which has no web UI yet.
    pub fn add(&self, host: &str, role: Role) -> Impalad {
        let process = Process {
            host: host.into(),
            id: self.new_id(),
            role,
            is_member: true,
            scratch_dirs: scratch_dirs(SCRATCH_PATH),
            port: 0,
            in_flight: BTreeMap::new(),
            completed: Vec::new(),
        };
        let processes = &mut lock(&self.0).processes;
        processes.push(process);
        Impalad { cluster: self.clone(), index: processes.len() - 1, server: None }
    }

    pub(super) fn start(&self, host: &str, role: Role) -> io::Result<Impalad> {
        let daemon = self.add(host, role);
        let served = daemon.clone();
        let server = Server::start(move |request| {
            let (request, _) = request.into_parts();
            std::future::ready(send(served.page(&request)))
        })?;
        Ok(daemon.with_web_ui(server))
    }
}

/// The flag of a daemon that spills to this path in the bucket.
pub fn scratch_dirs(path: &str) -> String {
    format!("/var/impala/buffer:150G,s3a://{BUCKET}/{path}")
}

/// Clones are the same daemon. Its web UI stops when the last is dropped.
#[derive(Clone)]
pub struct Impalad {
    cluster: Cluster,
    index: usize,
    server: Option<Arc<Server>>,
}

impl Impalad {
    pub fn with<T>(&self, change: impl FnOnce(&mut Process) -> T) -> T {
        change(&mut lock(&self.cluster.0).processes[self.index])
    }

    pub fn with_web_ui(self, server: Server) -> Self {
        self.with(|process| process.port = server.port());
        Self { server: Some(Arc::new(server)), ..self }
    }

    pub fn host(&self) -> String {
        self.with(|process| process.host.clone())
    }

    pub fn url(&self) -> String {
        self.with(|process| process.url())
    }

    pub fn start_query(&self) -> String {
        let query = self.cluster.new_id();
        self.list_query(&query, "RUNNING");
        query
    }

    /// Shows the query as in flight, in this state.
    pub fn list_query(&self, query: &str, state: &'static str) {
        self.with(|process| process.in_flight.insert(query.into(), state));
    }

    /// The query leaves the list, and its scratch stays.
    pub fn end_query(&self, query: &str) {
        self.with(|process| {
            if process.in_flight.remove(query).is_some() {
                process.completed.push(query.into());
            }
        });
    }

    /// The name of this daemon's directory for the query.
    pub fn directory(&self, query: &str) -> String {
        self.with(|process| format!("{}_{query}", process.id)).replace(':', "_")
    }

    /// Its web UI refuses connections, but it lives on and stays in every view.
    pub async fn stop_answering(&self) {
        if let Some(server) = &self.server {
            server.close().await;
        }
    }

    pub async fn answer_again(&self) -> io::Result<()> {
        let Some(server) = &self.server else { return Ok(()) };
        server.reopen().await
    }

    /// It leaves every view, and its queries end. Its scratch stays.
    pub async fn crash(&self) {
        self.with(|process| {
            process.is_member = false;
            process.in_flight.clear();
            process.completed.clear();
        });
        self.stop_answering().await;
    }

    /// `None` if its web UI has no such page.
    pub fn page(&self, request: &Parts) -> Option<Value> {
        let processes = &lock(&self.cluster.0).processes;
        let own = &processes[self.index];
        let mut page = match request.uri.path() {
            "/backends" => pages::backends(processes.iter().filter(|other| other.is_member).map(Process::backend)),
            "/queries" => own.queries(),
            "/varz" => own.flags(),
            _ => return None,
        };
        page["__common__"] = json!({"process-name": "impalad"});
        if request.headers.contains_key("x-forwarded-context") {
            pages::name_web_ui(&mut page, "127.0.0.1", own.port);
        }
        Some(page)
    }
}

pub fn send(page: Option<Value>) -> Response {
    match page {
        Some(page) => respond(200, "application/json", page.to_string()),
        None => respond(404, "text/plain", String::from("No such page.")),
    }
}

impl Process {
    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    fn backend(&self) -> Value {
        pages::backend(&self.host, &self.id, &self.url(), self.role == Role::Coordinator)
    }

    fn queries(&self) -> Value {
        let in_flight = self.in_flight.iter().map(|(id, state)| pages::query(id, state));
        let completed = self.completed.iter().rev().take(200).map(|id| pages::query(id, "FINISHED"));
        pages::queries(in_flight.collect(), completed.collect())
    }

    fn flags(&self) -> Value {
        pages::flags(&[
            ("hostname", &self.host),
            ("is_coordinator", &(self.role == Role::Coordinator).to_string()),
            ("krpc_port", "27000"),
            ("scratch_dirs", &self.scratch_dirs),
            ("webserver_port", &self.port.to_string()),
        ])
    }
}
