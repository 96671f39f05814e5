//! Who gets in: bans, connection counts, and the limits on each address.
//!
//! A hospital or a mobile carrier is one address. So a connection counts against its address only
//! until it logs in, and what an ordinary login costs is then given back.

use std::{
    collections::BTreeSet,
    net::IpAddr,
    time::{Duration, Instant},
};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use im_proto::{
    internal::{AddressUsage, Ban, Report},
    v1::{Close, CloseReason},
};
use ipnet::IpNet;

use super::{
    Settings,
    meter::{Meter, Rate},
};
use crate::address::{Site, within};

/// Another gateway's counts lapse after this long without a report, which heals them if it was killed.
const HEARSAY: Duration = Duration::from_secs(4);
/// What a connection may send before it is charged to its address, unless it fails to log in.
const LOGIN_ALLOWANCE: (u32, u64) = (4, 16 * 1024);
const SITES_PER_REPORT: usize = 1_000;

#[derive(Default)]
pub struct Gate {
    /// What the file limit allows.
    capacity: u32,
    connections: u32,
    others: Hearsay,
    sites: HashMap<Site, Usage>,
    /// Those with open connections, or with something to report.
    active: HashSet<Site>,
    bans: HashMap<IpNet, Ban>,
    ban_prefixes: BTreeSet<u8>,
}

/// A connection's standing with the gate. Hand it back with [`Gate::leave`].
#[derive(Debug, Default)]
pub struct Ticket {
    /// Set while it counts against an address.
    site: Option<Site>,
    exempt: bool,
    owed: (u32, u64),
}

impl Ticket {
    pub fn is_exempt(&self) -> bool {
        self.exempt
    }

    pub fn counts_against_address(&self) -> bool {
        self.site.is_some()
    }
}

#[derive(Default)]
struct Hearsay(Vec<(u64, u32, Instant)>);

impl Hearsay {
    fn set(&mut self, gateway: u64, count: u32, now: Instant) {
        self.0.retain(|(other, _, at)| *other != gateway && now < *at + HEARSAY);
        self.0.extend((count > 0).then_some((gateway, count, now)));
    }

    fn total(&self, now: Instant) -> u32 {
        self.0.iter().filter(|(_, _, at)| now < *at + HEARSAY).map(|(_, count, _)| count).sum()
    }
}

struct Usage {
    open: u32,
    open_elsewhere: Hearsay,
    opens: Meter,
    messages: Meter,
    bytes: Meter,
    /// For each client that failed lately: how often, and when last.
    failures: HashMap<u64, (u32, Instant)>,
    locked_until: Instant,
    unreported: AddressUsage,
}

fn rates(settings: &Settings) -> (Rate, Rate, Rate) {
    let (opens, messages) = (settings.address_connections_per_minute, settings.address_messages_per_second);
    let bytes = settings.address_bytes_per_second;
    let opens = Rate { amount: opens, per: Duration::from_secs(60), burst: opens };
    (
        opens,
        Rate::per_second(messages, messages),
        Rate::per_second(bytes, bytes.saturating_add(settings.max_request_bytes)),
    )
}

impl Usage {
    fn new(now: Instant) -> Self {
        Self {
            open: 0,
            open_elsewhere: Hearsay::default(),
            opens: Meter::full(now),
            messages: Meter::full(now),
            bytes: Meter::full(now),
            failures: HashMap::default(),
            locked_until: now,
            unreported: AddressUsage::default(),
        }
    }

    fn count(&mut self, usage: &AddressUsage, settings: &Settings, now: Instant) {
        let (opens, messages, bytes) = rates(settings);
        match usage.opened {
            ..0 => self.opens.refund(usage.opened.unsigned_abs().into(), opens),
            opened => self.opens.spend(opened.unsigned_abs().into(), opens, now),
        }
        self.messages.spend(usage.messages.into(), messages, now);
        self.bytes.spend(usage.bytes, bytes, now);
        for client in &usage.failures {
            self.failures.retain(|_, (_, at)| now < *at + settings.login_lock);
            let (count, at) = self.failures.entry(*client).or_insert((0, now));
            (*count, *at) = (*count + 1, now);
            if self.failures.len() >= settings.failed_logins as usize {
                self.locked_until = now + settings.login_lock;
                self.failures.clear();
            }
        }
    }

