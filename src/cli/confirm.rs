//! Showing a change, and asking before it is made.

use std::io::{self, IsTerminal, Write};

use super::output;
use crate::domain::error::Error;

/// What a command is about to change.
pub trait Change {
    fn describe(&self, out: &mut dyn Write) -> io::Result<()>;

    fn is_empty(&self) -> bool;
}

#[derive(Clone, Copy)]
pub struct Prompt {
    /// `--yes`: do not ask.
    pub yes: bool,
    /// Standard output is kept for the JSON, so the change is shown on standard error.
    pub json: bool,
}

impl Prompt {
    /// Fails unless the change is empty or the operator has agreed to it.
    pub fn show_then_ask(self, change: &impl Change) -> Result<(), Error> {
        if self.json {
            let _nowhere_to_say_it = change.describe(&mut io::stderr());
        } else {
            output::print(|out| change.describe(out))?;
        }
        if change.is_empty() || self.yes {
            return Ok(());
        }
        confirm()
    }
}

fn confirm() -> Result<(), Error> {
    if !io::stdin().is_terminal() {
        return Err(Error::Usage("nothing was changed, since there is no terminal to ask on: add --yes".into()));
    }
    if !agrees("Make this change?") {
        return Err(Error::Failed("nothing was changed, as you asked".into()));
    }
    Ok(())
}

pub fn agrees(question: &str) -> bool {
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{question} [y/N] ").and_then(|()| io::stdin().read_line(&mut answer));
    asked.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
