//! The bus inside one process.

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{StreamExt as _, stream::BoxStream};
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{Bus, Destination};
use crate::GatewayId;

#[derive(Default)]
pub struct LocalBus {
    subscribers: Mutex<Vec<(GatewayId, mpsc::Sender<Bytes>)>>,
}

#[async_trait]
impl Bus for LocalBus {
    async fn publish(&self, to: Destination, payload: Bytes) -> anyhow::Result<()> {
        for (gateway, queue) in self.subscribers.lock().iter() {
            if to == Destination::AllGateways || to == Destination::Gateway(*gateway) {
                queue.try_send(payload.clone())?;
            }
        }
        Ok(())
    }

    async fn subscribe(&self, gateway: GatewayId) -> anyhow::Result<BoxStream<'static, Bytes>> {
        let (sender, mut receiver) = mpsc::channel(1024);
        self.subscribers.lock().push((gateway, sender));
        Ok(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
    }
}
