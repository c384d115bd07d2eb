//! Documents of any size, replaced atomically.
//!
//! The head item holds the start of the deflated JSON. The rest is in chunks whose keys name the save that wrote
//! them, so a save that loses its race has touched nothing that anyone reads.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::DynamoLedger;
use super::item::{self, Item, MAX_PAYLOAD, binary, number};
use crate::ledger::{LedgerError, Stored, StoredDocument};
use crate::parallel::{self, AT_ONCE};

const HEAD: &str = "head";
const MAX_JSON: usize = 256 << 20;
const MAX_CHUNKS: usize = MAX_JSON / MAX_PAYLOAD + 1;
const CHUNKS_AT_ONCE: usize = 4;
const READ_ATTEMPTS: usize = 8;
/// How many saves a head names, so that one whose answer was lost can find out that it took effect.
const SAVES_REMEMBERED: usize = 8;

#[derive(Debug, Clone, Default)]
struct Head {
    format: u64,
    revision: u64,
    /// Newest first.
    saves: Vec<String>,
    chunks: usize,
    data: Vec<u8>,
}

/// By partition, the head that this process has last read or written, without its data. A save at that revision need
/// not read it again, since the write's own condition shows whether it still stands.
#[derive(Debug, Default)]
pub struct KnownHeads(Mutex<BTreeMap<String, Head>>);

impl KnownHeads {
    fn all(&self) -> MutexGuard<'_, BTreeMap<String, Head>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, partition: &str, head: &Head) {
        let known = Head { data: Vec::new(), saves: head.saves.clone(), ..*head };
        self.all().insert(partition.into(), known);
    }

    fn at(&self, partition: &str, revision: u64) -> Option<Head> {
        self.all().get(partition).filter(|head| head.revision == revision).cloned()
    }
}

impl Head {
    async fn get<D: StoredDocument>(ledger: &DynamoLedger, partition: &str) -> Result<Option<Self>, LedgerError> {
        Self::of::<D>(ledger, partition, ledger.get(item::key(partition, HEAD)).await?)
    }

    fn of<D: StoredDocument>(
        ledger: &DynamoLedger,
        partition: &str,
        item: Option<Item>,
    ) -> Result<Option<Self>, LedgerError> {
        item.map(|item| Self::read(item, D::FORMAT)).transpose().map_err(|why| ledger.unreadable(partition, HEAD, &why))
    }

    fn read(mut item: Item, newest: u64) -> Result<Self, String> {
        let head = Self {
            format: item::format(&item, newest)?,
            revision: item::read_number(&item, "revision")?,
            saves: item::take(&mut item, "saves")?,
            chunks: item::read_number(&item, "chunks")?,
            data: item::take_binary(&mut item, "data")?,
        };
        let sound = (1..u64::MAX).contains(&head.revision) && !head.saves.is_empty() && head.chunks <= MAX_CHUNKS;
        if sound { Ok(head) } else { Err("`revision`, `saves` or `chunks` is out of range".into()) }
    }

    fn chunk_keys(&self) -> Vec<String> {
        let save = self.saves.first().map_or("", String::as_str);
        (1..=self.chunks).map(|n| format!("chunk#{save}#{n}")).collect()
    }

    /// The whole deflated document, or `None` if a chunk is gone.
    async fn assemble(&self, ledger: &DynamoLedger, partition: &str) -> Result<Option<Vec<u8>>, LedgerError> {
        let (mut data, keys) = (self.data.clone(), self.chunk_keys());
        let chunks =
            parallel::try_all(CHUNKS_AT_ONCE, keys.iter().map(|key| ledger.get(item::key(partition, key)))).await?;
        for (key, chunk) in keys.iter().zip(chunks) {
            let Some(mut chunk) = chunk else { return Ok(None) };
            let part = item::check_version(&chunk).and_then(|()| item::take_binary(&mut chunk, "data"));
            data.extend(part.map_err(|why| ledger.unreadable(partition, key, &why))?);
        }
        Ok(Some(data))
    }

    /// A chunk that stays behind is never read again, and costs next to nothing.
    async fn discard_chunks(&self, ledger: &DynamoLedger, partition: &str) {
        for key in self.chunk_keys() {
            if let Err(error) = ledger.delete(item::key(partition, &key)).await {
                tracing::warn!("an unused chunk of `{partition}` stays in the table: {error}");
                return;
            }
        }
    }
}

pub async fn load<D: StoredDocument>(ledger: &DynamoLedger) -> Result<Stored<D>, LedgerError> {
    load_from(ledger, ledger.get(item::key(&ledger.partition(D::NAME), HEAD)).await?).await
}

