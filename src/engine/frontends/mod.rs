//! Asking the frontends of Doris and StarRocks.
//!
//! No page says which frontend answered, so an address that the operator gave may be a load balancer. It is good for
//! learning who the frontends are. A list of queries counts only if it came from the address that the cluster lists,
//! or from that frontend's own port for TLS. So a redirect is followed for the list of frontends, and never for queries.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::future::join;
use serde_json::Value;

use self::https::{FrontendRoute, place, routes_to};
use super::{Cluster, Question, Reach};
use crate::domain::heartbeat::{Heartbeat, MAX_QUERIES, Member, QueryList, Round};
use crate::domain::prefix::Layout;
use crate::domain::text::Escaped;
use crate::engine::DAEMONS_AT_ONCE;
use crate::parallel;
use crate::web::transport::Transport;
use crate::web::{Endpoint, Get, PAGE_TIMEOUT, Problem, Reply, Ui, json};

mod https;

/// All are asked at once, so that a round takes no longer than four pages.
const MAX_FRONTENDS: usize = 200;
/// To a follower's port for TLS, and from there to the master.
const MAX_REDIRECTS: usize = 2;

#[rustfmt::skip]
pub const UI: Ui = Ui {
    port: 8030,
    pages: &[
        "api", "configuration", "ha", "home", "index", "log", "login", "playground", "query", "queryprofile", "rest",
        "session", "system", "variable",
    ],
};

/// A cluster, with its engine's two pages and how to read them.
pub struct Frontends {
    pub web: Box<dyn Transport>,
    pub frontends: Get,
    pub read_frontends: fn(&[u8]) -> Result<Vec<Member>, String>,
    /// One frontend's own queries.
    pub queries: Get,
    pub read_queries: fn(&Reply) -> Result<QueryList, String>,
}

/// The frontends in rows of a host and an HTTP port. One that is marked as not alive may still run queries.
pub fn members<'v>(rows: impl Iterator<Item = (Option<&'v Value>, Option<&'v Value>)>) -> Result<Vec<Member>, String> {
    let address = |(host, port): (Option<&Value>, Option<&Value>)| {
        let port = json::port(port?)?;
        Some((Endpoint::at("http", host?.as_str()?, port)?.host().to_owned(), port))
    };
    let mut found = BTreeSet::new();
    for row in rows {
        let address =
            address(row).ok_or("a frontend has no host or HttpPort: report this with the engine's version")?;
        // Each row shows the answering frontend's own port, so one of two on a host would answer for both.
        if !found.insert(address) {
            return Err("two frontends have one host and port, and cannot be told apart: give each its own host".into());
        }
    }
    let member = |(host, port)| Member { host, port: Some(port), coordinator: true, ..Member::default() };
    match found.len() {
        0 => Err("it lists no frontend, not even the one that answered: see the frontend's log".into()),
        1..=MAX_FRONTENDS => Ok(found.into_iter().map(member).collect()),
        _ => Err(format!("it lists more than {MAX_FRONTENDS} frontends: push their heartbeats instead")),
    }
}

/// The queries in a column of ids.
pub fn queries<'v>(layout: &dyn Layout, ids: impl Iterator<Item = Option<&'v Value>>) -> Result<QueryList, String> {
    let running: Option<BTreeSet<_>> = ids.map(|id| layout.query_id(id?.as_str()?)).collect();
    let running = running.ok_or("a row has no query id under QueryId: report this with the engine's version")?;
    if running.len() > MAX_QUERIES {
        return Err(format!("it lists more than {MAX_QUERIES} queries: try again when there are fewer"));
    }
    Ok(QueryList::of_running(running))
}

/// One that some view lists.
struct Frontend {
    member: Member,
    route: FrontendRoute,
}

impl Frontend {
    /// Whether it is listed or asked there.
    fn is_at(&self, endpoint: &Endpoint) -> bool {
        let (host, port) = place(endpoint);
        self.route.endpoint == *endpoint || (self.member.host == host && self.member.port == Some(port))
    }
}

