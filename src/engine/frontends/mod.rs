//! Asking the frontends of Doris and StarRocks.
//!
//! No page says which frontend answered, so an address that the operator gave may be a load balancer. It is good for
//! learning who the frontends are. A list of queries counts only if it came from the address that the cluster lists,
//! or from that frontend's own port for TLS. So a redirect is followed for the list of frontends, and never for queries.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::future::{join, join_all};
use serde_json::Value;

use self::https::{Route, place, routes};
use super::{Cluster, Question, Reach};
use crate::domain::BadInput;
use crate::domain::heartbeat::{Heartbeat, MAX_QUERIES, Member, QueryList, Round};
use crate::domain::prefix::Layout;
use crate::domain::text::Escaped;
use crate::web::transport::{Transport, within};
use crate::web::{Access, Endpoint, Get, PAGE_TIMEOUT, Problem, Reply, Ui, Web};

mod https;

/// All are asked at once, so that a round takes no longer than four pages.
const MAX_FRONTENDS: usize = 200;
/// To a follower's port for TLS, and from there to the master.
const MAX_REDIRECTS: usize = 2;

const UI: Ui = Ui {
    port: 8030,
    pages: &[
        "api",
        "configuration",
        "ha",
        "home",
        "index",
        "log",
        "login",
        "playground",
        "query",
        "queryprofile",
        "rest",
        "session",
        "system",
        "variable",
    ],
};

/// An engine's two pages, and how to read them.
pub struct Dialect {
    pub frontends: Get,
    pub read_frontends: fn(&[u8]) -> Result<Vec<Member>, String>,
    /// One frontend's own queries.
    pub queries: Get,
    pub read_queries: fn(&Reply) -> Result<QueryList, String>,
}

pub fn web(addresses: &[String], access: &Access) -> Result<Box<dyn Transport>, BadInput> {
    Ok(Box::new(Web::new(addresses, &UI, access)?))
}

pub fn over(dialect: Dialect, web: Box<dyn Transport>) -> Box<dyn Cluster> {
    Box::new(Frontends { dialect, web })
}

