//! What directors' parameters and the command line say of a run.

use tryst_common::mistake;
use tryst_common::value::Value;

use super::actors::Translation;
use super::classes::{Director, is_parameter};
use super::graph::Graph;
use super::problems::{Checked, Problem};
use super::scope::Known;
use super::tree::{Id, ROOT, Sort, Tree};

const OF_DIRECTORS: [&str; 6] =
    ["iterations", "stopTime", "timeResolution", "printTrace", "printDebug", "mappingFileName"];

/// A name is that of a parameter of the model or of its director, or the dotted path of any other.
pub fn set<'a>(tree: &mut Tree<'a>, path: &'a str, value: &'a str) -> Checked<()> {
    let own = tree
        .descend(ROOT, path)
        .filter(|&(owner, name)| tree.property(owner, name).is_some_and(|id| is_parameter(tree[id].class)));
    let directed = tree
        .directors(ROOT)
        .last()
        .filter(|_| OF_DIRECTORS.contains(&path))
        .map(|(director, _)| (director, path));
    let (owner, name) = own.or(directed).ok_or_else(|| {
        let (owner, name) = tree.descend(ROOT, path).unwrap_or((ROOT, path));
        let names = tree
            .children(owner, Sort::Property)
            .filter(|&id| is_parameter(tree[id].class))
            .map(|id| tree[id].name);
        let hint = mistake::hint(name, names.chain(OF_DIRECTORS.into_iter().filter(|_| owner == ROOT)));
        Problem::at(0, format!("cannot set `{path}`, which is no parameter; {hint}"))
    })?;
    tree.set(owner, name, value)
}

impl Translation<'_> {
    /// The keys of `[model]`, but for its mapping.
    pub fn settings(&mut self, (director, sort): (Id, Director)) -> Checked<Vec<(&'static str, Known)>> {
        if let Some(known) = self.scope.setting(ROOT, "enableBackwardTypeInference")? {
            let line = known.line.unwrap_or(0);
            if self.scope.fix(known) != false.into() {
                return Err(Problem::at(line, "backward type inference is not supported by tryst"));
            }
        }
        let mut settings = vec![("name", Known::of(self.tree[ROOT].name))];
        let clock = self.tree.property(director, "localClock").unwrap_or(director);
        let mut wanted = vec![
            ("stop_time", director, "stopTime"),
            ("resolution", director, "timeResolution"),
            ("resolution", clock, "globalTimeResolution"),
        ];
        if sort == Director::Metro {
            settings.extend([("director", Known::of("metro2")), ("matching", Known::of("ptolemy"))]);
            wanted.extend([
                ("iterations", director, "iterations"),
                ("print_trace", director, "printTrace"),
                ("print_debug", director, "printDebug"),
            ]);
        }
        for (key, owner, name) in wanted {
            let Some(known) = self.scope.setting(owner, name)? else { continue };
            if let Some(text) = known.value.as_str() {
                return Err(Problem::at(
                    known.line.unwrap_or(0),
                    format!("`{name}` cannot be the text `{text:.40}`"),
                ));
            }
            let is_unlimited = key == "stop_time"
                && known.value.as_float().is_some_and(|time| time <= 0.0 || time.is_infinite());
            if is_unlimited {
                self.scope.fix(known);
            } else if settings.iter().all(|(taken, _)| *taken != key) {
                settings.push((key, known));
            }
        }
        Ok(settings)
    }

    /// A Sleep passes model time in tryst, and none in Ptolemy II, so `time` would differ.
    pub fn check_time(&mut self, graphs: &[Graph]) {
        let nodes = graphs.iter().flat_map(|graph| &graph.nodes);
        if !nodes.clone().any(|node| node.is("sleep")) {
            return;
        }
        for node in nodes {
            if node.formula.as_ref().is_some_and(|(formula, _)| formula.names().contains(&("time", false))) {
                self.problems.note(node.line, "`time` in a model with a Sleep is not supported by tryst");
            }
        }
    }

    /// Notes the parameters of a director that would give it a time of its own.
    pub fn check_clock(&mut self, (director, sort): (Id, Director)) -> Checked<()> {
        let clock = self.tree.property(director, "localClock").unwrap_or(director);
        let stop = Some((director, "stopTime", f64::INFINITY)).filter(|_| sort.is_dataflow());
        for (owner, name, usual) in
            [(director, "startTime", 0.0), (director, "period", 0.0), (clock, "clockRate", 1.0)]
                .into_iter()
                .chain(stop)
        {
            let Some(known) = self.scope.setting(owner, name)? else { continue };
            let line = known.line.unwrap_or(0);
            if self.scope.fix(known).as_float() != Some(usual) {
                self.problems
                    .note(line, format!("here `{name}` is supported only as {}", Value::Float(usual)));
            }
        }
        Ok(())
    }
}
