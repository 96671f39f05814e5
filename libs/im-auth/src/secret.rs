//! A setting that must not show up in logs.

use std::fmt;

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq as _;

const MIN_BYTES: usize = 32;

/// Empty when it is not set.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn is_set(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Fails unless the secret is set, and long enough. `key` is its name in the configuration.
    pub fn require(&self, key: &str) -> anyhow::Result<&Self> {
        let variable = format!("LONGLINE__{}", key.to_uppercase().replace('.', "__"));
        anyhow::ensure!(self.is_set(), "{key} is not set: set {variable} to the output of `openssl rand -hex 32`");
        anyhow::ensure!(self.0.len() >= MIN_BYTES, "{key} ({variable}) must be at least {MIN_BYTES} bytes long");
        Ok(self)
    }

    /// Whether an `Authorization` header carries this secret. Takes the same time wherever they differ.
    pub fn authorizes(&self, header: &[u8]) -> bool {
        let offered = std::str::from_utf8(header).ok().and_then(bearer);
        self.is_set() && offered.is_some_and(|offered| offered.as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}

/// The credential in an `Authorization` header.
pub fn bearer(header: &str) -> Option<&str> {
    let (scheme, credential) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| credential.trim())
}

impl From<String> for Secret {
    fn from(secret: String) -> Self {
        Self(secret)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secret")
    }
}
