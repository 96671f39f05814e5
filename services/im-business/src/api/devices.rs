//! Devices: registering them, commanding them, and reading their reports.

use axum::extract::State;
use im_chat::{
    Actor, Read, Write,
    read::devices::CommandStatus,
    records,
    write::devices::{NewCommand, Request},
};
use im_proto::{
    ConversationId, UserId,
    json::Report,
    v1::{Ack, Attachment, CommandState, Empty, Error, ErrorCode, History, Page, content::Kind, query},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    ApiError, App, Result, Routes,
    extract::{Json, Paging, Path, Query, parse},
    operator::Connections,
    random_id,
};
use crate::Service;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(register_device, list_devices))
        .routes(routes!(get_device, update_device))
        .routes(routes!(rekey_device))
        .routes(routes!(list_device_connections))
        .routes(routes!(kick_device))
        .routes(routes!(list_reports))
        .routes(routes!(send_command))
        .routes(routes!(get_command))
}

fn principal(id: &str) -> Result<UserId> {
    UserId::device(id).map_err(|error| ApiError::invalid(format!("`id` {error}")))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewDevice {
    id: String,
}

#[derive(Serialize, ToSchema)]
struct DeviceSecret {
    id: String,
    /// Shown only this once. These characters themselves are the HMAC key.
    secret: String,
}

async fn give_secret(
    service: &Service,
    id: String,
    request: fn(im_auth::Secret) -> Request,
) -> Result<Json<DeviceSecret>> {
    let secret = hex::encode(rand::random::<[u8; 32]>());
    service.write(Write::device(&id, request(secret.clone().into()))?).await?;
    Ok(Json(DeviceSecret { id, secret }))
}

/// Register a device
#[utoipa::path(post, path = "/v1/devices", tag = "devices", request_body = NewDevice,
    responses((status = 200, description = "Its secret", body = DeviceSecret)))]
async fn register_device(State(service): App, Json(new): Json<NewDevice>) -> Result<Json<DeviceSecret>> {
    give_secret(&service, new.id, Request::Register).await
}

/// Give a device a new secret
///
/// The old one stops working, and the device's connection is closed.
#[utoipa::path(post, path = "/v1/devices/{id}/rekey", tag = "devices", params(("id" = String, Path)),
    responses((status = 200, description = "Its secret", body = DeviceSecret)))]
async fn rekey_device(State(service): App, Path(id): Path<String>) -> Result<Json<DeviceSecret>> {
    give_secret(&service, id, Request::Rekey).await
}

#[derive(Serialize, ToSchema)]
struct Device {
    id: String,
    /// Its log, which `GET /v1/conversations/{id}/events` reads.
    conversation: String,
    disabled: bool,
    created_at: i64,
    /// When it last went offline. 0 if it never has.
    last_seen: i64,
    open_commands: usize,
}

impl Device {
    fn new(id: String, record: &records::Device) -> Self {
        let records::Device { disabled, created_at, last_seen, .. } = *record;
        Self {
            conversation: ConversationId::device(&id).to_string(),
            id,
            disabled,
            created_at,
            last_seen,
            open_commands: record.commands.len(),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct DeviceList {
    devices: Vec<Device>,
    /// Empty on the last page.
    next: String,
}

/// List devices
#[utoipa::path(get, path = "/v1/devices", tag = "devices", params(Paging), responses((status = 200, description = "By id", body = DeviceList)))]
async fn list_devices(State(service): App, Query(paging): Query<Paging>) -> Result<Json<DeviceList>> {
    paging.cursor.iter().try_for_each(|cursor| parse::<UserId>("cursor", cursor).map(drop))?;
    let found = service.database.devices(paging.cursor.as_deref().unwrap_or_default(), paging.limit() + 1).await;
    let mut found = found.map_err(|error| service.store_failed(error))?.into_iter();
    let devices: Vec<_> = found.by_ref().take(paging.limit()).map(|(id, record)| Device::new(id, &record)).collect();
    let next = found.next().and(devices.last()).map(|device| device.id.clone()).unwrap_or_default();
    Ok(Json(DeviceList { devices, next }))
}

/// Get a device
#[utoipa::path(get, path = "/v1/devices/{id}", tag = "devices", params(("id" = String, Path)),
    responses((status = 200, description = "Its state", body = Device)))]
async fn get_device(State(service): App, Path(id): Path<String>) -> Result<Json<Device>> {
    let record = service.read(Read::Device(id.clone())).await?;
    Ok(Json(Device::new(id, &record)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct DeviceUpdate {
    disabled: bool,
}

/// Disable or enable a device
#[utoipa::path(patch, path = "/v1/devices/{id}", tag = "devices", params(("id" = String, Path)), request_body = DeviceUpdate,
    responses((status = 200, description = "Its state", body = Device)))]
async fn update_device(
    State(service): App,
    Path(id): Path<String>,
    Json(update): Json<DeviceUpdate>,
) -> Result<Json<Device>> {
    service.write(Write::device(&id, Request::Disable(update.disabled))?).await?;
    get_device(State(service), Path(id)).await
}

/// List a device's connections
#[utoipa::path(get, path = "/v1/devices/{id}/connections", tag = "devices", params(("id" = String, Path)),
    responses((status = 200, description = "One while it is online", body = Connections)))]
async fn list_device_connections(State(service): App, Path(id): Path<String>) -> Result<Json<Connections>> {
    Ok(Json(service.locate(&principal(&id)?).await?.into()))
}

/// Close a device's connection
#[utoipa::path(post, path = "/v1/devices/{id}/kick", tag = "devices", params(("id" = String, Path)),
    responses((status = 200, description = "Done", body = Empty)))]
