//! The promises that make `Stack` safe.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::stack::Stack;
use super::state::Vm;

const CAP: usize = 2 << 20;

fn make_garbage(stack: Stack, kibibytes: usize) {
    for _ in 0..kibibytes {
        stack.push_bytes([b'-'; 1024]);
        stack.pop(1);
    }
}

#[test]
fn a_borrowed_string_outlives_its_slot() {
    Vm::new(CAP).with_stack(|stack| {
        stack.push_bytes([b'x'; 1024]);
        let borrowed = stack.as_bytes(-1).unwrap();
        stack.pop(1);
        make_garbage(stack, 1000);
        assert_eq!(borrowed, [b'x'; 1024]);
    });
}

#[test]
fn garbage_that_only_rust_makes_is_collected() {
    let vm = Vm::new(CAP);
    for _ in 0..100 {
        vm.with_stack(|stack| make_garbage(stack, 100));
    }
    assert!(!vm.heap().is_over_cap());
    vm.with_stack(|stack| make_garbage(stack, CAP >> 10));
    assert!(vm.heap().is_over_cap());
}

#[test]
fn the_stack_grows_as_values_are_pushed() {
    Vm::new(CAP).with_stack(|stack| {
        for number in 1..=500 {
            stack.push_integer(number);
        }
        stack.set_top(1000);
        assert_eq!(
            [500, -501, 501, 5000].map(|index| stack.as_integer(index)),
            [Some(500), Some(500), None, None]
        );
    });
}

#[test]
fn a_mistake_panics_before_it_reaches_lua() {
    let mistakes: [fn(&Vm, Stack); 7] = [
        |_, stack| stack.pop(3),
        |_, stack| stack.push_copy(-3),
        |_, stack| stack.push_copy(0),
        |_, stack| stack.copy(1, 3),
        |_, stack| _ = stack.raw_get_at(2, 1),
        |_, stack| {
            stack.push_bool(true);
            stack.raw_set(1);
        },
        |vm, _| _ = vm.call(1, None),
    ];
    let vm = Vm::new(CAP);
    for (number, mistake) in mistakes.into_iter().enumerate() {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            vm.with_stack(|stack| {
                stack.set_top(0);
                stack.push_new_table(0, 0);
                stack.push_float(f64::NAN);
                mistake(&vm, stack);
            });
        }));
        assert!(outcome.is_err(), "mistake {number}");
    }
}
