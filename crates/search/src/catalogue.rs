//! A model with what is free in it: it gives the layout for a setting of the parameters, and the design that a genome is.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use tryst_common::mistake;
use tryst_common::model::Model;
use tryst_formats::source::{Loaded, Mistake};
use tryst_formats::{Blueprint, Design, Space, Values, Varied};

use crate::genome::Genome;
use crate::goal::rounded;
use crate::layout::{Layout, Quantity};

/// A range of at most so many values is loaded at each beforehand, as a list is.
const SHORT_RANGE: u32 = 16;
/// With more combinations of listed values than this, only one parameter is changed at a time beforehand.
const MOST_COMBINATIONS: u64 = 256;

/// The designs of a model.
pub struct Catalogue {
    pub(crate) blueprint: Blueprint,
    pub(crate) space: Space,
    /// The model as it is written.
    pub(crate) model: Model,
    /// The figures that the goals name.
    figures: Vec<String>,
    /// `None` where there is no design.
    layouts: FxHashMap<Vec<u32>, Option<Rc<Layout>>>,
    /// The one layout of a space that has only parameters.
    empty: Rc<Layout>,
    /// For each setting of the parameters that has no design: why.
    pub(crate) mistakes: Vec<Mistake>,
}

impl Catalogue {
    /// `figures` are those that the goals name.
    pub fn new(mut blueprint: Blueprint, space: Space, figures: Vec<String>) -> Loaded<Self> {
        let model = blueprint.build(&Design::default(), None)?;
        Ok(Self {
            blueprint,
            space,
            model,
            figures,
            layouts: FxHashMap::default(),
            empty: Rc::default(),
            mistakes: Vec::new(),
        })
    }

    /// Finds the mistakes in the space that need no run, and reads the files that its parameters can lead to.
    pub fn check(&mut self) -> Loaded<()> {
        let own = self.own_params();
        let listed = |(varied, &own): (&Varied, &u32)| match varied.values {
            Values::Range { count, .. } if count > SHORT_RANGE => vec![own],
            _ => (0..varied.values.count()).take(MOST_COMBINATIONS as usize).collect(),
        };
        let lists = self.space.vary.iter().zip(&own).map(listed).collect_vec();
        let combinations = lists.iter().fold(1, |all: u64, list| all.saturating_mul(list.len() as u64));
        let settings = match combinations <= MOST_COMBINATIONS {
            true => lists.iter().map(|list| list.iter().copied()).multi_cartesian_product().collect_vec(),
            false => {
                let changed =
                    |param: usize, position| [&own[..param], &[position], &own[param + 1..]].concat();
                let of_param = |(param, list): (usize, &Vec<u32>)| {
                    list.iter().map(|&position| changed(param, position)).collect_vec()
                };
                lists.iter().enumerate().flat_map(of_param).collect()
            }
        };
        let mut loads = Vec::new();
        for params in &settings {
            loads.push(
                self.blueprint
                    .build(&Design { params: self.param_texts(params), ..Design::default() }, None)
                    .map(drop),
            );
        }
        // A value that loads in no combination is a slip.
        for (param, list) in lists.iter().enumerate().filter(|_| combinations <= MOST_COMBINATIONS) {
            for &position in list {
                let with_it = settings.iter().positions(|params| params[param] == position).collect_vec();
                if with_it.iter().all(|&setting| loads[setting].is_err()) {
                    return self.explain(loads.swap_remove(with_it[0]), &settings[with_it[0]]);
                }
            }
        }
        match settings.iter().any(|params| self.layout(params).is_some()) {
            true => Ok(()),
            false => Err(self.mistakes.remove(0)),
        }
    }

