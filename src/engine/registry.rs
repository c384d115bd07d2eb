//! The engines, by name.

use std::sync::Arc;

use super::custom::{CustomLayout, OwnIdsOnly};
use super::{Cluster, doris, impala, starrocks, trino};
use crate::domain::BadInput;
use crate::domain::diagnostic::Diagnostic;
use crate::domain::prefix::{Layout, Root, is_directory_bucket};
use crate::domain::settings::EngineTraits;
use crate::domain::text::Escaped;
use crate::web::Access;

/// Every engine, the default first.
fn all() -> Vec<Engine> {
    let omits_queries = EngineTraits { lists_omit_queries: true, ..EngineTraits::NONE };
    vec![
        Engine::default(),
        Engine { is_local: true, ..Engine::new(doris::DorisLayout, doris::connect, omits_queries) },
        Engine { allows_top: true, ..Engine::new(trino::TrinoLayout, trino::connect, EngineTraits::NONE) },
        Engine { allows_top: true, ..Engine::new(starrocks::StarRocksLayout, starrocks::connect, omits_queries) },
    ]
}

impl Default for Engine {
    fn default() -> Self {
        let impala = Self::new(impala::ImpalaLayout, impala::connect, EngineTraits::default());
        Self { subdirectory: Some("impala-scratch"), ..impala }
    }
}

type Connect = fn(&[String], &Access) -> Result<Box<dyn Cluster>, BadInput>;

#[derive(Debug, Clone)]
pub struct Engine {
    pub name: &'static str,
    pub layout: Arc<dyn Layout>,
    pub traits: EngineTraits,
    /// The regular expressions of a custom layout and of its files, as they were given.
    pub layout_pattern: Option<String>,
    pub files_pattern: Option<String>,
    /// The directory that the engine makes for itself under the configured path, and which is the root.
    pub subdirectory: Option<&'static str>,
    /// Its own layout is that of local disks, and would misread its keys on S3.
    is_local: bool,
    /// Its own layout can be told from any other data, so the top of a bucket may be its root.
    allows_top: bool,
    /// The engine's own layout, where `layout` is a custom one.
    replaced: Option<Arc<dyn Layout>>,
    connect: Connect,
}

impl Engine {
    fn new(layout: impl Layout + 'static, connect: Connect, traits: EngineTraits) -> Self {
        Self {
            name: layout.engine(),
            traits: EngineTraits { keys_name_daemon: layout.names_daemon(), ..traits },
            layout: Arc::new(layout),
            layout_pattern: None,
            files_pattern: None,
            subdirectory: None,
            is_local: false,
            allows_top: false,
            replaced: None,
            connect,
        }
    }

