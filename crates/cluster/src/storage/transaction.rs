//! A conditional write to etcd, as plain data, and the answers that etcd can give.

/// The id of an etcd lease. The keys attached to a lease are deleted unless it is renewed in time.
pub type Lease = i64;

/// Changes that are made together, or not at all.
#[derive(Clone, Default)]
pub struct Transaction {
    /// If set, the changes are made only while the leader of this term still leads.
    pub term: Option<i64>,
    /// If set, the changes are made only if this holds.
    pub condition: Option<Condition>,
    /// The writes and deletions to make.
    pub changes: Vec<Change>,
}

/// A test of etcd's contents that a transaction depends on.
#[derive(Clone)]
pub enum Condition {
    /// The key has been written exactly this many times. A count of 0 means that it is absent.
    Writes(String, i64),
    /// The key is present.
    Exists(String),
    /// No key has this prefix.
    NoneWithPrefix(String),
}

/// One write or deletion.
#[derive(Clone)]
pub enum Change {
    /// Sets a key to a value.
    Put(String, Vec<u8>),
    /// Sets a key that etcd deletes when the lease ends.
    PutWithLease(String, Vec<u8>, Lease),
    /// Deletes one key.
    Delete(String),
    /// Deletes every key that has this prefix.
    DeletePrefix(String),
}

/// etcd's answer to a [`Transaction`].
#[derive(Clone, Copy, PartialEq)]
pub enum CommitResult {
    /// The changes were made.
    Applied,
    /// Nothing changed, because the condition did not hold.
    ConditionFailed,
    /// Nothing changed, because the transaction's term is over.
    Deposed,
}

/// etcd has answered a call by refusing it. Trying again does not help until etcd's operator acts.
#[derive(Debug)]
pub enum Refusal {
    /// etcd has reached its storage quota.
    Full,
    /// The etcd user lacks permission.
    Denied,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Full => {
                "the store is full: etcd has reached its quota; free space with `tryst delete ID`, \
                 then compact etcd, defragment it and disarm its alarm, as docs/storage.md shows"
            }
            Self::Denied => "permission denied",
        })
    }
}

impl std::error::Error for Refusal {}
