//! What every Longline server needs around its own work: configuration, telemetry, health and shutdown.

mod cluster;
pub mod config;
mod logs;
pub mod metrics;
pub mod net;
mod ops;
mod process;
pub mod trace;

use std::{sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

pub use self::{
    config::Config,
    process::{Arguments, Process, raise_file_limit},
};

/// Given to each service of a process. Cheap to clone.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    config: ArcSwap<Config>,
    metrics: Mutex<Registry>,
    /// Why the process is not ready yet.
    unready: Mutex<Option<String>>,
    stopping: CancellationToken,
}

impl Runtime {
    fn new(config: Config) -> Self {
        Self(Arc::new(Shared {
            config: ArcSwap::from_pointee(config),
            metrics: Mutex::new(metrics::registry()),
            unready: Mutex::new(Some("starting".into())),
            stopping: CancellationToken::new(),
        }))
    }

    /// The settings in force, which a reload replaces. Do not hold the guard across an `await`.
    pub fn config(&self) -> arc_swap::Guard<Arc<Config>> {
        self.0.config.load()
    }

    pub fn owned_config(&self) -> Arc<Config> {
        self.0.config.load_full()
    }

    pub fn register_metrics<T>(&self, register: impl FnOnce(&mut Registry) -> T) -> T {
        register(&mut self.0.metrics.lock())
    }

    /// Tries until it works. Meanwhile the log and `/readyz` say what is being waited for.
    pub async fn wait_for<T, F: Future<Output = anyhow::Result<T>>>(
        &self,
        what: &str,
        mut attempt: impl FnMut() -> F,
    ) -> T {
        let mut attempts = 0_u32;
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => {
                    let reason = format!("waiting for {what}: {error:#}");
                    // The first attempt often fails only because a connection is still being made.
                    if attempts % 40 == 1 {
                        tracing::warn!("{reason}");
                    }
                    *self.0.unready.lock() = Some(reason);
                }
            }
            tokio::time::sleep(Duration::from_millis(if attempts == 0 { 50 } else { 250 })).await;
            attempts += 1;
        }
    }

    /// Completes when the process is asked to stop.
    pub async fn stopping(&self) {
        self.0.stopping.cancelled().await;
    }
}
