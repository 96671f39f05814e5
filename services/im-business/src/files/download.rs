//! Downloads, by a signed link that soon expires.

use im_core::codec::http::byte_range;
use std::{ops::Range, sync::Arc};

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, header::*},
    response::{IntoResponse, Response},
    routing::get,
};
use im_auth::signature::{sign_hex, verify_hex};
use im_chat::{Read, records::File};
use im_proto::{
    FileId, now_ms,
    v1::{Error, ErrorCode, Link},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::{
    Service,
    api::{ApiError, App, Path, Query, Result},
};

/// Browsers may show these in place. None of them can hold a script; all others are only saved.
const SHOWN: [&str; 12] = [
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
    "image/avif",
    "audio/mpeg",
    "audio/mp4",
    "audio/ogg",
    "audio/wav",
    "audio/webm",
    "video/mp4",
    "video/webm",
];

pub(crate) fn routes() -> Router<Arc<Service>> {
    Router::new().route("/downloads/{id}", get(download))
}

fn signed_text(id: FileId, expires_at: i64) -> String {
    format!("download\n{id}\n{expires_at}")
}

impl Service {
    /// For someone whom the rules have found may have the file.
    pub fn link(&self, id: FileId) -> Link {
        let config = self.runtime.config();
        let expires_at = now_ms() + config.attachments.link_lifetime.as_millis() as i64;
        let signature = sign_hex(config.api_key.expose(), &signed_text(id, expires_at));
        let base = config.business.public_url.trim_end_matches('/');
        Link { url: format!("{base}/downloads/{id}?expires={expires_at}&signature={signature}"), expires_at }
    }
}

#[derive(Deserialize)]
struct Proof {
    expires: i64,
    signature: String,
}

async fn download(
    State(service): App,
    Path(id): Path<String>,
    Query(proof): Query<Proof>,
    headers: HeaderMap,
) -> Result<Response> {
    let (config, id) = (service.runtime.owned_config(), id.parse().map_err(|_| ApiError::not_found("no such file"))?);
    let keys = [&config.api_key, &config.second_api_key];
    let signed = keys
        .iter()
        .any(|key| key.is_set() && verify_hex(key.expose(), &signed_text(id, proof.expires), &proof.signature));
    if !signed || proof.expires <= now_ms() {
        return Err(Error::new(ErrorCode::Forbidden, "the link has expired, or is not valid").into());
    }
    let file: File = service.read(Read::File(id)).await?;
    let asked = headers.get(RANGE).and_then(|value| byte_range(value.to_str().ok()?, file.size));
    if asked.as_ref().is_some_and(Range::is_empty) {
        return Ok(
            (StatusCode::RANGE_NOT_SATISFIABLE, [(CONTENT_RANGE, format!("bytes */{}", file.size))]).into_response()
        );
    }
    let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let content_range =
        asked.as_ref().map(|range| [(CONTENT_RANGE, format!("bytes {}-{}/{}", range.start, range.end - 1, file.size))]);
    let range = asked.unwrap_or(0..file.size);

    let essence = file.content_type.split(';').next().unwrap_or_default().trim();
    let shown = SHOWN.into_iter().find(|shown| shown.eq_ignore_ascii_case(essence));
    let (disposition, name) =
        (shown.map_or("attachment", |_| "inline"), utf8_percent_encode(&file.name, NON_ALPHANUMERIC));
    let headers = [
        (CONTENT_TYPE, shown.unwrap_or("application/octet-stream").to_owned()),
        (CONTENT_DISPOSITION, format!("{disposition}; filename*=UTF-8''{name}")),
        (CONTENT_LENGTH, (range.end - range.start).to_string()),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox".to_owned()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
        (ACCEPT_RANGES, "bytes".to_owned()),
        (ETAG, format!("\"{id}\"")),
        (CACHE_CONTROL, format!("private, max-age={}", (proof.expires - now_ms()).max(0) / 1000)),
    ];
    Ok((status, headers, content_range, Body::from_stream(service.read_file(id, file, range))).into_response())
}
