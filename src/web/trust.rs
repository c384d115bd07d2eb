//! Which hosts may be sent the login. A daemon chooses the names that it lists, so a name alone earns nothing.

use super::endpoint::{Endpoint, Typed, is_host_byte};
use super::origin::Origin;
use crate::domain::BadInput;
use crate::domain::text::Escaped;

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
            let shown = Escaped(text.rsplit('@').next().unwrap_or_default());
            BadInput(format!(
                "`{shown}` cannot be an allowed host: write a name, an IP address or *.domain, with no port"
            ))
        })
    }

    /// Each list is comma-separated.
    pub fn parse_lists<S: AsRef<str>>(lists: &[S]) -> Result<Vec<Self>, BadInput> {
        let names = lists.iter().flat_map(|list| list.as_ref().split(','));
        names.filter(|name| !name.trim().is_empty()).map(Self::parse).collect()
    }

    pub fn holds(&self, endpoint: &Endpoint) -> bool {
        match self {
            Self::One(host) => endpoint.name() == host,
            Self::Under(domain) => endpoint.dns_name().is_some_and(|name| name.ends_with(domain)),
        }
    }
}

/// Why a host gets no login.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Withheld {
    UntrustedHost,
    /// It speaks plain HTTP, and may have been learned from an `https` address.
    Downgrade,
    /// It speaks plain HTTP, and the operator typed neither `http://` nor `https://`.
    NoScheme,
    /// It belongs to one of several sites, and is not among the hosts that are named for the login.
    NotNamed,
}

impl Withheld {
    /// The cause and the fix, to follow "it was sent no login,".
    pub fn explain(self, endpoint: &Endpoint, origin: Origin) -> String {
        let host = endpoint.host();
        match self {
            Self::UntrustedHost => format!(
                "being outside the given coordinators' domains; if it is yours, add --allow-host {host}, or list it in \
                 the stack's AllowHosts"
            ),
            Self::Downgrade => format!(
                "since none goes from https to http; turn on TLS there, or add {endpoint} to the coordinators if the \
                 login may go there in the clear"
            ),
            Self::NoScheme => String::from(
                "since none goes over plain HTTP by default; give the coordinator's https:// address, or write \
                 http:// if the login may go in the clear",
            ),
            Self::NotNamed if origin == Origin::File => format!(
                "since a site gets one only where {} allows that; if it is yours, add {host} to `hosts` there",
                origin.name()
            ),
            Self::NotNamed if origin != Origin::CommandLine => format!(
                "since a site gets one only where the stack allows that; if it is yours, add {host} to `hosts` in the \
                 stack's CoordinatorSecret, or to its AllowHosts"
            ),
            Self::NotNamed => format!(
                "since among several sites only the hosts of --allow-host get one; if the login is meant for it, add \
                 --allow-host {host}"
            ),
        }
    }
}

pub(super) struct Trust {
    hosts: Vec<Hosts>,
    /// The addresses that were typed with `http://`.
    plain: Vec<Endpoint>,
    /// Why no other may have the login over plain HTTP. Daemons list one another, so one can be traced to a typed
    /// `http://` only if every address is one.
    not_plain: Option<Withheld>,
}

impl Trust {
    pub fn new(given: &[Typed], allowed: &[Hosts]) -> Self {
        let mut trust = Self { hosts: allowed.to_vec(), plain: Vec::new(), not_plain: None };
        for Typed { endpoint, has_scheme, .. } in given {
            trust.hosts.push(Hosts::One(endpoint.name().into()));
            trust.hosts.extend(endpoint.dns_name().and_then(domain).map(|name| Hosts::Under(format!(".{name}"))));
            if endpoint.is_https() {
                trust.not_plain = Some(Withheld::Downgrade);
            } else if *has_scheme {
                trust.plain.push(endpoint.clone());
            } else {
                trust.not_plain.get_or_insert(Withheld::NoScheme);
            }
        }
        trust
    }

    pub fn check(&self, endpoint: &Endpoint) -> Result<(), Withheld> {
        if !self.hosts.iter().any(|hosts| hosts.holds(endpoint)) {
            return Err(Withheld::UntrustedHost);
        }
        let is_it = |typed: &Endpoint| typed.host() == endpoint.host() && typed.port() == endpoint.port();
        if endpoint.is_https() || self.plain.iter().any(is_it) {
            return Ok(());
        }
        self.not_plain.map_or(Ok(()), Err)
    }
}

/// The hosts that get the login of a site with this one address, as `hosts` lists them: its own, and then its domain.
pub fn trusted_hosts(given: &Endpoint) -> Vec<String> {
    let under = given.dns_name().and_then(domain).map(|name| format!("*.{name}"));
    [given.name().into()].into_iter().chain(under).collect()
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

    const UI: Ui = Ui { port: 25000, pages: &[] };

    fn check_among(given: &[&str], allowed: &[&str], found: &str) -> Result<(), Withheld> {
        let given: Vec<_> = given.iter().map(|text| Typed::read(text, &UI).unwrap()).collect();
        Trust::new(&given, &Hosts::parse_lists(allowed).unwrap()).check(&Endpoint::parse(found, &UI).unwrap())
    }

    fn check(given: &str, allowed: &[&str], found: &str) -> Result<(), Withheld> {
        check_among(&[&format!("http://{given}")], allowed, found)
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
            let verdict = check_among(&["https://a.corp.example"], &["allowed"], found);
            assert_eq!(verdict, Err(Withheld::Downgrade), "{found}");
        }
    }

    #[test]
    fn beside_an_https_address_only_the_typed_port_is_plain() {
        let given = ["http://a.corp.example:1", "https://b.corp.example"];
        assert_eq!(check_among(&given, &[], "http://a.corp.example:1"), Ok(()));
        for found in ["http://a.corp.example:2", "http://b.corp.example:1"] {
            assert_eq!(check_among(&given, &[], found), Err(Withheld::Downgrade), "{found}");
        }
    }

    #[test]
    fn an_address_without_a_scheme_is_no_leave_for_plain_http() {
        for given in ["a.corp.example", "a.corp.example/impalaui/?scheme=http&host=h&port=1&from=http://x"] {
            for found in ["http://a.corp.example:25000", "http://b.corp.example:25000"] {
                assert_eq!(check_among(&[given], &[], found), Err(Withheld::NoScheme), "{given} {found}");
            }
        }
    }
}
