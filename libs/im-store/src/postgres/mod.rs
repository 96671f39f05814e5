//! PostgreSQL: connecting, migrating, and keeping a lone server alone.
//!
//! Nothing here outlives a transaction except named statements, which can be turned off, so a
//! transaction-mode pooler works.

mod dialect;
mod session;

use std::time::Duration;

use anyhow::{Context as _, anyhow};
use async_trait::async_trait;
use deadpool_postgres::{ClientWrapper, Manager, Object, Pool};
use tokio_postgres::{Config, error::SqlState, types::Type};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    OpenError,
    sql::{Access, Driver, Result, Session, Statement, failed, sql},
};

refinery::embed_migrations!("migrations/postgres");

/// Advisory locks. The numbers spell "LL" and a count.
const MIGRATING: i64 = 0x4c4c_0001;
const ALONE: i64 = 0x4c4c_0002;

#[derive(Debug, Clone)]
pub struct PostgresOptions {
    pub url: String,
    pub connections: usize,
    /// For one round trip. Past it, the connection is dropped.
    pub timeout: Duration,
    pub prepared_statements: bool,
    /// Used only when the database is new.
    pub partitions: usize,
    /// This server's pushes cannot reach any other, so it refuses to share the database.
    pub alone: bool,
}

pub(crate) struct Postgres {
    pool: Pool,
    /// For ending a frozen writer, when every connection of the other pool may be waiting for it.
    rescue: Pool,
    options: PostgresOptions,
    _alone: Option<ClientWrapper>,
}

impl Postgres {
    pub async fn connect(options: &PostgresOptions) -> std::result::Result<Self, OpenError> {
        let (config, tls) = parse_url(&options.url, options.timeout).context("database.url")?;
        let pool = |size| Pool::builder(Manager::new(config.clone(), tls.clone())).max_size(size).build();
        let (pool, rescue) = (pool(options.connections).context("pool")?, pool(1).context("pool")?);
        let alone = claim(direct(&pool).await?, options.alone).await?;

        // refinery takes no lock, and runs its own transactions: hold one on a second connection.
        let (guard, mut client) = (direct(&pool).await?, direct(&pool).await?);
        guard.batch_execute(&format!("BEGIN; SELECT pg_advisory_xact_lock({MIGRATING})")).await.map_err(classify)?;
        // In a rolling upgrade, an instance of the release before must still be able to restart.
        let runner = migrations::runner().set_abort_missing(false);
        runner.run_async(&mut *client).await.context("cannot migrate the database")?;
        guard.batch_execute("COMMIT").await.map_err(classify)?;
        Ok(Self { pool, rescue, options: options.clone(), _alone: alone })
    }
}

#[async_trait]
impl Driver for Postgres {
    async fn begin(&self, access: Access) -> Result<Box<dyn Session>> {
        let client = tokio::time::timeout(self.options.timeout, self.pool.get()).await;
        let client = client.map_err(|_| failed(anyhow!("no connection to PostgreSQL in time")))?.map_err(failed)?;
        Ok(Box::new(session::Transaction::new(client, access, self.rescue.clone(), &self.options)))
    }

    fn timeline(&self) -> &'static Statement {
        // A promotion or a point-in-time recovery changes the first part; loading a dump, the second.
        sql!(Each, "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8) || '/' || 'heads'::regclass::oid")
    }
}

/// A connection that does not return to the pool.
async fn direct(pool: &Pool) -> std::result::Result<ClientWrapper, OpenError> {
    match tokio::time::timeout(Duration::from_secs(10), pool.get()).await {
        Ok(Ok(client)) => Ok(Object::take(client)),
        Ok(Err(deadpool_postgres::PoolError::Backend(error))) => Err(classify(error)),
        Ok(Err(error)) => Err(OpenError::Unreachable(failed(error))),
        Err(error) => Err(OpenError::Unreachable(failed(error))),
    }
}

/// Waiting does not mend a wrong password or a missing database.
fn classify(error: tokio_postgres::Error) -> OpenError {
    let wrong =
        [SqlState::INVALID_PASSWORD, SqlState::INVALID_AUTHORIZATION_SPECIFICATION, SqlState::INVALID_CATALOG_NAME];
    match error.code() {
        Some(code) if wrong.contains(code) => anyhow::Error::new(error).context("database.url").into(),
        _ => OpenError::Unreachable(failed(error)),
    }
}

/// Fails if a lone server has the database. If this is one, returns the connection that says so.
async fn claim(client: ClientWrapper, alone: bool) -> std::result::Result<Option<ClientWrapper>, OpenError> {
    let lock =
        if alone { "SELECT pg_try_advisory_xact_lock($1)" } else { "SELECT pg_try_advisory_xact_lock_shared($1)" };
    client.batch_execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0").await.map_err(classify)?;
    // The lock of a server that was just killed takes a moment to go.
    for _ in 0..20 {
        let rows = client.query_typed(lock, &[(&ALONE, Type::INT8)]).await.map_err(classify)?;
        if rows.first().is_some_and(|row| row.get(0)) {
            // A statement's snapshot lasts until the next one, and would hold back vacuuming.
            client.batch_execute("SELECT").await.map_err(classify)?;
            return Ok(alone.then_some(client));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(anyhow!("another Longline server is using this database; to run several, give each nats.url and redis.url")
        .into())
}

/// Takes libpq's URL form. `sslmode` is `disable` unless given; every other mode but `prefer`
/// requires TLS, and TLS always verifies the server against `sslrootcert` or the system's roots.
fn parse_url(text: &str, timeout: Duration) -> anyhow::Result<(Config, MakeRustlsConnect)> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let (base, query) = text.split_once('?').unwrap_or((text, ""));
    let (mut mode, mut roots, mut rest) = ("disable", rustls::RootCertStore::empty(), String::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=') {
            Some(("sslmode", "verify-full" | "verify-ca")) => mode = "require",
            Some(("sslmode", other)) => mode = other,
            Some(("sslrootcert", "system")) => {}
            Some(("sslrootcert", file)) => {
                let file = percent_encoding::percent_decode_str(file).decode_utf8()?;
                for certificate in
                    CertificateDer::pem_file_iter(&*file).with_context(|| format!("cannot read {file}"))?
                {
                    roots.add(certificate?)?;
                }
            }
            _ => rest.extend(["&", pair]),
        }
    }
    if roots.is_empty() && mode != "disable" {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    let mut config: Config = format!("{base}?sslmode={mode}{rest}").parse()?;
    config.application_name("longline").connect_timeout(timeout).tcp_user_timeout(timeout * 2);
    config.keepalives_idle(Duration::from_secs(30));
    let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    Ok((config, MakeRustlsConnect::new(tls)))
}
