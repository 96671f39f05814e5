//! Structured logs on standard error.

use std::io::IsTerminal as _;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    Layer, Registry, filter::Targets, layer::SubscriberExt as _, reload, util::SubscriberInitExt as _,
};

use crate::{
    config::{Log, LogFormat},
    trace,
};

pub(crate) struct Logs(reload::Handle<Targets, Registry>);

const OURS: [&str; 7] = ["longline", "im_auth", "im_business", "im_cluster", "im_connect", "im_runtime", "im_store"];

/// The level applies to Longline's own lines. Libraries only get to warn: below that they log
/// frames and query parameters, which hold tokens and message bodies.
pub(crate) fn filter(level: &str) -> anyhow::Result<Targets> {
    let level: LevelFilter = level.parse()?;
    Ok(Targets::new().with_default(level.min(LevelFilter::WARN)).with_targets(OURS.map(|target| (target, level))))
}

impl Logs {
    pub fn start(settings: &Log, exporter: Option<&trace::Exporter>) -> anyhow::Result<Self> {
        let (filter, handle) = reload::Layer::new(filter(&settings.level)?);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let lines = match settings.format {
            LogFormat::Json => lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).with_target(false).boxed(),
        };
        tracing_subscriber::registry()
            .with(lines.with_filter(filter))
            .with(exporter.map(trace::Exporter::layer))
            .try_init()?;
        Ok(Self(handle))
    }

    pub fn set_level(&self, level: &str) {
        if let Ok(filter) = filter(level) {
            // This only fails once the subscriber is gone.
            let _ = self.0.reload(filter);
        }
    }
}
