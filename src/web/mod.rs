//! Reading JSON pages from an engine's web UI, through whatever guards it.
//!
//! The login that reads these pages could also cancel queries and read their SQL. So this client can only GET, only
//! paths that are written in the source, follows no redirect by itself, and lets no body or secret into an error or a log.

use std::collections::BTreeSet;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode};
use tokio::time::Instant;

use crate::domain::BadInput;
use crate::domain::heartbeat::MAX_MEMBERS;

mod access;
mod challenge;
mod digest;
mod endpoint;
mod headers;
pub mod json;
mod kerberos;
pub mod knox;
mod login;
mod logins;
mod origin;
mod page;
pub mod permits;
mod problem;
mod tls;
pub mod transport;
mod trust;

pub use access::{Access, Secrets};
pub use endpoint::{Endpoint, Ui, split_addresses};
pub use headers::secret_header;
pub use kerberos::KerberosSettings;
pub use logins::Logins;
pub use origin::Origin;
pub use page::{Get, MAX_PAGE_BYTES, Reply};
pub use problem::Problem;
pub use trust::trusted_hosts;

use endpoint::Typed;
use login::{Fetch, Methods};
use transport::Transport;
use trust::{Trust, Withheld};

/// The longest that one page may take, with its login.
pub const PAGE_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A shared connection serves one round, and no server closes it sooner.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// A client for one cluster. Unless it says otherwise, each request has a connection of its own, so that a load balancer
/// chooses anew.
pub struct Web {
    access: Access,
    given: Vec<Endpoint>,
    trust: Trust,
    methods: Methods,
    /// The Kerberos services to try, in order.
    services: Vec<String>,
    /// Loading the system's CAs is slow, so each is built when first needed.
    clients: Mutex<HashMap<ClientKind, Result<Client, String>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ClientKind {
    is_https: bool,
    hides_certificate: bool,
    is_loopback: bool,
    shares_connections: bool,
}

impl Web {
    /// Reads the addresses that the operator gave. They decide where the login may be sent.
    pub fn new(addresses: &[String], ui: &Ui, access: &Access) -> Result<Self, BadInput> {
        let mut access = access.clone();
        let addresses: Vec<&str> = addresses.iter().flat_map(|list| split_addresses(list)).collect();
        if addresses.len() > MAX_MEMBERS {
            return Err(BadInput(format!("more than {MAX_MEMBERS} coordinators are given: name those of one cluster")));
        }
        let mut typed = addresses.into_iter().map(|address| Typed::read(address, ui)).collect::<Result<Vec<_>, _>>()?;
        if typed.is_empty() {
            return Err(BadInput(format!("no coordinator is given: name one as host, host:{} or a URL", ui.port)));
        }
        for login in typed.iter_mut().filter_map(|address| address.login.take()) {
            access.adopt(login)?;
        }
        let (mut given, mut seen) = (Vec::new(), BTreeSet::new());
        for address in &mut typed {
            if !address.has_scheme && access.prefers_https(&address.endpoint) {
                address.endpoint = address.endpoint.over_tls();
            }
            if seen.insert(address.endpoint.clone()) {
                given.push(address.endpoint.clone());
            }
        }
        let trust = Trust::new(&typed, &access.allowed_hosts);
        let services = vec![access.kerberos_service().unwrap_or("HTTP").into()];
        Ok(Self { access, given, trust, methods: Methods::default(), services, clients: Mutex::default() })
    }

    /// Tries this Kerberos service after `HTTP`, unless the operator has named one.
    pub fn or_kerberos_service(mut self, service: &str) -> Self {
        if self.access.kerberos_service().is_none() {
            self.services.push(service.into());
        }
        self
    }

    /// Whether this endpoint may be sent the login.
    fn check(&self, endpoint: &Endpoint) -> Result<(), Withheld> {
        if self.access.is_meant_for(endpoint) { self.trust.check(endpoint) } else { Err(Withheld::NotNamed) }
    }

    /// A client certificate is a login too.
    fn hides_certificate(&self, endpoint: &Endpoint) -> bool {
        endpoint.is_https() && self.access.tls.has_identity() && !self.access.is_meant_for(endpoint)
    }

    /// A server can miss a client certificate or a header in many ways, so each of them mentions one that was withheld.
    fn explain(&self, endpoint: &Endpoint, problem: Problem) -> Problem {
        let may_be_cause = !problem.silent && matches!(problem.status, None | Some(400 | 403 | 404));
        let (what, why) = match self.check(endpoint) {
            Err(why) if may_be_cause && self.hides_certificate(endpoint) => ("shown no client certificate", why),
            Err(why) if may_be_cause && !self.access.headers.is_empty() => ("sent none of the headers", why),
            _ => return problem,
        };
        let why = why.explain(endpoint, self.access.origin);
        let first = problem.fix.map(|fix| fix + "; ").unwrap_or_default();
        Problem { fix: Some(format!("{first}it was {what}, {why}")), ..problem }
    }

    fn client(&self, endpoint: &Endpoint, get: &Get) -> Result<Client, Problem> {
        let kind = ClientKind {
            is_https: endpoint.is_https(),
            hides_certificate: self.hides_certificate(endpoint),
            is_loopback: endpoint.is_loopback(),
            shares_connections: get.shares_connections,
        };
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        let client = clients.entry(kind).or_insert_with(|| self.new_client(kind)).clone();
        client.map_err(|why| Problem::without_fix(format!("{endpoint} cannot be asked: {why}")))
    }

    fn new_client(&self, kind: ClientKind) -> Result<Client, String> {
        let mut builder = Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(if kind.shares_connections { usize::MAX } else { 0 })
            .pool_idle_timeout(IDLE_TIMEOUT)
            .connect_timeout(CONNECT_TIMEOUT)
            .http1_title_case_headers()
            .user_agent(concat!("scratch-reaper/", env!("CARGO_PKG_VERSION")));
        // A proxy's loopback is not ours.
        if kind.is_loopback {
            builder = builder.no_proxy();
        }
        builder = if !kind.is_https {
            // It trusts nobody, and so reads no file.
            builder.tls_certs_only([])
        } else if kind.hides_certificate {
            builder.tls_backend_preconfigured(self.access.tls.without_identity().config()?)
        } else {
            builder.tls_backend_preconfigured(self.access.tls.config()?)
        };
        builder.build().map_err(|error| error.to_string())
    }
}

#[async_trait]
impl Transport for Web {
    fn given(&self) -> &[Endpoint] {
        &self.given
    }

    fn user(&self) -> Option<&str> {
        self.access.password.as_ref().map(|login| login.user.as_str())
    }

    /// Any endpoint may be asked: one that may not have the login is asked without it.
    async fn get(&self, endpoint: &Endpoint, get: &Get) -> Result<Reply, Problem> {
        let _permit = if get.shares_connections { permits::wait_at(endpoint).await } else { None };
        let fetch = Fetch { web: self, endpoint, get, deadline: Instant::now() + PAGE_TIMEOUT };
        let answer = fetch.run().await.map_err(|problem| self.explain(endpoint, problem))?;
        tracing::debug!(%endpoint, page = get.path, status = answer.status.as_u16(), "asked");
        if answer.status != StatusCode::OK {
            return Err(self.explain(endpoint, Problem::status(endpoint, get.path, &answer, self.access.origin)));
        }
        Ok(Reply { content_type: answer.header(CONTENT_TYPE).map(str::to_owned), body: answer.body })
    }

    fn uptime(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}
