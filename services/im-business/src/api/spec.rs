//! The OpenAPI document, and the page that shows it.

use axum::Router;
use im_proto::v1::Error;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa_swagger_ui::{Config, SwaggerUi};

#[derive(OpenApi)]
#[openapi(
    info(title = "Longline", description = "For your app's backend and for operators. Times are Unix milliseconds."),
    components(schemas(Error))
)]
struct Document;

/// What `/openapi.json` serves, and `docs/openapi.json` holds.
pub fn openapi() -> Value {
    let mut document = json!(Document::openapi().merge_from(super::routes().into_openapi()));
    document["info"].as_object_mut().map(|info| info.remove("license"));
    document["components"]["securitySchemes"] = json!({ "api_key": { "type": "http", "scheme": "bearer" } });
    document["security"] = json!([{ "api_key": [] }]);

    let error = |description: &str| json!({ "description": description, "content": { "application/json": { "schema": { "$ref": "#/components/schemas/Error" } } } });
    for operation in values(&mut document["paths"]).flat_map(values) {
        operation["responses"]["4XX"] = error("Refused. Nothing has changed.");
        operation["responses"]["503"] = error("Try again after `retry_after_ms`, with the same `client_msg_id`.");
    }
    // An event's fields and its content's share one object, which `additionalProperties` cannot describe.
    let contents = document["components"]["schemas"]["Content"].to_string();
    for (name, schema) in document["components"]["schemas"].as_object_mut().into_iter().flatten() {
        if contents.contains(&format!("/{name}\"")) {
            schema.as_object_mut().map(|schema| schema.remove("additionalProperties"));
        }
    }
    document
}

/// As `METHOD PATH`.
pub(super) fn operations_without_query() -> std::collections::HashSet<String> {
    let (document, mut found) = (openapi(), std::collections::HashSet::new());
    for (path, operations) in document["paths"].as_object().into_iter().flatten() {
        for (method, operation) in operations.as_object().into_iter().flatten() {
            if !operation["parameters"].as_array().into_iter().flatten().any(|parameter| parameter["in"] == "query") {
                found.insert(format!("{} {path}", method.to_uppercase()));
            }
        }
    }
    found
}

fn values(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    object.as_object_mut().into_iter().flat_map(|object| object.values_mut())
}

/// These need no key: they hold nothing about the deployment.
pub(super) fn pages<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let page = SwaggerUi::new("/docs").external_url_unchecked("/openapi.json", openapi());
    page.config(Config::default().validator_url("none")).into()
}
