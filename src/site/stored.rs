//! A site as the journal keeps it, so that a command needs nothing but the table's name.

use serde::{Deserialize, Serialize};

use crate::domain::BadInput;
use crate::domain::prefix::Root;
use crate::domain::settings::Settings;
use crate::engine::registry::Engine;
use crate::site::parameters::Parameters;
use crate::site::{Choices, Options, Site};

/// What only the deployment knows.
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

/// A stack that has `ScratchRoots`, as its sweeper last saw itself. Any other stores none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredStack {
    pub parameters: Parameters,
    pub deployment: Queues,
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
    deployment: Queues,
}

impl StoredSite {
    pub fn new(Site { engine, scope, settings, options, keep_versions, .. }: &Site, deployment: &Queues) -> Self {
        let stack = StoredParameters {
            engine: engine.name.into(),
            layout: engine.layout_pattern.clone(),
            files: engine.files_pattern.clone(),
            keep_versions: *keep_versions,
            deployment: deployment.clone(),
        };
        let key_test = scope.layout.key_test().map(Into::into);
        Self { root: scope.root.clone(), settings: settings.clone(), options: options.clone(), stack, key_test }
    }

    /// Fails if a newer release has written it, with an engine or a layout that this one lacks.
    pub fn open(&self) -> Result<(Site, Queues), BadInput> {
        let Self { root, settings, options, stack, .. } = self;
        let engine = Engine::named(&stack.engine)?.with_keys(stack.layout.as_deref(), stack.files.as_deref())?;
        let choices = Choices {
            other_roots: Vec::new(),
            coordinators: settings.polled.then(Vec::new),
            timeouts: settings.timeouts,
            private_scratch: Some(settings.engine.private_scratch),
            options: options.clone(),
            keep_versions: stack.keep_versions,
        };
        Ok((Site::new(&engine, root.clone(), choices), stack.deployment.clone()))
    }

    pub fn engine(&self) -> &str {
        &self.stack.engine
    }

    /// A scan says nothing about another root, nor what a new layout or a new test of its keys would have found.
    pub fn scans_as(&self, other: &Self) -> bool {
        (&self.root, self.engine(), &self.stack.layout, &self.key_test)
            == (&other.root, other.engine(), &other.stack.layout, &other.key_test)
    }
}
