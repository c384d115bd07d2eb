//! The sweep of one site, from its target to its report.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::pending;

use futures::future::join;
use jiff::Timestamp;
use tracing::warn;

use super::args::Args;
use super::hint;
use super::only::{SavedPlan, SavedPlans};
use super::storage::Storage;
use super::targets::{SiteToSweep, whose};
use super::watcher::Watcher;
use crate::aws::{self, caller};
use crate::cli::flags::access::AccessArgs;
use crate::cli::interrupt::Interrupt;
use crate::domain::audit::Attribution;
use crate::domain::error::Error;
use crate::domain::finding::Grade;
use crate::domain::liveness::OperatorClaims;
use crate::domain::prefix::{Root, Scope};
use crate::engine::Cluster;
use crate::job::clock::SystemClock;
use crate::job::one_shot::{self, Halt, Operator, Ports, RunLimits};
use crate::job::report::Report;
use crate::ledger::memory::MemoryLedger;
use crate::parallel::{self, AT_ONCE};
use crate::site::Site;
use crate::site::name::SiteName;
use crate::site::roots::{self, GivenRoots};
use crate::stack::obey::{Finder, Whereabouts};
use crate::store::open::Stores;
use crate::store::s3::Versions;
use crate::store::{Depth, Store};

const NO_EVIDENCE: &str =
    "nothing is deleted without evidence: add --coordinator URL, --running FILE, --dead-host NAME or --cluster-stopped";
const NO_FILES: &str = "a custom layout deletes only with --files (a site's `files`), which says which keys are scratch, so \
                        that no table is taken for it: leave out --delete, and the plan suggests a pattern";

/// What all the sites of a run share.
pub struct Run {
    pub args: Args,
    pub started: Timestamp,
    plans: Option<SavedPlans>,
    stores: Stores,
    stacks: Finder,
    /// The caller's ARN, once it is known.
    author: OnceCell<String>,
}

/// What all the sites of one round share.
pub struct Round<'a> {
    stacks: Whereabouts<'a>,
    pub limits: RunLimits,
    /// Set once STS has been asked, with whatever result.
    asked_for_author: tokio::sync::OnceCell<()>,
}

/// All that was asked for, read and checked before the first request to a store.
pub struct Sweep<'a> {
    pub run: &'a Run,
    /// `None` without a sites file.
    name: Option<SiteName>,
    pub site: Site,
    /// The site's own `max_delete_bytes`.
    own_limit: Option<u64>,
    /// The root in place of the site's, while it holds anything.
    doubled: Option<Root>,
    access: AccessArgs,
    pub claims: OperatorClaims,
    pub only: Option<&'a SavedPlan>,
    /// As the last round found it.
    pub storage: RefCell<Storage>,
    /// What `--every` carries from round to round.
    memory: MemoryLedger,
    /// A root is searched for once, however many rounds there are.
    has_hinted: Cell<bool>,
    pub interrupt: Interrupt,
}

impl Run {
    pub fn new(args: Args, started: Timestamp, plans: Option<SavedPlans>) -> Self {
        let (stores, stacks) = (Stores::default(), args.stack_finder());
        Self { args, started, plans, stores, stacks, author: OnceCell::new() }
    }

