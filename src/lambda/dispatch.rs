//! Each minute, a message for each stored site goes to the poller's queue and to the sweeper's. Lambda does the rest.

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::SendMessageBatchRequestEntry;

use super::functions::{FunctionError, Functions};
use crate::aws::Fault;
use crate::domain::diagnostic::Diagnostic;
use crate::ledger::update;
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;
use crate::site::stored::StoredStack;

const BATCH: usize = 10;

impl Functions {
    /// It also records the stack itself, for the commands.
    pub async fn dispatch(&self) -> Result<(), FunctionError> {
        let config = &self.config;
        let version = Some(env!("CARGO_PKG_VERSION").into());
        let mut record = StoredStack { version, has_all_metrics: config.has_all_metrics, ..StoredStack::default() };
        if config.has_fleet() {
            (record.parameters, record.queues) = (config.parameters.clone(), config.queues.clone());
        }
        let replace = async |stored: &mut StoredStack| {
            stored.clone_from(&record);
            Ok(())
        };
        update(&self.ledger, replace).await?;
        if !config.has_fleet() {
            return Ok(());
        }
        let fleet = self.fleet().await?;
        let mut names: Vec<&SiteName> = fleet.stored_names().collect();
        // When a minute is too short for all, the same ones must not always come last.
        fastrand::shuffle(&mut names);
        let is_polled = |name: &&SiteName| fleet.sites.entries[*name].parameters.text("coordinators").is_some();
        let work = [names.iter().copied().filter(is_polled).collect(), names];
        let batches = config
            .work_queues
            .iter()
            .zip(&work)
            .flat_map(|(url, names)| names.chunks(BATCH).map(move |names| (url, names)));
        let sqs = Client::new(&self.aws);
        let sent = parallel::all(AT_ONCE, batches.map(|(url, names)| send(&sqs, url, names))).await;
        Ok(sent.into_iter().collect::<Result<(), _>>()?)
    }
}

/// A message is only a name, so that whoever can send one can start a round and do nothing else.
async fn send(sqs: &Client, url: &str, names: &[&SiteName]) -> Result<(), Diagnostic> {
    let entry = |(id, name): (usize, &&SiteName)| {
        SendMessageBatchRequestEntry::builder().id(id.to_string()).message_body(name.as_str()).build()
    };
    let request =
        sqs.send_message_batch().queue_url(url).set_entries(Some(names.iter().enumerate().flat_map(entry).collect()));
    let doing = "hand the sites' rounds to their queue";
    let answer = request.send().await.map_err(|error| Fault::of(&error).diagnose(doing, "sqs:SendMessage"))?;
    answer.failed().first().map_or(Ok(()), |failed| {
        Err(Fault::inside_answer(failed.code(), failed.message().unwrap_or_default())
            .diagnose(doing, "sqs:SendMessage"))
    })
}
