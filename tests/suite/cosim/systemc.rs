//! SystemC models that are built with the header which `tryst header` prints.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use tryst::{Loader, Value};

use super::{build, tidily, trusted};
use crate::network::{Run, in_one_process};
use crate::support::{Desk, assert_has, everywhere, project, wires};

fn compile(source: &str) -> Vec<u8> {
    let desk = Desk::new();
    let header = desk.tryst("header").stdout;
    let desk = desk.with("tryst.hpp", header);
    let mut compiler = Command::new("g++");
    compiler.args(["-std=c++17", "-Wall", "-Wextra", "-Werror", "-I."]).arg(project(source));
    build(compiler.args(["-lsystemc", "-s", "-o", "program"]).current_dir(desk.path("")));
    fs::read(desk.path("program")).unwrap()
}

/// A desk with a program of `examples/systemc` and some of that folder's files.
fn example(program: &str, files: &[&str]) -> Desk {
    let desk = Desk::new().with(program, compile(&format!("examples/systemc/{program}.cpp")));
    files
        .iter()
        .fold(desk, |desk, name| desk.with(name, fs::read(project("examples/systemc").join(name)).unwrap()))
}

/// Each job's task, end and response. Jobs that end together may be listed in another order.
fn responses(run: &Run) -> Vec<String> {
    let mut lines = run.lines();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs g++ and SystemC"]
fn a_processor_in_systemc_gives_the_responses_of_trysts_own() {
    let desk = example("cpu", &["architecture.toml", "systemc.map", "builtin.map"]);
    let textbook = everywhere(&trusted(desk.loader("architecture.toml")));
    assert_eq!(
        [0, 1, 2].map(|task| textbook.outcome.stats[&format!("task[{task}].response")].max()),
        [3.0, 6.0, 20.0]
    );

    let mut random = fastrand::Rng::with_seed(1);
    let mut overloaded = 0;
    for round in 0..12 {
        // Whole and half times make many jobs arrive and end together.
        let task = |_| format!("[{}, {}]", f64::from(random.u8(1..=8)) / 2.0, random.u8(5..=20));
        let tasks = format!("[{}]", Vec::from_iter((0..5).map(task)).join(","));
        let loader = |on| -> Loader {
            desk.loader("architecture.toml")
                .set("on", on)
                .set("tasks", &tasks)
                .set("preemptive", round % 2 == 0)
        };
        let [outside, own] = ["systemc", "builtin"].map(|on| in_one_process(&trusted(loader(on))));
        assert_eq!(responses(&outside), responses(&own), "{tasks}");
        assert!((outside.mean("systemc.utilisation") - own.mean("builtin.utilisation")).abs() < 1e-12);
        overloaded += usize::from(own.mean("builtin.utilisation") == 1.0);
    }
    assert!((1..12).contains(&overloaded), "{overloaded}");

    let [alone, shared] = ["", "--nodes 3 --placement round-robin"]
        .map(|flags| tidily(&desk, &format!("run architecture.toml --trust {flags}")).stdout);
    assert_has(&alone, "[20] task[2]: response = 20.0");
    assert_eq!(alone, shared);
}

/// Frames come at 5, 10 and 15. Each waits 2 for the audio job, is parsed in 1, and is rendered in half its blocks.
#[test]
#[ignore = "needs g++ and SystemC"]
fn an_application_in_systemc_runs_on_trysts_processors() {
    let desk = example("decoder", &["application.toml"]);
    let picture = |time, blocks| format!(r#"{time} screen {{"blocks":{blocks},"done":"{time} ms"}}"#);
    let run = everywhere(&trusted(desk.loader("application.toml")));
    assert_eq!(run.lines(), [picture(12, 8), picture(23, 20), picture(25, 4)]);
}

static PROBE: LazyLock<Vec<u8>> = LazyLock::new(|| compile("tests/suite/cosim/probe.cpp"));

fn probe(mode: &str, rest: &str) -> Run {
    let toml = format!("[actors.it]\nkind = 'program'\nparams.command = ['./probe', '{mode}']\n{rest}");
    in_one_process(&trusted(Desk::new().with("probe", &*PROBE).with("m.toml", toml).loader("m.toml")))
}

#[test]
#[ignore = "needs g++ and SystemC"]
fn values_pass_through_systemc_unchanged() {
    let rest = r#"params.given = { list = [1, 2.0], text = "a\tb" }
        [actors.a]
        code = '''
        for _, value in ipairs{ 0, math.mininteger, math.maxinteger, 1.0, -0.1, 1e300, 5e-324, 1 / 3, true, false, "",
            'q"\\/\n\0\1é', ("long"):rep(100000), {}, { 1, { 2, { a = "b", ["c d"] = {} } } } } do
          send("out", value) record("sent", value) record("back", (recv("in")))
        end'''"#;
    let run = probe("echo", &(rest.to_owned() + &wires("a.out it.in, it.out a.in")));
    let named = |name: &str| -> Vec<&Value> {
        run.transcript.records.iter().filter(|(_, _, own, _)| own == name).map(|(.., value)| value).collect()
    };
    assert_eq!((run.outcome.error.as_ref(), named("sent").len()), (None, 15));
    assert_eq!(run.mean("item"), 1.5);
    assert!(format!("{:?}", named("sent")) == format!("{:?}", named("back")));
    assert_eq!(named("a \"name\"\nwait")[0].to_string(), r#"{"list":[1,2.0],"text":"a\tb"}"#);
}

/// The jobs begin at 0, 1.5 and 3 ns, which the model sees at 0, 2 and 3.
#[test]
#[ignore = "needs g++ and SystemC"]
fn what_systemc_does_between_two_ticks_happens_at_the_later() {
    let rest = r#"[actors.a]
        code = 'delay(3) record("met", (select(2, propose("meet")))) delay(100)'
        [model]
        time_unit = "ns"
        resolution = 1
        mapping = ["it.meet a.meet"]"#;
    let lines = probe("spawn", rest).lines();
    let expected =
        [r#"2 it "2 ns""#, r#"3 it "3 ns""#, r#"3 a "1500 ps""#, r#"5 it "5 ns""#, r#"103 it "14500 ps""#];
    assert_eq!(lines, expected);
}

#[test]
#[ignore = "needs g++ and SystemC"]
fn a_systemc_model_that_fails_is_reported_with_its_last_output() {
    for (mode, rest, problems) in [
        ("fail", "", ["about to fail", "expected a number, not nil"]),
        ("crash", "", ["about to crash", "SIGABRT"]),
        (
            "method",
            "params.given.list = []",
            ["exit status: 1", "`recv` waits, so only an SC_THREAD may call it"],
        ),
        (
            "fail",
            "[model]\nresolution = 1.5e-12",
            ["exit status: 1", "must be a multiple or a whole part of SystemC's"],
        ),
    ] {
        let run = probe(mode, rest);
        problems.iter().for_each(|problem| assert_has(run.error(), problem));
    }
}
