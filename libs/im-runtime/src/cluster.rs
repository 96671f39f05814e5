//! Choosing each side of the cluster from the configuration.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use im_cluster::{
    Bus, Cluster, Directory,
    bus::{LocalBus, NatsBus, NatsOptions},
    directory::{MemoryDirectory, RedisDirectory, RedisOptions},
};

use crate::Runtime;

impl Runtime {
    /// Waits for NATS and Redis, or stands in for those that have no URL.
    pub async fn join_cluster(&self) -> anyhow::Result<Cluster> {
        let config = self.owned_config();
        let directory: Arc<dyn Directory> = if config.redis.url.is_empty() {
            Arc::new(MemoryDirectory::default())
        } else {
            let options = RedisOptions { url: config.redis.url.clone(), ca_file: config.redis.ca_file.clone() };
            Arc::new(RedisDirectory::new(&options, &config.namespace)?)
        };
        let bus: Arc<dyn Bus> = if config.nats.url.is_empty() {
            Arc::new(LocalBus::default())
        } else {
            let bus = self.connect_nats().await?;
            self.wait_for("NATS", || async { bus.check() }).await;
            Arc::new(bus)
        };
        let reach =
            || async { tokio::time::timeout(Duration::from_secs(5), directory.gateways()).await.context("no answer")? };
        self.wait_for("Redis", reach).await;
        Ok(Cluster { bus, directory })
    }

    pub async fn connect_nats(&self) -> anyhow::Result<NatsBus> {
        let config = self.owned_config();
        let crate::config::Nats { url, credentials_file, ca_file } = config.nats.clone();
        NatsBus::new(&NatsOptions { url, credentials_file, ca_file }, &config.namespace).await
    }
}
