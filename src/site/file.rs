//! The sites file. A bad one is refused whole, with the line and the fix.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use crate::domain::BadInput;
use crate::domain::input::typeset_character;
use crate::domain::text::{Bytes, Escaped, Number, shortened};
use crate::site::fleet::SiteEntry;
use crate::site::name::SiteName;
use crate::site::owners::RootOwners;
use crate::site::parameters::{BadSetting, OF_A_STACK, OF_KEYS, OWN, Parameters, TUNING};
use crate::site::{Description, input, roots};
use crate::web::knox;

const LARGEST: u64 = 4 << 20;
/// Each function of a stack reads them all, and each minute every one gets its turn.
const MOST_SITES: usize = 10_000;
/// Of all the sites' settings, since each site gets its own copy of the defaults.
const MOST_SETTINGS_BYTES: usize = 8 << 20;
const LISTS: [&str; 3] = ["roots", "coordinators", "allow_hosts"];

pub struct SitesFile {
    name: String,
    pub text: String,
    pub entries: BTreeMap<SiteName, SiteEntry>,
    /// Where each site has each key, or inherits it from; under `""`, its heading.
    places: BTreeMap<SiteName, Places>,
}

type Places = BTreeMap<String, Range<usize>>;

/// `[defaults]`, or one site's table.
#[derive(Default)]
struct Section {
    parameters: Parameters,
    roots: Vec<Spanned<String>>,
    places: Places,
}

impl SitesFile {
    /// Under its defaults come the `stack`'s engine and layout.
    pub fn read(path: &Path, stack: &Parameters) -> Result<Self, BadInput> {
        Self::of_text(&path.to_string_lossy(), input::read_text("the sites file", path, LARGEST)?, stack)
    }

    /// `name` is what a refusal calls it.
    pub fn of_text(name: &str, text: String, stack: &Parameters) -> Result<Self, BadInput> {
        let name = Escaped(name).to_string();
        let mut file = Self { name, text: text.clone(), entries: BTreeMap::new(), places: BTreeMap::new() };
        file.parse(&text, stack)?;
        Ok(file)
    }

    /// The line itself is not shown, since it may hold a password.
    fn refuse(&self, place: Range<usize>, why: impl std::fmt::Display) -> BadInput {
        let line = self.text.bytes().take(place.start).filter(|&byte| byte == b'\n').count() + 1;
        BadInput(format!("{}, line {line}: {why}", self.name))
    }

    pub fn refuse_setting(&self, site: &SiteName, BadSetting { key, cause }: BadSetting) -> BadInput {
        let place = self.places.get(site).and_then(|places| places.get(key).or(places.get("")));
        self.refuse(place.cloned().unwrap_or_default(), format!("`{key}` of site {site}: {cause}"))
    }

    fn parse(&mut self, text: &str, stack: &Parameters) -> Result<(), BadInput> {
        let document = DeTable::parse(text).map_err(|error| {
            let place = error.span().unwrap_or_default();
            let start = text.get(..place.start).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
            let why = typeset_character(text[start..].lines().next().unwrap_or_default()).unwrap_or_else(|| {
                format!("{}; put text in \"quotes\", and give each key and site once", Escaped(error.message()))
            });
            self.refuse(place, format!("this is not TOML: {why}"))
        })?;
        let document = document.get_ref();
        if let Some(key) = document.keys().find(|key| !["defaults", "site"].contains(&&**key.get_ref())) {
            let why = format!("`{}` is unknown here: put it under [defaults] or [site.NAME]", Escaped(key.get_ref()));
            return Err(self.refuse(key.span(), why));
        }
        let defaults = document.get("defaults").map(|table| self.section(table)).transpose()?.unwrap_or_default();
        if let Some(place) = defaults.places.get("roots") {
            return Err(self.refuse(place.clone(), "sites cannot share `roots`: move them to one site"));
        }
        let outer = defaults.parameters.over(&stack.only(&OF_KEYS));
        let none = "it has no site: add [site.NAME] with its `roots`, or write [site] alone to remove them all";
        let sites = document.get("site").ok_or_else(|| self.refuse(0..0, none))?;
        let mut sites = Vec::from_iter(self.table(sites)?);
        sites.sort_by_key(|(name, _)| name.span().start);
        if let Some((name, _)) = sites.get(MOST_SITES) {
            let why =
                format!("it has more than {} sites: split it, with a stack for each part", Number(MOST_SITES as u64));
            return Err(self.refuse(name.span(), why));
        }
        let (mut owners, mut bytes) = (RootOwners::default(), 0);
        for (name, table) in sites {
            self.check_has_no_dot(name.get_ref(), table)?;
            let (heading, own) = (name.span(), self.section(table)?);
            let name: SiteName = name.get_ref().parse().map_err(|why| self.refuse(heading.clone(), why))?;
            // `coordinators = []` says that there are none, so another cluster's must not come in from the defaults.
            let mut outer = outer.clone();
            for key in OWN.into_iter().filter(|&key| own.places.contains_key(key)) {
                outer.set(key, "");
            }
            let places =
                defaults.places.clone().into_iter().chain(own.places).chain([(String::new(), heading.clone())]);
            self.places.insert(name.clone(), places.collect());
            let parameters = own.parameters.over(&outer);
            bytes += parameters.bytes();
            if bytes > MOST_SETTINGS_BYTES {
                let most = Bytes(MOST_SETTINGS_BYTES as u64);
                let why = format!("with the defaults in each, the sites' settings pass {most}: shorten [defaults]");
                return Err(self.refuse(heading, why));
            }
            let entry = self.entry(&name, parameters, &own.roots, &mut owners)?;
            self.entries.insert(name, entry);
        }
        Ok(())
    }

