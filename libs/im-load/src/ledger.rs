//! What was sent, acked and delivered, and how late.
//!
//! A message's text says which one it is in its stream, and when it was due. Latency counts from
//! then, so a stall in the server or the load generator is not hidden.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use hdrhistogram::Histogram;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Figures, figures, rounded};

pub struct Ledger {
    origin: Instant,
    pub sent: AtomicU64,
    pub acked: AtomicU64,
    pub failed: AtomicU64,
    /// Deliveries that the acks have promised.
    pub expected: AtomicU64,
    pub delivered: AtomicU64,
    pub disconnects: AtomicU64,
    /// Receipts that have been sent, and not yet confirmed.
    pub open_receipts: AtomicU64,
    doubled: AtomicU64,
    out_of_order: AtomicU64,
    ack_micros: Mutex<Histogram<u64>>,
    delivery_micros: Mutex<Histogram<u64>>,
}

/// What one receiver has had from each sender: the next number, and those that were passed over.
#[derive(Default)]
pub struct Streams(HashMap<u64, (u64, BTreeSet<u64>)>);

impl Default for Ledger {
    fn default() -> Self {
        let histogram = || Mutex::new(Histogram::new_with_max(3_600_000_000, 3).expect("the bounds are valid"));
        let [sent, acked, failed, expected, delivered, disconnects, open_receipts, doubled, out_of_order] =
            Default::default();
        let (origin, ack_micros, delivery_micros) = (Instant::now(), histogram(), histogram());
        Self {
            origin,
            sent,
            acked,
            failed,
            expected,
            delivered,
            disconnects,
            open_receipts,
            doubled,
            out_of_order,
            ack_micros,
            delivery_micros,
        }
    }
}

impl Ledger {
    /// The text of message `number` from `sender` in one conversation.
    pub fn compose(&self, sender: usize, number: u64, due: Instant, size: usize) -> String {
        self.sent.fetch_add(1, Relaxed);
        let mut text = format!("{sender} {number} {} ", (due - self.origin).as_micros());
        // Random, so that compression anywhere on the way gains what it would on real text.
        let mut noise = vec![0_u8; size.saturating_sub(text.len())];
        rand::fill(&mut noise[..]);
        text.extend(noise.into_iter().map(|byte| char::from(b'a' + byte % 26)));
        text
    }

    pub fn answered<T, E: std::fmt::Display>(&self, outcome: Result<T, E>, due: Instant, receivers: u64) {
        match outcome {
            Ok(_) => {
                self.expected.fetch_add(receivers, Relaxed);
                self.acked.fetch_add(1, Relaxed);
                self.ack_micros.lock().saturating_record(due.elapsed().as_micros() as u64);
            }
            Err(error) if self.failed.fetch_add(1, Relaxed) == 0 => eprintln!("a send failed: {error}"),
            Err(_) => {}
        }
    }

    pub fn received(&self, text: &str, streams: &mut Streams) {
        let mut fields = text.split(' ').map_while(|field| field.parse::<u64>().ok());
        let (Some(sender), Some(number), Some(due)) = (fields.next(), fields.next(), fields.next()) else { return };
        let (next, passed_over) = streams.0.entry(sender).or_default();
        if number >= *next {
            passed_over.extend(*next..number);
            *next = number + 1;
        } else if passed_over.remove(&number) {
            self.out_of_order.fetch_add(1, Relaxed);
        } else {
            self.doubled.fetch_add(1, Relaxed);
            return;
        }
        self.delivered.fetch_add(1, Relaxed);
        self.delivery_micros.lock().saturating_record((self.origin.elapsed().as_micros() as u64).saturating_sub(due));
    }

    /// Waits until every send is answered and every ack's message has arrived, or nothing moves any more.
    pub async fn settle(&self) {
        let counts = || {
            [&self.sent, &self.acked, &self.failed, &self.expected, &self.delivered, &self.open_receipts]
                .map(|count| count.load(Relaxed))
        };
        let (mut last, mut moved_at) = (counts(), Instant::now());
        while moved_at.elapsed() < Duration::from_secs(20) {
            let now @ [sent, acked, failed, expected, delivered, open_receipts] = counts();
            if acked + failed == sent && delivered >= expected && open_receipts == 0 {
                return;
            } else if now != last {
                (last, moved_at) = (now, Instant::now());
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub fn figures(&self) -> Figures {
        let [sent, acked, delivered] = [&self.sent, &self.acked, &self.delivered].map(|count| count.load(Relaxed));
        figures(json!({
            "sent": sent,
            "acked": acked,
            "failed": sent - acked,
            "delivered": delivered,
            "lost": self.expected.load(Relaxed).saturating_sub(delivered),
            "doubled": self.doubled.load(Relaxed),
            "out_of_order": self.out_of_order.load(Relaxed),
            "disconnects": self.disconnects.load(Relaxed),
        }))
    }

    pub fn rates(&self, elapsed: Duration) -> Figures {
        let per_second = |count: &AtomicU64| (count.load(Relaxed) as f64 / elapsed.as_secs_f64()).round();
        figures(json!({
            "seconds": rounded(elapsed.as_secs_f64()),
            "acked_per_second": per_second(&self.acked),
            "delivered_per_second": per_second(&self.delivered),
            "ack_ms": percentiles(&self.ack_micros.lock()),
            "delivery_ms": percentiles(&self.delivery_micros.lock()),
        }))
    }
}

fn percentiles(micros: &Histogram<u64>) -> Value {
    let at = |quantile| rounded(micros.value_at_quantile(quantile) as f64 / 1000.0);
    json!({ "p50": at(0.5), "p95": at(0.95), "p99": at(0.99), "max": at(1.0) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_fault_is_counted() {
        let (ledger, mut streams) = (Ledger::default(), Streams::default());
        let texts: Vec<_> = (0..5).map(|number| ledger.compose(7, number, Instant::now(), 128)).collect();
        texts.iter().for_each(|_| ledger.answered(Ok::<_, String>(()), Instant::now(), 1));
        [0, 2, 1, 1, 4].into_iter().for_each(|number| ledger.received(&texts[number], &mut streams));
        let figures = ledger.figures();
        assert_eq!(texts[0].len(), 128);
        assert_eq!(["delivered", "lost", "doubled", "out_of_order"].map(|name| figures[name].clone()), [4, 1, 1, 1]);
    }
}
