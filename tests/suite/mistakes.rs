//! Mistakes in what users type, and files as they really save them.

use crate::support::{Desk, assert_has};

const ACTORS: &str = "[actors.task]\ncode = 'propose(\"RUN\") print(now())'\n[actors.cpu]\ncount = 2\ncode = 'delay(index) propose{\"GO\", mapped = true}'\n";

fn refusal(desk: Desk, flags: &str) -> String {
    let ran = desk.tryst(&format!("check in/m.toml {flags}"));
    assert_eq!((ran.status, &*ran.stdout), (Some(2), ""), "{ran:?}");
    ran.stderr
}

fn mapped(mapping: impl AsRef<[u8]>) -> Desk {
    let model = format!(
        "[model]\nmapping = 'm.map'\n{ACTORS}[actors.tick]\nkind = 'clock'\nparams = {{ period = 1, count = 0 }}"
    );
    Desk::new().with("in/m.toml", model).with("in/m.map", mapping)
}

#[test]
fn a_mistake_in_a_model_has_a_line_and_a_hint() {
    let channel = |rest: &str| format!("{ACTORS}[[channels]]\nfrom = 'task.out'\n{rest}");
    let sink = |to: &str| channel(&format!("to = '{to}'\n[actors.s]\nkind = 'sink'"));
    let cases = [
        ("[actor.a]\ncode = ''".into(), 1, "did you mean `actors`?"),
        ("My model\n[actors.a]".into(), 1, "start a comment or a title with `#`"),
        ("[actors.a]\ncode = “x”".into(), 2, "straight quotes"),
        (String::new(), 1, "no actors"),
        ("[model]\n\nstoptime = 1".into(), 3, "did you mean `stop_time`?"),
        ("[model]\nstop_time = 1e30".into(), 2, "`resolution`"),
        ("[actors.a]\nKind = 'sink'".into(), 2, "did you mean `kind`?"),
        ("[actors.a]\nkind = 'sourc'".into(), 2, "did you mean `source`?"),
        ("[actors.a]\nkind = 'sink'\ncode = ''".into(), 1, "exactly one of"),
        ("[actors.a]\nkind = 'sink'".into(), 1, "`a.in` has no channel"),
        ("[actors.a]\nkind = 'clock'\n[actors.a.params]\nperod = 1".into(), 4, "did you mean `period`?"),
        (
            "[actors.a]\nkind = 'clock'\n[actors.a.params]\nperiod = { exp = 1 }".into(),
            4,
            "did you mean `exponential`?",
        ),
        ("[actors.a]\nscript = 'mm.toml'".into(), 2, "did you mean `m.toml`?"),
        ("[actors.a]\ncode = '''\nx = 1\nx = = 2\n'''".into(), 4, "unexpected symbol"),
        ("[params]\nsize = 2\n[actors.a]\ncode = ''\ncount = 'sise'".into(), 5, "did you mean `size`?"),
        ("[actors.a]\ncode = ''\ncount = '1,5'".into(), 3, "one value"),
        ("[actors.a]\ncode = ''\ncount = -1".into(), 3, "a whole number"),
        (channel(""), 6, "both `from` and `to`"),
        (channel("to = 'cpu'"), 8, "actor.port"),
        (channel("to = 'cpus[0].in'"), 8, "did you mean `cpu`?"),
        (channel("to = 'cpu.in'"), 8, "say which one"),
        (channel("to = 'cpu[i].in'\neach = 3"), 8, "indices are 0 to 1 when i = 2"),
        (channel("to = 'cpu[0].in'\nwhen = '1'"), 9, "true or false"),
        (channel("to = 'cpu[0].in'\nlatency = 0"), 9, "above 0"),
        (channel("to = 'cpu[0].in'\nlatency = 1\ncapacity = 1"), 10, "no `capacity`"),
        (channel("to = 'task.out'"), 8, "its own name"),
        (sink("s.inn"), 8, "did you mean `in`?"),
    ];
    for (model, line, hint) in cases {
        let message = refusal(Desk::new().with("in/m.toml", model), "");
        assert_has(&message, &format!("error: in/m.toml:{line}: "));
        assert_has(&message, hint);
    }
}

