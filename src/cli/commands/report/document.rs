//! The report as text or as a page. Its dollars are whole cents, which add up as they are shown.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::cli::output::chart::Chart;
use crate::cli::output::document::{Document, Figure, LastColumn, Section, Table, TableRow, Tone};
use crate::domain::price::Dollars;
use crate::domain::tally::{Month, Tally};
use crate::domain::text::{Bytes, Number};
use crate::stack::savings::{Savings, SiteSums, Sums};

pub fn document(savings: &Savings) -> Document {
    let cost = &savings.stack_cost;
    let dollars = Dollars::adding_up(cost.parts.iter().map(|part| part.dollars_a_month));
    let parts = cost.parts.iter().zip(dollars).map(|(part, dollars)| TableRow::new(&[&dollars, &part.what]));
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
        notes: Vec::from_iter(savings.since.map(|_| outcome(savings))),
        errors: savings.errors.clone(),
        charts: charts(savings),
        sections,
        ..Document::default()
    }
}

fn net(avoided: Dollars, cost: Dollars) -> Dollars {
    avoided.to_the_cent().less(cost.to_the_cent())
}

fn figures(savings: &Savings) -> Vec<Figure> {
    let (Sums { freed, avoided_so_far, avoided_a_month, would_free }, cost) = (savings.total, &savings.stack_cost);
    let net_figure = |label, avoided, cost| {
        let net = net(avoided, cost);
        let remark = format!("{avoided} avoided, less an estimated {cost} for the stack");
        Figure::new(label, headline(net), remark).tone(if net.0 < 0.0 { Tone::Bad } else { Tone::Main })
    };
    let mut figures = vec![
        net_figure("Net so far", avoided_so_far, cost.dollars_so_far),
        net_figure("Net each month", avoided_a_month, cost.dollars_a_month),
        Figure::new("Freed", Bytes(freed.size.bytes), format!("in {}", freed.extent())),
    ];
    if would_free != Tally::default() {
        let remark = format!("in {}: dry runs, which save nothing", would_free.extent());
        figures.push(Figure::new("Would free", Bytes(would_free.size.bytes), remark));
    }
    figures
}

fn outcome(Savings { total, stack_cost, net: exact, .. }: &Savings) -> String {
    let so_far = net(total.avoided_so_far, stack_cost.dollars_so_far);
    let a_month = net(total.avoided_a_month, stack_cost.dollars_a_month);
    let amount = |shown: Dollars, exact: Dollars| Dollars(if shown.0 == 0.0 { exact } else { shown }.0.abs());
    let (so_far_amount, monthly) = (amount(so_far, exact.so_far), amount(a_month, exact.a_month));
    let cheaper = "`scratch-reaper survey` prices the cheaper ways.";
    match (exact.so_far.0 < 0.0, exact.a_month.0 < 0.0) {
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

/// A row of one of the tables of sums.
struct Line<'a> {
    name: String,
    sums: &'a Sums,
    remark: Option<String>,
}

fn sums(savings: &Savings) -> Vec<Section> {
    let line = |name: &dyn Display, sums| Line { name: name.to_string(), sums, remark: None };
    let months = savings.months.iter().map(|one| line(&one.month, &one.sums));
    let costs = Dollars::adding_up(savings.months.iter().map(|one| one.cost));
    let roots = |site: &SiteSums| (!site.roots.is_empty()).then(|| site.roots.join(", "));
    let sites = savings.sites.iter().map(|one| Line { remark: roots(one), ..line(&label(one), &one.sums) });
    let reasons = savings.reasons.iter().map(|one| line(&one.reason, &one.sums));
    vec![
        by("Month", months.collect(), Some(costs), savings),
        by("Site", sites.collect(), None, savings),
        by("Reason", reasons.collect(), None, savings),
    ]
}

/// With `costs`, each line has its cost and its net. A table of several lines ends in the totals.
fn by<'a>(
    first: &'static str,
    mut lines: Vec<Line<'a>>,
    mut costs: Option<Vec<Dollars>>,
    savings: &'a Savings,
) -> Section {
    let (total, has_dry_runs) = (&savings.total, savings.total.would_free != Tally::default());
    let mut so_far = Dollars::adding_up(lines.iter().map(|line| line.sums.avoided_so_far));
    let mut a_month = Dollars::adding_up(lines.iter().map(|line| line.sums.avoided_a_month));
    if lines.len() > 1 {
        lines.push(Line { name: "Total".into(), sums: total, remark: None });
        so_far.push(total.avoided_so_far.to_the_cent());
        a_month.push(total.avoided_a_month.to_the_cent());
        if let Some(costs) = &mut costs {
            costs.push(savings.stack_cost.dollars_so_far.to_the_cent());
        }
    }
    let mut headings = vec![first, ">Freed", ">Prefixes", ">Avoided so far"];
    headings.extend(if costs.is_some() { &[">Cost", ">Net"][..] } else { &[">Each month"] });
    headings.extend(has_dry_runs.then_some(">Would free"));
    let row = |(index, Line { name, sums, remark }): (usize, Line)| {
        let [freed, would_free] = [sums.freed, sums.would_free].map(|tally| Bytes(tally.size.bytes));
        let (prefixes, avoided) = (Number(sums.freed.prefixes), so_far[index]);
        let cost_and_net = costs.as_ref().map(|costs| (costs[index], net(avoided, costs[index])));
        let mut cells: Vec<&dyn Display> = vec![&name, &freed, &prefixes, &avoided];
        match &cost_and_net {
            Some((cost, net)) => cells.extend([cost as &dyn Display, net]),
            None => cells.push(&a_month[index]),
        }
        cells.extend(has_dry_runs.then_some(&would_free as &dyn Display));
        TableRow::new(&cells).remark(remark)
    };
    let table = Table::new(&headings, lines.into_iter().enumerate().map(row));
    Section::new(format!("By {}", first.to_lowercase())).table(table)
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
