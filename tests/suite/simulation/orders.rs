//! What the client submits, and its verdict on what comes back.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use flate2::read::MultiGzDecoder;
use tryst::{Model, Simulation};
use tryst_cluster::logic::{Client, Finish, OutputLine, PendingOutput, Run, State, StoredLine};
use tryst_coordinator::Placement;

use super::etcd::Connection;
use crate::random::{any_model, with_timeline};

/// A random model, and its output in one process.
pub struct Case {
    pub model: Model,
    pub lines: Vec<String>,
}

/// Without the part of the summary that may differ between runs.
fn comparable(line: StoredLine) -> String {
    match line {
        OutputLine::End { summary, report } => report + summary.rsplit_once("\"run\": {").unwrap().0,
        line => serde_json::to_string(&line).unwrap(),
    }
}

impl Case {
    pub fn new(random: &mut Rng) -> Self {
        // Models with tasks take longest, so they come half as often as the others.
        let seed = random.u64(..1 << 48) * 4 + random.u64(..7) % 4;
        let mut model = if random.u8(..8) == 0 { with_timeline(any_model(seed)) } else { any_model(seed) };
        Arc::make_mut(&mut model.spec).name = seed.to_string();
        let run = Run { trace: true, ..Run::default() };
        let mut backlog = PendingOutput::new(&run);
        let finish = Finish::Whole(Simulation::new(&model).unwrap().run(&mut backlog).unwrap());
        let packed = backlog.sum_up(&finish, Default::default(), run.facts(0)).unwrap().output;
        let lines = BufReader::new(MultiGzDecoder::new(&*packed)).lines();
        let lines = lines.map(|line| comparable(serde_json::from_str(&line.unwrap()).unwrap())).collect();
        Self { model, lines }
    }
}

pub struct Order {
    pub case: Rc<Case>,
    pub placement: Placement,
    nodes: u32,
    /// Noise stands for the frozen model. A director must get exactly this.
    pub submission: Vec<u8>,
    pub is_cancelled: Cell<bool>,
    pub id: Cell<Option<u64>>,
}

impl Order {
    pub fn new(case: Rc<Case>, most_nodes: u32, random: &mut Rng) -> Self {
        let placements = [Placement::Auto, Placement::RoundRobin, Placement::Random(random.u64(..))];
        Self {
            case,
            placement: placements[random.usize(..3)],
            nodes: random.u32(1..=most_nodes),
            submission: (0..random.usize(16..500)).map(|_| random.u8(..)).collect(),
            is_cancelled: Cell::new(false),
            id: Cell::new(None),
        }
    }

    /// Submits the run, follows it, and insists on its whole output or a good reason. Returns its record.
    pub async fn place(&self, client: &Client<Connection>, retries: u32) -> Result<Run> {
        let wanted = Run { nodes: self.nodes, trace: true, ..Run::default() };
        let (id, mut lines) = (client.submit(wanted, &self.submission).await?, Vec::new());
        self.id.set(Some(id));
        let take = |line: StoredLine| {
            lines.push(comparable(line));
            Ok(())
        };
        let (run, expected) = (client.follow(id, take, |_| {}).await?, &self.case.lines);
        match run.state {
            State::Done | State::Failed => assert_eq!(&lines, expected, "run {id} has another result"),
            State::Cancelled => {
                assert!(self.is_cancelled.get(), "nobody cancelled run {id}");
                // A timeline also tells where the run was cut short.
                let mut output =
                    lines[..lines.len() - 1].iter().filter(|line| !line.starts_with("{\"activity"));
                assert!(output.all(|line| expected.contains(line)), "run {id} has other output");
            }
            State::Abandoned => {
                let is_out_of_retries = run.error.as_ref().is_some_and(|error| error.contains("are used up"));
                assert!(is_out_of_retries && run.retries == retries, "run {id}: {:?}", run.error);
                assert!(expected.starts_with(&lines[..lines.len() - 1]), "run {id} has other output");
            }
            state => panic!("run {id} is {state:?}: {:?}", run.error),
        }
        Ok(run)
    }
}