async fn kick_device(State(service): App, Path(id): Path<String>) -> Result<Json<Empty>> {
    service.write(Write::kick(principal(&id)?, String::new())?).await?;
    Ok(Json(Empty {}))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct ReportFilter {
    /// Received at this time or later.
    from: Option<i64>,
    /// Received before this time.
    to: Option<i64>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    cursor: Option<u64>,
    /// Default 100, at most 500.
    limit: Option<u32>,
    /// Adds each report's bytes as they came, for diagnosis.
    raw: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct Reports {
    reports: Vec<ReceivedReport>,
    more: bool,
    /// Empty on the last page.
    next: String,
}

#[derive(Serialize, ToSchema)]
struct ReceivedReport {
    seq: u64,
    id: String,
    /// By the server's clock.
    received_at: i64,
    #[serde(flatten)]
    report: Report,
    /// In base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    raw: Option<String>,
}

/// Page through a device's reports
#[utoipa::path(get, path = "/v1/devices/{id}/reports", tag = "devices", params(("id" = String, Path), ReportFilter),
    responses((status = 200, description = "Oldest first. A page can be short, or empty, before the last", body = Reports)))]
async fn list_reports(
    State(service): App,
    Path(id): Path<String>,
    Query(filter): Query<ReportFilter>,
) -> Result<Json<Reports>> {
    use base64::{Engine as _, engine::general_purpose::STANDARD};
    let log = ConversationId::device(&id);
    service.read::<records::Device>(Read::Device(id)).await?;
    let after = match (filter.cursor, filter.from) {
        (None, Some(from)) => service.read(Read::Seek(log, from)).await?,
        (cursor, _) => cursor.unwrap_or(0),
    };
    let history = History {
        conversation: log.to_string(),
        after: Some(after),
        limit: filter.limit.unwrap_or(0),
        ..History::default()
    };
    let mut page: Page = service.query(Actor::Backend, query::Kind::History(history)).await?;
    let in_range = page.events.partition_point(|event| filter.to.is_none_or(|to| event.at < to));
    let more = page.more && in_range == page.events.len();
    let reports = page.events.drain(..in_range).filter_map(|event| {
        let Kind::Report(report) = event.content?.kind? else { return None };
        let raw = (filter.raw == Some(true)).then(|| STANDARD.encode(&report.raw));
        Some(ReceivedReport { seq: event.seq, id: event.id, received_at: event.at, report: report.into(), raw })
    });
    Ok(Json(Reports {
        reports: reports.collect(),
        more,
        next: if more { page.last_seq.to_string() } else { String::new() },
    }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CommandToSend {
    /// Any JSON.
    #[serde(with = "im_proto::json::embedded")]
    #[schema(value_type = Value)]
    data: String,
    /// Default: a day.
    #[schema(minimum = 1)]
    ttl_seconds: Option<u32>,
    /// Makes the call safe to repeat.
    client_msg_id: Option<String>,
    /// For a state, of which only the newest matters: supersedes the open command with the same key.
    key: Option<String>,
    /// Ids from `POST /v1/device-files`, for the device to download.
    #[serde(default)]
    files: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Command {
    id: String,
    state: CommandState,
    #[serde(with = "im_proto::json::embedded")]
    #[schema(value_type = Value)]
    data: String,
    /// From the device's ack.
    #[serde(with = "im_proto::json::embedded")]
    #[schema(value_type = Value)]
    result: String,
    key: String,
    files: Vec<Attachment>,
    created_at: i64,
    expires_at: i64,
}

/// Send a device a command
///
/// It is delivered in order, now or at the next login, and again until the device acks it or it expires.
#[utoipa::path(post, path = "/v1/devices/{id}/commands", tag = "devices", params(("id" = String, Path)), request_body = CommandToSend,
    responses((status = 200, description = "It is on disk", body = Command)))]
async fn send_command(
    State(service): App,
    Path(id): Path<String>,
    Json(new): Json<CommandToSend>,
) -> Result<Json<Command>> {
    let limit = service.runtime.config().devices.max_body_bytes;
    if new.data.len() > limit {
        return Err(Error::new(ErrorCode::TooLarge, format!("`data` is at most {limit} bytes")).into());
    }
    let ttl_seconds = Some(new.ttl_seconds.unwrap_or(24 * 3600)).filter(|seconds| *seconds > 0);
    let command = NewCommand {
        client_msg_id: new.client_msg_id.unwrap_or_else(random_id),
        data: new.data,
        ttl_ms: 1000 * i64::from(ttl_seconds.ok_or_else(|| ApiError::invalid("`ttl_seconds` must be above 0"))?),
        key: new.key.unwrap_or_default(),
        files: new.files.iter().map(|file| parse("files", file)).collect::<Result<_>>()?,
    };
    let ack = Ack::try_from(service.write(Write::device(&id, Request::Command(command))?).await?.reply)?;
    get_command(State(service), Path((id, ack.id))).await
}

/// Get a command's state
#[utoipa::path(get, path = "/v1/devices/{id}/commands/{command}", tag = "devices", params(("id" = String, Path), ("command" = String, Path)),
    responses((status = 200, description = "Its state", body = Command)))]
async fn get_command(State(service): App, Path((device, id)): Path<(String, String)>) -> Result<Json<Command>> {
    let CommandStatus { command, created_at, state, result } = service.read(Read::Command(device, id.clone())).await?;
    let (data, key, files, expires_at) = (command.data, command.key, command.files, command.expires_at);
    Ok(Json(Command { id, state, data, result, key, files, created_at, expires_at }))
}
