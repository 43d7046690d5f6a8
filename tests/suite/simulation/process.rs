//! Directors and workers as tasks, and the connections between them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tryst_cluster::logic::{Delivery, Fault, GRACE, Process};
use tryst_common::encoding::{decode, encode};
use tryst_common::wire::{Address, Epoch, Message};
use tryst_runtime::meters::Readings;
use tryst_runtime::seal::MemberId;
use tryst_runtime::transport::Routes;

use super::TIMEOUT;
use super::cluster::Cluster;
use super::world::{Host, OUTSIDE};

const BEAT: Duration = Duration::from_millis(500);
const KNOCK: Duration = Duration::from_millis(5);

/// The way in to a process. Its member keeps it while it keeps the process.
pub struct Door {
    host: Host,
    inbox: mpsc::UnboundedSender<Vec<u8>>,
    words: mpsc::UnboundedSender<Result<Delivery, Fault>>,
    is_interrupted: Cell<bool>,
    pub kill: Notify,
    /// Breaks one of the connections that come in.
    pub reset: Notify,
}

impl Door {
    pub fn say(&self, word: Result<Delivery, Fault>) {
        self.words.send(word).ok();
    }
}

/// A member's hold on its process.
pub struct Child {
    cluster: Rc<Cluster>,
    name: (MemberId, Epoch),
    door: Rc<Door>,
    words: mpsc::UnboundedReceiver<Result<Delivery, Fault>>,
}

impl Child {
    pub fn start<Life: Future<Output = Infallible> + 'static>(
        cluster: &Rc<Cluster>,
        (epoch, own, routes): (Epoch, Address, Routes),
        life: impl FnOnce(Mailbox) -> Life,
    ) -> Self {
        let name = (routes.members[&own].0, epoch);
        let ((inbox, frames), (said, words)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (host, (is_interrupted, kill, reset)) = (Cluster::host_of(name.0), Default::default());
        let door = Rc::new(Door { host, inbox, words: said, is_interrupted, kill, reset });
        let is_first = cluster.doors.borrow_mut().insert(name, door.clone()).is_none();
        assert!(is_first, "a member has two processes for the epoch {epoch}");
        let (cluster, outlets) = (cluster.clone(), RefCell::default());
        let life = life(Mailbox {
            cluster: cluster.clone(),
            epoch,
            own,
            routes,
            door: door.clone(),
            frames,
            outlets,
        });
        let own_door = door.clone();
        cluster.world.spawn(host, async move {
            tokio::select! {
                biased;
                () = own_door.words.closed() => {}
                () = own_door.kill.notified() => own_door.say(Err(Fault::new("a process died"))),
                never = life => match never {},
            }
        });
        Self { cluster, name, door, words }
    }
}

impl Process for Child {
    async fn listen(&mut self, mut on_beat: impl FnMut(Readings) -> bool) -> Result<Delivery, Fault> {
        loop {
            self.door.is_interrupted.set(on_beat(Readings::default()));
            if let Some(word) = self.cluster.world.within(BEAT, self.words.recv()).await {
                return word.expect("the door keeps the sender");
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.cluster.doors.borrow_mut().remove(&self.name);
    }
}

/// A frame, and when it arrives.
type Parcel = (Duration, Vec<u8>);

pub struct Mailbox {
    pub cluster: Rc<Cluster>,
    epoch: Epoch,
    own: Address,
    routes: Routes,
    pub door: Rc<Door>,
    frames: mpsc::UnboundedReceiver<Vec<u8>>,
    outlets: RefCell<BTreeMap<Address, mpsc::UnboundedSender<Parcel>>>,
}

impl Mailbox {
    pub fn is_interrupted(&self) -> bool {
        self.door.is_interrupted.get()
    }

    /// As with ZeroMQ, what is sent on a broken connection is lost without a word.
    pub fn post(&self, to: Address, message: &Message) {
        let (member, mut frame) = (self.routes.members[&to].0, Vec::with_capacity(128));
        encode(self.epoch, self.own, message, &mut frame).unwrap();
        let connect = || {
            let (outlet, parcels) = mpsc::unbounded_channel();
            let connection = carry(self.cluster.clone(), self.door.clone(), (member, self.epoch), parcels);
            self.cluster.world.spawn(OUTSIDE, connection);
            outlet
        };
        let due = self.cluster.world.due(self.door.host, Cluster::host_of(member));
        self.outlets.borrow_mut().entry(to).or_insert_with(connect).send((due, frame)).ok();
    }

    pub async fn recv(&mut self) -> (Address, Message) {
        let frame = self.frames.recv().await.expect("the door keeps the sender");
        let (_, from, message) = decode(&mut &*frame).unwrap();
        (from, message)
    }
}

/// Until a connection has been let in, only its sender learns of a failure; from then on, only its receiver.
async fn carry(
    cluster: Rc<Cluster>,
    sender: Rc<Door>,
    receiver: (MemberId, Epoch),
    mut parcels: mpsc::UnboundedReceiver<Parcel>,
) {
    let (world, from, to) = (&cluster.world, sender.host, Cluster::host_of(receiver.0));
    let knock = async {
        world.travel(from, to).await;
        for knocks in 1.. {
            if let Some(door) = cluster.doors.borrow().get(&receiver) {
                return door.clone();
            }
            world.sleep(KNOCK * knocks * knocks).await;
        }
        unreachable!()
    };
    let Some(door) = world.within(TIMEOUT, knock).await else {
        world.sleep(GRACE).await;
        return sender.say(Err(Fault::new("a process cannot reach another")));
    };
    let relay = async {
        while let Some((due, frame)) = parcels.recv().await {
            world.arrive(from, to, due).await;
            door.inbox.send(frame).ok();
        }
        world.travel(from, to).await;
    };
    tokio::select! { biased; () = door.reset.notified() => {}, () = relay => {} }
    if !door.words.is_closed() {
        world.sleep(GRACE).await;
        door.say(Err(Fault::new("a connection broke")));
    }
}
