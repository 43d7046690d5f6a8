//! `[actors.NAME]`.

use std::sync::Arc;

use tryst_common::mistake::{self, Location};
use tryst_common::model::{ActorId, Behaviour, Group, MOST_ACTORS, Script, Side, is_name};
use tryst_common::value::{Key, Table};
use tryst_node::{Kind, ParamError, Params};

use super::builder::{Builder, Context, LevelId, Members};
use super::document::{Item, entries};
use super::scope::{Variables, names_index};
use super::source::{Loaded, Mistake, Source};

/// A table's keys that say how many it makes, and how they differ.
#[derive(Clone, Copy)]
pub struct Instances<'a> {
    pub table: &'a Item,
    pub count: Option<u32>,
    pub params: &'a [Item],
    node: Option<&'a Item>,
}

impl Instances<'_> {
    pub fn name(&self, context: &Context, index: u32) -> String {
        let (prefix, name) = (&context.prefix, &self.table.key);
        if self.count.is_some() { format!("{prefix}{name}[{index}]") } else { format!("{prefix}{name}") }
    }
}

impl<'a> Builder<'a> {
    pub fn add_actors(&mut self, level: LevelId, table: &Item) -> Loaded<()> {
        let name = table.key.as_str();
        if !is_name(name) {
            return Err(
                table.mistake(format!("`{name}` cannot name an actor; use letters, digits, `_` and `-`"))
            );
        }
        let keys = [
            "kind",
            "script",
            "code",
            "composite",
            "params",
            "count",
            "node",
            "uses",
            "stops",
            "rewires",
            "resumable",
        ];
        let [kind, script, code, composite, params, count, node, uses, flags @ ..] =
            table.fields(&format!("[actors.{name}]"), keys)?;
        let count = count.map(|count| self.scope.whole(count, &[])).transpose()?;
        if count.unwrap_or(1) > MOST_ACTORS.saturating_sub(self.model.actors.len() as u64) {
            return Err(
                table.mistake(format!("a model may have at most {MOST_ACTORS} actors; lower the `count`"))
            );
        }
        let instances =
            Instances { table, count: count.map(|count| count as u32), params: entries(params)?, node };
        let members = match (kind, script, code, composite) {
            (Some(kind), None, None, None) => self.add_group(level, instances, self.kind(kind)?, flags),
            (None, Some(file), None, None) => self
                .script_file(level, file)
                .and_then(|script| self.add_group(level, instances, script, flags)),
            (None, None, Some(code), None) => {
                let script = self.script(code.text()?, code.at.clone())?;
                self.add_group(level, instances, Behaviour::Script(script), flags)
            }
            (None, None, None, Some(composite)) => match flags.into_iter().flatten().next() {
                Some(flag) => {
                    Err(flag.mistake(format!("`{}` belongs on the actors inside the composite", flag.key)))
                }
                None => self.add_composites(level, instances, composite),
            },
            _ => Err(table
                .mistake(format!("`{name}` needs exactly one of `kind`, `script`, `code` and `composite`"))),
        }?;
        uses.map_or(Ok(()), |uses| self.note_uses(level, &members, uses))?;
        self.levels[level].members.insert(name.to_owned(), members);
        Ok(())
    }

    pub fn pin(&mut self, level: LevelId, instances: Instances, variables: Variables) -> Loaded<Option<u32>> {
        let own = instances.node.map(|node| {
            self.scope.setting(node, variables, "a node's number", |pin| pin.as_int()?.try_into().ok())
        });
        Ok(own.transpose()?.or(self.levels[level].context.pin))
    }

    pub fn new_group(
        &mut self,
        context: &Context,
        name: &str,
        behaviour: Behaviour,
        declared: &Location,
    ) -> u32 {
        self.model.groups.push(Group {
            always_proposes: context.always_proposes,
            csp_composite: context.csp_composite,
            shared: context.shared.clone(),
            ..Group::new(name, behaviour, declared.clone())
        });
        self.model.groups.len() as u32 - 1
    }

