//! Finds the stacks that a one-shot sweep must obey: the one that a flag names; or else the variable's, and those of the
//! SAM configuration.

use std::cell::RefCell;
use std::collections::BTreeSet;

use tokio::sync::OnceCell;

use super::Stack;
use super::find::{self, GivenStack, Located, TABLE_VARIABLE};
use super::samconfig::{self, SamStack};
use crate::aws::{config_or, stacks};
use crate::domain::controls::Roots;
use crate::domain::error::Error;
use crate::domain::prefix::Root;
use crate::domain::root_orders::overlaps_any;
use crate::domain::text::Escaped;
use crate::job::orders::{ObeyedSite, ObeyedStack, ObeyedStacks};
use crate::ledger::Ledger;
use crate::ledger::dynamo::DynamoLedger;
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;

/// What a sweep does when it has found a stack, and cannot read its holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfUnreadable {
    /// It was going to delete.
    Refuse,
    /// It is a dry run.
    Warn,
    /// It was given `--no-stack`.
    Ignore,
}

pub struct Finder {
    given: Option<GivenStack>,
    /// Each that a file has named, with that file. Under `--every` it goes on binding, even while its file is missing.
    configured: RefCell<Vec<(String, SamStack)>>,
}

/// Where the stacks are. All the sites of a round share this, and each reads their tables for itself.
pub struct Whereabouts<'a> {
    finder: &'a Finder,
    found: OnceCell<NamedStacks>,
}

struct NamedStacks {
    /// Each after what has named it.
    stacks: Vec<(String, Result<Located, Error>)>,
    warnings: Vec<String>,
}

impl Whereabouts<'_> {
    pub async fn obeyed(
        &self,
        roots: &[Root],
        if_unreadable: IfUnreadable,
        warnings: &mut Vec<String>,
    ) -> Result<ObeyedStacks<DynamoLedger>, Error> {
        let (mut found, is_given) = (ObeyedStacks::default(), self.finder.given.is_some());
        found.needs_orders = if_unreadable == IfUnreadable::Refuse;
        found.needs_history = is_given && if_unreadable != IfUnreadable::Ignore;
        // No stack serves a local disk.
        let ours: Roots = roots.iter().filter(|root| root.bucket().is_some()).cloned().collect();
        if ours.is_empty() && !is_given {
            return Ok(found);
        }
        let named = self.found.get_or_init(|| Box::pin(self.finder.locate_all())).await;
        warnings.extend_from_slice(&named.warnings);
        for (source, located) in &named.stacks {
            let opened = async { Box::pin(open(located.clone()?, &ours)).await };
            match opened.await {
                Ok(Opened::Binds(stack)) => found.add(*stack),
                Ok(Opened::Elsewhere { table, serves }) => {
                    let ours = roots.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
                    let why = format!("the stack of table {table} serves {serves}, and this sweep is of {ours}");
                    if is_given {
                        return Err(Error::Usage(format!("{why}: name the table of this root's stack, or none")));
                    }
                    warnings.push(format!("{source} names a stack whose holds do not bind here: {why}"));
                }
                Err(error) => warnings.push(if_unreadable.outcome(source, &error)?),
            }
        }
        Ok(found)
    }
}

impl Finder {
    pub fn new(given: Option<GivenStack>) -> Self {
        Self { given, configured: RefCell::default() }
    }

    /// It looks when it is first asked.
    pub fn anew(&self) -> Whereabouts<'_> {
        Whereabouts { finder: self, found: OnceCell::new() }
    }

    async fn locate_all(&self) -> NamedStacks {
        let mut warnings = Vec::new();
        let source = match self.given {
            Some(GivenStack::Name(_)) => "--stack",
            Some(GivenStack::Table(_)) => "--table",
            None => TABLE_VARIABLE,
        };
        let named = find::named(self.given.as_ref()).await.transpose();
        let mut all = Vec::from_iter(named.map(|located| (source.to_owned(), located)));
        // Only a flag is the last word. The variable may be left over from work on another stack.
        if self.given.is_some() {
            return NamedStacks { stacks: all, warnings };
        }
        for config in samconfig::read_all() {
            match config {
                Ok(config) => self.remember(&config.file, config.stacks),
                Err(error) => all.push(("the SAM configuration".into(), Err(error.into()))),
            }
        }
        let configured = self.configured.borrow().clone();
        for (file, stack) in configured {
            let aws = config_or(stack.flags()).await;
            match Box::pin(stacks::ours_named(&aws, &stack.name)).await {
                Ok(Some(found)) => all.push((file, Ok(Located { aws, table: found.table }))),
                Ok(None) => warnings.push(format!(
                    "{file} names stack {}, which is not scratch-reaper's and has no holds",
                    Escaped(&stack.name)
                )),
                Err(error) => all.push((file, Err(error.into()))),
            }
        }
        NamedStacks { stacks: all, warnings }
    }

    fn remember(&self, file: &str, stacks: Vec<SamStack>) {
        let mut configured = self.configured.borrow_mut();
        for stack in stacks {
            if configured.iter().all(|(_, known)| *known != stack) {
                configured.push((file.into(), stack));
            }
        }
    }
}

