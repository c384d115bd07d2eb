//! HTTP Digest (RFC 7616), which Impala's `--webserver_password_file` asks for.

use md5::{Digest as _, Md5};
use secrecy::ExposeSecret;

use super::challenge::Challenge;
use super::endpoint::Password;

/// The `Authorization` value for the `count`th GET under this challenge. `None` if it is of a kind unknown here.
pub(super) fn answer(challenge: &Challenge, login: &Password, uri: &str, count: u32, cnonce: &str) -> Option<String> {
    let algorithm = challenge.get("algorithm").unwrap_or("MD5").to_ascii_uppercase();
    let digest: fn(&[u8]) -> Vec<u8> = match algorithm.trim_end_matches("-SESS") {
        "MD5" => |text| Md5::digest(text).to_vec(),
        "SHA-256" => |text| aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text).as_ref().to_vec(),
        _ => return None,
    };
    let hash = |parts: &[&str]| hex(&digest(parts.join(":").as_bytes()));
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let (realm, nonce, count) = (challenge.get("realm")?, challenge.get("nonce")?, format!("{count:08x}"));

    let mut secret = hash(&[&login.user, realm, login.password.expose_secret()]);
    if algorithm.ends_with("-SESS") {
        secret = hash(&[&secret, nonce, cnonce]);
    }
    let page = hash(&["GET", uri]);
    let mut fields = [("username", &*login.user), ("realm", realm), ("nonce", nonce), ("uri", uri)]
        .map(|(name, value)| format!("{name}={}", quoted(value)))
        .to_vec();
    let response = match challenge.get("qop") {
        None => hash(&[&secret, nonce, &page]),
        Some(offered) if offered.split(',').any(|qop| qop.trim() == "auth") => {
            fields.push(format!("qop=auth, nc={count}, cnonce=\"{cnonce}\""));
            hash(&[&secret, nonce, &count, cnonce, "auth", &page])
        }
        Some(_) => return None,
    };
    fields.push(format!("response=\"{response}\""));
    fields.extend(challenge.get("algorithm").map(|name| format!("algorithm={name}")));
    fields.extend(challenge.get("opaque").map(|opaque| format!("opaque={}", quoted(opaque))));
    Some(format!("Digest {}", fields.join(", ")))
}

/// The client's own nonce for one request.
pub(super) fn cnonce() -> Option<String> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).ok().map(|()| hex(&bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_examples_of_rfc_7616_come_out() {
        let login = Password { user: "Mufasa".into(), password: "Circle of Life".into() };
        for (algorithm, response) in [
            ("MD5", "8ca523f5e9506fed4657c9700eebdbec"),
            ("SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"),
        ] {
            let challenge = Challenge::parse(&format!(
                "Digest realm=\"http-auth@example.org\", qop=\"auth, auth-int\", algorithm={algorithm}, \
                 nonce=\"7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v\""
            ));
            let cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ";
            let header = answer(&challenge[0], &login, "/dir/index.html", 1, cnonce).unwrap();
            assert!(header.contains(response), "{header}");
        }
    }
}
