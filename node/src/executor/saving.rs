//! Saves a node's processes with their bodies, and restores them.
//!
//! A script is saved as it stands. A future cannot be, so it is unwound to where its kind saves its state, and comes
//! back to its wait from there. A restored future does the same, after setting itself up as at the start of a run.

use std::mem::take;
use std::task::{Context, Poll, Waker};

use anyhow::{Context as _, Result, bail, ensure};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tryst_common::model::{Behaviour, NodeId};
use tryst_common::saved::{Pieces, Reader, SavedRun, SavedShare, Subject, Writer};
use tryst_common::setup::Setup;

use super::bodies::catch_panic;
use super::{Executor, Starter};
use crate::api::process::Coroutine;
use crate::api::tasks::TaskSet;
use crate::kernel::{MAIN, Pass, Pid, Serial};
use crate::memory::memory_in_use;
use crate::script::Returned;

/// What a process's body is.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Body {
    /// It is inside a composite that has not fired yet.
    Unstarted,
    Ended,
    Future,
    RunningScript,
    /// A running script that the explorer keeps apart from the pieces.
    ShelvedScript,
    FiringScript,
    /// A script that has ended, and is kept for its `finish`.
    ReturnedScript,
}

fn poll(coroutine: &mut Coroutine) -> Poll<Result<()>> {
    let poll = || coroutine.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    catch_panic(poll).unwrap_or_else(|error| Poll::Ready(Err(error)))
}

impl Executor {
    /// Saves the node's share of the run. Every process must wait for something that only time can bring.
    pub fn save(&mut self) -> Result<SavedShare> {
        self.check_saveable()?;
        self.save_unchecked()
    }

    pub(super) fn save_unchecked(&mut self) -> Result<SavedShare> {
        let numbering = self.kernel.borrow().begin_numbering(None);
        let sleeps = self.kernel.borrow().sleeps();
        let mut pieces = Pieces::default();
        for (pid, sleep) in (0..).zip(sleeps) {
            let actor = self.kernel.borrow().actor_of(pid);
            pieces.write(Subject::Process, [actor; 2], |writer| {
                self.kernel.borrow().save_statistics(pid, &numbering, writer)?;
                self.save_body(pid, writer)?;
                self.kernel.borrow().save_process(pid, sleep, writer)
            })?;
        }
        for (subject, errors) in
            [(Subject::Warning, &self.warnings), (Subject::FinishError, &self.finish_errors)]
        {
            errors.iter().try_for_each(|(actor, error)| pieces.add(subject, *actor, error))?;
        }
        self.kernel.borrow().save_rest(pieces)
    }

    /// Refuses before any body is unwound, since one that does not expect that would end.
    fn check_saveable(&self) -> Result<()> {
        let has_room = memory_in_use().is_none_or(|used| used <= self.memory_cap / 3 * 2);
        ensure!(has_room, "the run has two thirds of the memory that it may take; raise `--script-memory`");
        let kernel = self.kernel.borrow();
        let model = kernel.model();
        let unsaved: Vec<_> = model.groups.iter().map(|group| self.registry.unsaved(group)).collect();
        for pid in (0..self.bodies.count())
            .filter(|&pid| kernel.is_under_way(pid) || self.bodies.returned_scripts.contains_key(&pid))
        {
            if let Some(what) = &unsaved[model.actor(kernel.actor_of(pid)).group as usize] {
                bail!("{what} does not save its state");
            }
        }
        if let Some(&pid) = self.kernel.finish_handlers.borrow().keys().find(|&&pid| kernel.is_finished(pid))
        {
            bail!(
                "`{}` has ended, and has left a handler with `on_finish`",
                model.name(kernel.actor_of(pid))
            );
        }
        ensure!(
            self.kernel.unsaved.get() == 0,
            "an actor in Rust is in a wait from which it cannot be resumed"
        );
        Ok(())
    }

