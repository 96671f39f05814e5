//! The export to a JetStream stream: `NAMESPACE.events.CONVERSATION`, de-duplicated by the event's id.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_nats::jetstream::{self, message::PublishMessage, stream};
use futures_util::future::try_join_all;
use im_runtime::Runtime;

use super::feed::Item;

pub(super) struct JetStream {
    context: jetstream::Context,
    stream: stream::Config,
    prefix: String,
    /// Cleared by any failure, since NATS may have lost the stream.
    exists: AtomicBool,
}

impl JetStream {
    /// It has a connection of its own, so that it cannot delay pushes.
    pub async fn new(runtime: &Runtime) -> anyhow::Result<Self> {
        let config = runtime.owned_config();
        let prefix = format!("{}.events.", config.namespace);
        let (name, max_age) = (config.jetstream.stream.clone(), config.jetstream.max_age);
        let plain = |character: char| character.is_ascii_alphanumeric() || "-_".contains(character);
        anyhow::ensure!(name.chars().all(plain), "jetstream.stream takes letters, digits, `-` and `_`");
        let stream =
            stream::Config { name, subjects: vec![format!("{prefix}*")], max_age, ..stream::Config::default() };
        Ok(Self {
            context: jetstream::new(runtime.connect_nats().await?.client().clone()),
            stream,
            prefix,
            exists: false.into(),
        })
    }

    pub async fn publish(&self, items: &[Item]) -> anyhow::Result<()> {
        // A stream that the operator has made, with replicas and limits of their own, is left as it is.
        if !self.exists.swap(false, Relaxed) {
            self.context.get_or_create_stream(self.stream.clone()).await?;
        }
        // One at a time within a conversation: if one failed and the next got in, the retry would come after it.
        let in_order = |items| async move {
            for Item { conversation, id, json } in items as &[Item] {
                let message = PublishMessage::build().message_id(id).payload(json.clone().into());
                self.context.send_publish(format!("{}{conversation}", self.prefix), message).await?.await?;
            }
            anyhow::Ok(())
        };
        try_join_all(
            items.chunk_by(|one, next| one.conversation == next.conversation).map(in_order).collect::<Vec<_>>(),
        )
        .await?;
        self.exists.store(true, Relaxed);
        Ok(())
    }
}
