//! The DE, SR, SDF and PN directors, at the top and inside one another.
//!
//! The values that these tests expect are those that Ptolemy II 11.0 gives for the same models.

use super::{CSP, DE, PN, SDF, SR, assert_refused, desk, run, run_and_import};
use crate::support::{Desk, assert_has, everywhere, project};

#[test]
fn an_actor_sees_all_its_simultaneous_inputs_in_one_firing() {
    let sketch = "R: Recorder
        sum: AddSubtract
        long: Scale; factor = 10
        longer: Scale; factor = 10
        count: Ramp; init = 1
        clock: DiscreteClock; period = 1.5
        clock.output > count.trigger
        count.output > sum.plus, long.input
        long.output > longer.input
        longer.output > sum.plus
        sum.output > R.input";
    assert_eq!(run(&format!("{DE}; stopTime = 3"), sketch).timed("R"), "101@0 202@1.5 303@3");
}

#[test]
fn a_delay_of_zero_moves_an_event_to_the_next_microstep() {
    let sketch = "event: SingleEvent; time = 2; value = 5
        later: TimeDelay; delay = 0
        merge: domains.de.lib.Merge
        step: CurrentMicrostep
        R: Recorder
        event.output > merge.input, later.input
        later.output > merge.input
        merge.output > step.trigger
        step.output > R.input";
    assert_eq!(run(DE, sketch).timed("R"), "1@2 2@2");
}

#[test]
fn an_overloaded_server_falls_ever_further_behind() {
    let sketch = "clock: DiscreteClock
        now: CurrentTime
        server: domains.de.lib.Server; serviceTime = 2.5
        R: Recorder
        clock.output > now.trigger
        now.output > server.input
        server.output > R.input";
    assert_eq!(run(&format!("{DE}; stopTime = 10"), sketch).timed("R"), "0.0@2.5 1.0@5 2.0@7.5 3.0@10");
}

#[test]
fn a_composite_has_a_clock_of_its_own() {
    let sketch = format!(
        r#"slow {{
          <property name="d" class="ptolemy.{DE}"><property name="startTime" value="100"/>
          <property name="localClock"><property name="clockRate" value="0.5"/></property></property>
          out time
          clock: DiscreteClock
          now: CurrentTime
          clock.output > now.trigger
          now.output > time
        }}
        R: Recorder
        slow.time > R.input"#
    );
    assert_eq!(run(&format!("{DE}; stopTime = 4"), &sketch).timed("R"), "100.0@0 101.0@2 102.0@4");
}

#[test]
fn a_periodic_composite_ticks_between_the_events_around_it() {
    let sketch = format!(
        "event: SingleEvent; time = 1; value = 7
        sampled {{
          d: {SR}; period = 0.5
          in a
          out b
          zero: Const; value = 0
          first: Default
          a > first.preferred
          zero.output > first.alternate
          first.output > b
        }}
        R: Recorder
        event.output > sampled.a
        sampled.b > R.input"
    );
    assert_eq!(run(&format!("{DE}; stopTime = 1.5"), &sketch).timed("R"), "0@0 0@0.5 7@1 0@1.5");
}

#[test]
fn a_seeded_source_draws_javas_numbers() {
    let sketch = "clock: PoissonClock; privateSeed = 7L
        noise: Gaussian; privateSeed = 8L; standardDeviation = 1000
        whole: actor.lib.conversions.Round
        R: Recorder
        clock.output > noise.trigger
        noise.output > whole.input
        whole.output > R.input";
    assert_eq!(
        run(&format!("{DE}; stopTime = 5"), sketch).timed("R"),
        "1536@0 646@1.311925722 -539@2.6949039999 554@3.1230898345"
    );
}

#[test]
fn sr_resolves_a_loop_through_an_actor_that_is_not_strict() {
    let sketch = "sum: AddSubtract
        last: domains.sr.lib.NonStrictDelay; initialValue = 1
        R: Recorder
        last.output > sum.plus
        count: Ramp
        count.output > sum.plus
        sum.output > last.input, R.input";
    let director = format!("{SR}; iterations = 4; period = 2");
    assert_eq!(run(&director, sketch).timed("R"), "1@0 2@2 4@4 7@6");
    let strict = sketch.replace("domains.sr.lib.NonStrictDelay; initialValue = 1", "Scale");
    assert_has(
        run(&director, &strict).error(),
        "`sum` (line 2): its input `plus` is on a loop that no actor resolves",
    );
}

#[test]
fn sdf_composites_nest_with_their_rates_and_initial_tokens() {
    let sketch = format!(
        "count: Ramp; init = 1
        pairs {{
          d: {SDF}
          in a
          out b
          pair: domains.sdf.lib.SequenceToArray; arrayLength = 2
          product: Expression; in x; expression = x(0) * x(1)
          early: domains.sdf.lib.SampleDelay; initialOutputs = {{-1}}
          a > pair.input
          pair.output > product.x
          product.output > early.input
          early.output > b
        }}
        R: Recorder
        count.output > pairs.a
        pairs.b > R.input"
    );
    assert_eq!(run(&format!("{SDF}; iterations = 3"), &sketch).shown("R"), "-1 2 12");
    assert_eq!(run(&format!("{SDF}; iterations = AUTO"), &sketch).shown("R"), "-1");
    // Without `iterations` it goes on until an actor finishes.
    assert_eq!(
        run(SDF, &sketch.replace("init = 1", "init = 1; firingCountLimit = 8")).shown("R"),
        "-1 2 12 30"
    );
}

