//! Longline's own processes.

use std::{fs, ops::Deref, path::PathBuf, process::Command, sync::Arc, time::Duration};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    Api, Process, Socket, User,
    api::http,
    free_port,
    process::{Signal, output, program},
    random_name,
    servers::Urls,
    until,
};

pub const SECRET: &str = "a secret for tests, and long enough for that";

pub fn token(user: &str) -> String {
    token_for(user, Duration::from_secs(24 * 3600))
}

pub fn token_for(user: &str, lifetime: Duration) -> String {
    let settings = im_auth::Settings { secret: SECRET.to_owned().into(), ..im_auth::Settings::default() };
    im_auth::sign(&settings, &user.parse().unwrap(), lifetime).unwrap()
}

/// What the processes of one deployment share: a folder, a configuration file and a namespace.
pub struct Site {
    pub folder: TempDir,
    pub urls: Urls,
    namespace: String,
}

impl Site {
    pub fn new(urls: Urls, toml: &str) -> Self {
        let site = Self { folder: TempDir::new().unwrap(), urls, namespace: random_name() };
        site.configure(toml);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn configure(&self, toml: &str) {
        fs::write(self.path("longline.toml"), toml).unwrap();
    }

    /// Writes a new `tls.crt` and `tls.key`, and gives the roots that trust them.
    pub fn certify(&self) -> rustls::RootCertStore {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(self.path("tls.crt"), made.cert.pem()).unwrap();
        fs::write(self.path("tls.key"), made.signing_key.serialize_pem()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(made.cert.der().clone()).unwrap();
        roots
    }

    /// `line` is a program of the workspace and its arguments, perhaps after a wrapper that runs it.
    pub fn command(&self, line: &str) -> Command {
        let ours = |word: &str| ["longline", "im-connect", "im-business"].contains(&word);
        let mut words = line.split(' ').map(|word| if ours(word) { program(word) } else { word.into() });
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(["--config", "longline.toml"]).current_dir(&self.folder);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LONGLINE__")) {
            command.env_remove(name);
        }
        let Urls { database, redis, nats } = &self.urls;
        for (key, value) in [
            ("AUTH__SECRET", SECRET),
            ("API_KEY", SECRET),
            ("CLUSTER_SECRET", SECRET),
            ("NAMESPACE", &self.namespace),
            ("DATABASE__URL", database),
            ("REDIS__URL", redis),
            ("NATS__URL", nats),
        ] {
            command.env(format!("LONGLINE__{key}"), value);
        }
        command
    }

    /// Starts a server on free ports, and does not wait for it. Keys are what follows `LONGLINE__`.
    pub fn spawn(&self, line: &str, settings: &[(&str, &str)]) -> Node {
        Node::spawn(self.command(line), settings)
    }

    pub async fn start(&self, line: &str, settings: &[(&str, &str)]) -> Node {
        let node = self.spawn(line, settings);
        node.ready().await;
        node
    }

    /// `ports` are where the gateway finds im-business.
    pub fn spawn_gateway(&self, line: &str, ports: impl IntoIterator<Item = u16>) -> Node {
        let urls: Vec<_> = ports.into_iter().map(|port| format!("http://127.0.0.1:{port}")).collect();
        self.spawn(line, &[("CONNECT__BUSINESS_URL", &urls.join(","))])
    }
}

/// A server of any kind. Those of the ports that its kind has are open.
pub struct Node {
    process: Process,
    pub ws: u16,
    pub tcp: u16,
    pub grpc: u16,
    pub api: Api,
    pub http: u16,
    ops: u16,
}

impl Deref for Node {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Node {
    pub fn spawn(mut command: Command, settings: &[(&str, &str)]) -> Self {
        let [ws, tcp, grpc, api, http, ops] = std::array::from_fn(|_| free_port());
        for (key, port) in [
            ("CONNECT__LISTEN", ws),
            ("CONNECT__TCP_LISTEN", tcp),
            ("CONNECT__OPS_LISTEN", ops),
            ("BUSINESS__GRPC_LISTEN", grpc),
            ("BUSINESS__API_LISTEN", api),
            ("BUSINESS__HTTP_LISTEN", http),
            ("BUSINESS__OPS_LISTEN", ops),
        ] {
            command.env(format!("LONGLINE__{key}"), format!("127.0.0.1:{port}"));
        }
        command.envs(settings.iter().map(|(key, value)| (format!("LONGLINE__{key}"), value)));
        Self { process: Process::spawn(command), ws, tcp, grpc, api: Api::new(api), http, ops }
    }

