//! A standing cluster, on real processes: `cargo test --test cluster`. It needs Linux, and `etcd`,
//! `etcdctl`, `prometheus`, `promtool`, `openssl`, `curl` and `pgrep`. `faults` also needs root,
//! `ip`, `tc` and `nft`.

#[allow(dead_code, reason = "it is shared with the other suite")]
#[path = "../suite/desk.rs"]
mod desk;
mod faults;
mod hosts;
mod monitoring;
mod outages;
mod recovery;
mod rig;
mod runs;
mod security;
mod soak;
mod storage;
mod sweeps;
mod usage;
mod wire;
