//! The mapping file: two event names a line.

use tryst_common::mistake;
use tryst_common::model::{Constraint, EventRef};

use super::Builder;
use super::source::{Loaded, Mistake, Source};

fn is_separator(character: char) -> bool {
    character.is_whitespace() || ",;\"".contains(character)
}

impl Builder<'_> {
    pub fn add_mapping(&mut self, file: &Source) -> Loaded<()> {
        let lines = file.text.lines().flat_map(|line| line.split('\r'));
        for (number, line) in (1..).zip(lines) {
            let (declared, line) = (file.line(number), line.split('#').next().unwrap_or_default());
            let words: Vec<_> = line.split(is_separator).filter(|word| !word.is_empty()).collect();
            if words.is_empty() || self.model.mapping.is_empty() && self.is_title(&words) {
                continue;
            }
            let events = self.constraint(&words).map_err(|problem| Mistake::at(&declared, problem))?;
            self.model.mapping.push(Constraint { events, declared });
        }
        Ok(())
    }

    /// A title or a header has nothing in it that could be meant as an actor or an event.
    fn is_title(&self, words: &[&str]) -> bool {
        words
            .iter()
            .all(|word| !word.trim_end_matches('.').contains(['.', '[']) && !self.members.contains_key(*word))
    }

    fn constraint(&self, words: &[&str]) -> Result<[EventRef; 2], String> {
        let [first, second] = words else {
            return Err(format!(
                "expected two events, as in `task.RUN cpu.EXECUTE`, but found {}; start a comment with `#`",
                mistake::list(words.iter().copied())
            ));
        };
        let events = [self.event(first)?, self.event(second)?];
        if events[0].actor == events[1].actor {
            return Err(format!("`{first}` and `{second}` belong to one actor, which cannot meet itself"));
        }
        Ok(events)
    }

    fn event(&self, word: &str) -> Result<EventRef, String> {
        let malformed = || format!("`{word}` is not an event; write `actor.event` or `actor[0].event`");
        let parts = word.strip_prefix('.').unwrap_or(word).split_once('.');
        let (actor, event) = parts.filter(|(_, event)| !event.is_empty()).ok_or_else(malformed)?;
        let id = match actor.strip_suffix(']').and_then(|actor| actor.split_once('[')) {
            Some((name, index)) => self.find_actor(name, Some(index.parse().map_err(|_| malformed())?))?,
            None => self.find_actor(actor, None)?,
        };
        match self.interface_of(id).and_then(|interface| interface.events.as_ref()) {
            Some(known) if !known.iter().any(|known| known == event) => Err(format!(
                "`{actor}` has no event `{event}`; {}",
                mistake::hint(event, known.iter().map(String::as_str))
            )),
            _ => Ok(EventRef { actor: id, event: event.into() }),
        }
    }
}
