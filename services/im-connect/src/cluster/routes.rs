//! The one task that talks to the directory: routes, presence, and the limits' shared counts.
//!
//! While the directory is away, logins are decided here alone. When it is back, or has forgotten
//! this gateway, everything is registered again under a new lease.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use im_cluster::directory::{Join, Lease, News, Update, Verdict};
use im_core::link::Link;
use im_proto::{
    UserId,
    internal::{Eviction, GatewayStatus, Report, answer::Outcome, call},
    now_ms,
    v1::Presence,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::TaskTracker;

use crate::gateway::Gateway;

const TICK: Duration = Duration::from_millis(250);
/// Redis does nothing else during an exchange, so each is kept to a few milliseconds.
const BATCH: usize = 500;
/// While the directory is away. Beyond it, only a last-seen time is lost.
const KEPT_LEAVES: usize = 100_000;
/// After a new lease, the other gateways get this long to register before presence is read afresh.
const SETTLE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Routes {
    queue: Mutex<Queue>,
    wake: Notify,
    pub departures: TaskTracker,
}

#[derive(Default)]
struct Queue {
    logins: Vec<Login>,
    leaves: Vec<(UserId, u64)>,
    /// A connection, and those it has just begun to watch.
    lookups: Vec<(u64, Vec<Presence>)>,
    evictions: Vec<Eviction>,
    probes: Vec<String>,
    giving_up: bool,
}

struct Login {
    link: Arc<Link>,
    instance: String,
    admitted: oneshot::Sender<bool>,
}

impl Routes {
    /// Gives `false` if the user has too many devices.
    pub fn join(&self, link: Arc<Link>, instance: &str) -> oneshot::Receiver<bool> {
        let (admitted, verdict) = oneshot::channel();
        self.enqueue(|queue| queue.logins.push(Login { link, instance: instance.to_owned(), admitted }));
        verdict
    }

    pub fn leave(&self, link: &Link) {
        self.enqueue(|queue| {
            queue.leaves.extend((queue.leaves.len() < KEPT_LEAVES).then(|| (link.user.clone(), link.id)))
        });
    }

    pub fn look_up(&self, connection: u64, users: Vec<Presence>) {
        self.enqueue(|queue| queue.lookups.push((connection, users)));
    }

    pub fn probe(&self, user: &UserId) {
        self.enqueue(|queue| queue.probes.push(user.into()));
    }

    /// Ends the lease once the queue is empty.
    pub fn give_up(&self) {
        self.enqueue(|queue| queue.giving_up = true);
    }

    fn enqueue(&self, add: impl FnOnce(&mut Queue)) {
        add(&mut self.queue.lock());
        self.wake.notify_one();
    }
}

pub(super) async fn keep(gateway: Arc<Gateway>) {
    let name = std::env::var("HOSTNAME").unwrap_or_else(|_| gateway.id.to_string());
    let mut keeper = Keeper {
        lease: Lease { gateway: gateway.id, epoch: 0 },
        cursor: None,
        unregistered: Vec::new(),
        report_at: Instant::now(),
        status_at: Instant::now(),
        review_at: None,
        status: GatewayStatus { name, started_at: now_ms(), ..GatewayStatus::default() },
        gateway,
    };
    while keeper.start_lease().await {
        keeper.gateway.metrics.directory_up.set(1);
        match keeper.serve().await {
            Ok(()) => return,
            Err(error) => tracing::warn!("routes will be registered again: {error:#}"),
        }
        keeper.gateway.metrics.directory_up.set(0);
    }
}

struct Keeper {
    gateway: Arc<Gateway>,
    lease: Lease,
    cursor: Option<String>,
    /// Logged in, and not yet registered under this lease.
    unregistered: Vec<Arc<Link>>,
    report_at: Instant,
    status_at: Instant,
    review_at: Option<Instant>,
    status: GatewayStatus,
}

impl Keeper {
    /// Tries until it works, serving logins meanwhile. `false` if the gateway has stopped instead.
    async fn start_lease(&mut self) -> bool {
        let gateway = self.gateway.clone();
        let alone = async {
            while !serve_alone(&gateway) {
                gateway.routes.wake.notified().await;
            }
        };
        let start = async {
            loop {
                (self.lease.epoch, self.cursor) = (self.lease.epoch + 1, None);
                match gateway.cluster.directory.exchange(&self.update()).await {
                    Ok(Some(news)) => break news,
                    _ => tokio::time::sleep(TICK).await,
                }
                // Nobody hears these, but they must not pile up.
                gateway.budgets.lock().report(&gateway.runtime.config().limits);
                gateway.gate.lock().report();
            }
        };
        let news = tokio::select! { biased; news = start => news, () = alone => return false };
        self.hear(news);
        self.unregistered = gateway.links().into_iter().filter(|link| link.state.lock().active).collect();
        self.review_at = Some(Instant::now() + SETTLE);
        true
    }

    /// Returns `Ok` once the lease has been given up.
    async fn serve(&mut self) -> anyhow::Result<()> {
        loop {
            let (gateway, mut update) = (self.gateway.clone(), self.update());
            let (logins, more, giving_up) = {
                let mut queue = gateway.routes.queue.lock();
                let (leaves, logins) = (queue.leaves.len().min(BATCH), queue.logins.len().min(BATCH));
                update.leaves = queue.leaves.drain(..leaves).collect();
                // A closed link's leave may be in this very update, where it would come before its join.
                let logins: Vec<_> =
                    queue.logins.drain(..logins).filter(|login| login.link.state.lock().close.is_none()).collect();
                (logins, !queue.leaves.is_empty() || !queue.logins.is_empty(), queue.giving_up)
            };
            let again = self.unregistered.drain(self.unregistered.len().saturating_sub(BATCH)..);
            let again: Vec<_> = again.filter(|link| link.state.lock().active).collect();
            let joins = again.iter().map(|link| (link, true)).chain(logins.iter().map(|login| (&login.link, false)));
            update.joins = joins.map(|(link, again)| join(link, again)).collect();
            update.report = self.report();
            if giving_up && !more {
                update.lease_time = Duration::ZERO;
                // A directory in this process ends with it, and would never see the grace out.
                if gateway.runtime.config().redis.url.is_empty() {
                    update.grace = Duration::ZERO;
                }
            }

            let mut news = match gateway.cluster.directory.exchange(&update).await {
                Ok(Some(news)) => news,
                failure => {
                    let mut queue = gateway.routes.queue.lock();
                    queue.leaves.extend(update.leaves);
                    queue.evictions.extend(update.report.into_iter().flat_map(|report| report.evictions));
                    queue.logins.splice(..0, logins);
                    return Err(failure.err().unwrap_or_else(|| anyhow::anyhow!("the lease was lost")));
                }
            };
            self.apply(std::mem::take(&mut news.verdicts), again, logins);
            self.hear(news);
            if update.lease_time.is_zero() {
                return Ok(());
            }
            self.look_up().await;
            if !more && self.unregistered.is_empty() {
                let _ = tokio::time::timeout_at(self.report_at.into(), gateway.routes.wake.notified()).await;
                // Lets the logins that are under way get into the next exchange.
                tokio::task::yield_now().await;
            }
        }
    }

    fn update(&mut self) -> Update {
        let config = self.gateway.runtime.config();
        Update {
            lease: self.lease,
            lease_time: config.connect.lease,
            cursor: self.cursor.clone(),
            grace: config.connect.presence_grace,
            max_devices: config.limits.devices_per_user,
            leaves: Vec::new(),
            joins: Vec::new(),
            report: None,
            status: (self.cursor.is_none() || Instant::now() >= self.status_at).then(|| self.status()),
        }
    }

    fn status(&mut self) -> GatewayStatus {
        self.status_at = Instant::now() + Duration::from_secs(1);
        let metrics = &self.gateway.metrics;
        let mut latency = metrics.recent_latency.lock();
        let [latency_p50_us, latency_p99_us] = [0.5, 0.99].map(|quantile| latency.value_at_quantile(quantile) as u32);
        latency.reset();
        GatewayStatus {
            connections: metrics.connections.get() as u32,
            users: metrics.online_users.get() as u32,
            memory_bytes: im_runtime::metrics::resident_bytes(),
            draining: futures_util::FutureExt::now_or_never(self.gateway.runtime.stopping()).is_some(),
            requests: metrics.requests.total(),
            messages: metrics.requests.send.get() + metrics.requests.report.get(),
            latency_p50_us,
            latency_p99_us,
            ..self.status.clone()
        }
    }

    fn report(&mut self) -> Option<Report> {
        let mut queue = self.gateway.routes.queue.lock();
        let (evictions, probes) = (std::mem::take(&mut queue.evictions), std::mem::take(&mut queue.probes));
        drop(queue);
        if Instant::now() < self.report_at && evictions.is_empty() && probes.is_empty() {
            return None;
        }
        self.report_at = Instant::now() + TICK;
        let users = self.gateway.budgets.lock().report(&self.gateway.runtime.config().limits);
        Some(Report { evictions, probes, users, ..self.gateway.gate.lock().report() })
    }

    fn apply(&self, verdicts: Vec<Verdict>, again: Vec<Arc<Link>>, logins: Vec<Login>) {
        let (gateway, mut verdicts) = (&self.gateway, verdicts.into_iter());
        let evict = |link: &Link, connection, instance: &str| {
            let eviction = Eviction { user: (&link.user).into(), connection, instance: instance.to_owned() };
            gateway.routes.enqueue(|queue| queue.evictions.push(eviction));
        };
        for (link, verdict) in again.iter().zip(&mut verdicts) {
            match verdict {
                Verdict::Superseded => gateway.registry.lock().evict(&link.user, link.id, ""),
                Verdict::Replaced(connection) => evict(link, connection, ""),
                Verdict::Joined | Verdict::TooManyDevices => {}
            }
        }
        for (login, verdict) in logins.into_iter().zip(verdicts) {
            if let Verdict::Replaced(connection) = verdict {
                evict(&login.link, connection, &login.instance);
            }
            login.finish(gateway, verdict != Verdict::TooManyDevices);
        }
    }

    fn hear(&mut self, news: News) {
        self.cursor = Some(news.cursor);
        let (gateway, config, now) = (&self.gateway, self.gateway.runtime.config(), Instant::now());
        for (from, report) in &news.reports {
            gateway.gate.lock().hear(from.0, report, &config.limits, now);
            report.users.iter().for_each(|usage| gateway.budgets.lock().hear(usage, &config.limits, now));
            let registry = gateway.registry.lock();
            report.evictions.iter().for_each(|order| registry.evict(&order.user, order.connection, &order.instance));
            report.probes.iter().for_each(|user| registry.probe(user));
        }
        gateway.deliver(|context| {
            let registry = gateway.registry.lock();
            for (user, left_at) in news.presence {
                registry.announce(
                    Presence { user, online: left_at.is_none(), last_seen: left_at.unwrap_or(0) },
                    None,
                    context,
                );
            }
        });
        if !news.departed.is_empty() {
            gateway.routes.departures.spawn(store_departures(gateway.clone(), news.departed));
        }
    }

    /// Tells new watchers who is online. Coming between exchanges, it cannot overtake their news.
    async fn look_up(&mut self) {
        let lookups = std::mem::take(&mut self.gateway.routes.queue.lock().lookups);
        let mut wanted: Vec<_> = lookups
            .into_iter()
            .flat_map(|(link, users)| users.into_iter().map(move |user| (Some(link), user)))
            .collect();
        if self.review_at.take_if(|at| Instant::now() >= *at).is_some() {
            let watched = self.gateway.registry.lock().watched_users();
            wanted
                .extend(watched.iter().map(|user| (None, Presence { user: user.to_string(), ..Presence::default() })));
        }
        for chunk in wanted.chunks(10 * BATCH) {
            let users: Vec<_> = chunk.iter().map(|(_, presence)| presence.user.as_str()).collect();
            let found = self.gateway.cluster.directory.locate(&users).await.unwrap_or_default();
            let online = found.iter().map(|place| !place.routes.is_empty() || place.left_at.is_some());
            announce(&self.gateway, chunk.iter().cloned().zip(online.chain(std::iter::repeat(false))));
        }
    }
}

impl Login {
    fn finish(self, gateway: &Gateway, admitted: bool) {
        let max_devices = gateway.runtime.config().limits.devices_per_user;
        let admitted = admitted && gateway.registry.lock().activate(&self.link, &self.instance, max_devices);
        // The login may have timed out.
        let _ = self.admitted.send(admitted);
    }
}

/// Only this gateway has been told of these, so it keeps trying for a while.
async fn store_departures(gateway: Arc<Gateway>, departed: Vec<(String, i64)>) {
    let gateway = &gateway;
    let store = |(user, left_at): (String, i64)| async move {
        for _ in 0..300 {
            match gateway.ask(&user, rand::random(), call::Kind::LastSeen(left_at)).await {
                Some(Outcome::Error(error)) if error.retry_after_ms > 0 => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                _ => break,
            }
        }
    };
    futures_util::StreamExt::for_each_concurrent(futures_util::stream::iter(departed), 512, store).await;
}

/// Serves the queue from what this gateway knows. Returns whether the gateway has stopped.
fn serve_alone(gateway: &Arc<Gateway>) -> bool {
    let mut queue = gateway.routes.queue.lock();
    let (logins, lookups, giving_up) =
        (std::mem::take(&mut queue.logins), std::mem::take(&mut queue.lookups), queue.giving_up);
    queue.probes.clear();
    drop(queue);
    logins.into_iter().for_each(|login| login.finish(gateway, true));
    announce(
        gateway,
        lookups.into_iter().flat_map(|(link, users)| users.into_iter().map(move |user| ((Some(link), user), false))),
    );
    giving_up
}

/// Each item is a watcher (or all), a user's stored presence, and whether the directory has them online.
fn announce(gateway: &Arc<Gateway>, found: impl Iterator<Item = ((Option<u64>, Presence), bool)>) {
    gateway.deliver(|context| {
        let registry = gateway.registry.lock();
        for ((watcher, presence), online) in found {
            let online = online || registry.links_of(&presence.user).iter().any(|link| link.state.lock().active);
            registry.announce(Presence { online, ..presence }, watcher, context);
        }
    });
}

fn join(link: &Link, again: bool) -> Join {
    Join { user: link.user.clone(), device: link.device.to_string(), connection: link.id, since: link.since, again }
}
