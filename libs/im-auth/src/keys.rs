//! The keys that tokens are checked against, kept current as they rotate.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context as _, ensure};
use arc_swap::ArcSwap;
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Validation,
    errors::ErrorKind,
    jwk::{Jwk, PublicKeyUse},
};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::{Identity, Settings, TokenError};

/// Tokens that name unknown keys cause a fetch no more often than this.
const FETCH_PAUSE: Duration = Duration::from_secs(2);
const MAX_JWKS_BYTES: usize = 1024 * 1024;

pub struct Verifier {
    settings: Settings,
    /// From the secret and the files.
    local: ArcSwap<Vec<Key>>,
    fetched: ArcSwap<Vec<Key>>,
    /// When the last fetch ended, and whether it worked.
    last_fetch: Mutex<Option<(Instant, bool)>>,
}

struct Key {
    id: Option<String>,
    key: DecodingKey,
    validation: Validation,
}

impl Verifier {
    /// Reads the keys, and again every `key_refresh` for as long as the verifier lives.
    pub fn start(settings: &Settings) -> anyhow::Result<Arc<Self>> {
        settings.check()?;
        if !settings.jwks_url.is_empty() {
            reqwest::Url::parse(&settings.jwks_url).context("auth.jwks_url")?;
        }
        let local = ArcSwap::from_pointee(local_keys(settings)?);
        let verifier = Self { settings: settings.clone(), local, fetched: ArcSwap::default(), last_fetch: None.into() };
        let verifier = Arc::new(verifier);
        let (alive, period) = (Arc::downgrade(&verifier), settings.key_refresh);
        tokio::spawn(async move {
            while let Some(verifier) = alive.upgrade() {
                match local_keys(&verifier.settings) {
                    Ok(keys) => verifier.local.store(keys.into()),
                    Err(error) => tracing::warn!("keeping the old keys: {error:#}"),
                }
                verifier.fetch(FETCH_PAUSE.min(period)).await;
                drop(verifier);
                tokio::time::sleep(period).await;
            }
        });
        Ok(verifier)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// `now` is in Unix milliseconds.
    pub async fn verify(&self, token: &str, now: i64) -> Result<Identity, TokenError> {
        let claims = match self.claims(token)? {
            Some(claims) => claims,
            None => {
                let current = self.fetch(FETCH_PAUSE).await;
                let unknown = TokenError::Invalid("no configured key has signed it".into());
                self.claims(token)?.ok_or(if current { unknown } else { TokenError::KeysUnavailable })?
            }
        };
        Identity::from_claims(&claims, &self.settings, now)
    }

    /// `None` if a key that we lack may have signed it.
    fn claims(&self, token: &str) -> Result<Option<Value>, TokenError> {
        let invalid = |why: &str| TokenError::Invalid(why.to_owned());
        let header = jsonwebtoken::decode_header(token).map_err(|_| invalid("it is not a JWT"))?;
        let (local, fetched) = (self.local.load(), self.fetched.load());
        for key in local.iter().chain(fetched.iter()).filter(|key| key.validation.algorithms.contains(&header.alg)) {
            let named = key.id.as_ref().zip(header.kid.as_ref()).map(|(ours, theirs)| ours == theirs);
            if named == Some(false) {
                continue;
            }
            // The library's own messages can quote the token.
            match jsonwebtoken::decode(token, &key.key, &key.validation).map_err(|error| error.into_kind()) {
                Ok(token) => return Ok(Some(token.claims)),
                Err(ErrorKind::InvalidSignature) if named.is_none() => {}
                Err(ErrorKind::InvalidSignature) => return Err(invalid("its signature is wrong")),
                Err(ErrorKind::InvalidIssuer) => return Err(invalid("`iss` is not auth.issuer")),
                Err(ErrorKind::InvalidAudience) => return Err(invalid("`aud` is not auth.audience")),
                Err(ErrorKind::MissingRequiredClaim(claim)) => return Err(invalid(&format!("`{claim}` is missing"))),
                Err(_) => return Err(invalid("it is malformed")),
            }
        }
        if header.alg.family() == AlgorithmFamily::Hmac { Err(invalid("its signature is wrong")) } else { Ok(None) }
    }

    /// Fetches the key set unless that was done within `pause`. Returns whether the keys are current.
    async fn fetch(&self, pause: Duration) -> bool {
        if self.settings.jwks_url.is_empty() {
            return true;
        }
        let asked = Instant::now();
        let mut last = self.last_fetch.lock().await;
        match *last {
            Some((at, worked)) if at >= asked => return worked,
            // Waiting, rather than refusing, lets in a token whose key was published a moment ago.
            Some((at, _)) => tokio::time::sleep_until((at + pause).into()).await,
            None => {}
        }
        let fetched = published_keys(&self.settings).await.map(|keys| self.fetched.store(keys.into()));
        let worked = fetched.inspect_err(|error| tracing::warn!("cannot fetch auth.jwks_url: {error:#}")).is_ok();
        *last = Some((Instant::now(), worked));
        worked
    }
}

impl Key {
    fn new(id: Option<String>, key: DecodingKey, settings: &Settings) -> Self {
        let mut validation = Validation::new(match key.family() {
            AlgorithmFamily::Hmac => Algorithm::HS256,
            AlgorithmFamily::Rsa => Algorithm::RS256,
            AlgorithmFamily::Ec => Algorithm::ES256,
            _ => Algorithm::EdDSA,
        });
        // Times are checked against the caller's clock, in `Identity::from_claims`.
        validation.validate_exp = false;
        validation.required_spec_claims.clear();
        if !settings.issuer.is_empty() {
            validation.set_issuer(&[&settings.issuer]);
            validation.required_spec_claims.insert("iss".into());
        }
        if !settings.audience.is_empty() {
            validation.set_audience(&[&settings.audience]);
            validation.required_spec_claims.insert("aud".into());
        }
        Self { id, key, validation }
    }
}

fn local_keys(settings: &Settings) -> anyhow::Result<Vec<Key>> {
    let mut keys = Vec::new();
    if settings.secret.is_set() {
        keys.push(DecodingKey::from_secret(settings.secret.expose().as_bytes())?);
    }
    for file in &settings.public_key_files {
        let context = || format!("auth.public_key_files: {}", file.display());
        let pem = std::fs::read(file).with_context(context)?;
        let parsers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
        let key = parsers.iter().find_map(|parse| parse(&pem).ok());
        keys.push(key.context("it is not an RSA, P-256 or Ed25519 public key in PEM").with_context(context)?);
    }
    Ok(keys.into_iter().map(|key| Key::new(None, key, settings)).collect())
}

async fn published_keys(settings: &Settings) -> anyhow::Result<Vec<Key>> {
    let client = reqwest::Client::builder().timeout(Duration::from_secs(4)).build()?;
    let mut response = client.get(&settings.jwks_url).send().await?.error_for_status()?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_JWKS_BYTES, "the key set is too large");
    }
    let set: Value = serde_json::from_slice(&body)?;
    // A set can hold keys for other purposes. A symmetric key in a public set is no secret.
    let keys = set["keys"].as_array().context("it has no `keys`")?.iter().filter_map(|entry| {
        let jwk: Jwk = serde_json::from_value(entry.clone()).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        let signs = jwk.common.public_key_use.is_none_or(|purpose| purpose == PublicKeyUse::Signature);
        signs.then(|| Key::new(jwk.common.key_id, key, settings))
    });
    Ok(keys.collect())
}
