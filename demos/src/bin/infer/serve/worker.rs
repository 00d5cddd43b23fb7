//! The thread that feeds the engine.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::model::Embed;
use super::queue::Reply;
use super::refusal::Refusal;
use super::service::Service;

/// Runs batches until the queue is closed, or until a failure that only a restart cures.
pub fn run(service: &Service, embed: &mut Embed) -> Result<()> {
    while let Some(batch) = service.queue.next_batch(service.model.max_batch) {
        let work = AssertUnwindSafe(|| answer(service, embed, &batch.sequences, &batch.replies));
        if let Err(cause) = catch_unwind(work).unwrap_or_else(|_| Err(anyhow!("it panicked"))) {
            let cause = cause.context("the engine has failed");
            service.queue.close(Refusal::stopping(format!("{cause:#}")));
            return Err(cause);
        }
    }
    Ok(())
}

/// Fails only if the device is lost. A reply that cannot be sent is for a client that hung up.
fn answer(
    service: &Service,
    embed: &mut Embed,
    sequences: &[Vec<u32>],
    replies: &[Reply],
) -> Result<()> {
    let start = Instant::now();
    let error = match embed(sequences) {
        Ok(embeddings) => {
            service.metrics.record_batch(sequences, start.elapsed());
            for (reply, row) in replies
                .iter()
                .zip(embeddings.chunks(service.model.dimensions))
            {
                let _ = reply.send(Ok(row.to_vec()));
            }
            return Ok(());
        }
        Err(error) => error,
    };
    service.model.device.check()?;
    if let [reply] = replies {
        let _ = reply.send(Err(Refusal::internal(format!("{error:#}"))));
        return Ok(());
    }
    // One input may be to blame, as when it overflows f16. Its neighbours must not fail with it.
    let mut singly = sequences.chunks(1).zip(replies.chunks(1));
    singly.try_for_each(|(sequence, reply)| answer(service, embed, sequence, reply))
}
