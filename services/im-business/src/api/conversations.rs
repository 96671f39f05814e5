//! Reading a conversation.

use axum::extract::State;
use im_proto::v1::{Conversation, Conversations, GetConversations, History, Page, query::Kind};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    ApiError, App, Result, Routes,
    extract::{Json, OnBehalf, Path, Query, actor},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_conversation)).routes(routes!(list_events))
}

/// Get a conversation
#[utoipa::path(get, path = "/v1/conversations/{id}", tag = "conversations", params(("id" = String, Path), OnBehalf),
    responses((status = 200, description = "Its state", body = Conversation)))]
async fn get_conversation(
    State(service): App,
    Path(id): Path<String>,
    Query(who): Query<OnBehalf>,
) -> Result<Json<Conversation>> {
    let request = Kind::GetConversations(GetConversations { conversations: vec![id] });
    let mut found: Conversations = service.query(who.actor()?, request).await?;
    found.conversations.pop().map(Json).ok_or_else(|| ApiError::not_found("no such conversation"))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Window {
    /// At most one of `after`, `before` and `around`. With none, the log is read from its start.
    after: Option<u64>,
    before: Option<u64>,
    around: Option<u64>,
    /// Default 100, at most 500. A page also ends at about 96 KiB.
    limit: Option<u32>,
    /// Shows only what this user may see.
    #[serde(rename = "as")]
    user: Option<String>,
}

/// Page through a conversation's events
#[utoipa::path(get, path = "/v1/conversations/{id}/events", tag = "conversations", params(("id" = String, Path), Window),
    responses((status = 200, description = "Go on with `after` set to `last_seq` while `more` is true", body = Page)))]
async fn list_events(
    State(service): App,
    Path(conversation): Path<String>,
    Query(window): Query<Window>,
) -> Result<Json<Page>> {
    let Window { after, before, around, limit, user } = window;
    let after = after.or((before.is_none() && around.is_none()).then_some(0));
    let history = History { conversation, after, before, around, limit: limit.unwrap_or(0) };
    service.query(actor("as", user.as_deref())?, Kind::History(history)).await.map(Json)
}
