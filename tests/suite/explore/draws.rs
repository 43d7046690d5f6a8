//! What a model leaves open: `either`, `maybe`, `between`, unreliable links, and costs that are ranges.

use tryst::{Actor, Kind, Kinds, Loader};

use super::{fault_of, model, replay};
use crate::support::{assert_has, everywhere, project, run, wires};

/// A count must be within four standard deviations of the binomial's mean.
#[track_caller]
fn assert_binomial(count: f64, trials: f64, chance: f64) {
    assert!(
        (count - trials * chance).abs() < 4.0 * (trials * chance * (1.0 - chance)).sqrt(),
        "{count} of {trials}"
    );
}

#[test]
fn a_run_draws_each_outcome_as_often_as_its_chance_says() {
    let ran = run("model.resolution = 1\nactors.a = { count = 2, code = '''for _ = 1, 1500 do delay(1)
        observe('last', either(0, 0, 1)) observe('fault', maybe(0.2) and 1 or 0) observe('longest', between(2, 5) // 5)
        assert(maybe(1) and not maybe(0)) end''' }");
    for (name, chance) in [("last", 1.0 / 3.0), ("fault", 0.2), ("longest", 0.25)] {
        assert_binomial(3000.0 * ran.mean(name), 3000.0, chance);
    }
}

#[test]
fn a_kind_in_rust_draws_what_a_script_does() {
    let kind = Kind::new("dice", async |mut actor: Actor| {
        let drawn = format!("{} {} {}", actor.either(9)?, actor.maybe(0.5)?, actor.between(1.0, 2.0)?);
        actor.print(drawn).await
    });
    let in_rust = Loader::text("actors.a.kind = 'dice'").kinds(Kinds::builtin().with(kind)).load().unwrap();
    let script = "actors.a.code = '''print(either(0, 1, 2, 3, 4, 5, 6, 7, 8) .. ' ' .. tostring(maybe(0.5)) .. ' ' .. between(1, 2))'''";
    assert_eq!(everywhere(&in_rust).values(), run(script).values());
}

/// The numbers 1 to 2000, one in each unit of time, as they arrive over a link: each with the time that it took.
fn arrivals(link: &str) -> Vec<(i64, f64)> {
    let actors = "actors.a.code = 'for n = 1, 2000 do delay(1) send(\"out\", n) end'
        actors.b.code = 'while true do idle() local n = recv(\"in\") print(n .. \" \" .. now() - n) end'";
    let parse = |line: &String| {
        line.split_once(' ').map(|(n, took)| (n.parse().unwrap(), took.parse().unwrap())).unwrap()
    };
    run(&format!("{actors}\n[[channels]]\nfrom = 'a.out'\nto = 'b.in'\n{link}"))
        .values()
        .iter()
        .map(parse)
        .collect()
}

#[test]
fn a_link_loses_duplicates_reorders_and_delays_as_it_is_told() {
    let kept = arrivals("latency = 3\nloss = 0.25");
    assert!(kept.is_sorted() && kept.iter().all(|&(_, took)| took == 3.0));
    assert_binomial(kept.len() as f64, 2000.0, 0.75);
    assert_binomial(arrivals("latency = 3\nduplicate = 0.1").len() as f64 - 2000.0, 2000.0, 0.1);

    let shuffled = arrivals("latency = 3\nreorder = 0.1");
    assert!(shuffled.len() == 2000 && shuffled.is_sorted_by_key(|&(n, took)| n as f64 + took));
    assert_binomial(shuffled.iter().filter(|&&(_, took)| took == 6.0).count() as f64, 2000.0, 0.1);

    let spread = arrivals("latency = [0.5, 4]");
    assert!(
        spread.iter().zip(1..).all(|(&(n, took), expected)| n == expected && (0.5..=4.0).contains(&took))
    );
    assert!(spread.iter().any(|&(_, took)| took < 1.0) && spread.iter().any(|&(_, took)| took > 3.9));
}

#[test]
fn the_explorer_tries_each_fault_within_the_budget() {
    // What arrives of 1, 2 and 3, and the fewest faults that bring that about.
    for (link, arrived, faults) in
        [("loss", "2", 2), ("duplicate", "1223", 1), ("reorder", "312", 2), ("reorder", "231", 1)]
    {
        let with_budget = |budget| {
            let toml = format!(
                "model.faults = {budget}\nactors.a.code = 'for n = 1, 3 do send(\"out\", n) end'
                actors.b.code = '''got = '' function finish() assert(got ~= '{arrived}') end while true do idle() got = got .. recv('in') end'''"
            );
            fault_of(&(toml + &wires(&format!("a.out b.in latency=1 {link}=1e-9"))))
        };
        assert_eq!(
            [with_budget(faults - 1), with_budget(faults)],
            [None, Some("failure".to_owned())],
            "{link} {arrived}"
        );
    }
}

#[test]
fn a_loop_of_draws_comes_back_to_its_states() {
    assert_eq!(
        fault_of("actors.a.code = 'local n = 0 while true do n = (n + either(1, 2)) % 9 delay(0) end'"),
        None
    );
    let failing = "actors.a.code = 'local n = 0 while maybe(0.5) do n = n + 1 delay(0) assert(n < 30) end'";
    assert_eq!(fault_of(failing).as_deref(), Some("failure"));
}

#[test]
fn it_finds_an_anomaly_that_neither_end_of_a_cost_shows() {
    let toml = std::fs::read_to_string(project("configs/protocols/anomaly.toml")).unwrap();
    for end in ["1", "6"] {
        assert_eq!(model(toml.replace("[1, 6]", end)).tryst("explore m.toml --set bug=true").status, Some(0));
    }
    // Only costs from 4.999 to just under 5 make it late, which a few samples would not hit.
    let desk = model(toml.replace("deadline = 4", "deadline = 5.999"));
    let found = desk.tryst("explore m.toml --set bug=true --runs 20 --states 100000");
    assert_eq!(found.status, Some(3), "{found:?}");
    assert_eq!(replay(&desk, &found).summary()["missed_deadlines"], 1);
    let cured = desk.tryst("explore m.toml --runs 20 --states 100000");
    assert_has(&cured.stdout, "That is no proof:\n  Ranges were tried at their ends");
    assert_has(
        &model(toml.replace("[model]", "[model]\nresolution = 1")).tryst("explore m.toml").stdout,
        "No fault in any of",
    );
}

#[test]
fn mistakes_are_refused_with_their_lines() {
    let actors = "actors.a.code = ''\nactors.b.code = ''";
    for (link, problem) in [
        ("loss=0.1", "m.toml:6: `loss` is for a link"),
        ("latency=1 loss=5", "m.toml:7: `loss` must be a chance from 0 to 1"),
        ("latency=[1]", "m.toml:6: `latency` must be a duration, or a range"),
    ] {
        assert_has(
            &model(actors.to_owned() + &wires(&format!("a.out b.in {link}"))).tryst("check m.toml").stderr,
            problem,
        );
    }
    for (code, problem) in [
        ("either()", "at least one option"),
        ("maybe(2)", "from 0 to 1"),
        ("between(2, 1)", "above the longest"),
    ] {
        assert_has(run(&format!("actors.a.code = '{code}'")).error(), problem);
    }
    assert_has(
        &model("actors.a.code = 'either(1, 2)'").tryst("run m.toml --schedule a0.0:2").stderr,
        "the schedule does not fit",
    );
}
