//! Random models with what the reference lacks: topology changes, composites, multiway rendezvous,
//! firing and modal actors, Ptides, constraints, costs and the architecture library.

use fastrand::Rng;
use tryst::{Actor, Choice, Connection, Fire, Firing, Kind, Kinds, Model, Result};

use crate::support::{Desk, wires};

/// Records and statistics that show that a feature came into play.
pub const SIGNS: [&str; 16] = [
    "sent_all",
    "got_all",
    "fired",
    "rust_fired",
    "rust_all",
    "switched",
    "inside",
    "stamped",
    "flowed",
    "missed_deadline",
    "born",
    "rewired",
    "locked",
    "cpu.response",
    "bus.response",
    "energy",
];

/// The stages of a pipeline. Each has the ports `in` and `out`.
const STAGES: [&str; 14] = [
    "code = '''for n = 1, 30 do
       local all = rand.integer(0, 1) == 0
       local branch, v = choose{ {recv = 'in', all = all, when = width('in') > 0},
         {send = 'out', all = all, value = n, when = width('out') > 0}, timeout = rand.integer(0, 3) }
       if branch then record(not all and 'moved' or branch == 1 and 'got_all' or 'sent_all', v) end
       if n % 7 == 0 and propose{ 'lock', timeout = 4 } then record('locked', n) delay(1) propose('unlock') end
     end'''",
    "code = '''for n = 1, 30 do
       if width('out') > 0 then send('out', n) end
       if width('in') > 0 then record('plain', (recv('in'))) end
     end'''",
    "kind = 'multiway'",
    "kind = 'firing'",
    "resumable = true\ncode = '''function prefire() return rand.integer(0, 3) > 0 end
     function fire() record('fired', now()) delay(1) if width('out') > 0 then send('out', 1) end end'''",
    "code = '''modal{ initial = 'a', states = { a = function() delay(1) end, b = function() delay(2) end }, transitions = {
       { from = 'a', to = 'b', guard = function() return rand.integer(0, 1) == 0 end },
       { from = 'b', to = 'a', action = function() record('switched', 1) if width('out') > 0 then send('out', 2) end end } } }'''",
    "composite = 'plain'",
    "composite = 'directed'",
    "composite = 'nested'",
    "composite = 'platform'",
    "kind = 'merge'\nparams.atomic = true",
    "kind = 'barrier'",
    "kind = 'relay'\nparams = { initial = [1], delay = 1 }",
    "composite = 'dataflow'",
];
/// The stages that pass values on for ever, and in no time.
const TIMELESS: [usize; 2] = [10, 11];
/// How many of the first stages can be rewired.
const FLEXIBLE: usize = 6;

const COMPOSITES: &str = r#"
    [composites.plain]
    inputs = ["in"]
    outputs = ["out"]
    actors.x.code = 'function fire() record("inside", 0) for i = 1, rand.integer(0, 2) do send("out", i) end end'
    actors.y = { kind = "relay", params = { delay = 1 } }
    channels = [{ from = "in", to = "x.in" }, { from = "x.out", to = "y.in", latency = 1 }, { from = "y.out", to = "out" }]
    [composites.directed]
    director = "csp"
    inputs = ["in"]
    outputs = ["out"]
    actors.p.composite = "plain"
    channels = [{ from = "in", to = "p.in" }, { from = "p.out", to = "out" }]
    [composites.nested]
    director = "metro2"
    inputs = ["in"]
    outputs = ["out"]
    actors.d = { composite = "directed", count = 2 }
    channels = [{ each = 2, from = "in", to = "d[i].in" }, { each = 2, from = "d[i].out", to = "out" }]
    [composites.platform]
    director = "ptides"
    inputs = ["in"]
    outputs = ["out"]
    ptides.ports.in = { device_delay = 1 }
    actors.x = { count = 2, code = 'function fire() record("stamped", timestamp()) send("out", index) end' }
    channels = [{ from = "in", to = "x[0].in" }, { from = "x[0].out", to = "x[1].in", delay = 1 }, { from = "x[1].out", to = "out", delay = 1 }]
    [composites.dataflow]
    director = "dataflow"
    inputs = ["in"]
    outputs = ["out"]
    dataflow = { rates.in = 2, settles = true }
    actors.thin.kind = "down_sample"
    actors.count = { kind = "ramp" }
    actors.nap = { kind = "sleep", params.ms = 1000 }
    actors.show = { kind = "recorder", params.name = "flowed" }
    channels = [{ from = "in", to = "thin.in" }, { from = "thin.out", to = "count.trigger" }, { from = "tick", to = "count.trigger" },
      { from = "count.out", to = "nap.in" }, { from = "count.out", to = "show.in" }, { from = "nap.out", to = "out" }]
"#;

async fn multiway(mut actor: Actor) -> Result<()> {
    let mut n: i64 = actor.restored()?.unwrap_or(0);
    while n < 30 {
        let choice = Choice::new().recv_all("in").when(actor.width("in") > 0).send_all("out", n);
        match actor.choose(choice.when(actor.width("out") > 0).timeout(2.0)).await {
            Ok(Some(chosen)) => actor.record("rust_all", chosen.value).await?,
            Ok(None) => {}
            Err(error) => {
                actor.save(error, &n)?;
                continue;
            }
        }
        n += 1;
    }
    Ok(())
}

struct Counter(i64);

impl Fire for Counter {
    async fn fire(&mut self, firing: &mut Firing) -> Result<()> {
        self.0 += 1;
        firing.record("rust_fired", self.0).await?;
        // Its output may have been disconnected.
        firing.output("out", self.0).or(Ok(()))
    }

    async fn postfire(&mut self, _: &mut Firing) -> Result<bool> {
        Ok(self.0 < 20)
    }
}

/// Puts a new actor between two stages for a while, as the script in [`model`] does.
async fn rewire(mut actor: Actor) -> Result<()> {
    let [from, to] = ["from", "to"].map(|end| actor.params().require::<String>(end).unwrap());
    let mut waiting = actor.restored()?;
    for n in waiting.unwrap_or(10)..14 {
        let (guest, mut pause) = (format!("guest[{n}]"), 1.0);
        if waiting.take().is_none() {
            pause = actor.random().uniform(0.0, 4.0).floor();
            actor.create(&guest, ()).await?;
            actor.connect(&from, &format!("{guest}.in"), Connection::Rendezvous).await?;
            actor.connect(&format!("{guest}.out"), &to, Connection::Buffer(n % 2)).await?;
        }
        while let Err(error) = actor.delay(pause).await {
            actor.save(error, &n)?;
        }
        actor.remove(&guest).await?;
    }
    Ok(())
}

fn one_of<'a>(random: &mut Rng, options: &[&'a str]) -> &'a str {
    options[random.usize(..options.len())]
}

fn mapping(random: &mut Rng, stages: &[usize]) -> String {
    let (mut lines, mut lockers) = (vec!["task cpu slot=0".to_owned()], Vec::new());
    for (n, stage) in stages.iter().enumerate() {
        let terms =
            format!("time={} priority={} slot={} energy=1", random.u8(..3), random.u8(..3), random.u8(..2));
        lockers.extend((*stage == 0).then(|| format!("s{n}.lock")));
        lines.push(match stage {
            _ if random.u8(..3) == 0 => continue,
            1 | 12 => format!("s{n}.out bus size=2"),
            3..=5 | 7 | 13 => format!("s{n} cpu {terms}"),
            6 | 9 => format!("s{n}.x cpu {terms}"),
            8 => format!("s{n}.d.p.x cpu {terms}"),
            _ => continue,
        });
    }
    if lockers.len() > 1 {
        lines.push(match one_of(random, &["all:", "priority:", "exclusive:"]) {
            "exclusive:" => format!("exclusive: {}..unlock", lockers.join("..unlock ")),
            rule => format!("{rule} {}", lockers.join(" ")),
        });
    }
    lines.join("\n")
}

pub fn model(seed: u64) -> Model {
    let random = &mut Rng::with_seed(seed);
    let count = random.usize(3..9);
    let stages: Vec<_> = (0..count)
        .map(|n| {
            if n < 2 { random.usize(..FLEXIBLE) } else { random.usize(..STAGES.len() + 4).saturating_sub(4) }
        })
        .collect();
    let policy = ["'fcfs'", "'priority'", "'edf'", "'round-robin', quantum = 1", "'tdma', slots = [2, 3]"];
    let mut text = format!(
        "model = {{ seed = {seed}, resolution = 1, stop_time = 30, iterations = 400, director = '{}', matching = '{}', print_debug = {}, mapping = 'm.map', costs = 'c.toml' }}
        actors.cpu = {{ kind = 'processor', params = {{ cores = {}, policy = {} }} }}
        actors.bus = {{ kind = 'bus', params = {{ bandwidth = 2 }} }}
        actors.task = {{ kind = 'sporadic', params = {{ min_gap = 4, gap = {{ uniform = [0, 3] }} }} }}
        actors.feed = {{ kind = 'source', params = {{ period = 1 }} }}
        actors.guest = {{ count = 0, code = '''record('born', index) function fire() if width('out') > 0 then send('out', index) end delay(1) end''', resumable = true }}\n",
        one_of(random, &["csp", "metro2"]),
        one_of(random, &["fair", "fair", "ptolemy"]),
        random.u8(..4) == 0,
        random.u8(1..3),
        one_of(random, &policy),
    );
    if random.bool() {
        text +=
            "actors.rust = { kind = 'rewire', rewires = true, params = { from = 's1.out', to = 's0.in' } }
            actors.lua = { rewires = true, code = '''for n = 0, 3 do
              local guest = 'guest[' .. n .. ']'
              create(guest) connect('s0.out', guest .. '.in', {latency = 1}) connect(guest .. '.out', 's1.in')
              delay(rand.integer(0, 4)) disconnect(guest .. '.out', 's1.in') record('rewired', n)
              if n == 3 then remove('s1') elseif n == 2 then remove(guest) end
              if rand.integer(0, 40) == 0 then error('planned') end
              delay(rand.integer(0, 3) + (n == 2 and 14 or 0))
            end''' }\n";
    }
    let mut wired = Vec::new();
    for (n, &stage) in stages.iter().enumerate() {
        text += &format!("[actors.s{n}]\n{}\n", STAGES[stage]);
        wired.push(format!("s{n}.out s{}.in", (n + 1) % count));
        let chord = (random.u8(..3) == 0).then(|| (n + random.usize(1..count)) % count);
        let may_never_end =
            |&to: &usize| to < n && TIMELESS.contains(&stage) && TIMELESS.contains(&stages[to]);
        wired.extend(chord.filter(|to| !may_never_end(to)).map(|to| format!("s{n}.out s{to}.in")));
        wired.extend((n == 2 || random.u8(..3) == 0).then(|| format!("feed.out s{n}.in")));
    }
    let wired: Vec<_> = wired
        .into_iter()
        .map(|wire| wire + one_of(random, &["", "", "", " capacity=1", " latency=1"]))
        .collect();
    let desk = Desk::new().with("m.toml", text + COMPOSITES + &wires(&wired.join(",")));
    let desk = desk
        .with("m.map", mapping(random, &stages))
        .with("c.toml", "task.time = 'index + 1'\nguest.energy = 2");
    let kinds = Kinds::builtin()
        .with(Kind::new("multiway", multiway).saves_state())
        .with(Kind::new("rewire", rewire).saves_state())
        .with(
            Kind::new("firing", |actor: Actor| actor.fire_and_save(Counter(0), |counter| &mut counter.0))
                .saves_state(),
        );
    desk.loader("m.toml").kinds(kinds).load().unwrap_or_else(|mistake| panic!("model {seed}: {mistake}"))
}
