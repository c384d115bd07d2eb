//! Reads a series newest first. A long one goes on in several ranges of time at once.
//!
//! How far one page has reached says how wide a range of about a page is. The ranges meet at their ends, so a bad guess
//! costs a request, and nothing else.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::DynamoLedger;
use super::item::{self, Item, text};
use super::records::{AUDIT, ONE_SHOT_TOTALS, SWEEP_ENDS, Series};
use super::sought::Sought;
use crate::domain::audit::{AuditRecord, SweepEnd};
use crate::domain::freed::OneShotTotal;
use crate::ledger::LedgerError;
use crate::parallel;

/// DynamoDB gives one partition about a dozen full pages a second, so more would only be throttled.
const MOST_RANGES: usize = 8;
/// About as many as a full page has.
const RECORDS_IN_A_PAGE: usize = 2000;

/// A sort key as a number: its nanosecond, and the first 32 bits of its digest, since many records may have one time.
type Position = i128;

fn position(time: Timestamp, digest: u32) -> Position {
    time.max(Timestamp::UNIX_EPOCH).as_nanosecond() << 32 | Position::from(digest)
}

/// The keys between two positions. No key is equal to what `Backwards::key_at` makes of one.
struct Range {
    low: Position,
    high: Position,
    /// How far down it has been read. `None` at the series' end, where the newest record may be anywhere.
    reached: Option<Position>,
    from: Option<Item>,
}

enum Piece<T> {
    Unread(Range),
    Read(Vec<T>),
}

pub struct Backwards<'a, T> {
    ledger: &'a DynamoLedger,
    series: &'a Series,
    sought: Sought,
    /// The newest first.
    pieces: VecDeque<Piece<T>>,
    width: usize,
    page_size: Option<i32>,
    pages: usize,
    /// The first item that could not be read. It hides no other.
    pub unreadable: Option<LedgerError>,
}

impl<'a, T: DeserializeOwned> Backwards<'a, T> {
    /// From `from` to `to`, both included.
    fn new(ledger: &'a DynamoLedger, series: &'a Series, [from, to]: [Timestamp; 2]) -> Self {
        let all = Range { low: position(from, 0), high: position(to, u32::MAX) + 1, reached: None, from: None };
        let pieces = if from <= to { [Piece::Unread(all)].into() } else { VecDeque::new() };
        let (sought, page_size, pages, unreadable) = Default::default();
        Self { ledger, series, sought, pieces, width: MOST_RANGES, page_size, pages, unreadable }
    }

    pub fn seeking(self, sought: Sought) -> Self {
        Self { sought, ..self }
    }

    /// It reads about so many records at once, and no more.
    pub fn reading_at_once(self, records: usize) -> Self {
        let page_size = i32::try_from(records.max(1)).ok().filter(|_| records < RECORDS_IN_A_PAGE);
        Self { page_size, width: (records / RECORDS_IN_A_PAGE).clamp(1, MOST_RANGES), ..self }
    }

    /// Nothing older than this need be read, though some of it may come.
    pub fn stop_at(&mut self, oldest: Timestamp) {
        let is_older = |range: &Range| range.reached.is_some_and(|reached| reached < position(oldest, 0));
        self.pieces.retain(|piece| !matches!(piece, Piece::Unread(range) if is_older(range)));
    }

