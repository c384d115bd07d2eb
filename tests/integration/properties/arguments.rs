//! What people type or paste: `scratch_dirs`, the file of `--running`, and durations.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use scratch_reaper::domain::input::running;
use scratch_reaper::domain::input::scratch_dirs::{ScratchDir, roots};
use scratch_reaper::domain::prefix::overlap;
use scratch_reaper::domain::time::{Age, parse_duration};
use scratch_reaper::engine::registry::Engine;

use super::{samples, seeded};

const BUCKET: &str = "[a-z][a-z0-9.-]{1,10}[a-z0-9]";
const NAME: &str = "[a-zA-Z0-9é_=-]{1,8}";
const LOCAL: &str = "/[a-z]{1,5}(/[0-9])?(:10G)?";

fn encode(text: &str, encoding: u8) -> Vec<u8> {
    match encoding {
        0 => text.into(),
        1 => format!("\u{feff}{text}").into(),
        2 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn scratch_dirs_give_the_first_remote_entry_however_they_are_pasted(
        (bucket, path) in (BUCKET, vec(NAME, 0..4)),
        ending in "/?(:150G|:1KB:1|::1|:20%)?",
        (before, after) in (vec(LOCAL, 0..3), vec(prop_oneof![LOCAL, "(s3a|hdfs)://later/x"], 0..3)),
        comma in " ?, ?",
        (open, close) in select(&[("", ""), ("--scratch_dirs=\"", "\""), ("-scratch_dirs=", "\n"), (" '", "' ")][..]),
    ) {
        let below: String = path.iter().map(|name| format!("/{name}")).collect();
        let entries = [before, vec![format!("s3a://{bucket}{below}{ending}")], after].concat();
        let read = ScratchDir::parse(&format!("{open}{}{close}", entries.join(&comma))).unwrap();
        prop_assert_eq!((read.bucket(), read.path()), (&*bucket, &*path.join("/")));
        prop_assert_eq!(read.root().url(), format!("s3://{bucket}{below}/impala-scratch/"));
    }

    #[test]
    fn scratch_dirs_whose_first_remote_entry_is_not_on_s3_are_refused(local in vec(LOCAL, 0..3), scheme in "hdfs|ofs") {
        let entries = [local, vec![format!("{scheme}://host/x"), "s3a://bucket/unused".into()]].concat();
        prop_assert!(ScratchDir::parse(&entries.join(",")).unwrap_err().0.contains("first remote entry"));
    }

    #[test]
    fn whatever_is_typed_a_root_is_a_directory_and_never_in_another(
        typed in "((s3a?://[ab]|file://)(/|/a|/b|/\\.\\.|/\\.|:1G){0,4},){1,3}",
    ) {
        if let Ok(read) = ScratchDir::parse(&typed) {
            prop_assert!(read.root().path().ends_with("impala-scratch/") && !read.root().path().contains("./"));
        }
        let read = roots(&typed).unwrap_or_default();
        for (at, root) in read.iter().enumerate() {
            prop_assert!(root.path().len() > 1 && root.path().ends_with('/') || root.is_top() && root.bucket().is_some());
            prop_assert!(!root.path().contains("//"));
            prop_assert!(!read[..at].iter().any(|other| overlap(root, other)));
            prop_assert_eq!(roots(&root.url()), Ok(vec![root.clone()]));
        }
    }

    #[test]
    fn a_file_of_running_queries_gives_every_id_however_it_is_saved(
        samples in samples(), separator in "\r?\n|, ?|;| |\t|\n\n", quote in "[\"']?", upper: bool, encoding in 0..4_u8,
    ) {
        let words: Vec<_> = samples.iter().map(|sample| format!("{quote}{}{quote}", sample.query)).collect();
        let text = if upper { words.join(&separator).to_uppercase() } else { words.join(&separator) + "\n" };
        let read = running::parse(&encode(&text, encoding), &*Engine::named(samples[0].engine).unwrap().layout).unwrap();
        let spelled: BTreeSet<&str> = read.iter().map(|id| id.as_str()).collect();
        prop_assert_eq!(spelled, samples.iter().map(|sample| &*sample.query).collect());
    }

    #[test]
    fn one_damaged_id_refuses_the_whole_file(samples in samples(), which: Index, at: Index, stray in "[?*é.…]") {
        let mut words: Vec<_> = samples.iter().map(|sample| sample.query.clone()).collect();
        let line = which.index(words.len());
        let at = at.index(words[line].len());
        words[line].replace_range(at..=at, &stray);
        let read = running::parse(words.join("\n").as_bytes(), &*Engine::named(samples[0].engine).unwrap().layout);
        let start = format!("line {}:", line + 1);
        prop_assert!(read.unwrap_err().0.starts_with(&start));
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(parts in vec((1..800_u64, 0..4_usize), 1..4), space in " ?") {
        let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)];
        let words: Vec<_> = parts.iter().map(|&(count, unit)| format!("{count}{}", units[unit].0)).collect();
        let seconds = parts.iter().map(|&(count, unit)| count * units[unit].1).sum();
        prop_assert_eq!(parse_duration(&words.join(&space)), Ok(Duration::from_secs(seconds)));
    }

    #[test]
    fn a_duration_that_is_not_whole_positive_and_with_a_unit_is_refused(
        typed in "[0-9]{1,25}|0+[smhd]|[-+][0-9]+[smhd]|[0-9]+[.,][0-9]+[smhd]|[0-9]+(ms|M|w|y)|[1-9][0-9]{9,25}[smhd]",
    ) {
        prop_assert!(parse_duration(&typed).unwrap_err().0.contains("90s, 5m"));
    }

    #[test]
    fn an_age_as_it_is_shown_reads_back_to_within_a_twentieth(seconds in 1..300_000_000_u64, shift in 0..28_u32) {
        let age = Duration::from_secs((seconds >> shift).max(1));
        let read = parse_duration(&Age(age).to_string()).unwrap();
        prop_assert!(read <= age && age - read <= age / 20);
    }
}
