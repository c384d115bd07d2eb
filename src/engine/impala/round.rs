//! Asking until every coordinator has answered for itself, or nothing is left to try.
//!
//! All requests run side by side. After each answer, or each few in a large cluster, `plan` works out from all
//! that is known what to ask next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::answers::{Answers, ListedDaemon};
use super::pages::{Identity, PageKind};
use super::route::{Origin, Route, STAGGER};
use super::spill_dirs::{EXECUTOR_TIMEOUT, Executors};
use super::{UI, json_page};
use crate::domain::heartbeat::{Failure, Round};
use crate::engine::DAEMONS_AT_ONCE;
use crate::engine::{Question, Reach};
use crate::parallel;
use crate::web::transport::Transport;
use crate::web::{Endpoint, Problem, Reply};

const ROUND_TIMEOUT: Duration = Duration::from_secs(35);
/// With the daemons' settings, and within the poll function's 50 seconds.
const WHOLE_TIMEOUT: Duration = Duration::from_secs(40);
/// How long the coordinators' own addresses have before a given one is tried as a balancer.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long a balancer is asked without anything new coming of it.
const PERSISTENCE: Duration = Duration::from_secs(5);
/// By default every Impala daemon is a coordinator, so there can be hundreds to ask.
const MAX_UNANSWERED: usize = 64;
/// Each lists all the others, so fewer are asked at once if their pages would take more memory than this.
const BYTES_UNDER_WAY: usize = 12 << 20;
/// Until a page shows how large they are.
const BYTES_A_DAEMON: usize = 1000;
/// A plan takes as long as there are daemons, so a round makes only about this many for each kind of page.
const PLANS: usize = 64;

pub(super) async fn ask(transport: &dyn Transport, executors: &Executors, question: &Question) -> Round {
    let (start, remembered) = (transport.uptime(), question.remembered_endpoints(&UI));
    let routes = transport.given().iter().map(|given| (given.clone(), Route::new(Origin::Given, given))).collect();
    let largest_page = remembered.len() * BYTES_A_DAEMON;
    let mut asking =
        Asking { question, remembered, routes, answers: Answers::default(), last_news: start, largest_page };
    asking.ask_coordinators(transport, start + ROUND_TIMEOUT).await;
    if question.asks_executors && asking.ask_executors(transport).await {
        asking.ask_coordinators(transport, start + ROUND_TIMEOUT).await;
    }
    let left = (start + WHOLE_TIMEOUT).saturating_sub(transport.uptime());
    let heartbeats = asking.answers.heartbeats(&executors.read_roots(transport, &asking.answers, question, left).await);
    let given = transport.given().iter().map(Endpoint::to_string).collect();
    Round { heartbeats, failures: asking.failures(), given, reached: asking.reached() }
}

struct Asking<'q> {
    question: &'q Question,
    remembered: Vec<Endpoint>,
    routes: BTreeMap<Endpoint, Route>,
    answers: Answers,
    last_news: Duration,
    /// In bytes.
    largest_page: usize,
}

