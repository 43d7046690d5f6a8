//! The calls that the cluster makes to its storage, as a trait, so that tests can put a simulated one behind it.

use anyhow::Result;
use futures_util::future::LocalBoxFuture;

/// The result of a call, once it is done.
pub type Call<'a, T> = LocalBoxFuture<'a, Result<T>>;

/// Named objects, in folders. A call that has failed or was dropped may still take effect.
pub trait Bucket {
    /// Where it is, for messages.
    fn place(&self) -> String;

    /// The most bytes of one object. Longer data is stored as numbered *pieces*.
    fn piece_size(&self) -> usize;

    /// Stores an object durably, and either whole or not at all.
    fn put(&self, name: String, bytes: Vec<u8>) -> Call<'_, ()>;

    /// Reads an object, if it exists.
    fn get(&self, name: String) -> Call<'_, Option<Vec<u8>>>;

    /// The last part of the name of each folder in a folder.
    fn folders(&self, folder: String) -> Call<'_, Vec<String>>;

    /// Deletes all the objects in a folder, at any depth.
    fn remove(&self, folder: String) -> Call<'_, ()>;
}
