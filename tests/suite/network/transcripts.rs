//! The protocol between the director and its nodes, message by message.
//!
//! Each test runs a small model on a real director and two real nodes, and follows a script. In a script, a
//! line at the margin is a step:
//!
//! - `start` has the director send its first commands.
//! - `deliver A -> B` hands B the oldest message that A has sent it, and lets B do all that it then can.
//!
//! The indented lines below a step are what it makes the receiver send or put out, and the test fails unless
//! they are exactly so. Lines with `#` are comments. An instant is written `time:step`, where the step counts
//! the rungs that have been taken at that time. Report `2.1` is its node's second since the director's command 2.

use std::fmt::Write;

use tryst::{Loader, Model};
use tryst_common::model::{self, ChannelId};
use tryst_common::node_set::NodeSet;
use tryst_common::rungs::Instant;
use tryst_common::time::Ticks;
use tryst_common::wire::{Address, Batch, Command, Directive, Message, Notice, Report};
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use super::parties::{Envelope, Parties};
use super::{Transcript, in_one_process};

const NODES: u32 = 2;

#[test]
fn a_remote_rendezvous() {
    check(
        r#"
        actors.a = { node = 0, code = 'send("out", 7); record("sent", now())' }
        actors.b = { node = 1, code = 'delay(1); record("got", (recv("in")))' }
        channels = [{ from = "a.out", to = "b.in" }]
        "#,
        r#"
# Every node has a part in the start.
start
  coordinator -> node-1  Command Start at 0:0, commanded [0, 1]
  coordinator -> node-0  Command Start at 0:0, commanded [0, 1]

# `a` blocks in its send. Its node tells the other directly, and cannot report until that is acknowledged.
deliver coordinator -> node-0
  node-0 -> node-1  Batch at 0:0, commanded [0, 1]
      a.out to b.in: Waiting with 7

# `b` begins its delay. Its node has sent nothing, so it reports at once.
deliver coordinator -> node-1
  node-1 -> coordinator  Ack
      report 1.0 of [1] at 0:0: wakes at 1

# The batch finds node 1 idle, so node 0 becomes its parent, and gets its second report of this rung.
deliver node-0 -> node-1
  node-1 -> node-0  Ack
      report 1.1 of [1] at 0:0: wakes at 1

# The director still awaits node 0, which passes that report on with its own.
deliver node-1 -> coordinator
deliver node-1 -> node-0
  node-0 -> coordinator  Ack
      report 1.1 of [1] at 0:0: wakes at 1
      report 1.0 of [0] at 0:0: no work

# Quiescence. Only node 1 has a part in the advance, so node 0 hears nothing, and node 1 may go on alone.
deliver node-0 -> coordinator
  coordinator -> node-1  Command Advance at 1:0, commanded [1], delegated without limit

# `b` takes the value from its node's mirror of the sender, with no round trip. The notice that `b` has come
# to the rendezvous is all that `a` needs.
deliver coordinator -> node-1
  node-1 -> node-0  Batch at 1:0, commanded [1]
      a.out to b.in: Waiting with nil

# Node 0 was not commanded, so it learns the time from the batch. `a` goes on.
deliver node-1 -> node-0
  node-0 -> node-1  Ack
      report 1.1 of [0] at 1:0: recorded sent = 1.0
deliver node-0 -> node-1
  node-1 -> coordinator  Ack
      report 1.1 of [0] at 1:0: recorded sent = 1.0
      report 2.0 of [1] at 1:0: recorded got = 7

# No rung has work. `b` made its record first, but the output is in output order.
deliver node-1 -> coordinator
  coordinator -> node-0  Close: Finished at 1
  coordinator -> node-1  Close: Finished at 1
  output [1] a: sent = 1.0
  output [1] b: got = 7
deliver coordinator -> node-0
  node-0 -> coordinator  Closed
deliver coordinator -> node-1
  node-1 -> coordinator  Closed
deliver node-0 -> coordinator
deliver node-1 -> coordinator
"#,
    );
}

