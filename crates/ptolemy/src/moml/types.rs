//! Resolves the types of ports as Ptolemy II does: each is the least that holds all that can reach it. The actors are
//! then told what to convert their inputs to.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::value::Value;

use super::actors::Translation;
use super::graph::{Body, Graph, Node, Terminal};
use super::nets::Net;
use crate::expression::{Expression, Type};

/// The types that a value is converted to, one after another.
type Conversions = Vec<Type>;

#[derive(Default)]
struct Channels {
    /// The type of each net's sender.
    carried: FxHashMap<Net, Type>,
    /// The nets that are declared as long, although their senders send ints.
    of_ints: FxHashSet<Net>,
    /// A merge, a buffer or a composite's port passes values on as they are. Whoever takes them next converts for it.
    owed: FxHashMap<Net, Conversions>,
}

impl Translation<'_> {
    pub fn resolve_types(&mut self, graphs: &mut [Graph]) {
        let mut crossings = std::mem::take(&mut self.crossings);
        let actors = graphs.iter_mut().flat_map(|graph| &mut graph.nodes);
        let actors = actors.filter(|node| matches!(node.body, Body::Kind(_) | Body::Script(_)));
        let (mut nodes, mut channels) =
            (actors.chain(&mut crossings).collect::<Vec<_>>(), Channels::default());
        settle(&mut nodes, |node| channels.widen(node));
        for node in nodes.iter().filter(|node| !node.is_script()) {
            for (port, is_input) in node.terminals() {
                if let Err(problem) = channels.check(node, port, is_input) {
                    let owner = self.tree.path(node.entity.unwrap_or_default());
                    self.problems.note(port.line, format!("`{owner}.{}`: {problem:#}", port.ptolemy_name));
                }
            }
            channels.note_ints(node);
        }
        if !self.problems.is_empty() {
            return;
        }
        settle(&mut nodes, |node| channels.defer(node));
        for node in nodes {
            if node.passes_values() && !channels.can_defer(node) {
                let owner = self.tree.path(node.entity.unwrap_or_default());
                self.problems.note(
                    node.inputs[0].line,
                    format!(
                        "channels that convert in different steps to `{}` are not supported by tryst at `{owner}`; \
                         give them one type",
                        node.inputs[0].resolved
                    ),
                );
            } else if self.takes_types(node) {
                channels.instruct(node);
            }
        }
    }

    fn takes_types(&self, node: &Node) -> bool {
        let Body::Kind(kind) = node.body else { return false };
        let params = self.kinds.get(kind).ok().and_then(|kind| kind.interface().params.as_ref());
        kind != "discard" && params.is_some_and(|params| params.iter().any(|param| param == "types"))
    }
}

/// Updates each node until none changes. After a change, the readers of its outputs are updated again.
fn settle(nodes: &mut [&mut Node], mut update: impl FnMut(&mut Node) -> bool) {
    let mut readers = FxHashMap::<Net, Vec<usize>>::default();
    for (position, node) in nodes.iter().enumerate() {
        for &net in node.inputs.iter().flat_map(|input| &input.lanes) {
            readers.entry(net).or_default().push(position);
        }
    }
    let (mut queue, mut is_queued) = (VecDeque::from_iter(0..nodes.len()), vec![true; nodes.len()]);
    while let Some(position) = queue.pop_front() {
        is_queued[position] = false;
        if !update(nodes[position]) {
            continue;
        }
        let nets = nodes[position].outputs.iter().flat_map(|output| &output.lanes);
        for &next in nets.filter_map(|net| readers.get(net)).flatten().chain([&position]) {
            if !std::mem::replace(&mut is_queued[next], true) {
                queue.push_back(next);
            }
        }
    }
}

