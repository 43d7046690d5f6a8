//! `require`.

use crate::support::{Desk, assert_has, everywhere};

const COUNTER: &str =
    "local count = 0\nreturn function() count = count + require('lib.step') delay(1) return count end";

fn desk(code: &str) -> Desk {
    let model = format!("[actors.a]\ncount = 2\ncode = '''{code} '''");
    Desk::new()
        .with("m.toml", model)
        .with("counter.lua", COUNTER)
        .with("lib/step/init.lua", "\u{feff}return index + 1\r\n")
}

#[test]
fn each_actor_runs_a_module_once_with_state_of_its_own() {
    let desk = desk("-- require 'absent'\nrequire 'counter'() record('n', require('counter')())");
    assert_eq!(everywhere(&desk.loader("m.toml").load().unwrap()).lines(), ["2 a[0] 2", "2 a[1] 4"]);
    assert_eq!(
        desk.tryst("run m.toml --nodes 2 --placement round-robin").stdout,
        desk.tryst("run m.toml").stdout
    );
}

#[test]
fn a_computed_name_must_be_listed() {
    let desk = desk("print(require('coun' .. 'ter')())");
    assert_has(
        &desk.tryst("run m.toml").stderr,
        "m.toml:3: there is no module `counter`; put its file beside",
    );
    let listed = format!("model.modules = ['counter']\n{}", desk.read("m.toml"));
    assert_has(&desk.with("m.toml", listed).tryst("run m.toml").stdout, "[1] a[1]: 2");
}

#[test]
fn a_mistake_in_a_module_has_its_own_file_and_line() {
    for (module, status, message) in [
        ("\nreturn = 1", 2, "counter.lua:2: "),
        ("\n\nerror('no')", 1, "counter.lua:3: no"),
        ("require 'counter'", 1, "counter.lua:1: module `counter` is required while it is loading"),
        ("require '../m'", 1, "there is no module `../m`"),
    ] {
        let ran = desk("require 'counter'").with("counter.lua", module).tryst("run m.toml");
        assert_eq!(ran.status, Some(status));
        assert_has(&ran.stderr, message);
    }
}
