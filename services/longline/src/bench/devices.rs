//! Devices that send reports over TCP. Afterwards their logs are read back through the HTTP API.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Context as _, bail, ensure};
use bytes::BytesMut;
use clap::Args;
use futures_util::{FutureExt as _, StreamExt as _, TryStreamExt as _, stream};
use im_auth::signature::{device_login_text, sign_hex};
use im_core::codec::device::{Frame, MAX_BODY_BYTES, kind};
use im_load::{Figures, Ledger, Streams, Writer, progress};
use im_proto::{
    device::{self, Version},
    now_ms,
};
use im_runtime::Config;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    net::TcpStream,
    sync::{mpsc, oneshot},
};

use super::Load;

#[derive(Args)]
pub(crate) struct Devices {
    #[command(flatten)]
    pub load: Load,
    /// The HTTP API, which registers the devices. Without it, the `longline dev` that runs in this folder
    #[arg(long)]
    api_url: Option<String>,
    /// Of the device protocol: 1 is JSON, 2 is Protobuf
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=2))]
    protocol: u32,
}

struct Api<'a>(reqwest::Client, String, &'a Config);

impl Api<'_> {
    async fn call(&self, path: &str, body: Option<Value>) -> anyhow::Result<Value> {
        let url = format!("{}/v1/devices{path}", self.1.trim_end_matches('/'));
        let request = body.map_or_else(|| self.0.get(&url), |body| self.0.post(&url).json(&body));
        Ok(request.bearer_auth(self.2.api_key.expose()).send().await?.error_for_status()?.json().await?)
    }
}

impl Devices {
    pub async fn run(&self, config: &Config) -> anyhow::Result<Figures> {
        im_runtime::raise_file_limit();
        let (setup, version) = (&self.load.setup, Version::from_number(self.protocol).context("no such version")?);
        let api_url =
            self.api_url.clone().map_or_else(|| crate::dev::addresses_in_use(config).map(|dev| dev.api_url), Ok)?;
        let addresses =
            if setup.url.is_empty() { vec![crate::dev::addresses_in_use(config)?.tcp] } else { setup.url.clone() };
        let api = Api(reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(30)).build()?, api_url, config);
        let (ledger, prefix) = (Arc::new(Ledger::default()), format!("bench-{:08x}-", rand::random::<u32>()));

        let bar = progress("connecting", setup.connections.into());
        let connect = async |index: usize| {
            let id = format!("{prefix}{index}");
            let registered = api.call("", Some(json!({ "id": id }))).await?;
            let address = addresses[index % addresses.len()].trim_start_matches("tcp://");
            let link = Link::open(address, &id, registered["secret"].as_str().unwrap_or_default(), version).await?;
            bar.inc(1);
            anyhow::Ok(link.into_writer(index, ledger.clone(), self.load.size))
        };
        let writers = stream::iter(0..setup.connections as usize).map(connect).buffered(64).try_collect().await?;
        bar.finish_and_clear();
        let mut figures = self.load.drive(&ledger, writers).await?;

        // A report has been delivered when it can be read back.
        ledger.expected.store(ledger.acked.load(Relaxed), Relaxed);
        let read_back = async |index| {
            let (mut cursor, mut streams) = (String::new(), Streams::default());
            loop {
                let page =
                    api.call(&format!("/{prefix}{index}/reports?limit=500&raw=true&cursor={cursor}"), None).await?;
                for report in page["reports"].as_array().into_iter().flatten() {
                    let raw = im_proto::json::base64::deserialize(&report["raw"])?;
                    ledger.received(
                        String::from_utf8_lossy(
                            &version.decode::<device::Report>(raw).map_err(anyhow::Error::msg)?.data,
                        )
                        .trim_matches('"'),
                        &mut streams,
                    );
                }
                cursor = page["next"].as_str().unwrap_or_default().to_owned();
                if cursor.is_empty() {
                    return anyhow::Ok(());
                }
            }
        };
        stream::iter(0..setup.connections).map(Ok).try_for_each_concurrent(8, read_back).await?;
        figures.retain(|name, _| !name.starts_with("deliver"));
        figures.extend(ledger.figures());
        figures.extend([("mode".into(), "devices".into()), ("connections".into(), setup.connections.into())]);
        Ok(figures)
    }
}

