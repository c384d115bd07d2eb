//! Asks the coordinators, and adds their answers to what is known.

use crate::domain::controls::Controls;
use crate::domain::heartbeat::Round;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::{Root, Scope};
use crate::domain::settings::Settings;
use crate::engine::{Cluster, Question};
use crate::job::clock::Clock;
use crate::ledger::{Ledger, LedgerError, update};
use crate::parallel::{self, AT_ONCE};

/// One round for a site, in one write however many hosts and roots there are. Each root comes with its ledger.
pub async fn poll<L: Ledger>(
    cluster: &dyn Cluster,
    roots: &[(&Scope, &L)],
    settings: &Settings,
    clock: &dyn Clock,
) -> Result<Round, LedgerError> {
    let Some(&(first, ledger)) = roots.first() else { return Ok(Round::default()) };
    let mut question = Question::default();
    if cluster.filters_its_list() {
        let rows = roots.iter().map(|(scope, ledger)| ledger.current_rows(scope, None, clock.now()));
        let rows = parallel::try_all(AT_ONCE, rows).await?;
        question.tracked.extend(rows.iter().flat_map(|rows| &rows.rows).map(|row| row.prefix.query().clone()));
    }
    let roots: Vec<&Root> = roots.iter().map(|(scope, _)| &scope.root).collect();
    let poller = Poller { cluster, engine: first.layout.engine(), roots: &roots, settings, clock };
    poller.ask(question, ledger).await.map(|(round, _)| round)
}

/// The stack and the commands poll in this way. The agent keeps its liveness itself, with no ledger to save it in.
pub struct Poller<'a> {
    pub cluster: &'a dyn Cluster,
    pub engine: &'a str,
    /// Empty where they are not known.
    pub roots: &'a [&'a Root],
    pub settings: &'a Settings,
    pub clock: &'a dyn Clock,
}

impl Poller<'_> {
    /// Adds whom it remembers to the question, and saves the answers. It also returns what is known afterwards.
    pub async fn ask(&self, question: Question, ledger: &impl Ledger) -> Result<(Round, Liveness), LedgerError> {
        let (known, controls) = futures::try_join!(ledger.load::<Liveness>(), ledger.load::<Controls>())?;
        let question = self.complete(question, known.value);
        let mut round = self.cluster.ask(&question).await;
        for list in round.heartbeats.iter_mut().filter_map(|heartbeat| heartbeat.queries.as_mut()) {
            list.ended.retain(|query| question.wants_ended(query));
        }
        let now = self.clock.now();
        let observe = async |liveness: &mut Liveness| {
            liveness.bind(self.engine, self.roots.iter().copied());
            liveness.observe_poll(&round, question.at, now, &controls.value);
            liveness.tick(now, &controls.value, self.settings);
            Ok(())
        };
        let known = update(ledger, observe).await?;
        Ok((round, known))
    }

    fn complete(&self, question: Question, mut known: Liveness) -> Question {
        known.bind(self.engine, self.roots.iter().copied());
        let root = if let [only] = self.roots { Some((*only).clone()) } else { None };
        let ended_of_interest = Some(question.tracked.union(known.unowned_queries()).cloned().collect());
        Question {
            remembered: known.remembered_urls(self.settings),
            ended_of_interest,
            root,
            at: self.clock.now(),
            ..question
        }
    }
}
