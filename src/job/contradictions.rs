//! A condemned query that is later listed as running shows that the evidence cannot be trusted.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::domain::controls::{Controls, Pause};
use crate::domain::facts::Facts;
use crate::domain::id::QueryId;
use crate::domain::liveness::Census;
use crate::domain::time::{DAY, since};
use crate::job::Reaper;
use crate::job::journal::{Condemned, Contradiction};
use crate::ledger::{Ledger, LedgerError, update};
use crate::site::Mode;

const DAYS_REMEMBERED: u32 = 7;
const MOST_REMEMBERED: usize = 10_000;
const MOST_CONTRADICTIONS: usize = 20;

impl<L: Ledger> Reaper<'_, L> {
    /// Counts new contradictions and, in `delete` mode, pauses the reaper for them.
    pub(super) async fn check_contradictions(&self, facts: &mut Facts) -> Result<usize, LedgerError> {
        let condemned = self.ledger.load::<Condemned>().await?.value;
        let found = contradictions(&condemned, &facts.liveness.census(&facts.controls, &self.site.settings));
        let Some(first) = found.first() else { return Ok(0) };
        // The pause comes first: if we die in between, the next sweep finds the contradiction again.
        if self.site.options.mode == Mode::Delete {
            let pause = Pause { at: self.clock.now(), contradiction: Some(first.query.clone()), overrun: None };
            facts.controls = update(self.ledger, async |controls: &mut Controls| {
                controls.pause.take_if(|pause| pause.contradiction.is_none());
                controls.pause.get_or_insert(pause.clone());
                Ok(())
            })
            .await?;
        }
        let mut new = 0;
        update(self.ledger, async |condemned: &mut Condemned| {
            let fresh: Vec<_> =
                found.iter().filter(|found| condemned.queries.remove(&found.query).is_some()).cloned().collect();
            new = fresh.len();
            condemned.contradicted += new as u64;
            condemned.contradictions.extend(fresh);
            condemned.contradictions.drain(..condemned.contradictions.len().saturating_sub(MOST_CONTRADICTIONS));
            Ok(())
        })
        .await?;
        Ok(new)
    }

    pub(super) async fn remember_condemned(&self, queries: &BTreeSet<QueryId>) -> Result<(), LedgerError> {
        let now = self.clock.now();
        let remember = async |condemned: &mut Condemned| {
            condemned.queries.extend(queries.iter().map(|query| (query.clone(), now)));
            let mut by_age: Vec<(QueryId, Timestamp)> = std::mem::take(&mut condemned.queries).into_iter().collect();
            by_age.sort_by_key(|&(_, at)| std::cmp::Reverse(at));
            let recent = by_age.into_iter().take_while(|&(_, at)| since(now, at) < DAYS_REMEMBERED * DAY);
            condemned.queries = recent.take(MOST_REMEMBERED).collect();
            Ok(())
        };
        update(self.ledger, remember).await.map(drop)
    }
}

fn contradictions(condemned: &Condemned, census: &Census) -> Vec<Contradiction> {
    let contradiction = |(query, &at): (&QueryId, &Timestamp)| {
        // A latest answer that lists it would have kept it as `query-running`, so it came later whatever its time says.
        let (coordinator, listed) = census.lister(query).or_else(|| census.earlier_lister(query, at))?;
        Some(Contradiction { query: query.clone(), condemned: at, listed, coordinator: coordinator.to_string() })
    };
    condemned.queries.iter().filter_map(contradiction).collect()
}
