//! A script's tasks, each a Lua thread, and the calls from which `tasks.lua` makes the rest.

use std::ffi::{CStr, c_int};
use std::task::Poll;

use anyhow::{Result, bail, ensure};
use mlua_sys::*;
use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::value::Value;
use tryst_node::Params;
use tryst_node::kernel::resources::{Sort, Spec, Verb};
use tryst_node::kernel::{Choice, Claim, Interrupted, Kernel, MAIN, Pid, Serial, Turn};

use super::calls::{Operation, entry};
use super::process::ScriptProcess;
use super::requests::{Fields, flag, is_open, optional, read_time, spread};
use super::runtime::Runtime;
use super::stack::{Stack, native};

/// Each with its place in Lua's registry and, until it starts, the number of its arguments.
#[derive(Default)]
pub struct Tasks(FxHashMap<Serial, (Stack, c_int, c_int)>);

impl Tasks {
    pub fn into_anchors(self) -> impl Iterator<Item = c_int> {
        self.0.into_values().map(|(_, anchor, _)| anchor)
    }
}

impl ScriptProcess {
    /// `step` is how the body came back, if it has just made its first task or resource.
    #[inline(never)]
    pub(super) fn run_tasks(&mut self, step: Option<Poll<Result<()>>>) -> Poll<Result<()>> {
        let (kernel, main) = (self.runtime.kernel.clone(), self.thread);
        Turn::drive(&kernel, self.pid, step, |task| {
            let own = self.tasks.get_mut().as_mut().and_then(|tasks| tasks.0.get_mut(&task));
            let Some((thread, anchor, arguments)) = own.filter(|_| task != MAIN) else {
                return self.resume_thread();
            };
            let anchor = *anchor;
            (self.thread, self.arguments) = (*thread, std::mem::take(arguments));
            let step = self.resume_thread();
            self.thread = main;
            if step.is_ready() {
                self.tasks.get_mut().iter_mut().for_each(|tasks| _ = tasks.0.remove(&task));
                // SAFETY: the reference is the task's own, and it has ended.
                unsafe { luaL_unref(*self.runtime.vm.main, LUA_REGISTRYINDEX, anchor) };
            }
            step
        })
    }

    pub(super) fn thread_of(&self, task: Serial) -> Stack {
        self.tasks.borrow().as_ref().and_then(|tasks| tasks.0.get(&task)).map_or(self.thread, |own| own.0)
    }

    /// In the order started.
    pub(super) fn task_threads(&self) -> Vec<Stack> {
        let tasks = self.tasks.borrow();
        let mut threads: Vec<_> =
            tasks.iter().flat_map(|tasks| &tasks.0).map(|(&task, own)| (task, own.0)).collect();
        threads.sort_unstable_by_key(|&(task, _)| task);
        threads.into_iter().map(|(_, thread)| thread).collect()
    }
}

