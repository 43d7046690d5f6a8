//! Expressions in a model file, and the syntax of its scripts.

use std::ffi::c_int;

use anyhow::{Result, anyhow, ensure};
use mlua_sys::*;
use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::model::Script;
use tryst_common::value::{Table, Value};

use super::arithmetic::Term;
use super::heap::{FIRST_OWN_SERIAL, Heap};
use super::internals::tryst_break;
use super::stack::{Stack, native};
use super::vm::Vm;

/// Instructions that one expression may take.
const PATIENCE: c_int = 20_000_000;
const MEMORY: usize = 1 << 30;
/// Instructions between two looks at both.
const STRIDE: c_int = 20;
const FILE: &str = "expression";
/// The main stack holds the names that every expression sees, and the metatable of a scope.
const SHARED: c_int = 1;
const SCOPE_METATABLE: c_int = 2;

const SETUP: &str = "local unknown = ...
    local shared = { math = math, string = string, table = table, tostring = tostring, tonumber = tonumber,
                     ipairs = ipairs, pairs = pairs, type = type, inf = math.huge }
    return shared, { __index = function(scope, name)
      if shared[name] == nil then unknown(name, scope, shared) end
      return shared[name]
    end }";

pub struct Evaluator {
    vm: Vm,
    compiled: FxHashMap<String, (c_int, Option<Term>)>,
    /// The defined names that stand for whole numbers.
    integers: FxHashMap<String, i64>,
    /// Where each expression's numbering of objects begins, if they must not show one another's.
    first_serial: Option<u64>,
}

impl Default for Evaluator {
    fn default() -> Self {
        let vm = Vm::new(MEMORY);
        // SAFETY: the stack is empty, and has room.
        unsafe {
            lua_pushcfunction(*vm.main, native!(unknown_name));
            vm.run_own(SETUP, 1, 2);
        }
        vm.heap.serial.set(FIRST_OWN_SERIAL);
        Self { vm, compiled: FxHashMap::default(), integers: FxHashMap::default(), first_serial: None }
    }
}

impl Evaluator {
    /// For expressions that a node's actors share. They must not define functions, and then none can
    /// leave anything for the next to find.
    pub(crate) fn stateless(params: &Table) -> Result<Self> {
        let mut evaluator = Self::default();
        evaluator.define("table", &Value::Nil)?;
        params.named().try_for_each(|(name, value)| evaluator.define(name, value))?;
        evaluator.first_serial = Some(evaluator.vm.heap.serial.get());
        Ok(evaluator)
    }

    /// Gives every later expression a name.
    pub fn define(&mut self, name: &str, value: &Value) -> Result<()> {
        match value {
            Value::Int(int) => self.integers.insert(name.to_owned(), *int),
            _ => self.integers.remove(name),
        };
        // SAFETY: `SHARED` is a table.
        unsafe { set(self.vm.main, SHARED, name, value) }
    }

    pub fn evaluate(&mut self, expression: &str, scope: &[(&str, Value)]) -> Result<Value> {
        let look_up = |name: &str| match scope.iter().rfind(|(known, _)| *known == name) {
            Some((_, Value::Int(int))) => Some(*int),
            Some(_) => None,
            None => self.integers.get(name).copied(),
        };
        if let Some(int) =
            self.compiled.get(expression).and_then(|(_, term)| term.as_ref()?.evaluate(&look_up))
        {
            return Ok(int.into());
        } else if let Some(time) = tryst_common::time::seconds(expression) {
            return Ok(time.into());
        }
        // SAFETY: user's code runs in a protected call, and the stack is left as it was.
        let value = unsafe {
            let value = self.call(expression, scope).and_then(|()| self.vm.main.value(-1));
            lua_settop(*self.vm.main, SCOPE_METATABLE);
            value
        };
        value.map_err(|error| {
            let problem =
                split_line(&error.to_string()).map_or_else(|| error.to_string(), |(_, problem)| problem);
            anyhow!("in the expression `{:.100}`: {problem}", expression.trim())
        })
    }

    unsafe fn call(&mut self, expression: &str, scope: &[(&str, Value)]) -> Result<()> {
        let lua = self.vm.main;
        if !self.compiled.contains_key(expression) {
            ensure!(!expression.trim().is_empty(), "it is empty");
            self.vm.load(&format!("return {expression}"), "...", FILE, 1)?;
            self.compiled
                .insert(expression.to_owned(), (luaL_ref(*lua, LUA_REGISTRYINDEX), Term::parse(expression)));
        }
        self.vm.heap.serial.set(self.first_serial.unwrap_or(self.vm.heap.serial.get()));
        lua_rawgeti(*lua, LUA_REGISTRYINDEX, self.compiled[expression].0.into());
        lua_createtable(*lua, 0, scope.len() as c_int);
        for (name, value) in scope {
            set(lua, lua_gettop(*lua), name, value)?;
        }
        lua_pushvalue(*lua, SCOPE_METATABLE);
        lua_setmetatable(*lua, -2);
        *lua_getextraspace(*lua).cast::<c_int>() = 0;
        lua_sethook(*lua, Some(check_limits), LUA_MASKCOUNT, STRIDE);
        let called = self.vm.call(1, LUA_MULTRET);
        ensure!(!self.vm.heap.is_over_cap.get(), "expressions take more than {} MiB of memory", MEMORY >> 20);
        let steps = *lua_getextraspace(*lua).cast::<c_int>();
        ensure!(steps < PATIENCE, "it takes more than {PATIENCE} steps; does it loop forever?");
        called?;
        ensure!(lua_gettop(*lua) == SCOPE_METATABLE + 1, "it must give one value; is a `,` meant as a `.`?");
        Ok(())
    }

    /// Refuses what a cost's expression may not be, before any run meets it.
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

    /// The error is a line and what is wrong there.
    pub fn check_syntax(&mut self, script: &Script) -> Result<(), (u32, String)> {
        // SAFETY: compiling is protected, and the function is dropped again.
        let compiled = unsafe {
            self.vm.load(&script.source, "...", FILE, script.start.line).map(|()| lua_pop(*self.vm.main, 1))
        };
        // Lua names no line when code nests too deeply.
        let too_deep = || (script.start.line, "the script nests too deeply; flatten it".to_owned());
        compiled.map_err(|error| split_line(&error.to_string()).unwrap_or_else(too_deep))
    }
}

fn split_line(message: &str) -> Option<(u32, String)> {
    let (line, problem) = message.strip_prefix(FILE)?.strip_prefix(':')?.split_once(": ")?;
    Some((line.parse().ok()?, problem.to_owned()))
}

unsafe fn set(lua: Stack, table: c_int, name: &str, value: &Value) -> Result<()> {
    lua.push_bytes(name);
    lua.push(value)?;
    lua_rawset(*lua, table);
    Ok(())
}

unsafe fn unknown_name(stack: Stack) -> Result<c_int> {
    let name = stack.text(1, "a name")?;
    let mut known = [stack.names(2), stack.names(3)].concat();
    known.sort_unstable();
    Err(match mistake::nearest(name, known) {
        Some(near) => anyhow!("`{name}` is not defined; did you mean `{near}`?"),
        None => anyhow!("`{name}` is not defined; add it to [params]"),
    })
}

/// The state's extra space counts the steps.
unsafe extern "C-unwind" fn check_limits(lua: *mut lua_State, _: *mut lua_Debug) {
    let steps = lua_getextraspace(lua).cast::<c_int>();
    *steps += STRIDE;
    if *steps >= PATIENCE || Heap::of(lua).is_over_cap.get() {
        tryst_break(lua);
    }
}
