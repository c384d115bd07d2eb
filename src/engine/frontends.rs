//! Asking the frontends of Doris and StarRocks.
//!
//! No page says which frontend answered, so an address that the operator gave may be a load balancer. It is good for
//! learning who the frontends are. A list of queries counts only if it came from the address that the cluster lists.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::future::{join, join_all};
use serde_json::Value;

use super::{Cluster, Question, Reach};
use crate::domain::BadInput;
use crate::domain::heartbeat::{Heartbeat, MAX_QUERIES, Member, QueryList, Round};
use crate::domain::prefix::Layout;
use crate::domain::text::Text;
use crate::web::transport::Transport;
use crate::web::{Access, Endpoint, Get, Problem, Reply, Ui, Web};

/// All are asked at once, so that a round takes no longer than four pages.
const MAX_FRONTENDS: usize = 200;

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
    Ok(QueryList { running, confirmed_ended: None })
}

struct Frontends {
    dialect: Dialect,
    web: Box<dyn Transport>,
}

/// Every frontend that any view lists, with where to ask it, by `Member::address`.
type ListedFrontends = BTreeMap<String, (Member, Endpoint)>;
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
        let unlisted = remembered.iter().filter(|&old| !listed.values().any(|(_, endpoint)| endpoint == old));
        let unlisted: Vec<Endpoint> = unlisted.filter(|old| !at_given.contains_key(old)).cloned().collect();
        let (answering, mut at_remembered) = self.discover(&unlisted, &mut listed).await;
        for endpoint in answering.into_keys() {
            let subject = format!("{endpoint} answers, but no frontend lists it");
            at_remembered.insert(endpoint, Problem::new(subject, "stop it, or add it again"));
        }
        let is_listed =
            |listed: &ListedFrontends, given: &Endpoint| listed.values().any(|(_, endpoint)| endpoint == given);
        if reach == Reach::Given && !listed.is_empty() {
            for given in self.web.given().iter().filter(|given| !is_listed(&listed, given)) {
                let names = listed.keys().cloned().collect::<Vec<_>>().join(", ");
                let subject = format!("{given} is not how the cluster lists a frontend");
                at_given.entry(given).or_insert(Problem::new(subject, format!("give one of {}", Text(&names))));
            }
        }

        // The second turn is for frontends that only those of the first knew of. Any after that stay unanswered.
        let mut answers = BTreeMap::new();
        for _ in 0..2 {
            let due = listed.iter().filter(|(address, (_, endpoint))| {
                !answers.contains_key(*address) && (reach == Reach::Cluster || self.web.given().contains(endpoint))
            });
            let asks = due.map(|(address, (_, endpoint))| async move {
                (address.clone(), endpoint.clone(), join(self.view(endpoint), self.queries(endpoint)).await)
            });
            for (address, endpoint, (view, queries)) in join_all(asks).await {
                answers.insert(address, view.map(|view| (self.note(view, &endpoint, &mut listed), queries)));
            }
        }

        let mut round = Round::default();
        let mut accounted = View::new();
        for (address, (member, _)) in &listed {
            let Some(answer) = answers.remove(address) else { continue };
            if let Ok((own, queries)) = &answer {
                // Views tie frontends into clusters, so each has only its own and those that list it.
                let led_here: Vec<_> = given_views.iter().filter(|(_, view)| view.contains(address)).collect();
                round.reached.extend(led_here.iter().map(|(given, _)| (address.clone(), given.to_string())));
                let view: View = own.iter().chain(led_here.iter().flat_map(|(_, view)| *view)).cloned().collect();
                let members = view.iter().filter_map(|address| Some(listed.get(address)?.0.clone())).collect();
                let (daemon, queries) = (member.clone(), queries.clone().ok());
                round.heartbeats.push(Heartbeat { daemon, queries, view: Some(members), aliases: Vec::new() });
                accounted.extend(view);
            }
            let problem = answer.and_then(|(_, queries)| queries).err();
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
                Ok(view) => views.extend([(at, self.note(view, at, listed))]),
                Err(problem) => problems.extend([(at, problem)]),
            }
        }
        (views, problems)
    }

    fn note(&self, view: Vec<Member>, from: &Endpoint, listed: &mut ListedFrontends) -> View {
        let addresses = view.iter().map(Member::address).collect();
        for member in view {
            let Some(sibling) = member.port.and_then(|port| from.sibling(&member.host, port)) else { continue };
            // The operator's own spelling of that address has the right scheme and path.
            let place = |endpoint: &Endpoint| (endpoint.daemon().host().to_owned(), endpoint.daemon().port());
            let endpoint = self.web.given().iter().find(|given| place(given) == place(&sibling)).unwrap_or(&sibling);
            let member = Member { url: Some(endpoint.to_string()), ..member };
            listed.entry(member.address()).or_insert((member, endpoint.clone()));
        }
        addresses
    }

    async fn view(&self, endpoint: &Endpoint) -> Result<Vec<Member>, Problem> {
        let page = self.web.get(endpoint, &self.dialect.frontends).await?;
        (self.dialect.read_frontends)(&page.body)
            .map_err(|why| Problem::unreadable(endpoint, "list of frontends", &why))
    }

    async fn queries(&self, endpoint: &Endpoint) -> Result<QueryList, Problem> {
        let page = self.web.get(endpoint, &self.dialect.queries).await?;
        (self.dialect.read_queries)(&page).map_err(|why| Problem::unreadable(endpoint, "list of queries", &why))
    }
}
