//! Each member sends every other a small message at intervals, to the same port that runs use.
//!
//! Each publishes in etcd whose probes reach it. So the leader learns of a frozen member or a broken path,
//! and places runs around it.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};
use tryst_runtime::tunnel::{Link, MemberId, Tunnel};

use crate::storage::etcd::Etcd;
use crate::storage::store::Store;

const PROBES_IN_A_TIMEOUT: u32 = 5;

/// Probes each registered member for as long as it stays registered, unless its version or key differs.
pub async fn probe_all(store: &Store<impl Etcd>, own: MemberId) -> ! {
    let mut known = BTreeSet::from([own]);
    let mut probes = FuturesUnordered::new();
    loop {
        let newcomer =
            store.wait_for(|view| view.members.values().find(|member| !known.contains(&member.id)).cloned());
        tokio::select! {
            peer = newcomer => {
                known.insert(peer.id);

                let mismatch = peer.mismatch(&store.config.key);
                probes.push(async move {
                    if let Some(why) = &mismatch {
                        tracing::warn!(why, "refused a member");
                    }
                    tokio::select! {
                        () = store.wait_until(|view| !view.members.contains_key(&peer.id)) => peer.id,
                        never = probe(store, own, peer.id, &peer.address), if mismatch.is_none() => never,
                    }
                });
            }
            Some(gone) = probes.next() => drop(known.remove(&gone)),
        }
    }
}

/// Probes one member for ever. It reconnects if a send fails, or if the member's record has not shown the
/// probes for a whole timeout.
async fn probe(store: &Store<impl Etcd>, from: MemberId, to: MemberId, address: &str) -> MemberId {
    let config = &store.config;
    let interval = config.timeout / PROBES_IN_A_TIMEOUT;
    loop {
        let link = Link { from, to, epoch: None };
        let Ok(Ok(mut tunnel)) = timeout(config.timeout, Tunnel::connect(address, &config.key, link)).await
        else {
            sleep(interval).await;
            continue;
        };
        let mut unheard = 0;
        while unheard <= PROBES_IN_A_TIMEOUT {
            let sent = tunnel.send(&[0]).await;
            sleep(interval).await;
            unheard = match sent {
                Ok(()) if store.view.borrow().hears(to, from) => 0,
                Ok(()) => unheard + 1,
                Err(_) => break,
            };
        }
    }
}
