//! `init`: writes the files of a new stack, and prints the commands that lead from them to its first delete.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use self::samconfig::{Template, default_name, stack_name};
use self::steps::Steps;
use self::subject::Subject;
use crate::cli::exit::Status;
use crate::cli::flags::site::SiteArgs;
use crate::cli::output::{Render, labelled, show, table};
use crate::domain::error::Error;
use crate::domain::text::{Escaped, some_of};
use crate::parallel::{self, AT_ONCE};
use crate::site::name::SiteName;
use crate::stack::sample::BucketSetup;

mod samconfig;
mod secret;
mod steps;
mod subject;

const FILE: &str = "samconfig.toml";
const SITES: &str = "sites.toml";
const LOGINS: &str = "logins.json";
/// sam reads these only where there is no samconfig.toml.
const OTHER_FILES: [&str; 2] = ["samconfig.yaml", "samconfig.yml"];

#[derive(clap::Args)]
pub struct Args {
    /// Make the stack for the sites of this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["scratch_dirs", "coordinator", "engine", "layout", "files"])]
    sites: Option<PathBuf>,

    /// The stack's name [default: made from the bucket and the path]
    #[arg(long, value_name = "NAME", value_parser = stack_name)]
    stack_name: Option<String>,

    /// How the bucket's events reach the stack [default: notification if the bucket allows it, else eventbridge]
    #[arg(long, value_name = "ROUTE", value_parser = ["eventbridge", "notification", "none"])]
    events: Option<String>,

    /// Replace an existing samconfig.toml or sites.toml
    #[arg(long)]
    force: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    site: SiteArgs,
}

#[derive(Serialize)]
struct Written {
    file: &'static str,
    /// With that one.
    files: Vec<&'static str>,
    stack_name: String,
    /// A fleet has the two below instead.
    root: Option<String>,
    scratch_roots: Option<String>,
    sites: Vec<WrittenSite>,
    events: String,
    /// A release's. `None` where `sam build` must run first.
    template: Option<String>,
    notes: Vec<String>,
    next: Vec<String>,
    /// What ends the dry run.
    to_delete: Vec<String>,
}

#[derive(Serialize)]
struct WrittenSite {
    name: SiteName,
    roots: Vec<String>,
    coordinators: Vec<String>,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    for file in [FILE].into_iter().chain(OTHER_FILES) {
        check_is_new(file, args.force)?;
    }
    let subject = match &args.sites {
        Some(path) => Subject::of_file(path)?,
        None => Subject::of_flags(&args.site).await?,
    };
    let stack_name = args.stack_name.clone().unwrap_or_else(|| default_name(&subject.roots()));
    let setup = read_buckets(&subject).await?;
    let events =
        args.events.as_deref().unwrap_or(if setup.obstacle.is_some() { "eventbridge" } else { "notification" });
    let template = Template::find();
    let config = samconfig::text(&stack_name, setup.region.as_deref(), template.built(), &subject.parameters(events)?)?;

    let mut files = Vec::new();
    if let Subject::Fleet { file, .. } = &subject
        && !args.sites.as_deref().is_some_and(|given| is_same_file(given, SITES.as_ref()))
    {
        check_is_new(SITES, args.force)?;
        files.push((SITES, file.text.clone()));
    }
    // One that exists may have been filled in, so not even --force replaces it.
    let access = &args.site.access;
    let secret = if access.logins()?.is_some() { None } else { secret::draft(&subject, access)? };
    let has_draft = secret.is_some();
    files.extend(secret.filter(|_| !exists(LOGINS)).map(|json| (LOGINS, json)));
    // Last, so that a failure leaves no sign of a stack.
    files.push((FILE, config));
    for (name, text) in &files {
        write(name, text, args.force).map_err(|error| Error::Failed(format!("cannot write {name} here: {error}")))?;
    }

