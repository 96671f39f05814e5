//! Traffic and connection churn, for long enough to show what leaks.

use std::time::Duration;

use anyhow::ensure;
use im_client::Target;
use im_load::{Meter, Pace};

use crate::{
    Deployment, User,
    load::{Fleet, Longline, Seat},
    random_name,
    servers::{Private, count},
    sleep_ms,
};

#[derive(clap::Args)]
pub struct Soak {
    /// The last sixth of this time is compared with the end of the first
    #[arg(long, default_value_t = 30)]
    minutes: u64,
}

const MEASURES: [&str; 5] = ["Memory, MB", "Tasks", "File descriptors", "Redis keys", "Journal entries"];

impl Soak {
    pub async fn run(&self) -> anyhow::Result<()> {
        let servers = Private::start().await;
        let deployment = Deployment::cluster_on(servers.urls(), "").await;
        let (ports, nodes) = (deployment.gateways.each_ref().map(|gateway| gateway.ws), deployment.nodes());
        let meter = Meter::new(&Vec::from_iter(nodes.iter().map(|node| node.pid())))?;
        let seats = (0..200).map(|user| (user, Box::new(Longline::new(Seat { user, ..Seat::default() }, true)) as _));
        let mut fleet = Fleet::connect(&ports, seats.collect(), Default::default()).await;

        let sample = async {
            let mut samples = Vec::new();
            for _ in 0..180 {
                tokio::time::sleep(Duration::from_secs(self.minutes * 60) / 182).await;
                let tasks = futures_util::future::join_all(nodes.iter().map(|node| node.metric("tasks"))).await;
                samples.push([
                    meter.heap().iter().sum::<i64>() as f64 / 1e6,
                    tasks.iter().sum(),
                    nodes.iter().map(|node| node.open_files() as f64).sum(),
                    servers.redis.run("DBSIZE").await.parse().unwrap(),
                    count(&servers.postgres.url(), "SELECT count(*) FROM journal").await as f64,
                ]);
            }
            samples
        };
        let traffic = fleet.direct(Pace { rate: 100, in_flight: 1, seconds: self.minutes * 60 }, &meter);
        let mut visitors = 0;
        let (figures, samples) = tokio::select! {
            both = async { tokio::join!(traffic, sample) } => both,
            () = async { loop { visit(ports[visitors % 2]).await; visitors += 1 } } => unreachable!(),
        };

        println!("{} messages, and {visitors} users who came and went.\n", figures["delivered"]);
        println!("| | After {} minutes | After {} |\n|---|--:|--:|", self.minutes / 6, self.minutes);
        let mut grown = Vec::new();
        for (index, measure) in MEASURES.into_iter().enumerate() {
            let mean =
                |samples: &[[f64; 5]]| samples.iter().map(|sample| sample[index]).sum::<f64>() / samples.len() as f64;
            let (early, late) = (mean(&samples[20..30]), mean(&samples[170..]));
            println!("| {measure} | {early:.0} | {late:.0} |");
            grown.extend((late > early * 1.2).then_some(measure));
        }
        let faults = ["failed", "lost", "doubled", "out_of_order", "disconnects"];
        ensure!(faults.iter().all(|name| figures[*name] == 0), "{figures:?}");
        ensure!(grown.is_empty(), "these have grown: {grown:?}");
        Ok(())
    }
}

/// A user who has never been seen before does a little of everything, and leaves.
async fn visit(port: u16) {
    let user = User::connect(User::options(port, &random_name(), "")).await;
    let members = (0..40).map(|number| format!("regular-{number}")).collect();
    let group = user.create_group(im_proto::v1::GroupCreated { members, ..Default::default() }).await.unwrap();
    user.watch(["regular-0"].into_iter().collect()).await.unwrap();
    user.say(&Target::Conversation(group.conversation), "hello").await;
    user.client.close().await;
    sleep_ms(100).await;
}
