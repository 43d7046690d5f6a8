//! Instantiates composites. Each instance is read like a small model, at a new level of the hierarchy.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, Side, is_name};
use tryst_common::value::Table;

use super::instances::Instances;
use crate::build::builder::Builder;
use crate::build::hierarchy::{Context, Definitions, LevelId, Members};
use crate::document::{Data, Item, entries};
use crate::source::Loaded;

/// How deep composites may nest.
const DEEPEST: usize = 32;
const MOST_INSTANCES: usize = 200_000;

const KEYS: [&str; 11] = [
    "inputs",
    "outputs",
    "director",
    "params",
    "composites",
    "actors",
    "channels",
    "mapping",
    "costs",
    "ptides",
    "dataflow",
];

#[derive(Clone, Copy, PartialEq)]
enum Director {
    Csp,
    Metro,
    Ptides,
    Dataflow,
}

const DIRECTORS: [(&str, Director); 4] = [
    ("csp", Director::Csp),
    ("metro2", Director::Metro),
    ("ptides", Director::Ptides),
    ("dataflow", Director::Dataflow),
];

/// The sections that a model and a composite have alike.
pub struct Contents<'a> {
    pub composites: Option<&'a Item>,
    pub actors: Option<&'a Item>,
    pub channels: Option<&'a Item>,
}

