//! Closing every connection, gently.

use std::time::{Duration, Instant};

use im_proto::v1::{Close, CloseReason};

use crate::gateway::Gateway;

const STEP: Duration = Duration::from_millis(20);
/// The pace at which the other gateways are asked to take clients over.
const PER_SECOND: f64 = 2_000.0;

/// Connections go in waves. Each stops being read, gets its answers, and is told when to come back.
pub(crate) async fn close_all(gateway: &Gateway) {
    let settings = gateway.runtime.config().drain.clone();
    let mut waiting = gateway.links();
    let window =
        Duration::from_secs_f64(waiting.len() as f64 / PER_SECOND).min((settings.timeout - settings.in_flight) / 2);
    let wave = (waiting.len() as f64 * STEP.div_duration_f64(window.max(STEP))).ceil() as usize;
    let spread = window.clamp(Duration::from_millis(500), Duration::from_secs(3));
    let mut finishing = Vec::new();
    while !waiting.is_empty() || !finishing.is_empty() {
        let now = Instant::now();
        for link in waiting.drain(waiting.len().saturating_sub(wave)..) {
            link.update(|state| state.draining = true);
            finishing.push((link, now + settings.in_flight));
        }
        tokio::time::sleep(STEP).await;
        for (link, _) in
            finishing.extract_if(.., |(link, deadline)| link.state.lock().in_flight == 0 || now >= *deadline)
        {
            link.close(shutting_down().retry_after(spread.mul_f64(rand::random())));
        }
    }
    while gateway.gate.lock().connections() > 0 {
        tokio::time::sleep(STEP).await;
    }
}

pub(crate) fn shutting_down() -> Close {
    Close::new(CloseReason::ShuttingDown, "this gateway is stopping")
}
