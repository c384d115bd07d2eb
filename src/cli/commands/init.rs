//! `init`: writes the `samconfig.toml` of a new stack.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use serde::Serialize;

use crate::cli::exit::Status;
use crate::cli::flags::site::SiteArgs;
use crate::cli::output::{Render, labelled, show};
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::input::unwrapped;
use crate::domain::prefix::Root;
use crate::domain::text::{Escaped, is_unprintable};
use crate::engine::registry::Engine;
use crate::site::{check_bucket, roots};
use crate::stack::notifications::cost;
use crate::stack::sample::{BucketSetup, other_cluster};
use crate::web::knox;

const FILE: &str = "samconfig.toml";
const TEMPLATE: &str = "template.yaml";
/// Where an archive and a wheel have the template, from the command's directory.
const PLACES: [&str; 2] = [".", "../share/scratch-reaper"];
/// sam reads these only where there is no samconfig.toml.
const OTHER_FILES: [&str; 2] = ["samconfig.yaml", "samconfig.yml"];
/// A function's name is the stack's with up to seven characters more, and may have 64.
const LONGEST_NAME: usize = 57;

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
        None => roots::named_by(roots::source(cluster.as_deref(), &engine)?).await?,
    };
    let stack_name = args.stack_name.clone().unwrap_or_else(|| default_name(&root));
    let bucket = root.bucket().unwrap_or_default();
    check_bucket(bucket)?;
    let path = path(&root, &engine)?;
    let setup = Box::pin(BucketSetup::read(&root)).await;
    let events =
        args.events.as_deref().unwrap_or(if setup.obstacle.is_some() { "eventbridge" } else { "notification" });
    let mut parameters = vec![
        ("ScratchBucket", bucket),
        ("ScratchPath", path),
        ("Coordinators", &coordinators),
        ("Mode", "dry-run"),
        ("Events", events),
        ("Engine", engine.name),
    ];
    parameters.extend(engine.layout_pattern.as_deref().map(|regex| ("Layout", regex)));
    parameters.extend(engine.files_pattern.as_deref().map(|regex| ("Files", regex)));
    let template = Template::find();
    let text = samconfig(&stack_name, setup.region.as_deref(), template.built(), &parameters)?;
    // Only Impala says where it spills.
    if let Some(cluster) = cluster.filter(|_| args.site.scratch_dirs.is_some() && engine.name == "impala")
        && let Some(doubt) = other_cluster(&*cluster, &engine, &root).await
    {
        let fix = "leave the directory out to take the cluster's own, or give the coordinators of the cluster that spills there";
        return Err(Error::Failed(format!("{doubt}: {fix}")));
    }
    write(&text, args.force).map_err(|error| Error::Failed(format!("cannot write {FILE} here: {error}")))?;

    let mut next = Vec::from_iter(template.built().is_none().then_some("sam build"));
    next.push("sam deploy");
    next.extend((events != "none").then_some("scratch-reaper events enable"));
    next.extend(["scratch-reaper doctor --canary", "scratch-reaper status"]);
    let notes = notes(&args, &setup, events, &coordinators, &template);
    let template = template.built().map(|path| path.display().to_string());
    let written = Written { file: FILE, stack_name, root: root.url(), events: events.into(), template, notes, next };
    show(&written, args.json)?;
    Ok(Status::Done)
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

fn notes(args: &Args, setup: &BucketSetup, events: &str, coordinators: &str, template: &Template) -> Vec<String> {
    let mut notes = vec![match &setup.region {
        Some(region) if setup.is_elsewhere => format!(
            "The bucket is in {region}, and so will the stack be: set AWS_REGION={region} for the other commands."
        ),
        Some(_) => "Deploy in the bucket's account.".into(),
        None => "Deploy in the bucket's account and region.".into(),
    }];
    if let (None, Some(obstacle)) = (&args.events, &setup.obstacle) {
        notes.push(format!("Events is eventbridge, since {obstacle}."));
    }
    notes.push(cost::of_route(events));
    let reach = match coordinators {
        "" => "No coordinator is set, so nothing is freed until `scratch-reaper heartbeat` runs beside each one.",
        _ => "For a private network add SubnetIds and SecurityGroupIds, and for a login or TLS CoordinatorSecret.",
    };
    notes.push(reach.into());
    if ["localhost", "127.0.0.1", "[::1]"].iter().any(|name| coordinators.contains(name)) {
        let note = "A coordinator's address is this machine's own: change it to one that a Lambda function can reach.";
        notes.push(note.into());
    }
    if let Template::Missing = template {
        let is_anothers = Path::new(TEMPLATE).exists();
        let here =
            if is_anothers { "The template.yaml here is another project's" } else { "There is no template.yaml here" };
        let fix = "move the file to the top of scratch-reaper's source, or run `init` in an unpacked archive";
        notes.push(format!("{here}, and no release lies beside this command: {fix}."));
    }
    notes
}

/// Which one `sam deploy` is to take.
enum Template {
    /// In this directory, and it needs `sam build`.
    Source,
    /// A release's, with the functions' code beside it.
    Built(PathBuf),
    Missing,
}

