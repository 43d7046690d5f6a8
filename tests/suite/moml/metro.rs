//! Models under the Metro II director, and scripts that stand in for Java classes.

use super::upstream::read;
use super::{CSP, METRO, assert_refused, desk, run, run_and_import};
use crate::support::{Desk, assert_has};

fn mapped(iterations: u32, sketch: &str, mapping: &str) -> Desk {
    let file = r#"<property name="director.mappingFileName" class="ptolemy.data.expr.FileParameter" value="map.csv"/>"#;
    desk(&format!("{METRO}; iterations = {iterations}"), &format!("{file}\n{sketch}"))
        .with("map.csv", mapping)
}

#[test]
#[ignore = "it needs ../shared"]
fn library_actors_give_the_traces_of_ptolemys_director() {
    for (case, iterations, sketch) in [
        ("pipeline", 8, "Producer: Ramp\n Consumer: Discard"),
        ("pipeline", 8, "Producer: Ramp\n Consumer: Discard\n Producer.output > Consumer.input"),
        ("no-mapping", 7, "A: Ramp\n B: Const; firingCountLimit = 2"),
        ("finished-partner", 9, "A: Ramp; firingCountLimit = 2\n B: Const\n C: Const"),
        (
            "pair-begin",
            10,
            r#"A: Ramp
            <entity name="B" class="ptolemy.domains.metroII.kernel.MetroIICompositeActor">
            inner: domains.sdf.kernel.SDFDirector
            c: Const
            }"#,
        ),
    ] {
        let ran =
            run_and_import(&mapped(iterations, sketch, &read(&format!("traces/{case}/mapping.txt"))), "");
        let events = ran
            .transcript
            .events
            .iter()
            .map(|(iteration, time, event)| format!("{iteration} {time:?} .{event}\n"));
        assert_eq!(events.collect::<String>(), read(&format!("traces/{case}/expected.txt")), "{case}");
    }
}

#[test]
fn a_mapping_names_actors_as_the_moml_does_and_the_director_prints_its_trace() {
    let sketch = "my box {\n first one: Ramp\n}\n other: Const";
    let desk = mapped(2, sketch, "# ends first\r\n.my box.first one.FIRE_END,\t.other.FIRE_BEGIN\r\n\r\n");
    let events = ["1 0 my_box-first_one.FIRE_BEGIN", "2 0 my_box-first_one.FIRE_END", "2 0 other.FIRE_BEGIN"];
    assert_eq!(run_and_import(&desk, "").events(), events);
    assert_has(
        &desk.tryst("run m.xml --set printTrace=true").stdout,
        "other: iteration 2: FIRE_BEGIN NOTIFIED",
    );
    assert_has(
        &desk.tryst("run m.xml --set printDebug=true").stdout,
        "other: iteration 1: FIRE_BEGIN WAITING",
    );
    let stale = desk.with("map.csv", "\n.other.FIRE_END, .otter.FIRE_BEGIN");
    assert_has(&stale.tryst("run m.xml").stderr, "map.csv:2: ");
}

#[test]
fn an_actor_that_ptolemy_would_fire_without_its_input_is_refused() {
    let sum = |first: &str| {
        format!(
            "a: {first}\n b: Ramp\n sum: AddSubtract\n show: Recorder
            a.output > sum.plus\n b.output > sum.plus\n sum.output > show.input"
        )
    };
    let director = format!("{METRO}; iterations = 7");
    assert_eq!(run(&director, &sum("Const")).shown("show"), "1 2 3");
    let gaps = "under a Metro II director `sum` may fire without some input";
    assert_refused(&desk(&director, &sum("Const; firingCountLimit = 1")), gaps);
    assert_refused(&mapped(7, &sum("Const"), ".a.FIRE_END, .b.FIRE_BEGIN"), gaps);
    let backward = desk(&director, "show: Recorder\n r: Ramp\n r.output > show.input");
    assert_refused(&backward, "m.xml:4: under a Metro II director `show` would fire before `r`");
    assert_refused(&desk(&format!("{METRO}; iterations = 0"), "r: Ramp"), "m.xml:1: `iterations = 0`");
}

