//! Compiles a node's scripts, and makes a process of one for each actor.

use std::any::Any;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tryst_common::fingerprint::Fingerprint;
use tryst_common::model::Script;
use tryst_common::saved::{Reader, Writer};
use tryst_node::Interrupt;
use tryst_node::binding::{Interpreter, Pid, ScriptBody, ScriptPrint, SharedKernel};

use super::ScriptProcess;
use super::firing::FiringScript;
use super::shared_names::SharedNames;
use crate::calls::library::Library;
use crate::runtime::Runtime;
use crate::runtime::script::ScriptState;
use crate::vm::anchor::{Anchor, OwnedThread};
use crate::vm::heap::first_serial_of;

/// The scripts of one node.
pub struct Scripts {
    pub(super) runtime: Rc<Runtime>,
    pub(super) library: Library,
    /// The function of each script, which all its actors share.
    compiled: FxHashMap<Script, Rc<Anchor>>,
    /// The same by group, which spares hashing a script for each actor.
    by_group: FxHashMap<u32, Rc<Anchor>>,
    pub(super) shared_names: SharedNames,
    /// Kept for its room.
    pub(super) print: Fingerprint,
}

impl Scripts {
    pub fn new(kernel: SharedKernel, interrupt: Interrupt, memory: usize) -> Self {
        let runtime = Rc::new(Runtime::new(kernel, interrupt, memory));
        let library = Library::install(&runtime.vm);
        for (name, script) in &runtime.kernel.borrow().model().modules {
            library.add_module(name, script).expect("the modules were checked when the model was loaded");
        }
        let shared_names = SharedNames::new(&runtime.vm);
        Self {
            runtime,
            library,
            compiled: FxHashMap::default(),
            by_group: FxHashMap::default(),
            shared_names,
            print: Fingerprint::default(),
        }
    }

    pub(super) fn function_of(&mut self, group: u32, script: &Script) -> Result<Rc<Anchor>> {
        if let Some(function) = self.by_group.get(&group) {
            return Ok(function.clone());
        }
        let function = match self.compiled.entry(script.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(Rc::new(self.library.compile(script)?)),
        };
        self.by_group.insert(group, function.clone());
        Ok(function.clone())
    }
}

/// Lends out the process of a script, whether that fires or not.
fn with_process<T>(body: &dyn Any, act: impl FnOnce(&ScriptProcess) -> T) -> T {
    match body.downcast_ref::<FiringScript>() {
        Some(firing) => act(&firing.process.borrow()),
        None => act(body.downcast_ref().expect("it is a script in Lua")),
    }
}

impl Interpreter for Scripts {
    fn start(&mut self, pid: Pid, script: &Script) -> Result<Box<dyn ScriptBody>> {
        let actor = self.runtime.kernel.borrow().actor_of(pid);
        let group = self.runtime.kernel.borrow().model().actor(actor).group;
        let function = self.function_of(group, script)?;
        let vm = &self.runtime.vm;
        vm.heap().next_serial.set(first_serial_of(pid));
        let (main, globals) = vm.with_stack(|stack| {
            function.push(stack);
            let main = OwnedThread::for_script(vm, stack);
            self.library.push_new_globals(stack);
            (main, Anchor::new(vm, stack))
        });
        let state = ScriptState::new(self.runtime.clone(), pid, actor, globals);
        Ok(Box::new(ScriptProcess { state, main }))
    }

    fn save(&mut self, body: &dyn ScriptBody, script: &Script, writer: &mut Writer) -> Result<()> {
        with_process(body, |process| self.save_process(process, script, writer))
    }

    fn fingerprint(&mut self, body: &dyn ScriptBody, script: &Script) -> Result<ScriptPrint> {
        with_process(body, |process| self.fingerprint_process(process, script))
    }

    fn restore(&mut self, pid: Pid, script: &Script, reader: &mut Reader) -> Result<Box<dyn ScriptBody>> {
        Ok(Box::new(self.restore_process(pid, script, reader)?))
    }

    fn is_over_cap(&self) -> bool {
        self.runtime.vm.heap().is_over_cap()
    }

    fn weights(&self) -> Vec<(Pid, usize)> {
        self.runtime.vm.bytes_by_owner()
    }
}
