//! `[actors.NAME]`.

use std::sync::Arc;

use tryst_common::mistake::{self, Location};
use tryst_common::model::{ActorId, ActorSpec, Behaviour, Group, Script};
use tryst_node::{Interface, Kind, ParamError, Params};

use super::Builder;
use super::document::{Item, entries};
use super::scope::has_expression;
use super::source::{Loaded, Mistake, Source};

const MOST_ACTORS: u64 = 10_000_000;

/// The actors of one table.
#[derive(Clone, Copy)]
pub struct Members {
    first: ActorId,
    /// `None` without a `count`.
    count: Option<u32>,
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

impl<'a> Builder<'a> {
    pub fn add_actors(&mut self, table: &Item) -> Loaded<()> {
        let name = table.key.as_str();
        if !is_name(name) {
            return Err(
                table.mistake(format!("`{name}` cannot name an actor; use letters, digits, `_` and `-`"))
            );
        }
        let keys = ["kind", "script", "code", "params", "count", "node", "stops"];
        let [kind, script, code, params, count, node, stops] =
            table.fields(&format!("[actors.{name}]"), keys)?;
        let behaviour = match (kind, script, code) {
            (Some(kind), None, None) => self.kind(kind)?,
            (None, Some(file), None) => self.script_file(file)?,
            (None, None, Some(code)) => self.script(code.text()?, code.at.clone())?,
            _ => {
                return Err(
                    table.mistake(format!("`{name}` needs exactly one of `kind`, `script` and `code`"))
                );
            }
        };
        let (first, group) = (self.model.actors.len() as u64, self.model.groups.len() as u32);
        let count = count.map(|count| self.scope.whole(count, &[])).transpose()?;
        if count.unwrap_or(1) > MOST_ACTORS - first {
            return Err(
                table.mistake(format!("a model may have at most {MOST_ACTORS} actors; lower the `count`"))
            );
        }
        self.members.insert(
            name.to_owned(),
            Members { first: first as ActorId, count: count.map(|count| count as u32) },
        );
        let stops = stops.map_or(Ok(false), Item::flag)?;
        self.model.groups.push(Group { name: name.into(), behaviour, stops, declared: table.at.clone() });

        let (params, mut own) = (entries(params)?, Arc::default());
        let varies = params.iter().any(has_expression);
        for index in 0..count.unwrap_or(1) as u32 {
            let variables = [("index", index.into())];
            if index == 0 || varies {
                own = Arc::new(self.scope.table(params, &variables)?);
                if let Some(kind) = self.kind_of(group) {
                    check_params(kind, &Params::new(own.clone(), self.model.params.clone()), params, table)?;
                }
            }
            let pin = node.map(|node| {
                self.scope.setting(node, &variables, "a node's number", |pin| pin.as_int()?.try_into().ok())
            });
            let name = if count.is_some() { format!("{name}[{index}]").into() } else { name.into() };
            self.model.actors.push(ActorSpec {
                name,
                group,
                index,
                params: own.clone(),
                pin: pin.transpose()?,
            });
        }
        Ok(())
    }

    fn kind(&self, item: &Item) -> Loaded<Behaviour> {
        let name = item.text()?;
        self.kinds.get(name).map(|_| Behaviour::Kind(name.to_owned())).map_err(|error| item.mistake(error))
    }

    fn script_file(&mut self, item: &Item) -> Loaded<Behaviour> {
        let file = Source::read(self.folder, item.text()?, &item.at)?;
        // Lua skips a first line such as `#!/usr/bin/lua`.
        let comment = if file.text.starts_with("#!") { "--" } else { "" };
        self.script(&format!("{comment}{}", file.text), file.line(1))
    }

    fn script(&mut self, source: &str, start: Location) -> Loaded<Behaviour> {
        let script = Script { source: source.into(), start };
        match self.scope.evaluator.check_syntax(&script) {
            Ok(()) => Ok(Behaviour::Script(script)),
            Err((line, problem)) => Err(Mistake::at(&Location { line, ..script.start }, problem)),
        }
    }

    fn kind_of(&self, group: u32) -> Option<&'a Kind> {
        match &self.model.groups[group as usize].behaviour {
            Behaviour::Kind(name) => self.kinds.get(name).ok(),
            Behaviour::Script(_) => None,
        }
    }

    /// What an actor's kind declares. A script declares nothing.
    pub fn interface_of(&self, actor: ActorId) -> Option<&'a Interface> {
        self.kind_of(self.model.actor(actor).group).map(Kind::interface)
    }

    pub fn find_actor(&self, name: &str, index: Option<i64>) -> Result<ActorId, String> {
        let names = self.model.groups.iter().map(|group| &*group.name);
        let unknown = || format!("no actor is named `{name}`; {}", mistake::hint(name, names));
        let Members { first, count } = *self.members.get(name).ok_or_else(unknown)?;
        match (count, index) {
            (None, None) => Ok(first),
            (Some(count), Some(index)) if (0..count.into()).contains(&index) => Ok(first + index as u32),
            (None, Some(_)) => Err(format!("`{name}` has no `count`, so it takes no index")),
            (Some(_), None) => Err(format!("`{name}` has a `count`, so say which one, as in `{name}[0]`")),
            (Some(0), Some(index)) => Err(format!("there is no `{name}[{index}]`, since its `count` is 0")),
            (Some(count), Some(index)) => {
                Err(format!("there is no `{name}[{index}]`; its indices are 0 to {}", count - 1))
            }
        }
    }
}

fn check_params(kind: &Kind, values: &Params, written: &[Item], actor: &Item) -> Loaded<()> {
    if let Some(known) = &kind.interface().params
        && let Some(stray) = written.iter().find(|param| !known.contains(&param.key))
    {
        let hint = mistake::hint(&stray.key, known.iter().map(String::as_str));
        return Err(stray.mistake(format!("`{}` has no parameter `{}`; {hint}", actor.key, stray.key)));
    }
    kind.check(values).map_err(|error| {
        let faulty = error
            .downcast_ref::<ParamError>()
            .and_then(|fault| written.iter().find(|param| param.key == fault.name));
        faulty.unwrap_or(actor).mistake(format!("`{}`: {error:#}", actor.key))
    })
}
