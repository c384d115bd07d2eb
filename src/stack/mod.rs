//! A deployed stack and its sites, as its table describes them.

use std::collections::BTreeSet;

use aws_config::SdkConfig;

use crate::aws::stacks;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::error::Error;
use crate::domain::text::some_of;
use crate::job::journal::Journal;
use crate::ledger::dynamo::DynamoLedger;
use crate::ledger::{Ledger, LedgerError};
use crate::parallel::{self, AT_ONCE};
use crate::site::Site;
use crate::site::commands::command;
use crate::site::fleet::{Fleet, Sites};
use crate::site::name::SiteName;
use crate::site::parameters::{BadSetting, Parameters, in_template};
use crate::site::stored::{Queues, StoredSite, StoredStack};
use crate::site::unclaimed::Unclaimed;
use crate::stack::find::Located;
use crate::stack::root::{StackRoot, ledger_of};

pub mod doctor;
pub mod explain;
pub mod find;
pub mod history;
pub mod notifications;
pub mod obey;
pub mod orders;
pub mod overview;
pub mod root;
pub mod samconfig;
pub mod sample;
pub mod savings;
pub mod search;
pub mod sites;
pub mod subject;

pub struct Stack {
    pub aws: SdkConfig,
    pub table: String,
    /// Opened for `default`.
    pub ledger: DynamoLedger,
    pub sites: Sites,
    /// The deployed release, if its sweeper has recorded that.
    pub version: Option<String>,
    pub has_all_metrics: bool,
    /// `None` without `ScratchRoots`, or before the first sweep.
    pub fleet: Option<(Fleet, Queues)>,
}

/// The parameters as CloudFormation has them now, if it can be asked. The table's may be a minute old.
pub async fn as_deployed(aws: &SdkConfig, table: &str) -> Option<StoredStack> {
    let stack = Box::pin(stacks::named(aws, stacks::name_in(table)?))
        .await
        .ok()
        .filter(|stack| table.ends_with(&stack.table))?;
    let queues = Queues {
        name: stack.name.clone(),
        events: stack.parameter("Events").into(),
        queue_arn: stack.outputs.get("QueueArn").cloned(),
        queue_url: None,
        dead_letter_url: stack.outputs.get("DeadLetterQueueUrl").cloned(),
    };
    Some(StoredStack {
        parameters: Parameters::of_stack(|key| stack.parameters.get(&in_template(key)).cloned()),
        queues,
        ..StoredStack::default()
    })
}

impl Stack {
    pub async fn at(Located { aws, table }: Located) -> Result<Self, LedgerError> {
        let ledger = ledger_of(&aws, &table);
        let (record, sites) = futures::try_join!(ledger.load::<StoredStack>(), ledger.load::<Sites>())?;
        let (mut record, sites) = (record.value, sites.value);
        let (version, has_all_metrics) = (record.version.take(), record.has_all_metrics);
        if record.parameters == Parameters::default() && !sites.entries.is_empty() {
            record = as_deployed(&aws, &table).await.unwrap_or_default();
        }
        let fleet = Fleet::new(record.parameters, sites.clone()).ok().map(|fleet| (fleet, record.queues));
        Ok(Self { aws, table, ledger, sites, version, has_all_metrics, fleet })
    }

    /// Those that it serves, or should.
    pub fn names(&self) -> Vec<SiteName> {
        let default = SiteName::default();
        let names = BTreeSet::from_iter(self.sites.entries.keys().chain([&default]));
        names.into_iter().filter(|name| self.serves(name)).cloned().collect()
    }

    pub fn serves(&self, name: &SiteName) -> bool {
        self.sites.entries.contains_key(name)
            || name.is_default() && self.fleet.as_ref().is_none_or(|(fleet, _)| fleet.is_first(name))
    }

