//! One seed gives one search, however its runs are made.

use std::process::Stdio;

use super::search;
use crate::support::{Desk, signal, until};

const NOISY: &str = r#"
model.stop_time = 100
requirements.deadlines = true
search = { place = { task = "core" }, priorities = ["task"], vary = { speed = "1..3:0.01" } }
params.speed = 2
[actors]
core = { kind = "processor", count = 3, params = { speed = "=speed", power = "=speed ^ 2" } }
task = { kind = "task", count = 7, params = { period = "=8 + 3 * index", cost = { uniform = [2, 9] } } }
"#;
const LINE: &str = "m.toml --minimise energy --minimise task[6].response";

fn answer(desk: &Desk, folder: &str) -> [String; 5] {
    ["search.json", "front.csv", "designs.csv", "search.html", "front/1.toml"]
        .map(|name| desk.read(&format!("{folder}/{name}")))
}

fn runs(desk: &Desk, folder: &str) -> usize {
    std::fs::read_to_string(desk.path(&format!("{folder}/runs.jsonl"))).unwrap_or_default().lines().count()
}

#[test]
fn the_jobs_an_interrupt_and_a_smaller_budget_before_change_nothing() {
    let desk = Desk::new().with("m.toml", NOISY);
    search(&desk, &format!("{LINE} --budget 400 --jobs 1 --out alone"));
    search(&desk, &format!("{LINE} --budget 400 --jobs 5 --out wide"));
    assert_eq!(answer(&desk, "alone"), answer(&desk, "wide"));

    let mut command = desk.command(&format!("search {LINE} --budget 1000000 --out stopped"));
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    until("some runs", || (runs(&desk, "stopped") > 50).then_some(()));
    signal(child.id(), libc::SIGINT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    search(&desk, &format!("{LINE} --budget 400 --out stopped"));
    assert_eq!(answer(&desk, "alone"), answer(&desk, "stopped"));

    search(&desk, &format!("{LINE} --budget 200 --out grown"));
    let before = runs(&desk, "grown");
    search(&desk, &format!("{LINE} --budget 400 --out grown"));
    assert_eq!(answer(&desk, "alone"), answer(&desk, "grown"));
    assert!(runs(&desk, "grown") - before < runs(&desk, "alone") - 150);

    search(&desk, &format!("{LINE} --budget 400 --seed 2 --out other"));
    assert_ne!(desk.read("alone/designs.csv"), desk.read("other/designs.csv"));
}
