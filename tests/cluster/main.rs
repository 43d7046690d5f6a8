//! A standing cluster, on real processes: `cargo test --test cluster`. It needs Linux, and `etcd`,
//! `etcdctl`, `prometheus`, `promtool`, `openssl`, `weed`, `curl` and `pgrep`. `faults` and `buckets` also need root,
//! `ip`, `tc` and `nft`.

mod buckets;
mod checkpoints;
#[allow(dead_code, reason = "it is shared with the other suite")]
#[path = "../suite/desk.rs"]
mod desk;
mod faults;
mod hosts;
mod monitoring;
mod operating;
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
