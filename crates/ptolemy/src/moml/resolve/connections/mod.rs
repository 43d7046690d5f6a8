//! Finds which channels of which ports are joined.
//!
//! In Ptolemy II ports are linked to relations, and relations to one another in groups. A group of width *n*
//! carries *n* channels side by side, and each of those becomes a [`Wire`]. A wire runs on through the ports
//! of composites that have no director.

mod widths;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use self::widths::Widths;
use super::entities::{Category, Entities};
use super::parameters::Parameters;
use crate::classes::{ActorClass, is_platform_contents};
use crate::moml::problems::{Checked, Problem, Problems, require};
use crate::moml::read::tree::{ElementId, ElementKind, Tree};
use tryst_formats::xml::Tag;

/// The most channels that all the ports of a model may have together.
const MOST_CHANNELS: usize = 1_000_000;
/// How far from a port's last link `insertAt` may put the next.
const FARTHEST_INSERT: usize = 256;

/// Identifies what joins one channel of a sender to all its receivers.
pub type Wire = usize;

/// A port that has at least one link.
#[derive(Default)]
pub struct LinkedPort {
    /// The line of its first link.
    pub line: u32,
    is_multiport: bool,
    outside_links: Links,
    /// Only a composite's port has links on the inside.
    inside_links: Links,
    /// The wire of each channel on the outside.
    pub outside: Vec<Wire>,
    /// The wire of each channel on the inside.
    pub inside: Vec<Wire>,
}

/// The relations on one side of a port, in order. `None` is a position that an `insertAt` has skipped.
type Links = Vec<Option<ElementId>>;

impl LinkedPort {
    /// The number of channels on its wider side.
    pub fn width(&self) -> usize {
        self.outside.len().max(self.inside.len())
    }

    /// The relations on both sides.
    fn relations(&self) -> impl Iterator<Item = ElementId> {
        self.outside_links.iter().chain(&self.inside_links).flatten().copied()
    }
}

#[derive(Default)]
pub struct Connections<'a> {
    /// The linked ports of each entity, by name.
    ports: IndexMap<ElementId, IndexMap<&'a str, LinkedPort>>,
    wire_count: usize,
}

impl<'a> Connections<'a> {
    pub fn find(
        tree: &Tree<'a>,
        entities: &Entities,
        parameters: &mut Parameters,
        problems: &mut Problems,
    ) -> Checked<Self> {
        let mut connections = Self::default();
        let mut groups = DisjointSets::default();
        for composite in entities.composites() {
            for link in &tree[composite].links {
                problems.ok_or_note(connections.add_link(tree, composite, link, &mut groups));
            }
        }
        for (&entity, ports) in &mut connections.ports {
            for (name, port) in ports {
                port.is_multiport = is_multiport(tree, entity, name);
                // From here on, one relation of each group stands for the whole group.
                for relation in port.outside_links.iter_mut().chain(&mut port.inside_links).flatten() {
                    *relation = groups.representative(*relation);
                }
            }
        }
        let mut widths = widths::declared(tree, entities, &mut groups, parameters, problems);
        widths::infer(&mut widths, &connections, entities)?;
        connections.assign_wires(&widths, tree, entities, problems)?;
        Ok(connections)
    }

    /// The linked ports of an entity, with their names.
    pub fn ports(&self, entity: ElementId) -> impl Iterator<Item = (&'a str, &LinkedPort)> {
        self.ports.get(&entity).into_iter().flatten().map(|(name, port)| (*name, port))
    }

    pub fn port(&self, entity: ElementId, name: &str) -> Option<&LinkedPort> {
        self.ports.get(&entity)?.get(name)
    }

    /// A wire that nothing is joined to yet.
    pub fn new_wire(&mut self) -> Wire {
        self.wire_count += 1;
        self.wire_count - 1
    }

