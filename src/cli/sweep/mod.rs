//! `scratch-reaper sweep`: reads the operator's input, runs the one-shot sweep, and reports on it.

use std::ffi::OsString;
use std::future::pending;

use jiff::Timestamp;

pub use self::args::Args;
use self::only::SavedPlan;
use self::plan::Plan;
use self::stack::Stack;
use self::watcher::Watcher;
use super::exit::{Error, Status};
use super::interrupt::Interrupt;
use super::output;
use crate::clock::SystemClock;
use crate::domain::BadInput;
use crate::domain::facts::Testimony;
use crate::domain::prefix::Root;
use crate::domain::settings::Timeouts;
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::job::once::{Halt, Once, too_much};
use crate::job::orders::Orders;
use crate::site::{Choices, Mode, Options, Site};
use crate::store::Store;

mod args;
mod command;
mod every;
mod hint;
mod input;
mod json;
mod only;
mod plan;
mod roots;
mod stack;
mod text;
mod watcher;

/// All that was asked for, read and checked before the first request.
struct Sweep {
    args: Args,
    engine: Engine,
    roots: Vec<roots::Given>,
    client: Option<aws_sdk_s3::Client>,
    testimony: Testimony,
    only: Option<SavedPlan>,
    interrupt: Interrupt,
}

/// `typed` is the whole command line.
pub async fn run(args: Args, typed: &[OsString]) -> Result<Status, Error> {
    let sweep = Sweep::prepare(args).await?;
    if let Some(period) = sweep.args.every {
        return every::run(&sweep, period).await;
    }
    let mut plan = sweep.once().await?;
    plan.command = command::to_delete(typed, &sweep.args);
    plan.warnings.iter().skip(plan.warned).for_each(|warning| tracing::warn!("{warning}"));
    let shown = output::show(&plan, sweep.args.json);
    plan.errors.values().for_each(|error| tracing::error!("{error}"));
    match shown {
        Ok(()) => Ok(if plan.errors.is_empty() { Status::Done } else { Status::Incomplete }),
        Err(error) => report_lost(error, plan.has_deleted()),
    }
}

/// Status 1 says that nothing was deleted, so it is not for a sweep that fails after a delete.
fn report_lost(error: Error, has_deleted: bool) -> Result<Status, Error> {
    if !has_deleted {
        return Err(error);
    }
    tracing::error!("{error}; scratch was deleted, and the report of it is lost");
    Ok(Status::Incomplete)
}

impl Sweep {
    async fn prepare(args: Args) -> Result<Self, Error> {
        let started = Timestamp::now();
        let engine = Engine::named(&args.engine)?.with_keys(args.layout.as_deref(), args.files.as_deref())?;
        let roots = roots::read(&args.scratch_dirs, &engine)?;
        input::check(&args)?;
        let testimony = input::testimony(&args, &*engine.layout, started)?;
        let only = args.only.as_deref().map(|path| SavedPlan::read(path, args.query_grace, started)).transpose()?;
        let client = roots::client(&roots).await;
        Ok(Self { args, engine, roots, client, testimony, only, interrupt: Interrupt::listen()? })
    }

    async fn once(&self) -> Result<Plan<'_>, Error> {
        let cluster = match self.args.coordinator.as_slice() {
            [] => None,
            addresses => Some(self.engine.connect(addresses, &self.args.access.access()?)?),
        };
        let watcher = Watcher::start(&self.args)?;
        // Until the rules have spoken there is nothing to finish or report, so no slow answer is waited for.
        let given_up = async {
            self.interrupt.wait().await;
            if watcher.has_decided() {
                pending::<()>().await;
            }
        };
        tokio::select! {
            plan = self.sweep(cluster.as_deref(), &watcher) => plan,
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
            private_scratch: None,
            options: Options { mode, max_delete_rate, max_delete_bytes, ..Options::default() },
            keep_versions,
        };
        Ok(Site::new(&self.engine, root.clone(), choices))
    }

    async fn sweep(&self, cluster: Option<&dyn Cluster>, watcher: &Watcher) -> Result<Plan<'_>, Error> {
        let args = &self.args;
        let roots = roots::choose(&self.roots, self.client.as_ref()).await?;
        let site = self.site(&roots)?;
        let stores = roots::stores(&site, self.client.as_ref());
        let stores: Vec<&dyn Store> = stores.iter().map(|store| &**store).collect();
        self.only.iter().try_for_each(|only| only.check(&roots))?;
        let mut warnings = Vec::new();
        // Boxed, since the SDK's futures nest deeper than the compiler allows.
        let stack = Box::pin(Stack::find(args.table.as_deref(), &roots, &mut warnings)).await?;
        if args.every.is_none() {
            // Now, while the operator can still stop the sweep.
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        let once = Once {
            site: &site,
            stores: &stores,
            cluster,
            testimony: self.testimony.clone(),
            chosen: &|root, key, extent| self.only.as_ref().is_none_or(|only| only.approves(root, key, extent)),
            orders: stack.as_ref().map(|stack| stack as &dyn Orders),
            clock: &SystemClock,
            stop: &self.interrupt.stop,
            observer: watcher,
        };
        let swept = once.sweep().await.map_err(|halt| Error::Failed(halt.to_string()))?;
        let mut plan = Plan::new(args, self.only.as_ref(), roots, swept)?;
        (plan.warned, plan.warnings) = (warnings.len(), warnings);
        plan.warnings.extend(stack.map(|stack| stack.warnings(&plan)).unwrap_or_default());
        let due = plan.scanned().fold(0, |sum: u64, (_, swept)| sum.saturating_add(swept.due));
        plan.warnings.extend(args.max_delete_bytes.filter(|&most| due > most).map(|most| too_much(due, most)));
        plan.warnings.extend(stores.iter().flat_map(|store| store.warnings()));
        plan.warnings.extend(plan.swept.doubts.unproven.clone());
        plan.warnings.extend(hint::unmatched_hosts(&plan));
        plan.warnings.extend(self.only.iter().flat_map(|only| only.kept(&plan)).collect::<Vec<_>>());
        if args.every.is_none() {
            let hints = tokio::select! {
                hints = hint::wrong_roots(&plan, &site, &stores, cluster) => hints,
                () = self.interrupt.wait() => Vec::new(),
            };
            plan.warnings.extend(hints);
        }
        Ok(plan)
    }
}
