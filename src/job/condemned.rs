//! The queries whose scratch was lately deleted, or would have been, so that a contradiction is noticed: one
//! that is later listed as running shows that the evidence cannot be trusted.
//!
//! The newest are in a small document, which may be written each minute. When it is full they move to a large one,
//! as fingerprints.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use super::Reaper;
use crate::domain::controls::{Controls, Pause};
use crate::domain::facts::Facts;
use crate::domain::id::QueryId;
use crate::domain::liveness::Census;
use crate::domain::time::{DAY, MINUTE, after, since};
use crate::ledger::{Ledger, LedgerError, Stored, StoredDocument, edit, update};
use crate::parallel::{self, AT_ONCE};
use crate::site::Mode;

const DAYS_REMEMBERED: u32 = 7;
const MOST_REMEMBERED: usize = 10_000;
const MOST_RECENT: usize = 400;
const MOST_CONTRADICTIONS: usize = 20;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condemned {
    pub queries: BTreeMap<QueryId, Timestamp>,
    /// There are `Fingerprints` to read.
    pub has_earlier: bool,
    /// How many condemned queries were later listed as running, ever.
    pub contradicted: u64,
    /// The last few of them, oldest first.
    pub contradictions: Vec<Contradiction>,
}

impl StoredDocument for Condemned {
    const NAME: &'static str = "condemned";
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contradiction {
    pub query: QueryId,
    pub condemned: Timestamp,
    pub listed: Timestamp,
    pub coordinator: String,
}

/// Were a running query to share one with a condemned query, that would only pause the reaper.
type Fingerprint = [u8; 8];

fn fingerprint(query: &QueryId) -> Fingerprint {
    let digest = Md5::digest(query.as_str());
    std::array::from_fn(|index| digest[index])
}

/// With the second in which each was condemned, rounded up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "StoredFingerprints", try_from = "StoredFingerprints")]
pub struct Fingerprints(BTreeMap<Fingerprint, i64>);

impl StoredDocument for Fingerprints {
    const NAME: &'static str = "earlier#condemned";
}

/// Oldest first, which leaves about nine bytes for each once it is compressed.
#[derive(Serialize, Deserialize)]
struct StoredFingerprints {
    /// In Base64.
    fingerprints: String,
    /// Each since the one before.
    seconds: Vec<i64>,
}

impl From<Fingerprints> for StoredFingerprints {
    fn from(earlier: Fingerprints) -> Self {
        let (all, mut last) = (earlier.by_age(), 0);
        Self {
            fingerprints: BASE64_STANDARD.encode(Vec::from_iter(all.iter().flat_map(|(_, fingerprint)| *fingerprint))),
            seconds: all.iter().map(|&(second, _)| second.wrapping_sub(std::mem::replace(&mut last, second))).collect(),
        }
    }
}

impl TryFrom<StoredFingerprints> for Fingerprints {
    type Error = &'static str;

    fn try_from(stored: StoredFingerprints) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(stored.fingerprints).ok();
        let bytes = bytes.filter(|bytes| bytes.len() == stored.seconds.len() * size_of::<Fingerprint>());
        let bytes = bytes.ok_or("its fingerprints do not fit its times")?;
        let seconds = stored.seconds.iter().scan(0_i64, |last, gap| {
            *last = last.wrapping_add(*gap);
            Some(*last)
        });
        Ok(Self(bytes.as_chunks().0.iter().copied().zip(seconds).collect()))
    }
}

impl Fingerprints {
    fn by_age(&self) -> Vec<(i64, Fingerprint)> {
        let mut all: Vec<_> = self.0.iter().map(|(&fingerprint, &second)| (second, fingerprint)).collect();
        all.sort_unstable();
        all
    }

    fn add(&mut self, queries: &BTreeMap<QueryId, Timestamp>, now: Timestamp) {
        let second = |at: &Timestamp| at.as_second() + i64::from(at.subsec_nanosecond() > 0);
        self.0.extend(queries.iter().map(|(query, at)| (fingerprint(query), second(at))));
        let newest = self.by_age().into_iter().rev().take(MOST_REMEMBERED);
        let recent = newest.filter(|&(second, _)| Timestamp::from_second(second).is_ok_and(|at| is_recent(at, now)));
        self.0 = recent.map(|(second, fingerprint)| (fingerprint, second)).collect();
    }
}

