//! The built-in kinds that come from Ptolemy II's library.

use tryst::End;

use super::{CSP, RENDEZVOUS, run};
use crate::support::{self, assert_has, wires};

#[test]
fn each_filter_does_what_its_class_does() {
    for (input, filter, output) in [
        ("{1, 2}", "Scale; factor = 1.5", "1.5 3.0"),
        ("{{1, 2}}", "Scale; factor = 2", "[2,4]"),
        ("{1, 2, 3, 4, 5, 6, 7}", "domains.sdf.lib.DownSample; factor = 3", "3 6"),
        ("{1, 2, 3, 4, 5, 6, 7}", "domains.sdf.lib.DownSample; factor = 3; phase = 2", "1 4"),
        ("{1, 2, 3, 4, 5}", "domains.sdf.lib.SequenceToArray; arrayLength = 2", "[1,2] [3,4]"),
        ("{{1, 2}}", "domains.sdf.lib.ArrayToSequence; arrayLength = 2", "1 2"),
        ("{1, 2}", "domains.sdf.lib.Repeat", "1 1 2 2"),
        ("{1, 2}", "domains.sdf.lib.SampleDelay; initialOutputs = {8, 9}", "8 9 1 2"),
        ("{{2, 3, 1, 2}}", "ArraySort", "[1,2,2,3]"),
        ("{{2, 3, 1, 2}}", "ArraySort; ascending = false; allowDuplicates = false", "[3,2,1]"),
        ("{2.5, -2.5}", "actor.lib.conversions.Round", "3 -2"),
        ("{2.5, -2.5}", "actor.lib.conversions.Round; function = floor", "2 -3"),
        ("{3e9, -3e9}", "actor.lib.conversions.Round; function = ceil", "2147483647 -2147483648"),
        ("{-2, 3}", "AbsoluteValue", "2 3"),
        ("{-2, 1, 3}", "Limiter; top = 2", "0.0 1.0 2.0"),
        ("{0}", "TrigFunction; function = cos", "1.0"),
        ("{-3, 0}", "UnaryMathFunction; function = square", "9.0 0.0"),
        ("{-3, 0}", "UnaryMathFunction; function = sign", "-1.0 0.0"),
        ("{7, 8, 9}", "Test; correctValues = {7, 8}", "false true true"),
        ("{true}", "actor.lib.logic.LogicalNot", "false"),
        ("{5, 5}", "Expression; in input; k = 2; expression = input * k + iteration", "11 12"),
        ("{1, 2, 3}", "domains.csp.lib.Buffer; capacity = 2", "1 2 3"),
        ("{1, 2, 3}", "domains.rendezvous.lib.Buffer; capacity = 2", "1 2 3"),
        ("{1, 2, 3}", "domains.csp.lib.CSPBuffer", "1 2 3"),
        ("{2, 3, 4, 5, 6, 7}", "domains.csp.lib.CSPSieve", "5 7"),
    ] {
        let sketch = format!(
            "s: Sequence; values = {input}\n f: {filter}\n show: Recorder\n s.output > f.input\n f.output > show.input"
        );
        assert_eq!(run(CSP, &sketch).shown("show"), output, "{filter}");
    }
}

#[test]
fn each_actor_of_two_inputs_does_what_its_class_does() {
    for (class, [first, second], output) in [
        ("AddSubtract", ["plus", "minus"], "-1 1 0"),
        ("AddSubtract", ["minus", "minus"], "-3 -9 -12"),
        ("MultiplyDivide", ["multiply", "divide"], "0 1 1"),
        ("actor.lib.logic.Comparator; comparison = >=", ["left", "right"], "false true true"),
        ("OrderedMerge", ["inputA", "inputB"], "1 2 4 5 6"),
        ("Commutator", ["input", "input"], "1 2 5 4 6 6"),
        ("Ramp; init = 10", ["trigger", "step"], "10 12 16"),
    ] {
        let sketch = format!(
            "a: Sequence; values = {{1, 5, 6}}\n b: Sequence; values = {{2, 4, 6}}\n f: {class}\n show: Recorder
            a.output > f.{first}\n b.output > f.{second}\n f.output > show.input"
        );
        assert_eq!(run(RENDEZVOUS, &sketch).shown("show"), output, "{class}");
    }
}