/// What the class's rules ask of a port, from the types that the actor's ports have so far.
fn least_by_class(node: &Node, port: &Terminal, is_input: bool) -> Result<Type> {
    let port_type = |name: &str| {
        node.terminals().find(|(port, _)| port.ptolemy_name == name).map(|(port, _)| port.resolved.clone())
    };
    match (node.class.and_then(|class| class.at_least.get(&port.ptolemy_name)), &node.formula) {
        (Some(terms), _) => {
            let type_of = |name: &str| {
                let given = node.parameter_types.iter().find(|(known, _)| known == name).map(|(_, ty)| ty);
                Some(port_type(name).unwrap_or_default().join(given.unwrap_or(&Type::Unknown)))
            };
            let terms = terms.iter().map(|term| Expression::parse(term)?.infer(&type_of));
            // An input's rules only pass a type backward, where there is one.
            let terms = terms.filter(|term| term.is_ok() || !is_input);
            Ok(Type::common(&terms.collect::<Result<Vec<_>>>()?))
        }
        _ if is_input => Ok(Type::Unknown),
        _ if node.is_script() => Ok(Type::Any),
        (None, Some((expression, values))) => expression.infer(&|name| {
            let input = node.inputs.iter().find(|input| input.port == name);
            let given = values.iter().find(|(known, _)| known == name);
            match name {
                "time" => Some(Type::Double),
                "iteration" => Some(Type::Int),
                _ => input.map(|input| input.resolved.clone()).or(given.map(|(_, known)| known.ty.clone())),
            }
        }),
        _ if port.is_fixed => Ok(Type::Unknown),
        _ => {
            Ok(Type::common(node.inputs.iter().filter(|input| !input.is_fixed).map(|input| &input.resolved)))
        }
    }
}

/// Whether converting to it can change a value.
fn changes_values(target: &Type) -> bool {
    !matches!(target, Type::Unknown | Type::Boolean | Type::Int | Type::Scalar | Type::General | Type::Any)
}

impl Channels {
    fn least(&self, node: &Node, port: &Terminal, is_input: bool) -> Result<Type> {
        let arriving = port.lanes.iter().filter(|_| is_input).filter_map(|net| self.carried.get(net));
        least_by_class(node, port, is_input)?.join(&Type::common(arriving)).bounded()
    }

    /// Says whether a type grew. An error may pass as other types grow, so [`Self::check`] reports it.
    fn widen(&mut self, node: &mut Node) -> bool {
        let mut has_grown = false;
        for position in 0..node.inputs.len() + node.outputs.len() {
            let output = position.checked_sub(node.inputs.len());
            let port = output.map_or_else(|| &node.inputs[position], |output| &node.outputs[output]);
            let least = || port.resolved.join(&self.least(node, port, output.is_none()).unwrap_or_default());
            let wider = port.declared.clone().unwrap_or_else(least);
            if wider == port.resolved {
                continue;
            }
            has_grown = true;
            match output {
                None => node.inputs[position].resolved = wider,
                Some(output) => {
                    self.carried.extend(port.lanes.iter().map(|&net| (net, wider.clone())));
                    node.outputs[output].resolved = wider;
                }
            }
        }
        has_grown
    }

    fn check(&self, node: &Node, port: &Terminal, is_input: bool) -> Result<()> {
        let (least, resolved) = (self.least(node, port, is_input)?, &port.resolved);
        ensure!(
            port.declared.is_none() || least.converts_to(resolved),
            "its type is {resolved}, and {least} does not convert to that"
        );
        // Once they are mixed, nothing tells a small long from an int.
        let has_long = |ty: &Type| ty.has(&Type::Long);
        let mut inputs = node.inputs.iter().filter(|input| !input.is_fixed).flat_map(|input| &input.lanes);
        let loses_longs = !is_input
            && resolved.is_mixed()
            && !port.lanes.is_empty()
            && !node.passes_values()
            && (has_long(&least) || inputs.any(|net| self.carried.get(net).is_some_and(has_long)));
        ensure!(!loses_longs, "longs in a port of the type {resolved} are not supported by tryst");
        Ok(())
    }

    /// An output does not convert what it sends, but a Ramp counts in its output's type.
    fn note_ints(&mut self, node: &Node) {
        for output in
            node.outputs.iter().filter(|output| output.resolved.has(&Type::Long) && !node.is("ramp"))
        {
            if least_by_class(node, output, false).is_ok_and(|sent| !sent.has(&Type::Long)) {
                self.of_ints.extend(&output.lanes);
            }
        }
    }

