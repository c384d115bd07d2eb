//! `sites apply` and `sites show`. Neither contacts a coordinator.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use self::change::SiteChange;
use crate::cli::confirm::{agrees, confirm};
use crate::cli::exit::Status;
use crate::cli::flags::reason::ReasonArg;
use crate::cli::flags::stack::{Located, StackArgs};
use crate::cli::output::{self, Render, labelled, show};
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::text::{Escaped, count};
use crate::job::journal::Journal;
use crate::ledger::Ledger;
use crate::site::file::SitesFile;
use crate::site::fleet::{Fleet, SiteEntry, Sites};
use crate::site::name::SiteName;
use crate::site::parameters::BadSetting;
use crate::site::stored::StoredStack;
use crate::stack::root::ledger_of;
use crate::stack::{Stack, as_deployed};

mod change;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make the stack serve the sites in this file; it shows the change, and asks
    Apply(ApplyArgs),
    /// Print the file that was last applied
    Show(StackArgs),
}

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// The sites file; - is standard input
    file: PathBuf,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Let this site go on deleting although its roots or its engine have changed; may be repeated
    #[arg(long, value_name = "SITE")]
    confirm: Vec<SiteName>,
    #[command(flatten)]
    why: ReasonArg,
    #[command(flatten)]
    stack: StackArgs,
}

pub async fn run(command: Command) -> Result<Status, Error> {
    match command {
        Command::Apply(args) => apply(args).await,
        Command::Show(args) => print(args).await,
    }
    .map(|()| Status::Done)
}

#[derive(Serialize)]
struct Applied {
    changes: Vec<SiteChange>,
    notes: Vec<String>,
    /// It has been written.
    changed: bool,
    /// How many the stack has now, besides its own `default`.
    sites: usize,
}

async fn apply(args: ApplyArgs) -> Result<(), Error> {
    if args.stack.site.is_some() {
        return Err(Error::Usage("a sites file is applied whole: leave --site out".into()));
    }
    let Located { aws, table } = args.stack.choice.locate().await?;
    let ledger = ledger_of(&aws, &table);
    let (old, stored, journal) =
        futures::try_join!(ledger.load::<Sites>(), ledger.load::<StoredStack>(), ledger.load::<Journal>())?;
    let parameters = as_deployed(&aws, &table).await.unwrap_or(stored.value).parameters;
    if parameters.text("scratch_roots").is_none() {
        let fix = "deploy it with ScratchRoots, such as bucket/*/impala-scratch/, and wait a minute for its next sweep";
        return Err(Error::Failed(format!("the stack has no ScratchRoots, within which its sites must lie: {fix}")));
    }
    let file = SitesFile::read(&args.file, &parameters)?;
    let default_root = journal.value.site.map(|site| site.root);
    let merged = change::merge(&old.value, default_root.as_ref(), &file, Timestamp::now());
    let newer = |why| Error::Failed(format!("this command cannot read the stack's parameters ({why}): upgrade it"));
    let mut fleet = Fleet::new(parameters, merged).map_err(newer)?;
    check(&file, &fleet)?;
    for name in &args.confirm {
        let unknown = || Error::Usage(format!("--confirm {name} is no site of this file: correct it"));
        fleet.sites.entries.get_mut(name).ok_or_else(unknown)?.is_unconfirmed = false;
    }
    let plan = |fleet: &Fleet| Applied {
        changes: change::between(&old.value, fleet),
        notes: change::notes(fleet),
        changed: fleet.sites != old.value,
        sites: fleet.sites.entries.len(),
    };
    let shown = plan(&fleet);
    match args.stack.json {
        true => shown.describe(&mut io::stderr()).unwrap_or_default(),
        false => output::print(|out| shown.describe(out))?,
    }
    if shown.changed && !args.yes {
        confirm()?;
        for (name, entry) in fleet.sites.entries.iter_mut().filter(|(_, entry)| entry.is_unconfirmed) {
            entry.is_unconfirmed = !agrees(&format!("Let {name} delete at once, with no dry run?"));
        }
    }
    if shown.changed && !ledger.save(&fleet.sites, old.revision).await? {
        return Err(Error::Failed(
            "someone changed the sites meanwhile, so nothing was changed: run this again".into(),
        ));
    }
    let applied = plan(&fleet);
    let shown = show(&applied, args.stack.json);
    if applied.changed {
        args.why.record(&aws, &ledger, change::orders(&applied.changes, Timestamp::now())).await;
    }
    shown
}

fn check(file: &SitesFile, fleet: &Fleet) -> Result<(), BadInput> {
    for name in file.entries.keys() {
        if name.is_default() && fleet.default.is_some() {
            let cause = BadInput("the stack's own parameters describe the site of this name: choose another".into());
            return Err(file.refuse_setting(name, BadSetting { key: "name", cause }));
        }
        fleet.open(name).transpose().map_err(|bad| file.refuse_setting(name, bad))?;
    }
    Ok(())
}

impl Applied {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        self.changes.iter().try_for_each(|change| change.describe(out))?;
        if self.changed && self.changes.is_empty() {
            writeln!(out, "Only the file's text changes.")?;
        }
        self.notes.iter().try_for_each(|note| labelled(out, "", note))
    }
}

impl Render for Applied {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let sites = count(self.sites as u64, "site", "sites");
        match self.changed {
            true => writeln!(out, "Applied {sites}. The stack follows within a minute: see `scratch-reaper status`."),
            false => writeln!(out, "Nothing to change in the {sites}."),
        }
    }
}

#[derive(Serialize)]
struct Shown {
    /// As it was applied.
    file: String,
    sites: BTreeMap<SiteName, SiteEntry>,
}

async fn print(args: StackArgs) -> Result<(), Error> {
    let mut sites = Stack::open(&args).await?.sites;
    let mut file = std::mem::take(&mut sites.text);
    if let Some(name) = &args.site {
        sites.entries.retain(|other, _| other == name);
        file = sites.entries.iter().map(|(name, entry)| section(name, entry)).collect();
    }
    show(&Shown { file, sites: sites.entries }, args.json)
}

/// With its defaults filled in.
fn section(name: &SiteName, entry: &SiteEntry) -> String {
    let roots = toml::Value::from(Vec::from_iter(entry.roots.iter().map(|root| root.url())));
    let line = |key| format!("{key} = {}\n", toml::Value::from(entry.parameters.text(key).unwrap_or_default()));
    format!("[site.{name}]\nroots = {roots}\n{}", entry.parameters.keys().map(line).collect::<String>())
}

impl Render for Shown {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.file.is_empty() {
            return writeln!(
                out,
                "# No sites file has this. The stack's own parameters describe the site `default`.\n[site]"
            );
        }
        // Tabs are the only control characters that TOML takes as they are, but comments may hold other unprintables.
        let shown = |line: &str| line.split('\t').map(|part| Escaped(part).to_string()).collect::<Vec<_>>().join("\t");
        self.file.lines().try_for_each(|line| writeln!(out, "{}", shown(line)))
    }
}
