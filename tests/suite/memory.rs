//! The cap on scripts' memory.

use crate::support::{Desk, assert_has};

fn model(code: &str) -> Desk {
    Desk::new().with(
        "m.toml",
        format!("[actors.quiet]\ncode = 'delay(2)'\n[actors.hog]\ncode = '''delay(1) {code} '''"),
    )
}

#[test]
fn a_script_cannot_pass_the_cap_or_catch_it() {
    let hoard = "local t = {} while true do t[#t + 1] = ('x'):rep(1000) .. #t end";
    let scripts = [
        hoard.to_owned(),
        format!("while true do pcall(function() {hoard} end) end"),
        format!("while true do coroutine.resume(coroutine.create(function() {hoard} end)) end"),
        format!("table.sort({{1, 2}}, function() {hoard} end)"),
        "print(pcall(string.rep, 'x', 1 << 30))".to_owned(),
        "local s = 'x' while true do s = s .. s end".to_owned(),
    ];
    for (code, flags) in scripts.iter().flat_map(|code| [(code, ""), (code, "--nodes 2")]) {
        let ran = model(code).tryst(&format!("run m.toml --script-memory 16 {flags}"));
        assert_eq!(ran.status, Some(1), "{code} {flags}: {ran:?}");
        ["hog", "16 MiB"].iter().for_each(|part| assert_has(&ran.stderr, part));
        assert!(!ran.stdout.contains("false"), "{ran:?}");
    }
}

#[test]
fn garbage_does_not_count_against_the_cap() {
    let desk = model("keep = ('k'):rep(5 << 20) for i = 1, 200000 do local s = ('x'):rep(1000) .. i end");
    assert_eq!(
        desk.tryst("run m.toml --script-memory 16 --json").result(),
        desk.tryst("run m.toml --json").result()
    );
}
