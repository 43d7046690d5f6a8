//! Many actors or tasks at one port or on one line, where a node takes short cuts. It takes none for partners
//! on other nodes, so `everywhere` compares each short cut with the general code.

use std::fmt::Write;

use fastrand::Rng;

use crate::support::{run, run_mapped, wires};

fn pause(random: &mut Rng) -> &'static str {
    let pauses =
        ["", "delay(1)", "delay(rand.integer(0, 2))", "delay(rand.uniform(0, 2))", "wait_for_deadlock()"];
    pauses[random.usize(..pauses.len())]
}

fn server(random: &mut Rng) -> String {
    let pause = pause(random);
    match random.u8(..5) {
        0 => format!("for _ = 1, 30 do record('got', {{ recv('in') }}) {pause} end"),
        1 => format!(
            "for i = 1, 30 do
               local port, policy = i % 5 == 0 and 'in[1]' or 'in', i % 3 == 0 and 'priority' or 'fair'
               record('got', {{ choose{{ {{recv = port}}, timeout = 1, policy = policy }} }}) {pause}
             end"
        ),
        4 => format!(
            "for _ = 1, 30 do
               record('got', {{ choose{{ {{recv = 'in', all = true}}, {{recv = 'in[1]', when = now() > 3}}, timeout = 2 }} }}) {pause}
             end"
        ),
        whole => format!(
            "for lane = 0, width('in') - 1 do spawn(function() for _ = 1, 3 do
               record('got', {{ lane, pcall(choose, {{ {{recv = 'in[' .. lane .. ']'}}, timeout = 3 }}) }}) {pause}
             end end) end
             for _ = 3, {whole} do delay(2) record('any', {{ choose{{ {{recv = 'in'}}, timeout = 1 }} }}) end"
        ),
    }
}

fn clients_with_timeouts(random: &mut Rng) -> String {
    let (servers, has_one_port) = (random.usize(1..=3), random.bool());
    let port = |server| if has_one_port { "out0".to_owned() } else { format!("out{server}") };
    let mut model = format!("model = {{ seed = {}, stop_time = 12 }}\n", random.u16(..));
    let (mut branches, mut channels) = (String::new(), vec!["c[i].next c[(i+1)%12].last each=12".to_owned()]);
    for number in 0..servers {
        writeln!(model, "actors.s{number}.code = '''{}'''", server(random)).unwrap();
        write!(branches, "{{send = '{}', value = index}}, ", port(number)).unwrap();
        for client in 0..12 {
            let sort = ["capacity=1", "latency=1"].get(random.usize(..16)).unwrap_or(&"");
            channels.push(format!("c[{client}].{} s{number}.in {sort}", port(number)));
        }
    }
    let client = format!(
        "for _ = 1, 4 do {}
           record('sent', {{ choose{{ {branches} {{send = 'next', when = rand.integer(0, 7) == 0}}, {{recv = 'last'}},
             timeout = rand.integer(0, 4) }} }})
         end",
        pause(random)
    );
    writeln!(model, "actors.c = {{ count = 12, code = '''{client}''' }}").unwrap();
    if random.bool() {
        let rewire = format!(
            "for i = 2, 8, 3 do local out = 'c[' .. i .. '].out0' {} disconnect(out, 's0.in') {} connect(out, 's0.in') end",
            pause(random),
            pause(random)
        );
        writeln!(model, "actors.m = {{ rewires = true, code = '''{rewire}''' }}").unwrap();
    }
    model + &wires(&channels.join(","))
}

#[test]
fn random_clients_with_timeouts_are_served_alike_everywhere() {
    for seed in 0..60 {
        let ran = run(&clients_with_timeouts(&mut Rng::with_seed(seed)));
        assert!(
            ran.outcome.error.is_none() && ran.transcript.records.len() > 20,
            "{seed}: {:?}",
            ran.outcome.error
        );
    }
}

