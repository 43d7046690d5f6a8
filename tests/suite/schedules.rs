//! When mapped jobs start, where, and what the timeline shows of that. `random/schedules.rs` compares with a
//! reference scheduler.

use serde_json::Value as Json;
use tryst::Loader;

use crate::network::Run;
use crate::support::{Desk, assert_has, project, run, wires};

/// Each job is `(name, release, cost, priority)`.
fn jobs(list: &[(&str, u32, u32, i32)]) -> String {
    let task = |&(name, offset, cost, priority): &(&str, _, _, _)| {
        format!(
            "actors.{name} = {{ kind = 'periodic', params = {{ period = 100, count = 1, offset = {offset}, cost = {cost}, priority = {priority} }} }}\n"
        )
    };
    list.iter().map(task).collect()
}

fn mapped(lines: &str, actors: &str) -> String {
    let lines: Vec<_> = lines.split(", ").collect();
    format!("model.mapping = {lines:?}\nactors.cpu.kind = 'processor'\n{actors}")
}

/// An actor that fires once, at time 1.
fn firing(name: &str, body: &str) -> String {
    format!(
        "actors.{name} = {{ resumable = true, code = '''delay(1) function fire() {body} end function postfire() print('done') return false end''' }}\n"
    )
}

fn responses<const N: usize>(ran: &Run, names: [&str; N]) -> [f64; N] {
    assert_eq!(ran.outcome.error, None);
    names.map(|name| ran.mean(&format!("{name}.response")))
}

