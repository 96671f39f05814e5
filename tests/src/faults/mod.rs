//! The six promises under faults. `docs/reliability.md` has the method and the results.

mod fault;
mod history;
mod reporter;
mod rig;

mod workload;

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    time::{Duration, Instant},
};

use futures_util::{FutureExt as _, StreamExt as _, future::join_all, stream};
use rand::{RngExt as _, SeedableRng as _, rngs::StdRng, seq::SliceRandom as _};

use self::{
    fault::{Fault, Strike},
    rig::Rig,
    workload::Workload,
};
use crate::{in_time, sleep_ms, until};

/// The fourth promise.
const CATCH_UP: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Faults {
    /// Each seed has one fault alone, picked in turn, and then a random mix
    #[arg(long, default_value_t = 50)]
    seeds: usize,
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// The step from one seed to the next
    #[arg(long, default_value_t = 1)]
    stride: usize,
    /// Messages a second
    #[arg(long, default_value_t = 1_000)]
    rate: u32,
    /// Each seed goes on until at least this many are acked
    #[arg(long, default_value_t = 21_000)]
    messages: usize,
    /// Seeds at a time
    #[arg(long, default_value_t = 3)]
    jobs: usize,
}

/// From the repair of a fault.
#[derive(Clone, Copy, Default)]
struct Recovery {
    /// Until every server is healthy and every client connected.
    reconnect: Duration,
    /// From then until every send is answered, and every device has everything.
    catch_up: Duration,
}

/// The faults of each round with their recovery, and how many messages were checked.
type Report = (Vec<(Vec<Fault>, Recovery)>, usize);

impl Faults {
    pub async fn run(&self) -> anyhow::Result<()> {
        let seeds = (self.first..).step_by(self.stride).take(self.seeds);
        let run = async |seed| AssertUnwindSafe(self.run_seed(seed)).catch_unwind().await.map_err(|_| seed);
        let outcomes: Vec<_> = stream::iter(seeds).map(run).buffer_unordered(self.jobs).collect().await;
        print_table(outcomes.iter().flatten());
        let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
        anyhow::ensure!(failed.is_empty(), "these seeds failed: {failed:?}");
        Ok(())
    }

    async fn run_seed(&self, seed: u64) -> Report {
        let (mut random, mut all) = (StdRng::seed_from_u64(seed), Fault::all());
        let alone = all[seed as usize % all.len()];
        all.shuffle(&mut random);
        let (rig, mix) = match alone {
            Fault::FullDisk => (Rig::on_a_small_disk().await, vec![Fault::ReconnectEveryone]),
            _ => (Rig::cluster().await, mix(all, random.random_range(2..=3))),
        };
        let (workload, mut rounds) = (Workload::start(&rig, seed, self.rate).await, Vec::new());
        for faults in [vec![alone], mix] {
            let (rig, workload, enough) = (&rig, &workload, workload.acked() + self.messages / 3);
            workload.resume();
            until("messages flow", async || workload.acked() >= enough).await;
            eprintln!("seed {seed}: {faults:?}");
            let strikes = faults.iter().map(|&fault| {
                let (which, length) =
                    (random.random_range(0..2), Duration::from_millis(random.random_range(500..7_000)));
                Strike { fault, which, length, rig, workload }.run()
            });
            join_all(strikes).await;
            let recovery = recover(rig, workload).await;
            let Recovery { reconnect, catch_up } = recovery;
            eprintln!("seed {seed}: connected in {reconnect:.1?}, and caught up {catch_up:.1?} later");
            assert!(catch_up <= CATCH_UP, "seed {seed}: a device took too long to catch up");
            rounds.push((faults, recovery));
        }
        workload.resume();
        // Some of the acks are of retries.
        until("there are enough messages", async || workload.acked() >= self.messages * 103 / 100).await;
        workload.pause();
        recover(&rig, &workload).await;

        let history = workload.finish(*rig.deployment.api()).await;
        let (breaches, acked) = (history.check(), history.acked().len());
        assert!(breaches.0.is_empty(), "seed {seed}: {breaches:#?}");
        if seed == self.first {
            assert_eq!(history.unnoticed_damage(), [], "the checker misses these");
        }
        (rounds, acked)
    }
}

/// The first faults that have no part in common.
fn mix(candidates: Vec<Fault>, size: usize) -> Vec<Fault> {
    let mut taken = Vec::new();
    let fits = |fault: &Fault| {
        let fits = fault.parts().len() <= 2 && fault.parts().iter().all(|part| !taken.contains(part));
        taken.extend(fault.parts().into_iter().filter(|_| fits));
        fits
    };
    candidates.into_iter().filter(fits).take(size).collect()
}

async fn recover(rig: &Rig, workload: &Workload) -> Recovery {
    let repaired = Instant::now();
    // Lets the ends of broken connections reach their clients.
    sleep_ms(50).await;
    rig.deployment.healthy().await;
    until("every client is connected", async || workload.is_connected()).await;
    let connected = Instant::now();
    in_time("every device to have everything", workload.caught_up(*rig.deployment.api())).await;
    Recovery { reconnect: connected - repaired, catch_up: connected.elapsed() }
}

/// In Markdown. A seed's messages count for the fault that it had alone; times are the worst.
fn print_table<'a>(reports: impl Iterator<Item = &'a Report>) {
    let (mut rows, mut total) = (BTreeMap::<_, (usize, usize, Recovery)>::new(), 0);
    for (rounds, acked) in reports {
        total += acked;
        for (round, (faults, recovery)) in rounds.iter().enumerate() {
            let alone = faults.first().filter(|_| round == 0);
            let (runs, messages, worst) = rows.entry((alone.is_none(), alone)).or_default();
            (*runs, *messages) = (*runs + 1, *messages + acked);
            *worst = Recovery {
                reconnect: worst.reconnect.max(recovery.reconnect),
                catch_up: worst.catch_up.max(recovery.catch_up),
            };
        }
    }
    println!("| Fault | Runs | Messages checked | Reconnect, s | Catch up, s |\n|---|--:|--:|--:|--:|");
    for ((_, fault), (runs, messages, Recovery { reconnect, catch_up })) in rows {
        let name = fault.map_or("Random mixes".into(), Fault::to_string);
        println!("| {name} | {runs} | {messages} | {:.1} | {:.1} |", reconnect.as_secs_f64(), catch_up.as_secs_f64());
    }
    println!("\n{total} acked messages were checked.");
}
