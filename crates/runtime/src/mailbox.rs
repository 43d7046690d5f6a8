//! The [`Transport`] between the threads of one process. Messages move as they are, unencoded.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::Result;
use tryst_common::wire::{Address, Message};

use crate::meters::Meter;
use crate::transport::{Received, Transport};

/// How long a thread keeps looking for a message before it sleeps. Waking it takes longer than a short window does.
const TIME_AWAKE: Duration = Duration::from_micros(500);
/// How often a sleeping thread looks up, so that a deadline is not missed by more.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);

/// Tells one thread that its loops may have something to do.
#[derive(Default)]
#[repr(align(128))]
pub struct Bell {
    is_rung: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Bell {
    pub fn ring(&self) {
        if !self.is_rung.swap(true, Ordering::SeqCst)
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
    }

    /// Drives a future on the calling thread. It must wait for nothing but the mailboxes that have this bell.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.thread.get_or_init(thread::current);
        let mut future = pin!(future);
        loop {
            self.is_rung.swap(false, Ordering::SeqCst);
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                return output;
            }
            self.wait();
        }
    }

    fn wait(&self) {
        let mut since = None;
        while !self.is_rung.load(Ordering::SeqCst) {
            if since.get_or_insert_with(Instant::now).elapsed() > TIME_AWAKE {
                return thread::park_timeout(LONGEST_SLEEP);
            }
            thread::yield_now();
        }
    }
}

/// Where to put messages for one party.
pub struct Slot(Sender<Received>, Arc<Bell>);

impl Slot {
    pub fn put(&self, from: Address, message: Message) {
        // A party that has gone has told the director why.
        self.0.send((from, message)).ok();
        self.1.ring();
    }
}

/// The other side of a [`Slot`].
pub struct Inbox(Receiver<Received>, Arc<Bell>);

/// A slot that rings this bell, with its inbox.
pub fn slot(bell: Arc<Bell>) -> (Slot, Inbox) {
    let (sender, receiver) = channel();
    (Slot(sender, bell.clone()), Inbox(receiver, bell))
}

/// Takes a message from its sender, the first address, to its receiver.
pub type Route = Arc<dyn Fn(Address, Address, Message) + Send + Sync>;

/// One party's end of the connections among threads.
pub struct Mailbox {
    own: Address,
    inbox: Receiver<Received>,
    bell: Arc<Bell>,
    route: Route,
    meter: Meter,
}

impl Mailbox {
    pub fn new(own: Address, Inbox(inbox, bell): Inbox, route: &Route, meter: &Meter) -> Self {
        Self { own, inbox, bell, route: route.clone(), meter: meter.clone() }
    }

    pub fn bell(&self) -> Arc<Bell> {
        self.bell.clone()
    }

    /// A way to send the director a message in this party's name, which outlasts the mailbox.
    pub fn line_to_director(&self) -> impl Fn(Message) + Send + use<> {
        let (own, route) = (self.own, self.route.clone());
        move |message| route(own, Address::Coordinator, message)
    }
}

impl Transport for Mailbox {
    fn post(&mut self, to: Address, message: Message) -> Result<()> {
        (self.route)(self.own, to, message);
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    fn receive(&mut self) -> impl Future<Output = Result<Received>> {
        poll_fn(|_| self.inbox.try_recv().map_or(Poll::Pending, |received| Poll::Ready(Ok(received))))
    }

    fn receive_until(&mut self, deadline: Instant) -> impl Future<Output = Result<Option<Received>>> {
        poll_fn(move |_| {
            if Instant::now() >= deadline {
                return Poll::Ready(Ok(None));
            }
            self.inbox.try_recv().map_or(Poll::Pending, |received| Poll::Ready(Ok(Some(received))))
        })
    }

    fn take_buffered(&mut self) -> Result<Option<Received>> {
        Ok(self.inbox.try_recv().ok())
    }

    fn yield_now(&mut self) -> impl Future<Output = ()> {
        // The director has nothing to wait for, and must deliver its output before the first node goes on.
        let mut has_yielded = self.own == Address::Coordinator;
        poll_fn(move |_| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            self.bell.ring();
            Poll::Pending
        })
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn meter(&self) -> &Meter {
        &self.meter
    }
}
