//! Connects a subcommand to a cluster.

use std::io;
use std::path::Path;

use anyhow::Result;
use tryst_cluster::client::{BadRequest, Client};
use tryst_cluster::config::Config;
use tryst_cluster::storage::connection::EtcdConnection;
use tryst_runtime::sockets::runtime;

use crate::cli::status::Status;

/// Connects to the cluster that a config file describes, does the work, and turns an error into a status.
pub fn with_client(
    config: &Path,
    work: impl AsyncFnOnce(&Client<EtcdConnection>) -> Result<Status>,
) -> Status {
    let connect = |config| {
        let runtime = runtime()?;
        let result = runtime.block_on(Client::with(EtcdConnection::store(config), work));
        // Do not wait for a DNS lookup that may still be under way.
        runtime.shutdown_background();
        result
    };
    match Config::read(config, None).map(connect) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) if error.is::<BadRequest>() => Status::BadInput.because(error),
        Ok(Err(error)) if error.is::<io::Error>() => Status::of_output(error),
        Ok(Err(error)) => Status::ClusterFailed.because(error),
        Err(mistake) => Status::BadInput.because(mistake),
    }
}
