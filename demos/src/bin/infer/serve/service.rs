//! The path of one embedding request: read, admit, tokenise, queue, answer.

use std::sync::Arc;
use std::vec;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use axum::response::Response;
use http_body_util::BodyExt;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::answer::Answer;
use super::limits::{Budget, Limits, Share};
use super::metrics::Metrics;
use super::model::Model;
use super::queue::Queue;
use super::refusal::Refusal;
use super::request::{Input, Request};

/// Parsing up to this much takes less time than handing it to another thread.
const SMALL_BODY_BYTES: usize = 16 << 10;
/// A request gives up its tokenising thread after about this much text: a few milliseconds' work.
const TURN_BYTES: usize = 8 << 10;

pub struct Service {
    pub model: Model,
    pub limits: Limits,
    pub queue: Queue,
    pub metrics: Metrics,
    pub requests: Budget,
    pub tokens: Budget,
    pub memory: Budget,
}

impl Service {
    pub fn new(model: Model, limits: Limits) -> anyhow::Result<Self> {
        Ok(Self {
            queue: Queue::default(),
            metrics: Metrics::new()?,
            requests: Budget::new(limits.max_requests, "requests", "--max-requests"),
            tokens: Budget::new(limits.max_queued_tokens, "tokens", "--max-queued-tokens"),
            memory: Budget::new(limits.max_buffered, "bytes of buffers", "--max-buffered"),
            model,
            limits,
        })
    }

    /// If the client hangs up this future is dropped, and its shares and queued work with it.
    pub async fn embed(self: &Arc<Self>, body: Body) -> Result<Response, Refusal> {
        let (body, body_memory) = timeout(self.limits.client_timeout, self.read(body))
            .await
            .map_err(|_| {
                let cause = "the body did not arrive in time (--client-timeout)";
                Refusal::new(StatusCode::REQUEST_TIMEOUT, "timeout", cause)
            })??;
        // Only now, so that clients who send slowly cannot fill the places.
        let _place = self.requests.take(1)?;
        let Request { inputs, encoding } = self.parse(body).await?;
        let count = inputs.len();
        let mut answer = Answer::reserve(&self.memory, encoding, count, self.model.dimensions)?;

        // An estimate comes first, so that excess is shed before time goes into tokenising it.
        let estimate: usize = inputs.iter().map(|i| i.estimate_tokens(&self.model)).sum();
        let mut share = self
            .tokens
            .take(estimate.min(self.tokens.largest_share()))?;
        let (sequences, tokens) = self.tokenize(inputs).await?;
        drop(body_memory);
        match share.num_permits().checked_sub(tokens) {
            Some(spare) => drop(share.split(spare)),
            None => share.merge(self.tokens.take(tokens - share.num_permits())?),
        }

        let mut ticket = self.queue.submit(sequences)?;
        for _ in 0..count {
            answer.push(&ticket.next_embedding().await?);
        }
        Ok(answer.finish(&self.model.name, tokens))
    }

    /// Memory is charged as bytes arrive, so a length that is merely declared holds none.
    async fn read(&self, mut body: Body) -> Result<(Vec<u8>, Share), Refusal> {
        let most = self.limits.max_body;
        let (mut bytes, mut memory) = (Vec::new(), self.memory.take(0)?);
        loop {
            if body.size_hint().lower() > (most - bytes.len()) as u64 {
                break;
            }
            let Some(frame) = body.frame().await else {
                return Ok((bytes, memory));
            };
            let frame =
                frame.map_err(|error| Refusal::invalid(format!("reading the body: {error}")))?;
            let data = frame.into_data().unwrap_or_default();
            if data.len() > most - bytes.len() {
                break;
            }
            memory.merge(self.memory.take(data.len())?);
            bytes.extend_from_slice(&data);
        }
        Err(Refusal::too_large(format!(
            "the body has over {most} bytes (--max-body); send fewer inputs at a time"
        )))
    }

    async fn parse(self: &Arc<Self>, body: Vec<u8>) -> Result<Request, Refusal> {
        let is_small = body.len() <= SMALL_BODY_BYTES;
        let parse = move |service: &Self| Request::parse(&body, &service.model, &service.limits);
        if is_small {
            parse(self)
        } else {
            self.off_thread(parse).await
        }
    }

    /// Returns the sequences and their total length. Between turns other requests get the threads,
    /// and a hang-up ends the work.
    async fn tokenize(
        self: &Arc<Self>,
        inputs: Vec<Input>,
    ) -> Result<(Vec<Vec<u32>>, usize), Refusal> {
        let (mut sequences, mut tokens) = (Vec::with_capacity(inputs.len()), 0);
        let mut rest = inputs.into_iter();
        while rest.len() > 0 {
            let turn;
            (turn, rest) = self
                .off_thread(move |service| Ok((service.tokenize_some(&mut rest)?, rest)))
                .await?;
            tokens += turn.iter().map(Vec::len).sum::<usize>();
            self.tokens.check_share(tokens)?;
            sequences.extend(turn);
        }
        Ok((sequences, tokens))
    }

    fn tokenize_some(&self, inputs: &mut vec::IntoIter<Input>) -> Result<Vec<Vec<u32>>, Refusal> {
        let (mut sequences, mut bytes) = (Vec::new(), 0);
        while bytes < TURN_BYTES
            && let Some(input) = inputs.next()
        {
            sequences.push(match input {
                Input::Tokens(ids) => ids,
                Input::Text(text) => {
                    bytes += text.len();
                    (self.model.tokenize)(&text)
                        .map_err(|error| Refusal::invalid(format!("{error:#}")).of("input"))?
                }
            });
        }
        Ok(sequences)
    }

    /// Runs `work` on the runtime's blocking threads, which are few and serve in order of arrival.
    async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let service = self.clone();
        // Work that has not begun is cancelled when its request is dropped.
        let task = AbortOnDropHandle::new(spawn_blocking(move || work(&service)));
        task.await
            .map_err(|error| Refusal::internal(error.to_string()))?
    }
}
