//! The runs that the client submits, and its checks on what comes back.

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::rc::Rc;

use anyhow::Result;
use fastrand::Rng;
use flate2::read::MultiGzDecoder;
use tryst::{Model, Simulation};
use tryst_cluster::client::Client;
use tryst_cluster::delivery::PendingOutput;
use tryst_cluster::storage::output::{OutputLine, StoredLine};
use tryst_cluster::storage::records::{Run, State};
use tryst_coordinator::Placement;
use tryst_runtime::replay::AttemptEnd;

use super::TIMEOUT;
use super::etcd::Connection;
use super::world::World;

/// A model, and the lines that it gives in one process. The last line is the summary.
pub struct Case {
    pub model: Model,
    expected: Vec<String>,
}

impl Case {
    /// Workers find a model's kinds by its name, so the cases of one cluster need different names.
    pub fn new(model: Model) -> Rc<Self> {
        let run = Run { trace: true, ..Run::default() };
        let mut output = PendingOutput::new(&run);
        let finish = AttemptEnd::Completed(Simulation::new(&model).unwrap().run(&mut output).unwrap());
        let packed = output.sum_up(&finish, Default::default(), run.facts(0)).unwrap().output;
        let lines = BufReader::new(MultiGzDecoder::new(&*packed)).lines();
        let expected = lines.map(|line| comparable(serde_json::from_str(&line.unwrap()).unwrap())).collect();
        Rc::new(Self { model, expected })
    }
}

/// A line as text, without the part of the summary that may differ between runs.
fn comparable(line: StoredLine) -> String {
    match line {
        OutputLine::End { summary, report } => report + summary.rsplit_once("\"run\": {").unwrap().0,
        line => serde_json::to_string(&line).unwrap(),
    }
}

/// One run of a case on the cluster.
pub struct TestRun {
    pub case: Rc<Case>,
    pub placement: Placement,
    nodes: u32,
    /// A director delivers its output in pieces of this size.
    pub batch_bytes: usize,
    /// Random bytes stand for the model's files. A director finds its run by them, so they must arrive whole.
    pub submission: Vec<u8>,
    /// Set once it has been submitted.
    pub id: Cell<Option<u64>>,
    pub is_cancelled: Cell<bool>,
    /// How many of its attempts have started from a checkpoint.
    pub restores: Cell<u32>,
    /// Whether its summary says that the director gave up all workers but one.
    pub has_moved_to_one_node: Cell<bool>,
}

impl TestRun {
    /// Its output will be delivered in about this many pieces.
    pub fn new(
        case: Rc<Case>,
        placement: Placement,
        nodes: u32,
        deliveries: usize,
        random: &mut Rng,
    ) -> Self {
        let output_bytes: usize = without_summary(&case.expected).iter().map(String::len).sum();
        Self {
            case,
            placement,
            nodes,
            batch_bytes: output_bytes / deliveries + 1,
            submission: (0..random.usize(16..500)).map(|_| random.u8(..)).collect(),
            id: Cell::new(None),
            is_cancelled: Cell::new(false),
            restores: Cell::new(0),
            has_moved_to_one_node: Cell::new(false),
        }
    }

    /// Submits the run, follows it to its end, and returns its record.
    ///
    /// It asserts that the output is that of one process, or a part of it if the run was cancelled or
    /// has used up its `retries`.
    pub async fn submit_and_check(
        &self,
        client: &Client<Connection>,
        world: &World,
        retries: u32,
    ) -> Result<Run> {
        let wanted = Run { nodes: self.nodes, trace: true, ..Run::default() };
        let id = loop {
            match client.submit(wanted.clone(), &self.submission).await {
                Err(error) if format!("{error:#}").contains("the storage at") => world.sleep(TIMEOUT).await,
                submitted => break submitted?,
            }
        };
        self.id.set(Some(id));
        let mut lines = Vec::new();
        let take = |line: StoredLine| {
            if let OutputLine::End { summary, .. } = &line {
                self.has_moved_to_one_node.set(summary.contains("the run moved to one node"));
            }
            lines.push(comparable(line));
            Ok(())
        };
        let run = client.follow(id, take, |_| {}).await?;
        let expected = &self.case.expected;
        match run.state {
            State::Done | State::Failed => assert_eq!(&lines, expected, "run {id} has another result"),
            State::Cancelled => {
                assert!(self.is_cancelled.get(), "nobody cancelled run {id}");
                // A timeline also tells where the run was cut short, so its lines may be new.
                let mut output =
                    without_summary(&lines).iter().filter(|line| !line.starts_with("{\"activity"));
                assert!(output.all(|line| expected.contains(line)), "run {id} has other output");
            }
            State::Abandoned => {
                let is_out_of_retries = run.error.as_ref().is_some_and(|error| error.contains("are used up"));
                assert!(is_out_of_retries && run.retries == retries, "run {id}: {:?}", run.error);
                assert!(expected.starts_with(without_summary(&lines)), "run {id} has other output");
            }
            state => panic!("run {id} is {state:?}: {:?}", run.error),
        }
        Ok(run)
    }
}

fn without_summary(lines: &[String]) -> &[String] {
    &lines[..lines.len() - 1]
}
