//! Each minute, a message for each stored site goes to the poller's queue and to the sweeper's. Lambda does the rest.

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::SendMessageBatchRequestEntry;
use futures::{StreamExt, stream};

use super::functions::{FunctionError, Functions, log_finding};
use crate::aws::Fault;
use crate::domain::diagnostic::Diagnostic;
use crate::job::findings::{of_schedule, of_unopened};
use crate::job::journal::Journal;
use crate::ledger::{Ledger, update};
use crate::site::fleet::Fleet;
use crate::site::name::SiteName;
use crate::site::stored::StoredStack;

const BATCH: usize = 10;
const AT_ONCE: usize = 16;

impl Functions {
    /// Returns the sites whose sweeps have stopped, since one that crashes each time can write no metric of its own.
    pub async fn dispatch(&self) -> Result<Vec<SiteName>, FunctionError> {
        let config = &self.config;
        let record = StoredStack { parameters: config.parameters.clone(), queues: config.queues.clone() };
        let record = if config.has_fleet() { record } else { StoredStack::default() };
        let replace = async |stored: &mut StoredStack| {
            stored.clone_from(&record);
            Ok(())
        };
        update(&self.ledger, replace).await?;
        if !config.has_fleet() {
            return Ok(Vec::new());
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
        let sent: Vec<_> =
            stream::iter(batches).map(|(url, names)| send(&sqs, url, names)).buffered(AT_ONCE).collect().await;
        sent.into_iter().collect::<Result<(), _>>()?;
        Ok(self.late_sites(&fleet).await)
    }

    async fn late_sites(&self, fleet: &Fleet) -> Vec<SiteName> {
        let if_late = async |name: &SiteName| self.is_late(fleet, name).await.then(|| name.clone());
        stream::iter(fleet.names()).map(if_late).buffered(AT_ONCE).filter_map(std::future::ready).collect().await
    }

    async fn is_late(&self, fleet: &Fleet, name: &SiteName) -> bool {
        let added = fleet.sites.entries.get(name).map(|entry| entry.since);
        let ledgers = match fleet.open(name) {
            Some(Ok(site)) => self.ledger.of_roots(name, &site).into_iter().map(|(_, ledger)| ledger).collect(),
            _ => vec![self.ledger.of_site(name)],
        };
        for ledger in ledgers {
            let findings = match ledger.load::<Journal>().await {
                Ok(journal) => of_schedule(name, journal.value.last_sweep, added, self.clock.now()),
                Err(error) => of_unopened(name, error.diagnostic(), self.clock.now()),
            };
            if let Some(late) = findings.all.first().filter(|finding| finding.weight > 0) {
                log_finding(late);
                return true;
            }
        }
        false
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
