//! The rules of the source tree, as docs/dev/architecture.md gives them. Tests may import what they need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// A folder imports only from the groups above its own.
const GROUPS: &[&[&str]] = &[
    &["domain", "parallel"],
    &["web", "aws"],
    &["engine"],
    &["site"],
    &["store", "ledger"],
    &["job"],
    &["stack", "survey"],
    &["lambda"],
    &["demo"],
    &["cli"],
];

/// Such as `["job", "delete", "erase"]`.
type Module = Vec<String>;

/// The code of each module of the library, without its comments and its tests.
fn modules() -> BTreeMap<Module, String> {
    let mut modules = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Module::new(), &mut modules);
    modules
}

fn read(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, String>) {
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let module = match path.file_stem().unwrap().to_str().unwrap() {
            "tests" | "bin" | "lib" => continue,
            "mod" => parent.clone(),
            name => [parent.clone(), vec![name.to_owned()]].concat(),
        };
        if path.is_dir() {
            read(&path, &module, modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("\nmod tests {").next().unwrap();
            let lines: Vec<_> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            modules.insert(module, lines.join("\n"));
        }
    }
}

/// Each module with a module that it names.
fn imports() -> BTreeSet<(Module, Module)> {
    let modules = modules();
    let paths = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let mut imports = BTreeSet::new();
    for (module, code) in &modules {
        for found in paths.captures_iter(code) {
            for item in found.get(2).map_or("", |items| items.as_str()).split(',') {
                let mut target = module.clone();
                for name in found[1].split("::").chain(item.trim().split([':', ' ']).take(1)) {
                    match name {
                        "crate" => target.clear(),
                        "super" => drop(target.pop()),
                        _ => target.push(name.to_owned()),
                    }
                }
                while !target.is_empty() && !modules.contains_key(&target) {
                    target.pop();
                }
                if !target.is_empty() {
                    imports.insert((module.clone(), target));
                }
            }
        }
    }
    assert!(imports.len() > modules.len(), "the imports were not found");
    imports
}

#[test]
fn a_folder_imports_only_from_the_groups_above_it() {
    let group = |module: &Module| {
        let group = GROUPS.iter().position(|folders| folders.contains(&module[0].as_str()));
        group.unwrap_or_else(|| panic!("src/{} is in no group", module[0]))
    };
    let wrong: Vec<_> = imports()
        .into_iter()
        .filter(|(from, to)| group(from) <= group(to) && from[0] != to[0])
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// A child may use its parent, and a parent its children.
#[test]
fn sibling_modules_do_not_import_each_other_in_a_circle() {
    let mut edges = BTreeSet::new();
    for (from, to) in imports() {
        if let Some(level) = from.iter().zip(&to).position(|(a, b)| a != b) {
            edges.insert((from[..=level].join("::"), to[..=level].join("::")));
        }
    }
    // What is left when every loose end has been taken away is part of a circle.
    loop {
        let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert!(edges.is_empty(), "{edges:?}");
}

fn modules_that_name(folders: &[&str], pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    let inside: Vec<_> = modules().into_iter().filter(|(module, _)| folders.contains(&module[0].as_str())).collect();
    assert!(!inside.is_empty(), "{folders:?}");
    inside.into_iter().filter(|(_, code)| pattern.is_match(code)).map(|(module, _)| module.join("::")).collect()
}

#[test]
fn the_commands_and_the_rules_name_no_sdk_crate() {
    let sdk = r"\baws_(sdk_\w+|config|types|smithy_\w+|credential_types)::";
    assert_eq!(modules_that_name(&["cli", "domain", "job"], sdk), [""; 0]);
}

#[test]
fn the_rules_do_no_io_and_read_no_clock() {
    assert_eq!(modules_that_name(&["domain"], r"std::(fs|env|net|process)|tokio::|::now\(\)"), [""; 0]);
}

#[test]
fn what_reads_or_changes_a_stack_prints_nothing() {
    assert_eq!(modules_that_name(&["stack"], r"print(ln)?!|\bstd(out|err|in)\(\)"), [""; 0]);
}

#[test]
fn work_goes_side_by_side_in_one_bounded_way() {
    let folders: Vec<&str> = GROUPS.concat().into_iter().filter(|&folder| folder != "parallel").collect();
    let others = r"join_all|\bbuffered\(|buffer_unordered|for_each_concurrent";
    assert_eq!(modules_that_name(&folders, others), [""; 0]);
}
