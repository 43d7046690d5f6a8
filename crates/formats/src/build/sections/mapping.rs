//! Turns the lines of a `mapping` into constraints on the events of particular actors.

use std::sync::Arc;

use tryst_common::mapping::{
    Attributes, CEILING, Constraint, END_SUFFIX, EventRef, FIRE_BEGIN, FIRE_END, GroupConstraint, INHERIT,
    Name, Rule, check_term,
};
use tryst_common::mistake::Location;
use tryst_common::model::{ActorId, MOST_CHANNELS, is_name};
use tryst_common::value::Key;

use crate::build::builder::Builder;
use crate::build::events::Target;
use crate::build::hierarchy::LevelId;
use crate::build::scope::Variables;
use crate::document::Item;
use crate::mapping::{MappingLine, Statement, check_term_name};
use crate::source::{Loaded, Mistake, Source};

impl Builder<'_> {
    /// Adds the mapping that a `mapping` key gives: either the path of a file, or a list of lines.
    pub fn add_mapping(&mut self, level: LevelId, item: &Item) -> Loaded<()> {
        let Ok(lines) = item.list() else {
            let file = self.read(level, item)?;
            return self.add_mapping_file(level, &file);
        };
        let lines =
            lines.iter().map(|line| Ok((line.at.clone(), line.text()?))).collect::<Loaded<Vec<_>>>()?;
        self.add_lines(level, lines)
    }

    pub fn add_mapping_file(&mut self, level: LevelId, file: &Source) -> Loaded<()> {
        self.add_lines(level, file.lines())
    }

    fn add_lines<'a>(
        &mut self,
        level: LevelId,
        lines: impl IntoIterator<Item = (Location, &'a str)>,
    ) -> Loaded<()> {
        // Titles and headers are skipped only above the first constraint. Below it, such a line is a mistake.
        let mut is_above_constraints = true;
        for (at, text) in lines {
            let line = MappingLine::split(at, text);
            is_above_constraints &= line.is_title(|word| self.hierarchy[level].members.contains_key(word));
            if !is_above_constraints && !line.is_blank() {
                self.add_line(level, &line).map_err(|problem| Mistake::at(&line.at, problem))?;
            }
        }
        Ok(())
    }

    fn add_line(&mut self, level: LevelId, line: &MappingLine) -> Result<(), String> {
        match line.statement()? {
            Statement::Pair(first, second) => {
                let targets = [self.target(level, first)?, self.target(level, second)?];
                self.add_pairs(line, targets)
            }
            Statement::Rule(rule, names) => self.add_rule(level, line, rule, names),
        }
    }

    /// Makes the actors of two targets meet in pairs. The shorter list of actors is repeated to match the
    /// longer.
    fn add_pairs(&mut self, line: &MappingLine, targets: [Target; 2]) -> Result<(), String> {
        let events = targets.each_ref().map(begin_and_end);
        // Stage 0 pairs the beginnings. If either side is a whole actor, stage 1 pairs the ends too.
        let stages = if targets.iter().all(|target| target.event.is_some()) { 1 } else { 2 };
        let meeting = |stage: usize, actors: [ActorId; 2], terms: &Attributes| Constraint {
            rule: Rule::Together,
            events: (0..2)
                .map(|side| EventRef { actor: actors[side], event: events[side][stage].clone() })
                .collect(),
            terms: if stage == 0 { terms.clone() } else { None },
            declared: line.at.clone(),
        };

        let [first_count, second_count] = targets.each_ref().map(|target| target.actors.len());
        let pair_count =
            if first_count == 0 || second_count == 0 { 0 } else { first_count.max(second_count) };
        for index in 0..pair_count {
            let actors = targets.each_ref().map(|target| target.actors[index % target.actors.len()]);
            let terms = self.attributes(line, &[("index", (index as i64).into())])?;
            if actors[0] == actors[1] {
                return Err(self.meets_itself(actors[0]));
            }
            for stage in 0..stages {
                self.add_constraint(meeting(stage, actors, &terms))?;
            }
        }

        // A line that maps a whole group to one actor also holds for actors that a run creates in the group,
        // provided that its attributes need no `index`.
        for (position, target) in targets.iter().enumerate() {
            let (&[other], Ok(terms)) = (&targets[1 - position].actors[..], self.attributes(line, &[]))
            else {
                continue;
            };
            for &group in &target.groups {
                for stage in 0..stages {
                    let constraint = meeting(stage, [other; 2], &terms);
                    self.model.group_constraints.push(GroupConstraint { group, position, constraint });
                }
            }
        }
        Ok(())
    }

    /// Adds one constraint over the events of all the `names`.
    fn add_rule(
        &mut self,
        level: LevelId,
        line: &MappingLine,
        rule: Rule,
        names: &[String],
    ) -> Result<(), String> {
        let events = self.events_of_rule(level, rule, names)?;
        if events.len() < 2 {
            return Err("it needs at least two events".to_owned());
        }
        if rule == Rule::Together {
            let mut actors: Vec<_> = events.iter().map(|event| event.actor).collect();
            actors.sort_unstable();
            if let Some(twice) = actors.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(self.meets_itself(twice[0]));
            }
        } else if rule == Rule::Priority && !line.attributes.is_empty() {
            return Err("only a line that makes events meet takes attributes".to_owned());
        }
        let mut terms = self.attributes(line, &[])?;
        if rule == Rule::Exclusive {
            terms = lock_protocol(terms)?;
        }
        self.add_constraint(Constraint { rule, events, terms, declared: line.at.clone() })
    }

    /// The event of each actor that the names cover. Under `exclusive:` each is followed by the event that
    /// ends the actor's turn, which a name may give as in `task.LOCK..UNLOCK`.
    fn events_of_rule(&self, level: LevelId, rule: Rule, names: &[String]) -> Result<Vec<EventRef>, String> {
        let has_ends = rule == Rule::Exclusive;
        let mut targets = Vec::new();
        let mut count = 0;
        for name in names {
            let (name, end) = match name.split_once("..") {
                Some((name, end)) if has_ends => (name, Some(end)),
                _ => (&**name, None),
            };
            let target = self.target(level, name)?;
            count += target.actors.len() * if has_ends { 2 } else { 1 };
            // A short line can name billions of events, so the limit is checked before any is made.
            if !self.channel_budget.has_room_for(cost_in_channels(count)) {
                return Err(too_many_constraints());
            }
            targets.push((target, end));
        }
        let mut events = Vec::with_capacity(count);
        for (target, end) in targets {
            let [beginning, usual_end] = begin_and_end(&target);
            let end = end.map_or(usual_end, Name::from);
            for actor in target.actors {
                events.push(EventRef { actor, event: beginning.clone() });
                if has_ends {
                    events.push(EventRef { actor, event: end.clone() });
                }
            }
        }
        Ok(events)
    }

    /// Adds the two lines that make an actor's event a job at a resource.
    pub(super) fn add_job(
        &mut self,
        actor: ActorId,
        event: &str,
        resource: ActorId,
        terms: Attributes,
        declared: &Location,
    ) -> Result<(), String> {
        if !self.model.group_of(resource).schedules {
            return Err(format!("`{}` is no processor, bus or memory", self.model.name(resource)));
        }
        self.add_job_lines(actor, event, resource, terms, declared)
    }

    /// As [`Self::add_job`], but the resource may be any actor.
    pub(super) fn add_job_lines(
        &mut self,
        actor: ActorId,
        event: &str,
        resource: ActorId,
        mut terms: Attributes,
        declared: &Location,
    ) -> Result<(), String> {
        let own_events = begin_and_end(&Target { event: Some(event), ..Target::default() });
        for (own, theirs) in own_events.into_iter().zip([FIRE_BEGIN, FIRE_END]) {
            let events =
                vec![EventRef { actor, event: own }, EventRef { actor: resource, event: theirs.into() }];
            self.add_constraint(Constraint {
                rule: Rule::Together,
                events,
                terms: terms.take(),
                declared: declared.clone(),
            })?;
        }
        Ok(())
    }

    pub(super) fn add_constraint(&mut self, constraint: Constraint) -> Result<(), String> {
        if !self.channel_budget.spend(cost_in_channels(constraint.events.len())) {
            return Err(too_many_constraints());
        }
        self.model.mapping.push(constraint);
        Ok(())
    }

    /// Evaluates a line's attributes.
    fn attributes(&mut self, line: &MappingLine, variables: Variables) -> Result<Attributes, String> {
        if line.attributes.is_empty() {
            return Ok(None);
        }
        let mut terms = Vec::new();
        for (name, expression) in &line.attributes {
            let name = name.to_lowercase();
            if !is_name(&name) {
                return Err("write an attribute as `priority=2`".to_owned());
            }
            check_term_name(&name)?;
            let value =
                self.scope.evaluator.evaluate(expression, variables).map_err(|error| error.to_string())?;
            check_term(&name, &value)?;
            terms.push((Key::from(&*name), value));
        }
        Ok(Some(Arc::new(terms.into_iter().collect())))
    }

    pub(super) fn meets_itself(&self, actor: ActorId) -> String {
        format!("`{}` cannot meet itself", self.model.name(actor))
    }
}

