//! Asks the coordinators, and adds their answers to what is known.

use std::collections::BTreeSet;

use crate::clock::Clock;
use crate::domain::heartbeat::Round;
use crate::domain::id::QueryId;
use crate::domain::liveness::Liveness;
use crate::domain::prefix::{Root, Scope};
use crate::domain::settings::Settings;
use crate::engine::{Cluster, Question};
use crate::ledger::{Ledger, LedgerError, update};

/// One round, in one write however many hosts there are.
pub async fn poll(
    cluster: &dyn Cluster,
    ledger: &impl Ledger,
    scope: &Scope,
    settings: &Settings,
    clock: &dyn Clock,
) -> Result<Round, LedgerError> {
    let mut tracked = BTreeSet::new();
    if cluster.filters_its_list() {
        tracked.extend(ledger.rows(scope).await?.rows.iter().map(|row| row.prefix.query().clone()));
    }
    let question = Question { tracked, root: Some(scope.root.clone()), ..Question::default() };
    ask(cluster, question, ledger, scope, settings, clock).await.map(|(round, _)| round)
}

/// The same, for these queries and this root. It also returns what is known afterwards.
pub(super) async fn ask(
    cluster: &dyn Cluster,
    Question { tracked, root, .. }: Question,
    ledger: &impl Ledger,
    scope: &Scope,
    settings: &Settings,
    clock: &dyn Clock,
) -> Result<(Round, Liveness), LedgerError> {
    let mut known = ledger.load::<Liveness>().await?.value;
    known.bind(scope);
    let question = question(&known, root.as_ref(), tracked, clock);
    drop(known);
    let round = cluster.ask(&question).await;
    let answered = clock.now();
    let known = update(ledger, async |liveness: &mut Liveness| {
        liveness.bind(scope);
        liveness.observe_poll(&round, question.at, answered, settings);
        Ok(())
    })
    .await?;
    Ok((round, known))
}

/// The poller, the agent and the one-shot sweep all ask whom they remember in this way.
pub fn question(known: &Liveness, root: Option<&Root>, tracked: BTreeSet<QueryId>, clock: &dyn Clock) -> Question {
    Question { remembered: known.remembered_urls(), tracked, root: root.cloned(), at: clock.now() }
}
