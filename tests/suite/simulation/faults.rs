//! The faults that a test can cause, as verbs on a cluster. One that lasts has a second verb that ends it.
//!
//! Faults may overlap: a host that was frozen twice must be thawed twice.

use std::rc::Rc;

use tryst_cluster::client::Client;

use super::cluster::Cluster;
use super::process::ProcessState;
use super::world::{HOSTS, Host, OUTSIDE};

impl Cluster {
    /// SIGKILL to the host's member, which takes its processes with it. It is down until [`Self::restart`].
    pub fn kill(&self, host: Host) {
        let service = &self.services[&host];
        service.outages.add();
        if service.member.get().is_some() {
            service.sigkill.notify_one();
        }
    }

    /// SIGTERM to the host's member, which drains and exits. It is then down until [`Self::restart`].
    pub fn terminate(&self, host: Host) {
        let service = &self.services[&host];
        service.outages.add();
        if service.member.get().is_some() {
            service.sigterm.notify_one();
        }
    }

    pub fn restart(&self, host: Host) {
        self.world.mend(&self.services[&host].outages);
    }

    /// SIGSTOP to everything on the host, until [`Self::thaw`].
    pub fn freeze(&self, host: Host) {
        self.world.freezes[host].add();
    }

    pub fn thaw(&self, host: Host) {
        self.world.mend(&self.world.freezes[host]);
    }

    /// Holds up all traffic between two hosts, until [`Self::repair`].
    pub fn partition(&self, a: Host, b: Host) {
        self.partition_one_way(a, b);
        self.partition_one_way(b, a);
    }

    pub fn repair(&self, a: Host, b: Host) {
        self.repair_one_way(a, b);
        self.repair_one_way(b, a);
    }

    pub fn partition_one_way(&self, from: Host, to: Host) {
        self.world.paths[from][to].cuts.add();
    }

    pub fn repair_one_way(&self, from: Host, to: Host) {
        self.world.mend(&self.world.paths[from][to].cuts);
    }

    /// Partitions each of these hosts from all that are not among them, until [`Self::rejoin`].
    pub fn isolate(&self, group: &[Host]) {
        for (inside, outside) in pairs_across(group) {
            self.partition(inside, outside);
        }
    }

    pub fn rejoin(&self, group: &[Host]) {
        for (inside, outside) in pairs_across(group) {
            self.repair(inside, outside);
        }
    }

    /// Makes each message between two hosts take about 400 ms, until [`Self::speed_up`].
    pub fn slow_down(&self, a: Host, b: Host) {
        self.world.paths[a][b].slowdowns.add();
        self.world.paths[b][a].slowdowns.add();
    }

    pub fn speed_up(&self, a: Host, b: Host) {
        self.world.mend(&self.world.paths[a][b].slowdowns);
        self.world.mend(&self.world.paths[b][a].slowdowns);
    }

    /// SIGKILL to one director or worker on the host, if it has any. The member lives on.
    pub fn kill_process(&self, host: Host) {
        if let Some(process) = self.any_process_on(host) {
            process.kill.notify_one();
        }
    }

    /// Breaks one connection to a director or a worker on the host, if it has any.
    pub fn reset_connection(&self, host: Host) {
        if let Some(process) = self.any_process_on(host) {
            process.reset_connection.notify_one();
        }
    }

    /// Revokes the leader's lease, as an operator could. The leader learns of it only from etcd.
    pub fn depose_leader(&self) {
        self.etcd.database.borrow_mut().depose_leader(&self.world);
    }

    /// etcd is down until [`Self::restart_etcd`], and keeps its data.
    pub fn kill_etcd(&self) {
        self.etcd.crash();
    }

    pub fn restart_etcd(&self) {
        self.etcd.restart();
    }

    /// Every call to the storage fails, until [`Self::restart_storage`].
    pub fn kill_storage(&self) {
        self.storage.outages.add();
    }

    pub fn restart_storage(&self) {
        self.world.mend(&self.storage.outages);
    }

    /// Has a second client cancel the run at this index in `runs`, if that has been submitted.
    pub fn cancel(&self, index: usize) {
        let run = &self.runs[index];
        let Some(id) = run.id.get() else { return };
        run.is_cancelled.set(true);
        let store = self.client_store();
        self.world.spawn(OUTSIDE, async move {
            // The client may find etcd down, or the run pruned.
            Client::with(store, async |client| client.cancel(id).await).await.ok();
        });
    }

    fn any_process_on(&self, host: Host) -> Option<Rc<ProcessState>> {
        let processes = self.processes.borrow();
        let on_host: Vec<_> = processes.values().filter(|process| process.host == host).collect();
        self.world.random().choice(on_host).cloned()
    }
}

/// Each host in the group, with each host outside it.
fn pairs_across(group: &[Host]) -> impl Iterator<Item = (Host, Host)> {
    let others = (0..HOSTS).filter(|host| !group.contains(host));
    others.flat_map(|outside| group.iter().map(move |&inside| (inside, outside)))
}
