//! The public HTTP port, and the two web pages, which are built into the binary.

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::Context as _;
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, Method, Uri, header::*, uri::Authority},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use im_proto::v1::{Error, ErrorCode};
use im_runtime::Config;
use serde::Deserialize;
use serde_json::{Value, json};
use tower::ServiceExt as _;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::{
    Role, Service,
    api::{ApiError, App, Json, Result, parse},
    files,
};

#[derive(rust_embed::Embed)]
#[folder = "../web/dist"]
struct Assets;

pub(crate) fn public(service: Arc<Service>) -> anyhow::Result<Router> {
    let cors = cors(&service.runtime.config())?;
    let files = files::upload_routes(&service, false).merge(files::download_routes());
    let mut router = files.route("/config.json", get(settings));
    if service.role == Role::Dev {
        router = router.route("/dev/token", post(dev_token));
    }
    let chat = async |State(service): App, uri: Uri, headers: HeaderMap| {
        let config = service.runtime.config();
        let socket = ws_url(&config, &headers);
        asset("chat", uri.path(), &socket, config.business.public_url.trim_end_matches('/'))
    };
    Ok(router.fallback(get(chat)).layer(middleware::from_fn_with_state(cors, for_browsers)).with_state(service))
}

/// Only requests for files that come from a page. The layer would answer any OPTIONS, and tus has its own use for those.
async fn for_browsers(State(cors): State<CorsLayer>, request: Request, next: Next) -> Response {
    let is_file = ["/files", "/downloads/"].iter().any(|prefix| request.uri().path().starts_with(prefix));
    if is_file && request.headers().contains_key(ORIGIN) {
        tower::Layer::layer(&cors, next).oneshot(request).await.into_response()
    } else {
        next.run(request).await
    }
}

pub(crate) fn console<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = || get(async |uri: Uri| asset("console", uri.path().trim_start_matches("/console"), "", ""));
    Router::new()
        .route("/console", get(Redirect::temporary("/console/")))
        .route("/console/", page())
        .route("/console/{*file}", page())
}

fn cors(config: &Config) -> anyhow::Result<CorsLayer> {
    let origins = config.attachments.allowed_origins.iter().map(|origin| origin.trim_end_matches('/').parse());
    let origins: Vec<HeaderValue> =
        origins.collect::<std::result::Result<_, _>>().context("attachments.allowed_origins")?;
    let exposed = [
        "location",
        "upload-offset",
        "upload-length",
        "upload-expires",
        "upload-metadata",
        "tus-resumable",
        "content-range",
        "retry-after",
    ];
    Ok(CorsLayer::new()
        .allow_origin(if origins.iter().any(|origin| origin == "*") {
            AllowOrigin::any()
        } else {
            AllowOrigin::list(origins)
        })
        .allow_methods([Method::GET, Method::HEAD, Method::POST, Method::PATCH, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed.map(HeaderName::from_static))
        .max_age(Duration::from_secs(3600)))
}

fn asset(page: &str, path: &str, socket: &str, files: &str) -> Result<Response> {
    let path = if path == "/" { "/index.html" } else { path };
    let file = Assets::get(&format!("{page}{path}"))
        .filter(|_| !path.contains(".."))
        .ok_or_else(|| ApiError::not_found("no such page"))?;
    let files = if files.is_empty() { String::new() } else { format!("{files}/") };
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' blob: data: {files}; \
         media-src 'self' blob: {files}; connect-src 'self' {socket} {files}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    let headers = [
        (CONTENT_TYPE, file.metadata.mimetype().to_owned()),
        (CONTENT_SECURITY_POLICY, policy),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (REFERRER_POLICY, "no-referrer".into()),
        (CACHE_CONTROL, "no-cache".into()),
    ];
    Ok((headers, file.data).into_response())
}

/// The name by which the browser reached us, if it is a plain one: it goes into a header.
fn host(headers: &HeaderMap) -> Option<String> {
    let authority: Authority = headers.get(HOST)?.to_str().ok()?.parse().ok()?;
    let plain = |character: char| character.is_ascii_alphanumeric() || "-._[]:".contains(character);
    authority.host().chars().all(plain).then(|| authority.host().to_owned())
}

fn ws_url(config: &Config, headers: &HeaderMap) -> String {
    if !config.business.public_ws_url.is_empty() {
        return config.business.public_ws_url.clone();
    }
    let scheme = if config.connect.tls_cert_file.is_some() { "wss" } else { "ws" };
    format!("{scheme}://{}:{}/ws", host(headers).as_deref().unwrap_or("localhost"), config.connect.listen.port())
}

async fn settings(State(service): App, headers: HeaderMap) -> Json<Value> {
    let config = service.runtime.config();
    Json(
        json!({ "ws_url": ws_url(&config, &headers), "dev": service.role == Role::Dev, "max_upload_bytes": config.attachments.max_bytes }),
    )
}

#[derive(Deserialize)]
struct PickedName {
    user: String,
}

/// Another site in the same browser fails the check of `Origin`; one that points its own name at
/// this machine fails the check of `Host`.
async fn dev_token(State(service): App, headers: HeaderMap, Json(picked): Json<PickedName>) -> Result<Json<Value>> {
    let is_local = host(&headers).is_some_and(|host| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
    });
    let own_origin = [&b"http://"[..], headers.get(HOST).map_or(&[][..], HeaderValue::as_bytes)].concat();
    if !is_local || headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes() != own_origin) {
        return Err(Error::new(ErrorCode::Forbidden, "only this server's own page can log in by name").into());
    }
    let token = im_auth::sign(&service.runtime.config().auth, &parse("user", &picked.user)?, Duration::from_secs(3600));
    Ok(Json(json!({ "token": token.map_err(|error| ApiError::invalid(error.to_string()))? })))
}
