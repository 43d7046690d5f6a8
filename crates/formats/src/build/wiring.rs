//! Joins written channels into the model's channels.
//!
//! A composite without a director leaves no actor in the model. A channel into one of its ports and a channel
//! onward from that port are two *segments* of one channel, which runs from an actor to an actor.

use rustc_hash::FxHashMap;
use tryst_common::mistake::Location;
use tryst_common::model::{
    ChannelKind, ChannelSpec, HIDDEN, MOST_CHANNELS, Model, PortId, PortRef, Side, UNBOUNDED,
};
use tryst_common::rounding::{Exact, Latency};
use tryst_common::time::Ticks;

use super::hierarchy::Hierarchy;
use super::platforms::Platforms;
use crate::source::{Loaded, Mistake};

/// The most ports of composites that one channel may pass through.
const LONGEST_PATH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SegmentEnd {
    Actor(PortRef),
    /// A port of a composite that has no director.
    Composite {
        level: u32,
        port: PortId,
    },
}

/// One repetition of a `[[channels]]` table.
pub struct Segment {
    pub from: SegmentEnd,
    pub to: SegmentEnd,
    pub kind: ChannelKind,
    /// Its model delay, if it is on a Ptides platform.
    pub delay: Ticks,
    /// What [`Wiring::declare_table`] returned for its table.
    pub table: u32,
}

/// The positions in [`Wiring::segments`] of the segments that make up one channel.
type Path = smallvec::SmallVec<[usize; 2]>;

#[derive(Default)]
pub struct Wiring {
    segments: Vec<Segment>,
    /// Where each `[[channels]]` table is written.
    tables: Vec<Location>,
    /// For actors that do not declare their ports: the side that each port has in the first channel that
    /// names it.
    inferred_sides: FxHashMap<PortRef, Side>,
}

impl Wiring {
    /// Notes where a `[[channels]]` table is, and returns the number by which its segments refer to it.
    pub fn declare_table(&mut self, at: &Location) -> u32 {
        self.tables.push(at.clone());
        self.tables.len() as u32 - 1
    }

    /// Notes that a channel uses an undeclared port as `side`. Returns false if an earlier one used it as the
    /// other side.
    pub fn infer_side(&mut self, port: PortRef, side: Side) -> bool {
        *self.inferred_sides.entry(port).or_insert(side) == side
    }

    pub fn add_segment(&mut self, model: &mut Model, hierarchy: &Hierarchy, segment: Segment) {
        match (segment.from, segment.to) {
            // Without composites there is nothing to join, and a large model is spared a second copy of its
            // channels.
            (SegmentEnd::Actor(from), SegmentEnd::Actor(to)) if hierarchy.level_count() == 1 => {
                model.channels.push(ChannelSpec { from, to, kind: segment.kind });
            }
            _ => self.segments.push(segment),
        }
    }

    /// Turns each path of segments into a channel of the model, or into an edge of a Ptides platform.
    pub fn join_segments(
        &mut self,
        model: &mut Model,
        hierarchy: &Hierarchy,
        platforms: &mut Platforms,
    ) -> Loaded<()> {
        let mut paths = self.find_paths(model, hierarchy)?;
        // A path's outermost segment decides its number among a port's channels. A composite's segments are
        // read before those around it, so the outermost one has the highest position.
        paths.sort_by_key(|path| path.iter().max().copied());
        for path in paths {
            let first = &self.segments[path[0]];
            let last = &self.segments[path[path.len() - 1]];
            let (SegmentEnd::Actor(from), SegmentEnd::Actor(to)) = (first.from, last.to) else { continue };
            let delay = path.iter().map(|&step| self.segments[step].delay).fold(0, Ticks::saturating_add);
            if !platforms.try_add_edge(model, from, to, delay) {
                let is_at_director =
                    [from, to].iter().any(|end| model.port_name(end.port).starts_with(HIDDEN));
                let kind = self.joined_kind(&path, is_at_director)?;
                model.channels.push(ChannelSpec { from, to, kind });
            }
        }
        self.segments = Vec::new();
        Ok(())
    }

