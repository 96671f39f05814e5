//! The life of a server process: load, start, run, and drain under a deadline.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    Config, Runtime,
    config::{self, Source},
    logs::Logs,
    net, ops, trace,
};

#[derive(Debug, Clone, clap::Args)]
pub struct Arguments {
    /// A TOML file of settings. LONGLINE__SECTION__KEY variables override it
    #[arg(long, value_name = "FILE", global = true)]
    pub config: Option<PathBuf>,
}

pub struct Process {
    pub name: &'static str,
    pub source: Source,
    /// Picks the address for health and metrics, with its key.
    pub ops_listen: fn(&Config) -> (&'static str, SocketAddr),
}

impl Process {
    /// `start` returns once the process is ready. The future that it returns drains the process; it
    /// is first polled when a signal asks the process to stop.
    pub fn run<D: Future<Output = ()>>(self, start: impl AsyncFnOnce(Runtime) -> anyhow::Result<D>) -> ExitCode {
        let name = self.name;
        let run = || {
            let config = self.source.load()?;
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            if config.worker_threads > 0 {
                builder.worker_threads(config.worker_threads);
            }
            let executor = builder.enable_all().build()?;
            let result = executor.block_on(self.live(config, start));
            executor.shutdown_background();
            result
        };
        run().map_or_else(
            |error| {
                eprintln!("{name}: {error:#}");
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        )
    }

    async fn live<D: Future<Output = ()>>(
        self,
        config: Config,
        start: impl AsyncFnOnce(Runtime) -> anyhow::Result<D>,
    ) -> anyhow::Result<()> {
        // It fails only if a provider is installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        raise_file_limit();
        let exporter = trace::Exporter::start(self.name, &config.tracing)?;
        let logs = Logs::start(&config.log, exporter.as_ref())?;
        let ((key, address), timeout) = ((self.ops_listen)(&config), config.drain.timeout);
        let runtime = Runtime::new(config);
        tokio::spawn(net::serve_http(net::listen(key, address)?, ops::router(runtime.clone()), std::future::pending()));
        tokio::spawn(config::watch(self.source, runtime.clone(), logs, signal(SignalKind::hangup())?));

        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut stop_signal = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        let drain = tokio::select! {
            drain = start(runtime.clone()) => drain?,
            () = stop_signal() => return Ok(()),
        };
        *runtime.0.unready.lock() = None;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "{} is ready", self.name);

        stop_signal().await;
        tracing::info!("draining");
        runtime.0.stopping.cancel();
        tokio::select! {
            () = drain => tracing::info!("drained"),
            () = tokio::time::sleep(timeout) => tracing::warn!("drain.timeout has passed: stopping now"),
            () = stop_signal() => tracing::warn!("asked again: stopping now"),
        }
        if let Some(exporter) = exporter {
            exporter.flush().await;
        }
        Ok(())
    }
}

/// Raises the limit on open files as far as this process may, and returns it.
pub fn raise_file_limit() -> u64 {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // Where this is not allowed, the old limit stands.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(1 << 20)), maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
