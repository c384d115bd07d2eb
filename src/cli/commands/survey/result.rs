//! What a survey shows: a document with the totals first and the next commands last, or JSON.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::aws::Flags;
use crate::cli::NAME;
use crate::cli::output::chart::Chart;
use crate::cli::output::document::{Document, Figure, KeyList, Medium, Section, Table, TableRow, Tone};
use crate::domain::price::{Dollars, Price};
use crate::domain::row::Size;
use crate::domain::text::{Bytes, Number, count, quoted};
use crate::domain::time::{Age, since};
use crate::survey::{Amount, FoundRoot, RootKind, SkipReason, Skipped, SurveyReport};

/// The most that the terminal shows: of scratch, of each other kind, of tables left out, and of other directories.
const MOST_ROOTS: usize = 50;
const MOST_OF_A_KIND: usize = 5;
const MOST_TABLES: usize = 3;
const MOST_SKIPPED: usize = 12;

const CAVEAT: &str = "A survey asks no cluster, so it cannot know which queries are running. Scratch that is older \
                      than a day has probably leaked.";
const NEXT: &str =
    "Next, see what can be freed. Replace HOST with a coordinator of the root's cluster; this deletes nothing.";
const NO_SCRATCH: &str = "No scratch was found that a sweep can free.";

/// A survey's report, with what the command line adds to it.
pub struct Priced<'a> {
    pub report: &'a SurveyReport,
    pub price: Price,
    /// The next commands need them too.
    pub flags: &'a Flags,
}

