//! Which hosts may be sent the login. A daemon chooses the names that it lists, so a name alone earns nothing.

use super::Endpoint;
use super::endpoint::is_host_byte;
use crate::domain::BadInput;
use crate::domain::text::Text;

/// One host, or every host under a domain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Hosts {
    One(String),
    Under(String),
}

impl Hosts {
    /// Reads `host`, `*.domain` or `.domain`.
    pub fn parse(text: &str) -> Result<Self, BadInput> {
        let name = text.trim().trim_end_matches('.').to_ascii_lowercase();
        let hosts = match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            Some(domain) => domain.bytes().all(is_host_byte).then(|| Self::Under(format!(".{domain}"))),
            None => Endpoint::at("http", &name, 1).map(|endpoint| Self::One(endpoint.host().into())),
        };
        hosts.ok_or_else(|| {
            let shown = Text(text.rsplit('@').next().unwrap_or_default());
            BadInput(format!(
                "`{shown}` cannot be an allowed host: write a name, an IP address or *.domain, with no port"
            ))
        })
    }

    pub fn holds(&self, endpoint: &Endpoint) -> bool {
        match self {
            Self::One(host) => endpoint.name().unwrap_or(endpoint.host()) == host,
            Self::Under(domain) => endpoint.name().is_some_and(|name| name.ends_with(domain)),
        }
    }
}

/// Why a host gets no login.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Withheld {
    UntrustedHost,
    Downgrade,
    /// A sites file names it, and neither the secret nor the template does.
    OutOfBounds,
}

pub(super) struct Trust {
    /// Each with whether it may be asked over plain HTTP.
    hosts: Vec<(Hosts, bool)>,
}

impl Trust {
    pub fn new(given: &[Endpoint], allowed: &[Hosts]) -> Self {
        let all_plain = given.iter().all(|endpoint| !endpoint.is_https());
        let mut hosts: Vec<_> = allowed.iter().map(|hosts| (hosts.clone(), all_plain)).collect();
        for endpoint in given {
            hosts.push((Hosts::One(endpoint.name().unwrap_or(endpoint.host()).into()), !endpoint.is_https()));
            hosts.extend(endpoint.name().and_then(domain).map(|name| (Hosts::Under(format!(".{name}")), all_plain)));
        }
        Self { hosts }
    }

    pub fn check(&self, endpoint: &Endpoint) -> Result<(), Withheld> {
        let plain = self.hosts.iter().filter(|(hosts, _)| hosts.holds(endpoint)).map(|(_, plain)| *plain).max();
        match plain {
            None => Err(Withheld::UntrustedHost),
            Some(false) if !endpoint.is_https() => Err(Withheld::Downgrade),
            Some(_) => Ok(()),
        }
    }
}

/// A name without its first label, unless that leaves a domain in which anyone can have a host.
fn domain(name: &str) -> Option<&str> {
    let (_, domain) = name.split_once('.')?;
    let is_owned = psl::domain_str(name).is_some_and(|owned| owned.len() <= domain.len());
    // The public suffix list has only some of these clouds' names. It lacks those of network load balancers.
    let shared = ["amazonaws.com", "amazonaws.com.cn", "cloudfront.net", "cloudapp.azure.com", "on.aws"]
        .iter()
        .any(|cloud| name.strip_suffix(cloud).is_some_and(|start| start.ends_with('.')));
    (is_owned && !shared).then_some(domain)
}

#[cfg(test)]
mod tests {
    use super::super::Ui;
    use super::*;

    fn check(given: &str, allowed: &[&str], found: &str) -> Result<(), Withheld> {
        let read = |text| Endpoint::parse(text, &Ui { port: 25000, pages: &[] }).unwrap();
        let allowed: Vec<_> = allowed.iter().map(|text| Hosts::parse(text).unwrap()).collect();
        Trust::new(&[read(given)], &allowed).check(&read(found))
    }

    #[test]
    fn the_login_goes_to_a_given_host_and_its_domain() {
        for (given, found) in
            [("c0", "c0:9"), ("10.0.0.1", "10.0.0.1:9"), ("a.corp.example", "B.corp.example."), ("a.b.c", "x.y.b.c")]
        {
            assert_eq!(check(given, &[], found), Ok(()), "{given} {found}");
        }
    }

    #[test]
    fn addresses_single_labels_and_public_domains_have_no_neighbours() {
        for (given, found) in [
            ("c0", "c1"),
            ("10.0.0.1", "11.0.0.1"),
            ("example.com", "other.com"),
            ("example.co.uk", "other.co.uk"),
            ("example.ltd.uk", "other.ltd.uk"),
            ("ours.duckdns.org", "theirs.duckdns.org"),
            ("a.elb.us-east-1.amazonaws.com", "b.elb.us-east-1.amazonaws.com"),
            ("a.corp.example", "b.notcorp.example"),
            ("a.corp.example", "a.corp.example.other.example"),
            ("a.us-east-1.elb.amazonaws.com", "b.us-east-1.elb.amazonaws.com"),
        ] {
            assert_eq!(check(given, &[], found), Err(Withheld::UntrustedHost), "{given} {found}");
        }
    }

    #[test]
    fn the_allow_list_adds_hosts_and_domains() {
        assert_eq!(check("c0", &["C1"], "c1"), Ok(()));
        assert_eq!(check("c0", &["*.svc"], "c1.impala.svc"), Ok(()));
        assert_eq!(check("c0", &["::1"], "[::1]:9"), Ok(()));
        assert_eq!(check("c0", &["c1"], "c10"), Err(Withheld::UntrustedHost));
        assert_eq!(check("c0", &["*.0.0.1"], "10.0.0.1"), Err(Withheld::UntrustedHost));
        assert!(["*", "", "c1:25000", "http://c1", "*."].iter().all(|text| Hosts::parse(text).is_err()));
    }

    #[test]
    fn nothing_permits_a_step_from_https_to_http() {
        for found in ["http://a.corp.example", "http://b.corp.example", "http://allowed"] {
            assert_eq!(check("https://a.corp.example", &["allowed"], found), Err(Withheld::Downgrade), "{found}");
        }
    }
}
