//! A site as the journal keeps it, so that a command needs nothing but the table's name.

use serde::{Deserialize, Serialize};

use crate::domain::BadInput;
use crate::domain::prefix::Root;
use crate::domain::settings::Settings;
use crate::engine::registry::Engine;
use crate::site::parameters::Parameters;
use crate::site::{Description, Options, Site};

/// A stack's name, and the way by which its events arrive.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queues {
    pub name: String,
    /// `eventbridge`, `notification` or `none`.
    pub events: String,
    pub queue_arn: Option<String>,
    pub queue_url: Option<String>,
    pub dead_letter_url: Option<String>,
}

/// A stack, as its sweeper last saw itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredStack {
    /// `None` before the first sweep, and for releases up to 0.2.0.
    pub version: Option<String>,
    pub has_all_metrics: bool,
    /// These two are empty without `ScratchRoots`.
    pub parameters: Parameters,
    #[serde(rename = "deployment")]
    pub queues: Queues,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredSite {
    pub root: Root,
    settings: Settings,
    options: Options,
    stack: StoredParameters,
    /// The layout's test of the keys in a prefix.
    #[serde(default)]
    pub(crate) key_test: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct StoredParameters {
    engine: String,
    layout: Option<String>,
    files: Option<String>,
    keep_versions: bool,
    #[serde(flatten)]
    queues: Queues,
}

impl StoredSite {
    pub fn new(Site { engine, scope, settings, options, keep_versions, .. }: &Site, queues: &Queues) -> Self {
        let stack = StoredParameters {
            engine: engine.name.into(),
            layout: engine.layout_pattern.clone(),
            files: engine.files_pattern.clone(),
            keep_versions: *keep_versions,
            queues: queues.clone(),
        };
        let key_test = scope.layout.key_test().map(Into::into);
        Self { root: scope.root.clone(), settings: settings.clone(), options: options.clone(), stack, key_test }
    }

    /// Fails if a newer release has written it, with an engine or a layout that this one lacks.
    pub fn open(&self) -> Result<(Site, Queues), BadInput> {
        let Self { root, settings, options, stack, .. } = self;
        let engine = Engine::named(&stack.engine)?.with_keys(stack.layout.as_deref(), stack.files.as_deref())?;
        let description = Description {
            coordinators: settings.polled.then(Vec::new),
            private_scratch: Some(settings.engine.private_scratch),
            keep_versions: Some(stack.keep_versions),
            ..Description::default()
        };
        let mut site = description.site(&engine, root.clone(), &[]);
        site.settings.timeouts = settings.timeouts;
        site.options = options.clone();
        Ok((site, stack.queues.clone()))
    }

    pub fn engine(&self) -> &str {
        &self.stack.engine
    }

    /// Whether it has been swept with this root, engine, layout and files, and was not waiting for confirmation.
    pub fn confirms(&self, site: &Site) -> bool {
        !self.options.is_unconfirmed
            && self.root == site.scope.root
            && self.stack.engine == site.engine.name
            && self.stack.layout == site.engine.layout_pattern
            && self.stack.files == site.engine.files_pattern
    }

    /// A scan says nothing about another root, nor what a new layout or a new test of its keys would have found.
    pub fn scans_as(&self, other: &Self) -> bool {
        (&self.root, self.engine(), &self.stack.layout, &self.key_test)
            == (&other.root, other.engine(), &other.stack.layout, &other.key_test)
    }
}
