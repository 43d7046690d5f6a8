//! Times, names and text in other tools' formats. `tests/readers` has those tools read them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use vcd::{Command, ScopeItem};

use crate::support::{Desk, Ran, assert_has, wires};

fn exported(model: &str, format: &str) -> (Desk, Ran) {
    let desk = Desk::new().with("m.toml", model);
    let ran = desk.tryst("run m.toml --trace --out o");
    assert_eq!(ran.status, Some(0), "{ran:?}");
    let ran = desk.tryst(&format!("export o --format {format}"));
    (desk, ran)
}

/// After a first wait, `a` sends 20 times, and `b` is busy for half of each period.
fn paced(resolution: &str, first_wait: &str, period: &str) -> String {
    format!(
        "model.resolution = {resolution}
        actors.a.code = 'delay({first_wait}) for i = 1, 20 do delay({period}) level(\"q\", i) send(\"out\", i) end'
        actors.b.code = 'while true do recv(\"in\") delay({period} / 2) end'{}",
        wires("a.out b.in")
    )
}

/// The timescale, and each signal's changes as `tick:value`, by `scope.name`.
fn read_dump(desk: &Desk) -> (String, BTreeMap<String, Vec<String>>) {
    let text = desk.read("o/waves.vcd");
    assert!(text.is_ascii());
    let mut parser = vcd::Parser::new(text.as_bytes());
    let header = parser.parse_header().unwrap();
    let mut names = BTreeMap::new();
    for item in &header.items {
        let ScopeItem::Scope(scope) = item else { continue };
        for item in &scope.items {
            if let ScopeItem::Var(var) = item {
                names.insert(var.code, format!("{}.{}", scope.identifier, var.reference));
            }
        }
    }
    let (mut signals, mut now) = (BTreeMap::<_, Vec<_>>::new(), None);
    for command in parser {
        let (code, value) = match command.unwrap() {
            Command::Timestamp(tick) => {
                assert!(now.replace(tick) < Some(tick));
                continue;
            }
            Command::ChangeScalar(code, bit) => (code, bit.to_string()),
            Command::ChangeReal(code, number) => (code, number.to_string()),
            other => panic!("{other:?}"),
        };
        signals.entry(names[&code].clone()).or_default().push(format!("{}:{value}", now.unwrap()));
    }
    assert_eq!(signals.len(), names.len(), "two signals have one name");
    let (count, unit) = header.timescale.unwrap();
    (format!("{count} {unit}"), signals)
}

#[test]
fn a_dump_has_a_unit_in_which_every_time_is_exact() {
    for (resolution, first_wait, period, timescale, [rise, fall], remark) in [
        ("1e-10", "0", "1", "1 ps", [1_000_000_000_000, 1_500_000_000_000], ""),
        ("1e-15", "0", "1e-13", "1 fs", [100, 150], ""),
        ("1e-18", "0", "2e-18", "1 fs", [2, 3], "note: a second here is 1e-3 units of model time\n"),
        ("1", "2e10", "4", "1 us", [20_000_000_004_000_000, 20_000_000_006_000_000u64], ""),
        (
            "1e18",
            "0",
            "2e22",
            "1 s",
            [20_000_000_000_000_000, 30_000_000_000_000_000],
            "note: a second here is 1e6 units of model time\n",
        ),
    ] {
        let (desk, ran) = exported(&paced(resolution, first_wait, period), "vcd");
        let (unit, signals) = read_dump(&desk);
        assert_eq!((&*unit, &*ran.stderr), (timescale, remark));
        assert_eq!(signals["b.delayed"][..3], ["0:0".to_owned(), format!("{rise}:1"), format!("{fall}:0")]);
        assert_eq!((signals["b.delayed"].len(), signals["a.q"].len()), (41, 20));
    }
}

#[test]
fn a_trace_has_a_unit_in_which_each_wait_has_its_length() {
    for (resolution, first_wait, period, microseconds, remark) in [
        ("1e-10", "0", "1", 5e5, ""),
        ("1e-10", "1.0000000001", "1", 5e5, "note: times are rounded to 1e-9 units of model time\n"),
        ("1e-10", "1e9", "1", 5e5, ""),
        ("1e-12", "0", "4e-10", 0.2, "note: a second here is 1e-3 units of model time\n"),
        ("1", "2e10", "4", 2e3, "note: a second here is 1e3 units of model time\n"),
    ] {
        let (desk, ran) = exported(&paced(resolution, first_wait, period), "perfetto");
        assert_eq!(ran.stderr, remark);
        let trace: Json = serde_json::from_str(&desk.read("o/trace.json")).unwrap();
        let events = trace["traceEvents"].as_array().unwrap();
        assert_eq!(
            events.iter().filter(|event| event["name"] == "delayed" && event["dur"] == microseconds).count(),
            20
        );
        assert!(
            events.iter().filter_map(|event| event["ts"].as_f64()).all(|time| time * 1e3 < i64::MAX as f64)
        );
        assert_eq!(
            events[0]["args"]["name"].to_string().contains("a second here"),
            remark.contains("second")
        );
    }
}

