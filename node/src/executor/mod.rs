//! Runs a node's processes, one at a time on one thread. None has a stack of its own.

mod bodies;
mod closing;
mod rewinding;
mod saving;

use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tryst_common::model::{ActorId, Behaviour, Model, NodeId};
use tryst_common::rungs::Rung;
use tryst_common::setup::Setup;
use tryst_common::wire::Decision;

use self::bodies::Bodies;
pub use self::rewinding::{Shelf, StoredScript};
use crate::api::Actor;
use crate::api::kind::SettingsCache;
use crate::api::process::{Coroutine, KernelCell, ProcessHandle, SharedKernel};
use crate::api::tasks::TaskSet;
use crate::interrupt::Interrupt;
use crate::kernel::{Kernel, Pid, unawaited};
use crate::memory::describe_excess;
use crate::registry::Registry;
use crate::script::{Interpreter, Python, PythonStarter, Returned, ScriptError};

/// What holds less than one part in this many of the cap on memory is not blamed for passing it.
const LEAST_BLAMED_SHARE: usize = 8;

pub struct Executor {
    pub kernel: SharedKernel,
    bodies: Bodies,
    registry: Registry,
    /// Only for the explorer: the scripts that need not be loaded until they run.
    shelf: Option<Box<Shelf>>,
    /// Made when the first script starts.
    interpreter: Option<Box<dyn Interpreter>>,
    /// Made when the first Python actor starts.
    python: Option<(Python, PythonStarter)>,
    /// In bytes.
    memory_cap: usize,
    interrupt: Interrupt,
    /// Why the node has interrupted itself, until the coordinator is told.
    abort_reason: Option<String>,
    /// The errors of actors' `finish` handlers, which fail the run.
    finish_errors: Vec<(ActorId, String)>,
    /// The errors from dropping or closing actors' state, which are only reported.
    warnings: Vec<(ActorId, String)>,
    /// In a profiled run, the wall-clock seconds that each process has taken.
    seconds: Option<Vec<f64>>,
    /// Times the processes in a profiled run.
    pub clock: fn() -> Duration,
}

/// Actors of one group with the same parameters come in a row, and share a look-up of their kind and their settings.
struct Starter {
    model: Arc<Model>,
    /// The group and the settings of the last actor, and the position of its kind in the registry.
    last_kind: Option<((u32, u32), usize)>,
    settings: SettingsCache,
}

impl Starter {
    fn new(kernel: &SharedKernel) -> Self {
        Self { model: kernel.borrow().model().clone(), last_kind: None, settings: None }
    }
}

impl Executor {
    pub fn new(
        setup: &Setup,
        node: NodeId,
        registry: &Registry,
        interrupt: Interrupt,
        memory_cap: usize,
    ) -> Result<Self> {
        let kernel = Kernel::new(setup, node, memory_cap, registry.language.new_cost_evaluator);
        let mut executor = Self {
            kernel: KernelCell::new(kernel, interrupt.clone()),
            bodies: Bodies::default(),
            registry: registry.clone(),
            shelf: None,
            interpreter: None,
            python: None,
            memory_cap,
            interrupt,
            abort_reason: None,
            finish_errors: Vec::new(),
            warnings: Vec::new(),
            seconds: setup.profiles.then(Vec::new),
            clock: || Duration::ZERO,
        };
        match &setup.saved {
            Some(saved) => executor.restore(setup, saved, node)?,
            None => executor.start_new_processes()?,
        }
        Ok(executor)
    }

    fn actor(&self, pid: Pid) -> Actor {
        Actor::new(ProcessHandle::new(self.kernel.clone(), pid))
    }

    /// Gives a body to each of the kernel's processes that has none yet.
    fn start_new_processes(&mut self) -> Result<()> {
        let mut starter = Starter::new(&self.kernel);
        for pid in self.make_room() {
            self.start_process(pid, &mut starter)?;
        }
        Ok(())
    }

    /// Makes room for the bodies of the kernel's new processes, and gives those.
    fn make_room(&mut self) -> Range<Pid> {
        let new = self.bodies.count()..self.kernel.borrow().process_count();
        if let Some(seconds) = &mut self.seconds {
            seconds.resize(new.end as usize, 0.0);
        }
        self.bodies.coroutines.resize_with(new.end as usize, || None);
        new
    }

