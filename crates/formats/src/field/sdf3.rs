//! Imports the application graph of an SDF3 file, synchronous or cyclo-static, as dataflow actors.

use rustc_hash::{FxHashMap, FxHashSet};
use tryst_common::mistake;
use tryst_common::text::{counted, to_digits};
use tryst_common::value::Value;

use super::draft::{Draft, plain_name};
use super::platform::{Platform, add_platform};
use crate::document::Item;
use crate::importer::{ImportOptions, Importer};
use crate::source::{Files, Loaded, Source};
use crate::xml::Tag;

/// The importer of SDF3's graphs. It reads XML files whose outermost tag is `<sdf3>`.
pub const SDF3: Importer = Importer {
    name: "SDF3",
    extension: "xml",
    takes_bindings: false,
    takes_platform: true,
    recognises: |file| {
        let mut tags = file.text.split('<').skip(1).filter(|tag| !tag.starts_with(['?', '!']));
        (file.has_extension("xml") || file.has_extension("sdf3"))
            && tags.any(|tag| tag.starts_with("sdf3") && !tag.starts_with("sdf3."))
    },
    read: import,
};

const MOST_PHASES: usize = 100_000;
/// SDF3 counts in cycles, and a run may last billions. A processor's speed can still make fractions of one.
const RESOLUTION: f64 = 1e-3;

struct Translation<'a> {
    draft: Draft<'a>,
    platform: Platform,
    /// Each actor's name in the model, by its name in the file.
    names: FxHashMap<&'a str, String>,
    /// Each port, by the names of its actor and of itself.
    ports: FxHashMap<(&'a str, &'a str), &'a Tag>,
    /// Each channel's and each actor's properties, by the tag's name and by what it is about.
    properties: FxHashMap<(&'a str, &'a str), &'a Tag>,
    /// The names of ports in the model, as `actor.port`, and of parameters.
    taken: FxHashSet<String>,
    via: Option<String>,
    uses_buffer_sizes: bool,
}

fn import(file: &Source, files: &mut Files, options: ImportOptions) -> Loaded<Item> {
    let root = Tag::parse(file)?;
    let mut draft = Draft::new(file, options);
    let application = root.child("applicationGraph");
    let part = |names: [&str; 2]| names.into_iter().find_map(|name| application?.child(name));
    let Some(graph) = part(["sdf", "csdf"]) else {
        return Err(
            draft.mistake(root.line, "only an `<applicationGraph>` with `<sdf>` or `<csdf>` is supported")
        );
    };
    let properties = part(["sdfProperties", "csdfProperties"]).map_or(&[][..], |tag| &tag.children);
    for other in root.children.iter().filter(|tag| tag.name != "applicationGraph") {
        draft.leave_out(
            other.line,
            format!("`<{}>` is not read; give a tryst platform with `--platform`", other.name),
        );
    }
    let subject = counted(graph.all("actor").count() as u64, "dataflow actor");
    let about =
        format!("{subject}, each firing once at a time. It runs until the period of an iteration is steady.");
    let make = draft.at(graph.line);
    draft.model.extend([make.plain("about", about), make.plain("resolution", RESOLUTION)]);

    let (mut names, mut ports) = (FxHashMap::default(), FxHashMap::default());
    for actor in graph.all("actor") {
        let name = require(&draft, actor, "name")?;
        if names.insert(name, draft.claim_name(name)).is_some() {
            return Err(draft.mistake(actor.line, format!("there is an actor `{name}` already")));
        }
        for port in actor.all("port") {
            ports.insert((name, require(&draft, port, "name")?), port);
        }
    }
    let platform =
        options.platform.map(|path| add_platform(&mut draft, files, path)).transpose()?.unwrap_or_default();
    let only_bus = Some(&platform.buses[..]).filter(|buses| buses.len() == 1).map(|buses| buses[0].clone());
    if platform.buses.len() > 1 && draft.option("via").is_none() {
        return Err(
            file.mistake("the platform has several buses; say which carries the tokens with `--set via=BUS`")
        );
    }
    let mut translation = Translation {
        via: draft.option("via").map(str::to_owned).or(only_bus),
        uses_buffer_sizes: draft.switch("buffers")?,
        draft,
        platform,
        names,
        ports,
        properties: properties
            .iter()
            .filter_map(|tag| Some(((&*tag.name, tag.get("actor").or(tag.get("channel"))?), tag)))
            .collect(),
        taken: FxHashSet::default(),
    };
    for actor in graph.all("actor") {
        translation.add_actor(actor)?;
    }
    for channel in graph.all("channel") {
        translation.add_channel(channel)?;
    }
    let constraints = properties
        .iter()
        .filter(|tag| tag.name == "graphProperties")
        .flat_map(|tag| tag.all("timeConstraints"));
    for constraint in constraints.flat_map(|tag| &tag.children) {
        translation.add_constraint(constraint)?;
    }
    translation.draft.finish(files)
}

