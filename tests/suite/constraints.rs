//! Mapping lines, the solvers, and costs.

use fastrand::Rng;
use tryst::{End, Iteration, Kinds, Meeting, Solver};

use crate::network::{Run, in_one_process};
use crate::support::{Desk, assert_has, everywhere, load_mapped, run_mapped, wires};

fn actors(count: usize, code: &str) -> String {
    format!("actors.p = {{ count = {count}, code = '''{code} ''' }}\n")
}

#[test]
fn all_of_a_line_meet_at_once_and_the_first_hears_from_all() {
    let ran = run_mapped(
        &actors(3, "delay(index) record('got', (select(2, propose{ 'e', value = index })))"),
        "all: p.e",
    );
    assert_eq!(ran.lines(), ["2 p[0] [1,2]", "2 p[1] 0", "2 p[2] 0"]);
}

#[test]
fn exclusive_sections_take_turns_in_the_order_of_arrival() {
    let model = actors(3, "delay(2 - index) propose('lock') print('in') delay(5) propose('unlock')");
    let ran = run_mapped(&model, "exclusive: p.lock..unlock");
    assert_eq!(ran.lines(), ["0 p[2] \"in\"", "5 p[1] \"in\"", "10 p[0] \"in\""]);
}

#[test]
fn exclusive_firings_do_not_overlap() {
    let model = "actors.p = { count = 3, resumable = true, code = 'function fire() delay(2) end function postfire() return false end' }";
    assert_eq!(
        (run_mapped(model, "").outcome.time, run_mapped(model, "exclusive: p").outcome.time),
        (2.0, 6.0)
    );
}

#[test]
fn a_priority_line_orders_events_that_could_go_together() {
    let ran = run_mapped(&actors(3, "propose('e')"), "priority: p[1].e p[2].e p[0].e");
    assert_eq!(ran.events(), ["1 0 p[1].e", "2 0 p[2].e", "3 0 p[0].e"]);
}

#[test]
fn a_lines_priority_beats_having_waited_longer() {
    let model = actors(3, "delay(index) propose('e') print(index)")
        + "actors.hub.code = 'delay(5) for _ = 1, 3 do propose(\"e\") end'";
    assert_eq!(run_mapped(&model, "p[*].e hub.e").values(), ["0", "1", "2"]);
    assert_eq!(run_mapped(&model, "p[*].e hub.e priority=index").values(), ["2", "1", "0"]);
}

#[test]
fn counted_actors_are_paired_by_index() {
    let model = actors(4, "print((select(3, propose('e'))))")
        + "actors.q = { count = 2, code = 'propose(\"f\") propose(\"f\")' }";
    let mut lines = run_mapped(&model, "p.e q.f").lines();
    lines.sort();
    assert_eq!(lines, ["0 p[0] \"q[0]\"", "0 p[1] \"q[1]\"", "0 p[2] \"q[0]\"", "0 p[3] \"q[1]\""]);
}

/// A solver that, after each meeting, holds all others back for as long as that meeting's value says.
struct Throttle(f64);

impl Solver for Throttle {
    fn resolve(&mut self, iteration: &mut Iteration) {
        iteration.retain(|meeting| meeting.time() >= self.0);
        iteration.wake_at(self.0);
    }

    fn admit(&mut self, meeting: Meeting) -> bool {
        meeting.time() >= self.0
    }

    fn notified(&mut self, meeting: Meeting) {
        self.0 = meeting.time() + meeting.events().filter_map(|event| event.value.as_float()).sum::<f64>();
    }
}

#[test]
fn a_users_solver_joins_the_chain() {
    let model = load_mapped(&actors(3, "propose{ 'e', value = 2 }"), "", Kinds::builtin()).unwrap();
    let ran = everywhere(&model.with_solver(|| Throttle(0.0)));
    assert_eq!(ran.transcript.events.iter().map(|event| event.1).collect::<Vec<_>>(), [0.0, 2.0, 4.0]);
}

/// A user's solver makes each iteration look at every waiting event. Without one, short cuts are taken.
#[test]
fn looking_only_at_the_front_of_a_crowd_changes_nothing() {
    struct Idle;
    impl Solver for Idle {}
    let lines = [
        "p.a hub.a",
        "p.b hub[0].a priority=index%3",
        "p.b hub[1].b",
        "p.a hub[1].b",
        "exclusive: p.c..d",
        "priority: hub[0].a hub[1].b",
    ];
    let mut events = 0;
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let mapping: String =
            lines.iter().filter(|_| random.u8(..3) > 0).map(|line| format!("{line}\n")).collect();
        let step = |several: bool| {
            format!(
                "for _ = 1, 6 do delay(rand.integer(0, 1))
                  local pick = function() return ({{'a', 'b'}})[rand.integer(1, 2)] end
                  propose{{ pick(), rand.integer(0, 2) == 0 and {{pick(), after = rand.integer(0, 1)}} or nil,
                    timeout = rand.integer(0, 9), several = {several} }}
                  if name:find('p') and rand.integer(0, 3) == 0 then propose('c') delay(1) propose('d') end
                end"
            )
        };
        let hubs =
            format!("actors.hub = {{ count = 2, code = '''for _ = 1, 5 do {} end''' }}", step(random.bool()));
        let text =
            format!("model.seed = {seed}\n{}{hubs}", actors(random.usize(9..30), &step(random.u8(..4) == 0)));
        let model = load_mapped(&text, &mapping, Kinds::builtin()).unwrap();
        let usual = in_one_process(&model);
        assert_eq!(usual.events(), in_one_process(&model.with_solver(|| Idle)).events(), "seed {seed}");
        events += usual.outcome.counts.events;
    }
    assert!(events > 5000);
}