    fn debt(&self, settings: &Settings, now: Instant) -> Duration {
        let (_, messages, bytes) = rates(settings);
        self.messages.wait(0, messages, now).max(self.bytes.wait(0, bytes, now))
    }
}

fn refusal<T>(reason: CloseReason, message: &str, wait: Duration) -> Result<T, Close> {
    Err(Close::new(reason, message).retry_after(wait))
}

impl Gate {
    pub fn new(capacity: u32) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub fn connections(&self) -> u32 {
        self.connections
    }

    /// Lets a socket in, whose address may not be known yet.
    pub fn enter(&mut self, settings: &Settings, now: Instant) -> Result<Ticket, Close> {
        let here = if settings.gateway_connections == 0 { u32::MAX } else { settings.gateway_connections };
        if self.connections >= here.min(self.capacity) {
            return refusal(CloseReason::TooManyConnections, "this gateway is full", Duration::from_secs(5));
        }
        if self.connections + self.others.total(now) >= settings.cluster_connections {
            return refusal(CloseReason::TooManyConnections, "the cluster is full", Duration::from_secs(5));
        }
        self.connections += 1;
        Ok(Ticket::default())
    }

    /// Counts a connection against its client's address.
    pub fn arrive(
        &mut self,
        ticket: &mut Ticket,
        address: IpAddr,
        settings: &Settings,
        now: Instant,
    ) -> Result<(), Close> {
        ticket.exempt = within(&settings.exempt, address);
        if ticket.exempt {
            return Ok(());
        }
        let site = Site::from(address);
        if let Some(usage) = self.sites.get(&site) {
            if now < usage.locked_until {
                return refusal(
                    CloseReason::Locked,
                    "too many failed logins from this address",
                    usage.locked_until - now,
                );
            }
            if usage.open + usage.open_elsewhere.total(now) >= settings.address_connections {
                return refusal(
                    CloseReason::TooManyConnections,
                    "too many connections from this address",
                    Duration::from_secs(1),
                );
            }
            let wait = usage.opens.wait(1, rates(settings).0, now).max(usage.debt(settings, now));
            if !wait.is_zero() {
                return refusal(CloseReason::RateLimited, "too much traffic from this address", wait);
            }
        }
        self.record(site, AddressUsage { opened: 1, ..AddressUsage::default() }, settings, now).open += 1;
        ticket.site = Some(site);
        Ok(())
    }

    /// Counts what a connection has sent, and returns for how long to stop reading it.
    pub fn spend(
        &mut self,
        ticket: &mut Ticket,
        messages: u32,
        bytes: u64,
        settings: &Settings,
        now: Instant,
    ) -> Duration {
        let Some(site) = ticket.site else { return Duration::ZERO };
        ticket.owed = (ticket.owed.0 + messages, ticket.owed.1 + bytes);
        if !settings.address_counts_logged_in
            && ticket.owed.0 <= LOGIN_ALLOWANCE.0
            && ticket.owed.1 <= LOGIN_ALLOWANCE.1
        {
            return Duration::ZERO;
        }
        let (messages, bytes) = std::mem::take(&mut ticket.owed);
        self.record(site, AddressUsage { messages, bytes, ..AddressUsage::default() }, settings, now)
            .debt(settings, now)
    }

    /// `client` is a fingerprint that tells the clients at one address apart.
    pub fn may_log_in(&self, ticket: &Ticket, client: u64, settings: &Settings, now: Instant) -> Result<(), Close> {
        let Some(usage) = ticket.site.and_then(|site| self.sites.get(&site)) else { return Ok(()) };
        let own = usage.failures.get(&client).filter(|(count, _)| *count >= settings.failed_logins);
        let until = own.map_or(usage.locked_until, |(_, at)| usage.locked_until.max(*at + settings.login_lock));
        if now < until { refusal(CloseReason::Locked, "too many failed logins", until - now) } else { Ok(()) }
    }

    pub fn login_failed(&mut self, ticket: &Ticket, client: u64, settings: &Settings, now: Instant) {
        if let Some(site) = ticket.site {
            self.record(site, AddressUsage { failures: vec![client], ..AddressUsage::default() }, settings, now);
        }
    }

    pub fn logged_in(&mut self, ticket: &mut Ticket, settings: &Settings, now: Instant) {
        if !settings.address_counts_logged_in {
            self.forgive(ticket, settings, now);
        }
    }

