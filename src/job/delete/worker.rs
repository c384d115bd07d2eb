//! The steps that remember something from one unit to the next.

use std::cell::RefCell;

use super::audit::Auditor;
use super::limit::Limiter;
use super::list::Lister;
use super::recheck::Rechecker;
use super::run::Run;
use crate::job::listing::Recent;
use crate::ledger::Ledger;

pub struct Worker<'a, L> {
    pub run: &'a Run<'a, L>,
    pub lister: Lister<'a, L>,
    pub rules: Rechecker<'a, L>,
    pub limiter: &'a Limiter<'a>,
    pub auditor: Auditor<'a, L>,
}

impl<'a, L: Ledger> Worker<'a, L> {
    pub fn new(run: &'a Run<'a, L>, limiter: &'a Limiter<'a>, recent: &'a RefCell<Recent>) -> Self {
        let (lister, rules, auditor) = (Lister::new(run, recent), Rechecker::new(run), Auditor::new(run));
        Self { run, lister, rules, limiter, auditor }
    }
}