impl Priced<'_> {
    /// The dry run of this root, with `HOST` to fill in.
    fn command(&self, root: &FoundRoot) -> Option<String> {
        let engine = (root.kind != RootKind::Impala).then(|| root.kind.as_str());
        let Flags { profile, region } = self.flags;
        let mut command = format!("{NAME} sweep {}", quoted(root.argument.as_deref()?));
        for (flag, value) in [("engine", engine), ("profile", profile.as_deref()), ("region", region.as_deref())] {
            command.extend(value.map(|value| format!(" --{flag} {}", quoted(value))));
        }
        Some(command + " --coordinator HOST")
    }

    pub fn document(&self, medium: Medium) -> Document {
        let (report, (scratch, rest)) = (self.report, self.report.scratch_and_rest());
        let mut document = Document {
            title: "Scratch survey",
            opening: "Survey of ",
            subject: report.surveyed.join(", "),
            at: report.at,
            figures: self.figures(medium),
            lead: if scratch.is_empty() { NO_SCRATCH } else { CAVEAT },
            errors: report.errors.clone(),
            warnings: report.warnings.clone(),
            footer: self.effort(),
            ..Document::default()
        };
        let mut found = Section::new("Scratch").table(self.table(&Vec::from_iter(scratch), medium.rows(MOST_ROOTS)));
        if medium == Medium::Page && !scratch.is_empty() {
            found = found.paragraph(NEXT);
        }
        document.sections.push(found);

        let mut kinds: BTreeMap<RootKind, Vec<&FoundRoot>> = BTreeMap::new();
        for root in rest {
            kinds.entry(root.kind).or_default().push(root);
        }
        for (kind, roots) in kinds {
            let ((why, instead), table) = (why_and_instead(kind), self.table(&roots, medium.rows(MOST_OF_A_KIND)));
            let section = Section::new(format!("Never deleted by scratch-reaper: {}", kind.as_str()));
            document.sections.push(section.table(table).paragraph(why).paragraph(instead));
        }
        let lists = report.skipped.iter().map(|skipped| left_out(skipped, medium)).collect();
        document.sections.push(Section { lists, ..Section::new("Where it did not look") });

        if medium == Medium::Page {
            return Document { charts: self.charts(), ..document };
        }
        document.sections.push(Section::default().paragraph(&document.footer).paragraph(document.lead));
        if !scratch.is_empty() {
            let commands = scratch.iter().take(MOST_ROOTS).filter_map(|root| self.command(root)).collect();
            document.next = Section { commands, ..Section::new(NEXT) };
        }
        document
    }

    fn figures(&self, medium: Medium) -> Vec<Figure> {
        let ((scratch, rest), price) = (self.report.scratch_and_rest(), self.price);
        let total = |label, roots: &[FoundRoot]| {
            let Size { objects, bytes } = roots.iter().map(|root| root.amount.size).sum();
            let (roots, objects) = (count(roots.len() as u64, "root", "roots"), count(objects, "object", "objects"));
            Figure::new(label, Bytes(bytes), format!("in {roots}, {objects}")).cost(price.a_month(bytes))
        };
        let mut figures = vec![total("Scratch", scratch).tone(Tone::Main)];
        // The page has room to show the cost as large as the size.
        if let Some(cost) = figures[0].cost.take_if(|_| medium == Medium::Page) {
            figures.push(Figure::new("Costs a month", cost, format!("at ${price} a GB-month")));
        }
        let all = Amount::of(scratch);
        if all.size.bytes > 0 {
            let (old, remark) = (all.spread.older_than_a_day(), format!("{} of it", old_share(&all)));
            figures.push(Figure::new("Older than a day", Bytes(old), remark).cost(price.a_month(old)));
        }
        if !rest.is_empty() {
            figures.push(total("Never deleted", rest));
        }
        figures
    }

    fn table(&self, roots: &[&FoundRoot], most: usize) -> Table {
        let age =
            |time: Option<Timestamp>| time.map_or("-".into(), |time| Age(since(self.report.at, time)).to_string());
        let row = |root: &&FoundRoot| {
            let (Size { objects, bytes }, (oldest, newest)) = (root.amount.size, root.amount.written.0.unzip());
            let (kind, url, old) = (root.kind.as_str(), root.place.url(), old_share(&root.amount));
            let (oldest, newest, cost) = (age(oldest), age(newest), self.price.a_month(bytes));
            let row = TableRow::new(&[&kind, &Bytes(bytes), &Number(objects), &oldest, &newest, &old, &cost, &url]);
            row.tone(if root.can_free() { Tone::Main } else { Tone::Plain }).remark(self.command(root))
        };
        let headings = ["Kind", ">Size", ">Objects", ">Oldest", ">Newest", ">Over a day", ">A month", "Root"];
        Table::of_largest(&headings, roots, most, |root| root.amount.size.bytes, row)
    }

    fn charts(&self) -> Vec<Chart> {
        let (report, series) = (self.report, ["Scratch", "Never deleted"]);
        let one_bucket = report.roots.windows(2).all(|pair| pair[0].place.bucket == pair[1].place.bucket);
        let bar = |root: &FoundRoot| {
            let (place, bytes) = (&root.place, root.amount.size.bytes);
            let label = if one_bucket && !place.path.is_empty() { place.path.clone() } else { place.url() };
            (label, if root.can_free() { [bytes, 0] } else { [0, bytes] })
        };
        let (scratch, rest) = report.scratch_and_rest();
        let (ours, others) = (Amount::of(scratch).spread, Amount::of(rest).spread);
        vec![
            Chart::ranked("Size by root", &series, report.roots.iter().map(bar)).priced(self.price),
            Chart::by_age(&series, [&ours, &others]),
            Chart::by_month("Size by month written", &series, [&ours.months, &others.months], report.at, 6),
        ]
    }

    /// What the survey took, and the price that it used.
    fn effort(&self) -> String {
        let (mut requests, price) = (count(self.report.requests, "request", "requests"), self.price);
        requests.extend(self.report.scale.max_requests.map(|most| format!(" of at most {}", Number(most))));
        format!("It took {requests}, and changed nothing. Storage is priced at ${price} a GB-month.")
    }

    pub fn json(&self) -> impl Serialize {
        let (report, price, (scratch, rest)) = (self.report, self.price, self.report.scratch_and_rest());
        let amount = |amount: &Amount| {
            let (size, (oldest, newest)) = (amount.size, amount.written.0.unzip());
            let bytes_older_than_a_day = amount.spread.older_than_a_day();
            AmountJson { size, bytes_older_than_a_day, oldest, newest, dollars_a_month: price.a_month(size.bytes) }
        };
        let roots = report.roots.iter().map(|root| {
            let (why_not, instead) = (!root.can_free()).then(|| why_and_instead(root.kind)).unzip();
            let (url, kind, can_free, command) = (root.place.url(), root.kind, root.can_free(), self.command(root));
            RootJson { url, kind, amount: amount(&root.amount), can_free, command, why_not, instead }
        });
        SurveyJson {
            version: env!("CARGO_PKG_VERSION"),
            complete: report.errors.is_empty(),
            report,
            price,
            scratch: amount(&Amount::of(scratch)),
            never_deleted: amount(&Amount::of(rest)),
            roots: roots.collect(),
        }
    }
}

