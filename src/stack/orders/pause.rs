//! Pausing and resuming.

use jiff::Timestamp;
use serde::Serialize;

use super::{Placed, SiteRoots, StackOrders, give, surely};
use crate::domain::controls::{Controls, OrderSet, Pause};
use crate::domain::error::Error;
use crate::domain::liveness::Liveness;
use crate::domain::root_orders::Ending;
use crate::domain::time::At;
use crate::ledger::Ledger;
use crate::ledger::order::{OrderKind, OrderRecord};
use crate::site::commands::command;
use crate::site::name::SiteName;
use crate::stack::Stack;
use crate::stack::find::Located;
use crate::stack::root::ledger_of;

#[derive(Serialize)]
pub struct Paused {
    pub paused: Pause,
    pub changed: bool,
    /// `None` for the whole stack.
    pub site: Option<SiteName>,
}

/// It needs nothing but the table, so it works on a stack that has never swept.
pub async fn pause(located: &Located, site: Option<&SiteName>) -> Result<(Paused, OrderRecord), Error> {
    let ours = Pause { at: Timestamp::now(), contradiction: None, overrun: None };
    let earlier = match site {
        Some(name) => pause_site(&Stack::at(located.clone()).await?, name, &ours).await?,
        None => {
            let add = |controls: &mut Controls| _ = controls.stack_pause.get_or_insert(ours.clone());
            give(&ledger_of(&located.aws, &located.table), ours.at, add).await?.stack_pause
        }
    };
    let order =
        record_of(OrderKind::Pause, site, ours.at, earlier.as_ref().map_or("", |_| ", which was paused already"));
    Ok((Paused { changed: earlier.is_none(), paused: earlier.unwrap_or(ours), site: site.cloned() }, order))
}

/// Returns the operator's earlier pause, if there is one.
async fn pause_site(stack: &Stack, name: &SiteName, ours: &Pause) -> Result<Option<Pause>, Error> {
    stack.one(Some(name))?;
    // An unreadable journal must not prevent a pause. The site's next sweep names its roots too.
    let roots = SiteRoots::read(stack).await.ok();
    let add = |controls: &mut Controls| {
        if let Some(roots) = &roots {
            controls.serve(&roots.of(name));
        }
        controls.add_pause(ours);
    };
    let before = give(&stack.ledger.of_site(name), ours.at, add).await?;
    Ok(before.own_pauses().find(|pause| pause.gravity() == ours.gravity()).cloned())
}

