//! Very many connections with traffic, over as many gateways as the file limit needs.

use std::time::Duration;

use anyhow::ensure;
use futures_util::future::join_all;
use im_load::{Meter, rounded};
use serde_json::{Value, json};

use crate::{Node, Site, process::output, servers::Private, sleep_ms};

const GATEWAYS: usize = 6;
/// Of all clients together.
const RATE: usize = 1_200;

#[derive(clap::Args)]
pub struct Hold {
    #[arg(long, default_value_t = 100_000)]
    connections: usize,
    #[arg(long, default_value_t = 600)]
    seconds: u64,
}

impl Hold {
    pub async fn run(&self) -> anyhow::Result<()> {
        let servers = Private::start().await;
        let site = Site::new(servers.urls(), "[limits]\nexempt = ['127.0.0.0/8']");
        let business = site.start("im-business", &[]).await;
        let gateways = [(); GATEWAYS].map(|()| site.spawn_gateway("im-connect", [business.grpc]));
        join_all(gateways.iter().map(Node::ready)).await;
        let others = [&*business, &servers.postgres.process, &servers.redis.process, &servers.nats.process];
        let meter = Meter::new(&Vec::from_iter(gateways.iter().map(|node| &**node).chain(others).map(|it| it.pid())))?;
        let urls = gateways.each_ref().map(Node::url).join(",");

        for (connections, seconds) in [(1_000, 30), (self.connections, self.seconds)] {
            // The load has the same file limit, so it takes as many processes. They start sending at different times.
            let (each, rate, lasting) = (connections.div_ceil(GATEWAYS), RATE / GATEWAYS, seconds + seconds / 10 + 2);
            let line = format!(
                "longline bench direct --json --url {urls} --connections {each} --rate {rate} --seconds {lasting}"
            );
            let open = async || {
                join_all(gateways.iter().map(|gateway| gateway.metric("connect_online_users")))
                    .await
                    .iter()
                    .sum::<f64>()
            };
            let measure = async {
                while open().await < connections as f64 {
                    sleep_ms(500).await;
                }
                let (cpu, events) = (meter.cpu(), business.metric("business_events").await);
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                let mut figures =
                    im_load::figures(json!({ "seconds": seconds, "connections_at_the_end": open().await }));
                meter.report_cpu(
                    cpu,
                    "message",
                    (business.metric("business_events").await - events) as u64,
                    &mut figures,
                );
                figures.insert(
                    "gateways_mb".into(),
                    rounded(meter.memory()[..GATEWAYS].iter().sum::<i64>() as f64 / 1e6).into(),
                );
                Ok::<_, String>(figures)
            };
            let load = futures_util::future::try_join_all((0..GATEWAYS).map(|_| output(site.command(&line))));
            let (reports, mut figures) = tokio::try_join!(load, measure).map_err(anyhow::Error::msg)?;
            let reports =
                reports.iter().map(|report| serde_json::from_str(report)).collect::<Result<Vec<Value>, _>>()?;
            for name in ["delivered", "disconnects"] {
                figures
                    .insert(name.into(), reports.iter().filter_map(|report| report[name].as_u64()).sum::<u64>().into());
            }
            println!("{}", json!(figures));
            ensure!(figures["disconnects"] == 0, "connections were dropped");
        }
        Ok(())
    }
}
