//! Which keys are scratch.

use super::*;
use crate::domain::prefix::Place;

#[test]
fn a_root_is_a_directory_or_the_top_of_a_bucket() {
    assert_eq!(Root::s3("lake", "/a//b").unwrap().url(), "s3://lake/a/b/");
    assert_eq!(Root::local("/disk//spill").unwrap().url(), "file:///disk/spill/");
    assert_eq!(Root::s3("lake", "/").unwrap().url(), "s3://lake/");
    let refused = [
        Root::s3("", "a"),
        Root::s3("lake:9000", "a"),
        Root::s3("lake", "a/.."),
        Root::local("/"),
        Root::local("spill"),
    ];
    assert!(refused.iter().all(Result::is_err), "{refused:?}");
}

#[test]
fn each_key_has_one_place() {
    let places =
        ["root", "root2/h/d/q/f", "root/", "root/h/", "root/notes.txt", "root//d/q/f"].map(|key| scope().locate(key));
    assert_eq!(
        places,
        [Place::Outside, Place::Outside, Place::Root, Place::HostDirectory("h".into()), Place::Foreign, Place::Foreign]
    );
    assert_eq!(scope().prefix_of("root/h/d/q/a/b").unwrap().key(), "root/h/d/q/");
}

#[test]
fn a_layout_cannot_make_a_prefix_without_its_slash() {
    #[derive(Debug)]
    struct Cut(usize);
    impl Layout for Cut {
        fn engine(&self) -> &'static str {
            "plain"
        }

        fn find(&self, _: &str) -> Option<Found> {
            Some(Found { len: self.0, query: QueryId::new("q"), host: None, daemon: None })
        }
        fn query_id(&self, _: &str) -> Option<QueryId> {
            None
        }
        fn fits(&self, _: &str, _: &str) -> bool {
            true
        }

        fn key_test(&self) -> Option<&str> {
            None
        }

        fn names_daemon(&self) -> bool {
            false
        }
    }
    let is_prefix = |len| Scope { layout: Arc::new(Cut(len)), ..scope() }.prefix_of("root/hé/f").is_some();
    assert_eq!([0, 1, 2, 3, 4, 99].map(is_prefix), [false, false, false, false, true, false]);
}

#[test]
fn a_key_fits_only_its_own_prefix_and_only_if_the_layout_says_so() {
    let prefix = scope().prefix_of("root/h/d/q/").unwrap();
    let keys = ["root/h/d/q/", "root/h/d/q/f", "root/h/d/q/table", "root/h/d/q2/f"];
    assert_eq!(keys.map(|key| scope().fits(&prefix, key)), [true, true, false, false]);
}
