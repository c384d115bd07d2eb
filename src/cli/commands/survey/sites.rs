//! `--write-sites`: a draft of the sites file, with one site for each root that can be freed.

use std::collections::BTreeSet;

use super::new_file::NewFile;
use crate::cli::output::double_quoted;
use crate::domain::error::Error;
use crate::domain::price::Price;
use crate::domain::text::{Bytes, count};
use crate::survey::{FoundRoot, Location, RootKind};

const LONGEST_NAME: usize = 40;
const DOUBLED: &str = "impala-scratch/impala-scratch/";

const HEAD: &str = "\
# Drafted by `scratch-reaper survey`. Fill in each site's coordinators, then see its plan with
#   scratch-reaper sweep --sites FILE
# Each site is a dry run until it says mode = \"delete\". Put all the roots of one Trino cluster in one site.
";

pub fn write(file: &NewFile, scratch: &[FoundRoot], price: Price) -> Result<(), Error> {
    let mut roots: Vec<_> = scratch.iter().filter_map(|root| Some((root, root.argument.as_deref()?))).collect();
    roots.sort_by_key(|(root, _)| (&root.place, root.kind));
    let (mut draft, mut taken) = (HEAD.to_owned(), BTreeSet::from(["default".to_owned()]));
    let mut left_out = 0;
    for (root, argument) in &roots {
        let site = site(root, argument, price, &mut taken);
        let is_in_the_way = |other: &&FoundRoot| {
            root.place.surrounds(&other.place) || root.place == other.place && other.kind < root.kind
        };
        if let Some(other) = roots.iter().map(|(other, _)| *other).find(is_in_the_way) {
            left_out += 1;
            let other = double_quoted(&other.place.url());
            draft += &format!("\n# Left out, since sites may not overlap and this one holds {other}.\n");
            draft.extend(site.lines().map(|line| format!("# {}\n", line.trim_start_matches("# "))));
        } else {
            draft += &format!("\n{site}");
        }
    }
    file.write(&draft)?;
    let sites = count(roots.len() as u64 - left_out, "site", "sites");
    tracing::info!("drafted {sites} in {file}: fill in the coordinators");
    if left_out > 0 {
        let roots = count(left_out, "root", "roots");
        tracing::warn!("the draft has {roots} only as a comment, since sites may not overlap");
    }
    Ok(())
}

fn site(root: &FoundRoot, argument: &str, price: Price, taken: &mut BTreeSet<String>) -> String {
    // In a sites file, a path that ends in Impala's own directory is the root itself.
    let is_doubled = root.kind == RootKind::Impala && root.place.path.ends_with(DOUBLED);
    let argument = if is_doubled { double_quoted(&root.place.url()) } else { double_quoted(argument) };
    let (size, cost) = (Bytes(root.amount.size.bytes), price.a_month(root.amount.standard_bytes));
    let (name, engine) = (name(&root.place, root.kind, taken), root.kind.as_str());
    format!(
        "# {size}, {cost} a month\n[site.{name}]\nengine = \"{engine}\"\nroots = [{argument}]\n\
         coordinators = [] # fill in, such as [\"https://coordinator.example.com\"]\n"
    )
}

/// The last directory whose name says more than "scratch", or else the bucket; with a number if that is `taken`.
fn name(place: &Location, kind: RootKind, taken: &mut BTreeSet<String>) -> String {
    const GENERIC: [&str; 8] = ["impala-scratch", "scratch", "spill", "spool", "exchange", "tmp", "temp", ""];
    let plain = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
    };
    let mut names = place.path.rsplit('/').chain([place.bucket.as_str()]).map(plain);
    let base = names.find(|name| !GENERIC.contains(&name.as_str())).unwrap_or_else(|| kind.as_str().into());
    let numbered = |number: usize| {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        base.chars().take(LONGEST_NAME - suffix.len()).chain(suffix.chars()).collect::<String>()
    };
    (1..=taken.len() + 1).map(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain_short_distinct_and_never_default() {
        let (mut taken, long) = (BTreeSet::from(["default".to_owned()]), "x".repeat(50));
        let names = ["a/_ETL.1/spill/impala-scratch/", "b/etl-1/", "default/", "é/", "", &long, &long]
            .map(|path| name(&Location { bucket: "my.lake".into(), path: path.into() }, RootKind::Trino, &mut taken));
        assert_eq!(names[..5], ["etl-1", "etl-1-2", "default-2", "my-lake", "my-lake-2"]);
        assert_eq!(names[5..], ["x".repeat(40), "x".repeat(38) + "-2"]);
    }

    #[test]
    fn a_path_cannot_leave_its_string() {
        assert_eq!(double_quoted("é\"]\n\\\u{7f}\u{202e}"), r#""é\"]\u000A\\\u007F\u202E""#);
    }
}
