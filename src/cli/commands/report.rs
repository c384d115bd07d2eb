//! `report`: what a stack has saved beyond lifecycle rules, less what it costs.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use jiff::Timestamp;

use crate::cli::exit::Status;
use crate::cli::flags::stack::StackArgs;
use crate::cli::flags::when;
use crate::cli::output::chart::Chart;
use crate::cli::output::document::{Document, Figure, LastColumn, Section, Table, TableRow, Tone};
use crate::cli::output::page::PageFile;
use crate::cli::output::{conclude, json_line, print};
use crate::domain::BadInput;
use crate::domain::error::Error;
use crate::domain::price::{Dollars, Price};
use crate::domain::tally::{Month, Tally};
use crate::domain::text::{Bytes, Escaped, Number};
use crate::stack::savings::{MonthSums, Net, Savings, SavingsRow, SiteSums, Sums, Wanted};

const CSV_HEADINGS: &str = "month,site,reason,freed_bytes,freed_objects,freed_prefixes,avoided_so_far,avoided_a_month,\
                        would_free_bytes,would_free_objects,would_free_prefixes,cost,net";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    stack: StackArgs,

    /// Count from the start of this month, such as 2026-01; a date or a time ago stands for its month
    #[arg(long, value_name = "MONTH", value_parser = first_month)]
    since: Option<Month>,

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

fn first_month(text: &str) -> Result<Month, BadInput> {
    let time = when::past(text).or_else(|error| when::past(&format!("{}-01", text.trim())).map_err(|_| error))?.first;
    if time > Timestamp::now() {
        return Err(BadInput("that is in the future: write a month such as 2026-01".into()));
    }
    Ok(Month::of(time))
}

pub async fn run(args: Args) -> Result<Status, Error> {
    let page_file = args.html.as_deref().map(PageFile::check).transpose()?;
    let stack = args.stack.open().await?;
    let wanted = Wanted { site: args.stack.site, first_month: args.since, price: args.price };
    let savings = Savings::read(&stack, wanted, Timestamp::now()).await?;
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
    let cost = &savings.stack_cost;
    let parts = cost.parts.iter().map(|part| TableRow::new(&[&part.dollars_a_month, &part.what]));
    let parts = parts.chain([TableRow::new(&[&cost.dollars_a_month, &"Total"])]);
    let parts = Table::new(&[">Each month", "For"], parts).ending_in(LastColumn::Phrase);
    let mut sections = sums(savings);
    sections.push(Section::new("The stack's own cost").table(parts).paragraph(cost.assumptions));
    sections.push(Section { paragraphs: savings.notes.clone(), ..Section::new("What is counted") });
    Document {
        title: "Savings report",
        subject: savings.subject(),
        at: savings.at,
        figures: figures(savings),
        notes: Vec::from_iter(savings.since.map(|_| outcome(savings.net))),
        errors: savings.errors.clone(),
        charts: charts(savings),
        sections,
        ..Document::default()
    }
}

fn figures(savings: &Savings) -> Vec<Figure> {
    let (Sums { freed, avoided_so_far, avoided_a_month, would_free }, cost) = (savings.total, &savings.stack_cost);
    let net = |label, net: Dollars, avoided, cost| {
        let remark = format!("{avoided} avoided, less an estimated {cost} for the stack");
        Figure::new(label, headline(net), remark).tone(if net.0 < 0.0 { Tone::Bad } else { Tone::Main })
    };
    let mut figures = vec![
        net("Net so far", savings.net.so_far, avoided_so_far, cost.dollars_so_far),
        net("Net each month", savings.net.a_month, avoided_a_month, cost.dollars_a_month),
        Figure::new("Freed", Bytes(freed.size.bytes), format!("in {}", freed.extent())),
    ];
    if would_free != Tally::default() {
        let remark = format!("in {}: dry runs, which save nothing", would_free.extent());
        figures.push(Figure::new("Would free", Bytes(would_free.size.bytes), remark));
    }
    figures
}

fn outcome(Net { so_far, a_month }: Net) -> String {
    let [so_far_amount, monthly] = [so_far, a_month].map(|dollars| Dollars(dollars.0.abs()));
    let cheaper = "`scratch-reaper survey` prices the cheaper ways.";
    match (so_far.0 < 0.0, a_month.0 < 0.0) {
        (true, true) => format!("The stack has made a loss of {so_far_amount}, and loses {monthly} a month. {cheaper}"),
        (true, false) => {
            format!("The stack has made a loss of {so_far_amount} so far, but now gains {monthly} a month.")
        }
        (false, true) => {
            format!("The stack has gained {so_far_amount}, but now makes a loss of {monthly} a month. {cheaper}")
        }
        (false, false) => format!("The stack has gained {so_far_amount}, and gains {monthly} a month."),
    }
}

