//! Carries out a bus's `transit`: the channels into and out of its frames become links that take so long. The bus
//! and the units that it joins can then run on different threads or nodes.

use rustc_hash::FxHashMap;
use tryst_common::mapping::{EventRef, FIRE_BEGIN, Rule};
use tryst_common::model::{ActorId, ChannelKind, Model, RELIABLE};
use tryst_common::rounding::{Exact, Latency};
use tryst_node::Params;

use crate::source::{Loaded, Mistake};

pub fn add_links(model: &mut Model) -> Loaded<()> {
    let transits = transits_of_frames(model)?;
    if transits.is_empty() {
        return Ok(());
    }
    for channel in &mut model.channels {
        // A frame's other input reads a label, which is no message that travels.
        let is_message = &*model.port_names[channel.to.port as usize] == "in";
        let ends =
            [transits.get(&channel.from.actor), transits.get(&channel.to.actor).filter(|_| is_message)];
        let added: i128 = ends.into_iter().flatten().map(|transit| transit.parts()).sum();
        if added > 0 {
            let (own, flaws) = match channel.kind {
                ChannelKind::Link { latency, flaws } => (latency.exact().parts(), flaws),
                _ => (0, RELIABLE),
            };
            channel.kind = ChannelKind::Link { latency: Latency::new(Exact::from_parts(own + added)), flaws };
        }
    }
    Ok(())
}

/// For each frame on a bus that has a `transit`: that time.
fn transits_of_frames(model: &Model) -> Loaded<FxHashMap<ActorId, Exact>> {
    let is_of_kind = |actor, kinds| model.group_of(actor).is_of_kind(kinds);
    let (mut transits, mut on_other_buses) = (FxHashMap::default(), Vec::new());
    for line in model.mapping.iter().filter(|line| line.rule == Rule::Together) {
        let serves =
            |event: &&EventRef| event.event == FIRE_BEGIN && is_of_kind(event.actor, &["bus", "can"]);
        let Some(bus) = line.events.iter().find(serves).map(|event| event.actor) else { continue };
        let transit = transit_of(model, bus)?;
        for client in
            line.events.iter().map(|event| event.actor).filter(|&actor| !model.group_of(actor).schedules)
        {
            let problem = if transit.ticks == 0 {
                on_other_buses.push((client, line));
                continue;
            } else if !is_of_kind(client, &["frame"]) {
                format!(
                    "`{}` has a `transit`, and so carries only frames; give the channel of `{}` a `via` in place of this line",
                    model.name(bus),
                    model.name(client)
                )
            } else if *transits.entry(client).or_insert(transit) != transit {
                differing(model, client)
            } else {
                continue;
            };
            return Err(Mistake::at(&line.declared, problem));
        }
    }
    match on_other_buses.into_iter().find(|(client, _)| transits.contains_key(client)) {
        Some((frame, line)) => Err(Mistake::at(&line.declared, differing(model, frame))),
        None => Ok(transits),
    }
}

fn differing(model: &Model, frame: ActorId) -> String {
    format!("`{}` is mapped to buses with different `transit`; give them the same", model.name(frame))
}

fn transit_of(model: &Model, bus: ActorId) -> Loaded<Exact> {
    let refuse =
        |problem: String| Mistake::at(&model.group_of(bus).declared, format!("`transit`: {problem}"));
    let params = Params::new(model.settings_of(bus).params.clone(), Default::default());
    let exact = || {
        let time = params.get::<f64>("transit")?.unwrap_or(0.0);
        anyhow::Ok((time, model.resolution.exact(time, 0)?))
    };
    match exact().map_err(|error| refuse(format!("{error:#}")))? {
        (time, transit) if time > 0.0 && transit.ticks == 0 => {
            Err(refuse("it rounds to zero; set a finer `resolution` in [model]".to_owned()))
        }
        (_, transit) => Ok(transit),
    }
}
