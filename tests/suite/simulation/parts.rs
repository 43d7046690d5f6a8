//! The lives of a director and a worker, around the real cores, replay and backlog.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tryst::{Interrupt, Observer, Record, TracedEvent};
use tryst_cluster::logic::{DirectorInput, PendingOutput, Replay};
use tryst_common::wire::{Address, Message};
use tryst_node::Node;

use super::cluster::Cluster;
use super::process::{Door, Mailbox};
use crate::network::work_a_little;

/// In an attempt, on average.
const DELIVERIES: usize = 3;

/// Delivers the backlog at random points, as a timer would.
struct Courier<'a> {
    cluster: &'a Cluster,
    door: &'a Door,
    backlog: PendingOutput,
    lines: usize,
}

impl Courier<'_> {
    fn add(&mut self, add: impl FnOnce(&mut PendingOutput) -> io::Result<()>) -> io::Result<()> {
        add(&mut self.backlog)?;
        if self.cluster.world.random().usize(..self.lines + DELIVERIES) < DELIVERIES {
            self.door.say(Ok(self.backlog.deliver()));
        }
        Ok(())
    }
}

impl Observer for Courier<'_> {
    fn record(&mut self, record: Record) -> io::Result<()> {
        self.add(|backlog| backlog.record(record))
    }

    fn activity(&mut self, line: Record) -> io::Result<()> {
        self.add(|backlog| backlog.activity(line))
    }

    fn event(&mut self, event: TracedEvent) -> io::Result<()> {
        self.add(|backlog| backlog.event(event))
    }
}

pub async fn direct(mut mailbox: Mailbox, DirectorInput { submission, run }: DirectorInput) -> Infallible {
    let (cluster, door) = (mailbox.cluster.clone(), mailbox.door.clone());
    let order =
        cluster.orders.iter().find(|order| order.submission == submission).expect("a broken submission");
    let nodes = run.attempt.as_ref().unwrap().nodes.len() as u32;
    let setup = order.case.model.place(order.placement, nodes);
    let mut director = order.case.model.director(&setup);
    let (backlog, lines) = (PendingOutput::new(&run), order.case.lines.len());
    let mut courier = Courier { cluster: &cluster, door: &door, backlog, lines };
    let mut replay = Replay::new(&mut courier, run.mark);
    for _hello in 0..nodes {
        mailbox.recv().await;
    }
    (0..nodes).for_each(|id| mailbox.post(Address::Node(id), &Message::Setup(Box::new(setup.share(id)))));
    let directing = async {
        while !director.is_over() {
            if mailbox.is_interrupted() {
                director.interrupt();
            }
            while let Some((node, message)) = director.poll_message() {
                mailbox.post(Address::Node(node), &message);
            }
            director.deliver(&mut replay)?;
            let (from, message) = mailbox.recv().await;
            director.handle(from, message, &mut replay)?;
        }
        Ok(())
    };
    let (directed, progress) = (directing.await, director.progress());
    let finish = replay.finish(director, directed).unwrap();
    door.say(Ok(courier.backlog.sum_up(&finish, progress, run.facts(0)).unwrap()));
    std::future::pending().await
}

pub async fn work(mut mailbox: Mailbox, id: u32) -> Infallible {
    let (cluster, mut early) = (mailbox.cluster.clone(), Vec::new());
    mailbox.post(Address::Coordinator, &Message::Hello);
    let setup = loop {
        match mailbox.recv().await {
            (_, Message::Setup(setup)) => break setup,
            overtaking => early.push(overtaking),
        }
    };
    let mut cases = cluster.orders.iter().map(|order| &order.case.model);
    let model = cases.find(|model| model.spec.name == setup.model.name).unwrap();
    let mut node = Node::new(id, &setup, &model.kinds, Interrupt::default(), model.script_memory).unwrap();
    early.into_iter().for_each(|(from, message)| node.handle(from, message));
    loop {
        while let Some((to, message)) = node.poll_message() {
            mailbox.post(to, &message);
        }
        let received = match node.has_work() {
            true => cluster.world.within(Duration::from_micros(20), mailbox.recv()).await,
            false => Some(mailbox.recv().await),
        };
        match received {
            Some((from, message)) => node.handle(from, message),
            None => work_a_little(&mut node, &mut cluster.world.random()),
        }
    }
}
