//! A simulated Impala cluster. Each daemon has a web UI on loopback, and spills to the bucket.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use serde_json::{Value, json};

use super::http::{Request, Response, Server, respond};
use super::names::{BUCKET, SCRATCH_PATH};
use super::s3::Bucket;
use super::tap::{Call, Tap};

pub const SPILL_FILE_BYTES: u64 = 16 << 20;

/// Clones share one cluster. Its ids are the same in every run.
#[derive(Clone)]
pub struct Impala {
    bucket: Bucket,
    /// What its `scratch_dirs` name in the bucket.
    path: Arc<str>,
    state: Arc<Mutex<State>>,
    servers: Arc<Mutex<Vec<Arc<Server>>>>,
}

struct State {
    random: fastrand::Rng,
    processes: Vec<Process>,
    host_directories: bool,
    authorization: Option<String>,
}

struct Process {
    host: String,
    id: String,
    port: u16,
    coordinator: bool,
    member: bool,
    /// The ids of the members that its own view lacks.
    unseen: Vec<String>,
    scratch_dirs: String,
    /// Each query's state.
    in_flight: BTreeMap<String, &'static str>,
    completed: Vec<String>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn new_id(&mut self) -> String {
        format!("{:016x}:{:016x}", self.random.u64(..), self.random.u64(..))
    }
}

impl Impala {
    pub(super) fn new(bucket: Bucket) -> Self {
        let random = fastrand::Rng::with_seed(25_000);
        let state = State { random, processes: Vec::new(), host_directories: true, authorization: None };
        Self { bucket, path: SCRATCH_PATH.into(), state: Arc::new(Mutex::new(state)), servers: Arc::default() }
    }

    /// A second cluster, with no daemon yet.
    pub fn another(&self) -> Self {
        let other = Self::new(self.bucket.clone());
        lock(&other.state).random = lock(&self.state).random.fork();
        other
    }

    /// The same, with a path of its own in the bucket.
    pub fn another_at(&self, path: &str) -> Self {
        Self { path: path.into(), ..self.another() }
    }

    /// What the key of each of its spill files starts with.
    pub fn root(&self) -> String {
        format!("{}/impala-scratch/", self.path)
    }

    /// A query or backend id that nobody has used, as the web UI spells it.
    pub fn new_id(&self) -> String {
        lock(&self.state).new_id()
    }

    /// Whether keys have a directory for each host. Releases up to 4.5 have none.
    pub fn set_host_directories(&self, present: bool) {
        lock(&self.state).host_directories = present;
    }

    /// Every web UI wants this Basic login from now on.
    pub fn require_login(&self, user: &str, password: &str) {
        lock(&self.state).authorization =
            Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
    }

    pub fn coordinator(&self, host: &str) -> io::Result<Daemon> {
        self.executor(host).inspect(|daemon| daemon.with(|process| process.coordinator = true))
    }

    pub fn executor(&self, host: &str) -> io::Result<Daemon> {
        self.outsider(host).inspect(|daemon| daemon.with(|process| process.member = true))
    }

    /// It takes no port, so there can be thousands.
    pub fn executor_without_web_ui(&self, host: &str) -> Daemon {
        let daemon = self.add(&mut lock(&self.state), host, Tap::default(), None);
        daemon.with(|process| process.member = true);
        daemon
    }

    /// A daemon that writes under the root, but that no view lists: one that died long ago, or another cluster's.
    pub fn outsider(&self, host: &str) -> io::Result<Daemon> {
        let mut state = lock(&self.state);
        let (index, tap) = (state.processes.len(), Tap::default());
        let web = WebUi { state: self.state.clone(), index, tap: tap.clone() };
        let server = Arc::new(Server::start(move |request| web.clone().answer(request))?);
        lock(&self.servers).push(server.clone());
        Ok(self.add(&mut state, host, tap, Some(server)))
    }

    fn add(&self, state: &mut State, host: &str, tap: Tap, server: Option<Arc<Server>>) -> Daemon {
        let (index, id) = (state.processes.len(), state.new_id());
        state.processes.push(Process {
            host: host.into(),
            id,
            port: server.as_deref().map_or(0, Server::port),
            coordinator: false,
            member: false,
            unseen: Vec::new(),
            scratch_dirs: format!("/var/impala/buffer:150G,s3a://{BUCKET}/{}", self.path),
            in_flight: BTreeMap::new(),
            completed: Vec::new(),
        });
        Daemon { tap, cluster: self.clone(), index, server }
    }
}

/// Clones are the same daemon, which runs as long as its cluster.
#[derive(Clone)]
pub struct Daemon {
    /// On its web UI.
    pub tap: Tap,
    cluster: Impala,
    index: usize,
    server: Option<Arc<Server>>,
}

impl Daemon {
    fn with<T>(&self, change: impl FnOnce(&mut Process) -> T) -> T {
        change(&mut lock(&self.cluster.state).processes[self.index])
    }

    pub fn host(&self) -> String {
        self.with(|process| process.host.clone())
    }

    /// Its backend id, as the web UI spells it.
    pub fn id(&self) -> String {
        self.with(|process| process.id.clone())
    }

    pub fn url(&self) -> String {
        self.with(|process| format!("http://127.0.0.1:{}", process.port))
    }

