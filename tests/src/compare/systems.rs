//! Starting each system, set up as its own documentation advises.

use std::{fs, sync::Arc};

use im_load::Meter;
use serde_json::json;

use crate::{
    Api, Node, Process, Site,
    deployment::SECRET,
    free_port,
    load::{self, Client, Dialect, Fleet, Seat},
    process::{command, listening, move_to_core},
    servers::{Nats, Postgres, Redis, Urls, sql},
};

/// Everyone who uses PostgreSQL gets the same. fsync and synchronous commit stay on.
pub const POSTGRES: &str = "-c shared_buffers=2GB -c max_wal_size=16GB -c checkpoint_timeout=30min";
const MOST_USERS: usize = 15_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum System {
    Longline,
    LonglineDev,
    Ejabberd,
    CentrifugoPostgres,
    CentrifugoRedis,
    Netty,
}

impl System {
    pub fn name(self) -> &'static str {
        ["Longline", "`longline dev`", "ejabberd", "Centrifugo, PostgreSQL", "Centrifugo, Redis", "Netty relay"]
            [self as usize]
    }

    pub fn is_longline(self) -> bool {
        matches!(self, Self::Longline | Self::LonglineDev)
    }
}

/// The fields are in the order in which they are stopped.
pub struct Running {
    pub system: System,
    port: u16,
    pub nodes: Vec<Node>,
    peer: Option<Process>,
    pub postgres: Option<Postgres>,
    pub redis: Option<Redis>,
    nats: Option<Nats>,
    site: Site,
}

impl Running {
    /// 16,000 messages in flight with a receipt for each are more than Longline's default queues take.
    pub async fn start(system: System, deep_queues: bool) -> Self {
        use System::*;
        move_to_core(0).await;
        let postgres = if matches!(system, Longline | Ejabberd | CentrifugoPostgres) {
            Some(Postgres::start(POSTGRES).await)
        } else {
            None
        };
        let redis = if matches!(system, Longline | CentrifugoRedis) { Some(Redis::start().await) } else { None };
        let nats = if system == Longline { Some(Nats::start("").await) } else { None };
        let urls = Urls {
            database: postgres.iter().map(Postgres::url).collect(),
            redis: redis.iter().map(Redis::url).collect(),
            nats: nats.iter().map(Nats::url).collect(),
        };
        let queues = if deep_queues { "[connect]\nmax_in_flight = 131072\n[business]\nmax_queued = 65536" } else { "" };
        let site = Site::new(urls, &format!("[limits]\nexempt = ['127.0.0.0/8']\n{queues}"));
        let mut running =
            Self { system, port: free_port(), nodes: Vec::new(), peer: None, postgres, redis, nats, site };
        match system {
            Longline | LonglineDev => running.start_longline().await,
            Ejabberd => running.start_ejabberd().await,
            CentrifugoPostgres | CentrifugoRedis => running.start_centrifugo(),
            Netty => running.start_netty(),
        }
        listening(running.port).await;
        move_to_core(1).await;
        running
    }

    /// Gateway, im-business, peer, PostgreSQL, Redis and NATS, of which it has some.
    pub fn meter(&self) -> Meter {
        let others = [
            self.postgres.as_ref().map(|it| &it.process),
            self.redis.as_ref().map(|it| &it.process),
            self.nats.as_ref().map(|it| &it.process),
        ];
        let processes = self.nodes.iter().map(|node| &**node).chain(&self.peer).chain(others.into_iter().flatten());
        Meter::new(&Vec::from_iter(processes.map(Process::pid))).unwrap()
    }

    pub fn api(&self) -> Option<Api> {
        self.nodes.last().map(|node| node.api)
    }

    pub fn clients(&self, seats: impl Iterator<Item = Seat>, receipts: bool) -> Vec<Client> {
        let dialect = |seat| -> Box<dyn Dialect> {
            match self.system {
                System::Longline | System::LonglineDev => Box::new(load::Longline::new(seat, receipts)),
                System::Ejabberd => Box::new(load::Xmpp::new(seat)),
                System::CentrifugoPostgres | System::CentrifugoRedis => Box::new(load::Centrifugo::new(seat)),
                System::Netty => Box::new(load::Relay(seat)),
            }
        };
        seats.map(|seat| (seat.user, dialect(seat))).collect()
    }

