//! `init`: writes the `samconfig.toml` of a new stack.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use md5::{Digest, Md5};
use serde::Serialize;

use self::samconfig::FILE;
use crate::cli::exit::Status;
use crate::cli::flags::site::{SiteArgs, ask_once, note_sample, root_of, root_source};
use crate::cli::output::{Render, labelled, show};
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::facts::Facts;
use crate::domain::input::unwrapped;
use crate::domain::prefix::{Root, Scope};
use crate::domain::text::Escaped;
use crate::engine::Cluster;
use crate::engine::registry::Engine;
use crate::site::check_bucket;
use crate::stack::sample::sample;
use crate::web::knox;

mod samconfig;
mod template;

/// sam reads these only where there is no samconfig.toml.
const OTHER_FILES: [&str; 2] = ["samconfig.yaml", "samconfig.yml"];
/// A function's name is the stack's with up to seven characters more, and may have 64.
const LONGEST_NAME: usize = 57;
/// The coordinators may well be out of this machine's reach, and the stack checks them again.
pub const GLANCE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Args {
    /// The stack's name [default: made from the bucket and the path]
    #[arg(long, value_name = "NAME", value_parser = stack_name)]
    stack_name: Option<String>,

    /// How the bucket's events reach the stack [default: notification if the bucket allows it, else eventbridge]
    #[arg(long, value_name = "ROUTE", value_parser = ["eventbridge", "notification", "none"])]
    events: Option<String>,

    /// Replace an existing samconfig.toml
    #[arg(long)]
    force: bool,

    /// Print one JSON object
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    site: SiteArgs,
}

fn stack_name(name: &str) -> Result<String, BadInput> {
    let fits = name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let rule = || BadInput(format!("use at most {LONGEST_NAME} letters, digits and hyphens, starting with a letter"));
    fits.then(|| name.into()).ok_or_else(rule)
}

/// Each root gets its own, since deploying under a name that is taken would update that stack.
fn default_name(root: &Root) -> String {
    let place = format!("{}/{}", root.bucket().unwrap_or_default(), root.path().trim_end_matches("impala-scratch/"));
    let words: Vec<&str> = place.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let start: String = format!("scratch-reaper-{}", words.join("-")).chars().take(LONGEST_NAME - 7).collect();
    let digest: String = Md5::digest(root.url()).iter().take(3).map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{digest}", start.trim_end_matches('-'))
}

#[derive(Serialize)]
struct Written {
    file: &'static str,
    stack_name: String,
    root: String,
    events: String,
    /// A release's. `None` where `sam build` must run first.
    template: Option<String>,
    notes: Vec<String>,
    next: Vec<&'static str>,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let mut existing = [FILE].into_iter().chain(OTHER_FILES).filter(|file| Path::new(file).symlink_metadata().is_ok());
    if let Some(file) = existing.next().filter(|_| !args.force) {
        return Err(Error::Failed(format!(
            "{file} exists, and may describe a deployed stack: edit it, or add --force"
        )));
    }
    let engine = args.site.engine()?;
    let cluster = args.site.cluster(&engine)?;
    let coordinators = coordinators(&args.site.coordinator)?;
    let root = match args.site.given_root(&engine)? {
        Some(root) => root,
        None => root_of(root_source(cluster.as_deref(), &engine)?).await?,
    };
    let stack_name = args.stack_name.clone().unwrap_or_else(|| default_name(&root));
    let bucket = root.bucket().unwrap_or_default();
    check_bucket(bucket)?;
    let mut parameters = vec![("ScratchBucket", bucket), ("ScratchPath", path(&root, &engine)?)];
    let glimpse = Box::pin(crate::stack::bucket_info::glimpse(&root)).await;
    let events = args.events.as_deref().unwrap_or(glimpse.route);
    parameters.extend([("Coordinators", &*coordinators), ("Mode", "dry-run"), ("Events", events)]);
    parameters.extend(
        [("Engine", engine.name)].into_iter().chain(args.site.layout.as_deref().map(|regex| ("Layout", regex))),
    );
    parameters.extend(args.site.files.as_deref().map(|regex| ("Files", regex)));
    let template = template::find();
    let text = samconfig::text(&stack_name, glimpse.region.as_deref(), template.file(), &parameters)?;
    if let Some(cluster) = cluster.filter(|_| args.site.scratch_dirs.is_some() && engine.name == "impala") {
        refuse_another_cluster(&*cluster, &engine, &root).await?;
    }
    samconfig::write(&text, args.force).map_err(|error| Error::Failed(format!("cannot write {FILE} here: {error}")))?;

