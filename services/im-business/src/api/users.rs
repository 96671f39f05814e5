//! What a user has: conversations, marks, contacts and a profile.

use axum::extract::State;
use im_chat::Actor;
use im_proto::v1::{
    self, Changes, Contacts, Conversations, Empty, ListContacts, ListConversations, Mark, Marks, Profile, Profiles,
    Users, command, query::Kind,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    App, Result, Routes,
    extract::{Json, Paging, Path, Query, parse},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_conversations))
        .routes(routes!(list_changes))
        .routes(routes!(set_marks))
        .routes(routes!(list_contacts))
        .routes(routes!(get_profile, set_profile))
}

fn user(id: &str) -> Result<Actor> {
    parse("id", id).map(Actor::Api)
}

#[derive(Deserialize, IntoParams, Default)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
struct ConversationFilter {
    cursor: String,
    /// Default 50, at most 200.
    limit: u32,
    /// Only groups of this kind.
    kind: String,
    /// Only pinned conversations.
    pinned: bool,
}

/// List a user's conversations
#[utoipa::path(get, path = "/v1/users/{id}/conversations", tag = "users", params(("id" = String, Path), ConversationFilter),
    responses((status = 200, description = "Newest first", body = Conversations)))]
async fn list_conversations(
    State(service): App,
    Path(id): Path<String>,
    Query(filter): Query<ConversationFilter>,
) -> Result<Json<Conversations>> {
    let ConversationFilter { cursor, limit, kind, pinned } = filter;
    service
        .query(user(&id)?, Kind::ListConversations(ListConversations { cursor, limit, kind, pinned }))
        .await
        .map(Json)
}

#[derive(Deserialize, IntoParams, Default)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
struct Since {
    /// From the last answer. Without one, everything counts as changed.
    token: String,
}

/// List what has changed for a user
#[utoipa::path(get, path = "/v1/users/{id}/changes", tag = "users", params(("id" = String, Path), Since),
    responses((status = 200, description = "Ask again at once while `more` is true", body = Changes)))]
async fn list_changes(
    State(service): App,
    Path(id): Path<String>,
    Query(Since { token }): Query<Since>,
) -> Result<Json<Changes>> {
    service.query(user(&id)?, Kind::Sync(v1::Sync { token })).await.map(Json)
}

/// Mark as read, pin, mute, clear or block
#[utoipa::path(post, path = "/v1/users/{id}/marks", tag = "users", params(("id" = String, Path)), request_body = Mark,
    responses((status = 200, description = "The marks as they are now", body = Marks)))]
async fn set_marks(State(service): App, Path(id): Path<String>, Json(mark): Json<Mark>) -> Result<Json<Marks>> {
    Ok(Json(service.command(user(&id)?, command::Kind::Mark(mark)).await?.try_into()?))
}

/// List a user's friends, friend requests and blocks
#[utoipa::path(get, path = "/v1/users/{id}/contacts", tag = "users", params(("id" = String, Path), Paging),
    responses((status = 200, description = "A page", body = Contacts)))]
async fn list_contacts(
    State(service): App,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Contacts>> {
    let request = ListContacts { limit: paging.limit() as u32, cursor: paging.cursor.unwrap_or_default() };
    service.query(user(&id)?, Kind::ListContacts(request)).await.map(Json)
}

/// Get a user's profile
#[utoipa::path(get, path = "/v1/users/{id}/profile", tag = "users", params(("id" = String, Path)),
    responses((status = 200, description = "Empty for a user who has none", body = Profile)))]
async fn get_profile(State(service): App, Path(id): Path<String>) -> Result<Json<Profile>> {
    let mut found: Profiles = service.query(user(&id)?, Kind::GetProfiles(Users { users: vec![id] })).await?;
    Ok(Json(found.profiles.pop().and_then(|found| found.profile).unwrap_or_default()))
}

/// Replace a user's profile
#[utoipa::path(put, path = "/v1/users/{id}/profile", tag = "users", params(("id" = String, Path)), request_body = Profile,
    responses((status = 200, description = "Done", body = Empty)))]
async fn set_profile(State(service): App, Path(id): Path<String>, Json(profile): Json<Profile>) -> Result<Json<Empty>> {
    service.command(user(&id)?, command::Kind::SetProfile(profile)).await.map(|_| Json(Empty {}))
}