    fn start_process(
        &mut self,
        pid: Pid,
        Starter { model, last_kind, settings }: &mut Starter,
    ) -> Result<()> {
        let id = self.kernel.borrow().actor_of(pid);
        let coroutine = match &model.group_of(id).behaviour {
            Behaviour::Kind(name) => {
                let key = (model.actor(id).group, model.actor(id).settings);
                let kind = match last_kind {
                    Some((last_key, kind)) if *last_key == key => *kind,
                    _ => {
                        *settings = None;
                        last_kind.insert((key, self.registry.position(name)?)).1
                    }
                };
                let kind = self.registry.at(kind);
                if kind.interface().needs_trust
                    && let Err(refusal) = self.registry.check_trust(model.group_of(id))
                {
                    Box::pin(std::future::ready(Err(refusal)))
                } else {
                    kind.start(self.actor(pid), settings)
                }
            }
            composite @ (Behaviour::CspComposite(_) | Behaviour::Dataflow(_) | Behaviour::Platform(_)) => {
                (self.registry.start_composite)(composite, self.actor(pid))
            }
            Behaviour::Script(script) => {
                let body = self.interpreter().start(pid, script)?;
                self.bodies.set_script(pid, body);
                return Ok(());
            }
            Behaviour::Python(function) => match self.registry.python_for(model.group_of(id)) {
                Ok(python) => {
                    let (_, start) = self
                        .python
                        .get_or_insert_with(|| (python, (python.new_starter)(self.kernel.clone())));
                    self.bodies.set_script(pid, start(pid, function));
                    return Ok(());
                }
                Err(refusal) => Box::pin(std::future::ready(Err(refusal))),
            },
        };
        self.bodies.coroutines[pid as usize] = Some(coroutine);
        Ok(())
    }

    fn interpreter(&mut self) -> &mut dyn Interpreter {
        let new_interpreter = self.registry.language.new_interpreter;
        let make = || new_interpreter(self.kernel.clone(), self.interrupt.clone(), self.memory_cap);
        &mut **self.interpreter.get_or_insert_with(make)
    }

    /// Does this node's part of a rung. The processes that it makes ready run at the next [`Self::run`].
    #[inline(always)]
    pub fn take_rung(&mut self, rung: Rung, mut decisions: Vec<(NodeId, Decision)>) {
        self.kernel.borrow_mut().take_rung(rung, &mut decisions);
        if rung == Rung::Change {
            self.follow_topology_change();
        }
    }

    #[cold]
    fn follow_topology_change(&mut self) {
        self.start_new_processes().expect("the model's kinds and scripts were checked when it was loaded");
        let removed = self.kernel.borrow_mut().take_removed();
        for pid in removed {
            self.fetch(pid);
            self.tear_down(pid, true);
        }
    }

    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    /// Resumes ready processes, and takes the rungs that are delegated to this node. Each costs 1 of the budget.
    #[inline]
    pub fn run(&mut self, budget: usize) {
        self.run_island(budget, |_| false);
    }

    /// As [`Self::run`]. Whenever nothing else is left to do, it has `climb` take a rung, for as long as that says
    /// to go on.
    #[inline]
    pub fn run_island(&mut self, budget: usize, mut climb: impl FnMut(&mut Kernel) -> bool) {
        match self.python.as_ref().map(|(python, _)| python.with_lock) {
            Some(with_lock) => with_lock(&mut || self.run_processes(budget, &mut climb)),
            None => self.run_processes(budget, &mut climb),
        }
        self.check_channel_memory();
        if self.interrupt.must_yield() {
            self.interrupt.clear_nudge();
            if self.interrupt.is_over_cap() && !self.is_interrupted() {
                self.abort_for_memory();
            }
        }
    }

    #[inline(always)]
    fn run_processes(&mut self, budget: usize, climb: &mut dyn FnMut(&mut Kernel) -> bool) {
        if self.seconds.is_some() || self.kernel.borrow().is_traced() {
            self.run_with::<true>(budget, climb);
        } else {
            self.run_with::<false>(budget, climb);
        }
    }

    /// A run that is neither traced nor profiled gets a copy of this loop without those steps.
    #[inline(never)]
    fn run_with<const IS_OBSERVED: bool>(
        &mut self,
        mut budget: usize,
        climb: &mut dyn FnMut(&mut Kernel) -> bool,
    ) {
        // The kernel knows which processes are ready, so the waker is never used.
        let mut context = Context::from_waker(Waker::noop());
        let shared = self.kernel.clone();
        let mut kernel = shared.borrow_mut();
        while budget > 0 && !self.interrupt.must_yield() {
            budget -= 1;
            let Some((pid, actor)) = kernel.resume_next() else {
                if !kernel.is_congested() && (kernel.climb_alone() || climb(&mut kernel)) {
                    continue;
                }
                return;
            };
            if IS_OBSERVED {
                kernel.end_span(pid);
            }
            self.interrupt.note_resumed(actor);

            drop(kernel);
            let began = if IS_OBSERVED { (self.clock)() } else { Duration::ZERO };
            let Some(step) = self.bodies.resume(pid, &mut context) else {
                // A change of topology can remove a process that was ready, and a script may be on the shelf.
                self.fetch_ready(pid);
                kernel = shared.borrow_mut();
                continue;
            };
            if IS_OBSERVED && let Some(seconds) = &mut self.seconds {
                seconds[pid as usize] += (self.clock)().saturating_sub(began).as_secs_f64();
            }
            kernel = shared.borrow_mut();

            let is_waiting = kernel.suspend(pid);
            if IS_OBSERVED {
                kernel.begin_span(pid, false);
            }
            if step.is_ready() || !is_waiting {
                drop(kernel);
                self.handle_stop(pid, step);
                kernel = shared.borrow_mut();
            }
        }
    }

