//! Holds the explorer's reductions to plain enumeration, on random models.
//!
//! The enumeration makes every run from time 0, and neither saves nor recognises a state. Whatever it comes to, the
//! explorer must find when it is told that this is a fault.

use std::collections::BTreeMap;

use fastrand::Rng;
use tryst::{Loader, Model};
use tryst_common::schedule::Outcomes;
use tryst_explore::{Fault, Findings, Known, Limits, Reductions};
use tryst_runtime::model::ModelInternals;
use tryst_semantics::guide::Plan;

use super::programs::{MODULUS, PRELUDE, Program};
use crate::network::in_one_process;
use crate::random::{any_model, model_count};

/// A model with more runs is passed over.
const MOST_RUNS: usize = 1500;

pub fn explore(model: &Model, states: u64, reductions: Reductions) -> Findings {
    let limits = Limits { states, runs: 8, reductions };
    tryst_explore::explore(model, limits, None, &Known::default(), &mut |_| Ok(())).unwrap()
}

/// A random program, with some of what spin cannot say: time, unreliable links, tasks, jobs, and actors that are alike.
/// Each actor publishes its number and its place. As the run ends it observes whether those are its `wanted`.
fn model_text(seed: u64) -> (String, usize) {
    let random = &mut Rng::with_seed(seed);
    let Program { wires, bodies } = Program::new(random);
    let [has_time, has_tasks, has_jobs, has_pool, has_precedence] =
        [2, 4, 6, 3, 6].map(|odds| random.u8(..odds) == 0);
    let mut text = format!(
        "model.resolution = 1\nmodel.faults = {}\nparams = {{ wanted = [], checked = -1 }}\n",
        random.u8(1..3)
    );
    if has_jobs {
        let lines: String =
            (0..bodies.len()).map(|actor| format!("'a{actor}.job cpu time={}',", 1 + actor % 2)).collect();
        text += &format!("model.mapping = [{lines}]\nactors.cpu.kind = 'processor'\n");
    }
    for (actor, body) in bodies.iter().enumerate() {
        let mut code = format!(
            "local x, place = {actor}, 0 {PRELUDE}
            local function show() place = place + 1 publish('at', x + {MODULUS} * place) shown = x + {MODULUS} * place end
            function finish() observe('hit', shown == params.wanted[{actor} + 1] and 1 or 0)
            assert({actor} > 0 or shown ~= params.checked) end show()\n"
        );
        if has_tasks && actor < 2 {
            let other =
                ["delay(0)", "delay(1)", "lock:acquire() mix(1) delay(0) lock:release()"][random.usize(..3)];
            code += &format!("local lock = resource('lock') spawn(function() {other} mix(2) show() end)\n");
        }
        for statement in body {
            let extra = match random.u8(..12) {
                0 if has_time => "delay(1)",
                1 if has_time => "delay(between(0, 1))",
                2 if has_precedence => "wait_for_deadlock()",
                3 | 4 if has_jobs => "propose('job')",
                5 | 6 if has_tasks && actor < 2 => "lock:acquire() mix(4) lock:release()",
                7.. if has_pool && actor == 0 => "idle() mix((recv('pool')))",
                _ => "",
            };
            let options = match random.u8(..6) {
                0 | 1 if has_time => "timeout = 1",
                2 if has_precedence => "timeout = 0",
                3 if has_precedence => "policy = 'priority'",
                _ => "",
            };
            code += &format!("{extra} {} show()\n", statement.lua(options));
        }
        text += &format!("actors.a{actor}.code = '''{code}'''\n");
    }
    if has_pool {
        let wait = if has_time { "delay(either(0, 1))" } else { "" };
        text += &format!(
            "actors.client = {{ count = 2, code = '''{wait} idle() send('out', 1) idle() send('done') idle() send('out', 2)''' }}\n"
        );
        text += "actors.sink.kind = 'sink'\n";
        text += &crate::support::wires("client[i].out a0.pool each=2, client[i].done sink.in each=2");
    }
    for (position, wire) in wires.iter().enumerate() {
        let links = [
            "latency = 1",
            "latency = [1, 2]",
            "latency = 1\nloss = 0.1",
            "latency = 1\nreorder = 0.1",
            "latency = 1\nduplicate = 0.1",
        ];
        let keys = if has_time && wire.capacity > 0 && random.u8(..3) > 0 {
            links[random.usize(..links.len())].to_owned()
        } else {
            format!("capacity = {}", wire.capacity)
        };
        text += &wire.toml(position, &keys);
    }
    (text, bodies.len())
}

/// What the actors have published, each with how often the enumeration has come to it.
type Tally = BTreeMap<Vec<u64>, usize>;

