//! What the cluster keeps, and how it is read and written. Small records are in etcd, and all that is large in a bucket.
//!
//! Start with [`records`], which defines what etcd holds, and [`view`], each process's copy of that. A
//! [`store::Store`] keeps the copy current. `objects` says what the bucket holds. All calls go through the traits
//! [`etcd::Etcd`] and [`bucket::Bucket`]. Only [`connection`] and `real_bucket`, which implement them, do I/O.

pub mod bucket;
pub mod connection;
pub mod etcd;
pub mod keys;
pub(crate) mod objects;
pub mod output;
pub(crate) mod real_bucket;
pub mod records;
pub mod store;
pub mod transaction;
pub(crate) mod transfer;
pub mod view;
