//! One trace for each sampled message, exported by OTLP.
//!
//! Batches mix messages, so each envelope carries its own `traceparent`. It is empty for a message
//! that is not sampled, which then costs one comparison at each hop.

use std::{collections::HashMap, sync::OnceLock};

use anyhow::Context as _;
use opentelemetry::{
    propagation::TextMapPropagator as _,
    trace::{TraceContextExt as _, TracerProvider as _},
};
use opentelemetry_otlp::{SpanExporter, WithExportConfig as _};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{Sampler, SdkTracerProvider},
};
use tracing::{Level, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt as _;
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

use crate::config::Tracing;

const TARGET: &str = "message";
const HEADER: &str = "traceparent";

/// Set once traces are being exported.
static SAMPLE_RATIO: OnceLock<f64> = OnceLock::new();

/// A step of one message's way. It ends when it is dropped.
#[derive(Debug, Default)]
pub struct Span(Option<Box<tracing::Span>>);

impl Span {
    /// Where a message enters: follows the caller's trace and its decision, or else samples.
    pub fn enter(name: &'static str, traceparent: &str) -> Self {
        let Some(&ratio) = SAMPLE_RATIO.get() else { return Self::default() };
        let parent = (!traceparent.is_empty()).then(|| {
            TraceContextPropagator::new().extract(&HashMap::from([(HEADER.to_owned(), traceparent.to_owned())]))
        });
        let parent = parent.filter(|parent| parent.span().span_context().is_valid());
        if !parent.as_ref().map_or_else(|| rand::random_bool(ratio), |parent| parent.span().span_context().is_sampled())
        {
            return Self::default();
        }
        let span = tracing::info_span!(target: TARGET, parent: None, "message", otel.name = name);
        Self(parent.is_none_or(|parent| span.set_parent(parent).is_ok()).then(|| Box::new(span)))
    }

    /// Further along: only a message that is being traced gets a span.
    pub fn follow(name: &'static str, traceparent: &str) -> Self {
        if traceparent.is_empty() { Self::default() } else { Self::enter(name, traceparent) }
    }

    pub fn set(&self, key: &'static str, value: impl Into<opentelemetry::Value>) {
        if let Some(span) = &self.0 {
            span.set_attribute(key, value);
        }
    }

    /// For the envelope that goes to the next step.
    pub fn traceparent(&self) -> String {
        let Some(span) = &self.0 else { return String::new() };
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
        headers.remove(HEADER).unwrap_or_default()
    }
}

pub(crate) struct Exporter(SdkTracerProvider);

impl Exporter {
    /// Spans wait in a bounded queue, and are dropped if the collector is away.
    pub fn start(service: &'static str, settings: &Tracing) -> anyhow::Result<Option<Self>> {
        if settings.endpoint.is_empty() {
            return Ok(None);
        }
        let exporter = SpanExporter::builder().with_tonic().with_endpoint(&settings.endpoint).build();
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.context("tracing.endpoint")?)
            .with_sampler(Sampler::AlwaysOn)
            .with_resource(Resource::builder().with_service_name(service).build());
        SAMPLE_RATIO.get_or_init(|| settings.sample_ratio);
        Ok(Some(Self(provider.build())))
    }

    pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("longline"));
        let layer = layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false);
        layer.with_filter(Targets::new().with_target(TARGET, Level::INFO))
    }

    pub async fn flush(self) {
        let flush = move || self.0.shutdown_with_timeout(std::time::Duration::from_secs(1));
        if let Ok(Err(error)) = tokio::task::spawn_blocking(flush).await {
            tracing::warn!(%error, "some traces were not exported");
        }
    }
}
