//! The JSON of a stack's `CoordinatorSecret`, and of `--logins`: a login, and one for each site that has its own.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value};

use super::access::{Access, Secrets};
use super::kerberos::KerberosSettings;
use super::origin::Origin;
use crate::domain::BadInput;
use crate::domain::input::typeset_character;
use crate::domain::text::Escaped;

const KEYS: &str = "user, password, token, headers, ca_cert, client_cert, client_key, keytab, principal, kdc, \
                    kerberos_service, krb5_conf";

type Object = Map<String, Value>;

/// It has no `Debug`, and no refusal quotes a value. Keys that it does not know are left to whatever rotates it.
pub struct Logins {
    whole: Object,
    origin: Origin,
}

impl Logins {
    pub fn parse(json: &str, origin: Origin) -> Result<Self, BadInput> {
        let json = json.trim_start_matches('\u{feff}');
        let whole = serde_json::from_str(json).map_err(|error| {
            let line = json.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            let fix = typeset_character(line).unwrap_or_else(|| {
                if error.is_data() || json.trim().is_empty() {
                    format!("write one with some of {KEYS}")
                } else {
                    "put names and text in \"quotes\", with no comment, and no comma after the last".into()
                }
            });
            let (line, column) = (error.line(), error.column());
            BadInput(format!("{} is no JSON object (line {line}, column {column}): {fix}", origin.name()))
        })?;
        let logins = Self { whole, origin };
        if logins.whole.get("sites").is_some_and(|sites| !sites.is_object()) {
            return Err(logins.refuse("sites", "is no object: give it one for each site, under the site's name"));
        }
        Ok(logins)
    }

    /// The names under `sites`.
    pub fn sites(&self) -> impl Iterator<Item = &str> {
        self.whole.get("sites").and_then(Value::as_object).into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// The login at the top.
    pub fn first(&self) -> Result<Secrets, BadInput> {
        self.secrets(&self.whole, "")
    }

    /// A site's own entry, or else the login at the top, with the lists of hosts that may be sent it. Whoever writes the
    /// sites file may not read this, so those are an entry's `hosts`, or else the top's and `also`.
    pub fn of_site(&self, site: &str, also: &[String]) -> Result<(Secrets, Vec<String>), BadInput> {
        let (mut login, mut path) = (&self.whole, String::new());
        if let Some(own) = self.whole.get("sites").and_then(|sites| sites.get(site)) {
            path = format!("sites.{}", Escaped(site));
            login = own.as_object().ok_or_else(|| self.refuse(&path, "is no object: give it `user` and the like"))?;
            path.push('.');
            if let Some(hosts) = self.hosts(login, &path)? {
                return Ok((self.secrets(login, &path)?, hosts));
            }
        }
        let hosts = [self.hosts(&self.whole, "")?.as_deref().unwrap_or_default(), also].concat();
        Ok((self.secrets(login, &path)?, hosts))
    }

    fn refuse(&self, key: &str, why: &str) -> BadInput {
        BadInput(format!("`{key}` in {} {why}", self.origin.name()))
    }

    /// `path` leads to the object, for a refusal.
    fn secrets(&self, object: &Object, path: &str) -> Result<Secrets, BadInput> {
        let mut found = object.contains_key("sites") || object.contains_key("headers");
        let mut text = |names: &[&str]| {
            let Some((name, value)) = names.iter().find_map(|name| Some((name, object.get(*name)?))) else {
                return Ok(None);
            };
            found = true;
            match value {
                Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
                Value::Null => Ok(None),
                _ => Err(self.refuse(&format!("{path}{name}"), "is no string: put it in quotes")),
            }
        };
        let keytab = |base64: String| {
            let bytes = BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>());
            bytes.map_err(|_| self.refuse(&format!("{path}keytab"), "is not base64: store what `base64 FILE` prints"))
        };
        let secrets = Secrets {
            origin: self.origin,
            user: text(&["user", "username"])?,
            password: text(&["password"])?,
            token: text(&["token"])?,
            headers: self.headers(object, path)?,
            ca_cert: text(&["ca_cert", "ca"])?,
            client_cert: text(&["client_cert"])?,
            client_key: text(&["client_key"])?,
            kerberos: KerberosSettings {
                keytab: text(&["keytab"])?.map(keytab).transpose()?,
                principal: text(&["principal"])?,
                kdc: text(&["kdc"])?,
                service: text(&["kerberos_service"])?,
                config: text(&["krb5_conf"])?,
                system_config: None,
            },
        };
        let why = format!("has none of the keys {KEYS}: add those you need");
        match path.strip_suffix('.') {
            _ if found => Ok(secrets),
            Some(entry) => Err(self.refuse(entry, &why)),
            None => Err(BadInput(format!("{} {why}", self.origin.name()))),
        }
    }

