//! Which channels of which ports are joined, through relations, their groups and composites that have no director.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::classes::Class;
use super::problems::{Checked, Problem, Problems};
use super::roles::{Role, Roles};
use super::scope::Scope;
use super::tree::{Id, Sort, Tree};
use super::xml::Tag;

const MOST_LANES: usize = 1_000_000;
/// How often widths are passed through composites' ports, and how far past its last link a port may be linked.
const FARTHEST: usize = 256;

/// What joins one channel of a sender to all its receivers.
pub type Net = usize;

/// Sets that are merged.
#[derive(Clone, Default)]
struct Sets(FxHashMap<usize, usize>);

impl Sets {
    fn leader(&mut self, member: usize) -> usize {
        let chain: Vec<_> = std::iter::successors(Some(member), |next| self.0.get(next).copied()).collect();
        let leader = chain[chain.len() - 1];
        self.0.extend(chain.into_iter().filter(|&member| member != leader).map(|member| (member, leader)));
        leader
    }

    fn join(&mut self, one: usize, other: usize) {
        let [one, other] = [one, other].map(|member| self.leader(member));
        self.0.extend((one != other).then_some((one, other)));
    }
}

/// A port that has a link.
#[derive(Default)]
pub struct Port {
    pub line: u32,
    is_multiport: bool,
    /// The relations outside it and inside it. A gap is a place that a link has skipped.
    links: [Vec<Option<Id>>; 2],
    pub outside: Vec<Net>,
    pub inside: Vec<Net>,
}

#[derive(Default)]
pub struct Nets<'a> {
    ports: IndexMap<Id, IndexMap<&'a str, Port>>,
    groups: Sets,
    count: usize,
}

impl<'a> Nets<'a> {
    pub fn solve(
        tree: &Tree<'a>,
        roles: &Roles,
        scope: &mut Scope,
        problems: &mut Problems,
    ) -> Checked<Self> {
        let mut nets = Self::default();
        for composite in roles.composites() {
            for link in &tree[composite].links {
                problems.keep(nets.link(tree, composite, link));
            }
        }
        for (&entity, ports) in &mut nets.ports {
            for (name, port) in ports {
                let declared = tree.child(entity, Sort::Port, name).map(|id| tree.is_marked(id, "multiport"));
                let known = Class::named(tree[entity].class)
                    .and_then(|class| class.ports().find(|rule| rule.name == *name));
                port.is_multiport = known.map(|rule| rule.is_multiport).or(declared).unwrap_or(true);
            }
        }
        let mut widths = FxHashMap::default();
        for relation in roles.composites().flat_map(|composite| tree.children(composite, Sort::Relation)) {
            let width =
                problems.keep(scope.setting(relation, "width")).flatten().map(|width| scope.fix(width));
            match width.map(|width| width.as_int()) {
                Some(Some(0)) if tree.has_old_widths && is_written_as_zero(tree, relation) => {}
                None if tree.has_old_widths => {
                    widths.entry(nets.groups.leader(relation)).or_insert(1);
                }
                Some(Some(width @ 0..)) => {
                    widths.insert(nets.groups.leader(relation), (width as usize).min(MOST_LANES + 1));
                }
                Some(None) => problems
                    .note(tree[relation].line, "a relation's `width` must be a whole number, or `Auto`"),
                _ => {}
            }
        }
        nets.infer(&mut widths, roles)?;
        nets.number_lanes(&widths, tree, roles, problems).map(|()| nets)
    }

    pub fn ports(&self, entity: Id) -> impl Iterator<Item = (&'a str, &Port)> {
        self.ports.get(&entity).into_iter().flatten().map(|(name, port)| (*name, port))
    }

    pub fn port(&self, entity: Id, name: &str) -> Option<&Port> {
        self.ports.get(&entity)?.get(name)
    }

    pub fn add(&mut self) -> Net {
        self.count += 1;
        self.count - 1
    }

    fn link(&mut self, tree: &Tree, composite: Id, link: &'a Tag) -> Checked<()> {
        let refuse = |message: String| Problem::at(link.line, message);
        let relation = |name: &str| {
            let found = tree.child(composite, Sort::Relation, name);
            found.ok_or_else(|| refuse(format!("no `<relation>` here is named `{name:.80}`")))
        };
        let Some(path) = link.get("port") else {
            self.groups.join(relation(link.require("relation1")?)?, relation(link.require("relation2")?)?);
            return Ok(());
        };
        let (entity, name) = match path.split_once('.') {
            Some((entity, name)) => {
                (tree.child(composite, Sort::Entity, entity).filter(|_| !name.contains('.')), name)
            }
            None => (Some(composite), path),
        };
        let entity = entity.ok_or_else(|| refuse(format!("`{path:.80}` is not a port of an entity here")))?;
        let port = self
            .ports
            .entry(entity)
            .or_default()
            .entry(name)
            .or_insert_with(|| Port { line: link.line, ..Port::default() });
        let links = &mut port.links[usize::from(entity == composite)];
        let place = link
            .get("insertAt")
            .or(link.get("insertInsideAt"))
            .map_or(Ok(links.len()), |place| place.trim().parse());
        let place = place.ok().filter(|&place| place.abs_diff(links.len()) <= FARTHEST);
        let place = place
            .ok_or_else(|| refuse(format!("`insertAt` must be within {FARTHEST} of the port's last link")))?;
        links.resize(links.len().max(place), None);
        links.insert(place, link.get("relation").map(relation).transpose()?);
        Ok(())
    }

