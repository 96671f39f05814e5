//! What an export sends for a range of events.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use futures_util::{StreamExt as _, stream};
use im_chat::{
    Read,
    read::export::{Exported, Range, Recipient, Unnoticed},
};
use im_proto::{ConversationId, v1::Event};
use serde::Serialize;

use super::{Export, Sink};
use crate::Service;

/// Under the 100 KB that web frameworks take by default, unless one event alone is larger.
const BATCH_BYTES: usize = 96 * 1024;
/// After this many tries of one request its events are read again, so that a recalled body does not linger.
const TRIES: u32 = 5;
const MAX_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Feed {
    Events,
    /// For mobile push: messages, with those who have not noticed them.
    Push,
}

impl Feed {
    /// How long after its commit an event is looked at.
    pub fn delay(self) -> Duration {
        if self == Self::Push { Duration::from_secs(5) } else { Duration::ZERO }
    }
}

pub(super) struct Item {
    pub conversation: ConversationId,
    pub id: String,
    pub json: Vec<u8>,
}

#[derive(Serialize)]
struct WithKind<'a> {
    #[serde(flatten)]
    event: &'a Event,
    group_kind: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "push")]
struct Push<'a> {
    conversation: &'a str,
    seq: u64,
    message: WithKind<'a>,
    recipients: &'a [Recipient],
}

impl Export {
    /// Sends the start of each range, and returns how far each got. After a failure all of it is sent again.
    pub(super) async fn deliver(
        &self,
        service: &Service,
        ranges: Vec<Range>,
    ) -> anyhow::Result<Vec<(ConversationId, u64)>> {
        let mut loaded = stream::iter(ranges).map(|range| {
            let events = service.read::<Exported>(Read::Export(range.clone()));
            async move { (range, events.await) }
        });
        let (mut loaded, mut batch, mut delivered) =
            ((&mut loaded).buffered(200), Batch { export: self, service, items: Vec::new(), bytes: 0 }, Vec::new());
        while let Some((range, exported)) = loaded.next().await {
            let Exported { kind, events, through } = exported?;
            let conversation = range.conversation;
            delivered.push((conversation, through));
            if !self.kinds.is_empty() && !self.kinds.contains(&kind) {
                continue;
            }
            if self.feed == Feed::Events {
                let wanted = |event: &&Event| {
                    self.types
                        .iter()
                        .any(|name| name == "events" || event.kind().is_some_and(|kind| kind.name() == name))
                };
                for event in events.iter().filter(wanted) {
                    batch.add(conversation, event, &WithKind { event, group_kind: &kind }).await?;
                }
                continue;
            }
            let mut after = events.iter().any(|event| event.message().is_some()).then(String::new);
            while let Some(user) = after {
                let page: Unnoticed =
                    service.read(Read::Unnoticed(Range { last: through, ..range.clone() }, user)).await?;
                for (event, recipients) in &page.messages {
                    let push = Push {
                        conversation: &event.conversation,
                        seq: event.seq,
                        message: WithKind { event, group_kind: &kind },
                        recipients,
                    };
                    batch.add(conversation, event, &push).await?;
                }
                after = page.next;
            }
        }
        batch.flush().await?;
        Ok(delivered)
    }

    pub(super) async fn back_off(&self, service: &Service, error: &anyhow::Error) {
        service.metrics.failures.with("export").inc();
        tracing::warn!(export = self.name, "cannot deliver: {error:#}");
        let backoff =
            (Duration::from_millis(250) * 2_u32.pow(self.failures.fetch_add(1, Relaxed).min(8))).min(MAX_BACKOFF);
        tokio::time::sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
    }
}

struct Batch<'a> {
    export: &'a Export,
    service: &'a Service,
    items: Vec<Item>,
    bytes: usize,
}

impl Batch<'_> {
    async fn add(&mut self, conversation: ConversationId, event: &Event, item: &impl Serialize) -> anyhow::Result<()> {
        let json = serde_json::to_vec(item)?;
        if self.bytes + json.len() > BATCH_BYTES {
            self.flush().await?;
        }
        self.bytes += json.len() + 1;
        self.items.push(Item { conversation, id: event.id.clone(), json });
        Ok(())
    }

    /// Tries again by itself: a round of many requests would never get through an endpoint that fails now and then.
    async fn flush(&mut self) -> anyhow::Result<()> {
        let mut tries = 1;
        while !self.items.is_empty() {
            let sent = match &self.export.sink {
                Sink::Webhook(endpoint) => endpoint.post_batch(self.items.iter().map(|item| &item.json[..])).await,
                Sink::JetStream(stream) => stream.publish(&self.items).await,
            };
            match sent {
                Ok(()) => {
                    (self.items, self.bytes) = (Vec::new(), 0);
                    self.export.failures.store(0, Relaxed);
                }
                Err(error) if tries == TRIES => return Err(error),
                Err(error) => self.export.back_off(self.service, &error).await,
            }
            tries += 1;
        }
        Ok(())
    }
}
