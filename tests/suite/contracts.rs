//! The bus and the directory: each test runs on the real server and on its stand-in.

use std::time::Duration;

use futures_util::StreamExt as _;
use im_cluster::{
    Bus, Directory, GatewayId,
    bus::{Destination, LocalBus, MAX_PAYLOAD_BYTES, NatsBus, NatsOptions},
    directory::{Join, Lease, MemoryDirectory, News, RedisDirectory, RedisOptions, Update, Verdict},
};
use im_proto::internal::{GatewayStatus, Report};
use im_tests::{in_time, random_name, servers::shared, sleep_ms, until};

#[tokio::test]
async fn a_bus_reaches_one_gateway_or_all() {
    let options = NatsOptions { url: shared("NATS"), ..NatsOptions::default() };
    let nats = NatsBus::new(&options, &random_name()).await.unwrap();
    until("NATS is connected", async || nats.check().is_ok()).await;
    for bus in [&LocalBus::default() as &dyn Bus, &nats] {
        let (one, other) = (GatewayId(1), GatewayId(2));
        let (mut first, mut second) = (bus.subscribe(one).await.unwrap(), bus.subscribe(other).await.unwrap());
        bus.publish(Destination::Gateway(one), vec![7; MAX_PAYLOAD_BYTES].into()).await.unwrap();
        assert_eq!(in_time("a push", first.next()).await.unwrap(), vec![7; MAX_PAYLOAD_BYTES]);
        bus.publish(Destination::AllGateways, "all".into()).await.unwrap();
        for pushes in [&mut first, &mut second] {
            assert_eq!(in_time("a push", pushes.next()).await.unwrap(), "all");
        }
    }
}

fn directories() -> [Box<dyn Directory>; 2] {
    let options = RedisOptions { url: shared("REDIS"), ca_file: None };
    [Box::new(MemoryDirectory::default()), Box::new(RedisDirectory::new(&options, &random_name()).unwrap())]
}

struct Gateway<'a>(&'a dyn Directory, Update);

impl<'a> Gateway<'a> {
    async fn start(directory: &'a dyn Directory, id: u64) -> Self {
        let update = Update {
            lease: Lease { gateway: GatewayId(id), epoch: 1 },
            lease_time: Duration::from_secs(600),
            cursor: None,
            grace: Duration::from_secs(600),
            max_devices: 2,
            leaves: Vec::new(),
            joins: Vec::new(),
            report: None,
            status: Some(GatewayStatus { name: id.to_string(), ..GatewayStatus::default() }),
        };
        let mut gateway = Self(directory, update);
        gateway.exchange(|_| {}).await.unwrap();
        gateway
    }

    async fn exchange(&mut self, change: impl FnOnce(&mut Update)) -> Option<News> {
        let mut update = self.1.clone();
        change(&mut update);
        let news = self.0.exchange(&update).await.unwrap()?;
        self.1.cursor = Some(news.cursor.clone());
        Some(news)
    }

    async fn join(&mut self, device: &str, connection: u64, again: bool) -> Verdict {
        let join =
            Join { user: USER.parse().unwrap(), device: device.into(), connection, since: connection as i64, again };
        self.exchange(|update| update.joins.push(join)).await.unwrap().verdicts[0]
    }

    async fn leave(&mut self, connection: u64) {
        self.exchange(|update| update.leaves.push((USER.parse().unwrap(), connection))).await.unwrap();
    }

    async fn connections(&self) -> Vec<u64> {
        self.0.locate(&[USER]).await.unwrap()[0].routes.iter().map(|route| route.connection).collect()
    }
}

/// With the characters that mean something in keys and patterns.
const USER: &str = "u:{a} *%é";

#[tokio::test]
async fn a_route_belongs_to_its_connection() {
    for directory in directories() {
        let (mut one, mut two) = (Gateway::start(&*directory, 1).await, Gateway::start(&*directory, 2).await);
        assert_eq!(one.join("phone", 10, false).await, Verdict::Joined);
        assert_eq!(one.join("laptop", 11, false).await, Verdict::Joined);
        assert_eq!(two.join("tablet", 12, false).await, Verdict::TooManyDevices);
        assert_eq!(two.join("phone", 13, false).await, Verdict::Replaced(10));
        assert_eq!(one.join("phone", 10, true).await, Verdict::Superseded);
        one.leave(10).await;
        assert_eq!(one.connections().await, [13, 11]);
        let gateways = directory.gateways_of(&[USER, "nobody"]).await.unwrap();
        assert_eq!(gateways, [vec![GatewayId(2), GatewayId(1)], vec![]]);
    }
}

#[tokio::test]
async fn routes_end_with_their_lease() {
    for directory in directories() {
        let (mut one, mut two) = (Gateway::start(&*directory, 1).await, Gateway::start(&*directory, 2).await);
        one.join("phone", 10, false).await;
        one.exchange(|update| update.lease_time = Duration::from_millis(1)).await;
        until("the lease has ended", async || two.connections().await.is_empty()).await;
        let news = two.exchange(|update| update.grace = Duration::ZERO).await.unwrap();
        assert_eq!(Vec::from_iter(news.departed.iter().map(|(user, _)| &**user)), [USER]);
        assert!(one.exchange(|_| {}).await.is_none());
        assert_eq!(directory.gateways().await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn gateways_hear_reports_and_presence_that_does_not_flap() {
    for directory in directories() {
        let (mut one, mut two) = (Gateway::start(&*directory, 1).await, Gateway::start(&*directory, 2).await);
        one.join("phone", 10, false).await;
        one.leave(10).await;
        one.join("phone", 11, false).await;
        let report = Report { connections: 7, ..Report::default() };
        assert_eq!(one.exchange(|update| update.report = Some(report.clone())).await.unwrap().reports, []);
        let news = two.exchange(|_| {}).await.unwrap();
        assert_eq!((news.presence, news.reports), (vec![(USER.into(), None)], vec![(GatewayId(1), report)]));
    }
}

#[tokio::test]
async fn a_namespace_has_one_database_at_a_time() {
    for directory in directories() {
        let long = Duration::from_secs(600);
        assert!(directory.claim("one", long).await.unwrap());
        assert!(!directory.claim("two", long).await.unwrap());
        assert!(directory.claim("one", Duration::from_millis(1)).await.unwrap());
        sleep_ms(5).await;
        assert!(directory.claim("two", long).await.unwrap());
    }
}
