//! Where a web UI is.

use std::fmt::{self, Display};

use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::{Host, Url};

use super::knox;
use crate::domain::BadInput;
use crate::domain::text::Escaped;

/// What is needed to read an engine's addresses as people type them.
#[derive(Debug, Clone, Copy)]
pub struct Ui {
    /// For an address with neither scheme nor port.
    pub port: u16,
    /// The first path segments of the UI's own pages. What precedes one in a pasted URL is a proxy's prefix.
    pub pages: &'static [&'static str],
}

/// The top of a web UI. It holds no login, so it may be shown and stored, and `parse` reads it back.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Endpoint(Url);

/// A login, from the settings or from an address.
#[derive(Clone)]
pub(super) struct Password {
    pub user: String,
    pub password: SecretString,
}

/// An address as the operator wrote it.
pub(super) struct Typed {
    /// Without a scheme it is taken for plain HTTP, unless its port is one for TLS.
    pub endpoint: Endpoint,
    pub has_scheme: bool,
    pub login: Option<Password>,
}

impl Typed {
    pub fn read(text: &str, ui: &Ui) -> Result<Self, BadInput> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || "\"'<>\u{feff}".contains(c));
        let refuse = |why: &str| {
            // A query string can hold a token, and whatever precedes an `@` a password.
            let shown = text.rsplit('@').next().and_then(|rest| rest.split(['?', '#']).next()).unwrap_or_default();
            BadInput(format!(
                "`{}` is no coordinator's address ({why}): write host, host:{} or a page's URL",
                Escaped(shown),
                ui.port
            ))
        };
        let mut url = with_scheme(text, ui).map_err(|why| refuse(&why))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(refuse("the web UI speaks http or https"));
        }
        // A password with `/`, `?` or `#` in it ends the authority early, and would be taken for a host and a path.
        let after_host = &url[url::Position::BeforePath..];
        if after_host.contains('@') && (url.path().contains('@') || url.path() == "/") {
            return Err(refuse("put the login in SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD"));
        }
        if url.port() == Some(0) || url.domain().is_some_and(|name| !name.bytes().all(is_host_byte)) {
            return Err(refuse("invalid host or port"));
        }
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let login = (!url.username().is_empty()).then(|| Password {
            user: decoded(url.username()),
            password: decoded(url.password().unwrap_or_default()).into(),
        });
        url.set_username("").and(url.set_password(None)).map_err(|()| refuse("it has no host"))?;
        url.set_path(&prefix(&url, ui));
        url.set_fragment(None);
        let through: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| knox::is_parameter(name)).collect();
        let has_upstream = knox::upstream(&url).is_some();
        url.set_query(None);
        if has_upstream {
            url.query_pairs_mut().extend_pairs(through);
        }
        Ok(Self { endpoint: Endpoint(url), has_scheme: has_scheme(text), login })
    }
}

impl Endpoint {
    /// Reads `host`, `host:port`, an IPv6 address, or the URL of any page, directly or through Knox.
    pub fn parse(text: &str, ui: &Ui) -> Result<Self, BadInput> {
        Typed::read(text, ui).map(|typed| typed.endpoint)
    }

    /// The same host, port and path with `https`.
    pub(super) fn over_tls(&self) -> Self {
        let mut url = self.0.clone();
        // Neither can fail for an HTTP URL. The port is set again, since 80 is not written out.
        let _ = url.set_scheme("https");
        let _ = url.set_port(Some(self.port()));
        Self(url)
    }

    /// Another daemon of this cluster, whose own UI is at `other`: through the same gateway, if this is one.
    pub fn towards(&self, other: &Self) -> Self {
        if !self.is_gateway() {
            return other.clone();
        }
        let mut url = self.0.clone();
        knox::set_upstream(&mut url, other.0.scheme(), other.host(), other.port());
        Self(url)
    }

    /// As `towards`, for a daemon that is listed by host and port alone. It is taken to speak what this one speaks.
    pub fn sibling(&self, host: &str, port: u16) -> Option<Self> {
        let scheme = knox::upstream(&self.0).and_then(|upstream| upstream.scheme);
        Some(self.towards(&Self::at(scheme.as_deref().unwrap_or(self.0.scheme()), host, port)?))
    }

    /// `None` unless the parts are just a scheme, a host and a port.
    pub fn at(scheme: &str, host: &str, port: u16) -> Option<Self> {
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let host = match host.parse::<std::net::Ipv6Addr>() {
            Ok(address) => format!("[{address}]"),
            Err(_) => host.bytes().all(is_host_byte).then(|| host.into())?,
        };
        let url = Url::parse(&format!("{scheme}://{host}:{port}")).ok()?;
        (matches!(scheme, "http" | "https") && port != 0).then_some(Self(url))
    }

    /// The daemon that is asked: this, or the one that a gateway is told to ask.
    pub fn daemon(&self) -> Self {
        let behind = knox::upstream(&self.0).and_then(|upstream| {
            Self::at(upstream.scheme.as_deref().unwrap_or("http"), &upstream.host, upstream.port?)
        });
        behind.unwrap_or_else(|| self.clone())
    }

    /// In lower case; an IPv6 address has no brackets.
    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.0.port_or_known_default().unwrap_or_default()
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_gateway(&self) -> bool {
        self.0.query().is_some() || self.0.path().rsplit('/').nth(1) == Some(knox::SERVICE)
    }

    /// The host without the dot that may end a name, so that two spellings of it are equal.
    pub fn name(&self) -> &str {
        self.host().trim_end_matches('.')
    }

