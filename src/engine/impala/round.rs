//! Asking until every coordinator has answered for itself, or nothing is left to try.
//!
//! All requests run side by side. After each answer, or each few in a large cluster, `plan` works out from all
//! that is known what to ask next.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;

use super::pages::{self, Backend, Identity};
use super::route::{Origin, Route, STAGGER};
use super::spill_dirs::{EXECUTOR_TIMEOUT, Executors};
use super::survey::{PageContent, PageKind, SignedPage, Survey};
use crate::domain::heartbeat::{Failure, Round};
use crate::engine::{Question, Reach};
use crate::web::transport::{Transport, within};
use crate::web::{Endpoint, Problem};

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

enum Attempt {
    Page(SignedPage),
    /// A readable page that names no daemon.
    Anonymous(Problem),
    Failed(Problem),
}

pub(super) async fn ask(
    transport: &dyn Transport,
    executors: &Executors,
    reach: Reach,
    remembered: Vec<Endpoint>,
    question: &Question,
) -> Round {
    let start = transport.uptime();
    let routes = transport.given().iter().map(|endpoint| (endpoint.clone(), Route::new(Origin::Given))).collect();
    let largest_page = remembered.len() * BYTES_A_DAEMON;
    let mut asking = Asking { reach, remembered, routes, survey: Survey::default(), last_news: start, largest_page };
    ask_coordinators(transport, &mut asking, start + ROUND_TIMEOUT).await;
    if question.asks_executors && ask_executors(transport, &mut asking).await {
        ask_coordinators(transport, &mut asking, start + ROUND_TIMEOUT).await;
    }
    let (survey, left) = (&asking.survey, (start + WHOLE_TIMEOUT).saturating_sub(transport.uptime()));
    let roots = executors.read_roots(transport, survey, &survey.samples(reach), question.root.as_ref(), left).await;
    let given = transport.given().iter().map(Endpoint::to_string).collect();
    Round { heartbeats: survey.heartbeats(&roots), failures: asking.failures(), given, reached: asking.reached() }
}

/// Takes the views of a few executors, and passes over those that fail. Says whether they list another coordinator.
async fn ask_executors(transport: &dyn Transport, asking: &mut Asking) -> bool {
    let samples = asking.survey.samples(asking.reach);
    let fetch = async |endpoint| {
        (endpoint, within(transport, EXECUTOR_TIMEOUT, super::fetch(transport, endpoint, "/backends")).await)
    };
    let endpoints: Vec<&Endpoint> = samples.iter().flat_map(|sample| &sample.executors).map(|(_, at)| at).collect();
    let missing = asking.missing().count();
    for (endpoint, body) in join_all(endpoints.into_iter().map(fetch)).await {
        let Some(Attempt::Page(page)) = body.map(|body| asking.read(endpoint, PageKind::Backends, body)) else {
            continue;
        };
        // Its address may have passed to a daemon of another cluster.
        if page.content.is_ok() && page.by == Identity::of(&endpoint.daemon()) {
            asking.survey.record(endpoint, page);
            asking.last_news = transport.uptime();
        }
    }
    asking.missing().count() > missing
}

async fn ask_coordinators(transport: &dyn Transport, asking: &mut Asking, deadline: Duration) {
    let mut requests = FuturesUnordered::new();
    while transport.uptime() < deadline {
        requests.extend(asking.plan(transport.uptime()).into_iter().map(|(endpoint, page)| async move {
            let body = super::fetch(transport, &endpoint, page.path()).await;
            (endpoint, page, body)
        }));
        if requests.is_empty() || asking.is_complete() {
            break;
        }
        let answers = (asking.routes.len() / PLANS).clamp(1, requests.len().div_ceil(2));
        let take_answers = async {
            let mut answers = requests.by_ref().take(answers);
            while let Some((endpoint, page, body)) = answers.next().await {
                let outcome = asking.read(&endpoint, page, body);
                asking.note(&endpoint, outcome, transport.uptime());
            }
        };
        within(transport, STAGGER * answers.min(4) as u32, take_answers).await;
    }
    // Those that are still under way are given up.
    asking.routes.values_mut().for_each(|route| route.unanswered = 0);
}

struct Asking {
    reach: Reach,
    remembered: Vec<Endpoint>,
    routes: BTreeMap<Endpoint, Route>,
    survey: Survey,
    last_news: Duration,
    /// In bytes.
    largest_page: usize,
}