fn record_of(kind: OrderKind, site: Option<&SiteName>, now: Timestamp, remark: &str) -> OrderRecord {
    let extent = if site.is_some() { "this site" } else { "the whole stack" };
    OrderRecord::new(now, kind, site.cloned(), format!("{extent}{remark}"))
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ended {
    StackPause,
    Pause,
    Suspension,
}

#[derive(Default, Serialize)]
pub struct Resumed {
    pub ended: Option<Ended>,
    /// The pause that has ended.
    pub was_paused: Option<Pause>,
    /// Signs of another cluster that no longer suspend `orphaned`.
    pub unknown_writers: u64,
    /// Those that remain.
    pub holds: u64,
    /// The sites that a pause of their own, or of their roots, still binds.
    pub still_paused: Vec<SiteName>,
    /// The sites in which `orphaned` is still suspended.
    pub still_suspended: Vec<SiteName>,
    /// The pause that has ended was the site's own, so its count against the limit starts again.
    #[serde(skip)]
    pub was_own: bool,
    /// The one site that was meant, if there is one.
    #[serde(skip)]
    pub site: Option<SiteName>,
    /// What still binds that site.
    #[serde(skip)]
    pub rest: OrderSet,
}

/// It ends one thing, in one write, and nothing that can fail comes after that write.
pub async fn resume(stack: &Stack, given: Option<&SiteName>) -> Result<(Resumed, OrderRecord), Error> {
    let (served, names, now) = (stack.names(), stack.chosen_ever(given), Timestamp::now());
    let only = served.first().filter(|_| served.len() == 1);
    let site = given.or(only);
    let mut orders = StackOrders::read(stack, &names, now).await?;
    let mut resumed = match (stack.ledger.load::<Controls>().await?.value.stack_pause, site) {
        (Some(pause), _) if site == only => end_stack_pause(stack, pause).await?,
        (Some(pause), _) => {
            let fix = format!(
                "run {} without --site, after `pause --site` for each that should stay paused",
                command("resume")
            );
            return Err(Error::Failed(format!("the whole stack is paused, since {}: {fix}", At(pause.at))));
        }
        (None, Some(name)) => resume_site(&mut orders, name).await?,
        (None, None) => Resumed::default(),
    };
    resumed.site = site.cloned();
    for name in &names {
        match orders.of(name) {
            Ok(rest) => resumed.note_rest(name, rest),
            Err(error) => tracing::warn!("site {name} deletes nothing while its orders cannot be read: {error}"),
        }
    }
    let remark = match resumed.ended {
        None => ", which was not paused",
        Some(Ended::Suspension) => ": the suspension of `orphaned`",
        Some(Ended::StackPause | Ended::Pause) => "",
    };
    Ok((resumed, record_of(OrderKind::Resume, given, now, remark)))
}

/// A site's own pause may be for a reason that nobody has looked at, so it stays.
async fn end_stack_pause(stack: &Stack, pause: Pause) -> Result<Resumed, Error> {
    let end = async |controls: &mut Controls| {
        // This drops the copy of it that an earlier release stored as the pause of `default`.
        controls.orders = controls.own();
        controls.stack_pause.take_if(|stored| *stored == pause);
        Ok(())
    };
    surely(&stack.ledger, end).await?;
    Ok(Resumed { ended: Some(Ended::StackPause), was_paused: Some(pause), ..Resumed::default() })
}

async fn resume_site(orders: &mut StackOrders<'_>, name: &SiteName) -> Result<Resumed, Error> {
    let (stack, now, mut placed) = (orders.stack, orders.now, orders.placed(name)?);
    let pauses = placed.iter().filter_map(|one| Some((one, one.orders.mildest_pause()?)));
    if let Some((Placed { holder, root, .. }, pause)) = pauses.min_by_key(|(_, pause)| pause.gravity()) {
        orders.end(name, holder, &Ending::Pause(pause.clone())).await?;
        let was_paused = Some(pause.clone());
        return Ok(Resumed { ended: Some(Ended::Pause), was_paused, was_own: root.is_none(), ..Resumed::default() });
    }

    let ledger = stack.ledger.of_site(name);
    let is_served = !orders.roots.of(name).is_empty();
    if let Some(own) = placed.first_mut().filter(|_| is_served) {
        // The sweeper may not have copied the newest ones yet.
        let (liveness, controls) = futures::try_join!(ledger.load::<Liveness>(), ledger.load::<Controls>())?;
        let flagged = liveness.value.unlisted_writers(&controls.value);
        own.orders.heard.unknown_writers.extend(flagged.map(|(name, wrote)| (name.into(), wrote)));
    }
    if let Some(suspended) = placed.iter().find(|one| one.orders.is_suspended()) {
        let writers = &suspended.orders.heard.unknown_writers;
        // This machine's clock may be behind the one that dated the writes.
        let until = writers.values().copied().fold(now, Timestamp::max);
        orders.end(name, &suspended.holder, &Ending::Suspension(until)).await?;
        let unknown_writers = writers.len() as u64;
        return Ok(Resumed { ended: Some(Ended::Suspension), unknown_writers, ..Resumed::default() });
    }

    stack.one(Some(name))?;
    let review = async |controls: &mut Controls| {
        controls.reviewed = Some(now);
        Ok(())
    };
    surely(&ledger, review).await?;
    Ok(Resumed::default())
}

impl Resumed {
    fn note_rest(&mut self, name: &SiteName, rest: OrderSet) {
        self.holds += rest.holds.len() as u64;
        if !rest.pauses.is_empty() {
            self.still_paused.push(name.clone());
        }
        if rest.is_suspended() {
            self.still_suspended.push(name.clone());
        }
        if self.site.as_ref() == Some(name) {
            self.rest = rest;
        }
    }
}
