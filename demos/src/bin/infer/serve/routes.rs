//! The service's URLs.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::json;

use super::metrics::Metrics;
use super::refusal::{Refusal, json_response};
use super::service::Service;

type Shared = State<Arc<Service>>;

pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/v1/embeddings", post(embeddings))
        .route("/v1/models", get(models))
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .fallback(async |method, uri| no_route(StatusCode::NOT_FOUND, method, uri))
        .method_not_allowed_fallback(async |method, uri| {
            no_route(StatusCode::METHOD_NOT_ALLOWED, method, uri)
        })
        .with_state(service)
}

fn no_route(status: StatusCode, method: Method, uri: Uri) -> Refusal {
    let cause = format!(
        "there is no {method} {}; there are POST /v1/embeddings, and GET /v1/models, /health and \
         /metrics",
        uri.path()
    );
    Refusal::new(status, "no_route", cause)
}

/// Counts a request when it ends, even if it ends by being dropped.
struct Tally<'a> {
    metrics: &'a Metrics,
    start: Instant,
    status: Option<StatusCode>,
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.metrics
            .record_request(self.status, self.start.elapsed());
    }
}

async fn embeddings(State(service): Shared, body: Body) -> Response {
    let mut tally = Tally {
        metrics: &service.metrics,
        start: Instant::now(),
        status: None,
    };
    let response = service.embed(body).await.into_response();
    tally.status = Some(response.status());
    response
}

async fn models(State(service): Shared) -> Response {
    let name = &service.model.name;
    let model = json!({"id": name, "object": "model", "created": 0, "owned_by": "gpubridge"});
    json_response(json!({"object": "list", "data": [model]}).to_string())
}

async fn health(State(service): Shared) -> Result<Response, Refusal> {
    service.queue.check_open()?;
    let model = &service.model;
    let status = json!({"status": "ok", "model": model.name, "device": model.device.name()});
    Ok(json_response(status.to_string()))
}

async fn metrics(State(service): Shared) -> Result<Response, Refusal> {
    let device = &service.model.device;
    let (memory, pinned) = (device.memory_stats(), device.pinned_stats());
    #[rustfmt::skip]
    let gauges = [
        ("admitted_requests", "Requests that are waiting or running", service.requests.used()),
        ("admitted_tokens", "Tokens of those requests", service.tokens.used()),
        ("queued_sequences", "Inputs that wait for the engine", service.queue.waiting_sequences()),
        ("buffered_bytes", "Memory set aside for bodies and answers", service.memory.used()),
        ("device_used_bytes", "Device memory in use", memory.in_use),
        ("device_reserved_bytes", "Device memory held from the driver", memory.reserved),
        ("pinned_reserved_bytes", "Pinned memory held from the driver", pinned.reserved),
    ];
    let counters = [(
        "driver_allocations_total",
        "Allocations of device or pinned memory that reached the driver",
        memory.driver_allocations + pinned.driver_allocations,
    )];
    let gauges = gauges.map(|(name, help, value)| (name, help, value as u64));
    let text = service.metrics.render(&gauges, &counters);
    let text = text.map_err(|error| Refusal::internal(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}
