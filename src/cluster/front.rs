//! A member's one TCP port. It checks each ZeroMQ frame, and passes those that are sound to the
//! private socket of the process that they are for.
//!
//! The ZeroMQ crate cannot listen here itself: it allocates whatever a stranger's header claims. So
//! this reads the few parts of ZMTP 3.0 (RFC 23) that a PUSH socket sends.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tryst_common::seal::{CODE_BYTES, Epoch, Key, LONGEST_PART, Link, MemberId, Seal};

use crate::engine::child::{Fault, GRACE};
use crate::monitor::{Metrics, http};

const MOST_STRANGERS: usize = 256;
const LONGEST_COMMAND: usize = 512;
const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;

/// Why a frame was dropped. `None` is a connection that merely ended.
type Refusal = Option<&'static str>;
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

fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    [&[flags | LONG], &(body.len() as u64).to_be_bytes()[..], body].concat()
}

/// For the NULL mechanism.
fn greeting() -> Vec<u8> {
    let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".to_vec();
    greeting.resize(64, 0);
    greeting
}

/// The command that ends the handshake of a `PUSH` or `PULL` socket.
fn ready(socket_type: &[u8; 4]) -> Vec<u8> {
    frame(COMMAND, &[b"\x05READY\x0bSocket-Type\0\0\0\x04", &socket_type[..]].concat())
}

fn identity(ready: &[u8]) -> Option<&[u8]> {
    let mut properties = ready.strip_prefix(b"\x05READY")?;
    loop {
        let (length, rest) = properties.split_first()?;
        let (name, rest) = rest.split_at_checked((*length).into())?;
        let (length, rest) = rest.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        if name.eq_ignore_ascii_case(b"Identity") {
            return Some(value);
        }
        properties = rest;
    }
}

struct Guest(BufReader<TcpStream>);

impl Guest {
    async fn frame(&mut self, longest: usize) -> Result<(u8, Vec<u8>), Refusal> {
        let flags = self.0.read_u8().await.or(Err(None))?;
        let length =
            if flags & LONG == 0 { self.0.read_u8().await.map(u64::from) } else { self.0.read_u64().await };
        let length = Some(length.or(Err(Some("truncated")))?).filter(|&length| length <= longest as u64);
        let mut body = vec![0; length.ok_or(Some("oversized"))? as usize];
        self.0.read_exact(&mut body).await.or(Err(Some("truncated")))?;
        Ok((flags & !LONG, body))
    }

    async fn introduce(&mut self, key: &Key) -> Result<(Seal, Link), Refusal> {
        self.0.write_all(&greeting()).await.or(Err(None))?;
        self.0.fill_buf().await.ok().filter(|bytes| !bytes.is_empty()).ok_or(None)?;
        let mut greeting = [0; 64];
        self.0.read_exact(&mut greeting).await.or(Err(Some("truncated")))?;
        if (greeting[0], greeting[9]) != (0xff, 0x7f) {
            return Err(Some("malformed"));
        }
        let (flags, ready) =
            self.frame(LONGEST_COMMAND).await.map_err(|refusal| refusal.or(Some("truncated")))?;
        let identity = identity(&ready).filter(|_| flags == COMMAND).ok_or(Some("malformed"))?;
        Seal::accept(key, identity).ok_or(Some("wrong_key"))
    }

    /// A `PUSH` socket notices a refusal only during its handshake. So that ends last, when its
    /// connection has a place, whose owner will notice if it breaks.
    async fn welcome(&mut self) -> Result<(), Refusal> {
        self.0.write_all(&ready(b"PULL")).await.or(Err(None))
    }

    /// The next frame, checked and without its code.
    async fn sealed(&mut self, seal: &mut Seal) -> Result<Vec<u8>, Refusal> {
        match self.frame(LONGEST_PART + CODE_BYTES).await? {
            (flags @ (0 | MORE), body) => {
                Ok(frame(flags, seal.open(&body, flags == MORE).ok_or(Some("wrong_key"))?))
            }
            _ => Err(Some("malformed")),
        }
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
        let mut guest = Guest(BufReader::new(stream));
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
            let mut bytes = [greeting(), ready(b"PUSH")].concat();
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
