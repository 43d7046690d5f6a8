//! A cluster of a test's own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value as Json;

use crate::desk::{Desk, Ran, http_get, project, run_to_end, signal, until};

pub const KEY: &str = "a-key-that-no-log-may-ever-show-0123456789";
/// Jobs for a run that lasts some seconds on a cluster.
pub const LONG: u32 = 2500;

/// The variable `TRYST_{name}` asks for a longer form of a test.
pub fn setting(name: &str, quick: usize) -> usize {
    std::env::var(format!("TRYST_{name}")).map_or(quick, |number| number.parse().unwrap())
}

/// A child process that is killed when this is dropped.
pub struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Cluster {
    processes: BTreeMap<String, Process>,
    pub desk: Desk,
    /// The loopback address of this cluster's etcd. No other test has it, so its ports are free.
    pub host: String,
}

impl Cluster {
    /// Writes a cluster's files, and starts nothing. `settings` go into `[cluster]`.
    pub fn plan(settings: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let host = format!("127.{}.{low}.{}", high | 1, MADE.fetch_add(1, Ordering::Relaxed));
        Self::plan_at(host, &format!("timeout = 4\n{settings}"))
    }

    pub fn plan_at(host: String, settings: &str) -> Self {
        let config =
            format!("[cluster]\nkey_file = 'key'\n{settings}\n[etcd]\nendpoints = ['{host}:7379']\n");
        let model = fs::read(project("tests/cluster/busy.toml")).unwrap();
        let desk =
            Desk::new().with("c.toml", config).with("key", KEY).with("m.toml", model).with("tmp/kept", "");
        Self { processes: BTreeMap::new(), desk, host }
    }

    /// Starts etcd and the members named. A name that begins with `c` is a coordinator's, and the first leads.
    pub fn start(settings: &str, members: &str) -> Self {
        let mut cluster = Self::plan(settings);
        cluster.start_etcd("http", "");
        members.split_whitespace().for_each(|name| cluster.join(name, &[]));
        cluster
    }

    pub fn start_etcd(&mut self, scheme: &str, flags: &str) {
        let url = format!("{scheme}://{}:7379", self.host);
        let line = format!(
            "--data-dir etcd --unsafe-no-fsync --listen-client-urls {url} --advertise-client-urls {url} \
             --listen-peer-urls http://{}:7380 {flags}",
            self.host
        );
        self.spawn("etcd", &mut self.program("etcd", &line));
    }

    /// A command for an outside program. Its environment is cleared, so that it uses no proxy.
    pub fn program(&self, name: &str, line: &str) -> Command {
        let mut command = Command::new(name);
        command.args(line.split_whitespace()).current_dir(self.desk.path(""));
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
    }

    pub fn etcdctl(&self, line: &str) -> Command {
        self.program("etcdctl", &format!("--endpoints {}:7379 {line}", self.host))
    }

    pub fn get(&self, key: &str) -> Json {
        self.get_all(key).swap_remove(0)
    }

    /// The values of the keys that begin so; none while etcd is down.
    pub fn get_all(&self, prefix: &str) -> Vec<Json> {
        let got = self.etcdctl(&format!("get --print-value-only --prefix tryst/default/{prefix}")).output();
        serde_json::Deserializer::from_slice(&got.unwrap().stdout).into_iter().map(Result::unwrap).collect()
    }

    /// The files of a run in the default storage, whose paths have this part, in order.
    pub fn stored(&self, run: u64, part: &str) -> Vec<PathBuf> {
        let found =
            self.program("find", &format!(". -type f -path */runs/{run}-*/{part}*")).output().unwrap();
        let mut paths: Vec<_> = Ran::from(found).stdout.lines().map(|path| self.desk.path(path)).collect();
        paths.sort();
        paths
    }

