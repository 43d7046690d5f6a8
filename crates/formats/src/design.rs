//! A design: one choice for each thing that `[search]` leaves free.

use serde::{Deserialize, Serialize};
use tryst_common::value::Value;

use crate::document::{Item, ItemMaker};

/// What a design changes in a model. All but its parameters become the model's `[design]`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Design {
    /// Parameters and their values, as `--set` takes them.
    pub params: Vec<(String, String)>,
    /// Tasks and their processors.
    pub place: Vec<(String, String)>,
    /// The bus that carries each send from one processor to another.
    pub bus: Option<String>,
    /// Tasks and their priorities.
    pub priorities: Vec<(String, f64)>,
    /// Tasks and their offsets.
    pub offsets: Vec<(String, f64)>,
    /// The names of [`Buffer`]s, and their capacities.
    pub capacities: Vec<(String, f64)>,
}

/// A channel whose capacity a design can set.
pub struct Buffer {
    /// Its sending port, or `FROM -> TO` if that port has other channels too.
    pub name: String,
    /// Its sending and its receiving port.
    pub ends: [String; 2],
    /// The capacity that the model gives it.
    pub capacity: u64,
    /// With less than this, its dataflow actors are sure to deadlock.
    pub least: u64,
}

impl Design {
    /// Its `[design]` table, unless it has only parameters.
    pub(crate) fn table(&self, make: ItemMaker) -> Option<Item> {
        let numbers = |key, entries: &[(String, f64)]| {
            let entry = |(name, number): &(String, f64)| {
                let value = Value::Float(*number);
                make.plain(name, value.as_int().map_or(value, Value::Int))
            };
            make.table(key, entries.iter().map(entry).collect())
        };
        let entries = [
            self.bus.as_ref().map(|bus| make.plain("bus", &**bus)),
            make.table("place", self.place.iter().map(|(task, home)| make.plain(task, &**home)).collect()),
            numbers("priorities", &self.priorities),
            numbers("offsets", &self.offsets),
            numbers("capacities", &self.capacities),
        ];
        make.table("design", entries.into_iter().flatten().collect())
    }
}
