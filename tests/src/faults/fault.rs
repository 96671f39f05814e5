//! The faults, each from its onset to its repair.

use std::{fmt, io::Write as _, sync::Arc, time::Duration};

use serde_json::json;

use super::{
    rig::{Cluster, Rig},
    workload::Workload,
};
use crate::{
    Process, free_port,
    process::{Signal, listening},
    sleep_ms,
    toxiproxy::Link,
    until,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Gateway,
    Business,
    Postgres,
    Redis,
    Nats,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill(Part),
    Freeze(Part),
    Restart(Part),
    /// These three strike the link to the part.
    Cut(Part),
    Delay(Part),
    BlackHole(Part),
    DieBeforePublish,
    LoseCommitAnswers,
    Failover,
    WipeRedis,
    ReadOnlyRedis,
    SlowSubscriber,
    ReconnectEveryone,
    KillEverything,
    FullDisk,
}

use self::{Fault::*, Part::*};

const PARTS: [Part; 5] = [Gateway, Business, Postgres, Redis, Nats];

impl Fault {
    pub fn all() -> Vec<Self> {
        let plain = [Kill, Freeze, Restart, Cut, Delay, BlackHole].into_iter().flat_map(|kind| PARTS.map(kind));
        let special = [DieBeforePublish, LoseCommitAnswers, Failover, WipeRedis, ReadOnlyRedis, SlowSubscriber];
        plain.chain(special).chain([ReconnectEveryone, KillEverything, FullDisk]).collect()
    }

    /// Faults that share a part are not mixed: each would repair the other.
    pub fn parts(self) -> Vec<Part> {
        match self {
            Kill(part) | Freeze(part) | Restart(part) | Cut(part) | Delay(part) | BlackHole(part) => vec![part],
            DieBeforePublish => vec![Business, Nats],
            LoseCommitAnswers | Failover => vec![Postgres],
            WipeRedis | ReadOnlyRedis => vec![Redis],
            SlowSubscriber => vec![Nats],
            ReconnectEveryone => vec![Gateway],
            KillEverything | FullDisk => PARTS.into(),
        }
    }
}

/// One fault in one run.
pub struct Strike<'a> {
    pub fault: Fault,
    /// Of the two gateways, or of the two instances of im-business.
    pub which: usize,
    pub length: Duration,
    pub rig: &'a Rig,
    pub workload: &'a Workload,
}

