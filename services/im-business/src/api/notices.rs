//! One notice to many users.

use axum::extract::State;
use bytes::Bytes;
use futures_util::{StreamExt as _, stream};
use im_chat::{Actor, Read};
use im_proto::{
    internal::Change,
    v1::{self, Ack, Custom, Empty, Error, ErrorCode, content::Kind},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Address, App, Result, Routes,
    extract::{Json, parse},
    random_id,
};

const MAX_USERS: usize = 10_000;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(send_notice)).routes(routes!(send_broadcast))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewNotice {
    /// A user of the app's choosing, such as `system`.
    from: String,
    /// At most 10,000.
    users: Vec<String>,
    /// Makes the call safe to repeat.
    client_msg_id: Option<String>,
    #[serde(default)]
    text: String,
    custom: Option<Custom>,
}

#[derive(Serialize, ToSchema)]
struct NoticeResults {
    /// One for each user, in order.
    results: Vec<NoticeResult>,
}

#[derive(Serialize, ToSchema)]
struct NoticeResult {
    user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    ack: Option<Ack>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

/// Send one message to many users
///
/// It is stored in each user's direct conversation with `from`, so it also reaches those who are offline.
#[utoipa::path(post, path = "/v1/notices", tag = "messages", request_body = NewNotice,
    responses((status = 200, description = "Each user has an ack or an error", body = NoticeResults)))]
async fn send_notice(State(service): App, Json(new): Json<NewNotice>) -> Result<Json<NoticeResults>> {
    if new.users.len() > MAX_USERS {
        return Err(Error::new(ErrorCode::TooLarge, format!("a notice goes to at most {MAX_USERS} users")).into());
    }
    let (from, client_msg_id) = (Actor::Api(parse("from", &new.from)?), new.client_msg_id.unwrap_or_else(random_id));
    let message = Kind::Message(v1::Message { text: new.text, custom: new.custom, ..v1::Message::default() });
    im_chat::write::check_content(&message, &service.runtime.config().chat)?;
    let send = |user: String| {
        let address = Address { to: user.clone(), client_msg_id: Some(client_msg_id.clone()), ..Address::default() };
        let outcome = service.append(from.clone(), address, message.clone());
        async {
            let outcome = outcome.await.map_err(|error| error.0);
            NoticeResult { user, error: outcome.as_ref().err().cloned(), ack: outcome.ok() }
        }
    };
    Ok(Json(NoticeResults { results: stream::iter(new.users).map(send).buffered(256).collect().await }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBroadcast {
    /// The signal's type. Default: `notice`.
    r#type: Option<String>,
    #[serde(default)]
    text: String,
    #[serde(default, with = "im_proto::json::base64")]
    #[schema(value_type = String, format = Byte)]
    data: Bytes,
}

/// Send a notice to everyone online
///
/// It arrives as a signal without a conversation. It is never stored, and may be dropped.
#[utoipa::path(post, path = "/v1/broadcasts", tag = "messages", request_body = NewBroadcast,
    responses((status = 200, description = "It is on its way", body = Empty)))]
async fn send_broadcast(State(service): App, Json(new): Json<NewBroadcast>) -> Result<Json<Empty>> {
    let signal = v1::Signal {
        r#type: new.r#type.unwrap_or_else(|| "notice".into()),
        text: new.text,
        data: new.data,
        ..v1::Signal::default()
    };
    service.read::<Change>(Read::Broadcast(signal)).await?;
    Ok(Json(Empty {}))
}
