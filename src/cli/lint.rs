//! The warnings of `tryst check`: likely mistakes in a model that loads. Scripts are searched as text and not
//! parsed, so each warning is a guess.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tryst_common::mistake::{self, Location};
use tryst_common::model::{Behaviour, Group, HIDDEN, Model, Script, is_name};

/// The script calls whose first argument is a port.
const PORT_CALLS: [&str; 5] = ["send", "recv", "send_all", "recv_all", "available"];

/// The lines of a script without their comments, each with its place.
fn code_lines(script: &Script) -> impl Iterator<Item = (Location, &str)> {
    let lines = script.source.lines().map(|line| line.split("--").next().unwrap_or_default());
    (script.start.line..).map(|line| Location { line, ..script.start.clone() }).zip(lines)
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty())
}

/// The rest of `text` after each occurrence of `word` as a whole word.
fn after_each<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    let uses = text.match_indices(word).filter(move |(at, _)| !text[..*at].ends_with(is_in_word));
    uses.map(move |(at, _)| &text[at + word.len()..]).filter(|rest| !rest.starts_with(is_in_word))
}

/// The port that `rest` begins with, as in `("out")` or `= "in[2]"`. `None` if the script computes the name.
fn literal_port(rest: &str) -> Option<&str> {
    let (name, rest) =
        rest.trim_start_matches([' ', '(', '=']).strip_prefix(['"', '\''])?.split_once(['"', '\''])?;
    Some(name.split('[').next()?)
        .filter(|port| is_name(port) && (name.contains('[') || !rest.trim_start().starts_with("..")))
}

/// The other names that a line gives to `params`, as `p` in `local p = params`.
fn aliases_of_params(line: &str) -> impl Iterator<Item = &str> {
    after_each(line, "params").filter(|rest| !rest.trim_start().starts_with(['.', '[', ','])).filter_map(
        |rest| {
            let before = line[..line.len() - rest.len() - "params".len()].trim_end().strip_suffix('=')?;
            before.trim_end().rsplit(|c| !is_in_word(c)).next().filter(|alias| !alias.is_empty())
        },
    )
}

/// How often each word occurs.
struct WordCounts<'a>(FxHashMap<&'a str, usize>);

impl<'a> WordCounts<'a> {
    fn of(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut counts = FxHashMap::default();
        for word in texts.flat_map(words) {
            *counts.entry(word).or_default() += 1;
        }
        Self(counts)
    }

    /// How often a name occurs. One made of several words, such as `a-b`, counts as often as its rarest word.
    fn count(&self, name: &str) -> usize {
        words(name).map(|word| self.0.get(word).copied().unwrap_or(0)).min().unwrap_or(usize::MAX)
    }
}

/// The actors of one declaration that run a script, with the ports and the own parameters that they have.
struct ScriptedGroup<'a> {
    group: &'a Group,
    script: &'a Script,
    ports: &'a BTreeSet<&'a str>,
    params: &'a BTreeSet<&'a str>,
}

