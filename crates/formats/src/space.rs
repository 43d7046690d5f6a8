//! Reads `[search]`, which says what `tryst search` may change. The names in it are looked up by the search.

use rustc_hash::FxHashSet;
use tryst_common::mistake::Location;

use crate::document::{Data, Item, entries};
use crate::source::Loaded;
use crate::values::Values;

const LONGEST_RANGE: u32 = 1_000_000_000;

/// Names of actors or ports, in which `*` stands for any text.
#[derive(Clone)]
pub struct Names {
    /// At least one.
    pub patterns: Vec<String>,
    /// Where they are written.
    pub at: Location,
}

/// A parameter of the model, and the values to try for it.
#[derive(Clone)]
pub struct Varied {
    /// The parameter's name.
    pub name: String,
    /// Its values.
    pub values: Values,
    /// Where they are written.
    pub at: Location,
}

/// What is free in a model. Where two entries are about the same thing, the later holds.
#[derive(Clone, Default)]
pub struct Space {
    /// Tasks, and the processors that each may be on.
    pub place: Vec<(Names, Names)>,
    /// Tasks, and the processors to which their choice is narrowed.
    pub only_on: Vec<(Names, Names)>,
    /// Sets of tasks that share a processor.
    pub together: Vec<Names>,
    /// Sets of tasks of which no two share a processor.
    pub apart: Vec<Names>,
    /// The bus that carries each send from one processor to another.
    pub bus: Option<Names>,
    /// Tasks that may be in any order of urgency.
    pub priorities: Vec<Names>,
    /// Tasks, and their offsets. Without values, an offset is any within the task's period.
    pub offsets: Vec<(Names, Option<Values>)>,
    /// Channels, and their capacities.
    pub capacities: Vec<(Names, Values)>,
    /// Parameters.
    pub vary: Vec<Varied>,
}

impl Space {
    /// Whether more than parameters is free.
    pub fn has_structure(&self) -> bool {
        let tables = [self.place.len(), self.only_on.len(), self.offsets.len(), self.capacities.len()];
        let lists = [&self.together, &self.apart, &self.priorities];
        tables != [0; 4] || lists.iter().any(|list| !list.is_empty()) || self.bus.is_some()
    }

    /// Whether nothing is free.
    pub fn is_empty(&self) -> bool {
        !self.has_structure() && self.vary.is_empty()
    }

    /// Adds what a `[search]` table says.
    pub(crate) fn add(&mut self, table: &Item) -> Loaded<()> {
        let keys =
            ["place", "only_on", "together", "apart", "bus", "priorities", "offsets", "capacities", "vary"];
        let [place, only_on, together, apart, bus, priorities, offsets, capacities, vary] =
            table.fields("[search]", keys)?;
        for (table, pairs) in [(place, &mut self.place), (only_on, &mut self.only_on)] {
            for entry in entries(table)? {
                pairs.push((names_in_key(entry)?, names(entry)?));
            }
        }
        for (rules, sets) in [(together, &mut self.together), (apart, &mut self.apart)] {
            match rules.map(|rules| &rules.data) {
                Some(Data::List(lists)) if lists.iter().all(|list| list.plain().is_none()) => {
                    sets.extend(lists.iter().map(names).collect::<Loaded<Vec<_>>>()?)
                }
                _ => sets.extend(rules.map(names).transpose()?),
            }
        }
        self.bus = bus.map(names).transpose()?.or(self.bus.take());
        self.priorities.extend(priorities.map(names).transpose()?);
        match offsets.map(|offsets| &offsets.data) {
            Some(Data::Table(entries)) => {
                for entry in entries {
                    let is_any = entry.plain().and_then(|value| value.as_bool()) == Some(true);
                    self.offsets.push((names_in_key(entry)?, (!is_any).then(|| values(entry)).transpose()?));
                }
            }
            _ => self.offsets.extend(offsets.map(names).transpose()?.map(|tasks| (tasks, None))),
        }
        for entry in entries(capacities)? {
            self.capacities.push((names_in_key(entry)?, values(entry)?));
        }
        for entry in entries(vary)? {
            self.vary.retain(|earlier| earlier.name != entry.key);
            self.vary.push(Varied { name: entry.key.clone(), values: values(entry)?, at: entry.at.clone() });
        }
        Ok(())
    }
}

fn split_names<'a>(item: &Item, texts: impl IntoIterator<Item = &'a str>) -> Loaded<Names> {
    let all = texts.into_iter().flat_map(|text| text.split(',')).map(str::trim);
    let patterns: Vec<_> = all.filter(|name| !name.is_empty()).map(str::to_owned).collect();
    if patterns.is_empty() {
        return Err(item.mistake("a name is missing; write one, or `*` for all"));
    }
    Ok(Names { patterns, at: item.at.clone() })
}

fn names_in_key(entry: &Item) -> Loaded<Names> {
    if matches!(entry.data, Data::Table(_)) {
        return Err(entry.mistake(format!("put a name with a dot in quotes, as in \"{}.NAME\"", entry.key)));
    }
    split_names(entry, [&*entry.key])
}

/// Reads a name, or a list of them.
fn names(item: &Item) -> Loaded<Names> {
    let list = item.list().unwrap_or(std::slice::from_ref(item));
    let texts = list.iter().map(|name| name.text().map_err(|_| name.expected("a name, or a list of names")));
    split_names(item, texts.collect::<Loaded<Vec<_>>>()?)
}

fn values(item: &Item) -> Loaded<Values> {
    let as_typed = |value: &Item| value.text().map_or_else(|_| value.to_toml().to_string(), str::to_owned);
    let mut values = match &item.data {
        Data::List(list) if !list.is_empty() => Values::List(list.iter().map(as_typed).collect()),
        Data::Plain(_) => {
            Values::parse(&as_typed(item), LONGEST_RANGE).map_err(|problem| item.mistake(problem))?
        }
        _ => return Err(item.expected("a range such as \"1..8\", or a list with at least one value")),
    };
    if let Values::List(texts) = &mut values {
        let mut seen = FxHashSet::default();
        texts.retain(|text| seen.insert(text.clone()));
    }
    Ok(values)
}
