//! A member's one TCP port. It checks each ZeroMQ frame, and passes those that are sound to the
//! private socket of the process that they are for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tryst_common::wire::Epoch;
use tryst_runtime::child::{Fault, GRACE};
use tryst_runtime::monitor::{Metrics, http};
use tryst_runtime::seal::{Key, Link, MemberId, Seal};

use super::zmtp::{Guest, Refusal, opening};

const MOST_STRANGERS: usize = 256;
const REASONS: [&str; 7] =
    ["malformed", "oversized", "truncated", "wrong_key", "replayed", "stale_epoch", "overload"];

pub struct Front {
    id: MemberId,
    key: Key,
    patience: Duration,
    metrics: Arc<Metrics>,
    guests: Mutex<Guests>,
}

#[derive(Default)]
struct Guests {
    doors: FxHashMap<Epoch, Room>,
    /// Each member's latest probe, and whether that is being heard.
    probes: FxHashMap<MemberId, (u64, bool)>,
}

struct Room {
    socket: PathBuf,
    entered: FxHashSet<MemberId>,
    broken: watch::Sender<bool>,
}

/// While it lives, an attempt's connections are let in.
pub struct Door {
    front: Arc<Front>,
    epoch: Epoch,
    broken: watch::Receiver<bool>,
}

impl Door {
    /// Nothing reconnects, since messages may have been lost. So a broken connection ends the attempt.
    pub async fn fault(mut self) -> Fault {
        self.broken.wait_for(|broken| *broken).await.ok();
        sleep(GRACE).await;
        Fault::new("a connection broke")
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.front.guests().doors.remove(&self.epoch);
    }
}

impl Front {
    pub fn new(id: MemberId, key: Key, patience: Duration, metrics: Arc<Metrics>) -> Arc<Self> {
        REASONS.into_iter().for_each(|reason| metrics.add("dropped_frames_total", &[reason], 0.0));
        Arc::new(Self { id, key, patience, metrics, guests: Mutex::default() })
    }

    fn guests(&self) -> MutexGuard<'_, Guests> {
        self.guests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hears(&self) -> BTreeSet<MemberId> {
        self.guests().probes.iter().filter(|(_, (_, is_heard))| *is_heard).map(|(id, _)| *id).collect()
    }

    pub fn open(self: &Arc<Self>, epoch: Epoch, socket: PathBuf) -> Door {
        let (sender, broken) = watch::channel(false);
        self.guests().doors.insert(epoch, Room { socket, entered: FxHashSet::default(), broken: sender });
        Door { front: self.clone(), epoch, broken }
    }

    pub async fn serve(self: Arc<Self>, listener: TcpListener) {
        let strangers = Arc::new(Semaphore::new(MOST_STRANGERS));
        loop {
            let ((stream, from), front, strangers) =
                (http::accept(&listener).await, self.clone(), strangers.clone());
            tokio::spawn(async move {
                if let Err(Some(reason)) = front.admit(stream, &strangers).await {
                    front.metrics.add("dropped_frames_total", &[reason], 1.0);
                    tracing::debug!(%from, reason, "dropped a frame and its connection");
                }
            });
        }
    }

    async fn admit(&self, stream: TcpStream, strangers: &Semaphore) -> Result<(), Refusal> {
        let place = strangers.try_acquire().or(Err(Some("overload")))?;
        // The probes cannot see one connection fail by itself, as when a firewall forgets it.
        let keepalive =
            TcpKeepalive::new().with_time(self.patience).with_interval(self.patience / 2).with_retries(3);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive).or(Err(None))?;
        let mut guest = Guest::new(stream);
        let (seal, link) =
            timeout(self.patience, guest.introduce(&self.key)).await.or(Err(Some("truncated")))??;
        drop(place);
        match link.epoch {
            _ if link.to != self.id => Err(Some("stale_epoch")),
            Some(epoch) => self.relay(guest, seal, link.from, epoch).await,
            None => self.hear(guest, seal, link).await,
        }
    }

    async fn hear(
        &self,
        mut guest: Guest,
        mut seal: Seal,
        Link { from, serial, .. }: Link,
    ) -> Result<(), Refusal> {
        match self.guests().probes.entry(from).or_default() {
            (latest, _) if *latest >= serial => return Err(Some("replayed")),
            (latest, _) => *latest = serial,
        }
        guest.welcome().await?;
        loop {
            let heard = timeout(self.patience, guest.sealed(&mut seal)).await.unwrap_or(Err(None));
            if let Some(probe) = self.guests().probes.get_mut(&from).filter(|probe| probe.0 == serial) {
                probe.1 = heard.is_ok();
            }
            heard?;
        }
    }

    async fn relay(
        &self,
        mut guest: Guest,
        mut seal: Seal,
        from: MemberId,
        epoch: Epoch,
    ) -> Result<(), Refusal> {
        // This member may hear of the attempt later than its guest did.
        let find = async {
            loop {
                let socket = self.guests().doors.get(&epoch).map(|room| room.socket.clone());
                match UnixStream::connect(socket.unwrap_or_default()).await {
                    Ok(process) => return process,
                    Err(_) => sleep(Duration::from_millis(5)).await,
                }
            }
        };
        let mut process = timeout(self.patience, find).await.or(Err(Some("stale_epoch")))?;
        let broken = match self.guests().doors.get_mut(&epoch) {
            Some(room) => room.entered.insert(from).then(|| room.broken.clone()).ok_or(Some("replayed"))?,
            None => return Err(Some("stale_epoch")),
        };
        let pass_on = async {
            guest.welcome().await?;
            let mut bytes = opening();
            while process.write_all(&bytes).await.is_ok() {
                bytes = guest.sealed(&mut seal).await?;
            }
            Ok(())
        };
        let ended = tokio::select! {
            ended = pass_on => ended,
            () = broken.closed() => Ok(()),
        };
        broken.send_replace(true);
        ended
    }
}
