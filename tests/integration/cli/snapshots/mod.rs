//! The whole output of every command, so that none changes by accident.
//!
//! After a change on purpose: `INSTA_UPDATE=always cargo test --test integration snapshots`, and read the diff.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::stack::fixture::finish;
use crate::support::World;

mod fleet;
mod help;
mod masks;
mod stack;
mod sweep;

/// Commands that are run one after another in one directory, and all that they print.
struct Session<'a> {
    command: Box<dyn Fn() -> Command + 'a>,
    text: String,
}

impl<'a> Session<'a> {
    fn new(command: impl Fn() -> Command + 'a) -> Self {
        Self { command: Box::new(command), text: String::new() }
    }

    /// `words` are split at spaces. Returns standard output.
    async fn run(&mut self, words: &str) -> String {
        let mut command = (self.command)();
        command.args(words.split_whitespace());
        let ran = finish(command).await;
        self.text += &format!("$ scratch-reaper {words}\n{}", ran.out);
        for line in ran.err.lines() {
            self.text += &format!("stderr: {line}\n");
        }
        self.text += &format!("exit status: {}\n\n", ran.code);
        ran.out
    }

    /// As text, and then as JSON.
    async fn both(&mut self, words: &str) {
        self.run(words).await;
        self.run(&format!("{words} --json")).await;
    }

    /// Adds a file that a command has written.
    fn cat(&mut self, name: &str) {
        let path = (self.command)().get_current_dir().unwrap().join(name);
        self.text += &format!("$ cat {name}\n{}\n", std::fs::read_to_string(path).unwrap());
    }

    /// Compares what has been printed since the last call with `expected/{name}.snap`.
    fn check(&mut self, name: &str) {
        let directory = (self.command)().get_current_dir().unwrap().to_owned();
        compare(name, &masks::apply(&std::mem::take(&mut self.text), &directory));
    }
}

fn compare(name: &str, text: &str) {
    let text = text.replace(env!("CARGO_PKG_VERSION"), "[version]");
    insta::with_settings!({snapshot_path => "expected", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

/// The command, with no stack named.
fn reaper(world: &World, directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scratch-reaper"));
    command.env_clear().envs(world.env()).current_dir(directory).stdin(Stdio::null());
    command
}
