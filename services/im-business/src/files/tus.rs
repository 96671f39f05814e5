//! Uploads by tus 1.0.0, with its creation, expiration and termination extensions.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use axum::{
    Extension, Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{any_service, head, post},
};

use im_auth::TokenError;
use im_chat::{Actor, Read, Write, records::File, write::files::Purpose};
use im_proto::{
    FileId,
    internal::{Admission, Admit},
    now_ms,
    v1::{Error, ErrorCode},
};

use crate::{
    Service,
    api::{ApiError, App, Path, Result, acting_user},
};

const VERSION: &str = "1.0.0";
/// Each request counts as at least this fraction of a second's bytes, which bounds tiny uploads and parts.
const REQUESTS_PER_SECOND: u32 = 100;

/// On the public port uploads take a user's token. Behind the API key they are the backend's, or `?as=` a user's.
pub(crate) fn routes(service: &Arc<Service>, behind_api_key: bool) -> Router<Arc<Service>> {
    // A service of its own, so that the method is looked at only after it may have been overridden.
    let upload = head(status).patch(append).delete(discard).fallback(async || crate::api::method_not_allowed());
    let routes = Router::new()
        .route("/files", post(create))
        .route("/files/{id}", any_service(upload.with_state(service.clone())));
    routes.route_layer(middleware::from_fn_with_state((service.clone(), behind_api_key), speak_tus))
}

async fn speak_tus(
    State((service, behind_api_key)): State<(Arc<Service>, bool)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    if let Some(method) = text(&parts.headers, "x-http-method-override").and_then(|name| name.parse().ok()) {
        parts.method = method;
    }
    let mut response = if parts.method == Method::OPTIONS {
        StatusCode::NO_CONTENT.into_response()
    } else if parts.headers.get("tus-resumable").is_none_or(|version| version != VERSION) {
        (StatusCode::PRECONDITION_FAILED, ApiError::invalid("send `Tus-Resumable: 1.0.0`")).into_response()
    } else {
        match if behind_api_key { acting_user(&mut parts).await } else { log_in(&service, &parts.headers).await } {
            Ok(actor) => {
                parts.extensions.insert(actor);
                next.run(Request::from_parts(parts, body)).await
            }
            Err(error) => error.into_response(),
        }
    };
    let fixed = [
        ("tus-resumable", VERSION),
        ("tus-version", VERSION),
        ("tus-extension", "creation,expiration,termination"),
        ("cache-control", "no-store"),
    ];
    for (name, value) in fixed {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response.headers_mut().insert("tus-max-size", service.runtime.config().attachments.max_bytes.into());
    response
}

async fn log_in(service: &Service, headers: &HeaderMap) -> Result<Actor> {
    let refused = |message: String| Error::new(ErrorCode::Unauthenticated, message);
    let token = text(headers, "authorization").and_then(im_auth::bearer);
    let token = token.ok_or_else(|| refused("send the user's token as `Authorization: Bearer TOKEN`".into()))?;
    let identity = service.verifier.verify(token, now_ms()).await.map_err(|error| match error {
        TokenError::KeysUnavailable => Error::unavailable(&error.to_string()),
        _ => refused(error.to_string()),
    })?;
    let rate = service.runtime.config().attachments.bytes_per_second;
    let wait = service.files.pace.spend(&identity.user, 0, rate);
    if wait > Duration::from_secs(2) {
        return Err(Error::new(ErrorCode::RateLimited, "too many uploads").retry_after(wait).into());
    }
    tokio::time::sleep(service.files.pace.spend(&identity.user, (rate / REQUESTS_PER_SECOND) as usize, rate)).await;
    let admit = Admit { device: identity.device.unwrap_or_default(), issued_at: identity.issued_at };
    if service.read::<Admission>(Read::Admit(identity.user.clone(), admit)).await?.revoked {
        return Err(refused("the token has been revoked".into()).into());
    }
    Ok(Actor::Client(identity.user))
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn number(headers: &HeaderMap, name: &str) -> Result<u64> {
    text(headers, name)
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| ApiError::invalid(format!("`{name}` must be a number")))
}

fn progress(file: &File) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("upload-offset", file.offset.into());
    headers.insert("upload-length", file.size.into());
    let expiry = (file.expires_at != File::KEPT)
        .then(|| httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_millis(file.expires_at as u64)));
    if let Some(Ok(expiry)) = expiry.map(HeaderValue::try_from) {
        headers.insert("upload-expires", expiry);
    }
    headers
}

async fn create(
    State(service): App,
    Extension(actor): Extension<Actor>,
    request: Request,
) -> Result<impl IntoResponse> {
    let size = number(request.headers(), "upload-length")?;
    let metadata = text(request.headers(), "upload-metadata").unwrap_or_default();
    let mut fields = im_core::codec::http::upload_metadata(metadata)
        .ok_or_else(|| ApiError::invalid("the values in `Upload-Metadata` must be UTF-8 in base64"))?;
    let mut field = |name| fields.remove(name).unwrap_or_default();
    let purpose = Purpose::Message { actor, conversation: field("conversation"), to: field("to") };
    let described = File {
        name: field("filename"),
        content_type: field("filetype"),
        size,
        metadata: metadata.to_owned(),
        ..File::default()
    };
    let (id, file) = service.create_file(purpose, described).await?;
    // Relative, so that it holds behind any proxy. The query carries `as` along.
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("/files/{id}{query}"))], progress(&file)))
}

async fn own_upload(service: &Service, actor: &Actor, id: &str) -> Result<(FileId, File)> {
    let missing = || ApiError::not_found("no such upload");
    let id = id.parse().map_err(|_| missing())?;
    let file: File = service.read(Read::File(id)).await?;
    if file.owner == actor.name() { Ok((id, file)) } else { Err(missing()) }
}

async fn status(State(service): App, Extension(actor): Extension<Actor>, Path(id): Path<String>) -> Result<HeaderMap> {
    let (_, file) = own_upload(&service, &actor, &id).await?;
    let mut headers = progress(&file);
    if let Some(metadata) = HeaderValue::try_from(file.metadata).ok().filter(|value| !value.is_empty()) {
        headers.insert("upload-metadata", metadata);
    }
    Ok(headers)
}

async fn append(
    State(service): App,
    Extension(actor): Extension<Actor>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    if text(&headers, "content-type") != Some("application/offset+octet-stream") {
        let error = ApiError::invalid("`Content-Type` must be application/offset+octet-stream");
        return Ok((StatusCode::UNSUPPORTED_MEDIA_TYPE, error).into_response());
    }
    let _turn = actor.user().map(|user| service.files.pace.begin(user)).transpose()?;
    let (id, file) = own_upload(&service, &actor, &id).await?;
    if number(&headers, "upload-offset")? != file.offset {
        return Err(Error::new(ErrorCode::Conflict, format!("the upload is at offset {}", file.offset)).into());
    }
    Ok((StatusCode::NO_CONTENT, progress(&service.receive_file(id, file, body).await?)).into_response())
}

async fn discard(
    State(service): App,
    Extension(actor): Extension<Actor>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    let (id, file) = own_upload(&service, &actor, &id).await?;
    service.write(Write::discard_file(id, file.owner)).await?;
    Ok(StatusCode::NO_CONTENT)
}