/// The union of all views, by `Member::address`.
type ListedFrontends = BTreeMap<String, Frontend>;
/// A list of frontends, and who sent it in the end.
type SentView = (Vec<Member>, Endpoint);
/// Those of the frontends in one view.
type Addresses = BTreeSet<String>;
/// The view from each address that may be anyone's.
type Discovered<'e> = BTreeMap<&'e Endpoint, Result<Addresses, Problem>>;

/// What a frontend has shown at its own address.
struct OwnPages {
    view: Result<Addresses, Problem>,
    queries: Result<QueryList, Problem>,
}

fn is_listed(listed: &ListedFrontends, endpoint: &Endpoint) -> bool {
    listed.values().any(|frontend| frontend.is_at(endpoint))
}

#[async_trait]
impl Cluster for Frontends {
    async fn ask(&self, question: &Question) -> Round {
        let mut listed = ListedFrontends::new();
        let given = self.discover(self.web.given(), &mut listed).await;
        // A frontend of a second cluster is in no view of the first.
        let mut unlisted = question.remembered_endpoints(&UI);
        unlisted.retain(|old| !is_listed(&listed, old) && !given.get(old).is_some_and(Result::is_err));
        let remembered = self.discover(&unlisted, &mut listed).await;
        let shown = self.ask_listed(question.reach, &mut listed).await;

        let mut round = credit(shown, &listed, &given);
        for (endpoint, view) in given.into_iter().filter(|(endpoint, _)| !is_listed(&listed, endpoint)) {
            match view {
                Err(problem) => round.failures.push(problem.at_given(endpoint)),
                Ok(_) if question.reach == Reach::Given && !listed.is_empty() => {
                    let subject = format!("{endpoint} is not how the cluster lists a frontend");
                    let fix = format!("give one of {}", Escaped(&Vec::from_iter(listed.keys().cloned()).join(", ")));
                    round.failures.push(Problem::new(subject, fix).at_given(endpoint));
                }
                Ok(_) => {}
            }
        }
        for (at, view) in remembered.into_iter().filter(|(endpoint, _)| !is_listed(&listed, endpoint)) {
            let problem = match view {
                Ok(_) => Problem::new(format!("{at} answers, but no frontend lists it"), "stop it, or add it again"),
                // One that is neither listed nor there any more has simply left.
                Err(problem) if problem.silent && !listed.is_empty() => continue,
                Err(problem) => problem,
            };
            let (host, port) = place(at);
            round.failures.push(problem.of_coordinator(&format!("{host}:{port}")));
        }
        round
    }
}

/// The round as far as it concerns listed frontends.
fn credit(mut shown: BTreeMap<String, OwnPages>, listed: &ListedFrontends, given: &Discovered) -> Round {
    let mut round = Round { given: given.keys().map(ToString::to_string).collect(), ..Round::default() };
    let mut accounted = Addresses::new();
    for (address, Frontend { member, route }) in listed {
        let Some(OwnPages { mut view, mut queries }) = shown.remove(address) else { continue };
        if listed.values().filter(|other| other.route.endpoint == route.endpoint).count() > 1 {
            let subject = format!("another frontend is also at {}, and they cannot be told apart", route.endpoint);
            queries = Err(Problem::new(subject, "give each its own host"));
        }
        if let Ok(view) = &mut view {
            // Views tie frontends into clusters, so each has only its own and those that list it.
            for (endpoint, other) in given {
                let Some(other) = other.as_ref().ok().filter(|other| other.contains(address)) else { continue };
                round.reached.insert(endpoint.to_string());
                view.extend(other.iter().cloned());
            }
            let members = view.iter().filter_map(|address| Some(listed.get(address)?.member.clone())).collect();
            let (daemon, queries) = (member.clone(), queries.clone().ok());
            round.heartbeats.push(Heartbeat { daemon, queries, view: Some(members), ..Heartbeat::default() });
            accounted.append(view);
        }
        if let Err(mut problem) = view.and(queries) {
            problem.silent &= !route.has_answered;
            round.failures.push(problem.of_coordinator(address));
        }
    }
    // Something has sent a view, so the cluster is not silent, even if none of its frontends can be reached.
    for failure in &mut round.failures {
        failure.silent &= accounted.contains(&failure.target);
    }
    round
}

