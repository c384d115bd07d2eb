//! The commands that advice names. Each must work as it is printed, so it names its site and its stack.

use std::sync::OnceLock;

use super::name::SiteName;

static STACK_FLAGS: OnceLock<String> = OnceLock::new();

/// The flags by which this process was told of its stack, each after a space. Only the first call counts.
pub fn set_stack_flags(flags: String) {
    STACK_FLAGS.get_or_init(|| flags);
}

/// Those about one site. By default, those about the whole stack.
#[derive(Debug, Clone, Default)]
pub struct Commands {
    site: Option<SiteName>,
}

impl Commands {
    pub fn of_site(name: &SiteName) -> Self {
        Self { site: Some(name.clone()) }
    }

    pub fn line(&self, words: &str) -> String {
        let site = self.site.as_ref().map(|name| format!(" --site {name}")).unwrap_or_default();
        format!("scratch-reaper {words}{site}{}", STACK_FLAGS.get().map_or("", String::as_str))
    }

    /// For use in a sentence.
    pub fn quoted(&self, words: &str) -> String {
        format!("`{}`", self.line(words))
    }
}

/// A command about the whole stack, for use in a sentence.
pub fn command(words: &str) -> String {
    Commands::default().quoted(words)
}