struct Link {
    socket: TcpStream,
    input: BytesMut,
    version: Version,
}

type Report = (u64, Vec<u8>, oneshot::Sender<Result<(), String>>);

impl Link {
    async fn open(address: &str, id: &str, secret: &str, version: Version) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
        socket.set_nodelay(true)?;
        let (mut link, timestamp) = (Self { socket, input: BytesMut::new(), version }, now_ms());
        let login = device::Login {
            device_id: id.to_owned(),
            timestamp,
            signature: sign_hex(secret, &device_login_text(id, timestamp)),
        };
        link.write(kind::LOGIN, 1, version.encode(&login)).await?;
        let answer = link.read().await?;
        ensure!(answer.kind == kind::ACK, "a device could not log in: {}", link.error(&answer));
        Ok(link)
    }

    fn into_writer(self, sender: usize, ledger: Arc<Ledger>, size: usize) -> Writer {
        let ((reports, queue), version, mut number) = (mpsc::unbounded_channel(), self.version, 0);
        tokio::spawn(self.serve(queue));
        Box::new(move |due| {
            let (data, ledger) = (format!("\"{}\"", ledger.compose(sender, number, due, size)).into(), ledger.clone());
            let (answer, outcome) = oneshot::channel();
            number += 1;
            let _ = reports.send((
                number,
                version.encode(&device::Report { boot_id: "bench".into(), timestamp: now_ms(), data, priority: 0 }),
                answer,
            ));
            outcome
                .map(move |outcome| {
                    ledger.answered(outcome.unwrap_or_else(|_| Err("the connection ended".into())), due, 0)
                })
                .boxed()
        })
    }

    async fn serve(mut self, mut queue: mpsc::UnboundedReceiver<Report>) -> anyhow::Result<()> {
        let (mut unacked, mut accepting) = (HashMap::new(), true);
        while accepting || !unacked.is_empty() {
            tokio::select! {
                report = queue.recv(), if accepting => match report {
                    Some((id, body, answer)) => {
                        unacked.insert(id, answer);
                        self.write(kind::REPORT, id, body).await?;
                    }
                    None => accepting = false,
                },
                frame = self.read() => match frame? {
                    Frame { kind: kind::HEARTBEAT, .. } => self.write(kind::ACK, 0, Vec::new()).await?,
                    frame => {
                        let outcome = if frame.kind == kind::ACK { Ok(()) } else { Err(self.error(&frame)) };
                        unacked.remove(&frame.request_id).map(|answer| answer.send(outcome));
                    }
                },
            }
        }
        Ok(())
    }

    async fn write(&mut self, kind: u8, request_id: u64, body: Vec<u8>) -> std::io::Result<()> {
        let mut bytes = Vec::new();
        Frame { version: self.version as u8, kind, request_id, body: body.into() }.encode(&mut bytes);
        self.socket.write_all(&bytes).await
    }

    async fn read(&mut self) -> anyhow::Result<Frame> {
        loop {
            match Frame::decode(&mut self.input, MAX_BODY_BYTES) {
                Ok(Some(frame)) => return Ok(frame),
                Ok(None) => {
                    self.input.reserve(1024);
                    ensure!(self.socket.read_buf(&mut self.input).await? > 0, "the server closed the connection");
                }
                Err(_) => bail!("this is not Longline's port for devices"),
            }
        }
    }

    fn error(&self, frame: &Frame) -> String {
        self.version.decode(frame.body.clone()).map_or_else(|why| why, |error: device::Error| error.message)
    }
}
