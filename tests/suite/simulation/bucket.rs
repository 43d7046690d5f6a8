//! A stand-in for the storage. It is on etcd's host, so the faults of that host and its paths reach both.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Context;
use tokio::sync::oneshot;
use tryst_cluster::storage::bucket::{Bucket, Call};

use super::world::{ETCD, FaultCount, Host, World};

type Objects = BTreeMap<String, Vec<u8>>;

pub struct Server {
    pub world: Rc<World>,
    pub objects: RefCell<Objects>,
    pub outages: FaultCount,
    pub piece_size: usize,
}

/// One host's client of the server.
pub struct Connection {
    pub server: Rc<Server>,
    pub host: Host,
}

impl Connection {
    /// The request lives on when its caller gives up, so it may take effect late.
    fn call<T: 'static>(&self, work: impl FnOnce(&mut Objects) -> T + 'static) -> Call<'_, T> {
        let (server, host) = (self.server.clone(), self.host);
        let (reply, replied) = oneshot::channel();
        self.server.world.spawn(ETCD, async move {
            server.world.travel(host, ETCD).await;
            let answer = (!server.outages.any()).then(|| work(&mut server.objects.borrow_mut()));
            server.world.travel(ETCD, host).await;
            reply.send(answer.filter(|_| !server.outages.any())).ok();
        });
        Box::pin(async { replied.await?.context("it is down") })
    }
}

impl Bucket for Connection {
    fn place(&self) -> String {
        "the bucket".to_owned()
    }

    fn piece_size(&self) -> usize {
        self.server.piece_size
    }

    fn put(&self, name: String, bytes: Vec<u8>) -> Call<'_, ()> {
        self.call(move |objects| {
            assert!(objects.get(&name).is_none_or(|old| *old == bytes), "`{name}` was replaced");
            objects.insert(name, bytes);
        })
    }

    fn get(&self, name: String) -> Call<'_, Option<Vec<u8>>> {
        self.call(move |objects| objects.get(&name).cloned())
    }

    fn folders(&self, folder: String) -> Call<'_, Vec<String>> {
        self.call(move |objects| {
            let inside = objects
                .keys()
                .filter_map(|name| name.strip_prefix(&folder)?.strip_prefix('/')?.split_once('/'));
            Vec::from_iter(inside.map(|(name, _)| name.to_owned()).collect::<BTreeSet<_>>())
        })
    }

    fn remove(&self, folder: String) -> Call<'_, ()> {
        let prefix = folder + "/";
        self.call(move |objects| objects.retain(|name, _| !name.starts_with(&prefix)))
    }
}
