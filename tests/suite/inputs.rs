//! Units of time, tables from CSV files, timetables, and what a sweep says of a warm-up.

use tryst::{Actor, Kind, Kinds, Loader, Timetable};

use crate::network::Run;
use crate::support::{Desk, assert_has, everywhere, run, wires};

const MINUTES: &str = "model.time_unit = 'min'\n";

fn with_file(toml: &str, csv: impl AsRef<[u8]>) -> Result<Run, String> {
    let desk = Desk::new().with("m.toml", toml).with("t.csv", csv);
    Ok(everywhere(&desk.loader("m.toml").load().map_err(|mistake| mistake.to_string())?))
}

fn table_of(csv: &str) -> Result<String, String> {
    let toml = format!("{MINUTES}params.t.csv = 't.csv'\nactors.a.code = 'record(\"t\", params.t)'");
    Ok(with_file(&toml, csv)?.values().concat())
}

#[test]
fn every_time_with_a_unit_converts_to_the_models() {
    let toml = r#"model = { time_unit = "Minutes", stop_time = "2h", costs = "t.csv", mapping = ["a.job cpu time=30s"] }
        params.pause = "90s"
        requirements.quick = "cpu.response.max <= 31s"
        actors.cpu.kind = "processor"
        actors.a.code = """delay(params.pause) print() delay("1h") print() propose("job") print()
            propose("x") print() propose("y") print() delay("1h") print()""""#;
    let ran = with_file(toml, "event,Time (h)\na.x,0.1\na.y,pause / 15").unwrap();
    let times: Vec<_> = ran.transcript.records.iter().map(|record| record.0).collect();
    assert_eq!((times, ran.outcome.time), (vec![1.5, 61.5, 62.0, 68.0, 74.0], 120.0));
    assert!(ran.outcome.meets_requirements());
}

#[test]
fn flags_summaries_and_exports_follow_the_unit() {
    let toml = "params.pause = 2\nactors.a.code = 'delay(params.pause) record(\"x\", 1) delay(10)'";
    let desk = Desk::new().with("m.toml", MINUTES.to_owned() + toml);
    assert_has(&desk.tryst("run m.toml --pause-at 180s --out out").stdout, "Paused at time 3 min.");
    desk.succeed("run m.toml --trace --out out");
    for format in ["csv", "csv", "perfetto", "vcd"] {
        desk.succeed(&format!("export out --format {format}"));
    }
    assert_has(&desk.read("out/records.csv"), "\"time (min)\",\"actor\",\"name\",\"value\"\n2,");
    assert_has(&desk.read("out/trace.json"), "\"ts\":120000000");
    assert_has(&desk.read("out/waves.vcd"), "#120000000000000\n");
    desk.succeed("sweep m.toml --vary pause=30s..1min:30s --seeds 1");
    assert_has(&desk.read("sweep/runs.csv"), ",10.5,");
    assert_has(
        &Desk::new().with("m.toml", "model.time_unit = 'm'").tryst("run m.toml").stderr,
        "no unit of time",
    );
}

#[test]
fn a_log_in_minutes_is_not_multiplied_in_silence() {
    let toml = "model.stop_time = 100\nactors.log = { kind = 'player', params.file = 't.csv' }\nactors.end.kind = 'sink'";
    let (toml, csv) = (toml.to_owned() + &wires("log.out end.in"), "Time (min),Stay (h)\n1,1\n30,2\n90,3");
    assert_has(
        &with_file(&toml, csv).unwrap().outcome.warnings.concat(),
        "t.csv:1: 2 of the 3 rows lie past",
    );
    let in_minutes = with_file(&(MINUTES.to_owned() + &toml), csv).unwrap();
    assert_eq!(
        (in_minutes.mean("end"), in_minutes.outcome.time, in_minutes.outcome.warnings),
        (120.0, 90.0, vec![])
    );
}

