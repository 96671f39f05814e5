//! Sending: messages, every other kind of event, and signals.

use axum::extract::State;
use bytes::Bytes;
use im_chat::Read;
use im_proto::{
    internal::Change,
    v1::{self, Ack, Attachment, Custom, Empty, content::Kind},
};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    Address, App, Result, Routes,
    extract::{Json, actor},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(send_message)).routes(routes!(send_event)).routes(routes!(send_signal))
}

#[derive(Deserialize, ToSchema, Default)]
#[serde(default, deny_unknown_fields)]
struct NewMessage {
    /// Leave it out to write into a conversation in the backend's own name.
    from: Option<String>,
    /// One of `to` and `conversation`.
    to: String,
    conversation: String,
    /// Makes the call safe to repeat: the same sender, conversation and id get the first ack again.
    client_msg_id: Option<String>,
    text: String,
    custom: Option<Custom>,
    reply_to: u64,
    mentions: Vec<String>,
    mention_all: bool,
    /// The `stream` of the signals that this message completes.
    stream: String,
    /// Each needs only the `id` of an upload by the same sender, for this conversation.
    attachments: Vec<Attachment>,
}

/// Send a message
#[utoipa::path(post, path = "/v1/messages", tag = "messages", request_body = NewMessage,
    responses((status = 200, description = "It is on disk", body = Ack)))]
async fn send_message(State(service): App, Json(new): Json<NewMessage>) -> Result<Json<Ack>> {
    let NewMessage {
        from,
        to,
        conversation,
        client_msg_id,
        text,
        custom,
        reply_to,
        mentions,
        mention_all,
        stream,
        attachments,
    } = new;
    let message = Kind::Message(v1::Message { text, custom, reply_to, mentions, mention_all, stream, attachments });
    service
        .append(actor("from", from.as_deref())?, Address { conversation, to, client_msg_id }, message)
        .await
        .map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewEvent {
    from: Option<String>,
    #[serde(default)]
    to: String,
    #[serde(default)]
    conversation: String,
    client_msg_id: Option<String>,
    content: Kind,
}

/// Append any event
///
/// Edits, recalls, reactions, friend requests and their answers, roles, mutes and join requests.
#[utoipa::path(post, path = "/v1/events", tag = "messages", request_body = NewEvent,
    responses((status = 200, description = "It is on disk", body = Ack)))]
async fn send_event(State(service): App, Json(new): Json<NewEvent>) -> Result<Json<Ack>> {
    let NewEvent { from, to, conversation, client_msg_id, content } = new;
    service
        .append(actor("from", from.as_deref())?, Address { conversation, to, client_msg_id }, content)
        .await
        .map(Json)
}

#[derive(Deserialize, ToSchema, Default)]
#[serde(default, deny_unknown_fields)]
struct NewSignal {
    from: Option<String>,
    to: String,
    conversation: String,
    /// `typing`, `stream`, or one of the app's own.
    r#type: String,
    text: String,
    #[serde(with = "im_proto::json::base64")]
    #[schema(value_type = String, format = Byte)]
    data: Bytes,
    /// With `stream`: names the reply being written, and says at which UTF-8 byte offset this text belongs.
    stream: String,
    offset: u32,
}

/// Send a signal
///
/// It reaches the members who are online. It is never stored, and may be dropped.
#[utoipa::path(post, path = "/v1/signals", tag = "messages", request_body = NewSignal,
    responses((status = 200, description = "It is on its way", body = Empty)))]
async fn send_signal(State(service): App, Json(new): Json<NewSignal>) -> Result<Json<Empty>> {
    let NewSignal { from, to, conversation, r#type, text, data, stream, offset } = new;
    let signal = v1::Signal { conversation, to, sender: String::new(), r#type, text, data, stream, offset };
    service.read::<Change>(Read::Signal(actor("from", from.as_deref())?, signal, 0)).await?;
    Ok(Json(Empty {}))
}
