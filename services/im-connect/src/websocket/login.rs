//! Logging in with a token, and replacing it on the open connection.

use std::{hash::BuildHasher as _, sync::Arc, time::Duration};

use bytes::Bytes;
use foldhash::quality::FixedState;
use im_auth::TokenError;
use im_core::link::Link;
use im_proto::{
    PROTOCOL_VERSION, check_id, millis, now_ms,
    v1::{Close, CloseReason, Error, ErrorCode, Login, ServerFrame, Welcome, server_frame::Body},
};
use tungstenite::http::HeaderMap;

use crate::{
    gateway::{Enrolment, Gateway},
    session::QUERY_WEIGHT,
    stages::{Principal, Visit, admit},
};

pub(super) fn from_headers(headers: &HeaderMap) -> Option<Login> {
    let text = |name: &str| headers.get(name).and_then(|value| std::str::from_utf8(value.as_bytes()).ok());
    let token = text("token").or_else(|| text("authorization").and_then(im_auth::bearer))?;
    let device = text("device").unwrap_or_default().to_owned();
    Some(Login { protocol_version: PROTOCOL_VERSION, token: token.to_owned(), device, ..Login::default() })
}

pub(super) async fn log_in(login: Login, visit: &mut Visit) -> Result<Enrolment, Close> {
    if login.protocol_version != PROTOCOL_VERSION {
        let message = format!("this server speaks protocol version {PROTOCOL_VERSION}");
        return Err(Close::new(CloseReason::UnsupportedVersion, message));
    }
    for (field, id) in [("device", &login.device), ("instance", &login.instance)] {
        if let (false, Err(why)) = (id.is_empty(), check_id(id)) {
            return Err(Close::new(CloseReason::ProtocolError, format!("`{field}` {why}")));
        }
    }
    let verifier = visit.gateway.verifier.clone();
    // A broken client that fetches a new token for each try is still one client.
    let claimed = im_auth::claimed_user(&login.token, verifier.settings());
    let client = FixedState::default().hash_one((claimed.as_ref().unwrap_or(&login.token), &login.device));
    visit.may_log_in(client)?;
    let identity = verifier.verify(&login.token, now_ms()).await.map_err(|error| {
        if matches!(error, TokenError::Invalid(_)) {
            visit.login_failed(client);
        }
        refusal(&error)
    })?;

    let named = Some(login.device).filter(|device| !device.is_empty());
    let device = identity.device.or(named).unwrap_or_else(|| format!("{:016x}", rand::random::<u64>()));
    let (user, issued_at, expires_at) = (identity.user, identity.issued_at, identity.expires_at);
    let mut enrolment =
        visit.register(Principal { user, device, issued_at, expires_at, accepts_deflate: login.accept_deflate });
    enrolment.admit(&admit(&visit.gateway, &enrolment.link, issued_at).await?);
    visit.activate(&mut enrolment, &login.instance).await?;
    Ok(enrolment)
}

fn refusal(error: &TokenError) -> Close {
    let close = |reason| Close::new(reason, error.to_string());
    match error {
        TokenError::Expired => close(CloseReason::TokenExpired),
        TokenError::NotYetValid | TokenError::Invalid(_) => close(CloseReason::TokenInvalid),
        TokenError::KeysUnavailable => close(CloseReason::Unavailable).retry_after(Duration::from_secs(2)),
    }
}

pub(super) fn welcome(id: u64, gateway: &Gateway, link: &Link) -> Bytes {
    let config = gateway.runtime.config();
    let welcome = Welcome {
        protocol_version: PROTOCOL_VERSION,
        user: (&link.user).into(),
        device: link.device.to_string(),
        now: now_ms(),
        token_expires_at: link.state.lock().expires_at,
        ping_after_ms: millis(config.heartbeat.ping_after),
        max_request_bytes: config.limits.max_request_bytes,
    };
    ServerFrame::answer(id, Body::Welcome(welcome))
}

pub(super) fn refresh(gateway: Arc<Gateway>, link: Arc<Link>, id: u64, token: String) {
    link.state.lock().in_flight += QUERY_WEIGHT;
    tokio::spawn(async move {
        let frame = match renew(&gateway, &link, &token).await {
            Ok(()) => welcome(id, &gateway, &link),
            Err(close) if close.retry_after_ms > 0 => gateway.error_frame(id, Error::unavailable(&close.message)),
            Err(close) => gateway.error_frame(id, Error::new(ErrorCode::Unauthenticated, close.message)),
        };
        gateway.reply(&link, QUERY_WEIGHT, &[frame]);
    });
}

async fn renew(gateway: &Gateway, link: &Arc<Link>, token: &str) -> Result<(), Close> {
    let identity = gateway.verifier.verify(token, now_ms()).await.map_err(|error| refusal(&error))?;
    if identity.user != link.user || identity.device.is_some_and(|device| device != *link.device) {
        return Err(Close::new(CloseReason::TokenInvalid, "the token is for another user or device"));
    }
    admit(gateway, link, identity.issued_at).await?;
    // The older date stays in force: a revocation on its way here must still close this connection.
    link.update(|state| {
        (state.expires_at, state.issued_at, state.recheck) =
            (identity.expires_at, state.issued_at.min(identity.issued_at), true)
    });
    Ok(())
}