#[test]
fn a_batch_that_overtakes_a_command() {
    check(
        r#"
        actors.far = { node = 0, code = 'choose{ {send = "out", value = "far"} }' }
        actors.near = { node = 1, code = 'send("out", "near")' }
        channels = [
          { from = "far.out", to = "judge.first", capacity = inf },
          { from = "near.out", to = "judge.second" },
        ]

        [actors.judge]
        node = 1
        code = '''
        local _, winner = choose{ {recv = "first"}, {recv = "second"}, policy = "priority" }
        record("winner", winner)
        '''
        "#,
        r#"
start
  coordinator -> node-1  Command Start at 0:0, commanded [0, 1]
  coordinator -> node-0  Command Start at 0:0, commanded [0, 1]

# Each node has a choice that is possible: `far` can send on its buffer, and `judge` can take from `near`.
deliver coordinator -> node-0
  node-0 -> coordinator  Ack
      report 1.0 of [0] at 0:0: has a round
deliver coordinator -> node-1
  node-1 -> coordinator  Ack
      report 1.0 of [1] at 0:0: has a round
deliver node-0 -> coordinator
deliver node-1 -> coordinator
  coordinator -> node-1  Command Round at 0:1, commanded [0, 1]
  coordinator -> node-0  Command Round at 0:1, commanded [0, 1]

# Node 0 gets its command first, and `far` sends.
deliver coordinator -> node-0
  node-0 -> node-1  Batch at 0:1, commanded [0, 1]
      far.out to judge.first: Sent "far", which arrives at 0

# The batch overtakes node 1's command. If the node applied it now, `judge` would take its first branch, which
# was not possible at quiescence. But the batch says that node 1 was commanded, so the node holds it and sends
# nothing, not even an acknowledgement.
deliver node-0 -> node-1

# The round is decided as if the batch had not come, so `near` wins. Only then is the batch applied. The node
# has a parent by now, so the batch's acknowledgement carries no report.
deliver coordinator -> node-1
  node-1 -> node-0  Ack
  node-1 -> coordinator  Ack
      report 2.0 of [1] at 0:1: recorded winner = "near"
deliver node-1 -> node-0
  node-0 -> coordinator  Ack
      report 2.0 of [0] at 0:1: no work
deliver node-0 -> coordinator
deliver node-1 -> coordinator
  coordinator -> node-0  Close: Finished at 0
  coordinator -> node-1  Close: Finished at 0
  output [0] judge: winner = "near"
deliver coordinator -> node-0
  node-0 -> coordinator  Closed
deliver coordinator -> node-1
  node-1 -> coordinator  Closed
deliver node-0 -> coordinator
deliver node-1 -> coordinator
"#,
    );
}

