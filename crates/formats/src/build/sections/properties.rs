//! Reads `[properties]`, the conditions on what actors publish.

use tryst_common::mistake;
use tryst_common::model::{Behaviour, Script};
use tryst_common::property::{Claim, MOST_PROPERTIES, Property};
use tryst_common::value::Value;
use tryst_lua::{CONDITION_FUNCTIONS, Evaluator};

use crate::build::builder::Builder;
use crate::document::{Data, Item};
use crate::source::Loaded;

const KEYWORDS: [&str; 22] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in", "local",
    "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

/// The words of some Lua and the signs between them, without strings, numbers and spaces.
fn tokens(code: &str) -> Vec<&str> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tokens, mut rest) = (Vec::new(), code.trim_start());
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' | '\'' => rest[1..].find(first).map_or(rest.len(), |end| end + 2),
            _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
            _ if rest.starts_with("..") || rest.starts_with("==") => 2,
            _ => first.len_utf8(),
        };
        tokens.extend(Some(&rest[..length]).filter(|_| !matches!(first, '"' | '\'' | '0'..='9')));
        rest = rest[length..].trim_start();
    }
    tokens
}

/// The names that a condition reads and does not declare itself.
fn free_names(condition: &str) -> Vec<&str> {
    let tokens = tokens(condition);
    let (mut declared, mut used, mut is_declaring) = (Vec::new(), Vec::new(), false);
    for (position, &token) in tokens.iter().enumerate() {
        let is_name =
            token.starts_with(|c: char| c.is_alphabetic() || c == '_') && !KEYWORDS.contains(&token);
        let is_field = position > 0 && matches!(tokens[position - 1], "." | ":")
            || tokens.get(position + 1) == Some(&"=");
        match token {
            _ if is_name && is_declaring => declared.push(token),
            _ if is_name => used.extend((!is_field).then_some(token)),
            "function" | "for" | "local" => is_declaring = true,
            _ => is_declaring &= matches!(token, "(" | ","),
        }
    }
    used.retain(|name| !declared.contains(name) && !CONDITION_FUNCTIONS.contains(name));
    used
}

impl Builder<'_> {
    pub fn add_property(&mut self, item: &Item) -> Loaded<()> {
        if let ("progress", Some(is_demanded)) = (&*item.key, item.plain().and_then(Value::as_bool)) {
            self.model.demands_progress = is_demanded;
            return Ok(());
        }
        if self.model.properties.len() == MOST_PROPERTIES {
            return Err(item.mistake(format!(
                "a model may have at most {MOST_PROPERTIES} properties; join some with `and`"
            )));
        }
        let mut reads = Vec::new();
        let claim = if let Data::Table(_) = item.data {
            let [when, then, within] = item.fields("a property", ["when", "then", "within"])?;
            let (when, then) =
                when.zip(then).ok_or_else(|| item.mistake("a property needs both `when` and `then`"))?;
            Claim::LeadsTo {
                when: self.read_property_condition(when, &mut reads)?,
                then: self.read_property_condition(then, &mut reads)?,
                within: within.map(|within| self.duration(Some(within), &[])).transpose()?,
            }
        } else {
            Claim::Always(self.read_property_condition(item, &mut reads)?)
        };
        if reads.is_empty() {
            return Err(item.mistake("this property reads nothing that an actor publishes; name a value that one passes to `publish`"));
        }
        self.model.properties.push(Property {
            name: item.key.clone(),
            claim,
            reads,
            declared: item.at.clone(),
        });
        Ok(())
    }

    /// Adds the published names that the condition reads to `reads`.
    fn read_property_condition(&self, item: &Item, reads: &mut Vec<String>) -> Loaded<String> {
        let condition =
            item.text().map_err(|_| item.expected("a condition such as \"count(critical) <= 1\""))?.trim();
        let script = Script { source: format!("return ({condition}\n)").into(), start: Default::default() };
        Evaluator::default().check_syntax(&script).map_err(|(_, problem)| {
            item.mistake(format!("`{condition:.100}` is not a condition in Lua: {problem}"))
        })?;
        for name in free_names(condition) {
            let is_param = self.model.params.get(name).is_some();
            match self.is_published(name) {
                Some(true) if is_param => {
                    return Err(item
                        .mistake(format!("`{name}` is both a parameter and published; rename one of them")));
                }
                _ if is_param || reads.iter().any(|read| read == name) => {}
                Some(false) => {
                    let hint = mistake::nearest(name, self.published_names())
                        .map(|near| format!("; did you mean `{near}`?"));
                    let hint =
                        hint.unwrap_or_else(|| format!("; call publish(\"{name}\", value) in a script"));
                    return Err(item.mistake(format!("no actor publishes `{name}`{hint}")));
                }
                _ => reads.push(name.to_owned()),
            }
        }
        Ok(condition.to_owned())
    }

    /// All that follows each `publish` in the model's code.
    fn publishing_calls(&self) -> impl Iterator<Item = &str> {
        let model = &self.model;
        let scripts = model.groups.iter().filter_map(|group| match &group.behaviour {
            Behaviour::Script(script) => Some(script),
            _ => None,
        });
        let code = scripts.chain(model.modules.values()).chain(model.python_modules.values());
        code.flat_map(|script| script.source.split("publish").skip(1))
            .filter_map(|rest| rest.trim_start().strip_prefix('('))
    }

    fn published_names(&self) -> impl Iterator<Item = &str> {
        self.publishing_calls()
            .filter_map(|call| call.trim_start().strip_prefix(['"', '\''])?.split(['"', '\'']).next())
    }

    /// `None` if that cannot be told, since a name is computed, or a kind of the user's or pickled Python may publish it.
    fn is_published(&self, name: &str) -> Option<bool> {
        if self.published_names().any(|published| published == name) {
            return Some(true);
        }
        let is_own_kind = |group| self.kind_of(group).is_some_and(|kind| !kind.interface().keeps_order);
        let has_unseen = self.publishing_calls().count() > self.published_names().count()
            || !self.model.python_modules.is_empty()
            || (0..self.model.groups.len() as u32).any(is_own_kind);
        (!has_unseen).then_some(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_reads_neither_its_own_variables_nor_fields_nor_strings() {
        let condition = "all(log, function(one, two) for k, v in pairs(one) do local w = v.term end return #two end) \
                         and state['a.b'] == 'x y' and 1e3 < sum({ key = level .. tail })";
        assert_eq!(free_names(condition), ["log", "state", "level", "tail"]);
    }
}
