//! Holds the explorer's verdicts to spin's, on random models of which half loop for ever.
//!
//! One Promela file has all the models. Its search prints each number that an actor can have after each statement.

use std::collections::BTreeSet;
use std::process::Command;

use fastrand::Rng;
use tryst::Loader;
use tryst_explore::Reductions;
use tryst_runtime::model::ModelInternals;

use super::programs::{MODULUS, PRELUDE, Program, Statement, Transfer};
use super::reductions::explore;
use crate::random::model_count;
use crate::support::{Desk, project, run_to_end};

/// An actor, the position of a statement, and the actor's number after that.
type Fact = (usize, usize, u32);

fn program(model: u64) -> Program {
    let mut program = Program::new(&mut Rng::with_seed(model));
    // Those that loop would otherwise have millions of states.
    if loops(model) {
        for (actor, body) in program.bodies.iter_mut().enumerate() {
            body.truncate(if is_endless(model, actor) { 2 } else { 1 });
        }
        program.wires.iter_mut().for_each(|wire| wire.capacity = wire.capacity.min(1));
    }
    program
}

fn loops(model: u64) -> bool {
    model % 2 == 1
}

/// Only the first two actors of a model loop.
fn is_endless(model: u64, actor: usize) -> bool {
    loops(model) && actor < 2
}

fn promela_of(model: u64, statement: &Statement) -> String {
    let transfer = |&Transfer { wire, is_send }: &Transfer| {
        if is_send { format!("m{model}w{wire}!x") } else { format!("m{model}w{wire}?value") }
    };
    let mix = |term: usize| format!("d_step {{ x = (3 * x + value + {term}) % {MODULUS}; value = 0 }}");
    let plain = |own: &Transfer| {
        if own.is_send { transfer(own) } else { format!("{}; {}", transfer(own), mix(own.wire)) }
    };
    match statement {
        Statement::Plain(own) => plain(own),
        Statement::Either => format!("if :: x = (x + 1) % {MODULUS} :: x = (x + 3) % {MODULUS} fi"),
        Statement::IfOdd(own) => format!("if :: x % 2 == 1 -> {} :: else fi", plain(own)),
        Statement::Choose(all) => {
            format!(
                "if {} fi",
                (1..)
                    .zip(all)
                    .map(|(branch, own)| format!(":: {} -> {} ", transfer(own), mix(branch)))
                    .collect::<String>()
            )
        }
    }
}

fn promela(models: u64) -> String {
    let (mut text, mut starts) = (String::new(), String::new());
    for model in 0..models {
        let Program { wires, bodies } = program(model);
        let names: Vec<_> = (0..wires.len()).map(|wire| format!("m{model}w{wire}")).collect();
        text += &format!("proctype m{model}() {{\n");
        for (name, wire) in names.iter().zip(&wires) {
            text += &format!("  chan {name} = [{}] of {{ byte }};\n", wire.capacity);
        }
        let runs: String =
            (0..bodies.len()).map(|actor| format!("run m{model}a{actor}({}); ", names.join(", "))).collect();
        text += &format!("  atomic {{ {runs} }}\n}}\n");
        for (actor, body) in bodies.iter().enumerate() {
            let tell = |(position, statement)| {
                let print =
                    format!("printf(\"fact {model} {actor} {position} %d\\n\", Pm{model}a{actor}->x);");
                format!(
                    "{}; c_code {{ static char seen[{MODULUS}]; if (!seen[Pm{model}a{actor}->x]) {print} seen[Pm{model}a{actor}->x] = 1; }};\n",
                    promela_of(model, statement)
                )
            };
            let statements: String = body.iter().enumerate().map(tell).collect();
            let statements =
                if is_endless(model, actor) { format!("do :: {statements} od") } else { statements };
            text += &format!(
                "proctype m{model}a{actor}(chan {}) {{\n  byte x = {actor}, value;\n{statements}\n}}\n",
                names.join(", ")
            );
        }
        starts += &format!(":: run m{model}() ");
    }
    text + &format!("init {{ if {starts} fi }}\n")
}

