//! A condemned query that is later listed as running shows that the evidence cannot be trusted.

use std::collections::BTreeMap;

use crate::domain::controls::{Controls, Pause};
use crate::domain::facts::Facts;
use crate::domain::liveness::Census;
use crate::domain::time::{MINUTE, after};
use crate::job::Reaper;
use crate::job::condemned::{Condemned, Contradiction, Earlier, Remembered};
use crate::ledger::{Ledger, LedgerError, update};
use crate::site::Mode;

const MOST_CONTRADICTIONS: usize = 20;

impl<L: Ledger> Reaper<'_, L> {
    /// Counts new contradictions and, in `delete` mode, pauses the reaper for them.
    pub(super) async fn check_contradictions(&self, facts: &mut Facts) -> Result<usize, LedgerError> {
        let condemned = Remembered::load(self.ledger).await?;
        let found = contradictions(&condemned, &facts.census(&self.scope.root, &self.site.settings, self.clock.now()));
        let Some(first) = found.first() else { return Ok(0) };
        // The pause comes first: if we die in between, the next sweep finds the contradiction again.
        if self.site.options.mode == Mode::Delete {
            let pause = Pause { at: self.clock.now(), contradiction: Some(first.query.clone()), overrun: None };
            let add = async |controls: &mut Controls| {
                controls.add_pause(&pause);
                Ok(())
            };
            facts.controls.pause = update(self.ledger, add).await?.pause;
        }
        let is_new = |stored: &Condemned, found: &Contradiction| {
            !stored
                .contradictions
                .iter()
                .any(|known| (&known.query, known.condemned) == (&found.query, found.condemned))
        };
        let (mut new, has_earlier) = (0, condemned.has_earlier());
        update(self.ledger, async |stored: &mut Condemned| {
            let mut is_fresh = |found: &&Contradiction| {
                stored.queries.remove(&found.query).is_some() || has_earlier && is_new(stored, found)
            };
            let fresh: Vec<_> = found.iter().filter(&mut is_fresh).cloned().collect();
            new = fresh.len();
            stored.contradicted += new as u64;
            stored.contradictions.extend(fresh);
            stored.contradictions.drain(..stored.contradictions.len().saturating_sub(MOST_CONTRADICTIONS));
            Ok(())
        })
        .await?;
        if has_earlier {
            let forget = async |earlier: &mut Earlier| {
                found.iter().for_each(|found| earlier.remove(&found.query));
                Ok(())
            };
            update(self.ledger, forget).await?;
        }
        Ok(new)
    }
}

fn contradictions(condemned: &Remembered, census: &Census) -> Vec<Contradiction> {
    // A poll is saved up to a minute after its answers came. A coordinator that is gone has been silent for longer.
    let delay = MINUTE.min(census.query_grace());
    let mut found = BTreeMap::new();
    for (query, process, listed) in census.listings() {
        if let Some(at) = condemned.condemned_at(query).filter(|&at| at < after(listed, delay)) {
            let coordinator = census.name_of(process).to_string();
            found.insert(query, Contradiction { query: query.clone(), condemned: at, listed, coordinator });
        }
    }
    found.into_values().collect()
}