    pub async fn connect(&self, clients: Vec<Client>, ledger: Arc<im_load::Ledger>) -> Fleet {
        Fleet::connect(&[self.port], clients, ledger).await
    }

    pub async fn fleet(&self, users: std::ops::Range<usize>, receipts: bool) -> Fleet {
        self.connect(self.clients(users.map(|user| Seat { user, ..Seat::default() }), receipts), Arc::default()).await
    }

    pub async fn run_sql(&self, statements: &str) {
        if let Some(postgres) = &self.postgres {
            sql(&postgres.url()).await.unwrap().batch_execute(statements).await.unwrap();
        }
    }

    async fn start_longline(&mut self) {
        if self.system == System::LonglineDev {
            self.nodes.push(self.site.start("longline dev", &[]).await);
        } else {
            let business = self.site.start("im-business", &[]).await;
            self.nodes.extend([self.site.spawn_gateway("im-connect", [business.grpc]), business]);
            self.nodes[0].ready().await;
        }
        self.port = self.nodes[0].ws;
    }

    async fn start_ejabberd(&mut self) {
        self.run_sql(&fs::read_to_string("/usr/share/ejabberd/sql/pg.sql").unwrap()).await;
        self.run_sql(&format!(
            "INSERT INTO users (username, password) SELECT n, 'secret' FROM generate_series(0, {}) AS n",
            2 * MOST_USERS
        ))
        .await;
        let settings = include_str!("../../peers/ejabberd.yml")
            .replace("POSTGRES_PORT", &self.postgres.as_ref().unwrap().port.to_string())
            .replace("LISTEN_PORT", &self.port.to_string());
        fs::write(self.site.path("ejabberd.yml"), settings).unwrap();
        // Without the last three, idle schedulers spin, which would count as CPU.
        let mut erlang = command("erl -noinput -s ejabberd +P 500000 +Q 65536 +sbwt none +sbwtdcpu none +sbwtdio none");
        erlang.env("ERL_LIBS", format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        erlang.env("EJABBERD_CONFIG_PATH", "ejabberd.yml").env("EJABBERD_LOG_PATH", "ejabberd.log");
        self.spawn_peer(erlang);
    }

    fn start_centrifugo(&mut self) {
        let channels = json!({
            "allow_subscribe_for_client": true, "allow_publish_for_client": true,
            "history_size": 1000, "history_ttl": "3600s", "force_recovery": true,
        });
        let mut settings = json!({
            "http_server": { "address": "127.0.0.1", "port": self.port },
            "usage_stats": { "disabled": true },
            "log": { "level": "error" },
            "client": { "token": { "hmac_secret_key": SECRET }, "concurrency": 16 },
            // With a full core, a write can wait for its turn past the default of a second.
            "websocket": { "use_write_buffer_pool": true, "write_timeout": "10s" },
            "channel": { "without_namespace": channels },
        });
        let Urls { database, redis, .. } = &self.site.urls;
        if self.system == System::CentrifugoRedis {
            settings["engine"] = json!({ "type": "redis", "redis": { "address": redis } });
        } else {
            let postgres =
                json!({ "dsn": format!("{database}?sslmode=disable"), "use_notify": true, "binary_data": true });
            settings["broker"] = json!({ "enabled": true, "type": "postgres", "postgres": postgres });
        }
        fs::write(self.site.path("config.json"), settings.to_string()).unwrap();
        self.spawn_peer(command("centrifugo --config config.json"));
    }

    fn start_netty(&mut self) {
        fs::write(self.site.path("Relay.java"), include_str!("../../peers/Relay.java")).unwrap();
        let parts = ["buffer", "codec", "codec-http", "common", "handler", "resolver", "transport"];
        let jars = parts.map(|part| format!("/usr/share/java/netty-{part}.jar:")).concat()
            + "/usr/share/java/jctools-core.jar";
        self.spawn_peer(command(&format!("java -cp {jars} Relay.java {}", self.port)));
    }

    fn spawn_peer(&mut self, mut command: std::process::Command) {
        command.current_dir(&self.site.folder);
        self.peer = Some(Process::spawn(command));
    }
}
