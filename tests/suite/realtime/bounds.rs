//! `tryst analyse`, against published bounds.

use serde_json::json;
use tryst::Loader;

use super::{bounds_of, system};
use crate::support::{Desk, assert_has};

fn bounds<const N: usize>(lines: &str, tasks: [&str; N]) -> [f64; N] {
    let all = bounds_of(&Loader::text(system(100, lines)).load().unwrap());
    tasks.map(|task| all[task].clone().unwrap())
}

#[test]
fn activation_chains_have_the_bounds_of_pycpa() {
    let lines = "p processor\n q processor
         A task p: priority = 2, period = 30, jitter = 5, steps = [{ compute = { uniform = [5, 10] } }, { activate = 'C' }]
         B task p: priority = 1, period = 15, jitter = 6, steps = [{ compute = { uniform = [1, 3] } }, { activate = 'D' }]
         C task q: priority = 2, cost = 2
         D task q: priority = 1, cost = { uniform = [4, 9] }";
    let desk = Desk::new().with("m.toml", system(100, lines));
    assert_eq!(
        desk.tryst("analyse m.toml --json").summary()["bounds"],
        json!({ "A": 10.0, "B": 13.0, "C": 2.0, "D": 19.0 })
    );
}

/// Lehoczky's example (1990), in which the fifth job of `b` is the worst.
#[test]
fn a_later_job_of_the_busy_window_can_be_the_worst() {
    let lines = "cpu processor
         a task cpu: priority = 2, period = 70, cost = 26
         b task cpu: priority = 1, period = 100, cost = 62";
    assert_eq!(bounds(lines, ["a", "b"]), [26.0, 118.0]);
}

/// Spuri's example (1996).
#[test]
fn edf_has_the_published_bounds() {
    let lines = "cpu processor: policy = 'edf'
         a task cpu: cost = 1, deadline = 4, period = 4
         b task cpu: cost = 2, deadline = 9, period = 6
         c task cpu: cost = 2, deadline = 6, period = 8
         d task cpu: cost = 2, deadline = 12, period = 16";
    assert_eq!(bounds(lines, ["a", "b", "c", "d"]), [2.0, 7.0, 4.0, 10.0]);
}

#[test]
fn the_kinds_periodic_and_sporadic_are_bounded_too() {
    let lines = "cpu processor: preemptive = false
         a periodic cpu: priority = 2, period = 10, cost = 2
         b sporadic cpu: priority = 1, min_gap = 20, cost = 5";
    assert_eq!(bounds(lines, ["a", "b"]), [7.0, 7.0]);
}

#[test]
fn it_says_why_a_task_has_no_bound() {
    for (lines, words) in [
        ("cpu processor\n a task cpu: period = 10, cost = 11", "110.0% of `cpu`"),
        ("cpu processor\n a task cpu: period = 10, cost = { exponential = 1 }", "cost"),
        ("cpu processor: cores = 2\n a task cpu: period = 10, cost = 1", "cores"),
        ("cpu processor\n a task cpu: period = 10, steps = [{ wait = 'x' }]", "wait"),
        (
            "cpu processor\n a task cpu: period = 10, cost = 1\n b task cpu: priority = 5, period = 9, steps = [{ wait = 'x' }]",
            "`b` can delay it",
        ),
    ] {
        let desk = Desk::new().with("m.toml", system(100, lines));
        let found = desk.tryst("analyse m.toml --json").summary();
        assert_eq!(found["bounds"], json!({}), "{lines}");
        assert_has(found["unbounded"]["a"].as_str().unwrap(), words);
        assert_has(&desk.tryst("analyse m.toml").stdout, words);
    }
}

#[test]
fn a_script_on_the_same_core_leaves_no_false_bound() {
    let model = r#"
        model = { stop_time = 100, mapping = ["a cpu", "user.work cpu time=30 priority=9"] }
        actors.cpu.kind = "processor"
        actors.a = { kind = "task", params = { period = 50, cost = 1, priority = 1 } }
        actors.user.code = 'propose("work")'
    "#;
    assert!(bounds_of(&Loader::text(model).load().unwrap()).values().all(Result::is_err));
}
