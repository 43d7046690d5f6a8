//! A script in a checkpoint: a snapshot of its Lua objects, and what Rust keeps beside those.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, Script};
use tryst_common::saved::{Reader, Writer};
use tryst_node::binding::{Pid, ScriptPrint, Serial};

use super::ScriptProcess;
use super::interpreter::Scripts;
use super::shared_names::SharedNames;
use crate::calls::library::Library;
use crate::runtime::script::{ScriptState, Tasks};
use crate::vm::anchor::{Anchor, OwnedThread};
use crate::vm::heap::first_serial_of;
use crate::vm::snapshot::{Catalogue, Code, Snapshot, Surroundings};
use crate::vm::stack::Stack;

impl Scripts {
    /// Lends `act` the empty main stack, and all that an actor's snapshot can name.
    fn with_surroundings<T>(
        &mut self,
        actor: ActorId,
        script: &Script,
        act: impl FnOnce(Stack, &Library, Surroundings) -> Result<T>,
    ) -> Result<T> {
        let model = self.runtime.kernel.borrow().model().clone();
        let group = model.actor(actor).group;
        let function = self.function_of(group, script)?;
        let SharedNames { end_of_shared, catalogue, code_by_group, sources, liveness } =
            &mut self.shared_names;
        self.runtime.vm.with_stack(|stack| {
            let catalogue = catalogue.get_or_insert_with(|| Catalogue::new(stack, *end_of_shared));
            let script = match code_by_group.entry(group) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    function.push(stack);
                    place.insert(Code::of_top(stack))
                }
            };
            stack.set_top(0);
            let params = [&model.settings_of(actor).params, &model.group_of(actor).shared];
            let liveness = model.schedule.is_some().then_some(liveness);
            let result =
                act(stack, &self.library, Surroundings { catalogue, script, params, sources, liveness });
            stack.set_top(0);
            result
        })
    }

    /// Gives the snapshot of a script, and the serials of its tasks in the order in which it has their threads.
    fn take_snapshot(&mut self, process: &ScriptProcess, script: &Script) -> Result<(Snapshot, Vec<Serial>)> {
        let ScriptProcess { state, main } = process;
        let tasks = state.tasks.borrow();
        let mut threads: Vec<_> = tasks.iter().flat_map(|tasks| &tasks.threads).collect();
        threads.sort_unstable_by_key(|&(serial, _)| serial);
        let (serials, threads): (Vec<Serial>, Vec<_>) = threads.into_iter().unzip();
        let snapshot = self.with_surroundings(state.actor, script, |stack, library, surroundings| {
            state.globals.push(stack);
            main.push(stack);
            // An actor may have more tasks than a stack has slots.
            if !threads.is_empty() {
                stack.push_new_table(threads.len(), 0);
                for (position, thread) in (1..).zip(&threads) {
                    thread.push(stack);
                    stack.raw_set_at(-2, position);
                }
            }
            library.push_copies(stack);
            Snapshot::take(stack, surroundings)
        })?;
        Ok((snapshot, serials))
    }

    pub(super) fn fingerprint_process(
        &mut self,
        process: &ScriptProcess,
        script: &Script,
    ) -> Result<ScriptPrint> {
        let (snapshot, mut serials) = self.take_snapshot(process, script)?;
        let (state, print) = (&process.state, &mut self.print);
        let catalogue = self.shared_names.catalogue.as_ref().expect("a snapshot has been taken");
        snapshot.fingerprint(catalogue, state.used_globals.get().count_ones(), print, &mut serials);
        let tasks = state.tasks.borrow();
        print.whole(&tasks.as_ref().map(|tasks| (&tasks.occupations, &tasks.searches)))?;
        print.whole(&(&state.exchange, &state.is_modal, &state.streams))?;
        Ok(ScriptPrint { hash: print.finish(), serials })
    }

    pub(super) fn save_process(
        &mut self,
        process: &ScriptProcess,
        script: &Script,
        writer: &mut Writer,
    ) -> Result<()> {
        let (snapshot, serials) = self.take_snapshot(process, script)?;
        let state = &process.state;
        let tasks = state.tasks.borrow();
        writer.put(&(snapshot, serials, state.next_serial.get() - first_serial_of(state.pid)))?;
        writer.put(&tasks.as_ref().map(|tasks| (&tasks.occupations, &tasks.searches)))?;
        writer.put(&(&state.used_globals, &state.exchange, &state.is_modal, &state.streams))
    }

    pub(super) fn restore_process(
        &mut self,
        pid: Pid,
        script: &Script,
        reader: &mut Reader,
    ) -> Result<ScriptProcess> {
        let (runtime, actor) = (self.runtime.clone(), self.runtime.kernel.borrow().actor_of(pid));
        let (snapshot, serials, objects_made): (Snapshot, Vec<Serial>, u64) = reader.get()?;
        let mut threads = FxHashMap::default();
        let (main, globals) = self.with_surroundings(actor, script, |stack, library, surroundings| {
            // SAFETY: the runtime loads only a checkpoint that is whole, of this model, and sealed by a key that it trusts.
            unsafe { snapshot.push(stack, surroundings, pid) }?;
            library.adopt_copies(stack);
            for (position, serial) in (1..).zip(serials) {
                stack.raw_get_at(-1, position);
                threads.insert(serial, Rc::new(OwnedThread::of_top(&runtime.vm, stack)));
            }
            stack.set_top(2);
            Ok((OwnedThread::of_top(&runtime.vm, stack), Anchor::new(&runtime.vm, stack)))
        })?;
        let mut state = ScriptState::new(runtime, pid, actor, globals);
        state.next_serial.set(first_serial_of(pid) + objects_made);
        let calls: Option<_> = reader.get()?;
        state
            .tasks
            .replace(calls.map(|(occupations, searches)| Box::new(Tasks { threads, occupations, searches })));
        (state.used_globals, state.exchange, state.is_modal, state.streams) = reader.get()?;
        Ok(ScriptProcess { state, main })
    }
}