impl Builder<'_> {
    pub fn add_contents(&mut self, level: LevelId, contents: Contents) -> Loaded<()> {
        if let Some(composites) = contents.composites {
            let table =
                composites.entries()?.iter().map(|item| (item.key.clone(), Rc::new(item.clone()))).collect();
            let context = &mut self.hierarchy[level].context;
            let outer = context.definitions.take();
            context.definitions = Some(Rc::new(Definitions { table, outer }));
        }
        for table in entries(contents.actors)? {
            self.add_actors(level, table)?;
        }
        if let Some(channels) = contents.channels {
            for table in channels.tables()? {
                self.add_channels(level, table)?;
            }
        }
        Ok(())
    }

    /// Makes the instances of an `[actors.NAME]` table whose `composite` key is the item `named`.
    pub fn add_composites(&mut self, level: LevelId, instances: Instances, named: &Item) -> Loaded<Members> {
        let (definition, mut context) = self.find_definition(level, named)?;
        context.depth += 1;
        if context.depth > DEEPEST {
            let problem = format!("composites nest more than {DEEPEST} deep; does one contain itself?");
            return Err(named.mistake(problem));
        }
        let count = instances.count.unwrap_or(1);
        let mut levels = Vec::new();
        for index in 0..count {
            if self.hierarchy.level_count().max(count as usize) > MOST_INSTANCES {
                let problem = format!("a model may have at most {MOST_INSTANCES} instances of composites");
                return Err(named.mistake(problem));
            }
            let variables = [("index", index.into())];
            let given = self.scope.table(instances.params, &variables)?;
            let prefix = format!("{}.", instances.name(&context, index));
            let pin = instances.pin(&mut self.scope, &context, &variables)?;
            let inner = self.hierarchy.add_level(level, Context { prefix, pin, ..context.clone() });
            self.instantiate(inner, &definition, instances, &given)?;
            levels.push(inner);
        }
        Ok(Members::Composites { levels, is_counted: instances.count.is_some() })
    }

    /// Finds a composite's definition, and the context to read it in.
    ///
    /// A name that ends in `.toml` is a file. Any other is looked up in the `[composites]` tables around,
    /// innermost first.
    fn find_definition(&mut self, level: LevelId, named: &Item) -> Loaded<(Rc<Item>, Context)> {
        let name = self.scope.text(named)?;
        let context = self.hierarchy[level].context.clone();
        if name.to_lowercase().ends_with(".toml") {
            let path = self.path(level, named)?;
            if !self.composite_files.contains_key(&path) {
                let definition = Item::parse(&self.read(level, named)?)?;
                self.composite_files.insert(path.clone(), Rc::new(definition));
            }
            let folder = Path::new(&path).parent().unwrap_or(Path::new("")).to_owned();
            return Ok((
                self.composite_files[&path].clone(),
                Context { folder, definitions: None, ..context },
            ));
        }
        let visible = std::iter::successors(context.definitions.as_deref(), |inner| inner.outer.as_deref());
        let Some(definition) = visible.clone().find_map(|definitions| definitions.table.get(&name)).cloned()
        else {
            let known = visible.flat_map(|definitions| definitions.table.keys()).map(String::as_str);
            let hint = mistake::hint(&name, known);
            return Err(
                named.mistake(format!("`{name}` is neither in [composites] nor a `.toml` file; {hint}"))
            );
        };
        Ok((definition, context))
    }

    /// Fills a new level from a composite's definition, with the `given` values for its parameters.
    fn instantiate(
        &mut self,
        level: LevelId,
        definition: &Item,
        instances: Instances,
        given: &Table,
    ) -> Loaded<()> {
        let [
            inputs,
            outputs,
            director,
            params,
            composites,
            actors,
            channels,
            mapping,
            costs,
            ptides,
            dataflow,
        ] = definition.fields("a composite", KEYS)?;
        let params = entries(params)?;
        instances.check_param_names(params.iter().map(|param| &*param.key))?;
        let outer_params = self.hierarchy[level].context.shared.clone();
        if !params.is_empty() {
            let own_params = self.scope.enter(params, given)?;
            self.hierarchy[level].context.shared = Arc::new(own_params.over(&outer_params));
        }
        self.hierarchy[level].ports = declared_ports(inputs, outputs)?;

        let director = director.map(|director| director.word(&DIRECTORS)).transpose()?;
        for (settings, needed) in [(ptides, Director::Ptides), (dataflow, Director::Dataflow)] {
            if let Some(settings) = settings
                && director != Some(needed)
            {
                return Err(settings.mistake(format!("[{0}] needs `director = \"{0}\"`", settings.key)));
            }
        }
        if let Some(director) = director {
            let actor = self.add_director_actor(level, instances.table)?;
            match director {
                Director::Ptides => self.add_platform(level, actor, ptides)?,
                Director::Dataflow => self.add_dataflow(level, actor, dataflow)?,
                Director::Csp | Director::Metro => {
                    let context = &mut self.hierarchy[level].context;
                    context.csp_composite = Some(actor);
                    context.always_proposes = director == Director::Metro;
                }
            }
        }

        self.add_contents(level, Contents { composites, actors, channels })?;
        if let Some(mapping) = mapping {
            self.add_mapping(level, mapping)?;
        }
        if let Some(costs) = costs {
            self.add_costs(level, costs)?;
        }
        self.scope.exit(params, &outer_params)
    }

    /// Adds the actor that stands for a composite with a director. Ptides and dataflow then replace its
    /// behaviour.
    fn add_director_actor(&mut self, level: LevelId, table: &Item) -> Loaded<ActorId> {
        let context = self.hierarchy[level].context.clone();
        if context.platform.is_some() {
            return Err(table.mistake("a composite on a Ptides platform cannot have a director of its own"));
        }
        let ports = self.hierarchy[level].ports.clone();
        let outputs = ports.iter().filter(|(_, side)| *side == Side::Send).map(|(port, _)| port.to_string());
        let name = context.prefix.trim_end_matches('.');
        let group = self.new_group(&context, name, Behaviour::CspComposite(outputs.collect()), &table.at);
        self.model.groups[group as usize].ports = Some(ports);
        let actor = self.model.actors.len() as ActorId;
        self.model.add_actor(group, 0, &Arc::default(), context.pin);
        self.hierarchy[level].director_actor = Some(actor);
        Ok(actor)
    }
}

fn declared_ports(inputs: Option<&Item>, outputs: Option<&Item>) -> Loaded<Vec<(Arc<str>, Side)>> {
    let mut ports = Vec::<(Arc<str>, Side)>::new();
    for (list, side) in [(inputs, Side::Recv), (outputs, Side::Send)] {
        let Some(list) = list else { continue };
        let Data::List(names) = &list.data else { return Err(list.expected("a list of names")) };
        for item in names {
            let name = item.text()?;
            if !is_name(name) || ports.iter().any(|(known, _)| **known == *name) {
                return Err(
                    item.mistake(format!("`{name}` must be a new name, of letters, digits, `_` and `-`"))
                );
            }
            ports.push((name.into(), side));
        }
    }
    Ok(ports)
}
