//! A deployment of its own for one seed, in which every link goes through toxiproxy.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Deployment, Site,
    servers::{Nats, Postgres, Redis, Urls, postgres_url},
    toxiproxy::{Link, Toxiproxy},
};

const SETTINGS: &str = "[limits]\nexempt = ['127.0.0.0/8']";

pub struct Rig {
    pub deployment: Deployment,
    /// For each gateway: to its WebSocket port, and to its port for devices.
    pub to_gateways: [[Link; 2]; 2],
    /// `None` for one process on SQLite.
    pub cluster: Option<Cluster>,
    _toxiproxy: Toxiproxy,
}

pub struct Cluster {
    /// A failover replaces it.
    pub postgres: Mutex<Arc<Postgres>>,
    pub redis: Redis,
    pub nats: Nats,
    pub to_businesses: [Link; 2],
    pub to_postgres: Link,
    pub to_redis: Link,
    pub to_nats: Link,
}

impl Rig {
    pub async fn cluster() -> Self {
        // NATS gives up on a slow subscriber sooner than by default, so that a run need not send gigabytes.
        let (postgres, redis, nats, toxiproxy) =
            tokio::join!(Postgres::start(""), Redis::start(), Nats::start("max_pending: 2MB"), Toxiproxy::start());
        let link = async |port| toxiproxy.link_to(port).await;
        let (to_postgres, to_redis, to_nats) =
            (link(postgres.port).await, link(redis.port).await, link(nats.port).await);
        let local = |scheme, link: Link| format!("{scheme}://127.0.0.1:{}", link.port);
        let urls = Urls {
            database: postgres_url(to_postgres.port),
            redis: local("redis", to_redis),
            nats: local("nats", to_nats),
        };

        let site = Site::new(urls, SETTINGS);
        let businesses = [(); 2].map(|()| Arc::new(site.spawn("im-business", &[])));
        let to_businesses = [link(businesses[0].grpc).await, link(businesses[1].grpc).await];
        let gateways =
            [(); 2].map(|()| Arc::new(site.spawn_gateway("im-connect", to_businesses.map(|link| link.port))));
        let postgres = Mutex::new(Arc::new(postgres));
        let cluster = Cluster { postgres, redis, nats, to_businesses, to_postgres, to_redis, to_nats };
        Self::finish(Deployment { gateways, businesses, site }, Some(cluster), toxiproxy).await
    }

    /// Its data folder is a file system of its own, which only it sees.
    pub async fn on_a_small_disk() -> Self {
        let site = Site::new(Urls::default(), SETTINGS);
        std::fs::write(site.path("mount.sh"), "mkdir data && mount -t tmpfs -o size=256m none data && exec \"$@\"")
            .unwrap();
        let node = site.start("unshare --map-root-user --mount sh mount.sh longline serve", &[]).await;
        Self::finish(Deployment::of_one(node, site), None, Toxiproxy::start().await).await
    }

    async fn finish(deployment: Deployment, cluster: Option<Cluster>, toxiproxy: Toxiproxy) -> Self {
        let links = async |index: usize| {
            let gateway = &deployment.gateways[index];
            [toxiproxy.link_to(gateway.ws).await, toxiproxy.link_to(gateway.tcp).await]
        };
        let to_gateways = [links(0).await, links(1).await];
        deployment.healthy().await;
        Self { deployment, to_gateways, cluster, _toxiproxy: toxiproxy }
    }
}
