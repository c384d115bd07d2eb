//! The flags of `sweep`, and what they say of a site and of its cluster.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;
use jiff::Timestamp;

use crate::cli::flags::access::AccessArgs;
use crate::cli::flags::reason::ReasonArg;
use crate::cli::flags::stack::StackChoice;
use crate::domain::BadInput;
use crate::domain::allowance::parse_size;
use crate::domain::input::running;
use crate::domain::liveness::{OperatorClaims, RunningFile};
use crate::domain::price::Price;
use crate::domain::time::parse_duration;
use crate::engine::manual;
use crate::engine::registry::Engine;
use crate::site::name::SiteName;
use crate::site::{Description, Mode, input};
use crate::stack::find::table_name;
use crate::stack::obey::{Finder, IfUnreadable};

const LARGEST_LIST: u64 = 16 << 20;

const EVIDENCE: &str = "Evidence (at least one)";
const TUNING: &str = "Tuning";
const CONTROL: &str = "Change control";
const ENGINES: &str = "Other engines";

const EXAMPLES: &str = "\
Examples:
  Ask the cluster what runs, and show what could be freed:
    scratch-reaper sweep s3a://bucket/scratch --coordinator impala-1
  The same for the root that the coordinator names, and as a page too:
    scratch-reaper sweep --coordinator impala-1 --html plan.html
  Free everything but the scratch of the queries in a file:
    scratch-reaper sweep s3a://bucket/scratch --running ids.txt --delete
  Free what one dead host left:
    scratch-reaper sweep s3a://bucket/scratch --dead-host worker-7.example.com --delete
  Free everything, once the cluster is down:
    scratch-reaper sweep s3a://bucket/scratch --cluster-stopped --delete
  Have a plan approved, then delete no more than it says:
    scratch-reaper sweep s3a://bucket/scratch --coordinator impala-1 --json > plan.json
    scratch-reaper sweep s3a://bucket/scratch --coordinator impala-1 \\
      --only plan.json --audit audit.jsonl --delete
  See what could be freed in every site of a sites file:
    scratch-reaper sweep --sites sites.toml
  Keep pruning a Doris backend's empty spill directories:
    scratch-reaper sweep file:///d1/spill,file:///d2/spill --engine doris \\
      --coordinator http://fe-1:8030 --every 5m --delete

AWS settings come from the standard environment and profiles: AWS_PROFILE, AWS_REGION, AWS_ENDPOINT_URL.

Exit status: 0 done; 1 could not run, and deleted nothing; 2 wrong usage; 3 ran, but a census was incomplete,
a query's end was not confirmed, a delete failed or was broken off, or the report was lost.";

#[derive(Clone, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Impala's scratch_dirs, as it is; for another engine or a layout, the roots, comma-separated
    /// [default: what the Impala coordinator names]
    #[arg(value_name = "PATH")]
    pub scratch_dirs: Option<String>,

    /// Sweep each site of this file; with --delete, those whose mode is delete
    #[arg(long, value_name = "FILE", conflicts_with_all = ["scratch_dirs", "coordinator", "engine", "layout", "files"])]
    pub sites: Option<PathBuf>,

    /// Only this site of the file; may be repeated
    #[arg(long, value_name = "NAME", requires = "sites")]
    pub site: Vec<SiteName>,

    /// Delete. Without this, only show the plan
    #[arg(long)]
    pub delete: bool,

    /// Only show the plan, as is the default
    #[arg(long, alias = "dryrun", conflicts_with = "delete")]
    pub dry_run: bool,

    /// Print one JSON object, with every prefix
    #[arg(long)]
    pub json: bool,

    /// Also write the plan or the result as a page that needs no other file
    #[arg(long, value_name = "FILE", conflicts_with = "every")]
    pub html: Option<PathBuf>,

    /// What storage costs, in dollars for each GB and month
    #[arg(long, value_name = "DOLLARS", default_value_t)]
    pub price: Price,

    /// Ask this coordinator, and all that it lists, which queries run: host, host:port or a page's URL
    #[arg(long, help_heading = EVIDENCE, value_name = "URL")]
    pub coordinator: Vec<String>,

    /// The ids of all running queries are in this file; - is standard input
    #[arg(long, help_heading = EVIDENCE, value_name = "FILE")]
    pub running: Option<PathBuf>,

    /// This host is dead; spell it as the keys do. A daemon's id, such as the end of a Trino's query ids, names one process
    #[arg(long, help_heading = EVIDENCE, value_name = "NAME", value_delimiter = ',')]
    pub dead_host: Vec<String>,

    /// Every daemon that uses this path is stopped
    #[arg(long, help_heading = EVIDENCE)]
    pub cluster_stopped: bool,

    /// Keep whatever was written this recently [default: 5m]
    #[arg(long, help_heading = TUNING, value_name = "DURATION", value_parser = parse_duration)]
    pub query_grace: Option<Duration>,

    /// Without proof that its query has ended, keep scratch until nothing was written for it for this long [default: 24h]
    #[arg(long, help_heading = TUNING, value_name = "DURATION", value_parser = parse_duration)]
    pub orphan_age: Option<Duration>,

    /// Keys a second; 0 is unlimited [default: 2000]
    #[arg(long, help_heading = TUNING, value_name = "N")]
    pub max_delete_rate: Option<u32>,

    /// In a versioned bucket, leave the versions behind delete markers; they are still billed
    #[arg(long, help_heading = TUNING)]
    pub keep_versions: bool,

    /// Delete only what this saved --json plan would, as far as it is still eligible and has not been written to
    #[arg(long, help_heading = CONTROL, value_name = "PLAN")]
    pub only: Option<PathBuf>,

    /// Refuse a run that would delete more than this in all its sites and roots, such as 500GiB
    #[arg(long, help_heading = CONTROL, value_name = "SIZE", value_parser = parse_size)]
    pub max_delete_bytes: Option<u64>,

    /// Obey the holds and the pause of the stack with this TableName, and add to its history [env: SCRATCH_REAPER_TABLE]
    #[arg(long, help_heading = CONTROL, value_parser = table_name)]
    pub table: Option<String>,

    /// The same, for the stack of this name [default: each that ./samconfig.toml, .yaml or .yml names]
    #[arg(long, help_heading = CONTROL, value_name = "NAME", conflicts_with = "table")]
    pub stack: Option<String>,

    /// Delete even if a stack is named and its holds cannot be read. Those that can be read still bind
    #[arg(long, help_heading = CONTROL)]
    pub no_stack: bool,

    /// Append a line of JSON to this file before each delete
    #[arg(long, help_heading = CONTROL, value_name = "FILE")]
    pub audit: Option<PathBuf>,

    #[command(flatten, next_help_heading = CONTROL)]
    pub why: ReasonArg,

    /// Whose scratch it is
    #[arg(
        long,
        help_heading = ENGINES,
        value_parser = PossibleValuesParser::new(Engine::names()),
        ignore_case = true,
        default_value = "impala"
    )]
    pub engine: String,

    /// Matches a query's directory below the root; ends in /, with the groups query and, optionally, host and daemon
    #[arg(long, help_heading = ENGINES, value_name = "REGEX")]
    pub layout: Option<String>,

    /// Needed with --layout on S3: matches the whole of each key below a query's directory; any other key keeps that directory
    #[arg(long, help_heading = ENGINES, value_name = "REGEX")]
    pub files: Option<String>,

    /// Keep running, and sweep this often; the only evidence that stays fresh is --coordinator
    #[arg(long, help_heading = ENGINES, value_name = "DURATION", value_parser = parse_duration)]
    pub every: Option<Duration>,

    #[command(flatten)]
    pub access: AccessArgs,
}

