//! What a token says, once its signature holds.

use std::time::Duration;

use im_proto::{UserId, check_id};
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use crate::Settings;

/// How far ahead of ours the issuer's clock may be.
const CLOCK_SKEW_MS: i64 = 10_000;

#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    pub user: UserId,
    /// Set if the token only works on this device.
    pub device: Option<String>,
    /// 0 for a token without `iat`, which so counts as older than any revocation.
    pub issued_at: i64,
    pub expires_at: i64,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum TokenError {
    #[error("the token has expired")]
    Expired,
    #[error("the token is not valid yet")]
    NotYetValid,
    /// The token may be good.
    #[error("the signing keys cannot be fetched")]
    KeysUnavailable,
    #[error("the token is invalid: {0}")]
    Invalid(String),
}

impl Identity {
    pub(crate) fn from_claims(claims: &Value, settings: &Settings, now: i64) -> Result<Self, TokenError> {
        let time = |claim: &str| claims[claim].as_f64().map(|seconds| (seconds * 1000.0) as i64);
        let invalid = |claim: &str, why: &dyn std::fmt::Display| TokenError::Invalid(format!("`{claim}` {why}"));
        let user = id(&claims[&settings.user_claim]).ok_or_else(|| invalid(&settings.user_claim, &"is missing"))?;
        let device = id(&claims["device"]);
        device.iter().try_for_each(|device| check_id(device)).map_err(|why| invalid("device", &why))?;
        let identity = Self {
            user: user.parse().map_err(|why| invalid(&settings.user_claim, &why))?,
            device,
            issued_at: time("iat").unwrap_or(0),
            expires_at: time("exp").ok_or_else(|| invalid("exp", &"is missing"))?,
        };
        if identity.expires_at <= now {
            return Err(TokenError::Expired);
        }
        // A token dated in the future would outlive a revocation.
        if time("nbf").unwrap_or(0).max(identity.issued_at) > now + CLOCK_SKEW_MS {
            return Err(TokenError::NotYetValid);
        }
        Ok(Self { issued_at: identity.issued_at.min(now), ..identity })
    }
}

/// Many login systems have numeric ids.
fn id(claim: &Value) -> Option<String> {
    match claim {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

/// Whom an unverified token claims to be for. Good only for telling failing clients apart.
pub fn claimed_user(token: &str, settings: &Settings) -> Option<String> {
    id(&jsonwebtoken::dangerous::insecure_decode_claims::<Value>(token).ok()?[&settings.user_claim])
}

/// An HS256 token that a server with these settings accepts.
pub fn sign(settings: &Settings, user: &UserId, lifetime: Duration) -> anyhow::Result<String> {
    let now = im_proto::now_ms() / 1000;
    let mut claims = json!({ "iat": now, "exp": now.saturating_add_unsigned(lifetime.as_secs()) });
    claims[&settings.user_claim] = (**user).into();
    for (claim, value) in [("iss", &settings.issuer), ("aud", &settings.audience)] {
        if !value.is_empty() {
            claims[claim] = value.as_str().into();
        }
    }
    let key = EncodingKey::from_secret(settings.secret.require("auth.secret")?.expose().as_bytes())?;
    Ok(jsonwebtoken::encode(&Header::default(), &claims, &key)?)
}
