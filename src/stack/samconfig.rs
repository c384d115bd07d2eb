//! The stacks that the SAM configuration beside a command names.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use yaml_rust2::{Yaml, YamlLoader};

use crate::aws::Flags;
use crate::domain::BadInput;
use crate::domain::text::Escaped;
use crate::site::input::read_capped;

/// In the order in which SAM prefers them.
const FILES: [&str; 3] = ["samconfig.toml", "samconfig.yaml", "samconfig.yml"];
/// With this variable, SAM looks beside the template that it names.
const TEMPLATE_VARIABLE: &str = "SAM_TEMPLATE_FILE";
const MAX_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SamStack {
    pub name: String,
    pub profile: Option<String>,
    pub region: Option<String>,
}

impl SamStack {
    /// In the same region and with the same profile as SAM.
    pub fn flags(&self) -> Flags {
        Flags { profile: self.profile.clone(), region: self.region.clone() }
    }
}

pub struct SamConfig {
    /// Its path, escaped.
    pub file: String,
    /// The one that a plain `sam deploy` takes.
    pub default: Option<SamStack>,
    /// Of every environment and command.
    pub stacks: Vec<SamStack>,
}

/// Each file that exists, first the one that SAM would read.
pub fn read_all() -> Vec<Result<SamConfig, BadInput>> {
    let template = std::env::var_os(TEMPLATE_VARIABLE).map(PathBuf::from);
    let mut directories = Vec::from_iter(template.as_deref().and_then(Path::parent));
    directories.push(Path::new(""));
    directories.dedup();
    let paths = directories.into_iter().flat_map(|directory| FILES.map(|name| directory.join(name)));
    paths.filter_map(|path| read(&path).transpose()).collect()
}

fn read(path: &Path) -> Result<Option<SamConfig>, BadInput> {
    let file = Escaped(&path.to_string_lossy()).to_string();
    let unusable = |why: String| BadInput(format!("cannot read {file} ({}): mend it, or give --stack", Escaped(&why)));
    let text = match File::open(path).and_then(|opened| read_capped(opened, MAX_BYTES)) {
        Ok(contents) => String::from_utf8(contents.bytes).map_err(|error| unusable(error.to_string()))?,
        // A link that leads nowhere stands for a file that should be there.
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
        Err(error) => return Err(unusable(error.to_string())),
    };
    let is_toml = path.extension().is_some_and(|extension| extension == "toml");
    let document = parse(text.trim_start_matches('\u{feff}'), is_toml).map_err(unusable)?;
    let mut stacks = Vec::new();
    for environment in document.values().filter_map(Value::as_object) {
        // `global` counts as part of each command's section, and of `deploy` if there is none.
        let commands = environment.keys().map(String::as_str).filter(|command| *command != "global");
        let deployed = stack_of(environment, "deploy").map_err(unusable)?;
        stacks.extend(deployed.clone());
        for command in commands {
            // A command with no stack, such as `build`, takes the name from `global` but not the region from `deploy`.
            let is_new = |stack: &SamStack| deployed.as_ref().is_none_or(|deployed| deployed.name != stack.name);
            if parameter(environment, command, "stack_name").is_some() {
                stacks.extend(stack_of(environment, command).map_err(unusable)?.filter(is_new));
            }
        }
    }
    let default = document.get("default").and_then(Value::as_object);
    let default = default.map(|environment| stack_of(environment, "deploy")).transpose().map_err(unusable)?.flatten();
    Ok(Some(SamConfig { file, default, stacks }))
}

fn parameter<'v>(environment: &'v Map<String, Value>, command: &str, name: &str) -> Option<&'v Value> {
    environment.get(command)?.get("parameters")?.get(name).filter(|value| !value.is_null())
}

fn stack_of(environment: &Map<String, Value>, command: &str) -> Result<Option<SamStack>, String> {
    let setting = |name: &str| match parameter(environment, command, name).or(parameter(environment, "global", name)) {
        None => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        Some(_) => Err(format!("its {name} is no text")),
    };
    let Some(name) = setting("stack_name")? else { return Ok(None) };
    Ok(Some(SamStack { name, profile: setting("profile")?, region: setting("region")? }))
}

fn parse(text: &str, is_toml: bool) -> Result<Map<String, Value>, String> {
    if is_toml {
        return toml::from_str(text).map_err(|error| error.message().into());
    }
    match &YamlLoader::load_from_str(text).map_err(|error| error.to_string())?[..] {
        [] | [Yaml::Null | Yaml::BadValue] => Ok(Map::new()),
        [document @ Yaml::Hash(_)] => Ok(mapping(document)),
        _ => Err("it is not one mapping of environments".into()),
    }
}

/// With the keys that `<<` merges in, from one mapping or a list of them. An earlier one outweighs a later.
fn mapping(yaml: &Yaml) -> Map<String, Value> {
    let merged = &yaml["<<"];
    let mut all = Map::new();
    for other in merged.as_vec().map_or(std::slice::from_ref(merged), Vec::as_slice).iter().rev() {
        if other.as_hash().is_some() {
            all.extend(mapping(other));
        }
    }
    for (key, own) in yaml.as_hash().into_iter().flatten() {
        match value(key) {
            Value::String(key) if key == "<<" => {}
            Value::String(key) => drop(all.insert(key, value(own))),
            other => drop(all.insert(other.to_string(), value(own))),
        }
    }
    all
}

fn value(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::Hash(_) => mapping(yaml).into(),
        Yaml::Array(items) => items.iter().map(value).collect(),
        Yaml::String(text) | Yaml::Real(text) => text.as_str().into(),
        Yaml::Integer(number) => (*number).into(),
        Yaml::Boolean(flag) => (*flag).into(),
        Yaml::Alias(_) | Yaml::Null | Yaml::BadValue => Value::Null,
    }
}
