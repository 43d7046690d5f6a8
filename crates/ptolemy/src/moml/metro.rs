//! Under Ptolemy II's Metro II director an actor fires whether or not its inputs have come, and in tryst it waits for
//! them. This refuses the models in which that would give other values.

use super::actors::Translation;
use super::classes::{Director, SAMPLE_DELAY};
use super::graph::{Body, Graph, Node};
use super::problems::Checked;

/// Whether a channel has a value whenever its receiver fires.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Supply {
    Steady,
    Gaps,
    /// A script feeds it, so Ptolemy II has no answer to keep to.
    Scripted,
}

impl Translation<'_> {
    pub fn check_metro(&mut self, graphs: &[Graph]) -> Checked<()> {
        let graph = &graphs[graphs.len() - 1];
        if let Some(limit) = self.scope.setting(graph.director.0, "iterations")?
            && limit.value.as_int() == Some(0)
        {
            let problem = "`iterations = 0`, which fires nothing, is not supported by tryst; -1 is no limit";
            self.problems.note(limit.line.unwrap_or(0), problem);
        }
        let mapping = self.scope.setting(graph.director.0, "mappingFileName")?;
        let (senders, mut supplies) = (graph.senders(), Vec::<Supply>::new());
        let has_reader = graph.nodes.iter().any(|node| uses_gaps(node, graphs));
        for (position, node) in graph.nodes.iter().enumerate() {
            let mut supply = if mapping.is_some() { Supply::Gaps } else { Supply::Steady };
            let lanes = node.inputs.iter().flat_map(|input| input.lanes.iter().map(|net| (net, input.line)));
            for (net, line) in lanes {
                let own = match senders.get(net).map(|places| places[0].0) {
                    None => Supply::Gaps,
                    Some(sender) if sender < position => supplies[sender],
                    Some(sender) if node.is_script() || graph.nodes[sender].is_script() => Supply::Scripted,
                    Some(sender) if graph.nodes[sender].is_of(SAMPLE_DELAY) => Supply::Steady,
                    Some(sender) => {
                        let (own, other) = (&node.name, &graph.nodes[sender].name);
                        self.problems.note(
                            line,
                            format!(
                                "under a Metro II director `{own}` would fire before `{other}` has sent to it, which is \
                                 not supported by tryst; put `{other}` first in the file"
                            ),
                        );
                        Supply::Steady
                    }
                };
                supply = if own > supply { own } else { supply };
            }
            if node.is("stop") {
                self.problems.note(node.line, "a Stop under a Metro II director is not supported by tryst");
            } else if supply == Supply::Gaps && uses_gaps(node, graphs) {
                self.problems.note(
                    node.line,
                    format!(
                        "under a Metro II director `{}` may fire without some input, which is not supported by tryst; \
                         put it in an SDF composite",
                        node.name
                    ),
                );
            }
            supplies.push(match supply {
                _ if node.is_script() => Supply::Scripted,
                Supply::Steady if has_reader && self.leaves_gaps(node, graphs) => Supply::Gaps,
                _ => supply,
            });
        }
        Ok(())
    }

    fn leaves_gaps(&mut self, node: &Node, graphs: &[Graph]) -> bool {
        match (&node.body, node.class.zip(node.entity)) {
            (&Body::Composite(inner), _) => graphs[inner].firings.is_some() || graphs[inner].has_absence,
            (_, Some((class, entity))) => {
                let lifetime = class.lifetime.as_ref().and_then(|limit| self.count(entity, limit));
                lifetime.is_some() || !class.rates.is_empty()
            }
            _ => false,
        }
    }
}

/// Whether Ptolemy II's actor sends something in a firing in which an input is missing.
fn uses_gaps(node: &Node, graphs: &[Graph]) -> bool {
    let width: usize = node.inputs.iter().map(|input| input.lanes.len()).sum();
    match node.body {
        Body::Kind("add_subtract" | "multiply_divide") => width > 1,
        Body::Kind("ramp" | "const" | "uniform") => width > 0,
        Body::Composite(inner) => width > 0 && graphs[inner].director.1 == Director::Sr,
        _ => node.is_of("domains.sr.lib.NonStrictDelay"),
    }
}