    /// A single port makes its relation 1 wide, and a composite's multiport is as wide inside as outside. What is left is 1 wide,
    /// if it joins anything.
    fn infer(&mut self, widths: &mut FxHashMap<Id, usize>, roles: &Roles) -> Checked<()> {
        let (mut ends, mut passages) = (FxHashMap::<Id, usize>::default(), Vec::new());
        for (&entity, port) in self
            .ports
            .iter_mut()
            .flat_map(|(entity, ports)| ports.values_mut().map(move |port| (entity, port)))
        {
            for group in port.links.iter_mut().flatten().flatten() {
                *group = self.groups.leader(*group);
                *ends.entry(*group).or_default() += 1;
                if !port.is_multiport {
                    widths.entry(*group).or_insert(1);
                }
            }
            if port.is_multiport && matches!(roles.of(entity), Role::Composite(_)) {
                passages.push(&*port);
            }
        }
        for _ in 0..FARTHEST {
            let before = widths.len();
            passages.retain(|port| !settle(port, widths));
            if widths.len() > before {
                continue;
            }
            // A side with several open relations is guessed first, so that the other's one can take their sum.
            let sides = passages.iter().flat_map(|port| &port.links);
            let mut guesses: Vec<_> = sides
                .filter(|side| unknown(side, widths).count() > 1)
                .flat_map(|side| unknown(side, widths))
                .collect();
            if guesses.is_empty() {
                guesses = passages.iter().flat_map(|port| unknown(&port.links[0], widths)).collect();
            }
            if guesses.is_empty() {
                for (group, count) in ends {
                    widths.entry(group).or_insert(usize::from(count > 1));
                }
                return Ok(());
            }
            widths.extend(guesses.into_iter().map(|group| (group, usize::from(ends[&group] > 1))));
        }
        Err(Problem::at(
            passages.first().map_or(1, |port| port.line),
            "tryst cannot infer this relation's width; give it one",
        ))
    }

    fn number_lanes(
        &mut self,
        widths: &FxHashMap<Id, usize>,
        tree: &Tree,
        roles: &Roles,
        problems: &mut Problems,
    ) -> Checked<()> {
        let (mut firsts, mut joined, mut total) = (FxHashMap::default(), Sets::default(), 0);
        for (&entity, ports) in &mut self.ports {
            for (name, port) in ports {
                total += port.links.iter().flatten().flatten().map(|group| widths[group]).sum::<usize>();
                if total > MOST_LANES {
                    return Err(Problem::at(
                        port.line,
                        format!("a model's ports may have at most {MOST_LANES} channels"),
                    ));
                }
                let mut lanes = |group: &Id| {
                    let first = *firsts.entry(*group).or_insert(self.count);
                    self.count = self.count.max(first + widths[group]);
                    first..first + widths[group]
                };
                [port.outside, port.inside] =
                    port.links.each_ref().map(|side| side.iter().flatten().flat_map(&mut lanes).collect());
                if !port.is_multiport && port.outside.len().max(port.inside.len()) > 1 {
                    problems.note(
                        port.line,
                        format!(
                            "`{}.{name}` is not a multiport in tryst, so more than one channel is not supported",
                            tree.path(entity)
                        ),
                    );
                }
                if roles.of(entity) == Role::Composite(None) {
                    port.outside
                        .iter()
                        .zip(&port.inside)
                        .for_each(|(&outer, &inner)| joined.join(outer, inner));
                }
            }
        }
        for port in self.ports.values_mut().flat_map(IndexMap::values_mut) {
            port.outside.iter_mut().chain(&mut port.inside).for_each(|net| *net = joined.leader(*net));
        }
        Ok(())
    }
}

fn unknown(side: &[Option<Id>], widths: &FxHashMap<Id, usize>) -> impl Iterator<Item = Id> {
    side.iter().flatten().copied().filter(|group| !widths.contains_key(group))
}

/// Finds the width of a composite's relation from the others on its port, and says whether all there are then known.
fn settle(port: &Port, widths: &mut FxHashMap<Id, usize>) -> bool {
    let sum =
        |side: usize| port.links[side].iter().flatten().filter_map(|group| widths.get(group)).sum::<usize>();
    let open = [0, 1].map(|side| unknown(&port.links[side], widths).take(2).collect::<Vec<_>>());
    let (group, width) = match open.each_ref().map(Vec::as_slice) {
        [[], []] => return true,
        [&[group], []] => (group, sum(1).saturating_sub(sum(0))),
        [[], &[group]] => (group, sum(0).saturating_sub(sum(1))),
        _ => return false,
    };
    widths.insert(group, width.min(MOST_LANES + 1));
    true
}

/// Ptolemy II updates an old file's text, so an expression that comes to 0 is left alone.
fn is_written_as_zero(tree: &Tree, relation: Id) -> bool {
    tree.property(relation, "width").is_some_and(|width| tree[width].value == Some("0"))
}