#[test]
fn a_script_stands_in_for_a_class_or_for_one_actor() {
    let sketch = r#"offset = 100
        r: Ramp; firingCountLimit = 2
        <entity name="a" class="org.example.Gain"><property name="gain" value="2"/></entity>
        <entity name="b" class="org.example.Gain"><property name="gain" value="offset / 10"/></entity>
        show: Recorder
        r.output > a.input
        a.output > b.input
        b.output > show.input"#;
    let desk = desk(CSP, sketch)
        .with("gain.lua", "function fire() send('output', recv('input') * params.gain + params.offset) end")
        .with("broken.lua", "\nfunction fire() error('no') end")
        .with("same.lua", "while true do send('output', (recv('input'))) end");
    assert_has(&desk.tryst("run m.xml").stderr, "`org.example.Gain` is not supported (also at line 5)");
    assert_eq!(run_and_import(&desk, "--bind org.example.Gain=gain.lua").shown("show"), "1100 1120");
    assert_eq!(run_and_import(&desk, "--bind b=same.lua --bind Gain=gain.lua").shown("show"), "100 102");
    assert_has(&desk.tryst("run m.xml --bind Gain=broken.lua").stderr, "broken.lua:2: no");
    assert_has(&desk.tryst("run m.xml --bind Gian=gain.lua").stderr, "`--bind Gian` applies to no actor");
}

/// In the demo a clock of period 2 ticks each half period until 3, a ramp counts the ticks, and each count is delayed by itself.
#[test]
#[ignore = "it needs ../shared"]
fn the_variable_delay_demo_runs_once_its_discrete_event_part_is_a_script() {
    let script = "
        local delayed = {}
        for count = 0, 3 do
          propose{ 'tick', after = count - now() }
          record('original', count)
          delayed[count + 1] = spawn(function() delay(count) record('delayed', count) end)
        end
        join_all(delayed)";
    let desk = Desk::new()
        .with("m.xml", read("models/metroII/demo/VariableDelay/VariableDelay.xml"))
        .with("de.lua", script);
    let ran = run_and_import(&desk, "--bind MetroIICompositeActor=de.lua");
    let plotted = |name: &str| -> Vec<_> {
        ran.transcript.records.iter().filter(|record| record.2 == name).map(|record| record.0).collect()
    };
    assert_eq!([plotted("original"), plotted("delayed")], [[0.0, 1.0, 2.0, 3.0], [0.0, 2.0, 4.0, 6.0]]);
    assert_eq!(ran.shown("delayed"), "0 1 2 3");
}

#[test]
#[ignore = "it needs ../shared"]
fn two_state_machines_are_ported_by_one_script_and_keep_to_their_mapping() {
    let script = "
        local count, states, transitions = name == 'MetroModalModel' and 2 or 3, {}, {}
        local function state(number) return '_Controller.state' .. (number > 1 and number or '') end
        for number = 1, count do
          states[state(number)] = function() send('output', number) end
          transitions[number] = { from = state(number), to = state(number % count + 1), event = 'next' }
        end
        modal{ initial = state(1), states = states, transitions = transitions }";
    let upstream = read("models/metroII/test/FSM2FSM-Mapping.csv");
    let desk = Desk::new()
        .with("m.xml", read("models/metroII/test/FSM2FSM.xml"))
        .with("fsm.lua", script)
        .with("FSM2FSM-Mapping.csv", &upstream);
    let flags = "--bind MetroIIModalModel=fsm.lua --set iterations=60";
    assert_has(&desk.tryst(&format!("run m.xml {flags}")).stderr, "FSM2FSM-Mapping.csv:3: ");
    let current: Vec<_> = upstream.lines().filter(|line| !line.contains("POSTFIRE")).collect();
    let ran = run_and_import(
        &desk.with("FSM2FSM-Mapping.csv", current.join("\n").replace("MetroII", "Metro")),
        flags,
    );
    assert!(ran.shown("Display[0]").starts_with("1 2 3 1") && ran.shown("Display[1]").starts_with("1 2 1"));
    let iterations = |event: &str| -> Vec<_> {
        ran.transcript.events.iter().filter(|own| own.2 == event).map(|own| own.0).collect()
    };
    assert!(iterations("MetroModalModel._Controller.state2").len() > 2);
    assert_eq!(
        iterations("MetroModalModel._Controller.state2"),
        iterations("MetroModalModel2._Controller.state3")
    );
}
