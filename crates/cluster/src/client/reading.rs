//! A client's reading of a run: its output as that is stored, and its submission.

use std::io;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use tryst_common::hash;
use tryst_common::text::brief;

use super::{Client, NOTICEABLE_WAIT};
use crate::storage::etcd::Etcd;
use crate::storage::output::{StoredLine, Unpacker};
use crate::storage::records::Run;
use crate::storage::store::PAUSE_AFTER_ERROR;
use crate::storage::transaction::{Change, Condition, Refusal};
use crate::storage::transfer::TransferLimits;
use crate::storage::view::View;
use crate::storage::{keys, objects};

/// The number under which a client has registered as a run's reader. The reader's key has no lease, since a
/// paused client could not renew one.
pub struct ReaderId(u64);

/// The part of a run that a piece belongs to.
#[derive(Clone, Copy)]
enum Part {
    Submission,
    Output,
}

/// How far a client has come in a run's output.
#[derive(Default)]
struct Position {
    /// How many pieces it has read.
    pieces: u64,
    /// The hash of those pieces, to compare with [`Run::output_hash`].
    hash: u64,
    unpacker: Unpacker,
}

impl Position {
    /// Whether the pieces read so far can be the first of those that the record counts.
    fn agrees_with(&self, run: &Run) -> bool {
        let has_same_hash = run.output_hash.is_none_or(|hash| hash == self.hash);
        self.pieces < run.output_pieces || self.pieces == run.output_pieces && has_same_hash
    }

    fn rewind(&mut self) {
        self.pieces = 0;
        self.hash = 0;
        self.unpacker.rewind();
    }
}

impl<E: Etcd> Client<E> {
    /// Keeps the leader from pruning a run until [`Self::unregister_reader`]. Returns `None` if etcd refuses
    /// the write.
    pub async fn register_reader(&self, run: u64) -> Result<Option<ReaderId>> {
        let registered = async {
            let reader = self.retry(async || self.store.etcd.count(keys::READER_COUNT).await).await?;
            let key = Change::Put(keys::reader(run, reader), Vec::new());
            self.write(Condition::Exists(keys::run(run)), vec![key]).await?;
            anyhow::Ok(Some(ReaderId(reader)))
        };
        match registered.await {
            // Reading must still work if etcd is full, or the etcd user may not write.
            Err(error) if error.is::<Refusal>() => Ok(None),
            registered => registered,
        }
    }

    /// Lets the leader prune the run again. `is_fetched` says that the user has the whole result, without
    /// which the run stays protected. Errors are ignored, since their only effect is that the run is kept
    /// longer.
    pub async fn unregister_reader(&self, run: u64, reader: Option<ReaderId>, is_fetched: bool) {
        // These are two transactions, because a full etcd refuses the put but accepts the deletion.
        let changes = [
            is_fetched.then(|| Change::Put(keys::fetched(run), Vec::new())),
            reader.map(|ReaderId(reader)| Change::Delete(keys::reader(run, reader))),
        ];
        for change in changes.into_iter().flatten() {
            self.best_effort(self.write(Condition::Exists(keys::run(run)), vec![change])).await;
        }
    }

    /// Reads the run's submission, still packed.
    pub async fn submission(&self, id: u64) -> Result<Vec<u8>> {
        let mut limits = TransferLimits::new(self.store.config.timeout);
        let mut run = self.record(id).await?;
        let mut pieces = Vec::new();
        loop {
            let count = if run.is_in_bucket() { run.submission_pieces } else { u64::MAX };
            let more = self
                .read_pieces(&run, Part::Submission, pieces.len() as u64..count, &mut limits, &mut |_| {})
                .await?;
            let is_last = more.is_empty();
            pieces.extend(more);
            let format = run.format;
            run = self.record(id).await?;
            if is_last && run.format == format {
                return Ok(pieces.concat());
            }
        }
    }

