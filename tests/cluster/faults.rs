//! Real faults, one after another, in the runs of one cluster whose members have hosts of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use crate::desk::{assert_has, until};
use crate::hosts::{Hosts, shell};
use crate::rig::{Cluster, setting};
use crate::usage::{Usage, children};

const MEMBERS: [&str; 5] = ["c1", "c2", "n1", "n2", "n3"];
const TIMEOUT: Duration = Duration::from_secs(2);
/// The links set the pace, so that a small run lasts long enough to be hit on any machine.
const KILOBITS_A_SECOND: u32 = 1000;
const JOBS: u32 = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KilledMember,
    /// A worker or a director.
    KilledProcess,
    /// A member and its processes die at once, and no connection is closed.
    PowerCut,
    FrozenHost,
    FrozenProcess,
    Partition,
    OneWayCut,
    CutFromEtcd,
    SlowLink,
    EtcdRestart,
    FullDisk,
    StalledReader,
}

use Fault::*;

const FAULTS: [Fault; 12] = [
    KilledMember,
    KilledProcess,
    PowerCut,
    FrozenHost,
    FrozenProcess,
    Partition,
    OneWayCut,
    CutFromEtcd,
    SlowLink,
    EtcdRestart,
    FullDisk,
    StalledReader,
];

/// Sends a signal to processes, some of which may have ended meanwhile.
fn signal_all(processes: &[u32], number: i32) {
    // SAFETY: it only sends signals, to processes of this test's cluster.
    processes.iter().for_each(|&process| _ = unsafe { libc::kill(process as i32, number) });
}

struct Site<'a> {
    hosts: &'a Hosts,
    cluster: Cluster,
    random: Rng,
    /// For each fault, the longest pause in each run's output.
    pauses: BTreeMap<Fault, Vec<Duration>>,
    replays: u64,
}

impl<'a> Site<'a> {
    fn start(hosts: &'a Hosts) -> Self {
        let settings = format!("timeout = {}\nretries = 10\ncheckpoint_every = 1", TIMEOUT.as_secs());
        let cluster = Cluster::plan_at(hosts.address("etcd").to_owned(), &settings);
        let mut site = Self { hosts, cluster, random: Rng::new(), pauses: BTreeMap::new(), replays: 0 };
        MEMBERS.iter().for_each(|name| hosts.limit(name, KILOBITS_A_SECOND));
        ["etcd"].iter().chain(&MEMBERS).for_each(|name| site.boot(name));
        site
    }

    fn boot(&mut self, name: &str) {
        let (cluster, bind) = (&mut self.cluster, format!("{}:7400", self.hosts.address(name)));
        self.hosts.on(name, || match name {
            "etcd" => cluster.start_etcd("http", ""),
            _ => cluster
                .spawn(name, &mut cluster.member(name, &[("COORDINATOR_BIND", &bind), ("NODE_BIND", &bind)])),
        });
    }