    /// As lines of `NAME: VALUE`, which is also a way to give them.
    fn headers(&self, object: &Object, path: &str) -> Result<Vec<String>, BadInput> {
        let lines = match object.get("headers") {
            None | Some(Value::Null) => Some(Vec::new()),
            Some(Value::Object(pairs)) => {
                pairs.iter().map(|(name, value)| Some(format!("{name}: {}", value.as_str()?))).collect()
            }
            Some(other) => texts(other),
        };
        let why = r#"is no object of strings: write it like {"X-Forwarded-Proto": "https"}"#;
        lines.ok_or_else(|| self.refuse(&format!("{path}headers"), why))
    }

    /// The comma-separated lists under `hosts`, if it is there.
    fn hosts(&self, object: &Object, path: &str) -> Result<Option<Vec<String>>, BadInput> {
        let Some(hosts) = object.get("hosts").filter(|hosts| !hosts.is_null()) else { return Ok(None) };
        let why = r#"is no list: write it like "a.example.com,*.dw.example.com""#;
        texts(hosts).map(Some).ok_or_else(|| self.refuse(&format!("{path}hosts"), why))
    }
}

impl Access {
    /// The login at the top of a stack's secret.
    pub fn from_secret(json: &str) -> Result<Self, BadInput> {
        Self::new(Logins::parse(json, Origin::Secret)?.first()?)
    }
}

/// One string, or a list of them.
fn texts(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_str().map(Into::into)).collect()
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn a_secret_is_read_as_secrets_manager_spells_it() {
        let access = Access::from_secret(r#"{"username": "me", "password": "hunter2\n", "engine": 5}"#).unwrap();
        let login = access.password.as_ref().unwrap();
        assert_eq!((login.user.as_str(), login.password.expose_secret()), ("me", "hunter2"));
        assert!(!format!("{access:?}").contains("hunter2"));
    }

    #[test]
    fn headers_are_an_object_or_lines() {
        for headers in [r#"{"X-A": "b: c"}"#, r#"["X-A: b: c"]"#, r#""X-A: b: c""#] {
            let logins = Logins::parse(&format!(r#"{{"headers": {headers}}}"#), Origin::File).unwrap();
            assert_eq!(logins.first().unwrap().headers, ["X-A: b: c"]);
        }
    }

    #[test]
    fn a_bad_secret_is_refused_and_never_quoted() {
        for (secret, cause) in [
            ("hunter2", "no JSON object"),
            (r#""hunter2""#, "no JSON object"),
            (r#"{"password": "hunter2",}"#, "no comma after the last"),
            ("{\n“password”: “hunter2”}", "line 2, column 1): it has a curly quote"),
            ("{\u{a0}\"password\": \"hunter2\"}", "no-break space"),
            (r#"{"hunter2": "hunter2"}"#, "none of the keys"),
            (r#"{"sites": ["hunter2"]}"#, "one for each site"),
            (r#"{"user": "me", "password": ["hunter2"]}"#, "no string"),
            (r#"{"password": "hunter2"}"#, "without a user"),
            (r#"{"user": "me:hunter2"}"#, "colon"),
            (r#"{"user": "me", "password": "hunter2", "token": "hunter2"}"#, "only one"),
            (r#"{"token": "hunter2\nX: y"}"#, "line break"),
            (r#"{"headers": {"X-Key": ["hunter2"]}}"#, "no object of strings"),
            (r#"{"keytab": "hunter2"}"#, "not base64"),
            (r#"{"keytab": "hunter2A"}"#, "damaged"),
            (r#"{"principal": "hunter2"}"#, "without its keytab"),
            (r#"{"kerberos_service": "HTTP/hunter2"}"#, "precedes the slash"),
            (r#"{"ca_cert": "hunter2"}"#, "no PEM certificate"),
            (r#"{"client_key": "hunter2"}"#, "without its certificate"),
        ] {
            let why = Access::from_secret(secret).unwrap_err().0;
            assert!(why.contains(cause) && !why.contains("hunter2"), "{secret}: {why}");
        }
    }

    #[test]
    fn a_sites_bad_entry_is_named_and_spoils_no_other() {
        let logins = Logins::parse(r#"{"sites": {"a": {"token": 7}, "b": {"token": "t"}}}"#, Origin::File).unwrap();
        assert!(logins.of_site("a", &[]).err().unwrap().0.starts_with("`sites.a.token` in the --logins file"));
        assert_eq!(logins.of_site("b", &["h".into()]).map(|(_, hosts)| hosts), Ok(vec!["h".into()]));
    }
}
