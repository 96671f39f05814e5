//! PostgreSQL, Redis and NATS: the ones that all tests share, and private ones to break.

use std::{fs, os::unix::fs::PermissionsExt as _, process::Command, time::Duration};

use im_store::PostgresOptions;
use rustix::process::geteuid;
use tempfile::TempDir;
use tokio_postgres::NoTls;

use crate::{
    Process, free_port,
    process::{command, listening, output},
    random_name, until,
};

/// `name` is POSTGRES, REDIS or NATS.
pub fn shared(name: &str) -> String {
    std::env::var(format!("TEST_{name}_URL")).unwrap_or_else(|_| panic!("TEST_{name}_URL is not set: use tests/run"))
}

/// The URL of a new, empty database on the shared server.
pub async fn new_database() -> String {
    let (server, name) = (shared("POSTGRES"), random_name());
    sql(&server).await.unwrap().batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
    format!("{}/{name}", server.rsplit_once('/').unwrap().0)
}

pub async fn sql(url: &str) -> Result<tokio_postgres::Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

pub async fn count(url: &str, query: &str) -> i64 {
    sql(url).await.unwrap().query_one(query, &[]).await.unwrap().get(0)
}

pub fn store_options(url: &str) -> PostgresOptions {
    let timeout = Duration::from_secs(30);
    PostgresOptions { url: url.into(), connections: 4, timeout, prepared_statements: true, partitions: 4, alone: false }
}

pub fn postgres_url(port: u16) -> String {
    format!("postgres://postgres@127.0.0.1:{port}/postgres")
}

pub struct Postgres {
    pub process: Process,
    pub port: u16,
    _folder: TempDir,
}

impl Postgres {
    /// `settings` are arguments such as `-c max_connections=10`.
    pub async fn start(settings: &str) -> Self {
        Self::create("initdb -A trust -U postgres -E UTF8 --no-locale --no-sync -D data", settings).await
    }

    /// Starts a standby, and has every commit here wait for it from then on.
    pub async fn add_standby(&self) -> Self {
        let copy = format!("pg_basebackup -d {} -c fast -R --no-sync -D data", self.url());
        let (standby, primary) = (Self::create(&copy, "").await, sql(&self.url()).await.unwrap());
        primary.batch_execute("ALTER SYSTEM SET synchronous_standby_names = '*'").await.unwrap();
        primary.batch_execute("SELECT pg_reload_conf()").await.unwrap();
        let synchronous = "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'";
        until("the standby is synchronous", async || count(&self.url(), synchronous).await == 1).await;
        standby
    }

    pub async fn promote(&self) {
        sql(&self.url()).await.unwrap().batch_execute("SELECT pg_promote()").await.unwrap();
    }

    async fn create(fill: &str, settings: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        let inside = |line: &str| {
            let mut command = unprivileged(line);
            command.current_dir(&folder);
            command
        };
        output(inside(fill)).await.unwrap();
        let mut server = inside(&format!("postgres -D data -h 127.0.0.1 -p {port} {settings}"));
        server.args(["-k", ""]);
        let postgres = Self { process: Process::spawn(server), port, _folder: folder };
        postgres.ready().await;
        postgres
    }

    pub fn url(&self) -> String {
        postgres_url(self.port)
    }

    /// Starts it if it has ended. That fails while a killed server's children are still going.
    pub async fn ready(&self) {
        until("PostgreSQL answers", async || {
            self.process.start_again();
            sql(&self.url()).await.is_ok()
        })
        .await;
    }
}

/// PostgreSQL and PgBouncer refuse to run as root.
pub fn unprivileged(line: &str) -> Command {
    let prefix = if geteuid().is_root() { "setpriv --reuid 65534 --regid 65534 --clear-groups" } else { "" };
    command(&format!("{prefix} {line}"))
}

pub struct Redis {
    pub process: Process,
    pub port: u16,
}

impl Redis {
    pub async fn start() -> Self {
        let port = free_port();
        let mut server = command(&format!("redis-server --bind 127.0.0.1 --port {port}"));
        server.args(["--save", ""]);
        let process = Process::spawn(server);
        listening(port).await;
        Self { process, port }
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub async fn run(&self, line: &str) -> String {
        output(command(&format!("redis-cli -e -p {} {line}", self.port))).await.unwrap().trim().to_owned()
    }
}

pub struct Nats {
    pub process: Process,
    pub port: u16,
    _folder: TempDir,
}

impl Nats {
    pub async fn start(configuration: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        fs::write(folder.path().join("nats.conf"), format!("listen: 127.0.0.1:{port}\n{configuration}\n")).unwrap();
        let mut server = command("nats-server -c nats.conf");
        server.current_dir(&folder);
        let process = Process::spawn(server);
        listening(port).await;
        Self { process, port, _folder: folder }
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

/// All three, for one test alone.
pub struct Private {
    pub postgres: Postgres,
    pub redis: Redis,
    pub nats: Nats,
}

impl Private {
    pub async fn start() -> Self {
        let (postgres, redis, nats) = tokio::join!(Postgres::start(""), Redis::start(), Nats::start(""));
        Self { postgres, redis, nats }
    }

    pub fn urls(&self) -> Urls {
        Urls { database: self.postgres.url(), redis: self.redis.url(), nats: self.nats.url() }
    }
}

/// Empty ones are embedded.
#[derive(Clone, Default)]
pub struct Urls {
    pub database: String,
    pub redis: String,
    pub nats: String,
}

impl Urls {
    pub async fn shared() -> Self {
        Self { database: new_database().await, redis: shared("REDIS"), nats: shared("NATS") }
    }
}
