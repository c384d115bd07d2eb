//! From the flags to a site, and from the site to the report of one sweep.

use std::cell::{Cell, OnceCell};
use std::future::pending;

use aws_config::SdkConfig;
use jiff::Timestamp;

use super::args::Args;
use super::attributed::Attributed;
use super::only::SavedPlan;
use super::watcher::Watcher;
use super::{hint, input, roots, stack};
use crate::aws::{caller, s3_client};
use crate::cli::flags::site::{root_of, root_source};
use crate::cli::interrupt::Interrupt;
use crate::domain::BadInput;
use crate::domain::audit::Attribution;
use crate::domain::error::Error;
use crate::domain::liveness::OperatorClaims;
use crate::domain::prefix::{Root, Scope};
use crate::domain::settings::Timeouts;
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::job::clock::SystemClock;
use crate::job::one_shot::{self, Halt, Operator, Ports};
use crate::job::orders::Overseer;
use crate::job::report::Report;
use crate::ledger::memory::MemoryLedger;
use crate::site::{Choices, Mode, Options, Site};
use crate::store::Store;

/// All that was asked for, read and checked before the first request to a store.
pub struct Sweep {
    pub args: Args,
    pub engine: Engine,
    roots: Vec<roots::Given>,
    /// `None` if all roots are local.
    aws: Option<SdkConfig>,
    client: Option<aws_sdk_s3::Client>,
    /// The caller's ARN, once it is known.
    author: OnceCell<String>,
    pub word: OperatorClaims,
    only: Option<SavedPlan>,
    /// What `--every` carries from round to round.
    memory: MemoryLedger,
    stacks: stack::Finder,
    /// A root is searched for once, however many rounds there are.
    has_hinted: Cell<bool>,
    pub interrupt: Interrupt,
}

const NO_FILES: &str = "a custom layout deletes only with --files (a site's `files`), which says which keys are scratch, so \
                        that no table is taken for it: leave out --delete, and the plan suggests a pattern";

fn lacks_files(engine: &Engine, roots: &[roots::Given]) -> bool {
    roots.iter().any(|(root, _)| Scope { root: root.clone(), layout: engine.layout.clone() }.lacks_files())
}

fn connect(args: &Args, engine: &Engine) -> Result<Option<Box<dyn Cluster>>, BadInput> {
    let connect = || engine.connect(&args.coordinator, &args.access.access()?);
    (!args.coordinator.is_empty()).then(connect).transpose()
}

impl Sweep {
    pub async fn prepare(args: Args) -> Result<Self, Error> {
        let started = Timestamp::now();
        let engine = Engine::named(&args.engine)?.with_keys(args.layout.as_deref(), args.files.as_deref())?;
        let given = args.scratch_dirs.as_deref().map(|given| roots::read(given, &engine)).transpose()?;
        input::check(&args)?;
        let word = input::word(&args, &engine, started)?;
        let only = args.only.as_deref().map(|path| SavedPlan::read(path, &args, started)).transpose()?;
        let roots = match given {
            Some(roots) => roots,
            None => vec![(root_of(root_source(connect(&args, &engine)?.as_deref(), &engine)?).await?, None)],
        };
        if args.delete && lacks_files(&engine, &roots) {
            return Err(Error::Usage(NO_FILES.into()));
        }
        let aws = roots::aws(&roots).await;
        let (client, author) = (aws.as_ref().map(s3_client), OnceCell::new());
        Ok(Self {
            args,
            engine,
            roots,
            aws,
            client,
            author,
            word,
            only,
            memory: MemoryLedger::default(),
            stacks: stack::Finder::default(),
            has_hinted: Cell::new(false),
            interrupt: Interrupt::listen()?,
        })
    }

    /// The root that the coordinator has named, if none was given.
    pub fn named_root(&self) -> Option<&Root> {
        self.roots.first().filter(|_| self.args.scratch_dirs.is_none()).map(|(root, _)| root)
    }

    pub fn by(&self) -> Attribution {
        self.args.why.by(self.author.get().cloned())
    }

    /// STS is asked only if a plan, a file or a stack's history will hold the answer.
    async fn ask_for_author(&self, has_stack: bool) {
        let Args { json, html, delete, audit, .. } = &self.args;
        let is_kept = *json || html.is_some() || *delete && (has_stack || audit.is_some());
        if let Some(aws) = self.aws.as_ref().filter(|_| is_kept && self.author.get().is_none())
            && let Some(arn) = caller::arn(aws).await
        {
            self.author.get_or_init(|| arn);
        }
    }

