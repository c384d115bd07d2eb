//! The queries whose scratch was lately deleted, or would have been, so that a contradiction is noticed.
//!
//! The newest are in a small document, which may be written each minute. When it is full they move to a large one,
//! as fingerprints.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use crate::domain::id::QueryId;
use crate::domain::time::{DAY, since};
use crate::ledger::{Document, Ledger, LedgerError, update};

const DAYS_REMEMBERED: u32 = 7;
const MOST_REMEMBERED: usize = 10_000;
const MOST_RECENT: usize = 400;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condemned {
    pub queries: BTreeMap<QueryId, Timestamp>,
    /// There is an `Earlier` to read.
    pub has_earlier: bool,
    /// How many condemned queries were later listed as running, ever.
    pub contradicted: u64,
    /// The last few of them, oldest first.
    pub contradictions: Vec<Contradiction>,
}

impl Document for Condemned {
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
#[serde(into = "StoredEarlier", try_from = "StoredEarlier")]
pub struct Earlier(BTreeMap<Fingerprint, i64>);

impl Document for Earlier {
    const NAME: &'static str = "earlier#condemned";
}

/// Oldest first, which leaves about nine bytes for each once it is compressed.
#[derive(Serialize, Deserialize)]
struct StoredEarlier {
    /// In Base64.
    fingerprints: String,
    /// Each since the one before.
    seconds: Vec<i64>,
}

impl From<Earlier> for StoredEarlier {
    fn from(earlier: Earlier) -> Self {
        let (all, mut last) = (earlier.by_age(), 0);
        Self {
            fingerprints: BASE64_STANDARD.encode(Vec::from_iter(all.iter().flat_map(|(_, fingerprint)| *fingerprint))),
            seconds: all.iter().map(|&(second, _)| second.wrapping_sub(std::mem::replace(&mut last, second))).collect(),
        }
    }
}

impl TryFrom<StoredEarlier> for Earlier {
    type Error = &'static str;

    fn try_from(stored: StoredEarlier) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD.decode(stored.fingerprints).ok();
        let bytes = bytes.filter(|bytes| bytes.len() == stored.seconds.len() * size_of::<Fingerprint>());
        let seconds = stored.seconds.iter().scan(0_i64, |last, gap| {
            *last = last.wrapping_add(*gap);
            Some(*last)
        });
        Ok(Self(
            bytes.ok_or("its fingerprints do not fit its times")?.as_chunks().0.iter().copied().zip(seconds).collect(),
        ))
    }
}

impl Earlier {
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

    pub fn remove(&mut self, query: &QueryId) {
        self.0.remove(&fingerprint(query));
    }
}

fn is_recent(at: Timestamp, now: Timestamp) -> bool {
    since(now, at) < DAYS_REMEMBERED * DAY
}

/// Both documents.
pub struct Remembered(Condemned, Earlier);

impl Remembered {
    /// In the order opposite to that of writing, so that a query which moves meanwhile is not missed.
    pub async fn load(ledger: &impl Ledger) -> Result<Self, LedgerError> {
        let recent = ledger.load::<Condemned>().await?.value;
        let earlier = if recent.has_earlier { ledger.load().await?.value } else { Earlier::default() };
        Ok(Self(recent, earlier))
    }

    pub fn has_earlier(&self) -> bool {
        self.0.has_earlier
    }

    pub fn condemned_at(&self, query: &QueryId) -> Option<Timestamp> {
        let earlier = || Timestamp::from_second(*self.1.0.get(&fingerprint(query))?).ok();
        self.0.queries.get(query).copied().or_else(|| self.has_earlier().then(earlier)?)
    }
}

pub async fn remember(ledger: &impl Ledger, queries: &BTreeSet<QueryId>, now: Timestamp) -> Result<(), LedgerError> {
    let remember = async |recent: &mut Condemned| {
        recent.queries.retain(|_, at| is_recent(*at, now));
        recent.queries.extend(queries.iter().map(|query| (query.clone(), now)));
        if recent.queries.len() > MOST_RECENT {
            let moving = std::mem::take(&mut recent.queries);
            // Saved first, so that a crash in between forgets none.
            let add = async |earlier: &mut Earlier| {
                earlier.add(&moving, now);
                Ok(())
            };
            recent.has_earlier = !update(ledger, add).await?.0.is_empty();
        }
        Ok(())
    };
    update(ledger, remember).await.map(drop)
}
