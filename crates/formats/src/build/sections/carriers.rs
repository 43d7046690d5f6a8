//! Carries out a channel's `via`: if its ends are on different processors, a frame takes its values over the bus.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tryst_common::mapping::{FIRE_BEGIN, Rule};
use tryst_common::model::{ActorId, ChannelKind, ChannelSpec, UNBOUNDED};
use tryst_common::timing::DeclaredTask;
use tryst_common::value::{Key, Table};
use tryst_node::Params;

use crate::build::builder::Builder;
use crate::build::notes::{ChannelNote, ChannelNotes};
use crate::source::{Loaded, Mistake};

/// The parameters of a frame that a channel's `frame` may set.
const FRAME_KEYS: [&str; 7] = ["id", "priority", "extended", "fd", "brs", "deadline", "max_pending"];

impl Builder<'_> {
    pub fn add_carriers(&mut self, notes: &ChannelNotes) -> Loaded<()> {
        if notes.values().all(|note| note.via.is_none()) {
            return Ok(());
        }
        let processors = self.processors_by_actor();
        // The two halves take the place of the channel, so that it keeps its number at both ports.
        for (position, channel) in std::mem::take(&mut self.model.channels).into_iter().enumerate() {
            let Some((note, bus)) = notes.get(&position).and_then(|note| Some((note, note.via.as_ref()?)))
            else {
                self.model.channels.push(channel);
                continue;
            };
            let refuse = |problem: String| Mistake::at(&note.at, problem);
            if matches!(channel.kind, ChannelKind::Link { .. }) {
                return Err(refuse("a channel has either `via` or `latency`; drop one".to_owned()));
            }
            let bus = self.find_actor(note.level, bus).map_err(refuse)?;
            let kind = ChannelKind::Buffer { capacity: UNBOUNDED };
            let [from, to] = [channel.from, channel.to].map(|end| processors.get(&end.actor));
            if channel.from.actor == channel.to.actor || from == to && from.is_some_and(|own| own.len() == 1)
            {
                self.model.channels.push(ChannelSpec { kind, ..channel });
                continue;
            }
            let frame = self.add_frame(channel, note).map_err(refuse)?;
            self.add_job(frame, FIRE_BEGIN, bus, None, &note.at).map_err(refuse)?;
            let [input, output] = ["in", "out"].map(|port| self.port(frame, port));
            self.model.channels.push(ChannelSpec { from: channel.from, to: input, kind });
            self.add_own_channel(output, channel.to, kind, &note.at)?;
        }
        Ok(())
    }

    /// For each actor that is mapped to processors: those.
    pub(super) fn processors_by_actor(&self) -> FxHashMap<ActorId, BTreeSet<ActorId>> {
        let mut all = FxHashMap::<_, BTreeSet<_>>::default();
        // A task is where its firings run, and not where it offloads work to.
        for wants_firings in [true, false] {
            let placed: BTreeSet<_> = all.keys().copied().collect();
            for line in self.model.mapping.iter().filter(|line| line.rule == Rule::Together) {
                let (processors, clients): (Vec<_>, Vec<_>) = line
                    .events
                    .iter()
                    .partition(|event| self.model.group_of(event.actor).is_of_kind(&["processor"]));
                for client in clients.iter().filter(|client| !placed.contains(&client.actor)) {
                    if !processors.is_empty() && (client.event == FIRE_BEGIN || !wants_firings) {
                        all.entry(client.actor)
                            .or_default()
                            .extend(processors.iter().map(|event| event.actor));
                    }
                }
            }
        }
        all
    }

    fn add_frame(&mut self, channel: ChannelSpec, note: &ChannelNote) -> Result<ActorId, String> {
        // A dataflow actor states the size of each value that it sends, since that may be several tokens.
        let has_rates = self.interface_of(channel.from.actor).is_some_and(|interface| interface.has_rates);
        let size = note.size.filter(|_| !has_rates).map(|size| (Key::from("size"), size.into()));
        let params = Table::from_iter(size).over(&note.frame);
        let check = || {
            Params::of_table(&note.frame.clone().into(), &FRAME_KEYS)?;
            self.kinds.get("frame")?.check(&Params::new(Arc::new(params.clone()), Arc::default()))
        };
        check().map_err(|error| format!("`frame`: {error:#}"))?;
        let [from, to] = [channel.from, channel.to]
            .map(|end| self.model.name(end.actor).replace(['.', '['], "_").replace(']', ""));
        let deadline = params.get("deadline").and_then(|deadline| deadline.as_float());
        let actor = self.add_own_actor(&format!("{from}-{to}"), "frame", params, &note.at);
        if !has_rates {
            self.model.tasks.push(DeclaredTask { actor, deadline });
        }
        Ok(actor)
    }
}
