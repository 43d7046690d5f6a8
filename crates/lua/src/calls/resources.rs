//! The Rust half of resources, containers and stores. `resources.lua` makes the objects that scripts see.
//!
//! `occupy` and a `get` with `where` take several waits each. [`Occupation`] and [`Search`] decide which, as they
//! do for actors in Rust.

use std::ffi::c_int;

use anyhow::{Context, Result, bail, ensure};

use tryst_common::value::Value;
use tryst_node::binding::resources::{Sort, Verb};
use tryst_node::binding::{
    self, Found, Kernel, Occupation, Pid, Search, WaitError, add_claim, claim_on, only_claim,
};
use tryst_node::{Choice, Claim};

use super::fields::{BRANCH, Fields, is_open, read_handle, read_time, spread};
use super::operation::{NOT_BEGUN, Operation, Progress, advance, raise, suspend, take_wait_error};
use super::tasks::{read_ticket, with_tasks};
use crate::runtime::script::running;
use crate::vm::native::{Exit, Native};
use crate::vm::stack::Stack;

/// What errors call the operations of this module.
const DESCRIPTION: &str = "a call on a resource";

/// The kernel's number for a resource, a container or a store.
fn read_resource(stack: Stack, handle: c_int) -> Result<u32> {
    Ok(read_handle(stack, handle, c"(supply)", "a resource, a container or a store")? as u32)
}

/// Takes the name of a verb, and returns the number that [`Ask`] and [`peek`] take for it.
pub fn verb_named(stack: Stack) -> Result<c_int> {
    let name = stack.text(1, "a verb")?;
    let position = Verb::ALL.iter().position(|verb| verb.name() == name).context("there is no such verb")?;
    stack.push_integer(position as i64);
    Ok(1)
}

fn read_verb(stack: Stack, slot: c_int) -> Result<Verb> {
    Ok(Verb::ALL[stack.integer(slot, "a verb")? as usize])
}

/// Reads a resource and a table of options, which may be nil. It also gives the option `slots`, if that is set.
fn read_claim(stack: Stack, resource: c_int, options: c_int, verb: Verb) -> Result<(Claim, Option<Value>)> {
    let claim = claim_on(read_resource(stack, resource)?, None);
    if stack.is_absent(options) {
        return Ok((claim, None));
    }
    ensure!(
        stack.is_table(options),
        stack.mistyped(options, "the options", "a table such as { timeout = 2 }")
    );
    let Fields { slots: [priority, timeout, deadline, slots], length } =
        spread(stack, options, "a table of options", ["priority", "timeout", "deadline", "slots"])?;
    ensure!(stack.is_absent(slots) || verb.wants_slots(), "only `acquire` and `occupy` take `slots`");
    let slots = stack.optional(slots, || stack.value(slots))?;
    ensure!(length == 0, "options have names, as in {{ timeout = 2 }}");
    let claim = claim
        .priority(stack.number_or(priority, "`priority`", 0.0)?)
        .timeout(read_time(stack, timeout, "`timeout`")?)
        .deadline(read_time(stack, deadline, "`deadline`")?);
    Ok((claim, slots))
}

/// Takes "resource", "container" or "store", a name, and a table of options. Returns the kernel's number for it.
pub fn new_resource(stack: Stack) -> Result<c_int> {
    let sort = stack.text(1, "a sort")?;
    let sort = Sort::ALL.into_iter().find(|known| known.name() == sort).context("there is no such sort")?;
    let name = stack.text(2, &format!("a {}'s name, for its statistics,", sort.name()))?;
    let options = match stack.value(3)? {
        Value::Nil => Default::default(),
        Value::Table(options) => options,
        _ => return Err(stack.mistyped(3, "what follows the name", "a table such as { capacity = 2 }")),
    };
    with_tasks(stack, |kernel, pid, _| {
        stack.push_integer(binding::new_resource(kernel, pid, sort, name, options)?.into());
        Ok(1)
    })
}

/// Takes the name of an actor that is a resource, and returns the kernel's number for it.
pub fn shared(stack: Stack) -> Result<c_int> {
    with_tasks(stack, |kernel, pid, _| {
        stack.push_integer(kernel.shared_resource(pid, stack.text(1, "an actor's name")?)?.into());
        Ok(1)
    })
}

/// Takes a resource, and perhaps the ticket of the hold to give up.
pub fn release(stack: Stack) -> Result<c_int> {
    let ticket = read_ticket(stack, 2)?;
    with_tasks(stack, |kernel, pid, _| kernel.release(pid, read_resource(stack, 1)?, ticket))?;
    Ok(0)
}

