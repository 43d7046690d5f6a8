//! The judgement on random programs, cut off at any time beside a clock. Running on without the clock shows
//! who was really stuck, and the programs' own account of their steps shows who waits for whom.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use tryst::{End, Loader, Model};

use super::{check_across_nodes, model_count};
use crate::network::{Run, in_one_process};
use crate::support::wires;

const ACTORS: usize = 4;

/// Each step is recorded before it begins and after it ends.
const INTERPRETER: &str = "
    local things = { own = resource('own', { capacity = 2 }), shelf = store('shelf', { capacity = 1 }), bell = signal() }
    for _, name in ipairs{ 'p', 'q', 'pool', 'tank' } do things[name] = shared(name) end
    local tasks = {}
    local verbs = {
      delay = function(d) delay(tonumber(d)) end, send = send, recv = recv, send_all = send_all, recv_all = recv_all,
      lock = function(r) things[r]:acquire() end, wide = function(r) things[r]:acquire(2) end,
      free = function(r) pcall(things[r].release, things[r]) end,
      put = function(r) things[r]:put(1) end, get = function(r) things[r]:get(r == 'tank' and 1 or nil) end,
      ring = function() things.bell:set() end, hear = function() things.bell:wait() end,
      join = function(n) tasks[tonumber(n)]:join() end,
      either = function(r) choose{ {acquire = things[r]}, {recv = 'from0'}, {send = 'to1'} } end,
      patient = function(r) things[r]:acquire{ timeout = 3 } end,
      meet = function(e) propose(e) end,
    }
    local function run(number)
      local own = number == 0 and name or name .. ' task ' .. number
      for verb, object in params.programs[index + 1][number + 1]:gmatch('(%S+) (%S+);') do
        record('begins', { own, verb, object }) verbs[verb](object) record('ends', own)
      end
      record('returns', own)
    end
    for number = 1, #params.programs[index + 1] - 1 do tasks[number] = spawn(run, number) end
    run(0)
";

/// In a simple model each wait is for one other actor, or for the holder of a lock.
fn program(random: &mut Rng, is_simple: bool, has_tasks: bool) -> String {
    let step = |_| {
        let (lock, peer) = (["p", "q"][random.usize(..2)], random.usize(..ACTORS - 1));
        let slots = ["own", "pool", lock][random.usize(..3)];
        match random.u8(..if is_simple { 8 } else { 20 }) {
            0..=2 => format!("delay {};", random.u8(..4)),
            3..=4 => format!("lock {lock};"),
            5 => format!("free {lock};"),
            6 => format!("send to{peer};"),
            7 => format!("recv from{peer};"),
            8..=9 => format!("lock {slots};"),
            10 => format!("wide {};", ["own", "pool"][peer % 2]),
            11 => format!("free {slots};"),
            12..=13 => format!("{} {};", ["put", "get"][random.usize(..2)], ["shelf", "tank"][peer % 2]),
            14 => ["ring it;", "hear it;"][peer % 2].to_owned(),
            15 if has_tasks => "join 1;".to_owned(),
            15..=16 => format!("{} {slots};", ["either", "patient"][peer % 2]),
            17 => ["send_all wide;", "recv_all narrow;"][peer % 2].to_owned(),
            _ => format!("meet {};", ["e", "enter", "delegation"][peer]),
        }
    };
    (0..6).map(step).collect()
}

fn model(seed: u64, ending: &str) -> Model {
    let (random, is_simple) = (&mut Rng::with_seed(seed), seed.is_multiple_of(2));
    let actor = |_| {
        let tasks = if is_simple { 1 } else { random.usize(1..4) };
        (0..tasks).map(|_| program(random, is_simple, tasks > 1)).collect::<Vec<_>>()
    };
    let programs: Vec<_> = (0..ACTORS).map(actor).collect();
    let kinds = ["", if is_simple { "" } else { "capacity=1" }, if is_simple { "" } else { "latency=2" }];
    let channels = (0..ACTORS - 1)
        .map(|peer| format!("a[i].to{peer} a[(i+{peer}+1)%4].from{peer} each=4 {}", kinds[peer]));
    let text = format!(
        "model.seed = {seed}\nmodel.mapping = ['a[0].e a[1].e', 'all: a[1].e a[2].e a[3].e', 'exclusive: a.enter..delegation']
        {ending}\nparams.programs = {programs:?}
        actors.p.kind = 'resource'\nactors.q.kind = 'resource'\nactors.tank = {{ kind = 'container', params.capacity = 1 }}
        actors.pool = {{ kind = 'resource', params.capacity = 3 }}
        actors.a = {{ count = {ACTORS}, uses = ['p', 'q', 'pool', 'tank'], code = '''{INTERPRETER}''' }}{}{}",
        wires(&channels.collect::<Vec<_>>().join(",")),
        wires("a[i].wide a[(i+1)%4].narrow each=4, a[i].wide a[(i+2)%4].narrow each=4"),
    );
    Loader::text(text).load().unwrap()
}

