//! Drives a director over ZeroMQ.

use std::io;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tryst_common::transport::Mailbox;
use tryst_common::wire::{Address, Message, Setup};
use tryst_coordinator::{Director, Observer};
use tryst_node::Interrupt;

const INTERRUPT_CHECK: Duration = Duration::from_millis(25);

pub enum Trouble {
    /// The observer's error.
    Output(io::Error),
    Network(anyhow::Error),
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        Self::Network(error)
    }
}

/// Returns when the run is over. It does not notice a dead worker: the caller must watch for that.
pub async fn direct(
    director: &mut Director,
    setup: &Setup,
    mailbox: &mut Mailbox,
    interrupt: &Interrupt,
    observer: &mut dyn Observer,
) -> Result<(), Trouble> {
    director.time_solvers();
    // Every worker listens before any is told to begin.
    for _hello in 0..setup.nodes {
        mailbox.recv().await?;
    }
    for id in 0..setup.nodes {
        mailbox.send(Address::Node(id), &Message::Setup(setup.clone())).await?;
    }
    let mut is_interrupted = false;
    let mut raised = std::pin::pin!(async {
        while !interrupt.is_raised() {
            sleep(INTERRUPT_CHECK).await;
        }
    });
    let (mut rung_began, mut busiest) = (None::<Instant>, 0);
    while !director.is_over() {
        let mut is_new_rung = false;
        while let Some((node, message)) = director.poll_message() {
            is_new_rung |= matches!(message, Message::Command(_) | Message::Close { .. });
            mailbox.send(Address::Node(node), &message).await?;
        }
        if is_new_rung && let Some(began) = rung_began.replace(Instant::now()) {
            let mut readings = mailbox.meter.readings();
            let taken = began.elapsed().as_micros() as u64;
            readings.detection_micros.observe(taken.saturating_sub(std::mem::take(&mut busiest)));
            readings.progress = Some(director.progress());
        }
        tokio::select! {
            biased;
            () = &mut raised, if !is_interrupted => {
                is_interrupted = true;
                director.interrupt();
            }
            received = mailbox.recv() => {
                let (from, message) = received?;
                if let Message::Ack(reports) = &message {
                    busiest = reports.iter().map(|report| report.busy_micros.into()).fold(busiest, u64::max);
                }
                director.handle(from, message, observer).map_err(Trouble::Output)?;
            }
        }
    }
    Ok(())
}
