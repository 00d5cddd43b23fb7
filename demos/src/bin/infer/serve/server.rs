//! The service's life: its threads, and the ways in which it ends.

use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::model::Embed;
use super::refusal::Refusal;
use super::service::Service;
use super::{connections, routes, worker};

/// After a failure or a missed deadline, the time in which clients hear of it.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub fn runtime() -> Result<Runtime> {
    let cores = thread::available_parallelism()?.get();
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(4).min(8))
        // These tokenise. With two, no one text holds up all the others.
        .max_blocking_threads((cores / 2).max(2))
        .enable_all()
        .build()?;
    Ok(runtime)
}

/// Serves until `told_to_stop` or the engine fails. It succeeds only if it finished its work.
pub async fn serve(
    listener: TcpListener,
    service: Arc<Service>,
    mut embed: Box<Embed>,
    told_to_stop: impl Future<Output = ()>,
) -> Result<()> {
    // Nothing joins this thread, so an engine that hangs cannot keep the process alive.
    let (report, report_of_worker) = oneshot::channel();
    let shared = service.clone();
    thread::Builder::new()
        .name("engine".into())
        .spawn(move || {
            let outcome = worker::run(&shared, &mut *embed);
            drop(embed);
            let _ = report.send(outcome);
        })?;
    let mut worker = pin!(async { report_of_worker.await.context("the engine panicked")? });

    let (stop, limits) = (CancellationToken::new(), &service.limits);
    let router = routes::router(service.clone());
    let mut serving = pin!(connections::serve(listener, router, limits, &stop));
    let deadline = async {
        told_to_stop.await;
        stop.cancel();
        sleep(limits.drain_timeout).await;
    };
    let stopping = Refusal::stopping("the service is shutting down");
    tokio::select! {
        () = &mut serving => {
            service.queue.close(stopping);
            timeout(LAST_WORDS, worker).await.unwrap_or(Ok(()))
        }
        () = deadline => {
            let unfinished = service.requests.used();
            service.queue.close(stopping);
            let _ = timeout(LAST_WORDS, serving).await;
            ensure!(unfinished == 0, "requests left at the end of --drain-timeout: {unfinished}");
            Ok(())
        }
        failure = &mut worker => {
            // The queue is closed, so requests and health checks get the cause until the exit.
            let _ = timeout(LAST_WORDS, serving).await;
            failure
        }
    }
}
