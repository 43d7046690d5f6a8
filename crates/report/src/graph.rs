//! A model's actors and channels as a graph that is small enough to draw, in DOT or Mermaid.
//!
//! A result folder stores it as `graph.json`, so the names of its fields must not change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tryst_common::model::{ActorId, Behaviour, ChannelKind, HIDDEN, INSIDE, Model, NodeId, USED_ASKS};

/// In a model with more actors than this, those declared with one `count` share a box.
const MOST_ACTORS: usize = 40;

/// A model's boxes and arrows, and the other facts about the model that a report needs.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Graph {
    /// Whether the actors of one `count` share a box.
    pub is_grouped: bool,
    pub(crate) boxes: Vec<Vertex>,
    pub(crate) edges: Vec<Edge>,
    /// The first and the last model time that the run's trace was limited to.
    pub(crate) window: (f64, Option<f64>),
    /// The source text of each script line at which an actor was left waiting, by `file:line`.
    pub(crate) lines: BTreeMap<String, String>,
    /// The tasks and frames.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskFacts>,
    /// Each chain's name, with the bounds on its data age and its reaction time if it has those.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chains: Vec<(String, Option<[f64; 2]>)>,
}

/// What a report shows of a task beside its statistics.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskFacts {
    /// The name that its statistics begin with.
    pub name: String,
    /// The processor or bus that it is mapped to.
    pub resource: Option<String>,
    /// How long after its release a job should have ended.
    pub deadline: Option<f64>,
    /// Its worst-case response time.
    pub bound: Option<f64>,
    /// Why it has no such bound.
    pub why_unbounded: Option<String>,
}

/// A box: one actor, or all those of one `count`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Vertex {
    pub name: String,
    /// The actor's kind, or `composite` or `platform`. It is empty for a script.
    pub sort: String,
    /// How many actors share the box.
    pub actors: u64,
    /// The nodes that they ran on, if the run had several.
    pub nodes: BTreeSet<NodeId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Edge {
    /// The indices in [`Graph::boxes`] of the arrow's tail and head.
    pub ends: [usize; 2],
    pub label: String,
    /// Whether it shows a mapping or the use of a shared resource, rather than a channel.
    pub is_dashed: bool,
}

/// The kind, and the name, of the actor that the loader adds to a dataflow graph.
pub(crate) const PERIOD_METER: &str = "period_meter";

/// Turns `stage[3].queue[0]` into `stage.queue`.
pub(crate) fn without_indices(name: &str) -> String {
    name.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect()
}

impl Graph {
    /// Makes a model's graph. `homes` gives each actor's node, and is empty for a run in one process. With
    /// `shows_all`, each actor gets a box however many there are.
    pub fn of(model: &Model, homes: &[NodeId], shows_all: bool) -> Self {
        let is_grouped = !shows_all && model.actors.len() > MOST_ACTORS;
        let mut graph = Self { is_grouped, ..Self::default() };
        let box_of = graph.add_boxes(model, homes);
        graph.edges = edges(model, &box_of);
        // The loader adds the meter last, and all its channels are hidden.
        let is_joined = graph.edges.iter().any(|edge| edge.ends.contains(&(graph.boxes.len() - 1)));
        graph.boxes.pop_if(|last| last.sort == PERIOD_METER && !is_joined);
        if let Some(trace) = &model.trace {
            let until = (trace.until < u64::MAX).then(|| model.resolution.time(trace.until));
            graph.window = (model.resolution.time(trace.from), until);
        }
        graph
    }

    /// Returns the index of each actor's box.
    fn add_boxes(&mut self, model: &Model, homes: &[NodeId]) -> Vec<u32> {
        let mut by_name = BTreeMap::new();
        let mut box_of = Vec::with_capacity(model.actors.len());
        // The previous actor's group and box. With these, a large `count` needs its name formatted only once.
        let mut previous = None;
        for (actor, spec) in (0..).zip(&model.actors) {
            let index = match previous {
                Some((group, index)) if self.is_grouped && group == spec.group => index,
                _ => *by_name.entry(self.box_name(&model.name(actor))).or_insert_with_key(|name| {
                    self.boxes.push(Vertex {
                        name: name.clone(),
                        sort: sort_of(model, actor),
                        ..Vertex::default()
                    });
                    self.boxes.len() - 1
                }),
            };
            previous = Some((spec.group, index));
            self.boxes[index].actors += 1;
            self.boxes[index].nodes.extend(homes.get(actor as usize));
            box_of.push(index as u32);
        }
        box_of
    }

    /// Keeps the text of the script line at `location`, given as `file:line`, for a report to show.
    pub fn quote_line(&mut self, model: &Model, location: &str) {
        let scripts = model.groups.iter().filter_map(|group| {
            if let Behaviour::Script(script) = &group.behaviour { Some(script) } else { None }
        });
        let Some((file, Ok(line))) =
            location.rsplit_once(':').map(|(file, line)| (file, line.parse::<u32>()))
        else {
            return;
        };
        let mut in_file = scripts
            .chain(model.modules.values())
            .chain(model.python_modules.values())
            .filter(|script| *script.start.file == *file);
        let text = in_file
            .find_map(|script| script.source.lines().nth(line.checked_sub(script.start.line)? as usize));
        self.lines.extend(text.map(|text| (location.to_owned(), format!("{:.200}", text.trim()))));
    }

    /// The names of the boxes whose actors are of this kind.
    pub(crate) fn boxes_of_kind(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.boxes.iter().filter(move |vertex| vertex.sort == kind).map(|vertex| &*vertex.name)
    }

    /// The name of an actor's box.
    pub(crate) fn box_name(&self, actor: &str) -> String {
        if self.is_grouped { without_indices(actor) } else { actor.to_owned() }
    }