fn require<'a>(draft: &Draft, tag: &'a Tag, attribute: &str) -> Loaded<&'a str> {
    tag.get(attribute)
        .ok_or_else(|| draft.mistake(tag.line, format!("`<{}>` needs a `{attribute}`", tag.name)))
}

/// One value, or a list if the phases are several.
fn phases_as_value(phases: &[f64]) -> Value {
    let value = |&figure: &f64| {
        if figure.fract() == 0.0 && figure < 1e15 { Value::Int(figure as i64) } else { figure.into() }
    };
    if let [only] = phases { value(only) } else { Value::list(phases.iter().map(value)) }
}

impl Translation<'_> {
    /// Reads an attribute that has a number for each phase, as in `2,0,1`. `3*1` stands for `1,1,1`.
    fn phases(&self, tag: &Tag, attribute: &str) -> Loaded<Vec<f64>> {
        let text = require(&self.draft, tag, attribute)?;
        let malformed = || {
            self.draft.mistake(tag.line, format!("`{attribute}` must be a number, or up to {MOST_PHASES} with commas between, not `{text:.60}`"))
        };
        let mut phases = Vec::new();
        for part in text.split(',') {
            let (times, figure) = part.split_once('*').unwrap_or(("1", part));
            let times = times
                .trim()
                .parse::<usize>()
                .ok()
                .filter(|&times| times > 0 && times <= MOST_PHASES - phases.len());
            let figure =
                figure.trim().parse::<f64>().ok().filter(|figure| (0.0..f64::INFINITY).contains(figure));
            let (times, figure) = times.zip(figure).ok_or_else(malformed)?;
            phases.extend(std::iter::repeat_n(figure, times));
        }
        Ok(phases)
    }

    fn number(&self, tag: Option<&Tag>, attribute: &str) -> Loaded<Option<f64>> {
        let Some(tag) = tag.filter(|tag| tag.get(attribute).is_some()) else { return Ok(None) };
        match self.phases(tag, attribute)?[..] {
            [number] => Ok(Some(number)),
            _ => Err(self.draft.mistake(tag.line, format!("`{attribute}` must be one number"))),
        }
    }

    fn add_actor(&mut self, actor: &Tag) -> Loaded<()> {
        let name = require(&self.draft, actor, "name")?;
        let processors =
            self.properties.get(&("actorProperties", name)).into_iter().flat_map(|tag| tag.all("processor"));
        let timed: Vec<_> =
            processors.filter_map(|processor| Some((processor, processor.child("executionTime")?))).collect();
        // As in SDF3's own tools, the last default counts.
        let is_default =
            |(processor, _): &&(&Tag, _)| processor.get("default").is_some_and(|flag| flag != "false");
        let Some((_, default)) = timed.iter().rfind(is_default).or(timed.first()) else {
            return Err(self.draft.mistake(
                actor.line,
                format!("`{name}` has no `<executionTime>` in the graph's properties"),
            ));
        };
        let make = self.draft.at(actor.line);
        let mut by_type = Vec::new();
        for (processor, time) in &timed {
            if let Some(known) = processor
                .get("type")
                .filter(|own| self.platform.processor_types.iter().any(|known| known == own))
            {
                by_type.push(make.param(known, &phases_as_value(&self.phases(time, "time")?)));
            }
        }
        let cost = make.param("cost", &phases_as_value(&self.phases(default, "time")?));
        let params = [cost].into_iter().chain(make.table("on", by_type)).collect();
        self.draft.add_actor(actor.line, &self.names[name], "dataflow", params);
        Ok(())
    }

    /// A name that begins as `wanted` does, and that has not been given out.
    fn claim(&mut self, wanted: String) -> String {
        let mut candidates =
            [wanted.clone()].into_iter().chain((2..).map(|number| format!("{wanted}_{number}")));
        candidates.find(|candidate| self.taken.insert(candidate.clone())).unwrap_or_default()
    }

    /// The name of the actor at one end of a channel, and its rates there. `side` is `src` or `dst`.
    fn end(&self, channel: &Tag, side: &str) -> Loaded<(String, Vec<f64>)> {
        let [actor, port] =
            ["Actor", "Port"].map(|what| require(&self.draft, channel, &format!("{side}{what}")));
        let (actor, port) = (actor?, port?);
        let Some(name) = self.names.get(actor) else {
            let mut known: Vec<_> = self.names.keys().copied().collect();
            known.sort_unstable();
            return Err(self.draft.mistake(
                channel.line,
                format!("no actor is named `{actor}`; {}", mistake::hint(actor, known)),
            ));
        };
        let port = self
            .ports
            .get(&(actor, port))
            .ok_or_else(|| self.draft.mistake(channel.line, format!("`{actor}` has no port `{port}`")))?;
        Ok((name.clone(), self.phases(port, "rate")?))
    }

    fn add_channel(&mut self, channel: &Tag) -> Loaded<()> {
        let name = require(&self.draft, channel, "name")?;
        let ((sender, produce), (receiver, consume)) = (self.end(channel, "src")?, self.end(channel, "dst")?);
        let tokens = self.number(Some(channel), "initialTokens")?.unwrap_or(0.0);
        // A loop that always has its tokens only keeps firings from overlapping, which they never do here.
        if sender == receiver && produce == consume && consume.iter().all(|&rate| rate <= tokens) {
            return Ok(());
        }
        let properties = self.properties.get(&("channelProperties", name)).copied();
        let property = |name| properties.and_then(|tag| tag.child(name));
        let make = self.draft.at(channel.line);
        let port = plain_name(name);
        let [from, to] = [sender, receiver].map(|actor| self.claim(format!("{actor}.{port}")));
        let mut keys = vec![make.plain("from", from), make.plain("to", to)];
        for (key, phases, usual) in
            [("produce", &produce[..], 1.0), ("consume", &consume[..], 1.0), ("tokens", &[tokens][..], 0.0)]
        {
            keys.extend((phases != [usual]).then(|| make.param(key, &phases_as_value(phases))));
        }

        let stated = self
            .number(property("bufferSize"), "sz")?
            .or(self.number(Some(channel), "size")?.filter(|&size| size > 1.0));
        if stated.is_some() && !self.uses_buffer_sizes {
            let line = property("bufferSize").unwrap_or(channel).line;
            self.draft.leave_out(
                line,
                "a buffer is unbounded; `--set buffers=true` gives each the size that the file states",
            );
        }
        let capacity = stated
            .filter(|_| self.uses_buffer_sizes)
            .map_or(f64::INFINITY.into(), |size| phases_as_value(&[size]));
        let identifier: String =
            port.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let lead = if identifier.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" };
        let param = self.claim(format!("{lead}{identifier}_capacity"));
        self.draft.param(&param, capacity)?;
        keys.push(make.plain("capacity", param));

        if let Some(bus) = &self.via {
            keys.push(make.plain("via", &**bus));
            let bits = self.number(property("tokenSize"), "sz")?;
            keys.extend(bits.map(|bits| make.param("size", &phases_as_value(&[bits / 8.0]))));
        }
        for demand in ["bandwidth", "latency"].into_iter().filter_map(property) {
            self.draft.leave_out(demand.line, "a channel's demands on bandwidth and latency are not checked");
        }
        self.draft.channels.extend(make.table("channels", keys));
        Ok(())
    }

    fn add_constraint(&mut self, constraint: &Tag) -> Loaded<()> {
        if constraint.name != "throughput" {
            self.draft
                .leave_out(constraint.line, format!("the constraint `<{}>` is not checked", constraint.name));
            return Ok(());
        }
        let throughput = constraint
            .text
            .parse::<f64>()
            .ok()
            .filter(|throughput| (0.0..f64::INFINITY).contains(throughput));
        let throughput = throughput.ok_or_else(|| {
            self.draft.mistake(constraint.line, "`<throughput>` must be a number, 0 or more")
        })?;
        let longest = to_digits(1.0 / throughput, 12);
        if longest.is_finite() && self.draft.requirements.iter().all(|own| own.key != "throughput") {
            self.draft
                .requirements
                .push(self.draft.at(constraint.line).plain("throughput", format!("period <= {longest:?}")));
        }
        Ok(())
    }
}
