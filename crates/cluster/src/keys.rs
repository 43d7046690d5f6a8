//! A cluster's keys in etcd, after `tryst/NAME/`.

use tryst_runtime::seal::MemberId;

/// The small records that every process watches.
pub const LIVE: &str = "live/";
pub const LEADER: &str = "live/leader";
/// etcd counts the writes to it, which numbers the runs.
pub const COUNT: &str = "count";
/// Likewise, it numbers the clients that read runs.
pub const READER_COUNT: &str = "reader-count";

pub fn member(id: MemberId) -> String {
    format!("{LIVE}members/{id}")
}

pub fn run(id: u64) -> String {
    format!("{LIVE}runs/{id}")
}

pub fn cancel(run: u64) -> String {
    format!("{LIVE}cancel/{run}")
}

/// It is there once a client has handed the run's whole result to its user.
pub fn fetched(run: u64) -> String {
    format!("{LIVE}fetched/{run}")
}

/// Each client that is reading the run has a key under it.
pub fn readers(run: u64) -> String {
    format!("{LIVE}readers/{run}/")
}

pub fn reader(run: u64, reader: u64) -> String {
    format!("{}{reader}", readers(run))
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