#[test]
fn islands_in_windows() {
    check(
        r#"
        actors.a = { node = 0, code = 'for i = 1, 2 do delay(2); send("out", i) end; record("done", now())' }
        actors.b = { node = 1, code = 'delay(3); record("up", now()); for _ = 1, 2 do record("got", (recv("in"))) end' }
        channels = [{ from = "a.out", to = "b.in", latency = 5 }, { from = "b.out", to = "a.in", latency = 5 }]
        "#,
        r#"
# Only links join the nodes, so they are islands. Nothing that either does from time 0 on can reach the other
# before time 5.
start
  coordinator -> node-1  Command Window before 5, commanded [0, 1]
  coordinator -> node-0  Command Window before 5, commanded [0, 1]

# Node 1 climbs its own ladder to time 3, where `b` blocks. Its record must wait at the director, since node 0
# could still make an earlier one.
deliver coordinator -> node-1
  node-1 -> coordinator  Ack
      report 1.0 of [1] at 3:0: recorded up = 3.0
deliver node-1 -> coordinator

# Node 0 advances twice without asking. Each value says when it arrives, which is beyond the window.
deliver coordinator -> node-0
  node-0 -> node-1  Batch at 4:0
      a.out to b.in: Sent 1, which arrives at 7
      a.out to b.in: Sent 2, which arrives at 9

# Node 1 stays at its own time. It reports again, since it now has something to wake for.
deliver node-0 -> node-1
  node-1 -> node-0  Ack
      report 1.1 of [1] at 3:0: wakes at 7
deliver node-1 -> node-0
  node-0 -> coordinator  Ack
      report 1.1 of [1] at 3:0: wakes at 7
      report 1.0 of [0] at 4:0: recorded done = 4.0

# No island has work before time 7, so the output up to then is complete. Node 0 has no work at all, so
# nothing from there limits node 1's next window.
deliver node-0 -> coordinator
  coordinator -> node-1  Command Window without limit, commanded [1]
  output [3] b: up = 3.0
  output [4] a: done = 4.0
deliver coordinator -> node-1
  node-1 -> coordinator  Ack
      report 2.0 of [1] at 9:0: recorded got = 1, recorded got = 2
deliver node-1 -> coordinator
  coordinator -> node-0  Close: Finished at 9
  coordinator -> node-1  Close: Finished at 9
  output [7] b: got = 1
  output [9] b: got = 2
deliver coordinator -> node-0
  node-0 -> coordinator  Closed
deliver coordinator -> node-1
  node-1 -> coordinator  Closed
deliver node-0 -> coordinator
deliver node-1 -> coordinator
"#,
    );
}

/// Follows a script to the end of the run, which must have the same result as in one process.
fn check(toml: &str, script: &str) {
    let model = Loader::text(toml).load().unwrap();
    let mut run = ScriptedRun::new(&model);
    let mut replayed = String::new();
    for line in script.lines().filter(|line| !line.starts_with(' ')) {
        writeln!(replayed, "{line}").unwrap();
        if !line.is_empty() && !line.starts_with('#') {
            for effect in run.step(line) {
                writeln!(replayed, "  {effect}").unwrap();
            }
        }
    }
    assert!(replayed == script, "the script would have to be:\n{replayed}");
    assert!(run.in_flight.is_empty() && run.parties.director.is_over(), "the script ends before the run");
    let outcome = run.parties.director.finish(&mut ()).unwrap();
    assert_eq!((outcome.error, outcome.digest), (None, in_one_process(&model).outcome.digest));
}

struct ScriptedRun<'a> {
    show: Show<'a>,
    parties: Parties,
    /// The messages that have been sent and not delivered, the oldest first.
    in_flight: Vec<Envelope>,
}

impl<'a> ScriptedRun<'a> {
    fn new(model: &'a Model) -> Self {
        let parties = Parties::start(model, Placement::RoundRobin, NODES);
        Self { show: Show(model.spec()), parties, in_flight: Vec::new() }
    }

    /// Takes one step of a script, and describes its effects.
    fn step(&mut self, step: &str) -> Vec<String> {
        let mut output = Transcript::default();
        let sent = if step == "start" {
            self.parties.take_sent(Address::Coordinator)
        } else {
            let is_meant =
                |envelope: &Envelope| step == format!("deliver {} -> {}", envelope.from, envelope.to);
            let Some(position) = self.in_flight.iter().position(is_meant) else {
                return vec!["there is no such message".to_owned()];
            };
            self.parties.respond_to(self.in_flight.remove(position), &mut output)
        };
        let mut effects = Vec::new();
        for envelope in sent {
            let mut lines = self.show.message(&envelope.message).into_iter();
            effects.extend(lines.next().map(|head| format!("{} -> {}  {head}", envelope.from, envelope.to)));
            effects.extend(lines.map(|detail| format!("    {detail}")));
            self.in_flight.push(envelope);
        }
        for (time, actor, name, value) in output.records {
            effects.push(format!("output [{time}] {actor}: {name} = {value}"));
        }
        effects
    }
}

