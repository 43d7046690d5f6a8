//! Resolves the names of events that mappings and cost tables use, such as `board.task[2].RUN`.

use tryst_common::mapping::{END_SUFFIX, FIRE_BEGIN, FIRE_END};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, PROCESS, Side};

use super::builder::Builder;
use super::hierarchy::{LevelId, Member, Members, split_index};

/// The actors that a name covers, and which of their events it means.
#[derive(Default)]
pub struct Target<'a> {
    pub actors: Vec<ActorId>,
    /// The counted groups that it covers whole, including any actors that a run adds to them.
    pub groups: Vec<u32>,
    /// `None` if it names only actors, and so means their firings.
    pub event: Option<&'a str>,
}

impl Builder<'_> {
    /// Resolves a name that is written at `level`. Without an index, or with `[*]`, it covers all of a
    /// `count`.
    pub fn target<'a>(&self, level: LevelId, name: &'a str) -> Result<Target<'a>, String> {
        let mut target = Target::default();
        self.collect_actors(level, name.strip_prefix('.').unwrap_or(name), &mut target)?;
        // The actors all come from one table, so the first one's events stand for the rest.
        let group_of_first = target.actors.first().map(|&actor| self.model.actor(actor).group);
        if let Some(group) = target.groups.first().copied().or(group_of_first) {
            self.check_event(group, target.event.unwrap_or(FIRE_BEGIN))?;
        }
        Ok(target)
    }

    /// Finds one actor by a name such as `board.worker[2]`. It may be declared at `level` or around it.
    pub fn find_actor(&self, level: LevelId, name: &str) -> Result<ActorId, String> {
        let (outermost, _) = split_index(name.split('.').next().unwrap_or_default());
        let level = self.hierarchy.level_declaring(level, outermost).unwrap_or(level);
        let mut target = Target::default();
        self.collect_actors(level, name, &mut target)?;
        match (&target.actors[..], target.event) {
            (&[actor], None) => Ok(actor),
            (_, None) => Err(format!("`{name}` has a `count`, so say which one, as in `{name}[0]`")),
            (_, Some(rest)) => Err(format!("`{name}` is no actor; leave out `.{rest}`")),
        }
    }

    /// Resolves the first part of a dotted `path`, and goes on inside it if it is a composite.
    fn collect_actors<'a>(
        &self,
        level: LevelId,
        path: &'a str,
        target: &mut Target<'a>,
    ) -> Result<(), String> {
        let (head, rest) = path.split_once('.').unwrap_or((path, ""));
        let rest = (!rest.is_empty()).then_some(rest);
        let (name, index) = split_index(head);
        let members = match (index.unwrap_or("*"), self.hierarchy.members(level, name)?) {
            ("*", &Members::Actors { group, first, count, is_counted }) => {
                if is_counted {
                    target.groups.push(group);
                }
                (first..first + count).map(Member::Actor).collect()
            }
            ("*", Members::Composites { levels, .. }) => {
                levels.iter().copied().map(Member::Composite).collect()
            }
            (index, _) => {
                let index =
                    index.parse().map_err(|_| format!("`{index}` is not an index; write a number or `*`"))?;
                vec![self.hierarchy.member(level, name, Some(index))?]
            }
        };
        target.event = rest;
        for member in members {
            match member {
                Member::Actor(actor) => target.actors.push(actor),
                Member::Composite(inner) => match (self.director_with_event(inner, rest), rest) {
                    (Some(actor), _) => target.actors.push(actor),
                    (None, Some(rest)) => self.collect_actors(inner, rest, target)?,
                    (None, None) => {
                        return Err(format!(
                            "`{name}` has no director, and so no events; name an actor inside it"
                        ));
                    }
                },
            }
        }
        Ok(())
    }

    /// A composite's director actor, if it has one and `event` is either left out or one of its own.
    fn director_with_event(&self, level: LevelId, event: Option<&str>) -> Option<ActorId> {
        let actor = self.hierarchy[level].director_actor?;
        let group = self.model.actor(actor).group;
        event.is_none_or(|event| self.check_event(group, event).is_ok()).then_some(actor)
    }

    /// Checks that a group's actors have an event: one that they declare, or a send on one of their outputs.
    fn check_event(&self, group: u32, event: &str) -> Result<(), String> {
        let of_kind = self.kind_of(group).and_then(|kind| kind.interface().events.as_ref());
        let group = &self.model.groups[group as usize];
        let declared = match (&group.behaviour, of_kind) {
            (Behaviour::Dataflow(dataflow), _) if dataflow.process => vec![FIRE_BEGIN, PROCESS, FIRE_END],
            (Behaviour::CspComposite(_) | Behaviour::Dataflow(_), _) => vec![FIRE_BEGIN, FIRE_END],
            (Behaviour::Platform(_), _) => Vec::new(),
            (_, Some(events)) => events.iter().map(String::as_str).collect(),
            // A script, or a kind that declares no events, may propose any.
            _ => return Ok(()),
        };
        let outputs =
            group.ports.iter().flatten().filter(|(_, side)| *side == Side::Send).map(|(port, _)| &**port);
        let known = declared.into_iter().chain(outputs);
        let beginning = event.strip_suffix(END_SUFFIX).unwrap_or(event);
        if known.clone().any(|known| known == beginning) {
            return Ok(());
        }
        Err(format!("`{}` has no event `{event}`; {}", group.name, mistake::hint(event, known)))
    }
}
