//! Finding actors and events by their names.

use tryst_common::mapping::{END_SUFFIX, FIRE_BEGIN, FIRE_END};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, PROCESS, Side};

use super::builder::{Builder, LevelId, Members};

pub enum Member {
    Actor(ActorId),
    Composite(LevelId),
}

/// What a name in a mapping or a cost table stands for.
#[derive(Default)]
pub struct Target<'a> {
    pub actors: Vec<ActorId>,
    /// The groups that it covers whole.
    pub groups: Vec<u32>,
    /// `None` if it names only actors.
    pub event: Option<&'a str>,
}

impl Builder<'_> {
    pub fn members(&self, level: LevelId, name: &str) -> Result<(&Members, Option<usize>), String> {
        let known = &self.levels[level].members;
        let members = known.get(name).ok_or_else(|| {
            let mut names: Vec<_> = known.keys().map(String::as_str).collect();
            names.sort_unstable();
            match name.split_once('.').filter(|(outer, _)| known.contains_key(*outer)) {
                Some((outer, _)) => {
                    format!("a channel cannot reach inside `{outer}`; use its `inputs` and `outputs`")
                }
                None => format!("no actor is named `{name}`; {}", mistake::hint(name, names)),
            }
        })?;
        let count = match members {
            Members::Actors { group, count, .. } => {
                self.model.groups[*group as usize].is_counted.then_some(*count as usize)
            }
            Members::Composites { levels, is_counted } => is_counted.then_some(levels.len()),
        };
        Ok((members, count))
    }

    pub fn member(&self, level: LevelId, name: &str, index: Option<i64>) -> Result<Member, String> {
        let (members, count) = self.members(level, name)?;
        let index = match (count, index) {
            (None, None) => 0,
            (Some(count), Some(index)) if (0..count as i64).contains(&index) => index as usize,
            (None, Some(_)) => return Err(format!("`{name}` has no `count`, so it takes no index")),
            (Some(_), None) => {
                return Err(format!("`{name}` has a `count`, so say which one, as in `{name}[0]`"));
            }
            (Some(0), Some(index)) => {
                return Err(format!("there is no `{name}[{index}]`, since its `count` is 0"));
            }
            (Some(count), Some(index)) => {
                return Err(format!("there is no `{name}[{index}]`; its indices are 0 to {}", count - 1));
            }
        };
        Ok(match members {
            Members::Actors { first, .. } => Member::Actor(first + index as ActorId),
            Members::Composites { levels, .. } => Member::Composite(levels[index]),
        })
    }

    /// Reads a name such as `board.task[2].RUN`. Without an index, or with `[*]`, it covers all of a `count`.
    pub fn target<'a>(&self, level: LevelId, word: &'a str) -> Result<Target<'a>, String> {
        let mut target = Target::default();
        self.descend(level, word.strip_prefix('.').unwrap_or(word), &mut target)?;
        let groups = target
            .groups
            .iter()
            .copied()
            .chain(target.actors.iter().map(|&actor| self.model.actor(actor).group));
        groups.take(1).try_for_each(|group| self.check_event(group, target.event.unwrap_or(FIRE_BEGIN)))?;
        Ok(target)
    }

    fn descend<'a>(&self, level: LevelId, path: &'a str, target: &mut Target<'a>) -> Result<(), String> {
        let (head, rest) = path
            .split_once('.')
            .map_or((path, None), |(head, rest)| (head, Some(rest).filter(|rest| !rest.is_empty())));
        let (name, index) =
            head.strip_suffix(']').and_then(|head| head.split_once('[')).unwrap_or((head, "*"));
        let members =
            match (index, self.members(level, name)?) {
                ("*", (&Members::Actors { group, first, count }, counted)) => {
                    target.groups.extend(counted.map(|_| group));
                    (first..first + count).map(Member::Actor).collect()
                }
                ("*", (Members::Composites { levels, .. }, _)) => {
                    levels.iter().copied().map(Member::Composite).collect()
                }
                _ => vec![
                    self.member(
                        level,
                        name,
                        Some(
                            index
                                .parse()
                                .map_err(|_| format!("`{index}` is not an index; write a number or `*`"))?,
                        ),
                    )?,
                ],
            };
        target.event = rest;
        for member in members {
            match member {
                Member::Actor(actor) => target.actors.push(actor),
                Member::Composite(inner) => match (self.levels[inner].shell, rest) {
                    (Some(shell), rest)
                        if rest.is_none_or(|event| {
                            self.check_event(self.model.actor(shell).group, event).is_ok()
                        }) =>
                    {
                        target.actors.push(shell);
                    }
                    (_, Some(rest)) => self.descend(inner, rest, target)?,
                    _ => {
                        return Err(format!(
                            "`{name}` has no director, and so no events; name an actor inside it"
                        ));
                    }
                },
            }
        }
        Ok(())
    }

    /// A script's events are not known. Those of a kind are the ones it declares, and its outputs.
    fn check_event(&self, group: u32, event: &str) -> Result<(), String> {
        let own = &self.model.groups[group as usize];
        let declared =
            match (&own.behaviour, self.kind_of(group).and_then(|kind| kind.interface().events.as_ref())) {
                (Behaviour::Dataflow(dataflow), _) if dataflow.process => vec![FIRE_BEGIN, PROCESS, FIRE_END],
                (Behaviour::CspComposite(_) | Behaviour::Dataflow(_), _) => vec![FIRE_BEGIN, FIRE_END],
                (Behaviour::Platform(_), _) => Vec::new(),
                (_, Some(events)) => events.iter().map(String::as_str).collect(),
                _ => return Ok(()),
            };
        let outputs =
            own.ports.iter().flatten().filter(|(_, side)| *side == Side::Send).map(|(port, _)| &**port);
        let known = declared.into_iter().chain(outputs);
        match known.clone().any(|known| known == event.strip_suffix(END_SUFFIX).unwrap_or(event)) {
            true => Ok(()),
            false => Err(format!("`{}` has no event `{event}`; {}", own.name, mistake::hint(event, known))),
        }
    }
}