impl Asking {
    fn read(&mut self, endpoint: &Endpoint, page: PageKind, body: Result<Vec<u8>, Problem>) -> Attempt {
        let body = match body {
            Ok(body) => body,
            Err(problem) => return Attempt::Failed(problem),
        };
        self.largest_page = self.largest_page.max(body.len());
        let (by, content) = match page {
            PageKind::Backends => {
                let (by, entries) = pages::signed_backends(&body);
                (by, entries.and_then(|entries| self.survey.catalog.read(&entries)).map(PageContent::View))
            }
            PageKind::Queries => {
                let (by, list) = pages::signed_queries(&body);
                (by, list.map(PageContent::Queries))
            }
        };
        let unreadable = |why: String| Problem::unreadable(endpoint, page.path(), &why);
        match (by, content) {
            (Ok(by), content) => Attempt::Page(SignedPage { by, content: content.map_err(unreadable) }),
            (Err(why), Ok(_)) => Attempt::Anonymous(unreadable(why)),
            (Err(why), Err(_)) => Attempt::Failed(unreadable(why)),
        }
    }

    /// How many more daemons may be asked now. A request that has hung for a while takes no memory.
    fn room(&self, now: Duration) -> usize {
        let unanswered = self.routes.values().map(|route| route.unanswered).sum();
        let lively = self.routes.values().filter(|route| !route.has_waited(now, HEAD_START)).count();
        let pages = (BYTES_UNDER_WAY / self.largest_page.max(1)).max(2);
        MAX_UNANSWERED.saturating_sub(unanswered).min(pages.saturating_sub(lively))
    }

    fn note(&mut self, endpoint: &Endpoint, outcome: Attempt, now: Duration) {
        let Some(route) = self.routes.get_mut(endpoint) else { return };
        route.unanswered -= 1;
        match outcome {
            Attempt::Page(answer) => {
                route.note_answer(&answer.by);
                if let Err(problem) = &answer.content {
                    route.note_problem(problem.clone());
                }
                if self.survey.record(endpoint, answer) {
                    self.last_news = now;
                }
            }
            Attempt::Anonymous(problem) => {
                route.anonymous = Some(problem.clone());
                route.note_problem(problem);
            }
            Attempt::Failed(problem) => {
                if !problem.silent && route.refusal.as_ref().is_none_or(|first| first.status != Some(401)) {
                    route.refusal = Some(problem.clone());
                }
                route.note_problem(problem);
            }
        }
    }

