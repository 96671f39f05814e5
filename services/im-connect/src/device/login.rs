//! A device's login. im-business has its secret, and checks the signature.

use std::{hash::BuildHasher as _, time::Duration};

use foldhash::quality::FixedState;
use im_proto::{
    UserId,
    device::Login,
    internal::{DeviceCall, answer::Outcome, call, device_call::Kind},
    now_ms,
    v1::{Close, CloseReason, ErrorCode},
};

use crate::{
    gateway::Enrolment,
    stages::{Principal, Visit, unchecked},
};

/// Sets `code` to what a refusal is called in the device protocol.
pub(super) async fn log_in(
    login: Login,
    visit: &mut Visit,
    code: &mut Option<&'static str>,
) -> Result<Enrolment, Close> {
    let client = FixedState::default().hash_one(&login.device_id);
    visit.may_log_in(client)?;
    let user = UserId::device(&login.device_id)
        .map_err(|why| Close::new(CloseReason::ProtocolError, format!("`device_id` {why}")))?;
    // A device has one connection, so the name of its place is always the same.
    let principal =
        Principal { user, device: "tcp".into(), issued_at: now_ms(), expires_at: i64::MAX, accepts_deflate: false };
    let mut enrolment = visit.register(principal);
    let call = call::Kind::Device(DeviceCall { kind: Some(Kind::Login(login)) });
    let error = match visit.gateway.ask(&enrolment.link.user, enrolment.link.id, call).await {
        Some(Outcome::Admission(admission)) => {
            enrolment.admit(&admission);
            return visit.activate(&mut enrolment, "").await.map(|()| enrolment);
        }
        Some(Outcome::Error(error)) if error.retry_after_ms == 0 => error,
        _ => return Err(unchecked()),
    };
    // Only a wrong signature counts towards the lock: the other refusals follow a right one.
    let (name, retry_after) = match error.code() {
        ErrorCode::TooLate => ("wrong_clock", Some(Duration::from_secs(1))),
        ErrorCode::Conflict => ("timestamp_used", Some(Duration::from_secs(1))),
        ErrorCode::Forbidden => ("disabled", None),
        _ => {
            visit.login_failed(client);
            ("unauthenticated", None)
        }
    };
    *code = Some(name);
    Err(retry_after.into_iter().fold(Close::new(CloseReason::TokenInvalid, error.message), Close::retry_after))
}