    pub fn set_scratch_dirs(&self, dirs: &str) {
        self.with(|process| process.scratch_dirs = dirs.into());
    }

    /// No view lists it from now on, though it still answers.
    pub fn leave_views(&self) {
        self.with(|process| process.member = false);
    }

    /// Its own view lacks `other` from now on.
    pub fn lose_sight_of(&self, other: &Self) {
        let id = other.id();
        self.with(|process| process.unseen.push(id));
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

    /// The query leaves the list. Its scratch stays until each writer is told to `clean_up`.
    pub fn end_query(&self, query: &str) {
        self.with(|process| process.completed.extend(process.in_flight.remove_entry(query).map(|(query, _)| query)));
    }

    /// This daemon's directory for the query.
    pub fn prefix(&self, query: &str) -> String {
        let directory = format!("{}_{query}/", self.id()).replace(':', "_");
        let (root, by_host) = (self.cluster.root(), lock(&self.cluster.state).host_directories);
        if by_host { format!("{root}{}/{directory}", self.host()) } else { format!("{root}{directory}") }
    }

    /// Writes this many files now, and returns their keys.
    pub fn spill(&self, query: &str, files: usize) -> Vec<String> {
        let prefix = self.prefix(query);
        let write = |_| {
            let id = self.cluster.new_id().replace(':', "");
            let uuid = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
            let key = format!("{prefix}impala-scratch-{uuid}");
            self.cluster.bucket.put(&key, SPILL_FILE_BYTES);
            key
        };
        (0..files).map(write).collect()
    }

    pub fn clean_up(&self, query: &str) {
        let bucket = &self.cluster.bucket;
        bucket.keys(&self.prefix(query)).iter().for_each(|key| bucket.remove(key));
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
            process.member = false;
            process.in_flight.clear();
            process.completed.clear();
        });
        self.stop_answering().await;
    }

    /// A new process, with a new id, on the same host and port.
    pub async fn restart(&self) -> io::Result<()> {
        self.crash().await;
        let id = self.cluster.new_id();
        self.with(|process| (process.id, process.member) = (id, true));
        self.answer_again().await
    }
}

#[derive(Clone)]
struct WebUi {
    state: Arc<Mutex<State>>,
    index: usize,
    tap: Tap,
}

impl WebUi {
    async fn answer(self, request: Request) -> Response {
        let (request, _) = request.into_parts();
        let page = self.tap.around(Call::new(request.uri.path(), Vec::new()), async { self.page(&request) }).await;
        page.unwrap_or_else(|refusal| respond(refusal.status, "text/html", refusal.code))
    }

    fn page(&self, request: &hyper::http::request::Parts) -> Response {
        let state = lock(&self.state);
        let process = &state.processes[self.index];
        let given = request.headers.get(AUTHORIZATION);
        if state.authorization.as_ref().is_some_and(|wanted| given.is_none_or(|given| given != wanted)) {
            let mut response = respond(401, "text/plain", String::from("Authentication is required."));
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic"));
            return response;
        }
        let mut page = match request.uri.path() {
            "/backends" => {
                let members =
                    state.processes.iter().filter(|other| other.member && !process.unseen.contains(&other.id));
                json!({"backends": members.map(backend).collect::<Value>()})
            }
            "/queries" => queries(process),
            "/varz" => flags(process),
            _ => return respond(404, "text/plain", String::from("No such page.")),
        };
        if !request.uri.query().unwrap_or_default().split('&').any(|pair| pair.split('=').next() == Some("json")) {
            return respond(200, "text/html", String::from("<!DOCTYPE html><title>Apache Impala</title>"));
        }
        page["__common__"] = json!({"process-name": "impalad"});
        if request.headers.contains_key("x-forwarded-context") {
            page["__common__"]["hostname"] = json!("127.0.0.1");
            page["__common__"]["port"] = json!(process.port);
        }
        respond(200, "application/json", page.to_string())
    }
}

fn backend(process: &Process) -> Value {
    json!({
        "address": format!("{}:27000", process.host),
        "backend_id": process.id,
        "webserver_url": format!("http://127.0.0.1:{}", process.port),
        "is_coordinator": process.coordinator,
        "is_executor": !process.coordinator,
        "is_quiescing": false,
        "is_blacklisted": false,
    })
}

fn queries(process: &Process) -> Value {
    let query =
        |id: &str, state: &str| json!({"query_id": id, "state": state, "stmt": "select * from salaries order by 2"});
    json!({
        "in_flight_queries": process.in_flight.iter().map(|(id, state)| query(id, state)).collect::<Value>(),
        "num_in_flight_queries": process.in_flight.len(),
        "completed_queries": process.completed.iter().rev().take(200).map(|id| query(id, "FINISHED")).collect::<Value>(),
    })
}

fn flags(process: &Process) -> Value {
    let flags = [
        ("hostname", process.host.clone()),
        ("is_coordinator", process.coordinator.to_string()),
        ("krpc_port", "27000".into()),
        ("scratch_dirs", process.scratch_dirs.clone()),
        ("webserver_port", process.port.to_string()),
    ];
    json!({"flags": flags.map(|(name, current)| json!({"name": name, "current": current}))})
}