/// An actor's spans, as `state from-to on`. They must be the same on three nodes.
fn lane(model: &str, actor: &str) -> String {
    let desk = Desk::new().with("m.toml", model);
    let [alone, spread] = ["", "--nodes 3 --placement round-robin"].map(|flags| {
        assert_eq!(desk.tryst(&format!("run m.toml --trace --out out {flags}")).status, Some(0));
        desk.read("out/timeline.jsonl")
    });
    assert_eq!(alone, spread);
    let lines = alone.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
    let mut spans: Vec<_> = lines
        .filter(|line| line["actor"] == actor && line["name"] == "span")
        .map(|line| line["value"].clone())
        .collect();
    let time = |span: &Json, end: &str| span[end].as_f64().unwrap();
    spans.sort_by(|a, b| time(a, "from").total_cmp(&time(b, "from")));
    let show = |span: &Json| {
        let (state, on) = (span["state"].as_str().unwrap(), span["on"].as_str().unwrap_or_default());
        format!("{state} {}-{} {on}", time(span, "from"), time(span, "to")).trim_end().to_owned()
    };
    spans.iter().map(show).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_timeline_shows_who_really_runs() {
    let text = std::fs::read_to_string(project("configs/scheduling/priority.toml")).unwrap();
    let model = text.replace("\"priority.map\"", "['task cpu priority=-index']").replace("840", "14");
    let core = "running 0-3 task[0], running 3-6 task[1], running 6-7 task[2], running 7-10 task[0], running 10-12 task[2], running 12-14 task[1]";
    assert_eq!(lane(&model, "cpu"), core);
    assert_eq!(
        lane(&model, "task[2]"),
        "ready 0-6 cpu, running 6-7 cpu, preempted 7-10 cpu, running 10-12 cpu, preempted 12-14 cpu"
    );
    let desk = Desk::new().with("m.toml", model);
    desk.tryst("run m.toml --report");
    assert_has(
        &desk.read("out/report.html"),
        r#"{"name":"cpu","spans":[[0.0,3.0,0,"task[0]"],[3.0,6.0,0,"task[1]"]"#,
    );
}

#[test]
fn a_firing_begins_when_it_has_a_core_and_its_access_stalls_that() {
    let actors = jobs(&[("hog", 0, 9, 9), ("low", 0, 1, -1)])
        + "actors.ram.kind = 'memory'\n"
        + &firing("t", "print('begins') propose('rd') print('read')");
    let model = mapped("hog cpu, low cpu, t cpu time=2, t.rd ram time=5", &actors);
    assert_eq!(run(&model).timeline(), "9 begins, 14 read, 16 done");
    assert_eq!(lane(&model, "cpu"), "running 0-9 hog, stalled 9-14 t, running 14-16 t, running 16-17 low");
    assert_eq!(lane(&model, "t"), "delayed 0-1, ready 1-9 cpu, running 9-14 ram, running 14-16 cpu");
}

#[test]
fn a_firing_that_is_preempted_makes_no_further_access() {
    let actors = jobs(&[("hog", 2, 9, 9)])
        + "actors.ram.kind = 'memory'\n"
        + &firing("t", "propose('rd') propose('rd') print('read')");
    assert_eq!(
        run(&mapped("hog cpu, t cpu time=2, t.rd ram time=3", &actors)).timeline(),
        "14 read, 16 done"
    );
}

#[test]
fn a_firing_that_waits_for_anything_else_gives_up_its_core() {
    let nested = mapped("t cpu time=2, t.part cpu time=3", &firing("t", "propose('part')"));
    assert_eq!(run(&nested).timeline(), "6 done");
    // `high` preempts `low`, and then needs the lock that `low` holds.
    let section =
        |name, wait| firing(name, &format!("propose('lock') print(name) delay({wait}) propose('unlock')"));
    let actors = section("low", 4) + &section("high", 0).replace("delay(1)", "delay(2)");
    let ran = run(&mapped(
        "low cpu time=1, high cpu time=1 priority=1, exclusive: low.lock..unlock high.lock..unlock",
        &actors,
    ));
    assert_eq!(ran.timeline(), "1 low, 5 high, 6 done, 7 done");
}

#[test]
fn a_lock_is_taken_as_a_job_starts_and_goes_by_priority() {
    let early = mapped(
        "l cpu, hog cpu, h cpu, exclusive: l h",
        &jobs(&[("hog", 0, 10, 2), ("l", 1, 4, 1), ("h", 2, 1, 3)]),
    );
    assert_eq!(responses(&run(&early), ["h", "l"]), [1.0, 14.0]);
    let rivals = jobs(&[("l", 0, 4, 1), ("m", 1, 20, 2), ("h", 2, 1, 3)]);
    let cores = "actors.core = { kind = 'processor', count = 3 }\n".to_owned() + &rivals;
    for (lines, actors) in
        [("l cpu, m cpu, h cpu, ", &rivals), ("l core[0], m core[1], h core[2], ", &cores), ("", &rivals)]
    {
        let model = mapped(&format!("{lines}exclusive: l m h"), actors);
        assert_eq!(responses(&run(&model), ["l", "h", "m"]), [4.0, 3.0, 24.0], "{lines}");
    }
    let model = mapped("l cpu, m cpu, h cpu, exclusive: l m h", &rivals);
    assert_eq!(lane(&model, "m"), "delayed 0-1, blocked 1-4 cpu, ready 4-5 cpu, running 5-25 cpu");
}

#[test]
fn a_job_goes_to_the_resource_that_can_start_it_first() {
    let on_two = |list| {
        run(&mapped(
            "a cpu, b other, x cpu, x other",
            &("actors.other.kind = 'processor'\n".to_owned() + &jobs(list)),
        ))
    };
    let names = ["a", "b", "x"];
    assert_eq!(responses(&on_two(&[("a", 0, 9, 5), ("b", 0, 4, 5), ("x", 1, 2, 0)]), names), [9.0, 4.0, 5.0]);
    // A job takes a free core rather than preempt, and avoids a resource that is another job's only choice.
    assert_eq!(
        responses(&on_two(&[("a", 0, 9, 0), ("b", 50, 1, 0), ("x", 1, 2, 5)]), names),
        [9.0, 1.0, 2.0]
    );
    assert_eq!(
        responses(&on_two(&[("a", 0, 9, 0), ("b", 50, 1, 0), ("x", 0, 2, 5)]), names),
        [9.0, 1.0, 2.0]
    );
}

#[test]
fn a_tasks_cost_holds_up_no_other_task() {
    let ticking = "for _ = 1, 2 do delay(1) print('tick') end";
    let platform = "actors.bus.kind = 'bus'\nactors.sink.kind = 'sink'\n";
    for (line, work) in [
        ("a.work cpu time=10", "propose('work')"),
        ("a cpu time=10", "propose('FIRE_BEGIN') propose('FIRE_END')"),
        ("a.other cpu", "propose{ 'work', terms = { time = 10 } }"),
        ("a.work cpu time=10", "choose{ {event = 'work'}, {wait = signal()} }"),
        ("a.out bus time=10", "send('out', 1)"),
        ("a.out bus time=10", "choose{ {send = 'out', value = 1}, timeout = 5 }"),
    ] {
        let actors = format!(
            "{platform}actors.a.code = '''spawn(function() {work} print('worked') end) {ticking} '''"
        );
        let ran = run(&(mapped(line, &actors) + &wires("a.out sink.in")));
        assert_eq!(ran.timeline(), "1 tick, 2 tick, 10 worked", "{work}");
        assert_eq!(ran.outcome.counts.transfers, u64::from(work.contains("out'")), "{work}");
    }
}

#[test]
fn the_tasks_of_one_actor_are_scheduled_like_any_others() {
    let code = "for n, job in ipairs{ {0, 9, 0}, {0, 4, 0}, {1, 1, 0}, {2, 1, 5} } do spawn(function()
        delay(job[1]) propose{ 'work', terms = { time = job[2], priority = job[3] } } print(n) end) end";
    let model = mapped("a.work cpu", &format!("actors.cpu.params.cores = 2\nactors.a.code = '''{code} '''"));
    assert_eq!(run(&model).timeline(), "3 4, 5 2, 6 3, 9 1");
}

