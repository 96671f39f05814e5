//! The service's metrics. `docs/operations.md` says how to read them.

use im_runtime::metrics::{Counter, Gauge, Histogram, Labelled, Registry, register, seconds, sizes};

pub(crate) struct Metrics {
    pub events: Counter,
    pub batch_size: Histogram,
    pub commit_seconds: Histogram,
    pub read_seconds: Histogram,
    pub queued_writes: Gauge,
    pub queued_reads: Gauge,
    pub busy: Counter,
    pub failures: Labelled<Counter>,
    pub api_requests: Labelled<Counter>,
    pub export_backlog: Labelled<Gauge>,
    pub commands_expired: Counter,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let registry = registry.sub_registry_with_prefix("business");
        let queued = Labelled::register(registry, "queued", "queue", "Requests waiting for a batch");
        Self {
            events: register(registry, "events", "Events committed", Counter::default()),
            batch_size: register(registry, "batch_size", "Requests in one writing transaction", sizes()),
            commit_seconds: register(registry, "commit_seconds", "Time of one writing transaction", seconds()),
            read_seconds: register(registry, "read_seconds", "Time of one batch of reads", seconds()),
            queued_writes: queued.with("write"),
            queued_reads: queued.with("read"),
            busy: register(registry, "busy", "Requests refused because a queue was full", Counter::default()),
            failures: Labelled::register(registry, "failures", "dependency", "Calls to a dependency that failed"),
            export_backlog: Labelled::register(
                registry,
                "export_backlog",
                "export",
                "Events that a webhook endpoint or JetStream has yet to take",
            ),
            commands_expired: register(
                registry,
                "commands_expired",
                "Commands that no device acked in time",
                Counter::default(),
            ),
            api_requests: Labelled::register(registry, "api_requests", "status", "HTTP API requests"),
        }
    }
}
