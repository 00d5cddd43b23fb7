//! What `/metrics` reports.

use std::time::Duration;

use axum::http::StatusCode;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result,
    TextEncoder, exponential_buckets,
};

/// The status that proxies log for a client that hung up.
const HUNG_UP: &str = "499";

/// A value that is kept elsewhere and read for each scrape: its name, its help, and itself.
pub type Reading = (&'static str, &'static str, u64);

pub struct Metrics {
    requests: IntCounterVec,
    request_seconds: Histogram,
    batch_seconds: Histogram,
    batch_sequences: Histogram,
    batch_tokens: Histogram,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        let doubling = |name, help, first, count| {
            let buckets = exponential_buckets(first, 2.0, count)?;
            Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets))
        };
        let seconds = |name, help| doubling(name, help, 0.000_125, 20);
        let requests = Opts::new("requests_total", "Embedding requests, by HTTP status");
        Ok(Self {
            requests: IntCounterVec::new(requests, &["status"])?,
            request_seconds: seconds("request_seconds", "From a request's head to its embeddings")?,
            batch_seconds: seconds("batch_seconds", "The engine's time for a batch")?,
            batch_sequences: doubling("batch_sequences", "Inputs in a batch", 1.0, 12)?,
            batch_tokens: doubling("batch_tokens", "Tokens in a batch", 8.0, 13)?,
        })
    }

    /// A request with no status is one whose client hung up.
    pub fn record_request(&self, status: Option<StatusCode>, time: Duration) {
        let label = status.as_ref().map_or(HUNG_UP, StatusCode::as_str);
        self.requests.with_label_values(&[label]).inc();
        // Quick refusals would make an overloaded service look fast.
        if status == Some(StatusCode::OK) {
            self.request_seconds.observe(time.as_secs_f64());
        }
    }

    pub fn record_batch(&self, batch: &[Vec<u32>], time: Duration) {
        self.batch_seconds.observe(time.as_secs_f64());
        self.batch_sequences.observe(batch.len() as f64);
        let tokens: usize = batch.iter().map(Vec::len).sum();
        self.batch_tokens.observe(tokens as f64);
    }

    /// Prometheus's text format.
    pub fn render(&self, gauges: &[Reading], counters: &[Reading]) -> Result<String> {
        let registry = Registry::new_custom(Some("gpubridge".into()), None)?;
        let add = |metric: Box<dyn Collector>| registry.register(metric);
        add(Box::new(self.requests.clone()))?;
        for histogram in [
            &self.request_seconds,
            &self.batch_seconds,
            &self.batch_sequences,
            &self.batch_tokens,
        ] {
            add(Box::new(histogram.clone()))?;
        }
        for &(name, help, value) in gauges {
            let gauge = IntGauge::new(name, help)?;
            gauge.set(value.cast_signed());
            add(Box::new(gauge))?;
        }
        for &(name, help, value) in counters {
            let counter = IntCounter::new(name, help)?;
            counter.inc_by(value);
            add(Box::new(counter))?;
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}
