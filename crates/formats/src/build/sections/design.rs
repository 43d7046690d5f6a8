//! Reads `[design]`, which overrides where single tasks run, their priorities and offsets, and the capacities of channels.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::mapping::{Constraint, END_SUFFIX, EventRef, FIRE_BEGIN, FIRE_END, Rule};
use tryst_common::model::ActorId;
use tryst_common::value::{Key, Table, Value};
use tryst_node::Params;

use crate::build::builder::Builder;
use crate::build::hierarchy::TOP;
use crate::document::{Item, entries};
use crate::source::Loaded;

/// The events that begin jobs, each with the resource that it is to have from now on, if any.
type Moves = IndexMap<EventRef, Option<ActorId>>;

/// If a line makes one of these events a job, or ends that job: the event, and the resource's event.
fn job_on(line: &Constraint, is_wanted: impl Fn(&EventRef) -> bool) -> Option<(EventRef, &EventRef)> {
    let ([first, second], Rule::Together) = (&line.events[..], line.rule) else { return None };
    [(first, second), (second, first)].into_iter().find_map(|(own, theirs)| {
        let event = match (own.event.as_str(), theirs.event.as_str()) {
            (event, FIRE_BEGIN) => event,
            (FIRE_END, FIRE_END) => FIRE_BEGIN,
            (event, FIRE_END) => event.strip_suffix(END_SUFFIX)?,
            _ => return None,
        };
        Some((EventRef { actor: own.actor, event: event.into() }, theirs)).filter(|(job, _)| is_wanted(job))
    })
}

impl Builder<'_> {
    pub fn apply_design(&mut self, table: &Item) -> Loaded<()> {
        let [place, bus, priorities, offsets, capacities] =
            table.fields("[design]", ["place", "bus", "priorities", "offsets", "capacities"])?;
        let mut moves = Moves::new();
        for entry in entries(place)? {
            let resource = self.find_actor(TOP, entry.text()?).map_err(|problem| entry.mistake(problem))?;
            moves.extend(self.jobs_named(entry)?.into_iter().map(|job| (job, Some(resource))));
        }
        self.move_jobs(moves, place.unwrap_or(table))?;
        if let Some(bus) = bus {
            let moves = self.sends_between_processors(bus)?;
            self.move_jobs(moves, bus)?;
        }
        self.set_priorities(entries(priorities)?)?;
        for entry in entries(offsets)? {
            let offset = self.scope.setting(entry, &[], "a time", Value::as_float)?;
            for EventRef { actor, .. } in self.jobs_named(entry)? {
                if !self.set_param(actor, "offset", offset, entry)? {
                    return Err(entry.mistake(format!("`{}` is of no kind that has an `offset`", entry.key)));
                }
            }
        }
        self.set_capacities(entries(capacities)?)
    }

    fn jobs_named(&self, entry: &Item) -> Loaded<Vec<EventRef>> {
        let target = self.target(TOP, &entry.key).map_err(|problem| entry.mistake(problem))?;
        let event = target.event.unwrap_or(FIRE_BEGIN);
        Ok(target.actors.iter().map(|&actor| EventRef { actor, event: event.into() }).collect())
    }

    /// Replaces the lines of these jobs. A job keeps the terms of its line to the new resource, or else of its first.
    fn move_jobs(&mut self, moves: Moves, item: &Item) -> Loaded<()> {
        let mut terms = FxHashMap::default();
        self.model.mapping.retain(|line| {
            let Some((job, theirs)) = job_on(line, |job| moves.contains_key(job)) else { return true };
            if theirs.event == FIRE_BEGIN && (moves[&job] == Some(theirs.actor) || !terms.contains_key(&job))
            {
                terms.insert(job, line.terms.clone());
            }
            false
        });
        for (job, resource) in moves {
            let Some(resource) = resource else { continue };
            if resource == job.actor {
                return Err(item.mistake(self.meets_itself(resource)));
            }
            let added =
                self.add_job_lines(job.actor, &job.event, resource, terms.remove(&job).flatten(), &item.at);
            added.map_err(|problem| item.mistake(problem))?;
        }
        Ok(())
    }

    /// Each port that sends between actors on processors, with the bus if one of its channels leaves the sender's.
    fn sends_between_processors(&self, item: &Item) -> Loaded<Moves> {
        let bus = self.find_actor(TOP, item.text()?).map_err(|problem| item.mistake(problem))?;
        let processors = self.processors_by_actor();
        let carried: FxHashSet<_> =
            self.channel_notes.iter().filter(|note| note.via.is_some()).map(|note| note.ends).collect();
        let mut moves = Moves::new();
        for channel in
            self.model.channels.iter().filter(|channel| !carried.contains(&[channel.from, channel.to]))
        {
            let [Some(from), Some(to)] = [channel.from, channel.to].map(|end| processors.get(&end.actor))
            else {
                continue;
            };
            if self.interface_of(channel.from.actor).is_some_and(|interface| interface.has_rates) {
                return Err(
                    item.mistake("a channel of a dataflow actor takes a bus by its `via`; leave out `bus`")
                );
            }
            let send = EventRef {
                actor: channel.from.actor,
                event: (**self.model.port_name(channel.from.port)).into(),
            };
            let resource = moves.entry(send).or_default();
            if from != to {
                *resource = Some(bus);
            }
        }
        Ok(moves)
    }

    /// A priority goes on the job's lines, which override all else. A task also gets it as its parameter, for its other events.
    fn set_priorities(&mut self, entries: &[Item]) -> Loaded<()> {
        let mut priorities = FxHashMap::default();
        for entry in entries {
            let priority = self
                .scope
                .setting(entry, &[], "a number", |value| value.as_float().filter(|own| own.is_finite()))?;
            for job in self.jobs_named(entry)? {
                if job.event == FIRE_BEGIN {
                    self.set_param(job.actor, "priority", priority, entry)?;
                }
                priorities.insert(job, priority);
            }
        }
        for line in &mut self.model.mapping {
            let found = job_on(line, |job| priorities.contains_key(job));
            if let Some((job, _)) = found.filter(|(_, theirs)| theirs.event == FIRE_BEGIN) {
                let own = Table::from_iter([(Key::from("priority"), priorities[&job].into())]);
                line.terms = Some(Arc::new(own.over(&line.terms.take().unwrap_or_default())));
            }
        }
        Ok(())
    }

    /// Sets a parameter if the actor's kind has it, and says whether it has.
    fn set_param(&mut self, actor: ActorId, name: &str, value: f64, entry: &Item) -> Loaded<bool> {
        let Some(kind) = self.kind_of(self.model.actor(actor).group) else { return Ok(false) };
        if !kind.interface().params.iter().flatten().any(|known| known == name) {
            return Ok(false);
        }
        self.add_param(actor, name, value.into());
        let params = Params::new(
            self.model.settings_of(actor).params.clone(),
            self.model.group_of(actor).shared.clone(),
        );
        kind.check(&params).map_err(|error| entry.mistake(format!("`{}`: {error:#}", entry.key)))?;
        Ok(true)
    }
}
