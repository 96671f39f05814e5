//! The `[auth]` section of the configuration.

use std::{path::PathBuf, time::Duration};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use crate::Secret;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub secret: Secret,
    pub public_key_files: Vec<PathBuf>,
    pub jwks_url: String,
    #[serde(with = "humantime_serde")]
    pub key_refresh: Duration,
    pub issuer: String,
    pub audience: String,
    pub user_claim: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            secret: Secret::default(),
            public_key_files: Vec::new(),
            jwks_url: String::new(),
            key_refresh: Duration::from_secs(300),
            issuer: String::new(),
            audience: String::new(),
            user_claim: "sub".into(),
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let public = !self.public_key_files.is_empty() || !self.jwks_url.is_empty();
        if self.secret.is_set() || !public {
            self.secret.require("auth.secret")?;
        }
        // An identity provider signs tokens for other apps with the same keys.
        let scoped = !self.issuer.is_empty() && !self.audience.is_empty();
        ensure!(scoped || !public, "auth.issuer and auth.audience are required with public keys");
        ensure!(!self.key_refresh.is_zero(), "auth.key_refresh must be above 0");
        Ok(())
    }
}
