//! A member's TCP port for other members. It answers each connection's handshake and decrypts what follows. It notes
//! probes itself, and relays an attempt's bytes to the private socket of the director or worker that they are for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustc_hash::FxHashMap;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tryst_common::wire::Epoch;
use tryst_runtime::child::{Fault, GRACE};
use tryst_runtime::key::Key;
use tryst_runtime::monitor::{Metrics, http};
use tryst_runtime::tunnel::{Broken, MemberId, Tunnel};

/// The most connections that may be open and not yet authenticated.
const MOST_HANDSHAKES: usize = 256;
/// The labels of `dropped_frames_total`.
const DROP_REASONS: [&str; 4] = ["truncated", "wrong_key", "stale_epoch", "overload"];

/// Why a connection was dropped, as one of those labels. `None` if it merely ended.
type DropReason = Option<&'static str>;

fn reason(broken: Broken) -> DropReason {
    match broken {
        Broken::Closed => None,
        Broken::Truncated => Some("truncated"),
        Broken::WrongKey => Some("wrong_key"),
    }
}

pub struct Listener {
    id: MemberId,
    key: Key,
    time_limit: Duration,
    metrics: Arc<Metrics>,
    peers: Mutex<Peers>,
}

#[derive(Default)]
struct Peers {
    /// The attempts for which this member has a process.
    attempts: FxHashMap<Epoch, AttemptSocket>,
    /// The latest probe connection from each member.
    probes: FxHashMap<MemberId, ProbeState>,
}

#[derive(Default)]
struct ProbeState {
    /// How many such connections the member has made. Only the last one counts.
    serial: u64,
    is_heard: bool,
}

/// Where one attempt's frames go.
struct AttemptSocket {
    socket: PathBuf,

    /// Set when one of the attempt's connections has ended.
    broken: watch::Sender<bool>,
}

/// The listener accepts an attempt's connections until this is dropped.
pub struct OpenAttempt {
    listener: Arc<Listener>,
    epoch: Epoch,
    broken: watch::Receiver<bool>,
}

impl OpenAttempt {
    /// Waits until one of the attempt's connections breaks. That ends the attempt: messages may have been
    /// lost, so nothing reconnects.
    pub async fn fault(mut self) -> Fault {
        self.broken.wait_for(|broken| *broken).await.ok();
        // If a process has died, let that be reported first, since it is the better explanation.
        sleep(GRACE).await;
        Fault::new("a connection broke")
    }
}

impl Drop for OpenAttempt {
    fn drop(&mut self) {
        self.listener.peers().attempts.remove(&self.epoch);
    }
}

impl Listener {
    pub fn new(id: MemberId, key: Key, time_limit: Duration, metrics: Arc<Metrics>) -> Arc<Self> {
        for reason in DROP_REASONS {
            metrics.add("dropped_frames_total", &[reason], 0.0);
        }
        Arc::new(Self { id, key, time_limit, metrics, peers: Mutex::default() })
    }

    fn peers(&self) -> MutexGuard<'_, Peers> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The members whose probes are arriving.
    pub fn hears(&self) -> BTreeSet<MemberId> {
        self.peers().probes.iter().filter(|(_, probe)| probe.is_heard).map(|(id, _)| *id).collect()
    }

    /// Starts to relay the frames of the attempt `epoch` to `socket`.
    pub fn open(self: &Arc<Self>, epoch: Epoch, socket: PathBuf) -> OpenAttempt {
        let (sender, broken) = watch::channel(false);
        self.peers().attempts.insert(epoch, AttemptSocket { socket, broken: sender });
        OpenAttempt { listener: self.clone(), epoch, broken }
    }

    /// Accepts connections for ever, each in a task of its own.
    pub async fn serve(self: Arc<Self>, port: TcpListener) {
        let handshakes = Arc::new(Semaphore::new(MOST_HANDSHAKES));
        loop {
            let (stream, from) = http::accept(&port).await;
            let listener = self.clone();
            let handshakes = handshakes.clone();
            tokio::spawn(async move {
                if let Err(Some(reason)) = listener.handle_connection(stream, &handshakes).await {
                    listener.metrics.add("dropped_frames_total", &[reason], 1.0);
                    tracing::debug!(%from, reason, "dropped a frame and its connection");
                }
            });
        }
    }

    async fn handle_connection(&self, stream: TcpStream, handshakes: &Semaphore) -> Result<(), DropReason> {
        let permit = handshakes.try_acquire().or(Err(Some("overload")))?;
        // Probes have their own connections, so they miss the failure of just this one, as when a firewall
        // forgets it. TCP keepalive notices that.
        let keepalive =
            TcpKeepalive::new().with_time(self.time_limit).with_interval(self.time_limit / 2).with_retries(3);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive).or(Err(None))?;
        let answered = timeout(self.time_limit, Tunnel::answer(stream, &self.key)).await;
        let (tunnel, link) = answered.unwrap_or(Err(Broken::Truncated)).map_err(reason)?;
        drop(permit);
        match link.epoch {
            _ if link.to != self.id => Err(Some("stale_epoch")),
            Some(epoch) => self.relay(tunnel, epoch).await,
            None => self.receive_probes(tunnel, link.from).await.map_err(reason),
        }
    }

    /// Counts the sender as heard for as long as probes keep arriving on this connection.
    async fn receive_probes(&self, mut tunnel: Tunnel, from: MemberId) -> Result<(), Broken> {
        let serial = {
            let mut peers = self.peers();
            let latest = peers.probes.entry(from).or_default();
            latest.serial += 1;
            latest.serial
        };
        tunnel.accept().await?;
        loop {
            let heard = timeout(self.time_limit, tunnel.receive()).await.unwrap_or(Err(Broken::Closed));
            if let Some(probe) = self.peers().probes.get_mut(&from).filter(|probe| probe.serial == serial) {
                probe.is_heard = heard.is_ok();
            }
            heard?;
        }
    }

    /// Passes what arrives to the attempt's process, until the connection or the attempt ends.
    async fn relay(&self, mut tunnel: Tunnel, epoch: Epoch) -> Result<(), DropReason> {
        // The sender may have learnt of the attempt first, so wait for this member's process to start.
        let find = async {
            loop {
                let socket = self.peers().attempts.get(&epoch).map(|attempt| attempt.socket.clone());
                match UnixStream::connect(socket.unwrap_or_default()).await {
                    Ok(process) => return process,
                    Err(_) => sleep(Duration::from_millis(5)).await,
                }
            }
        };
        let mut process = timeout(self.time_limit, find).await.or(Err(Some("stale_epoch")))?;
        let broken = self.peers().attempts.get(&epoch).ok_or(Some("stale_epoch"))?.broken.clone();
        let pass_on = async {
            tunnel.accept().await?;
            while process.write_all(&tunnel.receive().await?).await.is_ok() {}
            Ok(())
        };
        let ended = tokio::select! {
            ended = pass_on => ended.map_err(reason),
            () = broken.closed() => Ok(()),
        };
        broken.send_replace(true);
        ended
    }
}
