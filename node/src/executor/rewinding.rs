//! For the explorer: puts an executor back into an earlier state, many times over.
//!
//! Few scripts run in one step, and loading one takes longer than running it. So scripts stay on a *shelf*, as they
//! were saved, until they are resumed.

use std::sync::Arc;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tryst_common::fingerprint::Fingerprint;
use tryst_common::model::{Behaviour, Script};
use tryst_common::saved::{Reader, SavedRun, SavedShare, Writer};
use tryst_common::setup::Setup;

use super::Executor;
use super::bodies::Bodies;
use crate::kernel::{Kernel, Pid, View};
use crate::script::ScriptPrint;

/// The shelf forgets the scripts that it has seen once they take more bytes than this.
const MOST_REMEMBERED: usize = 64 << 20;

/// A running script, as it was saved.
#[derive(Serialize, Deserialize)]
pub struct StoredScript {
    print: ScriptPrint,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl StoredScript {
    /// Roughly the bytes that it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.bytes.len()
    }
}

#[derive(Default)]
pub struct Shelf {
    /// By process: its running script, unless that has been loaded since.
    scripts: Vec<Option<Arc<StoredScript>>>,
    /// Many states have the same script, and so share one copy.
    seen: FxHashMap<(Pid, ScriptPrint), Arc<StoredScript>>,
    seen_weight: usize,
}

impl Executor {
    /// Begins again, at time 0 or from a saved state with these scripts.
    pub fn rewind(
        &mut self,
        setup: &Setup,
        saved: Option<(&SavedRun, &[Option<Arc<StoredScript>>])>,
    ) -> Result<()> {
        // Dropping an actor's code can use the kernel, so that goes first.
        self.bodies = Bodies::default();
        drop((self.kernel.new_tasks.take(), self.kernel.finish_handlers.take(), self.python.take()));
        self.warnings.clear();
        self.finish_errors.clear();
        let mut kernel = Kernel::new(setup, 0, self.memory_cap, self.registry.language.new_cost_evaluator);
        kernel.draw_guide();
        self.kernel.replace(kernel);
        let shelf = self.shelf.get_or_insert_default();
        shelf.scripts.clear();
        let Some((saved, scripts)) = saved else { return self.start_new_processes() };
        shelf.scripts.extend_from_slice(scripts);
        self.restore(setup, saved, 0)
    }

    pub(super) fn is_shelved(&self, pid: Pid) -> bool {
        self.shelf.as_ref().is_some_and(|shelf| matches!(shelf.scripts.get(pid as usize), Some(Some(_))))
    }

    fn script_of(&self, pid: Pid) -> Option<Script> {
        let kernel = self.kernel.borrow();
        let Behaviour::Script(script) = &kernel.model().group_of(kernel.actor_of(pid)).behaviour else {
            return None;
        };
        Some(script.clone())
    }

    /// Loads a process's script if it is on the shelf, and says whether it was.
    pub(super) fn fetch(&mut self, pid: Pid) -> bool {
        let stored = self.shelf.as_mut().and_then(|shelf| shelf.scripts.get_mut(pid as usize)?.take());
        let Some((stored, script)) = stored.and_then(|stored| Some((stored, self.script_of(pid)?))) else {
            return false;
        };
        match self.interpreter().restore(pid, &script, &mut Reader(&stored.bytes)) {
            Ok(body) => self.bodies.set_script(pid, body),
            Err(error) => self.abort(format!("{error:#}")),
        }
        true
    }

    /// The same for a process that was to run, which then does.
    #[cold]
    pub(super) fn fetch_ready(&mut self, pid: Pid) {
        if self.fetch(pid) {
            self.kernel.borrow_mut().run_again(pid);
        }
    }

    /// Loads every script, as the run ends.
    pub fn fetch_all(&mut self) {
        for pid in 0..self.bodies.count() {
            self.fetch(pid);
        }
    }

