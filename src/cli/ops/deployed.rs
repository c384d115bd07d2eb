//! A deployed stack, as its table describes it.

use std::collections::{BTreeMap, BTreeSet};

use aws_config::SdkConfig;
use jiff::Timestamp;

use super::subject::unwrapped;
use crate::cli::exit::Error;
use crate::domain::BadInput;
use crate::domain::controls::Controls;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::facts::Facts;
use crate::domain::liveness::Census;
use crate::domain::overdue::{Bounds, Overdue};
use crate::domain::row::{Row, Setback};
use crate::domain::rules::decide;
use crate::domain::verdict::Verdict;
use crate::job::journal::{Condemned, Journal};
use crate::job::observe::review;
use crate::job::stored_site::Deployment;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::{Ledger, LedgerError, update};
use crate::site::Site;

pub const TABLE_VARIABLE: &str = "SCRATCH_REAPER_TABLE";

#[derive(clap::Args)]
pub struct TableArgs {
    /// The stack's TableName output
    #[arg(long, env = TABLE_VARIABLE, value_parser = table_name)]
    pub table: String,

    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// A name or an ARN.
pub fn table_name(text: &str) -> Result<String, BadInput> {
    let name = unwrapped(text);
    let also = if name.starts_with("arn:") { "-._:/" } else { "-._" };
    match name.len() >= 3 && name.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c)) {
        true => Ok(name.into()),
        false => Err(BadInput("this is no table's name: give the stack's output TableName".into())),
    }
}

pub fn ledger_of(aws: &SdkConfig, table: &str) -> DynamoLedger {
    DynamoLedger::new(crate::aws::dynamo_client(aws), table)
}

/// Changes the operator's orders, and drops the holds that have run out. Returns the orders as they were before.
pub async fn change_controls(
    ledger: &DynamoLedger,
    now: Timestamp,
    change: impl Fn(&mut Controls),
) -> Result<Controls, LedgerError> {
    let mut before = Controls::default();
    let apply = async |controls: &mut Controls| {
        controls.holds.retain(|hold| hold.is_active(now));
        before = controls.clone();
        change(controls);
        Ok(())
    };
    update(ledger, apply).await?;
    Ok(before)
}

pub struct Deployed {
    pub aws: SdkConfig,
    pub ledger: DynamoLedger,
    pub journal: Journal,
    pub site: Site,
    pub deployment: Deployment,
}

/// What the sweeper would decide now, by the sweeper's own function.
pub struct Snapshot {
    pub now: Timestamp,
    pub facts: Facts,
    /// In key order.
    pub verdicts: Vec<Verdict>,
    /// Rows that cannot be read, with the cause.
    pub unreadable: BTreeMap<String, String>,
    pub condemned: Condemned,
}

impl Deployed {
    pub async fn open(table: &str) -> Result<Self, Error> {
        let aws = crate::aws::config().await;
        let journal = ledger_of(&aws, table).load::<Journal>().await?.value;
        Ok(Self::from_journal(aws, table, journal)?)
    }

    pub fn from_journal(aws: SdkConfig, table: &str, journal: Journal) -> Result<Self, Diagnostic> {
        let Some(stored) = &journal.site else {
            let fix = "the first comes within a minute or two of deploying, so try again then; if there is still none, \
                       `scratch-reaper doctor` shows why the stack's SweepFunction does not run";
            return Err(Diagnostic::new(format!("no sweep has written to table {table} yet"), fix));
        };
        let newer =
            |cause| Diagnostic::new(format!("the stack is newer than this command ({cause})"), "upgrade this command");
        let (site, deployment) = stored.open().map_err(newer)?;
        Ok(Self { ledger: ledger_of(&aws, table), aws, journal, site, deployment })
    }

    pub fn bucket(&self) -> &str {
        self.site.scope.root.bucket().unwrap_or_default()
    }

    pub async fn snapshot(&self) -> Result<Snapshot, LedgerError> {
        let (rows, condemned) =
            futures::try_join!(self.ledger.rows(&self.site.scope), self.ledger.load::<Condemned>())?;
        let now = Timestamp::now();
        let facts = self.facts(&rows.rows, now).await?;
        let verdicts = decide(&facts, &self.site.settings, now, rows.rows);
        Ok(Snapshot { now, facts, verdicts, unreadable: rows.unreadable, condemned: condemned.value })
    }

    pub async fn facts(&self, rows: &[Row], now: Timestamp) -> Result<Facts, LedgerError> {
        review(&self.ledger, &self.site, self.journal.scan, rows, now).await
    }

    pub fn overdue(&self, Snapshot { now, facts, verdicts, .. }: &Snapshot) -> Vec<Overdue> {
        let Site { settings, options, .. } = &self.site;
        self.journal
            .waits
            .overdue(verdicts, &Bounds { facts, settings, scan_interval: options.scan_interval, now: *now })
    }

    pub fn census<'a>(&'a self, facts: &'a Facts) -> Census<'a> {
        facts.liveness.census(&facts.controls, &self.site.settings)
    }
}

impl Snapshot {
    pub fn host_of<'a>(&'a self, verdict: &'a Verdict) -> Option<&'a str> {
        self.facts.liveness.host_of(&verdict.row().prefix)
    }

    /// One for each prefix whose delete has failed.
    pub fn setbacks(&self) -> Vec<&Setback> {
        self.verdicts.iter().filter_map(|verdict| verdict.row().notes.setback.as_deref()).collect()
    }

    /// The prefixes that are not scratch, each with a key that does not fit the layout.
    pub fn misfits(&self) -> impl Iterator<Item = (&str, &str)> {
        let rows = self.verdicts.iter().map(Verdict::row);
        rows.filter_map(|row| Some((row.prefix.key(), row.notes.misfit.as_deref()?)))
    }

    /// Every host that was lately heard, or has scratch.
    pub fn hosts(&self) -> BTreeSet<&str> {
        let heard = self.facts.liveness.writers().values().filter_map(|writer| writer.host());
        heard.chain(self.verdicts.iter().filter_map(|verdict| self.host_of(verdict))).collect()
    }

    /// The writers that no view lists and that have suspended `orphaned`, by host if known, with their last such write.
    pub fn unlisted_writers(&self) -> BTreeMap<&str, Timestamp> {
        self.facts.liveness.unlisted_writers(&self.facts.controls).collect()
    }
}
