//! The processing units, and what ticks and accesses to memory take on each type of them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::document::{Document, Spread, name_of, reference, references, type_of};
use crate::field::draft::plain_name;
use crate::source::Loaded;
use crate::xml::Tag;

/// The bytes that one access moves, if the model has no cache that says so.
const USUAL_LINE: f64 = 64.0;

/// How a unit reaches one memory. The latencies are in seconds, for a read and for a write.
#[derive(Clone, Copy, Default, PartialEq)]
struct Route {
    latencies: [Spread; 2],
    bytes_a_second: Option<f64>,
}

/// Units that take the same time for everything.
pub struct UnitType<'a> {
    pub name: String,
    definition: Option<&'a Tag>,
    frequency: f64,
    /// By the memory's name.
    routes: BTreeMap<String, Route>,
}

pub struct Unit<'a> {
    pub tag: &'a Tag,
    /// Its position in [`Hardware::types`].
    pub unit_type: usize,
}

pub struct Hardware<'a> {
    pub units: Vec<Unit<'a>>,
    pub types: Vec<UnitType<'a>>,
    /// Each memory's own latency in seconds, by its name.
    memories: FxHashMap<String, Spread>,
    /// The name of each label's memory.
    homes: FxHashMap<String, String>,
    line_size: f64,
}

fn frequency_of(document: &Document, module: &Tag) -> Loaded<Option<f64>> {
    let Some(domain) = document.follow(module, "frequencyDomain", "domains")? else { return Ok(None) };
    Ok(document.figure(domain, "defaultValue")?.filter(|&frequency| frequency > 0.0))
}

/// The latency that an element inside `tag` gives in cycles, as seconds.
fn latency(document: &Document, tag: &Tag, name: &str, frequency: f64) -> Loaded<Spread> {
    let cycles = tag.child(name).map(|cycles| document.spread(cycles)).transpose()?;
    Ok(cycles.unwrap_or_default().map(|cycles| cycles / frequency))
}

impl<'a> Hardware<'a> {
    pub fn read(document: &Document<'a>) -> Loaded<Self> {
        let homes = document.all("memoryMapping").iter();
        let line_size = document.all("lineSize").first().map(|size| document.quantity(size)).transpose()?;
        let mut hardware = Self {
            units: Vec::new(),
            types: Vec::new(),
            memories: FxHashMap::default(),
            homes: homes
                .filter_map(|home| reference(home, "abstractElement").zip(reference(home, "memory")))
                .collect(),
            line_size: line_size.filter(|&size| size > 0.0).unwrap_or(USUAL_LINE),
        };
        for &module in document.all("modules") {
            match type_of(module) {
                "ProcessingUnit" => hardware.add_unit(document, module)?,
                "Memory" => {
                    let definition = document.follow(module, "definition", "definitions")?;
                    let own = definition.zip(frequency_of(document, module)?);
                    let own = own.map(|(definition, frequency)| {
                        latency(document, definition, "accessLatency", frequency)
                    });
                    hardware
                        .memories
                        .insert(name_of(module).to_owned(), own.transpose()?.unwrap_or_default());
                }
                _ => {}
            }
        }
        Ok(hardware)
    }

