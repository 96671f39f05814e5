//! Links to files, and files for devices. Attachments are uploaded by tus, at `/files`.

use axum::{
    body::{Body, HttpBody as _},
    extract::State,
};
use im_chat::{Read, Write, records::File, write::files::Purpose};
use im_proto::v1::{Attachment, Empty, GetLink, Link, Query as ReadQuery, query};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    ApiError, App, Result, Routes,
    extract::{Json, OnBehalf, Path, Query, parse},
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_link)).routes(routes!(upload_device_file)).routes(routes!(delete_device_file))
}

/// Get a download link
#[utoipa::path(get, path = "/v1/files/{id}/link", tag = "files", params(("id" = String, Path), OnBehalf),
    responses((status = 200, description = "It works on the public port, and on this one", body = Link)))]
async fn get_link(State(service): App, Path(file): Path<String>, Query(who): Query<OnBehalf>) -> Result<Json<Link>> {
    let request = ReadQuery { kind: Some(query::Kind::GetLink(GetLink { file })) };
    Ok(Json(service.link(service.read(Read::Query(who.actor()?, request)).await?)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct Named {
    name: Option<String>,
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Binary(#[expect(dead_code, reason = "it only describes the body")] Vec<u8>);

/// Upload a file for devices
///
/// Firmware, say. Commands to any number of devices can then name it. It is kept until it is deleted.
#[utoipa::path(post, path = "/v1/device-files", tag = "devices", params(Named),
    request_body(content = inline(Binary), content_type = "application/octet-stream"),
    responses((status = 200, description = "It is stored", body = Attachment)))]
async fn upload_device_file(State(service): App, Query(named): Query<Named>, body: Body) -> Result<Json<Attachment>> {
    let size = body.size_hint().exact().ok_or_else(|| ApiError::invalid("`Content-Length` is needed"))?;
    let described = File {
        name: named.name.unwrap_or_default(),
        content_type: "application/octet-stream".into(),
        size,
        ..File::default()
    };
    let (id, file) = service.create_file(Purpose::ForDevices, described).await?;
    let file = service.receive_file(id, file, body).await?;
    if file.offset < size {
        return Err(ApiError::invalid("the body broke off"));
    }
    let sha256 = service.file_sha256(id, &file).await?;
    service.write(Write::publish_file(id, sha256.clone())).await?;
    Ok(Json(Attachment { sha256, ..file.attachment(id) }))
}

/// Delete a file for devices
#[utoipa::path(delete, path = "/v1/device-files/{id}", tag = "devices", params(("id" = String, Path)),
    responses((status = 200, description = "Done", body = Empty)))]
async fn delete_device_file(State(service): App, Path(id): Path<String>) -> Result<Json<Empty>> {
    service.write(Write::discard_file(parse("id", &id)?, String::new())).await?;
    Ok(Json(Empty {}))
}
