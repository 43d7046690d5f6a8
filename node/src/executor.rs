//! Runs a node's processes, one at a time on one thread. None has a stack of its own.

use std::any::Any;
use std::cell::RefCell;
use std::mem::{replace, take};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use anyhow::{Result, anyhow};
use rustc_hash::FxHashMap;
use tryst_common::model::{ActorId, Behaviour, Model, NodeId};
use tryst_common::results::{Closing, Cutoff};
use tryst_common::rungs::Rung;
use tryst_common::setup::Setup;
use tryst_common::time::Ticks;
use tryst_common::wire::Decision;

use crate::api::{Actor, Coroutine, Crew, Finish, Kind, unawaited};
use crate::interrupt::Interrupt;
use crate::kernel::{Kernel, Pid, SharedKernel, Whereabouts};
use crate::memory::describe_excess;
use crate::registry::Registry;
use crate::script::{Interpreter, Returned, ScriptBody, ScriptError};

/// What holds less than this part of the cap is not blamed for passing it.
const NOTABLE_SHARE: usize = 8;

enum Body {
    Task(Coroutine),
    Script(Option<Box<dyn ScriptBody>>),
}

/// The body of a process that has ended.
const GONE: Body = Body::Script(None);

pub struct Executor {
    pub kernel: SharedKernel,
    bodies: Vec<Body>,
    /// The scripts whose bodies have returned, but that go on as firing actors or have a `finish`.
    returned_scripts: FxHashMap<Pid, Box<dyn ScriptBody>>,
    kinds: Registry,
    scripts: Option<Box<dyn Interpreter>>,
    script_memory: usize,
    interrupt: Interrupt,
    /// Why it has interrupted itself, until that has been told.
    pub abort: Option<String>,
    warnings: Vec<(ActorId, String)>,
    objections: Vec<(ActorId, String)>,
    /// By group, once that has been asked: whether its script could interrupt a task.
    interrupters: FxHashMap<u32, bool>,
    /// In a profiled run, each process's.
    seconds: Option<Vec<f64>>,
}

impl Executor {
    pub fn new(
        setup: &Setup,
        node: NodeId,
        kinds: &Registry,
        interrupt: Interrupt,
        script_memory: usize,
    ) -> Result<Self> {
        let mut executor = Self {
            kernel: Rc::new(RefCell::new(Kernel::new(
                setup,
                node,
                script_memory,
                kinds.language.new_cost_evaluator,
            ))),
            bodies: Vec::new(),
            returned_scripts: FxHashMap::default(),
            kinds: kinds.clone(),
            scripts: None,
            script_memory,
            interrupt,
            abort: None,
            warnings: Vec::new(),
            objections: Vec::new(),
            interrupters: FxHashMap::default(),
            seconds: setup.profiles.then(Vec::new),
        };
        executor.give_bodies().map(|()| executor)
    }

    /// To the processes that have none yet.
    fn give_bodies(&mut self) -> Result<()> {
        let (model, count) = (self.kernel.borrow().model().clone(), self.kernel.borrow().process_count());
        self.seconds.iter_mut().for_each(|seconds| seconds.resize(count as usize, 0.0));
        self.bodies.reserve(count as usize - self.bodies.len());
        let mut last: Option<((u32, u32), &Kind, _)> = None;
        for pid in self.bodies.len() as Pid..count {
            let (id, actor) = (self.kernel.borrow().actor_of(pid), || Actor::new(self.kernel.clone(), pid));
            self.bodies.push(match &model.group_of(id).behaviour {
                Behaviour::Kind(name) => {
                    let sort = (model.actor(id).group, model.actor(id).traits);
                    let (_, kind, mut settings) = last
                        .take()
                        .filter(|(known, ..)| *known == sort)
                        .map_or_else(|| self.kinds.get(name).map(|kind| (sort, kind, None)), Ok)?;

                    let task = kind.start(actor(), &mut settings);
                    last = Some((sort, kind, settings));
                    Body::Task(task)
                }
                composite
                @ (Behaviour::CspComposite(_) | Behaviour::Dataflow(_) | Behaviour::Platform(_)) => {
                    Body::Task((self.kinds.start_composite)(composite, actor()))
                }
                Behaviour::Script(script) => {
                    let scripts = self.scripts.get_or_insert_with(|| {
                        (self.kinds.language.new_interpreter)(
                            self.kernel.clone(),
                            self.interrupt.clone(),
                            self.script_memory,
                        )
                    });
                    Body::Script(Some(scripts.start(pid, script)?))
                }
            });
        }
        Ok(())
    }

    #[inline(always)]
    pub fn take_rung(&mut self, rung: Rung, decisions: Vec<Decision>) {
        self.kernel.borrow_mut().take_rung(rung, decisions);
        if rung == Rung::Change {
            self.follow_changes();
        }
    }