    /// Waits until every member is back and has no process, and returns the leader.
    fn await_rest(&self) -> &'static str {
        let own: BTreeSet<_> = ["etcd"].iter().chain(&MEMBERS).map(|name| self.cluster.pid(name)).collect();
        until("every other process to end", || (self.hosts.processes() == own).then_some(()));
        self.cluster.await_empty_tmp();
        until("all members to hear each other", || {
            let members = self.cluster.get_all("live/members/");
            let ids: Vec<_> = members.iter().map(|member| &member["id"]).collect();
            let are_in_touch = members.iter().all(|member| {
                let heard = member["hears"].as_array().unwrap();
                ids.iter().all(|&id| *id == member["id"] || heard.contains(id))
            });
            let leader = self.cluster.get_all("live/leader").pop()?;
            let leader = members.iter().find(|member| member["id"] == leader)?;
            let is_whole = are_in_touch && members.len() == MEMBERS.len();
            MEMBERS.into_iter().find(|name| is_whole && leader["name"] == *name)
        })
    }

    fn most_descriptors(&self) -> usize {
        MEMBERS.iter().map(|name| Usage::of(self.cluster.pid(name)).unwrap().descriptors).max().unwrap()
    }

    fn follow(&mut self, model: &str) {
        let mut command = self.cluster.command(&on_three_nodes(model, "--json --out out"), &[]);
        self.hosts.on("client", || self.cluster.spawn("client", &mut command));
    }

    fn strike(&mut self, fault: Fault, victim: &str, other: &str) {
        let (hosts, member) = (self.hosts, self.cluster.pid(victim));
        let processes = children(member);
        match fault {
            KilledMember => self.cluster.signal(victim, SIGKILL),
            KilledProcess => signal_all(&processes, SIGKILL),
            PowerCut => {
                self.cluster.signal(victim, SIGSTOP);
                signal_all(&processes, SIGSTOP);
                hosts.isolate(victim);
                signal_all(&[processes, vec![member]].concat(), SIGKILL);
            }
            FrozenHost => signal_all(&[processes, vec![member]].concat(), SIGSTOP),
            FrozenProcess => signal_all(&processes, SIGSTOP),
            Partition => hosts.isolate(victim),
            OneWayCut => hosts.cut(victim, other),
            CutFromEtcd => hosts.part(victim, "etcd"),
            SlowLink => hosts.limit(victim, 4 << self.random.u32(..5)),
            EtcdRestart => self.cluster.signal("etcd", SIGKILL),
            FullDisk | StalledReader => unreachable!("they strike the client"),
        }
    }

    fn mend(&mut self, fault: Fault, victim: &str) {
        let member = self.cluster.pid(victim);
        self.hosts.mend_cuts();
        match fault {
            KilledMember | PowerCut | EtcdRestart => {
                let name = if fault == EtcdRestart { "etcd" } else { victim };
                assert!(!self.cluster.wait(name).stderr.contains("panicked"), "{}", self.cluster.log(name));
                self.boot(name);
            }
            FrozenHost | FrozenProcess => signal_all(&[children(member), vec![member]].concat(), SIGCONT),
            SlowLink => self.hosts.limit(victim, KILOBITS_A_SECOND),
            _ => {}
        }
    }

    /// From `since` until the client exits.
    fn longest_pause(&mut self, mut since: Instant) -> Duration {
        let (mut written, mut longest) = (self.cluster.written(), Duration::ZERO);
        until("the run to end", || {
            longest = longest.max(since.elapsed());
            if std::mem::replace(&mut written, self.cluster.written()) < written {
                since = Instant::now();
            }
            self.cluster.has_exited("client").then_some(longest)
        })
    }

    /// A fault that does not last for the whole run passes at a random time, before or after it is noticed.
    fn disturb(&mut self, model: &str, fault: Fault, lasts: bool) {
        let mut parts = [self.await_rest(), "n1", "n2", "n3"];
        // The leader is picked more than its share.
        let kept = usize::from(self.random.u8(..4) == 0);
        self.random.shuffle(&mut parts[kept..]);
        let [victim, other, ..] = parts;
        println!("  at {victim}, {}", if lasts { "lasting" } else { "passing" });
        self.follow(model);
        self.cluster.await_new_records();
        self.strike(fault, victim, other);
        let needs_mending = matches!(fault, SlowLink | EtcdRestart);
        let pause = if lasts && !needs_mending {
            let pause = self.longest_pause(Instant::now());
            self.mend(fault, victim);
            pause
        } else {
            sleep(TIMEOUT.mul_f64(2.0 * self.random.f64()));
            self.mend(fault, victim);
            self.longest_pause(Instant::now())
        };
        let ran = self.cluster.wait("client");
        self.cluster.assert_same_as_alone(&ran, model);
        let replays = ran.summary()["run"]["recoveries"].as_u64().unwrap();
        assert!(replays > 0 || !lasts || needs_mending, "the fault missed the run");
        println!("  {replays} replays, {} s", ran.summary()["run"]["wall_seconds"]);
        self.replays += replays;
        self.pauses.entry(fault).or_default().extend((lasts || needs_mending).then_some(pause));
    }

    /// Every way to run must say that the disk is full. Only a cluster still has the output then.
    fn fill_disk(&mut self, model: &str) {
        let out = self.cluster.desk.path("out");
        fs::create_dir(&out).unwrap();
        shell(&format!("mount -t tmpfs -o size={}k full '{}'", self.random.u32(4..=12), out.display()));
        self.follow(model);
        let followed = self.cluster.wait("client");
        let local =
            ["", "--nodes 2"].map(|nodes| self.cluster.tryst(&format!("run {model} {nodes} --out out")));
        for ran in local.iter().chain([&followed]) {
            assert_eq!(ran.status, Some(1), "{ran:?}");
            assert_has(&ran.stderr, "cannot write the output: No space left");
        }
        assert!(!out.join("summary.json").exists());
        shell(&format!("umount '{}'", out.display()));
        let advised = followed.stderr.split('`').nth(1).and_then(|line| line.strip_prefix("tryst ")).unwrap();
        self.cluster.assert_same_as_alone(&self.cluster.tryst(&format!("{advised} --json --out out")), model);
    }

    fn stop_reading(&mut self, model: &str) {
        let id = self.cluster.tryst(&on_three_nodes(model, "--detach")).stdout.trim().parse().unwrap();
        let ((mut reader, writer), mut shown) = (std::io::pipe().unwrap(), String::new());
        // SAFETY: the descriptor is open, and the call takes no pointer.
        assert!(unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, 4096) } > 0);
        let mut command = self.cluster.command(&format!("results {id}"), &[]);
        let start = move || command.stdout(writer).stderr(Stdio::null()).spawn().unwrap();
        let mut client = self.hosts.on("client", start);
        self.cluster.await_run(id, "done");
        // This makes its calls to etcd time out too.
        sleep(TIMEOUT);
        assert!(client.try_wait().unwrap().is_none(), "the pipe held all the output");
        reader.read_to_string(&mut shown).unwrap();
        assert!(client.wait().unwrap().success());
        assert_eq!(shown, self.cluster.tryst(&format!("run {model}")).stdout);
    }

    fn stop(mut self) {
        MEMBERS.iter().for_each(|name| self.cluster.signal(name, SIGTERM));
        assert_eq!(MEMBERS.map(|name| self.cluster.wait(name).status), [Some(0); MEMBERS.len()]);
        assert_eq!(self.hosts.processes(), BTreeSet::from([self.cluster.pid("etcd")]));
        println!("{} replays", self.replays);
        for (fault, mut pauses) in self.pauses.into_iter().filter(|(_, pauses)| !pauses.is_empty()) {
            pauses.sort();
            let (count, median, most) = (pauses.len(), pauses[pauses.len() / 2], pauses[pauses.len() - 1]);
            println!("{fault:?}: {count} pauses, median {median:.1?}, longest {most:.1?}");
        }
    }
}