    fn save_body(&mut self, pid: Pid, writer: &mut Writer) -> Result<()> {
        let has_future = self.bodies.coroutines[pid as usize].is_some();
        let has_returned = self.bodies.returned_scripts.contains_key(&pid);
        let is_finished = self.kernel.borrow().is_finished(pid);
        let body = match (self.bodies.running_script(pid).is_some(), has_returned) {
            _ if !is_finished && !self.kernel.borrow().is_under_way(pid) => Body::Unstarted,
            _ if self.is_shelved(pid) => Body::ShelvedScript,
            (true, _) => Body::RunningScript,
            (_, true) if has_future => Body::FiringScript,
            (_, true) => Body::ReturnedScript,
            _ if is_finished => Body::Ended,
            _ => Body::Future,
        };
        writer.put(&body)?;
        let model = self.kernel.borrow().model().clone();
        if !matches!(body, Body::Unstarted | Body::ShelvedScript)
            && let Some((running, interpreter)) = self.bodies.script(pid).zip(self.interpreter.as_mut())
            && let Behaviour::Script(script) = &model.group_of(self.kernel.borrow().actor_of(pid)).behaviour
        {
            interpreter.save(&**running, script, writer)?;
        }
        if matches!(body, Body::Future | Body::FiringScript) {
            self.unwind(pid)?;
            writer.put(&self.kernel.states.take())?;
        }
        Ok(())
    }

    /// Has a process's future save its state and come back to its wait. If it does not, the run cannot go on.
    pub(super) fn unwind(&mut self, pid: Pid) -> Result<()> {
        let before = self.kernel.borrow_mut().begin_resuming(pid);
        self.kernel.borrow_mut().set_pass(Pass::Unwinding);
        let step = self.bodies.coroutines[pid as usize].as_mut().map_or(Poll::Pending, poll);
        let mut kernel = self.kernel.borrow_mut();
        let is_undisturbed = kernel.end_resuming(pid, before);
        let is_script = self.bodies.returned_scripts.contains_key(&pid);
        let tasks = kernel.driven_tasks(pid).filter(|_| !is_script).map_or(1, |tasks| tasks.len());
        let problem = match step {
            Poll::Ready(Err(error)) => format!("it failed: {error:#}"),
            Poll::Ready(Ok(())) => "it ended".to_owned(),
            Poll::Pending if self.kernel.states.borrow().len() != tasks => {
                "it did not call `Actor::save`".to_owned()
            }
            Poll::Pending if !is_undisturbed => {
                "it changed a statistic on its way back to its wait".to_owned()
            }
            Poll::Pending => return Ok(()),
        };
        let name = kernel.model().name(kernel.actor_of(pid));
        drop(kernel);
        let reason =
            format!("the kind of `{name}` is declared with `saves_state()`, but at a checkpoint {problem}");
        self.abort(reason.clone());
        bail!(reason)
    }

    /// Loads the node's share of a saved run, in place of starting its processes.
    pub(super) fn restore(&mut self, setup: &Setup, saved: &SavedRun, node: NodeId) -> Result<()> {
        self.kernel.borrow_mut().restore_shape(setup, saved);
        let numbering =
            self.kernel.borrow().begin_numbering(saved.has_fresh_streams.then_some(setup.model.seed));
        let pieces = &saved.share.pieces;
        // Bodies start in the order of their processes, as they do at time 0.
        let mut readers = vec![None; self.make_room().len()];
        for (actor, reader) in pieces.about(Subject::Process) {
            let pid =
                self.kernel.borrow().find_process(actor).context("a saved actor is not in the model")?;
            readers[pid as usize] = Some(reader);
        }
        let mut starter = Starter::new(&self.kernel);
        for (pid, reader) in (0..).zip(readers) {
            let reader = &mut reader.context("an actor has not been saved")?;
            let statistics = self.kernel.borrow_mut().name_statistics(pid, &numbering, reader)?;
            let tasks = self.restore_body(pid, &mut starter, reader)?;
            self.kernel.borrow_mut().restore_process(pid, statistics, reader)?;
            self.keep_unfinished(pid, tasks)?;
        }
        pieces.each(Subject::Warning, |actor, error| self.warnings.push((actor, error)))?;
        pieces.each(Subject::FinishError, |actor, error| self.finish_errors.push((actor, error)))?;
        self.kernel.borrow_mut().restore_rest(&saved.share, node == 0)
    }