impl IfUnreadable {
    /// The warning, if the sweep goes on.
    fn outcome(self, source: &str, error: &Error) -> Result<String, Error> {
        let why = format!("the holds of the stack that {source} names cannot be read");
        let outcome = match self {
            IfUnreadable::Warn => {
                "this plan may show held scratch as due, and --delete would be refused without --no-stack"
            }
            IfUnreadable::Ignore => "they do not bind this sweep",
            IfUnreadable::Refuse => {
                let fix = "To delete whatever it may hold, add --no-stack";
                return Err(Error::Failed(format!("nothing is deleted, since {why}: {error}. {fix}")));
            }
        };
        Ok(format!("{why}, so {outcome}: {error}"))
    }
}

enum Opened {
    Binds(Box<ObeyedStack<DynamoLedger>>),
    /// It has never had any of the sweep's roots.
    Elsewhere {
        table: String,
        serves: String,
    },
}

/// The stack, as far as it bears on the sweep's roots.
async fn open(located: Located, ours: &Roots) -> Result<Opened, Error> {
    let stack = Stack::at(located).await?;
    let read = stack.sites.holders_of(ours).into_iter().map(|name| Holder::read(&stack, name, ours));
    let mut holders = parallel::try_all(AT_ONCE, read).await?;
    let only_root = holders.first().and_then(|holder| holder.roots.first()).filter(|_| stack.sites.entries.is_empty());
    let serves = only_root.map_or("other roots".into(), ToString::to_string);
    holders.retain(|holder| !holder.had.is_empty());
    if holders.is_empty() {
        return Ok(Opened::Elsewhere { table: stack.table, serves });
    }
    // A record that is in no site's root goes to the first.
    holders.sort_by_key(|holder| !holder.is_here);
    let roots: Roots = holders.iter().flat_map(|holder| holder.had.clone()).collect();
    let (mut names, mut watched) = (BTreeSet::new(), roots.clone());
    for holder in holders.iter().filter(|holder| holder.is_here) {
        names.insert(holder.name.clone());
        watched.extend(holder.roots.iter().cloned());
    }
    let last_read = stack.ledger.orders_for(&names, &watched).await?.into();
    let sites = holders.into_iter().map(|holder| holder.site).collect();
    let Stack { table, ledger, .. } = stack;
    Ok(Opened::Binds(ObeyedStack { table, ledger, roots, names, watched, sites, last_read }.into()))
}

/// A site whose controls may have orders on the sweep's roots.
struct Holder {
    name: SiteName,
    /// Those that it has now, or had last.
    roots: Roots,
    /// Those of the sweep's roots that it has, or once had.
    had: Roots,
    /// It is on one of the sweep's roots now, or may be.
    is_here: bool,
    site: ObeyedSite<DynamoLedger>,
}

impl Holder {
    async fn read(stack: &Stack, name: SiteName, ours: &Roots) -> Result<Self, Error> {
        let (ledger, is_served) = (stack.ledger.of_site(&name), stack.serves(&name));
        let controls = ledger.controls().await?;
        let is_broken = stack.fleet.as_ref().is_some_and(|(fleet, _)| matches!(fleet.open(&name), Some(Err(_))));
        let opened = match stack.roots_of(&name).await {
            Ok(opened) => opened,
            // Its orders are readable all the same.
            Err(_) if is_broken || ledger.last_swept_root().await?.is_none() => Vec::new(),
            Err(error) => return Err(error.into()),
        };
        let mut roots: Roots = opened.iter().map(|one| one.site.scope.root.clone()).collect();
        roots.extend(stack.sites.entries.get(&name).into_iter().flat_map(|entry| entry.roots.clone()));
        if is_served && roots.is_empty() {
            // It can be paused before its first sweep, and may then be on any root.
            roots.clone_from(ours);
        }
        let mut ever = roots.clone();
        ever.extend(stack.sites.roots_ever(&name).cloned());
        ever.extend(controls.left.into_iter().map(|left| left.root));
        ever.extend(controls.roots.unwrap_or_default());
        let had = ours.iter().filter(|root| overlaps_any(root, &ever)).cloned().collect();
        let is_here = is_served && roots.iter().any(|root| overlaps_any(root, ours));
        let near = opened.into_iter().filter(|one| overlaps_any(&one.site.scope.root, ours));
        let site = ObeyedSite::new(ledger, near.map(|one| (one.site, one.ledger)).collect());
        Ok(Self { name, roots, had, is_here, site })
    }
}