/// Checks the attributes of an `exclusive:` line, and gives none if they ask for nothing.
fn lock_protocol(attributes: Attributes) -> Result<Attributes, String> {
    let asked =
        attributes.iter().flat_map(|table| table.named()).filter(|(_, value)| value.as_bool() != Some(false));
    match asked.collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [(name @ (INHERIT | CEILING), value)]
            if value.as_bool().is_some() || name == CEILING && value.as_float().is_some() =>
        {
            Ok(Some(Arc::new([(Key::from(name), value.clone())].into_iter().collect())))
        }
        _ => Err("an `exclusive:` line takes one of `inherit=true`, `ceiling=true` and `ceiling=PRIORITY`"
            .to_owned()),
    }
}

/// The events that begin and end what a target stands for, which is either a firing or one named event.
fn begin_and_end(target: &Target) -> [Name; 2] {
    match target.event {
        None | Some(FIRE_BEGIN) => [FIRE_BEGIN.into(), FIRE_END.into()],
        Some(event) => [event.into(), format!("{event}{END_SUFFIX}").into()],
    }
}

/// Constraints share the limit on channels, and two of their events count as one channel.
fn cost_in_channels(events: usize) -> u64 {
    events as u64 / 2
}

fn too_many_constraints() -> String {
    format!("a model may have at most {MOST_CHANNELS} channels and constraints")
}
