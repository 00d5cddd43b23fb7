//! A socket between each two PEs on one machine, to meet through and to notice deaths by.
//!
//! The sockets are in Linux's abstract namespace, so nothing outlives the processes. That namespace
//! has no permissions, so both ends ask the kernel who the other is.

use std::hash::BuildHasher;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::Placement;
use crate::error::{Error, ErrorKind, Result, bail};

/// Each PE holds a socket, and while joining a file, for every other.
const MAX_PES: usize = 256;
const GREETING_BYTES: usize = 256;

pub struct Mesh {
    /// By rank, with none for this PE.
    pub peers: Vec<Option<UnixStream>>,
    timeout: Duration,
}

fn failure(message: String) -> Error {
    Error::new(ErrorKind::PeerFailure, message)
}

fn socket_error(error: io::Error) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("a local socket failed: {error}"),
    )
}

fn is_own_users(socket: &UnixStream) -> bool {
    rustix::net::sockopt::socket_peercred(socket)
        .is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

impl Mesh {
    /// Waits for all the PEs. `purpose` keeps a job's meetings apart, and all must give the same
    /// `settings`.
    pub fn connect(
        placement: &Placement,
        purpose: &str,
        settings: &str,
        timeout: Duration,
    ) -> Result<Self> {
        let (rank, size) = (placement.rank(), placement.size());
        if size > MAX_PES {
            bail!(
                Unsupported,
                "at most {MAX_PES} PEs can share a machine, not {size}"
            );
        }
        let mut mesh = Self {
            peers: (0..size).map(|_| None).collect(),
            timeout,
        };
        if size == 1 {
            return Ok(mesh);
        }
        let (user, job) = (
            rustix::process::geteuid().as_raw(),
            rustc_hash::FxBuildHasher.hash_one(placement.job()),
        );
        let address = |pe| {
            SocketAddr::from_abstract_name(format!("gpubridge/{user}/{purpose}/{job:x}/{pe}"))
                .map_err(socket_error)
        };
        let listener =
            UnixListener::bind_addr(&address(rank)?).map_err(|error| match error.kind() {
                io::ErrorKind::AddrInUse => Error::new(
                    ErrorKind::InvalidArgument,
                    format!(
                        "another PE is already joining the job {:?} as rank {rank}",
                        placement.job()
                    ),
                ),
                _ => socket_error(error),
            })?;
        listener.set_nonblocking(true).map_err(socket_error)?;

        // Each PE calls those of lower rank, in order, and only then answers the rest.
        let settings = format!("{size} PEs, {settings}");
        let start = Instant::now();
        while let Some(missing) = (0..size).find(|&pe| pe != rank && mesh.peers[pe].is_none()) {
            let is_calling = missing < rank;
            let socket = if is_calling {
                UnixStream::connect_addr(&address(missing)?)
            } else {
                listener.accept().map(|(socket, _)| socket)
            };
            match socket {
                Ok(socket) if is_own_users(&socket) => {
                    mesh.greet(socket, rank, &settings, is_calling.then_some(missing))?
                }
                Ok(_) if is_calling => bail!(
                    Unavailable,
                    "another user holds PE {missing}'s place in the job {:?}",
                    placement.job()
                ),
                Ok(_stranger) => {}
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionRefused
                    ) =>
                {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(error) => return Err(socket_error(error)),
            }
            if mesh.peers[missing].is_none() && start.elapsed() > timeout {
                return Err(failure(format!(
                    "PE {missing} of {size} did not arrive within {timeout:?}; check that it was started, as the same user"
                )));
            }
        }
        // Once any PE is past this, none is listening, and the job's name can be used again.
        drop(listener);
        mesh.exchange(&[0], None)?;
        Ok(mesh)
    }

    fn greet(
        &mut self,
        socket: UnixStream,
        rank: usize,
        settings: &str,
        called: Option<usize>,
    ) -> Result<()> {
        socket
            .set_read_timeout(Some(self.timeout))
            .map_err(socket_error)?;
        let (own, mut theirs) = (
            format!("{:GREETING_BYTES$}", format!("{rank} {settings}")),
            [0; GREETING_BYTES],
        );
        send(&socket, &own.as_bytes()[..GREETING_BYTES], None)
            .and_then(|()| receive(&socket, &mut theirs))
            .map_err(|error| self.lost(called, error))?;
        let theirs = String::from_utf8_lossy(&theirs);
        let (pe, their_settings) = theirs.trim_end().split_once(' ').unwrap_or_default();
        match pe.parse().ok().and_then(|pe: usize| self.peers.get_mut(pe)) {
            Some(peer) if their_settings == settings => *peer = Some(socket),
            _ => bail!(
                InvalidArgument,
                "PE {pe} joins with {their_settings}, but PE {rank} with {settings}"
            ),
        }
        Ok(())
    }

    fn lost(&self, pe: Option<usize>, error: io::Error) -> Error {
        let who = pe.map_or("a PE".into(), |pe| format!("PE {pe}"));
        failure(match error.kind() {
            io::ErrorKind::WouldBlock => format!("{who} did not answer within {:?}", self.timeout),
            _ => format!("{who} failed or was killed while the PEs were joining"),
        })
    }

    /// Sends every PE a few bytes, and perhaps a file. Returns all of theirs, in order of rank.
    pub fn exchange(
        &self,
        bytes: &[u8],
        file: Option<BorrowedFd<'_>>,
    ) -> Result<(Vec<u8>, Vec<OwnedFd>)> {
        let peers = || self.peers.iter().enumerate();
        for (pe, socket) in peers().filter_map(|(pe, socket)| Some((pe, socket.as_ref()?))) {
            send(socket, bytes, file).map_err(|error| self.lost(Some(pe), error))?;
        }
        let (mut all, mut files) = (bytes.repeat(self.peers.len()), Vec::new());
        for ((pe, socket), part) in peers().zip(all.chunks_mut(bytes.len())) {
            files.extend(match socket {
                Some(socket) => {
                    receive(socket, part).map_err(|error| self.lost(Some(pe), error))?
                }
                None => file
                    .map(|file| file.try_clone_to_owned())
                    .transpose()
                    .map_err(socket_error)?,
            });
        }
        if file.is_some() && files.len() != self.peers.len() {
            bail!(
                Unavailable,
                "the other PEs' heaps could not be opened; raise the limit on open files"
            );
        }
        Ok((all, files))
    }

    /// Tells every PE that is still there one byte.
    pub fn announce(&self, news: u8) {
        for socket in self.peers.iter().flatten() {
            let _ = send(socket, &[news], None);
        }
    }
}

/// Messages are far smaller than a socket's buffer, so each goes whole and at once.
fn send(socket: &UnixStream, bytes: &[u8], file: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    rustix::io::retry_on_intr(|| {
        rustix::net::sendmsg(
            socket.as_fd(),
            &[IoSlice::new(bytes)],
            &mut control,
            SendFlags::NOSIGNAL,
        )
    })?;
    Ok(())
}

fn receive(mut socket: &UnixStream, bytes: &mut [u8]) -> io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(bytes)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    socket.read_exact(&mut bytes[received.bytes..])?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    }))
}

