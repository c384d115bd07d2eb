//! What can be told of a layout before it meets a key.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};

const GROUPS: [&str; 3] = ["query", "host", "daemon"];
const SEPARATORS: [char; 3] = [':', '_', '-'];

/// The part of the pattern inside the `query` group, or the layout's fault with its fix.
pub fn check(pattern: &Hir) -> Result<&Hir, String> {
    let groups = groups(pattern);
    let group = |wanted: &str| groups.iter().find(|(name, _)| *name == wanted).map(|&(_, inside)| inside);
    for meant in GROUPS {
        match group(meant) {
            Some(inside) if inside.properties().minimum_len().unwrap_or(0) == 0 => {
                return Err(format!("can match an empty `{meant}`: write `+` for `*` in that group"));
            }
            Some(_) => {}
            None => {
                if let Some((name, _)) = groups.iter().find(|(name, _)| resembles(name, meant)) {
                    return Err(format!("has a group `{name}`, which means nothing: name it `{meant}`, or not at all"));
                }
            }
        }
    }
    let query = group("query").ok_or("has no group named `query`: put (?<query>...) around the query's id")?;
    if !always_has_query(pattern) {
        return Err("can match without its `query` group: take the group out of any `?`, `*` or `|`".into());
    }
    match follow(pattern, Ends { start: true, ..Ends::default() }) {
        None => Err("can match an empty name: begin below the root, with no `/`, and write `+` for `*`".into()),
        Some(Ends { start: false, slash: true, name: false }) => Ok(query),
        Some(_) => Err("does not always end in `/`, so `q1` would take `q10` with it: end it with `/`".into()),
    }
}

fn groups(pattern: &Hir) -> Vec<(&str, &Hir)> {
    let own = match pattern.kind() {
        HirKind::Capture(group) => group.name.as_deref().map(|name| (name, &*group.sub)),
        _ => None,
    };
    own.into_iter().chain(pattern.kind().subs().iter().flat_map(groups)).collect()
}

/// Whether `name` has `meant` in it, or is one slip of the finger away from it.
fn resembles(name: &str, meant: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.contains(meant) || strsim::osa_distance(&name, meant) <= 1
}

fn always_has_query(pattern: &Hir) -> bool {
    match pattern.kind() {
        HirKind::Capture(group) if group.name.as_deref() == Some("query") => true,
        HirKind::Alternation(_) | HirKind::Repetition(Repetition { min: 0, .. }) => false,
        kind => kind.subs().iter().any(always_has_query),
    }
}

/// Where the text matched so far can end.
#[derive(Debug, Clone, Copy, Default)]
struct Ends {
    start: bool,
    slash: bool,
    name: bool,
}

impl Ends {
    fn or(self, other: Self) -> Self {
        Self { start: self.start || other.start, slash: self.slash || other.slash, name: self.name || other.name }
    }
}

/// Where the text can end after `pattern`; `None` if a `/` that it spells out can have no name before it.
fn follow(pattern: &Hir, from: Ends) -> Option<Ends> {
    let name = Ends { name: true, ..Ends::default() };
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => Some(from),
        HirKind::Class(_) => Some(name),
        HirKind::Literal(literal) => literal.0.iter().try_fold(from, |at, &byte| match byte {
            b'/' => (!at.start && !at.slash).then_some(Ends { slash: true, ..Ends::default() }),
            _ => Some(name),
        }),
        HirKind::Capture(group) => follow(&group.sub, from),
        HirKind::Concat(parts) => parts.iter().try_fold(from, |at, part| follow(part, at)),
        HirKind::Alternation(branches) => {
            branches.iter().try_fold(Ends::default(), |ends, branch| Some(ends.or(follow(branch, from)?)))
        }
        // A further turn can end nowhere that the first cannot. Empty names between turns are left to `find`.
        HirKind::Repetition(repeat) => {
            follow(&repeat.sub, from).map(|once| if repeat.min == 0 { once.or(from) } else { once })
        }
    }
}

/// A path that the pattern matches, with every optional part present.
pub fn example(pattern: &Hir) -> String {
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into(),
        HirKind::Class(class) => {
            let class = characters(class);
            let usual = ['a', '0', 'A'].into_iter().find(|&c| contains(&class, c));
            usual.or_else(|| class.iter().next().map(ClassUnicodeRange::start)).into_iter().collect()
        }
        HirKind::Repetition(repeat) => example(&repeat.sub).repeat(repeat.min.max(1) as usize),
        HirKind::Alternation(branches) => branches.iter().map(example).max_by_key(String::len).unwrap_or_default(),
        kind => kind.subs().iter().map(example).collect(),
    }
}

/// The same pattern, with any of `:`, `_` and `-` wherever it takes one, and blind to what stands around it.
pub fn with_any_separator(pattern: &Hir) -> Hir {
    let single = |c| ClassUnicodeRange::new(c, c);
    let widen = |mut class: ClassUnicode| {
        if SEPARATORS.iter().any(|&c| contains(&class, c)) {
            class.union(&ClassUnicode::new(SEPARATORS.map(single)));
        }
        Hir::class(Class::Unicode(class))
    };
    match pattern.kind() {
        HirKind::Literal(literal) => Hir::concat(
            String::from_utf8_lossy(&literal.0).chars().map(|c| widen(ClassUnicode::new([single(c)]))).collect(),
        ),
        HirKind::Class(class) => widen(characters(class)),
        HirKind::Repetition(repeat) => Hir::repetition(repeat.with(with_any_separator(&repeat.sub))),
        HirKind::Alternation(branches) => Hir::alternation(branches.iter().map(with_any_separator).collect()),
        kind => Hir::concat(kind.subs().iter().map(with_any_separator).collect()),
    }
}

fn characters(class: &Class) -> ClassUnicode {
    match class {
        Class::Unicode(class) => class.clone(),
        Class::Bytes(class) => class.to_unicode_class().unwrap_or_else(ClassUnicode::empty),
    }
}

fn contains(class: &ClassUnicode, c: char) -> bool {
    class.iter().any(|range| (range.start()..=range.end()).contains(&c))
}