    /// Every path from an actor's port to another's. A path branches where several segments leave a
    /// composite's port.
    fn find_paths(&self, model: &Model, hierarchy: &Hierarchy) -> Loaded<Vec<Path>> {
        let mut leaving = FxHashMap::<&SegmentEnd, Vec<usize>>::default();
        let mut unfinished = Vec::new();
        for (position, segment) in self.segments.iter().enumerate().rev() {
            match segment.from {
                SegmentEnd::Actor(_) => unfinished.push(Path::from_slice(&[position])),
                SegmentEnd::Composite { .. } => leaving.entry(&segment.from).or_default().push(position),
            }
        }
        let mut paths = Vec::new();
        let mut steps = 0;
        while let Some(path) = unfinished.pop() {
            let last = &self.segments[path[path.len() - 1]];
            if path.len() > LONGEST_PATH {
                let problem = format!("this channel passes more than {LONGEST_PATH} ports of composites");
                return Err(self.mistake(last, &format!("{problem}; does it run in a circle?")));
            }
            // Branching at each level could otherwise make exponentially many paths.
            steps += 1;
            if steps > 2 * MOST_CHANNELS {
                return Err(self.mistake(last, &format!("a model may have at most {MOST_CHANNELS} channels")));
            }
            match (last.to, leaving.get(&last.to)) {
                (SegmentEnd::Actor(_), _) => paths.push(path),
                (_, Some(onward)) => {
                    unfinished.extend(onward.iter().map(|&next| path.iter().copied().chain([next]).collect()))
                }
                // A composite's output may be left unconnected outside, but its input must lead somewhere
                // inside.
                (SegmentEnd::Composite { level, port }, None) => {
                    let level = &hierarchy[level as usize];
                    let port = model.port_name(port);
                    if level.ports.contains(&(port.clone(), Side::Recv)) {
                        let prefix = &level.context.prefix;
                        let problem = format!(
                            "no channel inside the composite comes from `{prefix}{port}`; add one there"
                        );
                        return Err(self.mistake(last, &problem));
                    }
                }
            }
        }
        Ok(paths)
    }

    /// The kind of the channel along a path. Capacities add up, and so do latencies.
    ///
    /// A path `is_at_director` if it ends on the inside of a port of a composite that has a director. Values
    /// wait there between the composite's firings, so that channel is always an unbounded buffer.
    fn joined_kind(&self, path: &Path, is_at_director: bool) -> Loaded<ChannelKind> {
        use ChannelKind::{Buffer, Link, Rendezvous};
        let mut kind = Rendezvous;
        for segment in path.iter().map(|&step| &self.segments[step]) {
            kind = match (kind, segment.kind) {
                (_, Rendezvous) => continue,
                _ if is_at_director => {
                    let problem =
                        "put `capacity` or `latency` on the channel outside a composite that has a director";
                    return Err(self.mistake(segment, problem));
                }
                (Rendezvous, own) => own,
                (Buffer { capacity }, Buffer { capacity: more }) => {
                    Buffer { capacity: capacity.saturating_add(more) }
                }
                (Link { flaws: 1.., .. }, Link { flaws: 1.., .. }) => {
                    let problem = "this channel joins two unreliable links through a composite's port; keep one of them reliable";
                    return Err(self.mistake(segment, problem));
                }
                (Link { latency, flaws }, Link { latency: more, flaws: further }) => Link {
                    latency: Latency::new(Exact::from_parts(latency.exact().parts() + more.exact().parts())),
                    flaws: flaws.max(further),
                },
                _ => {
                    let problem = "this channel joins a buffer to a link through a composite's port; keep only one of them";
                    return Err(self.mistake(segment, problem));
                }
            };
        }
        Ok(if is_at_director { Buffer { capacity: UNBOUNDED } } else { kind })
    }

    fn mistake(&self, segment: &Segment, problem: &str) -> Mistake {
        Mistake::at(&self.tables[segment.table as usize], problem)
    }
}
