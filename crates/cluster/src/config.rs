//! Reads a cluster's TOML file, and the environment variables that override it. No error message shows a
//! secret.

use std::net::{SocketAddr, ToSocketAddrs};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use etcd_client::{Certificate, ConnectOptions, Identity, TlsOptions};
use serde::{Deserialize, Serialize};
use tracing::Level;
use tryst_common::mistake::Location;
use tryst_common::model::is_name;
use tryst_formats::document::{Data, Item};
use tryst_formats::source::{Loaded, Source};
use tryst_runtime::model::{SCRIPT_MEMORY, mebibytes};
use tryst_runtime::replay::RETRIES;
use tryst_runtime::seal::Key;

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
    /// Signs submissions and frames. If no secret is configured, it is derived from an empty one.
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
    /// How many faults one run outlives.
    pub retries: u32,
    /// How many fetched runs the leader keeps.
    pub keep_runs: usize,
    /// How much space all ended runs may take in etcd.
    pub keep_bytes: u64,
    /// How many bytes one run may take in etcd.
    pub largest_run: u64,
    /// How many runs a node serves at once.
    pub slots: u32,
    /// The cap on the memory of each worker, in bytes.
    pub script_memory: usize,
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

/// A table's items, each replaced by the variable `TRYST_TABLE_KEY` if that is set.
fn section<const N: usize>(table: Option<&Item>, name: &str, keys: [&str; N]) -> Loaded<[Option<Item>; N]> {
    let items = table.map_or(Ok([None; N]), |table| table.fields(&format!("[{name}]"), keys))?;
    Ok(std::array::from_fn(|n| variable(name, keys[n]).or_else(|| items[n].cloned())))
}

/// The variable `TRYST_TABLE_KEY` as an item, unless it is unset or empty.
fn variable(table: &str, key: &str) -> Option<Item> {
    let name = format!("TRYST_{table}_{key}").to_uppercase();
    let text = std::env::var(&name).ok().filter(|text| !text.is_empty())?;
    Some(Item {
        key: key.to_owned(),
        at: Location { file: name.into(), line: 0 },
        data: Data::Plain(text.into()),
    })
}

fn number(item: Option<Item>, default: u32, range: RangeInclusive<u32>) -> Loaded<u32> {
    let Some(item) = item else { return Ok(default) };
    let given = item.plain().and_then(|value| value.as_int().or_else(|| value.as_str()?.trim().parse().ok()));
    let fitting = given.and_then(|given| given.try_into().ok()).filter(|given| range.contains(given));
    fitting.ok_or_else(|| item.expected(&format!("a whole number from {} to {}", range.start(), range.end())))
}

fn socket_address(item: Option<&Item>) -> Loaded<SocketAddr> {
    let Some(item) = item else { return Ok(([127, 0, 0, 1], 0).into()) };
    let found = item.text()?.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    found.ok_or_else(|| item.expected("an address and a port, such as \"127.0.0.1:7400\""))
}

/// Reads the file that `item` names. An error leaves the path out, in case the user wrote the secret itself
/// there.
fn read_named_file(folder: &Path, item: &Item) -> Loaded<String> {
    let path = item
        .plain()
        .and_then(|value| value.as_str())
        .ok_or_else(|| item.mistake(format!("`{}` must be a path", item.key)))?;
    let read = Source::read(folder, path, &item.at).map(|file| file.text);
    read.map_err(|_| {
        item.mistake(format!(
            "`{}` must be the path of a text file that can be read, from the config's folder",
            item.key
        ))
    })
}

