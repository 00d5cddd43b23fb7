//! Sequences that wait for the engine, and the choice of the next batch.

use std::collections::VecDeque;
use std::vec;

use gpubridge_demos::infer::Bounds;
use parking_lot::{Condvar, Mutex};
use tokio::sync::mpsc;

use super::refusal::Refusal;

/// Takes a request's embeddings, in order.
pub type Reply = mpsc::UnboundedSender<Result<Vec<f32>, Refusal>>;

/// It has no bound of its own: each request holds its share of the budgets while it is here.
#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    next_id: u64,
    closed: Option<Refusal>,
}

struct Job {
    id: u64,
    /// Never empty.
    sequences: vec::IntoIter<Vec<u32>>,
    reply: Reply,
}

#[derive(Default)]
pub struct Batch {
    pub sequences: Vec<Vec<u32>>,
    pub replies: Vec<Reply>,
}

/// A place in the queue. Dropping it withdraws what has not run.
pub struct Ticket<'a> {
    queue: &'a Queue,
    id: u64,
    embeddings: mpsc::UnboundedReceiver<Result<Vec<f32>, Refusal>>,
}

impl Queue {
    /// Queues one or more sequences.
    pub fn submit(&self, sequences: Vec<Vec<u32>>) -> Result<Ticket<'_>, Refusal> {
        let (reply, embeddings) = mpsc::unbounded_channel();
        let mut state = self.state.lock();
        state.closed.clone().map_or(Ok(()), Err)?;
        let id = state.next_id;
        state.next_id += 1;
        state.waiting.push_back(Job {
            id,
            sequences: sequences.into_iter(),
            reply,
        });
        drop(state);
        self.changed.notify_one();
        Ok(Ticket {
            queue: self,
            id,
            embeddings,
        })
    }

    /// Waits for any work, and takes what is there without waiting for more. `None` once closed.
    ///
    /// Requests take turns, a sequence each, so a small one never waits out a large one.
    pub fn next_batch(&self, most: Bounds) -> Option<Batch> {
        let mut state = self.state.lock();
        let is_idle = |state: &mut State| state.waiting.is_empty() && state.closed.is_none();
        self.changed.wait_while(&mut state, is_idle);
        let (mut batch, mut tokens) = (Batch::default(), 0);
        while let Some(mut job) = state.waiting.pop_front() {
            tokens += job.sequences.as_slice()[0].len();
            if tokens > most.tokens || batch.sequences.len() == most.sequences {
                state.waiting.push_front(job);
                break;
            }
            batch.sequences.extend(job.sequences.next());
            batch.replies.push(job.reply.clone());
            if job.sequences.len() > 0 {
                state.waiting.push_back(job);
            }
        }
        state.closed.is_none().then_some(batch)
    }

    /// Fails every waiting and later request. The first cause stands.
    pub fn close(&self, cause: Refusal) {
        let mut state = self.state.lock();
        state.closed.get_or_insert(cause);
        state.waiting.clear();
        self.changed.notify_all();
    }

    pub fn check_open(&self) -> Result<(), Refusal> {
        self.state.lock().closed.clone().map_or(Ok(()), Err)
    }

    pub fn waiting_sequences(&self) -> usize {
        let state = self.state.lock();
        state.waiting.iter().map(|job| job.sequences.len()).sum()
    }
}

impl Ticket<'_> {
    pub async fn next_embedding(&mut self) -> Result<Vec<f32>, Refusal> {
        match self.embeddings.recv().await {
            Some(embedding) => embedding,
            None => {
                self.queue.check_open()?;
                Err(Refusal::internal("the engine dropped the request"))
            }
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        // With no sender left, it cannot be in the queue.
        if !self.embeddings.is_closed() {
            let mut state = self.queue.state.lock();
            state.waiting.retain(|job| job.id != self.id);
        }
    }
}
