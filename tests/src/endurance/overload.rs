//! Three times what the cluster can take.

use std::time::Duration;

use anyhow::ensure;
use im_load::{Figures, Meter, Pace};
use serde_json::json;

use crate::{
    compare::{
        systems::{Running, System},
        works::number,
    },
    sleep_ms,
};

#[derive(clap::Args)]
pub struct Overload {
    #[arg(long, default_value_t = 60)]
    seconds: u64,
}

fn median_ms(figures: &Figures) -> f64 {
    figures["delivery_ms"]["p50"].as_f64().unwrap()
}

impl Overload {
    pub async fn run(&self) -> anyhow::Result<()> {
        let running = Running::start(System::Longline, false).await;
        let (mut fleet, meter) = (running.fleet(0..400, false).await, running.meter());
        let (flat_out, calm) =
            (Pace { rate: 0, in_flight: 16, seconds: 10 }, Pace { rate: 500, in_flight: 1, seconds: 3 });
        // The first round starts the conversations.
        fleet.direct(flat_out, &meter).await;
        let peak = number(&fleet.direct(flat_out, &meter).await, "acked_per_second");
        let usual = fleet.direct(calm, &meter).await;

        // Without PostgreSQL, whose cache fills with what is stored.
        let ours = Meter::new(&Vec::from_iter(running.nodes.iter().map(|node| node.pid())))?;
        let megabytes = || ours.heap().iter().sum::<i64>() >> 20;
        let sample = async {
            let mut samples = Vec::new();
            for _ in 0..30 {
                tokio::time::sleep(Duration::from_secs(self.seconds) / 31).await;

                samples.push(megabytes());
            }
            samples
        };
        let flood = Pace { rate: 3 * peak as u32, in_flight: 16, seconds: self.seconds };
        let (flood, samples) = tokio::join!(fleet.direct(flood, &meter), sample);
        let backlog = Duration::from_secs_f64(number(&flood, "seconds") - self.seconds as f64);
        ensure!(
            backlog < Duration::from_secs(4),
            "{backlog:.1?} after the flood it was still being worked off: {flood:?}"
        );
        sleep_ms(4_000 - backlog.as_millis() as u64).await;
        let afterwards = fleet.direct(calm, &meter).await;

        // The allocator gives freed pages back over ten seconds.
        sleep_ms(12_000).await;
        let kept = megabytes();
        let (throughput, refused) =
            (number(&flood, "acked_per_second"), running.nodes[0].metric("connect_errors").await);
        let figures = json!({
            "peak_per_second": peak, "offered_per_second": 3.0 * peak, "acked_per_second": throughput, "refused": refused,
            "memory_mb": samples, "memory_afterwards_mb": kept,
            "before_ms": usual["delivery_ms"], "during_ms": flood["delivery_ms"], "afterwards_ms": afterwards["delivery_ms"],
        });
        println!("{figures:#}");
        // The generator checks that each refusal has a time to retry.
        ensure!(refused > 0.0 && refused == number(&flood, "failed"), "not every send was acked or refused: {flood:?}");
        ensure!(["lost", "doubled", "disconnects"].iter().all(|name| flood[*name] == 0), "{flood:?}");
        // The median: the tail is that of PostgreSQL vacuuming the flood on the same core.
        ensure!(afterwards["failed"] == 0 && median_ms(&afterwards) <= 2.0 * median_ms(&usual), "it has not recovered");
        ensure!(throughput >= 0.8 * peak, "throughput fell");
        // Sums, since single samples move by a third as the allocator takes and returns pages.
        let [early, late] = [&samples[..15], &samples[15..]].map(|half| half.iter().sum::<i64>());
        ensure!(late <= early * 5 / 4, "memory grew");
        ensure!(kept < early / 15, "memory was not given back");
        Ok(())
    }
}
