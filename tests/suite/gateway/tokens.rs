//! Signatures, key rotation, expiry and revocation.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use im_client::Options;
use im_proto::v1::CloseReason::{self, TokenExpired, TokenInvalid, TokenRevoked};
use im_tests::{
    Deployment, Flow, Node, Proxy, Site, Socket, User,
    deployment::{token_for, ws_url},
    servers::{Redis, Urls},
    sleep_ms, token, until,
};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use parking_lot::Mutex;
use rcgen::KeyPair;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};

const SCOPE: &str = "issuer = 'login'\naudience = 'chat'";

struct Issuer {
    header: Header,
    key: EncodingKey,
    public_pem: String,
}

impl Issuer {
    fn new(algorithm: Algorithm) -> Self {
        let (kind, parse): (_, fn(&[u8]) -> _) = match algorithm {
            Algorithm::RS256 => (&rcgen::PKCS_RSA_SHA256, EncodingKey::from_rsa_pem),
            Algorithm::ES256 => (&rcgen::PKCS_ECDSA_P256_SHA256, EncodingKey::from_ec_pem),
            _ => (&rcgen::PKCS_ED25519, EncodingKey::from_ed_pem),
        };
        let (pair, mut header) = (KeyPair::generate_for(kind).unwrap(), Header::new(algorithm));
        header.kid = Some(im_tests::random_name());
        Self { header, key: parse(pair.serialize_pem().as_bytes()).unwrap(), public_pem: pair.public_key_pem() }
    }

    /// A good token, but for these claims. `null` leaves one out.
    fn sign(&self, changes: Value) -> String {
        let mut claims = json!({ "sub": "alice", "iss": "login", "aud": "chat", "exp": 4_000_000_000_u64 });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&self.header, &claims, &self.key).unwrap()
    }

    fn jwk(&self) -> Jwk {
        let mut jwk = Jwk::from_encoding_key(&self.key, self.header.alg).unwrap();
        jwk.common.key_id.clone_from(&self.header.kid);
        jwk
    }
}

async fn verdict(gateway: &Node, token: &str) -> Result<String, CloseReason> {
    let welcome = Socket::dial(gateway.ws).await.log_in(token, "phone").await;
    welcome.map(|welcome| welcome.user).map_err(|close| close.reason())
}

#[tokio::test]
async fn public_keys_in_pem_admit_only_tokens_that_are_meant_for_us() {
    let algorithms = [Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA];
    let site = Site::new(Urls::default(), &format!("[auth]\npublic_key_files = ['0', '1', '2']\n{SCOPE}"));
    let issuers = algorithms.map(Issuer::new);
    for (file, issuer) in issuers.iter().enumerate() {
        std::fs::write(site.path(&file.to_string()), &issuer.public_pem).unwrap();
    }
    let server = site.start("longline serve", &[("AUTH__SECRET", ""), ("LIMITS__FAILED_LOGINS", "999")]).await;
    for issuer in &issuers {
        for (claims, expected) in [
            (json!({}), Ok("alice")),
            (json!({ "sub": 9_007_199_254_740_993_u64, "aud": ["other", "chat"] }), Ok("9007199254740993")),
            (json!({ "iss": "other" }), Err(TokenInvalid)),
            (json!({ "iss": null }), Err(TokenInvalid)),
            (json!({ "aud": "other" }), Err(TokenInvalid)),
            (json!({ "aud": null }), Err(TokenInvalid)),
            (json!({ "exp": null }), Err(TokenInvalid)),
            (json!({ "sub": "\u{1}a device" }), Err(TokenInvalid)),
            (json!({ "nbf": 3_999_999_999_u64 }), Err(TokenInvalid)),
            (json!({ "exp": 1 }), Err(TokenExpired)),
        ] {
            assert_eq!(verdict(&server, &issuer.sign(claims.clone())).await, expected.map(Into::into), "{claims}");
        }
        // A public key is no secret, so it must not work as one.
        let key = EncodingKey::from_secret(issuer.public_pem.as_bytes()).unwrap();
        let confused = Issuer { header: Header::default(), key, public_pem: String::new() };
        for stranger in [Issuer::new(issuer.header.alg), confused] {
            assert_eq!(verdict(&server, &stranger.sign(json!({}))).await, Err(TokenInvalid));
        }
    }
}

