//! Why a page could not be read, and what to do about it.

use std::error::Error;
use std::io::{self, ErrorKind};

use rustls::{AlertDescription as Alert, CertificateError as Certificate};

use super::endpoint::Endpoint;
use super::origin::Origin;
use super::page::HttpAnswer;
use crate::domain::diagnostic::line;
use crate::domain::heartbeat::Failure;
use crate::domain::text::Escaped;

/// A page that could not be read. The message is in our words alone, and never in the server's.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", line(subject, fix))]
pub struct Problem {
    /// The HTTP status, if that is the problem.
    pub status: Option<u16>,
    /// As `Failure::silent`.
    pub silent: bool,
    /// What failed, on what, and why.
    pub subject: String,
    pub fix: Option<String>,
    /// The server to which a redirect points, if it points to the same page there.
    pub redirect: Option<Box<Endpoint>>,
}

impl Problem {
    /// Something answered, but it was of no use.
    pub fn new(subject: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..Self::without_fix(subject.into()) }
    }

    pub fn without_fix(subject: String) -> Self {
        Self { status: None, silent: false, subject, fix: None, redirect: None }
    }

    pub fn unreadable(endpoint: &Endpoint, page: &str, why: &str) -> Self {
        Self::without_fix(format!("{endpoint} sent an unusable {page}: {why}"))
    }

    pub fn timeout(endpoint: &Endpoint) -> Self {
        Self::new(format!("{endpoint} did not answer in time"), "check that it is up, and the firewalls on the way")
            .silent()
    }

    /// At an address that the operator gave.
    pub fn at_given(self, endpoint: &Endpoint) -> Failure {
        Failure { target: endpoint.to_string(), given: true, silent: self.silent, subject: self.subject, fix: self.fix }
    }

    /// Of a coordinator that the cluster lists, by its `Member::address`.
    pub fn of_coordinator(self, address: &str) -> Failure {
        let subject = format!("coordinator {} gave no list of its queries: {}", Escaped(address), self.subject);
        Failure { target: address.into(), given: false, silent: self.silent, subject, fix: self.fix }
    }

    fn silent(self) -> Self {
        Self { silent: true, ..self }
    }

    pub(super) fn status(endpoint: &Endpoint, page: &str, answer: &HttpAnswer, origin: Origin) -> Self {
        let status = answer.status.as_u16();
        let location = answer.headers.get("location").map(|value| value.as_bytes()).unwrap_or_default();
        let advice = match status {
            300..=399 if !endpoint.is_https() && location.starts_with(b"https:") => {
                "this redirect is not followed; give its https:// address, or one that needs no browser to log in"
            }
            300..=399 => {
                "this redirect is not followed, and may lead to a login page; give an address that takes a password, \
                 a token or Kerberos"
            }
            400 if !endpoint.is_https() => "if it speaks TLS, write https://",
            403 if !endpoint.is_https() => &format!(
                "it may take a login only over TLS, so give its https:// address or, if TLS ends at an ingress before \
                 it, set {}; or else let this user read the page",
                origin.setting("--header 'X-Forwarded-Proto: https'", r#"`"headers": {"X-Forwarded-Proto": "https"}`"#)
            ),
            400 | 403 => "the login or client certificate is missing, or may not read this page; grant it that",
            404 => "check the engine, the port and the path of its web UI",
            407 => "the proxy wants a login; put it in HTTPS_PROXY, or this host in NO_PROXY",
            502..=504 => "a proxy or gateway cannot reach the daemon; check that it is up",
            _ => "look in its log for the cause",
        };
        let problem = Self::new(format!("{endpoint} answered {status} for {page}"), advice);
        let redirect = same_page_at(location, page).filter(|_| matches!(status, 301 | 302 | 303 | 307 | 308));
        Self { status: Some(status), silent: matches!(status, 502..=504), redirect: redirect.map(Box::new), ..problem }
    }

    pub(super) fn transport(endpoint: &Endpoint, error: &reqwest::Error, origin: Origin) -> Self {
        let causes = || std::iter::successors(Some(error as &(dyn Error + 'static)), |error| cause(*error));
        let problem = |what: &str, fix: &str| Self::new(format!("{endpoint} {what}"), fix);
        if let Some(fault) = causes().find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
            return tls_problem(endpoint, fault, origin);
        }
        let kind = causes().filter_map(|cause| cause.downcast_ref::<io::Error>()).last().map(io::Error::kind);
        match kind {
            _ if error.is_timeout() => Self::timeout(endpoint),
            _ if error.is_dns() => {
                problem("has a name that does not resolve from here", "check it, or give an ingress or gateway")
                    .silent()
            }
            Some(ErrorKind::ConnectionRefused) => {
                problem("refused the connection", "check that it is up, and the web UI's port").silent()
            }
            Some(ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable) => {
                problem("cannot be reached from this network", "check the routes to it").silent()
            }
            Some(kind) if error.is_connect() && !endpoint.is_https() => {
                problem(&format!("could not be connected to ({kind})"), "check the address and the network")
            }
            _ if endpoint.is_https() => problem(
                "broke off the connection",
                &format!(
                    "if it speaks plain HTTP, write http://; or check the port and any proxy; if it wants a client \
                     certificate, set {}",
                    client_cert(origin)
                ),
            ),
            _ => {
                problem("gave no HTTP answer", "check that this is the web UI's port; if it speaks TLS, write https://")
            }
        }
    }
}

/// Only a scheme, a host and a port: Doris puts the login into its redirects.
fn same_page_at(location: &[u8], page: &str) -> Option<Endpoint> {
    let url = url::Url::parse(str::from_utf8(location).ok()?).ok().filter(|url| url.path() == page)?;
    Endpoint::at(url.scheme(), url.host_str()?, url.port_or_known_default()?)
}

/// `io::Error::source` skips the error that it wraps.
fn cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    }
}

