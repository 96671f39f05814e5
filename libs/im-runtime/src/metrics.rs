//! Prometheus metrics: the process's own, and short ways for services to declare theirs.

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric as _},
    metrics::{family::Family, gauge::ConstGauge, histogram::exponential_buckets},
    registry::Metric,
};
pub use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

/// Metrics that differ in one label. Its values come from a fixed set, never from users.
#[derive(Debug, Clone)]
pub struct Labelled<M> {
    label: &'static str,
    family: Family<[(&'static str, String); 1], M>,
}

impl<M: Default + Clone> Labelled<M>
where
    Family<[(&'static str, String); 1], M>: Metric,
{
    pub fn register(registry: &mut Registry, name: &str, label: &'static str, help: &str) -> Self {
        Self { label, family: register(registry, name, help, Family::default()) }
    }

    pub fn with(&self, value: impl Into<String>) -> M {
        self.family.get_or_create_owned(&[(self.label, value.into())])
    }
}

pub fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// From 100 µs to 13 s.
pub fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.0001, 2.0, 18))
}

pub fn sizes() -> Histogram {
    Histogram::new(exponential_buckets(1.0, 2.0, 12))
}

pub fn resident_bytes() -> u64 {
    memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem as u64)
}

pub(crate) fn registry() -> Registry {
    let mut registry = Registry::with_prefix("longline");
    registry.register_collector(Box::new(Process(tokio::runtime::Handle::current())));
    registry
}

#[derive(Debug)]
struct Process(tokio::runtime::Handle);

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        for (name, help, value) in [
            ("memory_bytes", "Resident memory.", resident_bytes()),
            ("tasks", "Tasks alive.", self.0.metrics().num_alive_tasks() as u64),
        ] {
            let gauge = ConstGauge::new(value as i64);
            gauge.encode(encoder.encode_descriptor(name, help, None, gauge.metric_type())?)?;
        }
        Ok(())
    }
}
