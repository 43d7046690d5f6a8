//! Indexes the jobs that a model's actors give to its resources, and finds those that a name with `*` stands for.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::mapping::{EventRef, FIRE_BEGIN, Rule};
use tryst_common::mistake;
use tryst_common::model::{ActorId, Model};
use tryst_common::value::Table;
use tryst_formats::Names;
use tryst_formats::source::{Loaded, Mistake};
use wildmatch::WildMatch;

/// The built-in kinds whose firings are work for a processor.
pub const WORKING_KINDS: [&str; 4] = ["task", "periodic", "sporadic", "dataflow"];

/// A line of the mapping that gives a job to a resource.
pub struct Line<'a> {
    pub resource: ActorId,
    pub terms: Option<&'a Table>,
}

pub struct Jobs<'a> {
    pub model: &'a Model,
    /// Each actor's name.
    names: Vec<String>,
    /// By the event that begins a job.
    pub lines: IndexMap<EventRef, Vec<Line<'a>>>,
    /// For scripts and users' kinds: the events that are on a processor, or that have a cost and are no sends.
    work: FxHashMap<ActorId, BTreeSet<&'a str>>,
}

/// A name in which `*` stands for any text. It also covers all of a `count`, and all inside a composite.
pub struct Pattern([WildMatch; 3]);

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self(["", "[*", ".*"].map(|rest| WildMatch::new(&format!("{text}{rest}"))))
    }

    pub fn covers(&self, name: &str) -> bool {
        self.0.iter().any(|form| form.matches(name))
    }
}

impl<'a> Jobs<'a> {
    pub fn of(model: &'a Model) -> Self {
        let mut lines = IndexMap::<_, Vec<_>>::new();
        let mut work = FxHashMap::<_, BTreeSet<_>>::default();
        for line in model.mapping.iter().filter(|line| line.rule == Rule::Together) {
            let [first, second] = &line.events[..] else { continue };
            let (job, resource) =
                if model.group_of(first.actor).schedules { (second, first) } else { (first, second) };
            if resource.event == FIRE_BEGIN {
                lines
                    .entry(job.clone())
                    .or_default()
                    .push(Line { resource: resource.actor, terms: line.terms.as_deref() });
                if !model.group_of(resource.actor).is_of_kind(&["bus", "can", "memory"]) {
                    work.entry(job.actor).or_default().insert(&*job.event);
                }
            }
        }
        let sends: FxHashSet<_> = model
            .channels
            .iter()
            .map(|channel| (channel.from.actor, &**model.port_name(channel.from.port)))
            .collect();
        let rows = model.costs.iter().into_group_map_by(|row| row.group);
        for (actor, spec) in (0..).zip(&model.actors) {
            let own = rows
                .get(&spec.group)
                .into_iter()
                .flatten()
                .filter(|row| row.index.is_none_or(|index| index == spec.index));
            for row in own.filter(|row| !sends.contains(&(actor, &*row.event))) {
                work.entry(actor).or_default().insert(&*row.event);
            }
        }
        let names = (0..model.actors.len() as ActorId).map(|actor| model.name(actor)).collect();
        Self { model, names, lines, work }
    }

    pub fn lines_of(&self, job: &EventRef) -> &[Line<'a>] {
        self.lines.get(job).map_or(&[], Vec::as_slice)
    }

    /// A job as a mapping writes it.
    pub fn name(&self, job: &EventRef) -> String {
        let actor = &self.names[job.actor as usize];
        if job.event == FIRE_BEGIN { actor.clone() } else { format!("{actor}.{}", job.event) }
    }

    /// The actors that a pattern covers. Each comes with whether the pattern spells it out, and has not only swept it up.
    pub fn actors_named(&self, text: &str) -> Vec<(ActorId, bool)> {
        let (pattern, whole) = (Pattern::new(text), WildMatch::new(text));
        let is_plain = !text.trim_end_matches("[*]").rsplit('.').next().unwrap_or_default().contains('*');
        let covered = (0..).zip(&self.names).filter(|(_, name)| pattern.covers(name));
        let is_spelt_out = |actor, name| {
            is_plain && (whole.matches(name) || whole.matches(&self.model.group_of(actor).name))
        };
        covered.map(|(actor, name)| (actor, is_spelt_out(actor, name))).collect()
    }

    pub fn unknown(
        &self,
        names: &Names,
        text: &str,
        what: &str,
        is_one: impl Fn(ActorId) -> bool,
    ) -> Mistake {
        let fitting = (0..self.names.len() as ActorId).filter(|&actor| is_one(actor));
        let known: Vec<_> = fitting.map(|actor| &*self.model.group_of(actor).name).dedup().collect();
        let hint = match known.is_empty() {
            true => "the model has none".to_owned(),
            false => mistake::hint(text.trim_end_matches("[*]"), known),
        };
        Mistake::at(&names.at, format!("`{text}` names no {what}; {hint}"))
    }

    /// The jobs of each actor that the names cover. A name may end with an event, as in `task.work`.
    pub fn jobs_named(&self, names: &Names) -> Loaded<Vec<Vec<EventRef>>> {
        let mut all = IndexMap::new();
        for text in &names.patterns {
            let mut actors = self.actors_named(text);
            let mut event = None;
            if let Some((owner, last)) = text.rsplit_once('.').filter(|_| actors.is_empty()) {
                actors = self.actors_named(owner);
                actors.retain(|&(_, is_spelt_out)| is_spelt_out);
                event = Some(last);
            }
            let mut is_found = false;
            for (actor, is_spelt_out) in
                actors.into_iter().filter(|&(actor, _)| !self.model.group_of(actor).schedules)
            {
                let events: Vec<_> = match (event, self.work.get(&actor)) {
                    (Some(event), _) => vec![event],
                    _ if self.model.group_of(actor).is_of_kind(&WORKING_KINDS) => vec![FIRE_BEGIN],
                    (_, Some(events)) => events.iter().copied().collect(),
                    _ if is_spelt_out => vec![FIRE_BEGIN],
                    _ => continue,
                };
                is_found = true;
                all.insert(
                    (actor, event),
                    events.into_iter().map(|event| EventRef { actor, event: event.into() }).collect(),
                );
            }
            if !is_found {
                return Err(self.unknown(names, text, "task", |actor| !self.model.group_of(actor).schedules));
            }
        }
        Ok(all.into_values().collect())
    }

    /// A `*` takes only processors. Any other actor must be spelt out.
    pub fn resources_named(&self, names: &Names) -> Loaded<Vec<ActorId>> {
        let is_processor = |actor| {
            let group = self.model.group_of(actor);
            group.schedules && !group.is_of_kind(&["bus", "can", "memory"])
        };
        let mut all = BTreeSet::new();
        for text in &names.patterns {
            let mut actors = self.actors_named(text);
            actors.retain(|&(actor, is_spelt_out)| is_spelt_out || is_processor(actor));
            if actors.is_empty() {
                return Err(self
                    .unknown(names, text, "processor or bus", |actor| self.model.group_of(actor).schedules));
            }
            all.extend(actors.into_iter().map(|(actor, _)| actor));
        }
        Ok(all.into_iter().collect())
    }
}