#[test]
fn a_table_is_read_however_a_spreadsheet_saves_it() {
    let expected = r#"[{"rate":0.25,"time":360.0,"ward":"north"},{"time":780.0},{"rate":0.025,"time":1410.0,"ward":"007"}]"#;
    for csv in [
        "Time,Rate (per hour),Ward\n6:00 AM,15,north\n1:00 PM,#N/A,\n11:30 PM,1.5,'007\n",
        "\u{feff}Arrivals, by hour;;\r\n;;\r\nTIME;RATE [1/h];WARD\r\n06:00;15;north\r\n;;\r\n13:00;#NV;\r\n23:30;1,5;'007",
        "Source:\tmade up\t\ntime (h)\trate (patients/hour)\tward\n6\t15\tnorth\n13\n23.5\t1.5\t'007\n\n",
        "Arrivals\r,Time,Rate (per hour),Ward\r,6AM-7AM,15,north\r,1PM-2PM,NA,\r,11:30 pm,\"1,5\",'007\r",
    ] {
        assert_eq!(table_of(csv).as_deref(), Ok(expected), "{csv}");
    }
    assert_eq!(table_of("Stays, 2026\nstay\n1,5\n25%").unwrap(), r#"[{"stay":1.5},{"stay":0.25}]"#);
    assert_eq!(table_of("a (per 15 min),b (per week)\n3,5040").unwrap(), r#"[{"a":0.2,"b":0.5}]"#);
    assert_eq!(table_of("from,to\na,b").unwrap(), r#"[{"from":"a","to":"b"}]"#);
    for (csv, message) in [
        ("a,b\n1,2\n\n3,#DIV/0!", "t.csv:4: this row's `b` is `#DIV/0!`"),
        ("a,b\n1,\"1,200\"", "t.csv:2: `1,200` could have decimals or thousands"),
        ("a,b\n1,2\n3,4\nTotal,6", "t.csv:4: this row's `a` is `Total`, where most rows have a number"),
        ("a,b\n1,2,3", "t.csv:2: this row has more cells"),
        ("1,2\n3,4", "t.csv:1: found no table"),
        ("", "found no table"),
    ] {
        assert_has(&table_of(csv).unwrap_err(), message);
    }
}

#[test]
fn a_table_can_be_replaced_and_is_part_of_a_sweeps_model() {
    let toml = "params.t.csv = 'absent.csv'\nactors.a.code = 'delay(params.t[1].x)'";
    let desk = Desk::new().with("m.toml", toml).with("a.csv", "x\n3").with("b.csv", "x\n4");
    assert_has(&desk.tryst("run m.toml --set t=a.csv").stdout, "time 3.");
    assert_has(&desk.tryst("run m.toml --set t=[{x=5}]").stdout, "time 5.");
    assert_has(
        &desk.tryst("sweep m.toml --set t=a.csv --vary t=a.csv,b.csv --seeds 1").stdout,
        "b.csv  time    1     4",
    );
}

fn arrivals(params: &str, receiver: &str) -> String {
    format!("actors.door = {{ kind = 'source', params = {{ {params} }} }}\nactors.end.code = '{receiver}'")
        + &wires("door.out end.in")
}

/// The count in any stretch is Poisson, with the integral of the rate as its mean and its variance.
#[test]
fn arrivals_follow_their_rates_round_the_clock() {
    let params = "rates = [[22, 120], [2, 0], [10, 6]], per = 2, repeat_every = 24, phase = 6";
    let count = r#"while true do recv("in") observe("hour" .. math.floor((now() + 6) % 24), 1) end"#;
    let ran = run(&format!("model.stop_time = 480\n{}", arrivals(params, count)));
    for hour in 0..24 {
        let mean: f64 = 20.0
            * match hour {
                2..10 => 0.0,
                10..22 => 3.0,
                _ => 60.0,
            };
        let found = ran.outcome.stats.get(&format!("hour{hour}")).map_or(0.0, |figures| figures.sum());
        assert!((found - mean).abs() <= 3.5 * mean.sqrt(), "{found} at {hour}");
    }
}

#[test]
fn a_slow_receiver_does_not_thin_its_arrivals() {
    let params = "rates = [[0, 1], [100, 0]], send = 'time'";
    let [quick, slow] = [0, 5].map(|pause| {
        run(&arrivals(params, &format!("while true do print((recv(\"in\"))) delay({pause}) end")))
    });
    assert_eq!(quick.values(), slow.values());
    assert!(quick.values().len() > 70 && slow.outcome.time > 350.0);
}

#[test]
fn a_row_of_a_timetable_that_cannot_be_used_is_named() {
    let toml = arrivals("rates = { csv = 't.csv' }", "");
    for (csv, message) in [
        ("Title\ntime,rate\n0,1\n\n1,#N/A", "t.csv:5: `door`: parameter `rates`: row 2 has no rate"),
        ("time,rate\n0,1\n1,lots", "t.csv:3: `door`: parameter `rates`: row 2 has \"lots\" as its rate"),
        ("time,rate\n0,1\n1,-1", "row 2 has the rate -1"),
        ("time,rate\n11 PM,1\n1 AM,1", "row 2 has the time 3600, which is out of order"),
        ("hour,rate\n0,1", "it has no column of times"),
        ("time,north,south\n0,1,2", "say with `column` which to use"),
    ] {
        assert_has(&with_file(&toml, csv).unwrap_err(), message);
    }
}

/// Four jobs of 3 come at 0, and one at 10, just as the capacity falls to 0.
#[test]
fn a_resource_works_its_shifts_wherever_it_is_kept() {
    let shifts = "capacities = [[2, 1], [4, 2], [10, 0]], repeat_every = 12";
    let jobs = "for _, at in ipairs{ 0, 0, 0, 0, 10 } do spawn(function() delay(at) staff:occupy(3) print() end) end";
    let own = format!(
        "actors.a = {{ params = {{ {shifts} }}, code = 'staff = resource(\"staff\", params) {jobs}' }}"
    );
    let shared = format!(
        "actors.staff = {{ kind = 'resource', params = {{ {shifts} }} }}
        actors.a = {{ uses = ['staff'], code = 'staff = shared(\"staff\") {jobs}' }}"
    );
    let in_rust = Kind::new("shop", async |mut actor: Actor| {
        let shifts = Timetable::read(&actor.params(), "capacities", "capacity", |_| Ok(()))?.unwrap();
        let staff = actor.resource_in_shifts("staff", &shifts)?;
        for at in [0.0, 0.0, 0.0, 0.0, 10.0] {
            actor.spawn(async move |mut task: Actor| {
                task.delay(at).await?;
                task.occupy(staff, 3.0).await?;
                task.print("").await
            })?;
        }
        Ok(())
    });
    for actors in [&own, &shared, &format!("actors.a = {{ kind = 'shop', params = {{ {shifts} }} }}")] {
        let until = |time| {
            let loader = Loader::text(format!("model.stop_time = {time}\n{actors}"));
            everywhere(&loader.kinds(Kinds::builtin().with(in_rust.clone())).load().unwrap())
        };
        let ran = until(24);
        assert_eq!(
            Vec::from_iter(ran.transcript.records.iter().map(|record| record.0)),
            [5.0, 7.0, 8.0, 10.0, 17.0]
        );
        // The staff work for 15 of the 28 hours that they are there.
        assert!((ran.mean("staff.utilisation") - 15.0 / 28.0).abs() < 1e-12);
        assert!(
            until(13).outcome.blocked.iter().all(|wait| !wait.is_left_waiting()),
            "the next shift serves it"
        );
    }
    assert_has(run(&shared).error(), "give the model a `stop_time`");
}

fn sweep_of_a_queue(settings: &str, flags: &str) -> String {
    let toml = format!(
        "model = {{ {settings} }}
        params = {{ load = 0.5, backlog = 0 }}
        actors.a.code = '''local till = resource('till')
            for _ = 1, params.backlog do spawn(till.occupy, till, 1) end
            while true do delay(rand.exponential(1)) spawn(till.occupy, till, rand.exponential(params.load)) end'''"
    );
    Desk::new().with("m.toml", toml).tryst(&format!("sweep m.toml --figure till.queue {flags}")).stdout
}

/// A backlog of 100 in a queue at half load is worked off by time 200.
#[test]
fn a_sweep_suggests_a_warm_up_that_cures_the_drift() {
    let advice = sweep_of_a_queue("stop_time = 1500", "--set backlog=100");
    assert_has(&advice, "note: the start of `till.queue` makes its mean");
    let warmup: f64 = advice.split("`warmup = ").nth(1).unwrap().split('`').next().unwrap().parse().unwrap();
    assert!((200.0..450.0).contains(&warmup), "{advice}");
    let too_short = sweep_of_a_queue("stop_time = 1500, warmup = 50", "--set backlog=100");
    assert_has(&too_short, "warning: `till.queue` is still drifting as the warm-up ends");
    let cured = sweep_of_a_queue(&format!("stop_time = 1500, warmup = {warmup}"), "--set backlog=100");
    assert_eq!(cured.lines().count(), 2, "{cured}");
}

#[test]
fn a_sweep_tells_an_overloaded_point_from_steady_ones() {
    let steady = sweep_of_a_queue("stop_time = 1000, warmup = 200", "--vary load=0.1..0.7:0.1");
    assert_eq!(steady.lines().count(), 8, "{steady}");
    let overloaded = sweep_of_a_queue("stop_time = 1000, warmup = 200", "--vary load=0.5,1.3");
    assert_has(&overloaded, "warning: `till.queue` at load=1.3 is still moving as the run ends");
}

#[test]
fn a_build_without_python_loads_such_a_model_and_says_how_to_run_it() {
    let desk =
        Desk::new().with("m.toml", "actors.a.python = 'a.py:main'").with("a.py", "async def main(a): pass");
    desk.succeed("check m.toml");
    assert_has(&desk.tryst("run m.toml").stderr, "add --trust");
    assert_has(&desk.tryst("run m.toml --trust").stderr, "`pip install`");
    assert_has(everywhere(&desk.loader("m.toml").load().unwrap()).error(), "add --trust");
}
