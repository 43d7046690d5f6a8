//! Composites. Each instance is read as a small model whose names and ports join those around it.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use tryst_common::mistake;
use tryst_common::model::{ActorId, Behaviour, Side, is_name};
use tryst_common::value::Table;

use super::actors::Instances;
use super::builder::{Builder, Context, Definitions, Level, LevelId, Members};
use super::document::{Data, Item, entries};
use super::source::Loaded;

const DEEPEST: usize = 32;
const MOST_INSTANCES: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
enum Director {
    Csp,
    Metro,
    Ptides,
    Dataflow,
}

/// The parts that a model and a composite have alike.
pub struct Contents<'a> {
    pub composites: Option<&'a Item>,
    pub actors: Option<&'a Item>,
    pub channels: Option<&'a Item>,
}

impl Builder<'_> {
    pub fn add_contents(
        &mut self,
        level: LevelId,
        Contents { composites, actors, channels }: Contents,
    ) -> Loaded<()> {
        let context = &mut self.levels[level].context;
        if let Some(composites) = composites {
            context.definitions = Some(Rc::new(Definitions {
                table: composites
                    .entries()?
                    .iter()
                    .map(|item| (item.key.clone(), Rc::new(item.clone())))
                    .collect(),
                outer: context.definitions.take(),
            }));
        }
        entries(actors)?.iter().try_for_each(|actor| self.add_actors(level, actor))?;
        channels
            .map_or(Ok(&[][..]), Item::tables)?
            .iter()
            .try_for_each(|channel| self.add_channels(level, channel))
    }

    pub fn add_composites(&mut self, level: LevelId, instances: Instances, named: &Item) -> Loaded<Members> {
        let (definition, mut context) = self.definition(level, named)?;
        context.depth += 1;
        if context.depth > DEEPEST {
            return Err(
                named.mistake(format!("composites nest more than {DEEPEST} deep; does one contain itself?"))
            );
        }
        let mut levels = Vec::new();
        for index in 0..instances.count.unwrap_or(1) {
            if self.levels.len().max(instances.count.unwrap_or(1) as usize) > MOST_INSTANCES {
                return Err(named
                    .mistake(format!("a model may have at most {MOST_INSTANCES} instances of composites")));
            }
            let variables = [("index", index.into())];
            let given = self.scope.table(instances.params, &variables)?;
            let name = instances.name(&self.levels[level].context, index);
            let context = Context {
                prefix: format!("{name}."),
                pin: self.pin(level, instances, &variables)?,
                ..context.clone()
            };
            levels.push(self.levels.len());
            self.levels.push(Level { context, outer: Some(level), ..Level::default() });
            self.instantiate(&definition, instances, &given)?;
        }
        Ok(Members::Composites { levels, is_counted: instances.count.is_some() })
    }

    /// A name that ends in `.toml` is a file's; any other is looked up in the `[composites]` around.
    fn definition(&mut self, level: LevelId, named: &Item) -> Loaded<(Rc<Item>, Context)> {
        let (name, context) = (self.scope.text(named)?, self.levels[level].context.clone());
        if name.to_lowercase().ends_with(".toml") {
            let path = self.path(level, named)?;
            if !self.documents.contains_key(&path) {
                let document = Item::parse(&self.read(level, named)?)?;
                self.documents.insert(path.clone(), Rc::new(document));
            }
            let folder = Path::new(&path).parent().unwrap_or(Path::new("")).to_owned();
            return Ok((self.documents[&path].clone(), Context { folder, definitions: None, ..context }));
        }
        let tables = std::iter::successors(context.definitions.as_deref(), |inner| inner.outer.as_deref());
        let known = tables.clone().flat_map(|definitions| definitions.table.keys()).map(String::as_str);
        let definition =
            tables.clone().find_map(|definitions| definitions.table.get(&name)).cloned().ok_or_else(
                || {
                    let hint = mistake::hint(&name, known);
                    named.mistake(format!("`{name}` is neither in [composites] nor a `.toml` file; {hint}"))
                },
            )?;
        Ok((definition, context))
    }

    /// Fills the level added last.
    fn instantiate(&mut self, definition: &Item, instances: Instances, given: &Table) -> Loaded<()> {
        let keys = [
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
        ] = definition.fields("a composite", keys)?;
        let (level, params) = (self.levels.len() - 1, entries(params)?);
        let names = params.iter().map(|param| &*param.key);
        if let Some(stray) = instances.params.iter().find(|param| names.clone().all(|name| name != param.key))
        {
            let hint = mistake::hint(&stray.key, names);
            return Err(
                stray.mistake(format!("`{}` has no parameter `{}`; {hint}", instances.table.key, stray.key))
            );
        }
        let outer = self.levels[level].context.shared.clone();
        if !params.is_empty() {
            self.levels[level].context.shared = Arc::new(self.scope.enter(params, given)?.over(&outer));
        }
        self.levels[level].ports = declared_ports(inputs, outputs)?;
        let directors = [
            ("csp", Director::Csp),
            ("metro2", Director::Metro),
            ("ptides", Director::Ptides),
            ("dataflow", Director::Dataflow),
        ];
        let director = director.map(|director| director.word(&directors)).transpose()?;
        for (settings, owner) in [(ptides, Director::Ptides), (dataflow, Director::Dataflow)] {
            if let Some(stray) = settings.filter(|_| director != Some(owner)) {
                return Err(stray.mistake(format!("[{0}] needs `director = \"{0}\"`", stray.key)));
            }
        }
        director.map_or(Ok(()), |director| {
            self.add_shell(level, director, instances.table, ptides.or(dataflow))
        })?;
        self.add_contents(level, Contents { composites, actors, channels })?;
        mapping.map_or(Ok(()), |mapping| self.read_mapping(level, mapping))?;
        costs.map_or(Ok(()), |file| self.read(level, file).and_then(|file| self.add_costs(level, &file)))?;
        self.scope.leave(params, &outer)
    }

    fn add_shell(
        &mut self,
        level: LevelId,
        director: Director,
        table: &Item,
        settings: Option<&Item>,
    ) -> Loaded<()> {
        let (context, ports) = (self.levels[level].context.clone(), self.levels[level].ports.clone());
        if context.platform.is_some() {
            return Err(table.mistake("a composite on a Ptides platform cannot have a director of its own"));
        }
        let (shell, name) = (self.model.actors.len() as ActorId, context.prefix.trim_end_matches('.'));
        let outputs = ports.iter().filter(|(_, side)| *side == Side::Send).map(|(port, _)| port.to_string());
        let group = self.new_group(&context, name, Behaviour::CspComposite(outputs.collect()), &table.at);
        self.model.groups[group as usize].ports = Some(ports);
        self.model.add_actor(group, 0, &Arc::default(), context.pin);
        let Level { context, shell: own, .. } = &mut self.levels[level];
        *own = Some(shell);
        if director == Director::Ptides {
            context.platform = Some(shell);
            return self.add_platform(level, shell, settings);
        } else if director == Director::Dataflow {
            return self.add_dataflow(level, shell, settings);
        }
        (context.csp_composite, context.always_proposes) = (Some(shell), director == Director::Metro);
        Ok(())
    }
}

fn declared_ports(inputs: Option<&Item>, outputs: Option<&Item>) -> Loaded<Vec<(Arc<str>, Side)>> {
    let mut ports = Vec::<(Arc<str>, Side)>::new();
    for (list, side) in [(inputs, Side::Recv), (outputs, Side::Send)]
        .into_iter()
        .filter_map(|(list, side)| Some((list?, side)))
    {
        let Data::List(names) = &list.data else { return Err(list.expected("a list of names")) };
        for item in names {
            match item.text()? {
                name if is_name(name) && ports.iter().all(|(known, _)| **known != *name) => {
                    ports.push((name.into(), side))
                }
                name => {
                    return Err(
                        item.mistake(format!("`{name}` must be a new name, of letters, digits, `_` and `-`"))
                    );
                }
            }
        }
    }
    Ok(ports)
}
