//! Asking before a change.

use std::io::{self, IsTerminal, Write};

use crate::domain::error::Error;

pub fn confirm() -> Result<(), Error> {
    if !io::stdin().is_terminal() {
        return Err(Error::Usage("nothing was changed, since there is no terminal to ask on: add --yes".into()));
    }
    agrees("Make this change?").then_some(()).ok_or_else(|| Error::Failed("nothing was changed, as you asked".into()))
}

pub fn agrees(question: &str) -> bool {
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{question} [y/N] ").and_then(|()| io::stdin().read_line(&mut answer));
    asked.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