#[test]
fn a_mistake_in_a_script_file_or_a_setting_is_named() {
    let scripted = |script: &[u8]| {
        Desk::new()
            .with("in/m.toml", "[params]\nrate = 1\n[actors.a]\nscript = 's.lua'")
            .with("in/s.lua", script)
    };
    assert_has(&refusal(scripted(b"\n\nif x then"), ""), "in/s.lua:3: 'end' expected");
    assert_has(&refusal(scripted(b"\n-- caf\xe9"), ""), "in/s.lua:2: this is not UTF-8");
    assert_has(&refusal(scripted(b""), "--set rat=2"), "did you mean `rate`?");
    assert_has(&refusal(scripted(b""), "--set rate=1,5"), "it must be a number");
    assert_has(&refusal(Desk::new(), ""), "in/m.toml: cannot read");
}

#[test]
fn a_mistake_in_a_mapping_has_a_line_and_a_hint() {
    for (line, hint) in [
        ("tsk.RUN cpu[0].GO", "did you mean `task`?"),
        ("task.RUN cpu[2].GO", "indices are 0 to 1"),
        ("task.RUN tick.GO", "has no event `GO`"),
        ("task.RUN", "expected two events"),
        ("task.RUN cpu[x].GO", "is not an index"),
        ("task.RUN task.GO", "cannot meet itself"),
    ] {
        let message = refusal(mapped(format!("# first\r\n\r\n{line}")), "");
        assert_has(&message, "in/m.map:3: ");
        assert_has(&message, hint);
    }
}

#[test]
fn a_mapped_event_that_is_never_proposed_is_a_warning_and_its_partner_says_what_it_needs() {
    let ran = mapped("task.RUN cpu[1].G0").tryst("run in/m.toml");
    assert_has(&ran.stdout, "warning: m.map:1: `cpu[1].G0` was never proposed; did you mean `cpu[1].GO`?");
    assert_has(&ran.stdout, "task.RUN needs cpu[1].G0 (m.map:1)");
}

#[test]
fn a_mapping_may_be_saved_in_many_ways() {
    let clean = mapped("task.RUN cpu[1].GO").tryst("run in/m.toml");
    assert_has(&clean.stdout, "[1] task: 1.0");
    let utf16: Vec<_> = "\u{feff}task.RUN\tcpu[1].GO\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        "\u{feff}.task.RUN, .cpu[1].GO # why\r\n\r\n".as_bytes(),
        b"Our mapping\rApplication;Platform\r;\r\"task.RUN\";\"cpu[1].GO\";\r",
        &utf16,
    ] {
        assert_eq!(mapped(saved).tryst("run in/m.toml").stdout, clean.stdout);
    }
}

#[test]
fn a_model_and_its_script_may_have_a_bom_and_crlf() {
    let run = |save: fn(&str) -> String| {
        let model = save(
            "[actors.a]\nscript = 'a.lua'\n[actors.b]\ncode = '''\nprint([[x\ny]])\ndelay(1)\nerror('b')'''\n",
        );
        Desk::new()
            .with("m.toml", model)
            .with("a.lua", save("#!/usr/bin/lua\nprint('a')\n"))
            .tryst("run m.toml --json")
            .result()
    };
    let clean = run(str::to_owned);
    assert_eq!(clean["error"], "`b` failed at time 1: m.toml:8: b");
    assert_eq!(run(|text| format!("\u{feff}{}", text.replace('\n', "\r\n"))), clean);
}

#[test]
fn grouped_thousands_in_a_sheet_are_never_taken_for_text() {
    let play = |log: &str| {
        let model = "actors.log = { kind = 'player', params.file = 'log.csv' }
            actors.show.code = 'print(recv(\"in\") + 1)'
            channels = [{ from = 'log.out', to = 'show.in' }]";
        Desk::new().with("m.toml", model).with("log.csv", log).tryst("run m.toml")
    };
    assert_has(&play("time;size\n0;1\u{a0}200").stdout, "show: 1201\n");
    assert_has(&play("time;size\n0;1\u{202f}200,5").stdout, "show: 1201.5\n");
    assert_has(&play("time;size\n0;1.200,5").stderr, "log.csv:2: `1.200,5` groups thousands");
    assert_has(
        &play("time,size\r0,1\r1,\"1,200,300.5\"").stderr,
        "log.csv:3: `1,200,300.5` groups thousands",
    );
}