fn client_cert(origin: Origin) -> String {
    origin.setting("--client-cert", "`client_cert`")
}

fn tls_problem(endpoint: &Endpoint, fault: &rustls::Error, origin: Origin) -> Problem {
    let (what, fix): (_, &str) = match fault {
        rustls::Error::InvalidCertificate(fault) => match fault {
            Certificate::UnknownIssuer | Certificate::BadSignature => (
                "has a certificate from an unknown CA",
                &format!("give the CA as {}", origin.setting("--ca-cert", "`ca_cert`")),
            ),
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => {
                ("has a certificate for another host name", "use a name among its subject alternative names")
            }
            Certificate::Expired | Certificate::ExpiredContext { .. } => {
                ("has an expired certificate", "renew it, or correct this machine's clock")
            }
            Certificate::NotValidYet | Certificate::NotValidYetContext { .. } => {
                ("has a certificate that is not valid yet", "correct this machine's clock")
            }
            _ => ("has an unusable certificate", "issue an X.509 v3 server certificate, signed with SHA-256 or better"),
        },
        rustls::Error::AlertReceived(Alert::CertificateRequired) => {
            ("wants a client certificate", &format!("give one as {}", client_cert(origin)))
        }
        rustls::Error::AlertReceived(
            Alert::BadCertificate
            | Alert::UnknownCA
            | Alert::CertificateExpired
            | Alert::CertificateRevoked
            | Alert::CertificateUnknown
            | Alert::UnsupportedCertificate
            | Alert::DecryptError
            | Alert::AccessDenied,
        ) => ("refused the client certificate", "give a current one from a CA that it trusts"),
        rustls::Error::InvalidMessage(_) => (
            "does not speak TLS",
            "check the port, or write http:// before its address if any login may go there in the clear",
        ),
        _ => (
            "failed the TLS handshake",
            &format!("it may lack TLS 1.2 with ECDHE; if it wants a client certificate, set {}", client_cert(origin)),
        ),
    };
    Problem::new(format!("{endpoint} {what}"), fix)
}