impl Asking<'_> {
    async fn ask_coordinators(&mut self, transport: &dyn Transport, deadline: Duration) {
        let mut requests = FuturesUnordered::new();
        while transport.uptime() < deadline {
            requests.extend(self.plan(transport.uptime()).into_iter().map(|(endpoint, page)| async move {
                let reply = transport.get(&endpoint, &json_page(page.path())).await;
                (endpoint, page, reply)
            }));
            if requests.is_empty() || self.is_complete() {
                break;
            }
            let count = (self.routes.len() / PLANS).clamp(1, requests.len().div_ceil(2));
            let take_replies = async {
                let mut replies = requests.by_ref().take(count);
                while let Some((endpoint, page, reply)) = replies.next().await {
                    self.note(&endpoint, page, reply, transport.uptime());
                }
            };
            transport.within(STAGGER * count.min(4) as u32, take_replies).await;
        }
        // Those that are still under way are given up.
        for route in self.routes.values_mut() {
            route.unanswered = 0;
        }
    }

    /// Takes the views of a few executors, and passes over those that fail. Says whether they list another coordinator.
    async fn ask_executors(&mut self, transport: &dyn Transport) -> bool {
        let (samples, get) = (self.answers.samples(self.question.reach), json_page(PageKind::Backends.path()));
        let endpoints: Vec<_> = samples.iter().flat_map(|sample| &sample.executors).map(|(_, at)| at).collect();
        let replies = parallel::all(
            DAEMONS_AT_ONCE,
            Vec::from_iter(endpoints.iter().map(|at| transport.within(EXECUTOR_TIMEOUT, transport.get(at, &get)))),
        );
        let missing = self.missing().count();
        for (&endpoint, reply) in endpoints.iter().zip(replies.await) {
            let Some(Ok(Reply { body, .. })) = reply else { continue };
            self.largest_page = self.largest_page.max(body.len());
            let (Ok(by), Ok(view)) = self.answers.read(PageKind::Backends, &body, self.question) else { continue };
            // Its address may have passed to a daemon of another cluster.
            if by == Identity::of(&endpoint.daemon()) {
                self.answers.record(endpoint, by, Ok(view));
                self.last_news = transport.uptime();
            }
        }
        self.missing().count() > missing
    }

    fn note(&mut self, endpoint: &Endpoint, page: PageKind, reply: Result<Reply, Problem>, now: Duration) {
        let Some(route) = self.routes.get_mut(endpoint) else { return };
        route.unanswered -= 1;
        let body = match reply {
            Ok(reply) => reply.body,
            Err(problem) => return route.note_no_page(problem),
        };
        self.largest_page = self.largest_page.max(body.len());
        let unreadable = |why: String| Problem::unreadable(endpoint, page.path(), &why);
        match self.answers.read(page, &body, self.question) {
            (Ok(by), content) => {
                let content = content.map_err(unreadable);
                route.note_answer(&by);
                if let Err(problem) = &content {
                    route.note_problem(problem.clone());
                }
                if self.answers.record(endpoint, by, content) {
                    self.last_news = now;
                }
            }
            (Err(why), Ok(_)) => route.note_anonymous(unreadable(why)),
            (Err(why), Err(_)) => route.note_no_page(unreadable(why)),
        }
    }

    /// How many more daemons may be asked now. A request that has hung for a while takes no memory.
    fn room(&self, now: Duration) -> usize {
        let unanswered = self.routes.values().map(|route| route.unanswered).sum();
        let lively = self.routes.values().filter(|route| !route.has_waited(now, HEAD_START)).count();
        let pages = (BYTES_UNDER_WAY / self.largest_page.max(1)).max(2);
        MAX_UNANSWERED.saturating_sub(unanswered).min(pages.saturating_sub(lively))
    }

    /// The requests to send now.
    fn plan(&mut self, now: Duration) -> Vec<(Endpoint, PageKind)> {
        if self.question.reach == Reach::Cluster {
            self.add_routes(now);
        }
        let is_lacking = |page: &PageKind| {
            self.missing().any(|daemon| self.answers.lacks(daemon, *page))
                || (*page == PageKind::Backends && self.wants_more_views())
        };
        let lacking: Vec<_> = [PageKind::Backends, PageKind::Queries].into_iter().filter(is_lacking).collect();
        let is_only_sampling = self.missing().next().is_none();
        let overdue = now >= self.last_news + HEAD_START || self.missing().any(|one| self.is_exhausted(one));
        let persist = self.question.reach == Reach::Cluster && now < self.last_news + PERSISTENCE;
        let mut room = self.room(now);
        let mut requests = Vec::new();
        for (endpoint, route) in &mut self.routes {
            let is_coordinator = |identity| self.answers.matches(identity).iter().any(|one| one.backend.coordinator);
            let page = if route.is_new() {
                (room > 0 || route.origin == Origin::Given).then_some(PageKind::Backends)
            } else if route.may_retry(now) {
                Some(PageKind::Backends)
            } else if !route.asked_for_queries && route.heard.iter().any(is_coordinator) {
                Some(PageKind::Queries)
            } else if persist && (overdue || is_only_sampling || route.is_balancer()) && route.may_find_others(now) {
                // At random: in a fixed order, a balancer's rotation could give each coordinator the same page for ever.
                fastrand::choice(&lacking).copied()
            } else {
                None
            };
            if let Some(page) = page {
                room = room.saturating_sub(1);
                route.note_sent(page, now);
                requests.push((endpoint.clone(), page));
            }
        }
        requests
    }

    fn add_routes(&mut self, now: Duration) {
        // One that is about to show its queries at another address need not be asked at its own.
        let busy = self.routes.values().filter(|route| route.unanswered > 0 || !route.asked_for_queries);
        let busy: BTreeSet<_> = busy.filter(|route| !route.is_balancer()).flat_map(|route| &route.heard).collect();
        let can_wait = |daemon: &ListedDaemon| {
            now < self.last_news + HEAD_START && daemon.identity.as_ref().is_some_and(|own| busy.contains(own))
        };
        let wanted = self.missing().filter(|daemon| !can_wait(daemon)).filter_map(|daemon| daemon.endpoint.as_ref());
        let mut new: Vec<_> =
            wanted.filter(|own| !self.routes.contains_key(own)).map(|own| (own.clone(), Origin::Listed)).collect();
        // A daemon that is cut off from the statestore lists only itself. Those that it leaves out must get the chance
        // to answer, or they would be taken for dead.
        let is_lost = |route: &Route| route.is_idle() && !route.may_retry(now);
        if self.routes.values().any(|route| !route.heard.is_empty()) || self.routes.values().all(is_lost) {
            let unlisted = |endpoint: &Endpoint| self.answers.matches(&Identity::of(&endpoint.daemon())).is_empty();
            new.extend(self.remembered.drain(..).filter(unlisted).map(|endpoint| (endpoint, Origin::Remembered)));
        }
        for (endpoint, origin) in new {
            self.routes.entry(endpoint).or_insert_with_key(|endpoint| Route::new(origin, endpoint));
        }
    }

    /// The coordinators that this round should hear in full, and has not.
    fn missing(&self) -> impl Iterator<Item = &ListedDaemon> {
        let missing = self.answers.missing.iter().map(|daemon| &**daemon);
        missing.filter(|daemon| self.question.reach == Reach::Cluster || self.answers.has_heard(daemon))
    }

    /// Whether a coordinator that nobody lists may yet show itself.
    fn wants_more_views(&self) -> bool {
        let unsampled = self.routes.values().any(Route::is_too_little_heard);
        self.question.reach == Reach::Cluster && (unsampled || self.answers.lacks_view_of_unmatched())
    }

    /// Whether its own address has been tried in vain.
    fn is_exhausted(&self, daemon: &ListedDaemon) -> bool {
        let route = daemon.endpoint.as_ref().and_then(|endpoint| self.routes.get(endpoint));
        route.is_some_and(|route| route.is_idle() && route.problem.is_some())
    }

    /// Whether the requests still under way can add nothing. An address that has not answered may hide a coordinator.
    fn is_complete(&self) -> bool {
        let settled = |route: &Route| route.origin == Origin::Listed || !route.heard.is_empty() || route.is_idle();
        self.routes.values().all(settled) && self.missing().next().is_none() && !self.wants_more_views()
    }

    fn reached(&self) -> BTreeSet<String> {
        let is_listed = |identity| self.answers.matches(identity).len() == 1;
        let given = self.routes.iter().filter(|(_, route)| route.origin == Origin::Given);
        given.filter(|(_, route)| route.heard.iter().any(is_listed)).map(|(endpoint, _)| endpoint.to_string()).collect()
    }

    fn failures(&self) -> Vec<Failure> {
        let mut failures = Vec::new();
        let mut named = BTreeSet::new();
        for daemon in self.missing() {
            named.extend(&daemon.endpoint);
            let address = format!("{}:{}", daemon.backend.host, daemon.backend.port);
            failures.push(self.why_missing(daemon).of_coordinator(&address));
        }
        for (endpoint, route) in &self.routes {
            let given = route.origin == Origin::Given;
            // Whoever answered at another address and is listed by nobody may be a coordinator too.
            if given || (!named.contains(endpoint) && (route.origin == Origin::Remembered || !route.heard.is_empty())) {
                // One that is neither listed nor there any more has simply left.
                let problem = self.why_unidentified(endpoint, route).filter(|problem| given || !problem.silent);
                failures.extend(problem.map(|problem| Failure { given, ..problem.at_given(endpoint) }));
            }
        }
        failures
    }

    fn why_unidentified(&self, endpoint: &Endpoint, route: &Route) -> Option<Problem> {
        if route.heard.is_empty() {
            return Some(route.problem.clone().unwrap_or_else(|| Problem::timeout(endpoint)));
        }
        let Some(unmatched) = route.heard.iter().find(|identity| self.answers.matches(identity).len() != 1) else {
            // Behind a balancer, a refusal that no listed coordinator's lack of an answer explains may be another's.
            // So may any refused login, since such a daemon shows no page that would name it.
            let is_unexplained =
                route.may_be_balancer() && (route.has_refused_login() || self.missing().next().is_none());
            return route.anonymous.clone().or_else(|| route.refusal.clone().filter(|_| is_unexplained));
        };
        let why = match (self.answers.matches(unmatched), &route.problem) {
            ([], Some(problem)) if !problem.silent && !route.is_balancer() => return Some(problem.clone()),
            ([], _) => "which no /backends page lists: it may be starting, or cut off from the statestore",
            _ => "which several daemons have as their web address: one may just have restarted",
        };
        let Identity { host, port } = unmatched;
        Some(Problem::new(format!("{endpoint} answered as {host}:{port}, {why}"), "try again in a minute"))
    }

    fn why_missing(&self, daemon: &ListedDaemon) -> Problem {
        let Some(own) = &daemon.endpoint else {
            let problem = Problem::new(
                "its web UI is off, so it cannot be asked which queries it runs",
                "start it with --enable_webserver and a --webserver_port, or with --is_coordinator=false",
            );
            return Problem { silent: true, ..problem };
        };
        if self.answers.is_ambiguous(daemon) {
            let subject =
                format!("another daemon is listed with its id, or at {own}, so their answers cannot be told apart");
            return Problem::new(subject, "if it has just restarted, try again in a minute");
        }
        let identity = daemon.identity.as_ref();
        let answered = |route: &&Route| identity.is_some_and(|identity| route.heard.contains(identity));
        let elsewhere = self.routes.values().filter(answered).find_map(|route| route.problem.as_ref());
        let route = self.routes.get(own);
        let seen = self.answers.problem_of(daemon).or(elsewhere).or(route.and_then(|route| route.problem.as_ref()));
        let other = route.and_then(|route| route.heard.iter().find(|by| Some(*by) != identity));
        let mut problem = match (seen, other) {
            (Some(problem), _) => problem.clone(),
            (None, Some(Identity { host, port })) => Problem::new(
                format!("{host}:{port} answered in its place at {own}"),
                "give an address that reaches this coordinator",
            ),
            (None, None) => Problem::timeout(own),
        };
        if let Some((balancer, _)) = self.routes.iter().find(|(_, route)| route.is_balancer()) {
            problem.subject += &format!("; nor did it answer in full through {balancer}");
        }
        problem
    }
}
