//! A device that sends reports over TCP, and sends them again until they are acked.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::BytesMut;
use im_auth::signature::{device_login_text, sign_hex};
use im_core::codec::device::{Frame, MAX_BODY_BYTES, kind};
use im_proto::{ConversationId, now_ms};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    net::TcpStream,
};

use super::workload::Shared;
use crate::{Api, sleep_ms};

const AT_ONCE: usize = 4;
const PATIENCE: Duration = Duration::from_secs(3);

struct Reporter {
    id: String,
    secret: String,
    shared: Arc<Shared>,
    /// By their place in the history, which is also their request id.
    unacked: BTreeMap<u64, String>,
}

/// Gives the device's life, which never ends.
pub(super) async fn register(
    api: Api,
    number: usize,
    ports: [u16; 2],
    shared: Arc<Shared>,
) -> impl Future<Output = ()> {
    let id = format!("device-{number}");
    let secret = api.post("/v1/devices", json!({ "id": id })).await["secret"].as_str().unwrap().to_owned();
    shared.history.lock().logs.insert(ConversationId::device(&id).to_string(), Default::default());
    let mut reporter = Reporter { id, secret, shared, unacked: BTreeMap::new() };
    async move {
        for port in ports.iter().cycle().skip(number) {
            reporter.report(*port).await;
            sleep_ms(200).await;
        }
    }
}

impl Reporter {
    /// Returns when the connection fails.
    async fn report(&mut self, port: u16) -> Option<()> {
        let (mut link, timestamp) =
            (Link(TcpStream::connect(("127.0.0.1", port)).await.ok()?, BytesMut::new()), now_ms());
        let signature = sign_hex(&self.secret, &device_login_text(&self.id, timestamp));
        link.write(kind::LOGIN, 1, json!({ "device_id": self.id, "timestamp": timestamp, "signature": signature }))
            .await?;
        link.read().await.filter(|(frame, _)| frame.kind == kind::ACK)?;
        let log = ConversationId::device(&self.id).to_string();
        loop {
            sleep_ms(100).await;
            if self.unacked.is_empty() {
                self.shared.until_running(true).await;
                let new = (0..AT_ONCE).map(|_| self.shared.sent(&log, None, None));
                self.unacked.extend(new.map(|(place, text)| (place as u64 + 1, text)));
            }
            for (id, text) in &self.unacked {
                link.write(kind::REPORT, *id, json!({ "boot_id": "boot", "timestamp": 0, "data": text })).await?;
            }
            for _ in 0..self.unacked.len() {
                let (Frame { kind, request_id, .. }, body) =
                    link.read().await.filter(|(frame, _)| frame.request_id > 0)?;
                if kind == kind::ACK {
                    self.unacked.remove(&request_id)?;
                    self.shared.answered(request_id as usize - 1, body["seq"].as_u64());
                } else {
                    self.shared.history.lock().retry_after_ms.push(body["retry_after_ms"].as_u64().unwrap_or(0) as u32);
                }
            }
        }
    }
}

struct Link(TcpStream, BytesMut);

impl Link {
    async fn write(&mut self, kind: u8, request_id: u64, body: Value) -> Option<()> {
        let mut bytes = Vec::new();
        Frame { version: 1, kind, request_id, body: body.to_string().into() }.encode(&mut bytes);
        self.0.write_all(&bytes).await.ok()
    }

    async fn read(&mut self) -> Option<(Frame, Value)> {
        loop {
            if let Some(frame) = Frame::decode(&mut self.1, MAX_BODY_BYTES).ok()? {
                return serde_json::from_slice(&frame.body).ok().map(|body| (frame, body));
            }
            tokio::time::timeout(PATIENCE, self.0.read_buf(&mut self.1)).await.ok()?.ok().filter(|size| *size > 0)?;
        }
    }
}
