//! The library's errors, in words that name the fix.

use crate::domain::text::Escaped;

/// The library numbers its errors from here on. The first 128 are those of RFC 4120.
const FIRST_CODE: i32 = -1_765_328_384;

/// The library's code and words.
pub struct GssError {
    pub code: i32,
    pub said: String,
}

impl GssError {
    fn number(&self) -> Option<i32> {
        self.code.checked_sub(FIRST_CODE)
    }

    pub fn is_unknown_service(&self) -> bool {
        self.number() == Some(7)
    }

    /// The ticket-granting ticket is gone or has expired, or the realm's own key has changed.
    pub fn needs_a_login(&self) -> bool {
        matches!(self.number(), Some(20 | 31 | 32 | 44 | 141 | 195))
    }

    /// Of a login with the keytab of `client`.
    pub fn of_login(&self, client: &str) -> String {
        let client = Escaped(client);
        match self.number() {
            Some(24 | 31 | 181 | 210) => {
                format!("the KDC refused the key of {client}, which has probably changed; export the keytab again")
            }
            Some(6 | 68) => {
                format!("the KDC does not know {client}; check the principal, and that this is its realm's KDC")
            }
            Some(1 | 18 | 23) => format!("the account {client} is locked, disabled or expired; have it restored"),
            _ => self.in_general(),
        }
    }

    /// Of getting a ticket for `service`.
    pub fn of_ticket(&self, service: &str) -> String {
        match self.number() {
            Some(7) => format!(
                "the KDC does not know {}; write the coordinator's host name as its principal has it, and name any \
                 other service with --kerberos-service, or as `kerberos_service` in the poller's secret",
                Escaped(service)
            ),
            Some(32) => "the ticket has expired; run `kinit`, or give --keytab".into(),
            Some(20 | 31 | 44) => "the KDC no longer takes the ticket; run `kinit` again".into(),
            _ => self.in_general(),
        }
    }

    /// Of reading the cache that `kinit` should have left.
    pub fn of_cache(&self) -> String {
        format!("there is no ticket ({}); run `kinit`, or give --keytab", Escaped(&self.said))
    }

    pub fn in_general(&self) -> String {
        let realm = Escaped(self.said.split(['"', '\'']).nth(1).unwrap_or_default());
        match self.number() {
            Some(154 | 220) => format!(
                "no KDC is known for realm {realm}; name one that resolves from here in krb5.conf, with --kdc, or as \
                 `kdc` in the poller's secret"
            ),
            Some(156) => format!("the KDC of realm {realm} gave no answer; check its address, and TCP to it"),
            Some(11 | 33 | 37 | 148) => {
                "there is a clock skew between this machine and the KDC; set both by NTP".into()
            }
            Some(14) => "the KDC has no kind of key that both sides allow; enable AES for both principals".into(),
            _ => format!("the Kerberos library failed ({}); check krb5.conf, and the KDC's log", Escaped(&self.said)),
        }
    }
}

pub fn not_loaded(error: libloading::Error) -> String {
    let said = std::error::Error::source(&error).unwrap_or(&error).to_string();
    format!(
        "the system's Kerberos library cannot be loaded ({}); install libgssapi-krb5-2 (Debian, Ubuntu), krb5-libs \
         (Red Hat, Amazon Linux) or krb5 (Homebrew), or give the stack a layer with it as KerberosLayer",
        Escaped(&said)
    )
}
