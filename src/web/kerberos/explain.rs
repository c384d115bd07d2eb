//! The library's errors, in words that name the fix.

use super::library::GssError;
use crate::domain::text::Escaped;

/// The library numbers its errors from here on. The first 128 are those of RFC 4120.
const FIRST_CODE: i32 = -1_765_328_384;

impl GssError {
    fn number(&self) -> Option<i32> {
        match self {
            Self::NoLibrary(_) => None,
            Self::Failed(code, _) => code.checked_sub(FIRST_CODE),
        }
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

    pub fn of_cache(&self) -> String {
        match self {
            Self::NoLibrary(_) => self.in_general(),
            Self::Failed(_, said) => format!("there is no ticket ({}); run `kinit`, or give --keytab", Escaped(said)),
        }
    }

    pub fn in_general(&self) -> String {
        let (Self::NoLibrary(said) | Self::Failed(_, said)) = self;
        let (realm, said) = (Escaped(said.split(['"', '\'']).nth(1).unwrap_or_default()), Escaped(said));
        match (self, self.number()) {
            (Self::NoLibrary(_), _) => format!(
                "the system's Kerberos library cannot be loaded ({said}); install libgssapi-krb5-2 (Debian, Ubuntu), \
                 krb5-libs (Red Hat, Amazon Linux) or krb5 (Homebrew), or give the stack a layer with it as KerberosLayer"
            ),
            (_, Some(154 | 220)) => format!(
                "no KDC is known for realm {realm}; name one that resolves from here in krb5.conf, with --kdc, or as \
                 `kdc` in the poller's secret"
            ),
            (_, Some(156)) => format!("the KDC of realm {realm} gave no answer; check its address, and TCP to it"),
            (_, Some(11 | 33 | 37 | 148)) => {
                "there is a clock skew between this machine and the KDC; set both by NTP".into()
            }
            (_, Some(14)) => "the KDC has no kind of key that both sides allow; enable AES for both principals".into(),
            _ => format!("the Kerberos library failed ({said}); check krb5.conf, and the KDC's log"),
        }
    }
}