/// Their heads come in one request.
pub async fn load_each<D: StoredDocument>(ledgers: &[&DynamoLedger]) -> Vec<Result<Stored<D>, LedgerError>> {
    let Some(first) = ledgers.first() else { return Vec::new() };
    let keys = ledgers.iter().map(|ledger| item::key(&ledger.partition(D::NAME), HEAD));
    match first.get_all(keys.collect()).await {
        Ok(heads) => {
            parallel::all(AT_ONCE, ledgers.iter().zip(heads).map(|(ledger, head)| load_from(ledger, head))).await
        }
        Err(error) => vec![Err(error); ledgers.len()],
    }
}

async fn load_from<D: StoredDocument>(ledger: &DynamoLedger, head: Option<Item>) -> Result<Stored<D>, LedgerError> {
    let partition = &ledger.partition(D::NAME);
    let mut newest = Head::of::<D>(ledger, partition, head)?;
    let unreadable = |why: &str| ledger.unreadable(partition, HEAD, why);
    let mut torn_at = None;
    for _ in 0..READ_ATTEMPTS {
        let Some(head) = newest else { return Ok(Stored::default()) };
        if torn_at == Some(head.revision) {
            return Err(unreadable("one of its chunks is missing"));
        }
        if let Some(data) = head.assemble(ledger, partition).await? {
            let json = item::inflate(&data, MAX_JSON).map_err(|why| unreadable(&why))?;
            let value = D::from_json(head.format, &json).map_err(|error| unreadable(&item::malformed(error)))?;
            ledger.known_heads.note(partition, &head);
            return Ok(Stored { value, revision: head.revision });
        }
        torn_at = Some(head.revision);
        newest = Head::get::<D>(ledger, partition).await?;
    }
    Err(LedgerError::try_again(format!("the table's `{}` changed {READ_ATTEMPTS} times while it was read", D::NAME)))
}

pub async fn save<D: StoredDocument>(ledger: &DynamoLedger, value: &D, revision: u64) -> Result<bool, LedgerError> {
    let partition = &ledger.partition(D::NAME);
    let json = serde_json::to_vec(value).map_err(item::unencodable)?;
    if json.len() > MAX_JSON {
        return Err(item::unencodable(format!("`{}` is over {} MiB", D::NAME, MAX_JSON >> 20)));
    }
    let old = match ledger.known_heads.at(partition, revision) {
        Some(known) => known,
        None => Head::get::<D>(ledger, partition).await?.unwrap_or_default(),
    };
    if old.revision != revision {
        return Ok(false);
    }

    let data = item::deflate(&json);
    let mut parts = data.chunks(MAX_PAYLOAD);
    let save = format!("{:016x}", RandomState::new().hash_one(revision));
    let new = Head {
        format: D::FORMAT,
        revision: revision + 1,
        saves: [&save].into_iter().chain(&old.saves).take(SAVES_REMEMBERED).cloned().collect(),
        data: parts.next().unwrap_or_default().to_vec(),
        chunks: parts.len(),
    };
    for (key, part) in new.chunk_keys().iter().zip(parts) {
        if let Err(error) = ledger.put(item::new(partition, key, [("data", binary(part))])).await {
            new.discard_chunks(ledger, partition).await;
            return Err(error);
        }
    }

    // After an error either head may be the live one, so both keep their chunks.
    // The condition also fails when the SDK repeats a put that had taken effect.
    let saved = replace(ledger, partition, &new).await?
        || Head::get::<D>(ledger, partition).await?.is_some_and(|head| head.saves.contains(&save));
    if saved {
        ledger.known_heads.note(partition, &new);
    }
    if saved { old } else { new }.discard_chunks(ledger, partition).await;
    Ok(saved)
}

async fn replace(ledger: &DynamoLedger, partition: &str, head: &Head) -> Result<bool, LedgerError> {
    let attributes = [
        ("v", number(head.format)),
        ("revision", number(head.revision)),
        ("saves", item::encode(&head.saves)?),
        ("chunks", number(head.chunks)),
        ("data", binary(&head.data)),
    ];
    let put = ledger.client.put_item().table_name(&ledger.table).set_item(Some(item::new(partition, HEAD, attributes)));
    let put = match head.revision - 1 {
        0 => put.condition_expression("attribute_not_exists(pk)"),
        before => put
            .condition_expression("v <= :v AND revision = :revision")
            .expression_attribute_values(":v", number(head.format))
            .expression_attribute_values(":revision", number(before)),
    };
    ledger.applied("PutItem", put.send().await)
}
