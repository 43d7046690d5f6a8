//! Refuses the Metro II models that would give other values in tryst.
//!
//! Ptolemy II's Metro II director fires the actors in the order of the file, whether or not their inputs have
//! come. In tryst an actor waits for its inputs. The two agree unless some actor would send in a firing that
//! lacks an input.

use crate::classes::{Domain, SAMPLE_DELAY};
use crate::moml::graph::{Body, Graph, Vertex};
use crate::moml::problems::Checked;
use crate::moml::translation::Translation;

/// Whether a channel has a value whenever its receiver fires. An actor's supply is the greatest among its
/// inputs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Supply {
    /// It always has one.
    Steady,
    /// It may lack one.
    Gaps,
    /// A script feeds it. Ptolemy II cannot run the script, so there is no result to agree with.
    Scripted,
}

impl Translation<'_> {
    pub fn check_metro(&mut self, graphs: &[Graph]) -> Checked<()> {
        let model = &graphs[graphs.len() - 1];
        if let Some(limit) = self.parameters.optional(model.director.element, "iterations")?
            && limit.value.as_int() == Some(0)
            // Before version 10, that meant no limit.
            && !self.tree.is_from_before((10, 0, ""))
        {
            let problem = "`iterations = 0`, which fires nothing, is not supported by tryst; -1 is no limit";
            self.problems.note(limit.line.unwrap_or(0), problem);
        }
        // A mapping can hold any actor back in any iteration.
        let has_mapping = self.parameters.optional(model.director.element, "mappingFileName")?.is_some();
        // Looking for gaps folds parameters, so it is skipped if no actor could be affected by one.
        let gaps_matter = model.vertices.iter().any(|vertex| sends_despite_gaps(vertex, graphs));
        let senders = model.senders();

        // The supply on the outputs of each vertex so far.
        let mut supplies = Vec::<Supply>::new();
        for vertex in &model.vertices {
            let mut supply = if has_mapping { Supply::Gaps } else { Supply::Steady };
            for input in &vertex.inputs {
                for wire in &input.wires {
                    let on_wire = match senders.get(wire).map(|ends| ends[0].vertex) {
                        None => Supply::Gaps,
                        Some(sender) if sender < supplies.len() => supplies[sender],
                        Some(sender) => self.supply_from_later(&model.vertices[sender], vertex, input.line),
                    };
                    supply = supply.max(on_wire);
                }
            }
            if vertex.is_kind("stop") {
                self.problems.note(vertex.line, "a Stop under a Metro II director is not supported by tryst");
            } else if supply == Supply::Gaps && sends_despite_gaps(vertex, graphs) {
                let problem = format!(
                    "under a Metro II director `{}` may fire without some input, which is not supported by tryst; \
                     put it in an SDF composite",
                    vertex.name
                );
                self.problems.note(vertex.line, problem);
            }
            supplies.push(match supply {
                _ if vertex.is_script() => Supply::Scripted,
                Supply::Steady if gaps_matter && self.makes_gaps(vertex, graphs) => Supply::Gaps,
                _ => supply,
            });
        }
        Ok(())
    }

    /// The supply from a sender that does not come before its receiver in the file. Only a delay has a value
    /// in time.
    fn supply_from_later(&mut self, sender: &Vertex, receiver: &Vertex, line: u32) -> Supply {
        if sender.is_script() || receiver.is_script() {
            return Supply::Scripted;
        }
        // It makes no difference to a record in which iteration it is taken.
        if sender.is_interpreted() && receiver.is_kind("recorder") {
            return Supply::Gaps;
        }
        if !sender.is_class(SAMPLE_DELAY) {
            let problem = format!(
                "under a Metro II director `{receiver}` would fire before `{sender}` has sent to it, which is \
                 not supported by tryst; put `{sender}` first in the file",
                receiver = receiver.name,
                sender = sender.name,
            );
            self.problems.note(line, problem);
        }
        Supply::Steady
    }

    /// Whether a vertex may send nothing in some iteration, even though its own inputs are steady.
    fn makes_gaps(&mut self, vertex: &Vertex, graphs: &[Graph]) -> bool {
        if let Body::Composite(inner) = vertex.body {
            let dataflow = &graphs[inner].dataflow;
            return dataflow.firings.is_some() || dataflow.has_absence;
        }
        let (Some(class), Some(entity)) = (vertex.class, vertex.entity) else {
            return vertex.is_interpreted();
        };
        let lifetime = class.lifetime.as_ref().and_then(|limit| self.positive_count(entity, limit));
        lifetime.is_some() || !class.rates.is_empty()
    }
}

/// Whether Ptolemy II's actor sends something in a firing in which an input is missing.
fn sends_despite_gaps(vertex: &Vertex, graphs: &[Graph]) -> bool {
    let channels = vertex.input_wires().count();
    match vertex.body {
        Body::Kind("add_subtract" | "multiply_divide") => channels > 1,
        Body::Kind("ramp" | "const" | "uniform") => channels > 0,
        Body::Composite(inner) => channels > 0 && graphs[inner].director.domain == Domain::Sr,
        Body::Interpreted(ref composite) => {
            let director = composite.description.parts[composite.description.root].director.as_ref();
            channels > 0
                && director.and_then(|director| Domain::of_director(&director.class)) != Some(Domain::Sdf)
        }
        _ => vertex.is_class("domains.sr.lib.NonStrictDelay"),
    }
}
