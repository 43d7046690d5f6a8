//! The mapping file: a constraint a line.

use std::sync::Arc;

use tryst_common::mapping::{
    Constraint, END_SUFFIX, EventRef, FIRE_BEGIN, FIRE_END, KNOWN_TERMS, Name, OpenLine, Rule, Terms,
    check_term,
};
use tryst_common::mistake::{self, Location};
use tryst_common::model::{ActorId, MOST_CHANNELS, is_name};
use tryst_common::value::Key;

use super::builder::{Builder, LevelId};
use super::document::Item;
use super::names::Target;
use super::source::{Loaded, Mistake, Source};

const KEYWORDS: [(&str, Rule); 3] =
    [("all:", Rule::Together), ("exclusive:", Rule::Exclusive), ("priority:", Rule::Priority)];

struct Line<'a> {
    level: LevelId,
    names: Vec<&'a str>,
    /// Each name with its expression.
    attributes: Vec<(&'a str, &'a str)>,
    declared: Location,
}

/// The events that begin and end what a target stands for: a firing, or one event.
fn span(target: &Target) -> [Name; 2] {
    match target.event {
        None | Some(FIRE_BEGIN) => [FIRE_BEGIN.into(), FIRE_END.into()],
        Some(event) => [event.into(), format!("{event}{END_SUFFIX}").into()],
    }
}

/// A name that is near a known term is taken for a slip.
pub fn check_term_name(name: &str) -> Result<(), String> {
    match mistake::nearest(name, KNOWN_TERMS).filter(|&near| near != name) {
        Some(near) if name.len() <= near.len() + 2 => {
            Err(format!("unknown term `{name}`; did you mean `{near}`?"))
        }
        _ => Ok(()),
    }
}