    fn conversions(&self, node: &Node, input: &Terminal, net: Option<&Net>) -> Conversions {
        let carried = net.and_then(|net| self.carried.get(net)).unwrap_or(&Type::Unknown);
        let converts = !node.class.is_some_and(|class| class.takes_unconverted);
        let target = if converts { input.resolved.clone() } else { Type::General };
        if *carried == Type::Any && !changes_values(&target) {
            return vec![Type::Any];
        }
        // Only text and mixed types show which steps a value took on its way.
        let shows_steps = target.is_mixed() || target.has(&Type::String);
        let has_longs = carried.has(&Type::Long) && net.is_some_and(|net| !self.of_ints.contains(net));
        let owed = net.and_then(|net| self.owed.get(net)).cloned();
        let earlier = owed.or_else(|| has_longs.then(|| vec![carried.clone()]));
        let mut conversions = earlier.filter(|_| shows_steps).unwrap_or_default();
        conversions.push(target);
        conversions.dedup();
        conversions
    }

    /// What each channel of an actor that passes values on should have been converted to.
    fn debts(&self, node: &Node) -> Vec<Conversions> {
        let input = &node.inputs[0];
        let debt =
            |net| self.conversions(node, input, Some(net)).into_iter().filter(changes_values).collect();
        input.lanes.iter().map(debt).collect()
    }

    /// Says whether its outputs now owe more.
    fn defer(&mut self, node: &mut Node) -> bool {
        let debts = if node.passes_values() { self.debts(node) } else { Vec::new() };
        let debt = debts.into_iter().max_by_key(Vec::len).unwrap_or_default();
        let mut has_grown = false;
        for &net in node.outputs.iter().flat_map(|output| &output.lanes) {
            if debt.len() > self.owed.get(&net).map_or(0, Vec::len) {
                self.owed.insert(net, debt.clone());
                has_grown = true;
            }
        }
        has_grown
    }

    fn can_defer(&self, node: &Node) -> bool {
        let is_read = node.outputs.iter().any(|output| !output.lanes.is_empty());
        !is_read || self.debts(node).windows(2).all(|pair| pair[0] == pair[1])
    }

    /// Gives an actor its parameter `types`, if that makes a difference.
    fn instruct(&self, node: &mut Node) {
        let computes = node.formula.is_some() || node.class.is_some_and(|class| class.computes);
        let text = |steps: &Conversions| steps.iter().map(Type::to_string).collect::<Vec<_>>().join(" -> ");
        let mut entries = Vec::<(String, Value)>::new();
        for input in
            node.inputs.iter().filter(|input| input.ptolemy_name != "trigger" || node.formula.is_some())
        {
            let mut lanes: Vec<_> =
                input.lanes.iter().map(|net| self.conversions(node, input, Some(net))).collect();
            if lanes.windows(2).all(|pair| pair[0] == pair[1]) {
                lanes = vec![self.conversions(node, input, input.lanes.first())];
            }
            if computes && input.resolved != Type::Unknown || lanes.iter().flatten().any(changes_values) {
                let entry = if let [all] = &lanes[..] {
                    text(all).into()
                } else {
                    Value::list(lanes.iter().map(text))
                };
                entries.push((input.port.clone(), entry));
            }
        }
        if computes {
            let values = node.formula.iter().flat_map(|(_, values)| values);
            let is_unclear = |ty: &Type| ty.has(&Type::Long) || matches!(ty, Type::Array(_));
            let given = node.params.iter().chain(values).filter(|(name, known)| {
                is_unclear(&known.ty) && node.inputs.iter().all(|input| input.port != *name)
            });
            let named = given.map(|(name, known)| (name, &known.ty));
            let output = (&node.outputs[0].port, &node.outputs[0].resolved);
            entries.extend(
                [output].into_iter().chain(named).map(|(name, ty)| (name.clone(), ty.to_string().into())),
            );
        }
        if !entries.is_empty() {
            node.set("types", Value::table(entries.iter().map(|(name, entry)| (&**name, entry.clone()))));
        }
    }
}