fn on_three_nodes(model: &str, flags: &str) -> String {
    format!("run {model} --cluster c.toml --nodes 3 --placement round-robin {flags}")
}

#[test]
fn runs_outlive_real_faults_and_leave_nothing_behind() {
    Hosts::with(&[&MEMBERS[..], &["etcd", "client"]].concat(), |hosts| {
        let mut site = Site::start(hosts);
        site.await_rest();
        let descriptors = site.most_descriptors();
        let (first, began) = (setting("FIRST_FAULT", 0), Instant::now());
        for number in first..first + setting("FAULTS", FAULTS.len()) {
            site.random = Rng::with_seed(number as u64);
            let fault = FAULTS[number % FAULTS.len()];
            // These may leave the run going, so it must outlast the time to notice them.
            let jobs = if matches!(fault, OneWayCut | CutFromEtcd) { 3 * JOBS } else { JOBS };
            let model = format!("m.toml --set n={jobs} --seed {number} --trace");
            println!("fault {number}, at {:.0?}: {fault:?}", began.elapsed());
            match fault {
                FullDisk => site.fill_disk(&model),
                StalledReader => site.stop_reading(&model),
                _ => site.disturb(&model, fault, number / FAULTS.len() % 3 < 2),
            }
            fs::remove_dir_all(site.cluster.desk.path("out")).ok();
            site.await_rest();
            until("spare sockets to close", || (site.most_descriptors() <= descriptors).then_some(()));
        }
        site.stop();
    });
}
