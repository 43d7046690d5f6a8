//! Each member shows every other that it is there, over the same port that runs use. Who hears whom
//! goes into etcd, so a leader knows of a frozen member or a broken path, and plans around it.

use std::cell::Cell;
use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::sleep;
use tryst_runtime::seal::{Link, MemberId};
use tryst_runtime::transport::Outlet;

use super::host::Etcd;
use super::store::Store;

const PROBES_IN_A_TIMEOUT: u32 = 5;

pub async fn probe_all(store: &Store<impl Etcd>, own: MemberId) -> ! {
    let (serial, mut known, mut probes) = (Cell::new(0), BTreeSet::from([own]), FuturesUnordered::new());
    loop {
        let newcomer =
            store.until(|view| view.members.values().find(|member| !known.contains(&member.id)).cloned());
        tokio::select! {
            peer = newcomer => {
                known.insert(peer.id);
                let (serial, mismatch) = (&serial, peer.mismatch(&store.config.key));
                probes.push(async move {
                    mismatch.iter().for_each(|why| tracing::warn!(why, "refused a member"));
                    tokio::select! {
                        () = store.once(|view| !view.members.contains_key(&peer.id)) => peer.id,
                        never = probe(store, own, peer.id, &peer.address, serial), if mismatch.is_none() => never,
                    }
                });
            }
            Some(gone) = probes.next() => drop(known.remove(&gone)),
        }
    }
}

async fn probe(
    store: &Store<impl Etcd>,
    from: MemberId,
    to: MemberId,
    address: &str,
    serial: &Cell<u64>,
) -> MemberId {
    let (config, interval) = (&store.config, store.config.timeout / PROBES_IN_A_TIMEOUT);
    loop {
        serial.update(|last| last + 1);
        let link = Link { from, to, epoch: None, serial: serial.get() };
        let Ok(mut outlet) = Outlet::over_tcp(address, &config.key, link, config.timeout).await else {
            sleep(interval).await;
            continue;
        };
        let mut unheard = 0;
        while unheard <= PROBES_IN_A_TIMEOUT {
            let sent = outlet.send(vec![0]).await;
            sleep(interval).await;
            unheard = match sent {
                Ok(()) if store.view.borrow().hears(to, from) => 0,
                Ok(()) => unheard + 1,
                Err(_) => break,
            };
        }
    }
}