    /// Whether every body could be saved at this quiescence. `is_saved` says by group whether its actors ever can.
    pub fn can_save(&self, is_saved: &[bool]) -> bool {
        let kernel = self.kernel.borrow();
        let can_save = |pid: Pid| {
            let is_future = self.bodies.coroutines[pid as usize].is_some() && kernel.is_under_way(pid);
            let has_state = kernel.is_under_way(pid) || self.bodies.returned_scripts.contains_key(&pid);
            (!has_state || is_saved[kernel.model().actor(kernel.actor_of(pid)).group as usize])
                && !(is_future && kernel.awaits_turn(pid))
        };
        self.kernel.unsaved.get() == 0
            && !self.kernel.finish_handlers.borrow().keys().any(|&pid| kernel.is_finished(pid))
            && (0..self.bodies.count()).all(can_save)
    }

    /// Puts the running scripts on the shelf.
    fn shelve(&mut self) -> Result<()> {
        let Some(mut shelf) = self.shelf.take() else { bail!("the executor has never been rewound") };
        if shelf.seen_weight > MOST_REMEMBERED {
            shelf.seen.clear();
            shelf.seen_weight = 0;
        }
        shelf.scripts.resize(self.bodies.count() as usize, None);
        for pid in 0..self.bodies.count() {
            if self.bodies.running_script(pid).is_some()
                && self.kernel.borrow().is_under_way(pid)
                && let Some(script) = self.script_of(pid)
                && let Some(body) = self.bodies.take_running_script(pid)
            {
                let key = (pid, self.interpreter().fingerprint(&*body, &script)?);
                if !shelf.seen.contains_key(&key) {
                    let mut bytes = Vec::new();
                    self.interpreter().save(&*body, &script, &mut Writer(&mut bytes))?;
                    shelf.seen_weight += bytes.len();
                    shelf.seen.insert(key.clone(), Arc::new(StoredScript { print: key.1.clone(), bytes }));
                }
                shelf.scripts[pid as usize] = Some(shelf.seen[&key].clone());
            }
        }
        self.shelf = Some(shelf);
        Ok(())
    }

    /// Sums up a body that is not on the shelf, if it has any state.
    fn print_of_body(&mut self, pid: Pid) -> Result<Option<ScriptPrint>> {
        let is_under_way = self.kernel.borrow().is_under_way(pid);
        let mut summed_up = None;
        if self.bodies.returned_scripts.contains_key(&pid)
            && let Some(script) = self.script_of(pid)
            && let Some(interpreter) = &mut self.interpreter
        {
            summed_up = Some(interpreter.fingerprint(&*self.bodies.returned_scripts[&pid], &script)?);
        }
        if is_under_way && self.bodies.coroutines[pid as usize].is_some() {
            let numbering = self.kernel.borrow().begin_numbering(None);
            self.kernel.borrow().number_process(pid, &numbering);
            self.unwind(pid)?;
            let mut states = Vec::from_iter(self.kernel.states.take());
            states.sort_unstable();
            let (own, mut print) = (summed_up.get_or_insert_default(), Fingerprint::default());
            print.whole(&(own.hash, states))?;
            own.hash = print.finish();
        }
        Ok(summed_up)
    }

    /// Adds the kernel and the bodies. Every body must be one that [can be saved](Self::can_save).
    pub fn fingerprint(&mut self, view: &View, print: &mut Fingerprint) -> Result<()> {
        self.shelve()?;
        let mut others = FxHashMap::default();
        for pid in 0..self.bodies.count() {
            if !self.is_shelved(pid) {
                others.extend(self.print_of_body(pid)?.map(|own| (pid, own)));
            }
        }
        let shelved = self.shelf.as_ref().map_or(&[][..], |shelf| &shelf.scripts);
        print.size(self.finish_errors.len());
        self.kernel.borrow().fingerprint(view, print, |pid, print| {
            let own = shelved[pid as usize].as_ref().map(|stored| &stored.print).or_else(|| others.get(&pid));
            print.part(own.map_or(0, |own| own.hash));
            own.into_iter().flat_map(|own| &own.serials).for_each(|&serial| print.ranked(serial));
        })
    }

    /// Saves the state for [`Self::rewind`]. Every body must be one that [can be saved](Self::can_save).
    pub fn save_for_rewinding(&mut self) -> Result<(SavedShare, Vec<Option<Arc<StoredScript>>>)> {
        self.shelve()?;
        let scripts = self.shelf.as_ref().map(|shelf| shelf.scripts.clone()).unwrap_or_default();
        Ok((self.save_unchecked()?, scripts))
    }
}
