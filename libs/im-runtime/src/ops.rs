//! `/healthz`, `/readyz` and `/metrics`.

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};

use crate::Runtime;

pub(crate) fn router(runtime: Runtime) -> Router {
    Router::new()
        .route("/healthz", get(async || "alive\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(runtime)
}

/// Once started, a service stays ready through its dependencies' outages: every instance would turn
/// unready at once, and most of what they do goes on.
async fn ready(State(runtime): State<Runtime>) -> (StatusCode, String) {
    let stopping = runtime.0.stopping.is_cancelled().then(|| "stopping".to_owned());
    match stopping.or_else(|| runtime.0.unready.lock().clone()) {
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
        None => (StatusCode::OK, "ready\n".into()),
    }
}

async fn metrics(State(runtime): State<Runtime>) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &runtime.0.metrics.lock())
        .or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
