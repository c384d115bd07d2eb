//! `--write-sites`: a draft of the sites file, with one site for each root that can be freed.

use super::new_file::NewFile;
use crate::domain::error::Error;
use crate::domain::prefix::Root;
use crate::domain::price::Price;
use crate::domain::text::{Bytes, count, double_quoted};
use crate::site::draft::{self, NO_COORDINATORS, Names};
use crate::survey::{FoundRoot, RootKind};

const HEAD: &str = "\
# Drafted by `scratch-reaper survey`. Fill in each site's coordinators, then see its plan with
#   scratch-reaper sweep --sites FILE
# Each site is a dry run until it says mode = \"delete\". Put all the roots of one Trino cluster in one site.
";

pub fn write(file: &NewFile, scratch: &[FoundRoot], price: Price) -> Result<(), Error> {
    let mut roots: Vec<_> = scratch
        .iter()
        .filter_map(|root| {
            Some((root, root.argument.as_ref().and(Root::s3(&root.place.bucket, &root.place.path).ok())?))
        })
        .collect();
    roots.sort_by_key(|(root, _)| (&root.place, root.kind));
    let (mut draft, mut taken) = (HEAD.to_owned(), Names::beside([]));
    let mut left_out = 0;
    for (root, place) in &roots {
        let site = site(root, place, price, &mut taken);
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

fn site(root: &FoundRoot, place: &Root, price: Price, taken: &mut Names) -> String {
    let (size, cost) = (Bytes(root.amount.size.bytes), price.a_month(root.amount.standard_bytes));
    let (name, engine) = (taken.take(&root.place.bucket, &root.place.path, root.kind.as_str()), root.kind.as_str());
    let entry = draft::entry(&name, engine, std::slice::from_ref(place), root.kind == RootKind::Impala);
    format!("# {size}, {cost} a month\n{}\n{NO_COORDINATORS}\n", entry.join("\n"))
}
