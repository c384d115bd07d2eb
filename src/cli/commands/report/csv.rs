//! The report for a spreadsheet.

use std::io::{self, Write};

use crate::domain::price::Dollars;
use crate::domain::tally::Tally;
use crate::domain::text::Escaped;
use crate::stack::savings::{MonthSums, Savings, SavingsRow, Sums};

const HEADINGS: &str = "month,site,reason,freed_bytes,freed_objects,freed_prefixes,avoided_so_far,avoided_a_month,\
                        would_free_bytes,would_free_objects,would_free_prefixes,cost,net";

/// No row is a sum of others, so each column adds up to its total.
pub fn write(savings: &Savings, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{HEADINGS}")?;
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