/// A secret, and the item to blame if it is wrong. It comes from the variable `direct` or else from `file`,
/// and never from the config's own text.
fn secret(folder: &Path, direct: Option<Item>, file: Option<Item>) -> Loaded<Option<(String, Item)>> {
    let text = match (&direct, &file) {
        (Some(item), _) => item.text()?.to_owned(),
        (_, Some(item)) => read_named_file(folder, item)?,
        _ => return Ok(None),
    };
    Ok(direct.or(file).map(|item| (text.trim().to_owned(), item)))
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
        let [cluster, etcd, coordinator, node, log] =
            root.fields("a cluster's config", ["cluster", "etcd", "coordinator", "node", "log"])?;
        let keys =
            ["name", "key_file", "timeout", "drain", "retries", "keep_runs", "keep_size", "largest_run"];
        let [name, key_file, timeout, drain, retries, keep_runs, keep_size, largest_run] =
            section(cluster, "cluster", keys)?;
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
        Ok(Self {
            name,
            addresses: read_addresses(own, key.is_some())?,
            key: Key::derive(key.map(|(key, _)| key).unwrap_or_default().as_bytes()),
            // etcd grants no lease shorter than 2 seconds.
            timeout: Duration::from_secs(number(timeout, 10, 2..=3600)?.into()),
            drain: Duration::from_secs(number(drain, 20, 0..=86_400)?.into()),
            endpoints,
            etcd,
            retries: number(retries, RETRIES, 0..=1000)?,
            keep_runs: number(keep_runs, 200, 1..=10_000)? as usize,
            keep_bytes: mebibytes(number(keep_size, 1024, 1..=1 << 20)?) as u64,
            largest_run: mebibytes(number(largest_run, 256, 1..=1 << 20)?) as u64,
            slots: number(slots, cores, 1..=1024)?,
            script_memory: mebibytes(number(script_memory, SCRIPT_MEMORY, 1..=u32::MAX)?),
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

/// Reads `[etcd]`, and returns the endpoints and the options to connect with.
fn read_etcd(folder: &Path, table: Option<&Item>) -> Loaded<(Vec<String>, ConnectOptions)> {
    let keys = ["endpoints", "user", "password_file", "ca_file", "cert_file", "key_file"];
    let [endpoints, user, password_file, ca, cert, key] = section(table, "etcd", keys)?;
    let mut options = ConnectOptions::new().with_require_leader(true);
    match (user, secret(folder, variable("etcd", "password"), password_file)?) {
        (Some(user), Some((password, _))) => options = options.with_user(user.text()?, password),
        (Some(item), _) | (_, Some((_, item))) => {
            return Err(
                item.mistake("`user` goes with a password, from `password_file` or TRYST_ETCD_PASSWORD")
            );
        }
        _ => {}
    }
    let tls = ca.as_ref().map(|ca| read_named_file(folder, ca)).transpose()?;
    let tls = tls.map(|pem| TlsOptions::new().ca_certificate(Certificate::from_pem(pem)));
    match (tls, cert, key) {
        (Some(tls), Some(cert), Some(key)) => {
            options = options.with_tls(tls.identity(Identity::from_pem(
                read_named_file(folder, &cert)?,
                read_named_file(folder, &key)?,
            )));
        }
        (_, Some(item), _) | (_, _, Some(item)) => {
            return Err(item.mistake("`cert_file`, `key_file` and `ca_file` go together"));
        }
        (Some(tls), ..) => options = options.with_tls(tls),
        _ => {}
    }
    let Some(item) = endpoints else { return Ok((vec!["127.0.0.1:2379".to_owned()], options)) };
    let texts = if let Data::List(items) = &item.data {
        items.iter().map(Item::text).collect::<Loaded<_>>()?
    } else {
        vec![item.text()?]
    };
    let endpoints: Vec<_> =
        texts.iter().flat_map(|text| text.split([',', ' '])).filter(|text| !text.is_empty()).collect();
    let scheme = if ca.is_some() { "https://" } else { "http://" };
    let is_well_formed = |endpoint: &&str| {
        matches!(split_port(endpoint.trim_start_matches(scheme).trim_end_matches('/')), Some((_, Some(_))))
    };
    if endpoints.is_empty() || !endpoints.iter().all(is_well_formed) {
        return Err(item.mistake(format!("write each endpoint as \"{scheme}host:port\"; https goes with `ca_file`, and a password in `password_file`")));
    }
    Ok((endpoints.into_iter().map(str::to_owned).collect(), options))
}