    /// The requests to send now.
    fn plan(&mut self, now: Duration) -> Vec<(Endpoint, PageKind)> {
        if self.reach == Reach::Cluster {
            self.add_routes(now);
        }
        let mut lacking: BTreeSet<_> = self.missing().flat_map(|(backend, _)| self.survey.lacks(backend)).collect();
        lacking.extend(self.wants_more_views().then_some(PageKind::Backends));
        let is_only_sampling = self.missing().next().is_none();
        let overdue = now >= self.last_news + HEAD_START || self.missing().any(|(_, own)| self.is_exhausted(own));
        let persist = self.reach == Reach::Cluster && now < self.last_news + PERSISTENCE;
        let mut room = self.room(now);
        let mut requests = Vec::new();
        for (endpoint, route) in &mut self.routes {
            let is_coordinator = |identity| self.survey.matches(identity).iter().any(|backend| backend.coordinator);
            let page = if route.is_new() {
                (room > 0 || route.source == Origin::Given).then_some(PageKind::Backends)
            } else if route.may_retry(now) {
                Some(PageKind::Backends)
            } else if !route.asked_for_queries && route.heard.iter().any(is_coordinator) {
                Some(PageKind::Queries)
            } else if persist
                && (overdue || is_only_sampling || route.is_balancer())
                && route.may_find_others(endpoint, now)
            {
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
        let can_wait = |backend: &Backend| {
            now < self.last_news + HEAD_START
                && backend.web.as_ref().is_some_and(|web| busy.contains(&Identity::of(web)))
        };
        let wanted = self.survey.missing().filter(|(backend, _)| !can_wait(backend)).filter_map(|(_, own)| own);
        let mut new: Vec<_> =
            wanted.filter(|own| !self.routes.contains_key(own)).map(|own| (own.clone(), Origin::Listed)).collect();
        // A daemon that is cut off from the statestore lists only itself. Those that it leaves out must get the chance
        // to answer, or they would be taken for dead.
        let is_lost = |route: &Route| !route.is_new() && route.unanswered == 0 && !route.may_retry(now);
        if self.routes.values().any(|route| !route.heard.is_empty()) || self.routes.values().all(is_lost) {
            let unlisted = |endpoint: &Endpoint| self.survey.matches(&Identity::of(&endpoint.daemon())).is_empty();
            new.extend(self.remembered.drain(..).filter(unlisted).map(|endpoint| (endpoint, Origin::Remembered)));
        }
        for (endpoint, source) in new {
            self.routes.entry(endpoint).or_insert_with(|| Route::new(source));
        }
    }

    /// The coordinators that this round should hear in full, and has not.
    fn missing(&self) -> impl Iterator<Item = (&Backend, Option<&Endpoint>)> {
        self.survey.missing().filter(|(backend, _)| self.reach == Reach::Cluster || self.survey.has_heard(backend))
    }

    /// Whether a coordinator that nobody lists may yet show itself.
    fn wants_more_views(&self) -> bool {
        let unsampled = self.routes.iter().any(|(endpoint, route)| route.is_too_little_heard(endpoint));
        self.reach == Reach::Cluster && (unsampled || self.survey.lacks_view_of_unmatched())
    }

    fn is_exhausted(&self, endpoint: Option<&Endpoint>) -> bool {
        let route = endpoint.and_then(|endpoint| self.routes.get(endpoint));
        route.is_some_and(|route| !route.is_new() && route.unanswered == 0 && route.problem.is_some())
    }

    /// Whether the requests still under way can add nothing. An address that has not answered may hide a coordinator.
    fn is_complete(&self) -> bool {
        let settled = |route: &Route| {
            route.source == Origin::Listed || !route.heard.is_empty() || (!route.is_new() && route.unanswered == 0)
        };
        self.routes.values().all(settled) && self.missing().next().is_none() && !self.wants_more_views()
    }

    fn reached(&self) -> BTreeSet<String> {
        let is_listed = |identity| self.survey.matches(identity).len() == 1;
        let given = self.routes.iter().filter(|(_, route)| route.source == Origin::Given);
        given.filter(|(_, route)| route.heard.iter().any(is_listed)).map(|(endpoint, _)| endpoint.to_string()).collect()
    }

    fn failures(&self) -> Vec<Failure> {
        let mut failures = Vec::new();
        let mut named = BTreeSet::new();
        for (backend, own) in self.missing() {
            named.extend(own);
            failures.push(self.why_missing(backend, own).of_coordinator(&backend.address()));
        }
        for (endpoint, route) in &self.routes {
            let given = route.source == Origin::Given;
            // Whoever answered at another address and is listed by nobody may be a coordinator too.
            if given || (!named.contains(endpoint) && (route.source == Origin::Remembered || !route.heard.is_empty())) {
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
        let Some(unmatched) = route.heard.iter().find(|identity| self.survey.matches(identity).len() != 1) else {
            // Behind a balancer, a refusal that no listed coordinator's lack of an answer explains may be another's.
            // So may any refused login, since such a daemon shows no page that would name it.
            let is_unexplained = |refusal: &Problem| {
                route.may_be_balancer(endpoint) && (refusal.status == Some(401) || self.missing().next().is_none())
            };
            return route.anonymous.clone().or_else(|| route.refusal.clone().filter(is_unexplained));
        };
        let why = match (self.survey.matches(unmatched), &route.problem) {
            ([], Some(problem)) if !problem.silent && !route.is_balancer() => return Some(problem.clone()),
            ([], _) => "which no /backends page lists: it may be starting, or cut off from the statestore",
            _ => "which several daemons have as their web address: one may just have restarted",
        };
        let Identity { host, port } = unmatched;
        Some(Problem::new(format!("{endpoint} answered as {host}:{port}, {why}"), "try again in a minute"))
    }

    fn why_missing(&self, backend: &Backend, own: Option<&Endpoint>) -> Problem {
        let Some(own) = own else {
            let problem = Problem::new(
                "its web UI is off, so it cannot be asked which queries it runs",
                "start it with --enable_webserver and a --webserver_port, or with --is_coordinator=false",
            );
            return Problem { silent: true, ..problem };
        };
        if self.survey.is_ambiguous(backend) {
            let subject =
                format!("another daemon is listed with its id, or at {own}, so their answers cannot be told apart");
            return Problem::new(subject, "if it has just restarted, try again in a minute");
        }
        let identity = backend.web.as_ref().map(Identity::of);
        let answered = |route: &&Route| identity.as_ref().is_some_and(|identity| route.heard.contains(identity));
        let elsewhere = self.routes.values().filter(answered).find_map(|route| route.problem.as_ref());
        let route = self.routes.get(own);
        let seen = self.survey.problem_of(backend).or(elsewhere).or(route.and_then(|route| route.problem.as_ref()));
        let mut problem =
            match (seen, route.and_then(|route| route.heard.iter().find(|by| Some(*by) != identity.as_ref()))) {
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