    /// The graph in Graphviz's DOT language.
    pub fn dot(&self) -> String {
        let boxes = self
            .boxes
            .iter()
            .enumerate()
            .map(|(id, vertex)| format!("  a{id} [shape=box, label=\"{}\"];\n", vertex.label("\\n")));
        let edges = self.edges.iter().map(|Edge { ends: [from, to], label, is_dashed }| {
            format!(
                "  a{from} -> a{to} [label=\"{}\"{}];\n",
                sanitised(label),
                if *is_dashed { ", style=dashed" } else { "" }
            )
        });
        format!("digraph model {{\n{}}}\n", boxes.chain(edges).collect::<String>())
    }

    /// The graph as a Mermaid flowchart.
    pub fn mermaid(&self) -> String {
        let boxes = self
            .boxes
            .iter()
            .enumerate()
            .map(|(id, vertex)| format!("  a{id}[\"{}\"]\n", vertex.label("<br>")));
        let edges = self.edges.iter().map(|Edge { ends: [from, to], label, is_dashed }| {
            format!("  a{from} {}|\"{}\"| a{to}\n", if *is_dashed { "-.->" } else { "-->" }, sanitised(label))
        });
        format!("flowchart TD\n{}", boxes.chain(edges).collect::<String>())
    }
}

impl Vertex {
    fn label(&self, line_break: &str) -> String {
        let count = if self.actors > 1 { format!(" × {}", self.actors) } else { String::new() };
        let nodes: Vec<_> = self.nodes.iter().map(u32::to_string).collect();
        let nodes = match nodes.len() {
            0 => String::new(),
            1..=4 => format!("node {}", nodes.join(", ")),
            many => format!("{many} nodes"),
        };
        let lines = [format!("{}{count}", self.name), self.sort.clone(), nodes];
        lines
            .iter()
            .filter(|line| !line.is_empty())
            .map(|line| sanitised(line))
            .collect::<Vec<_>>()
            .join(line_break)
    }
}

/// The arrows between boxes, sorted and without repeats. `box_of` gives the index of each actor's box.
fn edges(model: &Model, box_of: &[u32]) -> Vec<Edge> {
    let ends = |actors: [ActorId; 2]| actors.map(|actor| box_of[actor as usize] as usize);
    let is_dataflow = |actor| model.group_of(actor).is_of_kind(&["dataflow"]);
    let mut channels = BTreeMap::new();
    for channel in &model.channels {
        let boxes = ends([channel.from.actor, channel.to.actor]);
        channels.entry((boxes, channel.from.port, channel.to.port)).or_insert(channel);
    }
    let mut edges = BTreeSet::new();
    for ((ends, from, to), channel) in channels {
        let [from, to] = [from, to].map(|port| &**model.port_name(port));
        let terms = match channel.kind {
            ChannelKind::Rendezvous => String::new(),
            // Its capacity has become a hidden channel the other way.
            _ if is_dataflow(channel.from.actor) && is_dataflow(channel.to.actor) => String::new(),
            ChannelKind::Buffer { capacity: u64::MAX } => ", unbounded".to_owned(),
            ChannelKind::Buffer { capacity } => format!(", holds {capacity}"),
            ChannelKind::Link { latency, flaws } => {
                let [least, most] = [0, model.flaws(flaws).spread]
                    .map(|more| model.resolution.time(latency.exact().ticks + more));
                let range = if least < most { format!("{least} to {most}") } else { least.to_string() };
                format!(", takes {range}{}", if model.flaws(flaws).can_fail() { ", unreliable" } else { "" })
            }
        };
        let [inner_from, inner_to] = [from, to].map(|port| port.strip_prefix(INSIDE).unwrap_or(port));
        if from.starts_with(USED_ASKS) {
            edges.insert((ends, "uses".to_owned(), true));
        } else if !inner_from.starts_with(HIDDEN) && !inner_to.starts_with(HIDDEN) {
            let label = match (
                model.group_of(channel.from.actor).is_of_kind(&["task", "frame", "label"]),
                inner_to,
            ) {
                // The ports that the loader makes for steps only repeat the names of the boxes.
                (true, "in") => "activates".to_owned(),
                (true, "events") => "sets an event".to_owned(),
                (true, "write") => "writes".to_owned(),
                (true, _) if inner_from == "read" => "is read".to_owned(),
                _ if inner_from == inner_to => format!("{inner_from}{terms}"),
                _ => format!("{inner_from} to {inner_to}{terms}"),
            };
            edges.insert((ends, label, false));
        }
    }
    let neighbours = model.mapping.iter().flat_map(|constraint| constraint.events.windows(2));
    let mapped: BTreeSet<_> = neighbours.map(|pair| ends([pair[0].actor, pair[1].actor])).collect();
    for [from, to] in mapped {
        if from != to {
            edges.insert(([from, to], "mapped".to_owned(), true));
        }
    }
    edges.into_iter().map(|(ends, label, is_dashed)| Edge { ends, label, is_dashed }).collect()
}

/// Replaces each character that DOT, Mermaid or SVG might interpret. A valid name has none, but `graph.json`
/// may have been edited.
fn sanitised(text: &str) -> String {
    text.chars().map(|c| if c.is_alphanumeric() || " _-.,:[]×".contains(c) { c } else { '?' }).collect()
}

fn sort_of(model: &Model, actor: ActorId) -> String {
    match &model.group_of(actor).behaviour {
        Behaviour::Kind(kind) => kind.clone(),
        Behaviour::Script(_) | Behaviour::Python(_) => String::new(),
        Behaviour::CspComposite(_) | Behaviour::Dataflow(_) => "composite".to_owned(),
        Behaviour::Platform(_) => "platform".to_owned(),
    }
}
