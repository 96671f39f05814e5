//! Carries pushes from im-business to the gateways, at most once.

mod local;
mod nats;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;

pub use self::{
    local::LocalBus,
    nats::{NatsBus, NatsOptions},
};
use crate::GatewayId;

/// Well under the 1 MiB that a NATS server takes by default.
pub const MAX_PAYLOAD_BYTES: usize = 512 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Destination {
    Gateway(GatewayId),
    AllGateways,
}

#[async_trait]
pub trait Bus: Send + Sync {
    /// `Ok` does not mean that it arrives. Never waits for long.
    async fn publish(&self, to: Destination, payload: Bytes) -> anyhow::Result<()>;

    /// What is published to this gateway, or to all. It lasts through outages.
    async fn subscribe(&self, gateway: GatewayId) -> anyhow::Result<BoxStream<'static, Bytes>>;
}
