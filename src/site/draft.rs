//! What it takes to draft an entry of the sites file for a root.

use std::collections::BTreeSet;

use super::name::SiteName;
use crate::domain::input::scratch_dirs::ScratchDir;
use crate::domain::prefix::Root;
use crate::domain::text::double_quoted;

const LONGEST_NAME: usize = 40;
const GENERIC: [&str; 8] = ["impala-scratch", "scratch", "spill", "spool", "exchange", "tmp", "temp", ""];

/// The names that are taken.
pub struct Names(BTreeSet<String>);

impl Names {
    pub fn beside<'n>(taken: impl IntoIterator<Item = &'n SiteName>) -> Self {
        Self(taken.into_iter().map(SiteName::to_string).chain([SiteName::default().to_string()]).collect())
    }

    /// The last directory whose name says more than "scratch", or else the bucket; with a number if that is taken.
    pub fn take(&mut self, bucket: &str, path: &str, engine: &str) -> String {
        let plain = |text: &str| {
            let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
        };
        let mut names = path.rsplit('/').chain([bucket]).map(plain);
        let base = names.find(|name| !GENERIC.contains(&name.as_str())).unwrap_or_else(|| engine.into());
        let numbered = |number: usize| {
            let suffix = if number == 1 { String::new() } else { format!("-{number}") };
            base.chars().take(LONGEST_NAME - suffix.len()).chain(suffix.chars()).collect::<String>()
        };
        (1..=self.0.len() + 1).map(numbered).find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}

/// A site's heading and the keys that say what is scratch, a line each. `is_impalas` if Impala has made the root.
pub fn entry(name: &str, engine: &str, roots: &[Root], is_impalas: bool) -> Vec<String> {
    let as_written = |root: &Root| {
        let dir = ScratchDir::of(root);
        // A path that ends in Impala's own directory is read as the root itself.
        if is_impalas && dir.itself().is_none() { dir.url() } else { root.url() }
    };
    vec![
        format!("[site.{name}]"),
        format!("engine = \"{engine}\""),
        format!("roots = {}", list(roots.iter().map(as_written))),
    ]
}

/// Of TOML.
pub fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", items.into_iter().map(|item| double_quoted(item.as_ref())).collect::<Vec<_>>().join(", "))
}

/// The line for a site whose coordinators are not known.
pub const NO_COORDINATORS: &str = "coordinators = [] # fill in, such as [\"https://coordinator.example.com\"]";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain_short_distinct_and_never_default() {
        let (mut taken, long) = (Names::beside([]), "x".repeat(50));
        let names = ["a/_ETL.1/spill/impala-scratch/", "b/etl-1/", "default/", "é/", "", &long, &long]
            .map(|path| taken.take("my.lake", path, "trino"));
        assert_eq!(names[..5], ["etl-1", "etl-1-2", "default-2", "my-lake", "my-lake-2"]);
        assert_eq!(names[5..], ["x".repeat(40), "x".repeat(38) + "-2"]);
    }

    #[test]
    fn a_path_cannot_leave_its_string() {
        assert_eq!(list(["é\"]\n\\\u{7f}\u{202e}"]), r#"["é\"]\u000A\\\u007F\u202E"]"#);
    }
}
