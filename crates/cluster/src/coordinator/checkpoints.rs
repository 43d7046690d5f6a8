//! The leader's storing and loading of a run's checkpoints.

use tracing::{info, warn};
use tryst_runtime::checkpoint_file::Stored;

use super::leadership::{Leadership, StaleRecord, WriteResult};
use crate::clock::Clock;
use crate::delivery::CheckpointPiece;
use crate::machine::Machine;
use crate::storage::objects;
use crate::storage::records::{Run, StoredCheckpoint};

/// How many checkpoints a run keeps: the newest, and one for when that is damaged.
const KEPT: usize = 2;

impl<M: Machine> Leadership<'_, M> {
    /// Stores the next piece of the checkpoint that is `under_way`. After the last, the run's record names it.
    pub async fn add_to_checkpoint(
        &self,
        run: &mut Run,
        under_way: &mut Option<StoredCheckpoint>,
        piece: CheckpointPiece,
    ) -> WriteResult {
        let name = format!("{:012}-{:012}", self.term, run.writes);
        let mut checkpoint =
            under_way.take().unwrap_or(StoredCheckpoint { name, ..StoredCheckpoint::default() });
        self.put_piece(run, &objects::checkpoint(run, &checkpoint, checkpoint.pieces), &piece.bytes).await?;
        checkpoint.pieces += 1;
        checkpoint.bytes += piece.bytes.len() as u64;
        let Some(time) = piece.completes else {
            *under_way = Some(checkpoint);
            return Ok(());
        };
        run.checkpoints
            .insert(0, StoredCheckpoint { time, date: self.daemon.store.etcd.date(), ..checkpoint });
        run.checkpoints.truncate(KEPT);
        run.retries = 0;
        self.save(run, &[]).await?;
        self.daemon.metrics.add("checkpoints_total", &[], 1.0);
        info!(run = run.id, time, bytes = run.checkpoints[0].bytes, "stored a checkpoint");
        self.remove_old_checkpoints(run).await;
        Ok(())
    }

    /// What this fails to remove goes at the next checkpoint, or with the run.
    async fn remove_old_checkpoints(&self, run: &Run) {
        let (store, folder) = (&self.daemon.store, objects::checkpoints(run));
        for name in store.folders(&folder).await.unwrap_or_default() {
            // A later name belongs to a leader that has replaced this one meanwhile.
            if name < run.checkpoints[0].name && run.checkpoints.iter().all(|kept| kept.name != name) {
                store.remove_folder(&format!("{folder}/{name}")).await.ok();
            }
        }
    }

    /// Reads the newest checkpoint that is whole and is this run's. The record forgets any newer one.
    pub async fn load_checkpoint(&self, run: &mut Run) -> Result<Option<Vec<u8>>, StaleRecord> {
        while let Some(newest) = run.checkpoints.first() {
            let bytes =
                self.get_all(run, |piece| objects::checkpoint(run, newest, piece), newest.pieces).await?;
            match Stored::<String>::read(bytes) {
                Ok(stored)
                    if stored.header.about == run.proof
                        && stored.is_sealed_by(&self.daemon.store.config.key) =>
                {
                    return Ok(Some(stored.into_bytes()));
                }
                other => {
                    let why =
                        other.err().map_or("it is not this run's".to_owned(), |error| format!("{error:#}"));
                    warn!(run = run.id, why, "cannot use a checkpoint");
                    run.warning =
                        Some(format!("the checkpoint at time {} was passed over, since {why}", newest.time));
                }
            }
            run.checkpoints.remove(0);
        }
        Ok(None)
    }
}
