//! Every setting of every service, so that one file serves them all. `docs/configuration.md`
//! explains each, and a test keeps that page in step.

mod reload;
mod source;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, net::SocketAddr, os::unix::fs::DirBuilderExt as _, path::PathBuf, time::Duration};

use anyhow::{Context as _, ensure};
use im_auth::Secret;
use im_core::{
    address::{ForwardedHeader, Network},
    heartbeat, limits,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::reload::watch;
pub use self::source::Source;

/// Declares a section: each setting with its type and its default.
macro_rules! section {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }
    };
}

fn port(port: u16) -> SocketAddr {
    ([0, 0, 0, 0], port).into()
}

section!(Config {
    data_dir: PathBuf = "./data".into(),
    namespace: String = "longline".into(),
    api_key: Secret = Secret::default(),
    second_api_key: Secret = Secret::default(),
    cluster_secret: Secret = Secret::default(),
    worker_threads: usize = 0,
    auth: im_auth::Settings = im_auth::Settings::default(),
    database: Database = Database::default(),
    nats: Nats = Nats::default(),
    redis: Redis = Redis::default(),
    connect: Connect = Connect::default(),
    business: Business = Business::default(),
    heartbeat: heartbeat::Settings = heartbeat::Settings::default(),
    limits: limits::Settings = limits::Settings::default(),
    chat: im_chat::Settings = im_chat::Settings::default(),
    devices: Devices = Devices::default(),
    device_heartbeat: heartbeat::Settings = heartbeat::Settings::default(),
    attachments: Attachments = Attachments::default(),
    webhooks: Vec<Webhook> = Vec::new(),
    before_send: BeforeSend = BeforeSend::default(),
    jetstream: JetStream = JetStream::default(),
    retention: Retention = Retention::default(),
    drain: Drain = Drain::default(),
    log: Log = Log::default(),
    tracing: Tracing = Tracing::default(),
});

section!(Database {
    url: String = String::new(),
    connections: usize = 16,
    #[serde(with = "humantime_serde")]
    timeout: Duration = Duration::from_secs(5),
    prepared_statements: bool = true,
    partitions: usize = 4,
});

section!(Nats {
    url: String = String::new(),
    credentials_file: Option<PathBuf> = None,
    ca_file: Option<PathBuf> = None,
});

section!(Redis {
    url: String = String::new(),
    ca_file: Option<PathBuf> = None,
});

section!(Connect {
    listen: SocketAddr = port(8085),
    tcp_listen: SocketAddr = port(8086),
    ops_listen: SocketAddr = port(9090),
    business_url: String = String::new(),
    trusted_proxies: Vec<Network> = Vec::new(),
    forwarded_header: ForwardedHeader = ForwardedHeader::default(),
    proxy_protocol: bool = false,
    tcp_proxy_protocol: bool = false,
    tls_cert_file: Option<PathBuf> = None,
    tls_key_file: Option<PathBuf> = None,
    backlog: u16 = 4096,
    no_delay: bool = true,
    #[serde(with = "humantime_serde")]
    keep_alive: Duration = Duration::ZERO,
    send_buffer_bytes: usize = 0,
    receive_buffer_bytes: usize = 0,
    compress_above_bytes: usize = 0,
    max_in_flight: usize = 32_768,
    #[serde(with = "humantime_serde")]
    request_timeout: Duration = Duration::from_secs(10),
    #[serde(with = "humantime_serde")]
    lease: Duration = Duration::from_secs(10),
    #[serde(with = "humantime_serde")]
    presence_grace: Duration = Duration::from_secs(5),
});

section!(Business {
    http_listen: SocketAddr = port(8080),
    api_listen: SocketAddr = port(8081),
    grpc_listen: SocketAddr = port(9000),
    ops_listen: SocketAddr = port(9091),
    public_url: String = String::new(),
    public_ws_url: String = String::new(),
    max_batch: usize = 512,
    max_queued: usize = 8_192,
    readers: usize = 4,
    #[serde(with = "humantime_serde")]
    journal_age: Duration = Duration::from_secs(120),
    journal_entries: u64 = 200_000,
});

section!(Devices {
    max_body_bytes: usize = 256 * 1024,
    file_bytes_per_second: u32 = 1024 * 1024,
    #[serde(with = "humantime_serde")]
    resend_after: Duration = Duration::from_secs(10),
});

section!(Attachments {
    max_bytes: u64 = 100 * 1024 * 1024,
    bytes_per_second: u32 = 10 * 1024 * 1024,
    allowed_origins: Vec<String> = Vec::new(),
    #[serde(with = "humantime_serde")]
    link_lifetime: Duration = Duration::from_secs(300),
    #[serde(with = "humantime_serde")]
    abandon_after: Duration = Duration::from_secs(24 * 3600),
    s3_bucket: String = String::new(),
    s3_endpoint: String = String::new(),
    s3_region: String = "us-east-1".into(),
    s3_access_key_id: String = String::new(),
    s3_secret_access_key: Secret = Secret::default(),
    s3_ambient_credentials: bool = false,
});

section!(Webhook {
    url: String = String::new(),
    secret: Secret = Secret::default(),
    name: String = String::new(),
    types: Vec<String> = vec!["events".into()],
    kinds: Vec<String> = Vec::new(),
    #[serde(with = "humantime_serde")]
    timeout: Duration = Duration::from_secs(15),
});