    /// TOML reads `[site.dw.prod]` as a table `prod` in the site `dw`.
    fn check_has_no_dot(&self, name: &str, table: &Spanned<DeValue>) -> Result<(), BadInput> {
        let is_rest_of_name = |(key, value): &(&Spanned<DeString>, &Spanned<DeValue>)| {
            value.get_ref().is_table() && check_key(key.get_ref()).is_err()
        };
        let Some((rest, _)) = self.table(table)?.iter().find(is_rest_of_name) else { return Ok(()) };
        let (first, second) = (Escaped(name), Escaped(rest.get_ref()));
        let why = format!("a site's name cannot have a dot, as `{first}.{second}` has: write `{first}-{second}`");
        Err(self.refuse(rest.span(), why))
    }

    fn entry(
        &self,
        name: &SiteName,
        parameters: Parameters,
        written: &[Spanned<String>],
        owners: &mut RootOwners,
    ) -> Result<SiteEntry, BadInput> {
        let engine = parameters.engine().map_err(|bad| self.refuse_setting(name, bad))?;
        let mut entry = SiteEntry { parameters, ..SiteEntry::default() };
        for text in written {
            let refuse = |why| self.refuse(text.span(), format!("`roots` of site {name}: {why}"));
            for root in roots::read(text.get_ref(), &engine).map_err(refuse)?.roots {
                owners.check_apart(&root, None).map_err(refuse)?;
                owners.add(name, [&root]);
                entry.roots.push(root);
            }
        }
        entry.roots.sort();
        entry.open(Description::default()).map_err(|bad| self.refuse_setting(name, bad))?;
        Ok(entry)
    }

    fn table<'a, 'i>(&self, value: &'a Spanned<DeValue<'i>>) -> Result<&'a DeTable<'i>, BadInput> {
        let why = "this must be a table: write [defaults] or [site.NAME] on a line of its own, and its keys below";
        value.get_ref().as_table().ok_or_else(|| self.refuse(value.span(), why))
    }

    fn section(&self, table: &Spanned<DeValue>) -> Result<Section, BadInput> {
        let mut section = Section::default();
        for (key, value) in self.table(table)? {
            let (place, key) = (key.span(), &**key.get_ref());
            check_key(key).map_err(|why| self.refuse(place.clone(), why))?;
            let values = match value.get_ref().as_array().filter(|_| LISTS.contains(&key)) {
                Some(list) => list.iter().map(|value| self.scalar(key, value)).collect::<Result<_, _>>()?,
                None => vec![self.scalar(key, value)?],
            };
            section.places.insert(key.into(), place);
            if key == "roots" {
                section.roots = values;
            } else {
                let texts: Vec<String> = values.into_iter().map(Spanned::into_inner).collect();
                section.parameters.set(key, &texts.join(","));
            }
        }
        Ok(section)
    }

    fn scalar(&self, key: &str, value: &Spanned<DeValue>) -> Result<Spanned<String>, BadInput> {
        let text = match value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Boolean(truth) => truth.to_string(),
            DeValue::Integer(number) if number.radix() == 10 => number.as_str().to_owned(),
            other => {
                return Err(self.refuse(
                    value.span(),
                    format!("`{key}` cannot be this {}: give text in quotes", other.type_str()),
                ));
            }
        };
        if text.trim().is_empty() && !LISTS.contains(&key) {
            return Err(self.refuse(value.span(), format!("`{key}` is empty: give it a value, or take the line out")));
        }
        let has_secret =
            |url: &str| url.contains('@') || url.contains('?') && knox::without_tokens(url) != url.replace("?json", "");
        if key == "coordinators" && text.split(',').any(has_secret) {
            let fix = "give the address alone; a login belongs in the stack's CoordinatorSecret, or in SCRATCH_REAPER_USER and SCRATCH_REAPER_PASSWORD";
            return Err(
                self.refuse(value.span(), format!("a coordinator's URL has a login or other parameters in it: {fix}"))
            );
        }
        if key == "allow_hosts" && text.contains('@') {
            return Err(self.refuse(value.span(), "`allow_hosts` has a login in it: give the hosts' names alone"));
        }
        Ok(Spanned::new(value.span(), text))
    }
}

fn check_key(key: &str) -> Result<(), String> {
    let known = [&["roots"][..], &OWN, &OF_KEYS, &TUNING].concat();
    let folded = shortened(key, 100).to_lowercase().replace('-', "_");
    let nearest = known.iter().min_by_key(|known| strsim::osa_distance(known, &folded));
    let fix = match (key, nearest.filter(|known| strsim::osa_distance(known, &folded) <= 2)) {
        _ if known.contains(&key) => return Ok(()),
        ("coordinator_secret" | "user" | "password" | "token", _) => {
            "put the site's login under `sites` in the stack's CoordinatorSecret".into()
        }
        ("scratch_dirs" | "scratch_bucket" | "scratch_path", _) => "give `roots`".into(),
        _ if OF_A_STACK.contains(&key) => "set it as a parameter of the stack".into(),
        (_, Some(nearest)) => format!("did you mean `{nearest}`?"),
        (_, None) => format!("use {}", known.join(", ")),
    };
    Err(format!("`{}` is no setting of a site: {fix}", Escaped(key)))
}
