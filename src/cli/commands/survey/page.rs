//! The survey as a page.

use super::advice::{self, CAVEAT, NEXT, NO_SCRATCH};
use super::priced::{HEADINGS, Priced, extent, old_share};
use crate::cli::output::html::{Bar, Chart, Document, Figure, Grid, Section, Tone};
use crate::domain::text::{Bytes, Number};
use crate::survey::{Amount, FoundRoot};

const SERIES: [&str; 2] = ["Scratch", "Never deleted"];

pub fn document(priced: &Priced) -> Document {
    let (report, price) = (priced.report, priced.price);
    let (scratch, rest) = report.scratch_and_rest();
    let (ours, others) = (Amount::of(scratch), Amount::of(rest));
    let (old, cost) = (ours.spread.older_than_a_day(), |bytes| price.a_month(bytes));

    let mut page = Document::new("Scratch survey", report.surveyed.join(", "), report.at);
    page.lead = if scratch.is_empty() { NO_SCRATCH } else { CAVEAT }.into();
    page.figures = vec![
        Figure::new("Scratch", Bytes(ours.size.bytes), format!("in {}", extent(scratch, &ours))).tone(Tone::Main),
        Figure::new("Costs a month", cost(ours.size.bytes), format!("at ${price} a GB-month")),
        Figure::new("Older than a day", old_share(&ours), format!("{}, {} a month", Bytes(old), cost(old))),
        Figure::new("Never deleted", Bytes(others.size.bytes), format!("{} a month", cost(others.size.bytes))),
    ];
    page.errors.clone_from(&report.errors);
    page.warnings.clone_from(&report.warnings);

    let one_bucket = report.roots.windows(2).all(|pair| pair[0].place.bucket == pair[1].place.bucket);
    let bar = |root: &FoundRoot| {
        let label = if one_bucket && !root.place.path.is_empty() { root.place.path.clone() } else { root.place.url() };
        let bytes = root.amount.size.bytes;
        Bar::new(label, if root.can_free() { [bytes, 0] } else { [0, bytes] })
    };
    let spreads = [&ours.spread, &others.spread];
    page.charts = vec![
        Chart::ranked("Size by root", &SERIES, report.roots.iter().map(bar)).priced(price).wide(),
        Chart::by_age("Size by age", &SERIES, &spreads),
        Chart::by_month("Size by month written", &SERIES, &spreads.map(|spread| &spread.months), report.at, 6),
    ];

    if !scratch.is_empty() {
        let mut grid = Grid::new(&HEADINGS);
        scratch.iter().for_each(|root| grid.row(priced.cells(root), Tone::Main, priced.command(root)));
        page.sections.push(Section::new("Scratch").text(NEXT).grid(grid));
    }
    for (kind, roots) in advice::by_kind(rest) {
        let ((why, instead), mut grid) = (advice::why_and_instead(kind), Grid::new(&HEADINGS));
        roots.iter().for_each(|root| grid.row(priced.cells(root), Tone::Plain, None));
        page.sections
            .push(Section::new(format!("Never deleted: {}", kind.as_str())).text(why).text(instead).grid(grid));
    }
    if !report.skipped.is_empty() {
        let mut section = Section::new("Where it did not look");
        for (&reason, skipped) in &report.skipped {
            let unnamed = skipped.directories - skipped.urls.len() as u64;
            let more = (unnamed > 0).then(|| format!("and {} more", Number(unnamed)));
            section = section.list(advice::left_out(reason, skipped), skipped.urls.iter().cloned().chain(more));
        }
        page.sections.push(section);
    }
    page.footer = priced.effort();
    page
}
