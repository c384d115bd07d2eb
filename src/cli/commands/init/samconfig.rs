//! `samconfig.toml`, as `sam deploy` reads it.

use std::io::{self, Write};
use std::path::Path;

use crate::domain::BadInput;
use crate::domain::text::{Escaped, is_unprintable};

pub const FILE: &str = "samconfig.toml";

pub fn text(
    stack_name: &str,
    region: Option<&str>,
    template: Option<&Path>,
    parameters: &[(&str, &str)],
) -> Result<String, BadInput> {
    let line = |&(name, value): &(&str, &str)| Ok(format!("    {},\n", toml::Value::from(sam_override(name, value)?)));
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
    Ok(match !value.is_empty() && !value.contains([' ', '"', '\'', '\\']) {
        true => format!("{name}={value}"),
        false => format!("{name}=\"{}\"", value.replace('"', "\\\"")),
    })
}

pub fn write(text: &str, replace: bool) -> io::Result<()> {
    let first = if replace { format!("{FILE}.{}", std::process::id()) } else { FILE.into() };
    let written = std::fs::File::create_new(&first)?.write_all(text.as_bytes());
    written.and_then(|()| std::fs::rename(&first, FILE)).inspect_err(|_| drop(std::fs::remove_file(&first)))
}

#[cfg(test)]
mod tests {
    use super::*;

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
