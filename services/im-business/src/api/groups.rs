//! Groups and their members.

use axum::extract::State;
use bytes::Bytes;
use im_chat::{Actor, limits::USERS_PER_EVENT};
use im_proto::{
    UserId,
    v1::{
        Ack, Empty, Error, ErrorCode, GroupCreated, GroupUpdated, ListMembers, Members, Profile, Users, content::Kind,
        query,
    },
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Address, ApiError, App, Result, Routes,
    extract::{Json, OnBehalf, Path, Query, actor, parse},
    random_id,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_group))
        .routes(routes!(update_group, dissolve_group))
        .routes(routes!(list_members, add_members))
        .routes(routes!(remove_member))
}

#[derive(Deserialize, ToSchema, Default)]
#[serde(default, deny_unknown_fields)]
struct NewGroup {
    /// The caller's own id for the group, which makes the call safe to repeat.
    id: Option<String>,
    name: String,
    avatar: String,
    #[serde(with = "im_proto::json::base64")]
    #[schema(value_type = String, format = Byte)]
    data: Bytes,
    /// Up to the size of a group. Past the first 1,000 they are added in further events.
    members: Vec<String>,
    /// Without one, the group belongs to the backend: only the API changes its members.
    owner: Option<String>,
    /// The app's own label, which lists, webhooks and retention can filter on.
    kind: Option<String>,
    /// How many events from before their joining a newcomer sees.
    history: u64,
    /// Whether outsiders who know the conversation's id may ask to join.
    joinable: bool,
}

/// Create a group
#[utoipa::path(post, path = "/v1/groups", tag = "groups", request_body = NewGroup,
    responses((status = 200, description = "`conversation` names the group", body = Ack)))]
async fn create_group(State(service): App, Json(new): Json<NewGroup>) -> Result<Json<Ack>> {
    let NewGroup { id, name, avatar, data, mut members, owner, kind, history, joinable } = new;
    let (id, owner, kind) = (id.unwrap_or_else(random_id), owner.unwrap_or_default(), kind.unwrap_or_default());
    // All that can refuse a later part is checked before the first is stored.
    members.iter().try_for_each(|member| parse::<UserId>("members", member).map(drop))?;
    members.retain(|member| *member != owner);
    members.sort_unstable();
    members.dedup();
    let limit = service.runtime.config().chat.max_group_members as usize;
    if members.len() + usize::from(!owner.is_empty()) > limit {
        return Err(Error::new(ErrorCode::Full, format!("a group has at most {limit} members")).into());
    }

    let mut parts = members.chunks(USERS_PER_EVENT).map(<[String]>::to_vec);
    let (profile, members) = (Some(Profile { name, avatar, data }), parts.next().unwrap_or_default());
    let created = Kind::GroupCreated(GroupCreated { profile, kind, members, owner, history, joinable });
    let ack =
        service.append(Actor::Backend, Address { client_msg_id: Some(id), ..Address::default() }, created).await?;
    for (part, users) in parts.enumerate() {
        let address = Address {
            client_msg_id: Some(format!("{}-{part}", ack.id)),
            ..Address::conversation(ack.conversation.clone())
        };
        match service.append(Actor::Backend, address, Kind::MembersAdded(Users { users })).await {
            Err(ApiError(error)) if error.code() != ErrorCode::Conflict => return Err(error.into()),
            _ => {}
        }
    }
    Ok(Json(ack))
}

/// Rename, silence or freeze a group
#[utoipa::path(patch, path = "/v1/groups/{conversation}", tag = "groups", request_body = GroupUpdated,
    params(("conversation" = String, Path), OnBehalf), responses((status = 200, description = "Done", body = Ack)))]
async fn update_group(
    State(service): App,
    Path(conversation): Path<String>,
    Query(who): Query<OnBehalf>,
    Json(update): Json<GroupUpdated>,
) -> Result<Json<Ack>> {
    service.append(who.actor()?, Address::conversation(conversation), Kind::GroupUpdated(update)).await.map(Json)
}

/// Dissolve a group
///
/// Its log stays readable, and takes nothing more.
#[utoipa::path(delete, path = "/v1/groups/{conversation}", tag = "groups",
    params(("conversation" = String, Path), OnBehalf), responses((status = 200, description = "Done", body = Ack)))]
async fn dissolve_group(
    State(service): App,
    Path(conversation): Path<String>,
    Query(who): Query<OnBehalf>,
) -> Result<Json<Ack>> {
    service.append(who.actor()?, Address::conversation(conversation), Kind::GroupDissolved(Empty {})).await.map(Json)
}

#[derive(Deserialize, IntoParams, Default)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
struct MemberFilter {
    cursor: String,
    /// Default 100, at most 500.
    limit: u32,
    /// Only those who have read the event with this seq.
    read: u64,
    /// Only those to whom the event with this seq was delivered.
    delivered: u64,
    /// Those who have asked to join, instead of the members.
    join_requests: bool,
    #[serde(rename = "as")]
    user: Option<String>,
}

/// List a group's members
#[utoipa::path(get, path = "/v1/groups/{conversation}/members", tag = "groups",
    params(("conversation" = String, Path), MemberFilter), responses((status = 200, description = "By user id", body = Members)))]
async fn list_members(
    State(service): App,
    Path(conversation): Path<String>,
    Query(filter): Query<MemberFilter>,
) -> Result<Json<Members>> {
    let MemberFilter { cursor, limit, read, delivered, join_requests, user } = filter;
    let request = ListMembers { conversation, cursor, limit, read, delivered, join_requests };
    service.query(actor("as", user.as_deref())?, query::Kind::ListMembers(request)).await.map(Json)
}

/// Add members
#[utoipa::path(post, path = "/v1/groups/{conversation}/members", tag = "groups", request_body = Users,
    params(("conversation" = String, Path), OnBehalf), responses((status = 200, description = "Done", body = Ack)))]
async fn add_members(
    State(service): App,
    Path(conversation): Path<String>,
    Query(who): Query<OnBehalf>,
    Json(users): Json<Users>,
) -> Result<Json<Ack>> {
    service.append(who.actor()?, Address::conversation(conversation), Kind::MembersAdded(users)).await.map(Json)
}

/// Remove a member
#[utoipa::path(delete, path = "/v1/groups/{conversation}/members/{user}", tag = "groups",
    params(("conversation" = String, Path), ("user" = String, Path), OnBehalf),
    responses((status = 200, description = "They get this event, and nothing after it", body = Ack)))]
async fn remove_member(
    State(service): App,
    Path((conversation, user)): Path<(String, String)>,
    Query(who): Query<OnBehalf>,
) -> Result<Json<Ack>> {
    let removed = Kind::MembersRemoved(Users { users: vec![user] });
    service.append(who.actor()?, Address::conversation(conversation), removed).await.map(Json)
}
