//! Opening the database that the configuration names.

use anyhow::Context as _;
use im_runtime::{Config, Runtime};
use im_store::{Database, OpenError, PostgresOptions};

/// The embedded database, in the data folder.
pub const DATABASE_FILE: &str = "longline.db";

pub fn postgres_options(config: &Config, url: &str) -> PostgresOptions {
    let settings = &config.database;
    PostgresOptions {
        url: url.to_owned(),
        connections: settings.connections,
        timeout: settings.timeout,
        prepared_statements: settings.prepared_statements,
        partitions: settings.partitions,
        alone: config.nats.url.is_empty() || config.redis.url.is_empty(),
    }
}

pub(crate) async fn open(runtime: &Runtime) -> anyhow::Result<Database> {
    let config = runtime.owned_config();
    if config.database.url.is_empty() {
        config.create_data_dir()?;
        return Ok(Database::sqlite(&config.data_dir.join(DATABASE_FILE)).await?);
    }
    let options = postgres_options(&config, &config.database.url);
    let attempt = || async {
        match Database::postgres(&options).await {
            Err(OpenError::Unreachable(error)) => Err(error.into()),
            outcome => Ok(outcome),
        }
    };
    runtime.wait_for("PostgreSQL", attempt).await.context("cannot open the database")
}