#[derive(Serialize)]
struct SurveyJson<'a> {
    version: &'static str,
    complete: bool,
    #[serde(flatten)]
    report: &'a SurveyReport,
    price: Price,
    scratch: AmountJson,
    never_deleted: AmountJson,
    roots: Vec<RootJson>,
}

#[derive(Serialize)]
struct AmountJson {
    #[serde(flatten)]
    size: Size,
    bytes_older_than_a_day: u64,
    oldest: Option<Timestamp>,
    newest: Option<Timestamp>,
    dollars_a_month: Dollars,
}

#[derive(Serialize)]
struct RootJson {
    url: String,
    kind: RootKind,
    #[serde(flatten)]
    amount: AmountJson,
    can_free: bool,
    command: Option<String>,
    why_not: Option<&'static str>,
    instead: Option<&'static str>,
}

/// The share of the bytes that is older than a day. It is 100% only if all are.
fn old_share(amount: &Amount) -> String {
    let percent = (u128::from(amount.spread.older_than_a_day()) * 100).checked_div(amount.size.bytes.into());
    percent.map_or("-".into(), |percent| format!("{percent}%"))
}

/// Why a root of this kind is not freed, and what to do in its place.
fn why_and_instead(kind: RootKind) -> (&'static str, &'static str) {
    match kind {
        RootKind::WriteStaging => (
            "A write keeps its files here until it commits. No server lists their owner, and after a failed commit they \
             can be the only copy.",
            "Check that no job is writing to the table and that the table is complete, then remove the directory yourself.",
        ),
        RootKind::Uploads => (
            "They are outside any scratch root, and a job may be about to commit them to a table.",
            "Add a lifecycle rule with only AbortIncompleteMultipartUpload, after more days than your longest job takes.",
        ),
        RootKind::SparkShuffle => (
            "scratch-reaper cannot yet ask Spark which applications are running.",
            "Set spark.storage.decommission.fallbackStorage.cleanUp=true. Give the fallback storage a directory that holds \
             nothing else, and let a lifecycle rule expire only that, after more days than your longest application runs.",
        ),
        RootKind::Impala | RootKind::Trino | RootKind::StarRocks => (
            "This is scratch, but `sweep` would read its path as another one, because of a comma, a colon, a dot or a \
             doubled slash; or it is the top of a directory bucket, which cannot be listed in part.",
            "Move the engine's scratch to a plainer path, then remove this one yourself.",
        ),
    }
}

fn left_out(skipped: &Skipped, medium: Medium) -> KeyList {
    let directories = count(skipped.directories, "directory", "directories");
    let summary = match skipped.reason {
        SkipReason::Denied => format!("{directories} that may not be listed; allow s3:ListBucket there"),
        SkipReason::Failed => format!("{directories} whose listing failed"),
        SkipReason::Budget => format!("{directories} that the budget did not cover; raise --max-requests"),
        SkipReason::Stopped => format!("{directories} that were waiting when the survey was stopped"),
        SkipReason::Table => format!("The partitions and files of tables, in {directories}; --deep lists them"),
        SkipReason::Files => format!("What follows thousands of other files, in {directories}; --deep lists it"),
    };
    let most = medium.keys(if skipped.reason == SkipReason::Table { MOST_TABLES } else { MOST_SKIPPED });
    KeyList::new(&summary, skipped.urls.iter(), most, Some(skipped.directories))
}
