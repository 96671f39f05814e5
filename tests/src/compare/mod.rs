//! Longline beside its peers. `docs/performance.md` has the method and the results.

mod results;
pub mod systems;
pub mod works;

use std::{io::Write as _, os::unix::fs::FileExt as _, path::PathBuf, time::Instant};

use clap::ValueEnum as _;

use self::{
    results::Results,
    systems::{Running, System},
    works::{Bench, Work},
};

#[derive(clap::Args)]
pub struct Compare {
    #[arg(long, value_delimiter = ',', default_values_t = System::value_variants().to_vec(), value_enum)]
    systems: Vec<System>,
    #[arg(long, value_delimiter = ',', default_values_t = Work::value_variants().to_vec(), value_enum)]
    works: Vec<Work>,
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Of each run of direct messages
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// Messages in the database before the first run
    #[arg(long, default_value_t = 1_000_000)]
    stored: u32,
    /// Where to write a chart, as SVG
    #[arg(long)]
    chart: Option<PathBuf>,
}

impl Compare {
    pub async fn run(&self) -> anyhow::Result<()> {
        let mut results = Results::default();
        for &system in &self.systems {
            eprintln!("== {}", system.name());
            self.measure(system, &mut results).await;
            eprintln!("{}", results.table());
        }
        println!("{}\nOne fsync takes {:.2} ms.", results.table(), fsync_ms()?);
        self.chart.iter().try_for_each(|file| std::fs::write(file, results.chart()))?;
        Ok(())
    }

    async fn measure(&self, system: System, results: &mut Results) {
        let wants = |work| self.works.contains(&work);
        for _ in (0..self.runs).filter(|_| wants(Work::Idle) && system != System::LonglineDev) {
            Bench { settings: self, running: Running::start(system, true).await, results }.idle().await;
        }
        let mut bench = Bench { settings: self, running: Running::start(system, true).await, results };
        if wants(Work::Direct) || wants(Work::Steady) {
            bench.fill().await;
        }
        if wants(Work::Direct) {
            bench.direct().await;
        }
        if wants(Work::Steady) {
            bench.steady().await;
        }
        if wants(Work::Group) && system != System::LonglineDev {
            bench.group().await;
        }
        // Of the peers only Centrifugo recovers what was missed, and it does that faster on Redis.
        if wants(Work::Reconnect) && matches!(system, System::Longline | System::CentrifugoRedis) {
            bench.reconnect().await;
        }
    }
}

/// The median time to write a page of a log where the databases have theirs.
fn fsync_ms() -> std::io::Result<f64> {
    let mut file = tempfile::tempfile()?;
    file.write_all(&[0; 101 * 8192])?;
    file.sync_all()?;
    let mut times = Vec::new();
    for page in 0..101 {
        let started = Instant::now();
        file.write_all_at(&[1; 8192], page * 8192)?;
        file.sync_data()?;
        times.push(started.elapsed());
    }
    Ok(times.select_nth_unstable(50).1.as_secs_f64() * 1000.0)
}
