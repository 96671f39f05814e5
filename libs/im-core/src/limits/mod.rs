//! Limits. Each decides from what this gateway knows, so no socket waits for Redis. Gateways tell
//! each other what they counted a few times a second, and count what they hear as their own.

mod budgets;
mod gate;
mod meter;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::{
    budgets::{Budgets, Pace},
    gate::{Gate, Ticket},
    meter::{Meter, Rate},
};
use crate::address::Network;

/// The `[limits]` section of the configuration.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub exempt: Vec<Network>,
    #[serde(with = "humantime_serde")]
    pub login_timeout: Duration,
    pub devices_per_user: u32,
    /// 0 for what the file limit allows.
    pub gateway_connections: u32,
    pub cluster_connections: u32,

    pub address_connections: u32,
    pub address_connections_per_minute: u32,
    pub address_messages_per_second: u32,
    pub address_bytes_per_second: u32,
    pub address_counts_logged_in: bool,

    pub user_requests_per_second: u32,
    pub user_request_burst: u32,
    pub user_bytes_per_second: u32,
    #[serde(with = "humantime_serde")]
    pub throttle_after: Duration,
    #[serde(with = "humantime_serde")]
    pub max_throttle: Duration,

    pub max_request_bytes: u32,

    pub failed_logins: u32,
    #[serde(with = "humantime_serde")]
    pub login_lock: Duration,

    pub slow_above_bytes: usize,
    pub well_below_bytes: usize,
    #[serde(with = "humantime_serde")]
    pub slow_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            exempt: Vec::new(),
            login_timeout: Duration::from_secs(10),
            devices_per_user: 5,
            gateway_connections: 0,
            cluster_connections: 1_000_000,
            address_connections: 1_000,
            address_connections_per_minute: 6_000,
            address_messages_per_second: 10_000,
            address_bytes_per_second: 100 * 1024,
            address_counts_logged_in: false,
            user_requests_per_second: 200,
            user_request_burst: 2_000,
            user_bytes_per_second: 100 * 1024,
            throttle_after: Duration::from_secs(10),
            max_throttle: Duration::from_secs(60),
            max_request_bytes: 40 * 1024,
            failed_logins: 50,
            login_lock: Duration::from_secs(60),
            slow_above_bytes: 128 * 1024,
            well_below_bytes: 32 * 1024,
            slow_timeout: Duration::from_secs(30),
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), String> {
        let counts = [
            ("devices_per_user", self.devices_per_user),
            ("cluster_connections", self.cluster_connections),
            ("address_connections", self.address_connections),
            ("address_connections_per_minute", self.address_connections_per_minute),
            ("address_messages_per_second", self.address_messages_per_second),
            ("address_bytes_per_second", self.address_bytes_per_second),
            ("user_requests_per_second", self.user_requests_per_second),
            ("user_request_burst", self.user_request_burst),
            ("user_bytes_per_second", self.user_bytes_per_second),
            ("failed_logins", self.failed_logins),
            ("login_timeout", im_proto::millis(self.login_timeout)),
            ("slow_timeout", im_proto::millis(self.slow_timeout)),
        ];
        if let Some((key, _)) = counts.iter().find(|(_, count)| *count == 0) {
            return Err(format!("limits.{key} must be above 0"));
        }
        if !(1024..=256 * 1024).contains(&self.max_request_bytes) {
            return Err("limits.max_request_bytes must be from 1024 to 262144".into());
        }
        if !(1..self.slow_above_bytes).contains(&self.well_below_bytes) {
            return Err("limits.well_below_bytes must be above 0 and below limits.slow_above_bytes".into());
        }
        Ok(())
    }
}