pub fn natives() -> [(&'static str, lua_CFunction); 11] {
    [
        entry::<Ask>(),
        ("spawn", native!(spawn)),
        ("new_signal", native!(new_signal)),
        ("set_signal", native!(set_signal)),
        ("interrupt", native!(interrupt)),
        ("new_resource", native!(new_resource)),
        ("shared", native!(shared)),
        ("release", native!(release)),
        ("peek", native!(peek)),
        ("shield", native!(shield)),
        ("restore_shield", native!(restore_shield)),
    ]
}

/// An interrupt is raised as a table, so that `try` can tell it from an error.
pub unsafe fn push_interrupt(stack: Stack, Interrupted { cause, ticket, .. }: Interrupted) -> Result<()> {
    let ticket = ticket.map_or(Value::Nil, |ticket| Value::Int(ticket as i64));
    stack.push(&Value::table([("interrupted", true.into()), ("cause", cause), ("ticket", ticket)]))
}

/// From now on the script switches between its tasks itself.
unsafe fn with_team<T>(
    stack: Stack,
    act: impl FnOnce(&mut Kernel, Pid, &mut Tasks) -> Result<T>,
) -> Result<T> {
    let (runtime, (mut kernel, pid)) = (Runtime::of(stack), Runtime::of(stack).kernel());
    let result = act(&mut kernel, pid, runtime.running().tasks.borrow_mut().get_or_insert_default());
    kernel.take_over_tasks(pid);
    result
}

unsafe fn give(stack: Stack, number: impl Into<u64>) -> c_int {
    lua_pushinteger(*stack, number.into() as i64);
    1
}

/// Takes a function and its arguments.
unsafe fn spawn(stack: Stack) -> Result<c_int> {
    let (values, thread) = (lua_gettop(*stack), Stack(lua_newthread(*stack)));
    ensure!(lua_checkstack(*thread, values) != 0, "too many arguments for a task");
    with_team(stack, |kernel, pid, tasks| {
        let task = kernel.spawn(pid)?;
        tasks.0.insert(task, (thread, luaL_ref(*stack, LUA_REGISTRYINDEX), values - 1));
        lua_xmove(*stack, *thread, values);
        Ok(give(stack, task))
    })
}

unsafe fn new_signal(stack: Stack) -> Result<c_int> {
    with_team(stack, |kernel, pid, _| Ok(give(stack, kernel.new_signal(pid))))
}

/// A raw field of a handle, as a whole number. It leaves the stack as it was.
unsafe fn number_in(stack: Stack, handle: c_int, field: &CStr, wanted: &str) -> Result<i64> {
    let mut is_number = 0;
    if stack.is_table(handle) {
        lua_pushstring(*stack, field.as_ptr());
        lua_rawget(*stack, handle);
        let number = lua_tointegerx(*stack, -1, &mut is_number);
        lua_pop(*stack, 1);
        if is_number != 0 {
            return Ok(number);
        }
    }
    bail!(
        "expected {wanted}, not {}; call its methods with `:`, not `.`",
        match stack.type_name(handle) {
            "nil" | "no value" => "nil".to_owned(),
            sort => format!("a {sort}"),
        }
    )
}

unsafe fn serial(stack: Stack, handle: c_int) -> Result<Serial> {
    Ok(number_in(stack, handle, c"serial", "a task or a signal")? as Serial)
}

unsafe fn supply(stack: Stack, handle: c_int) -> Result<u32> {
    Ok(number_in(stack, handle, c"(supply)", "a resource, a container or a store")? as u32)
}

unsafe fn set_signal(stack: Stack) -> Result<c_int> {
    with_team(stack, |kernel, pid, _| serial(stack, 1).map(|signal| kernel.set_signal(pid, signal)))
        .map(|()| 0)
}

unsafe fn interrupt(stack: Stack) -> Result<c_int> {
    with_team(stack, |kernel, pid, _| kernel.interrupt_task(pid, serial(stack, 1)?, stack.value(2)?))
        .map(|()| 0)
}

/// Takes whether to put off interrupts, and returns what `restore_shield` takes.
unsafe fn shield(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = Runtime::of(stack).kernel();
    Ok(kernel.shield(pid, flag(stack, 1) == Some(true)).map_or(0, |before| give(stack, before)))
}

unsafe fn restore_shield(stack: Stack) -> Result<c_int> {
    let (mut kernel, pid) = Runtime::of(stack).kernel();
    kernel.restore_shield(pid, serial_in(stack, 1)?);
    Ok(0)
}

unsafe fn serial_in(stack: Stack, slot: c_int) -> Result<Option<Serial>> {
    optional(stack, slot, |slot| Ok(stack.integer(slot, "a ticket")? as Serial))
}

/// Takes the sort's position, a name and a table of options.
unsafe fn new_resource(stack: Stack) -> Result<c_int> {
    let sort = Sort::ALL[stack.integer(1, "a sort")? as usize];
    let name = stack.text(2, &format!("a {}'s name, for its statistics,", sort.name()))?;
    let options = match stack.value(3)? {
        Value::Nil => Default::default(),
        Value::Table(options) => options,
        _ => return Err(stack.mistyped(3, "what follows the name", "a table such as { capacity = 2 }")),
    };
    let is_known = |key: &Value| key.as_str().is_some_and(|key| sort.params().contains(&key));
    if let Some((key, _)) = options.iter().find(|(key, _)| !is_known(key)) {
        let hint = mistake::hint(key.as_str().unwrap_or_default(), sort.params().iter().copied());
        bail!("a {} has no option {key}; {hint}", sort.name());
    }
    let spec = Spec::read(sort, &Params::new(options, Default::default()))?;
    with_team(stack, |kernel, pid, _| Ok(give(stack, kernel.new_resource(pid, name, spec)?)))
}

unsafe fn shared(stack: Stack) -> Result<c_int> {
    with_team(stack, |kernel, pid, _| {
        Ok(give(stack, kernel.shared_resource(pid, stack.text(1, "an actor's name")?)?))
    })
}

/// Takes a resource, and perhaps a ticket.
unsafe fn release(stack: Stack) -> Result<c_int> {
    let ticket = serial_in(stack, 2)?;
    with_team(stack, |kernel, pid, _| kernel.release(pid, supply(stack, 1)?, ticket)).map(|()| 0)
}

unsafe fn verb(stack: Stack) -> Result<Verb> {
    Ok(Verb::ALL[stack.integer(2, "a verb")? as usize])
}

unsafe fn peek(stack: Stack) -> Result<c_int> {
    let (kernel, pid) = Runtime::of(stack).kernel();
    stack.push(&kernel.peek(pid, supply(stack, 1)?, verb(stack)?).unwrap_or_default()).map(|()| 1)
}

/// Takes a resource, a verb, a value, options, and the ticket that it resumes. Returns whether
/// it was granted, and what it got.
struct Ask;

impl Operation for Ask {
    const NAME: &str = "ask";

    fn describe() -> String {
        "a call on a resource".to_owned()
    }

    unsafe fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        lua_settop(*stack, 5);
        let (verb, mut value) = (verb(stack)?, stack.value(3)?);
        let mut claim = Claim { resumes: serial_in(stack, 5)?, ..Claim::on(supply(stack, 1)?) };
        if !stack.is_absent(4) {
            ensure!(stack.is_table(4), stack.mistyped(4, "the options", "a table such as { timeout = 2 }"));
            let Fields { slots: [priority, timeout, deadline, slots], length } =
                spread(stack, 4, "a table of options", ["priority", "timeout", "deadline", "slots"])?;
            if !stack.is_absent(slots) {
                ensure!(verb.wants_slots(), "only `acquire` and `occupy` take `slots`");
                value = stack.value(slots)?;
            }
            ensure!(length == 0, "options have names, as in {{ timeout = 2 }}");
            claim = claim.priority(stack.number_or(priority, "`priority`", 0.0)?);
            claim = claim.timeout(read_time(stack, timeout, "`timeout`")?).deadline(read_time(
                stack,
                deadline,
                "`deadline`",
            )?);
        }
        Runtime::of(stack).running().tasks.borrow_mut().get_or_insert_default();
        kernel.choose(pid, &mut Choice::only(claim, verb, value))
    }

    unsafe fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        let chosen = kernel.take_chosen(pid);
        lua_settop(*stack, 0);
        lua_pushboolean(*stack, chosen.is_some().into());
        stack.push(&chosen.map(|chosen| chosen.value).unwrap_or_default()).map(|()| 2)
    }
}

