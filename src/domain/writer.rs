//! The name under which a daemon that writes scratch is remembered.

use serde::{Deserialize, Serialize};

use super::heartbeat::Member;
use super::prefix::Prefix;
use super::settings::Settings;

/// `daemon:<id>`, or `host:<name>` where keys or heartbeats carry no id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WriterKey(String);

impl WriterKey {
    pub fn daemon(id: &str) -> Self {
        Self(["daemon:", id].concat())
    }

    pub fn host(name: &str) -> Self {
        Self(["host:", name].concat())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id or the host name alone.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, name)| name)
    }

    /// A daemon's own name for itself: its id, or else its host.
    pub fn own(member: &Member) -> Self {
        member.id.as_deref().map_or_else(|| Self::host(&member.host), Self::daemon)
    }

    pub fn is_host(&self) -> bool {
        self.0.starts_with("host:")
    }

    /// The key's own name for its writer: the daemon id, or else the host.
    pub fn of(prefix: &Prefix) -> Option<Self> {
        prefix.daemon().map(Self::daemon).or_else(|| prefix.host().map(Self::host))
    }

    /// Every key under which the prefix's writer may have been heard.
    pub fn candidates(prefix: &Prefix) -> impl Iterator<Item = Self> {
        prefix.daemon().map(Self::daemon).into_iter().chain(prefix.host().map(Self::host))
    }
}

impl Member {
    /// The name under which keys show its writes.
    pub fn writer_key(&self, settings: &Settings) -> WriterKey {
        if settings.engine.keys_name_daemon { WriterKey::own(self) } else { WriterKey::host(&self.host) }
    }
}
