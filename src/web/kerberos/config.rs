//! Our settings, written as the krb5.conf that the library reads before the system's.

use std::net::Ipv6Addr;

use crate::domain::BadInput;

pub struct Krb5Conf {
    kdcs: Vec<String>,
    /// The secret's krb5.conf.
    text: String,
}

impl Krb5Conf {
    pub fn new(kdcs: Option<&str>, text: Option<&str>) -> Result<Self, BadInput> {
        let kdcs =
            kdcs.unwrap_or_default().split(|c: char| c == ',' || c.is_whitespace()).filter(|kdc| !kdc.is_empty());
        let kdcs: Vec<String> = kdcs
            .map(|kdc| kdc.trim_start_matches("tcp/"))
            .map(|kdc| if kdc.parse::<Ipv6Addr>().is_ok() { format!("[{kdc}]") } else { kdc.into() })
            .collect();
        if !kdcs.iter().all(|kdc| kdc.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]/".contains(c))) {
            return Err(BadInput("the KDC is no address: write host or host:port, with commas between several".into()));
        }
        // A pasted krb5.conf names files of the machine that it came from, and the library fails if one is missing.
        let names_a_file =
            |line: &&str| matches!(line.split_whitespace().next(), Some("include" | "includedir" | "module"));
        let lines = text.unwrap_or_default().trim_start_matches('\u{feff}').lines().filter(|line| !names_a_file(line));
        Ok(Self { kdcs, text: lines.map(|line| format!("{}\n", line.trim())).collect() })
    }

    /// `realm` is the client's own.
    pub fn text(&self, realm: &str, has_keytab: bool) -> String {
        // TCP comes first, since firewalls are opened for it and Active Directory's tickets outgrow UDP.
        let mut text = "[libdefaults]\nudp_preference_limit = 1\n".to_owned();
        if has_keytab {
            // Otherwise the library adopts the time of a KDC whose clock is wrong, and the server refuses us.
            text += "kdc_timesync = 0\n";
        }
        if !self.kdcs.is_empty() {
            // With no primary named, the library looks for one in DNS, and tries a refused key there again.
            let kdcs: String = self.kdcs.iter().map(|kdc| format!("kdc = {kdc}\nmaster_kdc = {kdc}\n")).collect();
            text += &format!("[realms]\n{realm} = {{\n{kdcs}}}\n");
        }
        // Comments and stray words may precede a file's first section, but not a later one.
        text + self.text.find("\n[").filter(|_| !self.text.starts_with('[')).map_or(&self.text, |at| &self.text[at..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kdcs_are_read_as_they_are_pasted_and_cannot_add_settings() {
        let text = Krb5Conf::new(Some("tcp/k1:88, ::1\n"), None).unwrap().text("R", true);
        assert!(text.contains("\nkdc = k1:88\n") && text.contains("\nkdc = [::1]\n"), "{text}");
        assert!(Krb5Conf::new(Some("k1\n}\nx=y"), None).is_err());
    }
}
