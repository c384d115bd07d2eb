//! Asking Trino's coordinators. Access control filters their lists without saying so, so absence from one proves
//! nothing: each query that has scratch and is not listed is asked for by its id.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use jiff::Timestamp;

use super::{TrinoLayout, VisibleQueries, coordinator_of, read_has_ended, read_info, read_queries};
use crate::domain::BadInput;
use crate::domain::heartbeat::{Failure, Heartbeat, MAX_QUERIES, Member, QueryList, Round};
use crate::domain::id::QueryId;
use crate::domain::prefix::Layout;
use crate::engine::DAEMONS_AT_ONCE;
use crate::engine::{Cluster, Question};
use crate::parallel;
use crate::web::permits::AT_ONE_SERVER;
use crate::web::transport::Transport;
use crate::web::{Access, Endpoint, Get, Problem, Ui, Web};

const UI: Ui = Ui { port: 8080, pages: &["ui", "v1"] };
const DEFAULT_USER: &str = "scratch-reaper";
/// From the start of a round to when it stops confirming.
const BUDGET: Duration = Duration::from_secs(35);
/// For so long the queries are confirmed in one order.
const SECONDS_IN_ONE_ORDER: i64 = 600;

pub fn connect(addresses: &[String], access: &Access) -> Result<Box<dyn Cluster>, BadInput> {
    let web = Web::new(addresses, &UI, access)?.or_kerberos_service("trino");
    let mut seen = BTreeSet::new();
    if let Some(address) = web.given().iter().map(|given| member(given).address()).find(|a| !seen.insert(a.clone())) {
        return Err(BadInput(format!(
            "two coordinators are given at {address}, and Trino's are told apart by host and port: give each its own"
        )));
    }
    Ok(over(Box::new(web)))
}

pub fn over(transport: Box<dyn Transport>) -> Box<dyn Cluster> {
    Box::new(Trino(transport))
}

fn member(endpoint: &Endpoint) -> Member {
    let daemon = endpoint.daemon();
    Member { host: daemon.host().into(), port: Some(daemon.port()), coordinator: true, ..Member::default() }
}

/// Behind a gateway each request may reach another Trino, so only the ids in a list say whose list it is. An empty
/// list goes by the address. What was asked for by id, `unsure` or `confirmed_ended`, can only keep.
pub fn heartbeat(
    address: Member,
    listed: VisibleQueries,
    mut unsure: BTreeSet<QueryId>,
    confirmed_ended: BTreeSet<QueryId>,
) -> Heartbeat {
    let VisibleQueries { mut running, mut ended } = listed;
    let id = running.iter().chain(&ended).find_map(coordinator_of);
    unsure.extend(running.extract_if(.., |query| coordinator_of(query) != id));
    ended.retain(|query| coordinator_of(query) == id);
    let queries = QueryList { running, unsure, ended, confirmed_ended: Some(confirmed_ended) };
    Heartbeat { daemon: Member { id, ..address }, queries: Some(queries), ..Heartbeat::default() }
}

struct Trino(Box<dyn Transport>);

#[async_trait]
impl Cluster for Trino {
    async fn ask(&self, question: &Question) -> Round {
        let deadline = self.0.uptime() + BUDGET;
        let tracked = order_of_asking(&question.tracked, question.at);
        let asks = self.0.given().iter().map(|endpoint| {
            let user = Some(self.0.user().unwrap_or(DEFAULT_USER));
            Asker { web: &*self.0, endpoint, user }.ask(&tracked, &question.staying, deadline)
        });
        let mut round = Round::default();
        round.given.extend(self.0.given().iter().map(Endpoint::to_string));
        for (endpoint, answer) in self.0.given().iter().zip(parallel::all(DAEMONS_AT_ONCE, Vec::from_iter(asks)).await)
        {
            match answer {
                Ok((heartbeat, gap)) => {
                    round.reached.insert(endpoint.to_string());
                    round.heartbeats.push(heartbeat);
                    round.failures.extend(gap);
                }
                Err(problem) => round.failures.push(problem.at_given(endpoint)),
            }
        }
        round
    }

    fn filters_its_list(&self) -> bool {
        true
    }
}

/// The order in which to confirm, which matters when a round cannot confirm all. It stays the same for some rounds,
/// since a delete needs two that agree, and then changes, so that no query waits for ever behind the same others.
fn order_of_asking(tracked: &BTreeSet<QueryId>, now: Timestamp) -> Vec<QueryId> {
    let mut order: Vec<_> = tracked.iter().filter_map(|id| TrinoLayout.query_id(id.as_str())).collect();
    order.sort_by_cached_key(|id| {
        let mut hasher = DefaultHasher::new();
        (now.as_second() / SECONDS_IN_ONE_ORDER, id.as_str()).hash(&mut hasher);
        hasher.finish()
    });
    order
}

