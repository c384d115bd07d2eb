//! The ledger of a stack: one DynamoDB table, laid out as docs/table.md describes.

use std::ops::ControlFlow;

use aws_sdk_dynamodb::Client;
use jiff::Timestamp;

use self::table::Table;
use super::{Document, Ledger, LedgerError, Rows, Stored};
use crate::domain::audit::AuditRecord;
use crate::domain::heartbeat::Pushed;
use crate::domain::liveness::Writer;
use crate::domain::prefix::{Layout, Prefix, Scope};
use crate::domain::row::Row;
use crate::domain::writer::WriterKey;

mod audit;
mod documents;
mod heartbeats;
mod item;
mod rows;
mod table;
mod writers;

#[derive(Debug, Clone)]
pub struct DynamoLedger(Table);

impl DynamoLedger {
    pub fn new(client: Client, table: &str) -> Self {
        Self(Table { client, name: table.into() })
    }
}

impl Ledger for DynamoLedger {
    async fn load<D: Document>(&self) -> Result<Stored<D>, LedgerError> {
        documents::load(&self.0).await
    }

    async fn save<D: Document>(&self, value: &D, revision: u64) -> Result<bool, LedgerError> {
        documents::save(&self.0, value, revision).await
    }

    async fn rows(&self, scope: &Scope) -> Result<Rows, LedgerError> {
        rows::all(&self.0, scope).await
    }

    async fn touch(&self, prefix: &Prefix, written: Timestamp) -> Result<(), LedgerError> {
        rows::touch(&self.0, prefix, written).await
    }

    async fn annotate(&self, row: &Row) -> Result<(), LedgerError> {
        rows::annotate(&self.0, row).await
    }

    async fn drop_row(&self, key: &str, last_write: Timestamp) -> Result<(), LedgerError> {
        rows::remove(&self.0, key, last_write).await
    }

    async fn heartbeats(&self, layout: &dyn Layout) -> Result<Vec<Pushed>, LedgerError> {
        heartbeats::all(&self.0, layout).await
    }

    async fn push(&self, pushed: &Pushed, now: Timestamp) -> Result<(), LedgerError> {
        heartbeats::push(&self.0, pushed, now).await
    }

    async fn archive(&self, writers: &[(WriterKey, Writer)], now: Timestamp) -> Result<(), LedgerError> {
        writers::archive(&self.0, writers, now).await
    }

    async fn recall(&self, keys: &[WriterKey]) -> Result<Vec<(WriterKey, Writer)>, LedgerError> {
        writers::recall(&self.0, keys).await
    }

    async fn audit(&self, records: &[AuditRecord]) -> Result<(), LedgerError> {
        audit::append(&self.0, records).await
    }

    async fn history(
        &self,
        from: Timestamp,
        to: Timestamp,
        visit: &mut dyn FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<(), LedgerError> {
        audit::history(&self.0, from, to, visit).await
    }
}
