//! Connect, disconnect and read notices. They are not in the log, so they wait in memory, get one
//! try, and are lost if the endpoint or this instance is away.

use std::sync::Arc;

use im_proto::{ConversationId, UserId, internal::ConnectionNotice, now_ms};
use serde::Serialize;
use tokio::sync::mpsc;

use super::Endpoint;

const WAITING: usize = 16_384;
const PER_BATCH: usize = 200;

#[derive(Serialize)]
pub(crate) struct Notice {
    r#type: &'static str,
    at: i64,
    /// Empty for a TCP device.
    user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
}

impl Notice {
    pub fn read(user: &UserId, conversation: ConversationId, seq: u64) -> Self {
        Self {
            r#type: "read",
            at: now_ms(),
            user: user.into(),
            conversation: Some(conversation.to_string()),
            seq: Some(seq),
            device: None,
        }
    }

    pub fn connection(who: &UserId, notice: &ConnectionNotice) -> Self {
        let (user, device) =
            who.as_device().map_or_else(|| (who.into(), notice.device.clone()), |id| (String::new(), id.to_owned()));
        let r#type = if notice.connected { "connected" } else { "disconnected" };
        Self { r#type, at: now_ms(), user, device: Some(device), conversation: None, seq: None }
    }
}

pub(super) struct Notices {
    types: Vec<String>,
    queue: mpsc::Sender<Notice>,
}

impl Notices {
    /// `None` if the endpoint wants none.
    pub fn start(endpoint: Arc<Endpoint>, types: &[String]) -> Option<Arc<Self>> {
        let (queue, mut waiting) = mpsc::channel(WAITING);
        let notices = Self { types: types.to_vec(), queue };
        ["connected", "disconnected", "read"].into_iter().find(|name| notices.wants(name))?;
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, PER_BATCH).await > 0 {
                let items: Vec<_> =
                    batch.drain(..).filter_map(|notice: Notice| serde_json::to_vec(&notice).ok()).collect();
                if let Err(error) = endpoint.post_batch(items.iter().map(Vec::as_slice)).await {
                    tracing::warn!(dropped = items.len(), "cannot deliver notices: {error:#}");
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
            }
        });
        Some(notices.into())
    }

    pub fn wants(&self, name: &str) -> bool {
        self.types.iter().any(|wanted| wanted == name)
    }

    pub fn offer(&self, notice: Notice) {
        if self.wants(notice.r#type) {
            let _ = self.queue.try_send(notice);
        }
    }
}