    /// The keys that begin so, without the cluster's prefix.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let got = self.etcdctl(&format!("get --keys-only --prefix tryst/default/{prefix}")).output();
        let got = Ran::from(got.unwrap());
        assert_eq!(got.status, Some(0), "{got:?}");
        got.stdout.lines().filter_map(|key| key.strip_prefix("tryst/default/")).map(str::to_owned).collect()
    }

    pub fn put(&self, key: &str, value: impl AsRef<[u8]>) {
        fs::write(self.desk.path("value"), &value).unwrap();
        until("etcd", || {
            let mut put = self.etcdctl(&format!("put tryst/default/{key}"));
            // etcdctl takes an empty value only as an argument.
            put.args(value.as_ref().is_empty().then_some(""));
            put.stdin(File::open(self.desk.path("value")).unwrap())
                .output()
                .unwrap()
                .status
                .success()
                .then_some(())
        });
    }

    pub fn spawn(&mut self, name: &str, command: &mut Command) {
        let [out, log] =
            ["out", "log"].map(|ending| File::create(self.desk.path(&format!("{name}.{ending}"))).unwrap());
        // SAFETY: `prctl` may be called between fork and exec. A test that is killed takes its cluster along.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        let child = command.stdin(Stdio::null()).stdout(out).stderr(log).process_group(0).spawn();
        self.processes
            .insert(name.to_owned(), Process(child.unwrap_or_else(|error| panic!("{command:?}: {error}"))));
    }

    /// A `tryst` command for this cluster. Each of `variables` is set with `TRYST_` before its name.
    pub fn command(&self, line: &str, variables: &[(&str, &str)]) -> Command {
        let mut command = self.desk.command(line);
        command
            .env("TRYST_CONFIG", "c.toml")
            .env("NO_PROXY", &self.host)
            .env("XDG_STATE_HOME", self.desk.path("home"))
            .env("TMPDIR", self.desk.path("tmp"));
        command.envs(variables.iter().map(|(name, value)| (format!("TRYST_{name}"), value)));
        command
    }

    pub fn member(&self, name: &str, variables: &[(&str, &str)]) -> Command {
        let role = if name.starts_with('c') { "coordinator" } else { "node" };
        self.command(role, &[&[("COORDINATOR_NAME", name), ("NODE_NAME", name)], variables].concat())
    }

    pub fn join(&mut self, name: &str, variables: &[(&str, &str)]) {
        self.spawn(name, &mut self.member(name, variables));
        self.await_state(name, &["leader", "standby", "ready"]);
        until("a leader", || (self.tryst("status").status == Some(0)).then_some(()));
    }

    pub fn tryst(&self, line: &str) -> Ran {
        run_to_end(&mut self.command(line, &[]))
    }

    /// The rows of `tryst runs`.
    pub fn runs(&self) -> Vec<Json> {
        serde_json::from_value(self.tryst("runs --json").summary()).unwrap()
    }

    fn row(&self, command: &str, column: &str, value: Json) -> Option<Json> {
        let rows: Vec<Json> = serde_json::from_str(&self.tryst(&format!("{command} --json")).stdout).ok()?;
        rows.into_iter().find(|row| row[column] == value)
    }

    /// The member's row in `tryst status`.
    #[track_caller]
    pub fn await_state(&self, name: &str, states: &[&str]) -> Json {
        let fits = |row: &Json| states.iter().any(|state| row["state"] == *state);
        until(&format!("{name} to be {states:?}"), || self.row("status", "name", name.into()).filter(fits))
    }

    /// The run's row in `tryst runs`.
    #[track_caller]
    pub fn await_run(&self, id: u64, state: &str) -> Json {
        until(&format!("run {id} to be {state}"), || {
            self.row("runs", "id", id.into()).filter(|row| row["state"] == state)
        })
    }

    /// `which` is `address` or `metrics`.
    pub fn address(&self, name: &str, which: &str) -> String {
        until(name, || self.row("status", "name", name.into()))[which].as_str().unwrap().to_owned()
    }

    pub fn readiness(&self, name: &str) -> (u16, String) {
        http_get(&self.address(name, "metrics"), "/readyz").unwrap()
    }

    pub fn pid(&self, name: &str) -> u32 {
        self.processes[name].0.id()
    }

    pub fn signal(&self, name: &str, number: i32) {
        signal(self.pid(name), number);
    }

    pub fn log(&self, name: &str) -> String {
        self.desk.read(&format!("{name}.log"))
    }

    #[track_caller]
    pub fn await_log(&self, name: &str, text: &str) {
        until(&format!("{name} to say {text:?}"), || self.log(name).contains(text).then_some(()));
    }

    pub fn has_exited(&mut self, name: &str) -> bool {
        self.processes.get_mut(name).unwrap().0.try_wait().unwrap().is_some()
    }

    pub fn wait(&mut self, name: &str) -> Ran {
        until(&format!("{name} to exit"), || self.has_exited(name).then_some(()));
        let status = self.processes.get_mut(name).unwrap().0.wait().unwrap();
        Ran { status: status.code(), stdout: self.desk.read(&format!("{name}.out")), stderr: self.log(name) }
    }

    pub fn detach(&self, line: &str) -> u64 {
        let ran = self.tryst(&format!("run {line} --cluster c.toml --detach"));
        ran.stdout.trim().parse().unwrap_or_else(|_| panic!("{ran:?}"))
    }

    /// Starts a long run with a client that follows it, and returns in mid-run.
    pub fn begin(&mut self, nodes: u32) {
        let line = format!(
            "run m.toml --set n={LONG} --cluster c.toml --nodes {nodes} --placement round-robin --json --trace --out out"
        );
        self.spawn("client", &mut self.command(&line, &[]));
        self.await_new_records();
    }

    /// The bytes of records that the client has written.
    pub fn written(&self) -> u64 {
        self.desk.path("out/records.jsonl").metadata().map_or(0, |file| file.len())
    }

    pub fn await_new_records(&self) {
        let before = self.written();
        until("new records", || (self.written() > before).then_some(()));
    }

    #[track_caller]
    pub fn await_empty_tmp(&self) {
        until("the sockets to go", || (self.desk.path("tmp").read_dir().unwrap().count() == 1).then_some(()));
    }

    /// Waits until a replay has passed the point where the attempt before it ended.
    pub fn await_recovery(&self, count: usize) {
        until("a replay", || (self.log("client").matches("replaying").count() >= count).then_some(()));
        let delivered = self.get("live/runs/1")["mark"].clone();
        until("new output", || (self.get("live/runs/1")["mark"] != delivered).then_some(()));
    }

    /// Each rung of a run waits for processes to be scheduled, so on a crowded machine the run takes many
    /// times as long. The deadline is therefore for the client's next output, and not for its end.
    pub fn await_client(&mut self) -> Ran {
        while !self.has_exited("client") {
            let before = self.written();
            until("the run to go on", || {
                (self.written() != before || self.has_exited("client")).then_some(())
            });
        }
        self.wait("client")
    }

    /// The long run must end as it does in one process. Returns its recoveries and its retries.
    pub fn finish(&mut self) -> (u64, u64) {
        let ran = self.await_client();
        self.assert_same_as_alone(&ran, &format!("m.toml --set n={LONG} --trace"));
        let row = self.await_run(1, "done");
        (ran.summary()["run"]["recoveries"].as_u64().unwrap(), row["retries"].as_u64().unwrap())
    }

    /// Compares a run that had `--json --out out` with the same model in one process.
    pub fn assert_same_as_alone(&self, ran: &Ran, model: &str) {
        self.assert_same_in(&["records.jsonl", "events.jsonl", "timeline.jsonl"], ran, model);
    }

    pub fn assert_same_in(&self, files: &[&str], ran: &Ran, model: &str) {
        let alone = self.tryst(&format!("run {model} --json --out alone"));
        assert_eq!((ran.status, ran.result()), (alone.status, alone.result()), "{model}: {}", ran.stderr);
        for file in files {
            let [own, expected] =
                ["out", "alone"].map(|folder| fs::read(self.desk.path(folder).join(file)).ok());
            assert!(own == expected, "{model}: {file} differs");
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for name in self.processes.keys() {
            let log = self.log(name);
            if std::thread::panicking() {
                let lines = log.lines().rev().take(if name == "etcd" { 2 } else { 25 }).collect::<Vec<_>>();
                lines.iter().rev().for_each(|line| eprintln!("{name}: {line}"));
            } else {
                assert!(!log.contains(KEY) && !log.contains("panicked"), "{name}: {log}");
            }
        }
    }
}