#[test]
fn a_mapping_that_cannot_be_met_names_the_event_its_partner_and_the_line() {
    let model = "model.mapping = 'm.map'\nactors.a.code = 'propose(\"e\")'\nactors.b.code = 'delay(1)'";
    let desk = Desk::new().with("m.toml", model).with("m.map", "# one line\na.e b.f").with("free.map", "");
    let ran = desk.tryst("run m.toml");
    assert_has(&ran.stdout, "a.e needs b.f (m.map:2)");
    assert_eq!(ran.stdout, desk.tryst("run m.toml --nodes 2 --placement round-robin").stdout);
    assert_eq!(desk.tryst("run m.toml --json --mapping free.map").summary()["end"], "finished");
}

#[test]
fn mistakes_in_a_mapping_name_their_line() {
    for (line, problem) in [
        ("al: p[0].e p[1].e", "did you mean `all:`?"),
        ("all: p[0].e", "at least two"),
        ("p[0].e p[0].f", "cannot meet itself"),
        ("p[0].e p[1].e priorty=2", "did you mean `priority`?"),
        ("p[0].e p[1].e time=-1", "0 or more"),
        ("p[0].e p[9].e", "its indices are 0 to 1"),
    ] {
        let mistake =
            load_mapped(&actors(2, ""), &format!("\n{line}"), Kinds::builtin()).err().unwrap().to_string();
        assert_has(&mistake, "m.map:2");
        assert_has(&mistake, problem);
    }
}

fn costed(file: &str, table: &str, mapping: &str) -> Result<Run, String> {
    let model = format!(
        r#"model = {{ costs = "{file}", mapping = "m.map" }}
        params.rate = 2
        actors.source = {{ kind = "source", params = {{ values = [{{ size = 1 }}, {{ size = 3 }}] }} }}
        actors.work.code = 'function fire() send("out", 0) end'
        actors.sink = {{ kind = "sink", params = {{ record = true }} }}
        actors.cpu = {{ kind = "processor", params = {{ speed = 2 }} }}{}"#,
        wires("source.out work.job, work.out sink.in")
    );
    let desk = Desk::new().with("m.toml", model).with("m.map", mapping).with(file, table);
    desk.loader("m.toml").load().map(|model| everywhere(&model)).map_err(|mistake| mistake.to_string())
}

#[test]
fn a_cost_table_means_the_same_however_it_is_saved() {
    for (file, table) in [
        ("c.toml", "[work]\ntime = 'job.size * rate'\nenergy = 1.5"),
        ("c.csv", "event,time,energy\nwork,job.size * rate,1.5\n"),
        (
            "c.CSV",
            "\u{feff}Costs of the tasks;;\r\n;;\r\nTask;Energy;Time;Notes\r\nwork;1,5;\"=job.size * rate\";slow\r\n;;;\r\n",
        ),
        ("c.txt", "time\tevent\tenergy\njob.size*rate\twork.FIRE_BEGIN\t1.5"),
    ] {
        for (mapping, lines) in [("", ["2 sink 0", "8 sink 0"]), ("work cpu", ["1 sink 0", "4 sink 0"])] {
            let ran = costed(file, table, mapping).unwrap();
            assert_eq!(
                (ran.lines(), ran.outcome.stats["energy"].sum()),
                (lines.map(String::from).into(), 3.0),
                "{table}"
            );
        }
    }
}

#[test]
fn a_line_overrides_the_table() {
    assert_eq!(costed("c.toml", "work.time = 100", "work cpu time=4").unwrap().outcome.time, 4.0);
}

#[test]
fn mistakes_in_a_cost_table_name_their_line() {
    for (table, problem) in [
        ("event,time\nwrok,1", "c.csv:2: no actor is named `wrok`"),
        ("event,time\nwork,1\nwork,2", "c.csv:3: line 2 gives"),
        ("event,tiem\nwork,1", "c.csv:1: unknown term `tiem`"),
        ("event,time\nwork,-1", "c.csv:2: `time` must be"),
        ("event,time\nwork,1 +", "c.csv:2"),
    ] {
        assert_has(&costed("c.csv", table, "").err().unwrap(), problem);
    }
    let ran = costed("c.csv", "event,time\nwork,job.weight * 2", "").unwrap();
    assert_eq!(ran.outcome.end, End::Error);
    assert_has(ran.error(), "the cost of `work.FIRE_BEGIN` at c.csv:2");
}
