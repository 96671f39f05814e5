//! What all of a gateway's tasks share.
//!
//! Locks are taken in this order, and none is held across an `await`: registry, then a link's state.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use im_auth::Verifier;
use im_cluster::{Cluster, GatewayId};
use im_core::{
    limits::{Budgets, Gate},
    link::Link,
    registry::{Context, Registry, Tally},
};
use im_proto::{
    internal::{Admission, ConnectionNotice, call},
    v1::Close,
};
use im_runtime::Runtime;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use crate::{
    cluster::{Routes, readmit},
    metrics::Metrics,
    transport::Tls,
    upstream::Upstream,
};

pub(crate) struct Gateway {
    pub id: GatewayId,
    pub runtime: Runtime,
    pub cluster: Cluster,
    pub verifier: Arc<Verifier>,
    pub tls: Option<Arc<Tls>>,
    pub registry: Mutex<Registry>,
    pub gate: Mutex<Gate>,
    pub budgets: Mutex<Budgets>,
    /// Sockets that are being told why they are refused. Past these, newcomers are just closed.
    pub refusing: Arc<Semaphore>,
    pub upstream: Upstream,
    pub routes: Routes,
    pub bans_changed: Notify,
    pub metrics: Metrics,
}

impl Gateway {
    pub fn new(
        runtime: Runtime,
        cluster: Cluster,
        verifier: Arc<Verifier>,
        tls: Option<Arc<Tls>>,
    ) -> anyhow::Result<Self> {
        // Some descriptors are kept for refusals, and some for the process's own connections.
        let files = u32::try_from(im_runtime::raise_file_limit()).unwrap_or(u32::MAX);
        let (refusing, own) = ((files / 8).min(256), (files / 4).min(256));
        Ok(Self {
            id: GatewayId::random(),
            cluster,
            verifier,
            tls,
            registry: Mutex::default(),
            gate: Mutex::new(Gate::new(files - refusing - own)),
            budgets: Mutex::default(),
            refusing: Arc::new(Semaphore::new(refusing as usize)),
            upstream: Upstream::new(&runtime.config())?,
            routes: Routes::default(),
            bans_changed: Notify::new(),
            metrics: runtime.register_metrics(Metrics::new),
            runtime,
        })
    }

    /// Runs something that queues frames for connections, and sees to what came of it.
    pub fn deliver(self: &Arc<Self>, deliver: impl FnOnce(&mut Context)) {
        let config = self.runtime.config();
        let compress_above = config.connect.compress_above_bytes;
        let mut context =
            Context { settings: &config.limits, compress_above, now: Instant::now(), tally: Tally::default() };
        deliver(&mut context);
        self.metrics.count(&context.tally);
        if context.tally.bans_changed {
            self.bans_changed.notify_one();
        }
        if !context.tally.resubscribe.is_empty() {
            tokio::spawn(readmit(self.clone(), context.tally.resubscribe));
        }
    }

    pub fn links(&self) -> Vec<Arc<Link>> {
        self.registry.lock().links().cloned().collect()
    }

    /// Keeps the gauges current, applies reloaded settings, and sweeps.
    pub async fn keep_house(self: Arc<Self>) {
        let mut applied = self.runtime.owned_config();
        for second in (0..10).cycle() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let config = self.runtime.owned_config();
            if second == 0 {
                let orphans = self.registry.lock().sweep();
                orphans.iter().for_each(|link| self.routes.leave(link));
                self.gate.lock().sweep(&config.limits, Instant::now());
                self.budgets.lock().sweep(&config.limits, Instant::now());
            }
            let reloaded = !Arc::ptr_eq(&config, &std::mem::replace(&mut applied, config.clone()));
            let (mut waiting, mut slow) = (0, 0);
            for link in self.links() {
                if reloaded {
                    link.update(|state| state.recheck = true);
                }
                let state = link.state.lock();
                waiting += state.outbox.waiting();
                slow += i64::from(state.outbox.slow_since().is_some());
            }
            self.metrics.waiting_bytes.set(waiting as i64);
            self.metrics.slow_readers.set(slow);
        }
    }
}

/// A link's place in the registry and the directory. Dropping it gives both up.
pub(crate) struct Enrolment {
    pub gateway: Arc<Gateway>,
    pub link: Arc<Link>,
    routed: bool,
    /// Whether im-business wants to hear of this connection, and whether it has.
    wants_notices: bool,
    announced: bool,
}

impl Enrolment {
    pub fn new(gateway: Arc<Gateway>, link: Link) -> Self {
        let link = Arc::new(link);
        let mut registry = gateway.registry.lock();
        registry.add(link.clone());
        gateway.metrics.online_users.set(registry.online_users() as i64);
        drop(registry);
        Self { gateway, link, routed: false, wants_notices: false, announced: false }
    }

    pub fn admit(&mut self, admission: &Admission) {
        self.gateway.registry.lock().subscribe(&self.link, &admission.subscriptions);
        self.wants_notices = admission.wants_notices;
    }

    fn announce(&mut self, connected: bool) {
        if self.wants_notices && std::mem::replace(&mut self.announced, connected) != connected {
            let notice = ConnectionNotice { device: self.link.device.to_string(), connected };
            drop(self.gateway.ask(&self.link.user, self.link.id, call::Kind::Notice(notice)));
        }
    }

    /// Enters the link in the directory, and starts its pushes. `false` if the user has too many devices.
    pub async fn activate(&mut self, instance: &str) -> bool {
        let joined = self.gateway.routes.join(self.link.clone(), instance);
        // If this future is dropped, the join may still go through.
        self.routed = true;
        let joined = joined.await.unwrap_or(false);
        self.announce(joined);
        joined
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.link.close(Close::default());
        self.announce(false);
        let mut registry = self.gateway.registry.lock();
        registry.remove(&self.link);
        self.gateway.metrics.online_users.set(registry.online_users() as i64);
        drop(registry);
        if self.routed {
            self.gateway.routes.leave(&self.link);
        }
    }
}
