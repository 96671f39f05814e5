//! The gateway. It holds the sockets, and knows users, topics and numbers, but no chat rule and no database.
//!
//! A socket goes through [`stages`] until it has logged in, and is then a [`session`]. Its requests
//! go [`upstream`]; pushes, the journal and the directory come in through [`cluster`].

mod cluster;
mod device;
mod drain;
mod gateway;
mod metrics;
mod session;
mod stages;
pub mod transport;
mod upstream;
pub mod websocket;

use std::sync::Arc;

use im_auth::Verifier;
use im_cluster::Cluster;
use im_runtime::Runtime;
use tokio::task::JoinHandle;

use self::{device::Device, gateway::Gateway, websocket::WebSocket};
pub use self::{
    transport::Listeners,
    upstream::{Business, Transport},
};

/// A running gateway.
pub struct Running {
    gateway: Arc<Gateway>,
    routes: JoinHandle<()>,
}

/// Returns once im-business has answered and clients are being accepted.
pub async fn start(
    runtime: Runtime,
    cluster: Cluster,
    verifier: Arc<Verifier>,
    business: Business,
    listeners: Listeners,
) -> anyhow::Result<Running> {
    let Listeners { websocket, devices, tls } = listeners;
    let gateway = Arc::new(Gateway::new(runtime, cluster, verifier, tls)?);
    tokio::spawn(upstream::connect(gateway.clone(), business));
    let routes = cluster::join(&gateway).await?;
    tokio::spawn(gateway.clone().keep_house());
    tokio::spawn(stages::accept::<WebSocket>(gateway.clone(), websocket));
    tokio::spawn(stages::accept::<Device>(gateway.clone(), devices));
    Ok(Running { gateway, routes })
}

impl Running {
    /// Call this once the process is stopping, which has already ended the accepting.
    pub async fn drain(self) {
        drain::close_all(&self.gateway).await;
        self.gateway.routes.give_up();
        let _ = self.routes.await;
        self.gateway.routes.departures.close();
        let patience = self.gateway.runtime.config().drain.in_flight;
        let _ = tokio::time::timeout(patience, self.gateway.routes.departures.wait()).await;
    }
}