fn is_recent(at: Timestamp, now: Timestamp) -> bool {
    since(now, at) < DAYS_REMEMBERED * DAY
}

/// Both documents.
pub struct Remembered {
    recent: Condemned,
    earlier: Fingerprints,
}

impl Remembered {
    /// In the order opposite to that of writing, so that a query which moves meanwhile is not missed.
    pub async fn load(ledger: &impl Ledger) -> Result<Self, LedgerError> {
        Self::with_earlier(ledger.load().await?.value, ledger).await
    }

    /// Those of each of a site's roots.
    pub async fn load_each<L: Ledger>(roots: &[&L]) -> Result<Vec<Self>, LedgerError> {
        let recent: Vec<Stored<Condemned>> = L::load_each(roots).await.into_iter().collect::<Result<_, _>>()?;
        let whole = recent.into_iter().zip(roots).map(|(recent, &ledger)| Self::with_earlier(recent.value, ledger));
        parallel::try_all(AT_ONCE, whole).await
    }

    async fn with_earlier(recent: Condemned, ledger: &impl Ledger) -> Result<Self, LedgerError> {
        let earlier = if recent.has_earlier { ledger.load().await?.value } else { Fingerprints::default() };
        Ok(Self { recent, earlier })
    }

    pub fn condemned_at(&self, query: &QueryId) -> Option<Timestamp> {
        match self.recent.queries.get(query) {
            None if self.recent.has_earlier => Timestamp::from_second(*self.earlier.0.get(&fingerprint(query))?).ok(),
            at => at.copied(),
        }
    }
}

pub async fn remember(ledger: &impl Ledger, queries: &BTreeSet<QueryId>, now: Timestamp) -> Result<(), LedgerError> {
    let remember = async |recent: &mut Condemned| {
        recent.queries.retain(|_, at| is_recent(*at, now));
        recent.queries.extend(queries.iter().map(|query| (query.clone(), now)));
        if recent.queries.len() > MOST_RECENT {
            let moving = std::mem::take(&mut recent.queries);
            // Saved first, so that a crash in between forgets none.
            let earlier = edit(ledger, |earlier: &mut Fingerprints| earlier.add(&moving, now)).await?;
            recent.has_earlier = !earlier.0.is_empty();
        }
        Ok(())
    };
    update(ledger, remember).await.map(drop)
}

impl<L: Ledger> Reaper<'_, L> {
    /// Counts new contradictions and, in `delete` mode, pauses the reaper for them. `condemned` has been read after the facts.
    pub(super) async fn check_contradictions(
        &self,
        condemned: Remembered,
        facts: &mut Facts,
    ) -> Result<usize, LedgerError> {
        let found = contradictions(&condemned, &facts.census(&self.scope.root, &self.site.settings, self.clock.now()));
        let Some(first) = found.first() else { return Ok(0) };
        // The pause comes first: if we die in between, the next sweep finds the contradiction again.
        if self.site.options.mode == Mode::Delete {
            let pause = Pause { at: self.clock.now(), contradiction: Some(first.query.clone()), overrun: None };
            edit(self.ledger, |controls: &mut Controls| controls.add_pause(&pause)).await?;
            facts.controls.add_pause(&pause);
        }
        let (mut new, has_earlier) = (0, condemned.recent.has_earlier);
        let count = |stored: &mut Condemned| {
            new = 0;
            for found in &found {
                let is_same = |known: &Contradiction| known.query == found.query && known.condemned == found.condemned;
                if stored.queries.remove(&found.query).is_some()
                    || has_earlier && !stored.contradictions.iter().any(is_same)
                {
                    new += 1;
                    stored.contradictions.push(found.clone());
                }
            }
            stored.contradicted += new as u64;
            stored.contradictions.drain(..stored.contradictions.len().saturating_sub(MOST_CONTRADICTIONS));
        };
        edit(self.ledger, count).await?;
        if has_earlier {
            let forget = |earlier: &mut Fingerprints| {
                for found in &found {
                    earlier.0.remove(&fingerprint(&found.query));
                }
            };
            edit(self.ledger, forget).await?;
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
