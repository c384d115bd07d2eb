//! A bucket's lifecycle rules, which are free, and go by age alone.

use std::fmt::{self, Display};
use std::ops::Range;

use jiff::Timestamp;

use super::allowance::day_of;
use super::text::{Escaped, count};
use super::time::{DAY, since};

/// A rule has an action of its own for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Current,
    OldVersion,
    Upload,
}

pub const FORMS: [Form; 3] = [Form::Current, Form::OldVersion, Form::Upload];

/// The size of a file that is yet to be written: Impala's, by default.
pub const USUAL_BYTES: u64 = 16 << 20;

/// A backstop frees an old version after so many days. No query reads one.
pub const BACKSTOP_OLD_VERSION_DAYS: u32 = 1;

/// Whether a rule can be safe on such a root. Tables may be put at the top of a bucket, and on any StarRocks volume.
pub fn allows_a_backstop(engine: &str, path: &str) -> bool {
    matches!(engine, "impala" | "trino") && !path.is_empty()
}

/// The days after which a rule may expire this engine's scratch. Trino's are past its default `query.max-run-time`.
/// Impala sets no bound, so its days are only longer than a query is likely to run or idle.
pub fn backstop_days(engine: &str) -> u32 {
    if engine == "trino" { 101 } else { 14 }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    Days(u32),
    /// From then on, each object expires at once.
    Date(Timestamp),
}

impl Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Days(days) => write!(f, "after {}", count(days.into(), "day", "days")),
            Self::Date(date) => write!(f, "at any age from {}", day_of(date)),
        }
    }
}

/// One that is enabled, and asks for no tag. No engine tags its scratch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rule {
    /// Its ID, or else its position.
    pub name: String,
    pub key_prefix: String,
    pub sizes: Range<u64>,
    pub expiry: Option<Expiry>,
    /// `None` also if it keeps some versions of each key, since scratch has only one.
    pub old_version_days: Option<u32>,
    pub upload_days: Option<u32>,
}

impl Rule {
    /// An upload has no size yet.
    pub fn fits(&self, form: Form, key: &str, bytes: u64) -> bool {
        key.starts_with(&self.key_prefix) && (form == Form::Upload || self.sizes.contains(&bytes))
    }

    /// How many days after the write it acts.
    fn days(&self, form: Form, written: Timestamp) -> Option<u32> {
        match (form, self.expiry) {
            (Form::OldVersion, _) => self.old_version_days,
            (Form::Upload, _) => self.upload_days,
            (Form::Current, Some(Expiry::Days(days))) => Some(days),
            (Form::Current, Some(Expiry::Date(date))) => {
                since(date, written).as_secs().div_ceil(DAY.as_secs()).try_into().ok()
            }
            (Form::Current, None) => None,
        }
    }

    pub fn table_warning(&self, root_url: &str, table_url: &str) -> String {
        let (name, root, table) = (Escaped(&self.name), Escaped(root_url), Escaped(table_url));
        format!("lifecycle rule `{name}` expires the scratch in {root}, and also what looks like a table in {table}")
    }

    /// What happens to a query of this engine that outlasts the rule. `None` if none is likely to.
    pub fn risk(&self, engine: &str, root_url: &str) -> Option<String> {
        let (expiry, safe_days) = (self.expiry?, backstop_days(engine));
        if matches!(expiry, Expiry::Days(days) if days >= safe_days) {
            return None;
        }
        let harm = match engine {
            "trino" => "a query that is still running may then return wrong rows, with no error",
            _ => "a query that is still running, or idle, then fails",
        };
        let (name, root) = (Escaped(&self.name), Escaped(root_url));
        Some(format!("lifecycle rule `{name}` expires {root} {expiry}, and {harm}"))
    }
}

pub const NARROW_THE_RULE: &str = "narrow the rule's prefix to the scratch, unless that table is meant to expire";

pub fn lengthen_the_rule(engine: &str) -> String {
    let bound = if engine == "trino" { "query.max-run-time" } else { "your longest query" };
    format!("make sure that its age exceeds {bound}, or set it to {} days", backstop_days(engine))
}

#[derive(Debug, Clone, Default)]
pub struct Lifecycle {
    pub rules: Vec<Rule>,
    /// Why the rules cannot be read, with the fix.
    pub unreadable: Option<String>,
    /// Expiring an object only makes it an old version.
    pub is_versioned: bool,
}

impl Lifecycle {
    /// With only the rules that may bear on a key under this path.
    pub fn around(&self, path: &str) -> Self {
        let bears = |rule: &&Rule| path.starts_with(&rule.key_prefix) || rule.key_prefix.starts_with(path);
        Self { rules: self.rules.iter().filter(bears).cloned().collect(), unreadable: self.unreadable.clone(), ..*self }
    }

    /// The rule that acts first on a key in this form, and how many days after the write.
    pub fn first_rule(&self, form: Form, key: &str, bytes: u64, written: Timestamp) -> Option<(&Rule, u32)> {
        self.rules
            .iter()
            .filter(|rule| rule.fits(form, key, bytes))
            .filter_map(|rule| Some((rule, rule.days(form, written)?)))
            .min_by_key(|&(_, days)| days)
    }

    /// The same, for a usual file that is written now, anywhere under this path.
    pub fn rule_for(&self, form: Form, path: &str, now: Timestamp) -> Option<(&Rule, u32)> {
        self.first_rule(form, path, USUAL_BYTES, now)
    }
}
