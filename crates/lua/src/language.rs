//! Lua as the executor sees it.

use std::cell::RefCell;
use std::rc::Rc;
use std::task::Poll;

use anyhow::Result;
use tryst_common::model::Script;
use tryst_common::value::Value;
use tryst_node::kernel::{Pid, Serial};
use tryst_node::{Actor, Coroutine, CostEvaluator, Interpreter, Language, Returned, ScriptBody};

use crate::evaluator::Evaluator;
use crate::firing::ScriptFirings;
use crate::process::{ScriptProcess, Scripts};

/// Lua, for a node's scripts and cost expressions.
pub const LUA: Language = Language {
    new_interpreter: |kernel, interrupt, memory| Box::new(Scripts::new(kernel, interrupt, memory)),
    new_cost_evaluator: |params| Ok(Box::new(Evaluator::stateless(params)?)),
};

impl CostEvaluator for Evaluator {
    fn evaluate(&mut self, expression: &str, scope: &[(&str, Value)]) -> Result<Value> {
        Evaluator::evaluate(self, expression, scope)
    }
}

impl Interpreter for Scripts {
    fn start(&mut self, pid: Pid, script: &Script) -> Result<Box<dyn ScriptBody>> {
        Ok(Box::new(Scripts::start(self, pid, script)?))
    }

    fn is_over_cap(&self) -> bool {
        Scripts::is_over_cap(self)
    }

    fn weights(&self) -> Vec<(Pid, usize)> {
        Scripts::weights(self)
    }
}

impl ScriptBody for ScriptProcess {
    fn resume(&mut self) -> Poll<Result<()>> {
        ScriptProcess::resume(self)
    }

    fn whereabouts(&self, task: Serial) -> (Option<String>, bool) {
        ScriptProcess::whereabouts(self, task)
    }

    fn has_finish(&self) -> bool {
        self.defines(c"finish")
    }

    fn finish(&mut self) -> Result<()> {
        ScriptProcess::finish(self)
    }

    fn close_variables(&mut self) -> Result<()> {
        ScriptProcess::close_variables(self)
    }

    fn into_returned(self: Box<Self>, actor: &dyn Fn() -> Actor) -> Returned {
        if !self.defines(c"fire") {
            return Returned { script: self, firings: None };
        }
        let shared = Rc::new(RefCell::new(*self));
        let firings: Coroutine = Box::pin(actor().fire_repeatedly(ScriptFirings(shared.clone())));
        Returned { script: Box::new(ScriptFirings(shared)), firings: Some(firings) }
    }
}

/// The executor's view of a script that its firings share.
impl ScriptBody for ScriptFirings {
    fn resume(&mut self) -> Poll<Result<()>> {
        self.0.borrow_mut().resume()
    }

    fn whereabouts(&self, task: Serial) -> (Option<String>, bool) {
        self.0.borrow().whereabouts(task)
    }

    fn has_finish(&self) -> bool {
        self.0.borrow().has_finish()
    }

    fn finish(&mut self) -> Result<()> {
        self.0.borrow_mut().finish()
    }

    fn close_variables(&mut self) -> Result<()> {
        self.0.borrow_mut().close_variables()
    }

    fn into_returned(self: Box<Self>, _: &dyn Fn() -> Actor) -> Returned {
        Returned { script: self, firings: None }
    }
}
