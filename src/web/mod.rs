//! Reading JSON pages from an engine's web UI, through whatever guards it.
//!
//! The login that reads these pages could also cancel queries and read their SQL. So this client can only GET, only
//! paths that are written in the source, follows no redirect by itself, and lets no body or secret into an error or a log.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Response, StatusCode};
use url::Url;

use crate::domain::BadInput;

mod access;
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

use login::Logins;
use trust::Trust;

/// The largest page. A list of 10,000 queries takes about a quarter of it.
pub const MAX_PAGE_BYTES: usize = 64 << 20;
/// The longest that one page may take, with its login.
pub const PAGE_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A request for one page. Its path is a literal, so the pages that we can ask for are a fixed list.
#[derive(Debug, Clone)]
pub struct Get {
    path: &'static str,
    item: Option<String>,
    query: Vec<(&'static str, Option<String>)>,
    headers: Vec<(&'static str, String)>,
}

impl Get {
    pub fn new(path: &'static str) -> Self {
        Self { path, item: None, query: Vec::new(), headers: Vec::new() }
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
}

/// A page. It has no `Debug`, since it holds SQL.
pub struct Reply {
    pub content_type: Option<String>,
    pub body: Vec<u8>,
}

/// A client for one cluster. Each request has a connection of its own, so that a load balancer chooses anew.
pub struct Web {
    access: Access,
    given: Vec<Endpoint>,
    trust: Trust,
    logins: Logins,
    /// The Kerberos services to try, in order.
    services: Vec<String>,
    /// By whether they speak TLS, and whether they go to loopback. Loading the system's CAs is slow, so each is
    /// built when first needed.
    clients: [[OnceLock<Result<Client, String>>; 2]; 2],
}

impl Web {
    /// Reads the addresses that the operator gave. They decide where the login may be sent.
    pub fn new(addresses: &[String], ui: &Ui, access: &Access) -> Result<Self, BadInput> {
        let mut access = access.clone();
        let mut given = Vec::new();
        for address in addresses.iter().flat_map(|list| endpoint::split(list)) {
            let (endpoint, login) = Endpoint::typed(address, ui, access.has_tls_settings())?;
            if let Some(login) = login {
                access.adopt(login)?;
            }
            if !given.contains(&endpoint) {
                given.push(endpoint);
            }
        }
        if given.is_empty() {
            return Err(BadInput(format!("no coordinator is given: name one as host, host:{} or a URL", ui.port)));
        }
        access.withhold_identity_beyond_bounds(&given);
        let trust = Trust::new(&given, access.allowed_hosts());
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
        let response = self.logins.send(&call).await?;
        tracing::debug!(%endpoint, page = get.path, status = response.status().as_u16(), "asked");
        if response.status() != StatusCode::OK {
            return Err(Problem::status(endpoint, get.path, &response));
        }
        let content_type =
            response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let body = tokio::time::timeout_at(deadline, read(response)).await.unwrap_or(Err("it took too long to arrive"));
        body.map(|body| Reply { content_type, body }).map_err(|why| Problem::unreadable(endpoint, get.path, why))
    }

    fn client(&self, endpoint: &Endpoint) -> Result<&Client, Problem> {
        let (secure, local) = (endpoint.is_https(), endpoint.is_loopback());
        let built = self.clients[usize::from(secure)][usize::from(local)].get_or_init(|| {
            let tls = if secure { self.access.tls().config() } else { tls::unused() }?;
            let builder = Client::builder()
                .tls_backend_preconfigured(tls)
                .redirect(reqwest::redirect::Policy::none())
                .pool_max_idle_per_host(0)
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
    async fn send(&self, authorization: Option<&str>) -> Result<Response, Problem> {
        let value = |name: &str, text: &str| {
            HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
                Problem::new(format!("the {name} header would hold a control character"), "check the login")
            })
        };
        let mut request = self.web.client(self.endpoint)?.get(self.url.clone());
        for (name, text) in &self.get.headers {
            request = request.header(*name, value(name, text)?);
        }
        if let Some(text) = authorization {
            let mut secret = value("Authorization", text)?;
            secret.set_sensitive(true);
            request = request.header(AUTHORIZATION, secret);
        }
        match tokio::time::timeout_at(self.deadline, request.send()).await {
            Ok(sent) => sent.map_err(|error| Problem::transport(self.endpoint, &error)),
            Err(_) => Err(Problem::timeout(self.endpoint)),
        }
    }
}

async fn read(mut response: Response) -> Result<Vec<u8>, &'static str> {
    const TOO_LARGE: &str = "it is larger than 64 MiB; shorten the SQL that the page shows";
    if response.content_length().is_some_and(|length| length > MAX_PAGE_BYTES as u64) {
        return Err(TOO_LARGE);
    }
    let mut body = Vec::with_capacity(response.content_length().unwrap_or(0) as usize);
    while let Some(chunk) = response.chunk().await.map_err(|_| "it was cut off")? {
        if body.len() + chunk.len() > MAX_PAGE_BYTES {
            return Err(TOO_LARGE);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
