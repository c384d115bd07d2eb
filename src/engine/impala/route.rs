//! One address, and how often it is worth asking.

use std::collections::BTreeSet;
use std::time::Duration;

use super::pages::Identity;
use super::survey::PageKind;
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

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Given,
    Remembered,
    Listed,
}

pub(super) struct Route {
    pub source: Origin,
    /// Everyone who has answered here.
    pub heard: BTreeSet<Identity>,
    pub problem: Option<Problem>,
    pub unanswered: usize,
    pub asked_for_queries: bool,
    /// A page came that names no daemon.
    pub anonymous: Option<Problem>,
    /// An answer came that is no page at all.
    pub refusal: Option<Problem>,
    refused: bool,
    sent: usize,
    answers: usize,
    /// As `Transport::uptime`, like every time here.
    last_sent: Option<Duration>,
}

impl Route {
    pub fn new(source: Origin) -> Self {
        Self {
            source,
            heard: BTreeSet::new(),
            problem: None,
            unanswered: 0,
            asked_for_queries: false,
            anonymous: None,
            refusal: None,
            refused: false,
            sent: 0,
            answers: 0,
            last_sent: None,
        }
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
        self.refused |= problem.status == Some(401);
        // An answer of any kind must not be forgotten for a later silence: it is a sign of life.
        if !problem.silent || self.problem.is_none() {
            self.problem = Some(problem);
        }
    }

    pub fn is_new(&self) -> bool {
        self.sent == 0
    }

    pub fn is_balancer(&self) -> bool {
        self.heard.len() > 1
    }

    /// Whether to try again for a first answer.
    pub fn may_retry(&self, now: Duration) -> bool {
        self.source == Origin::Given
            && self.heard.is_empty()
            && self.sent < MAX_SILENT_REQUESTS
            && self.problem.as_ref().is_none_or(|problem| problem.silent)
            && self.has_waited(now, SILENT_STAGGER)
    }

    /// Whether another coordinator might answer here next time.
    pub fn may_find_others(&self, endpoint: &Endpoint, now: Duration) -> bool {
        let limit = if self.is_balancer() { MAX_REQUESTS } else { MAX_REQUESTS_FOR_ONE };
        self.may_be_balancer(endpoint)
            && !self.refused
            && self.sent < limit
            && self.unanswered < MAX_UNANSWERED
            && self.has_waited(now, STAGGER)
    }

    pub fn is_too_little_heard(&self, endpoint: &Endpoint) -> bool {
        self.answers < MIN_ANSWERS && self.may_be_balancer(endpoint)
    }

    /// It is not, if only the daemon whose own address it is has answered.
    pub fn may_be_balancer(&self, endpoint: &Endpoint) -> bool {
        self.source == Origin::Given && self.heard.iter().any(|by| *by != Identity::of(&endpoint.daemon()))
    }

    pub fn has_waited(&self, now: Duration, stagger: Duration) -> bool {
        self.unanswered == 0 || self.last_sent.is_none_or(|sent| now >= sent + stagger)
    }
}