    pub fn round(&self) -> Round<'_> {
        let limits = RunLimits::new(self.args.max_delete_bytes);
        Round { stacks: self.stacks.anew(), limits, asked_for_author: Default::default() }
    }

    async fn ask_for_author(&self) {
        if self.author.get().is_none()
            && let Some(arn) = caller::arn(&aws::config().await).await
        {
            self.author.get_or_init(|| arn);
        }
    }

    pub async fn prepare(&self, target: SiteToSweep) -> Result<Sweep<'_>, Error> {
        let SiteToSweep { name, engine, roots, description, access, .. } = target;
        if description.coordinators.is_none() && !self.args.has_claims() {
            return Err(Error::Usage(NO_EVIDENCE.into()));
        }
        let claims = self.args.claims(&engine, self.started)?;
        let only = self.plans.as_ref().map(|plans| plans.of(name.as_ref(), &description)).transpose()?;
        let GivenRoots { roots, doubled } = match roots {
            Some(given) => given,
            None => {
                let cluster = access.connect(&engine, &self.args.coordinator)?;
                let named = roots::named_by(roots::source(cluster.as_deref(), &engine)?).await?;
                GivenRoots { roots: vec![named], doubled: None }
            }
        };
        let roots = roots::without_aliases(roots)?;
        let (root, others) = roots.split_first().ok_or_else(|| Error::Usage("name the scratch directory".into()))?;
        let site = description.site(&engine, root.clone(), others);
        if !site.is_dry_run() && site.scopes().any(Scope::lacks_files) {
            return Err(Error::Usage(NO_FILES.into()));
        }
        Ok(Sweep {
            run: self,
            own_limit: site.options.max_delete_bytes,
            name,
            site,
            doubled,
            access,
            claims,
            only,
            storage: RefCell::default(),
            memory: MemoryLedger::default(),
            has_hinted: Cell::new(false),
            interrupt: Interrupt::listen()?,
        })
    }
}

