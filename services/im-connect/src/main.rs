//! The gateway as a process of its own.

use std::process::ExitCode;

use clap::Parser;
use im_connect::{Business, Listeners};
use im_runtime::{Arguments, Process, config::Source};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Longline's gateway: holds clients' sockets, and forwards their requests to im-business
#[derive(Parser)]
#[command(name = "im-connect", version)]
struct Cli {
    #[command(flatten)]
    arguments: Arguments,
}

fn main() -> ExitCode {
    let source = Source::new(Cli::parse().arguments.config);
    let process =
        Process { name: "im-connect", source, ops_listen: |config| ("connect.ops_listen", config.connect.ops_listen) };
    process.run(async |runtime| {
        let config = runtime.owned_config();
        config.require_urls(("connect.business_url", &config.connect.business_url))?;
        let business = Business::at(&config.connect.business_url)?;
        let (verifier, listeners) = (im_auth::Verifier::start(&config.auth)?, Listeners::bind(&config)?);
        let cluster = runtime.join_cluster().await?;
        Ok(im_connect::start(runtime, cluster, verifier, business, listeners).await?.drain())
    })
}
