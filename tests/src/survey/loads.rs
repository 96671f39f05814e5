//! Messages flat out, with one thing changed at a time. Every delivery is checked.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::FutureExt as _;
use im_load::{Figures, Ledger, Pace, Writer};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{Cluster, EXEMPT};
use crate::{
    Site,
    compare::works::number,
    deployment::SECRET,
    free_port,
    process::output,
    random_name,
    servers::{Private, Urls, postgres_url},
    toxiproxy::Toxiproxy,
    until,
};

const PAIRS: &str = "direct --connections 1000";

pub(super) async fn run_all(servers: &Private, seconds: u64) {
    let site = |toml: &str| Site::new(servers.urls(), &format!("{EXEMPT}{toml}"));
    let pairs = async |name: &str, site: Site, instances| {
        report(name, &Cluster::start(servers, site, instances).await.bench(PAIRS, seconds).await);
    };
    println!("| Load | CPU µs a message | Messages a second |\n|---|--:|--:|");
    let plain = Cluster::start(servers, site(""), 1).await;
    for (name, arguments) in [
        ("1,000 connections in pairs", PAIRS),
        ("With receipts", &format!("{PAIRS} --receipts")),
        ("Bodies of 8 KB", &format!("{PAIRS} --size 8192")),
        ("One hot conversation", "direct --connections 2 --in-flight 128"),
        ("Reports over TCP", "devices --connections 1000"),
    ] {
        report(name, &plain.bench(arguments, seconds).await);
    }
    report("`POST /v1/messages`, 1,000 at once", &plain.post_messages(seconds).await);
    drop(plain);

    let secure = site("[connect]\ntls_cert_file = 'tls.crt'\ntls_key_file = 'tls.key'");
    secure.certify();
    pairs("TLS", secure, 1).await;
    for ratio in [0.001, 1.0] {
        let tracing = format!("[tracing]\nendpoint = 'http://127.0.0.1:{}'\nsample_ratio = {ratio:?}", free_port());
        pairs(&format!("Tracing {}%, the collector away", ratio * 100.0), site(&tracing), 1).await;
    }
    pairs("Three im-business", site(""), 3).await;

    let toxiproxy = Toxiproxy::start().await;
    let link = toxiproxy.link_to(servers.postgres.port).await;
    for stream in ["upstream", "downstream"] {
        link.poison(stream, "latency", json!({ "latency": 1 })).await;
    }
    pairs("The database 2 ms away", Site::new(Urls { database: postgres_url(link.port), ..servers.urls() }, EXEMPT), 1)
        .await;

    for (name, kind) in
        [("A webhook for every event", "events"), ("A webhook for mobile push, of every message", "push")]
    {
        let backend = Backend::start().await;
        let webhook = format!("[[webhooks]]\nurl = '{}'\nsecret = '{SECRET}'\ntypes = ['{kind}']", backend.url);
        report(name, &backend.hear_all(&Cluster::start(servers, site(&webhook), 1).await, seconds).await);
    }
    many_conversations(&Cluster::start(servers, site(""), 1).await, seconds, "").await;
}

pub(super) async fn many_conversations(cluster: &Cluster, seconds: u64, note: &str) {
    for (name, recipients) in [("To one other", 1), ("To any other", 999)] {
        report(&format!("{name}{note}"), &cluster.bench(&format!("{PAIRS} --recipients {recipients}"), seconds).await);
    }
}

fn report(name: &str, figures: &Figures) {
    eprintln!("{}", json!(figures));
    println!("| {name} | {:.0} | {:.0} |", number(figures, "cpu_us_per_message"), number(figures, "acked_per_second"));
}

impl Cluster {
    async fn bench(&self, arguments: &str, seconds: u64) -> Figures {
        let (certificate, gateway) = (self.site.path("tls.crt"), &self.gateway);
        let address = match arguments.starts_with("devices") {
            true => format!("127.0.0.1:{} --api-url http://127.0.0.1:{}", gateway.tcp, self.businesses[0].api.port),
            false if certificate.exists() => gateway.url().replace("ws:", "wss:"),
            false => gateway.url(),
        };
        let pids = Vec::from_iter(self.meter.pids().iter().map(u32::to_string)).join(",");
        let line = format!("longline bench {arguments} --seconds {seconds} --pids {pids} --json --url {address}");
        let mut command = self.site.command(&line);
        command.env("SSL_CERT_FILE", certificate);
        serde_json::from_str(&output(command).await.unwrap()).unwrap()
    }

    /// To users who are offline.
    async fn post_messages(&self, seconds: u64) -> Figures {
        let (client, ledger) = (reqwest::Client::builder().no_proxy().build().unwrap(), Arc::<Ledger>::default());
        let url = format!("http://127.0.0.1:{}/v1/messages", self.businesses[0].api.port);
        let writer = |sender| -> Writer {
            let (client, url, ledger, user) = (client.clone(), url.clone(), ledger.clone(), random_name());
            Box::new(move |due| {
                let body = json!({ "from": user, "to": format!("{user}'s friend"), "text": ledger.compose(sender, 0, due, 128) });
                let (request, ledger) = (client.post(&url).bearer_auth(SECRET).json(&body), ledger.clone());
                let ack = async { request.send().await?.error_for_status()?.bytes().await };
                ack.map(move |outcome| ledger.answered(outcome, due, 0)).boxed()
            })
        };
        let pace = Pace { rate: 0, in_flight: 1, seconds };
        let figures = pace.drive((0..1_000).map(writer).collect(), &ledger, &self.meter).await.unwrap();
        assert_eq!(ledger.failed.load(Relaxed), 0);
        figures
    }
}

/// Takes webhooks, and counts what is in them.
struct Backend {
    url: String,
    heard: Arc<AtomicU64>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Backend {
    async fn start() -> Self {
        #[derive(serde::Deserialize)]
        struct Batch {
            events: Vec<serde::de::IgnoredAny>,
        }
        let (listener, heard) =
            (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<AtomicU64>::default());
        let (url, count) = (format!("http://{}", listener.local_addr().unwrap()), heard.clone());
        let take = async move |batch: axum::Json<Batch>| _ = count.fetch_add(batch.events.len() as u64, Relaxed);
        let server = axum::serve(listener, axum::Router::new().fallback(take));
        Self { url, heard, _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())) }
    }

    /// The figures include working off the backlog that the load leaves.
    async fn hear_all(&self, cluster: &Cluster, seconds: u64) -> Figures {
        let mut figures = cluster.bench(PAIRS, seconds).await;
        let (acked, cpu, ended) =
            (number(&figures, "acked"), || cluster.meter.cpu().iter().sum::<Duration>(), Instant::now());
        let before = cpu();
        until("the webhook has heard everything", async || self.heard.load(Relaxed) as f64 >= acked).await;
        let micros = number(&figures, "cpu_us_per_message") + (cpu() - before).as_secs_f64() * 1e6 / acked;
        figures["acked_per_second"] =
            Value::from(acked / (number(&figures, "seconds") + ended.elapsed().as_secs_f64()));
        figures["cpu_us_per_message"] = micros.into();
        figures
    }
}
