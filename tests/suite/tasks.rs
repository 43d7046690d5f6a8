//! Tasks, and the branches that a choice has beside sends and receives.

use std::cell::Cell;
use std::rc::Rc;

use tryst::{Actor, Choice, End, Interrupted, Kind, Kinds, Loader, Result};

use crate::network::Run;
use crate::support::{assert_has, everywhere, run, run_mapped, run_script, wires};

fn scripts(actors: &[(&str, &str)]) -> String {
    actors.iter().map(|(name, code)| format!("[actors.{name}]\ncode = '''{code} '''\n")).collect()
}

impl Run {
    /// Each record as `time value`, with strings unquoted.
    pub fn timeline(&self) -> String {
        let times = self.transcript.records.iter().map(|(time, ..)| time);
        times
            .zip(self.values())
            .map(|(time, value)| format!("{time} {value}").replace('\t', " "))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

#[test]
fn tasks_share_state_run_in_order_and_are_joined() {
    let ran = run_script(
        "local total = 0
        local function add(wait, n) delay(wait) total = total + n print(n) return n, total end
        local a, b = spawn(add, 2, 10), spawn(add, 1, 1)
        spawn(add, 2, 100)
        print(a:join()) print(b.done, b:join())
        print(join_any{ function() delay(5) end, function() delay(3) return 'quick' end })
        print(join_any{ signal(), timeout = 1 })
        print(table.unpack(join_all{ a, function() delay(1) return 'late' end }))
        spawn(add, 10, 0)",
    );
    assert_eq!(ran.timeline(), "1 1, 2 10, 2 100, 2 10 11, 2 true 1 1, 5 2 quick, 6 , 7 10 late, 17 0");
    assert_eq!(ran.outcome.end, End::Finished);
}

#[test]
fn an_interrupt_ends_a_wait_with_its_cause_and_what_remained() {
    let ran = run_script(
        "local worker = spawn(function()
          print(try(delay, 10)) print(remaining())
          delay_through(5, function(cause) print(cause.why) delay(1) end) print('done')
          delay(1) print('kept') print(try(delay, 7)) print(remaining())
        end)
        delay(3) worker:interrupt('stop')
        delay(2) worker:interrupt{ why = 'jam' }
        delay(5) worker:interrupt('as its wait ends')",
    );
    let expected = "3 false stop, 3 7.0, 5 jam, 9 done, 10 kept, 10 false as its wait ends, 10 7.0";
    assert_eq!(ran.timeline(), expected);
}

#[test]
fn tasks_wait_at_ports_in_turn_and_an_interrupted_one_loses_no_value() {
    let server = "for n = 1, 3 do local task = spawn(function() local got, value = try(recv, 'in') print(n, got, value) end)
          if n == 1 then delay(1) task:interrupt('gone') end end
        spawn(function() send('out', 'all') print('sent') end)";
    let client = "delay(2) send('out', 'x') delay(1) send('out', 'y') delay(1) recv('in')";
    let model = scripts(&[("server", server), ("client", client), ("slow", "delay(9) recv('in')")]);
    let ran = run(&(model + &wires("client.out server.in, server.out client.in, server.out slow.in")));
    assert_eq!(ran.timeline(), "1 1 false gone, 2 2 true x, 3 3 true y, 9 sent");
}

#[test]
fn a_tasks_communication_beats_a_timeout_of_the_same_time() {
    let busy = "spawn(choose, {{recv = 'never'}, timeout = 5}) ";
    let sender = format!("{busy} delay(1) send('out', 'in time')");
    let receiver = format!(
        "{busy} print(choose{{{{recv = 'in'}}, deadline = 1}}) print(choose{{{{recv = 'in'}}, deadline = 0.5}})"
    );
    let ran =
        run(&(scripts(&[("a", &sender), ("b", &receiver)])
            + &wires("a.out b.in, a.no b.never, b.no a.never")));
    assert_eq!(ran.timeline(), "1 1 in time 0, 1 nil");
}

#[test]
fn tasks_that_never_wait_for_time_do_not_starve_one_at_a_port() {
    let spinner =
        "local done spawn(function() done = recv('in') end) while not done do delay(0) end print(done)";
    assert_eq!(
        run(&(scripts(&[("a", spinner), ("b", "send('out', 7)")]) + &wires("b.out a.in"))).timeline(),
        "0 7"
    );
}

#[test]
fn a_choice_takes_an_event_or_a_transfer_and_withdraws_the_other() {
    let task =
        "for _ = 1, 3 do print(choose{ {event = 'run', value = 'job'}, {recv = 'irq'}, timeout = 4 }) end";
    let cpu =
        "delay(2) print(propose{ 'serve', value = 'slot' }) delay(5) print(propose{ 'serve', timeout = 1 })";
    for prefix in ["", "spawn(delay, 20) "] {
        let model = scripts(&[
            ("task", &format!("{prefix}{task}")),
            ("cpu", cpu),
            ("device", "delay(1) send('irq', 9)"),
        ]);
        let ran = run_mapped(&(model + &wires("device.irq task.irq")), "task.run cpu.serve");
        assert_eq!(ran.timeline(), "1 2 9 0, 2 1 slot cpu, 2 serve job task nil, 6 nil, 8 nil");
    }
    let stuck = scripts(&[("task", "choose{ {event = 'run'}, {recv = 'irq'} }"), ("cpu", "")])
        + &wires("cpu.irq task.irq");
    assert_eq!(run_mapped(&stuck, "task.run cpu.serve").outcome.blocked[0].waits, "recv irq or propose run");
}

#[test]
fn each_task_gets_the_partner_of_its_own_event() {
    let tasks = "for n = 1, 3 do spawn(function() print(n, (select(2, propose{ n == 2 and 'b' or 'a', value = n }))) end) end";
    let other =
        "for _, e in ipairs{'b', 'a', 'a'} do delay(1) print((select(2, propose{ e, value = e }))) end";
    let ran = run_mapped(&scripts(&[("tasks", tasks), ("other", other)]), "tasks.a other.a\ntasks.b other.b");
    assert_eq!(ran.timeline(), "1 2 b, 1 2, 2 1 a, 2 1, 3 3 a, 3 3");
}

#[test]
fn available_counts_what_has_arrived_on_links() {
    let (sender, poller) = (
        "send('out') send('out') delay(1) send('out')",
        "for _ = 1, 4 do delay(1) print(available('in')) end recv('in') print(available('in[0]'))",
    );
    let model = scripts(&[("a", sender), ("b", poller)]);
    assert_eq!(run(&(model.clone() + &wires("a.out b.in latency=2"))).timeline(), "1 0, 2 2, 3 3, 4 3, 4 2");
    assert_has(
        run(&(model + &wires("a.out b.in capacity=5"))).error(),
        "model.toml:4: `available` needs links",
    );
}

#[test]
fn misuse_is_an_error_at_its_line() {
    let cases = [
        ("local t = spawn(print) delay(1)", "t:interrupt()", "cannot interrupt a task that has finished"),
        ("local t t = spawn(function()", "t:interrupt() end)", "cannot interrupt itself"),
        (
            "local t = spawn(function()",
            "delay(5) end) delay(1) t:interrupt('x')",
            "with the cause \"x\", and did not catch that; wrap the wait in `try`",
        ),
        ("spawn(function()", "local x = nil + 1 end)", "attempt to perform arithmetic"),
        ("try(function()", "error('real') end)", "real"),
        ("", "spawn(delay(1))", "`spawn` takes a function"),
        ("local r = resource('r')", "r.acquire()", "call its methods with `:`"),
        ("local r = resource('r')", "r:acquire{ timout = 1 }", "did you mean `timeout`"),
        ("resource('r')", "store('r')", "a resource named `r` already"),
        ("", "resource('r', { capasity = 1 })", "did you mean `capacity`"),
        ("", "container('c', { capacity = 1, initial = 2 })", "from 0 to the capacity"),
        ("", "shared('teller')", "declare it with `uses = [\"teller\"]`"),
        ("", "choose{ { wait = 3 } }", "expected a task or a signal, not a number"),
        ("", "rand.gamma(-1, 2)", "`gamma` takes (shape, scale)"),
        ("", "rand.weighted{ 0, 0 }", "not all 0"),
    ];
    for (before, line, message) in cases {
        let ran = run_script(&format!(" {before}\n\n{line}"));
        let at = "model.toml:4: ";
        assert!(ran.error().contains(at) && ran.error().contains(message), "{line}: {}", ran.error());
    }
}

#[test]
fn a_resumable_firing_lasts_until_its_tasks_end() {
    let code = "local n = 0 function fire() n = n + 1 spawn(delay, 2) spawn(delay, 1) end function postfire() print(n) return n < 2 end";
    assert_eq!(run(&(scripts(&[("a", code)]) + "resumable = true")).timeline(), "2 1, 4 2");
}

async fn workshop(mut actor: Actor) -> Result<()> {
    let (lathe, bin, done) =
        (actor.preemptive_resource("lathe", 1)?, actor.store("bin", None)?, Rc::new(Cell::new(0)));
    let (tank, bell, tally) = (actor.shared("tank")?, actor.signal(), done.clone());
    actor.on_finish(move |end| end.record("done", tally.get()));
    let mut jobs = Vec::new();
    for (start, priority) in [(0, 0), (1, 1)] {
        let done = done.clone();
        jobs.push(actor.spawn(async move |mut task| {
            task.delay(start.into()).await?;
            task.occupy(lathe.priority(priority.into()), 4.0).await?;
            task.put(bin, priority).await?;
            done.set(done.get() + 1);
            Ok(task.now())
        })?);
    }
    let heard = bell.clone();
    let guard = actor.spawn(async move |mut task| {
        let error = task.recv("in").await.expect_err("nothing is sent so soon");
        task.record("cause", error.downcast::<Interrupted>()?.cause).await?;
        task.delay_through(3.0, async |task, cause| task.record("cause", cause).await).await?;
        let branch =
            task.choose(Choice::new().recv("in").wait(&heard)).await?.map(|chosen| chosen.branch as i64);
        task.record("branch", branch.unwrap_or(-1)).await
    })?;
    for cause in ["first", "second"] {
        actor.delay(1.0).await?;
        actor.interrupt(&guard, cause)?;
    }
    let (first, _) = actor.join_any(&jobs).await?;
    actor.record("first", first as i64).await?;
    let slow = actor.get_where(bin, |item| item.as_int() == Some(0)).await?;
    actor.record("slow", slow.unwrap_or_default()).await?;
    let ends = actor.join_all(&jobs).await?;
    actor.record("ends", tryst::Value::list(ends)).await?;
    actor.set(&bell);
    let got = [actor.get(tank.amount(3.0)).await?, actor.get(tank.amount(3.0).timeout(2.0)).await?];
    let left = actor.count(tank).await? + actor.count(bin).await?;
    actor.record("left", format!("{:?} {left}", got.map(|got| got.is_some()))).await
}

#[test]
fn rust_has_the_same_calls() {
    let model = "actors.shop = { kind = 'workshop', uses = ['tank'] }\nactors.quiet.code = ''
        actors.tank = { kind = 'container', params.initial = 5 }";
    let kinds = Kinds::builtin().with(Kind::new("workshop", workshop));
    let ran = everywhere(
        &Loader::text(model.to_owned() + &wires("quiet.out shop.in")).kinds(kinds).load().unwrap(),
    );
    assert_eq!(ran.timeline(), "1 first, 2 second, 5 1, 8 0, 8 [8.0,5.0], 8 1, 10 [true, false] 3, 10 2");
}
