//! The flags of `sweep`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::PossibleValuesParser;

use crate::cli::flags::access::AccessArgs;
use crate::cli::flags::reason::ReasonArg;
use crate::cli::flags::stack::{StackChoice, table_name};
use crate::domain::allowance::parse_size;
use crate::domain::price::Price;
use crate::domain::time::parse_duration;
use crate::engine::registry::Engine;
use crate::site::Options;
use crate::site::name::SiteName;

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

#[derive(Debug, Clone, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Impala's scratch_dirs, as it is; for another engine or a layout, the roots, comma-separated
    /// [default: what the Impala coordinator names]
    pub scratch_dirs: Option<String>,

    /// Sweep each site of this file; with --delete, those whose mode is delete
    #[arg(long, value_name = "FILE", conflicts_with_all = ["scratch_dirs", "coordinator", "engine", "layout", "files", "every"])]
    pub sites: Option<PathBuf>,

    /// Only this site of the file; may be repeated
    #[arg(long, value_name = "NAME", requires = "sites")]
    pub site: Vec<SiteName>,

    /// A site's own setting, which no flag has.
    #[arg(skip)]
    pub private_scratch: Option<bool>,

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

    /// Keep whatever was written this recently
    #[arg(long, help_heading = TUNING, value_name = "DURATION", value_parser = parse_duration, default_value = "5m")]
    pub query_grace: Duration,

    /// Without proof that its query has ended, keep scratch until nothing was written for it for this long
    #[arg(long, help_heading = TUNING, value_name = "DURATION", value_parser = parse_duration, default_value = "24h")]
    pub orphan_age: Duration,

    /// Keys a second; 0 is unlimited
    #[arg(long, help_heading = TUNING, value_name = "N", default_value_t = Options::default().max_delete_rate)]
    pub max_delete_rate: u32,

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
    pub fn stack_choice(&self) -> StackChoice {
        StackChoice { stack: self.stack.clone(), table: self.table.clone() }
    }
}
