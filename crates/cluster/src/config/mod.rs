//! Reads a cluster's TOML file, and the environment variables that override it. No error message shows a
//! secret.

mod items;
mod services;

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use etcd_client::ConnectOptions;
use serde::{Deserialize, Serialize};
use tracing::Level;
use tryst_common::mistake::Location;
use tryst_common::model::is_name;
use tryst_formats::document::Item;
use tryst_formats::source::{Loaded, Source};
use tryst_runtime::checkpoint;
use tryst_runtime::key::Key;
use tryst_runtime::model::{SCRIPT_MEMORY, mebibytes};
use tryst_runtime::replay::RETRIES;

use self::items::{number, secret, section, socket_address, truth, variable};
pub use self::services::{S3, Storage};
use self::services::{read_etcd, read_storage};

/// The fewest characters of a shared key.
const SHORTEST_KEY: usize = 32;

/// Which of the two daemons a member is. Its record in etcd holds this too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// `tryst coordinator`.
    Coordinator,
    /// `tryst node`.
    #[default]
    Node,
}

/// The settings of a member or a client, with defaults filled in.
#[derive(Clone)]
pub struct Config {
    /// The cluster's name, which is part of each of its keys in etcd.
    pub name: String,
    /// Signs submissions and checkpoints, and encrypts traffic. If none is configured, it is the user's own.
    pub key: Key,
    /// How long a member may be silent before it counts as lost.
    pub timeout: Duration,
    /// How long a member gives its runs to end after SIGTERM.
    pub drain: Duration,
    /// The addresses of etcd's members.
    pub endpoints: Vec<String>,
    /// The user, password and certificates for etcd.
    pub etcd: ConnectOptions,
    /// From `[coordinator]` or `[node]`, according to the role that the config was read for.
    pub addresses: Addresses,
    /// Where models, output and checkpoints go.
    pub storage: Storage,
    /// How many faults one run outlives between two checkpoints.
    pub retries: u32,
    /// The time between two checkpoints of a run that names none.
    pub checkpoint_every: Duration,
    /// The limit of wall time for a run that names none.
    pub wall_limit: Option<Duration>,
    /// How many fetched runs the leader keeps.
    pub keep_runs: usize,
    /// How much space all ended runs may take in storage.
    pub keep_bytes: u64,
    /// How many bytes one run may take in storage.
    pub largest_run: u64,
    /// How many runs a node serves at once.
    pub slots: u32,
    /// The cap on the memory of each worker, in bytes.
    pub script_memory: usize,
    /// Whether this member runs a model's Python actors.
    pub is_trusted: bool,
    /// The least severe level that is logged.
    pub log_level: Level,
    /// Whether logs are JSON rather than text.
    pub logs_json: bool,
}

/// A member's name and ports.
#[derive(Clone)]
pub struct Addresses {
    /// Its name in logs and listings. The default is its address.
    pub name: Option<String>,
    /// Where it listens for other members.
    pub bind: SocketAddr,
    /// The host, or host and port, at which others reach it, if that is not `bind`.
    pub advertise: Option<String>,
    /// Where it serves HTTP.
    pub metrics: SocketAddr,
}

impl Config {
    /// The time limit for a call that must leave time to try another endpoint before a lease expires.
    pub(crate) fn short_timeout(&self) -> Duration {
        self.timeout / 4
    }

