//! The solvers' state in a checkpoint.

use anyhow::{Result, ensure};
use tryst_common::model::Model;
use tryst_common::saved::{Pieces, SavedRun};

use super::Metro;

impl Metro {
    pub(crate) fn save(&self, model: &Model, pieces: &mut Pieces) -> Result<()> {
        ensure!(self.user_solvers.is_empty(), "a solver of your own cannot be saved");
        let has_schedule = self.steering.as_ref().is_some_and(|steering| steering.guide.is_none());
        ensure!(!has_schedule, "a run that follows a schedule cannot be saved");
        self.pool.save(pieces)?;
        self.jobs.save(pieces)?;
        self.whole_jobs.save(pieces)?;
        self.exclusion.save(model, pieces)?;
        self.priority.save(model, pieces)
    }

    pub(crate) fn restore(&mut self, model: &Model, saved: &SavedRun) -> Result<()> {
        let pieces = &saved.share.pieces;
        self.iterations = saved.iterations;
        self.events = saved.events;
        self.pool.restore(model, pieces, saved.time)?;
        self.jobs.restore(pieces)?;
        self.whole_jobs.restore(pieces)?;
        self.exclusion.restore(pieces)?;
        self.priority.restore(pieces)
    }
}
