//! `scratch-reaper survey`: finds the scratch in buckets, and says what it costs and what to do next.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use self::json::SurveyJson;
use self::new_file::NewFile;
use self::result::Priced;
use crate::aws;
use crate::cli::exit::Status;
use crate::cli::interrupt::Interrupt;
use crate::cli::logs::BARS;
use crate::cli::output::document::Medium;
use crate::cli::output::page::PageFile;
use crate::cli::output::{conclude, json_line, print};
use crate::domain::error::Error;
use crate::domain::price::Price;
use crate::domain::text::Bytes;
use crate::survey::{Location, Scale, survey};

mod json;
mod lifecycle;
mod new_file;
mod result;
mod sites;
mod verdict;

const DEFAULT_REQUESTS: u64 = 10_000;

const EXAMPLES: &str = "\
Examples:
  Find the scratch in a bucket:
    scratch-reaper survey s3://bucket
  Survey two places, and write a page to pass on:
    scratch-reaper survey s3://bucket-a s3://bucket-b/clusters --html survey.html
  Draft the bucket's lifecycle rules, with a backstop for its scratch:
    scratch-reaper survey s3://bucket --write-lifecycle lifecycle.json
  List every key, also inside tables:
    scratch-reaper survey s3://bucket --deep

AWS settings come from the standard environment and profiles: AWS_PROFILE, AWS_REGION, AWS_ENDPOINT_URL.

Exit status: 0 done; 1 nothing could be listed; 2 wrong usage; 3 ran, but a listing failed, the budget was not \
enough, a path was half a name, or a file could not be written.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to look; a pasted scratch_dirs will do
    #[arg(required = true, value_name = "s3://BUCKET[/PATH]")]
    locations: Vec<String>,

    /// Print one JSON object, with every root
    #[arg(long)]
    json: bool,

    /// Also write a page that needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Draft a sites file, with the coordinators left to fill in; the file must not exist
    #[arg(long, value_name = "FILE")]
    write_sites: Option<PathBuf>,

    /// Write the bucket's lifecycle rules with a backstop for each root where one is safe, and apply nothing; the file must not exist
    #[arg(long, value_name = "FILE")]
    write_lifecycle: Option<PathBuf>,

    /// List every key, also in partitions and among a table's files
    #[arg(long)]
    deep: bool,

    /// Send at most this many requests [default: 10000, and no limit with --deep]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_requests: Option<u64>,

    /// What S3 Standard costs, in dollars for each GB and month
    #[arg(long, value_name = "DOLLARS", default_value_t)]
    price: Price,
}

pub async fn run(args: Args, flags: &aws::Flags) -> Result<Status, Error> {
    // Not read by clap, whose error would echo a login.
    let locations = args.locations.iter().map(|text| Location::all_in(text)).collect::<Result<Vec<_>, _>>()?.concat();
    let files = Vec::from_iter([&args.html, &args.write_sites, &args.write_lifecycle].into_iter().flatten());
    if BTreeSet::from_iter(&files).len() < files.len() {
        return Err(Error::Usage("--html, --write-sites and --write-lifecycle need a file each".into()));
    }
    if args.write_lifecycle.is_some() && locations.windows(2).any(|pair| pair[0].bucket != pair[1].bucket) {
        return Err(Error::Usage(
            "--write-lifecycle writes the rules of one bucket: survey each bucket by itself".into(),
        ));
    }
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let sites_file = args.write_sites.as_deref().map(|path| NewFile::check("--write-sites", path)).transpose()?;
    let rules_file =
        args.write_lifecycle.as_deref().map(|path| NewFile::check("--write-lifecycle", path)).transpose()?;
    let scale =
        Scale { is_deep: args.deep, max_requests: args.max_requests.or((!args.deep).then_some(DEFAULT_REQUESTS)) };

    let (client, interrupt, bar) = (aws::s3_client(&aws::config().await), Interrupt::listen()?, progress_bar());
    let progress = |requests, bytes| {
        bar.set_message(Bytes(bytes).to_string());
        bar.set_position(requests);
    };
    // Boxed, since the SDK's futures nest deeper than the compiler allows.
    let report = Box::pin(survey(&client, &locations, scale, &|| interrupt.has_come(), &progress)).await;
    bar.finish_and_clear();
    let report = report.map_err(|errors| Error::Failed(errors.join("; ")))?;

    let priced = Priced { report: &report, price: args.price, flags };
    let page = page_file.map(|file| file.write(&priced.document(Medium::Page)));
    let sites = sites_file.map(|file| sites::write(&file, report.scratch_and_rest().0, args.price));
    if args.json {
        print(|out| json_line(out, &SurveyJson::new(&priced)))?;
    } else {
        print(|out| priced.document(Medium::Terminal).text(out))?;
    }
    for warning in &report.warnings {
        tracing::warn!("{warning}");
    }
    let rules = rules_file.map(|file| lifecycle::write(&file, &report, flags));
    let mut errors = report.errors.clone();
    errors.extend([page, sites, rules].into_iter().flatten().filter_map(Result::err).map(|error| error.to_string()));
    Ok(conclude(&errors))
}

fn progress_bar() -> ProgressBar {
    let bar = BARS.add(ProgressBar::hidden().with_message(Bytes(0).to_string()));
    if let Ok(style) = ProgressStyle::with_template("{spinner} Surveying: {human_pos} requests, {msg} found, {elapsed}")
    {
        bar.set_style(style);
    }
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(120));
    }
    bar
}