    /// Says at which setting loading has failed, or that a name in `vary` is at fault.
    fn explain(&self, loaded: Loaded<()>, params: &[u32]) -> Loaded<()> {
        loaded.map_err(|mut failure| {
            let is_unknown = |name: &str| {
                failure.message.starts_with(&format!("cannot set `{name}`"))
                    && self.model.params.get(name).is_none()
            };
            if let Some(varied) = self.space.vary.iter().find(|varied| is_unknown(&varied.name)) {
                let hint = mistake::hint(
                    &varied.name,
                    self.model.params.named().map(|(name, _)| name).collect_vec(),
                );
                return Mistake::at(
                    &varied.at,
                    format!("cannot vary `{}`, which is not in [params]; {hint}", varied.name),
                );
            }
            let setting =
                self.param_texts(params).iter().map(|(name, value)| format!("{name}={value}")).join(" ");
            failure.message += &format!(" (with {setting})");
            failure
        })
    }

    /// The model's tables and files.
    pub fn blueprint(&mut self) -> &mut Blueprint {
        &mut self.blueprint
    }

    /// The position of each varied parameter's value in the model, or else of the nearest or the first.
    pub(crate) fn own_params(&self) -> Vec<u32> {
        let position = |varied: &Varied| {
            let (own, values) = (self.model.params.get(&varied.name)?, &varied.values);
            let number = |position| values.number(position, self.model.unit());
            match (values, own.as_float()) {
                (&Values::Range { count, .. }, Some(own)) => {
                    let steps = (own - number(0)?) / (number(1.min(count - 1))? - number(0)?);
                    Some((steps.round() as u32).min(count - 1))
                }
                (_, Some(own)) => (0..values.count()).find(|&position| number(position) == Some(own)),
                _ => (0..values.count()).find(|&position| {
                    values.text(position) == own.as_str().map_or(own.to_string(), str::to_owned)
                }),
            }
        };
        self.space.vary.iter().map(|varied| position(varied).unwrap_or(0)).collect()
    }

    /// Whether a parameter's values are numbers, so that neighbours in its list are alike.
    pub(crate) fn is_ordered(&self, param: usize) -> bool {
        self.space.vary[param].values.number(0, self.model.unit()).is_some()
    }

    /// Whether [`Self::layout`] would not have to build the model.
    pub(crate) fn has_layout(&self, params: &[u32]) -> bool {
        !self.space.has_structure() || self.layouts.contains_key(params)
    }

    /// `None` if the model does not load with these parameters, or its rules cannot be kept.
    pub(crate) fn layout(&mut self, params: &[u32]) -> Option<Rc<Layout>> {
        if !self.space.has_structure() {
            return Some(self.empty.clone());
        }
        if !self.layouts.contains_key(params) {
            let surveyed = self.blueprint.survey(self.param_texts(params));
            let read = surveyed
                .and_then(|(model, buffers)| Layout::read(&model, &buffers, &self.space, &self.figures));
            let layout = read.map_err(|mistake| self.mistakes.push(mistake)).ok();
            self.layouts.insert(params.to_vec(), layout.map(Rc::new));
        }
        self.layouts[params].clone()
    }

    fn param_texts(&self, params: &[u32]) -> Vec<(String, String)> {
        self.space
            .vary
            .iter()
            .zip(params)
            .map(|(varied, &position)| (varied.name.clone(), varied.values.text(position)))
            .collect()
    }

    pub(crate) fn design(&self, genome: &Genome) -> Design {
        let layout = &genome.layout;
        let mut design =
            Design { params: self.param_texts(&genome.params), bus: layout.bus.clone(), ..Design::default() };
        for task in layout.tasks.iter().filter(|task| task.is_placed) {
            design.place.push((task.name.clone(), layout.processors[genome.homes[task.unit]].name.clone()));
        }
        for (task, &level) in genome.plain_order().into_iter().zip(&layout.levels) {
            design.priorities.push((layout.tasks[task].name.clone(), level));
        }
        for (dial, &position) in layout.dials.iter().zip(&genome.dials) {
            let list = if dial.quantity == Quantity::Capacity {
                &mut design.capacities
            } else {
                &mut design.offsets
            };
            list.push((dial.name.clone(), rounded(dial.number(position))));
        }
        design
    }
}