    fn add_unit(&mut self, document: &Document<'a>, tag: &'a Tag) -> Loaded<()> {
        let definition = document.follow(tag, "definition", "definitions")?;
        let frequency = frequency_of(document, tag)?.ok_or_else(|| {
            document
                .mistake(tag, format!("`{}` needs a frequency domain with a `defaultValue`", name_of(tag)))
        })?;
        let mut routes = BTreeMap::new();
        for access in tag.all("accessElements") {
            let [read, write] =
                ["readLatency", "writeLatency"].map(|name| latency(document, access, name, frequency));
            let route = Route {
                latencies: [read?, write?],
                bytes_a_second: document.figure(access, "dataRate")?.filter(|&rate| rate > 0.0),
            };
            routes.extend(reference(access, "destination").map(|memory| (memory, route)));
        }
        let definition_name = definition.map_or("core", name_of);
        let has_definition = |known: &&UnitType| known.definition.map_or("core", name_of) == definition_name;
        let is_alike = |known: &UnitType| {
            has_definition(&known) && known.frequency == frequency && known.routes == routes
        };
        let unit_type = self.types.iter().position(is_alike).unwrap_or(self.types.len());
        if unit_type == self.types.len() {
            let wanted = plain_name(definition_name);
            let is_taken = self.types.iter().any(|known| known.name == wanted);
            let name = if is_taken { format!("{wanted}-{}", plain_name(name_of(tag))) } else { wanted };
            self.types.push(UnitType { name, definition, frequency, routes });
        }
        self.units.push(Unit { tag, unit_type });
        Ok(())
    }

    /// How long a unit of this type stalls for a label of so many bytes. `None` if the label is in no memory.
    ///
    /// Each cache line takes the latency of the route and that of the memory. If the route's data rate is slower than
    /// that, it decides instead.
    pub fn access_time(
        &self,
        unit_type: &UnitType,
        label: &str,
        bytes: f64,
        is_write: bool,
    ) -> Option<Spread> {
        let memory = self.homes.get(label)?;
        let route = unit_type.routes.get(memory).copied().unwrap_or_default();
        let each_line = route.latencies[usize::from(is_write)]
            .plus(self.memories.get(memory).copied().unwrap_or_default());
        let lines = (bytes / self.line_size).ceil().max(1.0);
        let at_data_rate = route.bytes_a_second.map_or(0.0, |rate| bytes / rate);
        Some(each_line.map(|time| (lines * time).max(at_data_rate)))
    }
}

impl UnitType<'_> {
    /// The entry of a `Ticks` or an `ExecutionNeed` that is meant for this type.
    fn extended<'t>(&self, item: &'t Tag) -> Option<&'t Tag> {
        item.all("extended").find(|entry| reference(entry, "key").as_deref() == self.definition.map(name_of))
    }

    /// The time that a `Ticks` takes, or `None` if it gives none for this type.
    pub fn time_of_ticks(&self, document: &Document, ticks: &Tag) -> Loaded<Option<Spread>> {
        let given = self.extended(ticks).and_then(|entry| entry.child("value")).or(ticks.child("default"));
        given.map(|ticks| Ok(document.spread(ticks)?.map(|ticks| ticks / self.frequency))).transpose()
    }

    /// The time that an `ExecutionNeed` takes. Each need is divided by this type's feature of that category, such as
    /// its instructions in a cycle.
    pub fn time_of_needs(&self, document: &Document, item: &Tag) -> Loaded<Option<Spread>> {
        let needs: Vec<_> = match self.extended(item) {
            Some(entry) => entry.all("value").collect(),
            None => item.all("needs").chain(item.all("default")).collect(),
        };
        let features =
            self.definition.map(|definition| references(definition, "features")).unwrap_or_default();
        let mut total = None;
        for need in needs {
            let category = need.get("key").unwrap_or_default();
            let feature =
                features.iter().find_map(|feature| feature.strip_prefix(category)?.strip_prefix('/'));
            let (Some(feature), Some(amount)) = (feature, need.child("value")) else { return Ok(None) };
            let listed = document
                .find("featureCategories", category, need)?
                .all("features")
                .find(|own| name_of(own) == feature);
            let in_a_cycle =
                listed.map(|feature| document.quantity(feature)).transpose()?.filter(|&amount| amount > 0.0);
            let Some(in_a_cycle) = in_a_cycle else { return Ok(None) };
            let time = document.spread(amount)?.map(|amount| amount / in_a_cycle / self.frequency);
            total = Some(time.plus(total.unwrap_or_default()));
        }
        Ok(total)
    }
}
