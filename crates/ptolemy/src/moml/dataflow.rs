//! A composite under an SDF or SR director: how often each actor fires in one firing of the whole. The actors stay
//! processes. Those that need no input are triggered just so often, and the rest follow from them.

use std::collections::{BTreeMap, BTreeSet};

use tryst_common::model::TICK;

use super::absence;
use super::actors::Translation;
use super::classes::{Director, SAMPLE_DELAY};
use super::graph::{Body, Graph, Names, Node, Terminal};
use super::problems::{Checked, Problem};

const MOST_REPETITIONS: u64 = 1_000_000;
/// For trying a schedule out, in channels looked at.
const MOST_STEPS: usize = 50_000_000;

/// A neighbour, what an actor moves to or from it in a firing, and what the neighbour does.
type Ratio = (usize, u64, u64);

impl Translation<'_> {
    pub fn schedule(&mut self, graph: &mut Graph, outer: Director) -> Checked<()> {
        let ((director, sort), line) = (graph.director, self.tree[graph.director.0].line);
        check_members(graph)?;
        drop_unread_absents(graph);
        let stops_at_once = turn_stops_into_outputs(graph);
        let mut whole = |name| {
            Ok(self
                .scope
                .setting(director, name)?
                .and_then(|known| u64::try_from(self.scope.fix(known).as_int()?).ok())
                .filter(|&count| count > 0))
        };
        let (iterations, factor) = (whole("iterations")?, whole("vectorizationFactor")?.unwrap_or(1));
        let terminals = graph.nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs));
        if let Some(port) = terminals.filter(|_| sort == Director::Sr).find(|port| port.rate != 1) {
            return Err(Problem::at(
                port.line,
                "under an SR director, a port that moves several values in a firing is not supported by tryst",
            ));
        }
        let edges = edges(graph)?;
        let repetitions = repetitions(graph, &edges, factor).ok_or_else(|| {
            Problem::at(line, format!("the rates under this director do not balance, or need over {MOST_REPETITIONS} firings of an actor"))
        })?;
        let (own, ports) = repetitions.split_at(graph.nodes.len());
        let end = match sort {
            Director::Sr => absence::mark(graph)?.filter(|_| outer.has_rendezvous()),
            _ => lifetime(graph, own)?,
        };
        graph.firings = [end, iterations, stops_at_once.then_some(1)].into_iter().flatten().min();
        let initial: Vec<_> = graph.nodes.iter().map(|node| self.initial_count(node)).collect();
        check_loops(graph, &edges, &repetitions, &initial)?;
        let Node { inputs, outputs, .. } = &mut graph.nodes[0];
        inputs.iter_mut().chain(outputs).zip(ports).for_each(|(port, &rate)| port.rate = rate);
        self.send_initial_values_early(graph, &initial);
        self.check_declared_rates(graph, &initial)?;
        let tick = self.nets.add();
        graph.nodes[0].outputs.push(Terminal::single(TICK, tick));
        let mut triggers = BTreeMap::from([(1, tick)]);
        for (position, &count) in own.iter().enumerate().skip(1) {
            let node = &graph.nodes[position];
            let is_fed = |port: Option<&str>| {
                node.inputs
                    .iter()
                    .any(|input| !input.lanes.is_empty() && port.is_none_or(|port| input.port == port))
            };
            let needs_ticks = match node.body {
                Body::Script(_) | Body::Kind("expression") => !is_fed(None),
                Body::Kind("ramp" | "const" | "sequence" | "uniform" | "absent") => !is_fed(Some("trigger")),
                _ => node.is("sample_delay"),
            };
            if needs_ticks {
                let trigger = *triggers.entry(count).or_insert_with(|| {
                    let repeated = self.nets.add();
                    graph
                        .assist(0, &format!("ticks-{count}"), "repeat", [Some(tick), Some(repeated)])
                        .set("times", count as i64);
                    repeated
                });
                graph.nodes[position].inputs.push(Terminal::single("trigger", trigger));
            }
        }
        Ok(())
    }

    /// How many values a node sends before it needs one.
    fn initial_count(&mut self, node: &Node) -> u64 {
        match node.param("initial").filter(|_| node.is_of(SAMPLE_DELAY)) {
            Some(known) => {
                // An array that is written out keeps its length, whatever parameters are in it.
                if known.lua.as_ref().is_some_and(|lua| !lua.starts_with('{')) {
                    self.scope.fix(known.clone());
                }
                known.value.as_table().map_or(1, |list| list.list().len() as u64)
            }
            None => node.is("sample_delay").into(),
        }
    }

    /// A SampleDelay that is linked to an output sends its initial values out before the first firing. Inside they come
    /// in step with the ticks, so the output gets a copy of the delay that waits for none.
    fn send_initial_values_early(&mut self, graph: &mut Graph, initial: &[u64]) {
        let senders = graph.senders();
        for output in 0..graph.nodes[0].inputs.len() {
            let Terminal { port, lanes, .. } = &graph.nodes[0].inputs[output];
            let Some(&(sender, ..)) = lanes.first().and_then(|net| senders.get(net)?.first()) else {
                continue;
            };
            if !graph.nodes[sender].is_of(SAMPLE_DELAY) || graph.until.contains(port) {
                continue;
            }
            graph.initial.push((port.clone(), initial[sender]));
            let (mut copy, net) = (graph.nodes[sender].clone(), self.nets.add());
            copy.name = graph.names.like(&format!("{}-early", copy.name));
            (copy.entity, copy.outputs[0].lanes) = (None, vec![net]);
            graph.nodes[0].inputs[output].lanes = vec![net];
            graph.nodes.push(copy);
        }
    }

    /// Ptolemy II schedules by the rates that a file declares, even where its actors move other numbers of values.
    fn check_declared_rates(&mut self, graph: &Graph, initial: &[u64]) -> Checked<()> {
        for (position, (node, &initial)) in graph.nodes.iter().zip(initial).enumerate() {
            for (port, is_input) in node.terminals().filter(|_| !node.is_script()) {
                let is_computed =
                    node.class.is_some_and(|class| class.rates.contains_key(&port.ptolemy_name));
                let Some(element) = port.element.filter(|_| !is_computed) else { continue };
                let early =
                    graph.initial.iter().find(|(name, _)| *name == port.port).map_or(0, |early| early.1);
                let (name, initial) = match (position, is_input) {
                    (0, true) => ("tokenProductionRate", early),
                    (0, false) | (_, true) => ("tokenConsumptionRate", 0),
                    (_, false) => ("tokenProductionRate", if node.is_of(SAMPLE_DELAY) { initial } else { 0 }),
                };
                for (name, own) in
                    [(name, port.rate), ("tokenInitProduction", initial), ("tokenInitConsumption", 0)]
                {
                    let Some(declared) = self.scope.setting(element, name)? else { continue };
                    let line = declared.line.unwrap_or(port.line);
                    if self.scope.fix(declared).as_int() != Some(own as i64) {
                        return Err(Problem::at(
                            line,
                            format!("here `{name}` is supported by tryst only as {own}"),
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}

fn check_members(graph: &Graph) -> Checked<()> {
    for node in &graph.nodes {
        let has_init = node.is("ramp")
            && node.inputs.iter().any(|input| input.port == "init" && !input.lanes.is_empty());
        let lacking = if has_init {
            "a Ramp's port `init` under an SDF or SR director"
        } else if node.is_of(SAMPLE_DELAY) && graph.director.1 == Director::Sr {
            "a SampleDelay under an SR director"
        } else {
            continue;
        };
        return Err(Problem::at(node.line, format!("{lacking} is not supported by tryst")));
    }
    Ok(())
}

/// An output that only an Absent feeds needs no channel. Under SDF nothing else may read one.
fn drop_unread_absents(graph: &mut Graph) {
    let (receivers, is_sr) = (graph.receivers(), graph.director.1 == Director::Sr);
    graph.nodes.retain(|node| {
        let mut places =
            node.outputs.iter().flat_map(|port| &port.lanes).filter_map(|net| receivers.get(net)).flatten();
        !node.is("absent") || is_sr && places.any(|place| place.0 > 0)
    });
}

/// A Stop finishes only its composite, after the firing. Says whether one has no input, and so stops the first firing.
fn turn_stops_into_outputs(graph: &mut Graph) -> bool {
    let mut names = Names::default();
    for (port, _) in graph.nodes[0].terminals() {
        names.like(&port.port);
    }
    let stops: Vec<_> = graph.nodes.extract_if(.., |node| node.is("stop")).collect();
    for stop in &stops {
        for &net in &stop.inputs[0].lanes {
            let port = names.like("stop");
            graph.nodes[0].inputs.push(Terminal { line: stop.line, ..Terminal::single(&port, net) });
            graph.until.push(port);
        }
    }
    stops.iter().any(|stop| stop.inputs[0].lanes.is_empty())
}

/// Under SDF, the composite finishes with the firing in which an actor does.
fn lifetime(graph: &mut Graph, repetitions: &[u64]) -> Checked<Option<u64>> {
    let ends =
        graph.nodes.iter().zip(repetitions).filter_map(|(node, &count)| Some(node.lifetime?.div_ceil(count)));
    let Some(last) = ends.min() else { return Ok(None) };
    for (node, &count) in graph.nodes.iter_mut().zip(repetitions) {
        if node.lifetime.is_none_or(|lifetime| lifetime / count >= last) {
            continue;
        } else if !node.is("ramp") {
            let problem = "finishes in the middle of its composite's firing, which is not supported by tryst";
            return Err(Problem::at(node.line, format!("`{}` {problem}", node.name)));
        }
        // A Ramp goes past its limit, to the end of that firing.
        node.params.retain(|(name, _)| name != "limit");
    }
    Ok(Some(last))
}

/// Each channel as its sender with what it sends in a firing, and its receiver with what it takes. A port of the
/// boundary counts as an actor after the nodes, which fires once for each value.
fn edges(graph: &Graph) -> Checked<Vec<[(usize, u64); 2]>> {
    let (senders, count, mut edges) = (graph.senders(), graph.nodes.len(), Vec::new());
    for (position, node) in graph.nodes.iter().enumerate() {
        for (terminal, input) in node.inputs.iter().enumerate() {
            for net in &input.lanes {
                let sender = match senders.get(net).map(|places| places[0]) {
                    Some((0, port, _)) => (count + graph.nodes[0].inputs.len() + port, 1),
                    Some((node, port, _)) => (node, graph.nodes[node].outputs[port].rate),
                    None if position == 0 => continue,
                    None => {
                        return Err(Problem::at(
                            input.line,
                            "nothing sends to this input, which is not supported by tryst",
                        ));
                    }
                };
                edges.push([
                    sender,
                    if position == 0 { (count + terminal, 1) } else { (position, input.rate) },
                ]);
            }
        }
    }
    Ok(edges)
}

/// Tries one firing of the whole, with the `initial` values of each node on its channels.
fn check_loops(
    graph: &Graph,
    edges: &[[(usize, u64); 2]],
    repetitions: &[u64],
    initial: &[u64],
) -> Checked<()> {
    let (mut inward, mut outward) =
        (vec![Vec::new(); repetitions.len()], vec![Vec::new(); repetitions.len()]);
    let mut held = Vec::new();
    for (edge, &[(from, sent), (to, taken)]) in edges.iter().enumerate() {
        outward[from].push((edge, sent, to));
        inward[to].push((edge, taken));
        held.push(initial.get(from).copied().unwrap_or(0));
    }
    let (mut left, mut untried, mut steps) =
        (repetitions.to_vec(), BTreeSet::from_iter(0..repetitions.len()), 0);
    while let Some(node) = untried.pop_first() {
        steps += inward[node].len() + outward[node].len();
        if steps > MOST_STEPS {
            return Err(Problem::at(graph.nodes[0].line, "so long a schedule is not supported by tryst"));
        }
        let firings = inward[node].iter().map(|&(edge, taken)| held[edge] / taken).fold(left[node], u64::min);
        left[node] -= firings;
        inward[node].iter().for_each(|&(edge, taken)| held[edge] -= firings * taken);
        for &(edge, sent, next) in outward[node].iter().filter(|_| firings > 0) {
            held[edge] = held[edge].saturating_add(firings * sent);
            untried.insert(next);
        }
    }
    let Some((stuck, _)) = graph.nodes.iter().zip(left).find(|(_, left)| *left > 0) else { return Ok(()) };
    let delay = if graph.director.1 == Director::Sr { "NonStrictDelay" } else { "SampleDelay" };
    let problem =
        "waits on a loop that has no delay, or too few initial values, which is not supported by tryst";
    Err(Problem::at(stuck.line, format!("`{}` {problem}; put a {delay} in it", stuck.name)))
}

fn divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { divisor(b, a % b) }
}

/// The least numbers of firings that leave every channel as it was, times a factor.
fn repetitions(graph: &Graph, edges: &[[(usize, u64); 2]], factor: u64) -> Option<Vec<u64>> {
    let count = graph.nodes.len() + graph.nodes[0].inputs.len() + graph.nodes[0].outputs.len();
    let (mut neighbours, mut firings) = (vec![Vec::<Ratio>::new(); count], vec![0u64; count]);
    for &[(from, sent), (to, taken)] in edges {
        neighbours[from].push((to, sent, taken));
        neighbours[to].push((from, taken, sent));
    }
    let bounded = |firings: Option<u64>| firings.filter(|&firings| firings <= MOST_REPETITIONS);
    for seed in 0..count {
        if firings[seed] > 0 {
            continue;
        }
        let (mut reached, mut next) = (vec![seed], 0);
        firings[seed] = 1;
        while let Some(&node) = reached.get(next) {
            for &(other, own_rate, rate) in &neighbours[node] {
                let moved = firings[node].checked_mul(own_rate)?;
                if firings[other] == 0 {
                    let scale = rate / divisor(moved, rate);
                    for &known in reached.iter().take(if scale > 1 { count } else { 0 }) {
                        firings[known] = bounded(firings[known].checked_mul(scale))?;
                    }
                    firings[other] = bounded(Some(moved / divisor(moved, rate)))?;
                    reached.push(other);
                } else if firings[other].checked_mul(rate)? != moved {
                    return None;
                }
            }
            next += 1;
        }
    }
    firings.into_iter().map(|own| bounded(own.checked_mul(factor))).collect()
}
