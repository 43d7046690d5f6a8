//! What can go wrong. Each fault mends after a while.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tryst_cluster::logic::Client;

use super::cluster::Cluster;
use super::world::{CLIENT, ETCD, Host};
use super::{TIMEOUT, client_config};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Crash,
    /// A crash that closes no connection.
    PowerCut,
    Terminate,
    Freeze,
    OneWayCut,
    TwoWayCut,
    /// Some hosts on one side, and the rest on the other.
    Partition,
    SlowLink,
    LostConnection,
    DeadProcess,
    LeaderChange,
    EtcdRestart,
    Cancel,
}

pub const KINDS: [Kind; 13] = {
    use Kind::*;
    [
        Crash,
        PowerCut,
        Terminate,
        Freeze,
        OneWayCut,
        TwoWayCut,
        Partition,
        SlowLink,
        LostConnection,
        DeadProcess,
        LeaderChange,
        EtcdRestart,
        Cancel,
    ]
};

/// The leader and etcd are picked more than their share.
fn pick_host(cluster: &Cluster, random: &mut Rng, first: Host) -> Host {
    let leader = cluster.etcd.database.borrow().view.leader.map(|leader| Cluster::host_of(leader.id));
    let all = (first..=*cluster.seats.keys().last().unwrap()).chain([first]).chain(leader).chain(leader);
    random.choice(all.collect::<Vec<_>>()).unwrap()
}

/// The counts of cuts between one side and the rest.
fn border(cluster: &Cluster, is_inside: impl Fn(Host) -> bool) -> Vec<&Cell<i32>> {
    let paths = cluster.world.paths.iter().enumerate();
    let all =
        paths.flat_map(|(from, paths)| paths.iter().enumerate().map(move |(to, path)| (from, to, path)));
    all.filter(|&(from, to, _)| is_inside(from) != is_inside(to)).map(|(.., path)| &path.cuts).collect()
}

/// Returns once it has mended.
pub async fn strike(cluster: Rc<Cluster>, kind: Kind) {
    let (world, mut random) = (&cluster.world, cluster.world.random().fork());
    // Shorter than any timeout, about as long as one, and longer than all.
    let longest = [TIMEOUT / 10, TIMEOUT * 3 / 2, TIMEOUT * 3][random.usize(..3)];
    let duration = Duration::from_millis(random.u64(..longest.as_millis() as u64));
    let [one, other, member] = [ETCD, ETCD, CLIENT + 1].map(|first| pick_host(&cluster, &mut random, first));
    let (there, back, seat) = (&world.paths[one][other], &world.paths[other][one], &cluster.seats[&member]);
    let door = random.choice(cluster.doors.borrow().values()).cloned();
    tracing::info!(?kind, ?duration, one, other, member, "a fault strikes");
    match kind {
        Kind::Crash | Kind::PowerCut | Kind::Terminate => {
            seat.downtime.set(duration);
            if kind == Kind::Terminate { &seat.terminate } else { &seat.kill }.notify_one();
            world.hold(&border(&cluster, |host| host == member && kind == Kind::PowerCut), duration).await;
        }
        Kind::Freeze => world.hold(&[&world.freezes[one]], duration).await,
        Kind::OneWayCut => world.hold(&[&there.cuts], duration).await,
        Kind::TwoWayCut => world.hold(&[&there.cuts, &back.cuts], duration).await,
        Kind::Partition => {
            let side = 1 << member | random.u32(..) & random.u32(..);
            world.hold(&border(&cluster, |host| side >> host & 1 == 1), duration).await;
        }
        Kind::SlowLink => world.hold(&[&there.jams, &back.jams], duration).await,
        Kind::LostConnection => door.iter().for_each(|door| door.reset.notify_one()),
        Kind::DeadProcess => door.iter().for_each(|door| door.kill.notify_one()),
        Kind::LeaderChange => cluster.etcd.database.borrow_mut().depose_leader(world),
        Kind::EtcdRestart => cluster.etcd.crash(duration).await,
        Kind::Cancel => {
            let order = random.choice(&cluster.orders).unwrap();
            let Some(id) = order.id.get() else { return };
            order.is_cancelled.set(true);
            // It may find etcd down, or the run pruned.
            Client::with(cluster.store(CLIENT, client_config()), async |client| client.cancel(id).await)
                .await
                .ok();
        }
    }
}