    /// What the next requests bring, which may be nothing. `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<T>>, LedgerError> {
        if matches!(self.pieces.front(), Some(Piece::Unread(_))) {
            self.read_pages().await?;
        } else if self.pieces.is_empty() {
            return Ok(None);
        }
        let mut records = Vec::new();
        while let Some(Piece::Read(page)) = self.pieces.front_mut() {
            records.append(page);
            self.pieces.pop_front();
        }
        Ok(Some(records))
    }

    /// Shows `visit` each record until it breaks. An item that cannot be read is reported once the rest have been shown.
    pub async fn each(mut self, mut visit: impl FnMut(T) -> ControlFlow<()>) -> Result<(), LedgerError> {
        while let Some(records) = self.next().await? {
            if records.into_iter().try_for_each(&mut visit).is_break() {
                break;
            }
        }
        self.unreadable.map_or(Ok(()), Err)
    }

    /// The same, to the end.
    pub async fn all(self, mut visit: impl FnMut(T)) -> Result<(), LedgerError> {
        let go_on = |record| {
            visit(record);
            ControlFlow::Continue(())
        };
        self.each(go_on).await
    }

    /// A page of each of the first ranges.
    async fn read_pages(&mut self) -> Result<(), LedgerError> {
        let window = Vec::from_iter(self.pieces.drain(..self.width.min(self.pieces.len())));
        let read = window.iter().map(async |piece| match piece {
            Piece::Unread(range) => self.read_page(range).await.map(Some),
            Piece::Read(_) => Ok(None),
        });
        let pages = parallel::all(MOST_RANGES, read).await;
        let mut idle = self.width.saturating_sub(self.pieces.len()).min(3 * self.pages);
        let (mut pieces, is_alone) = (VecDeque::new(), window.len() == 1);
        for (piece, page) in window.into_iter().zip(pages) {
            match (piece, page) {
                (Piece::Unread(range), Ok(Some((records, unreadable, next)))) => {
                    self.pages += 1;
                    self.unreadable = self.unreadable.take().or(unreadable);
                    if !records.is_empty() {
                        pieces.push_back(Piece::Read(records));
                    }
                    if let Some(next) = next {
                        pieces.extend(self.rest(range, next, &mut idle).into_iter().map(Piece::Unread));
                    }
                }
                (_, Err(error)) if is_alone => return Err(error),
                (piece, page) => {
                    // The table may be throttling us for this haste.
                    if page.is_err() {
                        (self.width, idle) = (1, 0);
                    }
                    pieces.push_back(piece);
                }
            }
        }
        pieces.append(&mut self.pieces);
        self.pieces = pieces;
        Ok(())
    }

    async fn read_page(&self, range: &Range) -> Result<(Vec<T>, Option<LedgerError>, Option<Item>), LedgerError> {
        let query = self
            .ledger
            .query(&self.series.partition(self.ledger))
            .key_condition_expression("pk = :pk AND sk BETWEEN :first AND :last")
            .expression_attribute_values(":first", text(self.key_at(range.low)))
            .expression_attribute_values(":last", text(self.key_at(range.high)))
            .scan_index_forward(false)
            .set_exclusive_start_key(range.from.clone())
            .set_limit(self.page_size);
        let (items, next) = self.ledger.page(self.sought.narrow(query)?).await?;
        let (mut records, mut unreadable) = (Vec::with_capacity(items.len()), None);
        for item in items {
            match self.series.read(self.ledger, item) {
                Ok(record) => records.push(record),
                Err(error) => _ = unreadable.get_or_insert(error),
            }
        }
        Ok((records, unreadable, next))
    }

    /// What is left of a range after the key `next`, cut into a further one for each request that is `idle`.
    fn rest(&self, range: Range, next: Item, idle: &mut usize) -> Vec<Range> {
        let reached = self.position_of(item::sort_key(&next));
        let mut ranges = vec![Range { reached, from: Some(next), ..range }];
        let Some((before, mut cut)) = range.reached.zip(reached) else { return ranges };
        // A little short of a page, since one record too many costs a range a second request.
        let step = (before - cut) / 8 * 7;
        while let Some(last) = ranges.last_mut().filter(|last| *idle > 1 && step > 0 && cut - step > last.low) {
            cut -= step;
            let low = std::mem::replace(&mut last.low, cut);
            ranges.push(Range { low, high: cut, reached: Some(cut), from: None });
            *idle -= 1;
        }
        ranges
    }

    fn key_at(&self, position: Position) -> String {
        match Timestamp::from_nanosecond(position >> 32) {
            Ok(time) => format!("{}#{:08x}", self.series.moment(time), position as u32),
            Err(_) => self.series.moment(Timestamp::MAX) + "~",
        }
    }

    fn position_of(&self, key: &str) -> Option<Position> {
        let (time, digest) = key.strip_prefix(self.series.start)?.split_once('#')?;
        let position = position(time.parse().ok()?, u32::from_str_radix(digest.get(..8)?, 16).ok()?);
        // A key that we did not write may be in another order than its time.
        key.starts_with(&self.key_at(position)).then_some(position)
    }
}

impl DynamoLedger {
    /// The site's audit records in this period.
    pub fn trail(&self, period: [Timestamp; 2]) -> Backwards<'_, AuditRecord> {
        Backwards::new(self, &AUDIT, period)
    }

    /// The sweeps that ended in this period.
    pub fn sweep_ends(&self, period: [Timestamp; 2]) -> Backwards<'_, SweepEnd> {
        Backwards::new(self, &SWEEP_ENDS, period)
    }

    pub fn one_shot_totals(&self) -> Backwards<'_, OneShotTotal> {
        Backwards::new(self, &ONE_SHOT_TOTALS, [Timestamp::UNIX_EPOCH, Timestamp::MAX])
    }
}
