//! Where a login comes from, and so where a message tells the operator to change it.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    /// Flags and variables.
    #[default]
    CommandLine,
    File,
    Secret,
    /// A stack that has none. It reads no login from anywhere else.
    NoSecret,
}

impl Origin {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::CommandLine => "the command line",
            Self::File => "the --logins file",
            Self::Secret => "the stack's CoordinatorSecret",
            Self::NoSecret => "a secret, and deploy the stack with its ARN as CoordinatorSecret",
        }
    }

    /// The name of a setting here.
    pub(super) fn setting(self, on_command_line: &str, in_json: &str) -> String {
        if self == Self::CommandLine { on_command_line.into() } else { format!("{in_json} in {}", self.name()) }
    }
}
