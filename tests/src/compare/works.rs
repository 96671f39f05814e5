//! The kinds of work. Each gives its figures, one for each run, and checks every delivery.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use im_load::{Figures, Ledger, Pace};
use serde_json::json;

use super::{
    Compare, Results,
    systems::{Running, System},
};
use crate::{
    load::{Fleet, Longline, Seat},
    sleep_ms,
};

const USERS: usize = 1_000;
const CROWD: usize = 15_000;
const GROUP_P99_MS: f64 = 200.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Work {
    Direct,
    Steady,
    Group,
    Idle,
    Reconnect,
}

pub fn number(figures: &Figures, name: &str) -> f64 {
    figures[name].as_f64().unwrap()
}

/// A server that takes several of a client's messages at once may reorder them. Longline may not.
fn is_whole(figures: &Figures, system: System) -> bool {
    let strict =
        ["failed", "lost", "doubled", "disconnects"].into_iter().chain(system.is_longline().then_some("out_of_order"));
    strict.into_iter().all(|name| figures[name] == 0)
}

pub struct Bench<'a> {
    pub settings: &'a Compare,
    pub running: Running,
    pub results: &'a mut Results,
}

impl Bench<'_> {
    fn record(&mut self, row: &str, value: f64) {
        self.results.record(row, self.running.system, value);
    }

    /// A peer that drops connections or messages gets two more tries. Longline gets none.
    async fn direct_once(&self, fleet: &mut Fleet, rate: u32, in_flight: u32) -> Figures {
        let (pace, system) = (Pace { rate, in_flight, seconds: self.settings.seconds }, self.running.system);
        for _ in 0..if system.is_longline() { 1 } else { 3 } {
            let figures = fleet.direct(pace, &self.running.meter()).await;
            eprintln!("{}", json!(figures));
            if is_whole(&figures, system) {
                return figures;
            }
            std::mem::take(fleet).close().await;
            *fleet = self.running.fleet(0..USERS, false).await;
        }
        panic!("{} did not deliver everything", system.name());
    }

    /// Gives the database its earlier messages, which also warms the system up.
    pub async fn fill(&mut self) {
        let (mut fleet, started, mut stored) = (self.running.fleet(0..USERS, false).await, Instant::now(), 0.0);
        let wanted = f64::from(self.settings.stored);
        if self.running.system == System::Ejabberd {
            // It is too slow to be filled by sending. It archives a copy for each side.
            let archive = format!(
                "INSERT INTO archive (username, timestamp, peer, bare_peer, xml, txt, kind)
                 SELECT n % {USERS}, n, n / {USERS} % {USERS} || '@localhost/load', n / {USERS} % {USERS} || '@localhost',
                        repeat(md5(n::text), 8), repeat(md5(n::text), 4), 'chat' FROM generate_series(1, 2 * {wanted}) AS n"
            );
            self.running.run_sql(&archive).await;
            stored = wanted;
        }
        loop {
            stored += number(&self.direct_once(&mut fleet, 0, 16).await, "acked");
            if stored >= wanted || (started.elapsed().as_secs() >= 45 && !self.running.system.is_longline()) {
                break;
            }
        }
        fleet.close().await;
        let (meter, mut figures) = (self.running.meter(), Figures::new());
        let cpu = meter.cpu();
        for statement in ["VACUUM ANALYZE", "CHECKPOINT"] {
            self.running.run_sql(statement).await;
        }
        if self.running.postgres.is_some() {
            // Runs of seconds do not see this work, which PostgreSQL puts off.
            meter.report_cpu(cpu, "message", stored as u64, &mut figures);
            self.record("Vacuum and checkpoint of those: CPU µs a message", number(&figures, "cpu_us_per_message"));
        }
        self.record("Messages sent or stored beforehand", stored);
    }

    pub async fn direct(&mut self) {
        for receipts in [false].into_iter().chain((self.running.system == System::Longline).then_some(true)) {
            let mut fleet = self.running.fleet(0..USERS, receipts).await;
            for in_flight in [1, 16].repeat(self.settings.runs) {
                let figures = self.direct_once(&mut fleet, 0, in_flight).await;
                let work = format!("Direct, {in_flight} in flight{}", if receipts { ", with receipts" } else { "" });
                self.record(&format!("{work}: CPU µs a message"), number(&figures, "cpu_us_per_message"));
                self.record(&format!("{work}: messages a second"), number(&figures, "delivered_per_second"));
            }
            fleet.close().await;
        }
    }

    pub async fn steady(&mut self) {
        let mut fleet = self.running.fleet(0..USERS, false).await;
        for _ in 0..self.settings.runs {
            let figures = self.direct_once(&mut fleet, 1_000, 1).await;
            for quantile in ["p50", "p99"] {
                self.record(
                    &format!("Direct at 1,000 a second: {quantile} ms"),
                    figures["delivery_ms"][quantile].as_f64().unwrap(),
                );
            }
            self.record("Direct at 1,000 a second: CPU µs a message", number(&figures, "cpu_us_per_message"));
        }
        fleet.close().await;
    }

    /// Doubles the rate until it is too much, and then halves the interval three times.
    pub async fn group(&mut self) {
        if let Some(api) = self.running.api() {
            api.group(
                json!({ "id": Longline::GROUP, "members": Vec::from_iter((0..USERS).map(|user| user.to_string())) }),
            )
            .await;
        }
        let connect = async |running: &Running| {
            let seats = (0..USERS).map(|user| Seat { user, in_group: true, ..Seat::default() });
            running.connect(running.clients(seats, false), Arc::default()).await
        };
        let (mut fleet, mut rate) = (connect(&self.running).await, 4);
        for _ in 0..self.settings.runs {
            let (mut good, mut bad, mut halvings) = ((0, f64::NAN), None, 0);
            while halvings <= 3 && rate > good.0 {
                let figures = fleet.group(Pace { rate, in_flight: 1, seconds: 2 }, &self.running.meter()).await;
                eprintln!("{rate} a second: {}", json!(figures));
                let is_whole = is_whole(&figures, self.running.system);
                if is_whole && figures["delivery_ms"]["p99"].as_f64().unwrap() <= GROUP_P99_MS {
                    good = (rate, number(&figures, "cpu_us_per_message") / (USERS - 1) as f64);
                } else {
                    bad = Some(rate);
                }
                if !is_whole {
                    fleet.close().await;
                    fleet = connect(&self.running).await;
                }
                halvings += usize::from(bad.is_some() && good.0 > 0);
                rate = bad.map_or(2 * rate, |bad| bad.midpoint(good.0));
            }
            self.record(
                "Group of 1,000: deliveries a second within a p99 of 200 ms",
                f64::from(good.0) * (USERS - 1) as f64,
            );
            self.record("Group of 1,000: CPU µs a delivery at that rate", good.1);
            rate = good.0.max(1);
        }
        fleet.close().await;
    }

    /// Needs a system that has just started.
    pub async fn idle(&mut self) {
        // The first connections also pay for pools and caches, so they are left out.
        let _first = self.running.fleet(CROWD..CROWD + USERS, false).await;
        sleep_ms(3_000).await;
        let memory = || self.running.meter().memory().iter().sum::<i64>();
        let (before, fleet) = (memory(), self.running.fleet(0..CROWD, false).await);
        // Allocators give freed pages back over about ten seconds.
        sleep_ms(12_000).await;
        let bytes = (memory() - before) as f64 / CROWD as f64;
        assert_eq!(fleet.ledger.disconnects.load(Relaxed), 0);
        self.record("Idle connection at 15,000: KB", bytes / 1000.0);
    }

    /// Each client has 20 conversations. While they are away, one in 15 is sent a message.
    pub async fn reconnect(&mut self) {
        let (running, offset) = (&self.running, 2 * USERS);
        let neighbour = move |user: usize, step: usize| (user - offset + step) % CROWD + offset;
        let seats = (offset..offset + CROWD).map(|user| {
            let resumes = (1..=10).flat_map(|step| [neighbour(user, step), neighbour(user, CROWD - step)]).collect();
            Seat { user, in_group: false, resumes }
        });
        let fleet = running.connect(running.clients(seats, false), Arc::default()).await;
        fleet.write_once(|user| (1..=10).map(|step| neighbour(user, step)).collect()).await;
        fleet.ledger.settle().await;
        let mut clients = running.connect(fleet.close().await, Arc::default()).await.close().await;

        for _ in 0..self.settings.runs {
            let (running, ledger) = (&self.running, Arc::<Ledger>::default());
            let senders =
                running.connect(clients.extract_if(.., |(user, _)| *user % 15 == 0).collect(), ledger.clone()).await;
            senders.write_once(|user| vec![neighbour(user, 1)]).await;
            clients.extend(senders.close().await);
            // The server's work on the departures is not part of the return.
            sleep_ms(7_000).await;
            let (meter, started) = (running.meter(), Instant::now());
            let (cpu, fleet) = (meter.cpu(), running.connect(clients, ledger.clone()).await);
            let (seconds, mut figures) = (started.elapsed().as_secs_f64(), ledger.figures());
            meter.report_cpu(cpu, "connection", CROWD as u64, &mut figures);
            eprintln!("{}", json!(figures));
            assert!(figures["delivered"] == figures["sent"] && is_whole(&figures, running.system));
            clients = fleet.close().await;
            self.record("15,000 reconnect and catch up: seconds", seconds);
            self.record("15,000 reconnect and catch up: CPU µs a client", number(&figures, "cpu_us_per_connection"));
        }
    }
}
