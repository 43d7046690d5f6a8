//! What is fuzzed, from which seeds, and what must hold. `fuzz/` uses this file too.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tryst::{Loader, Mistake, Model, Simulation};
use tryst_common::encoding::decode;
use tryst_common::wire::{Address, Message};
use tryst_coordinator::Placement;
use tryst_runtime::model::ModelInternals;

use super::allocator::with_largest_block;
use super::messages::{self, Verdict};
use super::parties::{Parties, frame};

/// The model for damaged mappings and cost tables. Every actor comes to an end, however it is mapped.
const ACTORS: &str = r#"
params.n = 2
composites.box.actors.inner.code = 'propose("e")'
actors.task = { count = 3, code = 'for i = 1, 2 do propose{"run", value = {size = i}} end' }
actors.stage.code = 'function fire() recv("in") end'
actors.feed = { kind = "source", params = { count = 2 } }
actors.cpu = { kind = "processor", count = 2 }
actors.box = { composite = "box", count = 2 }
channels = [{ from = "feed.out", to = "stage.in" }]
"#;

const PLAYER: &str = r#"
actors.log = { kind = "player", params = { file = "input.csv" } }
actors.reader.code = 'while true do record("row", recv("in")) end'
channels = [{ from = "log.out", to = "reader.in" }]
"#;

const DATAFLOW: &str = r#"<entity name="m" class="ptolemy.actor.TypedCompositeActor">
<property name="d" class="ptolemy.domains.sdf.kernel.SDFDirector"><property name="iterations" value="n + 1"/></property>
<property name="n" class="ptolemy.data.expr.Parameter" value="2 ^ 2 % 3"/>
<property name="list" class="ptolemy.data.expr.Parameter" value="{1, n &gt; 0 ? 2 : -3}"/>
<entity name="a" class="ptolemy.actor.lib.Ramp"><property name="step" value="list(1) * 0.5"/></entity>
<entity name="box" class="ptolemy.actor.TypedCompositeActor">
  <port name="i"><property name="input"/></port>
  <entity name="e" class="ptolemy.actor.lib.Expression">
    <property name="expression" value="abs(x) + iteration"/><port name="x"><property name="input"/></port>
  </entity>
  <entity name="show" class="ptolemy.actor.lib.gui.Display"/>
  <relation name="r"/><link port="i" relation="r"/><link port="e.x" relation="r"/>
  <relation name="s"/><link port="e.output" relation="s"/><link port="show.input" relation="s"/>
</entity>
<relation name="r"><property name="width" value="1"/></relation>
<link port="a.output" relation="r"/><link port="box.i" relation="r"/>
</entity>"#;

const MAPPINGS: [&str; 3] = [
    "Our mapping\r\n\"task[*].run\";cpu[*]; priority=index+1 time=2ms # why\r\n.stage cpu[0]\r\n",
    "all: task[0].run box[1].inner.e stage energy=n*2\nfeed.out, cpu[1] size=3 slot=0 deadline=4\n",
    "exclusive: stage task.run..done\npriority: task[2].run box.inner.e\n",
];

const COSTS: [&str; 3] = [
    "Costs\nevent,time (s),energy,note\ntask.run,size * n + index,1.5,\"a, b\"\n# more\nstage,2ms,,\n",
    "Task;Time;Priority\r\ntask[1].run;1,5;2\r\nbox[*].inner.e;=math.max(n, 1);\r\n",
    "[task.run]\ntime = 'size / 2'\nenergy = 1\n[stage]\ntime = 3\n",
];

const LOGS: [&str; 3] = [
    "time,user,size\n0.5,north,2\n1,\"south, far\",1.5\n6,,true\n",
    "\u{feff}Log\r\nT (ms);Größe\r\n1,5;2,25\r\n# pause\r\n3;-4\r\n",
    "timestamp\tvalue\n0:01:30\t1e3\n2min\t#N/A\n",
];

