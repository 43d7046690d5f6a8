//! What a rung costs as nodes grow many, counted on a network in which every message takes one hop.

use tryst::{Interrupt, Loader};
use tryst_common::encoding::encode;
use tryst_common::wire::{Address, Message};
use tryst_coordinator::Placement;
use tryst_node::Node;
use tryst_runtime::model::ModelInternals;

use crate::support::{assert_has, project, wires};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Costs {
    hops: usize,
    messages: usize,
    /// The messages that the coordinator sends or receives.
    central: usize,
    central_bytes: usize,
}

fn count(toml: &str, nodes: u32, steps: u32) -> Costs {
    let model = Loader::text(format!("params = {{ n = {nodes}, steps = {steps} }}\n{toml}")).load().unwrap();
    let setup = model.place(Placement::RoundRobin, nodes);
    let node =
        |id| Node::new(id, &setup.share(id), model.kinds(), Interrupt::default(), model.script_memory());
    let mut nodes: Vec<_> = (0..nodes).map(|id| node(id).unwrap()).collect();
    let (mut director, mut costs) = (model.director(&setup), Costs::default());
    while !director.is_over() {
        let orders = std::iter::from_fn(|| director.poll_message());
        let mut travelling: Vec<(_, _, Message)> =
            orders.map(|(to, order)| (Address::Coordinator, Address::Node(to), order)).collect();
        for (id, node) in (0..).zip(&mut nodes) {
            while node.has_work() {
                node.work(usize::MAX);
            }
            let sent = std::iter::from_fn(|| node.poll_message());
            travelling.extend(sent.map(|(to, message)| (Address::Node(id), to, message)));
        }
        assert!(!travelling.is_empty(), "quiescence was never declared");
        (costs.hops, costs.messages) = (costs.hops + 1, costs.messages + travelling.len());
        for (from, to, message) in travelling {
            if [from, to].contains(&Address::Coordinator) {
                let mut frame = Vec::new();
                encode(Default::default(), from, &message, &mut frame).unwrap();
                (costs.central, costs.central_bytes) = (costs.central + 1, costs.central_bytes + frame.len());
            }
            match to {
                Address::Coordinator => director.handle(from, message, &mut ()).unwrap(),
                Address::Node(id) => nodes[id as usize].handle(from, message),
            }
        }
    }
    assert_eq!(director.finish(&mut ()).unwrap().error, None);
    costs
}

/// The difference of two runs leaves out the start and the end.
fn for_each_step(toml: &str, nodes: u32) -> Costs {
    let [short, long] = [1, 3].map(|steps| count(toml, nodes, steps));
    let step = |figure: fn(Costs) -> usize| (figure(long) - figure(short)) / 2;
    Costs {
        hops: step(|costs| costs.hops),
        messages: step(|costs| costs.messages),
        central: step(|costs| costs.central),
        central_bytes: step(|costs| costs.central_bytes),
    }
}

/// An actor on each node, in a ring of channels that are of this sort.
fn ring(sort: &str, step: &str) -> String {
    let actors = format!("[actors.a]\ncount = 'n'\ncode = '''for _ = 1, params.steps do {step} end'''");
    format!("model.resolution = 1\n{actors}{}", wires(&format!("a[i].out a[(i+1)%n].in each='n' {sort}")))
}

#[test]
fn a_rungs_costs_are_those_in_the_manual() {
    let page = std::fs::read_to_string(project("docs/performance.md")).unwrap();
    let rungs = [
        ring("", "delay(1)"),
        ring("", "wait_for_deadlock()"),
        ring("", "propose('tick')"),
        ring("capacity=inf", "if _ == 1 then send('out') end choose{{send = 'out'}}"),
        ring("latency=1", "send('out') recv('in')"),
    ];
    let mut table = String::new();
    for nodes in [2, 4, 16, 64, 256, 1024] {
        let costs = rungs.each_ref().map(|toml| for_each_step(toml, nodes));
        assert!(costs.iter().all(|costs| costs.central <= 8 && costs.hops <= 4 + nodes.ilog2() as usize));
        let cells = costs.map(|costs| format!("{} / {}", costs.messages, costs.hops)).join(" | ");
        let [advance, settle, _, round, window] = costs.map(|costs| costs.central_bytes);
        assert!(
            [advance, settle, round, window].iter().all(|&bytes| bytes <= 100 * (3 + nodes.ilog2() as usize))
        );
        table += &format!("| {nodes} | {cells} | {advance} / {window} |\n");
    }
    assert!(page.contains(&table), "the table is now:\n{table}");
    assert_has(&page, "| nodes | advance | settle | iteration | round | window |");
}

#[test]
fn a_node_with_the_only_work_runs_on_without_asking() {
    let toml = ring("", "if index == 0 then delay(1) wait_for_deadlock() end");
    assert_eq!(count(&toml, 3, 1000).messages, count(&toml, 3, 1).messages);
}

#[test]
fn a_buffer_streams_without_a_round_trip_for_each_value() {
    let toml = ring("capacity=100", "if index == 0 then send('out') else recv('in') end");
    let (few, many) = (count(&toml, 2, 100), count(&toml, 2, 1100));
    assert!(many.hops - few.hops <= 2 * 10, "{few:?} {many:?}");
}