impl Args {
    /// `--max-delete-bytes` is no part of it, since that is for all sites together.
    pub fn description(&self) -> Description {
        Description {
            coordinators: (!self.coordinator.is_empty()).then(|| self.coordinator.clone()),
            // `--delete` only lets a site do what its own mode says.
            mode: (!self.delete).then_some(Mode::DryRun),
            query_grace: self.query_grace,
            orphan_age: self.orphan_age,
            max_delete_rate: self.max_delete_rate,
            keep_versions: self.keep_versions.then_some(true),
            ..Description::default()
        }
    }

    pub fn has_claims(&self) -> bool {
        self.running.is_some() || !self.dead_host.is_empty() || self.cluster_stopped
    }

    /// Refuses flags that make no sense together.
    pub fn check(&self) -> Result<(), BadInput> {
        let real = |path: &Option<PathBuf>| path.as_ref()?.canonicalize().ok().filter(|path| path.is_file());
        let problem = if self.has_claims() && self.every.is_some() {
            "--running, --dead-host and --cluster-stopped are true only now, so --every cannot repeat them: use --coordinator"
        } else if self.running.is_some() && self.running == self.only {
            "--running and --only need a file each"
        } else if real(&self.audit).is_some_and(|audit| [real(&self.running), real(&self.only)].contains(&Some(audit)))
        {
            "--audit would append to a file that is also read: give it a file of its own"
        } else if self.html.is_some() && [&self.running, &self.only, &self.audit].contains(&&self.html) {
            "--html would replace a file that this sweep needs: give it a file of its own"
        } else {
            return Ok(());
        };
        Err(BadInput(problem.into()))
    }

    pub fn claims(&self, engine: &Engine, started: Timestamp) -> Result<OperatorClaims, BadInput> {
        let mut running = None;
        if let Some(path) = &self.running {
            let file = input::read("--running", path, LARGEST_LIST)?;
            let queries = running::parse(&file.bytes, &*engine.layout);
            let queries = queries.map_err(|why| input::refuse("--running", path, why))?;
            running = Some(RunningFile { queries, saved: file.saved.or(started) });
        }
        manual::claims(engine, running, &self.dead_host, self.cluster_stopped)
    }

    pub fn stack_finder(&self) -> Finder {
        Finder::new(StackChoice { stack: self.stack.clone(), table: self.table.clone() }.given())
    }

    pub fn if_holds_are_unreadable(&self, mode: Mode) -> IfUnreadable {
        match mode {
            _ if self.no_stack => IfUnreadable::Ignore,
            Mode::Delete => IfUnreadable::Refuse,
            Mode::DryRun => IfUnreadable::Warn,
        }
    }
}
