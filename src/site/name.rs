//! A site's name, which is part of its partitions' keys.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::domain::BadInput;
use crate::domain::text::Escaped;

const LONGEST: usize = 64;
const DEFAULT: &str = "default";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SiteName(String);

impl SiteName {
    pub fn is_default(&self) -> bool {
        self.0 == DEFAULT
    }

    /// `lead` and the name, such as ` of site etl`. A stack with only `default` never speaks of sites, so that has none.
    pub fn mention(&self, lead: &str) -> String {
        if self.is_default() { String::new() } else { format!("{lead}{self}") }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The site that the template's own parameters describe.
impl Default for SiteName {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl FromStr for SiteName {
    type Err = BadInput;

    fn from_str(name: &str) -> Result<Self, BadInput> {
        let fits = name.len() <= LONGEST
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
        fits.then(|| Self(name.into())).ok_or_else(|| {
            BadInput(format!(
                "`{}` cannot be a site's name: use at most {LONGEST} lower-case letters, digits, - and _, starting \
                 with a letter or a digit, and no dot",
                Escaped(name)
            ))
        })
    }
}

impl TryFrom<String> for SiteName {
    type Error = BadInput;

    fn try_from(name: String) -> Result<Self, BadInput> {
        name.parse()
    }
}

impl Display for SiteName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