impl Sweep<'_> {
    pub fn by(&self) -> Attribution {
        Attribution { author: self.run.author.get().cloned(), reason: self.run.args.why.text() }
    }

    /// The smaller of its own limit and what is `left` of the run's holds for its next round.
    pub fn limit(&mut self, left: Option<u64>) {
        self.site.options.max_delete_bytes = left.into_iter().chain(self.own_limit).min();
    }

    /// How many keys its roots hold. `None` if one has more than a page of them, or cannot be listed.
    pub async fn few_keys(&self) -> Option<usize> {
        let count = async |scope @ Scope { root, .. }: &Scope| {
            // A local disk would give all its keys in one page.
            root.bucket()?;
            let store = self.run.stores.open(root, Versions::of(&self.site)).await;
            let only_page =
                async |depth| store.list(root.path(), depth, None).await.ok().filter(|page| page.next.is_none());
            // No listing passes through the other data at the top of a bucket.
            if root.is_top()
                && only_page(Depth::Children).await?.directories.iter().any(|name| scope.prefix_of(name).is_none())
            {
                return None;
            }
            Some(only_page(Depth::All).await?.entries.len())
        };
        parallel::all(AT_ONCE, self.site.scopes().map(count)).await.into_iter().sum()
    }

    pub async fn once(&self, round: &Round<'_>) -> Result<Report, Error> {
        let cluster = self.access.connect(&self.site.engine, self.site.coordinators.as_deref().unwrap_or_default())?;
        let watcher = Watcher::start(&self.run.args, &self.site)?;
        // Until the rules have spoken there is nothing to finish or report, so no slow answer is waited for.
        let given_up = async {
            self.interrupt.wait().await;
            if watcher.has_decided() {
                pending::<()>().await;
            }
        };
        tokio::select! {
            // Boxed, since the SDK's futures nest deeper than the compiler allows.
            report = Box::pin(self.sweep(round, cluster.as_deref(), &watcher)) => report,
            () = given_up => Err(Halt::Stopped.into()),
        }
    }

    async fn sweep(
        &self,
        round: &Round<'_>,
        cluster: Option<&dyn Cluster>,
        watcher: &Watcher,
    ) -> Result<Report, Error> {
        let (Run { args, stores, .. }, mut site) = (self.run, self.site.clone());
        if let Some(doubled) = &self.doubled
            && one_shot::holds_anything(&*stores.open(doubled, Versions::Delete).await, doubled).await?
        {
            site.scope.root = doubled.clone();
        }
        let roots: Vec<Root> = site.scopes().map(|scope| scope.root.clone()).collect();
        if let Some(only) = self.only {
            only.check(&roots)?;
        }
        let stores = parallel::all(AT_ONCE, roots.iter().map(|root| stores.open(root, Versions::of(&site)))).await;
        let stores: Vec<&dyn Store> = stores.iter().map(|store| &**store).collect();
        // Only a plan that someone reads says what the bucket's rules do.
        let advised = roots
            .iter()
            .zip(&stores)
            .filter(|(root, _)| root.bucket().is_some() && site.is_dry_run() && args.every.is_none());
        let rules = advised.map(async |(root, store)| {
            let lifecycle = store.lifecycle(root.path()).await;
            watcher.storage.borrow_mut().expect(root, &lifecycle);
        });
        let mut warnings = Vec::new();
        let stacks = round.stacks.obeyed(&roots, args.if_holds_are_unreadable(site.options.mode), &mut warnings);
        let mut stacks = join(Box::pin(stacks), parallel::all(AT_ONCE, rules)).await.0?;
        // Now, while the operator can still stop the sweep.
        self.log(&warnings);
        let has_history = !site.is_dry_run() && (!stacks.is_empty() || args.audit.is_some());
        // STS is asked only if a plan, a file or a stack's history will hold the answer.
        if (args.json || args.html.is_some() || has_history) && roots.iter().any(|root| root.bucket().is_some()) {
            round.asked_for_author.get_or_init(|| Box::pin(self.run.ask_for_author())).await;
        }
        stacks.by = Some(watcher.by.get_or_init(|| self.by()).clone());

        let ports = Ports {
            stores: &stores,
            cluster,
            memory: &self.memory,
            clock: &SystemClock,
            stop: &self.interrupt.stop,
            observer: watcher,
            limits: &round.limits,
        };
        let operator = Operator {
            claims: &self.claims,
            chosen: &|root, key, extent| self.only.is_none_or(|only| only.approves(&site, root, key, extent)),
            stack: Some(&stacks),
        };
        let mut report = one_shot::sweep(&site, ports, operator).await?;
        if report.scanned().next().is_none() {
            let causes = report.roots.iter().flat_map(|root| &root.error).map(ToString::to_string);
            return Err(Error::Failed(causes.collect::<Vec<_>>().join("; ")));
        }

        // A sites file is swept unattended, where the exit status is the only alarm.
        if self.name.is_some() {
            for finding in report.findings.all.iter_mut().filter(|finding| finding.grade == Grade::Fail) {
                finding.step.get_or_insert_with(|| finding.kind.name().into());
            }
        }

        let logged = warnings.len();
        if let Err(error) = Box::pin(stacks.record_totals(&report)).await {
            warnings.push(format!("the stack's `report` will lack these deletes: {error}"));
        }
        warnings.extend(stacks.warnings(&report));
        warnings.append(&mut report.warnings);
        warnings.extend(hint::unmatched_hosts(&report, &self.claims));
        if let Some(only) = self.only {
            warnings.extend(only.explain(&mut report));
            warnings.extend(only.missing_flags(&report, &site, &self.claims));
        }
        if !self.has_hinted.replace(true) {
            warnings.extend(tokio::select! {
                hints = hint::wrong_roots(&report, &site, &stores, cluster) => hints,
                () = self.interrupt.wait() => Vec::new(),
            });
        }
        report.files_advice = watcher.files_advice();
        // The plan's text ends with that advice, so there it is no warning.
        if args.json || args.every.is_some() {
            warnings.extend(report.files_advice.clone());
        }
        watcher.finish();
        self.storage.swap(&watcher.storage);
        self.log(&warnings[logged..]);
        report.warnings = warnings;
        Ok(report)
    }

    /// `--every` logs the report's warnings itself, less often.
    fn log(&self, warnings: &[String]) {
        if self.run.args.every.is_none() {
            for warning in warnings {
                warn!("{}{warning}", whose(self.name.as_ref()));
            }
        }
    }
}