    /// The name, unless it is an IP address.
    pub(super) fn dns_name(&self) -> Option<&str> {
        self.0.domain().map(|_| self.name())
    }

    pub(super) fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            _ => self.name() == "localhost",
        }
    }

    pub(super) fn url(&self) -> &Url {
        &self.0
    }
}

impl Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let top = self.0.path() == "/" && !self.is_gateway();
        f.write_str(if top { &self.0[..url::Position::BeforePath] } else { self.0.as_str() })
    }
}

/// The addresses in a comma-separated list. A comma in a login or a query string separates nothing.
pub fn split_addresses(list: &str) -> impl Iterator<Item = &str> {
    let whole = list.contains(['@', '?']);
    list.split(move |c| c == ',' && !whole).filter(|address| !address.trim().is_empty())
}

pub(super) fn is_host_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._".contains(&byte)
}

/// What precedes the path, the query string or the fragment, and the rest.
fn split_at_path(text: &str) -> (&str, &str) {
    text.split_at(text.find(['/', '?', '#']).unwrap_or(text.len()))
}

fn has_scheme(text: &str) -> bool {
    let (start, rest) = split_at_path(text);
    start.ends_with(':') && rest.starts_with('/')
}

fn with_scheme(text: &str, ui: &Ui) -> Result<Url, String> {
    let parse = |text: &str| Url::parse(text).map_err(|error| error.to_string());
    let (authority, rest) = split_at_path(text);
    if text.contains(|c: char| c.is_control()) || authority.is_empty() {
        return Err("it has no host, or a control character".into());
    }
    if has_scheme(text) {
        return if rest.starts_with("//") { parse(text) } else { Err("a slash is missing".into()) };
    }
    let authority =
        if authority.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{authority}]") } else { authority.into() };
    let port = authority.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.contains([']', '@']));
    let scheme = if matches!(port, Some("443" | "8443")) { "https" } else { "http" };
    match port {
        Some("") => Err("the port is missing".into()),
        Some(_) => parse(&format!("{scheme}://{authority}{rest}")),
        None if authority.bytes().all(|byte| byte.is_ascii_digit()) => Err("the host is missing".into()),
        None => parse(&format!("{scheme}://{authority}:{}{rest}", ui.port)),
    }
}

/// The path without the page that was pasted, ending in `/`.
fn prefix(url: &Url, ui: &Ui) -> String {
    let mut names: Vec<_> = url.path().split('/').filter(|name| !name.is_empty()).collect();
    let has_own_query = url.query_pairs().any(|(name, _)| !knox::is_parameter(&name));
    if let Some(service) = names.iter().rposition(|name| *name == knox::SERVICE) {
        names.truncate(service + 1);
    } else if url.path().ends_with('/') && knox::upstream(url).is_some() {
        // Our own spelling of a gateway.
    } else if let Some(page) = names.iter().rposition(|name| ui.pages.iter().any(|p| p.eq_ignore_ascii_case(name))) {
        names.truncate(page);
    } else if !url.path().ends_with('/') && (has_own_query || url.port() == Some(ui.port)) {
        names.pop();
    }
    names.iter().flat_map(|name| ["/", name]).chain(["/"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UI: Ui = Ui { port: 25000, pages: &["queries"] };
    const KNOX: &str = "https://gw:8443/gateway/cdp/impalaui/";

    fn read(text: &str) -> Endpoint {
        Endpoint::parse(text, &UI).unwrap()
    }

    #[test]
    fn an_address_is_taken_as_typed_and_its_spelling_reads_back() {
        for (typed, meant) in [
            ("c0", "http://c0:25000"),
            (" \"C0.Example.com:25001\"\r\n", "http://c0.example.com:25001"),
            ("c0:80", "http://c0"),
            ("c0:443", "https://c0"),
            ("c0/queries", "http://c0:25000"),
            ("::1", "http://[::1]:25000"),
            ("[::1]", "http://[::1]:25000"),
            ("[::1]:9/", "http://[::1]:9"),
            ("HTTPS://c0:9/queries/?json#top", "https://c0:9"),
            ("http://c0:25000/new_page", "http://c0:25000"),
            ("http://c0:9/new_page?query_id=1:2", "http://c0:9"),
            ("https://ingress/etl", "https://ingress/etl/"),
            ("https://ingress/etl/queries", "https://ingress/etl/"),
            ("me:p%40ss@c0", "http://c0:25000"),
            (&format!("{KNOX}any?scheme=https&host=h&port=1&token=t"), &format!("{KNOX}?scheme=https&host=h&port=1")),
        ] {
            assert_eq!(read(typed).to_string(), meant, "{typed}");
            assert_eq!(read(meant), read(typed), "{typed}");
        }
    }

    #[test]
    fn tls_keeps_the_port_and_the_path() {
        for (typed, meant) in [("c0", "https://c0:25000"), ("c0:80", "https://c0:80"), ("c0:9/a/", "https://c0:9/a/")] {
            assert_eq!(read(typed).over_tls().to_string(), meant);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_its_secrets() {
        for typed in [
            "",
            "c0:",
            "c0:x",
            "c0:0",
            "c0:99999",
            "25000",
            "a b",
            "a;b",
            "s3://bucket",
            "http:/c0",
            "/queries",
            "a\nb",
            "http://me:hunter2@",
            "http://me:1/hunter2@c0",
            "http://me:1#hunter2@c0",
            "ftp://c0/?token=hunter2",
        ] {
            let why = Endpoint::parse(typed, &UI).expect_err(typed).0;
            assert!(why.contains("host:25000") && !why.contains("hunter2") && !why.contains('\n'), "{why}");
        }
    }
}
