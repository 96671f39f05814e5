//! HMAC-SHA256 signatures: of device logins, download links and webhooks.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit as _, Mac as _};
use sha2::Sha256;

use crate::Secret;

fn mac(key: &[u8], parts: &[&[u8]]) -> Hmac<Sha256> {
    let mut mac = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac
}

pub fn sign_hex(key: &str, text: &str) -> String {
    hex::encode(mac(key.as_bytes(), &[text.as_bytes()]).finalize().into_bytes())
}

/// Takes the same time wherever they differ.
pub fn verify_hex(key: &str, text: &str, signature: &str) -> bool {
    hex::decode(signature)
        .is_ok_and(|signature| mac(key.as_bytes(), &[text.as_bytes()]).verify_slice(&signature).is_ok())
}

/// What a device signs to log in.
pub fn device_login_text(device: &str, timestamp: i64) -> String {
    format!("{device}\n{timestamp}")
}

/// Signs as the Standard Webhooks specification says.
pub struct WebhookKey(Vec<u8>);

impl WebhookKey {
    /// `whsec_` and base64, as the specification writes secrets; any other text is the key itself.
    pub fn new(secret: &Secret) -> anyhow::Result<Self> {
        let key = secret
            .expose()
            .strip_prefix("whsec_")
            .map_or_else(|| Ok(secret.expose().into()), |text| STANDARD.decode(text));
        let key = key.map_err(|_| anyhow::anyhow!("the secret starts with whsec_, but the rest is not base64"))?;
        anyhow::ensure!(
            key.len() >= 24,
            "the secret must be at least 24 bytes: use whsec_ and the output of `openssl rand -base64 32`"
        );
        Ok(Self(key))
    }

    /// The `webhook-*` headers. The id follows from the body, so a retry of the same body keeps it.
    pub fn headers(&self, body: &[u8], unix_seconds: i64) -> [(&'static str, String); 3] {
        let id = format!("msg_{}", hex::encode(&<Sha256 as sha2::Digest>::digest(body)[..16]));
        let signature = mac(&self.0, &[format!("{id}.{unix_seconds}.").as_bytes(), body]).finalize().into_bytes();
        let signature = format!("v1,{}", STANDARD.encode(signature));
        [("webhook-id", id), ("webhook-timestamp", unix_seconds.to_string()), ("webhook-signature", signature)]
    }
}