    pub fn names() -> Vec<&'static str> {
        all().iter().map(|engine| engine.name).collect()
    }

    pub fn named(name: &str) -> Result<Self, BadInput> {
        all().into_iter().find(|engine| engine.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let names = Self::names().join(", ");
            BadInput(format!("`{}` is no known engine: choose one of {names}, or give a layout", Escaped(name)))
        })
    }

    /// The same coordinators, with keys that a regular expression describes.
    pub fn with_layout(&self, regex: &str) -> Result<Self, BadInput> {
        self.with_keys(Some(regex), None)
    }

    /// The same, if a layout is given. `files` describes the keys in its prefixes.
    pub fn with_keys(&self, layout: Option<&str>, files: Option<&str>) -> Result<Self, BadInput> {
        let Some(regex) = layout else {
            let why =
                "a pattern of files is for a custom layout: give --layout (the stack's Layout) too, or leave it out";
            return if files.is_some() { Err(BadInput(why.into())) } else { Ok(self.clone()) };
        };
        let own = self.replaced.as_ref().unwrap_or(&self.layout);
        let layout = Arc::new(CustomLayout::new(regex, files, own.clone())?);
        Ok(Self {
            traits: EngineTraits { private_scratch: false, keys_name_daemon: layout.names_daemon(), ..self.traits },
            layout,
            layout_pattern: Some(regex.into()),
            files_pattern: files.map(Into::into),
            subdirectory: None,
            allows_top: false,
            replaced: Some(own.clone()),
            ..self.clone()
        })
    }

    /// Refuses a root whose keys this layout would misread.
    pub fn check_root(&self, root: &Root) -> Result<(), Diagnostic> {
        if let Some(bucket) = root.bucket().filter(|_| root.is_top()) {
            let refuse = |why: &str| {
                let subject = format!("the top of bucket {} cannot be a root, since {why}", Escaped(bucket));
                Err(Diagnostic::new(subject, "name the scratch directory in it"))
            };
            if !self.allows_top {
                return refuse("other data may match the layout");
            }
            if is_directory_bucket(bucket) {
                return refuse("a directory bucket cannot list a part of its top");
            }
        }
        if self.is_local && self.replaced.is_none() && root.bucket().is_some() {
            let name = self.name;
            let subject = format!(
                "{name}'s own layout is for local disks, and in {root} it could take a backend's directory for a query's"
            );
            return Err(Diagnostic::new(subject, "describe the keys there with --layout (the stack's Layout)"));
        }
        Ok(())
    }

    /// Checks the addresses. Nothing is sent until the cluster is asked.
    pub fn connect(&self, addresses: &[String], access: &Access) -> Result<Box<dyn Cluster>, BadInput> {
        (self.connect)(addresses, access).map(|cluster| self.for_layout(cluster))
    }

    /// The engine's coordinators, as they bear on the keys of this layout.
    pub fn for_layout(&self, cluster: Box<dyn Cluster>) -> Box<dyn Cluster> {
        match &self.replaced {
            Some(own) => Box::new(OwnIdsOnly { cluster, engine: own.clone() }),
            None => cluster,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_in_any_case_and_an_unknown_one_lists_the_choices() {
        assert_eq!(Engine::named(" StarRocks").unwrap().name, "starrocks");
        assert!(Engine::named("hive").unwrap_err().0.contains("impala, doris, trino, starrocks"));
    }

    #[test]
    fn doris_on_s3_needs_a_layout_and_its_list_is_not_whole() {
        let (doris, s3) = (Engine::named("doris").unwrap(), Root::s3("lake", "spill").unwrap());
        let custom = doris.with_layout("(?<query>[^/]+)/").unwrap();
        assert!(doris.check_root(&s3).unwrap_err().fix.contains("--layout"));
        assert_eq!([doris.check_root(&Root::local("/spill").unwrap()), custom.check_root(&s3)], [Ok(()), Ok(())]);
        assert!(custom.traits.lists_omit_queries);
        assert!(!Engine::named("impala").unwrap().traits.lists_omit_queries);
    }

    #[test]
    fn only_impala_with_its_own_layout_has_private_scratch_and_a_subdirectory() {
        let traits = |engine: Engine| (engine.traits.private_scratch, engine.subdirectory);
        let impala = Engine::named("impala").unwrap();
        assert_eq!(traits(impala.with_layout("(?<query>[^/]+)/").unwrap()), (false, None));
        assert_eq!(traits(impala), (true, Some("impala-scratch")));
        for name in ["doris", "trino", "starrocks"] {
            assert_eq!(traits(Engine::named(name).unwrap()), (false, None));
        }
    }

    #[test]
    fn only_the_own_layouts_of_trino_and_starrocks_may_have_the_top_of_a_bucket() {
        let top = Root::s3("lake", "/").unwrap();
        for engine in all() {
            assert_eq!(engine.check_root(&top).is_ok(), matches!(engine.name, "trino" | "starrocks"));
            let refusal = engine.with_layout("(?<query>[^/]+)/").unwrap().check_root(&top).unwrap_err();
            assert!(refusal.subject.contains("top of bucket lake"), "{refusal}");
            assert!(engine.check_root(&Root::s3("lake--use1-az4--x-s3", "").unwrap()).is_err());
        }
    }
}