/// Examples that send every sort of message between them. A long one comes with a parameter that shortens it.
const TALKATIVE_MODELS: [(&str, Option<&str>); 7] = [
    ("philosophers.toml", None),
    ("sieve.toml", Some("limit")),
    ("pipeline/model.toml", None),
    ("ptides/model.toml", None),
    ("replay/model.toml", None),
    ("gallery/latency.toml", None),
    ("branch/model.toml", Some("horizon")),
];

pub struct Target {
    pub name: &'static str,
    /// Makes valid inputs to start from, given the folder of the examples.
    seeds: fn(&Path) -> Vec<Vec<u8>>,
    /// Feeds an input to tryst, and says whether it was accepted.
    read: fn(&[u8]) -> bool,
    /// The largest allocation that is allowed, beyond what is in proportion to the input.
    largest_block: usize,
}

const TARGETS: [Target; 10] = [
    Target {
        name: "messages",
        seeds: |_| messages::seeds(),
        read: run_with_faults,
        largest_block: messages::LARGEST_BLOCK,
    },
    Target { name: "wire", seeds: frames, read: read_frame, largest_block: 4 << 20 },
    // A short model may rightly ask for millions of actors and channels.
    Target { name: "model", seeds: models, read: read_model, largest_block: 2 << 30 },
    Target { name: "moml", seeds: moml_models, read: read_moml, largest_block: 256 << 20 },
    Target {
        name: "amalthea",
        seeds: |configs| examples(configs, "amxmi"),
        read: |input| load_and_analyse("input.amxmi", input),
        largest_block: 16 << 20,
    },
    Target {
        name: "dbc",
        seeds: |configs| examples(configs, "dbc"),
        read: |input| load_and_analyse("input.dbc", input),
        largest_block: 16 << 20,
    },
    Target {
        name: "sdf3",
        seeds: |configs| examples(&configs.join("realtime"), "xml"),
        read: |input| load_and_analyse("input.xml", input),
        largest_block: 16 << 20,
    },
    Target { name: "mapping", seeds: |_| texts(&MAPPINGS), read: read_mapping, largest_block: 2 << 20 },
    Target { name: "costs", seeds: |_| texts(&COSTS), read: read_costs, largest_block: 2 << 20 },
    Target { name: "csv", seeds: |_| texts(&LOGS), read: read_log, largest_block: 2 << 20 },
];

impl Target {
    pub fn named(name: &str) -> Self {
        TARGETS.into_iter().find(|target| target.name == name).expect("no target has this name")
    }

    pub fn seeds(&self, project: &Path) -> Vec<Vec<u8>> {
        (self.seeds)(&project.join("configs"))
    }

    /// Panics unless the input is either read or refused in good order.
    pub fn accepts(&self, input: &[u8]) -> bool {
        let (is_accepted, largest) = with_largest_block(|| (self.read)(input));
        assert!(largest <= self.largest_block + 256 * input.len(), "it asked for {largest} bytes at once");
        is_accepted
    }
}

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The examples whose names have this ending, but for the benchmarks, which are too large to load thousands
/// of times.
fn examples(configs: &Path, ending: &str) -> Vec<Vec<u8>> {
    let is_wanted = |path: &PathBuf| {
        path.extension().is_some_and(|own| own == ending) && !path.starts_with(configs.join("bench"))
    };
    files_under(configs).into_iter().filter(is_wanted).map(|path| fs::read(path).unwrap()).collect()
}

fn models(configs: &Path) -> Vec<Vec<u8>> {
    [examples(configs, "toml"), texts(&[ACTORS])].concat()
}

fn moml_models(configs: &Path) -> Vec<Vec<u8>> {
    [examples(configs, "xml"), texts(&[DATAFLOW])].concat()
}