/// Takes a resource. Returns the time until its timetable changes its capacity, or nothing if that will not happen.
pub fn until_next_shift(stack: Stack) -> Result<c_int> {
    let (kernel, pid) = running(stack).kernel();
    let Some(wait) = kernel.until_next_shift(pid, read_resource(stack, 1)?) else { return Ok(0) };
    stack.push_float(wait);
    Ok(1)
}

/// Takes a resource and a verb that is a question. Returns the answer, or nil if another actor must be asked.
pub fn peek(stack: Stack) -> Result<c_int> {
    let (kernel, pid) = running(stack).kernel();
    stack.push(&kernel.peek(pid, read_resource(stack, 1)?, read_verb(stack, 2)?).unwrap_or_default())?;
    Ok(1)
}

/// Takes a resource, a verb, a value and options. Returns whether the claim was granted, and what it got.
pub struct Ask;

impl Operation for Ask {
    const NAME: &str = "ask";

    fn describe() -> String {
        DESCRIPTION.to_owned()
    }

    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        let verb = read_verb(stack, 2)?;
        let value = stack.value(3)?;
        let (claim, slots) = read_claim(stack, 1, 4, verb)?;
        running(stack).use_tasks();
        kernel.choose(pid, &mut only_claim(claim, verb, slots.unwrap_or(value)))
    }

    fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        let chosen = kernel.take_chosen(pid);
        stack.push_bool(chosen.is_some());
        stack.push(&chosen.map(|chosen| chosen.value).unwrap_or_default())?;
        Ok(2)
    }
}

/// Takes a resource, a duration and options. Returns false if the first wait for slots timed out.
///
/// As an [`Operation`] it is one wait of the [`Occupation`], which has a result only if it was the last.
pub struct Occupy;

impl Occupy {
    const RESOURCE: c_int = 1;
    const DURATION: c_int = 2;
    const OPTIONS: c_int = 3;
    /// Once the first wait has begun, this slot holds the occupation's key among the actor's.
    const KEY: c_int = 4;

    #[inline]
    fn key(stack: Stack) -> Option<usize> {
        stack.as_integer(Self::KEY).map(|key| key as usize)
    }

    fn read_slots(stack: Stack) -> Result<Value> {
        if stack.is_absent(Self::OPTIONS) {
            return Ok(Value::Nil);
        }
        stack.raw_get_field(Self::OPTIONS, c"slots");
        let slots = stack.value(-1);
        stack.pop(1);
        slots
    }

    /// Says whether the occupation goes on after a wait has failed.
    #[cold]
    fn survives(stack: Stack, wait_error: &WaitError) -> Result<bool> {
        let Some(key) = Self::key(stack) else { return Ok(false) };
        let interrupt = match wait_error {
            WaitError::Interrupted(interrupt) => Some(interrupt),
            WaitError::Refused(_) => None,
        };
        with_tasks(stack, |kernel, pid, tasks| {
            let survives = tasks.occupations[key].fail_wait(kernel, pid, interrupt);
            if !matches!(survives, Ok(true)) {
                tasks.occupations.remove(key);
            }
            survives
        })
    }
}

impl Operation for Occupy {
    const NAME: &str = "occupy";

    fn describe() -> String {
        DESCRIPTION.to_owned()
    }

    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        let script = running(stack);
        let duration = || stack.number(Self::DURATION, "a delay");
        if let Some(key) = Self::key(stack) {
            let occupation = &script.use_tasks().occupations[key];
            return occupation.begin_wait(kernel, pid, || Self::read_slots(stack), duration);
        }
        let (claim, slots) = read_claim(stack, Self::RESOURCE, Self::OPTIONS, Verb::Occupy)?;
        let occupations = &mut script.use_tasks().occupations;
        let key = occupations.insert(Occupation::new(claim));
        stack.set_top(Self::KEY - 1);
        stack.push_integer(key as i64);
        occupations[key].begin_wait(kernel, pid, || Ok(slots.unwrap_or_default()), duration)
    }

    fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        let key = Self::key(stack).expect("the wait has begun");
        let occupations = &mut running(stack).use_tasks().occupations;
        let Some(was_served) = occupations[key].end_wait(kernel, pid)? else { return Ok(0) };
        occupations.remove(key);
        stack.push_bool(was_served);
        Ok(1)
    }
}

