//! Drives a node over ZeroMQ.

use std::mem::take;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use tryst_common::model::NodeId;
use tryst_common::transport::Mailbox;
use tryst_common::wire::{Address, Message};

use crate::{Interrupt, Kinds, Node};

/// Processes resumed between two looks at the network.
const SLICE: usize = 4096;

/// Serves one run. It returns only on an error: ZeroMQ drops unsent messages with its sockets, so
/// the coordinator ends a worker once it has heard the last of it.
pub async fn serve(
    mut mailbox: Mailbox,
    id: NodeId,
    kinds: &Kinds,
    interrupt: Interrupt,
    script_memory: usize,
) -> Result<()> {
    mailbox.send(Address::Coordinator, &Message::Hello).await?;
    let mut early = Vec::new();
    let mut node = loop {
        match mailbox.recv().await? {
            (_, Message::Setup(setup)) => break Node::new(id, &setup, kinds, interrupt, script_memory)?,
            overtaking => early.push(overtaking),
        }
    };
    for (from, message) in early {
        node.handle(from, message);
    }
    let mut busy = Duration::ZERO;
    loop {
        let mut sent = false;
        while let Some((to, mut message)) = node.poll_message() {
            if let Message::Ack(reports) = &mut message
                && let Some(own) = reports.last_mut()
            {
                own.busy_micros = take(&mut busy).as_micros().try_into().unwrap_or(u32::MAX);
            }
            mailbox.send(to, &message).await?;
            sent = true;
        }
        if !node.has_work() {
            let (from, message) = mailbox.recv().await?;
            node.handle(from, message);
            continue;
        }
        if sent {
            // Lets the sockets write before processes take the thread.
            tokio::task::yield_now().await;
        }
        let started = Instant::now();
        node.work(SLICE);
        busy += started.elapsed();
        if node.has_work() {
            tokio::task::yield_now().await;
            while let Some((from, message)) = mailbox.recv().now_or_never().transpose()? {
                node.handle(from, message);
            }
        }
    }
}
