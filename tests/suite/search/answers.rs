//! What a search finds, against answers that are worked out without it.

use super::{TASKS, front, search, sheet, size};
use crate::support::{Desk, assert_has, project};

#[test]
fn designs_that_differ_by_a_swap_of_identical_cores_count_once() {
    let desk = Desk::new()
        .with("m.toml", TASKS)
        .with("fast.toml", TASKS.replace(r#""cores" }"#, r#""cores", params.speed = "=1 + index" }"#));
    for (flags, designs) in [
        // Stirling's numbers count the ways to split 4 tasks into 1, 2, 3 and 4 sets: 1, 7, 6 and 1.
        ("m.toml", 8),
        ("m.toml --set cores=9", 15),
        ("m.toml --vary cores=1..3", 1 + 8 + 14),
        ("m.toml --vary cores=2,1..3", 1 + 8 + 14),
        // Lah's numbers count the ways to split them into 1 and 2 ordered lists.
        ("m.toml --priorities task", 24 + 36),
        ("m.toml --together task[0],task[1]", 4),
        ("m.toml --set cores=3 --apart task[0],task[1],task[2]", 3),
        // A rule, a figure or a parameter tells cores apart.
        ("m.toml --only-on task[0]=core[1]", 8),
        ("m.toml --minimise core[0].utilisation", 16),
        ("fast.toml", 16),
    ] {
        let summary = search(&desk, &format!("{flags} --place task=core --minimise task[3].response"));
        assert_eq!(size(&summary), designs, "{flags}");
    }
}

#[test]
fn every_design_that_is_run_keeps_the_rules() {
    let rules = "[search]\nplace = { task = 'core[*]' }\ntogether = ['task[0]', 'task[1]']\napart = [['task[1]', 'task[2]', 'task[3]']]
        only_on = { 'task[3]' = ['core[2]', 'core[3]'] }\nvary = { cores = '4..60' }\noffsets = ['task']";
    let desk = Desk::new().with("m.toml", format!("{TASKS}{rules}"));
    for flag in ["", "--blind"] {
        search(&desk, &format!("m.toml --minimise task[1].response --budget 60 {flag}"));
        let rows = sheet(&desk, "search/designs.csv");
        assert!(rows.len() > 50);
        for row in rows {
            let [a, b, c, d] = [0, 1, 2, 3].map(|task| &row[&format!("place.task[{task}]")]);
            assert!(
                a == b && b != c && b != d && c != d && ["core[2]", "core[3]"].contains(&&**d),
                "{row:?}"
            );
        }
    }
}

/// Jobs that are released together have the least mean response if the shortest goes first.
#[test]
fn priorities_follow_smiths_rule() {
    let costs = [7, 3, 11, 2, 13, 5, 8, 1, 6];
    let model = format!(
        "model = {{ stop_time = 99, mapping = ['job cpu'] }}\nparams.costs = {costs:?}\nactors.cpu.kind = 'processor'
        actors.job = {{ kind = 'periodic', count = 9, params = {{ period = 100, cost = '=costs[index + 1]' }} }}"
    );
    let mut sorted = costs;
    sorted.sort_unstable();
    let total: i32 = sorted.iter().zip((1..=9).rev()).map(|(cost, waiting)| cost * waiting).sum();
    let summary = search(
        &Desk::new().with("m.toml", model),
        "m.toml --priorities job --minimise cpu.response.sum --budget 400",
    );
    assert_eq!((front(&summary), &summary["complete"]), (vec![vec![total.into()]], &false.into()));
}

#[test]
fn a_tight_mapping_that_was_planted_is_found() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut tasks = Vec::new();
    // Periods that divide each other can fill a core under rate-monotonic priorities.
    for _ in 0..8 {
        let weights = [(); 5].map(|()| 1.0 + 2.0 * rng.f64());
        tasks.extend(weights.map(|weight| (1 << rng.u32(1..6), 0.97 * weight / weights.iter().sum::<f64>())));
    }
    rng.shuffle(&mut tasks);
    let mut model = "model.stop_time = 64\nactors.core = { kind = 'processor', count = 8 }\n".to_owned();
    for (number, (period, load)) in tasks.into_iter().enumerate() {
        model += &format!(
            "actors.t{number} = {{ kind = 'task', params = {{ period = {period}, cost = {} }} }}\n",
            f64::from(period) * load
        );
    }
    let desk = Desk::new().with("m.toml", model);
    assert!(
        search(&desk, "m.toml --place *=* --priorities * --require deadlines")["runs"].as_u64() < Some(20)
    );
    assert_eq!(desk.tryst("run search/front/1.toml --json").summary()["missed_deadlines"], 0);
    assert_has(
        &desk.tryst("analyse search/front/1.toml").stdout,
        "40 of 40 tasks bounded; 0 of those can miss",
    );
}

#[test]
fn overloaded_designs_are_not_run_and_failing_runs_are_stopped() {
    let desk = Desk::new().with("m.toml", TASKS.replace("stop_time = 40", "stop_time = 6400"));
    let summary = search(
        &desk,
        "m.toml --place task=core --priorities task --require deadlines --minimise task[3].response",
    );
    // Of the 60 designs, 24 have all on one core, and 6 each the loads 1.2 and 1.1.
    assert_eq!((front(&summary), size(&summary), &summary["discarded"]), (vec![vec![5.0]], 60, &36.into()));
    let summary = search(
        &desk,
        "m.toml --place task=core --priorities task --require task[0].response.max<=4 --minimise task[3].response",
    );
    assert!(summary["stopped_runs"].as_u64() > Some(20) && front(&summary) == [[5.0]], "{summary}");
    assert_has(
        &desk.read("search/designs.csv"),
        "stopped at time 100; `task[0].response.max <= 4` is not met",
    );
}

#[test]
fn an_overload_counts_though_the_run_is_too_short_to_show_it() {
    let desk = Desk::new().with("m.toml", TASKS.replace("period = 10,", "period = 10, deadline = 99,"));
    let summary = search(&desk, "m.toml --place task=core --set cores=1 --require deadlines");
    assert_eq!(
        summary["nearest"]["faults"][0],
        "a processor has 40% too much work, which a longer run would show"
    );
}

#[test]
fn the_nearest_is_shown_if_no_design_meets_the_requirements() {
    let desk = Desk::new().with("m.toml", TASKS);
    let ran = desk.tryst("search m.toml --place task=core --priorities task --require core[0].response.max<=6 --require core[1].response.max<=6");
    assert_eq!(ran.status, Some(3));
    assert_has(&ran.stdout, "In the nearest, `core[0].response.max <= 6` is not met: it is");
    let worst = |core: u8| {
        desk.tryst("run search/nearest.toml --json").summary()["stats"][format!("core[{core}].response")]["max"].as_f64()
    };
    assert_eq!(worst(0).unwrap() + worst(1).unwrap(), 14.0);
    assert_eq!(desk.tryst("run search/nearest.toml").status, Some(3));
    // A later answer leaves nothing of this one.
    search(&desk, "m.toml --place task=core --require deadlines");
    assert!(!desk.path("search/nearest.toml").exists());
}

#[test]
fn a_design_cannot_win_by_leaving_work_undone() {
    // With `stuck` the one quick job ends, and the rest never do.
    let model = "model = { stop_time = 100, mapping = ['job cpu'] }\nparams.mode = 'plain'\nactors.cpu.kind = 'processor'
        actors.job = { kind = 'task', params = { period = 10, max_pending = \"=mode == 'lossy' and 1 or 99\", steps = [
          { compute = \"=mode == 'plain' and 9 or 1\" },
          { every = 100, first = 1, steps = [{ compute = \"=mode == 'plain' and 0 or mode == 'lossy' and 15 or 999\" }] }] } }";
    let desk = Desk::new().with("m.toml", model);
    assert_eq!(
        front(&search(&desk, "m.toml --vary mode=stuck,lossy,plain --minimise job.response")),
        [[9.0]]
    );
    assert_has(&desk.read("search/designs.csv"), "`job.response` says too little: 1 job lost");

    let circle = "params.room = 0\nchannels = [{ from = 'a.out', to = 'b.in', capacity = 'room' }, { from = 'b.out', to = 'a.in', capacity = 'room' }]
        actors.a.code = 'send(\"out\") recv(\"in\") delay(5)'\nactors.b.code = 'send(\"out\") recv(\"in\")'";
    assert_eq!(
        front(&search(&Desk::new().with("m.toml", circle), "m.toml --vary room=0,1 --minimise time")),
        [[5.0]]
    );
}

/// The noise is independent between designs, and wide enough that under one seed the best rarely looks so.
#[test]
fn luck_does_not_win() {
    let model = "params.x = 0\nactors.a.code = 'for _ = 1, params.x do rand.normal(0, 1) end observe(\"cost\", (params.x == 17 and 0 or 2) + rand.normal(0, 1))'";
    let desk = Desk::new().with("m.toml", model);
    let mut found = 0;
    for seed in [1, 101, 201, 301, 401] {
        let summary = search(&desk, &format!("m.toml --vary x=0..29 --minimise cost --seed {seed}"));
        assert!(summary["random"] == true && summary["fresh_runs"].as_u64() >= Some(20));
        found += u32::from(sheet(&desk, "search/front.csv")[0]["params.x"] == "17");
        desk.succeed("sweep search/front/1.toml --seeds 20 --figure cost");
        let swept: f64 = sheet(&desk, "sweep/table.csv")[0]["mean"].parse().unwrap();
        assert!((swept - front(&summary)[0][0]).abs() < 1e-9);
    }
    assert!(found >= 4, "{found}");
}

#[test]
fn a_design_that_fails_on_a_fresh_seed_gives_way_to_the_next() {
    // A margin of m fails with a chance of 2^-m.
    let model = "params.margin = 1\nrequirements.safe = 'risk.max <= 1'
        actors.a.code = 'observe(\"risk\", 2 ^ -params.margin / rand.uniform(0, 1))'";
    let desk = Desk::new().with("m.toml", model);
    for seed in [1, 101, 201] {
        let summary = search(&desk, &format!("m.toml --vary margin=1..30 --minimise margin --seed {seed}"));
        assert!(front(&summary)[0][0] >= 3.0, "{summary}");
        assert_eq!(desk.tryst("sweep search/front/1.toml --seeds 20").status, Some(0));
    }
}

#[test]
fn a_tenth_of_the_runs_finds_most_of_a_front() {
    let desk = Desk::new();
    let model = project("configs/bench/search/cores.toml");
    let line = format!("{} --minimise energy.sum --minimise task[7].response.max", model.display());
    let whole = search(&desk, &format!("{line} --budget 4000"));
    // Each task has three places, and only the two little cores can be swapped.
    assert_eq!(size(&whole), 3_u64.pow(8).div_ceil(2));
    let part = front(&search(&desk, &format!("{line} --budget 328")));
    let found = front(&whole).iter().filter(|point| part.contains(point)).count();
    assert!(10 * found >= 8 * front(&whole).len(), "{found} of {}", front(&whole).len());
}