/// The mesh as a provider sees it while it joins. A job on several machines has none.
pub struct Bootstrap {
    pub mesh: Option<Mesh>,
    /// An error's kind does not survive the trip through C++, so the first is kept here.
    failure: std::cell::OnceCell<Error>,
}

impl Bootstrap {
    /// See [`Mesh::connect`].
    pub fn connect(
        placement: &Placement,
        purpose: &str,
        settings: &str,
        timeout: Duration,
    ) -> Result<Self> {
        let mesh = placement
            .is_on_one_machine()
            .then(|| Mesh::connect(placement, purpose, settings, timeout));
        Ok(Self {
            mesh: mesh.transpose()?,
            failure: std::cell::OnceCell::new(),
        })
    }

    /// The error behind a provider's, if it came from here.
    pub fn cause_of(&self, error: Error) -> Error {
        self.failure.get().cloned().unwrap_or(error)
    }

    pub fn is_on_one_machine(&self) -> bool {
        self.mesh.is_some()
    }

    /// Every PE gives as many bytes, at least one.
    pub fn all_gather(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(self.exchange(bytes, None)?.0)
    }

    /// The caller closes the descriptors that this returns.
    ///
    /// # Safety
    /// `descriptor` is open.
    pub unsafe fn all_gather_files(&self, descriptor: i32) -> Result<Vec<i32>> {
        // SAFETY: as the caller vouches.
        let file = unsafe { BorrowedFd::borrow_raw(descriptor) };
        Ok(self
            .exchange(&[0], Some(file))?
            .1
            .into_iter()
            .map(IntoRawFd::into_raw_fd)
            .collect())
    }

    fn exchange(
        &self,
        bytes: &[u8],
        file: Option<BorrowedFd<'_>>,
    ) -> Result<(Vec<u8>, Vec<OwnedFd>)> {
        let exchanged = match &self.mesh {
            Some(mesh) => mesh.exchange(bytes, file),
            None => Err(Error::new(
                ErrorKind::Unsupported,
                "this provider joins PEs on one machine; for several, choose a vendor's",
            )),
        };
        exchanged.inspect_err(|error| drop(self.failure.set(error.clone())))
    }
}