/// The frontends in rows of a host and an HTTP port. One that is marked as not alive may still run queries.
pub fn members<'v>(rows: impl Iterator<Item = (Option<&'v Value>, Option<&'v Value>)>) -> Result<Vec<Member>, String> {
    let address = |(host, port): (Option<&Value>, Option<&Value>)| {
        let port = port?.as_str().map_or_else(|| port?.as_u64()?.try_into().ok(), |digits| digits.parse().ok())?;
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

struct Frontends {
    dialect: Dialect,
    web: Box<dyn Transport>,
}

struct Listed {
    member: Member,
    route: Route,
}

impl Listed {
    /// Whether it is listed or asked there.
    fn is_at(&self, endpoint: &Endpoint) -> bool {
        let (host, port) = place(endpoint);
        self.route.endpoint == *endpoint || (self.member.host == host && self.member.port == Some(port))
    }
}

/// Every frontend that any view lists, by `Member::address`.
type ListedFrontends = BTreeMap<String, Listed>;
/// A list of frontends, and who sent it in the end.
type SentView = (Vec<Member>, Endpoint);
/// The addresses in one view.
type View = BTreeSet<String>;

#[async_trait]
impl Cluster for Frontends {
    async fn ask(&self, question: &Question) -> Round {
        let remembered = question.remembered.iter().filter_map(|url| Endpoint::parse(url, &UI).ok());
        self.round(Reach::Cluster, &Vec::from_iter(remembered)).await
    }

    async fn ask_given(&self, _: &Question) -> Round {
        self.round(Reach::Given, &[]).await
    }
}

impl Frontends {
    async fn round(&self, reach: Reach, remembered: &[Endpoint]) -> Round {
        let mut listed = ListedFrontends::new();
        let (given_views, mut at_given) = self.discover(self.web.given(), &mut listed).await;
        // A frontend of a second cluster is in no view of the first.
        let unlisted = remembered.iter().filter(|&old| !listed.values().any(|one| one.is_at(old)));
        let unlisted: Vec<Endpoint> = unlisted.filter(|old| !at_given.contains_key(old)).cloned().collect();
        let (answering, mut at_remembered) = self.discover(&unlisted, &mut listed).await;
        for endpoint in answering.into_keys() {
            let subject = format!("{endpoint} answers, but no frontend lists it");
            at_remembered.insert(endpoint, Problem::new(subject, "stop it, or add it again"));
        }
        let is_listed = |listed: &ListedFrontends, given: &Endpoint| listed.values().any(|one| one.is_at(given));
        if reach == Reach::Given && !listed.is_empty() {
            for given in self.web.given().iter().filter(|given| !is_listed(&listed, given)) {
                let names = listed.keys().cloned().collect::<Vec<_>>().join(", ");
                let subject = format!("{given} is not how the cluster lists a frontend");
                at_given.entry(given).or_insert(Problem::new(subject, format!("give one of {}", Escaped(&names))));
            }
        }

        // The second turn is for frontends that only those of the first knew of. Any after that stay unanswered.
        let mut answers = BTreeMap::new();
        for _ in 0..2 {
            let due = listed.iter().filter(|(address, one)| {
                !answers.contains_key(*address)
                    && (reach == Reach::Cluster || self.web.given().iter().any(|given| one.is_at(given)))
            });
            let asks = due.map(|(address, Listed { route, .. })| async move {
                (address.clone(), join(self.view(&route.endpoint), self.queries(&route.endpoint)).await)
            });
            for (address, (view, queries)) in join_all(asks).await {
                let answer = match view {
                    Ok(view) => Ok((self.note(view, &mut listed).await, queries)),
                    Err(problem) => Err(problem),
                };
                answers.insert(address, answer);
            }
        }

        let mut round = Round::default();
        round.given.extend(self.web.given().iter().map(Endpoint::to_string));
        let mut accounted = View::new();
        for (address, Listed { member, route }) in &listed {
            let Some(answer) = answers.remove(address) else { continue };
            let is_shared = listed.values().filter(|other| other.route.endpoint == route.endpoint).count() > 1;
            let shared = || {
                let subject = format!("another frontend is also at {}, and they cannot be told apart", route.endpoint);
                Problem::new(subject, "give each its own host")
            };
            let answer = answer.map(|(view, queries)| (view, if is_shared { Err(shared()) } else { queries }));
            if let Ok((own, queries)) = &answer {
                // Views tie frontends into clusters, so each has only its own and those that list it.
                let led_here: Vec<_> = given_views.iter().filter(|(_, view)| view.contains(address)).collect();
                round.reached.extend(led_here.iter().map(|(given, _)| given.to_string()));
                let view: View = own.iter().chain(led_here.iter().flat_map(|(_, view)| *view)).cloned().collect();
                let members = view.iter().filter_map(|address| Some(listed.get(address)?.member.clone())).collect();
                let (daemon, queries) = (member.clone(), queries.clone().ok());
                round.heartbeats.push(Heartbeat { daemon, queries, view: Some(members), ..Heartbeat::default() });
                accounted.extend(view);
            }
            let problem = answer.and_then(|(_, queries)| queries).err();
            let problem = problem.map(|problem| Problem { silent: problem.silent && !route.has_answered, ..problem });
            round.failures.extend(problem.map(|problem| problem.of_coordinator(address)));
        }
        // Something has sent a view, so the cluster is not silent, even if none of its frontends can be reached.
        let unaccounted = round.failures.iter_mut().filter(|failure| !accounted.contains(&failure.target));
        unaccounted.for_each(|failure| failure.silent = false);
        let unlisted = at_given.into_iter().filter(|(given, _)| !is_listed(&listed, given));
        round.failures.extend(unlisted.map(|(given, problem)| problem.at_given(given)));
        // One that is neither listed nor there any more has simply left.
        let left = at_remembered
            .into_iter()
            .filter(|(at, problem)| !is_listed(&listed, at) && (!problem.silent || listed.is_empty()));
        let address = |endpoint: &Endpoint| format!("{}:{}", endpoint.daemon().host(), endpoint.daemon().port());
        round.failures.extend(left.map(|(at, problem)| problem.of_coordinator(&address(at))));
        round
    }

    /// Adds the frontends that these endpoints list. Returns their views, and what went wrong at the others.
    async fn discover<'e>(
        &self,
        endpoints: &'e [Endpoint],
        listed: &mut ListedFrontends,
    ) -> (BTreeMap<&'e Endpoint, View>, BTreeMap<&'e Endpoint, Problem>) {
        let (mut views, mut problems) = (BTreeMap::new(), BTreeMap::new());
        for (at, view) in endpoints.iter().zip(join_all(endpoints.iter().map(|endpoint| self.view(endpoint))).await) {
            match view {
                Ok(view) => views.extend([(at, self.note(view, listed).await)]),
                Err(problem) => problems.extend([(at, problem)]),
            }
        }
        (views, problems)
    }

    async fn note(&self, (view, from): SentView, listed: &mut ListedFrontends) -> View {
        let addresses: View = view.iter().map(Member::address).collect();
        if addresses.iter().all(|address| listed.contains_key(address)) {
            return addresses;
        }
        let with_sibling = |member: Member| Some((from.sibling(&member.host, member.port?)?, member));
        let (siblings, members): (Vec<_>, Vec<_>) = view.into_iter().filter_map(with_sibling).unzip();
        let routes = routes(&*self.web, &self.dialect.queries, &from, &siblings).await;
        for (member, route) in members.into_iter().zip(routes) {
            let member = Member { url: Some(route.endpoint.to_string()), ..member };
            listed.entry(member.address()).or_insert(Listed { member, route });
        }
        addresses
    }

    async fn view(&self, endpoint: &Endpoint) -> Result<SentView, Problem> {
        let start = self.web.uptime();
        let redirect = match self.view_at(endpoint.clone()).await {
            Err(problem) if problem.redirect.is_some() => problem,
            answer => return answer,
        };
        let left = (start + PAGE_TIMEOUT).saturating_sub(self.web.uptime());
        let followed = within(&*self.web, left, self.follow(endpoint.clone(), redirect)).await;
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
                let route = routes(&*self.web, &self.dialect.queries, &from, std::slice::from_ref(&listed)).await.pop();
                to = route.map_or(listed, |route| route.endpoint);
            }
            (from, problem) = match self.view_at(to.clone()).await {
                Ok(view) => return Ok(view),
                Err(problem) => (to, problem),
            };
        }
        Err(problem)
    }

    async fn view_at(&self, endpoint: Endpoint) -> Result<SentView, Problem> {
        let page = self.web.get(&endpoint, &self.dialect.frontends).await?;
        match (self.dialect.read_frontends)(&page.body) {
            Ok(members) => Ok((members, endpoint)),
            Err(why) => Err(Problem::unreadable(&endpoint, "list of frontends", &why)),
        }
    }

    async fn queries(&self, endpoint: &Endpoint) -> Result<QueryList, Problem> {
        let page = self.web.get(endpoint, &self.dialect.queries).await?;
        (self.dialect.read_queries)(&page).map_err(|why| Problem::unreadable(endpoint, "list of queries", &why))
    }
}
