//! Reads `[actors.NAME]`, which makes a group of actors or the instances of a composite.

use std::sync::Arc;

use tryst_common::model::{ActorId, Behaviour, MOST_ACTORS, Side, is_name};
use tryst_common::value::{Key, Table, Value};
use tryst_node::api::Outline;
use tryst_node::{Kind, ParamError, Params};

use super::instances::Instances;
use crate::build::builder::Builder;
use crate::build::hierarchy::{Context, LevelId, Members};
use crate::build::scope::mentions_index;
use crate::document::{Item, entries, flag};
use crate::playback;
use crate::source::{Loaded, Mistake};

const KEYS: [&str; 12] = [
    "kind",
    "script",
    "code",
    "python",
    "composite",
    "params",
    "count",
    "node",
    "uses",
    "stops",
    "rewires",
    "resumable",
];

/// The keys `stops`, `rewires` and `resumable`, each of which lets a group's actors do something more.
type Permissions<'a> = [Option<&'a Item>; 3];

impl Builder<'_> {
    pub fn add_actors(&mut self, level: LevelId, table: &Item) -> Loaded<()> {
        let name = table.key.as_str();
        if !is_name(name) {
            let problem = format!("`{name}` cannot name an actor; use letters, digits, `_` and `-`");
            return Err(table.mistake(problem));
        }
        let [kind, script, code, python, composite, params, count, node, uses, permissions @ ..] =
            table.fields(&format!("[actors.{name}]"), KEYS)?;
        let count = count.map(|count| self.scope.whole(count, &[])).transpose()?;
        if count.unwrap_or(1) > MOST_ACTORS.saturating_sub(self.model.actors.len() as u64) {
            let problem = format!("a model may have at most {MOST_ACTORS} actors; lower the `count`");
            return Err(table.mistake(problem));
        }
        let instances =
            Instances { table, count: count.map(|count| count as u32), params: entries(params)?, node };

        let members = match (kind, script, code, python, composite) {
            (Some(kind), None, None, None, None) => {
                let name = kind.text()?;
                self.kinds.get(name).map_err(|error| kind.mistake(error))?;
                self.add_group(level, instances, Behaviour::Kind(name.to_owned()), permissions)?
            }
            (None, Some(path), None, None, None) => {
                let script = self.script_from_path(level, path)?;
                self.add_group(level, instances, Behaviour::Script(script), permissions)?
            }
            (None, None, Some(code), None, None) => {
                let script = self.checked_script(code.text()?, code.at.clone())?;
                self.add_group(level, instances, Behaviour::Script(script), permissions)?
            }
            (None, None, None, Some(python), None) => {
                let function = self.python_function(level, python)?;
                self.add_group(level, instances, Behaviour::Python(function), permissions)?
            }
            (None, None, None, None, Some(composite)) => {
                if let Some(stray) = permissions.into_iter().flatten().next() {
                    return Err(
                        stray.mistake(format!("`{}` belongs on the actors inside the composite", stray.key))
                    );
                }
                self.add_composites(level, instances, composite)?
            }
            _ => {
                let problem = format!(
                    "`{name}` needs exactly one of `kind`, `script`, `code`, `python` and `composite`"
                );
                return Err(table.mistake(problem));
            }
        };
        if let Some(uses) = uses {
            self.note_uses(level, &members, uses)?;
        }
        self.hierarchy[level].members.insert(name.to_owned(), members);
        Ok(())
    }

    fn add_group(
        &mut self,
        level: LevelId,
        instances: Instances,
        behaviour: Behaviour,
        [stops, rewires, resumable]: Permissions,
    ) -> Loaded<Members> {
        let context = self.hierarchy[level].context.clone();
        let name = format!("{}{}", context.prefix, instances.table.key);
        let group = self.new_group(&context, &name, behaviour, &instances.table.at);
        let is_counted = instances.count.is_some();
        self.model.groups[group as usize].is_counted = is_counted;
        let first = self.model.actors.len() as ActorId;
        self.fill_group(group, &context, instances)?;

        let template = self.template(&context, instances);
        let interface = self.kind_of(group).map(Kind::interface);
        if interface.is_some_and(|interface| interface.links.is_some()) {
            self.linked.extend((first..self.model.actors.len() as ActorId).map(|actor| (actor, level)));
        }
        self.outline_group(group, first, &template.0, &context, instances)?;
        let made = &mut self.model.groups[group as usize];
        made.template = template;
        made.stops = flag(stops)?;
        made.rewires = flag(rewires)?;
        made.resumable = flag(resumable)?;
        made.keeps_order = interface.map_or(made.keeps_order, |interface| interface.keeps_order);
        made.schedules = interface.is_some_and(|interface| interface.schedules);
        if let Some(rules) = interface.and_then(|interface| interface.ports.as_ref()) {
            let side = |is_input| if is_input { Side::Recv } else { Side::Send };
            made.ports = Some(rules.iter().map(|rule| ((*rule.name).into(), side(rule.is_input))).collect());
        }
        Ok(Members::Actors { group, first, count: instances.count.unwrap_or(1), is_counted })
    }

    /// Adds a group's actors. A parameter may be large, so those that do not mention `index` are evaluated
    /// once and shared.
    fn fill_group(&mut self, group: u32, context: &Context, instances: Instances) -> Loaded<()> {
        let count = instances.count.unwrap_or(1);
        let kind = self.kind_of(group);
        let varying: Vec<_> = instances.params.iter().filter(|param| mentions_index(param)).collect();
        let mut unvarying = Table::default();
        let mut params = Arc::default();
        self.model.actors.reserve(count as usize);
        for index in 0..count {
            let variables = [("index", index.into())];
            if index == 0 {
                let all = self.scope.table(instances.params, &variables)?;
                let varies = |key: &Key| varying.iter().any(|param| Key::from(&*param.key) == *key);
                unvarying = all.fields().iter().filter(|(key, _)| !varies(key)).cloned().collect();
                params = self.checked_params(all, group, kind, context, instances)?;
            } else if !varying.is_empty() {
                let all = self.scope.table(varying.iter().copied(), &variables)?.over(&unvarying);
                params = self.checked_params(all, group, kind, context, instances)?;
            }
            let pin = instances.pin(&mut self.scope, context, &variables)?;
            self.model.add_actor(group, index, &params, pin);
            if let Some(director) = context.platform {
                let actor = self.model.actors.len() as ActorId - 1;
                let added = self.platforms.add_actor(&mut self.model, director, actor);
                added.map_err(|problem| instances.table.mistake(problem))?;
            }
        }
        Ok(())
    }

    /// The parameters and the node of actors that a run creates in the group: all that can be evaluated
    /// without an `index`.
    fn template(&mut self, context: &Context, instances: Instances) -> (Arc<Table>, Option<u32>) {
        let constant = |param: &Item| Some((Key::from(&*param.key), self.scope.value(param, &[]).ok()?));
        let params = instances.params.iter().filter_map(constant).collect();
        let pin = instances.pin(&mut self.scope, context, &[]).unwrap_or(context.pin);
        (Arc::new(params), pin)
    }

    /// Has an actor's kind check its parameters now, while a mistake can still point at their lines.
    fn checked_params(
        &mut self,
        mut params: Table,
        group: u32,
        kind: Option<&Kind>,
        context: &Context,
        instances: Instances,
    ) -> Loaded<Arc<Table>> {
        let Some(kind) = kind else { return Ok(Arc::new(params)) };
        if kind.interface().reads_rows {
            params = self.with_rows(params, context, instances.table)?;
        }
        if let Some(known) = &kind.interface().params {
            instances.check_param_names(known.iter().map(String::as_str))?;
        }
        let params = Arc::new(params);
        if let Some(list) = kind.interface().files {
            let paths = list(&self.with_shared(&params, group))
                .map_err(|error| self.mistake_in_params(&error, &params, instances))?;
            self.add_files(group, &paths, context, instances)?;
        }
        kind.check(&self.with_shared(&params, group))
            .map_err(|error| self.mistake_in_params(&error, &params, instances))?;
        Ok(params)
    }

    fn with_shared(&self, own: &Arc<Table>, group: u32) -> Params {
        Params::new(own.clone(), self.model.groups[group as usize].shared.clone())
    }

    /// The group holds the files, so that each travels once however many actors read it.
    fn add_files(
        &mut self,
        group: u32,
        paths: &[String],
        context: &Context,
        instances: Instances,
    ) -> Loaded<()> {
        for path in paths {
            let shared = &mut self.model.groups[group as usize].shared;
            let known = shared.get(Params::FILES).and_then(Value::as_table).cloned().unwrap_or_default();
            if known.get(path).is_none() {
                let bytes =
                    self.scope.files.read_bytes(&context.path_from_model(path), &instances.table.at)?;
                let files = Table::from_iter([(Key::from(&**path), Value::Text(bytes))]).over(&known);
                let files = Table::from_iter([(Key::from(Params::FILES), Value::Table(Arc::new(files)))]);
                *shared = Arc::new(files.over(shared));
            }
        }
        Ok(())
    }

    /// Gives a group what its kind can say only from parameters. They are its first actor's, or else the `template` of
    /// those that a run creates, which may be incomplete.
    fn outline_group(
        &mut self,
        group: u32,
        first: ActorId,
        template: &Arc<Table>,
        context: &Context,
        instances: Instances,
    ) -> Loaded<()> {
        let Some(interface) = self.kind_of(group).map(Kind::interface) else { return Ok(()) };
        let is_empty = instances.count == Some(0);
        if is_empty && let Some(list) = interface.files {
            let paths = list(&self.with_shared(template, group)).unwrap_or_default();
            self.add_files(group, &paths, context, instances)?;
        }
        let Some(give) = interface.outline else { return Ok(()) };
        let outline = if is_empty {
            give(&self.with_shared(template, group)).ok()
        } else {
            Some(give(&self.params_of(first)).map_err(|error| instances.table.mistake(error))?)
        };
        let made = &mut self.model.groups[group as usize];
        made.cannot_save = outline.as_ref().is_none_or(|outline| outline.cannot_save);
        if let Some(Outline { inputs, outputs, .. }) = outline {
            let inputs = inputs.into_iter().map(|port| (port.into(), Side::Recv));
            made.ports =
                Some(inputs.chain(outputs.into_iter().map(|port| (port.into(), Side::Send))).collect());
        }
        Ok(())
    }

    /// Points a kind's error at the parameter or the row that it is about, or else at the actor.
    fn mistake_in_params(&self, error: &anyhow::Error, params: &Table, instances: Instances) -> Mistake {
        let fault = error.downcast_ref::<ParamError>();
        let row = fault.and_then(|fault| self.scope.locate_row(params.get(&fault.name)?, fault.row?));
        let param = fault.and_then(|fault| instances.params.iter().find(|param| param.key == fault.name));
        let at = row.unwrap_or(&param.unwrap_or(instances.table).at);
        Mistake::at(at, format!("`{}`: {error:#}", instances.table.key))
    }

    /// A running model reads no files, so the actor gets the contents of its `file` as the parameter `rows`.
    fn with_rows(&mut self, params: Table, context: &Context, actor: &Item) -> Loaded<Table> {
        let Some(path) = params.get("file") else { return Ok(params) };
        let path =
            path.as_str().ok_or_else(|| actor.mistake(format!("`file` must be a path, not {path}")))?;
        let file = self.scope.files.read(&context.path_from_model(path), &actor.at)?;
        let rows = playback::read(&file, self.model.time_unit)?;
        self.scope.note_times(&rows);
        Ok(Table::from_iter([(Key::from("rows"), rows.value)]).over(&params))
    }
}