/// By month, site and reason. Each table with more than one row ends in the totals.
fn sums(savings: &Savings) -> Vec<Section> {
    let has_dry_runs = savings.total.would_free != Tally::default();
    let row = |name: &dyn Display, sums: &Sums, dollars: &[Dollars]| {
        let [freed, would_free] = [sums.freed, sums.would_free].map(|tally| Bytes(tally.size.bytes));
        let prefixes = Number(sums.freed.prefixes);
        let mut cells: Vec<&dyn Display> = vec![name, &freed, &prefixes, &sums.avoided_so_far];
        cells.extend(dollars.iter().map(|dollars| dollars as &dyn Display));
        cells.extend(has_dry_runs.then_some(&would_free as &dyn Display));
        TableRow::new(&cells)
    };
    let by = |first: &'static str, last: &[&'static str], mut rows: Vec<TableRow>, totals: &[Dollars]| {
        let dry_runs: &[&str] = if has_dry_runs { &[">Would free"] } else { &[] };
        let headings = [&[first, ">Freed", ">Prefixes", ">Avoided so far"], last, dry_runs].concat();
        if rows.len() > 1 {
            rows.push(row(&"Total", &savings.total, totals).tone(Tone::Main));
        }
        Section::new(format!("By {}", first.to_lowercase())).table(Table::new(&headings, rows))
    };
    let months = savings.months.iter().map(|one| row(&one.month, &one.sums, &[one.cost, one.net]));
    let site =
        |one: &SiteSums| row(&label(one), &one.sums, &[one.sums.avoided_a_month]).remark(Some(one.roots.join(", ")));
    let reasons = savings.reasons.iter().map(|one| row(&one.reason, &one.sums, &[one.sums.avoided_a_month]));
    vec![
        by("Month", &[">Cost", ">Net"], months.collect(), &[savings.stack_cost.dollars_so_far, savings.net.so_far]),
        by("Site", &[">Each month"], savings.sites.iter().map(site).collect(), &[savings.total.avoided_a_month]),
        by("Reason", &[">Each month"], reasons.collect(), &[savings.total.avoided_a_month]),
    ]
}

fn label(site: &SiteSums) -> String {
    format!("{}{}", site.name, if site.removed { " (removed)" } else { "" })
}

/// A large sum fits its box only without its cents.
fn headline(dollars: Dollars) -> String {
    if dollars.0.abs() < 1000.0 {
        dollars.to_string()
    } else {
        Dollars(dollars.0.round()).to_string().replace(".00", "")
    }
}

/// What a dry run would free has a chart of its own. No chart has a month from before the totals begin.
fn charts(savings: &Savings) -> Vec<Chart> {
    let number = Month::of(savings.at).counted_from(Month::of(savings.since.unwrap_or(savings.at))).clamp(1, 12);
    let by_month = |title, series, tally: fn(&Sums) -> Tally| {
        let months = savings.months.iter().map(|one| (one.month, tally(&one.sums).size.bytes)).collect();
        Chart::by_month(title, &[series], [&months, &BTreeMap::new()], savings.at, number).wide()
    };
    let sites = savings.sites.iter().map(|one| (label(one), [one.sums.freed.size.bytes, 0]));
    let reasons = savings.reasons.iter().map(|one| (one.reason.into(), [one.sums.freed.size.bytes, 0]));
    vec![
        by_month("Freed by month", "Freed", |sums| sums.freed),
        Chart::ranked("Freed by site", &["Freed"], sites),
        Chart::ranked("Freed by reason", &["Freed"], reasons),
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
        let (so_far, a_month) = (avoided_so_far.0, avoided_a_month.0);
        writeln!(out, "{words},{freed},{so_far:.6},{a_month:.6},{would_free},0,{so_far:.6}")?;
    }
    for MonthSums { month, cost: Dollars(cost), .. } in &savings.months {
        writeln!(out, "{},,stack-cost,0,0,0,0,0,0,0,0,{cost:.6},{:.6}", month.in_figures(), 0.0 - cost)?;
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
