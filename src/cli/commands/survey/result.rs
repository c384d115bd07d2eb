//! What a survey shows: a document with the totals first, and a verdict on each root.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::verdict::Verdict;
use crate::aws::Flags;
use crate::cli::output::chart::Chart;
use crate::cli::output::document::{Document, Figure, KeyList, Medium, Section, Table, TableRow, Tone};
use crate::domain::price::Price;
use crate::domain::row::Size;
use crate::domain::text::{Bytes, Number, count};
use crate::domain::time::{Age, since};
use crate::survey::{Amount, FoundRoot, RootKind, SkipReason, Skipped, SurveyReport};

/// The most that the terminal shows: of scratch, of each other kind, of tables left out, and of other directories.
const MOST_ROOTS: usize = 50;
const MOST_OF_A_KIND: usize = 5;
const MOST_TABLES: usize = 3;
const MOST_SKIPPED: usize = 12;

/// On the page so many verdicts come before the charts.
const FIRST_VERDICTS: usize = 3;

const CAVEAT: &str = "A survey asks no cluster, so it cannot know which queries are running. Old versions, and scratch \
                      that is older than a day, have probably leaked.";
const HOW_TO_READ: &str = "The costs of each way assume that the leak goes on as it has lately. In the commands, replace \
                           HOST with a coordinator of the root's cluster. None of them deletes anything.";
const NO_SCRATCH: &str = "No scratch was found that a sweep can free.";
const NONE_SO_FAR: &str = "No scratch was found where the survey looked, but it did not look everywhere.";
const NEVER_DELETED: &str = "Never deleted by scratch-reaper";

/// A survey's report, with what the command line adds to it.
pub struct Priced<'a> {
    pub report: &'a SurveyReport,
    pub price: Price,
    /// The next commands need them too.
    pub flags: &'a Flags,
}