    fn add_group(
        &mut self,
        level: LevelId,
        instances: Instances,
        behaviour: Behaviour,
        flags: [Option<&Item>; 3],
    ) -> Loaded<Members> {
        let (context, Instances { table, count, params, .. }) =
            (self.levels[level].context.clone(), instances);
        let group =
            self.new_group(&context, &format!("{}{}", context.prefix, table.key), behaviour, &table.at);
        let (kind, first) = (self.kind_of(group), self.model.actors.len() as ActorId);
        self.model.groups[group as usize].is_counted = count.is_some();
        self.model.actors.reserve(count.unwrap_or(1) as usize);
        let varying: Vec<_> = params.iter().filter(|param| names_index(param)).collect();
        let (mut own, mut unvarying) = (Arc::default(), Table::default());
        for index in 0..count.unwrap_or(1) {
            let variables = [("index", index.into())];
            if index == 0 || !varying.is_empty() {
                let given = if index == 0 {
                    let all = self.scope.table(params, &variables)?;
                    // The parameters that do not vary may be large, so all the actors share the first one's.
                    let varies = |key: &Key| varying.iter().any(|param| Key::from(&*param.key) == *key);
                    unvarying = all.fields().iter().filter(|(key, _)| !varies(key)).cloned().collect();
                    all
                } else {
                    self.scope.table(varying.iter().copied(), &variables)?.over(&unvarying)
                };
                let is_player = kind.is_some_and(|kind| kind.name() == "player");
                own = Arc::new(if is_player { self.read_rows(level, given, table)? } else { given });
                kind.map_or(Ok(()), |kind| {
                    check_params(kind, &Params::new(own.clone(), context.shared.clone()), params, table)
                })?;
            }
            let pin = self.pin(level, instances, &variables)?;
            self.model.add_actor(group, index, &own, pin);
            self.board_platform(&context, table)?;
        }
        // What does not depend on `index` also holds for the actors that are created later.
        let constant: Vec<_> = params
            .iter()
            .filter_map(|param| Some((&*param.key, self.scope.value(param, &[]).ok()?)))
            .collect();
        let defaults = Arc::new(constant.into_iter().map(|(key, value)| (key.into(), value)).collect());
        let template = (defaults, self.pin(level, instances, &[]).unwrap_or(context.pin));
        let [stops, rewires, resumable] = flags.map(|flag| flag.map_or(Ok(false), Item::flag));
        let rules = kind.and_then(|kind| kind.interface().ports.as_ref());
        let ports = rules.map(|rules| {
            rules
                .iter()
                .map(|rule| ((*rule.name).into(), if rule.is_input { Side::Recv } else { Side::Send }))
                .collect()
        });
        let made = &mut self.model.groups[group as usize];
        (made.stops, made.rewires, made.resumable) = (stops?, rewires?, resumable?);
        (made.template, made.ports) = (template, ports);
        made.schedules = kind.is_some_and(|kind| kind.interface().schedules);
        Ok(Members::Actors { group, first, count: count.unwrap_or(1) })
    }

    fn kind(&self, item: &Item) -> Loaded<Behaviour> {
        let name = item.text()?;
        self.kinds.get(name).map(|_| Behaviour::Kind(name.to_owned())).map_err(|error| item.mistake(error))
    }

    fn script_file(&mut self, level: LevelId, item: &Item) -> Loaded<Behaviour> {
        let path = self.path(level, item)?;
        if !self.scripts.contains_key(&path) {
            let file = self.read(level, item)?;
            let script = self.whole_script(&file)?;
            self.scripts.insert(path.clone(), script);
        }
        Ok(Behaviour::Script(self.scripts[&path].clone()))
    }

    pub fn whole_script(&mut self, file: &Source) -> Loaded<Script> {
        // Lua skips a first line such as `#!/usr/bin/lua`.
        let comment = if file.text.starts_with("#!") { "--" } else { "" };
        self.script(&format!("{comment}{}", file.text), file.line(1))
    }

    fn script(&mut self, source: &str, start: Location) -> Loaded<Script> {
        let script = Script { source: source.into(), start };
        match self.scope.evaluator.check_syntax(&script) {
            Ok(()) => Ok(script),
            Err((line, problem)) => Err(Mistake::at(&Location { line, ..script.start }, problem)),
        }
    }

    pub fn kind_of(&self, group: u32) -> Option<&'a Kind> {
        let Behaviour::Kind(name) = &self.model.groups[group as usize].behaviour else { return None };
        self.kinds.get(name).ok()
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
