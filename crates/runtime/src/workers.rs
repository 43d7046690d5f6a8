//! A run on worker processes that this one starts, and starts again if one is lost.

use std::io;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::timeout;
use tryst_common::wire::{Address, Epoch};
use tryst_coordinator::{Director, Observer};
use tryst_node::{Interrupt, Registry};

use super::child::{Child, Fault, GRACE, Parent};
use super::direct::{Plan, Trouble};
use super::replay::{Finish, Mark, RETRIES, Replay};
use super::runtime;
use super::socket_folder::SocketFolder;
use crate::meters::Meter;
use crate::monitor::Metrics;
use crate::transport::{Mailbox, Post};

/// How long a worker may be frozen.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Workers<'a> {
    pub count: u32,
    pub script_memory: usize,
    pub interrupt: Interrupt,
    pub metrics: &'a Metrics,
    /// The director's.
    pub meter: Meter,
}

impl Workers<'_> {
    /// `on_replay` hears of each fault that the run outlives.
    pub fn run(
        &self,
        plan: &mut Plan,
        observer: &mut dyn Observer,
        mut on_replay: impl FnMut(&Fault),
    ) -> io::Result<Finish> {
        SocketFolder::remove_abandoned();
        let (mut epoch, mut delivered, mut retries) = (Epoch::default(), Mark::default(), 0);
        loop {
            epoch.attempt += 1;
            let (mut director, mut replay) = (plan.director(), Replay::new(observer, delivered));
            let fault = match runtime()?.block_on(self.attempt(epoch, plan, &mut director, &mut replay)) {
                Ok(directed) => return replay.finish(director, directed),
                Err(fault) => fault,
            };
            delivered = replay.delivered();
            retries += u32::from(!fault.is_asked_for);
            if self.interrupt.is_raised() {
                return director.finish(&mut ()).map(Finish::Whole);
            } else if retries > RETRIES {
                return Ok(Finish::Broken(
                    director.abandon(format!("{}, and {RETRIES} replays are used up", fault.why)),
                ));
            }
            on_replay(&fault);
        }
    }

    async fn attempt(
        &self,
        epoch: Epoch,
        plan: &mut Plan<'_>,
        director: &mut Director,
        replay: &mut Replay<'_>,
    ) -> Result<io::Result<()>, Fault> {
        let folder = SocketFolder::new().map_err(Fault::new)?;
        let post = |own| Post { epoch, own, folder: folder.path().to_owned(), cluster: None };
        let mut mailbox =
            Mailbox::bind(post(Address::Coordinator), self.meter.clone()).await.map_err(Fault::new)?;
        let start = |id| Child::start(&post(Address::Node(id)), &self.script_memory, PATIENCE);
        let mut children = (0..self.count).map(start).collect::<Result<Vec<_>>>().map_err(Fault::new)?;
        let mut faults: FuturesUnordered<_> =
            (0..).zip(&mut children).map(|(id, child)| self.watch(id, child)).collect();
        let ended = tokio::select! {
            biased;
            ended = plan.direct(director, &mut mailbox, &self.interrupt, replay) => match ended {
                Ok(()) => Ok(Ok(())),
                Err(Trouble::Output(error)) => Ok(Err(error)),
                Err(Trouble::Network(error)) => Err(timeout(GRACE, faults.next()).await.ok().flatten().unwrap_or(Fault::new(error))),
            },
            Some(fault) = faults.next() => Err(fault),
        };
        drop(faults);
        futures_util::future::join_all(children.into_iter().map(Child::end)).await;
        ended
    }

    async fn watch(&self, id: u32, child: &mut Child) -> Fault {
        let node = id.to_string();
        let on_beat = |readings| {
            self.metrics.add_node(&node, &readings);
            self.interrupt.is_raised()
        };
        Fault::of_worker(child.listen::<()>(on_beat).await)
    }
}

/// A worker's whole life.
pub fn serve(id: u32, kinds: &Registry) -> Result<()> {
    Parent::serve(|parent, post, script_memory| {
        runtime()?.block_on(async {
            let mailbox = Mailbox::bind(post, parent.meter.clone()).await?;
            let (interrupt, parent) = (parent.interrupt.clone(), parent.clone());
            crate::worker::serve(mailbox, id, kinds, interrupt, script_memory, move |why| {
                _ = parent.fail(why)
            })
            .await
        })
    })
}