#[test]
fn a_run_that_no_unit_holds_is_refused_with_the_reason() {
    let model = "model.resolution = 1\nactors.a.code = 'delay(1) delay(9e18) delay(9e18)'";
    for (format, file) in [("vcd", "o/waves.vcd"), ("perfetto", "o/trace.json")] {
        let (desk, ran) = exported(model, format);
        assert_eq!(ran.status, Some(2));
        assert_has(&ran.stderr, "it lasts until time 1.8e19, yet has two instants only 1e0 apart");
        assert!(!desk.path(file).exists());
    }
}

#[test]
fn distinct_names_stay_distinct_in_a_dump() {
    let model = "actors.cpu = { count = 1, code = '''
          for n, name in ipairs{ 'a b', 'a-b', 'a_b', 'é', 'è', '1st', 'delayed', '$end', 'both' } do record(name, n) end
          level('both', 10) delay(1)''' }
        actors.cpu_0.code = 'record(\"x\", 11)'";
    let (desk, _) = exported(model, "vcd");
    let firsts: Vec<_> =
        read_dump(&desk).1.iter().map(|(name, changes)| format!("{name}={}", &changes[0][2..])).collect();
    let expected =
        "_1st=6 _end=8 _u00e8_=5 _u00e9_=4 a_b=3 a_b$2=1 a_b$3=2 both=10 both$2=9 delayed=1 delayed$2=7";
    assert_eq!(firsts.join(" ").replace("cpu_0$2.", ""), format!("{expected} cpu_0.x=11"));
    assert_has(&desk.read("o/waves.vcd"), "$comment cpu_0$2 is the lane \"cpu[0]\" $end\n");
}

#[test]
fn a_dump_too_long_to_sort_in_memory_has_every_change_in_order() {
    let model = "model.resolution = 1\nactors.slow.code = 'delay(1) record(\"x\", 0) delay(30000)'
        actors.fast.code = 'for i = 1, 20000 do level(\"n\", -i) level(\"n\", i) delay(1) end'";
    let (desk, _) = exported(model, "vcd");
    let (_, signals) = read_dump(&desk);
    let second = 1_000_000_000_000u64;
    assert!(signals["fast.n"].iter().cloned().eq((1..=20_000).map(|i| format!("{}:{i}", (i - 1) * second))));
    assert_eq!(
        signals["slow.delayed"],
        ["0:1".to_owned(), format!("{second}:1"), format!("{}:0", 30_001 * second)]
    );
}

fn column(desk: &Desk, file: &str, name: &str) -> Vec<String> {
    let mut sheet = csv::Reader::from_path(desk.path(file)).unwrap();
    let header = sheet.headers().unwrap().clone();
    assert_eq!(header.iter().collect::<BTreeSet<_>>().len(), header.len(), "{header:?}");
    let position = header.iter().position(|column| column == name).unwrap();
    sheet.records().map(|row| row.unwrap()[position].to_owned()).collect()
}

#[test]
fn text_that_a_spreadsheet_would_convert_is_marked_in_every_sheet() {
    let marked = [
        "007", "7", "-1", "1e5", " 1.10", "1/2", "2:30 pm", "5%", "$5", "(5)", "MARCH1", "true", "#N/A", "'x",
    ];
    let plain = ["x", "a1", "5ms", "cpu[0]", "may", "3 apples"];
    let calls: String =
        [&marked[..], &plain].concat().iter().map(|text| format!("record('v', {text:?}) ")).collect();
    let model = format!(
        "params = {{ code = 'x', mean = 1, seed = true }}
        actors.007.code = '''{calls} record('v', -1.5) record('v', true) record('v', {{ 7 }}) observe('1-2', 3)'''"
    );
    let (desk, _) = exported(&model, "csv");
    let values = column(&desk, "o/records.csv", "value");
    assert_eq!(values[..marked.len()], marked.map(|text| format!("'{text}")));
    assert_eq!(values[marked.len()..], [&plain[..], &["-1.5", "true", "[7]"]].concat());
    assert_eq!(column(&desk, "o/records.csv", "actor")[0], "'007");
    assert_eq!(column(&desk, "o/stats.csv", "statistic"), ["'1-2"]);

    desk.tryst(
        "sweep m.toml --vary code=007,1.10,7 --vary mean=-1.50 --vary seed=false --seeds 1 --figure 1-2",
    );
    for file in ["sweep/table.csv", "sweep/runs.csv"] {
        assert_eq!(column(&desk, file, "code"), ["'007", "'1.10", "7"]);
    }
    assert_eq!(column(&desk, "sweep/table.csv", "params.mean")[0], "-1.50");
    assert_eq!(column(&desk, "sweep/table.csv", "figure")[0], "'1-2");
    assert_eq!(column(&desk, "sweep/runs.csv", "params.seed")[0], "false");
    assert_eq!(column(&desk, "sweep/runs.csv", "'1-2")[0], "3");
}
