//! Which template `sam deploy` is to take.

use std::path::{Path, PathBuf};

const FILE: &str = "template.yaml";
/// Where an archive and a wheel have it, from the command's directory.
const PLACES: [&str; 2] = [".", "../share/scratch-reaper"];

#[derive(Debug, PartialEq, Eq)]
pub enum Template {
    /// In this directory, and it needs `sam build`.
    Source,
    /// A release's, with the functions' code beside it.
    Built(PathBuf),
    Missing,
}

/// The one in this directory comes first. Another project's is never taken.
pub fn find() -> Template {
    // An installer may have put a link on the path.
    let command = std::env::current_exe().and_then(std::fs::canonicalize).ok();
    let installed = command.iter().flat_map(|command| PLACES.map(|place| command.with_file_name(place).join(FILE)));
    let mut installed = installed.flat_map(std::fs::canonicalize).filter(|path| needs_a_build(path) == Some(false));
    match needs_a_build(Path::new(FILE)) {
        Some(true) => Template::Source,
        Some(false) => Template::Built(FILE.into()),
        None => installed.next().map_or(Template::Missing, Template::Built),
    }
}

/// `None` if it is no template of ours.
fn needs_a_build(path: &Path) -> Option<bool> {
    let text = std::fs::read_to_string(path).ok().filter(|text| text.contains("SCRATCH_REAPER_FUNCTION"))?;
    Some(text.contains("BuildMethod"))
}

impl Template {
    /// For `samconfig.toml`. With it, `sam deploy` also leaves alone whatever was once built in this directory.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Built(path) => Some(path),
            Self::Source | Self::Missing => None,
        }
    }

    pub fn note(&self) -> Option<String> {
        let here = if Path::new(FILE).exists() {
            "The template.yaml here is another project's"
        } else {
            "There is no template.yaml here"
        };
        (*self == Self::Missing).then(|| {
            format!("{here}, and no release lies beside this command: move the file to the top of scratch-reaper's source, or run `init` in an unpacked archive.")
        })
    }
}