impl Frontends {
    /// Adds the frontends that these endpoints list.
    async fn discover<'e>(&self, endpoints: &'e [Endpoint], listed: &mut ListedFrontends) -> Discovered<'e> {
        let mut views = Discovered::new();
        for (at, view) in endpoints.iter().zip(
            parallel::all(DAEMONS_AT_ONCE, Vec::from_iter(endpoints.iter().map(|endpoint| self.view(endpoint)))).await,
        ) {
            views.insert(at, self.note(view, listed).await);
        }
        views
    }

    /// The second turn is for frontends that only those of the first knew of. Any after that stay unanswered.
    async fn ask_listed(&self, reach: Reach, listed: &mut ListedFrontends) -> BTreeMap<String, OwnPages> {
        let is_wanted = |one: &Frontend| reach == Reach::Cluster || self.web.given().iter().any(|at| one.is_at(at));
        let mut shown = BTreeMap::new();
        for _ in 0..2 {
            let due = listed.iter().filter(|(address, one)| !shown.contains_key(*address) && is_wanted(one));
            let asks = due.map(|(address, Frontend { route, .. })| async move {
                let queries = self.web.read(&route.endpoint, &self.queries, "list of queries", self.read_queries);
                (address.clone(), join(self.view(&route.endpoint), queries).await)
            });
            for (address, (view, queries)) in parallel::all(DAEMONS_AT_ONCE, Vec::from_iter(asks)).await {
                shown.insert(address, OwnPages { view: self.note(view, listed).await, queries });
            }
        }
        shown
    }

    /// Adds the frontends of this view.
    async fn note(&self, view: Result<SentView, Problem>, listed: &mut ListedFrontends) -> Result<Addresses, Problem> {
        let (view, from) = view?;
        let addresses: Addresses = view.iter().map(Member::address).collect();
        if addresses.iter().all(|address| listed.contains_key(address)) {
            return Ok(addresses);
        }
        let with_sibling = |member: Member| Some((from.sibling(&member.host, member.port?)?, member));
        let (siblings, members): (Vec<_>, Vec<_>) = view.into_iter().filter_map(with_sibling).unzip();
        for (member, route) in members.into_iter().zip(routes_to(&*self.web, &self.queries, &from, &siblings).await) {
            let member = Member { url: Some(route.endpoint.to_string()), ..member };
            listed.entry(member.address()).or_insert(Frontend { member, route });
        }
        Ok(addresses)
    }

    async fn view(&self, endpoint: &Endpoint) -> Result<SentView, Problem> {
        let start = self.web.uptime();
        let redirect = match self.view_at(endpoint).await {
            Err(problem) if problem.redirect.is_some() => problem,
            answer => return answer,
        };
        let left = (start + PAGE_TIMEOUT).saturating_sub(self.web.uptime());
        let followed = self.web.within(left, self.follow(endpoint.clone(), redirect)).await;
        // A follower that redirects is alive, whatever has become of its master.
        followed.unwrap_or_else(|| Err(Problem::timeout(endpoint))).map_err(|problem| Problem {
            subject: format!("{endpoint} redirects the list of frontends, and then {}", problem.subject),
            silent: false,
            ..problem
        })
    }

    /// The transport decides who gets the login, as for any host that a cluster names.
    async fn follow(&self, mut from: Endpoint, mut problem: Problem) -> Result<SentView, Problem> {
        for _ in 0..MAX_REDIRECTS {
            let Some(mut to) = problem.redirect.as_deref().cloned() else { break };
            // A follower names its master's plain port, even over TLS.
            if let Some(listed) = from.sibling(to.host(), to.port()).filter(|_| from.is_https()) {
                let route = routes_to(&*self.web, &self.queries, &from, std::slice::from_ref(&listed)).await.pop();
                to = route.map_or(listed, |route| route.endpoint);
            }
            (from, problem) = match self.view_at(&to).await {
                Ok(view) => return Ok(view),
                Err(problem) => (to, problem),
            };
        }
        Err(problem)
    }

    async fn view_at(&self, endpoint: &Endpoint) -> Result<SentView, Problem> {
        let read = |page: &Reply| (self.read_frontends)(&page.body);
        Ok((self.web.read(endpoint, &self.frontends, "list of frontends", read).await?, endpoint.clone()))
    }
}