    /// Takes a connection out of its address's counts as if it had never been: it was a health probe.
    pub fn forgive(&mut self, ticket: &mut Ticket, settings: &Settings, now: Instant) {
        if let Some(site) = ticket.site.take() {
            self.record(site, AddressUsage { opened: -1, ..AddressUsage::default() }, settings, now).open -= 1;
        }
    }

    pub fn leave(&mut self, ticket: Ticket, settings: &Settings, now: Instant) {
        self.connections -= 1;
        if let Ticket { site: Some(site), owed: (messages, bytes), .. } = ticket {
            self.record(site, AddressUsage { messages, bytes, ..AddressUsage::default() }, settings, now).open -= 1;
        }
    }

    fn record(&mut self, site: Site, new: AddressUsage, settings: &Settings, now: Instant) -> &mut Usage {
        self.active.insert(site);
        let usage = self.sites.entry(site).or_insert_with(|| Usage::new(now));
        usage.count(&new, settings, now);
        usage.unreported.opened += new.opened;
        usage.unreported.messages += new.messages;
        usage.unreported.bytes += new.bytes;
        usage.unreported.failures.extend(new.failures);
        usage
    }

    pub fn set_bans(&mut self, bans: Vec<Ban>) {
        self.bans = bans.into_iter().filter_map(|ban| Some((ban.network.parse().ok()?, ban))).collect();
        self.ban_prefixes = self.bans.keys().map(IpNet::prefix_len).collect();
    }

    /// Bans hold for exempt addresses too. `now` is in Unix milliseconds.
    pub fn check_ban(&self, address: IpAddr, now: i64) -> Result<(), Close> {
        let networks = self.ban_prefixes.iter().filter_map(|prefix| IpNet::new(address.to_canonical(), *prefix).ok());
        let mut bans = networks.filter_map(|network| self.bans.get(&network.trunc()));
        let Some(ban) = bans.find(|ban| ban.expires_at == 0 || ban.expires_at > now) else { return Ok(()) };
        // A ban can be lifted at any time, so clients look again within the minute.
        let left = if ban.expires_at == 0 { i64::MAX } else { ban.expires_at - now };
        refusal(CloseReason::Banned, "this address is banned", Duration::from_millis(left.min(60_000) as u64))
    }

    /// What the other gateways should hear: the busiest addresses' counts since the last report.
    pub fn report(&mut self) -> Report {
        let mut addresses = Vec::new();
        self.active.retain(|site| {
            let Some(usage) = self.sites.get_mut(site) else { return false };
            let address = Bytes::copy_from_slice(&site.0);
            addresses.push(AddressUsage { address, open: usage.open, ..std::mem::take(&mut usage.unreported) });
            usage.open > 0
        });
        addresses.sort_by_key(|usage| {
            let events =
                usage.open + usage.opened.unsigned_abs() + usage.failures.len() as u32 * 20 + usage.messages / 4;
            std::cmp::Reverse(u64::from(events) + usage.bytes / 64)
        });
        addresses.truncate(SITES_PER_REPORT);
        Report { addresses, connections: self.connections, ..Report::default() }
    }

    pub fn hear(&mut self, gateway: u64, report: &Report, settings: &Settings, now: Instant) {
        self.others.set(gateway, report.connections, now);
        for heard in &report.addresses {
            let Ok(site) = heard.address[..].try_into().map(Site) else { continue };
            let usage = self.sites.entry(site).or_insert_with(|| Usage::new(now));
            usage.open_elsewhere.set(gateway, heard.open, now);
            usage.count(heard, settings, now);
        }
    }

    /// Forgets the addresses that are as good as new.
    pub fn sweep(&mut self, settings: &Settings, now: Instant) {
        self.sites.retain(|_, usage| {
            usage.failures.retain(|_, (_, at)| now < *at + settings.login_lock);
            let rested = [usage.opens, usage.messages, usage.bytes].iter().all(|meter| meter.is_full(now));
            let open = usage.open + usage.open_elsewhere.total(now);
            open > 0 || !rested || !usage.failures.is_empty() || now < usage.locked_until
        });
        self.sites.shrink_to_fit();
        self.active.shrink_to_fit();
    }
}

#[cfg(test)]
#[path = "gate_tests.rs"]
mod tests;
