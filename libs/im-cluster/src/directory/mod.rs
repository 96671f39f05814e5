//! Who is connected where, and the news that gateways share: presence, and usage of the limits.
//!
//! A route counts only while its gateway's lease lives. A gateway that is unsure whether a call went
//! through takes a new lease and registers everything again, so nothing that it sent under the old
//! one can matter for long.

mod memory;
mod redis;

use std::{fmt, str::FromStr, time::Duration};

use async_trait::async_trait;
use im_proto::{
    UserId,
    internal::{GatewayStatus, Report},
};

pub use self::{
    memory::MemoryDirectory,
    redis::{RedisDirectory, RedisOptions},
};
use crate::GatewayId;

#[async_trait]
pub trait Directory: Send + Sync {
    /// All that one gateway has to tell and to hear, as one atomic step. Also renews its lease, and
    /// clears up after gateways whose leases have ended. `None` if its own has.
    async fn exchange(&self, update: &Update) -> anyhow::Result<Option<News>>;

    /// For each user, the gateways to push to. May include one that has just died.
    async fn gateways_of(&self, users: &[&str]) -> anyhow::Result<Vec<Vec<GatewayId>>>;

    async fn locate(&self, users: &[&str]) -> anyhow::Result<Vec<Whereabouts>>;

    /// Those whose leases live.
    async fn gateways(&self) -> anyhow::Result<Vec<(GatewayId, GatewayStatus)>>;

    /// Marks the namespace as this database's for a while. `false` if it is another's.
    async fn claim(&self, database: &str, period: Duration) -> anyhow::Result<bool>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Lease {
    pub gateway: GatewayId,
    pub epoch: u32,
}

#[derive(Debug, Clone)]
pub struct Update {
    pub lease: Lease,
    /// From now. Zero gives the lease up.
    pub lease_time: Duration,
    /// [`News::cursor`] of the exchange before. `None` starts the lease.
    pub cursor: Option<String>,
    /// How long a user without connections still counts as online.
    pub grace: Duration,
    pub max_devices: u32,
    /// Applied in this order.
    pub leaves: Vec<(UserId, u64)>,
    pub joins: Vec<Join>,
    pub report: Option<Report>,
    pub status: Option<GatewayStatus>,
}

#[derive(Debug, Clone)]
pub struct Join {
    pub user: UserId,
    pub device: String,
    pub connection: u64,
    pub since: i64,
    /// Logged in before, under another lease or none. It is not refused for the number of devices,
    /// and yields to a newer connection of its device.
    pub again: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Joined,
    /// Joined in the place of this connection.
    Replaced(u64),
    /// The device has a newer connection.
    Superseded,
    TooManyDevices,
}

#[derive(Debug, Clone, Default)]
pub struct News {
    pub cursor: String,
    /// One for each join.
    pub verdicts: Vec<Verdict>,
    /// From the other gateways.
    pub reports: Vec<(GatewayId, Report)>,
    /// In order: who came online, and who went offline having last been seen then.
    pub presence: Vec<(String, Option<i64>)>,
    /// Those who went offline in this exchange. Only one gateway is told, and it has that stored.
    pub departed: Vec<(String, i64)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Whereabouts {
    pub routes: Vec<Route>,
    /// When the last connection ended, while that is within the grace.
    pub left_at: Option<i64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    pub lease: Lease,
    pub connection: u64,
    pub since: i64,
    pub device: String,
}

impl fmt::Display for Lease {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}.{}", self.gateway, self.epoch)
    }
}

impl FromStr for Lease {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let (gateway, epoch) = text.split_once('.').unwrap_or_default();
        Ok(Self { gateway: GatewayId(u64::from_str_radix(gateway, 16)?), epoch: epoch.parse()? })
    }
}