section!(BeforeSend {
    url: String = String::new(),
    secret: Secret = Secret::default(),
    #[serde(with = "humantime_serde")]
    timeout: Duration = Duration::from_secs(2),
    allow_on_failure: bool = false,
});

section!(JetStream {
    stream: String = String::new(),
    #[serde(with = "humantime_serde")]
    max_age: Duration = Duration::from_secs(7 * 24 * 3600),
});

section!(Retention {
    #[serde(with = "humantime_serde")]
    direct: Duration = Duration::ZERO,
    #[serde(with = "humantime_serde")]
    groups: Duration = Duration::ZERO,
    #[serde(with = "humantime_serde")]
    devices: Duration = Duration::ZERO,
    kinds: BTreeMap<String, humantime_serde::Serde<Duration>> = BTreeMap::new(),
    #[serde(with = "humantime_serde")]
    interval: Duration = Duration::from_secs(600),
});

section!(Drain {
    #[serde(with = "humantime_serde")]
    in_flight: Duration = Duration::from_secs(2),
    #[serde(with = "humantime_serde")]
    timeout: Duration = Duration::from_secs(15),
});

section!(Log { level: String = "info".into(), format: LogFormat = LogFormat::Json });

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Json,
    Text,
}

section!(Tracing { endpoint: String = String::new(), sample_ratio: f64 = 0.001 });

impl Config {
    fn check(&self) -> anyhow::Result<()> {
        let Self { connect, business, database, .. } = self;
        let plain = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
        let namespace = (1..=64).contains(&self.namespace.len()) && self.namespace.chars().all(plain);
        ensure!(namespace, "namespace must be 1 to 64 letters, digits, `-` or `_`");
        let checks =
            [self.heartbeat.check("heartbeat"), self.device_heartbeat.check("device_heartbeat"), self.limits.check()];
        checks.into_iter().try_for_each(|check| check.map_err(anyhow::Error::msg))?;
        ensure!(
            (1..=256 * 1024).contains(&self.devices.max_body_bytes),
            "devices.max_body_bytes must be from 1 to 262144"
        );
        crate::logs::filter(&self.log.level).context("log.level")?;
        ensure!((0.0..=1.0).contains(&self.tracing.sample_ratio), "tracing.sample_ratio must be from 0 to 1");
        ensure!((1..=64).contains(&database.partitions), "database.partitions must be from 1 to 64");
        ensure!((1..=128 * 1024).contains(&self.chat.max_body_bytes), "chat.max_body_bytes must be from 1 to 131072");
        ensure!(
            self.chat.max_body_bytes < self.limits.max_request_bytes as usize,
            "chat.max_body_bytes must be below limits.max_request_bytes"
        );
        if self.second_api_key.is_set() {
            self.second_api_key.require("second_api_key")?;
        }
        ensure!(self.drain.in_flight < self.drain.timeout, "drain.in_flight must be shorter than drain.timeout");
        ensure!(
            connect.tls_cert_file.is_some() == connect.tls_key_file.is_some(),
            "connect.tls_cert_file and connect.tls_key_file go together"
        );
        ensure!(
            !(connect.proxy_protocol || connect.tcp_proxy_protocol) || !connect.trusted_proxies.is_empty(),
            "connect.proxy_protocol and connect.tcp_proxy_protocol need connect.trusted_proxies"
        );
        ensure!(connect.lease >= Duration::from_secs(2), "connect.lease must be at least 2s");
        for (key, is_set) in [
            ("database.connections", database.connections > 0),
            ("database.timeout", !database.timeout.is_zero()),
            ("connect.max_in_flight", connect.max_in_flight > 0),
            ("connect.request_timeout", !connect.request_timeout.is_zero()),
            ("business.max_batch", business.max_batch > 0),
            ("business.max_queued", business.max_queued > 0),
            ("business.readers", business.readers > 0),
            ("business.journal_age", !business.journal_age.is_zero()),
            ("business.journal_entries", business.journal_entries > 0),
            ("devices.file_bytes_per_second", self.devices.file_bytes_per_second > 0),
            ("devices.resend_after", !self.devices.resend_after.is_zero()),
            ("attachments.bytes_per_second", self.attachments.bytes_per_second > 0),
            ("attachments.abandon_after", !self.attachments.abandon_after.is_zero()),
            ("retention.interval", !self.retention.interval.is_zero()),
        ] {
            ensure!(is_set, "{key} must be above 0");
        }
        Ok(())
    }

    /// The folder holds messages and secrets, so only its owner may look in.
    pub fn create_data_dir(&self) -> anyhow::Result<()> {
        let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.data_dir);
        created.with_context(|| format!("cannot create data_dir {}", self.data_dir.display()))
    }

    /// A service in a process of its own has no embedded side to fall back on.
    pub fn require_urls(&self, own: (&str, &str)) -> anyhow::Result<()> {
        for (key, url) in [own, ("nats.url", &self.nats.url), ("redis.url", &self.redis.url)] {
            let variable = key.to_uppercase().replace('.', "__");
            ensure!(!url.is_empty(), "{key} is not set: set LONGLINE__{variable}, or run `longline serve`");
        }
        self.cluster_secret.require("cluster_secret").map(drop)
    }
}
