//! Prints how many bare ZeroMQ round trips two processes make in a second, on the kind of sockets that
//! workers use. The benchmarks compare a remote rendezvous with this.
//!
//! Its arguments are an empty folder and the number of trips. It starts a copy of itself as the echo.

use std::env;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail};
use zeromq::{PullSocket, PushSocket, Socket, SocketRecv, SocketSend};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [folder, count, echo @ ..] = &arguments[..] else { bail!("usage: round_trip FOLDER COUNT") };
    let trips: u32 = count.parse()?;
    let endpoint = |name| format!("ipc://{folder}/{name}");
    let mut inbound = PullSocket::new();
    let mut outbound = PushSocket::new();
    if !echo.is_empty() {
        inbound.bind(&endpoint("echo")).await?;
        outbound.connect(&endpoint("first")).await?;
        outbound.send("listening".into()).await?;
        loop {
            outbound.send(inbound.recv().await?).await?;
        }
    }
    inbound.bind(&endpoint("first")).await?;
    let mut partner = Command::new(env::current_exe()?).args([folder, count, "echo"]).spawn()?;
    inbound.recv().await?;
    outbound.connect(&endpoint("echo")).await?;
    let began = Instant::now();
    for _ in 0..trips {
        outbound.send(vec![0; 32].into()).await?;
        inbound.recv().await?;
    }
    println!("{}", f64::from(trips) / began.elapsed().as_secs_f64());
    partner.kill()?;
    partner.wait()?;
    Ok(())
}