    /// Gives the futures of a Rust actor's tasks, of which some may have ended before the checkpoint.
    fn restore_body(
        &mut self,
        pid: Pid,
        starter: &mut Starter,
        reader: &mut Reader,
    ) -> Result<FxHashMap<Serial, Coroutine>> {
        let body = reader.get()?;
        let actor = self.kernel.borrow().actor_of(pid);
        match (body, &starter.model.group_of(actor).behaviour) {
            (Body::Ended | Body::ShelvedScript, _) => {}
            (Body::Unstarted, _) => self.start_process(pid, starter)?,
            (Body::Future, _) => {
                self.start_process(pid, starter)?;
                let main =
                    self.bodies.coroutines[pid as usize].take().context("a script was saved as a future")?;
                return self.resume_futures(pid, main, reader);
            }
            (_, Behaviour::Script(script)) => {
                let script = self.interpreter().restore(pid, script, reader)?;
                if body == Body::RunningScript {
                    self.bodies.set_script(pid, script);
                } else if body == Body::ReturnedScript {
                    self.bodies.returned_scripts.insert(pid, script);
                } else {
                    let Returned { script, firings } = script.into_firing(self.actor(pid));
                    self.bodies.returned_scripts.insert(pid, script);
                    let mut futures =
                        self.resume_futures(pid, firings.context("a script has no firings")?, reader)?;
                    self.bodies.coroutines[pid as usize] = futures.remove(&MAIN);
                }
            }
            _ => bail!("a future was saved as a script"),
        }
        Ok(FxHashMap::default())
    }

    /// Polls a new future, and those that it spawns, until each has come to its wait.
    fn resume_futures(
        &mut self,
        pid: Pid,
        main: Coroutine,
        reader: &mut Reader,
    ) -> Result<FxHashMap<Serial, Coroutine>> {
        self.kernel.states.replace(reader.get()?);
        let before = self.kernel.borrow_mut().begin_resuming(pid);
        self.kernel.borrow_mut().set_pass(Pass::Resuming);
        let mut waiting = FxHashMap::default();
        let mut new = vec![(MAIN, main)];
        while !new.is_empty() {
            for (task, mut future) in take(&mut new) {
                self.kernel.borrow_mut().show_first_ports(true);
                match poll(&mut future) {
                    Poll::Pending => _ = waiting.insert(task, future),
                    Poll::Ready(result) => result?,
                }
            }
            new = self.kernel.new_tasks.borrow_mut().remove(&pid).unwrap_or_default();
        }
        self.kernel.states.take();
        self.kernel.borrow_mut().end_resuming(pid, before);
        Ok(waiting)
    }

    /// Makes a process's body of those futures whose tasks the restored kernel still has.
    fn keep_unfinished(&mut self, pid: Pid, mut futures: FxHashMap<Serial, Coroutine>) -> Result<()> {
        if futures.is_empty() {
            return Ok(());
        }
        let mut take_future =
            |task| futures.remove(&task).context("an actor has not started its tasks again");
        let driven = self.kernel.borrow().driven_tasks(pid);
        self.bodies.coroutines[pid as usize] = Some(match driven {
            None => take_future(MAIN)?,
            Some(tasks) => {
                let bodies =
                    tasks.into_iter().map(|task| Ok((task, take_future(task)?))).collect::<Result<_>>()?;
                Box::pin(TaskSet::of_bodies(self.kernel.clone(), pid, bodies))
            }
        });
        Ok(())
    }
}