    /// Reads the file at `path` for a member of this `role`, or for a client if that is `None`.
    pub fn read(path: &Path, role: Option<Role>) -> Loaded<Self> {
        let name = path.to_string_lossy();
        let folder = path.parent().unwrap_or(Path::new(""));
        let file = Source::read(Path::new(""), &name, &Location { file: (*name).into(), line: 0 })?;
        let root = Item::parse(&file).map_err(|mut mistake| {
            // A syntax error quotes its line, which might hold a secret.
            mistake.message.truncate(mistake.message.find(" in `").unwrap_or(usize::MAX));
            mistake
        })?;
        let [cluster, etcd, storage, coordinator, node, log] =
            root.fields("a cluster's config", ["cluster", "etcd", "storage", "coordinator", "node", "log"])?;
        let keys = [
            "name",
            "key_file",
            "timeout",
            "drain",
            "retries",
            "keep_runs",
            "keep_size",
            "largest_run",
            "checkpoint_every",
            "wall_limit",
            "trust",
        ];
        let [
            name,
            key_file,
            timeout,
            drain,
            retries,
            keep_runs,
            keep_size,
            largest_run,
            checkpoint_every,
            wall_limit,
            trust,
        ] = section(cluster, "cluster", keys)?;
        let coordinator = section(coordinator, "coordinator", ["name", "bind", "advertise", "metrics"])?;
        let [node @ .., slots, script_memory] =
            section(node, "node", ["name", "bind", "advertise", "metrics", "slots", "script_memory"])?;
        let [level, format] = section(log, "log", ["level", "format"])?;

        let key = secret(folder, variable("cluster", "key"), key_file)?;
        if let Some((_, item)) = key.as_ref().filter(|(key, _)| key.len() < SHORTEST_KEY) {
            return Err(item.mistake(format!(
                "the key needs at least {SHORTEST_KEY} characters; make one with `openssl rand -hex 32`"
            )));
        }
        let name = match name {
            Some(item) if !is_name(item.text()?) => return Err(item.expected("letters, digits, `_` and `-`")),
            Some(item) => item.text()?.to_owned(),
            None => "default".to_owned(),
        };
        let own = match role {
            Some(Role::Coordinator) => coordinator,
            Some(Role::Node) => node,
            None => Default::default(),
        };
        let (endpoints, etcd) = read_etcd(folder, etcd)?;
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let levels =
            [("error", Level::ERROR), ("warn", Level::WARN), ("info", Level::INFO), ("debug", Level::DEBUG)];
        let addresses = read_addresses(own, key.is_some())?;
        let storage = read_storage(folder, storage)?.unwrap_or_default();
        let key = match key {
            Some((secret, _)) => Key::derive(secret.as_bytes()),
            None => Key::of_user()
                .map_err(|error| root.mistake(format!("{error:#}; set `key_file` in [cluster]")))?,
        };
        let seconds = |item, default| {
            number(item, default, 1..=u32::MAX).map(|seconds| Duration::from_secs(seconds.into()))
        };
        Ok(Self {
            name,
            addresses,
            key,
            storage,
            checkpoint_every: seconds(checkpoint_every, checkpoint::INTERVAL.as_secs() as u32)?,
            wall_limit: wall_limit.map(|item| seconds(Some(item), 0)).transpose()?,
            // etcd grants no lease shorter than 2 seconds.
            timeout: Duration::from_secs(number(timeout, 10, 2..=3600)?.into()),
            drain: Duration::from_secs(number(drain, 20, 0..=86_400)?.into()),
            endpoints,
            etcd,
            retries: number(retries, RETRIES, 0..=1000)?,
            keep_runs: number(keep_runs, 200, 1..=10_000)? as usize,
            keep_bytes: mebibytes(number(keep_size, 16 << 10, 1..=u32::MAX)?) as u64,
            largest_run: mebibytes(number(largest_run, 100 << 10, 1..=u32::MAX)?) as u64,
            slots: number(slots, cores, 1..=1024)?,
            script_memory: mebibytes(number(script_memory, SCRIPT_MEMORY, 1..=u32::MAX)?),
            is_trusted: truth(trust)?,
            log_level: level.map_or(Ok(Level::INFO), |item| item.word(&levels))?,
            logs_json: format.map_or(Ok(false), |item| item.word(&[("text", false), ("json", true)]))?,
        })
    }
}

/// Splits `host`, `host:port` or `[ipv6]:port`. Returns `None` if the address is none of these.
pub(crate) fn split_port(address: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port.parse().ok()?)),
        _ => (address, None),
    };
    let host = host.trim_matches(['[', ']']);
    (!host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c)))
        .then_some((host, port))
}

fn read_addresses([name, bind, advertise, metrics]: [Option<Item>; 4], has_key: bool) -> Loaded<Addresses> {
    let text = |item: &Option<Item>| item.as_ref().map(|item| item.text().map(str::to_owned)).transpose();
    let addresses = Addresses {
        name: text(&name)?,
        bind: socket_address(bind.as_ref())?,
        advertise: text(&advertise)?,
        metrics: socket_address(metrics.as_ref())?,
    };
    // The first setting that makes the member reachable from other machines.
    let mut exposed = bind.as_ref().filter(|_| !addresses.bind.ip().is_loopback());
    if let Some(item) = &advertise {
        let (host, _) =
            split_port(item.text()?).ok_or_else(|| item.expected("a host, or a host and a port"))?;
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        exposed = exposed.or((!is_loopback).then_some(item));
    }
    match (exposed, &bind) {
        (Some(item), _) if !has_key => {
            Err(item.mistake("an address other than loopback needs a shared key; set `key_file` in [cluster], or TRYST_CLUSTER_KEY"))
        }
        (_, Some(item)) if addresses.bind.ip().is_unspecified() && advertise.is_none() => {
            Err(item.mistake("others cannot connect to this address; also set `advertise` to this machine's name or address"))
        }
        _ => Ok(addresses),
    }
}