impl Template {
    /// The one in this directory comes first.
    fn find() -> Self {
        // An installer may have put a link on the path.
        let command = std::env::current_exe().and_then(std::fs::canonicalize).ok();
        let installed =
            command.iter().flat_map(|command| PLACES.map(|place| command.with_file_name(place).join(TEMPLATE)));
        let mut installed = installed.flat_map(std::fs::canonicalize).filter_map(Self::at);
        Self::at(TEMPLATE.into()).or_else(|| installed.find(|found| found.built().is_some())).unwrap_or(Self::Missing)
    }

    /// Another project's is never taken.
    fn at(path: PathBuf) -> Option<Self> {
        let text = std::fs::read_to_string(&path).ok().filter(|text| text.contains("SCRATCH_REAPER_FUNCTION"))?;
        Some(if text.contains("BuildMethod") { Self::Source } else { Self::Built(path) })
    }

    /// For `samconfig.toml`. With it, `sam deploy` also leaves alone whatever was once built in this directory.
    fn built(&self) -> Option<&Path> {
        if let Self::Built(path) = self { Some(path) } else { None }
    }
}

fn samconfig(
    stack_name: &str,
    region: Option<&str>,
    template: Option<&Path>,
    parameters: &[(&str, &str)],
) -> Result<String, BadInput> {
    let line = |&(name, value): &(&str, &str)| Ok(format!("    {},\n", toml::Value::from(sam_override(name, value)?)));
    let overrides: String = parameters.iter().map(line).collect::<Result<_, BadInput>>()?;
    let region = region.map(|region| format!("region = {}\n", toml::Value::from(region))).unwrap_or_default();
    let template = template.map(template_file).transpose()?.unwrap_or_default();
    Ok(format!(
        "# docs/reference/parameters.md has the other parameters. One that is taken out of here keeps its deployed value.\n\
         version = 0.1\n\n\
         [default.global.parameters]\n\
         stack_name = \"{stack_name}\"\n{region}\n\
         [default.deploy.parameters]\n{template}\
         capabilities = \"CAPABILITY_IAM\"\n\
         resolve_s3 = true\n\
         parameter_overrides = [\n{overrides}]\n"
    ))
}

fn template_file(path: &Path) -> Result<String, BadInput> {
    let shown = path.to_string_lossy();
    let not_text = || BadInput(format!("the path `{}` is not UTF-8: move the release to one that is", Escaped(&shown)));
    let path = toml::Value::from(path.to_str().ok_or_else(not_text)?);
    Ok(format!("# The release that is deployed. To upgrade, this must be the new one's.\ntemplate_file = {path}\n"))
}

/// sam drops a backslash before a space or a quote, and has no way to keep one there.
fn sam_override(name: &str, value: &str) -> Result<String, BadInput> {
    let is_lost = ["\\ ", "\\\"", "\\'", "ParameterKey="].iter().any(|part| value.contains(part));
    if is_lost || value.ends_with('\\') || value.contains(is_unprintable) {
        return Err(BadInput(format!(
            "sam would not pass {name} `{}` on as it is: leave out control characters, and any backslash before a \
             space, a quote or the end",
            Escaped(value)
        )));
    }
    if value.is_empty() || value.contains([' ', '"', '\'', '\\']) {
        return Ok(format!("{name}=\"{}\"", value.replace('"', "\\\"")));
    }
    Ok(format!("{name}={value}"))
}

fn write(text: &str, replace: bool) -> io::Result<()> {
    let first = if replace { format!("{FILE}.{}", std::process::id()) } else { FILE.into() };
    let written = std::fs::File::create_new(&first)?.write_all(text.as_bytes());
    written.and_then(|()| std::fs::rename(&first, FILE)).inspect_err(|_| drop(std::fs::remove_file(&first)))
}

impl Render for Written {
    fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "Wrote {}.", self.file)?;
        writeln!(out, "  stack  {}\n  root   {}", self.stack_name, Escaped(&self.root))?;
        writeln!(out, "  events {}", self.events)?;
        if let Some(path) = &self.template {
            writeln!(out, "  from   {}", Escaped(path))?;
        }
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

    #[test]
    fn a_value_is_quoted_for_sam_and_then_for_toml() {
        let line = |value| sam_override("P", value).map(|text| toml::Value::from(text).to_string());
        assert_eq!(line("a/b").unwrap(), r#""P=a/b""#);
        assert_eq!(line("").unwrap(), r#"'P=""'"#);
        assert_eq!(line(r"(?<query>\d+)/").unwrap(), r#"'P="(?<query>\d+)/"'"#);
        assert_eq!(line(r#"it's" Mode=delete"#).unwrap(), r#"'''P="it's\" Mode=delete"'''"#);
        for lost in ["a\\", "a\\ b", "a\\\" Mode=delete", "a\nb", "ParameterKey=Mode,ParameterValue=delete"] {
            assert!(line(lost).is_err(), "{lost}");
        }
    }
}