    pub fn url(&self) -> String {
        ws_url(self.ws)
    }

    /// The body of an answer from the port for health and metrics, whatever its status.
    pub async fn ops(&self, path: &str) -> String {
        let body = async { http().get(format!("http://127.0.0.1:{}{path}", self.ops)).send().await?.text().await };
        body.await.unwrap_or_default()
    }

    pub async fn ready(&self) {
        until("the server is ready", async || {
            assert!(self.status().is_none(), "the server has ended: {}", self.log());
            self.ops("/readyz").await == "ready\n"
        })
        .await;
    }

    /// Stops it as an orchestrator would, and starts it again.
    pub async fn restart(&self) {
        self.signal(Signal::TERM);
        assert!(self.exit().await.success());
        self.start_again();
        self.ready().await;
    }

    /// The sum of the series whose names, after `longline_`, start like this.
    pub async fn metric(&self, name: &str) -> f64 {
        let (text, name) = (self.ops("/metrics").await, format!("longline_{name}"));
        let series = text.lines().filter(|line| line.starts_with(&name));
        series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    }

    pub async fn metric_reaches(&self, name: &str, value: f64) {
        until(&format!("{name} is {value}"), async || self.metric(name).await == value).await;
    }

    pub async fn user(&self, user: &str, device: &str) -> User {
        User::connect(User::options(self.ws, user, device)).await
    }

    pub async fn socket(&self, user: &str, device: &str) -> Socket {
        let mut socket = Socket::dial(self.ws).await;
        socket.log_in(&token(user), device).await.unwrap();
        socket
    }
}

pub fn ws_url(port: u16) -> String {
    format!("ws://127.0.0.1:{port}/ws")
}

/// Two gateways and two instances of im-business; or one process, which then stands for all four.
pub struct Deployment {
    pub gateways: [Arc<Node>; 2],
    pub businesses: [Arc<Node>; 2],
    pub site: Site,
}

impl Deployment {
    pub async fn single(toml: &str) -> Self {
        let site = Site::new(Urls::default(), toml);
        Self::of_one(site.start("longline dev", &[]).await, site)
    }

    pub fn of_one(node: Node, site: Site) -> Self {
        let node = Arc::new(node);
        Self { gateways: [node.clone(), node.clone()], businesses: [node.clone(), node], site }
    }

    pub async fn cluster(toml: &str) -> Self {
        Self::cluster_on(Urls::shared().await, toml).await
    }

    pub async fn cluster_on(urls: Urls, toml: &str) -> Self {
        let site = Site::new(urls, toml);
        let businesses = [(); 2].map(|()| Arc::new(site.spawn("im-business", &[])));
        let gateways = [(); 2].map(|()| site.spawn_gateway("im-connect", businesses.iter().map(|node| node.grpc)));
        let deployment = Self { gateways: gateways.map(Arc::new), businesses, site };
        deployment.healthy().await;
        deployment
    }

    /// Each process once.
    pub fn nodes(&self) -> Vec<&Node> {
        let all = self.businesses.iter().chain(&self.gateways).map(Deref::deref);
        all.take(if self.is_single() { 1 } else { 4 }).collect()
    }

    pub fn is_single(&self) -> bool {
        Arc::ptr_eq(&self.gateways[0], &self.businesses[0])
    }

    /// Waits until every process is ready, and has found the others and the database.
    pub async fn healthy(&self) {
        for node in self.nodes() {
            node.ready().await;
        }
        for node in &self.businesses {
            until("the database answers", async || node.api.try_get("/v1/bans").await.is_ok()).await;
        }
        for gateway in &self.gateways {
            gateway.metric_reaches("connect_business_streams", if self.is_single() { 1.0 } else { 2.0 }).await;
        }
    }

    pub fn api(&self) -> &Api {
        &self.businesses[0].api
    }

    /// Runs `longline bench` against both gateways. It fails if a message is lost, doubled or out of order.
    pub async fn bench(&self, arguments: &str) -> Value {
        let urls = self.gateways.each_ref().map(|gateway| gateway.url()).join(",");
        let figures = output(self.site.command(&format!("longline bench {arguments} --url {urls} --json"))).await;
        serde_json::from_str(&figures.unwrap()).unwrap()
    }
}
