//! `sites apply` and `sites show`. Neither contacts a coordinator.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use crate::cli::confirm::{Change, Prompt, agrees};
use crate::cli::exit::Status;
use crate::cli::flags::reason::ReasonArg;
use crate::cli::flags::stack::{StackArgs, StackChoice};
use crate::cli::output::{Render, labelled, show};
use crate::domain::error::Error;
use crate::domain::text::{Escaped, count};
use crate::site::Mode;
use crate::site::commands::command;
use crate::site::fleet::SiteEntry;
use crate::site::name::SiteName;
use crate::stack::sites::{SiteChange, SitesUpdate};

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
    /// Show the change, and make none
    #[arg(long)]
    dry_run: bool,
    /// Let this site go on deleting although its roots or its engine have changed; may be repeated
    #[arg(long, value_name = "SITE")]
    confirm: Vec<SiteName>,
    #[command(flatten)]
    why: ReasonArg,
    #[command(flatten)]
    stack: StackChoice,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(command: Command) -> Result<Status, Error> {
    match command {
        Command::Apply(args) => apply(args).await?,
        Command::Show(args) => print(args).await?,
    }
    Ok(Status::Done)
}

#[derive(Serialize)]
struct Applied {
    changes: Vec<SiteChange>,
    notes: Vec<String>,
    /// It has been written.
    changed: bool,
    dry_run: bool,
    /// The file differs from the one that was last applied.
    #[serde(skip)]
    is_new: bool,
    /// How many the stack has now, besides its own `default`.
    sites: usize,
}

async fn apply(args: ApplyArgs) -> Result<(), Error> {
    let mut update = SitesUpdate::plan(args.stack.locate().await?, &args.file).await?;
    for name in &args.confirm {
        let unknown = || Error::Usage(format!("--confirm {name} is no site of this file: correct it"));
        update.fleet.sites.entries.get_mut(name).ok_or_else(unknown)?.is_unconfirmed = false;
    }
    let shown = Applied::of(&update, args.dry_run);
    Prompt { yes: args.yes || args.dry_run, json: args.json }.show_then_ask(&shown)?;
    if !shown.changed {
        return show(&shown, args.json);
    }
    if !args.yes {
        for (name, entry) in update.fleet.sites.entries.iter_mut().filter(|(_, entry)| entry.is_unconfirmed) {
            entry.is_unconfirmed = !agrees(&format!("Let {name} delete at once, with no dry run?"));
        }
    }
    update.save().await?;
    let printed = show(&Applied::of(&update, args.dry_run), args.json);
    update.record(args.why.text()).await;
    printed
}

impl Applied {
    fn of(update: &SitesUpdate, dry_run: bool) -> Self {
        let (sites, is_new) = (update.fleet.sites.entries.len(), !update.is_empty());
        Self { changes: update.changes(), notes: update.notes(), changed: is_new && !dry_run, dry_run, is_new, sites }
    }
}

impl Change for Applied {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()> {
        for SiteChange { name, action, mode, details } in &self.changes {
            let mode = match mode {
                Some(Mode::Delete) => ", which DELETES",
                Some(Mode::DryRun) => ", a dry run",
                None => "",
            };
            writeln!(out, "{:<8}{name}{mode}", action.to_uppercase())?;
            details.iter().try_for_each(|line| labelled(out, "          ", line))?;
        }
        if self.is_new && self.changes.is_empty() {
            writeln!(out, "Only the file's text changes.")?;
        }
        self.notes.iter().try_for_each(|note| labelled(out, "", note))
    }

    fn is_empty(&self) -> bool {
        !self.is_new
    }
}

impl Render for Applied {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        let sites = count(self.sites as u64, "site", "sites");
        if !self.is_new {
            return writeln!(out, "Nothing to change in the {sites}.");
        }
        if self.dry_run {
            return writeln!(out, "This is a dry run, so nothing was changed. The stack would have {sites}.");
        }
        writeln!(out, "Applied {sites}. The stack follows within a minute: see {}.", command("status"))
    }
}

#[derive(Serialize)]
struct Shown {
    /// As it was applied.
    file: String,
    sites: BTreeMap<SiteName, SiteEntry>,
}

async fn print(args: StackArgs) -> Result<(), Error> {
    let mut sites = args.open().await?.sites;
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
