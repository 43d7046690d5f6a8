//! The names of a cluster's keys in etcd, without their common prefix `tryst/NAME/`.

use tryst_runtime::tunnel::MemberId;

use super::transaction::Change;

/// The prefix of the small records, which every process watches.
pub const LIVE: &str = "live/";
/// Holds the leader's id. The revision of etcd that created this key is the leader's term.
pub const LEADER: &str = "live/leader";
/// Holds the number in the name of the cluster's folder in its storage.
pub(crate) const STORAGE_ID: &str = "live/storage-id";
/// Says where the storage is. It exists once a leader has marked that.
pub(crate) const STORAGE_PLACE: &str = "live/storage-place";
/// Each submission writes to this key, and takes etcd's count of those writes as its run's number.
pub(crate) const COUNT: &str = "count";
/// Numbers the clients that read runs, in the same way as [`COUNT`].
pub(crate) const READER_COUNT: &str = "reader-count";

/// Holds a member's record.
pub(crate) fn member(id: MemberId) -> String {
    format!("{LIVE}members/{id}")
}

/// Holds a run's record.
pub(crate) fn run(id: u64) -> String {
    format!("{LIVE}runs/{id}")
}

/// Exists once a client has asked to cancel the run.
pub(crate) fn cancel(run: u64) -> String {
    format!("{LIVE}cancel/{run}")
}

/// Exists once a client has handed the run's whole result to its user.
pub(crate) fn fetched(run: u64) -> String {
    format!("{LIVE}fetched/{run}")
}

/// Exists while the run must not be pruned, even if it has been fetched.
pub(crate) fn kept(run: u64) -> String {
    format!("{LIVE}kept/{run}")
}

/// Holds what is known of a member that has gone without being told to.
pub(crate) fn lost(id: MemberId) -> String {
    format!("{LIVE}lost/{id}")
}

/// The prefix of all [`reader`] keys of a run.
pub(crate) fn readers(run: u64) -> String {
    format!("{LIVE}readers/{run}/")
}

/// Exists while that client is reading the run, and keeps the leader from pruning the run.
pub(crate) fn reader(run: u64, reader: u64) -> String {
    format!("{}{reader}", readers(run))
}

/// The prefix of all pieces of a run's submission and output in format 1, which had them in etcd.
pub(crate) fn data(run: u64) -> String {
    format!("data/{run}/")
}

/// Holds one piece of a submission. The number is padded so that the keys sort in order.
pub(crate) fn submission(run: u64, piece: u64) -> String {
    format!("{}submission/{piece:020}", data(run))
}

/// Holds one piece of a run's output.
pub(crate) fn output(run: u64, piece: u64) -> String {
    format!("{}output/{piece:020}", data(run))
}

/// The changes that remove every key of a run. etcd makes them even when it is full.
pub(crate) fn delete_run(id: u64) -> Vec<Change> {
    vec![
        Change::Delete(run(id)),
        Change::Delete(cancel(id)),
        Change::Delete(fetched(id)),
        Change::Delete(kept(id)),
        Change::DeletePrefix(readers(id)),
        Change::DeletePrefix(data(id)),
    ]
}