impl Native for Occupy {
    fn call(stack: Stack, mut context: isize) -> Result<Exit> {
        loop {
            let wait_error = match advance::<Self>(stack, context) {
                Ok(Progress::Finished(0)) => None,
                Ok(Progress::Finished(results)) => return Ok(Exit::Return(results)),
                Ok(Progress::Suspended(context)) => return Ok(suspend(stack, context)),
                Ok(Progress::Failed) => Some(take_wait_error(stack)),
                Err(error) => Some(WaitError::Refused(error)),
            };
            if let Some(wait_error) = wait_error
                && !Self::survives(stack, &wait_error)?
            {
                return raise(stack, wait_error);
            }
            context = NOT_BEGUN;
        }
    }
}

/// One wait of a [`Search`]. It takes a table that stands for the search, a store, options, and whether the item
/// that was last returned passed the test. It returns whether the search is over, and an item or nil.
pub struct Look;

impl Look {
    const SEARCH: c_int = 1;
    const STORE: c_int = 2;
    const OPTIONS: c_int = 3;
    const VERDICT: c_int = 4;

    /// The search's key among the actor's, which its table lists once it has begun.
    fn key(stack: Stack) -> Option<usize> {
        stack.raw_get_at(Self::SEARCH, 1);
        stack.as_integer(-1).map(|key| key as usize)
    }

    fn start_search(stack: Stack, kernel: &Kernel) -> Result<usize> {
        let (claim, _) = read_claim(stack, Self::STORE, Self::OPTIONS, Verb::Look)?;
        let mut search = Search::new(claim);
        // A negative timeout is left for the kernel to refuse.
        stack.raw_get_field(Self::OPTIONS, c"timeout");
        if stack.as_float(-1).is_some_and(|timeout| timeout >= 0.0) {
            search.count_timeout_from(kernel.now());
        }
        let key = running(stack).use_tasks().searches.insert(search);
        stack.push_integer(key as i64);
        stack.raw_set_at(Self::SEARCH, 1);
        Ok(key)
    }
}

impl Operation for Look {
    const NAME: &str = "look";

    fn describe() -> String {
        DESCRIPTION.to_owned()
    }

    fn begin(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<()> {
        let has_passed = stack.is_true(Self::VERDICT);
        stack.set_top(Self::OPTIONS);
        let key = match Self::key(stack) {
            Some(key) => key,
            None => Self::start_search(stack, kernel)?,
        };
        let search = &mut running(stack).use_tasks().searches[key];
        if has_passed {
            search.accept();
        }
        search.begin_wait(kernel, pid)
    }

    fn finish(stack: Stack, kernel: &mut Kernel, pid: Pid) -> Result<c_int> {
        stack.set_top(Self::SEARCH);
        let key = Self::key(stack).expect("the wait has begun");
        let (is_over, item) = match running(stack).use_tasks().searches[key].end_wait(kernel, pid) {
            Found::Candidate(item) => (false, item),
            Found::Taken(item) => (true, item),
            Found::Nothing => (true, Value::Nil),
        };
        stack.push_bool(is_over);
        stack.push(&item)?;
        Ok(2)
    }
}

/// `__close` of the table that stands for a search.
pub fn end_search(stack: Stack) -> Result<c_int> {
    if let Some(key) = Look::key(stack) {
        with_tasks(stack, |kernel, pid, tasks| tasks.searches.remove(key).close(kernel, pid))?;
    }
    Ok(0)
}

/// Adds the `{ acquire = ... }`, `{ put = ... }` or `{ get = ... }` in the slot [`BRANCH`] to a choice.
pub fn add_branch<'a>(stack: Stack, choice: Choice<'a>) -> Result<Choice<'a>> {
    let keys = ["acquire", "put", "get", "value", "amount", "slots", "priority", "when"];
    let Fields { slots: [acquire, put, get, value, amount, slots, priority, when], .. } =
        spread(stack, BRANCH, "a branch", keys)?;
    let verbs = [(acquire, Verb::Acquire), (put, Verb::Put), (get, Verb::Get)];
    let mut given = verbs.into_iter().filter(|&(slot, _)| !stack.is_absent(slot));
    let (Some((resource, verb)), None) = (given.next(), given.next()) else {
        bail!("a branch has only one of `acquire`, `put` and `get`")
    };
    let claim = claim_on(read_resource(stack, resource)?, None);
    let claim = claim.priority(stack.number_or(priority, "`priority`", 0.0)?);
    ensure!(stack.is_absent(slots) || verb.wants_slots(), "only an `acquire` branch takes `slots`");
    let quantity = [slots, amount].into_iter().find(|&slot| !stack.is_absent(slot));
    let value = stack.value(quantity.unwrap_or(value))?;
    running(stack).use_tasks();
    Ok(add_claim(choice, claim, verb, value).when(is_open(stack, when)))
}
