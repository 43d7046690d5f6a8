//! Joins the channels that meet at plain composites' ports into channels between actors.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::mistake::Location;
use tryst_common::model::{ChannelKind, ChannelSpec, HIDDEN, MOST_CHANNELS, PortRef, UNBOUNDED};
use tryst_common::time::Ticks;

use super::builder::{Builder, LevelId};
use super::source::{Loaded, Mistake};

/// The most ports of composites that one channel may pass through.
const LONGEST_PATH: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum End {
    Port(PortRef),
    /// A port of a composite that is only structure.
    Through(LevelId, Arc<str>),
}

/// A channel as it is written.
pub struct Segment {
    pub from: End,
    pub to: End,
    pub kind: ChannelKind,
    pub delay: Ticks,
    pub declared: Location,
}

/// Positions of segments, from an actor's port to another's.
type Path = smallvec::SmallVec<[usize; 2]>;

impl Builder<'_> {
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
                    from.port.starts_with(HIDDEN) || to.port.starts_with(HIDDEN),
                )?;
                self.model.channels.push(ChannelSpec { from: from.clone(), to: to.clone(), kind });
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
            let refuse = |problem: &str| Err(Mistake::at(&last.declared, problem));
            match (&last.to, leaving.get(&last.to)) {
                _ if path.len() > LONGEST_PATH => {
                    return refuse("this channel runs in a circle through composites' ports");
                }
                _ if steps.next().is_none() => {
                    return refuse(&format!("a model may have at most {MOST_CHANNELS} channels"));
                }
                (End::Port(_), _) => paths.push(path),
                (_, Some(onward)) => {
                    unfinished.extend(onward.iter().map(|&next| path.iter().copied().chain([next]).collect()))
                }
                (End::Through(level, port), None) => {
                    let level = &self.levels[*level];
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
        let ends = self.model.channels.iter().flat_map(|channel| [&channel.from, &channel.to]);
        let connected: FxHashSet<_> = ends.map(|end| (end.actor, &*end.port)).collect();
        for (id, actor) in (0..).zip(&self.model.actors).filter(|(id, _)| !self.vertices.contains_key(id)) {
            let mut rules = self
                .kind_of(actor.group)
                .into_iter()
                .flat_map(|kind| kind.interface().ports.iter().flatten());
            if let Some(rule) = rules.find(|rule| rule.required && !connected.contains(&(id, &*rule.name))) {
                let (port, key) =
                    (format!("{}.{}", actor.name, rule.name), if rule.is_input { "to" } else { "from" });
                let message = format!("`{port}` has no channel; add one to [[channels]] with it as `{key}`");
                return Err(Mistake::at(&self.model.group_of(id).declared, message));
            }
        }
        Ok(())
    }
}

/// Along a path, capacities add up and so do latencies. At the port of a composite that has a
/// director, values wait between its firings, so that stretch is unbounded.
fn kind_of<'a>(path: impl Iterator<Item = &'a Segment>, is_at_director: bool) -> Loaded<ChannelKind> {
    use ChannelKind::{Buffer, Link, Rendezvous};
    let mut kind = Rendezvous;
    for segment in path.filter(|segment| segment.kind != Rendezvous) {
        let refuse = |problem| Err(Mistake::at(&segment.declared, problem));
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
            (Link { latency }, Link { latency: more }) => Link { latency: latency.saturating_add(more) },
            _ => {
                return refuse(
                    "this channel joins a buffer to a link through a composite's port; keep only one of them",
                );
            }
        };
    }
    Ok(if is_at_director { Buffer { capacity: UNBOUNDED } } else { kind })
}
