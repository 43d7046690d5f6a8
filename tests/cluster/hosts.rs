//! Hosts on a switch, each a network namespace. They have no names and no way out, and they go with
//! their last process, so even a test that is killed leaves none behind.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

const SWITCH: &str = "10.9.0.1";

struct Host {
    space: File,
    address: String,
}

pub struct Hosts {
    switch: File,
    hosts: BTreeMap<&'static str, Host>,
}

#[track_caller]
pub fn shell(script: &str) {
    let ran = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(ran.status.success(), "{script}: {}", String::from_utf8_lossy(&ran.stderr));
}

/// Moves this thread, and what it starts from now on, to new namespaces. Returns the network namespace.
fn unshare(kinds: i32) -> File {
    // SAFETY: it takes no pointer, and changes only this thread.
    let failed = unsafe { libc::unshare(kinds) } != 0;
    assert!(!failed, "cannot make namespaces; run as root: {}", std::io::Error::last_os_error());
    shell("ip link set lo up");
    File::open("/proc/thread-self/ns/net").unwrap()
}

fn enter(space: &File) {
    // SAFETY: the descriptor is open, and only this thread changes.
    assert_eq!(unsafe { libc::setns(space.as_raw_fd(), libc::CLONE_NEWNET) }, 0);
}

impl Hosts {
    /// The work is done on the switch, which no fault cuts off, and its mounts are its own.
    pub fn with(names: &[&'static str], work: impl FnOnce(&Self) + Send) {
        let on_the_switch = || {
            let switch = unshare(libc::CLONE_NEWNET | libc::CLONE_NEWNS);
            shell(&format!(
                "mount --make-rprivate /
                 ip link add name switch address 02:00:00:00:00:01 up type bridge
                 ip address add {SWITCH}/24 dev switch"
            ));
            let mut hosts = Self { switch, hosts: BTreeMap::new() };
            names.iter().for_each(|name| hosts.add(name));
            work(&hosts);
        };
        std::thread::scope(|scope| drop(scope.spawn(on_the_switch)));
    }

    fn add(&mut self, name: &'static str) {
        let (space, address) = (unshare(libc::CLONE_NEWNET), format!("{SWITCH}{}", self.hosts.len()));
        let switch = format!("/proc/{}/fd/{}", std::process::id(), self.switch.as_raw_fd());
        shell(&format!(
            "ip link add name eth0 type veth peer name to-{name} netns {switch}
             ip address add {address}/24 dev eth0
             ip link set eth0 up
             nft 'add table faults; add chain faults input {{ type filter hook input priority 0; }}'"
        ));
        enter(&self.switch);
        shell(&format!("ip link set to-{name} master switch up"));
        self.hosts.insert(name, Host { space, address });
    }

    pub fn address(&self, name: &str) -> &str {
        &self.hosts[name].address
    }

    /// The processes that the work starts are on that host.
    pub fn on<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        enter(&self.hosts[name].space);
        let done = work();
        enter(&self.switch);
        done
    }

    /// Packets that go this way vanish without a word.
    pub fn cut(&self, from: &str, to: &str) {
        self.on(to, || shell(&format!("nft add rule faults input ip saddr {} drop", self.address(from))));
    }

    pub fn part(&self, one: &str, other: &str) {
        self.cut(one, other);
        self.cut(other, one);
    }

    pub fn isolate(&self, name: &str) {
        self.hosts.keys().filter(|other| **other != name).for_each(|other| self.part(name, other));
    }

    pub fn mend_cuts(&self) {
        self.hosts.keys().for_each(|name| self.on(name, || shell("nft flush chain faults input")));
    }

    /// What the host sends queues for up to half a second, and the rest is lost.
    pub fn limit(&self, name: &str, kilobits_a_second: u32) {
        let limit = format!("tbf rate {kilobits_a_second}kbit burst 2k latency 500ms");
        self.on(name, || shell(&format!("tc qdisc replace dev eth0 root {limit}")));
    }

    /// All the processes that run on any host, whoever their parents are.
    pub fn processes(&self) -> BTreeSet<u32> {
        let spaces: Vec<_> = self.hosts.values().map(|host| host.space.metadata().unwrap().ino()).collect();
        let all =
            fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        all.filter(|id| {
            fs::metadata(format!("/proc/{id}/ns/net")).is_ok_and(|own| spaces.contains(&own.ino()))
        })
        .collect()
    }
}
