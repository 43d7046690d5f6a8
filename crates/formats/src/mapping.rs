//! The syntax of a mapping file, which has one constraint on each line.
//!
//! ```text
//! task.RUN  cpu.EXECUTE  priority=2    # two events that must meet, and an attribute
//! exclusive: reader writer             # a rule over any number of events
//! ```

use tryst_common::mapping::{KNOWN_TERMS, Rule};
use tryst_common::mistake::{self, Location};

const KEYWORDS: [(&str, Rule); 3] =
    [("all:", Rule::Together), ("exclusive:", Rule::Exclusive), ("priority:", Rule::Priority)];

/// One line of a mapping, split into words.
pub struct MappingLine {
    pub at: Location,
    /// The words without an `=`: a keyword, or names of actors and events.
    words: Vec<String>,
    /// The two sides of each `name=expression`.
    pub attributes: Vec<(String, String)>,
}

/// What a line asks for. Its names have not been looked up yet.
pub enum Statement<'a> {
    /// Two events must meet. If a name covers several actors, they are paired off by index.
    Pair(&'a str, &'a str),
    /// One rule holds over all the named events.
    Rule(Rule, &'a [String]),
}

impl MappingLine {
    /// Commas, semicolons and quotes count as spaces, so that a spreadsheet's CSV is a mapping too.
    pub fn split(at: Location, text: &str) -> Self {
        let uncommented = text.split('#').next().unwrap_or_default();
        // With no space around its `=`, an attribute is one word.
        let text = uncommented.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let mut line = Self { at, words: Vec::new(), attributes: Vec::new() };
        for word in text.split(|c: char| c.is_whitespace() || ",;\"".contains(c)) {
            if let Some((name, expression)) = word.split_once('=') {
                line.attributes.push((name.to_owned(), expression.to_owned()));
            } else if !word.is_empty() {
                line.words.push(word.to_owned());
            }
        }
        line
    }

    pub fn is_blank(&self) -> bool {
        self.words.is_empty() && self.attributes.is_empty()
    }

    /// Whether the line could be a title or a header: none of its words could be meant as an actor or an
    /// event.
    pub fn is_title(&self, is_actor: impl Fn(&str) -> bool) -> bool {
        self.words.iter().all(|word| !word.trim_end_matches('.').contains(['.', '[']) && !is_actor(word))
    }

    pub fn statement(&self) -> Result<Statement<'_>, String> {
        let first = self.words.first().map_or("", String::as_str);
        if let Some(&(_, rule)) = KEYWORDS.iter().find(|(keyword, _)| keyword.eq_ignore_ascii_case(first)) {
            return Ok(Statement::Rule(rule, &self.words[1..]));
        }
        if first.ends_with(':') {
            let hint = mistake::hint(first, KEYWORDS.map(|(keyword, _)| keyword));
            return Err(format!("unknown constraint `{first}`; {hint}"));
        }
        match &self.words[..] {
            [first, second] => Ok(Statement::Pair(first, second)),
            words => Err(format!(
                "expected two events, as in `task.RUN cpu.EXECUTE`, but found {}; start a comment with `#`, or \
                 several events with `all:`",
                words.len()
            )),
        }
    }
}

/// Checks the name of an attribute or of a cost's term. A model may invent names, so this refuses only one
/// that looks like a misspelling of a name that tryst knows.
pub fn check_term_name(name: &str) -> Result<(), String> {
    match mistake::nearest(name, KNOWN_TERMS).filter(|&near| near != name) {
        Some(near) if name.len() <= near.len() + 2 => {
            Err(format!("unknown term `{name}`; did you mean `{near}`?"))
        }
        _ => Ok(()),
    }
}
