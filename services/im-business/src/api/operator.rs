//! Who is connected, and keeping people out.

use std::time::Duration;

use axum::extract::State;
use im_chat::{Read, Write};
use im_cluster::directory::Whereabouts;
use im_core::address::Network;
use im_proto::{
    UserId, internal, now_ms,
    v1::{Empty, Error},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    App, Result, Routes,
    extract::{Json, Paging, Path, Query, parse},
};
use crate::Service;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_presence))
        .routes(routes!(list_connections))
        .routes(routes!(kick))
        .routes(routes!(revoke))
        .routes(routes!(list_bans, ban, lift_ban))
}

impl Service {
    pub(super) async fn locate(&self, user: &UserId) -> Result<Whereabouts> {
        let mut found =
            self.cluster.directory.locate(&[user]).await.map_err(|_| Error::unavailable("Redis did not answer"))?;
        Ok(found.pop().unwrap_or_default())
    }
}

#[derive(Serialize, ToSchema)]
struct UserPresence {
    online: bool,
    /// The devices that are connected.
    devices: Vec<String>,
    /// When the user's last connection ended. 0 if that is not known.
    last_seen: i64,
}

/// Get a user's presence
#[utoipa::path(get, path = "/v1/users/{id}/presence", tag = "users", params(("id" = String, Path)),
    responses((status = 200, description = "As of now, without the grace that watchers get", body = UserPresence)))]
async fn get_presence(State(service): App, Path(id): Path<String>) -> Result<Json<UserPresence>> {
    let user = parse("id", &id)?;
    let Whereabouts { routes, left_at } = service.locate(&user).await?;
    let last_seen = service.read::<i64>(Read::LastSeen(user)).await?.max(left_at.unwrap_or(0));
    let devices: Vec<_> = routes.into_iter().map(|route| route.device).collect();
    Ok(Json(UserPresence { online: !devices.is_empty(), devices, last_seen }))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Connections {
    connections: Vec<Connection>,
}

#[derive(Serialize, ToSchema)]
struct Connection {
    device: String,
    /// As in `GET /v1/cluster`.
    gateway: String,
    since: i64,
}

impl From<Whereabouts> for Connections {
    fn from(found: Whereabouts) -> Self {
        let routes = found.routes.into_iter();
        let each = routes.map(|route| Connection {
            device: route.device,
            gateway: route.lease.gateway.to_string(),
            since: route.since,
        });
        Self { connections: each.collect() }
    }
}

/// List a user's connections
#[utoipa::path(get, path = "/v1/users/{id}/connections", tag = "operators", params(("id" = String, Path)),
    responses((status = 200, description = "One for each device", body = Connections)))]
async fn list_connections(State(service): App, Path(id): Path<String>) -> Result<Json<Connections>> {
    Ok(Json(service.locate(&parse("id", &id)?).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Devices {
    /// Only this one. Without it, all.
    device: Option<String>,
}

/// Close a user's connections
///
/// Their clients do not reconnect by themselves, but may log in again.
#[utoipa::path(post, path = "/v1/users/{id}/kick", tag = "operators", params(("id" = String, Path)),
    request_body = Option<Devices>, responses((status = 200, description = "Done", body = Empty)))]
async fn kick(State(service): App, Path(id): Path<String>, Json(which): Json<Devices>) -> Result<Json<Empty>> {
    service.write(Write::kick(parse("id", &id)?, which.device.unwrap_or_default())?).await?;
    Ok(Json(Empty {}))
}

/// Revoke a user's tokens
///
/// Closes the user's connections. Tokens issued up to now stop working, and those issued after the answer work.
#[utoipa::path(post, path = "/v1/users/{id}/revoke", tag = "operators", params(("id" = String, Path)),
    request_body = Option<Devices>, responses((status = 200, description = "Done", body = Empty)))]
async fn revoke(State(service): App, Path(id): Path<String>, Json(which): Json<Devices>) -> Result<Json<Empty>> {
    revoke_tokens(&service, parse("id", &id)?, which.device.unwrap_or_default()).await?;
    Ok(Json(Empty {}))
}

pub(super) async fn revoke_tokens(service: &Service, user: UserId, device: String) -> Result<()> {
    service.write(Write::revoke(user, device)?).await?;
    // `iat` counts whole seconds, so a token from the rest of this one would count as revoked.
    tokio::time::sleep(Duration::from_millis(1000 - now_ms().unsigned_abs() % 1000)).await;
    Ok(())
}

#[derive(Serialize, ToSchema)]
struct Bans {
    bans: Vec<Ban>,
    /// Empty on the last page.
    next: String,
}

#[derive(Serialize, ToSchema)]
struct Ban {
    network: String,
    reason: String,
    /// 0 for never.
    expires_at: i64,
}

/// List the banned networks
#[utoipa::path(get, path = "/v1/bans", tag = "operators", params(Paging), responses((status = 200, description = "A page", body = Bans)))]
async fn list_bans(State(service): App, Query(paging): Query<Paging>) -> Result<Json<Bans>> {
    let all: Vec<internal::Ban> = service.read(Read::Bans).await?;
    let mut rest = all.into_iter().filter(|ban| Some(&ban.network) > paging.cursor.as_ref());
    let page = rest.by_ref().take(paging.limit());
    let bans: Vec<_> =
        page.map(|internal::Ban { network, reason, expires_at }| Ban { network, reason, expires_at }).collect();
    let next = rest.next().and(bans.last()).map(|ban| ban.network.clone()).unwrap_or_default();
    Ok(Json(Bans { bans, next }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBan {
    /// An address, or a network in CIDR notation.
    #[schema(value_type = String, example = "203.0.113.0/24")]
    network: Network,
    /// For operators. Clients do not see it.
    #[serde(default)]
    reason: String,
    /// Without it, the ban lasts until it is lifted.
    ttl_seconds: Option<u32>,
}

/// Ban a network
///
/// Closes its connections on every gateway, and refuses new ones.
#[utoipa::path(post, path = "/v1/bans", tag = "operators", request_body = NewBan, responses((status = 200, description = "Done", body = Empty)))]
async fn ban(State(service): App, Json(new): Json<NewBan>) -> Result<Json<Empty>> {
    let expires_at = new.ttl_seconds.map_or(0, |seconds| now_ms() + i64::from(seconds) * 1000);
    service.write(Write::ban(new.network.0, new.reason, expires_at)?).await?;
    Ok(Json(Empty {}))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Banned {
    #[param(value_type = String, example = "203.0.113.0/24")]
    network: Network,
}

/// Lift a ban
#[utoipa::path(delete, path = "/v1/bans", tag = "operators", params(Banned), responses((status = 200, description = "Done", body = Empty)))]
async fn lift_ban(State(service): App, Query(Banned { network }): Query<Banned>) -> Result<Json<Empty>> {
    service.write(Write::lift_ban(network.0)).await?;
    Ok(Json(Empty {}))
}
