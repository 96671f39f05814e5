//! What the tests of whole deployments share: real processes, and the clients that use them.

#![allow(clippy::unwrap_used)]

pub mod api;
pub mod compare;
pub mod deployment;
pub mod endurance;
pub mod faults;
pub mod load;
pub mod process;
pub mod proxy;
pub mod servers;
pub mod socket;
pub mod survey;
pub mod toxiproxy;
pub mod user;

use std::time::{Duration, Instant};

pub use api::Api;
pub use deployment::{Deployment, Node, Site, token};
pub use process::{Process, free_port};
pub use proxy::{Flow, Proxy};
pub use socket::Socket;
pub use user::User;

/// How long a test waits for something that must happen. Generous, because it only ends a test that has failed.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for a condition.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep_ms(25).await;
    }
}

pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub async fn sleep_ms(milliseconds: u64) {
    tokio::time::sleep(Duration::from_millis(milliseconds)).await;
}

/// Fit to be a database's name or a namespace.
pub fn random_name() -> String {
    format!("t{:016x}", rand::random::<u64>())
}