#[test]
fn a_job_that_has_started_is_not_interrupted_and_one_that_waits_can_give_up() {
    let code = "local function job(options) return spawn(function() print(try(propose, options)) print(try(delay, 0)) end) end
        local first, second = job{ 'work', timeout = 0 }, job{ 'work' }
        job{ 'work', timeout = 3 } delay(1) first:interrupt('late') second:interrupt('early')";
    let ran = run(&mapped("a.work cpu time=5", &format!("actors.a.code = '''{code} '''")));
    assert_eq!(
        ran.timeline(),
        "1 false early, 1 true, 3 true nil, 3 true, 5 true work nil cpu nil, 5 false late"
    );
}

#[test]
fn a_task_with_a_cost_and_no_processor_is_warned_of() {
    let desk = Desk::new().with("c.csv", "task,time\nrow,2\n").with(
        "m.toml",
        "model.costs = 'c.csv'\n".to_owned()
            + &mapped("a cpu", &(jobs(&[("a", 0, 1, 0), ("b", 0, 1, 0)]) + &firing("row", "")))
            + "actors.own.code = 'propose{ \"e\", terms = { time = 1 } }'",
    );
    let (checked, ran) = (
        desk.tryst("check m.toml").stderr,
        desk.tryst("run m.toml --nodes 2 --placement round-robin").stdout,
    );
    for name in ["`b`", "`row`"] {
        [&checked, &ran]
            .into_iter()
            .for_each(|text| assert_has(text, &format!("{name} has a cost but is mapped to no processor")));
    }
    assert_has(&ran, "`own.e` has a cost");
    assert_eq!(ran.matches("has a cost").count(), 3);
    let alone = Loader::text(jobs(&[("b", 0, 1, 0)])).load().unwrap();
    assert_eq!(crate::network::in_one_process(&alone).outcome.warnings, [""; 0]);
}

#[test]
fn the_jobs_of_one_actors_tasks_run_in_the_policys_order() {
    for (policy, order) in [("priority", "b c a"), ("edf", "c a b")] {
        let ran = run(&format!(
            "model.mapping = ['t.e cpu']\nactors.cpu = {{ kind = 'processor', params.policy = '{policy}' }}
            actors.t.code = '''
            local function job(name, priority, deadline)
              propose{{ 'e', terms = {{ time = 1, priority = priority, deadline = deadline }} }}
              record('done', name)
            end
            spawn(job, 'a', 1, 20) spawn(job, 'b', 3, 30) spawn(job, 'c', 2, 10)'''"
        ));
        let done: Vec<_> = ran.transcript.records.iter().map(|record| record.3.as_str().unwrap()).collect();
        assert_eq!((done.join(" "), ran.outcome.time), (order.to_owned(), 3.0), "{policy}");
    }
}

/// The bounds are pyCPA's, for a car's CAN matrix at 500 kbit/s. They let a frame of lower priority go first, which
/// does not happen when all start together.
#[test]
#[ignore = "it needs ../shared"]
fn a_real_can_bus_keeps_within_its_analysed_bounds() {
    let table = std::fs::read_to_string(project("../shared/field/dbc/ford-classic-500k-bounds.csv")).unwrap();
    let frames: Vec<Vec<_>> = table.lines().skip(1).map(|line| line.split(',').collect()).collect();
    let lines: Vec<_> =
        frames.iter().map(|frame| format!("{} bus priority=-{}", frame[0], frame[1])).collect();
    let mut model = format!("model = {{ stop_time = 3000, mapping = {lines:?} }}\nactors.bus.kind = 'bus'\n");
    for frame in &frames {
        let params = format!("{{ period = {}, cost = 0.27 }}", frame[2]);
        model += &format!("actors.{} = {{ kind = 'periodic', params = {params} }}\n", frame[0]);
    }
    let ran = run(&model);
    let figure = |frame: &[&str], name: &str| ran.outcome.stats[&format!("{}.{name}", frame[0])].max();
    let slack = |frame: &Vec<&str>| frame[3].parse::<f64>().unwrap() - figure(frame, "response");
    assert!(frames.iter().all(|frame| slack(frame) > -1e-9));
    assert!(frames.iter().filter(|frame| slack(frame) < 0.271).count() > 140);
    assert_eq!(frames.iter().filter(|frame| figure(frame, "missed") > 0.0).count(), 12);
    assert!((ran.mean("bus.utilisation") - 0.7425).abs() < 1e-4);
}