/// One frame of each length that runs on two nodes send.
fn frames(configs: &Path) -> Vec<Vec<u8>> {
    let load = |(name, shortening): (&str, Option<&str>)| {
        let loader = Loader::file(configs.join(name));
        shortening.into_iter().fold(loader, |loader, param| loader.set(param, 30)).load().unwrap()
    };
    let mut frames: Vec<_> = TALKATIVE_MODELS.map(load).iter().flat_map(traffic).collect();
    frames.extend(messages::faultless_frames());
    frames.sort_by_key(Vec::len);
    frames.dedup_by_key(|frame| frame.len());
    frames
}

/// Every frame of a model's run on two nodes.
fn traffic(model: &Model) -> Vec<Vec<u8>> {
    let setup = Message::Setup(Box::new(model.place(Placement::RoundRobin, 2).share(0)));
    let mut frames = vec![frame(Address::Coordinator, &setup)];
    let mut parties = Parties::start(model, Placement::RoundRobin, 2);
    let mut in_flight = VecDeque::from(parties.take_sent(Address::Coordinator));
    while let Some(envelope) = in_flight.pop_front() {
        frames.push(frame(envelope.from, &envelope.message));
        in_flight.extend(parties.respond_to(envelope, &mut ()));
    }
    frames
}

/// A message that decodes must come through encoding and decoding unchanged, but for the order in a hash map.
fn read_frame(mut input: &[u8]) -> bool {
    let Ok((_, from, message)) = decode(&mut input) else { return false };
    let mut first = frame(from, &message);
    let (_, from, message) = decode(&mut &*first).expect("what was encoded can be decoded");
    let mut second = frame(from, &message);
    first.sort_unstable();
    second.sort_unstable();
    assert_eq!(second, first);
    true
}

/// Writes the files, each under its name, and loads the first. A refusal must name a line that its file has.
fn load(files: &[(&str, &[u8])]) -> Result<Model, Mistake> {
    thread_local!(static FOLDER: TempDir = TempDir::new().unwrap());
    let folder = FOLDER.with(|folder| folder.path().to_owned());
    for (name, bytes) in files {
        fs::write(folder.join(name), bytes).unwrap();
    }
    Loader::file(folder.join(files[0].0)).load().inspect_err(|mistake| {
        let line = mistake.line.unwrap_or_else(|| panic!("no line in {mistake}"));
        for (_, bytes) in files.iter().filter(|(name, _)| mistake.file == folder.join(name)) {
            let lines = bytes.split(|byte| b"\r\n".contains(byte)).count();
            assert!(line as usize <= lines, "no such line in {mistake}");
        }
    })
}

/// Says whether the files load. Their run may then fail, as any may, but not by a panic.
fn load_and_run(files: &[(&str, &[u8])]) -> bool {
    let Ok(model) = load(files) else { return false };
    let error = Simulation::new(&model).unwrap().run(&mut ()).unwrap().error.unwrap_or_default();
    assert!(!error.contains("it panicked"), "{error}");
    true
}

fn run_with_faults(input: &[u8]) -> bool {
    matches!(messages::run(input), Verdict::Completed(_))
}

fn read_model(input: &[u8]) -> bool {
    load_and_analyse("input.toml", input)
}

fn read_moml(input: &[u8]) -> bool {
    load(&[("input.xml", input)]).is_ok()
}

/// Says whether a file loads. If so, it must be analysed without a panic too.
fn load_and_analyse(name: &str, input: &[u8]) -> bool {
    load(&[(name, input)]).map(|model| tryst_analysis::analyse(model.spec(), 100_000)).is_ok()
}

fn read_mapping(input: &[u8]) -> bool {
    load_and_run(&[
        ("m.toml", format!("model.mapping = 'input.map'{ACTORS}").as_bytes()),
        ("input.map", input),
    ])
}

fn read_costs(input: &[u8]) -> bool {
    let name = if input.starts_with(b"[") { "input.toml" } else { "input.csv" };
    load_and_run(&[("m.toml", format!("model.costs = '{name}'{ACTORS}").as_bytes()), (name, input)])
}

fn read_log(input: &[u8]) -> bool {
    load_and_run(&[("m.toml", PLAYER.as_bytes()), ("input.csv", input)])
}
