//! What the cluster keeps in etcd, and how it is read and written.
//!
//! Start with [`records`], which defines what is stored, and [`view`], each process's copy of it. A
//! [`store::Store`] keeps that copy current. All calls go through the trait [`etcd::Etcd`]; [`connection`]
//! implements it for a real etcd, and is the only module here that does I/O.

pub mod connection;
pub mod etcd;
pub mod keys;
pub mod output;
pub mod records;
pub mod store;
pub mod transaction;
pub(crate) mod transfer;
pub mod view;