    /// With those that it once served.
    fn names_ever(&self) -> Vec<SiteName> {
        let names = self.names().into_iter().chain(self.sites.removed.keys().cloned()).chain([SiteName::default()]);
        names.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn check(&self, name: Option<&SiteName>) -> Result<(), Error> {
        match name.filter(|name| !self.names_ever().contains(name)) {
            None => Ok(()),
            Some(name) => Err(Error::Usage(format!("the stack has no site {name}: choose {}", self.choices()))),
        }
    }

    fn choices(&self) -> String {
        match &self.names()[..] {
            [] => format!("one after {} has added it", command("sites apply FILE")),
            names => format!("among {}", some_of(names, 20)),
        }
    }

    /// The one that is named, or all.
    pub fn chosen(&self, name: Option<&SiteName>) -> Vec<SiteName> {
        name.map_or_else(|| self.names(), |name| vec![name.clone()])
    }

    /// The one that is named, or all that it has ever served.
    pub fn chosen_ever(&self, name: Option<&SiteName>) -> Vec<SiteName> {
        name.map_or_else(|| self.names_ever(), |name| vec![name.clone()])
    }

    /// The one that is named, if the stack serves it; or the only one.
    pub fn one(&self, name: Option<&SiteName>) -> Result<SiteName, Error> {
        self.check(name)?;
        match &self.chosen(name)[..] {
            [only] if self.serves(only) => Ok(only.clone()),
            [gone] => Err(Error::Usage(format!("the stack does not serve site {gone}: choose {}", self.choices()))),
            _ => Err(Error::Usage(format!("say which site is meant, with --site: choose {}", self.choices()))),
        }
    }

    /// `None` unless the sites file describes it. It takes no request.
    pub fn stored_site(&self, name: &SiteName) -> Option<(Result<Site, BadSetting>, &Queues)> {
        let (fleet, queues) = self.fleet.as_ref().filter(|(fleet, _)| !fleet.is_first(name))?;
        Some((fleet.open(name)?, queues))
    }

    /// There is at least one. A stored site is as its next sweep will have it; any other as its last one had it.
    pub async fn roots_of(&self, name: &SiteName) -> Result<Vec<StackRoot>, Diagnostic> {
        let Some((site, queues)) = self.stored_site(name) else {
            return Ok(vec![self.as_last_swept(name).await?]);
        };
        let fix = format!("correct the sites file, and run {}", command("sites apply FILE"));
        let site = site.map_err(|why| Diagnostic::new(format!("the stack cannot serve site {name} ({why})"), fix))?;
        let open = async |(site, ledger): (_, DynamoLedger)| {
            let mut journal = ledger.load::<Journal>().await?.value;
            if !journal.site.as_ref().is_some_and(|last| last.scans_as(&StoredSite::new(&site, queues))) {
                journal = Journal { days: journal.days, lifetime: journal.lifetime, ..Journal::default() };
            }
            let (aws, name, ledger) = (self.aws.clone(), name.clone(), ledger.knowing(&self.sites));
            Ok::<_, Diagnostic>(StackRoot { aws, name, ledger, journal, site, queues: queues.clone() })
        };
        parallel::try_all(AT_ONCE, self.ledger.of_roots(name, &site).into_iter().map(open)).await
    }

    async fn as_last_swept(&self, name: &SiteName) -> Result<StackRoot, Diagnostic> {
        let journal = self.ledger.of_site(name).load::<Journal>().await?.value;
        let Some(stored) = &journal.site else {
            let fix = format!(
                "the first comes within a minute or two of deploying, so try again then; if there is still none, {} \
                 shows why the stack's SweepFunction does not run",
                command("doctor")
            );
            return Err(Diagnostic::new(format!("no sweep has written to table {} yet", self.table), fix));
        };
        let newer =
            |cause| Diagnostic::new(format!("the stack is newer than this command ({cause})"), "upgrade this command");
        let (site, queues) = stored.open().map_err(newer)?;
        let (site, ledger) = self.ledger.of_roots(name, &site).swap_remove(0);
        Ok(StackRoot { aws: self.aws.clone(), name: name.clone(), ledger, journal, site, queues })
    }

    pub async fn unclaimed(&self) -> Result<Vec<Unclaimed>, LedgerError> {
        let Some((fleet, _)) = &self.fleet else { return Ok(Vec::new()) };
        Ok(self.ledger.sightings().await?.unclaimed(fleet))
    }

    /// The roots of all these sites. One that cannot be opened is warned of, unless none can.
    pub async fn roots_of_all(&self, names: &[SiteName]) -> Result<Vec<StackRoot>, Error> {
        let (mut roots, mut errors) = (Vec::new(), Vec::new());
        for (name, opened) in
            names.iter().zip(parallel::all(AT_ONCE, names.iter().map(|name| self.roots_of(name))).await)
        {
            match opened {
                Ok(opened) => roots.extend(opened),
                // One that was removed before its first sweep has left nothing.
                Err(_) if names.len() > 1 && !self.serves(name) => {}
                Err(error) => errors.push(error),
            }
        }
        if roots.is_empty() {
            return Err(errors.into_iter().next().unwrap_or_else(no_site).into());
        }
        for error in errors {
            tracing::warn!("{error}");
        }
        Ok(roots)
    }
}

pub fn no_site() -> Diagnostic {
    Diagnostic::new("the stack has no site", format!("add one with {}", command("sites apply FILE")))
}
