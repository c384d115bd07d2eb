//! The demo's Impala, with spill files, a login, partial views and a tap on each web UI.

use std::io;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use scratch_reaper::demo::SCRATCH_PATH;
use scratch_reaper::demo::impala::{Cluster, Impalad, Role, scratch_dirs, send};
pub use scratch_reaper::demo::impala::{SPILL_FILE_BYTES, pages};

use super::http::{Request, Response, Server, respond};
use super::s3::Bucket;
use super::tap::{Call, Tap};

/// Clones share one cluster. Its ids are the same in every run.
#[derive(Clone)]
pub struct Impala {
    cluster: Cluster,
    bucket: Bucket,
    /// What its `scratch_dirs` name in the bucket.
    path: Arc<str>,
    quirks: Arc<Mutex<Quirks>>,
    /// So that a web UI runs as long as its cluster.
    serving: Arc<Mutex<Vec<Impalad>>>,
}

#[derive(Default)]
struct Quirks {
    lacks_host_directories: bool,
    authorization: Option<String>,
}

impl Impala {
    pub(super) fn new(bucket: Bucket) -> Self {
        Self::of(Cluster::default(), bucket, SCRATCH_PATH)
    }

    fn of(cluster: Cluster, bucket: Bucket, path: &str) -> Self {
        Self { cluster, bucket, path: path.into(), quirks: Arc::default(), serving: Arc::default() }
    }

    /// A second cluster, with no daemon yet.
    pub fn another(&self) -> Self {
        self.another_at(SCRATCH_PATH)
    }

    /// The same, with a path of its own in the bucket.
    pub fn another_at(&self, path: &str) -> Self {
        Self::of(self.cluster.another(), self.bucket.clone(), path)
    }

    /// What the key of each of its spill files starts with.
    pub fn root(&self) -> String {
        format!("{}/impala-scratch/", self.path)
    }

    /// A query or backend id that nobody has used, as the web UI spells it.
    pub fn new_id(&self) -> String {
        self.cluster.new_id()
    }

    /// Whether keys have a directory for each host. Releases up to 4.5 have none.
    pub fn set_host_directories(&self, present: bool) {
        self.quirks.lock().unwrap().lacks_host_directories = !present;
    }

    /// Every web UI wants this Basic login from now on.
    pub fn require_login(&self, user: &str, password: &str) {
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.quirks.lock().unwrap().authorization = Some(format!("Basic {login}"));
    }

    pub fn require_no_login(&self) {
        self.quirks.lock().unwrap().authorization = None;
    }

    pub fn coordinator(&self, host: &str) -> io::Result<Daemon> {
        self.serve(self.add(host, Role::Coordinator))
    }

    pub fn executor(&self, host: &str) -> io::Result<Daemon> {
        self.serve(self.add(host, Role::Executor))
    }

    /// It takes no port, so there can be thousands.
    pub fn executor_without_web_ui(&self, host: &str) -> Daemon {
        self.add(host, Role::Executor)
    }

    /// A daemon that writes under the root, but that no view lists: one that died long ago, or another cluster's.
    pub fn outsider(&self, host: &str) -> io::Result<Daemon> {
        let daemon = self.add(host, Role::Executor);
        daemon.leave_views();
        self.serve(daemon)
    }

    fn add(&self, host: &str, role: Role) -> Daemon {
        let impalad = self.cluster.add(host, role);
        let daemon = Daemon { tap: Tap::default(), impala: self.clone(), impalad, unseen: Arc::default() };
        daemon.set_scratch_dirs(&scratch_dirs(&self.path));
        daemon
    }

    fn serve(&self, daemon: Daemon) -> io::Result<Daemon> {
        // A server that held the list of servers would never stop.
        let served = Daemon { impala: Self { serving: Arc::default(), ..self.clone() }, ..daemon.clone() };
        let server = Server::start(move |request| served.clone().answer(request))?;
        let impalad = daemon.impalad.with_web_ui(server);
        self.serving.lock().unwrap().push(impalad.clone());
        Ok(Daemon { impalad, ..daemon })
    }
}

/// Clones are the same daemon, which runs as long as its cluster.
#[derive(Clone)]
pub struct Daemon {
    /// On its web UI.
    pub tap: Tap,
    impala: Impala,
    impalad: Impalad,
    /// The ids of the members that its own view lacks.
    unseen: Arc<Mutex<Vec<String>>>,
}

impl Deref for Daemon {
    type Target = Impalad;

    fn deref(&self) -> &Impalad {
        &self.impalad
    }
}

impl Daemon {
    /// Its backend id, as the web UI spells it.
    pub fn id(&self) -> String {
        self.with(|process| process.id.clone())
    }

    pub fn url(&self) -> String {
        self.impalad.url()
    }

    pub fn set_scratch_dirs(&self, dirs: &str) {
        self.with(|process| process.scratch_dirs = dirs.into());
    }

    /// No view lists it from now on, though it still answers.
    pub fn leave_views(&self) {
        self.with(|process| process.is_member = false);
    }

    /// Its own view lacks `other` from now on.
    pub fn lose_sight_of(&self, other: &Self) {
        self.unseen.lock().unwrap().push(other.id());
    }

    /// This daemon's directory for the query.
    pub fn prefix(&self, query: &str) -> String {
        let (root, directory) = (self.impala.root(), self.directory(query));
        if self.impala.quirks.lock().unwrap().lacks_host_directories {
            return format!("{root}{directory}/");
        }
        format!("{root}{}/{directory}/", self.host())
    }

    /// Writes this many files now, and returns their keys.
    pub fn spill(&self, query: &str, files: usize) -> Vec<String> {
        let prefix = self.prefix(query);
        let keys: Vec<_> = (0..files).map(|_| format!("{prefix}{}", self.impala.cluster.new_file_name())).collect();
        for key in &keys {
            self.impala.bucket.put(key, SPILL_FILE_BYTES);
        }
        keys
    }

    pub fn clean_up(&self, query: &str) {
        for key in self.impala.bucket.keys(&self.prefix(query)) {
            self.impala.bucket.remove(&key);
        }
    }

    /// A new process, with a new id, on the same host and port.
    pub async fn restart(&self) -> io::Result<()> {
        self.crash().await;
        let id = self.impala.new_id();
        self.with(|process| (process.id, process.is_member) = (id, true));
        self.answer_again().await
    }

    async fn answer(self, request: Request) -> Response {
        let (request, _) = request.into_parts();
        let reply = self.tap.around(Call::new(request.uri.path(), Vec::new()), async { self.reply(&request) }).await;
        reply.unwrap_or_else(|refusal| respond(refusal.status, "text/html", refusal.code))
    }

    fn reply(&self, request: &Parts) -> Response {
        if let Some(wanted) = &self.impala.quirks.lock().unwrap().authorization
            && request.headers.get(AUTHORIZATION).is_none_or(|given| given != wanted)
        {
            let mut response = respond(401, "text/plain", String::from("Authentication is required."));
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic"));
            return response;
        }
        let Some(mut page) = self.page(request) else { return send(None) };
        if !request.uri.query().unwrap_or_default().split('&').any(|pair| pair.split('=').next() == Some("json")) {
            return respond(200, "text/html", String::from("<!DOCTYPE html><title>Apache Impala</title>"));
        }
        if let Some(view) = page.get_mut("backends").and_then(|view| view.as_array_mut()) {
            let unseen = self.unseen.lock().unwrap();
            view.retain(|member| !unseen.iter().any(|id| member["backend_id"] == *id));
        }
        send(Some(page))
    }
}
