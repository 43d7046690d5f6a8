//! Finds how many channels each group of relations carries: what the file declares, or else what Ptolemy II
//! would infer.

use rustc_hash::FxHashMap;

use super::{Connections, DisjointSets, LinkedPort, Links, MOST_CHANNELS};
use crate::moml::problems::{Checked, Problem, Problems};
use crate::moml::read::tree::{ElementId, ElementKind, Tree};
use crate::moml::resolve::entities::{Category, Entities};
use crate::moml::resolve::parameters::Parameters;

/// How many rounds of passing widths through the ports of composites are tried.
const MOST_ROUNDS: usize = 256;
/// Widths are cut to this, which is still refused as too wide but cannot overflow a sum.
const TOO_WIDE: usize = MOST_CHANNELS + 1;

/// The width of each group, by the relation that represents it.
pub type Widths = FxHashMap<ElementId, usize>;

/// The widths that the file gives. A negative width, which is what `Auto` comes to, is left to be inferred.
pub(super) fn declared(
    tree: &Tree,
    entities: &Entities,
    groups: &mut DisjointSets,
    parameters: &mut Parameters,
    problems: &mut Problems,
) -> Widths {
    let mut widths = Widths::default();
    for relation in
        entities.composites().flat_map(|composite| tree.children(composite, ElementKind::Relation))
    {
        let group = groups.representative(relation);
        let Some(width) = problems.ok_or_note(parameters.optional(relation, "width")).flatten() else {
            if tree.has_old_widths() {
                widths.entry(group).or_insert(1);
            }
            continue;
        };
        match parameters.fold(width).as_int() {
            Some(0) if tree.has_old_widths() && is_written_as_zero(tree, relation) => {}
            Some(width @ 0..) => {
                widths.insert(group, (width as usize).min(TOO_WIDE));
            }
            Some(_) => {}
            None => {
                problems.note(tree[relation].line, "a relation's `width` must be a whole number, or `Auto`")
            }
        }
    }
    widths
}

/// Ptolemy II upgrades an old file by its text. So only a literal `0` means "infer", and not an expression
/// that comes to 0.
fn is_written_as_zero(tree: &Tree, relation: ElementId) -> bool {
    tree.property(relation, "width").is_some_and(|width| tree[width].value == Some("0"))
}

/// Gives every other linked group a width.
///
/// A group at a single port is 1 wide, and a composite's multiport is as wide inside as outside. A group that
/// those rules leave open is 1 wide if it joins two ports or more, and otherwise 0.
pub fn infer(widths: &mut Widths, connections: &Connections, entities: &Entities) -> Checked<()> {
    let mut link_counts = FxHashMap::<ElementId, usize>::default();
    // The multiports of composites that still have a group of unknown width.
    let mut open_ports = Vec::new();
    for (&entity, ports) in &connections.ports {
        for port in ports.values() {
            for group in port.relations() {
                *link_counts.entry(group).or_default() += 1;
                if !port.is_multiport {
                    widths.entry(group).or_insert(1);
                }
            }
            if port.is_multiport && matches!(entities.category(entity), Category::Composite(_)) {
                open_ports.push(port);
            }
        }
    }
    let default_width = |group: ElementId| usize::from(link_counts[&group] > 1);

    for _ in 0..MOST_ROUNDS {
        let known_before = widths.len();
        open_ports.retain(|port| !balance(port, widths));
        if widths.len() > known_before {
            continue;
        }
        let guessed = groups_to_guess(&open_ports, widths);
        if guessed.is_empty() {
            for &group in link_counts.keys() {
                widths.entry(group).or_insert(default_width(group));
            }
            return Ok(());
        }
        widths.extend(guessed.into_iter().map(|group| (group, default_width(group))));
    }
    let line = open_ports.first().map_or(1, |port| port.line);
    Err(Problem::at(line, "tryst cannot infer this relation's width; give it one"))
}

/// If a composite's port has one group of unknown width, gives it the width that makes the two sides equal.
/// Returns whether all the port's widths are now known.
fn balance(port: &LinkedPort, widths: &mut Widths) -> bool {
    let known_sum =
        |links: &Links| links.iter().flatten().filter_map(|group| widths.get(group)).sum::<usize>();
    let sides = [&port.outside_links, &port.inside_links];
    let [outside, inside] = sides.map(|links| unknown(links, widths).take(2).collect::<Vec<_>>());
    let (group, own_side, other_side) = match (&outside[..], &inside[..]) {
        ([], []) => return true,
        (&[group], []) => (group, &port.outside_links, &port.inside_links),
        ([], &[group]) => (group, &port.inside_links, &port.outside_links),
        _ => return false,
    };
    let width = known_sum(other_side).saturating_sub(known_sum(own_side));
    widths.insert(group, width.min(TOO_WIDE));
    true
}

/// The groups to give their default width when [`balance`] can find no more.
fn groups_to_guess(open_ports: &[&LinkedPort], widths: &Widths) -> Vec<ElementId> {
    // A side with several unknown groups goes first, so that a single group on the other side can take their
    // sum.
    let sides = open_ports.iter().flat_map(|port| [&port.outside_links, &port.inside_links]);
    let ambiguous_sides = sides.filter(|links| unknown(links, widths).count() > 1);
    let groups: Vec<_> = ambiguous_sides.flat_map(|links| unknown(links, widths)).collect();
    if !groups.is_empty() {
        return groups;
    }
    open_ports.iter().flat_map(|port| unknown(&port.outside_links, widths)).collect()
}

/// The groups on one side of a port whose widths are not known yet.
fn unknown(links: &Links, widths: &Widths) -> impl Iterator<Item = ElementId> {
    links.iter().flatten().copied().filter(|group| !widths.contains_key(group))
}
