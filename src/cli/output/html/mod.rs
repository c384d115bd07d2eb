//! Pages for people who do not use a terminal. A command fills a [`Document`], and one template shows it.
//!
//! A page has no script and loads nothing. Every string in it is taken for outside text: the template escapes it, and
//! characters that would reorder or hide their neighbours are spelled out.

use std::fmt::Display;

use askama::Template;
use jiff::Timestamp;

pub use self::chart::{Bar, Chart};
pub use self::file::PageFile;
pub use self::grid::Grid;
use crate::domain::text::Escaped;

mod chart;
mod file;
mod grid;

/// In the order of the page. A chart or a section with nothing in it is left out.
#[derive(Template)]
#[template(path = "page.html")]
pub struct Document {
    title: &'static str,
    subject: String,
    at: String,
    /// A sentence or two on how to read the figures.
    pub lead: String,
    pub figures: Vec<Figure>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub charts: Vec<Chart>,
    pub sections: Vec<Section>,
    pub footer: String,
}

impl Document {
    pub fn new(title: &'static str, subject: String, at: Timestamp) -> Self {
        let at = at.strftime("%-d %B %Y, %H:%M UTC").to_string();
        let (lead, figures, errors, warnings, charts, sections, footer) = Default::default();
        Self {
            title,
            subject: Escaped(&subject).to_string(),
            at,
            lead,
            figures,
            errors,
            warnings,
            charts,
            sections,
            footer,
        }
    }

    fn version(&self) -> &'static str {
        env!("CARGO_PKG_VERSION")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    /// What the page is about.
    Main,
    Plain,
    Bad,
}

impl Tone {
    fn class(&self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Plain => "plain",
            Self::Bad => "bad",
        }
    }
}

/// One of the totals at the top.
pub struct Figure {
    label: String,
    value: String,
    remark: String,
    tone: Tone,
}

impl Figure {
    pub fn new(label: &str, value: impl Display, remark: impl Into<String>) -> Self {
        Self { label: label.into(), value: value.to_string(), remark: remark.into(), tone: Tone::Plain }
    }

    pub fn tone(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}

/// Under its heading come the commands, the paragraphs, the lists and the table.
#[derive(Default)]
pub struct Section {
    heading: String,
    commands: Vec<String>,
    paragraphs: Vec<String>,
    lists: Vec<(String, Vec<String>)>,
    grid: Grid,
}

impl Section {
    pub fn new(heading: impl Into<String>) -> Self {
        Self { heading: heading.into(), ..Self::default() }
    }

    pub fn command(mut self, line: &str) -> Self {
        self.commands.push(line.into());
        self
    }

    pub fn text(mut self, paragraph: &str) -> Self {
        self.paragraphs.push(paragraph.into());
        self
    }

    /// Keys or URLs, under a line that sums them up. A long list is folded.
    pub fn list(mut self, summary: String, keys: impl Iterator<Item = String>) -> Self {
        self.lists.push((Escaped(&summary).to_string(), keys.map(|key| Escaped(&key).to_string()).collect()));
        self
    }

    pub fn grid(self, grid: Grid) -> Self {
        Self { grid, ..self }
    }

    fn is_shown(&self) -> bool {
        self.commands.len() + self.paragraphs.len() + self.lists.len() + self.grid.rows.len() > 0
    }
}
