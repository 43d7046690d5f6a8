//! Exports the schedule in the Best Trace Format 2.1.5, which Eclipse Trace Compass and commercial timing suites open.
//!
//! BTF lists the changes of each job's state in the order of time. The timeline has spans instead, each written as it
//! ends. So their edges are sorted first, and then followed by a small state machine for each task.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::sorter::Sorter;
use super::time_scale::{RunTimes, TimeScale};
use crate::folder::{Activity, Folder};

/// The units that BTF has, the best first, with the decimal places of each in a second.
const UNITS: [(&str, i32); 5] = [("ns", 9), ("ps", 12), ("us", 6), ("ms", 3), ("s", 0)];

/// Something that happens to a task. A core is a position among the names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Edge {
    Leaves,
    /// It is ready without a core, having had one.
    IsPreempted,
    /// A job ends that was released earlier.
    Ends,
    IsReleased,
    /// A job is released and ends at once.
    TakesNoTime,
    Enters {
        core: usize,
    },
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    NotStarted,
    Running,
    Ready,
    Waiting,
}

#[derive(Default)]
struct Task {
    state: State,
    core: Option<usize>,
    released: u64,
    /// The number of the present job is that of the jobs which have ended.
    ended: u64,
}

struct Trace<'a> {
    out: &'a mut dyn Write,
    folder: &'a Folder,
    /// Tasks and cores.
    names: IndexSet<String>,
    tasks: BTreeMap<usize, Task>,
    time: u64,
}

pub fn write(folder: &Folder, out: &mut dyn Write) -> Result<Vec<String>> {
    let times = RunTimes::of(folder)?;
    let scales = UNITS.map(|(_, places)| TimeScale {
        unit: None,
        tick_places: places,
        second_places: places,
        most_ticks: i64::MAX as u64,
    });
    let scale = times.choose(&scales, RunTimes::is_nearly_exact_in)?;
    let mut names = IndexSet::new();
    let edges = edges_of(folder, scale, &mut names)?;
    ensure!(!names.is_empty(), "the run has no job on a processor or a bus, and BTF shows only those");
    let unit = UNITS.iter().find(|(_, places)| *places == scale.second_places).map_or("ns", |(unit, _)| unit);
    writeln!(out, "#version 2.1.5\n#creator tryst {}\n#timeScale {unit}", env!("CARGO_PKG_VERSION"))?;

    let end = scale.ticks(folder.end_time());
    let mut trace = Trace { out, folder, names, tasks: BTreeMap::new(), time: 0 };
    let mut at_one_time = BTreeMap::<usize, Vec<Edge>>::new();
    for entry in edges.sorted()? {
        let (time, task, edge) = entry?;
        if time != trace.time {
            trace.follow(&std::mem::take(&mut at_one_time), false)?;
            trace.time = time;
        }
        at_one_time.entry(task).or_default().push(edge);
    }
    trace.follow(&at_one_time, trace.time >= end)?;
    Ok(times.remarks(scale))
}

fn edges_of<'a>(
    folder: &'a Folder,
    scale: TimeScale,
    names: &mut IndexSet<String>,
) -> Result<Sorter<'a, (u64, usize, Edge)>> {
    let mut edges = Sorter::new(&folder.path);
    // First the tasks that have had a core, since a resource's own responses are samples too.
    folder.each_activity(|Activity { actor, name, value, .. }| {
        if name == "span" && value.is_of_core() && !value.on.is_empty() {
            let [task, core] =
                [value.on.to_string(), value.row_name(&actor)].map(|name| names.insert_full(name).0);
            edges.push((scale.ticks(value.from), task, Edge::Enters { core }))?;
            edges.push((scale.ticks(value.to), task, Edge::Leaves))?;
        }
        Ok(())
    })?;
    let resources: IndexSet<_> =
        folder.table("stats").filter_map(|(name, _)| name.strip_suffix(".utilisation")).collect();
    let task_of = |name: &str| names.get_index_of(name).filter(|_| !resources.contains(name));
    let deadlines: BTreeMap<_, _> = folder.summary["tasks"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|task| Some((task["name"].as_str()?, task["deadline"].as_f64()?)))
        .collect();
    folder.each_activity(|Activity { time, actor, name, value }| {
        let ended = match (&*name, value.name.rsplit_once('.')) {
            ("span", _)
                if value.state == "preempted"
                    && let Some(task) = task_of(&value.row_name(&actor)) =>
            {
                return edges.push((scale.ticks(value.from), task, Edge::IsPreempted));
            }
            ("sample", Some((task, "response"))) => task_of(task).zip(Some(value.value)),
            ("sample", Some((task, "aborted"))) if value.value > 0.0 => {
                task_of(task).zip(deadlines.get(task).copied())
            }
            _ => None,
        };
        let Some((task, response)) = ended else { return Ok(()) };
        let (end, length) = (scale.ticks(time), scale.ticks(response));
        if length == 0 {
            return edges.push((end, task, Edge::TakesNoTime));
        }
        edges.push((end.saturating_sub(length), task, Edge::IsReleased))?;
        edges.push((end, task, Edge::Ends))
    })?;
    let cutoff = folder.summary["window"]["to"].as_f64().unwrap_or(0.0);
    for (name, figures) in folder.table("stats") {
        if let Some((task, oldest)) =
            name.strip_suffix(".response").and_then(task_of).zip(figures["oldest"].as_f64())
        {
            edges.push((scale.ticks(cutoff).saturating_sub(scale.ticks(oldest)), task, Edge::IsReleased))?;
        }
    }
    Ok(edges)
}

