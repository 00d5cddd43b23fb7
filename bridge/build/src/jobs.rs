//! Runs steps in parallel, within Cargo's job limit.

use std::sync::{LazyLock, Mutex, PoisonError, mpsc};
use std::{env, io, thread};

use jobserver::Client;

use crate::step::Step;
use crate::{Error, Result};

static JOBSERVER: LazyLock<io::Result<Client>> = LazyLock::new(|| {
    // SAFETY: Cargo opened the descriptors that the environment names for this process, and they
    // are duplicated here, not closed. The crate checks that they are pipes.
    let inherited = unsafe { Client::from_env_ext(true) }.client;
    inherited.or_else(|_| {
        let jobs = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok());
        Client::new(jobs.unwrap_or(1usize).saturating_sub(1))
    })
});

/// Runs every step, or stops starting new ones at the first failure.
pub(crate) fn run_all(steps: Vec<Step>) -> Result<()> {
    let broken = |cause: &io::Error| Error::tool(format!("cannot use the jobserver: {cause}"));
    let (sender, tokens) = mpsc::channel();
    let grants = sender.clone();
    let client = JOBSERVER.as_ref().map_err(broken)?.clone();
    let helper = client
        .into_helper_thread(move |token| drop(grants.send(token.ok())))
        .map_err(|cause| broken(&cause))?;
    (1..steps.len()).for_each(|_| helper.request_token());

    let queue = Mutex::new(steps.into_iter());
    let queue = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let work = || {
        let next = || queue().next();
        let result = std::iter::from_fn(next).try_for_each(|step| step.run().map(drop));
        *queue() = Vec::new().into_iter();
        let _ = sender.send(None);
        result
    };
    thread::scope(|scope| {
        // The first worker runs on the build script's own token.
        let mut workers = vec![scope.spawn(work)];
        while let Ok(Some(token)) = tokens.recv() {
            workers.push(scope.spawn(move || {
                let _held = token;
                work()
            }));
        }
        // Tokens that came too late go back to Cargo while the last steps finish.
        drop((helper, tokens));
        let mut results = workers.into_iter().map(|worker| worker.join());
        results.try_for_each(|result| result.unwrap_or_else(|p| std::panic::resume_unwind(p)))
    })
}
