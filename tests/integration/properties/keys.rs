//! Keys and ids.

use proptest::prelude::*;
use proptest::sample::Index;
use scratch_reaper::domain::id::QueryId;
use scratch_reaper::domain::prefix::{Place, Root, Scope};
use scratch_reaper::domain::text::{Escaped, is_unprintable};
use scratch_reaper::engine::registry::Engine;

use super::{halves, impala_id, sample, seeded};

fn scope(engine: &str) -> Scope {
    Scope { root: Root::s3("bucket", "a/root").unwrap(), layout: Engine::named(engine).unwrap().layout }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_key_of_any_length_gives_back_its_prefix_query_host_and_daemon(sample in sample(), rest in "(?s).{0,900}") {
        let mut key = format!("a/root/{}{rest}", sample.prefix);
        key.truncate(key.floor_char_boundary(1024));
        let prefix = scope(sample.engine).prefix_of(&key).unwrap();
        prop_assert_eq!(prefix.key(), format!("a/root/{}", sample.prefix));
        prop_assert_eq!(prefix.query().as_str(), sample.query);
        prop_assert_eq!((prefix.host(), prefix.daemon()), (sample.host.as_deref(), sample.daemon.as_deref()));
    }

    #[test]
    fn a_key_beside_the_root_or_beside_a_prefix_is_in_no_prefix(sample in sample(), more in "[g-z.~ ]{1,4}") {
        let (scope, name) = (scope(sample.engine), sample.prefix.trim_end_matches('/'));
        for outside in [format!("a/root{more}/{name}/f"), format!("{more}a/root/{name}/f"), format!("a/{name}/f")] {
            prop_assert_eq!(scope.locate(&outside), Place::Outside);
        }
        for foreign in [name.into(), format!("{name}{more}/f"), format!("{more}/{more}/{name}/f"), format!("/{name}/f")] {
            prop_assert_eq!(scope.locate(&format!("a/root/{foreign}")), Place::Foreign, "{}", foreign);
        }
    }

    /// Otherwise deleting one prefix could take keys of another query with it.
    #[test]
    fn all_keys_under_a_prefix_agree_on_it_however_it_is_damaged(
        sample in sample(), inner in sample(), at: Index, cut in 0..3_usize, new in "(?s)[/_.0aA-]|.|", custom: bool,
    ) {
        let mut scope = scope(sample.engine);
        if custom {
            let layout = "(?:(?<host>[a-z][^/]*[0-9])/)?(?<query>[0-9a-f]+[_.-][^/]*)/";
            scope.layout = Engine::named(sample.engine).unwrap().with_layout(layout).unwrap().layout;
        }
        let mut name: Vec<char> = sample.prefix.chars().collect();
        let at = at.index(name.len());
        name.splice(at..name.len().min(at + cut), new.chars());
        let key = format!("a/root/{}{}f", String::from_iter(name), inner.prefix);
        if let Some(prefix) = scope.prefix_of(&key) {
            prop_assert!(key.starts_with(prefix.key()) && prefix.key().ends_with('/') && prefix.key() != "a/root/");
            for below in ["", "f", "/", &inner.prefix] {
                prop_assert_eq!(scope.prefix_of(&[prefix.key(), below].concat()), Some(prefix.clone()));
            }
        }
    }

    #[test]
    fn an_id_is_read_in_any_case_and_with_either_separator(sample in sample(), upper: bool, separator in "[:_]") {
        let word = sample.query.replace([':', '_', '-'], &separator);
        let word = if upper { word.to_uppercase() } else { word };
        let id = scope(sample.engine).layout.query_id(&word).unwrap();
        prop_assert_eq!(id.as_str(), &sample.query);
        prop_assert_eq!(QueryId::new(&word), id);
    }

    /// Doris does not pad its ids, so there a cut one is another id.
    #[test]
    fn a_cut_id_is_no_id(sample in sample().prop_filter("padded", |sample| sample.engine != "doris"), at: Index) {
        let (layout, at) = (scope(sample.engine).layout, at.index(sample.query.len()));
        prop_assert_eq!(layout.query_id(&sample.query[..at]), None);
        prop_assert_eq!(layout.query_id(&sample.query[at + 1..]), None);
    }

    #[test]
    fn ids_are_equal_exactly_when_their_numbers_are(a in halves(), b in halves(), shift in 0..3_u32) {
        let padded = QueryId::new(&impala_id(a));
        for other in [a, b, (a.1, a.0), (a.0 << (4 * shift), a.1), (a.0, a.1 >> (4 * shift))] {
            let short = QueryId::new(&format!("{:X}-{:x}", other.0, other.1));
            prop_assert_eq!(padded == short, a == other);
            prop_assert_eq!(padded.cmp(&short), short.cmp(&padded).reverse());
        }
    }

    #[test]
    fn outside_text_is_shown_whole_and_without_control_characters(text in "(?s)([\\x00-\\x1f\u{202e}]|.){0,30}") {
        let shown = Escaped(&text).to_string();
        prop_assert!(!shown.contains(is_unprintable));
        prop_assert!(text.split(is_unprintable).all(|part| shown.contains(part)));
    }
}
