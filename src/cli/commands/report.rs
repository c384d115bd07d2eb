//! `report`: what a stack has freed since it began, what that saves, and what the stack costs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;

use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::output::chart::Chart;
use crate::cli::output::document::{Document, Figure, LastColumn, Section, Table, TableRow, Tone};
use crate::cli::output::page::PageFile;
use crate::cli::output::{conclude, json_line, print};
use crate::domain::error::Error;
use crate::domain::price::{Dollars, Price};
use crate::domain::tally::Tally;
use crate::domain::text::{Bytes, Escaped, Number};
use crate::stack::savings::{Savings, SavingsRow, SiteSums, Sums};

const LEAD: &str = "Crashed queries leave scratch that is billed every month until it is deleted. \
                    So each delete goes on saving, and the savings add up.";
const CSV_HEADINGS: &str = "month,site,reason,freed_bytes,freed_objects,freed_prefixes,avoided_so_far,avoided_a_month,\
                        would_free_bytes,would_free_objects,would_free_prefixes";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stack: StackArgs,

    /// Print a row for each month, site and reason, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,

    /// Also write the report as a page that needs no other file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// What storage costs, in dollars for each GB and month
    #[arg(long, value_name = "DOLLARS", default_value_t)]
    price: Price,
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let stack = args.stack.open().await?;
    let savings = Savings::read(&stack, args.stack.site, args.price, Timestamp::now()).await?;
    let document = document(&savings);
    let mut errors = savings.errors.clone();
    if let Some(Err(error)) = page_file.map(|file| file.write(&document)) {
        errors.push(error.to_string());
    }
    if args.csv {
        print(|out| csv(&savings, out))?;
    } else if args.stack.json {
        print(|out| json_line(out, &savings))?;
    } else {
        print(|out| document.text(out))?;
    }
    Ok(conclude(&errors))
}

fn document(savings: &Savings) -> Document {
    let (Sums { freed, avoided_so_far, avoided_a_month, would_free }, cost) = (savings.total, &savings.stack_cost);
    let mut figures = vec![
        Figure::new("Freed", Bytes(freed.size.bytes), format!("in {}", freed.extent())).tone(Tone::Main),
        Figure::new("Avoided so far", headline(avoided_so_far), format!("at ${} a GB-month", savings.price)),
        Figure::new("Avoided each month", headline(avoided_a_month), "from now on"),
        Figure::new(
            "Stack cost each month",
            cost.dollars_a_month,
            format!("estimated; {} so far", cost.dollars_so_far),
        ),
    ];
    let mut columns = vec![">Freed", ">Prefixes", ">Avoided so far", ">Each month"];
    if would_free != Tally::default() {
        let remark = format!("in {}: dry runs, which save nothing", would_free.extent());
        figures.push(Figure::new("Would free", Bytes(would_free.size.bytes), remark));
        columns.push(">Would free");
    }

    let row = |first: &dyn Display, sums: &Sums| {
        let [freed, would_free] = [sums.freed, sums.would_free].map(|tally| Bytes(tally.size.bytes));
        let prefixes = Number(sums.freed.prefixes);
        TableRow::new(
            &[first, &freed, &prefixes, &sums.avoided_so_far, &sums.avoided_a_month, &would_free][..=columns.len()],
        )
    };
    let by = |first: &'static str, rows: Vec<TableRow>| {
        Section::new(format!("By {}", first.to_lowercase())).table(Table::new(&[&[first], &columns[..]].concat(), rows))
    };
    let sites = savings.sites.iter().map(|site| row(&label(site), &site.sums).remark(Some(site.roots.join(", "))));
    let parts = cost.parts.iter().map(|part| TableRow::new(&[&part.dollars_a_month, &part.what]));
    let parts = Table::new(&[">Each month", "For"], parts).ending_in(LastColumn::Phrase);
    Document {
        title: "Savings report",
        subject: savings.subject(),
        at: savings.at,
        figures,
        lead: LEAD,
        errors: savings.errors.clone(),
        charts: charts(savings),
        sections: vec![
            by("Month", savings.months.iter().map(|one| row(&one.month, &one.sums)).collect()),
            by("Site", sites.collect()),
            by("Reason", savings.reasons.iter().map(|one| row(&one.reason, &one.sums)).collect()),
            Section::new("The stack's own cost").table(parts).paragraph(cost.assumptions),
            Section { paragraphs: savings.notes.clone(), ..Section::new("What is counted") },
        ],
        ..Document::default()
    }
}

fn label(site: &SiteSums) -> String {
    format!("{}{}", site.name, if site.removed { " (removed)" } else { "" })
}

/// A large sum fits its box only without its cents.
fn headline(dollars: Dollars) -> String {
    if dollars.0 < 1000.0 { dollars.to_string() } else { format!("${}", Number(dollars.0.round() as u64)) }
}

/// What a dry run would free has a chart of its own, with no price on it.
fn charts(savings: &Savings) -> Vec<Chart> {
    let by_month = |title, series, tally: fn(&Sums) -> Tally| {
        let months = savings.months.iter().map(|one| (one.month, tally(&one.sums).size.bytes)).collect();
        Chart::by_month(title, &[series], [&months, &BTreeMap::new()], savings.at, 12).wide()
    };
    let sites = savings.sites.iter().map(|one| (label(one), [one.sums.freed.size.bytes, 0]));
    let reasons = savings.reasons.iter().map(|one| (one.reason.into(), [one.sums.freed.size.bytes, 0]));
    vec![
        by_month("Freed by month, and what that avoids each month", "Freed", |sums| sums.freed).priced(savings.price),
        Chart::ranked("Freed by site", &["Freed"], sites).priced(savings.price),
        Chart::ranked("Freed by reason", &["Freed"], reasons).priced(savings.price),
        by_month("What dry runs would have freed", "Would free", |sums| sums.would_free),
    ]
}

/// No row is a sum of others, so each column adds up to its total.
fn csv(savings: &Savings, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{CSV_HEADINGS}")?;
    for SavingsRow { month, site, reason, sums } in &savings.rows {
        let Sums { freed, avoided_so_far, avoided_a_month, would_free } = sums;
        let words = [&month.in_figures(), site.as_str(), reason].map(field).join(",");
        let [freed, would_free] =
            [freed, would_free].map(|Tally { prefixes, size }| format!("{},{},{prefixes}", size.bytes, size.objects));
        writeln!(out, "{words},{freed},{:.6},{:.6},{would_free}", avoided_so_far.0, avoided_a_month.0)?;
    }
    Ok(())
}

/// One cell, which a spreadsheet does not take for a formula.
fn field(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let shown = format!("{guard}{}", Escaped(text));
    if shown.contains([',', ';', '"']) { format!("\"{}\"", shown.replace('"', "\"\"")) } else { shown }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_cell_of_text() {
        assert_eq!(["etl-1", " =1+1", "@a", "a,\"b\"\n"].map(field), ["etl-1", "' =1+1", "'@a", r#""a,""b""\n""#]);
    }
}
