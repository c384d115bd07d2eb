//! The steps that remember something from one unit to the next.

use super::audit::Auditor;
use super::limit::{Limit, Limiter};
use super::list::Lister;
use super::recheck::Rechecker;
use super::run::Run;
use crate::job::listing::Recent;
use crate::ledger::Ledger;

pub struct Worker<'a, L> {
    pub run: &'a Run<'a, L>,
    pub lister: Lister<'a, L>,
    pub rules: Rechecker<'a, L>,
    pub limiter: Limiter<'a, L>,
    pub auditor: Auditor<'a, L>,
}

impl<'a, L: Ledger> Worker<'a, L> {
    pub fn new(run: &'a Run<'a, L>, limit: Option<Limit<'a>>, recent: Recent) -> Self {
        let (lister, rules, auditor) = (Lister::new(run, recent), Rechecker::new(run), Auditor::new(run));
        Self { run, lister, rules, limiter: Limiter::new(run, limit), auditor }
    }
}