/// How many steps each task has begun or ended.
fn progress(ran: &Run) -> BTreeMap<&str, usize> {
    let mut steps = BTreeMap::new();
    for (.., value) in &ran.transcript.records {
        let task = value.as_table().map_or(value, |step| &step.list()[0]);
        *steps.entry(task.as_str().unwrap()).or_default() += 1;
    }
    steps
}

/// For a simple model, the actors that are on a circle, by following who waits for whom.
fn circles(ran: &Run) -> BTreeSet<String> {
    let (mut steps, mut holders) = (BTreeMap::new(), BTreeMap::new());
    for (_, actor, name, value) in &ran.transcript.records {
        let word = |position: usize| value.as_table().unwrap().list()[position].as_str().unwrap();
        match (&**name, steps.remove(actor)) {
            ("begins", _) => drop(steps.insert(actor, (word(1), word(2)))),
            ("ends", Some(("lock", lock))) => drop(holders.insert(lock, actor)),
            ("ends", Some(("free", lock))) => {
                holders.retain(|held, holder| (*held, *holder) != (lock, actor))
            }
            ("returns", _) => holders.retain(|_, holder| *holder != actor),
            _ => {}
        }
    }
    let next = |actor: &String| {
        let (index, &(verb, object)) = (usize::from(actor.as_bytes()[2] - b'0'), steps.get(actor)?);
        let distance = || usize::from(object.as_bytes()[object.len() - 1] - b'0') + 1;
        match verb {
            "lock" => holders.get(object).map(|&holder| holder.clone()),
            "send" => Some(format!("a[{}]", (index + distance()) % ACTORS)),
            "recv" => Some(format!("a[{}]", (index + ACTORS - distance()) % ACTORS)),
            _ => None,
        }
    };
    let comes_back =
        |actor: &String| std::iter::successors(next(actor), next).take(ACTORS).any(|other| other == *actor);
    steps.keys().map(|&actor| actor.clone()).filter(comes_back).collect()
}

fn in_circles(ran: &Run) -> BTreeSet<String> {
    ran.outcome.blocked.iter().filter(|wait| wait.in_circle).map(|wait| wait.name()).collect()
}

#[test]
fn no_circle_is_invented_and_none_is_hidden_by_a_clock() {
    let (models, mut early_circles, mut clear, mut later_freed) = (model_count() / 4, 0, 0, 0);
    let clock =
        |time| format!("model.stop_time = {time}\nactors.clock = {{ kind = 'clock', params.period = 1 }}");
    for seed in 0..models {
        let whole = in_one_process(&model(seed, ""));
        assert_eq!(whole.outcome.error, None, "model {seed}");
        let time = seed / 2 % 7;
        let stopper = format!(
            "actors.end = {{ stops = true, code = 'delay({time}) for _ = 1, {} do propose(\"x\") end stop()' }}",
            seed % 3
        );
        for ending in [clock(time), stopper, clock(1000)] {
            let cut_model = model(seed, &ending);
            let cut = in_one_process(&cut_model);
            if seed % 8 < 2 {
                check_across_nodes(&cut_model, &cut, seed);
            }
            let (before, after) = (progress(&cut), progress(&whole));
            for wait in &cut.outcome.blocked {
                let has_gone_on = before[&*wait.name()] != after[&*wait.name()];
                assert!(!(wait.stuck && has_gone_on), "model {seed}, {ending}: {wait:?} goes on");
                assert!(wait.stuck || cut.outcome.time < 1000.0, "model {seed}: {wait:?} never goes on");
                later_freed += u64::from(has_gone_on);
            }
            assert!(in_circles(&cut).is_subset(&in_circles(&whole)), "model {seed}, {ending}");
            if cut.outcome.time == 1000.0 {
                assert_eq!(
                    (in_circles(&cut), &cut.outcome.cycle),
                    (in_circles(&whole), &whole.outcome.cycle),
                    "model {seed}"
                );
            }
            if seed % 2 == 0 && cut.outcome.end == End::StopTime {
                assert_eq!(in_circles(&cut), circles(&cut), "model {seed}, {ending}");
            }
            early_circles +=
                u64::from(cut.outcome.time < whole.outcome.time && !cut.outcome.cycle.is_empty());
        }
        clear += u64::from(whole.outcome.cycle.is_empty());
    }
    let counts = [early_circles, clear, later_freed];
    assert!(counts.iter().all(|&count| count > models / 20), "the models are too alike: {counts:?}");
}