/// Servers that are free at one instant compete for clients, of which each knows only some servers.
fn servers_in_step(random: &mut Rng) -> String {
    let (servers, mut channels) = (random.usize(2..=4), Vec::new());
    let mut model = format!("model = {{ seed = {}, stop_time = 12 }}\n", random.u16(..));
    for number in 0..servers {
        let (policy, pause) = (["fair", "priority"][random.usize(..2)], random.u8(1..=2));
        let code = format!(
            "while true do delay({pause}) record('got', {{ choose{{ {{recv = 'in'}}, policy = '{policy}' }} }}) end"
        );
        writeln!(model, "actors.s{number}.code = '''{code}'''").unwrap();
        let mut clients: Vec<_> =
            (0..30).filter(|client| client % servers == number || random.u8(..4) > 0).collect();
        random.shuffle(&mut clients);
        channels.extend(clients.iter().map(|client| format!("c[{client}].out{number} s{number}.in")));
    }
    let client = format!(
        "local branches = {{ policy = index % 2 == 0 and 'fair' or 'priority' }}
         for server = 0, {servers} - 1 do
           if width('out' .. server) > 0 then branches[#branches + 1] = {{ send = 'out' .. server, value = index }} end
         end
         while true do
           delay(rand.integer(0, 4) / 2)
           branches.timeout = rand.integer(1, 9)
           record('sent', {{ choose(branches) }})
         end"
    );
    writeln!(model, "actors.c = {{ count = 30, code = '''{client}''' }}").unwrap();
    model + &wires(&channels.join(","))
}

#[test]
fn random_servers_in_step_take_the_same_clients_everywhere() {
    for seed in 0..40 {
        let ran = run(&servers_in_step(&mut Rng::with_seed(seed)));
        assert!(
            ran.outcome.error.is_none() && ran.transcript.records.len() > 40,
            "{seed}: {:?}",
            ran.outcome.error
        );
    }
}

#[test]
fn a_barrier_opens_when_all_its_impatient_clients_are_there_at_once() {
    // Client 0 is away from time 4 to 13, and the last of the others comes at 11.
    let actors = r#"actors.hub.code = 'print(#recv_all("in"))'
        [actors.c]
        count = 12
        code = 'delay(index) while not choose{ {send = "out", value = 1}, timeout = index == 0 and 4 or 99 } do delay(9) end'"#;
    assert_eq!(run(&(actors.to_owned() + &wires("c[i].out hub.in each=12"))).lines(), [r#"13 hub "12""#]);
}

#[test]
fn time_does_not_advance_to_the_alarm_of_a_removed_actor() {
    let actors = r#"actors.s = { count = 200, code = 'delay(300 + index * 7 % 200) print(index)' }
        [actors.boss]
        rewires = true
        code = 'for i = 0, 199 do delay(1) if i ~= 3 and i ~= 10 then remove("s[" .. i .. "]") end end'"#;
    let ran = run(actors);
    assert_eq!(ran.lines(), [r#"321 s[3] "3""#, r#"370 s[10] "10""#]);
    assert_eq!(ran.outcome.time, 370.0);
}

/// The textbook's recursion: a customer is served if the server is free before its patience ends.
#[test]
fn a_queue_with_reneging_serves_those_that_the_recursion_does() {
    let mut random = Rng::with_seed(1);
    let patience: Vec<_> = (0..200).map(|_| 2 * random.u32(..40) + 1).collect();
    let actors = format!(
        r#"params.patience = {patience:?}
        actors.server.code = 'while true do print(now() // 1, (recv("in"))) delay(6) end'
        [actors.c]
        count = 200
        code = 'delay(2 * index) choose{{ {{send = "out", value = index}}, timeout = params.patience[index + 1] }}'"#
    );
    let (mut free_at, mut served) = (0, Vec::new());
    for (customer, patience) in (0..).zip(patience) {
        let start = free_at.max(2 * customer);
        if start <= 2 * customer + patience {
            served.push(format!("{start}.0\t{customer}"));
            free_at = start + 6;
        }
    }
    assert_eq!(run(&(actors + &wires("c[i].out server.in each=200"))).values(), served);
}

#[test]
fn available_on_a_port_is_the_sum_over_its_links() {
    let actors = r#"actors.c = { count = 12, code = 'for _ = 1, 9 do delay(rand.integer(0, 3)) pcall(send, "out") end' }
        [actors.hub]
        rewires = true
        code = """for step = 1, 60 do
          local sum = 0
          for lane = 0, width("in") - 1 do sum = sum + available("in[" .. lane .. "]") end
          print(available("in") - sum, sum > 0)
          if step == 20 then disconnect("c[3].out", "hub.in") wait_for_deadlock() end
          if step == 30 then connect("c[3].out", "hub.in", { latency = 1 }) wait_for_deadlock() end
          if step % 3 == 0 then delay(1) else choose{ {recv = "in"}, timeout = 0 } end
        end""""#;
    let mut printed = run(&(actors.to_owned() + &wires("c[i].out hub.in each=12 latency=2"))).values();
    printed.dedup();
    assert_eq!(printed[..2], ["0\tfalse", "0\ttrue"]);
    assert!(printed.iter().all(|line| line.starts_with("0\t")), "{printed:?}");
}

#[test]
fn a_task_that_sends_to_many_goes_on_with_the_last() {
    let actors = r#"actors.a.code = 'spawn(function() send("out", 5) print("sent") end) delay(1)'
        actors.c = { count = 30, code = 'delay(index * 7 % 30) assert(recv("in") == 5)' }"#;
    assert_eq!(run(&(actors.to_owned() + &wires("a.out c[i].in each=30"))).lines(), [r#"29 a "sent""#]);
}

#[test]
fn a_long_priority_line_is_served_in_its_order_as_clients_come_and_give_up() {
    let mut random = Rng::with_seed(2);
    let mut order: Vec<usize> = (0..40).collect();
    random.shuffle(&mut order);
    let line: String = order.iter().map(|client| format!(" c[{client}].ask")).collect();
    let clients = |patience| {
        format!(
            "actors.c = {{ count = 40, code = 'delay(index // 20 * 4.5) if choose{{ {{event = \"ask\"}}, timeout = {patience} }} then print(index) end' }}\n"
        )
    };
    let served = |model: &str, mapping: &str| -> Vec<usize> {
        run_mapped(model, mapping).values().iter().map(|client| client.parse().unwrap()).collect()
    };

    let (early, late): (Vec<usize>, Vec<usize>) = order.iter().partition(|&&client| client < 20);
    assert_eq!(served(&clients("0"), &format!("priority:{line}")), [early, late].concat());

    // One is served at each whole time. Every third client gives up after 6.25.
    let model = clients("index % 3 == 0 and 6.25 or 99")
        + "actors.s.code = 'while true do propose(\"serve\") delay(1) end'";
    let mut expected = Vec::new();
    for time in 0..60 {
        let waits = |client: &&usize| {
            let waited = f64::from(time) - (**client / 20) as f64 * 4.5;
            waited >= 0.0 && (!client.is_multiple_of(3) || waited < 6.25) && !expected.contains(*client)
        };
        let best = order.iter().find(waits).copied();
        expected.extend(best);
    }
    assert_eq!(served(&model, &format!("c.ask s.serve\npriority:{line}")), expected);
}