/// The answers in this test and the next are Ptolemy II 11.0's.
#[test]
fn a_seeded_source_draws_the_numbers_of_java() {
    let drawn = |sources: &str| {
        let rest =
            "r: Ramp; firingCountLimit = 2\n show: Recorder\n r.output > c.trigger\n c.output > show.input";
        run(CSP, &format!("{sources}\n{rest}")).shown("show")
    };
    assert_eq!(drawn("c: Uniform; seed = 5L"), "0.6394857755884998 0.5418610465273913");
    assert_eq!(drawn("other: Uniform; seed = 5L\n c: Uniform"), "0.6394857755884998 0.5418610465273913");
    assert_eq!(drawn("c: Uniform; privateSeed = 42L"), "0.7275636800328681 0.6832234717598454");
}

#[test]
fn an_ordered_merge_drops_the_duplicates_that_ptolemys_does() {
    let sketch = "a: Sequence; values = {1, 1, 2, 3, 3, 5}\n b: Sequence; values = {1, 1, 3, 4, 6}\n show: Recorder
        m: OrderedMerge; eliminateDuplicates = true\n a.output > m.inputA\n b.output > m.inputB\n m.output > show.input";
    assert_eq!(run(CSP, sketch).shown("show"), "1 1 2 3 3 4 5");
}

#[test]
fn a_buffer_takes_as_many_values_as_it_holds() {
    for (director, domain) in [(CSP, "csp"), (RENDEZVOUS, "rendezvous")] {
        let sketch = format!(
            "r: Ramp\n show: Recorder\n b: domains.{domain}.lib.Buffer; capacity = 3\n sum: AddSubtract\n never: Scale
            r.output > b.input, show.input\n b.output > sum.minus\n never.output > sum.plus, never.input"
        );
        // Under CSP the display gets its copy of a fourth value, which the buffer does not.
        assert_eq!(run(director, &sketch).shown("show"), if director == CSP { "0 1 2 3" } else { "0 1 2" });
    }
}

#[test]
fn each_channel_of_a_multiport_may_fork() {
    for director in [CSP, RENDEZVOUS] {
        let ran = run(
            director,
            "r: Ramp; firingCountLimit = 4\n a: Recorder\n b: Recorder\n c: Recorder\n deal: Distributor
            r.output > deal.input\n deal.output > c.input, a.input\n deal.output > b.input",
        );
        assert_eq!(["a", "b", "c"].map(|name| ran.shown(name)), ["0 2", "1 3", "0 2"]);
    }
}

#[test]
fn a_test_compares_each_channel_within_its_tolerance() {
    let test = |parameters: &str| {
        let sketch =
            "a: Ramp; firingCountLimit = 2\n b: Const; value = 0.5\n a.output > t.input\n b.output > t.input";
        run(CSP, &format!("t: Test; {parameters}\n{sketch}"))
    };
    for passing in [
        "correctValues = {{0, 0.5}}",
        "correctValues = {{0, 0.4}, {1, 0.6}}; tolerance = 0.2",
        "correctValues = {{0, 0.5}, {1, 0.5}, {2, 0.5}}; requireAllCorrectValues = false",
    ] {
        assert_eq!(test(passing).outcome.error, None);
    }
    assert_has(
        test("correctValues = {{0, 0.5}, {1, 0.6}}").error(),
        "value 2 on channel 1 is 0.5, but should be 0.6",
    );
    assert_has(test("correctValues = {{0, 0.5}, {1, 0.5}, {2, 0.5}}").error(), "only 2 of its 3");
    assert_has(test("correctValues = {0, 1}").error(), "an item for each of the 2 channels");
    let starved = "t: Test; requireAllCorrectValues = false\n s: Scale\n s.output > s.input, t.input";
    assert_has(run(CSP, starved).error(), "it got no value");
}