const UNEVEN: &str = "count: Ramp; firingCountLimit = 12
    four: domains.sdf.lib.SequenceToArray; arrayLength = 4
    spread: domains.sdf.lib.ArrayToSequence; arrayLength = 4
    sum: AddSubtract
    R: Recorder
    count.output > four.input, sum.minus
    four.output > spread.input
    spread.output > sum.plus
    sum.output > R.input";

#[test]
fn a_process_network_grows_its_queues_only_as_far_as_it_may() {
    assert_eq!(run(PN, UNEVEN).shown("R"), ["0"; 12].join(" "));
    let tight = run(&format!("{PN}; maximumQueueCapacity = 2"), UNEVEN);
    assert_has(
        tight.error(),
        "`sum` (line 5): the queue at `minus` must grow beyond the `maximumQueueCapacity` of 2",
    );
}

#[test]
fn a_process_network_that_is_stuck_names_the_circle() {
    let sketch = "a: Scale\n b: Scale\n a.output > b.input\n b.output > a.input";
    assert_has(&run(PN, sketch).lines()[0], "the process network ends in a circle of waits: a -> b -> a");
}

#[test]
fn a_composite_under_csp_is_a_process_like_any_other() {
    let sketch = format!(
        "count: Ramp; firingCountLimit = 4
        running {{
          d: {SDF}
          in a
          out b
          total: Accumulator; init = 0.5
          a > total.input
          total.output > b
        }}
        R: Recorder
        count.output > running.a
        running.b > R.input"
    );
    assert_eq!(run(CSP, &sketch).shown("R"), "0.5 1.5 3.5 6.5");
}

#[test]
fn a_test_that_is_starved_or_wrong_fails_the_run() {
    let sketch = |values| {
        format!("clock: DiscreteClock\n check: Test; correctValues = {values}\n clock.output > check.input")
    };
    let director = format!("{DE}; stopTime = 1");
    assert_eq!(run(&director, &sketch("{1, 1}")).outcome.error, None);
    assert_has(
        run(&director, &sketch("{1, 1, 1}")).error(),
        "`check` (line 3): it got only 2 of its 3 values",
    );
    assert_has(run(&director, &sketch("{1, 2}")).error(), "`check` (line 3): value 2 is 1, but should be 2");
}

#[test]
fn what_cannot_run_as_in_ptolemy_is_refused_by_its_line() {
    let nested_network = format!("inner {{\n d: {PN}\n count: Ramp\n }}");
    let changing_rate = "n = 2\n pair: domains.sdf.lib.SequenceToArray; arrayLength = n\n count: Ramp
        set: SetVariable; variableName = n\n count.output > pair.input, set.input";
    for (director, sketch, problem) in [
        (DE, "a: Scale\n a.output > a.input", "m.xml:3: `a.input` is on a loop that has no delay"),
        (DE, "a: TimeDelay; delay = -1", "m.xml:2: `a` needs a `minimumDelay` of 0 or more"),
        (DE, "a: Const; value = nothing", "m.xml:2: parameter `a.value`: `nothing` is neither a parameter"),
        (DE, "a: TimeDelay; dely = 2", "m.xml:2: `a` has no parameter `dely`; did you mean `delay`?"),
        (
            DE,
            "a: domains.csp.lib.Buffer",
            "m.xml:2: the class `ptolemy.domains.csp.lib.Buffer` is supported only under a CSP",
        ),
        (
            CSP,
            "a: DiscreteClock",
            "m.xml:2: the class `ptolemy.actor.lib.DiscreteClock` is supported only under a DE",
        ),
        (DE, &nested_network, "m.xml:3: the director `d` is supported only for a whole model"),
        (SDF, changing_rate, "m.xml:3: parameter `pair.arrayLength`: the model changes it as it runs"),
        (
            DE,
            "f = function(x) f(x)\n a: Const; value = f(1)",
            "m.xml:3: parameter `a.value`: its functions and `eval`s nest",
        ),
    ] {
        assert_refused(&desk(director, sketch), problem);
    }
}

#[test]
fn a_parameter_can_be_set_by_its_name() {
    let desk = Desk::new().with("m.xml", std::fs::read(project("configs/ptolemy/thermostat.xml")).unwrap());
    assert_eq!(run_and_import(&desk, "").timed("Heater"), "-1@3 1@6 -1@9 1@12");
    assert_eq!(run_and_import(&desk, "--set warm=24 --set stopTime=10").timed("Heater"), "-1@5 1@10");
}

#[test]
fn an_import_of_format_1_still_runs() {
    let desk =
        Desk::new().with("m.toml", include_str!("../../compatibility/format-1/import/thermostat.toml"));
    assert_eq!(everywhere(&desk.loader("m.toml").load().unwrap()).timed("Heater"), "-1@3 1@6 -1@9 1@12");
}
