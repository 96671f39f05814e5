//! `longline bench`. `docs/performance.md` has its method and its figures.

mod devices;
mod fleet;

mod scale;
mod traffic;

use std::time::{Duration, Instant};

use clap::{Args, Subcommand};
use im_load::{Figures, Ledger, Meter, Pace, Writer, figures, rounded};
use im_runtime::Config;
use serde_json::{Value, json};

use self::fleet::Fleet;

#[derive(Subcommand)]
pub(crate) enum Mode {
    /// Direct messages
    Direct {
        #[command(flatten)]
        load: Load,
        /// How many others each client writes to, picked at random. 1 makes pairs
        #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        recipients: u32,
    },
    /// One group, of which every connection is a member
    Group {
        #[command(flatten)]
        load: Load,
        /// How many of them write
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
        senders: u32,
        /// Further members, who stay offline
        #[arg(long, default_value_t = 0)]
        offline: usize,
    },
    /// Devices that send reports. --url takes the addresses of the TCP listeners
    Devices(devices::Devices),
    /// Connections that only stay open, and with --pids the memory that they cost
    Idle {
        #[command(flatten)]
        setup: Setup,
        /// First have each send and receive one message of this many bytes
        #[arg(long)]
        exchange: Option<usize>,
    },
    /// All clients connect at once, each with conversations to sync
    Reconnect {
        #[command(flatten)]
        setup: Setup,
        #[arg(long, default_value_t = 20)]
        conversations: usize,
    },
    /// Whether the cost of an operation follows the size of a group, a list or a log. Needs no server
    Scale(scale::Scale),
}

#[derive(Args)]
pub(crate) struct Setup {
    /// Gateways, with commas. Without it, the `longline dev` that runs in this folder
    #[arg(long, value_delimiter = ',')]
    url: Vec<String>,
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(2..))]
    connections: u32,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Server processes on this machine, with commas, whose CPU and memory to count with their children's
    #[arg(long, value_delimiter = ',')]
    pids: Vec<u32>,
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(crate) struct Load {
    #[command(flatten)]
    setup: Setup,
    /// Messages a second, from all clients together. 0 is flat out
    #[arg(long, default_value_t = 0)]
    rate: u32,
    /// Flat out, how many unacked messages each client keeps. At a rate, how many it sends in a row
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000))]
    in_flight: u32,
    /// Bytes of text in a message
    #[arg(long, default_value_t = 128)]
    size: usize,
    /// Receivers also send delivered and read marks
    #[arg(long)]
    receipts: bool,
}

impl Load {
    async fn drive(&self, ledger: &Ledger, writers: Vec<Writer>) -> anyhow::Result<Figures> {
        let pace = Pace { rate: self.rate, in_flight: self.in_flight, seconds: self.setup.seconds };
        pace.drive(writers, ledger, &Meter::new(&self.setup.pids)?).await
    }
}

impl Mode {
    pub async fn run(self, config: &Config) -> anyhow::Result<()> {
        let (json, figures) = match self {
            Self::Direct { load, recipients } => {
                (load.setup.json, traffic::direct(&load, recipients as usize, config).await?)
            }
            Self::Group { load, senders, offline } => {
                (load.setup.json, traffic::group(&load, senders as usize, offline, config).await?)
            }
            Self::Idle { setup, exchange } => (setup.json, idle(&setup, exchange, config).await?),
            Self::Reconnect { setup, conversations } => (setup.json, reconnect(&setup, conversations, config).await?),
            Self::Devices(devices) => (devices.load.setup.json, devices.run(config).await?),
            Self::Scale(scale) => (scale.json, scale.run(config).await?),
        };
        if json {
            println!("{}", Value::Object(figures.clone()));
        } else {
            figures.iter().for_each(|(name, value)| println!("{:<32}{value}", name.replace('_', " ")));
        }
        let faults = ["lost", "doubled", "out_of_order", "failed"]
            .into_iter()
            .filter(|name| figures.get(*name).is_some_and(|count| count != 0));
        let faults: Vec<_> = faults.collect();
        anyhow::ensure!(faults.is_empty(), "there were faults: {}", faults.join(", "));
        Ok(())
    }
}

async fn idle(setup: &Setup, exchange: Option<usize>, config: &Config) -> anyhow::Result<Figures> {
    let meter = Meter::new(&setup.pids)?;
    let before = meter.memory();
    let fleet = Fleet::connect(setup, false, config).await?;
    if let Some(size) = exchange {
        fleet.write_to_neighbours(1, size).await?;
    }
    fleet.hold(Duration::from_secs(setup.seconds)).await;
    let mut figures = figures(json!({ "mode": "idle" }));
    if !setup.pids.is_empty() {
        let each = meter
            .memory()
            .into_iter()
            .zip(before)
            .map(|(after, before)| (after - before) / i64::from(setup.connections));
        figures.insert("bytes_per_connection_by_pid".into(), each.collect());
    }
    figures.extend(fleet.finish().await);
    Ok(figures)
}

async fn reconnect(setup: &Setup, conversations: usize, config: &Config) -> anyhow::Result<Figures> {
    let meter = Meter::new(&setup.pids)?;
    let mut fleet = Fleet::connect(setup, false, config).await?;
    fleet.write_to_neighbours(conversations / 2, 128).await?;
    fleet.disconnect().await?;
    let (started, cpu) = (Instant::now(), meter.cpu());
    fleet.join(usize::MAX).await?;
    let mut figures =
        figures(json!({ "mode": "reconnect", "seconds_until_all_synced": rounded(started.elapsed().as_secs_f64()) }));
    meter.report_cpu(cpu, "connection", setup.connections.into(), &mut figures);
    figures.extend(fleet.finish().await);
    Ok(figures)
}