#[test]
fn true_fails_the_run_or_stops_it() {
    let watched = |watcher: &str| {
        let sketch =
            "r: Ramp\n big: Expression; in x; expression = x > 2\n r.output > big.x\n big.output > w.input";
        run(RENDEZVOUS, &format!("w: {watcher}\n{sketch}"))
    };
    assert_has(watched("ThrowException; message = too big").error(), "too big");
    assert_eq!(watched("Stop").outcome.end, End::Stopped);
}

#[test]
fn the_csp_sources_and_sinks_count() {
    let ran = run(
        CSP,
        "one: domains.csp.lib.CSPSource; tokenLimit = 3\n a: domains.csp.lib.CSPSink; tokenLimit = 2\n one.output > a.input
        many: domains.csp.lib.CSPMultiSource; tokenLimit = 3\n b: domains.csp.lib.CSPMultiSink
        many.output > b.input\n many.output > b.input",
    );
    assert_eq!([ran.shown("a"), ran.shown("b")], ["0 1", "0 1 2 3"]);
    let counts = |actor: &str| {
        [0, 1].map(|channel| {
            ran.outcome.stats.get(&*format!("{actor}[{channel}]")).map_or(0.0, |stat| stat.sum())
        })
    };
    assert_eq!((counts("many"), counts("b").iter().sum()), (counts("b"), 4.0));
}

#[test]
fn of_three_philosophers_one_eats_at_a_time() {
    let package = "domains.csp.demo.DiningPhilosophers";
    let seat = |own: usize| {
        let next = (own + 1) % 3;
        format!(
            "p{own}: {package}.Philosopher\n c{own}: {package}.Chopstick
            c{own}.rightOut > p{own}.leftIn\n p{own}.leftOut > c{own}.rightIn
            c{next}.leftOut > p{own}.rightIn\n p{own}.rightOut > c{next}.leftIn\n"
        )
    };
    let ran = run(&format!("{CSP}; stopTime = 100"), &(0..3).map(seat).collect::<String>());
    let eaten: f64 = ran.outcome.stats.values().map(|meals| meals.sum()).sum();
    assert_eq!((ran.outcome.end, ran.outcome.stats.len()), (End::StopTime, 3));
    assert!(eaten > 90.0 && eaten <= 100.0, "{eaten}");
}

#[test]
fn of_processors_that_ask_at_once_the_highest_gets_the_memory() {
    let package = "domains.csp.demo.BusContention";
    let processor = |code: usize| {
        format!(
            "p{code}: {package}.Processor; code = {code}
            p{code}.requestOutput > judge.requestInput\n judge.requestOutput > p{code}.requestInput
            p{code}.memoryOutput > memory.input\n memory.output > p{code}.memoryInput\n"
        )
    };
    let rest = format!(
        "judge: {package}.Controller\n alarm: {package}.ContentionAlarm\n memory: {package}.Memory
        judge.contendOutput > alarm.input\n alarm.output > judge.contendInput"
    );
    let ran = run(&format!("{CSP}; stopTime = 2000"), &([2, 3, 1].map(processor).concat() + &rest));
    let [low, middle, high] = [1, 2, 3].map(|code| ran.mean(&format!("p{code}.granted")));
    // A processor asks at two of five multiples of 2.5, so one rival leaves 0.6 and two leave 0.36.
    assert!(high == 1.0 && (middle - 0.6).abs() < 0.1 && (low - 0.36).abs() < 0.1, "{low} {middle} {high}");
}

#[test]
fn a_toml_model_can_use_them_and_map_their_firings() {
    let model = "actors.r = { kind = 'ramp', params = { init = 1, limit = 2 } }
        actors.square = { kind = 'expression', params.expression = 'x * x' }
        actors.show.kind = 'recorder'
        actors.cpu.kind = 'processor'"
        .to_owned()
        + &wires("r.out square.x, square.out show.in");
    assert_eq!(support::run_mapped(&model, "square cpu time=2").lines(), ["2 show 1", "4 show 4"]);
}
