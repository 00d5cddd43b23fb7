//! Whether a communicator has failed, and what the other ranks on this machine have said.

use std::io::Read;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::error::{Error, ErrorKind, Result};
use crate::job::Mesh;
use crate::order::Health;

/// The last that was heard of a rank. The first two are also what it says.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Left,
    GaveUp,
    Died,
}

pub struct Status {
    failure: OnceLock<Error>,
    has_ended: AtomicBool,
    /// `None` in a job on several machines, and once this rank has ended.
    peers: Mutex<Option<Peers>>,
}

struct Peers {
    mesh: Mesh,
    fates: Vec<Option<Fate>>,
}

impl Peers {
    /// Takes in what has been said. It does not block.
    fn listen(&mut self) {
        loop {
            let sockets = self.mesh.peers.iter().flatten();
            let mut polled: Vec<_> = sockets.map(|one| PollFd::new(one, PollFlags::IN)).collect();
            let news = rustix::io::retry_on_intr(|| poll(&mut polled, Some(&Timespec::default())));
            if news.unwrap_or(0) == 0 {
                return;
            }
            let has_news: Vec<_> = polled.iter().map(|one| !one.revents().is_empty()).collect();
            let peers = self.mesh.peers.iter_mut().zip(&mut self.fates);
            let open = peers.filter(|(socket, _)| socket.is_some()).zip(has_news);
            for ((socket, fate), _) in open.filter(|&(_, has_news)| has_news) {
                let mut said = [0];
                if socket
                    .take_if(|one| one.read_exact(&mut said).is_err())
                    .is_some()
                {
                    fate.get_or_insert(Fate::Died);
                } else if said[0] == Fate::GaveUp as u8 {
                    *fate = Some(Fate::GaveUp);
                } else {
                    fate.get_or_insert(Fate::Left);
                }
            }
        }
    }

    fn first(&self, fate: Fate) -> Option<usize> {
        self.fates.iter().position(|&each| each == Some(fate))
    }
}

impl Status {
    pub fn new(mesh: Option<Mesh>) -> Self {
        let peers = mesh.map(|mesh| Peers {
            fates: vec![None; mesh.peers.len()],
            mesh,
        });
        Self {
            failure: OnceLock::new(),
            has_ended: AtomicBool::new(false),
            peers: Mutex::new(peers),
        }
    }

    /// Like [`check`](Health::check), without listening for news.
    #[inline]
    pub fn check_known(&self) -> Result<()> {
        self.failure
            .get()
            .map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Returns the first cause.
    ///
    /// Aborted kernels pass garbage on to other ranks as if it were data. So this comes before an
    /// abort, and tells them; they listen before they trust a result.
    #[cold]
    pub fn fail(&self, cause: Error) -> Error {
        let first = || {
            self.say(Fate::GaveUp);
            let message = format!("{}; the communicator has failed", cause.message());
            Error::with_code(cause.kind(), cause.vendor_code().unwrap_or(0), message)
                .during("collectives")
        };
        self.failure.get_or_init(first).clone()
    }

    /// Fails for lack of a peer, and names it if it is known. Otherwise the cause is `symptom`.
    #[cold]
    pub fn give_up(&self, symptom: String) -> Error {
        let fates = [
            (Fate::Died, "has died"),
            (Fate::GaveUp, "has given up; its own error says why"),
            (Fate::Left, "has left"),
        ];
        let name = |(fate, text)| Some(format!("rank {} {text}", self.first(fate)?));
        let cause = fates.into_iter().find_map(name).unwrap_or(symptom);
        self.fail(Error::new(ErrorKind::PeerFailure, cause))
    }

    /// A death alone is no failure, since the rank may have done its part.
    pub fn has_lost_a_peer(&self) -> bool {
        self.first(Fate::Died).is_some()
    }

    /// Tells the others that this rank will call no more collectives.
    pub fn say_farewell(&self) {
        self.say(Fate::Left);
    }

    /// No work is left, so later news no longer matters.
    pub fn end(&self) {
        let _ = self.check();
        *self.peers.lock() = None;
        self.has_ended.store(true, Ordering::Release);
    }

    fn say(&self, fate: Fate) {
        if let Some(peers) = &*self.peers.lock() {
            peers.mesh.announce(fate as u8);
        }
    }

    fn first(&self, fate: Fate) -> Option<usize> {
        let mut peers = self.peers.lock();
        let peers = peers.as_mut()?;
        peers.listen();
        peers.first(fate)
    }
}

impl Health for Status {
    fn check(&self) -> Result<()> {
        self.check_known()?;
        match self.first(Fate::GaveUp) {
            Some(rank) => Err(self.give_up(format!("rank {rank} has given up"))),
            None => Ok(()),
        }
    }

    fn is_settled(&self) -> bool {
        self.has_ended.load(Ordering::Acquire) && self.failure.get().is_none()
    }
}
