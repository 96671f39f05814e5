//! Reading requests, so that every mistake gets the one shape of error.

use std::{fmt::Display, str::FromStr};

use axum::{
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use im_chat::Actor;
use im_proto::v1::{Error, ErrorCode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::IntoParams;

#[derive(Debug)]
pub(crate) struct ApiError(pub Error);

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl ApiError {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self(Error::new(ErrorCode::Invalid, message))
    }

    pub fn not_found(message: &str) -> Self {
        Self(Error::new(ErrorCode::NotFound, message))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        use ErrorCode::*;
        let status = match self.0.code() {
            Invalid => StatusCode::BAD_REQUEST,
            Unauthenticated => StatusCode::UNAUTHORIZED,
            NotAMember | Forbidden | Blocked | NotFriends | Silenced | NotPermitted | Rejected => StatusCode::FORBIDDEN,
            NotFound => StatusCode::NOT_FOUND,
            Conflict | ReadOnly | TooLate | Full | OutOfOrder => StatusCode::CONFLICT,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Busy | Unavailable | Unspecified => StatusCode::SERVICE_UNAVAILABLE,
        };
        let retry_after =
            (self.0.retry_after_ms > 0).then(|| [(header::RETRY_AFTER, self.0.retry_after_ms.div_ceil(1000))]);
        (status, retry_after, Json(self.0)).into_response()
    }
}

pub(crate) fn method_not_allowed() -> Response {
    (StatusCode::METHOD_NOT_ALLOWED, Json(Error::new(ErrorCode::Invalid, "this path does not take that method")))
        .into_response()
}

/// JSON, whatever the `Content-Type` says. An empty body reads as `{}`.
pub(crate) struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let body = Bytes::from_request(request, state).await.map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => Error::new(ErrorCode::TooLarge, "the request's body is too large").into(),
            _ => ApiError::invalid(rejection.body_text()),
        })?;
        let text = std::str::from_utf8(&body).ok().filter(|text| !text.contains('\0'));
        // UTF-16 without a byte order mark passes for UTF-8 with NULs, which no JSON has.
        let text = text.ok_or_else(|| ApiError::invalid("the body is not UTF-8"))?;
        let text = Some(text.trim_start_matches('\u{feff}')).filter(|text| !text.is_empty()).unwrap_or("{}");
        let parsed =
            axum::Json::from_bytes(text.as_bytes()).map_err(|rejection| ApiError::invalid(rejection.body_text()));
        parsed.map(|axum::Json(value)| Self(value))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

/// The query string. A parameter with an empty value counts as left out.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        // An empty `as` stays, to be refused: leaving it out would give the backend's view.
        let given = |pair: &&str| *pair == "as=" || pair.split_once('=').is_none_or(|(_, value)| !value.is_empty());
        let pairs: Vec<_> = parts.uri.query().unwrap_or_default().split('&').filter(given).collect();
        let uri =
            format!("/?{}", pairs.join("&")).parse().map_err(|_| ApiError::invalid("the query string is malformed"))?;
        let parsed =
            axum::extract::Query::try_from_uri(&uri).map_err(|rejection| ApiError::invalid(rejection.body_text()));
        parsed.map(|query| Self(query.0))
    }
}

pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let parsed = axum::extract::Path::from_request_parts(parts, state).await;
        parsed.map(|path| Self(path.0)).map_err(|rejection| ApiError::invalid(rejection.body_text()))
    }
}

pub(crate) fn parse<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T, ApiError> {
    text.parse().map_err(|error| ApiError::invalid(format!("`{field}` {error}")))
}

/// The named user, or else the backend in its own name.
pub(super) fn actor(field: &str, user: Option<&str>) -> Result<Actor, ApiError> {
    user.map_or(Ok(Actor::Backend), |user| parse(field, user).map(Actor::Api))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct OnBehalf {
    /// Acts for this user, with their membership and role. Without it, the backend may do anything.
    #[serde(rename = "as")]
    user: Option<String>,
}

pub(crate) async fn acting_user(parts: &mut Parts) -> Result<Actor, ApiError> {
    Query::<OnBehalf>::from_request_parts(parts, &()).await?.0.actor()
}

impl OnBehalf {
    pub fn actor(&self) -> Result<Actor, ApiError> {
        actor("as", self.user.as_deref())
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Paging {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// Default 100, at most 500.
    pub limit: Option<u32>,
}

impl Paging {
    pub fn limit(&self) -> usize {
        self.limit.filter(|limit| *limit > 0).unwrap_or(100).min(500) as usize
    }
}
