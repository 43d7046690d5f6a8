//! A standing cluster, on real processes: `cargo test --test cluster`. It needs Linux, and `etcd`,
//! `etcdctl`, `prometheus`, `promtool`, `openssl`, `curl` and `pgrep`.

#[allow(dead_code, reason = "it is shared with the other suite")]
#[path = "../suite/desk.rs"]
mod desk;
mod monitoring;
mod recovery;
mod rig;
mod runs;
mod security;
mod wire;
