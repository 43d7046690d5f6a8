//! Ending processes: one that a change of topology has removed, or all of them when the run ends.

use std::mem::take;

use rustc_hash::FxHashMap;
use tryst_common::model::{Behaviour, Model};
use tryst_common::results::{Closing, Cutoff};
use tryst_common::time::Ticks;

use super::Executor;
use super::bodies::catch_panic;
use crate::api::process::ProcessHandle;
use crate::kernel::{Pid, Whereabouts};

impl Executor {
    /// Describes what each process waits for, ends it, and collects the node's figures. A wait that began at
    /// `unsure_from` or later may have had its answer cut off on the way.
    pub fn close(&mut self, cutoff: Cutoff, unsure_from: Ticks) -> Closing {
        self.kernel.borrow_mut().set_cutoff(cutoff);
        let mut can_interrupt = FxHashMap::default();
        for pid in 0..self.bodies.count() {
            self.describe_waits(pid, unsure_from, &mut can_interrupt);
            self.kernel.borrow_mut().close_tasks(pid, cutoff);
            self.tear_down(pid, cutoff.end.is_orderly());
        }
        let mut kernel = self.kernel.borrow_mut();
        let mut closing = kernel.close();
        closing.warnings = take(&mut self.warnings);
        closing.finish_errors = take(&mut self.finish_errors);
        if let Some(seconds) = self.seconds.take() {
            closing.seconds = (0..self.bodies.count()).map(|pid| kernel.actor_of(pid)).zip(seconds).collect();
            closing.traffic = kernel.traffic();
        }
        closing
    }

    /// Tells the kernel where each of a process's tasks waits. `can_interrupt` remembers, for each group, whether
    /// its script could interrupt a task.
    fn describe_waits(&mut self, pid: Pid, unsure_from: Ticks, can_interrupt: &mut FxHashMap<u32, bool>) {
        let mut kernel = self.kernel.borrow_mut();
        let model = kernel.model().clone();
        let group = model.actor(kernel.actor_of(pid)).group;
        kernel.note_waits(pid, unsure_from, |task| {
            let Some(script) = self.bodies.script(pid) else {
                // Nothing shows whether Rust code would handle an interrupt, so assume that it would.
                return Whereabouts { location: None, catches: true, can_be_interrupted: true };
            };
            let (location, catches) = script.whereabouts(task);
            let can_be_interrupted =
                catches && *can_interrupt.entry(group).or_insert_with(|| mentions_interrupt(&model, group));
            Whereabouts { location, catches, can_be_interrupted }
        });
    }

    /// Drops a process's code. Its `finish`, and a script's `__close` handlers, run first if the end is orderly.
    pub(super) fn tear_down(&mut self, pid: Pid, is_orderly: bool) {
        let actor = self.kernel.borrow().actor_of(pid);
        let mut finish_handler = self.kernel.finish_handlers.borrow_mut().remove(&pid);
        let mut finished = Ok(());
        let mut closed = Ok(());
        if is_orderly {
            if let Some(handler) = finish_handler.take() {
                let process = ProcessHandle::new(self.kernel.clone(), pid);
                finished = catch_panic(|| handler(process)).flatten();
            } else if let Some(script) = self.bodies.script(pid) {
                finished = script.finish();
                closed = script.close_variables();
            }
        }
        let unstarted_tasks = self.kernel.new_tasks.borrow_mut().remove(&pid);
        let code = (finish_handler, self.bodies.remove(pid), unstarted_tasks);
        let dropped = catch_panic(|| drop(code));

        if let Err(error) = finished {
            self.finish_errors.push((actor, error.to_string()));
        }
        if let Err(error) = closed.and(dropped) {
            self.warnings.push((actor, error.to_string()));
        }
    }
}

/// Whether the word `interrupt` is in a group's script, or in any module that it could load. Python could get it
/// from anywhere.
fn mentions_interrupt(model: &Model, group: u32) -> bool {
    let Behaviour::Script(own) = &model.groups[group as usize].behaviour else { return true };
    model.modules.values().chain([own]).any(|script| script.source.contains("interrupt"))
}