impl Strike<'_> {
    pub async fn run(self) {
        let deployment = &self.rig.deployment;
        match self.fault {
            Kill(part) => self.with_process(part, async |process| process.kill()).await,
            Freeze(part) => self.with_process(part, async |process| process.freeze()).await,
            Restart(part) => {
                self.with_process(part, async |process| {
                    // For PostgreSQL, TERM would wait for its clients to leave.
                    process.signal(if part == Postgres { Signal::INT } else { Signal::TERM });
                    process.exit().await;
                })
                .await
            }
            Cut(part) => self.with_links(self.links(part), Link::cut).await,
            BlackHole(part) => self.with_links(self.links(part), Link::black_hole).await,
            Delay(part) => self.with_links(self.links(part), |link| delay(link, 300)).await,
            ReconnectEveryone => self.with_links(self.rig.to_gateways.concat(), Link::cut).await,
            DieBeforePublish => {
                self.cluster().to_nats.black_hole().await;
                sleep_ms(300).await;
                deployment.businesses.iter().for_each(|business| business.kill());
                self.hold().await;
                self.cluster().to_nats.heal().await;
                deployment.businesses.iter().for_each(|business| business.start_again());
            }
            LoseCommitAnswers => {
                // With answers this late, about every second transaction is waiting for that of its COMMIT.
                let lose = async |link: Link| {
                    delay(link, 200).await;
                    sleep_ms(1_500).await;
                    link.cut().await;
                };
                self.with_links(self.links(Postgres), lose).await;
            }
            Failover => self.fail_over().await,
            WipeRedis => {
                self.hold().await;
                self.cluster().redis.run("FLUSHALL").await;
            }
            ReadOnlyRedis => {
                self.cluster().redis.run(&format!("REPLICAOF 127.0.0.1 {}", free_port())).await;
                self.hold().await;
                self.cluster().redis.run("REPLICAOF NO ONE").await;
            }
            SlowSubscriber => self.with_links(self.links(Nats), |link| self.choke(link)).await,
            KillEverything => {
                deployment.nodes().iter().for_each(|node| node.kill());
                let kill = |part| self.with_process(part, async |process| process.kill());
                tokio::join!(kill(Postgres), kill(Redis), kill(Nats));
                deployment.nodes().iter().for_each(|node| node.start_again());
            }
            FullDisk => self.fill_disk().await,
        }
    }

    /// The fault lasts, and then the sending stops: no later message may reveal what it has swallowed.
    async fn hold(&self) {
        tokio::time::sleep(self.length).await;
        self.workload.pause();
    }

    fn cluster(&self) -> &Cluster {
        self.rig.cluster.as_ref().expect("only a full disk strikes a single process")
    }

    fn links(&self, part: Part) -> Vec<Link> {
        match part {
            Gateway => self.rig.to_gateways[self.which].into(),
            Business => vec![self.cluster().to_businesses[self.which]],
            Postgres => vec![self.cluster().to_postgres],
            Redis => vec![self.cluster().to_redis],
            Nats => vec![self.cluster().to_nats],
        }
    }

    async fn with_links<F: Future<Output = ()>>(&self, links: Vec<Link>, harm: impl Fn(Link) -> F) {
        futures_util::future::join_all(links.iter().copied().map(harm)).await;
        self.hold().await;
        futures_util::future::join_all(links.into_iter().map(Link::heal)).await;
    }

    async fn with_process(&self, part: Part, harm: impl AsyncFnOnce(&Process)) {
        let (cluster, deployment) = (self.cluster(), &self.rig.deployment);
        let postgres = cluster.postgres.lock().clone();
        let (process, port): (&Process, _) = match part {
            Gateway => (&deployment.gateways[self.which], deployment.gateways[self.which].ws),
            Business => (&deployment.businesses[self.which], deployment.businesses[self.which].grpc),
            Postgres => (&postgres.process, postgres.port),
            Redis => (&cluster.redis.process, cluster.redis.port),
            Nats => (&cluster.nats.process, cluster.nats.port),
        };
        harm(process).await;
        self.hold().await;
        process.thaw();
        process.start_again();
        if part == Postgres { postgres.ready().await } else { listening(port).await }
    }

    async fn fail_over(&self) {
        let primary = self.cluster().postgres.lock().clone();
        let standby = Arc::new(primary.add_standby().await);
        // The setting reaches each of the primary's sessions a moment after the first.
        sleep_ms(1_000).await;
        primary.process.kill();
        self.hold().await;
        standby.promote().await;
        self.cluster().to_postgres.redirect(standby.port).await;
        *self.cluster().postgres.lock() = standby;
    }

    /// Narrows the link from NATS, and sends large messages until NATS cuts a gateway off.
    async fn choke(&self, link: Link) {
        let dropped = || self.cluster().nats.process.log().matches("Slow Consumer").count();
        let before = dropped();
        link.poison("downstream", "bandwidth", json!({ "rate": 10 })).await;
        until("NATS drops a subscriber", async || {
            self.workload.send_large();
            dropped() > before
        })
        .await;
        link.cut().await;
    }

    async fn fill_disk(&self) {
        let Rig { deployment, .. } = self.rig;
        let server = &deployment.gateways[0];
        let path = format!("/proc/{}/root{}", server.pid(), deployment.site.path("data/ballast").display());
        let mut ballast = std::fs::File::create(&path).unwrap();
        while ballast.write_all(&[1; 1 << 16]).is_ok() {}
        until("a commit fails", async || {
            self.workload.send_large();
            server.log().contains("disk is full")
        })
        .await;
        self.hold().await;
        ballast.set_len(0).unwrap();
    }
}

async fn delay(link: Link, milliseconds: u32) {
    link.poison("downstream", "latency", json!({ "latency": milliseconds, "jitter": milliseconds / 2 })).await;
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(["a gateway", "an im-business", "PostgreSQL", "Redis", "NATS"][*self as usize])
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&match self {
            Kill(part) => format!("`kill -9` {part}"),
            Freeze(part) => format!("Freeze {part}"),
            Restart(part) => format!("Restart {part}"),
            Cut(part) => format!("Cut the link to {part}"),
            Delay(part) => format!("Delay the link to {part}"),
            BlackHole(part) => format!("Black-hole the link to {part}"),
            DieBeforePublish => "Both im-business die between commit and publish".into(),
            LoseCommitAnswers => "Answers to COMMIT are lost".into(),
            Failover => "PostgreSQL fails over to its synchronous standby".into(),
            WipeRedis => "Redis is wiped".into(),
            ReadOnlyRedis => "Redis turns read-only".into(),
            SlowSubscriber => "NATS drops a slow subscriber".into(),
            ReconnectEveryone => "Every client reconnects at once".into(),
            KillEverything => "`kill -9` all seven processes".into(),
            FullDisk => "The disk under SQLite is full".into(),
        })
    }
}
