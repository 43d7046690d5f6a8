//! Likely mistakes in a model that loads. Scripts are only searched as text, so each is a guess.

use std::collections::BTreeSet;

use tryst_common::mistake::{self, Location};
use tryst_common::model::{Behaviour, Group, HIDDEN, Model, Script, is_name};

/// The lines of a script without their comments, each with its place.
fn code(script: &Script) -> impl Iterator<Item = (Location, &str)> {
    let lines = script.source.lines().map(|line| line.split("--").next().unwrap_or_default());
    (script.start.line..).map(|line| Location { line, ..script.start.clone() }).zip(lines)
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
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

fn check_script(
    model: &Model,
    group: &Group,
    script: &Script,
    ports: &BTreeSet<&str>,
    own: &BTreeSet<&str>,
) -> Vec<String> {
    let (mut warnings, says) =
        (Vec::new(), |word| code(script).any(|(_, line)| after(line, word).next().is_some()));
    let (name, can_gain_ports) =
        (&group.name, says("width") || model.groups.iter().any(|group| group.rewires));
    let mut computes_ports = says("fire") || says("modal") || says("require");
    for (at, line) in code(script) {
        for port in ["send", "recv", "send_all", "recv_all", "available"]
            .into_iter()
            .flat_map(|call| after(line, call))
            .map(literal)
        {
            computes_ports |= port.is_none();
            if let Some(port) = port.filter(|port| {
                !ports.contains(port) && !can_gain_ports && !ports.iter().any(|port| port.starts_with(HIDDEN))
            }) {
                let guess = mistake::nearest(port, ports.iter().copied())
                    .map_or("add one to [[channels]]".to_owned(), |near| format!("did you mean `{near}`?"));
                warnings
                    .push(format!("{at}: `{name}` uses the port `{port}`, which has no channel; {guess}"));
            }
        }
        let known = || own.iter().copied().chain(group.shared.named().map(|(name, _)| name));
        for param in
            after(line, "params").filter_map(|rest| rest.strip_prefix('.')?.split(|c| !is_in_word(c)).next())
        {
            if let Some(near) =
                mistake::nearest(param, known()).filter(|_| known().all(|known| known != param))
            {
                warnings.push(format!("{at}: `{name}` has no parameter `{param}`; did you mean `{near}`?"));
            }
        }
        if !group.stops
            && after(line, "stop").any(|rest| rest.starts_with("()"))
            && !script.source.contains("function stop")
        {
            warnings.push(format!("{at}: `{name}` calls `stop()`, which needs `stops = true`"));
        }
    }
    let unused = ports.iter().filter(|port| !computes_ports && !port.starts_with(HIDDEN) && !says(port));
    warnings.extend(unused.map(|port| {
        format!("{}: `{name}` never uses its port `{port}`, so its partner may wait for ever", group.declared)
    }));
    warnings
}

/// `texts` are those of all its files.
pub fn warnings<'a>(model: &Model, texts: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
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
    let is_limited = params.iter().any(|params| params.contains("count"));
    let (mut warnings, mut seen) = (Vec::new(), BTreeSet::new());
    for ((group, ports), own) in model.groups.iter().zip(&ports).zip(&params) {
        match &group.behaviour {
            _ if !seen.insert((&group.declared.file, group.declared.line)) => {}
            Behaviour::Script(script) => warnings.extend(check_script(model, group, script, ports, own)),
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
    let is_unused = |(name, _): &(&str, _)| texts.clone().flat_map(|text| after(text, name)).nth(1).is_none();
    warnings.extend(
        model
            .params
            .named()
            .filter(is_unused)
            .map(|(name, _)| format!("nothing uses the parameter `{name}`")),
    );
    warnings
}
