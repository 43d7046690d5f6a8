//! Evaluates the expressions in a model file, and checks the syntax of its scripts.

mod arithmetic;

use std::ffi::c_int;
use std::rc::Rc;

use anyhow::{Result, anyhow, ensure};
use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::model::{Model, Script};
use tryst_common::time_unit::TimeUnit;
use tryst_common::value::Value;
use tryst_node::binding::CostEvaluator;

use self::arithmetic::Term;
use crate::vm::anchor::Anchor;
use crate::vm::heap::FIRST_OWN_SERIAL;
use crate::vm::native::native;
use crate::vm::stack::Stack;
use crate::vm::state::{MOST_INSTRUCTIONS, Vm};

/// The cap on the bytes that one evaluator's Lua state takes.
const MEMORY: usize = 1 << 30;
/// The file name under which Lua compiles, which is taken off its errors again.
const FILE: &str = "expression";

/// The slot of the main stack that holds the table of the names that every expression sees.
const DEFINED: c_int = 1;
/// The slot that holds the metatable through which an expression's own scope falls back on those names.
const SCOPE_METATABLE: c_int = 2;

/// Returns the values for those two slots.
const SETUP: &str = "local unknown = ...
    local shared = { math = math, string = string, table = table, tostring = tostring, tonumber = tonumber,
                     ipairs = ipairs, pairs = pairs, type = type, inf = math.huge }
    return shared, { __index = function(scope, name)
      if shared[name] == nil then unknown(name, scope, shared) end
      return shared[name]
    end }";

/// The names that the condition of a property finds defined, beside the model's parameters.
pub const CONDITION_FUNCTIONS: [&str; 13] = [
    "count", "any", "all", "sum", "distinct", "math", "string", "tostring", "tonumber", "ipairs", "pairs",
    "type", "inf",
];

/// Evaluates Lua expressions, each with a limit on its steps. They cannot reach the machine.
///
/// ```
/// use tryst_lua::Evaluator;
///
/// let mut evaluator = Evaluator::default();
/// evaluator.define("n", &4.into())?;
/// let next = evaluator.evaluate("(i + 1) % n", &[("i", 3.into())])?;
/// assert_eq!(next.as_int(), Some(0));
/// # anyhow::Ok(())
/// ```
pub struct Evaluator {
    vm: Rc<Vm>,
    compiled: FxHashMap<String, Compiled>,
    /// Those of the defined names that stand for whole numbers, for a [`Term`] to look up.
    integers: FxHashMap<String, i64>,
    /// If set, each expression numbers its objects from here, so that `tostring` shows nothing of earlier ones.
    first_serial: Option<u64>,
}

struct Compiled {
    function: Anchor,
    /// A faster form, if the expression is plain arithmetic.
    term: Option<Term>,
}

impl Default for Evaluator {
    fn default() -> Self {
        let vm = Rc::new(Vm::new(MEMORY));
        vm.with_stack(|stack| stack.push_closure(native!(unknown_name), 0));
        vm.run_own(SETUP, 1, Some(2));
        vm.heap().next_serial.set(FIRST_OWN_SERIAL);
        Self { vm, compiled: FxHashMap::default(), integers: FxHashMap::default(), first_serial: None }
    }
}

impl Evaluator {
    /// For costs, which all the actors of a node evaluate here. No expression can leave anything for the next to
    /// find: `table` is withheld, and [`Self::check_cost`] has refused functions, without which nothing can assign.
    pub(crate) fn stateless(model: &Model) -> Result<Self> {
        let mut evaluator = Self::default();
        evaluator.set_time_unit(model.unit());
        evaluator.define("table", &Value::Nil)?;
        for (name, value) in model.params.named() {
            evaluator.define(name, value)?;
        }
        evaluator.first_serial = Some(evaluator.vm.heap().next_serial.get());
        Ok(evaluator)
    }

    /// For the conditions of a model's properties, which can also call [`CONDITION_FUNCTIONS`].
    pub(crate) fn for_conditions(model: &Model) -> Result<Self> {
        let mut evaluator = Self::stateless(model)?;
        evaluator.vm.with_stack(|stack| stack.push_copy(DEFINED));
        evaluator.vm.run_own(include_str!("conditions.lua"), 1, Some(0));
        evaluator.first_serial = Some(evaluator.vm.heap().next_serial.get());
        Ok(evaluator)
    }

    /// The unit to which a time such as `2ms` converts.
    pub fn time_unit(&self) -> TimeUnit {
        self.vm.heap().time_unit.get()
    }

    /// Changes [`Self::time_unit`], which at first is the second.
    pub fn set_time_unit(&mut self, unit: TimeUnit) {
        self.vm.heap().time_unit.set(unit);
    }

    /// Gives a name a value in every later expression.
    pub fn define(&mut self, name: &str, value: &Value) -> Result<()> {
        match value {
            Value::Int(int) => self.integers.insert(name.to_owned(), *int),
            _ => self.integers.remove(name),
        };
        self.vm.with_stack(|stack| set_field(stack, DEFINED, name, value))
    }