/// Both read the branch of a choice in slot 2.
pub unsafe fn signal_branch(stack: Stack, choice: Choice) -> Result<Choice> {
    let Fields { slots: [handle, when], .. } = spread(stack, 2, "a branch", ["wait", "when"])?;
    let signal = serial(stack, handle)?;
    Runtime::of(stack).running().tasks.borrow_mut().get_or_insert_default();
    lua_pushstring(*stack, c"done".as_ptr());
    lua_rawget(*stack, handle);
    Ok(choice.signal(signal, flag(stack, -1) == Some(true)).when(is_open(stack, when)))
}

pub unsafe fn claim_branch(stack: Stack, choice: Choice) -> Result<Choice> {
    let keys = ["acquire", "put", "get", "value", "amount", "slots", "priority", "when"];
    let Fields { slots: [places @ .., value, amount, slots, priority, when], .. } =
        spread(stack, 2, "a branch", keys)?;
    let mut given = places.into_iter().zip(Verb::ALL).filter(|&(slot, _)| !stack.is_absent(slot));
    let (Some((place, verb)), None) = (given.next(), given.next()) else {
        bail!("a branch has only one of `acquire`, `put` and `get`")
    };
    let claim = Claim::on(supply(stack, place)?).priority(stack.number_or(priority, "`priority`", 0.0)?);
    ensure!(stack.is_absent(slots) || verb.wants_slots(), "only an `acquire` branch takes `slots`");
    let value =
        stack.value([slots, amount].into_iter().find(|&slot| !stack.is_absent(slot)).unwrap_or(value))?;
    Runtime::of(stack).running().tasks.borrow_mut().get_or_insert_default();
    Ok(choice.claim(claim, verb, value).when(is_open(stack, when)))
}