    let logins = match &access.logins {
        Some(path) => Some(path.as_path()),
        None => has_draft.then(|| Path::new(LOGINS)),
    };
    let has_login = access.logins.is_some() || secret::given_login(access)?.is_some();
    let steps = Steps {
        args: &args,
        subject: &subject,
        setup: &setup,
        stack_name: &stack_name,
        events,
        template: &template,
        logins,
        has_login,
    };
    let (notes, next, to_delete) = (steps.notes(), steps.next(), steps.to_delete());
    let (root, scratch_roots, sites) = match &subject {
        Subject::OneRoot { root, .. } => (Some(root.url()), None, Vec::new()),
        Subject::Fleet { file, allowed_roots } => {
            let sites = file.entries.iter().map(|(name, entry)| WrittenSite {
                name: name.clone(),
                roots: entry.roots.iter().map(|root| root.url()).collect(),
                coordinators: entry.parameters.coordinators().unwrap_or_default(),
            });
            (None, Some(allowed_roots.to_string()), sites.collect())
        }
    };
    let written = Written {
        file: FILE,
        files: files.iter().rev().map(|(name, _)| *name).collect(),
        stack_name,
        root,
        scratch_roots,
        sites,
        events: events.into(),
        template: template.built().map(|path| path.display().to_string()),
        notes,
        next,
        to_delete,
    };
    show(&written, args.json)?;
    Ok(Status::Done)
}

/// What all the buckets say together.
async fn read_buckets(subject: &Subject) -> Result<BucketSetup, Error> {
    let buckets = subject.key_prefixes();
    let all =
        parallel::all(AT_ONCE, buckets.iter().map(|(bucket, paths)| Box::pin(BucketSetup::read(bucket, paths)))).await;
    let places = buckets.keys().zip(&all).filter_map(|(bucket, setup)| Some((setup.region.as_ref()?, bucket)));
    if places.clone().map(|(region, _)| region).collect::<BTreeSet<_>>().len() > 1 {
        let places = some_of(places.map(|(region, bucket)| format!("{bucket} is in {region}")), 6);
        return Err(Error::Failed(format!("a stack serves one region, but {places}: make a stack for each")));
    }
    let together = |first: BucketSetup, next: BucketSetup| BucketSetup {
        obstacle: first.obstacle.or(next.obstacle),
        region: first.region.or(next.region),
        is_elsewhere: first.is_elsewhere || next.is_elsewhere,
    };
    Ok(all.into_iter().reduce(together).unwrap_or_default())
}

fn exists(name: &str) -> bool {
    Path::new(name).symlink_metadata().is_ok()
}

fn check_is_new(name: &str, is_forced: bool) -> Result<(), Error> {
    if is_forced || !exists(name) {
        return Ok(());
    }
    Err(Error::Failed(format!("{name} exists, and may describe a deployed stack: edit it, or add --force")))
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn write(name: &str, text: &str, replace: bool) -> io::Result<()> {
    let first = if replace { format!("{name}.{}", std::process::id()) } else { name.into() };
    // Passwords are going to be written into that one.
    let mode = if name == LOGINS { 0o600 } else { 0o666 };
    let written = OpenOptions::new().write(true).create_new(true).mode(mode).open(&first)?.write_all(text.as_bytes());
    written.and_then(|()| fs::rename(&first, name)).inspect_err(|_| drop(fs::remove_file(&first)))
}

impl Render for Written {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Wrote {}.\n  stack  {}", self.files.join(", "), self.stack_name)?;
        for (label, value) in [("root  ", &self.root), ("within", &self.scratch_roots)] {
            value.iter().try_for_each(|value| writeln!(out, "  {label} {}", Escaped(value)))?;
        }
        writeln!(out, "  events {}", self.events)?;
        if let Some(path) = &self.template {
            writeln!(out, "  from   {}", Escaped(path))?;
        }
        writeln!(out, "  mode   dry-run, with no right to delete\n")?;
        if !self.sites.is_empty() {
            let few = |items: &[String]| some_of(items.iter().map(|item| Escaped(item)), 2);
            let row = |site: &WrittenSite| vec![site.name.to_string(), few(&site.roots), few(&site.coordinators)];
            table(out, &["SITE", "ROOTS", "COORDINATORS"], self.sites.iter().map(row))?;
            writeln!(out)?;
        }
        self.notes.iter().try_for_each(|note| labelled(out, "", note))?;
        writeln!(out, "\nNext:")?;
        self.next.iter().try_for_each(|command| writeln!(out, "  {command}"))?;
        writeln!(out, "\nOnce the dry run shows what you expect, let it delete:")?;
        self.to_delete.iter().try_for_each(|command| writeln!(out, "  {command}"))
    }
}
