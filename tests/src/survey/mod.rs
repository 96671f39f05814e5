//! Each feature through each interface, on small and large inputs. `docs/performance.md` has the results.

mod calls;
mod loads;
mod scene;

use im_load::Meter;

use self::scene::Scene;
use crate::{
    Node, Site,
    compare::systems::POSTGRES,
    process::move_to_core,
    servers::{Nats, Postgres, Private, Redis, Urls, sql},
};

#[derive(clap::Args)]
pub struct Survey {
    /// Of each load
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// Put into the database for the large inputs
    #[arg(long, default_value_t = 10_000_000)]
    events: u64,
    /// Time single calls only
    #[arg(long)]
    no_loads: bool,
}

impl Survey {
    pub async fn run(&self) -> anyhow::Result<()> {
        move_to_core(0).await;
        let (postgres, redis, nats) = (Postgres::start(POSTGRES).await, Redis::start().await, Nats::start("").await);
        let servers = Private { postgres, redis, nats };
        let start = async || Cluster::start(&servers, Site::new(servers.urls(), EXEMPT), 1).await;

        let small = calls::time_all(&start().await, &Scene::SMALL).await;
        if !self.no_loads {
            loads::run_all(&servers, self.seconds).await;
        }
        fill(&servers.urls(), self.events).await?;
        if !self.no_loads {
            loads::many_conversations(&start().await, self.seconds, &format!(", beside {} events", self.events)).await;
        }
        calls::print(&small, &calls::time_all(&start().await, &Scene::LARGE).await);
        Ok(())
    }
}

/// Rate limits would be all that is measured.
const EXEMPT: &str = "[limits]\nexempt = ['127.0.0.0/8']\n[attachments]\nbytes_per_second = 4_000_000_000\n";

/// One gateway, and the instances of im-business, on the servers' core.
struct Cluster {
    gateway: Node,
    businesses: Vec<Node>,
    meter: Meter,
    site: Site,
}

impl Cluster {
    async fn start(servers: &Private, site: Site, instances: usize) -> Self {
        move_to_core(0).await;
        let businesses = futures_util::future::join_all((0..instances).map(|_| site.start("im-business", &[]))).await;
        let gateway = site.spawn_gateway("im-connect", businesses.iter().map(|node| node.grpc));
        gateway.ready().await;
        gateway.metric_reaches("connect_business_streams", instances as f64).await;
        move_to_core(1).await;
        let others = [&*gateway, &servers.postgres.process, &servers.redis.process, &servers.nats.process];
        let pids = businesses.iter().map(|node| &**node).chain(others).map(|process| process.pid());
        let meter = Meter::new(&Vec::from_iter(pids)).unwrap();
        Self { gateway, businesses, meter, site }
    }
}

/// Rows that nobody reads, in conversations of ten. They are there to make the tables and indexes large.
async fn fill(urls: &Urls, events: u64) -> anyhow::Result<()> {
    // Spread evenly over all ids, and in order, which loads many times faster than hashes do.
    let id = |number: &str| {
        format!("(lpad(to_hex(({number}) * {}), 15, '0') || repeat('0', 17))::uuid", (1_u64 << 60) / events)
    };
    let (event, conversation, numbers) =
        (id("n"), id("n / 10 * 10"), format!("generate_series(0::bigint, {events} - 1"));
    let client = sql(&urls.database).await?;
    for statement in [
        format!(
            "INSERT INTO events SELECT {conversation}, n % 10 + 1, {event}, 0, 1, '', repeat('x', 180)::bytea FROM {numbers}) AS n"
        ),
        format!(
            "INSERT INTO conversations SELECT {conversation}, 0, 10, 1, 0, 0, '', repeat('x', 80)::bytea FROM {numbers}, 10) AS n"
        ),
        format!(
            "INSERT INTO members SELECT {conversation}, 0, 1, 0, 0, 0, 0, 'filler-' || n / 100, '' FROM {numbers}, 10) AS n"
        ),
        "VACUUM ANALYZE".into(),
        "CHECKPOINT".into(),
    ] {
        client.batch_execute(&statement).await?;
    }
    Ok(())
}
