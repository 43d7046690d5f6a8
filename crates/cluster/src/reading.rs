//! A client reads a run from etcd: its output as that comes, and its submission.

use std::io;

use anyhow::{Result, ensure};
use tryst_common::hash;

use super::archive::{StoredLine, Unpacker};
use super::client::{Client, NOTICEABLE};
use super::host::{Change, Etcd, Guard, Refusal};
use super::keys;
use super::pace::Pace;
use super::records::Run;
use super::view::View;

/// A reader's number. Its key has no lease, since a client that is paused could not renew one.
pub struct Hold(u64);

/// How far a client has come in a run's output.
#[derive(Default)]
struct Position {
    pieces: u64,
    /// Of those pieces, as in [`Run::output_hash`].
    hash: u64,
    unpacker: Unpacker,
}

impl Position {
    /// Whether the pieces that have been read may be the first of those that the record counts.
    fn fits(&self, run: &Run) -> bool {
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
    /// Keeps the leader from pruning a run, until [`Self::release`].
    pub async fn hold(&self, run: u64) -> Result<Option<Hold>> {
        let enrolled = async {
            let reader = self.persist(async || self.store.etcd.count(keys::READER_COUNT).await).await?;
            let mark = Change::Put(keys::reader(run, reader), Vec::new());
            self.write(Guard::Exists(keys::run(run)), vec![mark]).await?;
            anyhow::Ok(Some(Hold(reader)))
        };
        match enrolled.await {
            // Results can be read from a full etcd, and by a user who may only read.
            Err(error) if error.is::<Refusal>() => Ok(None),
            enrolled => enrolled,
        }
    }

    /// `is_fetched` says that the user has the whole result, so that the leader may prune it.
    /// If etcd fails, the run is only kept for longer.
    pub async fn release(&self, run: u64, hold: Option<Hold>, is_fetched: bool) {
        // Each is a write of its own, since a full etcd refuses the first and takes the second.
        let changes = [
            is_fetched.then(|| Change::Put(keys::fetched(run), Vec::new())),
            hold.map(|Hold(reader)| Change::Delete(keys::reader(run, reader))),
        ];
        for change in changes.into_iter().flatten() {
            self.briefly(self.write(Guard::Exists(keys::run(run)), vec![change])).await;
        }
    }

    /// The run's submission, packed.
    pub async fn submission(&self, id: u64) -> Result<Vec<u8>> {
        let (mut pace, mut pieces) = (Pace::new(self.store.config.timeout), Vec::new());
        loop {
            let rest = keys::submission(id, pieces.len() as u64)..keys::submission(id, u64::MAX);
            let read = async |most, patience| self.store.etcd.values(rest.clone(), most, patience).await;
            let more = self.transfer(&mut pace, read).await?;
            if more.is_empty() {
                return Ok(pieces.concat());
            }
            pieces.extend(more);
        }
    }

    /// Hands over a run's output from its beginning, as it comes, and returns the last record.
    pub async fn follow(
        &self,
        id: u64,
        mut take: impl FnMut(StoredLine) -> io::Result<()>,
        mut note: impl FnMut(&str),
    ) -> Result<Run> {
        let (etcd, timeout) = (&self.store.etcd, self.store.config.timeout);
        let Run { proof, mut recoveries, .. } = self.record(id).await?;
        let (mut position, mut pace) = (Position::default(), Pace::new(timeout));
        let (mut noted, mut is_warned, mut rewound_at) = (None, false, None);
        loop {
            let has_news = |run: &Run| {
                run.output_pieces != position.pieces
                    || run.state.has_ended()
                    || run.recoveries > recoveries
                    || run.warning.is_some() && !is_warned
            };
            let run = self.next_news(id, has_news, &mut noted, &mut note).await?;
            ensure!(run.proof == proof, "run {id} is lost: etcd was restored from an earlier snapshot");
            if std::mem::replace(&mut recoveries, run.recoveries) < run.recoveries {
                note(&format!("replaying run {id}: {}", run.last_fault.as_deref().unwrap_or_default()));
            }
            if let Some(warning) = &run.warning
                && !std::mem::replace(&mut is_warned, true)
                && !run.state.has_ended()
            {
                note(&format!("in run {id}, {warning}"));
            }
            if !self.catch_up(&run, &mut position, &mut pace, &mut take).await? {
                // After etcd has been restored, the replay cuts the same lines into other pieces.
                let is_new_record = rewound_at.replace(run.writes) != Some(run.writes);
                ensure!(is_new_record, "the stored output of run {id} is damaged");
                position.rewind();
                let is_rewritten = self.until(id, |_, now| (now.writes != run.writes).then_some(()));
                etcd.within(timeout, is_rewritten).await.transpose()?;
            } else if run.state.has_ended() {
                return Ok(run);
            }
        }
    }

    /// Returns the run's record once that has news, and says meanwhile what the run waits for.
    async fn next_news(
        &self,
        id: u64,
        has_news: impl Fn(&Run) -> bool,
        noted: &mut Option<String>,
        note: &mut impl FnMut(&str),
    ) -> Result<Run> {
        let waiting = |view: &View, run: &Run| {
            if view.trouble.is_some() { Some("etcd".to_owned()) } else { view.why_waiting(run) }
        };
        loop {
            self.until(id, |view, run| (has_news(run) || waiting(view, run) != *noted).then_some(())).await?;
            let news = self.until(id, |_, run| has_news(run).then(|| run.clone()));
            if let Some(run) = self.store.etcd.within(NOTICEABLE, news).await {
                return run;
            }
            let now = self.until(id, |view, run| Some(waiting(view, run))).await?;
            if let Some(what) = &now
                && now != *noted
            {
                note(&format!("run {id} waits for {what}"));
            }
            *noted = now;
        }
    }

    /// Reads all the pieces that the record counts. Says whether etcd's pieces agree with the record.
    async fn catch_up(
        &self,
        run: &Run,
        position: &mut Position,
        pace: &mut Pace,
        take: &mut impl FnMut(StoredLine) -> io::Result<()>,
    ) -> Result<bool> {
        while position.pieces < run.output_pieces {
            let rest = keys::output(run.id, position.pieces)..keys::output(run.id, run.output_pieces);
            let read = async |most, patience| self.store.etcd.values(rest.clone(), most, patience).await;
            let pieces = self.transfer(pace, read).await?;
            position.pieces += pieces.len() as u64;
            position.hash = pieces.iter().fold(position.hash, hash::named);
            if pieces.is_empty() || !position.fits(run) {
                return Ok(false);
            }
            for piece in &pieces {
                position.unpacker.feed(piece, &mut *take)?;
            }
        }
        Ok(position.fits(run))
    }
}