    /// The value of an expression, or of a time with a unit. The names in `scope` hide the defined ones.
    pub fn evaluate(&mut self, expression: &str, scope: &[(&str, Value)]) -> Result<Value> {
        if let Some(int) = self.evaluate_term(expression, scope) {
            return Ok(int.into());
        }
        if let Some(time) = self.time_unit().read(expression) {
            return Ok(time.into());
        }
        let called = self.call(expression, scope);
        let value = self.vm.with_stack(|stack| {
            let value = called.and_then(|()| {
                ensure!(
                    stack.top() == SCOPE_METATABLE + 1,
                    "it must give one value; is a `,` meant as a `.`?"
                );
                stack.value(-1)
            });
            stack.set_top(SCOPE_METATABLE);
            value
        });
        value.map_err(|error| {
            let message = error.to_string();
            let problem = split_line(&message).map_or(&*message, |(_, problem)| problem);
            anyhow!("in the expression `{:.100}`: {problem}", expression.trim())
        })
    }

    /// The value of an expression that has been compiled before, if it can be had without Lua.
    fn evaluate_term(&self, expression: &str, scope: &[(&str, Value)]) -> Option<i64> {
        let look_up = |name: &str| match scope.iter().rfind(|(known, _)| *known == name) {
            Some((_, Value::Int(int))) => Some(*int),
            Some(_) => None,
            None => self.integers.get(name).copied(),
        };
        self.compiled.get(expression)?.term.as_ref()?.evaluate(&look_up)
    }

    /// Leaves the expression's values on the stack.
    fn call(&mut self, expression: &str, scope: &[(&str, Value)]) -> Result<()> {
        let vm = &self.vm;
        if !self.compiled.contains_key(expression) {
            ensure!(!expression.trim().is_empty(), "it is empty");
            vm.load(&format!("return {expression}"), "...", FILE, 1)?;
            let function = vm.with_stack(|stack| Anchor::new(vm, stack));
            self.compiled.insert(expression.to_owned(), Compiled { function, term: Term::parse(expression) });
        }
        if let Some(serial) = self.first_serial {
            vm.heap().next_serial.set(serial);
        }
        vm.with_stack(|stack| {
            self.compiled[expression].function.push(stack);
            push_scope(stack, scope)
        })?;
        let called = vm.call_with_limit(1);
        ensure!(!vm.heap().is_over_cap(), "expressions take more than {} MiB of memory", MEMORY >> 20);
        called
            .ok_or_else(|| anyhow!("it takes more than {MOST_INSTRUCTIONS} steps; does it loop forever?"))?
    }

    /// Refuses an expression that cannot be a cost, so that the error comes when the model is loaded.
    pub fn check_cost(&mut self, expression: &str) -> Result<()> {
        let mut words = expression.split(|c: char| !c.is_alphanumeric() && c != '_');
        ensure!(
            words.all(|word| word != "function"),
            "a cost cannot define a function; compute it in the script, as a term"
        );
        let script = Script { source: format!("return ({expression}\n)").into(), start: Default::default() };
        self.check_syntax(&script).map_err(|(_, problem)| {
            anyhow!("`{expression:.100}` is not a number or an expression: {problem}")
        })
    }

    /// Compiles a script without running it. The error is a line, and what is wrong there.
    pub fn check_syntax(&mut self, script: &Script) -> Result<(), (u32, String)> {
        let Err(error) = self.vm.load(&script.source, "...", FILE, script.start.line) else {
            self.vm.with_stack(|stack| stack.pop(1));
            return Ok(());
        };
        Err(match split_line(&error.to_string()) {
            Some((line, problem)) => (line, problem.to_owned()),
            // Lua names no line when code nests too deeply.
            None => (script.start.line, "the script nests too deeply; flatten it".to_owned()),
        })
    }
}

impl CostEvaluator for Evaluator {
    fn evaluate(&mut self, expression: &str, scope: &[(&str, Value)]) -> Result<Value> {
        Evaluator::evaluate(self, expression, scope)
    }
}

/// Splits one of Lua's errors into its line and the rest.
fn split_line(message: &str) -> Option<(u32, &str)> {
    let (line, problem) = message.strip_prefix(FILE)?.strip_prefix(':')?.split_once(": ")?;
    Some((line.parse().ok()?, problem))
}

/// Pushes the table of an expression's globals.
fn push_scope(stack: Stack, scope: &[(&str, Value)]) -> Result<()> {
    stack.push_new_table(0, scope.len());
    for (name, value) in scope {
        set_field(stack, stack.top(), name, value)?;
    }
    stack.push_copy(SCOPE_METATABLE);
    stack.set_metatable(-2);
    Ok(())
}

fn set_field(stack: Stack, table: c_int, name: &str, value: &Value) -> Result<()> {
    stack.push_bytes(name);
    stack.push(value)?;
    stack.raw_set(table);
    Ok(())
}

/// Takes a name and the two tables that lack it, and raises an error.
fn unknown_name(stack: Stack) -> Result<c_int> {
    let name = stack.text(1, "a name")?;
    let mut known = [stack.names(2), stack.names(3)].concat();
    known.sort_unstable();
    Err(match mistake::nearest(name, known) {
        Some(near) => anyhow!("`{name}` is not defined; did you mean `{near}`?"),
        None => anyhow!("`{name}` is not defined; add it to [params]"),
    })
}
