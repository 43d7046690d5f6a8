//! What a search refuses, and what it does with designs that fail.

use super::{TASKS, front, search};
use crate::support::{Desk, assert_has};

#[test]
fn a_mistake_in_the_space_is_named_by_its_line() {
    for (entry, message) in [
        ("plase = {}", "unknown key `plase` in [search]; did you mean `place`?"),
        ("place = { tsak = 'core' }", "`tsak` names no task; did you mean `task`?"),
        ("place = { task = 'coer[*]' }", "`coer[*]` names no processor or bus; did you mean `core`?"),
        ("place = { app.task = 'core' }", "put a name with a dot in quotes"),
        ("priorities = ['task']", "`task[0]` is on no processor"),
        ("apart = ['task']\nplace.task = 'core'", "4 tasks cannot be apart on 2 of the processors"),
        (
            "apart = ['task[0]', 'task[1]']\ntogether = ['task']\nplace.task = 'core'",
            "two of these tasks are to be both",
        ),
        ("only_on = { 'task[0]' = 'core[1]' }\nplace.task = 'core[0]'", "no processor is left for `task[0]`"),
        ("offsets = ['core']", "`core` names no task or frame with a period"),
        ("offsets.task = [-1, 2]", "an offset must be a time, 0 or more, not `-1`"),
        ("capacities = { '*' = '1..4' }", "`*` names no channel that has a capacity"),
        ("vary.coers = '1..4'", "cannot vary `coers`, which is not in [params]; did you mean `cores`?"),
        ("vary.cores = []", "`cores` must be a range"),
        ("vary.cores = '4..1'", "the steps of `4..1` must reach its end"),
    ] {
        let desk = Desk::new().with("m.toml", format!("{TASKS}[search]\n{entry}"));
        for command in ["check m.toml", "search m.toml --minimise time"] {
            let ran = desk.tryst(command);
            assert_eq!(ran.status, Some(2), "{entry}: {ran:?}");
            assert_has(&ran.stderr, &format!("m.toml:8: {message}"));
        }
    }
}

#[test]
fn a_mistake_in_a_flag_is_named_by_the_flag() {
    let desk = Desk::new().with("m.toml", TASKS);
    for (flags, message) in [
        ("--minimise time", "nothing is free"),
        ("--place task=core", "there is nothing to look for"),
        ("--place tsak=core --minimise time", "error: --place: `tsak` names no task"),
        ("--place task=core --require soon", "error: --require: `soon` must be a condition"),
        (
            "--place task=core --minimise task[0].respons",
            "no run has the figure `task[0].respons`; did you mean",
        ),
        ("--place task=core --minimise total_capacity", "there are none"),
        ("--place task=core --minimise time*", "is no objective"),
        ("--vary cores=1,many --minimise time", "it must be a number, such as 1.5 (with cores=many)"),
    ] {
        let ran = desk.tryst(&format!("search m.toml {flags}"));
        assert_eq!(ran.status, Some(2), "{flags}: {ran:?}");
        assert_has(&ran.stderr, message);
    }
}

#[test]
fn a_design_that_fails_loses_no_other_and_is_reported() {
    let desk = Desk::new().with(
        "m.toml",
        "params.n = 1\nactors.a.code = 'assert(params.n % 3 ~= 0, \"unlucky\") delay(params.n)'",
    );
    let summary = search(&desk, "m.toml --vary n=1..9 --maximise time");
    assert_eq!(
        (front(&summary), &summary["complete"], &summary["failed"]),
        (vec![vec![8.0]], &false.into(), &3.into())
    );
    assert_has(
        summary["warnings"][0].as_str().unwrap(),
        "3 designs failed, the first with: `a` failed at time 0: m.toml:2: unlucky",
    );
    let ran = desk.tryst("search m.toml --vary n=3,6 --maximise time");
    assert!(ran.status == Some(1) && ran.stderr.contains("every design failed"), "{ran:?}");
}

#[test]
fn a_users_file_in_the_folder_is_never_replaced() {
    for name in ["front/1.toml", "nearest.toml", "front.csv", "designs.csv", "search.json", "search.html"] {
        let desk = Desk::new().with("m.toml", TASKS);
        std::fs::create_dir_all(desk.path("search/front")).unwrap();
        let desk = desk.with(&format!("search/{name}"), "mine");
        let ran = desk.tryst("search m.toml --place task=core --require deadlines");
        assert_eq!((ran.status, &*desk.read(&format!("search/{name}"))), (Some(2), "mine"), "{ran:?}");
    }
}

#[test]
fn a_design_that_never_ends_does_not_hold_up_the_search() {
    let model = "params.n = 1\nactors.a.code = 'repeat delay(params.n) until params.n ~= 2'";
    let summary = search(&Desk::new().with("m.toml", model), "m.toml --vary n=1..5 --maximise time");
    assert_eq!(front(&summary), [[5.0]]);
    assert_has(
        summary["warnings"][0].as_str().unwrap(),
        "it had not ended after 2000000 steps; give the model a `stop_time`",
    );
}
