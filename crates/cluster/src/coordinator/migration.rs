//! Moves a run of format 1, whose submission and output are in etcd, to the bucket.

use std::ops::Range;

use tracing::info;

use super::leadership::{Leadership, StaleRecord, WriteResult};
use crate::machine::Machine;
use crate::storage::records::{FORMAT, Run};
use crate::storage::transaction::Change;
use crate::storage::transfer::TransferLimits;
use crate::storage::{keys, objects};

impl<M: Machine> Leadership<'_, M> {
    /// The pieces keep their numbers, so a client that is reading them goes on. They leave etcd in the transaction that
    /// rewrites the record, so a crash at any point leaves the run whole in one of the two formats.
    pub async fn migrate(&self, run: &mut Run) -> WriteResult {
        run.submission_pieces = self.copy(run, keys::submission, objects::submission, 0..u64::MAX).await?;
        self.copy(run, keys::output, objects::output, 0..run.output_pieces).await?;
        run.format = FORMAT;
        self.write_record(run, vec![Change::DeletePrefix(keys::data(run.id))]).await?;
        info!(run = run.id, "moved from etcd to the storage");
        Ok(())
    }

    /// Copies the pieces that etcd has among these, and says how many there were.
    async fn copy(
        &self,
        run: &Run,
        key: fn(u64, u64) -> String,
        name: fn(&Run, u64) -> String,
        mut rest: Range<u64>,
    ) -> Result<u64, StaleRecord> {
        let mut limits = TransferLimits::new(self.daemon.store.config.timeout);
        while !rest.is_empty() {
            let pieces = self.read(key(run.id, rest.start)..key(run.id, rest.end), &mut limits).await;
            if pieces.is_empty() {
                break;
            }
            for piece in pieces {
                self.put_piece(run, &name(run, rest.start), &piece).await?;
                rest.start += 1;
            }
        }
        Ok(rest.start)
    }
}
