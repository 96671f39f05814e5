//! Messages flat out, with one thing changed at a time. Every delivery is checked.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use futures_util::FutureExt as _;
use im_load::{Figures, Ledger, Pace, Writer};
use parking_lot::Mutex;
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
    let _warm_up = plain.bench(PAIRS, seconds).await;
    for (name, arguments) in [
        ("1,000 connections in pairs", PAIRS),
        ("With receipts", &format!("{PAIRS} --receipts")),
        ("Bodies of 8 KB", &format!("{PAIRS} --size 8192")),
        ("One hot conversation", "direct --connections 2 --in-flight 128"),
        ("Reports over TCP", "devices --connections 1000"),
    ] {
        report(name, &plain.bench(arguments, seconds).await);
    }
    report("`POST /v1/messages` to users who are offline", &plain.post_messages(seconds).await);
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
    for (name, recipients) in [("In pairs", 1), ("Mostly first messages", 999)] {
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

/// Takes webhooks.
struct Backend {
    url: String,
    heard: Arc<Mutex<Heard>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct Heard {
    events: HashSet<Place>,
    /// Of the first request, and of the last.
    times: Option<(Instant, Instant)>,
}

#[derive(serde::Deserialize, PartialEq, Eq, Hash)]
struct Place {
    conversation: String,
    seq: u64,
}

impl Backend {
    async fn start() -> Self {
        #[derive(serde::Deserialize)]
        struct Batch {
            events: Vec<Place>,
        }
        let (listener, heard) =
            (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Mutex<Heard>>::default());
        let (url, shared) = (format!("http://{}", listener.local_addr().unwrap()), heard.clone());
        let take = async move |axum::Json(batch): axum::Json<Batch>| {
            let (mut heard, now) = (shared.lock(), Instant::now());
            heard.events.extend(batch.events);
            heard.times.get_or_insert((now, now)).1 = now;
        };
        let server = axum::serve(listener, axum::Router::new().fallback(take));
        Self { url, heard, _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())) }
    }

    /// The rate is the webhook's. The CPU includes the logins, and working off the backlog.
    async fn hear_all(&self, cluster: &Cluster, seconds: u64) -> Figures {
        let (cpu, mut figures) = (cluster.meter.cpu(), cluster.bench(PAIRS, seconds).await);
        let acked = number(&figures, "acked");
        until("the webhook has heard everything", async || self.heard.lock().events.len() as f64 >= acked).await;
        cluster.meter.report_cpu(cpu, "message", acked as u64, &mut figures);
        let (first, last) = self.heard.lock().times.unwrap();
        figures["acked_per_second"] = Value::from(acked / (last - first).as_secs_f64());
        figures
    }
}
