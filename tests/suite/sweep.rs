//! `tryst sweep`.

use std::collections::BTreeMap;
use std::process::Stdio;

use crate::support::{Desk, assert_has, project, signal, until};

const NOISY: &str = "[params]\na = 1\nb = 0\nspin = 0\nlist = [0]\n[actors.x]\ncode = '''
    for _ = 1, params.spin do end assert(params.a ~= 13, 'unlucky')
    observe('cost', params.a + rand.normal(0, 1)) observe('gain', 10 * params.a - params.b + #params.list) '''";

type Row = BTreeMap<String, String>;

fn table(desk: &Desk) -> Vec<Row> {
    csv::Reader::from_path(desk.path("sweep/table.csv")).unwrap().deserialize().map(Result::unwrap).collect()
}

fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

fn column(rows: &[Row], name: &str) -> String {
    rows.iter().map(|row| &*row[name]).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_grid_gives_a_tidy_table_with_paired_differences_and_a_front() {
    let desk = Desk::new().with("m.toml", NOISY);
    let ran = desk.tryst("sweep m.toml --vary a=1..2 --vary b=0,5 --seeds 4 --minimise cost --maximise gain");
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let (costs, gains): (Vec<_>, Vec<_>) = table(&desk).into_iter().partition(|row| row["figure"] == "cost");
    assert_eq!(
        ["a", "b", "mean", "runs", "pareto"].map(|name| column(&gains, name)),
        ["1 1 2 2", "0 5 0 5", "11 6 21 16", "4 4 4 4", "yes no yes no"]
    );
    // The noise is the same at every point, so it drops out of a difference.
    assert!(number(&costs[2], "high") - number(&costs[2], "low") > 0.5);
    assert!(
        ["difference_low", "difference_high"].iter().all(|end| (number(&costs[2], end) - 1.0).abs() < 1e-9)
    );

    let own: Vec<_> = (1..=4)
        .map(|seed| {
            desk.tryst(&format!("run m.toml --json --seed {seed}")).summary()["stats"]["cost"]["mean"]
                .as_f64()
                .unwrap()
        })
        .collect();
    let mean = own.iter().sum::<f64>() / 4.0;
    let margin = 3.1824 * (own.iter().map(|cost| (cost - mean).powi(2)).sum::<f64>() / 3.0 / 4.0).sqrt();
    assert!((number(&costs[0], "high") - mean - margin).abs() < 1e-3);
}

#[test]
fn points_come_from_a_sheet_and_one_that_fails_loses_no_other() {
    let sheet = "\u{feff}Variants;;\r\n\r\nA;B;List\r\n1,5;;[1, 2]\r\n13;0;\r\nmany;0;\r\n2;1;\r\n";
    let desk = Desk::new().with("m.toml", NOISY).with("p.csv", sheet);
    let ran = desk.tryst("sweep m.toml --points p.csv --seeds 2 --figure gain");
    assert_eq!((ran.status, column(&table(&desk), "mean")), (Some(1), "17   20".to_owned()));
    assert_has(
        &ran.stderr,
        "a=13 b=0 list=: 2 of 2 runs failed, first with seed 1: `x` failed at time 0: m.toml:8: unlucky",
    );
    assert_has(&ran.stderr, "a=many b=0 list=: it does not load");
    for (flags, message) in [
        ("--vary aa=1", "cannot vary `aa`"),
        ("--figure gian", "did you mean `gain`?"),
        ("--vary a=2..1", "must reach its end"),
        ("--precision 1%", "--figure"),
    ] {
        let ran = desk.tryst(&format!("sweep m.toml --seeds 1 {flags}"));
        assert_eq!(ran.status, Some(2));
        assert_has(&ran.stderr, message);
    }
}

#[test]
fn seeds_are_added_until_the_precision_is_met_whatever_the_jobs() {
    let tables = [1, 3].map(|jobs| {
        let desk = Desk::new().with("m.toml", NOISY);
        desk.tryst(&format!(
            "sweep m.toml --vary a=4,40 --figure cost --precision 10% --seeds 5 --jobs {jobs}"
        ));
        table(&desk)
    });
    assert_eq!(tables[0], tables[1]);
    assert!(tables[0].iter().all(|row| number(row, "high") <= 1.1 * number(row, "mean")));
    assert!(number(&tables[0][0], "runs") > 41.0 && number(&tables[0][1], "runs") == 41.0);
}

#[test]
fn a_killed_sweep_resumes_and_a_changed_model_does_not() {
    let (desk, line) = (Desk::new().with("m.toml", NOISY), "sweep m.toml --set spin=1e6 --seeds 40");
    let runs = || std::fs::read_to_string(desk.path("sweep/runs.jsonl")).unwrap_or_default();
    let mut sweep = desk.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until("some runs", || (runs().lines().count() > 3).then_some(()));
    signal(sweep.id(), libc::SIGKILL);
    sweep.wait().unwrap();
    let begun = runs();
    std::fs::write(desk.path("sweep/runs.jsonl"), format!("{begun}{{\"point\":\"cut of")).unwrap();
    let resumed = desk.tryst(line).stdout;
    assert!(runs().starts_with(&begun) && runs().lines().count() == 41);
    assert_eq!(resumed, desk.tryst(&format!("{line} --out fresh")).stdout);
    let desk = desk.with("m.toml", NOISY.replace("10 *", "20 *"));
    assert_ne!(resumed, desk.tryst(line).stdout);
}

#[test]
fn the_intervals_cover_the_true_mean_of_a_queue_19_times_in_20() {
    const SWEEPS: u32 = 200;
    // Each point is the same queue under another name, and so has other random numbers.
    let model = "model = { stop_time = 2100, warmup = 100 }\nparams.copy = 0\nactors.queue.code = '''
        local draw, came, leaves = rand.stream('copy' .. params.copy), 0, 0
        while true do
          delay(draw.exponential(2))
          leaves = math.max(leaves, now()) + draw.exponential(1)
          observe('stay', leaves - now())
        end'''";
    let desk = Desk::new().with("m.toml", model);
    desk.tryst(&format!("sweep m.toml --vary copy=1..{SWEEPS} --seeds 4 --figure stay"));
    let covering =
        table(&desk).iter().filter(|row| (number(row, "low")..number(row, "high")).contains(&2.0)).count();
    println!("{covering} of {SWEEPS}");
    assert!((181..=198).contains(&covering), "{covering} of {SWEEPS}");
}

#[test]
fn mappings_can_be_varied() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(project("configs/producer-consumer"), desk.path("p")).unwrap();
    desk.tryst("sweep p/two-processors.toml --vary mapping=p/one-processor.map,p/two-processors.map --seeds 1 --figure time");
    assert_eq!(column(&table(&desk), "mean"), "50 32");
}

fn runs(desk: &Desk) -> Vec<Row> {
    csv::Reader::from_path(desk.path("sweep/runs.csv")).unwrap().deserialize().map(Result::unwrap).collect()
}

#[test]
fn a_missing_count_is_0_and_a_point_without_a_figure_is_not_the_best() {
    let model = "params.chance = 0
        actors.a.code = '''if rand.uniform() < params.chance then observe('lost', 2) end
        if params.chance > 2 then observe('never', 1) end observe('ran', 1)'''";
    let desk = Desk::new().with("m.toml", model);
    let flags = "--vary chance=0,0.5,1 --seeds 8 --figure lost.count --figure lost.sum --figure never.count --minimise lost";
    assert_eq!(desk.tryst(&format!("sweep m.toml {flags}")).status, Some(0));
    let lost =
        runs(&desk).iter().filter(|run| run["chance"] == "0.5" && run["lost"] == "2").count() as f64 / 8.0;
    assert!(lost > 0.0 && lost < 1.0);
    let rows = table(&desk);
    assert_eq!(column(&rows, "mean"), format!("0 0 0  {lost} {} 0 2 1 2 0 2", 2.0 * lost));
    assert_eq!(column(&rows[..5], "pareto"), "no no no no yes");
    assert_has(&desk.tryst("sweep m.toml --figure rann.count").stderr, "no run has the figure `rann.count`");
}

#[test]
fn max_and_min_are_the_worst_over_all_seeds() {
    let desk = Desk::new().with("m.toml", NOISY);
    desk.tryst("sweep m.toml --figure cost.max --figure cost.min --figure cost");
    let costs: Vec<_> = runs(&desk).iter().map(|run| number(run, "cost")).collect();
    let extremes = [f64::max, f64::min].map(|pick| costs.iter().copied().reduce(pick).unwrap());
    assert_eq!([0, 1].map(|row| number(&table(&desk)[row], "mean")), extremes);
    assert_eq!(column(&runs(&desk), "seed"), "1 2 3 4 5 6 7 8 9 10");
}

#[test]
fn circles_and_warnings_show_and_keep_a_point_off_the_front() {
    let model =
        "model.stop_time = 10\nparams.design = 'slow'\nactors.tick = { kind = 'clock', params.period = 1 }
        actors.a.code = '''observe('cost', params.design == 'slow' and 2 or 1)
        if params.design == 'hasty' then delay(1e-12) end
        if params.design == 'stuck' then local r = resource('r') r:acquire() r:acquire() end'''";
    let (desk, line) = (
        Desk::new().with("m.toml", model),
        "sweep m.toml --vary design=slow,stuck,hasty --seeds 2 --minimise cost",
    );
    let ran = desk.tryst(line);
    assert_eq!(ran.status, Some(3));
    assert_eq!(
        ["pareto", "deadlocked", "warned"].map(|name| column(&table(&desk), name)),
        ["yes no no", "0 2 0", "0 0 2"]
    );
    assert_has(&ran.stdout, "design=stuck: 2 of 2 runs end in a circle of waits, first with seed 1: a\n");
    assert_has(&ran.stdout, "warning: 1 of 12 durations were rounded to zero");
    assert_eq!(column(&runs(&desk), "deadlock"), "  cycle cycle  ");
    assert_eq!(desk.tryst(&format!("{line} --figure cycle")).status, Some(0));
}

#[test]
fn starving_jobs_does_not_make_a_mean_wait_the_best() {
    let model = "model.stop_time = 100\nparams.hold = 1\nactors.a.code = '''local r = resource('r')
        for _ = 1, 5 do spawn(function() r:occupy(params.hold) end) end'''";
    let desk = Desk::new().with("m.toml", model);
    desk.tryst("sweep m.toml --vary hold=1,500 --seeds 1 --minimise r.wait");
    assert_eq!(
        ["mean", "open", "oldest", "pareto"].map(|name| column(&table(&desk), name)),
        ["2 0", "0 4", "0 100", "yes no"]
    );
    assert_eq!(column(&runs(&desk), "r.wait.open"), "0 4");
}

#[test]
fn equal_values_do_not_meet_a_precision() {
    let desk =
        Desk::new().with("m.toml", "actors.a.code = 'observe(\"rare\", rand.uniform() < 0.01 and 1 or 0)'");
    for precision in ["5%", "0.5"] {
        let ran = desk.tryst(&format!("sweep m.toml --figure rare --precision {precision} --max-seeds 60"));
        assert_has(&ran.stderr, "1 point fell short of the precision");
        assert_eq!(column(&table(&desk), "runs"), "60");
    }
}

#[test]
fn points_may_have_labels() {
    for header in ["Label", "what if"] {
        let desk = Desk::new()
            .with("m.toml", NOISY)
            .with("p.csv", format!("a,{header}\n1,as it is\n2,\"more, please\"\n"));
        assert_eq!(desk.tryst("sweep m.toml --points p.csv --seeds 1 --figure gain").status, Some(0));
        for rows in [table(&desk), runs(&desk)] {
            assert_eq!(column(&rows, &header.to_lowercase()), "as it is more, please");
        }
        assert_eq!(column(&table(&desk), "mean"), "11 21");
    }
    let desk = Desk::new().with("m.toml", NOISY).with("p.csv", "a,lst\n1,x\n");
    assert_has(&desk.tryst("sweep m.toml --points p.csv").stderr, "did you mean `list`?");
}

/// A Rust kind is compiled into the program, so a sweep takes any change to the program for a changed kind.
#[test]
fn runs_are_reused_only_by_the_program_that_made_them() {
    let desk = Desk::new().with("m.toml", NOISY);
    let runs_after = |script: &str| {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("{script} sweep m.toml --seeds 2")]).current_dir(desk.path(""));
        assert!(shell.env("TRYST", env!("CARGO_BIN_EXE_tryst")).output().unwrap().status.success());
        desk.read("sweep/runs.jsonl").lines().count() - 1
    };
    assert_eq!(runs_after("\"$TRYST\""), 2);
    assert_eq!(runs_after("cp \"$TRYST\" own && ./own"), 2);
    assert_eq!(runs_after("echo changed >> own && ./own"), 4);
}

#[test]
fn a_large_table_is_short_on_the_terminal_and_keeps_its_front() {
    let model = "params.n = 0\nactors.a.code = '''assert(params.n > 12) observe('total', params.n)
        for i = 1, 300 do observe('part' .. i, i) end'''";
    let desk = Desk::new().with("m.toml", model);
    let all = desk.tryst("sweep m.toml --vary n=1..20 --seeds 1");
    assert_eq!((all.stdout.lines().count(), table(&desk).len()), (102, 20 * 302));
    assert_has(&all.stdout, " total ");
    assert_has(&all.stdout, "and 5940 more rows, which table.csv has\n");
    assert_has(&all.stderr, "error: 2 more points failed too; runs.csv says why\n");
    let figures: String = (1..20).map(|part| format!(" --figure part{part}")).collect();
    let best = desk.tryst(&format!("sweep m.toml --vary n=1..20 --seeds 1 --maximise total {figures}"));
    assert_eq!(
        best.stdout.lines().filter(|line| line.starts_with("20 ") && line.ends_with("yes")).count(),
        20
    );
}
