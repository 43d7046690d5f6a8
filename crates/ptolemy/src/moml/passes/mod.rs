//! The third stage: builds the graphs, then checks and changes them until they behave as the model does in
//! Ptolemy II.

mod adapters;
mod dataflow;
mod metro;
mod seeds;
mod spelling;
mod time;
mod types;
mod vertices;

use super::graph::Graph;
use super::read::tree::{Director, ROOT};
use super::translation::Translation;
use crate::classes::Domain;

/// Runs the passes in order, and notes what they refuse in the translation's problems.
///
/// A composite's graph comes before the graph around it, so the model's own is the last.
pub fn run(translation: &mut Translation, director: Director) -> Vec<Graph> {
    let vertices::Built { mut graphs, composite_ports } = translation.build_graphs(director);
    for graph in graphs.iter().filter(|graph| graph.director.domain != Domain::Unsupported) {
        if translation.entities.is_interpreted(graph.entity) {
            continue;
        }
        let checked = translation.check_clock(graph.director);
        translation.problems.ok_or_note(checked);
    }
    if translation.problems.is_empty() && graphs.last().is_some_and(|model| model.vertices.is_empty()) {
        translation.problems.note(translation.tree[ROOT].line, "the model has no actors");
    }
    // With an actor missing, the remaining passes would report problems that the file does not have.
    if !translation.problems.is_empty() {
        return graphs;
    }

    graphs.iter_mut().for_each(adapters::split_recorders);
    translation.resolve_types(&mut graphs, composite_ports);
    translation.check_sleeps(&graphs);
    let seeded = translation.seed_sources(&mut graphs);
    translation.problems.ok_or_note(seeded);
    for graph in graphs.iter_mut().filter(|graph| graph.director.domain.is_dataflow() && graph.entity != ROOT)
    {
        let scheduled = translation.schedule(graph, director.domain);
        translation.problems.ok_or_note(scheduled);
    }
    if director.domain == Domain::Metro {
        let checked = translation.check_metro(&graphs);
        translation.problems.ok_or_note(checked);
    }
    for graph in &mut graphs {
        translation.add_adapters(graph);
    }
    graphs
}