/// What is published at any quiescence, and what at the end of a run. `None` if there are too many runs.
fn enumerate(model: &Model) -> Option<[Tally; 2]> {
    let mut stepper = model.stepper().unwrap();
    let (mut on_the_way, mut at_the_end) = (Tally::new(), Tally::new());
    // The outcomes of the first forks and draws, in the order in which they come. `None` is a fork's actor.
    let mut untried = vec![Vec::<(Option<u32>, u64)>::new()];
    for _ in 0..MOST_RUNS {
        let Some(given) = untried.pop() else { return Some([on_the_way, at_the_end]) };
        stepper.rewind(None, false).unwrap();
        stepper.guide().plan =
            Plan::Positions(given.iter().filter(|own| own.0.is_none()).map(|own| own.1 as u32).collect());
        for &(actor, outcome) in &given {
            if let Some(actor) = actor {
                stepper.with_draws(|draws| draws.wanted.entry(actor).or_default().push_back(outcome));
            }
        }
        // Each with its last outcome.
        let (mut taken, mut faults, mut published) = (Vec::new(), 0, Vec::new());
        while stepper.step().unwrap().is_none() {
            let forks = std::mem::take(&mut stepper.guide().forks);
            taken.extend(forks.iter().map(|fork| ((None, fork.taken as u64), fork.labels.len() as u64 - 1)));
            for drawn in stepper.with_draws(|draws| std::mem::take(&mut draws.drawn)) {
                let is_barred =
                    drawn.outcomes == Outcomes::Fault && Some(faults) == model.spec().fault_budget;
                taken.push((
                    (Some(drawn.actor), drawn.outcome),
                    if is_barred { 0 } else { drawn.outcomes.last() },
                ));
                faults += u64::from(drawn.is_fault());
            }
            let monitor = serde_json::to_value(&stepper.monitor).unwrap();
            published = monitor["published"]["at"]
                .as_object()
                .unwrap()
                .values()
                .map(|at| at["Int"].as_u64().unwrap())
                .collect();
            *on_the_way.entry(published.clone()).or_default() += 1;
        }
        *at_the_end.entry(published).or_default() += 1;
        for (position, &((actor, _), last)) in taken.iter().enumerate().skip(given.len()) {
            let before = || taken[..position].iter().map(|own| own.0);
            untried.extend((1..=last).map(|outcome| before().chain([(actor, outcome)]).collect()));
        }
    }
    None
}

/// The few that the fewest runs come to, which a wrong reduction would lose first.
fn rarest(tally: &Tally, count: usize) -> Vec<&Vec<u64>> {
    let mut all: Vec<_> = tally.keys().collect();
    all.sort_by_key(|&published| tally[published]);
    all.truncate(count);
    all
}

#[test]
fn the_explorer_finds_all_that_plain_enumeration_does() {
    let (mut compared, mut spared) = (0, [0; 3]);
    for seed in 0..model_count() / 32 {
        let (text, actors) = model_text(seed);
        let load = |section: &str, name: &str, value: String| {
            Loader::text(format!("{text}{section}")).set(name, value).load().unwrap()
        };
        let with_invariant =
            |invariant: &str| load(&format!("[properties]\np = '{invariant}'"), "checked", "-1".to_owned());
        let Some([on_the_way, at_the_end]) = enumerate(&with_invariant("count(at) > 0")) else { continue };
        compared += 1;
        let fault =
            |model: Model| explore(&model, 100_000, Reductions::ALL).counterexample.map(|found| found.fault);
        for wanted in rarest(&at_the_end, 2) {
            let model =
                load(&format!("[requirements]\nr = 'hit.sum < {actors}'"), "wanted", format!("{wanted:?}"));
            assert_eq!(
                fault(model),
                Some(Fault::Requirement(0)),
                "model {seed} ends with {wanted:?}:\n{text}"
            );
            assert_eq!(
                fault(load("", "checked", wanted[0].to_string())),
                Some(Fault::Failure),
                "model {seed}: {wanted:?}\n{text}"
            );
        }
        for wanted in rarest(&on_the_way, 2) {
            let differences: Vec<_> =
                wanted.iter().enumerate().map(|(actor, at)| format!("at.a{actor} ~= {at}")).collect();
            assert_eq!(
                fault(with_invariant(&differences.join(" or "))),
                Some(Fault::Property(0)),
                "model {seed} passes {wanted:?}:\n{text}"
            );
        }

        let sound = load("", "checked", "-1".to_owned());
        let all = Reductions::ALL;
        let proof = explore(&sound, 100_000, all);
        assert!(proof.is_proof(), "model {seed}:\n{text}");
        let without = [
            Reductions { content: false, ..all },
            Reductions { partial_order: false, ..all },
            Reductions { symmetry: false, ..all },
        ];
        for (spared, reductions) in spared.iter_mut().zip(without) {
            *spared += u64::from(explore(&sound, proof.states + 1, reductions).states > proof.states);
        }
    }
    assert!(
        compared > model_count() / 64 && spared.iter().all(|&models| models > compared / 30),
        "{compared} models, {spared:?}"
    );
}

/// These have composites, changes of topology, mappings and shared resources.
#[test]
fn a_run_under_a_schedule_does_what_the_explorer_has_seen_from_saved_states() {
    let mut replayed = 0;
    for seed in 0..model_count() / 40 {
        let model = any_model(seed);
        let findings = explore(&model, 300, Reductions::ALL);
        let under = |schedule: &tryst::Schedule| {
            let mut model = model.clone();
            model.spec_mut().seed = schedule.seed.unwrap_or(model.spec().seed);
            model.spec_mut().schedule = Some(schedule.clone());
            in_one_process(&model).outcome
        };
        if let Some(found) = &findings.counterexample {
            let outcome = under(&found.schedule);
            assert_eq!(
                (&outcome.error, &outcome.blocked),
                (&found.outcome.error, &found.outcome.blocked),
                "model {seed}"
            );
            replayed += 1;
        }
        for (time, schedule) in findings.ranges.get("time").into_iter().flatten() {
            assert_eq!(under(schedule).time, *time, "model {seed}");
            replayed += 1;
        }
    }
    assert!(replayed > model_count() / 54, "{replayed}");
}
