//! Reads `offsets` and `capacities`. Each such number is a *dial*, which a design sets to one of its positions.

use indexmap::IndexMap;
use tryst_common::mapping::{EventRef, FIRE_BEGIN};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Model};
use tryst_formats::source::{Loaded, Mistake};
use tryst_formats::{Buffer, Names, Space, Values};

use super::jobs::{Jobs, Pattern};
use super::work::{activation_of, priority_of};

const MOST_DIALS: usize = 5000;
/// Unless offsets are listed, the shortest period has at least so many steps.
const STEPS_IN_A_PERIOD: f64 = 1000.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Capacity,
    /// Of a task with this period and priority, on this resource.
    Offset {
        period: f64,
        priority: f64,
        resource: Option<ActorId>,
    },
}

/// Rising numbers.
#[derive(Clone)]
enum Scale {
    Even { first: f64, step: f64, count: u32 },
    Listed(std::rc::Rc<[f64]>),
}

pub struct Dial {
    pub name: String,
    pub quantity: Quantity,
    scale: Scale,
    /// The lowest position that can work.
    pub lowest: u32,
    /// The position that is nearest to the model's own value.
    pub own: u32,
}

impl Dial {
    fn new(name: String, quantity: Quantity, scale: Scale, least: f64, own: f64) -> Self {
        let mut dial = Self { name, quantity, scale, lowest: 0, own: 0 };
        dial.lowest = dial.position_of(least);
        dial.own = dial.position_of(own);
        dial
    }

    pub fn highest(&self) -> u32 {
        match &self.scale {
            Scale::Even { count, .. } => count - 1,
            Scale::Listed(numbers) => numbers.len() as u32 - 1,
        }
    }

    pub fn number(&self, position: u32) -> f64 {
        match &self.scale {
            Scale::Even { first, step, .. } => first + f64::from(position) * step,
            Scale::Listed(numbers) => numbers[position as usize],
        }
    }

    /// The lowest position that can work whose number is at least this, or else the highest.
    pub fn position_of(&self, number: f64) -> u32 {
        let position = match &self.scale {
            Scale::Even { first, step, .. } => ((number - first) / step - 1e-9).ceil() as u32,
            Scale::Listed(numbers) => numbers.partition_point(|&own| own < number) as u32,
        };
        position.clamp(self.lowest, self.highest())
    }
}

pub fn read(jobs: &Jobs, buffers: &[Buffer], space: &Space) -> Loaded<Vec<Dial>> {
    let mut dials = IndexMap::new();
    let mut add = |dial: Dial, names: &Names| {
        dials.insert(dial.name.clone(), dial);
        let too_many = || {
            Mistake::at(&names.at, format!("a search may set at most {MOST_DIALS} offsets and capacities"))
        };
        if dials.len() > MOST_DIALS { Err(too_many()) } else { Ok(()) }
    };
    for (names, values) in &space.offsets {
        offsets(jobs, names, values.as_ref())?.into_iter().try_for_each(|dial| add(dial, names))?;
    }
    for (names, values) in &space.capacities {
        let scale =
            scale_of(values, jobs.model, names, "a capacity must be a whole number, 0 or more", |own| {
                own.fract() == 0.0
            })?;
        for text in &names.patterns {
            let pattern = Pattern::new(text);
            let is_named =
                |buffer: &&Buffer| buffer.ends.iter().chain([&buffer.name]).any(|name| pattern.covers(name));
            let mut named = buffers.iter().filter(is_named).peekable();
            if named.peek().is_none() {
                let hint = mistake::hint(text, buffers.iter().map(|buffer| &*buffer.name));
                return Err(Mistake::at(
                    &names.at,
                    format!("`{text}` names no channel that has a capacity; {hint}"),
                ));
            }
            for Buffer { name, capacity, least, .. } in named {
                add(
                    Dial::new(
                        name.clone(),
                        Quantity::Capacity,
                        scale.clone(),
                        *least as f64,
                        *capacity as f64,
                    ),
                    names,
                )?;
            }
        }
    }
    Ok(dials.into_values().collect())
}

fn offsets(jobs: &Jobs, names: &Names, values: Option<&Values>) -> Loaded<Vec<Dial>> {
    let model = jobs.model;
    let timing_of =
        |actor| activation_of(model, actor).and_then(|own| Some((actor, own.period?, own.offset)));
    let mut tasks = Vec::new();
    for text in &names.patterns {
        let known = tasks.len();
        tasks.extend(jobs.actors_named(text).into_iter().filter_map(|(actor, _)| timing_of(actor)));
        if tasks.len() == known {
            return Err(
                jobs.unknown(names, text, "task or frame with a period", |actor| timing_of(actor).is_some())
            );
        }
    }
    let given = values
        .map(|values| scale_of(values, model, names, "an offset must be a time, 0 or more", |_| true))
        .transpose()?;
    let shortest = tasks.iter().map(|&(_, period, _)| period).fold(f64::INFINITY, f64::min);
    let step = libm::pow(10.0, (libm::log10(shortest / STEPS_IN_A_PERIOD) + 1e-9).floor())
        .max(model.resolution.tick());
    let dial = |(actor, period, offset): (ActorId, f64, f64)| {
        let job = EventRef { actor, event: FIRE_BEGIN.into() };
        let resource = jobs.lines_of(&job).first().map(|line| line.resource);
        let quantity = Quantity::Offset { period, priority: priority_of(jobs, &job), resource };
        let within_period =
            Scale::Even { first: 0.0, step, count: ((period / step - 1e-6).ceil() as u32).clamp(1, 1 << 30) };
        Dial::new(model.name(actor), quantity, given.clone().unwrap_or(within_period), 0.0, offset)
    };
    Ok(tasks.into_iter().map(dial).collect())
}

/// Each value must be finite, at least 0, and `is_fit`. Otherwise the mistake is the `rule`.
fn scale_of(
    values: &Values,
    model: &Model,
    names: &Names,
    rule: &str,
    is_fit: fn(f64) -> bool,
) -> Loaded<Scale> {
    let number = |position| {
        let number =
            values.number(position, model.unit()).filter(|&own| own.is_finite() && own >= 0.0 && is_fit(own));
        number.ok_or_else(|| Mistake::at(&names.at, format!("{rule}, not `{}`", values.text(position))))
    };
    if let Values::Range { count: count @ 3.., .. } = *values {
        let [first, last, _] = [number(0)?, number(count - 1)?, number(1)?];
        return Ok(Scale::Even {
            first: first.min(last),
            step: (last - first).abs() / f64::from(count - 1),
            count,
        });
    }
    let mut numbers = (0..values.count()).map(number).collect::<Loaded<Vec<_>>>()?;
    numbers.sort_by(f64::total_cmp);
    numbers.dedup();
    Ok(Scale::Listed(numbers.into()))
}