impl<'a> Priced<'a> {
    /// `None` if no sweep frees the root.
    pub fn verdict<'r>(&self, root: &'r FoundRoot) -> Option<Verdict<'r>>
    where
        'a: 'r,
    {
        Verdict::new(root, self.price, self.flags, self.report.at)
    }

    pub fn document(&self, medium: Medium) -> Document {
        let (report, (scratch, rest)) = (self.report, self.report.scratch_and_rest());
        let lead = match scratch {
            [] if report.is_complete() => NO_SCRATCH.into(),
            [] => NONE_SO_FAR.into(),
            _ => format!("{CAVEAT} {HOW_TO_READ}"),
        };
        let mut document = Document {
            title: "Scratch survey",
            opening: "Survey of ",
            subject: report.surveyed.join(", "),
            at: report.at,
            figures: self.figures(),
            lead,
            errors: report.errors.clone(),
            warnings: report.warnings.clone(),
            footer: self.effort(),
            ..Document::default()
        };
        let verdicts = scratch.iter().take(MOST_ROOTS).filter_map(|root| self.verdict(root));
        document.next = verdicts.map(|verdict| verdict.section()).collect();
        let found = self.table(&Vec::from_iter(scratch), medium.rows(MOST_ROOTS));
        document.sections.push(Section::new("Scratch").table(found));
        if medium == Medium::Page {
            document.sections.extend(document.next.split_off(FIRST_VERDICTS.min(document.next.len())));
        }

        let mut kinds: BTreeMap<RootKind, Vec<&FoundRoot>> = BTreeMap::new();
        for root in rest {
            kinds.entry(root.kind).or_default().push(root);
        }
        for (kind, roots) in kinds {
            let ((why, instead), table) = (why_and_instead(kind), self.table(&roots, medium.rows(MOST_OF_A_KIND)));
            let section = Section::new(format!("{NEVER_DELETED}: {}", kind.as_str()));
            document.sections.push(section.table(table).paragraph(why).paragraph(instead));
        }
        let lists = report.skipped.iter().map(|skipped| left_out(skipped, medium)).collect();
        document.sections.push(Section { lists, ..Section::new("Where it did not look") });

        if medium == Medium::Page {
            return Document { charts: self.charts(), ..document };
        }
        document.sections.push(Section::default().paragraph(&document.footer).paragraph(&document.lead));
        document
    }

    fn figures(&self) -> Vec<Figure> {
        let ((scratch, rest), price) = (self.report.scratch_and_rest(), self.price);
        let total = |label, roots: &[FoundRoot]| {
            let Amount { size: Size { objects, bytes }, standard_bytes, .. } = Amount::of(roots);
            let (roots, objects) = (count(roots.len() as u64, "root", "roots"), count(objects, "object", "objects"));
            Figure::new(label, Bytes(bytes), format!("in {roots}, {objects}")).cost(price.a_month(standard_bytes))
        };
        let all = Amount::of(scratch);
        let leaked = Figure::new("Probably leaked", Bytes(all.leaked_bytes), "older than a day, or an old version");
        let mut figures =
            vec![leaked.cost(price.a_month(all.leaked_standard_bytes)).tone(Tone::Main), total("All scratch", scratch)];
        if all.old_version_bytes > 0 {
            figures.push(Figure::new(
                "Old versions",
                Bytes(all.old_version_bytes),
                "of that: deleted or replaced, and still billed",
            ));
        }
        if !rest.is_empty() {
            figures.push(total(NEVER_DELETED, rest));
        }
        figures
    }

    fn table(&self, roots: &[&FoundRoot], most: usize) -> Table {
        let age =
            |time: Option<Timestamp>| time.map_or("-".into(), |time| Age(since(self.report.at, time)).to_string());
        let row = |root: &&FoundRoot| {
            let (Size { objects, bytes }, (oldest, newest)) = (root.amount.size, root.amount.written.0.unzip());
            let (kind, url, old) = (root.kind.as_str(), root.place.url(), old_share(&root.amount));
            let (oldest, newest, cost) = (age(oldest), age(newest), self.price.a_month(root.amount.standard_bytes));
            let row = TableRow::new(&[&kind, &Bytes(bytes), &Number(objects), &oldest, &newest, &old, &cost, &url]);
            let dry_run = self.verdict(root).map(|verdict| verdict.dry_run());
            row.tone(if root.can_free() { Tone::Main } else { Tone::Plain }).remark(dry_run)
        };
        let headings = ["Kind", ">Size", ">Objects", ">Oldest", ">Newest", ">Over a day", ">A month", "Root"];
        Table::of_largest(&headings, roots, most, |root| root.amount.size.bytes, row)
    }

    fn charts(&self) -> Vec<Chart> {
        let (report, series) = (self.report, ["Scratch", NEVER_DELETED]);
        let one_bucket = report.roots.windows(2).all(|pair| pair[0].place.bucket == pair[1].place.bucket);
        let bar = |root: &FoundRoot| {
            let (place, bytes) = (&root.place, root.amount.size.bytes);
            let label = if one_bucket && !place.path.is_empty() { place.path.clone() } else { place.url() };
            (label, if root.can_free() { [bytes, 0] } else { [0, bytes] })
        };
        let (scratch, rest) = report.scratch_and_rest();
        let (ours, others) = (Amount::of(scratch).spread, Amount::of(rest).spread);
        vec![
            Chart::ranked("Size by root", &series, report.roots.iter().map(bar)),
            Chart::by_age(&series, [&ours, &others]),
            Chart::by_month("Size by month written", &series, [&ours.months, &others.months], report.at, 6),
        ]
    }

    /// What the survey took, and the price that it used.
    fn effort(&self) -> String {
        let (mut requests, price) = (count(self.report.requests, "request", "requests"), self.price);
        requests.extend(self.report.scale.max_requests.map(|most| format!(" of at most {}", Number(most))));
        let has_classes = self.report.roots.iter().any(|root| root.amount.standard_bytes != root.amount.size.bytes);
        let classes = if has_classes { ", and other storage classes in proportion to their list prices" } else { "" };
        format!("It took {requests}, and changed nothing. Storage is priced at ${price} a GB-month{classes}.")
    }
}

/// The share of the bytes that is older than a day. It is 100% only if all are.
fn old_share(amount: &Amount) -> String {
    let percent = (u128::from(amount.spread.older_than_a_day()) * 100).checked_div(amount.size.bytes.into());
    percent.map_or("-".into(), |percent| format!("{percent}%"))
}

/// Why a root of this kind is not freed, and what to do in its place.
pub fn why_and_instead(kind: RootKind) -> (&'static str, &'static str) {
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
        SkipReason::Table => format!("The rest of {directories} whose sample was a table's; --deep lists it"),
        SkipReason::Files => format!("The rest of {directories} whose sample was of other files; --deep lists it"),
    };
    let most = medium.keys(if skipped.reason == SkipReason::Table { MOST_TABLES } else { MOST_SKIPPED });
    KeyList::new(&summary, skipped.urls.iter(), most, Some(skipped.directories))
}
