//! The gateway's metrics. `docs/operations.md` says how to read them.

use std::time::Duration;

use im_core::registry::Tally;
use im_runtime::metrics::{Counter, Gauge, Histogram, Labelled, Registry, register, seconds};
use parking_lot::Mutex;

/// Declares the kinds of request, each with a counter that takes no look-up.
macro_rules! requests {
    ($($kind:ident),*) => {
        pub(crate) struct Requests {
            $(pub $kind: Counter,)*
        }

        impl Requests {
            fn new(counters: &Labelled<Counter>) -> Self {
                Self { $($kind: counters.with(stringify!($kind)),)* }
            }

            pub fn total(&self) -> u64 {
                0 $(+ self.$kind.get())*
            }
        }
    };
}

requests!(
    login, refresh, ping, send, mark, profile, signal, sync, fetch, history, list, watch, report, result, chunk,
    unknown
);

pub(crate) struct Metrics {
    pub connections: Gauge,
    pub online_users: Gauge,
    pub requests: Requests,
    request_seconds: Histogram,
    /// Microseconds, since the last status report.
    pub recent_latency: Mutex<hdrhistogram::Histogram<u32>>,
    pub errors: Labelled<Counter>,
    pub refusals: Labelled<Counter>,
    pub closes: Labelled<Counter>,
    pub slowed: Counter,
    pub in_flight: Gauge,
    pub business_streams: Gauge,
    pub waiting_bytes: Gauge,
    pub slow_readers: Gauge,
    pushes: Counter,
    drops: [Counter; 3],
    repairs: Counter,
    pub directory_up: Gauge,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let registry = registry.sub_registry_with_prefix("connect");
        let requests = Labelled::register(registry, "requests", "type", "Requests received");
        let drops = Labelled::register(registry, "drops", "class", "Frames not queued for slow readers");
        let mut gauge = |name, help| register(registry, name, help, Gauge::default());
        Self {
            connections: gauge("connections", "Open client sockets, logged in or not"),
            online_users: gauge("online_users", "Users and devices with a connection to this gateway"),
            in_flight: gauge("in_flight", "Requests awaiting im-business; one counts once more for each KiB"),
            business_streams: gauge("business_streams", "im-business instances that take requests"),
            waiting_bytes: gauge("waiting_bytes", "Bytes waiting to be written to clients"),
            slow_readers: gauge("slow_readers", "Connections above limits.slow_above_bytes"),
            directory_up: gauge("directory_up", "1 while routes are being registered"),
            requests: Requests::new(&requests),
            request_seconds: register(registry, "request_seconds", "From a request's arrival to its answer", seconds()),
            recent_latency: Mutex::new(
                hdrhistogram::Histogram::new_with_max(60_000_000, 2).expect("the bounds are valid"),
            ),
            errors: Labelled::register(registry, "errors", "code", "Requests answered with an error"),
            refusals: Labelled::register(
                registry,
                "refusals",
                "reason",
                "Connections refused before they had logged in",
            ),
            closes: Labelled::register(registry, "closes", "reason", "Logged-in connections that ended"),
            slowed: register(
                registry,
                "slowed",
                "Pauses in reading a connection that was over a rate",
                Counter::default(),
            ),
            pushes: register(registry, "pushes", "Frames pushed to connections", Counter::default()),
            drops: ["event", "state", "signal"].map(|class| drops.with(class)),
            repairs: register(registry, "repairs", "Calls to sync because a push did not come", Counter::default()),
        }
    }

    pub fn answered(&self, after: Duration) {
        self.request_seconds.observe(after.as_secs_f64());
        self.recent_latency.lock().saturating_record(after.as_micros() as u64);
    }

    pub fn count(&self, tally: &Tally) {
        self.pushes.inc_by(tally.pushed);
        self.repairs.inc_by(tally.repaired);
        for (counter, count) in
            self.drops.iter().zip([tally.events_skipped, tally.states_merged, tally.signals_dropped])
        {
            counter.inc_by(count);
        }
    }
}