    let mut next = Vec::from_iter(template.file().is_none().then_some("sam build").into_iter().chain(["sam deploy"]));
    next.extend((events != "none").then_some("scratch-reaper events enable"));
    next.extend(["scratch-reaper doctor --canary", "scratch-reaper status"]);
    let mut notes = vec![match glimpse.region {
        Some(region) if glimpse.is_elsewhere => format!(
            "The bucket is in {region}, and so will the stack be: set AWS_REGION={region} for the other commands."
        ),
        Some(_) => "Deploy in the bucket's account.".into(),
        None => "Deploy in the bucket's account and region.".into(),
    }];
    notes.extend(glimpse.route_note.filter(|_| args.events.is_none()));
    notes.extend(other_notes(&coordinators).into_iter().chain(template.note()));
    let template = template.file().map(|path| path.display().to_string());
    let written = Written { file: FILE, stack_name, root: root.url(), events: events.into(), template, notes, next };
    show(&written, args.json)?;
    Ok(Status::Done)
}

/// Only Impala says where it spills. A member's own keys under the root outweigh its settings.
async fn refuse_another_cluster(cluster: &dyn Cluster, engine: &Engine, root: &Root) -> Result<(), Error> {
    let scope = Scope { root: root.clone(), layout: engine.layout.clone() };
    let Ok((mut facts, settings)) = tokio::time::timeout(GLANCE, ask_once(cluster, engine, Some(&scope))).await else {
        return Ok(());
    };
    let doubt = |facts: &Facts| {
        facts.census(root, &settings, facts.read_at).clusters().iter().find(|one| one.is_contradicted())?.doubt(root)
    };
    if doubt(&facts).is_some()
        && let Ok(found) = Box::pin(sample(&crate::aws::config().await, &scope)).await
    {
        note_sample(&mut facts, root, &found.rows, &settings);
    }
    let fix =
        "leave the directory out to take the cluster's own, or give the coordinators of the cluster that spills there";
    doubt(&facts).map_or(Ok(()), |doubt| Err(Error::Failed(format!("{doubt}: {fix}"))))
}

fn coordinators(given: &[String]) -> Result<String, BadInput> {
    let urls: Vec<&str> = given.iter().map(|url| unwrapped(url)).collect();
    if urls.iter().any(|url| url.contains('@')) {
        let fix = "set SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD here, and CoordinatorSecret for the stack";
        return Err(BadInput(format!("a coordinator's URL has a login, which must not be written to {FILE}: {fix}")));
    }
    Ok(urls.into_iter().map(knox::without_tokens).collect::<Vec<_>>().join(","))
}

fn path<'r>(root: &'r Root, engine: &Engine) -> Result<&'r str, BadInput> {
    let whole = root.path().trim_end_matches('/');
    let path = engine.subdirectory.and_then(|name| whole.strip_suffix(name)).unwrap_or(whole).trim_end_matches('/');
    if path.contains(['*', '?', '$', ':', ',']) || path.trim() != path {
        return Err(BadInput(format!(
            "the stack cannot be limited to `{}`: its path may have none of * ? $ : , and no space at its ends, \
             so use another path, or `scratch-reaper sweep`",
            Escaped(path)
        )));
    }
    Ok(path)
}

fn other_notes(coordinators: &str) -> Vec<String> {
    let mut notes = Vec::new();
    if coordinators.is_empty() {
        notes.push("No coordinator is set, so nothing is freed until `scratch-reaper heartbeat` runs beside each one.");
    } else {
        notes.push(
            "For a private network add SubnetIds and SecurityGroupIds, and for a login or TLS CoordinatorSecret.",
        );
    }
    if ["localhost", "127.0.0.1", "[::1]"].iter().any(|name| coordinators.contains(name)) {
        notes.push("A coordinator's address is this machine's own: change it to one that a Lambda function can reach.");
    }
    notes.into_iter().map(Into::into).collect()
}

impl Render for Written {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Wrote {}.", self.file)?;
        writeln!(out, "  stack  {}\n  root   {}", self.stack_name, Escaped(&self.root))?;
        writeln!(out, "  events {}", self.events)?;
        self.template.iter().try_for_each(|path| writeln!(out, "  from   {}", Escaped(path)))?;
        writeln!(out, "  mode   dry-run, with no right to delete\n")?;
        self.notes.iter().try_for_each(|note| labelled(out, "", note))?;
        writeln!(out, "\nNext:")?;
        self.next.iter().try_for_each(|command| writeln!(out, "  {command}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_that_look_alike_get_valid_names_of_their_own() {
        let long = "x".repeat(80);
        let paths = ["a/b", "a-b", "é", &format!("{long}/1"), &format!("{long}/2")];
        let names = paths.map(|path| stack_name(&default_name(&Root::s3("my.lake", path).unwrap())).unwrap());
        assert!(names[0].starts_with("scratch-reaper-my-lake-a-b-"));
        assert_eq!(std::collections::BTreeSet::from(names).len(), paths.len());
    }

    #[test]
    fn only_a_gateways_part_of_a_query_string_is_kept() {
        let given = ["http://c1:25000/queries?json&token=s3cret", " https://gw/x/impalaui/?host=c2&t=1&port=25000"];
        let written = coordinators(&given.map(Into::into)).unwrap();
        assert_eq!(written, "http://c1:25000/queries,https://gw/x/impalaui/?host=c2&port=25000");
    }
}