    /// Deals with a body that has stopped for another reason than a wait in the kernel.
    #[cold]
    fn handle_stop(&mut self, pid: Pid, step: Poll<Result<()>>) {
        if self.interpreter.as_ref().is_some_and(|interpreter| interpreter.is_over_cap()) {
            return self.abort_for_memory();
        }
        let result = match step {
            Poll::Pending | Poll::Ready(Ok(())) if self.switch_to_task_set(pid, step.is_ready()) => return,
            Poll::Ready(Ok(())) if *self.kernel.borrow_mut().is_unawaited(pid) => Err(unawaited()),
            Poll::Ready(result) => result,
            Poll::Pending if self.is_interrupted() => return,
            Poll::Pending => Err(anyhow!("it awaited something that is not one of tryst's operations")),
        };
        self.bodies.coroutines[pid as usize] = None;
        if let Some(script) = self.bodies.take_running_script(pid)
            && result.is_ok()
        {
            let Returned { script, firings } = script.into_returned(&|| self.actor(pid));
            self.bodies.returned_scripts.insert(pid, script);
            if firings.is_some() {
                self.bodies.coroutines[pid as usize] = firings;
                return self.kernel.borrow_mut().run_again(pid);
            }
        }
        // A script is kept beyond its end only to call its `finish`.
        if result.is_err() || self.bodies.script(pid).is_some_and(|script| !script.has_finish()) {
            self.bodies.returned_scripts.remove(&pid);
        }
        let mut kernel = self.kernel.borrow_mut();
        match result {
            Ok(()) => kernel.finish(pid),
            Err(error) if error.is::<ScriptError>() => kernel.fail(pid, error.to_string()),
            Err(error) => kernel.fail_without_line(pid, error),
        }
    }

    /// The first time that a Rust actor's main body makes way for other tasks, by waiting or by returning, this
    /// replaces the body with one that runs them all. Says whether it has done so.
    fn switch_to_task_set(&mut self, pid: Pid, has_returned: bool) -> bool {
        let mut kernel = self.kernel.borrow_mut();
        let body = &mut self.bodies.coroutines[pid as usize];
        let makes_way = if has_returned { !*kernel.is_unawaited(pid) } else { kernel.is_switching(pid) };
        if body.is_none() || !makes_way || !kernel.take_over_tasks(pid) {
            return false;
        }
        kernel.run_again(pid);
        drop(kernel);
        let main: Coroutine = match body.take() {
            Some(main) if !has_returned => main,
            _ => Box::pin(std::future::ready(Ok(()))),
        };
        *body = Some(Box::pin(TaskSet::new(self.kernel.clone(), pid, main)));
        true
    }

    /// Aborts the run if the values in channels take too much memory.
    #[inline]
    pub fn check_channel_memory(&mut self) {
        if self.kernel.borrow().holds_too_much() && !self.is_interrupted() {
            self.abort_for_memory();
        }
    }

    #[cold]
    fn abort_for_memory(&mut self) {
        let scripts = self.interpreter.as_ref().map(|interpreter| interpreter.weights()).unwrap_or_default();
        let mut kernel = self.kernel.borrow_mut();
        let now = kernel.now();
        let culprit = match kernel.blame_for_memory(scripts, self.memory_cap / LEAST_BLAMED_SHARE) {
            Some(holder) => format!("at time {now}, above all for {holder}"),
            None => format!("at time {now}, as `{}` ran", kernel.model().name(self.interrupt.last_resumed())),
        };
        drop(kernel);
        self.abort(describe_excess(self.memory_cap, &culprit));
    }

    /// Stops all work on this node, and keeps the reason for the coordinator.
    #[cold]
    pub fn abort(&mut self, reason: String) {
        self.abort_reason = Some(reason);
        self.interrupt.raise();
    }

    pub fn take_abort_reason(&mut self) -> Option<String> {
        self.abort_reason.take()
    }
}
