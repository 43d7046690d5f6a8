//! Puts tryst's functions into a Lua state, and compiles scripts so that they find those functions.

use std::ffi::c_int;
use std::rc::Rc;

use anyhow::Result;
use tryst_common::model::Script;

use super::operation::entry;
use super::{
    channels, choice, coroutines, draws, globals, modal, output, proposal, random, resources, tasks, time,
    topology,
};
use crate::vm::anchor::Anchor;
use crate::vm::lazy;
use crate::vm::native::{Function, native};
use crate::vm::stack::Stack;
use crate::vm::state::Vm;

/// The functions that become globals of every script. The `.lua` files know this table as `calls`.
fn public_functions() -> Vec<(&'static str, Function)> {
    vec![
        entry::<channels::Send>(),
        entry::<channels::Recv>(),
        ("available", native!(channels::available)),
        ("width", native!(channels::width)),
        entry::<choice::Choose>(),
        entry::<proposal::Propose>(),
        entry::<time::Delay>(),
        entry::<time::WaitForDeadlock>(),
        entry::<time::Stop>(),
        ("now", native!(time::now)),
        ("timestamp", native!(time::timestamp)),
        ("remaining", native!(time::remaining)),
        ("idle", native!(time::idle)),
        ("either", native!(draws::either)),
        ("maybe", native!(draws::maybe)),
        ("between", native!(draws::between)),
        ("publish", native!(draws::publish)),
        ("progress", native!(draws::progress)),
        entry::<output::Record>(),
        ("observe", native!(output::observe)),
        ("observe_open", native!(output::observe_open)),
        ("level", native!(output::level)),
        ("spend", native!(output::spend)),
        entry::<topology::Create>(),
        entry::<topology::Remove>(),
        entry::<topology::Connect>(),
        entry::<topology::Disconnect>(),
    ]
}

/// The functions on which the `.lua` files build. They know this table as `internal`.
fn internal_functions() -> Vec<(&'static str, Function)> {
    vec![
        ("resume", coroutines::RESUME),
        ("yield", coroutines::YIELD),
        ("close", coroutines::CLOSE),
        ("is_waiting", coroutines::IS_WAITING),
        ("running", coroutines::RUNNING),
        ("is_yieldable", coroutines::IS_YIELDABLE),
        ("random", native!(random::math_random)),
        ("randomseed", native!(random::math_randomseed)),
        ("globals", native!(globals::running_globals)),
        ("mark_used", native!(globals::mark_used)),
        ("identity", native!(globals::identity)),
        ("hint", native!(globals::hint)),
        ("fail", native!(globals::fail)),
        ("spawn", native!(tasks::spawn)),
        ("new_signal", native!(tasks::new_signal)),
        ("set_signal", native!(tasks::set_signal)),
        ("interrupt", native!(tasks::interrupt)),
        ("shield", native!(tasks::shield)),
        ("restore_shield", native!(tasks::restore_shield)),
        ("new_resource", native!(resources::new_resource)),
        ("shared", native!(resources::shared)),
        ("verb", native!(resources::verb_named)),
        entry::<resources::Ask>(),
        ("until_next_shift", native!(resources::until_next_shift)),
        ("peek", native!(resources::peek)),
        ("release", native!(resources::release)),
        ("occupy", Function::of::<resources::Occupy>()),
        entry::<resources::Look>(),
        ("end_search", native!(resources::end_search)),
        ("make_modal", native!(modal::make_modal)),
        ("modal_phase", native!(modal::phase_named)),
        ("next_modal_step", native!(modal::next_step)),
        ("transition_event", native!(modal::event_of_transition)),
        ("unknown_state", native!(modal::describe_unknown_state)),
    ]
}

fn push_functions(stack: Stack, functions: Vec<(&str, Function)>) {
    stack.push_new_table(0, 0);
    for (name, function) in functions {
        stack.push_numbered(function);
        stack.raw_set_field(-2, name);
    }
}

/// What `globals.lua` returns.
pub struct Library {
    vm: Rc<Vm>,
    /// The function that gives a script the globals of the actor that runs it.
    environment: Anchor,
    globals_metatable: Anchor,
    add_module: Anchor,
    /// For each library, a table from an actor's globals to its copy.
    copies: Anchor,
}

impl Library {
    /// The main stack must be empty, and is left so.
    pub fn install(vm: &Rc<Vm>) -> Self {
        vm.with_stack(|stack| {
            push_functions(stack, public_functions());
            random::push_stream(stack, 0);
            stack.raw_set_field(-2, "rand");
            push_functions(stack, internal_functions());
            lazy::set_missing_parameter_handler(stack, native!(globals::read_missing_parameter));
        });
        for source in [include_str!("tasks.lua"), include_str!("resources.lua"), include_str!("modal.lua")] {
            vm.with_stack(|stack| {
                stack.push_copy(1);
                stack.push_copy(2);
            });
            vm.run_own(source, 2, Some(0));
        }
        vm.run_own(include_str!("globals.lua"), 2, Some(4));
        vm.with_stack(|stack| {
            let copies = Anchor::new(vm, stack);
            let add_module = Anchor::new(vm, stack);
            let globals_metatable = Anchor::new(vm, stack);
            let environment = Anchor::new(vm, stack);
            Self { vm: vm.clone(), environment, globals_metatable, add_module, copies }
        })
    }

    /// Makes a script a function that all actors can share, since it finds the globals of the one that calls it.
    pub fn compile(&self, script: &Script) -> Result<Anchor> {
        let globals = format!("_ENV({})", script.source.contains("_ENV"));
        self.vm.load(&script.source, &globals, &script.start.file, script.start.line)?;
        Ok(self.vm.with_stack(|stack| {
            self.environment.push(stack);
            stack.set_environment();
            Anchor::new(&self.vm, stack)
        }))
    }

    /// Lets scripts `require` a module.
    pub fn add_module(&self, name: &str, script: &Script) -> Result<()> {
        let function = self.compile(script)?;
        self.vm.with_stack(|stack| {
            self.add_module.push(stack);
            stack.push_bytes(name);
            function.push(stack);
            stack.push_bytes(&*script.start.file);
        });
        self.vm.call(3, Some(0))
    }

    /// Pushes the globals for a new actor.
    pub fn push_new_globals(&self, stack: Stack) {
        stack.push_new_table(0, 0);
        self.globals_metatable.push(stack);
        stack.set_metatable(-2);
    }

    /// Pushes the copy of each library, or nil, that belongs to the actor whose globals are in slot 1.
    pub fn push_copies(&self, stack: Stack) {
        self.copies.push(stack);
        let all = stack.top();
        for position in 1..=stack.raw_length(all) {
            stack.raw_get_at(all, position);
            stack.push_copy(1);
            stack.raw_get(-2);
            stack.copy(-1, -2);
            stack.pop(1);
        }
        for index in all..stack.top() {
            stack.copy(index + 1, index);
        }
        stack.pop(1);
    }

    /// Pops what [`Self::push_copies`] has pushed, and gives it to the actor whose globals are in slot 1.
    pub fn adopt_copies(&self, stack: Stack) {
        self.copies.push(stack);
        let all = stack.top();
        let count = stack.raw_length(all);
        for position in 1..=count {
            let copy = all - 1 - (count - position) as c_int;
            if !stack.is_absent(copy) {
                stack.raw_get_at(all, position);
                stack.push_copy(1);
                stack.push_copy(copy);
                stack.raw_set(-3);
                stack.pop(1);
            }
        }
        stack.set_top(all - 1 - count as c_int);
    }
}
