//! Finds, for each input on a Ptides platform, how long before its timestamp an event there is safe to process.
//!
//! An event is safe once no sensor or network port can still bring an earlier one to the same actor.

use rustc_hash::FxHashMap;

use super::causality::trace;
use super::layout::{Plan, PortId};
use super::planner::Planner;
use crate::classes::Domain;
use crate::domains::description::{OF_DIRECTOR, OF_THROTTLE, PartId};
use crate::problem::{Checked, Problem};

/// The most pairs of inputs on one platform of which the first can reach the second.
const MOST_PATHS: usize = 10_000_000;

impl Planner<'_> {
    pub fn find_delay_offsets(&mut self) {
        self.for_each_part(|planner, part| match planner.plan.domain(part) {
            Some(Domain::Ptides) => planner.analyse_platform(part),
            _ => Ok(()),
        });
    }

    fn analyse_platform(&mut self, platform: PartId) -> Checked<()> {
        let clock_error = self.number(platform, &format!("{OF_DIRECTOR}clockSynchronizationErrorBound"))?;
        let plan = &self.plan;
        let members = plan.inside(platform).members.clone();
        let inputs: Vec<_> = members.iter().flat_map(|&member| &plan.parts[member].inputs).copied().collect();

        let mut least_delays = FxHashMap::default();
        for &input in inputs.iter().filter(|&&input| !plan.ports[input].takes.is_empty()) {
            least_delays.insert((input, input), 0.0);
            for effect in &plan.ports[input].effects {
                for (sink, path) in trace(plan, effect.output) {
                    let least = least_delays.entry((input, sink)).or_insert(f64::INFINITY);
                    *least = f64::min(*least, effect.delay + path.delay);
                }
            }
            if least_delays.len() > MOST_PATHS {
                return Err(Problem::at(
                    plan.inside(platform).line,
                    "so large a platform is not supported by tryst",
                ));
            }
        }

        // How far ahead of the platform's time each port's next event may be, at the least.
        let mut leads = FxHashMap::<PortId, f64>::default();
        for (origin, lead) in origins(plan, platform) {
            for (sink, path) in trace(plan, origin) {
                let least = leads.entry(sink).or_insert(f64::INFINITY);
                *least = least.min(lead + path.delay);
            }
        }
        for &input in &inputs {
            let (owner, name) = (self.plan.ports[input].owner, self.plan.ports[input].name.clone());
            let is_manual = self.flag(owner, &format!("{name}.NoSafeToProcessAnalysis"))? == Some(true);
            // A file keeps the offsets of an earlier run. Ptolemy II goes by them where it computes none.
            self.plan.ports[input].delay_offset = if is_manual || self.plan.ports[input].takes.is_empty() {
                self.number(owner, &format!("{name}.delayOffset"))?
            } else {
                let mut lead = rivals(&self.plan, input)
                    .filter_map(|rival| leads.get(&rival).copied())
                    .fold(f64::INFINITY, f64::min);
                if self.plan.inside(platform).is_metro_form {
                    lead =
                        self.number(owner, "timePrecision")?.map_or(lead, |precision| lead.min(-precision));
                }
                Some(lead - clock_error.unwrap_or(0.0))
            };
        }
        for member in members {
            self.number(member, "delayOffset")?;
            find_slacks(&mut self.plan, member);
        }
        self.inside_mut(platform).least_delays = least_delays;
        Ok(())
    }
}

/// The ports at which events begin, each with the least time by which their timestamps are ahead of the platform's.
fn origins(plan: &Plan, platform: PartId) -> Vec<(PortId, f64)> {
    let mut origins = Vec::new();
    for &input in &plan.parts[platform].inputs {
        let Some(device) = plan.ports[input].device else { continue };
        origins.push((input, -device.delay_bound - device.network_lateness()));
    }
    for &member in &plan.inside(platform).members {
        let part = &plan.parts[member];
        let is_source = part.inputs.iter().all(|&input| plan.sources(input).next().is_none());
        if let Some(lookahead) = plan.throttle(member, "LookaheadTime").filter(|_| is_source) {
            origins.extend(part.outputs.iter().map(|&output| (output, lookahead)));
        }
    }
    origins
}

/// Finds how soon what an actor sends, and so what it takes, is due at an actuator or a network transmitter.
fn find_slacks(plan: &mut Plan, part: PartId) {
    for output in plan.parts[part].outputs.clone() {
        let ends = trace(plan, output).into_values().filter_map(|path| {
            let device = plan.ports[path.output].device.filter(|_| plan.ports[path.output].is_output)?;
            Some(path.delay + device.network_lateness())
        });
        plan.ports[output].slack = ends.reduce(f64::min);
    }
    for input in plan.parts[part].inputs.clone() {
        let effects = plan.ports[input].effects.iter();
        plan.ports[input].slack = effects
            .filter_map(|effect| Some(effect.delay + plan.ports[effect.output].slack?))
            .reduce(f64::min);
    }
}

/// The inputs of the same actor whose events must be processed in order with this one's.
fn rivals(plan: &Plan, input: PortId) -> impl Iterator<Item = PortId> {
    let part = &plan.parts[plan.ports[input].owner];
    part.inputs.iter().copied().filter(move |&other| {
        let shares = |output| plan.ports[other].effects.iter().any(|effect| effect.output == output);
        part.outputs.is_empty() || plan.ports[input].effects.iter().any(|effect| shares(effect.output))
    })
}

impl Plan {
    /// A source's `maximumLookaheadTime` or `maximumFutureEvents`, by the end of its name, if that is in use.
    pub fn throttle(&self, part: PartId, limit: &str) -> Option<f64> {
        self.initial(part, &format!("{OF_THROTTLE}useMaximum{limit}"))
            .filter(|flag| flag.value == true.into())?;
        self.initial(part, &format!("{OF_THROTTLE}maximum{limit}"))
            .map_or(Some(0.0), |limit| limit.value.as_float())
    }

    /// How long before its timestamp a firing that an actor has asked for may take place. `None` means at any time.
    pub fn own_delay_offset(&self, id: PartId) -> Option<f64> {
        let part = &self.parts[id];
        let number = |name| self.initial(id, name).and_then(|token| token.value.as_float());
        let is_fed = |name| self.port(id, name).is_some_and(|port| !self.ports[port].takes.is_empty());
        if part.behaves_as("time_delay") && is_fed("delay") {
            return number("minimumDelay");
        }
        let is_metro_form = part.director.is_some_and(|platform| self.inside(platform).is_metro_form);
        if self.domain(id).is_some_and(Domain::is_dataflow) && !is_metro_form {
            let effects = part.inputs.iter().flat_map(|&input| &self.ports[input].effects);
            return Some(effects.map(|effect| effect.delay).reduce(f64::min).unwrap_or(0.0));
        }
        number("delayOffset").or(self.throttle(id, "LookaheadTime"))
    }
}