impl Builder<'_> {
    /// The item names a file, or lists the lines itself.
    pub fn read_mapping(&mut self, level: LevelId, item: &Item) -> Loaded<()> {
        let Ok(lines) = item.list() else {
            return self.read(level, item).and_then(|file| self.add_mapping(level, &file));
        };
        let lines =
            lines.iter().map(|line| Ok((line.at.clone(), line.text()?))).collect::<Loaded<Vec<_>>>()?;
        self.add_lines(level, lines)
    }

    pub fn add_mapping(&mut self, level: LevelId, file: &Source) -> Loaded<()> {
        self.add_lines(level, file.lines())
    }

    fn add_lines<'a>(
        &mut self,
        level: LevelId,
        lines: impl IntoIterator<Item = (Location, &'a str)>,
    ) -> Loaded<()> {
        let mut is_at_top = true;
        for (declared, text) in lines {
            let text = text
                .split('#')
                .next()
                .unwrap_or_default()
                .split('=')
                .map(str::trim)
                .collect::<Vec<_>>()
                .join("=");
            let words =
                text.split(|c: char| c.is_whitespace() || ",;\"".contains(c)).filter(|word| !word.is_empty());
            let (attributes, names): (Vec<_>, Vec<_>) = words.partition(|word| word.contains('='));
            let attributes = attributes.into_iter().filter_map(|word| word.split_once('=')).collect();
            let line = Line { level, names, attributes, declared };
            is_at_top &= self.is_title(&line);
            if !is_at_top && (!line.names.is_empty() || !line.attributes.is_empty()) {
                self.add_line(&line).map_err(|problem| Mistake::at(&line.declared, problem))?;
            }
        }
        Ok(())
    }

    /// A title or a header has nothing in it that could be meant as an actor or an event.
    fn is_title(&self, line: &Line) -> bool {
        let members = &self.levels[line.level].members;
        line.names
            .iter()
            .all(|word| !word.trim_end_matches('.').contains(['.', '[']) && !members.contains_key(*word))
    }

    fn add_line(&mut self, line: &Line) -> Result<(), String> {
        let first = line.names.first().copied().unwrap_or_default();
        match (KEYWORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(first)), &line.names[..]) {
            (Some(&(_, rule)), [_, names @ ..]) => self.add_rule(line, rule, names),
            _ if first.ends_with(':') => Err(format!(
                "unknown constraint `{first}`; {}",
                mistake::hint(first, KEYWORDS.map(|(word, _)| word))
            )),
            (_, [first, second]) => {
                self.add_pairs(line, [self.target(line.level, first)?, self.target(line.level, second)?])
            }
            (_, names) => Err(format!(
                "expected two events, as in `task.RUN cpu.EXECUTE`, but found {}; start a comment with `#`, or several events with `all:`",
                names.len()
            )),
        }
    }

    /// With a whole actor on either side, both the beginnings and the ends are paired.
    fn add_pairs(&mut self, line: &Line, targets: [Target; 2]) -> Result<(), String> {
        let ([first, second], stages) = (
            targets.each_ref().map(span),
            if targets.iter().all(|target| target.event.is_some()) { 1 } else { 2 },
        );
        let pair = |stage: usize, actors: [ActorId; 2], terms: &Terms| Constraint {
            rule: Rule::Together,
            events: [&first, &second]
                .into_iter()
                .zip(actors)
                .map(|(span, actor)| EventRef { actor, event: span[stage].clone() })
                .collect(),
            terms: terms.clone().filter(|_| stage == 0),
            declared: line.declared.clone(),
        };
        let [shorter, longer] =
            [Ord::min, Ord::max].map(|pick| pick(targets[0].actors.len(), targets[1].actors.len()));
        for index in (0..longer).filter(|_| shorter > 0) {
            let (actors, terms) = (
                targets.each_ref().map(|target| target.actors[index % target.actors.len()]),
                self.attributes(line, Some(index))?,
            );
            if actors[0] == actors[1] {
                return Err(format!("`{}` cannot meet itself", self.model.name(actors[0])));
            }
            (0..stages).try_for_each(|stage| self.add_constraint(pair(stage, actors, &terms)))?;
        }
        for (position, own) in targets.iter().enumerate() {
            if let ([other], Ok(terms)) = (&targets[1 - position].actors[..], self.attributes(line, None)) {
                let lines = own.groups.iter().flat_map(|&group| (0..stages).map(move |stage| (group, stage)));
                self.model.open_lines.extend(lines.map(|(group, stage)| OpenLine {
                    group,
                    position,
                    constraint: pair(stage, [*other; 2], &terms),
                }));
            }
        }
        Ok(())
    }

    fn add_rule(&mut self, line: &Line, rule: Rule, names: &[&str]) -> Result<(), String> {
        let (per_actor, mut targets, mut count) =
            (if rule == Rule::Exclusive { 2 } else { 1 }, Vec::new(), 0);
        for name in names {
            let (name, end) = name
                .split_once("..")
                .filter(|_| rule == Rule::Exclusive)
                .map_or((*name, None), |(name, end)| (name, Some(end)));
            let target = self.target(line.level, name)?;
            count += per_actor * target.actors.len();
            self.check_room(count)?;
            targets.push((target, end));
        }
        let mut events = Vec::with_capacity(count);
        for (target, end) in targets {
            let [beginning, usual_end] = span(&target);
            let own = [beginning, end.map_or(usual_end, Name::from)].into_iter().take(per_actor);
            events.extend(
                target
                    .actors
                    .iter()
                    .flat_map(|&actor| own.clone().map(move |event| EventRef { actor, event })),
            );
        }
        let mut actors: Vec<_> = events.iter().map(|event| event.actor).collect();
        actors.sort_unstable();
        if events.len() < 2 {
            Err("it needs at least two events".to_owned())
        } else if let Some(twice) =
            actors.windows(2).find(|pair| rule == Rule::Together && pair[0] == pair[1])
        {
            Err(format!("`{}` cannot meet itself", self.model.name(twice[0])))
        } else if rule != Rule::Together && !line.attributes.is_empty() {
            Err("only a line that makes events meet takes attributes".to_owned())
        } else {
            let terms = self.attributes(line, None)?;
            self.add_constraint(Constraint { rule, events, terms, declared: line.declared.clone() })
        }
    }

    fn add_constraint(&mut self, constraint: Constraint) -> Result<(), String> {
        self.check_room(constraint.events.len())?;
        self.repetitions += constraint.events.len() as u64 / 2;
        self.model.mapping.push(constraint);
        Ok(())
    }

    /// Two events count as a channel.
    fn check_room(&self, events: usize) -> Result<(), String> {
        if self.repetitions + events as u64 / 2 > MOST_CHANNELS {
            Err(format!("a model may have at most {MOST_CHANNELS} channels and constraints"))
        } else {
            Ok(())
        }
    }

    fn attributes(&mut self, line: &Line, index: Option<usize>) -> Result<Terms, String> {
        let variables: Vec<_> = index.map(|index| ("index", (index as i64).into())).into_iter().collect();
        let terms = line.attributes.iter().map(|&(name, expression)| {
            let name = Some(name.to_lowercase())
                .filter(|name| is_name(name))
                .ok_or("write an attribute as `priority=2`")?;
            check_term_name(&name)?;
            let value =
                self.scope.evaluator.evaluate(expression, &variables).map_err(|error| error.to_string())?;
            check_term(&name, &value).map(|()| (Key::from(&*name), value))
        });
        let table = terms.collect::<Result<_, String>>()?;
        Ok((!line.attributes.is_empty()).then(|| Arc::new(table)))
    }
}
