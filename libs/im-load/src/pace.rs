//! Sending, flat out or at a set rate.

use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use futures_util::{StreamExt as _, future::BoxFuture, stream::FuturesUnordered};

use crate::{Figures, Ledger, Meter, progress};

/// Sends a message that was due at the given time. The future ends with its answer.
pub type Writer = Box<dyn FnMut(Instant) -> BoxFuture<'static, ()> + Send>;

#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// Messages a second, from all writers together. 0 is flat out.
    pub rate: u32,
    /// Flat out, how many unanswered messages each writer keeps. At a rate, how many it sends in a row.
    pub in_flight: u32,
    pub seconds: u64,
}

impl Pace {
    /// Returns once everything has been answered and has arrived, or nothing moves any more.
    pub async fn drive(self, mut writers: Vec<Writer>, ledger: &Ledger, meter: &Meter) -> anyhow::Result<Figures> {
        let (cpu, started, time) = (meter.cpu(), Instant::now(), Duration::from_secs(self.seconds));
        if self.rate == 0 {
            for mut write in writers {
                let mut unacked: FuturesUnordered<_> = (0..self.in_flight).map(|_| write(Instant::now())).collect();
                tokio::spawn(async move {
                    while unacked.next().await.is_some() {
                        unacked.extend((started.elapsed() < time).then(|| write(Instant::now())));
                    }
                });
            }
            show_progress(ledger, time).await;
        } else {
            let (rate, executor) = (u64::from(self.rate), tokio::runtime::Handle::current());
            // A thread of its own: the runtime's timers tick once a millisecond, which would count as latency.
            let pace = move || {
                let numbers = (0..rate * self.seconds).step_by(self.in_flight as usize);
                for (number, turn) in numbers.zip((0..writers.len()).cycle()) {
                    let due = started + Duration::from_secs_f64(number as f64 / rate as f64);
                    std::thread::sleep(due.saturating_duration_since(Instant::now()));
                    let answers: FuturesUnordered<_> = (0..self.in_flight).map(|_| writers[turn](due)).collect();
                    executor.spawn(answers.count());
                }
            };
            tokio::join!(tokio::task::spawn_blocking(pace), show_progress(ledger, time)).0?;
        }
        ledger.settle().await;
        let mut figures = ledger.rates(started.elapsed());
        meter.report_cpu(cpu, "message", ledger.acked.load(Relaxed), &mut figures);
        Ok(figures)
    }
}

/// Returns after `time`.
pub async fn show_progress(ledger: &Ledger, time: Duration) {
    let (bar, started) = (progress("running", time.as_secs()), tokio::time::Instant::now());
    for second in 1..=time.as_secs() {
        let before = ledger.delivered.load(Relaxed);
        tokio::time::sleep_until(started + Duration::from_secs(second)).await;
        bar.set_position(second);
        bar.set_message(format!("s, {} delivered a second", ledger.delivered.load(Relaxed) - before));
    }
}