    /// Reads a `<link>` of a composite, which joins either a port and a relation, or two relations.
    fn add_link(
        &mut self,
        tree: &Tree,
        composite: ElementId,
        link: &'a Tag,
        groups: &mut DisjointSets,
    ) -> Checked<()> {
        let refuse = |message: String| Problem::at(link.line, message);
        let relation = |name: &str| {
            let found = tree.child(composite, ElementKind::Relation, name);
            found.ok_or_else(|| refuse(format!("no `<relation>` here is named `{name:.80}`")))
        };
        let Some(path) = link.get("port") else {
            groups.join(relation(require(link, "relation1")?)?, relation(require(link, "relation2")?)?);
            return Ok(());
        };
        let (entity, name) = match path.split_once('.') {
            None => (composite, path),
            Some((entity, name)) => match tree.child(composite, ElementKind::Entity, entity) {
                // A Ptides platform is only a shell, whose ports are those of its contents.
                Some(entity) if !name.contains('.') => {
                    let mut inner = tree.children(entity, ElementKind::Entity);
                    (inner.find(|&inner| is_platform_contents(tree[inner].class)).unwrap_or(entity), name)
                }
                _ => return Err(refuse(format!("`{path:.80}` is not a port of an entity here"))),
            },
        };
        let ports = self.ports.entry(entity).or_default();
        let port =
            ports.entry(name).or_insert_with(|| LinkedPort { line: link.line, ..LinkedPort::default() });
        let links = if entity == composite { &mut port.inside_links } else { &mut port.outside_links };
        let position = match link
            .get("insertAt")
            .or(link.get("insertInsideAt"))
            .map(|text| text.trim().parse::<usize>())
        {
            None => links.len(),
            Some(Ok(position)) if position.abs_diff(links.len()) <= FARTHEST_INSERT => position,
            Some(_) => {
                return Err(refuse(format!(
                    "`insertAt` must be within {FARTHEST_INSERT} of the port's last link"
                )));
            }
        };
        links.resize(links.len().max(position), None);
        links.insert(position, link.get("relation").map(relation).transpose()?);
        Ok(())
    }

    /// Gives each group as many wires as it is wide, and each port the wires of its relations in order.
    fn assign_wires(
        &mut self,
        widths: &Widths,
        tree: &Tree,
        entities: &Entities,
        problems: &mut Problems,
    ) -> Checked<()> {
        let mut first_wires = FxHashMap::default();
        let mut joined_wires = DisjointSets::default();
        let mut channel_count = 0;
        for (&entity, ports) in &mut self.ports {
            for (name, port) in ports {
                channel_count += port.relations().map(|group| widths[&group]).sum::<usize>();
                if channel_count > MOST_CHANNELS {
                    let problem = format!("a model's ports may have at most {MOST_CHANNELS} channels");
                    return Err(Problem::at(port.line, problem));
                }
                let mut wires_of = |group: &ElementId| {
                    let first = *first_wires.entry(*group).or_insert(self.wire_count);
                    self.wire_count = self.wire_count.max(first + widths[group]);
                    first..first + widths[group]
                };
                port.outside = port.outside_links.iter().flatten().flat_map(&mut wires_of).collect();
                port.inside = port.inside_links.iter().flatten().flat_map(&mut wires_of).collect();
                // An actor reads only the first channel of a wide relation at a single port.
                let is_interpreted = || tree.outward(entity).any(|outer| entities.is_interpreted(outer));
                let is_input = || {
                    ActorClass::named(tree[entity].class)
                        .and_then(|class| class.port(name))
                        .is_some_and(|rule| rule.is_input)
                };
                if !port.is_multiport
                    && port.width() > 1
                    && port.outside_links.len() == 1
                    && is_input()
                    && is_interpreted()
                {
                    port.outside.truncate(1);
                }
                if !port.is_multiport && port.width() > 1 {
                    let problem = "is not a multiport in tryst, so more than one channel is not supported";
                    problems.note(port.line, format!("`{}.{name}` {problem}", tree.path(entity)));
                }
                if entities.category(entity) == Category::Composite(None) {
                    for (&outer, &inner) in port.outside.iter().zip(&port.inside) {
                        joined_wires.join(outer, inner);
                    }
                }
            }
        }
        for port in self.ports.values_mut().flat_map(IndexMap::values_mut) {
            for wire in port.outside.iter_mut().chain(&mut port.inside) {
                *wire = joined_wires.representative(*wire);
            }
        }
        Ok(())
    }
}

/// Asks the entity's class, or else the port's declaration. A port that has neither, such as a script's, may
/// be wide.
fn is_multiport(tree: &Tree, entity: ElementId, name: &str) -> bool {
    match ActorClass::named(tree[entity].class).and_then(|class| class.port(name)) {
        Some(rule) => rule.is_multiport,
        None => tree.child(entity, ElementKind::Port, name).is_none_or(|id| tree.has_flag(id, "multiport")),
    }
}

/// Union-find over numbers. It maps each member to its parent, and a set's representative has none.
#[derive(Default)]
struct DisjointSets(FxHashMap<usize, usize>);

impl DisjointSets {
    fn representative(&mut self, member: usize) -> usize {
        let mut passed = Vec::new();
        let mut root = member;
        while let Some(&parent) = self.0.get(&root) {
            passed.push(root);
            root = parent;
        }
        for member in passed {
            self.0.insert(member, root);
        }
        root
    }

    fn join(&mut self, one: usize, other: usize) {
        let one = self.representative(one);
        let other = self.representative(other);
        if one != other {
            self.0.insert(one, other);
        }
    }
}