    /// Reads the first of these pieces, with retries. It waits out an outage of the storage as it does one of etcd, and for as
    /// long as the leader waits for the storage too.
    async fn read_pieces(
        &self,
        run: &Run,
        part: Part,
        numbers: Range<u64>,
        limits: &mut TransferLimits,
        note: &mut impl FnMut(&str),
    ) -> Result<Vec<Vec<u8>>> {
        let store = &self.store;
        if !run.is_in_bucket() {
            let key = match part {
                Part::Submission => keys::submission,
                Part::Output => keys::output,
            };
            let keys = key(run.id, numbers.start)..key(run.id, numbers.end);
            return self
                .retry_transfer(limits, async |most, time_limit| {
                    store.etcd.values(keys.clone(), most, time_limit).await
                })
                .await;
        }
        let name = |piece| match part {
            Part::Submission => objects::submission(run, piece),
            Part::Output => objects::output(run, piece),
        };
        let read = async |most, time_limit| store.get_pieces(name, numbers.clone(), most, time_limit).await;
        let (mut began, mut has_told) = (store.etcd.uptime(), false);
        loop {
            let error = match self.retry_transfer(limits, read).await {
                Ok(pieces) => return Ok(pieces),
                Err(error) => error,
            };
            if store.view.borrow().storage_problem().is_some() {
                began = store.etcd.uptime();
            }
            if store.etcd.uptime() - began >= self.longest_outage() {
                return Err(anyhow!("{error:#}"));
            }
            if !std::mem::replace(&mut has_told, true) {
                note(&format!("waiting for {error:#}"));
            }
            store.etcd.sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    /// Hands each line of a run's output to `take`, from the beginning and as it is stored. Returns the run's
    /// final record. `note` gets messages for the user about waits, replays and warnings.
    pub async fn follow(
        &self,
        id: u64,
        mut take: impl FnMut(StoredLine) -> io::Result<()>,
        mut note: impl FnMut(&str),
    ) -> Result<Run> {
        let timeout = self.store.config.timeout;
        let Run { proof, mut recoveries, .. } = self.record(id).await?;
        let mut position = Position::default();
        let mut limits = TransferLimits::new(timeout);
        let mut reported_wait = None;
        let mut told_warning = None;
        // The record's count of writes when the pieces last disagreed with it.
        let mut rewound_at = None;
        loop {
            let has_changed = |run: &Run| {
                run.output_pieces != position.pieces
                    || run.state.has_ended()
                    || run.recoveries > recoveries
                    || run.warning != told_warning
            };
            let run = self.next_change(id, has_changed, &mut reported_wait, &mut note).await?;
            ensure!(run.proof == proof, "run {id} is lost: etcd was restored from an earlier snapshot");
            if std::mem::replace(&mut recoveries, run.recoveries) < run.recoveries {
                let start = run
                    .checkpoints
                    .first()
                    .map(|newest| format!(" from time {}", brief(newest.time)))
                    .unwrap_or_default();
                note(&format!(
                    "replaying run {id}{start}: {}",
                    run.last_fault.as_deref().unwrap_or_default()
                ));
            }
            if let Some(warning) = &run.warning
                && run.warning != told_warning
                && !run.state.has_ended()
            {
                note(&format!("in run {id}, {warning}"));
            }
            told_warning.clone_from(&run.warning);
            if !self.catch_up(&run, &mut position, &mut limits, &mut take, &mut note).await? {
                // After etcd has been restored from a snapshot, the replay cuts the same lines into other
                // pieces, so read again from the first. If the same record disagrees twice, the output really
                // is damaged.
                let is_new_record = rewound_at.replace(run.writes) != Some(run.writes);
                ensure!(is_new_record, "the stored output of run {id} is damaged or missing");
                position.rewind();
                let is_rewritten = self.wait_for_run(id, |_, now| (now.writes != run.writes).then_some(()));
                self.store.etcd.within(timeout, is_rewritten).await.transpose()?;
            } else if run.state.has_ended() {
                return Ok(run);
            }
        }
    }

    /// Waits until `has_changed` is true of the run's record, and returns that. Meanwhile it tells `note`
    /// what the run waits for, each time that differs from `reported_wait`.
    async fn next_change(
        &self,
        id: u64,
        has_changed: impl Fn(&Run) -> bool,
        reported_wait: &mut Option<String>,
        note: &mut impl FnMut(&str),
    ) -> Result<Run> {
        let waiting = |view: &View, run: &Run| {
            if view.etcd_error.is_some() { Some("etcd".to_owned()) } else { view.why_waiting(run) }
        };
        loop {
            self.wait_for_run(id, |view, run| {
                (has_changed(run) || waiting(view, run) != *reported_wait).then_some(())
            })
            .await?;
            let changed = self.wait_for_run(id, |_, run| has_changed(run).then(|| run.clone()));
            if let Some(run) = self.store.etcd.within(NOTICEABLE_WAIT, changed).await {
                return run;
            }
            let now = self.wait_for_run(id, |view, run| Some(waiting(view, run))).await?;
            if let Some(what) = &now
                && now != *reported_wait
            {
                note(&format!("run {id} waits for {what}"));
            }
            *reported_wait = now;
        }
    }

    /// Reads all the pieces that the record counts. Returns `false` if the stored pieces disagree with the
    /// record.
    async fn catch_up(
        &self,
        run: &Run,
        position: &mut Position,
        limits: &mut TransferLimits,
        take: &mut impl FnMut(StoredLine) -> io::Result<()>,
        note: &mut impl FnMut(&str),
    ) -> Result<bool> {
        while position.pieces < run.output_pieces {
            let pieces =
                self.read_pieces(run, Part::Output, position.pieces..run.output_pieces, limits, note).await?;
            position.pieces += pieces.len() as u64;
            position.hash = pieces.iter().fold(position.hash, hash::named);
            if pieces.is_empty() || !position.agrees_with(run) {
                return Ok(false);
            }
            for piece in &pieces {
                position.unpacker.feed(piece, &mut *take)?;
            }
        }
        Ok(position.agrees_with(run))
    }
}
