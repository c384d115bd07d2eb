//! The report as a page.

use std::collections::BTreeMap;

use crate::cli::output::html::{Bar, Chart, Document, Figure, Grid, Section, Tone};
use crate::domain::price::Dollars;
use crate::domain::tally::Month;
use crate::domain::text::{Bytes, Number};
use crate::stack::savings::{Savings, Sums};

const LEAD: &str = "Crashed queries leave scratch that is billed every month until it is deleted. \
                    So each delete goes on saving, and the savings add up.";

pub fn document(savings: &Savings) -> Document {
    let (Sums { freed, avoided_so_far, avoided_a_month, would_free }, cost) = (savings.total, &savings.stack_cost);
    let mut page = Document::new("Savings report", savings.subject(), savings.at);
    page.lead = LEAD.into();
    page.figures = vec![
        Figure::new("Freed", Bytes(freed.bytes), freed.extent()).tone(Tone::Main),
        Figure::new("Avoided so far", headline(avoided_so_far), format!("at ${} a GB-month", savings.price)),
        Figure::new("Avoided each month", headline(avoided_a_month), "from now on"),
        Figure::new(
            "Stack cost each month",
            cost.dollars_a_month,
            format!("estimated; {} so far", cost.dollars_so_far),
        ),
    ];
    page.figures.extend(
        savings
            .has_dry_runs()
            .then(|| Figure::new("Would free", Bytes(would_free.bytes), "in dry runs, which save nothing")),
    );
    page.errors.clone_from(&savings.errors);
    page.charts = charts(savings);

    for (first, rows) in savings.tables() {
        let mut grid = Grid::new(&savings.headings(first));
        for (index, cells) in rows.into_iter().enumerate() {
            let roots = savings.sites.get(index).filter(|_| first == "Site").map(|site| site.roots.join(", "));
            grid.row(cells, Tone::Plain, roots);
        }
        page.sections.push(Section::new(format!("By {}", first.to_lowercase())).grid(grid));
    }
    let mut parts = Grid::new(&[">Each month", "For"]);
    cost.parts
        .iter()
        .for_each(|part| parts.row(vec![part.dollars_a_month.to_string(), part.what.clone()], Tone::Plain, None));
    page.sections.push(Section::new("The stack's own cost").text(cost.assumptions).grid(parts.in_prose()));
    page.sections.push(savings.notes.iter().fold(Section::new("What is counted"), |section, note| section.text(note)));
    page
}

/// A large sum fits its box only without its cents.
fn headline(dollars: Dollars) -> String {
    if dollars.0 < 1000.0 { dollars.to_string() } else { format!("${}", Number(dollars.0.round() as u64)) }
}

/// What a dry run would free has a chart of its own, with no price on it.
fn charts(savings: &Savings) -> Vec<Chart> {
    let by_month = |title, series, bytes: fn(&Sums) -> u64| {
        let months: BTreeMap<Month, u64> = savings.months.iter().map(|one| (one.month, bytes(&one.sums))).collect();
        Chart::by_month(title, &[series], &[&months], savings.at, 12).wide()
    };
    let sites = savings.sites.iter().map(|one| Bar::new(one.label(), [one.sums.freed.bytes]));
    let reasons = savings.reasons.iter().map(|one| Bar::new(one.reason, [one.sums.freed.bytes]));
    vec![
        by_month("Freed by month, and what that avoids each month", "Freed", |sums| sums.freed.bytes)
            .priced(savings.price),
        Chart::ranked("Freed by site", &["Freed"], sites).priced(savings.price).wide(),
        Chart::ranked("Freed by reason", &["Freed"], reasons).priced(savings.price).wide(),
        by_month("What dry runs would have freed", "Would free", |sums| sums.would_free.bytes),
    ]
}
