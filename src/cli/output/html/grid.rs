//! A table that stays usable with many thousands of rows, and becomes a list of cards on a phone.

use super::Tone;
use crate::domain::text::{Escaped, Number};

/// So many rows are in view. The others are folded, so that a browser lays them out only when asked.
const IN_VIEW: usize = 25;
const IN_A_FOLD: usize = 1000;
const MOST_ROWS: usize = 25_000;

#[derive(Default)]
pub struct Grid {
    headings: Vec<&'static str>,
    pub(super) rows: Vec<GridRow>,
    is_prose: bool,
    left_out: u64,
}

pub(super) struct GridRow {
    pub cells: Vec<String>,
    pub tone: Tone,
    /// A command or a key, on a line of its own.
    pub remark: String,
}

pub(super) struct Fold<'a> {
    /// Empty for the rows that are in view.
    pub summary: String,
    pub rows: &'a [GridRow],
}

impl Grid {
    /// A heading that starts with `>` is for a column of numbers. The last column is for a key, and takes the room that
    /// is left.
    pub fn new(headings: &[&'static str]) -> Self {
        Self { headings: headings.into(), ..Self::default() }
    }

    /// The last column has sentences.
    pub fn in_prose(self) -> Self {
        Self { is_prose: true, ..self }
    }

    pub fn row(&mut self, cells: Vec<String>, tone: Tone, remark: Option<String>) {
        if self.rows.len() == MOST_ROWS {
            self.left_out += 1;
            return;
        }
        let cells = cells.iter().map(|cell| Escaped(cell).to_string()).collect();
        self.rows.push(GridRow { cells, tone, remark: Escaped(&remark.unwrap_or_default()).to_string() });
    }

    /// Each heading, with the class of its cells.
    pub(super) fn columns(&self) -> Vec<(&'static str, &'static str)> {
        let column = |(index, heading): (usize, &&'static str)| match heading.strip_prefix('>') {
            Some(heading) => (heading, "n"),
            None if index + 1 < self.headings.len() => (*heading, "word"),
            None => (*heading, if self.is_prose { "prose" } else { "key" }),
        };
        self.headings.iter().enumerate().map(column).collect()
    }

    pub(super) fn folds(&self) -> Vec<Fold<'_>> {
        let (mut folds, mut start) = (Vec::new(), 0);
        while start < self.rows.len() {
            let end = self.rows.len().min(if start == 0 { IN_VIEW } else { (start / IN_A_FOLD + 1) * IN_A_FOLD });
            let summary = (start > 0).then(|| format!("{} to {}", Number(start as u64 + 1), Number(end as u64)));
            folds.push(Fold { summary: summary.unwrap_or_default(), rows: &self.rows[start..end] });
            start = end;
        }
        folds
    }

    /// Empty if all rows are in view.
    pub(super) fn caption(&self) -> String {
        let all = Number(self.rows.len() as u64 + self.left_out);
        match (self.rows.len() > IN_VIEW, self.left_out) {
            (false, _) => String::new(),
            (true, 0) => format!("These are the first {IN_VIEW} of {all} rows."),
            (true, _) => {
                format!(
                    "These are the first {IN_VIEW} of {all} rows. The page has {}; --json has all.",
                    Number(MOST_ROWS as u64)
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_in_one_fold_and_those_beyond_the_most_are_counted() {
        let mut grid = Grid::new(&["Key"]);
        (0..MOST_ROWS + 2).for_each(|row| grid.row(vec![row.to_string()], Tone::Plain, None));
        let folds = grid.folds();
        assert_eq!([0, 1, 2].map(|index| folds[index].summary.as_str()), ["", "26 to 1,000", "1,001 to 2,000"]);
        assert_eq!(folds.iter().map(|fold| fold.rows.len()).sum::<usize>(), MOST_ROWS);
        assert!(grid.caption().contains("of 25,002 rows"));
    }
}