    pub async fn once(&self) -> Result<Report, Error> {
        let cluster = connect(&self.args, &self.engine)?;
        let watcher = Watcher::start(&self.args, lacks_files(&self.engine, &self.roots))?;
        // Until the rules have spoken there is nothing to finish or report, so no slow answer is waited for.
        let given_up = async {
            self.interrupt.wait().await;
            if watcher.has_decided() {
                pending::<()>().await;
            }
        };
        tokio::select! {
            report = self.sweep(cluster.as_deref(), &watcher) => report,
            () = given_up => Err(Error::Failed(Halt::Stopped.to_string())),
        }
    }

    fn site(&self, roots: &[Root]) -> Result<Site, BadInput> {
        let Args { query_grace, orphan_age, max_delete_rate, max_delete_bytes, keep_versions, .. } = self.args;
        let (root, others) = roots.split_first().ok_or_else(|| BadInput("name the scratch directory".into()))?;
        let mode = if self.args.delete { Mode::Delete } else { Mode::DryRun };
        let choices = Choices {
            other_roots: others.into(),
            coordinators: Some(self.args.coordinator.clone()).filter(|given| !given.is_empty()),
            timeouts: Timeouts { query_grace, orphan_age, ..Timeouts::default() },
            private_scratch: self.args.private_scratch,
            options: Options { mode, max_delete_rate, max_delete_bytes, ..Options::default() },
            keep_versions,
        };
        Ok(Site::new(&self.engine, root.clone(), choices))
    }

    async fn sweep(&self, cluster: Option<&dyn Cluster>, watcher: &Watcher) -> Result<Report, Error> {
        let args = &self.args;
        let roots = roots::choose(&self.roots, self.client.as_ref()).await?;
        let site = self.site(&roots)?;
        let stores = roots::stores(&site, self.client.as_ref());
        let stores: Vec<&dyn Store> = stores.iter().map(|store| &**store).collect();
        self.only.iter().try_for_each(|only| only.check(&roots))?;
        let mut warnings = Vec::new();
        // Boxed, since the SDK's futures nest deeper than the compiler allows.
        let stack = Box::pin(self.stacks.find(args, &roots, &mut warnings)).await?;
        if args.every.is_none() {
            // Now, while the operator can still stop the sweep.
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        self.ask_for_author(stack.is_some()).await;
        let by = watcher.by.get_or_init(|| self.by());
        let attributed = stack.as_ref().map(|stack| Attributed { stack, by });
        let ports = Ports {
            stores: &stores,
            cluster,
            memory: &self.memory,
            clock: &SystemClock,
            stop: &self.interrupt.stop,
            observer: watcher,
        };
        let operator = Operator {
            word: &self.word,
            chosen: &|root, key, extent| self.only.as_ref().is_none_or(|only| only.approves(root, key, extent)),
            stack: attributed.as_ref().map(|orders| orders as &dyn Overseer),
        };
        let mut report =
            one_shot::sweep(&site, ports, operator).await.map_err(|halt| Error::Failed(halt.to_string()))?;
        if report.scanned().next().is_none() {
            let causes = report.roots.iter().flat_map(|root| &root.error).map(ToString::to_string);
            return Err(Error::Failed(causes.collect::<Vec<_>>().join("; ")));
        }
        let warned = warnings.len();
        warnings.extend(stack.iter().flat_map(|orders| stack::warnings(orders, &report)));
        warnings.append(&mut report.warnings);
        warnings.extend(hint::unmatched_hosts(&report, &self.word));
        warnings.extend(self.only.as_ref().map(|only| only.explain(&mut report)).unwrap_or_default());
        warnings.extend(self.only.as_ref().and_then(|only| only.missing_flags(&report, args, &self.word.dead_hosts)));
        if !self.has_hinted.replace(true) {
            warnings.extend(tokio::select! {
                hints = hint::wrong_roots(&report, &site, &stores, cluster) => hints,
                () = self.interrupt.wait() => Vec::new(),
            });
        }
        report.files_advice = watcher.files_advice();
        if args.json || args.every.is_some() {
            // The plan's text ends with it.
            warnings.extend(report.files_advice.clone());
        }
        if args.every.is_none() {
            watcher.finish();
            warnings.iter().skip(warned).for_each(|warning| tracing::warn!("{warning}"));
        }
        report.warnings = warnings;
        Ok(report)
    }
}
