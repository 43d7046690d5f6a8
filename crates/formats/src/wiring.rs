//! Joins the channels that meet at plain composites' ports into channels between actors.

use rustc_hash::FxHashMap;
use tryst_common::mistake::Location;
use tryst_common::model::{ChannelKind, ChannelSpec, HIDDEN, MOST_CHANNELS, PortId, PortRef, UNBOUNDED};
use tryst_common::rounding::{Exact, Latency};
use tryst_common::time::Ticks;

use super::builder::Builder;
use super::source::{Loaded, Mistake};

/// The most ports of composites that one channel may pass through.
const LONGEST_PATH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    Port(PortRef),
    /// A port of a composite that is only structure, by its level.
    Through(u32, PortId),
}

/// A channel as it is written.
pub struct Segment {
    pub from: End,
    pub to: End,
    pub kind: ChannelKind,
    pub delay: Ticks,
    /// A position in the builder's declarations.
    pub declared: u32,
}

/// Positions of segments, from an actor's port to another's.
type Path = smallvec::SmallVec<[usize; 2]>;

impl Builder<'_> {
    /// In a model without composites each segment is a channel.
    pub fn add_segment(&mut self, segment: Segment) {
        match segment {
            Segment { from: End::Port(from), to: End::Port(to), kind, .. } if self.levels.len() == 1 => {
                self.model.channels.push(ChannelSpec { from, to, kind });
            }
            _ => self.segments.push(segment),
        }
    }

    pub fn join_segments(&mut self) -> Loaded<()> {
        let segments = std::mem::take(&mut self.segments);
        let mut paths = self.paths(&segments)?;
        // A composite's channels are read before those around it, and the outermost decides a port's numbering.
        paths.sort_by_key(|path| path.iter().max().copied());
        for path in paths {
            let (End::Port(from), End::Port(to)) =
                (&segments[path[0]].from, &segments[path[path.len() - 1]].to)
            else {
                continue;
            };
            let delay = path.iter().map(|&step| segments[step].delay).fold(0, Ticks::saturating_add);
            if self.platforms.is_empty() || !self.add_edge(from, to, delay) {
                let kind = kind_of(
                    path.iter().map(|&step| &segments[step]),
                    [from, to].iter().any(|end| self.model.port_name(end.port).starts_with(HIDDEN)),
                    &self.declarations,
                )?;
                self.model.channels.push(ChannelSpec { from: *from, to: *to, kind });
            }
        }
        self.finish_platforms()?;
        self.check_required_ports()
    }

    fn paths(&self, segments: &[Segment]) -> Loaded<Vec<Path>> {
        let (mut leaving, mut unfinished, mut paths) =
            (FxHashMap::<&End, Vec<usize>>::default(), Vec::new(), Vec::new());
        for (position, segment) in segments.iter().enumerate().rev() {
            match segment.from {
                End::Port(_) => unfinished.push(Path::from_slice(&[position])),
                End::Through(..) => leaving.entry(&segment.from).or_default().push(position),
            }
        }
        let mut steps = 0..2 * MOST_CHANNELS;
        while let Some(path) = unfinished.pop() {
            let last = &segments[path[path.len() - 1]];
            let refuse =
                |problem: &str| Err(Mistake::at(&self.declarations[last.declared as usize], problem));
            match (&last.to, leaving.get(&last.to)) {
                _ if path.len() > LONGEST_PATH => {
                    return refuse(&format!(
                        "this channel passes more than {LONGEST_PATH} ports of composites; does it run in a circle?"
                    ));
                }
                _ if steps.next().is_none() => {
                    return refuse(&format!("a model may have at most {MOST_CHANNELS} channels"));
                }
                (End::Port(_), _) => paths.push(path),
                (_, Some(onward)) => {
                    unfinished.extend(onward.iter().map(|&next| path.iter().copied().chain([next]).collect()))
                }
                (End::Through(level, port), None) => {
                    let (level, port) = (&self.levels[*level as usize], self.model.port_name(*port));
                    if level.ports.contains(&(port.clone(), tryst_common::model::Side::Recv)) {
                        return refuse(&format!(
                            "no channel inside the composite comes from `{}{port}`; add one there",
                            level.context.prefix
                        ));
                    }
                }
            }
        }
        Ok(paths)
    }

    fn check_required_ports(&self) -> Loaded<()> {
        let model = &self.model;
        let required = |group| {
            let rules =
                self.kind_of(group).into_iter().flat_map(|kind| kind.interface().ports.iter().flatten());
            rules
                .filter(|rule| rule.required)
                .map(|rule| (model.port_names.get_index_of(&*rule.name), rule))
                .collect::<Vec<_>>()
        };
        let rules: Vec<_> = (0..model.groups.len() as u32).map(required).collect();
        // One flag for each actor and rule.
        let (mut firsts, mut count) = (Vec::with_capacity(model.actors.len()), 0);
        for actor in &model.actors {
            firsts.push(count);
            count += rules[actor.group as usize].len();
        }
        let mut connected = vec![false; count];
        for end in model.channels.iter().flat_map(|channel| [channel.from, channel.to]) {
            let position = rules[model.actor(end.actor).group as usize]
                .iter()
                .position(|(port, _)| *port == Some(end.port as usize));
            position.into_iter().for_each(|position| connected[firsts[end.actor as usize] + position] = true);
        }
        for (actor, spec) in (0..).zip(&model.actors) {
            let mut own = rules[spec.group as usize].iter().zip(&connected[firsts[actor as usize]..]);
            if let Some(((_, rule), _)) =
                own.find(|(_, is_connected)| !**is_connected).filter(|_| !self.vertices.contains_key(&actor))
            {
                let (port, key) = (
                    format!("{}.{}", model.name(actor), rule.name),
                    if rule.is_input { "to" } else { "from" },
                );
                let message = format!("`{port}` has no channel; add one to [[channels]] with it as `{key}`");
                return Err(Mistake::at(&model.group_of(actor).declared, message));
            }
        }
        Ok(())
    }
}

/// Along a path, capacities add up and so do latencies. At the port of a composite that has a
/// director, values wait between its firings, so that stretch is unbounded.
fn kind_of<'a>(
    path: impl Iterator<Item = &'a Segment>,
    is_at_director: bool,
    declarations: &[Location],
) -> Loaded<ChannelKind> {
    use ChannelKind::{Buffer, Link, Rendezvous};
    let mut kind = Rendezvous;
    for segment in path.filter(|segment| segment.kind != Rendezvous) {
        let refuse = |problem| Err(Mistake::at(&declarations[segment.declared as usize], problem));
        kind = match (kind, segment.kind) {
            _ if is_at_director => {
                return refuse(
                    "put `capacity` or `latency` on the channel outside a composite that has a director",
                );
            }
            (Rendezvous, own) => own,
            (Buffer { capacity }, Buffer { capacity: more }) => {
                Buffer { capacity: capacity.saturating_add(more) }
            }
            (Link { latency }, Link { latency: more }) => Link {
                latency: Latency::new(Exact::from_parts(latency.exact().parts() + more.exact().parts())),
            },
            _ => {
                return refuse(
                    "this channel joins a buffer to a link through a composite's port; keep only one of them",
                );
            }
        };
    }
    Ok(if is_at_director { Buffer { capacity: UNBOUNDED } } else { kind })
}
