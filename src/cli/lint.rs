//! Likely mistakes in a model that loads. Scripts are only searched as text, so each is a guess.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tryst_common::mistake::{self, Location};
use tryst_common::model::{Behaviour, Group, HIDDEN, Model, Script, is_name};

const PORT_CALLS: [&str; 5] = ["send", "recv", "send_all", "recv_all", "available"];

/// The lines of a script without their comments, each with its place.
fn code(script: &Script) -> impl Iterator<Item = (Location, &str)> {
    let lines = script.source.lines().map(|line| line.split("--").next().unwrap_or_default());
    (script.start.line..).map(|line| Location { line, ..script.start.clone() }).zip(lines)
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_in_word(c)).filter(|word| !word.is_empty())
}

/// What follows each use of a word.
fn after<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    let uses = text.match_indices(word).filter(move |(at, _)| !text[..*at].ends_with(is_in_word));
    uses.map(move |(at, _)| &text[at + word.len()..]).filter(|rest| !rest.starts_with(is_in_word))
}

/// The port in `("out")` or `= "in[2]"`, unless it is computed.
fn literal(rest: &str) -> Option<&str> {
    let (name, rest) =
        rest.trim_start_matches([' ', '(', '=']).strip_prefix(['"', '\''])?.split_once(['"', '\''])?;
    Some(name.split('[').next()?)
        .filter(|port| is_name(port) && (name.contains('[') || !rest.trim_start().starts_with("..")))
}

/// The `p` of each `p = params`.
fn aliases_of_params(line: &str) -> impl Iterator<Item = &str> {
    after(line, "params").filter(|rest| !rest.trim_start().starts_with(['.', '[', ','])).filter_map(|rest| {
        let before = line[..line.len() - rest.len() - "params".len()].trim_end().strip_suffix('=')?;
        before.trim_end().rsplit(|c| !is_in_word(c)).next().filter(|alias| !alias.is_empty())
    })
}

/// How often each word occurs.
struct Words<'a>(FxHashMap<&'a str, usize>);

impl<'a> Words<'a> {
    fn of(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut counts = FxHashMap::default();
        texts.flat_map(words).for_each(|word| *counts.entry(word).or_default() += 1);
        Self(counts)
    }

    /// A name of several words, such as `a-b`, counts as its rarest.
    fn count(&self, name: &str) -> usize {
        words(name).map(|word| self.0.get(word).copied().unwrap_or(0)).min().unwrap_or(usize::MAX)
    }
}

/// A script, and the ports and own parameters that its actors have.
struct Scripted<'a> {
    group: &'a Group,
    script: &'a Script,
    ports: &'a BTreeSet<&'a str>,
    params: &'a BTreeSet<&'a str>,
}

impl Scripted<'_> {
    fn warnings(&self, is_rewired: bool) -> Vec<String> {
        let Self { group, script, ports, .. } = *self;
        let (name, words) = (&group.name, Words::of(code(script).map(|(_, line)| line)));
        let says = |word| words.count(word) > 0;
        let may_lack_ports = is_rewired || says("width") || ports.iter().any(|port| port.starts_with(HIDDEN));
        let may_stop = group.stops || script.source.contains("function stop");
        let (mut warnings, mut computes_ports) =
            (Vec::new(), says("fire") || says("modal") || says("require"));
        let aliases: BTreeSet<_> =
            code(script).flat_map(|(_, line)| aliases_of_params(line)).chain(["params"]).collect();
        for (at, line) in code(script) {
            let used: Vec<_> =
                PORT_CALLS.into_iter().flat_map(|call| after(line, call)).map(literal).collect();
            computes_ports |= used.contains(&None);
            let missing = used.into_iter().flatten().filter(|port| !may_lack_ports && !ports.contains(port));
            let stops = !may_stop && after(line, "stop").any(|rest| rest.starts_with("()"));
            let reads = aliases.iter().flat_map(|alias| after(line, alias));
            let problems = missing
                .map(|port| self.missing_port(port))
                .chain(reads.filter_map(|rest| self.misspelt_param(rest)))
                .chain(stops.then(|| "calls `stop()`, which needs `stops = true`".to_owned()));
            warnings.extend(problems.map(|problem| format!("{at}: `{name}` {problem}")));
        }
        let unused = ports.iter().filter(|port| !computes_ports && !port.starts_with(HIDDEN) && !says(port));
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

    /// `rest` is what follows the word `params`, or another name for it.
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

/// `texts` are those of all its files.
pub fn warnings<'a>(model: &Model, texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    let (mut ports, mut params) =
        (vec![BTreeSet::new(); model.groups.len()], vec![BTreeSet::new(); model.groups.len()]);
    for end in model.channels.iter().flat_map(|channel| [channel.from, channel.to]) {
        ports[model.actor(end.actor).group as usize].insert(&**model.port_name(end.port));
    }
    for actors in model.actors.chunk_by(|a, b| (a.group, a.traits) == (b.group, b.traits)) {
        params[actors[0].group as usize]
            .extend(model.traits[actors[0].traits as usize].params.named().map(|(name, _)| name));
    }
    let can_end = model.stop_time.is_some()
        || model.iterations.is_some()
        || model.groups.iter().any(|group| group.stops);
    let is_rewired = model.groups.iter().any(|group| group.rewires);
    let is_limited = params.iter().any(|params| params.contains("count"));
    let (mut warnings, mut seen) = (Vec::new(), BTreeSet::new());
    for ((group, ports), own) in model.groups.iter().zip(&ports).zip(&params) {
        match &group.behaviour {
            _ if !seen.insert((&group.declared.file, group.declared.line)) => {}
            Behaviour::Script(script) => {
                warnings.extend(Scripted { group, script, ports, params: own }.warnings(is_rewired))
            }
            Behaviour::Kind(kind)
                if ["source", "clock", "periodic", "sporadic"].contains(&&**kind)
                    && !(can_end || is_limited || own.contains("values")) =>
            {
                warnings.push(format!(
                    "{}: `{}` may never end; give it a `count`, or the model a `stop_time`",
                    group.declared, group.name
                ));
            }
            _ => {}
        }
    }
    let words = Words::of(texts);
    let unused = model.params.named().filter(|(name, _)| words.count(name) < 2);
    warnings.extend(unused.map(|(name, _)| format!("nothing uses the parameter `{name}`")));
    warnings
}
