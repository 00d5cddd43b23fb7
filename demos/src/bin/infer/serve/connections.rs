//! Accepts connections, and sees that no client keeps one for ever.
//!
//! `axum::serve` has no limit on connections and no timeouts, so this drives hyper itself.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::limits::Limits;

/// The most that a connection buffers, and so the largest head.
const BUFFER_BYTES: usize = 64 << 10;
/// How long a client may idle when connections are scarce, or go on sending a refused body.
const BRIEFLY: Duration = Duration::from_secs(1);

/// Serves until `stop`, and then until every connection has finished its request.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    limits: &Limits,
    stop: &CancellationToken,
) {
    let mut open = JoinSet::new();
    loop {
        let has_room = open.len() < limits.max_connections;
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(_) = open.join_next() => {}
            // axum's `accept` waits out errors, such as a lack of file descriptors.
            (socket, _) = Listener::accept(&mut listener), if has_room => {
                let connection = Connection {
                    patience: limits.client_timeout,
                    is_brief: open.len() * 4 >= limits.max_connections * 3,
                    stop: stop.child_token(),
                };
                open.spawn(connection.serve(socket, router.clone()));
            }
        }
    }
    drop(listener);
    while open.join_next().await.is_some() {}
}

struct Connection {
    patience: Duration,
    /// The last quarter of the connections serve one request each, so that idle clients cannot
    /// shut out health checks, and excess ones hear a 503.
    is_brief: bool,
    stop: CancellationToken,
}

struct Progress {
    /// By when the client must have read its answer and sent a head. `None` during a request.
    deadline: Option<Instant>,
    was_refused: bool,
}

impl Connection {
    async fn serve(self, mut socket: TcpStream, router: Router) {
        // Here and below, an error means that the client has gone.
        let _ = socket.set_nodelay(true);
        let first_wait = self.patience.min(if self.is_brief {
            BRIEFLY
        } else {
            Duration::MAX
        });
        let progress = Mutex::new(Progress {
            deadline: Some(Instant::now() + first_wait),
            was_refused: false,
        });
        tokio::select! {
            () = self.converse(&mut socket, router, &progress) => {}
            () = self.overdue(&progress) => return,
        }
        // Closing on unread bytes resets the connection, and the client may never see the refusal.
        if progress.lock().was_refused {
            let _ = socket.shutdown().await;
            let _ = timeout(BRIEFLY, io::copy(&mut socket, &mut io::sink())).await;
        }
    }

    async fn converse(&self, socket: &mut TcpStream, router: Router, progress: &Mutex<Progress>) {
        let router = TowerToHyperService::new(router);
        let service = service_fn(|request| {
            progress.lock().deadline = None;
            let response = router.call(request);
            async move {
                response.await.inspect(|response| {
                    *progress.lock() = Progress {
                        deadline: Some(Instant::now() + self.patience),
                        was_refused: !response.status().is_success(),
                    };
                })
            }
        });
        let mut connection = pin!(
            http1::Builder::new()
                .keep_alive(!self.is_brief)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(socket), service)
        );
        if self
            .stop
            .run_until_cancelled(&mut connection)
            .await
            .is_none()
        {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    /// Looks only when a deadline could have passed, so that requests set no timer for it.
    async fn overdue(&self, progress: &Mutex<Progress>) {
        loop {
            let (now, deadline) = (Instant::now(), progress.lock().deadline);
            match deadline {
                Some(deadline) if deadline <= now => return,
                _ => sleep_until(deadline.unwrap_or(now + self.patience)).await,
            }
        }
    }
}
