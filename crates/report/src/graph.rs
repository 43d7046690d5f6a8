//! A model's actors and what joins them, small enough to draw.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tryst_common::model::{ActorId, Behaviour, ChannelKind, HIDDEN, INSIDE, Model, NodeId, USED_ASKS};

/// Beyond this many actors, those of one `count` share a box.
const MOST_ACTORS: usize = 40;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Graph {
    pub is_grouped: bool,
    pub boxes: Vec<Vertex>,
    pub edges: Vec<Edge>,
    /// The times that the run's trace was limited to.
    pub window: (f64, Option<f64>),
    /// The text of script lines at which actors wait, by `file:line`.
    pub lines: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Vertex {
    pub name: String,
    pub sort: String,
    pub actors: u64,
    pub nodes: BTreeSet<NodeId>,
}

#[derive(Serialize, Deserialize)]
pub struct Edge {
    /// Positions of boxes.
    pub ends: [usize; 2],
    pub label: String,
    /// It is a mapping, or a use of a shared resource.
    pub is_dashed: bool,
}

/// The name without any index.
pub fn group_of(name: &str) -> String {
    name.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect()
}

impl Graph {
    /// `homes` is each actor's node, if the run had several.
    pub fn of(model: &Model, homes: &[NodeId], shows_all: bool) -> Self {
        let mut graph =
            Self { is_grouped: !shows_all && model.actors.len() > MOST_ACTORS, ..Self::default() };
        let (mut positions, mut last, mut box_of) =
            (BTreeMap::new(), None, Vec::with_capacity(model.actors.len()));
        for (actor, spec) in (0..).zip(&model.actors) {
            let position = match last {
                Some((group, position)) if graph.is_grouped && group == spec.group => position,
                _ => *positions.entry(graph.key(&model.name(actor))).or_insert_with_key(|name| {
                    graph.boxes.push(Vertex {
                        name: name.clone(),
                        sort: sort_of(model, actor),
                        ..Vertex::default()
                    });
                    graph.boxes.len() - 1
                }),
            };
            last = Some((spec.group, position));
            graph.boxes[position].actors += 1;
            graph.boxes[position].nodes.extend(homes.get(actor as usize));
            box_of.push(position as u32);
        }
        let ends = |actors: [ActorId; 2]| actors.map(|actor| box_of[actor as usize] as usize);
        let (mut channels, mut edges) = (BTreeMap::new(), BTreeSet::new());
        for channel in &model.channels {
            channels
                .entry((ends([channel.from.actor, channel.to.actor]), channel.from.port, channel.to.port))
                .or_insert(channel.kind);
        }
        for ((ends, from, to), kind) in channels {
            let [from, to] = [from, to].map(|port| &**model.port_name(port));
            let terms = match kind {
                ChannelKind::Rendezvous => String::new(),
                ChannelKind::Buffer { capacity: u64::MAX } => ", unbounded".to_owned(),
                ChannelKind::Buffer { capacity } => format!(", holds {capacity}"),
                ChannelKind::Link { latency } => {
                    format!(", takes {}", model.resolution.time(latency.exact().ticks))
                }
            };
            let [inner_from, inner_to] = [from, to].map(|port| port.strip_prefix(INSIDE).unwrap_or(port));
            if from.starts_with(USED_ASKS) {
                edges.insert((ends, "uses".to_owned(), true));
            } else if !inner_from.starts_with(HIDDEN) && !inner_to.starts_with(HIDDEN) {
                edges.insert((ends, format!("{inner_from} to {inner_to}{terms}"), false));
            }
        }
        let pairs: BTreeSet<_> = model
            .mapping
            .iter()
            .flat_map(|line| line.events.windows(2))
            .map(|pair| ends([pair[0].actor, pair[1].actor]))
            .collect();
        edges.extend(
            pairs.into_iter().filter(|[from, to]| from != to).map(|ends| (ends, "mapped".to_owned(), true)),
        );
        graph.edges =
            edges.into_iter().map(|(ends, label, is_dashed)| Edge { ends, label, is_dashed }).collect();
        let until = |ticks| (ticks < u64::MAX).then(|| model.resolution.time(ticks));
        graph.window = model
            .trace
            .as_ref()
            .map_or((0.0, None), |scope| (model.resolution.time(scope.from), until(scope.until)));
        graph
    }

    pub fn quote_line(&mut self, model: &Model, location: &str) {
        let scripts = model.groups.iter().filter_map(|group| {
            if let Behaviour::Script(script) = &group.behaviour { Some(script) } else { None }
        });
        let Some((file, Ok(line))) =
            location.rsplit_once(':').map(|(file, line)| (file, line.parse::<u32>()))
        else {
            return;
        };
        let mut there = scripts.chain(model.modules.values()).filter(|script| *script.start.file == *file);
        let text =
            there.find_map(|script| script.source.lines().nth(line.checked_sub(script.start.line)? as usize));
        self.lines.extend(text.map(|text| (location.to_owned(), format!("{:.200}", text.trim()))));
    }

    /// The name of an actor's box.
    pub fn key(&self, actor: &str) -> String {
        if self.is_grouped { group_of(actor) } else { actor.to_owned() }
    }

    pub fn dot(&self) -> String {
        let boxes = self
            .boxes
            .iter()
            .enumerate()
            .map(|(id, vertex)| format!("  a{id} [shape=box, label=\"{}\"];\n", vertex.label("\\n")));
        let edges = self.edges.iter().map(|Edge { ends: [from, to], label, is_dashed }| {
            format!(
                "  a{from} -> a{to} [label=\"{}\"{}];\n",
                plain(label),
                if *is_dashed { ", style=dashed" } else { "" }
            )
        });
        format!("digraph model {{\n{}}}\n", boxes.chain(edges).collect::<String>())
    }

    pub fn mermaid(&self) -> String {
        let boxes = self
            .boxes
            .iter()
            .enumerate()
            .map(|(id, vertex)| format!("  a{id}[\"{}\"]\n", vertex.label("<br>")));
        let edges = self.edges.iter().map(|Edge { ends: [from, to], label, is_dashed }| {
            format!("  a{from} {}|\"{}\"| a{to}\n", if *is_dashed { "-.->" } else { "-->" }, plain(label))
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
            .map(|line| plain(line))
            .collect::<Vec<_>>()
            .join(line_break)
    }
}

/// Names have no other marks, so this changes none, and leaves nothing that any of the formats would act on.
fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_alphanumeric() || " _-.,:[]×".contains(c) { c } else { '?' }).collect()
}

fn sort_of(model: &Model, actor: ActorId) -> String {
    match &model.group_of(actor).behaviour {
        Behaviour::Kind(kind) => kind.clone(),
        Behaviour::Script(_) => String::new(),
        Behaviour::CspComposite(_) | Behaviour::Dataflow(_) => "composite".to_owned(),
        Behaviour::Platform(_) => "platform".to_owned(),
    }
}