/// Trino asks for a login with a 401. Its 403 says that a query is hidden, or that it takes no login without TLS.
fn query_page() -> Get {
    Get { is_403_final: true, ..Get::new("/v1/query") }
}

struct Asker<'a> {
    web: &'a dyn Transport,
    endpoint: &'a Endpoint,
    user: Option<&'a str>,
}

impl Asker<'_> {
    /// The heartbeat, and why some queries are neither running nor confirmed to have ended.
    async fn ask(
        mut self,
        tracked: &[QueryId],
        staying: &BTreeSet<QueryId>,
        deadline: Duration,
    ) -> Result<(Heartbeat, Option<Failure>), Problem> {
        self.read(Get::new("/v1/info"), "/v1/info", read_info).await?;
        let mut listed = self.list().await;
        // Where a token or certificate names the user, naming another is impersonation, which Trino refuses.
        if listed.as_ref().is_err_and(|problem| matches!(problem.status, Some(403 | 500))) {
            self.user = None;
            listed = self.list().await.or(listed);
        }
        let listed = listed?;
        let (done, mut absent): (Vec<_>, Vec<_>) =
            tracked.iter().filter(|id| !listed.running.contains(id)).cloned().partition(|id| listed.ended.contains(id));
        absent.retain(|id| !staying.contains(id));
        let mut ended: BTreeSet<_> = done.into_iter().take(MAX_QUERIES).collect();
        let mut unsure = BTreeSet::new();
        let (mut unconfirmed, mut cause) = (absent.len(), None);
        let asks = absent.into_iter().take(MAX_QUERIES - ended.len()).map(|id| self.has_ended(id));
        let time_is_up = self.web.sleep(deadline.saturating_sub(self.web.uptime()));
        let mut answers = parallel::as_done(AT_ONE_SERVER, asks).take_until(time_is_up);
        while let Some((id, answer)) = answers.next().await {
            match answer {
                Ok(has_ended) => {
                    if has_ended { &mut ended } else { &mut unsure }.insert(id);
                    unconfirmed -= 1;
                }
                Err(problem) => {
                    unsure.insert(id);
                    cause = Some(problem.to_string());
                }
            }
        }
        if listed.running.len() + unsure.len() > MAX_QUERIES {
            let endpoint = self.endpoint;
            return Err(Problem::new(format!("{endpoint} has more than {MAX_QUERIES} queries"), "try again later"));
        }

        let daemon = member(self.endpoint);
        let gap = (unconfirmed > 0).then(|| {
            let cause = cause.as_deref().unwrap_or("one round cannot ask for so many; later ones go on");
            let subject = format!("the end of {unconfirmed} unlisted queries is not confirmed, so they stay: {cause}");
            Failure { target: daemon.address(), given: false, silent: false, subject, fix: None }
        });
        Ok((heartbeat(daemon, listed, unsure, ended), gap))
    }

    async fn list(&self) -> Result<VisibleQueries, Problem> {
        self.read(query_page(), "/v1/query", read_queries).await
    }

    async fn has_ended(&self, id: QueryId) -> (QueryId, Result<bool, Problem>) {
        let get = Get { item: Some(id.as_str().into()), shares_connections: true, ..query_page() };
        let has_ended = match self.read(get, "/v1/query/<id>", read_has_ended).await {
            Err(Problem { status: Some(410), .. }) => Ok(true),
            // Trino looks the query up before it checks who may see it.
            Err(Problem { status: Some(403), .. }) => Ok(false),
            answer => answer,
        };
        (id, has_ended)
    }

    async fn read<T>(&self, get: Get, name: &str, parse: fn(&[u8]) -> Result<T, String>) -> Result<T, Problem> {
        let header = self.user.map(|user| ("X-Trino-User", user.into()));
        // A Trino that wants no login answers 401 to a request that names no user.
        let get = Get { starts_no_login: header.is_none(), header, ..get };
        self.web.read(self.endpoint, &get, name, |page| parse(&page.body)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn successive_rounds_confirm_in_one_order_and_each_query_comes_first_some_time() {
        let tracked = (0..5).map(|n| QueryId::new(&format!("20260105_090000_0000{n}_s3s2k"))).collect();
        let at = |minute: i64| order_of_asking(&tracked, Timestamp::from_second(minute * 60).unwrap());
        assert_eq!(at(1), at(2));
        assert_eq!((0..1440).map(|minute| at(minute)[0].clone()).collect::<BTreeSet<_>>(), tracked);
    }
}
