use proptest::prelude::*;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

struct Bench {
    gate: Gate,
    settings: Settings,
    now: Instant,
}

impl Bench {
    fn new(settings: Settings) -> Self {
        Self { gate: Gate::new(100_000), settings, now: Instant::now() }
    }

    fn connect(&mut self, address: &str) -> Result<Ticket, CloseReason> {
        let refused = |close: Close| {
            assert!(close.retry_after_ms > 0, "a refusal says when to retry");
            close.reason()
        };
        let mut ticket = self.gate.enter(&self.settings, self.now).map_err(refused)?;
        if let Err(close) = self.gate.arrive(&mut ticket, address.parse().unwrap(), &self.settings, self.now) {
            self.leave(ticket);
            return Err(refused(close));
        }
        Ok(ticket)
    }

    fn leave(&mut self, ticket: Ticket) {
        self.gate.leave(ticket, &self.settings, self.now);
    }

    fn fail(&mut self, client: u64) -> Result<(), CloseReason> {
        let ticket = self.connect("1.1.1.1")?;
        let allowed = self.gate.may_log_in(&ticket, client, &self.settings, self.now).map_err(|close| close.reason());
        if allowed.is_ok() {
            self.gate.login_failed(&ticket, client, &self.settings, self.now);
        }
        self.leave(ticket);
        allowed
    }

    fn hear(&mut self, other: &mut Self) {
        self.gate.hear(7, &other.gate.report(), &self.settings, self.now);
    }
}

#[test]
fn fifteen_thousand_users_behind_one_address_get_in_at_once() {
    let mut bench = Bench::new(Settings::default());
    for _ in 0..15_000 {
        let mut ticket = bench.connect("1.1.1.1").unwrap();
        assert_eq!(bench.gate.spend(&mut ticket, 1, 900, &bench.settings, bench.now), Duration::ZERO);
        bench.gate.logged_in(&mut ticket, &bench.settings, bench.now);
    }
    assert_eq!(bench.gate.connections(), 15_000);
}

#[test]
fn connections_that_do_not_log_in_meet_the_count_and_the_rate() {
    let mut bench = Bench::new(Settings::default());
    let open: Vec<_> = (0..1_000).map(|_| bench.connect("1.1.1.1").unwrap()).collect();
    assert_eq!(bench.connect("1.1.1.1").unwrap_err(), CloseReason::TooManyConnections);
    assert!(bench.connect("2.2.2.2").is_ok());
    open.into_iter().for_each(|ticket| bench.leave(ticket));
    for _ in 0..5_000 {
        let ticket = bench.connect("1.1.1.1").unwrap();
        bench.leave(ticket);
    }
    assert_eq!(bench.connect("1.1.1.1").unwrap_err(), CloseReason::RateLimited);
    bench.now += SECOND;
    assert!(bench.connect("1.1.1.1").is_ok());
}

#[test]
fn an_address_that_floods_is_paused_and_refused_unless_exempt() {
    let mut bench = Bench::new(Settings { exempt: vec!["9.0.0.0/8".parse().unwrap()], ..Settings::default() });
    for (address, messages, bytes, paused) in
        [("1.1.1.1", 20_000, 1, true), ("2.2.2.2", 1, 300_000, true), ("9.9.9.9", 20_000, 300_000, false)]
    {
        let mut ticket = bench.connect(address).unwrap();
        assert_eq!(bench.gate.spend(&mut ticket, messages, bytes, &bench.settings, bench.now) >= SECOND, paused);
        assert_eq!(bench.connect(address).err(), paused.then_some(CloseReason::RateLimited));
    }
}

#[test]
fn one_failing_client_locks_itself_and_fifty_lock_the_address() {
    let mut bench = Bench::new(Settings::default());
    (0..50).for_each(|_| bench.fail(0).unwrap());
    assert_eq!(bench.fail(0), Err(CloseReason::Locked));
    (1..50).for_each(|client| bench.fail(client).unwrap());
    assert_eq!(bench.connect("1.1.1.1").unwrap_err(), CloseReason::Locked);
    bench.now += 60 * SECOND;
    assert_eq!(bench.fail(0), Ok(()));
}

#[test]
fn counts_are_shared_and_heal_when_a_gateway_falls_silent() {
    let settings = Settings {
        address_connections: 2,
        cluster_connections: 3,
        address_counts_logged_in: true,
        ..Settings::default()
    };
    let (mut here, mut there) = (Bench::new(settings.clone()), Bench::new(settings));
    for _ in 0..2 {
        let mut ticket = there.connect("1.1.1.1").unwrap();
        there.gate.logged_in(&mut ticket, &there.settings, there.now);
    }
    here.hear(&mut there);
    assert_eq!(here.connect("1.1.1.1").unwrap_err(), CloseReason::TooManyConnections);
    assert!(here.connect("2.2.2.2").is_ok());
    assert_eq!(here.connect("3.3.3.3").unwrap_err(), CloseReason::TooManyConnections);
    here.now += HEARSAY;
    assert!(here.connect("1.1.1.1").is_ok());
}

#[test]
fn bans_match_networks_until_they_expire() {
    let mut gate = Gate::new(1);
    let ban = |network: &str, expires_at| Ban { network: network.into(), expires_at, ..Ban::default() };
    gate.set_bans(vec![ban("10.1.0.0/16", 0), ban("2001:db8::/32", 0), ban("1.1.1.1/32", 500)]);
    let banned = |address: &str, now| gate.check_ban(address.parse().unwrap(), now).is_err();
    assert!(
        banned("10.1.2.3", 0) && banned("::ffff:10.1.2.3", 0) && banned("2001:db8:5::1", 0) && banned("1.1.1.1", 499)
    );
    assert!(!banned("10.2.0.0", 0) && !banned("1.1.1.1", 500));
}

proptest! {
    #[test]
    fn nothing_is_left_when_everyone_has_gone(steps in prop::collection::vec((0..5u8, 0..3u8, 0..50usize), 0..300)) {
        let mut bench = Bench::new(Settings { address_connections: 5, ..Settings::default() });
        let mut tickets: Vec<Ticket> = Vec::new();
        for (step, address, pick) in steps {
            let pick = pick % tickets.len().max(1);
            match (step, tickets.get_mut(pick)) {
                (0, Some(ticket)) => bench.gate.logged_in(ticket, &bench.settings, bench.now),
                (1, Some(ticket)) => bench.gate.login_failed(ticket, 1, &bench.settings, bench.now),
                (2, Some(_)) => bench.leave(tickets.swap_remove(pick)),
                _ => tickets.extend(bench.connect(&format!("1.1.1.{address}"))),
            }
            prop_assert_eq!(bench.gate.connections() as usize, tickets.len());
            prop_assert!(bench.gate.sites.values().all(|usage| usage.open <= 5));
        }
        tickets.into_iter().for_each(|ticket| bench.leave(ticket));
        bench.gate.report();
        bench.gate.sweep(&bench.settings, bench.now + 61 * SECOND);
        prop_assert!(bench.gate.sites.is_empty() && bench.gate.active.is_empty());
    }
}
