//! Turns what is to be placed into the tasks, units and processors of a layout, with their periods and loads.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use tryst_common::mapping::{EventRef, FIRE_BEGIN};
use tryst_common::model::HIDDEN;
use tryst_formats::Space;
use tryst_formats::source::{Loaded, Mistake};
use tryst_node::api::Discipline;

use super::placing::{Entry, Placing};
use super::work::{self, activation_of, priority_of, scheduling_of};
use super::{Layout, Processor, Task, Unit};

impl Placing<'_> {
    pub fn lay_out(&self, space: &Space) -> Loaded<Layout> {
        let model = self.jobs.model;
        let mut layout = Layout::default();
        let schedulings: Vec<_> =
            self.resources.iter().map(|&resource| scheduling_of(model, resource)).collect();
        for (class, (&resource, scheduling)) in self.resources.iter().zip(&schedulings).enumerate() {
            let is_by_priority = scheduling.as_ref().is_some_and(|own| {
                own.discipline == Discipline::Priority && own.is_preemptive && own.cores == 1
            });
            layout.processors.push(Processor { name: model.name(resource), class, is_by_priority });
        }
        let speeds: Vec<_> =
            schedulings.iter().map(|own| own.as_ref().and_then(|own| own.speed).unwrap_or(1.0)).collect();
        let cores: Vec<_> = schedulings
            .iter()
            .map(|own| own.as_ref().map_or(f64::INFINITY, |own| own.cores.into()))
            .collect();

        let successors = self.successors();
        let periods = self.periods(&successors);
        layout.is_timed = periods.iter().any(Option::is_some);
        let longest_period = periods.iter().flatten().copied().reduce(f64::max).unwrap_or(1.0);
        let times: Vec<_> =
            self.entries.keys().map(|job| work::times_of(self.jobs, job, &self.resources)).collect();
        let known = times
            .iter()
            .flatten()
            .flatten()
            .map(|&[_, most]| most)
            .filter(|most| most.is_finite())
            .collect_vec();
        let usual_time = if known.is_empty() {
            0.1 * longest_period
        } else {
            known.iter().sum::<f64>() / known.len() as f64
        };

        let units = self.units();
        let empty = || Unit {
            allowed: (0..speeds.len()).collect(),
            loads: vec![0.0; speeds.len()],
            least_loads: vec![0.0; speeds.len()],
            ..Unit::default()
        };
        layout.units.resize_with(units.iter().max().map_or(0, |last| last + 1), empty);
        for (position, ((job, entry), successors)) in self.entries.iter().zip(successors).enumerate() {
            let (times, unit) = (&times[position], &mut layout.units[units[position]]);
            let period = periods[position].unwrap_or(longest_period);
            let share = self.certain_share(job, entry, layout.is_timed);
            let mut works = Vec::new();
            for (processor, time) in times.iter().enumerate() {
                let [least, most] = time.unwrap_or_default();
                works.push(if most.is_finite() { most } else { usual_time.max(least) } / speeds[processor]);
                let sharing = if cores[processor].is_finite() { cores[processor] } else { 1.0 };
                unit.loads[processor] += works[processor] / period / sharing;
                unit.least_loads[processor] += share * least / speeds[processor] / period / cores[processor];
            }
            unit.tasks.push(position);
            unit.allowed.retain(|&own| {
                entry.allowed.contains(&self.resources[own]) && (times[own].is_some() || !entry.is_placed)
            });
            let name = self.jobs.name(job);
            if unit.allowed.is_empty() {
                let problem = format!(
                    "no processor is left for `{name}`: it needs one that its rules allow, and that it has a cost on"
                );
                return Err(Mistake::at(&entry.at, problem));
            }
            let own = self
                .jobs
                .lines_of(job)
                .first()
                .and_then(|line| self.resources.binary_search(&line.resource).ok());
            unit.own = unit.own.or(own).filter(|own| unit.allowed.contains(own));
            layout.tasks.push(Task {
                deadline: self.deadline(job, &name).or(periods[position]),
                name,
                unit: units[position],
                is_placed: entry.is_placed,
                is_ranked: entry.is_ranked,
                priority: priority_of(self.jobs, job),
                works,
                period,
                successors,
            });
        }
        self.relate_units(&mut layout, space)?;
        share_out_priorities(&mut layout);
        Ok(layout)
    }

    /// Each task's unit.
    fn units(&self) -> Vec<usize> {
        let mut labels: Vec<_> = (0..self.entries.len()).collect();
        for set in self.together.iter().filter(|set| set.len() > 1) {
            let joined: BTreeSet<_> = set.iter().map(|&task| labels[task]).collect();
            let common = labels[set[0]];
            labels.iter_mut().filter(|label| joined.contains(label)).for_each(|label| *label = common);
        }
        let mut numbers = IndexSet::new();
        labels.into_iter().map(|label| numbers.insert_full(label).0).collect()
    }

    fn relate_units(&self, layout: &mut Layout, space: &Space) -> Loaded<()> {
        for (tasks, names) in self.apart.iter().zip(&space.apart) {
            let units: Vec<_> = tasks.iter().map(|&task| layout.tasks[task].unit).collect();
            let room = units.iter().flat_map(|&unit| &layout.units[unit].allowed).unique().count();
            if !units.iter().all_unique() {
                return Err(Mistake::at(
                    &names.at,
                    "two of these tasks are to be both `apart` and `together`",
                ));
            } else if room < units.len() {
                return Err(Mistake::at(
                    &names.at,
                    format!("{} tasks cannot be apart on {room} of the processors", units.len()),
                ));
            }
            for &unit in &units {
                layout.units[unit].apart.extend(units.iter().filter(|&&other| other != unit));
            }
        }
        for task in &layout.tasks {
            for other in task
                .successors
                .iter()
                .map(|&next| layout.tasks[next].unit)
                .filter(|&other| other != task.unit)
            {
                layout.units[task.unit].neighbours.push(other);
                layout.units[other].neighbours.push(task.unit);
            }
        }
        Ok(())
    }

    /// For each task: those that it sends to, directly or by a frame.
    fn successors(&self) -> Vec<Vec<usize>> {
        let model = self.jobs.model;
        let first_tasks: FxHashMap<_, _> =
            self.entries.keys().enumerate().rev().map(|(task, job)| (job.actor, task)).collect();
        let declared =
            model.channels.iter().filter(|channel| !model.port_name(channel.from.port).starts_with(HIDDEN));
        let receivers = declared.map(|channel| (channel.from.actor, channel.to.actor)).into_group_map();
        let receivers_of = |actor| receivers.get(&actor).into_iter().flatten().copied();
        let successors_of = |job: &EventRef| {
            let frames = receivers_of(job.actor).filter(|&next| model.group_of(next).is_of_kind(&["frame"]));
            let reached = receivers_of(job.actor)
                .chain(frames.flat_map(receivers_of))
                .filter(|&next| next != job.actor);
            reached.filter_map(|next| first_tasks.get(&next).copied()).unique().collect()
        };
        self.entries.keys().map(successors_of).collect()
    }

    /// Each task's period, or that of a task which leads to it.
    fn periods(&self, successors: &[Vec<usize>]) -> Vec<Option<f64>> {
        let own = |job: &EventRef| activation_of(self.jobs.model, job.actor)?.period;
        let mut periods: Vec<_> = self.entries.keys().map(own).collect();
        let mut unvisited: Vec<_> = periods.iter().positions(Option::is_some).collect();
        while let Some(task) = unvisited.pop() {
            for &next in &successors[task] {
                if periods[next].is_none() {
                    periods[next] = periods[task];
                    unvisited.push(next);
                }
            }
        }
        periods
    }

    /// The task's deadline, or the limit of a requirement on its responses if that is less.
    fn deadline(&self, job: &EventRef, name: &str) -> Option<f64> {
        let (model, figure) = (self.jobs.model, format!("{name}.response.max"));
        let required =
            model.requirements.iter().filter(|own| own.figure == figure && own.comparison.is_upper_limit());
        let own = activation_of(model, job.actor).and_then(|activation| activation.deadline);
        required.map(|own| own.limit).chain(own).filter(|&time| time > 0.0).reduce(f64::min)
    }

    /// 1 if the task's least load is sure to be on its processor for ever, and to count against the limit. Otherwise 0.
    fn certain_share(&self, job: &EventRef, entry: &Entry, is_timed: bool) -> f64 {
        let model = self.jobs.model;
        let is_steady = match activation_of(model, job.actor) {
            Some(own) => own.period.is_some() && own.gap.is_none() && own.count == u64::MAX,
            None => !is_timed && model.group_of(job.actor).is_of_kind(&["dataflow"]),
        };
        let has_one_home = entry.is_placed || self.jobs.lines_of(job).len() == 1;
        f64::from(is_steady && has_one_home && job.event == FIRE_BEGIN)
    }
}

/// The tasks swap their own priorities if those all differ, which keeps them in their band among the fixed ones.
fn share_out_priorities(layout: &mut Layout) {
    let Layout { tasks, ranked, levels, .. } = layout;
    *ranked = tasks.iter().positions(|task| task.is_ranked).collect();
    ranked.sort_by(|&a, &b| tasks[b].priority.total_cmp(&tasks[a].priority));
    *levels = ranked.iter().map(|&task| tasks[task].priority).dedup().collect();
    if levels.len() < ranked.len() {
        *levels = (1..=ranked.len()).rev().map(|level| level as f64).collect();
    }
}