impl ScriptedGroup<'_> {
    /// `is_rewired` says that the model changes its topology, so that a port may get its channel later.
    fn warnings(&self, is_rewired: bool) -> Vec<String> {
        let Self { group, script, ports, .. } = *self;
        let name = &group.name;
        let words = WordCounts::of(code_lines(script).map(|(_, line)| line));
        let mentions = |word| words.count(word) > 0;
        let may_lack_ports =
            is_rewired || mentions("width") || ports.iter().any(|port| port.starts_with(HIDDEN));
        let may_stop = group.stops || script.source.contains("function stop");
        let mut warnings = Vec::new();
        // Whether the script may use a port without naming it, so that no port can be called unused.
        let mut computes_ports = mentions("fire") || mentions("modal") || mentions("require");
        let aliases: BTreeSet<_> =
            code_lines(script).flat_map(|(_, line)| aliases_of_params(line)).chain(["params"]).collect();
        for (at, line) in code_lines(script) {
            let used: Vec<_> =
                PORT_CALLS.into_iter().flat_map(|call| after_each(line, call)).map(literal_port).collect();
            computes_ports |= used.contains(&None);
            let missing = used.into_iter().flatten().filter(|port| !may_lack_ports && !ports.contains(port));
            let stops = !may_stop && after_each(line, "stop").any(|rest| rest.starts_with("()"));
            let reads = aliases.iter().flat_map(|alias| after_each(line, alias));
            let problems = missing
                .map(|port| self.missing_port(port))
                .chain(reads.filter_map(|rest| self.misspelt_param(rest)))
                .chain(stops.then(|| "calls `stop()`, which needs `stops = true`".to_owned()));
            warnings.extend(problems.map(|problem| format!("{at}: `{name}` {problem}")));
        }
        let unused =
            ports.iter().filter(|port| !computes_ports && !port.starts_with(HIDDEN) && !mentions(port));
        warnings.extend(unused.map(|port| {
            format!(
                "{}: `{name}` never uses its port `{port}`, so its partner may wait for ever",
                group.declared
            )
        }));
        warnings
    }

    fn missing_port(&self, port: &str) -> String {
        let guess = mistake::nearest(port, self.ports.iter().copied())
            .map_or("add one to [[channels]]".to_owned(), |near| format!("did you mean `{near}`?"));
        format!("uses the port `{port}`, which has no channel; {guess}")
    }

    /// A warning if `rest`, the text after `params` or an alias of it, reads a parameter that is missing but
    /// resembles one that exists.
    fn misspelt_param(&self, rest: &str) -> Option<String> {
        let param = rest.strip_prefix('.')?.split(|c| !is_in_word(c)).next()?;
        if self.params.contains(param) || self.group.shared.get(param).is_some() {
            return None;
        }
        let known = self.params.iter().copied().chain(self.group.shared.named().map(|(name, _)| name));
        mistake::nearest(param, known)
            .map(|near| format!("has no parameter `{param}`; did you mean `{near}`?"))
    }
}

/// All the warnings for a model. `texts` are the contents of all its files.
pub fn warnings<'a>(model: &Model, texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut ports = vec![BTreeSet::new(); model.groups.len()];
    let mut params = vec![BTreeSet::new(); model.groups.len()];
    for end in model.channels.iter().flat_map(|channel| [channel.from, channel.to]) {
        ports[model.actor(end.actor).group as usize].insert(&**model.port_name(end.port));
    }
    for actors in model.actors.chunk_by(|a, b| (a.group, a.settings) == (b.group, b.settings)) {
        params[actors[0].group as usize]
            .extend(model.settings[actors[0].settings as usize].params.named().map(|(name, _)| name));
    }
    let can_end = model.stop_time.is_some() || model.iterations.is_some() || model.may_stop();
    let is_rewired = model.groups.iter().any(|group| group.rewires);
    let is_limited = params.iter().any(|params| params.contains("count"));
    let mut warnings = Vec::new();
    // Several groups can come from one declaration, which should be warned of only once.
    let mut seen = BTreeSet::new();
    for ((group, ports), own) in model.groups.iter().zip(&ports).zip(&params) {
        match &group.behaviour {
            _ if !seen.insert((&group.declared.file, group.declared.line)) => {}
            Behaviour::Script(script) => {
                warnings.extend(ScriptedGroup { group, script, ports, params: own }.warnings(is_rewired))
            }
            Behaviour::Kind(kind)
                if (["source", "clock", "periodic", "sporadic"].contains(&&**kind)
                    || ["task", "frame"].contains(&&**kind)
                        && (own.contains("period") || own.contains("min_gap")))
                    && !(can_end
                        || is_limited
                        || own.contains("values")
                        || own.contains("rates") && !own.contains("repeat_every")) =>
            {
                warnings.push(format!(
                    "{}: `{}` may never end; give it a `count`, or the model a `stop_time`",
                    group.declared, group.name
                ));
            }
            _ => {}
        }
    }
    let words = WordCounts::of(texts);
    // A parameter's own definition is one occurrence. One that an importer has made has none.
    let unused = model.params.named().filter(|(name, _)| words.count(name) == 1);
    warnings.extend(unused.map(|(name, _)| format!("nothing uses the parameter `{name}`")));
    warnings
}