/// Writes messages with the names and the times of a model. It leaves out stamps, ties and the counts that are
/// only for monitoring.
struct Show<'a>(&'a model::Model);

impl Show<'_> {
    /// A line for the message, and one for each of its notices or reports.
    fn message(&self, message: &Message) -> Vec<String> {
        match message {
            Message::Command(command) => vec![self.command(command)],
            Message::Batch(Batch { instant, commanded, notices }) => {
                let head = format!("Batch at {}{}", self.instant(instant), self.commanded(commanded));
                let notices = notices.iter().map(|(channel, notice)| self.notice(*channel, notice));
                [head].into_iter().chain(notices).collect()
            }
            Message::Ack(reports) => ["Ack".to_owned()]
                .into_iter()
                .chain(reports.iter().map(|report| self.report(report)))
                .collect(),
            Message::Close { time, end, .. } => vec![format!("Close: {end:?} at {}", self.time(*time))],
            Message::Closed(_) => vec!["Closed".to_owned()],
            other => vec![format!("{other:?}")],
        }
    }

    fn command(&self, Command { directive, commanded, decisions, .. }: &Command) -> String {
        let mut text = match directive {
            Directive::Rung(rung, instant, _) => format!("Command {rung:?} at {}", self.instant(instant)),
            Directive::Window(end, _) => {
                format!("Command Window {}", self.limit((*end).try_into().unwrap_or(Ticks::MAX)))
            }
        };
        text += &self.commanded(commanded);
        if let Directive::Rung(_, _, Some(delegation)) = directive {
            write!(text, ", delegated {}", self.limit(delegation.horizon)).unwrap();
        }
        if !decisions.is_empty() {
            write!(text, ", {decisions:?}").unwrap();
        }
        text
    }

    fn notice(&self, channel: ChannelId, notice: &Notice) -> String {
        let channel = &self.0.channels[channel as usize];
        let what = match notice {
            Notice::Waiting { value, .. } => format!("Waiting with {value}"),
            Notice::Sent { time, value, .. } => {
                format!("Sent {value}, which arrives at {}", self.time(*time))
            }
            other => format!("{other:?}"),
        };
        format!("{} to {}: {what}", self.0.describe_port(channel.from), self.0.describe_port(channel.to))
    }

    fn report(&self, Report { nodes, order, status, output, .. }: &Report) -> String {
        let mut facts = Vec::new();
        if status.pending.round {
            facts.push("has a round".to_owned());
        }
        if status.pending.settle {
            facts.push("has a settle".to_owned());
        }
        facts.extend(status.pending.wake.map(|time| format!("wakes at {}", self.time(time))));
        facts.extend(status.ladder_input.as_ref().map(|input| format!("{input:?}")));
        facts.extend(output.iter().map(|item| format!("recorded {} = {}", item.name, item.value)));
        let nodes: Vec<_> = nodes.ranges().flatten().collect();
        let facts = if facts.is_empty() { "no work".to_owned() } else { facts.join(", ") };
        format!("report {}.{} of {nodes:?} at {}: {facts}", order.0, order.1, self.instant(&status.instant))
    }

    fn commanded(&self, commanded: &NodeSet) -> String {
        let nodes: Vec<_> = (0..NODES).filter(|&node| commanded.contains(node)).collect();
        if nodes.is_empty() { String::new() } else { format!(", commanded {nodes:?}") }
    }

    fn instant(&self, instant: &Instant) -> String {
        format!("{}:{}", self.time(instant.time), instant.key().step)
    }

    fn limit(&self, end: Ticks) -> String {
        if end == Ticks::MAX { "without limit".to_owned() } else { format!("before {}", self.time(end)) }
    }

    fn time(&self, ticks: Ticks) -> f64 {
        self.0.resolution.time(ticks)
    }
}
