//! Refuses models in which time would pass differently in tryst and in Ptolemy II.

use tryst_common::value::Value;

use crate::moml::graph::Graph;
use crate::moml::problems::Checked;
use crate::moml::read::tree::Director;
use crate::moml::translation::Translation;

impl Translation<'_> {
    /// A tryst model has one clock. Notes the parameters of a director that would give it a clock of its own.
    pub fn check_clock(&mut self, Director { element, domain }: Director) -> Checked<()> {
        let clock = self.tree.property(element, "localClock").unwrap_or(element);
        let mut required =
            vec![(element, "startTime", 0.0), (element, "period", 0.0), (clock, "clockRate", 1.0)];
        if domain.is_dataflow() {
            required.push((element, "stopTime", f64::INFINITY));
        }
        for (owner, name, default) in required {
            let Some(given) = self.parameters.optional(owner, name)? else { continue };
            let line = given.line.unwrap_or(0);
            if self.parameters.fold(given).as_float() != Some(default) {
                self.problems
                    .note(line, format!("here `{name}` is supported only as {}", Value::Float(default)));
            }
        }
        Ok(())
    }

    /// A Sleep passes model time in tryst and none in Ptolemy II, so no expression may read `time` in a model
    /// that has one.
    pub fn check_sleeps(&mut self, graphs: &[Graph]) {
        let vertices = graphs.iter().flat_map(|graph| &graph.vertices);
        if !vertices.clone().any(|vertex| vertex.is_kind("sleep")) {
            return;
        }
        for vertex in vertices {
            if let Some(formula) = &vertex.formula
                && formula.expression.names().contains(&("time", false))
            {
                self.problems.note(vertex.line, "`time` in a model with a Sleep is not supported by tryst");
            }
        }
    }
}
