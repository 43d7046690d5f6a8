//! Simplifies the graph of a larger model until it can be drawn at full size.

use std::collections::{BTreeMap, BTreeSet};

use crate::graph::{Edge, Graph};

/// A graph with no more boxes than this is drawn as it is.
const MOST_PLAIN_BOXES: usize = 12;
const RESOURCES: [&str; 4] = ["processor", "bus", "memory", "can"];

/// The graph with each mapping written into its task's box, each label turned into arrows from its writers to its
/// readers, and no box that has no arrow. `None` if the graph is small enough without that.
pub fn outline(graph: &Graph) -> Option<Graph> {
    let is_simplified = |sort: &str| sort == "label" || sort == "dataflow" || RESOURCES.contains(&sort);
    if graph.boxes.len() <= MOST_PLAIN_BOXES || !graph.boxes.iter().any(|vertex| is_simplified(&vertex.sort))
    {
        return None;
    }
    let is_of = |vertex: usize, sorts: &[&str]| sorts.contains(&&*graph.boxes[vertex].sort);
    let mut homes = BTreeMap::<_, Vec<_>>::new();
    let mut labels = BTreeMap::<_, [BTreeSet<_>; 2]>::new();
    let mut edges = BTreeMap::new();
    for edge in &graph.edges {
        let [from, to] = edge.ends;
        if edge.is_dashed && (is_of(from, &RESOURCES) || is_of(to, &RESOURCES)) {
            let [resource, task] = if is_of(to, &RESOURCES) { [to, from] } else { [from, to] };
            homes.entry(task).or_default().push(&*graph.boxes[resource].name);
        } else if is_of(to, &["label"]) {
            labels.entry(to).or_default()[0].insert(from);
        } else if is_of(from, &["label"]) {
            labels.entry(from).or_default()[1].insert(to);
        } else {
            // With many arrows, their texts would cover each other.
            edges.insert(edge.ends, Edge { label: String::new(), ..edge.clone() });
        }
    }
    for [writers, readers] in labels.values() {
        let pairs = writers.iter().flat_map(|&writer| readers.iter().map(move |&reader| [writer, reader]));
        for ends in pairs.filter(|[writer, reader]| writer != reader) {
            edges.entry(ends).or_insert(Edge { ends, label: String::new(), is_dashed: true });
        }
    }
    let joined: BTreeSet<_> = edges.keys().flatten().copied().collect();
    let joined: Vec<_> = joined.into_iter().collect();
    let boxes = joined.iter().map(|vertex| {
        let mut own = graph.boxes[*vertex].clone();
        if let Some(homes) = homes.get(vertex) {
            own.sort = format!(
                "on {}{}",
                homes[..homes.len().min(2)].join(", "),
                if homes.len() > 2 { ", ..." } else { "" }
            );
        }
        own
    });
    let renumbered = |edge: Edge| Edge {
        ends: edge.ends.map(|end| joined.partition_point(|&vertex| vertex < end)),
        ..edge
    };
    Some(Graph {
        boxes: boxes.collect(),
        edges: edges.into_values().map(renumbered).collect(),
        ..Graph::default()
    })
}
