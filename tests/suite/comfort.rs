//! Conveniences: units of time, the `player` kind, templates, warnings, and output for editors and terminals.

use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::Stdio;

use crate::support::{Desk, assert_has, everywhere, run, run_script, signal, wires};

#[test]
fn a_time_with_a_unit_is_in_seconds() {
    let model = "model = { stop_time = '1.5min', resolution = '1ps' }\nparams = { gap = '2.5ms', word = \"='5s'\" }
        actors.a = { kind = 'source', params = { period = '30 s', send = 'time' } }
        actors.b.code = 'delay(\"7ns\") print(now(), params.gap, params.word) while true do recv(\"in\") print(now()) end'";
    assert_eq!(
        run(&(model.to_owned() + &wires("a.out b.in latency='250us'"))).values(),
        ["7e-09\t0.0025\t5s", "30.00025", "60.00025"]
    );
}

fn played(sheet: &str) -> Result<String, String> {
    let model = "actors.log = { kind = 'player', params.file = 'in.csv' }\nactors.out = { kind = 'sink', params.record = true }";
    let desk = Desk::new().with("m.toml", model.to_owned() + &wires("log.out out.in")).with("in.csv", sheet);
    let model = desk
        .loader("m.toml")
        .load()
        .map_err(|mistake| format!("{}: {}", mistake.line.unwrap_or(0), mistake.message))?;
    Ok(everywhere(&model).timeline())
}

#[test]
fn a_player_reads_a_sheet_as_spreadsheets_save_it() {
    for sheet in [
        "time,size\n0.5,2\n60,1.5\n",
        "\u{feff}Load, by day\r\n\r\nTime;Size\r\n0,5;2\r\n;\r\n60;1,5\r\n",
        "size\tTIME (ms)\n\"2\"\t500\n1.5\t60000",
        "t,size,\n500ms,2,\n0:01:00,1.5,\n",
    ] {
        assert_eq!(played(sheet).unwrap(), "0.5 2, 60 1.5", "{sheet:?}");
    }
    assert_eq!(played("time,Who,urgent\n1,\"a, b\",TRUE").unwrap(), r#"1 {"urgent":true,"who":"a, b"}"#);
    for (sheet, message) in [
        ("0.5,2\n1,3", "1: found no header"),
        ("time,x\n2,1\n1,1", "3: `1` cannot be this row's time; times start"),
        ("time,x\nnoon,1", "2: `noon`"),
        ("time,x\n# a remark\n#N/A,1", "3: `#N/A`"),
        ("time,x\n1,\"1,500\"", "decimals or thousands"),
    ] {
        assert_has(&played(sheet).unwrap_err(), message);
    }
}

#[test]
fn each_template_runs_without_a_warning_and_overwrites_nothing() {
    for template in ["hello", "queue", "bank", "pipeline"] {
        let desk = Desk::new();
        assert_eq!(desk.tryst(&format!("new m --template {template}")).status, Some(0));
        assert_eq!(
            (&*desk.tryst("check m/model.toml").stderr, desk.tryst("run m/model.toml").status),
            ("", Some(0))
        );
        assert_has(&desk.tryst("new m").stderr, "exists already");
    }
}

#[test]
fn check_warns_of_likely_mistakes() {
    let model = "params = { rate = 1, spare = 2 }\nactors.feed.kind = 'source'\n[actors.a]\ncode = '''\nrecv('inn') -- send('no')\ndelay(params.rat)\nstop()'''\n# rate";
    let ran = Desk::new().with("m.toml", model.to_owned() + &wires("feed.out a.in")).tryst("check m.toml");
    let expected = [
        "m.toml:2: `feed` may never end",
        "m.toml:5: `a` uses the port `inn`, which has no channel; did you mean `in`?",
        "m.toml:6: `a` has no parameter `rat`; did you mean `rate`?",
        "m.toml:7: `a` calls `stop()`",
        "m.toml:3: `a` never uses its port `in`",
        "nothing uses the parameter `spare`",
    ];
    assert_eq!((ran.status, ran.stderr.lines().count()), (Some(0), expected.len()), "{ran:?}");
    ran.stderr.lines().zip(expected).for_each(|(line, expected)| assert_has(line, expected));
}

#[test]
fn every_kind_is_described_and_every_annotated_call_exists() {
    let desk = Desk::new();
    assert!(
        desk.tryst("kinds")
            .stdout
            .lines()
            .filter(|line| !line.starts_with(' '))
            .all(|line| line.ends_with('.'))
    );
    assert_has(&desk.tryst("kinds server").stdout, "  outputs  out (optional)\n  params   service\n");
    assert_has(&desk.tryst("completions bash").stdout, "--fail-on-deadlock");
    let annotations = desk.tryst("annotations").stdout;
    let call = |line: &str| match line.strip_prefix("function ") {
        Some(rest) => Some(
            rest.split('(')
                .next()?
                .replace("Task:", "spawn(now).")
                .replace("Signal:", "signal().")
                .replace("Resource:", "r."),
        ),
        None => Some(format!("rand.{}", line.strip_prefix("---@field ")?.split_once(" fun(")?.0)),
    };
    let checks: Vec<_> = annotations
        .lines()
        .filter_map(call)
        .map(|call| format!("assert(type({call}) == 'function', '{call}')\n"))
        .collect();
    assert!(checks.len() > 50);
    assert_eq!(run_script(&format!("local r = store('s')\n{}", checks.concat())).outcome.error, None);
}

#[test]
fn a_terminal_gets_a_progress_line_that_is_cleared_at_the_end() {
    let (mut master, mut slave, null) = (0, 0, std::ptr::null_mut::<libc::c_void>());
    // SAFETY: it fills in two descriptors, which the files then own.
    let [mut screen, terminal] = unsafe {
        assert_eq!(libc::openpty(&mut master, &mut slave, null.cast(), null.cast(), null.cast()), 0);
        [master, slave].map(|descriptor| std::fs::File::from_raw_fd(descriptor))
    };
    let desk = Desk::new().with(
        "m.toml",
        "model = { stop_time = 1e15, resolution = 1 }\nactors.a.code = 'while true do delay(1) end'",
    );
    let mut child = desk.command("run m.toml").stdout(Stdio::null()).stderr(terminal).spawn().unwrap();
    let mut read_until = |wanted: &str| {
        let mut shown = Vec::new();
        while !shown.ends_with(wanted.as_bytes()) {
            let mut byte = [0];
            screen.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        String::from_utf8(shown).unwrap()
    };
    let line = read_until("\x1b[K");
    signal(child.id(), libc::SIGINT);
    read_until("\r\x1b[K");
    child.wait().unwrap();
    assert!(line.starts_with("\rtime ") && line.contains(" left; each second "), "{line:?}");
}
