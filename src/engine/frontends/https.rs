//! Where frontends speak TLS. A cluster lists only their plain ports, even with `enable_https`.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::engine::DAEMONS_AT_ONCE;
use crate::parallel;
use crate::web::transport::Transport;
use crate::web::{Endpoint, Get};

/// A firewall often hides the plain ports, and a round must not wait long for that.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Where to ask a frontend.
pub struct FrontendRoute {
    pub endpoint: Endpoint,
    /// Its listed port has answered, so it is alive whatever `endpoint` does.
    pub has_answered: bool,
}

/// The host and port of the daemon that is asked.
pub fn place(endpoint: &Endpoint) -> (String, u16) {
    let daemon = endpoint.daemon();
    (daemon.host().to_owned(), daemon.port())
}

/// The route of each frontend of a view that came from `from`. `listed` has their listed hosts and ports, with the
/// scheme of `from`. `page` is one that a frontend never passes on to another.
pub async fn routes_to(web: &dyn Transport, page: &Get, from: &Endpoint, listed: &[Endpoint]) -> Vec<FrontendRoute> {
    let probes =
        parallel::all(DAEMONS_AT_ONCE, Vec::from_iter(listed.iter().map(|listed| probe(web, page, listed)))).await;
    let on_a_frontend = |given: &&Endpoint| given.is_https() && listed.iter().any(|one| one.host() == given.host());
    let port = web.given().iter().find(on_a_frontend).unwrap_or(from).port();
    // That port may be a load balancer's, on a frontend's host. It is taken for the frontends' own only if each of
    // them can have it, so that a census is complete only if it is open on every host.
    let hosts: BTreeSet<&str> = listed.iter().map(Endpoint::host).collect();
    let is_common =
        hosts.len() == listed.len() && probes.iter().flat_map(|(known, _)| known).all(|known| known.port() == port);
    let mut routes = Vec::new();
    for (listed, (known, has_answered)) in listed.iter().zip(probes) {
        let common = Endpoint::at("https", listed.host(), port).filter(|_| is_common).map(|common| {
            let is_it = |given: &&Endpoint| given.is_https() && place(given) == place(&common);
            web.given().iter().find(is_it).cloned().unwrap_or(common)
        });
        routes.push(FrontendRoute { endpoint: known.or(common).unwrap_or_else(|| listed.clone()), has_answered });
    }
    routes
}

/// Where the frontend is known to be asked, and whether its listed port has answered.
async fn probe(web: &dyn Transport, page: &Get, listed: &Endpoint) -> (Option<Endpoint>, bool) {
    // The operator's own spelling of that address has the right scheme and path.
    let given = web.given().iter().find(|given| place(given) == place(listed)).cloned();
    let is_settled = !listed.is_https() || listed.is_gateway() || given.as_ref().is_some_and(Endpoint::is_https);
    let Some(plain) = Endpoint::at("http", listed.host(), listed.port()).filter(|_| !is_settled) else {
        return (Some(given.unwrap_or_else(|| listed.clone())), false);
    };
    match web.within(PROBE_TIMEOUT, web.get(&plain, page)).await {
        Some(Ok(_)) => (given, true),
        Some(Err(problem)) if !problem.silent => {
            let own = problem.redirect.map(|to| *to).filter(|to| to.is_https() && to.host() == listed.host());
            // So a port that speaks TLS answers plain HTTP.
            let speaks_tls = matches!(problem.status, None | Some(400));
            (own.or(given).or(speaks_tls.then(|| listed.clone())), true)
        }
        _ => (given, false),
    }
}
