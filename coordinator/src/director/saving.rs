//! The director's part in checkpoints: it halts the run between two model times, gathers the nodes' states, and
//! starts a run from such a state.

use std::mem::take;

use tryst_common::model::NodeId;
use tryst_common::results::End;
use tryst_common::rungs::{Instant, earliest};
use tryst_common::saved::{SavedRun, SavedShare};
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::wire::Message;

use super::Director;

/// A point between two model times, at which the run waits for [`Director::resume`] or [`Director::end_early`].
pub struct Reached {
    /// The last time at which anything has happened.
    pub time: Ticks,
    /// Whether this is the point at which the setup has the run pause.
    pub is_pause: bool,
    /// The run's state, or why it cannot be saved here.
    pub state: Result<SavedRun, String>,
}

#[derive(Default)]
pub(super) struct Saving {
    /// The last time before the pause that the user has asked for.
    pause_after: Option<Ticks>,
    /// The last time before the next checkpoint, once that is planned.
    save_after: Option<Ticks>,
    is_requested: bool,
    stage: Stage,
    /// Why the state that the run was to start from could not be loaded.
    refusal: Option<String>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Running,
    /// The nodes are loading a saved run.
    Restoring,
    /// The nodes have been asked for their shares. These have come so far.
    Gathering(Result<SavedShare, String>),
    Reached(Box<Reached>),
}

impl Saving {
    pub fn new(setup: &Setup) -> Self {
        let start = setup.saved.as_ref().map_or(0, |saved| saved.time);
        Self { pause_after: setup.pause_after.map(|time| time.max(start)), ..Self::default() }
    }

    /// Notes why the run cannot go on from its saved state.
    pub fn refuse(&mut self, why: String) {
        self.refusal.get_or_insert(why);
    }

    pub fn awaits_answers(&self) -> bool {
        matches!(self.stage, Stage::Restoring | Stage::Gathering(_))
    }

    pub fn is_answered_by(&self, message: &Message) -> bool {
        matches!(
            (&self.stage, message),
            (Stage::Restoring, Message::Restored(_)) | (Stage::Gathering(_), Message::Saved(_))
        )
    }

    /// The first time that must wait.
    fn horizon(&self) -> Ticks {
        let last = self.pause_after.into_iter().chain(self.save_after).min();
        last.map_or(Ticks::MAX, |last| last.saturating_add(1))
    }
}

impl Director {
    /// Has the run halt as soon as all work at the times that it has begun is done.
    pub fn save_soon(&mut self) {
        self.saving.is_requested = matches!(self.saving.stage, Stage::Running | Stage::Restoring);
    }

    /// Whether the run has halted for a checkpoint.
    pub fn is_saving(&self) -> bool {
        matches!(self.saving.stage, Stage::Gathering(_) | Stage::Reached(_))
    }

    /// Takes the point at which the run has halted, once the nodes have answered. Deliver the output first.
    #[inline]
    pub fn take_reached(&mut self) -> Option<Box<Reached>> {
        if !matches!(self.saving.stage, Stage::Reached(_)) {
            return None;
        }
        let Stage::Reached(mut reached) = take(&mut self.saving.stage) else { return None };
        if let Ok(state) = &mut reached.state {
            state.output_hash = self.output.hash();
            state.monitor = self.output.checker.as_ref().map_or(Vec::new(), |checker| checker.save());
        }
        self.saving.save_after = None;
        self.saving.is_requested = false;
        Some(reached)
    }

    /// Ends a run that has halted. At the user's pause its figures reach up to that time.
    pub fn end_early(&mut self, end: End) {
        let pause = self.saving.pause_after.filter(|_| end == End::Paused);
        self.close(end, pause.unwrap_or(self.ladder.instant.time));
    }

    /// Why the run could not go on from its setup's saved state. It is then over, and must start without that.
    pub fn refusal_to_restore(&self) -> Option<&str> {
        self.saving.refusal.as_deref()
    }

    /// The first time that the next rung may not reach.
    #[inline]
    pub(super) fn horizon(&self) -> Ticks {
        self.ladder.model.horizon().min(self.saving.horizon())
    }

