//! Generates the wire types from `proto/`, in pure Rust so that building needs no protoc.

use std::{env, error::Error};

use prost_types::{
    FileDescriptorProto,
    field_descriptor_proto::{Label, Type},
};
use tonic_prost_build::Builder;

const ROOT: &str = "../../proto";
const FILES: [&str; 2] = ["longline/internal/v1/business.proto", "longline/internal/v1/report.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed={ROOT}");
    let descriptors = protox::compile(FILES, [ROOT])?;
    let grpc = env::var_os("CARGO_FEATURE_GRPC").is_some();
    let mut builder = tonic_prost_build::configure()
        .bytes(".")
        .build_client(grpc)
        .build_server(grpc)
        .build_transport(false)
        .skip_debug([".longline.v1.Login", ".longline.v1.Refresh"]);
    if env::var_os("CARGO_FEATURE_JSON").is_some() {
        // Frames only exist on the socket, but their errors are also the HTTP API's.
        let files = descriptors.file.iter().filter(|file| file.package() == "longline.v1");
        builder = files.fold(builder, with_json);
        builder = descriptors
            .file
            .iter()
            .filter(|file| file.package() == "longline.device.v2")
            .fold(builder, with_device_json);
    }
    Ok(builder.compile_fds(descriptors)?)
}

/// Derives the JSON form and its schema: fields keep their names, enums are lower-case words, bytes
/// are base64, and an event's content sits in the event itself beside a `type`.
fn with_json(mut builder: Builder, file: &FileDescriptorProto) -> Builder {
    const DERIVE: &str = "#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]";
    for enumeration in &file.enum_type {
        let path = format!(".longline.v1.{}", enumeration.name());
        builder = builder.enum_attribute(path, format!(r#"{DERIVE} #[serde(rename_all = "snake_case")]"#));
    }
    for message in &file.message_type {
        let path = format!(".longline.v1.{}", message.name());
        let attributes = match message.name() {
            "ClientFrame" | "ServerFrame" | "Login" | "Refresh" | "Command" | "Query" | "Reply" | "Send" => continue,
            "Content" => {
                let tagged =
                    format!(r#"{DERIVE} #[serde(tag = "type", rename_all = "snake_case")] #[schema(as = Content)]"#);
                let plain = "#[derive(serde::Serialize, serde::Deserialize)] #[serde(transparent)]";
                builder = builder.enum_attribute(format!("{path}.kind"), tagged).message_attribute(path, plain);
                continue;
            }
            "DeviceReport" => {
                let decoded =
                    r#"#[derive(serde::Serialize, serde::Deserialize)] #[serde(into = "crate::json::Report")]"#;
                builder =
                    builder.message_attribute(&path, decoded).field_attribute(format!("{path}.raw"), "#[serde(skip)]");
                continue;
            }
            "Event" => format!("{DERIVE} #[serde(default)]"),
            _ => format!("{DERIVE} #[serde(default, deny_unknown_fields)]"),
        };
        builder = builder.message_attribute(&path, attributes);
        for field in &message.field {
            let name = field.type_name().trim_start_matches(".longline.v1.");
            let optional =
                field.proto3_optional() || (field.r#type() == Type::Message && field.label() != Label::Repeated);
            let attributes = match field.r#type() {
                Type::Enum => {
                    format!(r#"#[serde(with = "crate::json::Named::<{name}>")] #[schema(value_type = {name})]"#)
                }
                Type::Bytes => {
                    r#"#[serde(with = "crate::json::base64")] #[schema(value_type = String, format = Byte)]"#.into()
                }
                Type::String if matches!(field.name(), "data" | "result") => {
                    r#"#[serde(serialize_with = "crate::json::embedded::serialize")] #[schema(value_type = Value)]"#
                        .into()
                }
                Type::Message if name == "Content" => "#[serde(flatten)] #[schema(value_type = content::Kind)]".into(),
                _ if optional => r#"#[serde(skip_serializing_if = "Option::is_none")]"#.into(),
                _ => continue,
            };
            builder = builder.field_attribute(format!("{path}.{}", field.name()), attributes);
        }
    }
    builder
}

/// Version 1 of the device protocol. Firmware outlives servers, so unknown fields are ignored.
fn with_device_json(mut builder: Builder, file: &FileDescriptorProto) -> Builder {
    builder = builder.type_attribute(".longline.device.v2", "#[derive(serde::Serialize, serde::Deserialize)]");
    builder = builder.message_attribute(".longline.device.v2", "#[serde(default)]");
    builder = builder.enum_attribute(".longline.device.v2", r#"#[serde(rename_all = "snake_case")]"#);
    for (message, field) in
        file.message_type.iter().flat_map(|message| message.field.iter().map(move |field| (message, field)))
    {
        let attribute = match field.r#type() {
            Type::Enum => r#"with = "crate::json::Named::<Priority>""#,
            Type::Bytes if message.name() == "Chunk" => r#"with = "crate::json::base64""#,
            Type::Bytes => r#"with = "crate::json::embedded""#,
            _ if field.proto3_optional() => r#"skip_serializing_if = "Option::is_none""#,
            _ => continue,
        };
        builder = builder.field_attribute(
            format!(".longline.device.v2.{}.{}", message.name(), field.name()),
            format!("#[serde({attribute})]"),
        );
    }
    builder
}
