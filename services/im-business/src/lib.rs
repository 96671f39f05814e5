//! The chat service. It batches requests through the rules and the store, and holds no client socket.
//!
//! Requests come from gateways through [`grpc`] and from the app's backend through [`api`]. Both
//! hand them to the same [`engine`]. What it commits goes on to the backend through [`export`].

mod api;
mod database;
mod engine;
mod export;
mod files;
mod grpc;
mod housekeeping;
mod metrics;
mod pages;
mod retention;
mod review;

use std::sync::Arc;

use im_auth::Verifier;
use im_cluster::Cluster;
use im_proto::internal::business_service_server::BusinessServiceServer;
use im_runtime::{Config, Runtime, net};
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::{
    api::openapi,
    database::{DATABASE_FILE, postgres_options},
    files::{FILES_FOLDER, part_path},
};
use self::{engine::Engine, export::Exports, files::Files, grpc::Grpc, review::Review};

/// What kind of process the service is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Separate,
    /// With a gateway, which calls it directly.
    Embedded,
    /// Like `Embedded`, and anyone on this machine can log in by picking a name.
    Dev,
}

/// Bound first of all, so that a port in use stops the start at once.
pub struct Listeners {
    role: Role,
    public: TcpListener,
    api: TcpListener,
    grpc: Option<TcpListener>,
}

impl Listeners {
    pub fn bind(config: &Config, role: Role) -> anyhow::Result<Self> {
        config.api_key.require("api_key")?;
        let settings = &config.business;
        Ok(Self {
            role,
            public: net::listen("business.http_listen", settings.http_listen)?,
            api: net::listen("business.api_listen", settings.api_listen)?,
            grpc: (role == Role::Separate)
                .then(|| net::listen("business.grpc_listen", settings.grpc_listen))
                .transpose()?,
        })
    }
}

/// What all of the service's tasks share.
struct Service {
    role: Role,
    verifier: Arc<Verifier>,
    files: Files,
    exports: Exports,
    review: Option<Review>,
    runtime: Runtime,
    cluster: Cluster,
    database: im_store::Database,
    engine: Engine,
    metrics: metrics::Metrics,
    /// In one process this comes after the gateway's drain, so later than the signal to stop.
    draining: CancellationToken,
}

/// A running service.
pub struct Running {
    service: Arc<Service>,
    servers: TaskTracker,
}

/// Returns once the database is open and requests are being served.
pub async fn start(
    runtime: Runtime,
    cluster: Cluster,
    verifier: Arc<Verifier>,
    listeners: Listeners,
) -> anyhow::Result<Running> {
    let config = runtime.owned_config();
    let (files, exports, review) = (Files::new(&config)?, Exports::new(&runtime).await?, Review::new(&config)?);
    let database = database::open(&runtime).await?;
    housekeeping::claim_namespace(&runtime, &cluster, &database).await?;
    let metrics = runtime.register_metrics(metrics::Metrics::new);
    let service = Arc::new(Service {
        role: listeners.role,
        verifier,
        files,
        exports,
        review,
        engine: Engine::new(&config, &database, &metrics),
        metrics,
        draining: CancellationToken::new(),
        runtime,
        cluster,
        database,
    });
    Exports::start(&service).await;
    Engine::start(&service);
    housekeeping::start(&service);

    let (servers, stop) = (TaskTracker::new(), || service.draining.clone().cancelled_owned());
    servers.spawn(net::serve_http(listeners.public, pages::public(service.clone())?, stop()));
    servers.spawn(net::serve_http(listeners.api, api::router(service.clone()), stop()));
    if let Some(listener) = listeners.grpc {
        servers.spawn(grpc::serve(service.clone(), listener));
    }
    servers.close();
    Ok(Running { service, servers })
}

impl Running {
    /// The gRPC service, for a gateway in the same process.
    pub fn in_process(&self) -> BusinessServiceServer<Grpc> {
        Grpc::in_process(self.service.clone())
    }

    /// Answers what has been asked, and pushes what has been committed.
    pub async fn drain(self) {
        self.service.draining.cancel();
        let _ = tokio::time::timeout(self.service.runtime.owned_config().drain.in_flight, self.servers.wait()).await;
        self.service.engine.settle().await;
        self.service.database.scrub().await;
    }
}
