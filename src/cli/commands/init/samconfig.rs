//! The text of `samconfig.toml`, and the template that it deploys.

use std::path::{Path, PathBuf};

use md5::{Digest, Md5};

use crate::domain::BadInput;
use crate::domain::prefix::Root;
use crate::domain::text::{Escaped, is_unprintable};

pub const TEMPLATE: &str = "template.yaml";
/// Where an archive and a wheel have the template, from the command's directory.
const PLACES: [&str; 2] = [".", "../share/scratch-reaper"];
/// A function's name is the stack's with up to seven characters more, and may have 64.
const LONGEST_NAME: usize = 57;

pub fn stack_name(name: &str) -> Result<String, BadInput> {
    let fits = name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let rule = || BadInput(format!("use at most {LONGEST_NAME} letters, digits and hyphens, starting with a letter"));
    fits.then(|| name.into()).ok_or_else(rule)
}

/// Each set of roots gets its own, since deploying under a name that is taken would update that stack.
pub fn default_name(roots: &[&Root]) -> String {
    let place = match roots {
        [root] => format!("{}/{}", root.bucket().unwrap_or_default(), root.path().trim_end_matches("impala-scratch/")),
        _ => format!("fleet/{}", roots.first().and_then(|root| root.bucket()).unwrap_or_default()),
    };
    let words: Vec<&str> = place.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let start: String = format!("scratch-reaper-{}", words.join("-")).chars().take(LONGEST_NAME - 7).collect();
    let digest: String = Md5::digest(String::from_iter(roots.iter().map(|root| root.url())))
        .iter()
        .take(3)
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("{}-{digest}", start.trim_end_matches('-'))
}

/// Which one `sam deploy` is to take.
pub enum Template {
    /// In this directory, and it needs `sam build`.
    Source,
    /// A release's, with the functions' code beside it.
    Built(PathBuf),
    Missing,
}

impl Template {
    /// The one in this directory comes first.
    pub fn find() -> Self {
        // An installer may have put a link on the path.
        let command = std::env::current_exe().and_then(std::fs::canonicalize).ok();
        let installed =
            command.iter().flat_map(|command| PLACES.map(|place| command.with_file_name(place).join(TEMPLATE)));
        let mut installed = installed.flat_map(std::fs::canonicalize).filter_map(Self::at);
        Self::at(TEMPLATE.into()).or_else(|| installed.find(|found| found.built().is_some())).unwrap_or(Self::Missing)
    }

    /// Another project's is never taken.
    fn at(path: PathBuf) -> Option<Self> {
        let text = std::fs::read_to_string(&path).ok().filter(|text| text.contains("SCRATCH_REAPER_FUNCTION"))?;
        Some(if text.contains("BuildMethod") { Self::Source } else { Self::Built(path) })
    }

    /// For `samconfig.toml`. With it, `sam deploy` also leaves alone whatever was once built in this directory.
    pub fn built(&self) -> Option<&Path> {
        if let Self::Built(path) = self { Some(path) } else { None }
    }
}

pub fn text(
    stack_name: &str,
    region: Option<&str>,
    template: Option<&Path>,
    parameters: &[(&str, String)],
) -> Result<String, BadInput> {
    let line = |(name, value): &(&str, String)| Ok(format!("    {},\n", toml::Value::from(sam_override(name, value)?)));
    let overrides: String = parameters.iter().map(line).collect::<Result<_, BadInput>>()?;
    let region = region.map(|region| format!("region = {}\n", toml::Value::from(region))).unwrap_or_default();
    let template = template.map(template_file).transpose()?.unwrap_or_default();
    Ok(format!(
        "# docs/reference/parameters.md has the other parameters. One that is taken out of here keeps its deployed value.\n\
         version = 0.1\n\n\
         [default.global.parameters]\n\
         stack_name = \"{stack_name}\"\n{region}\n\
         [default.deploy.parameters]\n{template}\
         capabilities = \"CAPABILITY_IAM\"\n\
         resolve_s3 = true\n\
         parameter_overrides = [\n{overrides}]\n"
    ))
}

fn template_file(path: &Path) -> Result<String, BadInput> {
    let shown = path.to_string_lossy();
    let not_text = || BadInput(format!("the path `{}` is not UTF-8: move the release to one that is", Escaped(&shown)));
    let path = toml::Value::from(path.to_str().ok_or_else(not_text)?);
    Ok(format!("# The release that is deployed. To upgrade, this must be the new one's.\ntemplate_file = {path}\n"))
}

/// sam drops a backslash before a space or a quote, and has no way to keep one there.
fn sam_override(name: &str, value: &str) -> Result<String, BadInput> {
    let is_lost = ["\\ ", "\\\"", "\\'", "ParameterKey="].iter().any(|part| value.contains(part));
    if is_lost || value.ends_with('\\') || value.contains(is_unprintable) {
        return Err(BadInput(format!(
            "sam would not pass {name} `{}` on as it is: leave out control characters, and any backslash before a \
             space, a quote or the end",
            Escaped(value)
        )));
    }
    if value.is_empty() || value.contains([' ', '"', '\'', '\\']) {
        return Ok(format!("{name}=\"{}\"", value.replace('"', "\\\"")));
    }
    Ok(format!("{name}={value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_that_look_alike_get_valid_names_of_their_own() {
        let long = "x".repeat(80);
        let paths = ["a/b", "a-b", "é", &format!("{long}/1"), &format!("{long}/2")];
        let names = paths.map(|path| stack_name(&default_name(&[&Root::s3("my.lake", path).unwrap()])).unwrap());
        assert!(names[0].starts_with("scratch-reaper-my-lake-a-b-"));
        assert_eq!(std::collections::BTreeSet::from(names).len(), paths.len());
    }

    #[test]
    fn a_value_is_quoted_for_sam_and_then_for_toml() {
        let line = |value| sam_override("P", value).map(|text| toml::Value::from(text).to_string());
        assert_eq!(line("a/b").unwrap(), r#""P=a/b""#);
        assert_eq!(line("").unwrap(), r#"'P=""'"#);
        assert_eq!(line(r"(?<query>\d+)/").unwrap(), r#"'P="(?<query>\d+)/"'"#);
        assert_eq!(line(r#"it's" Mode=delete"#).unwrap(), r#"'''P="it's\" Mode=delete"'''"#);
        for lost in ["a\\", "a\\ b", "a\\\" Mode=delete", "a\nb", "ParameterKey=Mode,ParameterValue=delete"] {
            assert!(line(lost).is_err(), "{lost}");
        }
    }
}