    /// At quiescence: fixes the time of a checkpoint that has been asked for.
    #[inline]
    pub(super) fn plan_pause(&mut self) {
        if self.saving.is_requested && self.is_paused() {
            self.saving.is_requested = false;
            let latest =
                self.windows.as_ref().map_or(self.ladder.instant.time, |windows| windows.latest_time());
            // Islands that are catching up with a known end are done soon.
            if !self.windows.as_ref().is_some_and(|windows| windows.knows_end()) {
                self.saving.save_after.get_or_insert(latest);
            }
        }
        if let Some(windows) = &mut self.windows {
            windows.pause_before(self.saving.horizon());
        }
    }

    fn await_every_node(&mut self) {
        self.awaited = (0..self.has_closed.len() as NodeId).collect();
    }

    pub(super) fn ask_for_shares(&mut self) {
        let mut own = SavedShare::default();
        own.totals.extend(self.level_totals.by_name.iter().map(|(name, total)| (name.clone(), *total)));
        if let Err(error) = self.ladder.save(&mut own.pieces) {
            return self.reach(Err(error.to_string()));
        }
        self.saving.stage = Stage::Gathering(Ok(own));
        self.await_every_node();
        self.outbox.extend(self.awaited.iter().map(|&node| (node, Message::Save)));
    }

    pub(super) fn take_share(&mut self, node: NodeId, share: Result<Box<SavedShare>, String>) {
        self.awaited.retain(|&other| other != node);
        let Stage::Gathering(mut gathered) = take(&mut self.saving.stage) else { return };
        match (&mut gathered, share) {
            (Ok(all), Ok(share)) => all.join(*share),
            (Ok(_), Err(why)) => gathered = Err(why),
            (Err(_), _) => {}
        }
        if self.is_paused() {
            self.reach(gathered);
        } else {
            self.saving.stage = Stage::Gathering(gathered);
        }
    }

    fn reach(&mut self, share: Result<SavedShare, String>) {
        let time = self.ladder.instant.time;
        let next_work = match &self.windows {
            Some(windows) => Some(windows.watermark().time),
            None => earliest(self.pending.all().wake, self.ladder.wake()),
        };
        let is_pause = self.saving.pause_after.is_some_and(|last| next_work.is_none_or(|next| next > last));
        let state = share.map(|share| SavedRun {
            time,
            edits: self.ladder.edits.clone(),
            iterations: self.iterations(),
            events: self.events(),
            share,
            ..SavedRun::default()
        });
        self.saving.stage = Stage::Reached(Box::new(Reached { time, is_pause, state }));
    }

    /// Loads the director's part of a saved run, and waits for the nodes to load theirs.
    pub(super) fn restore(&mut self, setup: &Setup, saved: &SavedRun) {
        self.output.go_on_from(saved.output_hash, saved.iterations);
        if setup.nodes > 1 {
            self.level_totals.by_name.extend(saved.share.totals.iter().cloned());
        }
        if self.windows.is_some() {
            self.ladder.instant = Instant::at(saved.time);
            self.island_iterations.iterations = saved.iterations;
            self.island_iterations.events = saved.events;
        } else if let Err(error) = self.ladder.restore(saved, setup.edits_of(saved)) {
            self.saving.refuse(error.to_string());
        }
        self.saving.stage = Stage::Restoring;
        self.await_every_node();
    }

    pub(super) fn take_restored(&mut self, node: NodeId, result: Result<(), String>) {
        self.awaited.retain(|&other| other != node);
        if let Err(why) = result {
            self.saving.refuse(why);
        }
        if !self.is_paused() {
            return;
        }
        self.saving.stage = Stage::Running;
        if self.saving.refusal.is_some() {
            // The nodes know nothing of the schedulers, so they get none of the ladder's last reports.
            self.end = Some(End::Interrupted);
            let close = || Message::Close {
                time: self.ladder.instant.time,
                end: End::Interrupted,
                decisions: Vec::new(),
            };
            self.outbox.extend((0..self.has_closed.len() as NodeId).map(|node| (node, close())));
        } else {
            self.start();
        }
    }
}