impl Trace<'_> {
    /// Writes what happens at one time. Cores are freed first, then jobs are released, and then cores are taken.
    fn follow(&mut self, edges: &BTreeMap<usize, Vec<Edge>>, is_end_of_run: bool) -> Result<()> {
        let entered = |edges: &[Edge]| {
            edges.iter().find_map(|edge| if let Edge::Enters { core } = edge { Some(*core) } else { None })
        };
        for (&task, edges) in edges {
            let is_on_core = self.tasks.entry(task).or_default().state == State::Running;
            // Spans also end where a job goes from work to a stall, and where the run ends.
            let stays = is_end_of_run || entered(edges).is_some() && entered(edges) == self.tasks[&task].core;
            let leaves = is_on_core && edges.contains(&Edge::Leaves) && !stays;
            let is_preempted = edges.contains(&Edge::IsPreempted) || entered(edges).is_some();
            let has_responses =
                || self.folder.summary["stats"].get(format!("{}.response", self.names[task])).is_some();
            let ends = edges.iter().filter(|&&edge| edge == Edge::Ends).count();
            match ends {
                0 if leaves && is_preempted => self.change(task, "preempt", State::Ready)?,
                0 if leaves && has_responses() => self.change(task, "wait", State::Waiting)?,
                0 if leaves => self.end_job(task)?,
                _ => (0..ends).try_for_each(|_| self.end_job(task))?,
            }
        }
        for (&task, edges) in edges {
            for edge in edges.iter().filter(|edge| matches!(edge, Edge::IsReleased | Edge::TakesNoTime)) {
                self.release(task)?;
                if *edge == Edge::TakesNoTime {
                    self.end_job(task)?;
                }
            }
        }
        for (&task, edges) in edges {
            if let Some(core) = entered(edges) {
                self.tasks.entry(task).or_default().core = Some(core);
                self.run(task)?;
            }
        }
        Ok(())
    }

    /// A name as one field of a line.
    fn field(&self, name: usize) -> String {
        self.names[name].replace(|c: char| c == ',' || c.is_whitespace() || c.is_control(), "_")
    }

    fn release(&mut self, task: usize) -> Result<()> {
        let (time, name) = (self.time, self.field(task));
        let own = self.tasks.entry(task).or_default();
        let job = own.released;
        own.released += 1;
        writeln!(self.out, "{time},STI_{name},{job},STI,STI_{name},{job},trigger")?;
        Ok(writeln!(self.out, "{time},STI_{name},{job},T,{name},{job},activate")?)
    }

    fn change(&mut self, task: usize, event: &str, to: State) -> Result<()> {
        let own = self.tasks.entry(task).or_default();
        own.state = to;
        let (job, core) = (own.ended, own.core);
        let core = core.map_or("none".to_owned(), |core| self.field(core));
        Ok(writeln!(self.out, "{},{core},0,T,{},{job},{event}", self.time, self.field(task))?)
    }

    /// Takes a task's present job to the running state, from whichever it is in.
    fn run(&mut self, task: usize) -> Result<()> {
        let Task { state, released, ended, .. } = self.tasks[&task];
        // A trace that begins late lacks the releases before it.
        if released <= ended {
            self.release(task)?;
        }
        if state == State::Waiting {
            self.change(task, "release", State::Ready)?;
        }
        match state {
            State::Running => Ok(()),
            State::NotStarted => self.change(task, "start", State::Running),
            State::Ready | State::Waiting => self.change(task, "resume", State::Running),
        }
    }

    fn end_job(&mut self, task: usize) -> Result<()> {
        self.run(task)?;
        self.change(task, "terminate", State::NotStarted)?;
        self.tasks.entry(task).or_default().ended += 1;
        Ok(())
    }
}