/// The model, with an assertion that none but the `allowed` facts come about.
fn toml(model: u64, allowed: &BTreeSet<Fact>) -> String {
    let Program { wires, bodies } = program(model);
    let mut text = String::new();
    for (actor, body) in bodies.iter().enumerate() {
        let check = |(position, statement): (usize, &Statement)| {
            let own = allowed.iter().filter(|fact| (fact.0, fact.1) == (actor, position));
            format!(
                "{} assert({} false)\n",
                statement.lua(""),
                own.map(|fact| format!("x == {} or ", fact.2)).collect::<String>()
            )
        };
        let statements: String = body.iter().enumerate().map(check).collect();
        // A loop that skips all its transfers must still make an operation.
        let statements = if is_endless(model, actor) {
            format!("while true do {statements} delay(0) end")
        } else {
            statements
        };
        text += &format!("actors.a{actor}.code = '''local x = {actor} {PRELUDE}\n{statements}'''\n");
    }
    let channels = wires
        .iter()
        .enumerate()
        .map(|(position, wire)| wire.toml(position, &format!("capacity = {}", wire.capacity)));
    text + &channels.collect::<String>()
}

fn spin(desk: &Desk, definitions: &[&str]) -> String {
    let run = |program: &str, arguments: &[&str]| {
        let ran = run_to_end(Command::new(program).args(arguments).current_dir(desk.path("")));
        assert_eq!(ran.status, Some(0), "{ran:?}");
        ran.stdout
    };
    run("spin", &[definitions, &["-a", "m.pml"]].concat());
    run("cc", &["-w", "-DSAFETY", "-DNOREDUCE", "-o", "pan", "pan.c"]);
    let report = run(desk.path("pan").to_str().unwrap(), &["-E", "-n", "-m1000000", "-w20"]);
    assert!(!report.contains("too small"), "{report}");
    report
}

#[test]
#[ignore = "it needs spin"]
fn the_explorer_comes_to_just_the_facts_that_spin_does() {
    // spin allows 255 sorts of process.
    let models = (model_count() / 80).min(48);
    let report = spin(&Desk::new().with("m.pml", promela(models)), &[]);
    assert!(report.contains("errors: 0"), "{report}");
    let numbers = |line: &str| {
        Some(line.strip_prefix("fact ")?.split(' ').map(|word| word.parse().unwrap()).collect::<Vec<usize>>())
    };
    let facts: Vec<_> = report.lines().filter_map(numbers).collect();
    assert!(facts.len() as u64 > 10 * models, "{}", facts.len());
    for model in 0..models {
        let own = facts.iter().filter(|fact| fact[0] as u64 == model);
        let own: Vec<Fact> = own.map(|fact| (fact[1], fact[2], fact[3] as u32)).collect();
        let verdict = |barred: Option<&Fact>| {
            let allowed = own.iter().filter(|&fact| Some(fact) != barred).copied().collect();
            let mut loaded = Loader::text(toml(model, &allowed)).load().unwrap();
            // Actors that never wait then come to a state sooner.
            loaded.spec_mut().fuel = 8;
            explore(&loaded, 1_000_000, Reductions::ALL)
        };
        assert!(verdict(None).is_proof(), "model {model} does more than spin finds");
        // Those that spin finds last are the rarest.
        for fact in own.iter().rev().take(4) {
            assert!(verdict(Some(fact)).counterexample.is_some(), "model {model} does not come to {fact:?}");
        }
    }
}

#[test]
#[ignore = "it needs spin"]
fn spin_confirms_the_verdicts_on_raft() {
    let desk = Desk::new().with("m.pml", std::fs::read(project("tests/spin/raft-election.pml")).unwrap());
    for (bug, errors) in [(false, "errors: 0"), (true, "assertion violated")] {
        assert!(spin(&desk, &["-DTERMS=1", &format!("-DBUG={}", u8::from(bug))]).contains(errors));
        let model =
            Loader::file(project("configs/protocols/raft-election.toml")).set("terms", 1).set("bug", bug);
        assert_eq!(explore(&model.load().unwrap(), 100_000, Reductions::ALL).is_proof(), !bug);
    }
}
