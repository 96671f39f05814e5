//! The chat service as a process of its own.

use std::process::ExitCode;

use clap::Parser;
use im_business::{Listeners, Role};
use im_runtime::{Arguments, Process, config::Source};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Longline's chat service: applies the rules, stores events, and serves the HTTP API
#[derive(Parser)]
#[command(name = "im-business", version)]
struct Cli {
    #[command(flatten)]
    arguments: Arguments,
}

fn main() -> ExitCode {
    let source = Source::new(Cli::parse().arguments.config);
    let process = Process {
        name: "im-business",
        source,
        ops_listen: |config| ("business.ops_listen", config.business.ops_listen),
    };
    process.run(async |runtime| {
        let config = runtime.owned_config();
        config.require_urls(("database.url", &config.database.url))?;
        let (verifier, listeners) =
            (im_auth::Verifier::start(&config.auth)?, Listeners::bind(&config, Role::Separate)?);
        let cluster = runtime.join_cluster().await?;
        Ok(im_business::start(runtime, cluster, verifier, listeners).await?.drain())
    })
}