#[tokio::test]
async fn a_key_set_is_followed_as_it_rotates() {
    let (old, new) = (Issuer::new(Algorithm::RS256), Issuer::new(Algorithm::ES256));
    let published = Arc::new(Mutex::new(old.jwk()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, served) = (listener.local_addr().unwrap(), published.clone());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let body = json!({ "keys": [*served.lock()] });
            let _ = stream.read(&mut [0; 4096]).await;
            let _ = stream.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{body}").as_bytes()).await;
        }
    });
    let site = Site::new(Urls::default(), &format!("[auth]\njwks_url = 'http://{address}'\n{SCOPE}"));
    let server = site.start("longline serve", &[]).await;
    let works = async |issuer: &Issuer| verdict(&server, &issuer.sign(json!({}))).await.is_ok();
    assert_eq!([works(&old).await, works(&new).await], [true, false]);
    *published.lock() = new.jwk();
    assert_eq!([works(&new).await, works(&old).await], [true, false]);
}

#[tokio::test]
async fn a_header_logs_in_at_once() {
    let deployment = Deployment::single("").await;
    for header in [("token", token("alice")), ("authorization", format!("Bearer {}", token("alice")))] {
        let mut socket = Socket::dial_from(1, deployment.gateways[0].ws, &[(header.0, &header.1)]).await;
        assert_eq!(socket.welcome().await.unwrap().user, "alice");
    }
}

const SHORT: Duration = Duration::from_secs(4);

#[tokio::test]
async fn an_expired_token_is_not_tried_again_and_a_new_one_misses_nothing() {
    let deployment = Deployment::single("").await;
    let gateway = &deployment.gateways[0];
    let bob = User::connect(Options::new(gateway.url(), token_for("bob", SHORT))).await;
    until("the token expires", async || !bob.closes().is_empty()).await;
    deployment.api().send("alice", "bob", "meanwhile").await;
    sleep_ms(1_000).await;
    assert_eq!(
        (bob.closes()[0].reason(), gateway.metric("connect_requests_total{type=\"login\"}").await),
        (TokenExpired, 1.0)
    );
    bob.set_token(token("bob"));
    bob.has(&["meanwhile"]).await;
}

#[tokio::test]
async fn a_callback_renews_the_token_online_and_offline_even_if_it_fails_once() {
    let deployment = Deployment::single("").await;
    let (link, calls) = (Proxy::to(deployment.gateways[0].ws).await, Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    let callback =
        move || std::future::ready((counted.fetch_add(1, Relaxed) != 0).then(|| token_for("bob", 2 * SHORT)));
    let bob =
        User::connect(Options::new(ws_url(link.port), token_for("bob", 2 * SHORT)).with_token_callback(callback)).await;
    tokio::time::sleep(2 * SHORT + Duration::from_millis(500)).await;
    assert!(bob.closes().is_empty() && calls.load(Relaxed) >= 2, "{:?}", bob.closes());

    link.set(Flow::Cut);
    deployment.api().send("alice", "bob", "meanwhile").await;
    tokio::time::sleep(2 * SHORT).await;
    link.set(Flow::Up);
    bob.has(&["meanwhile"]).await;
}

#[tokio::test]
async fn a_revocation_closes_on_every_gateway_and_survives_a_redis_wipe() {
    let redis = Redis::start().await;
    let deployment = Deployment::cluster_on(Urls { redis: redis.url(), ..Urls::shared().await }, "").await;
    let ([one, other], old) = (&deployment.gateways, token("bob"));
    let (mut phone, mut laptop, mut tablet) =
        (one.socket("bob", "phone").await, one.socket("bob", "laptop").await, other.socket("bob", "tablet").await);
    deployment.api().post("/v1/users/bob/revoke", json!({ "device": "phone" })).await;
    assert_eq!(phone.close_reason().await.reason(), TokenRevoked);
    assert_eq!(verdict(other, &old).await, Err(TokenRevoked));
    laptop.ping().await;

    deployment.api().post("/v1/users/bob/revoke", json!({})).await;
    redis.run("FLUSHALL").await;
    for (gateway, socket) in [(one, &mut laptop), (other, &mut tablet)] {
        assert_eq!(socket.close_reason().await.reason(), TokenRevoked);
        assert_eq!(Socket::dial(gateway.ws).await.log_in(&old, "new").await.unwrap_err().reason(), TokenRevoked);
        assert_eq!(verdict(gateway, &token("bob")).await, Ok("bob".into()));
    }
}
