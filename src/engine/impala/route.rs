//! One address, and how often it is worth asking.

use std::collections::BTreeSet;
use std::time::Duration;

use super::pages::{Identity, PageKind};
use crate::web::{Endpoint, Problem};

/// The most requests to a load balancer. Picking at random among five coordinators, it then leaves one of their ten
/// pages unread less than once in a billion rounds.
const MAX_REQUESTS: usize = 240;
/// The most requests to an address at which only one daemon has ever answered.
const MAX_REQUESTS_FOR_ONE: usize = 40;
/// The most requests to a given address that stays silent: a balancer may have picked a dead coordinator.
const MAX_SILENT_REQUESTS: usize = 3;
/// The fewest answers from what may be a balancer. While the statestore restarts, one coordinator's view can look
/// complete and lack another, which is then found only by meeting it.
const MIN_ANSWERS: usize = 8;
const MAX_UNANSWERED: usize = 16;
/// How long an unanswered request delays the next, so that a slow coordinator behind a balancer holds up no other.
pub(super) const STAGGER: Duration = Duration::from_millis(50);
const SILENT_STAGGER: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Origin {
    #[default]
    Given,
    Remembered,
    Listed,
}

#[derive(Default)]
pub(super) struct Route {
    pub origin: Origin,
    /// The daemon whose own address it would be.
    owner: Identity,
    /// Everyone who has answered here.
    pub heard: BTreeSet<Identity>,
    pub problem: Option<Problem>,
    pub unanswered: usize,
    pub asked_for_queries: bool,
    /// A page came that names no daemon.
    pub anonymous: Option<Problem>,
    /// An answer came that is no page at all.
    pub refusal: Option<Problem>,
    sent: usize,
    answers: usize,
    /// As `Transport::uptime`, like every time here.
    last_sent: Option<Duration>,
}

impl Route {
    pub fn new(origin: Origin, endpoint: &Endpoint) -> Self {
        Self { origin, owner: Identity::of(&endpoint.daemon()), ..Self::default() }
    }

    pub fn note_sent(&mut self, page: PageKind, now: Duration) {
        self.sent += 1;
        self.unanswered += 1;
        self.last_sent = Some(now);
        self.asked_for_queries |= page == PageKind::Queries;
    }

    pub fn note_answer(&mut self, by: &Identity) {
        self.answers += 1;
        self.heard.insert(by.clone());
    }

    pub fn note_problem(&mut self, problem: Problem) {
        // An answer of any kind must not be forgotten for a later silence: it is a sign of life.
        if !problem.silent || self.problem.is_none() {
            self.problem = Some(problem);
        }
    }

    pub fn note_anonymous(&mut self, problem: Problem) {
        self.anonymous = Some(problem.clone());
        self.note_problem(problem);
    }

    pub fn note_no_page(&mut self, problem: Problem) {
        if !problem.silent && !self.has_refused_login() {
            self.refusal = Some(problem.clone());
        }
        self.note_problem(problem);
    }

    pub fn has_refused_login(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.status == Some(401))
    }

    /// Whether it has been asked, and no request is under way.
    pub fn is_idle(&self) -> bool {
        !self.is_new() && self.unanswered == 0
    }

    pub fn is_new(&self) -> bool {
        self.sent == 0
    }

    pub fn is_balancer(&self) -> bool {
        self.heard.len() > 1
    }

    /// Whether to try again for a first answer.
    pub fn may_retry(&self, now: Duration) -> bool {
        self.origin == Origin::Given
            && self.heard.is_empty()
            && self.sent < MAX_SILENT_REQUESTS
            && self.problem.as_ref().is_none_or(|problem| problem.silent)
            && self.has_waited(now, SILENT_STAGGER)
    }

    /// Whether another coordinator might answer here next time.
    pub fn may_find_others(&self, now: Duration) -> bool {
        let limit = if self.is_balancer() { MAX_REQUESTS } else { MAX_REQUESTS_FOR_ONE };
        self.may_be_balancer()
            && !self.has_refused_login()
            && self.sent < limit
            && self.unanswered < MAX_UNANSWERED
            && self.has_waited(now, STAGGER)
    }

    pub fn is_too_little_heard(&self) -> bool {
        self.answers < MIN_ANSWERS && self.may_be_balancer()
    }

    /// It is not, if only the daemon whose own address it is has answered.
    pub fn may_be_balancer(&self) -> bool {
        self.origin == Origin::Given && self.heard.iter().any(|by| *by != self.owner)
    }

    pub fn has_waited(&self, now: Duration, stagger: Duration) -> bool {
        self.unanswered == 0 || self.last_sent.is_none_or(|sent| now >= sent + stagger)
    }
}