    #[cold]
    fn follow_changes(&mut self) {
        self.give_bodies().expect("the model's kinds and scripts were checked when it was loaded");
        let removed = self.kernel.borrow_mut().take_removed();
        removed.into_iter().for_each(|pid| self.unwind(pid, true));
    }

    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_raised()
    }

    /// Resumes processes, and with leave takes rungs. Each counts against the budget, and the rest is returned.
    #[inline]
    pub fn run(&mut self, budget: usize) -> usize {
        let left = if self.seconds.is_some() || self.kernel.borrow().is_traced() {
            self.run_with::<true>(budget)
        } else {
            self.run_with::<false>(budget)
        };
        self.check_channels();
        if !self.interrupt.is_set() {
            return left;
        }
        self.interrupt.forget_nudge();
        if self.interrupt.is_over_cap() && !self.is_interrupted() {
            self.exceed_cap();
        }
        0
    }

    #[inline(never)]
    fn run_with<const IS_OBSERVED: bool>(&mut self, mut budget: usize) -> usize {
        let shared = self.kernel.clone();
        let mut kernel = shared.borrow_mut();
        while budget > 0 && !self.interrupt.is_set() {
            budget -= 1;
            let Some(pid) = kernel.next_ready() else {
                if kernel.is_congested() {
                    return 0;
                } else if kernel.climb_alone() {
                    continue;
                }
                break;
            };
            if IS_OBSERVED {
                kernel.end_span(pid);
            }
            self.interrupt.note_resumed(kernel.actor_of(pid));
            drop(kernel);
            let began = IS_OBSERVED.then(Instant::now);
            let step = match &mut self.bodies[pid as usize] {
                Body::Task(task) => poll(task),
                Body::Script(Some(script)) => script.resume(),
                Body::Script(None) => {
                    kernel = shared.borrow_mut();
                    continue;
                }
            };
            if let Some((began, seconds)) = began.zip(self.seconds.as_mut()) {
                seconds[pid as usize] += began.elapsed().as_secs_f64();
            }
            kernel = shared.borrow_mut();
            kernel.suspended();
            if IS_OBSERVED {
                kernel.begin_span(pid, false);
            }
            if step.is_ready() || !kernel.is_suspended(pid) {
                drop(kernel);
                self.end(pid, step);
                kernel = shared.borrow_mut();
            }
        }
        budget
    }

    #[cold]
    fn end(&mut self, pid: Pid, step: Poll<Result<()>>) {
        if self.scripts.as_ref().is_some_and(|scripts| scripts.is_over_cap()) {
            return self.exceed_cap();
        }
        let result = match step {
            Poll::Pending | Poll::Ready(Ok(())) if self.gather_tasks(pid, step.is_ready()) => return,
            Poll::Ready(Ok(())) if *self.kernel.borrow_mut().is_unawaited(pid) => Err(unawaited()),
            Poll::Ready(result) => result,
            Poll::Pending if self.is_interrupted() => return,
            Poll::Pending => Err(anyhow!("it awaited something that is not one of tryst's operations")),
        };
        let body = replace(&mut self.bodies[pid as usize], GONE);
        if let (Ok(()), Body::Script(Some(script))) = (&result, body) {
            let Returned { script, firings } = script.into_returned(&|| Actor::new(self.kernel.clone(), pid));
            self.returned_scripts.insert(pid, script);
            if let Some(firings) = firings {
                self.bodies[pid as usize] = Body::Task(firings);
                return self.kernel.borrow_mut().run_again(pid);
            }
        }
        if result.is_err() || self.with_script(pid, |script| script.has_finish()) == Some(false) {
            self.returned_scripts.remove(&pid);
        }
        let mut kernel = self.kernel.borrow_mut();
        match result {
            Ok(()) => kernel.finish(pid),
            Err(error) if error.is::<ScriptError>() => kernel.fail(pid, error.to_string()),
            Err(error) => kernel.fail_without_line(pid, error),
        }
    }

    /// When a Rust actor with tasks first makes way for them, its body becomes one that runs them all.
    fn gather_tasks(&mut self, pid: Pid, has_returned: bool) -> bool {
        let mut kernel = self.kernel.borrow_mut();
        let makes_way = if has_returned { !*kernel.is_unawaited(pid) } else { kernel.is_switching(pid) };
        let Body::Task(body) = &mut self.bodies[pid as usize] else { return false };
        if !makes_way || !kernel.take_over_tasks(pid) {
            return false;
        }
        let main = replace(body, Box::pin(std::future::pending()));
        let main: Coroutine = if has_returned { Box::pin(std::future::ready(Ok(()))) } else { main };
        *body = Box::pin(Crew::new(self.kernel.clone(), pid, main));
        kernel.run_again(pid);
        true
    }

    /// Aborts the run if the values in channels take too much memory.
    #[inline]
    pub fn check_channels(&mut self) {
        if self.kernel.borrow().holds_too_much() && !self.is_interrupted() {
            self.exceed_cap();
        }
    }

    #[cold]
    fn exceed_cap(&mut self) {
        let scripts = self.scripts.as_ref().map(|scripts| scripts.weights()).unwrap_or_default();
        let mut kernel = self.kernel.borrow_mut();
        let culprit = match kernel.blame_for_memory(scripts, self.script_memory / NOTABLE_SHARE) {
            Some(holder) => format!("at time {}, above all for {holder}", kernel.now()),
            None => format!(
                "at time {}, as `{}` ran",
                kernel.now(),
                kernel.model().name(self.interrupt.last_resumed())
            ),
        };
        self.abort = Some(describe_excess(self.script_memory, &culprit));
        self.interrupt.raise();
    }

    fn with_script<T>(&mut self, pid: Pid, act: impl FnOnce(&mut dyn ScriptBody) -> T) -> Option<T> {
        match &mut self.bodies[pid as usize] {
            Body::Script(Some(script)) => Some(act(&mut **script)),
            _ => Some(act(&mut **self.returned_scripts.get_mut(&pid)?)),
        }
    }

    /// An actor's `finish`, and a script's `__close` handlers, run only at an orderly end.
    fn unwind(&mut self, pid: Pid, orderly: bool) {
        let report = self.kernel.borrow_mut().take_on_finish(pid).filter(|_| orderly);
        let reported = match report {
            Some(report) => {
                catch_unwind(AssertUnwindSafe(|| report(&mut Finish::new(self.kernel.clone(), pid))))
                    .unwrap_or_else(|payload| Err(panicked(payload)))
            }
            None => {
                orderly.then(|| self.with_script(pid, |script| script.finish())).flatten().unwrap_or(Ok(()))
            }
        };
        let closed = orderly.then(|| self.with_script(pid, |script| script.close_variables())).flatten();
        let newborn: Vec<_> = std::iter::from_fn(|| self.kernel.borrow_mut().take_newborn(pid)).collect();
        let body =
            (replace(&mut self.bodies[pid as usize], GONE), self.returned_scripts.remove(&pid), newborn);
        let dropped = catch_unwind(AssertUnwindSafe(|| drop(body))).map_err(panicked);
        let blame = |error: anyhow::Error| (self.kernel.borrow().actor_of(pid), error.to_string());
        self.objections.extend(reported.err().map(blame));
        self.warnings.extend(closed.unwrap_or(Ok(())).and(dropped).err().map(blame));
    }

    /// Tells the kernel where each of a process's tasks waits.
    fn note_waits(&mut self, pid: Pid, unsure_from: Ticks) {
        let shared = self.kernel.clone();
        let mut kernel = shared.borrow_mut();
        let (model, group) = (kernel.model().clone(), kernel.model().actor(kernel.actor_of(pid)).group);
        kernel.note_waits(pid, unsure_from, |task| {
            let Some((location, catches)) = self.with_script(pid, |script| script.whereabouts(task)) else {
                // Nothing shows whether Rust code would handle the error.
                return Whereabouts { location: None, catches: true, can_be_interrupted: true };
            };
            let can_be_interrupted = catches
                && *self.interrupters.entry(group).or_insert_with(|| mentions_interrupt(&model, group));
            Whereabouts { location, catches, can_be_interrupted }
        });
    }

    /// Unwinds every process. What began at `unsure_from` or later may have been cut off on its way.
    pub fn close(&mut self, cutoff: Cutoff, unsure_from: Ticks) -> Closing {
        self.kernel.borrow_mut().cutoff = Some(cutoff);
        for pid in 0..self.bodies.len() as Pid {
            self.note_waits(pid, unsure_from);
            self.kernel.borrow_mut().reckon_tasks(pid, cutoff);
            self.unwind(pid, cutoff.end.is_orderly());
        }
        let mut kernel = self.kernel.borrow_mut();
        let (warnings, objections) = (take(&mut self.warnings), take(&mut self.objections));
        let mut closing = Closing { warnings, objections, ..kernel.close() };
        if let Some(seconds) = self.seconds.take() {
            (closing.seconds, closing.traffic) = (
                (0..).map(|pid| kernel.actor_of(pid)).take(seconds.len()).zip(seconds).collect(),
                kernel.traffic(),
            );
        }
        closing
    }
}

fn mentions_interrupt(model: &Model, group: u32) -> bool {
    let Behaviour::Script(own) = &model.groups[group as usize].behaviour else { return false };
    model.modules.values().chain([own]).any(|script| script.source.contains("interrupt"))
}

/// The kernel knows who is ready, so the waker is never used.
#[inline]
fn poll(task: &mut Coroutine) -> Poll<Result<()>> {
    catch_unwind(AssertUnwindSafe(|| task.as_mut().poll(&mut Context::from_waker(Waker::noop()))))
        .unwrap_or_else(|payload| Poll::Ready(Err(panicked(payload))))
}

fn panicked(payload: Box<dyn Any + Send>) -> anyhow::Error {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    anyhow!("it panicked: {}", text.unwrap_or("no message"))
}
