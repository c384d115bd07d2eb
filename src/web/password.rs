//! A login, from the settings or from an address.

use secrecy::SecretString;

#[derive(Clone)]
pub(super) struct Password {
    pub user: String,
    pub password: SecretString,
}
