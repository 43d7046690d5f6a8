//! A cluster's keys in etcd, after `tryst/NAME/`.

use tryst_common::seal::MemberId;

/// The small records that every process watches.
pub const LIVE: &str = "live/";
pub const LEADER: &str = "live/leader";
/// etcd counts the writes to it, which numbers the runs.
pub const COUNT: &str = "count";

pub fn member(id: MemberId) -> String {
    format!("{LIVE}members/{id}")
}

pub fn run(id: u64) -> String {
    format!("{LIVE}runs/{id}")
}

pub fn cancel(run: u64) -> String {
    format!("{LIVE}cancel/{run}")
}

/// A run's submission and output are under it, in numbered pieces.
pub fn data(run: u64) -> String {
    format!("data/{run}/")
}

pub fn submission(run: u64, piece: u64) -> String {
    format!("{}submission/{piece:020}", data(run))
}

pub fn output(run: u64, piece: u64) -> String {
    format!("{}output/{piece:020}", data(run))
}
