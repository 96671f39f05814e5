//! The overview for operators.

use axum::extract::State;
use im_proto::{internal::GatewayStatus, v1::Error};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{App, Result, Routes, extract::Json};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_cluster))
}

#[derive(Serialize, ToSchema)]
struct Cluster {
    gateways: Vec<Gateway>,
    /// Webhook endpoints and JetStream.
    exports: Vec<Export>,
}

/// As of the last second or so.
#[derive(Serialize, ToSchema)]
struct Gateway {
    id: String,
    /// Its host's or pod's.
    name: String,
    started_at: i64,
    connections: u32,
    users: u32,
    memory_bytes: u64,
    draining: bool,
    /// Since it started.
    requests: u64,
    /// Sends and reports, since it started.
    messages: u64,
    /// From a request's arrival to its answer.
    latency_p50_us: u32,
    latency_p99_us: u32,
}

#[derive(Serialize, ToSchema)]
struct Export {
    name: String,
    backlog_conversations: u64,
    backlog_events: u64,
}

/// Get the cluster's overview
#[utoipa::path(get, path = "/v1/cluster", tag = "operators", responses((status = 200, description = "The overview", body = Cluster)))]
async fn get_cluster(State(service): App) -> Result<Json<Cluster>> {
    let gateways =
        service.cluster.directory.gateways().await.map_err(|_| Error::unavailable("Redis did not answer"))?;
    let gateways = gateways.into_iter().map(|(id, status)| {
        let GatewayStatus {
            name,
            started_at,
            connections,
            users,
            memory_bytes,
            draining,
            requests,
            messages,
            latency_p50_us,
            latency_p99_us,
        } = status;
        Gateway {
            id: id.to_string(),
            name,
            started_at,
            connections,
            users,
            memory_bytes,
            draining,
            requests,
            messages,
            latency_p50_us,
            latency_p99_us,
        }
    });
    let mut cluster = Cluster { gateways: gateways.collect(), exports: Vec::new() };
    for name in service.exports.names() {
        let (backlog_conversations, backlog_events) =
            service.database.backlog_size(name).await.map_err(|error| service.store_failed(error))?;
        cluster.exports.push(Export { name: name.to_owned(), backlog_conversations, backlog_events });
    }
    Ok(Json(cluster))
}
