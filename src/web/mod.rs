//! Reading JSON pages from an engine's web UI, through whatever guards it.
//!
//! The login that reads these pages could also cancel queries and read their SQL. So this client can only GET, only
//! paths that are written in the source, follows no redirect by itself, and lets no body or secret into an error or a log.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, StatusCode};
use url::Url;

use crate::domain::BadInput;

mod access;
mod answer;
mod challenge;
mod digest;
mod endpoint;
pub mod json;
mod kerberos;
pub mod knox;
mod login;
mod password;
mod problem;
mod tls;
pub mod transport;
mod trust;

pub use access::{Access, Secrets};
pub use endpoint::{Endpoint, Ui};
pub use kerberos::KerberosSettings;
pub use knox::as_written;
pub use problem::Problem;

use answer::Answer;
use endpoint::Typed;
use login::Logins;
use trust::{Trust, Withheld};

/// The largest page. A list of 10,000 queries takes about a quarter of it.
pub const MAX_PAGE_BYTES: usize = 64 << 20;
/// The longest that one page may take, with its login.
pub const PAGE_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A shared connection serves one round, and no server closes it sooner.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// A request for one page. Its path is a literal, so the pages that we can ask for are a fixed list.
#[derive(Debug, Clone)]
pub struct Get {
    path: &'static str,
    item: Option<String>,
    query: Vec<(&'static str, Option<String>)>,
    headers: Vec<(&'static str, String)>,
    refuses: Option<fn(&[u8]) -> bool>,
    is_403_final: bool,
    starts_no_login: bool,
    shares_connections: bool,
}

impl Get {
    pub fn new(path: &'static str) -> Self {
        Self {
            path,
            item: None,
            query: Vec::new(),
            headers: Vec::new(),
            refuses: None,
            is_403_final: false,
            starts_no_login: false,
            shares_connections: false,
        }
    }

    /// Its path, and the last segment if one was added.
    pub fn page(&self) -> (&'static str, Option<&str>) {
        (self.path, self.item.as_deref())
    }

    /// Adds one last segment, such as a query's id. It is escaped, so it cannot lead to another page.
    pub fn item(mut self, item: &str) -> Self {
        self.item = Some(item.into());
        self
    }

    pub fn query(mut self, name: &'static str, value: &str) -> Self {
        self.query.push((name, Some(value.into())));
        self
    }

    /// Adds a parameter that has no value, as in `?json`.
    pub fn flag(mut self, name: &'static str) -> Self {
        self.query.push((name, None));
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// For a page that asks for a login inside a 200. `refuses` is given the body.
    pub fn refused_if(mut self, refuses: fn(&[u8]) -> bool) -> Self {
        self.refuses = Some(refuses);
        self
    }

    /// For a page whose 403 no login would change, so that none is sent for it.
    pub fn with_final_403(mut self) -> Self {
        self.is_403_final = true;
        self
    }

    /// For a request that a server with no login would refuse too. It has a login only if others have had one.
    pub fn starting_no_login(mut self) -> Self {
        self.starts_no_login = true;
        self
    }

    /// For a page that is asked for thousands of times in a round, and whose answer holds whichever server gives it.
    pub fn on_a_shared_connection(mut self) -> Self {
        self.shares_connections = true;
        self
    }
}

/// A page. It has no `Debug`, since it holds SQL.
pub struct Reply {
    pub content_type: Option<String>,
    pub body: Vec<u8>,
}

/// A client for one cluster. Unless it says otherwise, each request has a connection of its own, so that a load balancer
/// chooses anew.
pub struct Web {
    access: Access,
    given: Vec<Endpoint>,
    trust: Trust,
    logins: Logins,
    /// The Kerberos services to try, in order.
    services: Vec<String>,
    /// By their `Security`, whether they go to loopback, and whether they share connections. Loading the system's CAs
    /// is slow, so each is built when first needed.
    clients: [[[LazyClient; 2]; 2]; 3],
}

type LazyClient = OnceLock<Result<Client, String>>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Security {
    Plain,
    Tls,
    /// A client certificate is a login too, and this host may not have it.
    TlsWithoutCertificate,
}

impl Web {
    /// Reads the addresses that the operator gave. They decide where the login may be sent.
    pub fn new(addresses: &[String], ui: &Ui, access: &Access) -> Result<Self, BadInput> {
        let mut access = access.clone();
        let lists = addresses.iter().flat_map(|list| endpoint::split(list));
        let mut typed = lists.map(|address| Typed::read(address, ui)).collect::<Result<Vec<_>, _>>()?;
        if typed.is_empty() {
            return Err(BadInput(format!("no coordinator is given: name one as host, host:{} or a URL", ui.port)));
        }
        for login in typed.iter_mut().filter_map(|address| address.login.take()) {
            access.adopt(login)?;
        }
        let mut given = Vec::new();
        for address in &mut typed {
            if !address.has_scheme && access.prefers_https(&address.endpoint) {
                address.endpoint = address.endpoint.over_tls();
            }
            if !given.contains(&address.endpoint) {
                given.push(address.endpoint.clone());
            }
        }
        let trust = Trust::new(&typed, access.allowed_hosts());
        let services = vec![access.kerberos_service().unwrap_or("HTTP").into()];
        Ok(Self { access, given, trust, logins: Logins::default(), services, clients: Default::default() })
    }

    /// Tries this Kerberos service after `HTTP`, unless the operator has named one.
    pub fn or_kerberos_service(mut self, service: &str) -> Self {
        self.services.extend(self.access.kerberos_service().is_none().then(|| service.into()));
        self
    }

    /// The operator's addresses, each once. There is at least one.
    pub fn given(&self) -> &[Endpoint] {
        &self.given
    }

    pub fn user(&self) -> Option<&str> {
        self.access.user()
    }

    /// Any status but 200 is a `Problem`. Any endpoint may be asked: one that may not have the login is asked without it.
    pub async fn get(&self, endpoint: &Endpoint, get: &Get) -> Result<Reply, Problem> {
        let deadline = tokio::time::Instant::now() + PAGE_TIMEOUT;
        let call = Fetch { web: self, endpoint, get, url: endpoint.url(get), deadline };
        let answer = self.logins.send(&call).await.map_err(|problem| self.explain(endpoint, problem))?;
        tracing::debug!(%endpoint, page = get.path, status = answer.status.as_u16(), "asked");
        if answer.status != StatusCode::OK {
            return Err(self.explain(endpoint, Problem::status(endpoint, get.path, &answer)));
        }
        let content_type = answer.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).map(str::to_owned);
        Ok(Reply { content_type, body: answer.body })
    }

    /// Whether this endpoint may be sent the login.
    fn check(&self, endpoint: &Endpoint) -> Result<(), Withheld> {
        self.access.check_bounds(endpoint)?;
        self.trust.check(endpoint)
    }

    fn security(&self, endpoint: &Endpoint) -> Security {
        if !endpoint.is_https() {
            Security::Plain
        } else if self.access.tls().has_identity() && self.access.check_bounds(endpoint).is_err() {
            Security::TlsWithoutCertificate
        } else {
            Security::Tls
        }
    }

    /// A server can miss a client certificate in many ways, so each of them mentions one that was withheld.
    fn explain(&self, endpoint: &Endpoint, problem: Problem) -> Problem {
        let may_be_cause = !problem.silent && matches!(problem.status, None | Some(400 | 403));
        if !may_be_cause || self.security(endpoint) != Security::TlsWithoutCertificate {
            return problem;
        }
        let withheld = Withheld::OutOfBounds.explain(endpoint, &self.access);
        let fix = problem.fix.iter().cloned().chain([format!("it was shown no client certificate, {withheld}")]);
        Problem { fix: Some(fix.collect::<Vec<_>>().join("; ")), ..problem }
    }

    fn client(&self, endpoint: &Endpoint, get: &Get) -> Result<&Client, Problem> {
        let (security, local) = (self.security(endpoint), endpoint.is_loopback());
        let built = self.clients[security as usize][usize::from(local)][usize::from(get.shares_connections)]
            .get_or_init(|| {
                let tls = match security {
                    Security::Plain => tls::unused(),
                    Security::Tls => self.access.tls().config(),
                    Security::TlsWithoutCertificate => self.access.tls().without_identity().config(),
                }?;
                let builder = Client::builder()
                    .tls_backend_preconfigured(tls)
                    .redirect(reqwest::redirect::Policy::none())
                    .pool_max_idle_per_host(if get.shares_connections { usize::MAX } else { 0 })
                    .pool_idle_timeout(IDLE_TIMEOUT)
                    .connect_timeout(CONNECT_TIMEOUT)
                    .http1_title_case_headers()
                    .user_agent(concat!("scratch-reaper/", env!("CARGO_PKG_VERSION")));
                // A proxy's loopback is not ours.
                if local { builder.no_proxy() } else { builder }.build().map_err(|error| error.to_string())
            });
        built.as_ref().map_err(|why| Problem::without_fix(format!("{endpoint} cannot be asked: {why}")))
    }
}

/// One page being fetched, which takes several requests if a login is negotiated.
struct Fetch<'a> {
    web: &'a Web,
    endpoint: &'a Endpoint,
    get: &'a Get,
    url: Url,
    deadline: tokio::time::Instant,
}

impl Fetch<'_> {
    async fn send(&self, authorization: Option<&str>) -> Result<Answer, Problem> {
        let value = |name: &str, text: &str| {
            HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
                Problem::new(format!("the {name} header would hold a control character"), "check the login")
            })
        };
        let mut request = self.web.client(self.endpoint, self.get)?.get(self.url.clone());
        for (name, text) in &self.get.headers {
            request = request.header(*name, value(name, text)?);
        }
        if let Some(text) = authorization {
            let mut secret = value("Authorization", text)?;
            secret.set_sensitive(true);
            request = request.header(AUTHORIZATION, secret);
        }
        let response = match tokio::time::timeout_at(self.deadline, request.send()).await {
            Ok(sent) => sent.map_err(|error| Problem::transport(self.endpoint, &error))?,
            Err(_) => return Err(Problem::timeout(self.endpoint)),
        };
        let answer = tokio::time::timeout_at(self.deadline, Answer::read(response, self.get)).await;
        let answer = answer.unwrap_or(Err("it took too long to arrive"));
        answer.map_err(|why| Problem::unreadable(self.endpoint, self.get.path, why))
    }
}
